"""A newcomer's way to its first baseline: what is kept out of it, and when it is ready.

It is watched from its creation, against what it was first seen to hold, so every later change has its own caller.
"""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from undrift.model import timers
from undrift.model.event import UNSHOWN, Event
from undrift.model.incident import Caller
from undrift.model.resource import Drift, Edits, Live
from undrift.model.status import Attribution, Guard, ItemStatus
from undrift.policy import transitions
from undrift.policy.attribution import Trusts, latest


def _call(event: Event, value: str | None = None) -> Attribution:
    return Attribution(event.caller, event.call, event.id, event.at, value)


def first_read(guard: Guard, live: Live, exclusive: Collection[str], now: float) -> None:
    """Another baseline may still have an exclusive item, so each of those starts as drift."""
    baseline = guard.baseline
    assert baseline.arrival
    items = {ref: value for ref, value in live.items.items() if ref not in live.others and ref not in exclusive}
    arrival = replace(baseline.arrival, read_at=now)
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


def disown(guard: Guard, exposing: Collection[str], trusts: Trusts, now: float) -> bool:
    """Takes out what the first read showed of console edits, and of exposures that no trusted caller made."""
    baseline, status = guard.baseline, guard.status
    assert baseline.arrival
    early = [event for event in status.events if event.at <= baseline.arrival.read_at]
    # Until the history has had time to say who made it, nobody is taken not to have been trusted.
    known = bool(status.creator) or status.lookup.asked_at >= baseline.arrival.read_at + timers.LOOKUPS[1]
    edits: dict[str, str | None] = {}
    for ref in {
        *exposing,
        *(ref for event in early for ref in (*event.effect.wrote, *event.resolved)),
    } - status.items.keys():
        value = baseline.items.get(ref)
        event = next((event for event in latest(early, ref) if event.wrote(ref) in (value, UNSHOWN)), None)
        by = _call(event, value) if event else status.creator and replace(status.creator, value=value)
        exposed = ref in exposing and known and not (by and trusts(by.caller, ref))
        if exposed or (event and is_intruder(guard, event.caller)):
            before = None if exposed else _written_before(guard, early, ref)
            if before != value:
                edits[ref] = before
                transitions.disowned(status, ref, value, by, now)
    if edits:
        guard.baseline = baseline.taking(edits, {})
    return bool(edits)


def _written_before(guard: Guard, events: Iterable[Event], ref: str) -> str | None:
    earlier = latest((event for event in events if not is_intruder(guard, event.caller)), ref)
    return next((event.wrote(ref) for event in earlier if event.wrote(ref) != UNSHOWN), None)


def is_kept_out(guard: Guard, item: ItemStatus, exposes: bool) -> bool:
    by = item.attribution
    if by is None:  # Its event has had its time.
        return exposes and guard.status.passed_at >= item.since + timers.DELIVERY
    return not by.trusted and (exposes or is_intruder(guard, by.caller))


def _unexplained_since(guard: Guard) -> float:
    """The latest time at which it may have been edited with no event heard. Zero if there is none."""
    arrival, status = guard.baseline.arrival, guard.status
    assert arrival
    untouched = status.creator is not None and arrival.read_at - status.creator.at <= timers.UNTOUCHED
    unexplained = (item.since for item in status.items.values() if item.drifting and not item.attribution)
    return max([0 if untouched else arrival.read_at, *unexplained])


def lookup_due(guard: Guard) -> float | None:
    arrival = guard.baseline.arrival
    if not arrival or not arrival.scope or not (since := _unexplained_since(guard)) or guard.status.missing_since:
        return None
    return next((since + after for after in timers.LOOKUPS if since + after > guard.status.lookup.asked_at), None)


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
    # A later change that nobody is known to have made stays drift. Only the first read has to be vouched for.
    vouched = arrival.read_at - status.creator.at <= timers.UNTOUCHED
    return max(
        last_call(guard, status.creator.caller) + timers.QUIET, 0 if vouched else arrival.read_at + timers.HISTORY
    )


def first_items(guard: Guard, drifts: Iterable[Drift], claimed: Collection[str], trusted: bool) -> Edits:
    """The changes since the first read that its baseline takes. After an hour, that is all that is not kept out."""
    creator, edits = guard.status.creator, {}
    for drift in drifts:
        item = guard.status.items[drift.ref]
        by = item.attribution
        vouched = by.trusted or bool(creator and by.caller.arn == creator.caller.arn) if by else drift.exclusive
        if drift.ref not in claimed:
            taken = (vouched or not trusted) and (not item.hold or bool(by and by.trusted))
            edits[drift.ref] = drift.found if taken else guard.wanted(drift.ref)
    return edits
