"""Keeping a resource's incidents in step with the verdicts on its items. Changes nothing but its memory.

Items that share an outcome and a caller share an incident. An item stays in its incident while its value
and outcome stay the same, and so unchanged drift is announced once.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from undrift.model import timers
from undrift.model.incident import HOLDS, Caller, Change, Incident, Reason, State, new_id
from undrift.model.resource import Drift, Edits
from undrift.model.status import Attribution, Guard, ItemStatus, ResourceStatus
from undrift.policy.decide import Alert, Follow, Revert, Verdict

NOBODY = Caller("")


class Outcome(NamedTuple):
    state: State
    reason: Reason
    detail: str = ""


def _outcome(verdict: Verdict, item: Drift, track: ItemStatus) -> Outcome | None:
    match verdict:
        case Revert(reason=Reason.NONE) if item.pinned and track.fighting:
            return Outcome(State.FIGHTING, Reason.FIGHT)
        case Revert(reason=reason):
            return Outcome(State.REPAIRING, reason)
        case Follow():
            return Outcome(State.FOLLOWED, Reason.NONE)
        case Alert(reason=Reason.UNFIXABLE, detail=detail):
            return Outcome(State.UNFIXABLE, Reason.UNFIXABLE, detail)
        case Alert(reason=reason, detail=detail):
            return Outcome(State.HELD if reason in HOLDS else State.ALERTED, reason, detail)
    return None


def record(guard: Guard, drift: Sequence[Drift], verdicts: Mapping[str, Verdict], now: float) -> None:
    memory = guard.memory
    told = {(i.id, change.ref): change for i in memory.incidents.values() for change in i.changes}
    moving: dict[tuple[Outcome, str], list[Drift]] = defaultdict(list)
    for item in drift:
        track = memory.tracks[item.ref]
        outcome = _outcome(verdicts[item.ref], item, track)
        if outcome is None:
            continue
        if outcome.state not in (State.REPAIRING, State.FIGHTING, State.FOLLOWED):
            track.hold = outcome.reason if outcome.reason in HOLDS else track.hold
            nobodys = None if outcome.reason is Reason.IMPORTED else Attribution(NOBODY, "", "", now, item.found)
            track.reported = track.blame or nobodys
            track.writing = None
        incident, change = memory.incidents.get(track.incident), told.get((track.incident, item.ref))
        if incident and _stays(incident, outcome, change is not None and change.after == item.found):
            if outcome.state is State.ALERTED and incident.reason is not outcome.reason:
                incident.move(outcome.state, now, outcome.reason, outcome.detail)
            if change and change.after != item.found:  # A fight's incident keeps what was last overwritten.
                incident.changes = [
                    Change(c.ref, item.want, item.found) if c is change else c for c in incident.changes
                ]
                incident.filed = False
            if track.blame and not incident.caller:
                _attribute(incident, track.blame)
        else:
            moving[outcome, track.blame.caller.identity if track.blame else ""].append(item)
    for (outcome, _), items in moving.items():
        _open(guard, outcome, items, now)


def _stays(incident: Incident, outcome: Outcome, same_value: bool) -> bool:
    if incident.state is not outcome.state:
        return False
    if outcome.state is State.FIGHTING:
        return True
    return same_value and (outcome.state is State.ALERTED or incident.reason is outcome.reason)


def _open(guard: Guard, outcome: Outcome, items: list[Drift], now: float) -> None:
    """An incident whose items all move on together moves with them, and keeps its id."""
    memory = guard.memory
    tracks = [memory.tracks[item.ref] for item in items]
    values = {item.ref: item.found for item in items}
    incident = _shared(memory, tracks, values)
    # A follow is not announced, so it cannot end an incident whose announcement a crash has left in doubt.
    if not incident or (outcome.state is State.FOLLOWED and not incident.announced):
        for left in filter(None, (memory.incidents.get(name) for name in {track.incident for track in tracks})):
            left.detail = "It changed again, and a later incident has it."
            if left.state is State.REPAIRING:  # Its record must not claim them as repaired.
                left.changes = [change for change in left.changes if change.ref not in values] or left.changes
        incident = Incident(new_id(now), guard.resource, outcome.state, min(track.since for track in tracks))
        incident.changes = [Change(item.ref, item.want, item.found) for item in items]
        memory.incidents[incident.id] = incident
    incident.move(outcome.state, now, outcome.reason, outcome.detail)
    if outcome.state is State.REPAIRING:
        incident.operator = ""  # An order signs its own.
    if blames := [track.blame for track in tracks if track.blame]:
        _attribute(incident, min(blames, key=lambda blame: blame.at))
    incident.group = guard.pause.id if guard.pause and outcome.reason is Reason.PAUSE else ""
    for track in tracks:
        track.incident = incident.id


def _shared(memory: ResourceStatus, tracks: list[ItemStatus], values: Edits) -> Incident | None:
    """The incident that has just these items, with these values."""
    incident = memory.incidents.get(tracks[0].incident)
    same = incident and all(track.incident == incident.id for track in tracks)
    return incident if incident and same and {c.ref: c.after for c in incident.changes} == values else None


def _attribute(incident: Incident, blame: Attribution) -> None:
    incident.caller, incident.call, incident.changed_at = blame.caller, blame.call, blame.at
    incident.event_id, incident.filed = blame.event_id.partition("#")[0], False


def note_missing(guard: Guard, now: float) -> None:
    """A resource is reported as deleted once, when a second read has not found it either."""
    memory = guard.memory
    memory.missing_since = memory.missing_since or now
    memory.revision, memory.updates = guard.baseline.revision, {}
    reported = any(incident.state is State.DELETED for incident in memory.incidents.values())
    if reported or now < memory.missing_since + timers.CONFIRM:
        return
    for incident in memory.incidents.values():
        incident.detail = "The resource was deleted."
    deleted = Incident(new_id(now), guard.resource, State.DELETED, memory.missing_since)
    if cause := next((cause for cause in reversed(memory.causes) if not cause.sections), None):
        _attribute(deleted, Attribution(cause.caller, cause.call, cause.id, cause.at, None))
    memory.incidents[deleted.id] = deleted
    memory.tracks, memory.causes = {}, []


def close(guard: Guard, now: float) -> None:
    """Ends the incidents that have no item left."""
    memory = guard.memory
    members: dict[str, list[ItemStatus]] = defaultdict(list)
    for track in memory.tracks.values():
        members[track.incident].append(track)
    for incident in memory.incidents.values():
        if incident.open:
            _review(incident, members[incident.id], bool(memory.missing_since), now)
    for track in memory.tracks.values():
        if track.incident and not (track.incident in memory.incidents and memory.incidents[track.incident].open):
            track.incident = ""


def _review(incident: Incident, tracks: list[ItemStatus], missing: bool, now: float) -> None:
    if incident.state is State.DELETED:
        if not missing:
            incident.move(State.RESOLVED, now, detail="The resource exists again.")
    elif incident.state is State.REPAIRING and incident.reason is Reason.UNDO and tracks:
        if not any(track.writing for track in tracks):
            incident.move(State.HELD, now)
    elif any(track.drifting for track in tracks):
        return
    elif incident.state is State.FIGHTING:
        if not tracks:
            incident.move(State.RESOLVED, now, detail=f"The fight has ended, after {incident.repairs} repairs.")
    elif incident.state is State.REPAIRING and incident.repairs and incident.reason is not Reason.UNDO:
        incident.move(State.FIXED if incident.operator else State.REVERTED, now)
    else:
        incident.move(State.RESOLVED, now, detail=incident.detail)
