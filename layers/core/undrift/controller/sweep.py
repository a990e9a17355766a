"""The five-minute sweep: reads in bulk without leases, and queues only what needs a pass."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from undrift.aws.clients import Json, batches, halving, is_transient
from undrift.controller.announce import announce_brake, flush
from undrift.controller.compare import Comparison, compare
from undrift.controller.runtime import Runtime
from undrift.kinds.registry import find_kind
from undrift.log import log
from undrift.model import timers
from undrift.model.incident import Incident, Reason, State
from undrift.policy import protect
from undrift.policy.due import next_due
from undrift.storage.queue import Cover, ExtendPauses, Recheck, Reopen, Sweep
from undrift.storage.resources import decode
from undrift.storage.sweeps import LastSweep, save_sweep

# The slowest batch takes a hundred calls, at one a second.
HAND_ON_MARGIN = 130

Records = Sequence[tuple[str, Json]]


class Swept(NamedTuple):
    finished: bool  # Whether this was the end of a sweep of everything.
    failed: int


def sweep(runtime: Runtime, job: Sweep, deadline: float) -> Swept:
    notices = runtime.brake.notices()
    if not job.after and not job.kinds:
        _tidy(runtime, notices)
    braked = {notice.section for notice in notices}
    earlier_failures, started_after = job.failed, job.after
    for records in _batches(runtime, job):
        if job.after != started_after and runtime.clock.now() > deadline - HAND_ON_MARGIN:
            runtime.queue.send([job])
            return Swept(False, job.failed - earlier_failures)
        failed = _check(runtime, records, braked)
        job = replace(job, after=records[-1][0], checked=job.checked + len(records), failed=job.failed + failed)
    if not job.kinds:
        save_sweep(runtime.table, LastSweep(runtime.clock.now(), job.checked, job.failed))
    return Swept(not job.kinds, job.failed - earlier_failures)


def _tidy(runtime: Runtime, notices: list[Incident]) -> None:
    """Picks up what a crash or a lost message left behind."""
    try:
        runtime.queue.send(
            [*map(Cover, runtime.scopes.names()), *([ExtendPauses()] if runtime.pauses.running() else [])]
        )
        for notice in notices:
            if runtime.clock.now() > notice.seen_at + timers.DELIVERY:
                announce_brake(runtime, notice, overdue=True)
        flush(runtime)
    except Exception:
        log.exception("Could not announce what was waiting")


def _batches(runtime: Runtime, job: Sweep) -> Iterator[Records]:
    for kind, records in groupby(runtime.store.records(job.after), lambda record: find_kind(record[0])):
        if not job.kinds or (kind and kind.name in job.kinds):
            yield from batches(records, kind.batch if kind else 1)


def _check(runtime: Runtime, records: Records, braked: set[str]) -> int:
    """Returns how many could not be read. More calls would not help a throttled service, so its batch fails whole."""

    def read(part: Records) -> list[Comparison]:
        return list(compare(runtime.aws, (decode(record) for _, record in part), sweeping=True))

    failed = 0
    for part, found in halving(read, records, lambda error: not is_transient(error)):
        if isinstance(found, Exception):
            log.error("Could not sweep", exc_info=found, extra={"resource": part[0][0], "count": len(part)})
            failed += len(part)
        else:
            now = runtime.clock.now()
            runtime.queue.send(Recheck(one.guard.resource) for one in found if _needs_pass(one, braked, now))
            runtime.queue.send(map(Reopen, {one.guard.baseline.vpc for one in found if _may_cut_by_now(one, now)}))
    return failed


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
    if any(item.drifting and (item.review.objection or item.review.handing_over) for item in status.items.values()):
        return True  # What keeps a trusted change out may have changed elsewhere.
    known = {ref: item.found for ref, item in status.items.items() if item.drifting}
    stopped = {change.ref for i in status.incidents.values() if i.reason is Reason.BRAKE for change in i.changes}
    released = any(drift.ref in stopped and drift.brake not in braked for drift in drifts)
    return released or (live is not None and known != {drift.ref: drift.found for drift in drifts})
