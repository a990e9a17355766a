"""Whose cuts the mode `protect` may restore, and when."""

from collections.abc import Iterable

from undrift.model import timers
from undrift.model.incident import Change, State
from undrift.model.resource import Mode
from undrift.model.status import Guard, ItemStatus


def restorable(guard: Guard, now: float) -> list[Change]:
    """Writes that would put back what an untrusted or unknown caller removed or changed."""
    if guard.baseline.policy.mode is not Mode.PROTECT or guard.paused(now):
        return []
    return [
        Change(ref, item.found, guard.wanted(ref))
        for ref, item in guard.status.items.items()
        if item.drifting and guard.wanted(ref) not in (None, item.found) and not item.gone_at
        if not (item.hold or item.retry.error)
        if not (
            item.attribution.trusted or item.attribution.caller.console if item.attribution else _imported(guard, ref)
        )
    ]


def braked(guard: Guard, now: float) -> list[Change]:
    """The writes that the brake has stopped. It lets one through once that would reopen a path."""
    return [Change(ref, item.found, guard.wanted(ref)) for ref, item in guard.status.items.items() if item.retry.braked]


def _imported(guard: Guard, ref: str) -> bool:
    item, baseline = guard.status.items[ref], guard.baseline
    return ref in baseline.unapplied and baseline.unapplied[ref] == item.found and item.clean_at <= baseline.imported_at


def meant(item: ItemStatus, neighbours: Iterable[Guard]) -> str:
    """Why the caller may have cut the path on purpose, if there is a sign of that."""
    by = item.attribution
    if by is None:
        return ""
    if by.caller.automation:
        return "It came from Lambda, Systems Manager, Config or Step Functions, as automated containment does."
    for guard in neighbours:
        deletions = [(e.caller, e.at) for e in (*guard.status.events, *guard.inbox) if e.deletes]
        deletions += [
            (i.caller, i.changed_at or i.seen_at)
            for i in guard.status.incidents.values()
            if i.caller and i.state is State.DELETED
        ]
        if any(caller.arn == by.caller.arn and at > by.at - timers.TEARDOWN for caller, at in deletions):
            return f"The same caller has just deleted {guard.resource}, as in a teardown."
    return ""


def quiet_at(item: ItemStatus, neighbours: Iterable[Guard]) -> float:
    """A deploy may be about to put something else in the item's place, so it is let finish."""
    if item.attribution is None:
        return item.since
    caller = item.attribution.caller.arn
    calls = (
        event for guard in neighbours for event in (*guard.status.events, *guard.inbox) if event.caller.arn == caller
    )
    # Event times are cut down to whole seconds.
    last = max([item.attribution.at, *(max(event.at, event.done_at) for event in calls)]) + 1
    return min(last + timers.QUIET, item.since + timers.MAX_QUIET)
