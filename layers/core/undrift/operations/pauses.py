"""Pauses, and releasing the brake."""

from collections.abc import Collection, Iterable
from math import ceil

from undrift.controller.announce import announce
from undrift.controller.runtime import Runtime
from undrift.model.incident import State, new_id
from undrift.model.resource import Refused
from undrift.model.scope import EVERYTHING
from undrift.model.status import Guard, Pause
from undrift.operations.commit import Revision
from undrift.storage.queue import Sweep

MAX_PAUSE = 7 * 86400


def new_pause(seconds: float, reason: str, operator: str, now: float) -> Pause:
    if not 0 < seconds <= MAX_PAUSE:
        raise Refused("a pause lasts at most 7 days; for longer, use `undrift adopt --mode alert`")
    if not 0 < len(reason.strip()) <= 500:
        raise Refused("a pause needs a reason, of at most 500 characters")
    # Event times are whole seconds, so a pause ends on one.
    return Pause(new_id(now), ceil(now + seconds), reason, operator, since=now)


def resume(runtime: Runtime, guards: Iterable[Guard]) -> list[Revision]:
    """The pause's end is set when the revisions are committed."""
    return [Revision(guard, guard, State.RESUMED) for guard in guards if guard.paused(runtime.clock.now())]


def paused_within(runtime: Runtime, scope: str, resources: Collection[str]) -> dict[str, Pause]:
    """The running pauses of a scope, and of the clusters among its resources."""
    return {
        name: pause
        for name, pause in runtime.pauses.running().items()
        if scope in (name, EVERYTHING) or any(resource.endswith(f":{name}") for resource in resources)
    }


def release_brake(runtime: Runtime, operator: str) -> None:
    """What it held back is repaired by a sweep, without counting towards it again."""
    notices = runtime.brake.notices()
    for notice in notices:
        notice.move(State.RESOLVED, runtime.clock.now(), detail="The brake was released.")
        notice.operator = operator
        runtime.history.file(notice)
        runtime.brake.release(notice.section)
    for notice in notices:
        announce(runtime, notice)
    if notices:
        runtime.queue.send([Sweep()])
