"""A newcomer's way to its first baseline: what is kept out of it, and when it is ready.

It is watched from its creation, against what it was first seen to hold, so every later change has its own caller.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from undrift.model import timers
from undrift.model.event import UNSHOWN, Event
from undrift.model.incident import Caller
from undrift.model.resource import Drift, Edits, Items, Live, edited, section_of
from undrift.model.status import Attribution, Guard, ItemStatus
from undrift.policy import transitions
from undrift.policy.attribution import Trusts, latest

UNKNOWN = "no earlier value is known"
WAITS = "Where no earlier value is known, `fix` writes nothing, and the resource is not guarded until `accept`."


class Traits(NamedTuple):
    """What a newcomer's kind says of its items."""

    exclusive: Collection[str]  # Sections.
    listed_only: Collection[str]  # Sections. Leaving one of their items out of a baseline would leave it unguarded.
    metadata: Collection[str]  # Sections. Removing one of their items succeeds whether it is there or not.
    exposing: Callable[[Items], Collection[str]]


def _call(event: Event, value: str | None = None) -> Attribution:
    return Attribution(event.caller, event.call, event.id, event.at, value)


def first_read(guard: Guard, live: Live, traits: Traits, now: float) -> None:
    """Another baseline may still have an exclusive item, so each of those starts as drift."""
    baseline = guard.baseline
    assert baseline.arrival
    exclusive = {ref: value for ref, value in live.items.items() if section_of(ref) in traits.exclusive}
    items = {ref: value for ref, value in live.items.items() if ref not in live.others and ref not in exclusive}
    arrival = replace(baseline.arrival, read_at=now, missed_at=guard.status.missing_since, set_aside=exclusive)
    guard.baseline = replace(
        baseline.taking(items, live.notes), arrival=arrival, vpc=live.vpc, names=live.names, born=live.born
    )


def note_creator(guard: Guard) -> None:
    # An earlier resource of the same name has a creation of its own.
    if made := [event for event in guard.status.events if event.effect.born]:
        guard.status.creator = _call(max(made, key=lambda event: event.at))


def is_intruder(guard: Guard, caller: Caller) -> bool:
    """Whether it is a console session, and not the one that made the resource."""
    creator = guard.status.creator
    return caller.console and not (
        creator and (creator.caller.identity, creator.caller.session) == (caller.identity, caller.session)
    )


def disown(guard: Guard, live: Live, traits: Traits, trusts: Trusts, now: float) -> None:
    """Takes out what the first read showed of console edits, and of exposures that no trusted call names.

    Events come late and in any order, so each pass works this out afresh from that read.
    """
    baseline, status, arrival = guard.baseline, guard.status, guard.baseline.arrival
    assert arrival
    first = edited(baseline.items, arrival.set_aside)
    born_at = status.creator.at if status.creator else 0
    early = [event for event in status.events if born_at <= event.at <= arrival.read_at]
    intrusions = [event for event in early if is_intruder(guard, event.caller)]
    others = [event for event in early if not is_intruder(guard, event.caller)]
    named = (ref for event in early for ref in (*event.effect.initial, *event.effect.wrote, *event.resolved))
    # Stale reads have kept it unseen for long enough that a call may be lost, so only what calls show is taken.
    read_late = bool(arrival.missed_at and born_at) and arrival.read_at - born_at > timers.UNTOUCHED
    # In these two, UNSHOWN stands for a value that is not known.
    so_far = baseline.items | dict.fromkeys(arrival.unknown, UNSHOWN)
    edits: dict[str, str | None] = {}
    culprits: dict[str, Event | None] = {}  # For the items that are to be held.
    for ref in {*first, *arrival.set_aside, *named}:
        if suspects := [event for event in intrusions if _may_have_left(event, ref, first.get(ref))]:
            culprits[ref] = suspects[-1]
        doubted = suspects or ref in arrival.set_aside or _belies(first.get(ref), latest(others, ref), ref)
        doubted = doubted or (read_late and any(_states(event, ref) for event in others))
        # A group can be read before the rule that it was made with can.
        missed = ref not in first and ref not in live.others and ref in live.items
        doubted = doubted or (missed and any(event.effect.initial.get(ref) == live.items[ref] for event in others))
        if doubted and section_of(ref) not in traits.exclusive:
            before = _value_before(ref, others, intrusions)
            edits[ref] = so_far.get(ref) if before == UNSHOWN and ref in arrival.set_aside else before
    # Whom to trust is the scope's to say.
    items = {ref: value for ref, value in edited(first, edits).items() if value != UNSHOWN}
    for ref in traits.exposing(items) if arrival.scope else ():
        authors = [event for event in others if _written(event, ref) in (items[ref], UNSHOWN) and _states(event, ref)]
        if not any(trusts(event.caller, ref) for event in authors) and (authors or _is_overdue(guard, now)):
            edits[ref] = UNSHOWN if section_of(ref) in traits.listed_only else None
            culprits[ref] = culprits.get(ref) or next(reversed(authors), None)

    for ref, value in edits.items():
        found = live.items.get(ref)
        # An item that has changed again since the first read is judged by that change.
        standing = ref in culprits and found == first.get(ref)
        if value not in (so_far.get(ref), found) and (standing or value == UNSHOWN):
            by = culprits[ref] if standing else None
            transitions.disowned(status, ref, found, _call(by, found) if by else None, now)
    set_aside = {ref: first.get(ref) for ref, value in edits.items() if value != first.get(ref)}
    unknown = tuple(sorted(ref for ref, value in edits.items() if value == UNSHOWN))
    arrival = replace(arrival, set_aside=arrival.set_aside | set_aside, unknown=unknown)
    revised = replace(baseline.taking(edits | dict.fromkeys(unknown), live.notes), arrival=arrival)
    if (revised.items, arrival) != (baseline.items, baseline.arrival):
        guard.baseline = revised


def keep_creators_items(guard: Guard, traits: Traits) -> None:
    """What its creator added that the first read lacked, and the console then removed, belongs in the baseline too."""
    baseline, creator, arrival = guard.baseline, guard.status.creator, guard.baseline.arrival
    assert arrival
    events = guard.status.events
    intrusions = [event for event in events if is_intruder(guard, event.caller)]
    own = [event for event in events if creator and event.caller.arn == creator.caller.arn and event not in intrusions]
    added: Items = {}
    for ref in {ref for event in intrusions for ref in (*event.effect.wrote, *event.resolved)} - baseline.items.keys():
        made, undone = latest(own, ref), latest(intrusions, ref)
        value = made[-1].wrote(ref) if made and made[-1].at <= undone[-1].at else None
        if value not in (None, UNSHOWN) and section_of(ref) not in traits.exclusive:
            added[ref] = str(value)
    if kept := {ref: added[ref] for ref in added.keys() - traits.exposing(added) - arrival.set_aside.keys()}:
        guard.baseline = baseline.taking(kept, {})


def note_doubts(guard: Guard, live: Live, traits: Traits) -> None:
    """Looks for signs of a call that has not been heard of, which only CloudTrail's history can then show."""
    status, arrival = guard.status, guard.baseline.arrival
    assert arrival
    first, others = edited(guard.baseline.items, arrival.set_aside), live.others | status.others

    def has_call(ref: str) -> bool:
        return any(event.names(ref) or event.might_explain(ref, first.get(ref)) for event in status.events)

    # The first read differs from what it was made with.
    doubts = [
        arrival.read_at
        for made in status.events
        if status.creator and made.id == status.creator.event_id
        for ref in {*first, *made.effect.initial} - others - arrival.set_aside.keys()
        if _states(made, ref) and _written(made, ref) not in (first.get(ref), UNSHOWN) and not has_call(ref)
    ]
    # The console has removed something that no read or call has shown.
    for event in status.events:
        if is_intruder(guard, event.caller) and {*traits.metadata, *traits.exclusive}.isdisjoint(event.sections):
            removed = {ref for ref, value in event.effect.wrote.items() if value is None}
            unresolved = (write for write in event.effect.by_id if write.id not in event.known_ids)
            if removed - _known(guard) - others or any(write.value is None for write in unresolved):
                doubts.append(event.at)
    status.doubted_at = max(doubts, default=0)


def _known(guard: Guard) -> set[str]:
    """The items that a read or a call has shown it to have."""
    events, arrival = guard.status.events, guard.baseline.arrival
    assert arrival
    made = {ref for e in events for ref in (*e.effect.wrote, *e.resolved) if e.wrote(ref) is not None}
    return {*guard.baseline.items, *arrival.set_aside, *made}


def _may_have_left(event: Event, ref: str, value: str | None) -> bool:
    if event.names(ref):
        return event.wrote(ref) in (value, UNSHOWN)
    if any(write.key for write in event.effect.by_id):  # No record says what an item edited in place used to be.
        return value is None and section_of(ref) in event.sections
    return event.might_explain(ref, value)


def _belies(value: str | None, last: Sequence[Event], ref: str) -> bool:
    """Whether the last calls on an item left another value than was read: the read is stale, or a call is unheard."""
    return value is not None and bool(last) and all(event.wrote(ref) not in (value, UNSHOWN) for event in last)


def _states(event: Event, ref: str) -> bool:
    return event.names(ref) or ref in event.effect.initial or section_of(ref) in event.effect.complete


def _written(event: Event, ref: str) -> str | None:
    return event.effect.initial.get(ref) if event.effect.born else event.wrote(ref)


def _value_before(ref: str, others: Sequence[Event], intrusions: Sequence[Event]) -> str | None:
    """What the item would hold but for the intrusions. UNSHOWN if no record says."""
    if stating := latest(others, ref) or [event for event in others if _states(event, ref)]:
        return _written(stating[-1], ref)
    earliest = min((event for event in intrusions if event.names(ref)), key=lambda event: event.at, default=None)
    return None if earliest and earliest.effect.creates else UNSHOWN


def _is_overdue(guard: Guard, now: float) -> bool:
    """Whether the calls from before the first read have had their time. If the creation's is lost, so may they be."""
    arrival, status = guard.baseline.arrival, guard.status
    assert arrival
    if status.creator:
        return now >= arrival.read_at + timers.DELIVERY
    return status.lookup.asked_at >= arrival.read_at + timers.LOOKUPS[1]


def is_kept_out(guard: Guard, item: ItemStatus, exposes: bool) -> bool:
    by = item.attribution
    if by is None:  # Its event has had its time.
        return exposes and guard.status.passed_at >= item.since + timers.DELIVERY
    return not by.trusted and (exposes or is_intruder(guard, by.caller))


def _unexplained_since(guard: Guard, later: bool) -> float:
    """The latest time at which it may have been edited with no event heard. Zero if there is none.

    Without `later`, only the first read counts.
    """
    arrival, status = guard.baseline.arrival, guard.status
    assert arrival
    looked_at = arrival.missed_at or arrival.read_at
    untouched = status.creator is not None and looked_at - status.creator.at <= timers.UNTOUCHED
    # No record says what an item edited in place used to be. That takes the earlier call, whose event has not come.
    edits = (e for e in status.events if is_intruder(guard, e.caller) and any(write.key for write in e.effect.by_id))
    known = _known(guard)
    blind = (e.at for e in edits if not any(value is None and ref in known for ref, value in e.resolved.items()))
    unexplained = (item.since for item in status.items.values() if later and item.drifting and not item.attribution)
    return max([0 if untouched else arrival.read_at, status.doubted_at, *blind, *unexplained])


def lookup_due(guard: Guard) -> float | None:
    arrival, status = guard.baseline.arrival, guard.status
    if not arrival or not arrival.scope or status.missing_since:
        return None
    doubts = filter(None, (_unexplained_since(guard, later) for later in (False, True)))
    open_doubts = (since for since in doubts if status.lookup.answered_at < since + timers.HISTORY)
    return min((_next_question(since, status.lookup.asked_at) for since in open_doubts), default=None)


def _next_question(since: float, asked_at: float) -> float:
    """The last one is repeated until it is answered."""
    overdue = asked_at - since - timers.HISTORY
    again = asked_at + (timers.backoff(overdue) if overdue < timers.HISTORY else timers.HISTORY)
    return next((since + after for after in timers.LOOKUPS if since + after > asked_at), again)


def last_call(guard: Guard, by: Caller | None = None) -> float:
    """By this caller, or by anyone. Event times are cut down to whole seconds."""
    calls = (event for event in guard.status.events if by is None or event.caller.arn == by.arn)
    return max((max(event.at, event.done_at) + 1 for event in calls), default=0)


def ready_at(guard: Guard, trusted: bool) -> float:
    """When it can be adopted, if nothing more happens. `trusted` says whether its creator is."""
    arrival, status = guard.baseline.arrival, guard.status
    assert arrival
    if not trusted or not status.creator:
        return max([arrival.read_at, *(item.since for item in status.items.values())]) + timers.SETTLED
    return last_call(guard, status.creator.caller) + timers.QUIET


def is_accounted_for(guard: Guard, drifts: Iterable[Drift], trusted: bool) -> bool:
    """Whether every item has a value to take, and the history has shown any call whose event may have been lost."""
    status = guard.status
    if any(drift.ref in guard.baseline.unknown and not status.items[drift.ref].trusted for drift in drifts):
        return False
    # Of a trusted caller's resource, a later change that nobody is known to have made stays drift.
    since = _unexplained_since(guard, later=not trusted)
    return not since or status.lookup.answered_at >= since + timers.HISTORY


def first_items(guard: Guard, drifts: Iterable[Drift], claimed: Collection[str], trusted: bool) -> Edits:
    """The changes since the first read that its baseline takes. After an hour, that is all that is not kept out."""
    arrival, creator, edits = guard.baseline.arrival, guard.status.creator, {}
    assert arrival
    for drift in drifts:
        item = guard.status.items[drift.ref]
        by = item.attribution
        if by:
            vouched = by.trusted or bool(creator and by.caller.arn == creator.caller.arn)
        else:
            vouched = drift.exclusive and drift.ref in arrival.set_aside
        if drift.ref not in claimed:
            taken = (vouched or not trusted) and (not item.hold or bool(by and by.trusted))
            edits[drift.ref] = drift.found if taken else guard.wanted(drift.ref)
    return edits
