"""Finding the call behind each item's drift."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from undrift.model import timers
from undrift.model.event import UNSHOWN, Event
from undrift.model.incident import Caller
from undrift.model.resource import Drift, Items
from undrift.model.status import Attribution, Guard, ItemStatus
from undrift.policy import transitions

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
        if item.trusted and not _still_trusted(item.trusted, events, ref, trusts):
            transitions.distrusted(status, ref)
        found = _find(events, ref, guard, trusts)
        followable = bool(found and found.trusted and found.exact) and not (drift.pinned and drift.found is None)
        named_at = max((event.done_at for event in events if event.names(ref)), default=0)
        transitions.attributed(status, ref, found, followable, named_at, now)


def in_effect(events: Iterable[Event], ref: str, item: ItemStatus) -> list[Event]:
    """The calls that may still be in effect on this item: not undone by a repair, nor seen to be gone."""
    # Event times are cut down to whole seconds.
    floor = max(item.clean_at - timers.SETTLE, item.repairs.journalled_at) - 1
    return [event for event in events if event.done_at > floor and ref not in event.spent]


def latest(events: Iterable[Event], ref: str) -> list[Event]:
    """The latest calls that named the item. Within one second, their order is unknown."""
    naming = [event for event in events if event.names(ref)]
    last = max((event.at for event in naming), default=0)
    return [event for event in naming if event.at == last]


def _still_trusted(trusted: Attribution, events: list[Event], ref: str, trusts: Trusts) -> bool:
    """A trusted change waits to be followed while its caller is trusted, and no trusted call has replaced it."""
    later = latest((event for event in events if event.at > trusted.at and trusts(event.caller, ref)), ref)
    return trusts(trusted.caller, ref) and (not later or any(event.wrote(ref) == trusted.value for event in later))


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
    if earlier and earlier.value == found and (resent or (earlier.exact and unshown)):
        return replace(earlier, trusted=trusts(earlier.caller, ref))

    exact = [event for event in last if event.wrote(ref) == found]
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
    baseline = guard.baseline.items
    listed = {item_id for ref, item_id in guard.status.ids.items() if guard.wanted(ref) is not None}
    rekeyed = any(write.key and write.id not in listed for write in event.effect.by_id)
    return rekeyed and any(value is None and ref not in baseline for ref, value in event.resolved.items())


def _overwrites_deploy(event: Event, events: list[Event], ref: str, item: ItemStatus, baseline: Items) -> bool:
    """Whether, well before it, a program left a value there that no read has seen and the baseline lacks."""
    programs = (e for e in events if not e.own and not e.caller.console and e.at < event.at - timers.DELIVERY)
    known = (baseline.get(ref), item.trusted.value if item.trusted else baseline.get(ref))
    return any(e.caller.arn != event.caller.arn and e.wrote(ref) not in known for e in latest(programs, ref))
