"""Finding the call behind each item's drift."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec.structs import replace

from undrift.model import timers
from undrift.model.event import UNSHOWN, Event
from undrift.model.incident import Caller
from undrift.model.resource import Drift, Items, Live, section_of
from undrift.model.status import Attribution, Guard, ItemStatus
from undrift.policy import transitions
from undrift.policy.events import revised_at

Trusts = Callable[[Caller, str], bool]  # Whether the caller may change that item.


def attribute(guard: Guard, drifts: Sequence[Drift], trusts: Trusts, now: float) -> None:
    status = guard.status
    naming: dict[str, list[Event]] = defaultdict(list)
    broad = []
    for event in status.events:
        if event.effect.cleared or event.effect.vague or event.effect.by_id or event.effect.orphans:
            broad.append(event)
        else:
            for ref in event.effect.wrote:
                naming[ref].append(event)
    for drift in drifts:
        ref, item = drift.ref, status.items[drift.ref]
        # The difference that an import makes is no earlier call's doing.
        events = [e for e in in_effect(naming[ref] + broad, ref, item) if e.at >= int(drift.imported_at)]
        claim = item.trusted
        if claim and (_overruled(claim, events, ref, guard) or not _still_trusted(claim, events, drift, trusts)):
            transitions.distrusted(status, ref)
        found = _find(events, ref, guard, trusts)
        followable = bool(found and found.trusted and found.exact) and not (drift.pinned and drift.found is None)
        named_at = max((event.done_at for event in events if event.names(ref)), default=0)
        transitions.attributed(status, ref, found, followable, named_at, now)


def claim_unread(guard: Guard, live: Live, sections: Collection[str], trusts: Trusts, now: float) -> bool:
    """Finds trusted changes that the console put back to the baseline before any read showed them. True if any.

    The read shows no drift, so only the two events tell of them.
    """
    status, baseline, found = guard.status, guard.baseline, False
    since = max(revised_at(status), now - timers.HISTORY)
    events = [event for event in status.events if event.done_at and event.at > since]
    for ref in {ref for event in events if event.caller.console for ref in (*event.effect.wrote, *event.resolved)}:
        item, stored = status.item(ref), baseline.items.get(ref)
        if item.drifting or section_of(ref) not in sections or live.items.get(ref) != stored:
            continue
        last = latest(events, ref)
        before = latest((event for event in events if event.at < last[0].at), ref)
        if len(before) != 1 or not all(event.caller.console and event.wrote(ref) == stored for event in last):
            continue
        call, value = before[0], before[0].wrote(ref)
        # A newcomer may have been read before its scope, which says whom to trust, was known.
        unclaimed = baseline.arrival or max(item.since, item.repairs.finished_at) < call.at
        if (
            unclaimed
            and value not in (stored, UNSHOWN)
            and trusts(call.caller, ref)
            and not (value is None and ref in baseline.pins)
        ):
            claim = Attribution(call.caller, call.call, call.id, call.at, value, trusted=True)
            transitions.overwritten(status, ref, claim, stored, now)
            found = True
    return found


def in_effect(events: Iterable[Event], ref: str, item: ItemStatus) -> list[Event]:
    """The calls that may still be in effect on this item: not undone by a repair, nor seen to be gone."""
    # Event times are cut down to whole seconds.
    repaired, clean = item.repairs.journalled_at - 1, item.clean_at - timers.SETTLE - 1
    later = (event for event in events if event.done_at > repaired and ref not in event.spent)
    return [event for event in later if event.done_at > clean or event.effect.slow]


def latest(events: Iterable[Event], ref: str) -> list[Event]:
    """The latest calls that named the item. Within one second, their order is unknown."""
    naming = [event for event in events if event.names(ref)]
    last = max((event.at for event in naming), default=0)
    return [event for event in naming if event.at == last]


def _still_trusted(trusted: Attribution, events: list[Event], drift: Drift, trusts: Trusts) -> bool:
    """A trusted change waits to be followed while its caller is trusted, and no trusted change has replaced it.

    The removal of a pinned item is never followed, so it replaces nothing.
    """
    ref = drift.ref
    changes = (e for e in events if trusts(e.caller, ref) and not (drift.pinned and e.wrote(ref) is None))
    later = latest((event for event in changes if event.at > trusted.at), ref)
    return trusts(trusted.caller, ref) and (not later or any(event.wrote(ref) == trusted.value for event in later))


def _overruled(trusted: Attribution, events: list[Event], ref: str, guard: Guard) -> bool:
    """Whether an operator has accepted an edit on top of it. A stale read may have shown the change even since."""
    until, stored = revised_at(guard.status), guard.baseline.items.get(ref)
    return any(trusted.at <= e.at <= until and not e.own and e.names(ref) and e.wrote(ref) == stored for e in events)


def _find(events: list[Event], ref: str, guard: Guard, trusts: Trusts) -> Attribution | None:
    """The latest call that named the item, provided that it left the value that was read.

    If it left another, then the read is stale or a later event is still to come, and nobody is named.
    """
    item, baseline = guard.status.items[ref], guard.baseline.items
    found, earlier = item.found, item.attribution
    if item.trusted and item.trusted.value == found:
        return item.trusted
    last = latest(events, ref)
    if last and max(event.done_at for event in last) < item.named_at:
        last = []  # An event so late that the calls after it have been forgotten.
    if _edited_again(last, ref, guard):
        return None
    # An earlier conclusion stands, though its event may be forgotten by now, until a later call shows another.
    # undrift's own update of other items may have had to send this value again, and is no such call.
    unshown = all(event.wrote(ref) == UNSHOWN for event in last)
    resent = all(event.own and event.wrote(ref) == found for event in last)
    outlived = (
        earlier and not earlier.caller.console and all(e.at == earlier.at and e.caller.console for e in last)
    )  # It won their tie.
    if earlier and earlier.value == found and (resent or (earlier.exact and (unshown or outlived))):
        return replace(earlier, trusted=trusts(earlier.caller, ref))

    exact = [event for event in last if event.left(ref, found)]
    if last:
        suspects = exact or [event for event in last if event.wrote(ref) == UNSHOWN and found is not None]
    else:
        suspects = [e for e in events if e.might_explain(ref, found) and abs(item.since - e.done_at) <= timers.DELIVERY]
    suspects = [event for event in suspects if not event.own]
    if not suspects:
        return None
    # Of callers who cannot be told apart, the one whose change is least likely to be undone.
    event = min(suspects, key=lambda event: (event.caller.console, not trusts(event.caller, ref)))
    replaces = _displaces_unlisted(event, guard) or _overwrites_deploy(event, events, ref, item, baseline)
    trusted = trusts(event.caller, ref)
    return Attribution(event.caller, event.call, event.id, event.at, found, bool(last), bool(exact), trusted, replaces)


def _edited_again(last: list[Event], ref: str, guard: Guard) -> bool:
    """Whether a rule that these calls edited in place has a form that no known call gave it.

    That call's event is still to come. A repair without it would add the rule again, under a new id.
    """
    status = guard.status
    if ref not in status.rekeyed_at or not last:
        return False
    forms = (other for other, item_id in status.ids.items() if item_id == status.ids[ref])
    present = (other for other in forms if other not in status.rekeyed_at and status.item(other).drifting)
    return any(not any(event.wrote(other) is not None for event in status.events) for other in present)


def _displaces_unlisted(event: Event, guard: Guard) -> bool:
    """Whether the call turned someone else's item into another. Removing the new one would lose both."""
    listed = {item_id for ref, item_id in guard.status.ids.items() if guard.wanted(ref) is not None}
    rekeyed = any(write.key and write.id not in listed for write in event.effect.by_id)
    return rekeyed and any(value is None and guard.wanted(ref) is None for ref, value in event.resolved.items())


def _overwrites_deploy(event: Event, events: list[Event], ref: str, item: ItemStatus, baseline: Items) -> bool:
    """Whether, well before it, a program left a value there that no read has seen and the baseline lacks."""
    programs = (e for e in events if not e.own and not e.caller.console and e.at < event.at - timers.DELIVERY)
    known = (baseline.get(ref), item.trusted.value if item.trusted else baseline.get(ref))
    return any(e.caller.arn != event.caller.arn and e.wrote(ref) not in known for e in latest(programs, ref))
