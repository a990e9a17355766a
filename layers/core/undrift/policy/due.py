"""When a resource next needs a pass, going by its record alone. The loop and the sweep both ask here."""

from collections.abc import Iterator

from undrift.model import timers
from undrift.model.incident import State
from undrift.model.status import Guard, ResourceStatus
from undrift.policy import deletions, newcomers
from undrift.policy.incidents import is_news


def next_due(guard: Guard) -> float | None:
    """A timer that had run out when the last pass began has been dealt with by that pass."""
    status = guard.status
    if guard.inbox or (status.items and status.revision != guard.baseline.revision):
        return 0
    due = [at for at in _timers(status) if at > status.passed_at]
    if guard.baseline.arrival and not guard.baseline.arrival.read_at and not status.missing_since:
        return 0
    due += filter(None, (deletions.lookup_due(guard), newcomers.lookup_due(guard)))
    if guard.pause and not status.missing_since:
        # Drift with no cause counts as made during the pause, until a settled read since its end has shown none.
        settled = guard.pause.until + timers.SETTLE
        if any(status.read_at.get(section, 0) < settled for section in guard.baseline.sections):
            due.append(max(settled, status.passed_at + timers.POLL))
    return min(due, default=None)


def _timers(status: ResourceStatus) -> Iterator[float]:
    now = status.passed_at
    yield from (status.missing_since + timers.CONFIRM, status.adopt_at)
    for item in status.items.values():
        # A repair is verified, and drift that has vanished is looked for again, once reads have settled.
        yield from (item.due_at, item.retry.at, item.repairs.finished_at + timers.SETTLE, item.gone_at + timers.SETTLE)
        if item.write:
            yield item.write.at + timers.SETTLE
        if item.copy:
            yield item.since + timers.SETTLE
        if item.incident and not item.drifting:  # A fight's incident ends when its last item is forgotten.
            yield item.forget_at
    if any(event.deletes for event in status.events):
        yield status.missing_since + timers.SOON
    running = [event.heard_at for event in status.events if not event.done_at]
    if running or status.updates:
        yield now + min(timers.POLL, timers.backoff((now - min(running, default=now)) / 2))
    for event in status.events:
        if event.done_at and not event.own and not event.seen:  # A read just after a call may not show it.
            yield from (max(event.heard_at, event.done_at) + timers.SOON, event.settles_at)
    yield from _looks_for_slow_calls(status, now)
    for incident in status.incidents.values():
        if not incident.filed or not incident.open or is_news(incident, status, now):  # That pass could not announce.
            yield now + timers.SETTLE
        elif incident.state is State.REPAIRING and not incident.announced:
            yield now + timers.DELIVERY


def _looks_for_slow_calls(status: ResourceStatus, now: float) -> Iterator[float]:
    explained = {item.attribution.event_id for item in status.items.values() if item.attribution}
    for event in status.events:
        if event.effect.slow and not (event.resolved or event.id in explained) and now < event.heard_at + timers.SLOW:
            yield now + max(timers.POLL, timers.backoff((now - event.heard_at) / 2))
