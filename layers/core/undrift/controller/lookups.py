"""Asking CloudTrail's history who made a change whose event has not come. It is slow, so no repair waits for it."""

from collections.abc import Collection, Sequence
from math import inf

from undrift.controller.runtime import Runtime
from undrift.kinds.events import look_up
from undrift.kinds.registry import kind_of
from undrift.log import log
from undrift.model import timers
from undrift.model.resource import Drift, section_of
from undrift.model.status import Guard, Lookup
from undrift.policy import events, transitions
from undrift.storage.resources import other_names

LOOK_BACK = 24 * 3600
MAX_UPDATE = 3600  # A call that starts an update comes this much before its drift, at most.


def ask_history(runtime: Runtime, guard: Guard, drifts: Sequence[Drift], now: float) -> None:
    status = guard.status
    since = max(min(status.items[drift.ref].clean_at for drift in drifts), now - LOOK_BACK) - MAX_UPDATE
    complete_from = _hear(runtime, guard, {section_of(drift.ref) for drift in drifts}, since, False, now)
    for drift in drifts:
        # An answer that was cut short says nothing of a call made before the sweep that found the drift.
        transitions.looked_up(status, drift.ref, complete_from <= status.items[drift.ref].since - timers.HISTORY, now)


def ask_about_resource(runtime: Runtime, guard: Guard, now: float) -> None:
    """Who deleted it; or who made a newcomer, and who has changed it since."""
    status = guard.status
    answered = False
    if status.missing_since:
        # An earlier call deleted an earlier resource of the same name.
        _hear(runtime, guard, (), max([now - LOOK_BACK, *status.read_at.values()]) - timers.SETTLE, True, now)
    elif arrival := guard.baseline.arrival:
        complete_from = _hear(runtime, guard, guard.baseline.sections, now - LOOK_BACK, True, now)
        # An answer that was cut short has to reach its creation, or else well before the read that found it.
        made_at = max((e.at for e in status.events if e.effect.born), default=arrival.read_at - timers.HISTORY)
        answered = complete_from <= max(made_at, now - LOOK_BACK)
    status.lookup = Lookup(now, now if answered else status.lookup.answered_at)


def _hear(runtime: Runtime, guard: Guard, sections: Collection[str], since: float, whole: bool, now: float) -> float:
    """Returns the time from which the answer is complete."""
    resource, role, kind = guard.resource, runtime.settings.role_arn, kind_of(guard.resource)
    region = "" if kind.logged_in(resource) == runtime.settings.region else kind.logged_in(resource)
    try:
        found = look_up(runtime.aws, kind, resource, other_names(guard), sections, since, role, whole, region)
    except Exception:
        log.warning("CloudTrail's history did not answer", exc_info=True, extra={"resource": resource})
        return inf
    # Calls from before its creation were on an earlier resource of the same name.
    born_at = max(
        (event.at for event in found.causes if event.effect.born and not guard.status.missing_since), default=0
    )
    events.hear(guard.status, (event for event in found.causes if event.at >= born_at), now)
    return found.complete_from
