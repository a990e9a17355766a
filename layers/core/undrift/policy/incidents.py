"""Keeping a resource's incidents in step with the decisions on its items.

Items that share an outcome and a caller share an incident. An item stays in its incident while its value
and outcome stay the same, and so unchanged drift is announced once.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from undrift.model import timers
from undrift.model.decision import Decision, Follow, Report, Revert
from undrift.model.event import Event
from undrift.model.finding import Severity, merged
from undrift.model.incident import HOLDS, Caller, Change, Incident, Reason, State, new_id
from undrift.model.plan import Plan
from undrift.model.resource import Drift, Edits, Items
from undrift.model.status import Attribution, Guard, ItemStatus, ResourceStatus
from undrift.policy import transitions

TO_COME = (Reason.AWAITING_HISTORY, Reason.AWAITING_QUIET, Reason.PENDING)


class Outcome(NamedTuple):
    state: State
    reason: Reason
    detail: str = ""
    operator: str = ""


def _outcome(decision: Decision, drift: Drift, item: ItemStatus) -> Outcome | None:
    match decision:
        case Revert(reason=Reason.NONE) if drift.pinned and item.repairs.fighting:
            return Outcome(State.FIGHTING, Reason.FIGHT)
        case Revert(reason=reason, operator=operator):
            return Outcome(State.REPAIRING, reason, operator=operator)
        case Follow():
            return Outcome(State.FOLLOWED, Reason.NONE)
        case Report(reason=Reason.UNFIXABLE, detail=detail):
            return Outcome(State.UNFIXABLE, Reason.UNFIXABLE, detail)
        case Report(reason=reason, detail=detail):
            return Outcome(State.HELD if reason in HOLDS else State.ALERTED, reason, detail)
    return None


def record(guard: Guard, drifts: Sequence[Drift], decisions: Mapping[str, Decision], now: float) -> None:
    status = guard.status
    told = {(i.id, change.ref): change for i in status.incidents.values() for change in i.changes}
    moving: dict[tuple[Outcome, str], list[Drift]] = defaultdict(list)
    restoring: dict[str, set[bool]] = defaultdict(set)
    for ref, decision in decisions.items():
        restoring[status.items[ref].incident].add(isinstance(decision, Report) and decision.reason in TO_COME)
    for drift in drifts:
        transitions.decided(status, drift.ref, decisions[drift.ref], now)
        item = status.items[drift.ref]
        outcome = _outcome(decisions[drift.ref], drift, item)
        if outcome is None:
            continue
        incident, change = status.incidents.get(item.incident), told.get((item.incident, drift.ref))
        same_value = change is not None and change.after == drift.found
        if not incident or not _stays(incident, outcome, same_value, restoring[incident.id]):
            moving[outcome, item.attribution.caller.identity if item.attribution else ""].append(drift)
            continue
        if outcome.state is State.ALERTED and incident.reason is not outcome.reason:
            incident.move(outcome.state, now, outcome.reason, outcome.detail)
        if change and change.after != drift.found:  # A fight's incident keeps what was last overwritten.
            incident.changes = [Change(c.ref, drift.want, drift.found) if c is change else c for c in incident.changes]
            incident.filed = False
        if item.attribution and not incident.caller:
            _name_caller(incident, item.attribution)
    for (outcome, _), its_drifts in moving.items():
        reports = (decision for drift in its_drifts if isinstance(decision := decisions[drift.ref], Report))
        _open(guard, outcome, its_drifts, now).harms = merged(harm for report in reports for harm in report.harms)


def _stays(incident: Incident, outcome: Outcome, same_value: bool, restoring: set[bool]) -> bool:
    if incident.state is not outcome.state:
        return False
    if outcome.state is State.FIGHTING:
        return True
    # An alert is not repeated for a new reason, unless only some of its items are now going to be written.
    return same_value and (
        incident.reason is outcome.reason or (outcome.state is State.ALERTED and len(restoring) == 1)
    )


def _open(guard: Guard, outcome: Outcome, drifts: list[Drift], now: float) -> Incident:
    """An incident whose items all move on together moves with them, and keeps its id."""
    status = guard.status
    items = [status.items[drift.ref] for drift in drifts]
    values = {drift.ref: drift.found for drift in drifts}
    incident = _shared(status, items, values)
    # A follow is not announced, so it cannot end an incident whose announcement a crash has left in doubt.
    if not incident or (outcome.state is State.FOLLOWED and not incident.announced):
        for left in of_items(status, values):
            left.detail = "It changed again, and a later incident has it."
            if left.state is State.REPAIRING:  # Its record must not claim them as repaired.
                left.changes = [change for change in left.changes if change.ref not in values] or left.changes
        incident = Incident(new_id(now), guard.resource, outcome.state, min(item.since for item in items))
        incident.changes = [Change(drift.ref, drift.want, drift.found) for drift in drifts]
        status.incidents[incident.id] = incident
    incident.move(outcome.state, now, outcome.reason, outcome.detail)
    if calls := [item.attribution for item in items if item.attribution]:
        _name_caller(incident, min(calls, key=lambda call: call.at))
    if outcome.state is State.REPAIRING:
        incident.operator = outcome.operator
        if outcome.reason is Reason.UNDO:
            incident.caller = Caller(outcome.operator)
    incident.group = guard.pause.id if guard.pause and outcome.reason is Reason.PAUSE else ""
    for ref in values:
        transitions.filed(status, ref, incident.id)
    return incident


def _shared(status: ResourceStatus, items: list[ItemStatus], values: Edits) -> Incident | None:
    """The incident that has just these items, with these values."""
    incident = status.incidents.get(items[0].incident)
    same = incident and all(item.incident == incident.id for item in items)
    return incident if incident and same and {c.ref: c.after for c in incident.changes} == values else None


def _name_caller(incident: Incident, call: Attribution) -> None:
    incident.caller, incident.call, incident.changed_at = call.caller, call.call, call.at
    incident.event_id, incident.filed = call.event_id.partition("#")[0], False


def of_items(status: ResourceStatus, refs: Iterable[str]) -> list[Incident]:
    names = dict.fromkeys(status.items[ref].incident for ref in refs)
    return [status.incidents[name] for name in names if name in status.incidents]


def describe(status: ResourceStatus, edits: Collection[str], plan: Plan, notes: Items) -> None:
    """Gives each incident the steps that concern it, and what `undo` would need."""
    for incident in of_items(status, edits):
        refs = {ref for ref in edits if status.items[ref].incident == incident.id} | plan.copies.keys()
        steps = [str(step) for step in plan.steps if not refs.isdisjoint(step.refs)]
        incident.changes = [replace(change, note=notes.get(change.ref, change.note)) for change in incident.changes]
        if new := [step for step in steps if step not in incident.steps]:
            incident.steps, incident.filed = incident.steps + new, False


def note_new_ids(status: ResourceStatus, ids: Mapping[str, str]) -> None:
    for incident in of_items(status, ids.keys() & status.items.keys()):
        incident.changes = [replace(change, new_id=ids.get(change.ref, change.new_id)) for change in incident.changes]


def open_for_resource(guard: Guard, state: State, seen_at: float, by: Event | None, now: float) -> Incident:
    """An incident about the resource as a whole. There is one of each state, and it names its caller once known."""
    status = guard.status
    incident = status.incident(state) or Incident(new_id(now), guard.resource, state, seen_at)
    incident.ended_at = None if incident.open else now
    status.incidents[incident.id] = incident
    if by and not incident.caller:
        _name_caller(incident, Attribution(by.caller, by.call, by.id, by.at, None))
    return incident


def close(guard: Guard, now: float) -> None:
    """Ends the incidents that have no item left."""
    status = guard.status
    members: dict[str, list[ItemStatus]] = defaultdict(list)
    for item in status.items.values():
        members[item.incident].append(item)
    for incident in status.incidents.values():
        if incident.open:
            _review(incident, members[incident.id], guard, now)
    for ref, item in status.items.items():
        if item.incident and not (item.incident in status.incidents and status.incidents[item.incident].open):
            transitions.filed(status, ref, "")


def _review(incident: Incident, items: list[ItemStatus], guard: Guard, now: float) -> None:
    if incident.state is State.DELETED:
        if not guard.status.missing_since:
            incident.move(State.RESOLVED, now, detail="The resource exists again.")
    elif incident.state is State.REMADE:
        if not guard.status.missing_since and not guard.baseline.arrival:
            incident.move(State.RESOLVED, now, detail="It was accepted as it is.")
    elif incident.state is State.REPAIRING and incident.reason is Reason.UNDO and items:
        if not any(item.write for item in items):
            incident.move(State.HELD, now)
    elif any(item.drifting for item in items):
        return
    elif incident.state is State.FIGHTING:
        if not items:
            incident.move(State.RESOLVED, now, detail=f"The fight has ended, after {incident.repairs} repairs.")
    elif incident.state is State.REPAIRING and incident.repairs and incident.reason is not Reason.UNDO:
        incident.move(State.FIXED if incident.operator else State.REVERTED, now)
    else:
        incident.move(State.RESOLVED, now, detail=incident.detail)


def is_news(incident: Incident, status: ResourceStatus, now: float) -> bool:
    if incident.announced is incident.state:
        return False
    if incident.state is State.FOLLOWED:  # Only as the end of something that was announced.
        return incident.announced is not None
    if incident.state is State.REPAIRING:  # Most repairs end before there is time to say that they began.
        slow = bool(status.updates) or (now >= incident.seen_at + timers.DELIVERY and not incident.operator)
        # A write that has failed for good is not retrying: it is about to be announced as unfixable.
        retrying = any(item.incident == incident.id and item.retry.at > now for item in status.items.values())
        return slow or (retrying and incident.severity is Severity.CRITICAL and not incident.announced)
    return True
