"""Pauses, and releasing the brake."""

import time
from collections.abc import Iterable
from math import ceil

from msgspec.structs import replace

from undrift.controller.announce import announce
from undrift.controller.runtime import Runtime
from undrift.model.incident import State, new_id
from undrift.model.resource import Refused
from undrift.model.status import Guard, Pause
from undrift.operations.commit import Revision
from undrift.storage.queue import Sweep

MAX_PAUSE = 7 * 86400


def pause(runtime: Runtime, guards: Iterable[Guard], seconds: float, reason: str, operator: str) -> list[Revision]:
    if not 0 < seconds <= MAX_PAUSE:
        raise Refused("a pause lasts at most 7 days; for longer, use `undrift adopt --mode alert`")
    if not 0 < len(reason.strip()) <= 500:
        raise Refused("a pause needs a reason, of at most 500 characters")
    now = runtime.clock.now()
    # Event times are whole seconds, so a pause ends on one.
    new = Pause(new_id(now), ceil(now + seconds), reason, operator)
    revisions = []
    for guard in guards:
        # Someone else may be relying on a longer one. `resume` ends that.
        longer = guard.pause if guard.pause and guard.pause.until > new.until else new
        ends = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(longer.until))
        revisions.append(Revision(guard, replace(guard, pause=longer), State.PAUSED, f"Until {ends}: {reason}"))
    return revisions


def resume(runtime: Runtime, guards: Iterable[Guard]) -> list[Revision]:
    """The pause's end is set when the revisions are committed."""
    return [Revision(guard, guard, State.RESUMED) for guard in guards if guard.paused(runtime.clock.now())]


def release_brake(runtime: Runtime, operator: str) -> None:
    """What the brake held back is repaired from the next sweep on, and counts towards the brake again."""
    if notice := runtime.brake.notice():
        notice.move(State.RESOLVED, runtime.clock.now(), detail="The brake was released.")
        notice.operator = operator
        runtime.history.file(notice)
        runtime.brake.release()
        announce(runtime, notice)
        runtime.queue.send([Sweep()])
