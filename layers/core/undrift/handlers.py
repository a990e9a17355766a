"""Turning the function's three triggers into work for the loop."""

from collections import Counter, defaultdict

from undrift.aws.clients import Json, is_transient
from undrift.aws.cloudtrail import is_echo
from undrift.controller.outgoing import flush
from undrift.controller.reconciler import reconcile
from undrift.controller.runtime import Runtime
from undrift.controller.sweep import sweep
from undrift.kinds.events import read_record
from undrift.kinds.registry import kind_of
from undrift.log import log
from undrift.model import timers
from undrift.model.event import Event
from undrift.model.incident import State
from undrift.storage.queue import (
    Cover,
    Enrol,
    Examine,
    ExtendPauses,
    Flush,
    Locate,
    Message,
    Ping,
    Recheck,
    Reopen,
    Sweep,
)
from undrift.storage.sweeps import hear_ping

MAX_QUICK_RETRIES = 4
TIME_FOR_A_PASS = 30

Counts = Counter[str]  # By metric name.


def on_event(runtime: Runtime, envelope: Json, deadline: float) -> Counts:
    """An EventBridge envelope: a CloudTrail call, or the schedule."""
    settings = runtime.settings
    if (envelope["account"], envelope["region"]) != (settings.account, settings.region):
        log.warning(
            "Refused an event from elsewhere", extra={"account": envelope["account"], "region": envelope["region"]}
        )
        return Counts()
    if envelope["detail-type"] == "Scheduled Event":
        return on_message(runtime, Sweep(), deadline)

    record = read_record({"recipientAccountId": envelope["account"]} | envelope["detail"], settings.role_arn)
    if record.account != settings.account or record.region not in ("", settings.region):
        log.warning("Refused a call made elsewhere", extra={"account": record.account, "region": record.region})
        return Counts()
    if record.lost:
        runtime.queue.send([Sweep(kinds=tuple(kind.name for kind in record.lost))])
    events: dict[str, list[Event]] = defaultdict(list)
    for event in record.causes:
        for resource in _named(runtime, event):
            events[resource].append(event)
    if is_echo(record.caller):  # In case the event that does name the caller is lost.
        runtime.queue.send(map(Recheck, events), timers.DELIVERY)
        return Counts()

    counts, errors = Counts(), []
    for resource, its_events in events.items():
        try:
            counts += _reconcile(runtime, resource, deadline, its_events)
        except Exception as error:
            errors.append(error)
            # Lambda retries the event after a minute, in case it was not stored. This is sooner.
            runtime.queue.send([Recheck(resource, failures=1)], timers.SOON)
    _look_further(runtime, events)
    if errors:
        raise errors[0]
    return counts


def _may_join(resource: str, event: Event) -> bool:
    """Of an item that a call names by its id, only the section is known."""
    refs = (*event.effect.wrote, *(event.sections if event.effect.by_id else ()))
    return not event.own and any(map(kind_of(resource).may_join, refs))


def _look_further(runtime: Runtime, events: dict[str, list[Event]]) -> None:
    if any(_may_join(resource, event) for resource, its_events in events.items() for event in its_events):
        runtime.queue.send([ExtendPauses()])  # It may have joined a paused cluster.
    if any(event.deletes and kind_of(resource).carries_paths for resource, its in events.items() for event in its):
        runtime.queue.send([Examine()], timers.SOON)


def _named(runtime: Runtime, event: Event) -> list[str]:
    effect = event.effect
    if effect.born:
        from undrift.operations.newcomers import watch  # Not needed for a repair.

        return watch(runtime, effect)
    if not effect.among:
        return [effect.target]
    # A name that a deleted resource had is its successor's now. Only its own deletion's event may still come.
    guards = runtime.store.starting_with(effect.among, effect.target)
    return [guard.resource for guard in guards if event.deletes or not guard.status.incident(State.DELETED)]


def on_message(runtime: Runtime, message: Message, deadline: float) -> Counts:
    if runtime.clock.now() > deadline - TIME_FOR_A_PASS:  # The messages before it took the batch's time.
        runtime.queue.send([message])
        return Counts()
    match message:
        case Sweep():
            swept = sweep(runtime, message, deadline)
            return Counts(Sweeps=int(swept.covered), Failures=swept.failures)
        case Flush():
            flush(runtime)
        case Ping():
            hear_ping(runtime.table)
        case Cover(scope):
            from undrift.operations.newcomers import cover  # Not needed for a repair.

            cover(runtime, scope)
        case Enrol(cluster):
            from undrift.operations.enrolment import on_enrol

            return Counts(Failures=int(not on_enrol(runtime, cluster, deadline)))
        case ExtendPauses():
            from undrift.operations.commit import extend_pauses

            extend_pauses(runtime)
        case Locate(resource):
            from undrift.operations.newcomers import locate

            locate(runtime, resource)
        case Reopen(vpc):
            from undrift.controller.restore import wake_restorable

            wake_restorable(runtime, vpc)
        case Examine(cluster):
            from undrift.controller.examine import on_examine

            return Counts(Failures=int(not on_examine(runtime, cluster, deadline)))
        case Recheck(resource, failures):
            return _recheck(runtime, resource, failures, deadline)
    return Counts()


def _recheck(runtime: Runtime, resource: str, failures: int, deadline: float) -> Counts:
    try:
        return _reconcile(runtime, resource, deadline, [])
    except Exception as error:
        # SQS would deliver it again only after its visibility timeout, which is many minutes.
        if failures >= MAX_QUICK_RETRIES or not is_transient(error):
            raise
        log.warning("Could not recheck", exc_info=True, extra={"resource": resource})
        runtime.queue.send([Recheck(resource, failures + 1)], timers.SOON * 2**failures)
    return Counts()


def _reconcile(runtime: Runtime, resource: str, deadline: float, events: list[Event]) -> Counts:
    outcome = reconcile(runtime, resource, deadline, events)
    return Counts(Repairs=outcome.repairs, Failures=outcome.failures)
