"""Which events a resource's status keeps, and which items their ids stand for."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from undrift.model import timers
from undrift.model.event import Event
from undrift.model.resource import Live, section_of
from undrift.model.status import Guard, ResourceStatus

MAX_EVENTS = 500  # With the baseline, a resource's status must fit one 400 KB table item.


def hear(status: ResourceStatus, events: Iterable[Event], now: float) -> None:
    """Events repeat, and the history repeats them again."""
    known = {event.id for event in status.events}
    for event in events:
        if event.id not in known:
            known.add(event.id)
            event.heard_at, event.done_at = now, 0 if event.effect.update else event.at
            status.events.append(event)


def resolve_ids(guard: Guard, live: Live, sections: Collection[str], now: float) -> None:
    """An id outlives its item for as long as an event about it matters: while the item is wanted back."""
    status = guard.status
    for ids, rekeyed_at in ((status.ids, status.rekeyed_at), (live.ids, {})):
        if any(len(event.known_ids) < len(event.effect.by_id) for event in status.events):
            refs: dict[str, list[str]] = defaultdict(list)
            for ref, item_id in ids.items():
                refs[item_id].append(ref)
            for event in status.events:
                event.resolve(refs, rekeyed_at)
    wanted = guard.baseline.items.keys() | status.items.keys() | status.others
    kept = {ref: item_id for ref, item_id in status.ids.items() if ref in wanted or section_of(ref) not in sections}
    status.ids, in_use = kept | live.ids, set(live.ids.values())
    rekeyed = (ref for ref, item_id in kept.items() if item_id in in_use and ref not in live.ids)
    earlier = {ref: at for ref, at in status.rekeyed_at.items() if ref in kept and ref not in live.ids}
    status.rekeyed_at = dict.fromkeys(rekeyed, now) | earlier


def mark_seen(guard: Guard, live: Live, now: float) -> None:
    """An event is seen when another read would show no more of what its call did."""
    for event in guard.status.events:
        unguarded = bool(event.sections) and set(event.sections).isdisjoint(guard.baseline.sections)
        event.seen = unguarded or (bool(event.done_at) and (now >= event.settles_at or event.shows_in(live.items)))


def prune(status: ResourceStatus, live: Live, now: float) -> None:
    def matters(event: Event) -> bool:
        # A deletion can take longer than other events are kept, and its alert names the caller.
        running = not event.done_at or (live.deleting and not event.sections)
        return running or max(event.heard_at, event.done_at) > now - timers.HISTORY

    status.events = list(filter(matters, status.events))[-MAX_EVENTS:]
