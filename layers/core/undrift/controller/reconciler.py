"""The loop: lease, then pass over the resource until nothing has moved, then release.

One loop serves events, rechecks, sweeps, `fix` and `undo`. A pass is in `passes`.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from undrift.controller.passes import Pass
from undrift.controller.runtime import Runtime
from undrift.model import timers
from undrift.model.decision import Request
from undrift.model.event import Event
from undrift.model.status import Guard
from undrift.storage import lease
from undrift.storage.queue import Recheck
from undrift.storage.resources import LeaseLost, Moved
from undrift.storage.strays import keep_stray

MAX_PASSES = 6


class Reconciled(NamedTuple):
    guarded: bool = True
    guard: Guard | None = None  # As it was left. None if another worker or a later pass has the rest to do.
    repairs: int = 0
    failures: int = 0


def reconcile(
    runtime: Runtime, resource: str, deadline: float, events: Sequence[Event] = (), request: Request | None = None
) -> Reconciled:
    """`deadline` is when this worker will have been stopped, at the latest."""
    store, now, holder = runtime.store, runtime.clock.now(), lease.new_holder()
    guard = store.lease(resource, events, holder, deadline)
    if guard is None:
        for event in events:
            if event.sections and not event.own:
                keep_stray(runtime.table, resource, event, now)
        return Reconciled(guarded=False)
    if guard.holder != holder:
        # The holder will see the events, unless it has died. It cannot see why a recheck came.
        if not events and not request:
            runtime.queue.send([Recheck(resource)], timers.backoff(guard.lease_until - now) / 4)
        elif events and guard.lease_until < deadline + lease.MARGIN - timers.SETTLE:
            runtime.queue.send([Recheck(resource)], guard.lease_until - now)
        return Reconciled()
    try:
        return _go_round(runtime, guard, deadline, request, whole=not events)
    except LeaseLost:
        return Reconciled()
    except (Exception, KeyboardInterrupt):
        # The events and the journal are stored, so the next pass loses nothing.
        with suppress(Exception):
            store.release(guard)
        raise


def _go_round(runtime: Runtime, guard: Guard, deadline: float, request: Request | None, whole: bool) -> Reconciled:
    store, repairs, failures = runtime.store, 0, 0
    for _ in range(MAX_PASSES):
        one = Pass(runtime, guard, deadline, request, whole)
        try:
            again = one.run()
        except Moved as moved:  # Nothing was written on the strength of the old record.
            guard = moved.guard
            continue
        repairs, failures = repairs + one.repairs, failures + one.failures
        if one.leaving:
            store.remove(guard)
            return Reconciled(False, None, repairs, failures)
        if not again:
            with suppress(Moved):
                store.save(guard, release=True)
                return Reconciled(True, guard, repairs, failures)
        guard = store.keep(guard)
    store.release(guard)
    runtime.queue.send([Recheck(guard.resource)], 1)
    return Reconciled(True, None, repairs, failures)
