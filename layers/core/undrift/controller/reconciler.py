"""The loop: lease, then pass over the resource until nothing has moved, then release.

One loop serves events, rechecks, sweeps and the CLI. A pass is in `passes`.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from undrift.controller.passes import Pass
from undrift.controller.runtime import Runtime
from undrift.model import timers
from undrift.model.event import Event
from undrift.model.status import Guard
from undrift.policy.requests import Order
from undrift.storage.queue import Recheck
from undrift.storage.resources import LeaseLost, Moved

MAX_PASSES = 6
LEASE_MARGIN = 10  # A lease outlasts the function that holds it.


class Status(StrEnum):
    DONE = "done"
    UNGUARDED = "unguarded"
    BUSY = "busy"  # Another worker has the lease, and will see the cause.
    DEFERRED = "deferred"  # Events kept coming, or the lease was lost. A later pass takes over.


class Outcome(NamedTuple):
    status: Status
    guard: Guard | None = None  # As the last pass left it.
    repairs: int = 0
    failures: int = 0


def reconcile(
    runtime: Runtime, resource: str, deadline: float, causes: Sequence[Event] = (), order: Order | None = None
) -> Outcome:
    """`deadline` is when this worker will have been stopped, at the latest."""
    store, now, holder = runtime.store, runtime.clock.now(), os.urandom(8).hex()
    guard = store.lease(resource, causes, holder, now, deadline + LEASE_MARGIN)
    if guard is None:
        return Outcome(Status.UNGUARDED)
    if guard.holder != holder:
        if order is None and not causes:  # The holder may be past the point of seeing a recheck's reason.
            runtime.queue.send([Recheck(resource)], timers.backoff(guard.lease_until - now) / 4)
        elif causes and guard.lease_until < deadline + LEASE_MARGIN - timers.SETTLE:  # Held so long, it may have died.
            runtime.queue.send([Recheck(resource)], guard.lease_until - now)
        return Outcome(Status.BUSY)
    try:
        return _go_round(runtime, guard, deadline, order, whole=not causes)
    except LeaseLost:
        return Outcome(Status.DEFERRED)
    except BaseException as error:
        # The causes and the journal are stored, so the next pass loses nothing.
        if isinstance(error, Exception | KeyboardInterrupt):
            with suppress(Exception):
                store.release(guard)
        raise


def _go_round(runtime: Runtime, guard: Guard, deadline: float, order: Order | None, whole: bool) -> Outcome:
    store, repairs, failures = runtime.store, 0, 0
    for _ in range(MAX_PASSES):
        one = Pass(runtime, guard, deadline, order, whole)
        try:
            again = one.run()
        except Moved as moved:  # Nothing was written on the strength of the old record.
            guard = moved.guard
            continue
        repairs, failures = repairs + one.repairs, failures + one.failures
        if not again:
            with suppress(Moved):
                store.save(guard, release=True)
                return Outcome(Status.DONE, guard, repairs, failures)
        guard = store.keep(guard)
    store.release(guard)
    runtime.queue.send([Recheck(guard.resource)], 1)
    return Outcome(Status.DEFERRED, guard, repairs, failures)
