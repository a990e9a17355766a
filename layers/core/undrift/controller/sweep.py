"""The five-minute sweep: reads in bulk without leases, and queues only what needs a pass."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from undrift.aws.clients import Json, batches, is_transient
from undrift.controller.announce import announce_brake, flush
from undrift.controller.compare import Assessment, assess
from undrift.controller.runtime import Runtime
from undrift.kinds.base import Kind
from undrift.kinds.registry import find_kind
from undrift.log import log
from undrift.model import timers
from undrift.model.incident import Reason, State
from undrift.storage.queue import Cover, Recheck, Sweep
from undrift.storage.resources import decode
from undrift.storage.scopes import SCOPES

# The slowest batch is a hundred load balancers, at WAF's one call a second.
HAND_ON_MARGIN = 130


class LastSweep(Struct):
    ended_at: float
    checked: int
    failed: int  # Resources that could not be read.


class Swept(NamedTuple):
    finished: bool  # Whether this was the end of a sweep of everything.
    failed: int


def last_sweep(runtime: Runtime) -> LastSweep | None:
    return runtime.table.load("state", "sweep", LastSweep)


def sweep(runtime: Runtime, job: Sweep, deadline: float) -> Swept:
    braked = _tidy(runtime) if not job.after and not job.kinds else runtime.brake.notice() is not None
    earlier_failures, started_after = job.failed, job.after
    for items in _batches(runtime, job):
        if job.after != started_after and runtime.clock.now() > deadline - HAND_ON_MARGIN:
            runtime.queue.send([job])
            return Swept(False, job.failed - earlier_failures)
        failed = _check(runtime, items, braked)
        job = replace(job, after=items[-1]["sk"]["S"], checked=job.checked + len(items), failed=job.failed + failed)
    if not job.kinds:
        runtime.table.save("state", "sweep", LastSweep(runtime.clock.now(), job.checked, job.failed))
    return Swept(not job.kinds, job.failed - earlier_failures)


def _tidy(runtime: Runtime) -> bool:
    """Picks up what a crash or a lost message left behind. Returns whether the brake is on."""
    notice = runtime.brake.notice()
    try:
        runtime.queue.send(Cover(item["sk"]["S"]) for item in runtime.table.query(SCOPES))
        if notice and runtime.clock.now() > notice.seen_at + timers.DELIVERY:
            announce_brake(runtime, notice, overdue=True)
        flush(runtime)
    except Exception:
        log.exception("Could not announce what was waiting")
    return notice is not None


def _batches(runtime: Runtime, job: Sweep) -> Iterator[list[Json]]:
    def kind_in(item: Json) -> Kind | None:
        return find_kind(item["sk"]["S"])

    for kind, items in groupby(runtime.store.items(job.after), kind_in):
        if not job.kinds or (kind and kind.name in job.kinds):
            yield from batches(items, kind.batch if kind else 1)


def _check(runtime: Runtime, items: list[Json], braked: bool) -> int:
    """Returns how many could not be read. A batch that fails is halved, so one broken resource stops no other."""
    try:
        found = list(assess(runtime.aws, map(decode, items)))
    except Exception as error:
        if len(items) == 1 or is_transient(error):  # More calls would not help a throttled service.
            log.exception("Could not sweep", extra={"resource": items[0]["sk"]["S"], "count": len(items)})
            return len(items)
        half = len(items) // 2
        return _check(runtime, items[:half], braked) + _check(runtime, items[half:], braked)
    now = runtime.clock.now()
    runtime.queue.send(Recheck(one.guard.resource) for one in found if _needs_pass(one, braked, now))
    return 0


def _needs_pass(found: Assessment, braked: bool, now: float) -> bool:
    """Drift that has been dealt with, and has not changed, costs no write."""
    guard, live, drift = found
    memory = guard.memory
    if guard.holder:
        return guard.lease_until <= now
    if guard.inbox or 0 < memory.wake_at <= now - timers.DELIVERY:
        return True
    if any(not incident.filed or not incident.open for incident in memory.incidents.values()):
        return True
    if live is None:
        return not any(incident.state is State.DELETED for incident in memory.incidents.values())
    known = {ref: track.found for ref, track in memory.tracks.items() if track.drifting}
    if memory.missing_since or known != {item.ref: item.found for item in drift}:
        return True
    if guard.pause and min(memory.read_at.values(), default=now) < guard.pause.until + timers.SETTLE <= now:
        return True  # Until a pass has read it since, drift with no cause counts as made during the pause.
    if any(track.writing for track in memory.tracks.values()) and not memory.wake_at:
        return True
    released = not braked and any(incident.reason is Reason.BRAKE for incident in memory.incidents.values())
    return released or (bool(drift) and memory.revision != guard.baseline.revision)
