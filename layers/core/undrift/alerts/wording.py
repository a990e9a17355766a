"""What to say about incidents. Pure, and shared by alerts and the CLI.

Every function returns one line of plain text, with no control characters. Escaping it for Slack or Rich is
the job of whoever shows it.
"""

from collections import Counter
from collections.abc import Sequence

from undrift.alerts.callers import known_cure, opponent, short_name, who
from undrift.alerts.findings import foretold, told
from undrift.alerts.phrases import clip, count, listed, moment, printable, sentence, span
from undrift.kinds.registry import find_kind, find_section, kind_of
from undrift.model import timers
from undrift.model.incident import Change, Impact, Incident, Reason, State
from undrift.model.resource import key_of, section_of

MAX_VALUE = 600
MAX_HARMS = 2

# For an operator's action: the headline, and what follows from it.
AUDITS = {
    State.ADOPTED: ("{who} adopted {what}.", "undrift guards it."),
    State.IMPORTED: ("{who} imported a baseline for {what}.", "undrift guards the new baseline."),
    State.ACCEPTED: ("{who} accepted the drift on {what}.", "It is part of the baseline now."),
    State.PAUSED: ("{who} paused repairs on {what}.", "Changes made during the pause will be listed, not reverted."),
    State.RESUMED: ("{who} ended the pause on {what}.", "New changes are judged as usual."),
    State.FORGOTTEN: ("{who} stopped guarding {what}.", "undrift no longer watches it."),
    State.TESTED: ("{who} sent a test alert.", "Nothing is wrong."),
}
WHY_LEFT = {
    Reason.MODE: "Not reverted: this resource is in alert mode.",
    Reason.CALLER: "Not reverted: it did not come from the console, and the caller is not trusted.",
    Reason.UNKNOWN: "Not reverted: CloudTrail has not shown who did it.",
    Reason.IMPORTED: "Not applied: in this mode, only `fix` writes an imported baseline.",
    Reason.AWAITING_HISTORY: (
        f"Not reverted yet: undrift will revert it {span(timers.HISTORY)} after it was first seen,"
        " unless CloudTrail shows that a trusted caller did it."
    ),
    Reason.AWAITING_QUIET: (
        f"Not reverted yet: undrift will put it back once its caller has been quiet for {span(timers.QUIET)},"
        " and leave the rest of that change."
    ),
    Reason.PENDING: "Not reverted yet: undrift cannot tell whether that is safe, and keeps trying.",
    Reason.NOT_FOLLOWED: "Not reverted, because the caller is trusted, but kept out of the baseline.",
    Reason.FIX_ONLY: "Not reverted: the function has no right to write this. `fix` does, with yours.",
    Reason.BRAKE: "Not reverted: the brake is on.",
    Reason.READ_ONLY: "Not reverted: this deployment is read-only.",
    Reason.PAUSE: "Not reverted: it was changed during a pause.",
    Reason.UNDO: "It was put back with `undo`.",
    Reason.FIGHT: "undrift has stopped reverting it.",
    Reason.STALE: "Not reverted: another caller had already changed it, so the baseline may be out of date.",
    Reason.WOULD_HARM: "Not reverted: that would do harm.",
    Reason.NEWCOMER: "Not reverted, because the resource is new, but kept out of its first baseline.",
    Reason.PARTIAL: "Not reverted: undoing only this part of the drift would cut traffic that flows now.",
}
TALLIES = {
    State.REPAIRING: "being repaired",
    State.FIGHTING: "in a fight",
    State.ALERTED: "left in place",
    State.FOUND: "found by a sweep",
    State.BRAKED: "stopped by the brake",
    State.RESOLVED: "ended",
}


def change_line(change: Change) -> str:
    """`+` added, `-` removed, `~` changed from one value to another."""
    before, after = (printable(clip(value or "", MAX_VALUE)) for value in (change.before, change.after))
    ref, none = printable(change.ref), "(empty)"
    if change.before is not None and change.after is not None:
        return f"~ {ref}: {before or none} -> {after or none}"
    sign, value = ("-", before) if change.after is None else ("+", after)
    return f"{sign} {ref}: {value}" if value else f"{sign} {ref}"


def resource_name(resource: str) -> str:
    """As in `security group sg-0a1b`. An ARN is cut down to its names."""
    kind = find_kind(resource)
    if kind is None:
        return printable(resource) or "many resources"
    path = resource.split("/")
    return f"{kind.name} {printable(kind.label.format(id=resource, path=path, name=path[-1]))}"


def impacts(incident: Incident) -> list[str]:
    """What the drift cut or exposed, the worst first."""
    impact = incident.impact or Impact()
    return [*map(told, impact.findings), *map(sentence, impact.cut + impact.exposed)]


def further_impacts(incident: Incident) -> list[str]:
    return [said for said in impacts(incident) if said not in headline(incident)]


def is_finding(incident: Incident) -> bool:
    """Whether it is a sweep's finding, which is about no item and no caller."""
    return any(not finding.items for finding in (incident.impact or Impact()).findings)


def headline(incident: Incident) -> str:
    """What happened, and by whom. If it broke or exposed something, that comes first."""
    by, what = who(incident.caller), resource_name(incident.resource)
    if incident.state in AUDITS:
        return sentence(AUDITS[incident.state][0].format(who=by, what=what))
    if incident.state is State.BRAKED:
        stopped = f"repairing {incident.section}" if incident.section else "most repairs"
        return f"The brake is on: undrift has stopped {stopped}."
    if not incident.resource:
        return "The brake is off."
    if is_finding(incident):
        said = impacts(incident)[0]
        return said if incident.open else f"{'Accepted' if incident.operator else 'Ended'}: {said}"
    if incident.state is State.DELETED:
        return sentence(f"{what} was deleted by {by}")
    if incident.state is State.REMADE:
        return sentence(f"{what} was made again by {by}")
    sections = listed(sorted({section_of(change.ref) for change in incident.changes}))
    where = f"{printable(sections)} of {what}" if sections else what
    if incident.reason is Reason.UNDO and incident.failures and not incident.repairs and not incident.open:
        return sentence(f"{by} could not undo a repair of {where}")
    if incident.reason is Reason.IMPORTED:
        return sentence(f"{'' if incident.open else 'Ended: '}the imported baseline differs from {where}")
    verb = "keeps changing" if incident.open and incident.reason is Reason.FIGHT else "changed"
    said = " ".join([*impacts(incident)[:1], sentence(f"{by} {verb} {where}")])
    if incident.state in (State.RESOLVED, State.FOLLOWED):  # Old news must not read like a new outage.
        return f"Ended: {said if sections else f'{what} was reported as deleted.'}"
    return said


def outcome(incident: Incident) -> str:
    """What undrift did, or why it did nothing."""
    if incident.state in AUDITS:
        return f"{sentence(incident.detail)} {AUDITS[incident.state][1] if incident.resource else ''}".strip()
    did = _still_open(incident) if incident.open else _ended(incident)
    return " ".join(filter(None, (did, sentence(incident.detail), _duration(incident))))


def _still_open(incident: Incident) -> str:
    why = WHY_LEFT.get(incident.reason, "")
    match incident.state:
        case State.REPAIRING:
            doing = "putting the change back" if incident.reason is Reason.UNDO else "reverting it"
            if incident.failures:
                return f"undrift is {doing}, but has failed {count(incident.failures, 'time')}. It will keep trying."
            return f"undrift is {doing}; AWS has not finished yet."
        case State.FIGHTING:
            pace = span(timers.FIGHT_PACE)
            return f"It is pinned, so undrift keeps restoring it. It may be wrong for up to {pace} each time."
        case State.UNFIXABLE:
            return "undrift cannot revert it."
        case State.BRAKED:
            return "It still repairs pinned items, reopens required paths and closes exposures."
        case State.DELETED:
            return "undrift never recreates a resource. Its baseline is kept."
        case State.FOUND:
            return "No drift that undrift can repair is known to explain it."
        case State.REMADE:
            return "It has the name of one whose deletion was not trusted. It is not guarded until someone accepts it."
        case State.HELD if incident.reason is Reason.NEWCOMER and incident.detail:  # That says how it ends.
            return why
        case State.HELD:
            harms = list(map(foretold, incident.harms[:MAX_HARMS]))
            return " ".join([why, *harms, "It stays until someone runs `fix` or `accept`."])
        case State.ALERTED if incident.reason is Reason.READ_ONLY and incident.steps:
            more = f"; and {len(incident.steps) - 5} more" if len(incident.steps) > 5 else ""
            return f"{why} undrift would have called {printable('; '.join(incident.steps[:5]))}{more}."
        case _:
            return why


def _ended(incident: Incident) -> str:
    match incident.state:
        case State.REVERTED if incident.reason is Reason.LEFTOVER:
            return "undrift removed a temporary entry that an interrupted repair had left."
        case State.REVERTED if incident.reason is Reason.RESTORE:
            return "undrift put back what reopens the path, and left the rest of that change."
        case State.REVERTED:
            return "undrift reverted it."
        case State.FIXED:
            return sentence(f"{short_name(incident.operator)} restored the baseline with `fix`")
        case State.FOLLOWED:
            return "The caller is trusted, so the change is part of the baseline now."
        case _ if not incident.resource and incident.operator:
            return sentence(f"{short_name(incident.operator)} started repairs again")
        case _:
            return "" if incident.detail else "It matches the baseline again."


def _duration(incident: Incident) -> str:
    if not incident.changes or incident.state is State.FOLLOWED:
        return ""
    # In a fight the item is right most of the time, so the incident's length is not time spent open.
    fight = incident.reason is Reason.FIGHT and (incident.repairs > 0 or incident.state is State.FIGHTING)
    emptied = (find_section(incident.resource, change.ref) for change in incident.changes if change.after is None)
    bare = not fight and any(section and section.shields for section in emptied)
    subject = f"The {kind_of(incident.resource).name}" if bare else ""
    if incident.lasted is None:
        since = moment(incident.changed_at or incident.seen_at) + ("" if incident.changed_at else " or earlier")
        return f"{subject} has been open since {since}." if bare else f"It began at {since}."
    lasted = span(incident.lasted)
    if incident.state is State.RESOLVED:  # It may have been accepted, or be going on in a later incident.
        return f"It lasted {lasted}."
    if not incident.changed_at:
        lasted += " after it was noticed, and an unknown time before"
    return f"{subject} was open for {lasted}." if bare else f"The drift lasted {lasted}."


def advice(incident: Incident) -> str:
    """Who the opponent is and what would end it, for a fight or a tool that is known to start one."""
    if incident.state in (State.RESOLVED, State.FOLLOWED, *AUDITS):
        return ""
    rival = opponent(incident)
    if incident.reason is Reason.FIGHT:
        return f"This is a fight with {rival.name}. {rival.cure}"
    if known_cure(incident):
        return f"Expect {rival.name} to do it again. {rival.cure}"
    return _reimport(incident)


def _reimport(incident: Incident) -> str:
    """Terraform knows some items by an id that AWS does not give twice. Without this, its next apply fails."""
    remade = [change for change in incident.changes if change.new_id]
    if not remade:
        return ""
    section, ids = kind_of(incident.resource).section(remade[0].ref), [change.new_id for change in remade]
    first = section.import_id.format(id=ids[0], key=key_of(remade[0].ref), resource=incident.resource)
    given = f"AWS gave it a new id, {ids[0]}" if len(ids) == 1 else f"AWS gave them new ids, {clip(listed(ids), 600)}"
    steps = f"`terraform state rm ADDRESS` and `terraform import ADDRESS {first}`"
    return printable(f"{given}. For each that is a resource of its own in Terraform, run {steps}.")


def origin(incident: Incident) -> str:
    """The call, the caller's whole ARN, and where it came from. Empty if there is no caller."""
    caller = incident.caller
    if caller is None:
        return ""
    parts = (
        f"{incident.call} by {caller.arn}" if incident.call else f"By {caller.arn}",
        caller.session and f"session {caller.session}",
        caller.address and f"from {caller.address}",
        f"at {moment(incident.changed_at or incident.seen_at)}",
    )
    return printable(", ".join(filter(None, parts)))


def summary(incidents: Sequence[Incident]) -> str:
    """The headline of a message, whose incidents come the worst first."""
    first = incidents[0]
    during_pause = [one for one in incidents if one.state is State.HELD and one.reason is Reason.PAUSE]
    if len(incidents) == 1 and not during_pause:
        return headline(first)
    by = "" if is_finding(first) else f" Changed by {who(first.caller)}."
    lead = [impacts(first)[0] + by] if first.impact and first.impact.critical and not _over(first) else []
    return " ".join([*lead, _pause_summary(during_pause) if during_pause else _burst_summary(incidents)])


def _over(incident: Incident) -> bool:
    return incident.state in (State.RESOLVED, State.FOLLOWED)


def _resources(incidents: Sequence[Incident]) -> str:
    resources = {incident.resource for incident in incidents}
    if "" in resources or len(resources) == 1:
        return resource_name(min(resources))
    return count(len(resources), "resource")


def _callers(incidents: Sequence[Incident]) -> str:
    names = list(dict.fromkeys(who(incident.caller) for incident in incidents))
    return listed(names) if len(names) <= 2 else count(len(names), "caller")


def _pause_summary(held: Sequence[Incident]) -> str:
    items = count(sum(len(incident.changes) for incident in held), "item")
    return (
        f"A pause has ended. During it, {_callers(held)} changed {items} of {_resources(held)}. Nothing was reverted."
    )


def _burst_summary(incidents: Sequence[Incident]) -> str:
    states = Counter(incident.state for incident in incidents)
    by, what = _callers(incidents), _resources(incidents)
    tally = listed([f"{number} {TALLIES.get(state, state)}" for state, number in states.most_common()])
    if states[State.DELETED] > 1:
        deleted = [incident for incident in incidents if incident.state is State.DELETED]
        rest = f" In all: {tally}." if len(states) > 1 else ""
        return f"Teardown: {_callers(deleted)} deleted {_resources(deleted)}.{rest}"
    if len(states) == 1 and (state := incidents[0].state) in AUDITS:
        return sentence(AUDITS[state][0].format(who=by, what=what))
    if set(states) == {State.FOUND}:
        return f"{count(len(incidents), 'finding')} on {what}."
    if all(map(_over, incidents)):
        return f"Ended: {count(len(incidents), 'incident')} on {what}."
    return f"{len(incidents)} changes to {what} by {by}: {tally}."
