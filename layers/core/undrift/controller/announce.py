"""Filing incidents in the history and announcing them, at once or through the outbox."""

from collections import defaultdict
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from undrift.aws.clients import Json, batches
from undrift.controller.runtime import Runtime
from undrift.impact.changes import impact_of, plain_impact
from undrift.log import log
from undrift.model import timers
from undrift.model.incident import Impact, Incident, Reason, Severity, State, new_id
from undrift.model.status import ResourceStatus
from undrift.storage.queue import Flush
from undrift.storage.table import ConditionFailed, expressions, key, number, row, text

OUTBOX = "outbox"
# A group is announced once it has been quiet for the first span, or has waited for the second.
BURST = (10, 60)
TEARDOWN = (120, 900)
FLUSH_LEASE = 120
MAX_PER_FLUSH = 500


class Waiting(Struct):
    incident: Incident
    queued_at: float


def _is_news(incident: Incident, memory: ResourceStatus, now: float) -> bool:
    if incident.announced is incident.state:
        return False
    if incident.state is State.FOLLOWED:  # Only as the end of something that was announced.
        return incident.announced is not None
    if incident.state is State.REPAIRING:  # Most repairs end before there is time to say that they began.
        slow = bool(memory.updates) or (now >= incident.seen_at + timers.DELIVERY and not incident.operator)
        # A write that has failed for good is about to be announced as unfixable.
        retrying = any(track.incident == incident.id and track.retry_at > now for track in memory.tracks.values())
        return slow or (retrying and incident.severity is Severity.CRITICAL and not incident.announced)
    return True


def _analyse(runtime: Runtime, incident: Incident) -> Impact:
    if incident.state in (State.DELETED, State.FOLLOWED, State.RESOLVED):
        return Impact()
    try:
        return impact_of(runtime.aws, incident.resource, incident.changes)
    except Exception:
        log.warning("Could not analyse the impact", exc_info=True, extra={"incident": incident.id})
        return plain_impact(incident.resource, incident.changes)


def settle_accounts(runtime: Runtime, memory: ResourceStatus, now: float) -> None:
    """Files and announces what has changed, and lets go of incidents that are over."""
    for incident in list(memory.incidents.values()):
        if incident.impact is None:
            incident.impact, incident.filed = _analyse(runtime, incident), False
        if not incident.filed:
            runtime.history.file(incident)
            log.info(
                "Incident", extra={"incident": incident.id, "resource": incident.resource, "state": incident.state}
            )
        if _is_news(incident, memory, now):
            announce(runtime, incident)
        if not incident.open:
            del memory.incidents[incident.id]


def announce(runtime: Runtime, incident: Incident) -> None:
    # What changed during a pause is listed in one message, though some of it may be critical.
    if incident.severity is Severity.CRITICAL and incident.reason is not Reason.PAUSE:
        if incident.announced:  # Its earlier state may still be waiting, and must not follow this one.
            runtime.table.delete(OUTBOX, incident.id)
        _publish(runtime, [incident])
    else:
        runtime.table.put(outbox_row(incident, runtime.clock.now()))
        flush_soon(runtime)
    incident.announced = incident.state


def outbox_row(incident: Incident, now: float) -> Json:
    """One row an incident: one that moves on while it waits is announced as it is by then."""
    return row(OUTBOX, incident.id, Waiting(incident, now), stage=text(incident.state))


def flush_soon(runtime: Runtime) -> None:
    runtime.queue.send([Flush()], BURST[0])


def announce_brake(runtime: Runtime, notice: Incident, *, overdue: bool = False) -> None:
    """Whoever marks the notice first announces it. A sweep finishes the job if they did not live to."""
    claimed = replace(notice, announced=notice.state)
    if notice.filed or not (overdue or (notice.announced is None and runtime.brake.replace_notice(notice, claimed))):
        return
    runtime.history.file(replace(claimed))
    _publish(runtime, [claimed])
    runtime.brake.replace_notice(notice if overdue else claimed, replace(claimed, filed=True))


def _publish(runtime: Runtime, incidents: list[Incident]) -> None:
    from undrift.alerts.topic import publish  # It imports pydantic, which a repair should not wait for.

    publish(runtime.aws, runtime.settings, incidents)


def flush(runtime: Runtime) -> None:
    """Announces each caller's waiting incidents in one message."""
    table, now = runtime.table, runtime.clock.now()
    groups = _groups(table.bodies(OUTBOX, Waiting))
    if later := [due for due, _ in groups if due > now + BURST[0]]:  # Each of the others has a flush queued.
        runtime.queue.send([Flush()], min(later) - now)
    if not any(due <= now for due, _ in groups):
        return
    lease, holder = key("state", "flush"), text(new_id(now))
    try:
        free = expressions("", "attribute_not_exists(pk) OR lease_until <= :now", now=number(now))
        table.write("PutItem", Item=lease | {"holder": holder, "lease_until": number(now + FLUSH_LEASE)}, **free)
    except ConditionFailed:
        flush_soon(runtime)
        return
    try:
        for due, group in _groups(table.bodies(OUTBOX, Waiting)):
            for names in batches(group if due <= now else (), MAX_PER_FLUSH):
                _publish(runtime, [group[name].incident for name in names])
                for name in names:
                    with suppress(ConditionFailed):  # It has moved on meanwhile, and waits again.
                        same = expressions("", "stage = :sent", sent=text(group[name].incident.state))
                        table.write("DeleteItem", Key=key(OUTBOX, name), **same)
    finally:
        with suppress(ConditionFailed):
            table.write("DeleteItem", Key=lease, **expressions("", "holder = :holder", holder=holder))


def _groups(outbox: dict[str, Waiting]) -> list[tuple[float, dict[str, Waiting]]]:
    """Each group, with when it is due."""
    groups: dict[str, dict[str, Waiting]] = defaultdict(dict)
    for name, waiting in outbox.items():
        incident = waiting.incident
        groups[incident.group or incident.operator or (incident.caller.arn if incident.caller else "")][name] = waiting
    dated = []
    for group in groups.values():
        quiet, longest = TEARDOWN if any(w.incident.state is State.DELETED for w in group.values()) else BURST
        times = [waiting.queued_at for waiting in group.values()]
        dated.append((min(max(times) + quiet, min(times) + longest), group))
    return dated
