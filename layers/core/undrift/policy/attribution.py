"""Finding the call behind one item's drift. Pure."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from undrift.model import timers
from undrift.model.event import UNSHOWN, Event
from undrift.model.incident import Caller
from undrift.model.resource import Items
from undrift.model.status import Attribution, ItemStatus


def current(causes: Iterable[Event], ref: str, track: ItemStatus) -> list[Event]:
    """The causes that may still be in effect on this item: not undone by a repair, nor seen to be gone."""
    # Event times are cut down to whole seconds.
    floor = max(track.clean_at - timers.SETTLE, track.overwritten_at) - 1
    return [cause for cause in causes if cause.done_at > floor and ref not in cause.spent]


def last_words(causes: Iterable[Event], ref: str) -> list[Event]:
    """The latest calls that named the item. Within one second, their order is unknown."""
    naming = [cause for cause in causes if cause.names(ref)]
    latest = max((cause.at for cause in naming), default=0)
    return [cause for cause in naming if cause.at == latest]


def still_vouched(vouched: Attribution, causes: list[Event], ref: str, trusts: Callable[[Caller], bool]) -> bool:
    """A trusted change waits to be followed while its caller is trusted, and no trusted call has replaced it."""
    later = last_words((cause for cause in causes if cause.at > vouched.at and trusts(cause.caller)), ref)
    return trusts(vouched.caller) and (not later or any(cause.wrote(ref) == vouched.value for cause in later))


def find_blame(
    causes: list[Event], ref: str, track: ItemStatus, baseline: Items, trusts: Callable[[Caller], bool]
) -> Attribution | None:
    """The latest call that named the item, provided that it left the value that was read.

    If it left another, then the read is stale or a later event is still to come, and nobody is blamed.
    """
    found, earlier = track.found, track.blame
    if track.vouched and track.vouched.value == found:
        return track.vouched
    last = last_words(causes, ref)
    if last and max(cause.done_at for cause in last) < track.touched_at:
        last = []  # An event so late that the calls after it have been forgotten.
    # An earlier finding stands, though its event may be forgotten by now, until a later call shows another.
    unshown = all(cause.wrote(ref) == UNSHOWN for cause in last)
    if earlier and earlier.value == found and (not last or (earlier.exact and unshown)):
        return replace(earlier, trusted=trusts(earlier.caller))

    if last:
        exact = [cause for cause in last if cause.wrote(ref) == found]
        suspects = exact or [cause for cause in last if cause.wrote(ref) == UNSHOWN and found is not None]
    else:
        exact = []
        suspects = [
            c for c in causes if c.might_explain(ref, found) and abs(track.since - c.done_at) <= timers.DELIVERY
        ]
    suspects = [cause for cause in suspects if not cause.own]
    if not suspects:
        return None
    # Of callers who cannot be told apart, the one whose change is least likely to be undone.
    cause = min(suspects, key=lambda cause: (cause.caller.console, not trusts(cause.caller)))
    replaces = _displaces_unlisted(cause, baseline) or _overwrites_deploy(cause, causes, ref, track, baseline)
    return Attribution(
        cause.caller, cause.call, cause.id, cause.at, found, bool(last), bool(exact), trusts(cause.caller), replaces
    )


def _displaces_unlisted(cause: Event, baseline: Items) -> bool:
    """Whether the call turned someone else's rule into another. Revoking the new one would lose both."""
    rekeyed = any(write.key for write in cause.effect.by_id)
    return rekeyed and any(value is None and ref not in baseline for ref, value in cause.resolved.items())


def _overwrites_deploy(cause: Event, causes: list[Event], ref: str, track: ItemStatus, baseline: Items) -> bool:
    """Whether, well before it, a program left a value there that no read has seen and the baseline lacks."""
    programs = (c for c in causes if not c.own and not c.caller.console and c.at < cause.at - timers.DELIVERY)
    known = (baseline.get(ref), track.vouched.value if track.vouched else baseline.get(ref))
    return any(c.caller.arn != cause.caller.arn and c.wrote(ref) not in known for c in last_words(programs, ref))
