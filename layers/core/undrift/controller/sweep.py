"""The five-minute sweep: reads in bulk without leases, and queues only what needs a pass."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from undrift.aws.clients import Json, batches, halving, is_transient
from undrift.controller.announce import announce_brake
from undrift.controller.compare import Comparison, compare
from undrift.controller.outgoing import flush
from undrift.controller.runtime import Runtime
from undrift.kinds.registry import find_kind, kind_of
from undrift.log import log
from undrift.model import timers
from undrift.model.incident import Incident, Reason, State
from undrift.policy import protect
from undrift.policy.due import next_due
from undrift.storage.queue import Cover, Enrol, Examine, ExtendPauses, Message, Ping, Recheck, Reopen, Sweep
from undrift.storage.resources import decode
from undrift.storage.sweeps import LastSweep, expect_ping, hand_on, queue_unread_for, save_sweep, take_over

# The slowest batch takes a hundred calls, at one a second.
HAND_ON_MARGIN = 130

Records = Sequence[tuple[str, Json]]


class Swept(NamedTuple):
    covered: bool  # Whether this ended a sweep that read every guarded resource, and whose rechecks will be read.
    failures: int  # Faults that waiting will not cure. A throttled sweep is only one that did not cover everything.


def sweep(runtime: Runtime, job: Sweep, deadline: float) -> Swept:
    clock, notices = runtime.clock, runtime.brake.notices()
    whole, announcing = None, True  # `whole` is the count so far, if this is a sweep of everything.
    if not job.kinds and job.after:
        whole = take_over(runtime.table, job.after, clock.now())
    elif not job.kinds:
        whole, announcing = LastSweep(0, 0, 0), _tidy(runtime, notices)
    braked, started_after, lasting = {notice.section for notice in notices}, job.after, False
    for records in _batches(runtime, job):
        if job.after != started_after and clock.now() > deadline - HAND_ON_MARGIN:
            if whole:
                hand_on(runtime.table, job.after, replace(whole, ended_at=clock.now()))
            runtime.queue.send([job])
            return Swept(False, lasting + (not announcing))
        errors, denied = _check(runtime, records, braked)
        job, lasting = replace(job, after=records[-1][0]), lasting or not all(map(is_transient, errors))
        if whole:
            whole = LastSweep(0, whole.checked + len(records), whole.failed + len(errors), whole.denied | denied)
    if whole:
        save_sweep(runtime.table, replace(whole, ended_at=clock.now()))
    covered = bool(whole and not whole.failed and not queue_unread_for(runtime.table, clock.now()))
    return Swept(covered, lasting + (not announcing))


def _tidy(runtime: Runtime, notices: list[Incident]) -> bool:
    """Picks up what a crash or a lost message left behind. False if the queue or alerts are stuck."""
    queueing = True
    try:
        expect_ping(runtime.table, runtime.clock.now())
        messages: list[Message] = [Ping(), *map(Cover, runtime.scopes.names())]
        messages += [ExtendPauses()] if runtime.pauses.running() else []
        messages += [Enrol()] if runtime.settings.guard_clusters else []
        runtime.queue.send(messages)
        if found := {sighting.cluster for sighting in runtime.sightings.all().values()}:
            runtime.queue.send(map(Examine, sorted(found - runtime.store.several(found).keys())))
    except Exception as error:  # With no queue, only sweeps empty the outbox.
        log.exception("Could not queue the sweep's messages")
        queueing = is_transient(error)
    try:
        for notice in notices:
            if runtime.clock.now() > notice.seen_at + timers.DELIVERY:
                announce_brake(runtime, notice, overdue=True)
        return flush(runtime) and queueing
    except Exception as error:
        log.exception("Could not announce what was waiting")
        return is_transient(error) and queueing


def _batches(runtime: Runtime, job: Sweep) -> Iterator[Records]:
    for kind, records in groupby(runtime.store.records(job.after), lambda record: find_kind(record[0])):
        if not job.kinds or (kind and kind.name in job.kinds):
            yield from batches(records, kind.batch if kind else 1)


def _check(runtime: Runtime, records: Records, braked: set[str]) -> tuple[list[Exception], dict[str, list[str]]]:
    """An error for each that was not read, and the sections that may not be.

    More calls would not help a throttled service: its batch fails whole.
    """

    def read(part: Records) -> list[Comparison]:
        return list(compare(runtime.aws, (decode(record) for _, record in part), sweeping=True))

    failed: list[Exception] = []
    denied: dict[str, list[str]] = {}
    for part, found in halving(read, records, lambda error: not is_transient(error)):
        if isinstance(found, Exception):
            log.error("Could not sweep", exc_info=found, extra={"resource": part[0][0], "count": len(part)})
            failed += [found] * len(part)
        else:
            now = runtime.clock.now()
            runtime.queue.send(Recheck(one.guard.resource) for one in found if _needs_pass(one, braked, now))
            cutting = [one.guard for one in found if _may_cut_by_now(one, now)]
            runtime.queue.send(map(Reopen, {guard.baseline.vpc for guard in cutting} - {""}))
            runtime.queue.send(Recheck(guard.resource) for guard in cutting if not guard.baseline.vpc)
            runtime.queue.send(Examine(resource) for resource, _ in part if kind_of(resource).is_cluster)
            denied |= {one.guard.resource: one.denied for one in found if one.denied}
    return failed, denied


def _may_cut_by_now(found: Comparison, now: float) -> bool:
    left = {change.ref for writes in (protect.restorable, protect.braked) for change in writes(found.guard, now)}
    return any(drift.on_paths and drift.ref in left for drift in found.drift)


def _needs_pass(found: Comparison, braked: set[str], now: float) -> bool:
    """Drift that has been dealt with, and has not changed, costs no write."""
    guard, live, drifts = found
    status, due = guard.status, next_due(guard)
    if guard.holder:
        return guard.lease_until <= now
    # What a newcomer waits for may be elsewhere. One in no scope waits to be let go.
    arrival = guard.baseline.arrival if not status.incident(State.REMADE) else None
    if arrival and status.adopt_at + (0 if arrival.scope else timers.SETTLED) <= now:
        return True
    # A recheck that has just fallen due gets a minute to arrive.
    if due is not None and due <= now and not now - timers.DELIVERY < status.wake_at <= now:
        return True
    if (live is None) != bool(status.missing_since):
        return True
    if live is None and not status.incident(State.DELETED):
        return True  # It is let go once other baselines have taken its exclusive items.
    if any(item.drifting and (item.review.objection or item.review.handing_over) for item in status.items.values()):
        return True  # What keeps a trusted change out may have changed elsewhere.
    known = {ref: item.found for ref, item in status.items.items() if item.drifting}
    stopped = {change.ref for i in status.incidents.values() if i.reason is Reason.BRAKE for change in i.changes}
    released = any(drift.ref in stopped and drift.brake not in braked for drift in drifts)
    return released or (live is not None and known != {drift.ref: drift.found for drift in drifts})
