"""Which events a resource's status keeps, and which items their ids stand for."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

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
    if any(len(event.known_ids) < len(event.effect.by_id) for event in status.events):
        displaced = [(ref, item_id) for item_id, (ref, _) in status.displaced_ids.items()]
        for pairs, rekeyed_at in ((status.ids.items(), status.rekeyed_at), (live.ids.items(), {}), (displaced, {})):
            refs: dict[str, list[str]] = defaultdict(list)
            for ref, item_id in pairs:
                refs[item_id].append(ref)
            for event in status.events:
                event.resolve(refs, rekeyed_at)
    for event in status.events:
        if event.effect.orphans:
            was, left = event.effect.orphans
            event.resolved |= {
                ref: left for ref, value in live.items.items() if (value, guard.baseline.items.get(ref)) == (left, was)
            }
    wanted = guard.baseline.items.keys() | status.items.keys() | status.others
    kept = {ref: item_id for ref, item_id in status.ids.items() if ref in wanted or section_of(ref) not in sections}
    status.ids, in_use = kept, set(live.ids.values())
    learn_ids(status, live.ids, now)
    rekeyed = (ref for ref, item_id in status.ids.items() if item_id in in_use and ref not in live.ids)
    earlier = {ref: at for ref, at in status.rekeyed_at.items() if ref in status.ids and ref not in live.ids}
    status.rekeyed_at = dict.fromkeys(rekeyed, now) | earlier


def learn_ids(status: ResourceStatus, ids: Mapping[str, str], now: float) -> None:
    """Of two ids for one item, either may be the stale one, so the one that is replaced is remembered too."""
    status.displaced_ids = {
        old: (ref, at) for old, (ref, at) in status.displaced_ids.items() if status.passed_at < at + timers.HISTORY
    }
    for ref, new in ids.items():
        if (old := status.ids.get(ref, new)) != new and ref not in status.rekeyed_at:
            status.displaced_ids[old] = (ref, now)
        status.displaced_ids.pop(new, None)
    status.ids = status.ids | dict(ids)


def mark_seen(guard: Guard, live: Live, now: float) -> None:
    """An event is seen when another read would show no more of what its call did."""
    for event in guard.status.events:
        unguarded = bool(event.sections) and set(event.sections).isdisjoint(guard.baseline.sections)
        event.seen = unguarded or (bool(event.done_at) and (now >= event.settles_at or event.shows_in(live.items)))


def prune(status: ResourceStatus, now: float) -> None:
    def matters(event: Event) -> bool:
        return not event.done_at or max(event.heard_at, event.done_at) > now - timers.HISTORY

    status.events = list(filter(matters, status.events))[-MAX_EVENTS:]
