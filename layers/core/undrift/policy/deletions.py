"""A guarded resource that is gone: when that is sure, who did it, and whether it is reported or let go."""

from collections.abc import Callable
from math import inf

from undrift.model import timers
from undrift.model.event import Event
from undrift.model.finding import Finding
from undrift.model.incident import Caller, Impact, State
from undrift.model.resource import Live
from undrift.model.status import Guard
from undrift.policy import incidents, transitions

# The history may fail to answer the question that comes after its delay, so that one is never the last.
LOOKUPS = (*timers.LOOKUPS, 2 * timers.HISTORY, timers.GIVE_UP)


def is_remade(guard: Guard, live: Live) -> bool:
    """Whether what answers to the id is another resource, which inherits nothing."""
    born = guard.baseline.born or guard.status.born
    # What has a time of birth never comes back, so with no time stored, a confirmed deletion is proof enough.
    return bool(live.born) and (live.born != born if born else bool(guard.status.incident(State.DELETED)))


def is_gone(guard: Guard, live: Live | None) -> bool:
    return live is None or live.deleting or is_remade(guard, live)


def deletion(guard: Guard) -> Event | None:
    """A call made after the deletion was confirmed deleted a namesake."""
    status = guard.status
    until = status.missing_since + timers.CONFIRM if status.incident(State.DELETED) else inf
    return max(
        (event for event in status.events if event.deletes and event.at <= until),
        key=lambda event: event.at,
        default=None,
    )


def is_confirmed(guard: Guard, live: Live | None, now: float) -> bool:
    """A read that finds nothing may be stale, and so may one that then finds it again, until the deletion has settled.

    One that finds the resource going, or another in its place, waits only for the event that says whose deletion it is.
    """
    since, event = guard.status.missing_since, deletion(guard)
    if event and live is not None:
        return True
    settled = event is not None and now >= event.at + 1 + timers.SETTLE  # Event times are cut down to whole seconds.
    return bool(since) and now >= since + (timers.SOON if settled else timers.CONFIRM)


def note_gone(
    guard: Guard, live: Live | None, losses: tuple[Finding, ...], may_delete: Callable[[Caller], bool], now: float
) -> bool:
    """Reports the deletion, once. True if the resource is to be let go instead."""
    status, event, confirmed = guard.status, deletion(guard), is_confirmed(guard, live, now)
    status.missing_since, status.updates = status.missing_since or now, {}
    reported = status.incident(State.DELETED)
    # The deletion of its VPC does not excuse the caller who had deleted it before.
    trusted = event is not None and may_delete(event.caller) and not (reported and reported.caller)
    if trusted or (guard.baseline.arrival and confirmed):
        let_go(guard, "The resource was deleted.", now)
        return True
    if not confirmed:
        return False
    for incident in status.incidents.values():
        if incident.changes:
            incident.detail = "The resource was deleted."
    deleted = incidents.open_for_resource(guard, State.DELETED, status.missing_since, event, now)
    deleted.impact = Impact(losses)
    if live and not live.deleting:
        made = [event for event in status.events if event.effect.born]
        incidents.open_for_resource(guard, State.REMADE, now, made[-1] if made else None, now)
    status.events = []
    transitions.deleted(status)
    return False


def record_release(guard: Guard, now: float) -> None:
    """For the history alone: it is not announced."""
    record = incidents.open_for_resource(guard, State.FORGOTTEN, now, deletion(guard), now)
    record.detail, record.announced = "It was deleted by a caller that may do so.", record.state


def let_go(guard: Guard, why: str, now: float) -> None:
    for incident in guard.status.incidents.values():
        if incident.open:
            incident.move(State.RESOLVED, now, detail=why)
    transitions.deleted(guard.status)


def lookup_due(guard: Guard) -> float | None:
    """When to ask CloudTrail's history who deleted it, if no event has said."""
    status, reported = guard.status, guard.status.incident(State.DELETED)
    if not status.missing_since or guard.baseline.arrival or deletion(guard) or (reported and reported.caller):
        return None
    times = (status.missing_since + max(after, timers.CONFIRM) for after in LOOKUPS)
    return next((at for at in times if at > status.lookup.asked_at), None)
