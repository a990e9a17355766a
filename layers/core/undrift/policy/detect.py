"""What one read says about each item: that it drifts, that a write took effect, or that its drift is gone."""

from collections.abc import Collection

from msgspec.structs import replace

from undrift.model import timers
from undrift.model.event import Event
from undrift.model.incident import ALLOWED, CHANGED_BACK
from undrift.model.resource import Drift, Live, section_of
from undrift.model.status import Guard, ItemStatus, ResourceStatus
from undrift.policy import events, transitions
from undrift.policy.attribution import Trusts, attribute, in_effect, latest


def detect(
    guard: Guard, live: Live, sections: Collection[str], differences: list[Drift], trusts: Trusts, now: float
) -> list[Drift]:
    """Brings every item's status up to date with a read of these sections. Returns what counts as drift."""
    status, baseline = guard.status, guard.baseline
    events.resolve_ids(guard, live, sections, now)
    events.mark_seen(guard, live, now)
    for ref in status.items:
        if _took_effect(status, ref, live, now):
            transitions.written(status, ref, baseline, now)
    drifts = without_controllers(differences, live, status)
    drifted = {drift.ref for drift in drifts}
    hidden = {drift.ref for drift in differences} - drifted
    status.others = {ref for ref in status.others if section_of(ref) not in sections} | hidden

    revised = status.revision != baseline.revision
    for drift in drifts:
        item = status.item(drift.ref)
        if item.drifting and revised and item.found == drift.want != drift.found:
            # The value that was last read has been accepted, and then changed again before any pass saw that.
            _end(status, drift.ref, accepted=True)
        transitions.drifted(status, drift.ref, drift.found, revised, now)
    _hand_down_holds(guard, drifted, sections)
    if guard.overruled:
        events.hear_of_revision(guard, now)
        # Only a trusted change that this read shows, and that is still the latest call, is found again below.
        # Any other would send an accepted value back.
        for ref in status.items:
            transitions.distrusted(status, ref)
    for ref in status.items.keys() - drifted:
        _not_shown(status, ref, live, section_of(ref) in sections, now)
    events.resolve_ids(guard, live, sections, now)
    drifts = explain(guard, drifts, trusts, now)
    if not live.busy:  # A running update shows the old values, though its call has been made.
        status.read_at |= dict.fromkeys(sections, now)
    status.missing_since = 0
    events.prune(guard, now)
    return drifts


def _hand_down_holds(guard: Guard, drifted: set[str], sections: Collection[str]) -> None:
    owed = guard.owed_holds
    for ref in drifted & owed.keys():
        transitions.handed_down(guard.status, ref, owed[ref])
    if all(section_of(ref) in sections or section_of(ref) not in guard.baseline.sections for ref in owed):
        guard.status.held_at = guard.baseline.held_at


def explain(guard: Guard, drifts: list[Drift], trusts: Trusts, now: float) -> list[Drift]:
    """Attributes the drift, and returns it against what is wanted now: a trusted change may have been superseded."""
    attribute(guard, drifts, trusts, now)
    remaining = []
    for drift in drifts:
        wanted, stored = guard.wanted(drift.ref), guard.baseline.items.get(drift.ref)
        if drift.found == wanted == stored and drift.ref not in guard.baseline.unknown:
            _end(guard.status, drift.ref, accepted=False)
        else:
            remaining.append(replace(drift, want=stored if wanted == drift.found else wanted))
    return remaining


def without_controllers(differences: list[Drift], live: Live, status: ResourceStatus) -> list[Drift]:
    """Drops what controllers add. The built-in patterns never hide an item added from the console."""

    def added_in_console(event: Event, ref: str) -> bool:
        # A call that can overwrite does not say whether the item was there before. Only an earlier read does, and
        # a console edit to what a controller added earlier is for that controller to repair.
        added = event.effect.creates or ref not in status.others
        return event.caller.console and event.wrote(ref) is not None and added

    def hidden(drift: Drift) -> bool:
        ref = drift.ref
        if drift.want is not None or not (ref in live.others or ref in status.others):
            return False
        item = status.items.get(ref) or ItemStatus(clean_at=status.read_at.get(section_of(ref), 0))
        if item.drifting and ref not in status.others:
            return False
        last = latest(in_effect(status.events, ref, item), ref)
        # A selecting item is followed into the baseline, so that it can be put back.
        if drift.selecting and last and all(not e.caller.console and e.wrote(ref) == drift.found for e in last):
            return False
        return not any(added_in_console(event, ref) for event in last)

    return [drift for drift in differences if not hidden(drift)]


def _updating(status: ResourceStatus, ref: str) -> bool:
    return any(ref in refs for refs in status.updates.values())


def _took_effect(status: ResourceStatus, ref: str, live: Live, now: float) -> bool:
    """Whether a journalled write took effect, though its pass crashed or got no reply."""
    write = status.items[ref].write
    if not write or _updating(status, ref) or live.items.get(ref) != write.value:
        return False
    # A stale read from before the drift shows the same value. So it takes a settled read, or the write's own event.
    # A refusal may be the answer to botocore's retry of a write that did take effect. Only that event can tell.
    return (now >= write.at + timers.SETTLE and not write.refused) or any(
        event.own and event.names(ref) and event.at >= int(write.at) and event.id not in write.after
        for event in status.events
    )


def _not_shown(status: ResourceStatus, ref: str, live: Live, was_read: bool, now: float) -> None:
    if status.items[ref].drifting and not _updating(status, ref):
        transitions.vanished(status, ref, now)
        # A section with drift is always read, unless it is no longer guarded.
        accepted = live.items.get(ref) == status.items[ref].found or not was_read
        if accepted or _is_gone(status, ref, live, now):
            _end(status, ref, accepted)
    if not status.items[ref].drifting:
        transitions.aged(status, ref, now)


def _is_gone(status: ResourceStatus, ref: str, live: Live, now: float) -> bool:
    """One clean read may be stale. Ending an incident takes a second, or a later event that agrees."""
    item = status.items[ref]
    if not item.incident or now >= item.gone_at + timers.SETTLE:
        return True
    drifted_at = item.attribution.at if item.attribution and item.attribution.shown else int(item.since)
    last = latest(in_effect(status.events, ref, item), ref)
    return not item.write and any(event.wrote(ref) == live.items.get(ref) and event.at >= drifted_at for event in last)


def _end(status: ResourceStatus, ref: str, accepted: bool) -> None:
    if incident := status.incidents.get(status.items[ref].incident):
        incident.detail = ALLOWED if accepted else CHANGED_BACK
    transitions.settled(status, ref)
