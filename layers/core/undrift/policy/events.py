"""Which events a resource's status keeps, and which items their ids stand for."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from undrift.model import timers
from undrift.model.event import Effect, Event
from undrift.model.incident import Caller
from undrift.model.resource import Live, section_of
from undrift.model.status import Guard, ResourceStatus

MAX_EVENTS = 500  # Storage bounds them by bytes too.
REVISION = "revision"  # In place of a call's name, in the event that stands for an operator's revision.


def hear(status: ResourceStatus, events: Iterable[Event], now: float) -> None:
    """Events repeat, and the history repeats them again."""
    known = {event.id for event in status.events}
    for event in events:
        if event.id not in known:
            known.add(event.id)
            event.heard_at, event.done_at = now, 0 if event.effect.update else event.at
            status.events.append(event)


def hear_of_revision(guard: Guard, now: float) -> None:
    """A revision takes its place among the calls, so that one whose event is late is known to have come before it."""
    name, sections = f"{REVISION}-{guard.baseline.revision}", guard.baseline.sections
    hear(guard.status, [Event(name, REVISION, now, Caller(""), sections, Effect(guard.resource), own=True)], now)


def revised_at(status: ResourceStatus) -> float:
    return max((event.at for event in status.events if event.call == REVISION), default=0)


def resolve_ids(guard: Guard, live: Live, sections: Collection[str], now: float) -> None:
    """An id outlives its item for as long as an event about it matters: while the item is wanted back."""
    status = guard.status
    # The ids of items that may have been edited again before any read.
    made = {ref: item_id for event in status.events for ref, item_id in event.effect.ids.items()}
    if any(len(event.known_ids) < len(event.effect.by_id) or (made and event.effect.by_id) for event in status.events):
        displaced = [(ref, item_id) for item_id, (ref, _) in status.displaced_ids.items()]
        # The first to know an id says what the call acted on, and this read may show only what the call left.
        for pairs, rekeyed_at in ((status.ids.items(), status.rekeyed_at), (displaced, {}), (live.ids.items(), {})):
            refs: dict[str, list[str]] = defaultdict(list)
            for ref, item_id in pairs:
                refs[item_id].append(ref)
            for event in status.events:
                event.resolve(refs, rekeyed_at)
        known = (*displaced, *status.ids.items(), *live.ids.items())
        _resolve_by_earlier_calls(status, known)
    for event in status.events:
        if event.effect.orphans:
            was, left = event.effect.orphans
            event.resolved |= {
                ref: left for ref, value in live.items.items() if (value, guard.baseline.items.get(ref)) == (left, was)
            }
    wanted = guard.baseline.items.keys() | status.items.keys() | status.others
    kept = {
        ref: item_id for ref, item_id in (made | status.ids).items() if ref in wanted or section_of(ref) not in sections
    }
    status.ids, in_use = kept, set(live.ids.values())
    # An item that was edited in place is known by the id that is still in use, whichever a stale read left it with.
    missing = {ref for ref, item_id in kept.items() if ref not in live.ids and item_id not in in_use}
    edited = {ref: old for old, (ref, _) in status.displaced_ids.items() if old in in_use and ref in missing}
    learn_ids(status, edited | live.ids, now)
    rekeyed = (ref for ref, item_id in status.ids.items() if item_id in in_use and ref not in live.ids)
    earlier = {ref: at for ref, at in status.rekeyed_at.items() if ref in status.ids and ref not in live.ids}
    status.rekeyed_at = dict.fromkeys(rekeyed, now) | earlier


def _resolve_by_earlier_calls(status: ResourceStatus, known: Iterable[tuple[str, str]]) -> None:
    """A call on an id acts on the form that the call before it left, though no read may have shown that form.

    A record does not give the section, so `known` has each form that a read has shown, with its id.
    """
    shown: dict[str, list[str]] = defaultdict(list)
    for ref, item_id in known:
        shown[item_id].append(ref)
    forms: dict[str, tuple[str, float]] = {}  # By id, each with when it was given.
    taken: dict[str, str] = {}  # By id, the form that the latest edit took away.
    # Within one second the order is unknown, except that an item is made before it is edited.
    for event in sorted(status.events, key=lambda event: (event.at, not event.effect.ids)):
        forms |= {item_id: (ref, event.at - 1) for ref, item_id in event.effect.ids.items()}
        for write in event.effect.by_id:
            earlier, given_at = forms.get(write.id, ("", event.at))
            if write.key and (refs := shown[write.id] or [earlier])[0]:
                forms[write.id] = f"{section_of(refs[0])}/{write.key}", event.at
                event.resolved[forms[write.id][0]] = write.value
            if given_at < event.at:
                event.resolved.setdefault(earlier, None if write.key else write.value)
            if write.key:
                # Unless a repair or an unheard call brought it back, what the edit before took away was gone already.
                gone = taken.get(write.id, "")
                straight_after = max(status.item(gone).repairs.journalled_at, event.at - timers.DELIVERY) < given_at
                if straight_after and given_at < event.at and gone not in (earlier, forms.get(write.id, ("",))[0]):
                    event.resolved.pop(gone, None)
                taken[write.id] = next((ref for ref in shown[write.id] if event.resolved.get(ref, "") is None), "")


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


def ids_settle_at(status: ResourceStatus, ref: str) -> float:
    """A read since the item's repair has given it another id. That may be its old one, which another item has now."""
    repaired_at = status.item(ref).repairs.finished_at
    doubted = any(other == ref and at > repaired_at for other, at in status.displaced_ids.values())
    return repaired_at + timers.SETTLE if doubted else 0


def mark_seen(guard: Guard, live: Live, now: float) -> None:
    """An event is seen when another read would show no more of what its call did."""
    for event in guard.status.events:
        unguarded = bool(event.sections) and set(event.sections).isdisjoint(guard.baseline.sections)
        event.seen = unguarded or (bool(event.done_at) and (now >= event.settles_at or event.shows_in(live.items)))


def prune(guard: Guard, now: float) -> None:
    """A newcomer keeps all its calls, since its baseline is worked out from them."""
    status = guard.status
    claimed = any(item.trusted for item in status.items.values())

    def matters(event: Event) -> bool:
        needed = not event.done_at or bool(guard.baseline.arrival) or (claimed and event.call == REVISION)
        return needed or max(event.heard_at, event.done_at) > now - timers.HISTORY

    status.events = list(filter(matters, status.events))[-MAX_EVENTS:]
