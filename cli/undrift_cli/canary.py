"""A real round trip: tag a guarded resource, wait until the function has dealt with it, and clean up."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from botocore.exceptions import BotoCoreError, ClientError
from msgspec.structs import replace

from undrift.aws.clients import is_transient
from undrift.controller.apply import plan_edits
from undrift.controller.compare import read_whole
from undrift.controller.runtime import Runtime
from undrift.kinds.tags import MAX_TAGS
from undrift.model import timers
from undrift.model.plan import Plan
from undrift.model.resource import Refused, within
from undrift.model.status import Guard
from undrift.storage.queue import Recheck

PATIENCE = 120
# With events lost, an incident ends after two reads; a followed tag leaves the baseline after a minute.
CLEANUP_PATIENCE = 2 * timers.FOLLOW + timers.SETTLE
POLL = 0.2
VALUE = "undrift doctor"


class Canary(NamedTuple):
    resource: str
    ref: str
    adding: Plan
    removing: Plan  # Made in advance, so that cleaning up needs no read.


class Flight(NamedTuple):
    seconds: float | None  # None if the function never heard of the change.
    settled: bool  # Whether the baseline and the open incidents are as they were.


def plan_canary(runtime: Runtime) -> Canary | None:
    """None if no resource suits."""
    # A key of its own each time: the same item, repaired three times, would be a fight.
    ref, now = f"tags/undrift-canary-{os.urandom(3).hex()}", runtime.clock.now()
    # EC2 ids come first: the functions' fastest path, and the one that most edits take.
    for guard in sorted(runtime.store.guards().values(), key=lambda guard: guard.resource.startswith("arn:")):
        if not _suits(guard, ref, now):
            continue
        live = read_whole(runtime.aws, [guard.resource]).get(guard.resource)
        if live and not (live.busy or live.deleting) and len(within(live.items, "tags")) < MAX_TAGS:
            tagged = replace(live, items=live.items | {ref: VALUE})
            _, adding = plan_edits(runtime.aws, guard, live, {ref: VALUE})
            _, removing = plan_edits(runtime.aws, guard, tagged, {ref: None})
            return Canary(guard.resource, ref, adding, removing)
    return None


def _suits(guard: Guard, ref: str, now: float) -> bool:
    baseline = guard.baseline
    watched = "tags" in baseline.sections and "tags" not in baseline.policy.keep and not baseline.policy.ignores(ref)
    return watched and not guard.paused(now) and not guard.status.incidents


def fly(runtime: Runtime, canary: Canary) -> Flight:
    def heard(guard: Guard) -> bool:
        return not guard.holder and any(event.names(canary.ref) for event in guard.status.events)

    def settled(guard: Guard) -> bool:
        incidents = (incident for incident in guard.status.incidents.values() if incident.open)
        told = {change.ref for incident in incidents for change in incident.changes}
        return not guard.holder and canary.ref not in told | guard.baseline.items.keys()

    started = runtime.clock.now()
    with _tagged(runtime, canary):
        seconds = runtime.clock.now() - started if _wait(runtime, canary, heard, PATIENCE) else None
    return Flight(seconds, _wait(runtime, canary, settled, CLEANUP_PATIENCE))


@contextmanager
def _tagged(runtime: Runtime, canary: Canary) -> Iterator[None]:
    added = True  # A call that gets no answer may have taken effect.
    try:
        try:
            _send(runtime, canary.adding)
        except ClientError as error:
            added = is_transient(error)
            raise
        yield
    finally:
        if added:
            _remove(runtime, canary)


def _remove(runtime: Runtime, canary: Canary) -> None:
    try:
        _send(runtime, canary.removing)
    except KeyboardInterrupt:  # An impatient second Ctrl-C must not leave the tag behind.
        _remove(runtime, canary)
        raise
    except (ClientError, BotoCoreError) as error:
        raise Refused(f"could not remove {canary.ref}; `undrift fix` does that. {error}", canary.resource) from None
    # Events may be what is broken, and then only a recheck ends the incident.
    runtime.queue.send([Recheck(canary.resource)])


def _send(runtime: Runtime, plan: Plan) -> None:
    for step in plan.steps:
        runtime.aws.call(step.service, step.operation, **step.params)


def _wait(runtime: Runtime, canary: Canary, until: Callable[[Guard], bool], patience: float) -> bool:
    clock, started = runtime.clock, runtime.clock.now()
    while clock.now() < started + patience:
        guard = runtime.store.get(canary.resource)
        if guard is None:
            raise Refused(f"{canary.resource} is no longer guarded")
        if until(guard):
            return True
        clock.sleep(max(POLL, (clock.now() - started) / 20))
    return False
