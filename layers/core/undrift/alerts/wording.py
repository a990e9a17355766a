"""What to say about incidents. Pure, and shared by alerts and the CLI.

Every function returns one line of plain text, with no control characters. Escaping it for Slack or Rich is
the job of whoever shows it.
"""

from collections import Counter
from collections.abc import Sequence

from undrift.alerts.callers import known_cure, opponent, short_name, who
from undrift.alerts.findings import FORETOLD, effects
from undrift.alerts.names import resource_name, with_names
from undrift.alerts.phrases import clip, count, listed, moment, printable, sentence, span
from undrift.impact.changes import leads_nowhere
from undrift.kinds.registry import find_section, kind_of
from undrift.model import timers
from undrift.model.finding import FindingKind
from undrift.model.incident import (
    ALLOWED,
    CHANGED_BACK,
    NO_LONGER_FOUND,
    Change,
    Impact,
    Incident,
    Names,
    Reason,
    State,
)
from undrift.model.resource import key_of, section_of

MAX_VALUE = 600
MAX_HARMS = 2

# For an operator's action: the headline, and what follows from it.
AUDITS = {
    State.ADOPTED: ("{who} adopted {what}.", "undrift guards {it}."),
    State.IMPORTED: ("{who} imported a baseline for {what}.", "undrift guards the new baseline."),
    State.ACCEPTED: ("{who} accepted the drift on {what}.", "It is part of the baseline now."),
    State.PAUSED: ("{who} paused repairs on {what}.", "Changes made during the pause will be listed, not reverted."),
    State.RESUMED: ("{who} ended the pause on {what}.", "New changes are judged as usual."),
    State.FORGOTTEN: ("{who} stopped guarding {what}.", "undrift no longer watches {it}."),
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
    Reason.FIX_ONLY: "Not reverted: undrift has no right to write this. `fix` uses your credentials.",
    Reason.BRAKE: "Not reverted: the brake is on.",
    Reason.READ_ONLY: "Not reverted: this deployment is read-only.",
    Reason.PAUSE: "Not reverted: it was changed during a pause.",
    Reason.UNDO: "It was put back with `undo`.",
    Reason.FIGHT: "undrift has stopped reverting it.",
    Reason.STALE: "Not reverted: another caller had already changed it, so the baseline may be out of date.",
    Reason.WOULD_HARM: "Not reverted: reverting it would do harm.",
    Reason.NEWCOMER: "Not reverted, but kept out of the first baseline: no trusted caller is known to have made it.",
    Reason.PARTIAL: "Not reverted: undoing only this part of the drift would cut traffic that flows now.",
}
STANDINGS = {
    State.REVERTED: "Reverted",
    State.FIXED: "Reverted",
    State.REPAIRING: "Being reverted",
    State.FIGHTING: "On and off",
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


def _what(incident: Incident, with_id: bool = True) -> str:
    return printable(incident.about) or resource_name(incident.resource, incident.names, with_id)


def _where(incident: Incident) -> str:
    sections = listed(sorted({section_of(change.ref) for change in incident.changes}))
    return f"{printable(sections)} of {_what(incident)}" if sections else _what(incident)


def impacts(incident: Incident) -> list[str]:
    """What the drift cut or exposed, the worst first."""
    impact, shown = incident.impact or Impact(), [change.ref for change in incident.changes]
    return [*effects(impact.findings, incident.names, shown), *map(sentence, impact.cut + impact.exposed)]


def is_finding(incident: Incident) -> bool:
    """Whether it is a sweep's finding, which is about no item and no caller."""
    return any(not finding.items for finding in (incident.impact or Impact()).findings)


def has_no_earlier_value(incident: Incident) -> bool:
    """Whether all that it has kept out of a first baseline is items that cannot be absent."""
    sections = (find_section(incident.resource, c.ref) if c.before is None else None for c in incident.changes)
    return incident.reason is Reason.NEWCOMER and all(section and section.listed_only for section in sections)


def headline(incident: Incident) -> str:
    """What is broken or exposed, and whether it still is."""
    by, what = who(incident.caller), _what(incident)
    if incident.state in AUDITS:
        return sentence(AUDITS[incident.state][0].format(who=by, what=what))
    if incident.state is State.BRAKED:
        stopped = f"repairing {incident.section}" if incident.section else "most repairs"
        return f"The brake is on: undrift has stopped {stopped}."
    if not incident.resource:
        return "The brake is off."
    if incident.state is State.DELETED:
        return " ".join([f"Gone: {what} was deleted.", *impacts(incident)[:1]])
    if incident.state is State.REMADE:
        return f"Not guarded: {what} was made again."
    if _is_failed_undo(incident):
        return sentence(f"{by} could not undo a repair of {_where(incident)}")
    if incident.reason is Reason.IMPORTED and incident.state is not State.FIXED:
        return sentence(f"{'' if incident.open else 'Ended: '}the imported baseline differs from {_where(incident)}")
    if incident.impact:
        return _harm_headline(incident, incident.impact)
    if _over(incident):
        return f"Ended: a change to {_where(incident)}." if incident.changes else f"Ended: the alert about {what}."
    standing = STANDINGS.get(incident.state, "Still in place")
    return f"{standing}: a change to {_where(incident)}."


def _harm_headline(incident: Incident, impact: Impact) -> str:
    first = impact.findings[0] if impact.findings else None
    exposed = first.kind is FindingKind.EXPOSURE if first else not impact.cut
    word = "exposed" if exposed else "broken" if not first or first.outage else "at risk"
    if _over(incident):  # Old news must not read like a new outage, and an accepted one must not read like a repair.
        accepted = incident.detail == ALLOWED or (is_finding(incident) and incident.operator)
        mended = incident.detail in (CHANGED_BACK, NO_LONGER_FOUND)
        standing = "Accepted, not repaired" if accepted else f"Ended, and no longer {word}" if mended else "Ended"
    elif incident.state is State.FIGHTING:
        standing = f"{word.capitalize()} on and off"
    else:
        standing = f"Still {word}" if incident.open else f"No longer {word}"
    names_its_cluster = not first or first.kind is FindingKind.CUT or not first.items
    subject = "" if names_its_cluster else f"{_what(incident, with_id=False)}. "
    return f"{standing}: {subject}{impacts(incident)[0]}"


def _is_failed_undo(incident: Incident) -> bool:
    return incident.reason is Reason.UNDO and bool(incident.failures) and not incident.repairs and not incident.open


def cause(incident: Incident) -> str:
    """Who did it. Empty if the headline says so, or if nobody did."""
    by = who(incident.caller)
    if incident.state in (State.DELETED, State.REMADE):
        return sentence(f"{by} did it{_by_call(incident)}")
    if (
        incident.state in AUDITS
        or not incident.changes
        or incident.reason is Reason.IMPORTED
        or _is_failed_undo(incident)
    ):
        return ""
    if incident.reason is Reason.NEWCOMER and not incident.caller:
        return f"It was found as undrift began to guard {_what(incident)}."
    fighting = incident.open and incident.reason is Reason.FIGHT
    if any(map(leads_nowhere, incident.changes)):  # No call was made on the resource itself.
        return sentence(f"{by} took away a route's target in {_what(incident)}{_by_call(incident)}")
    if incident.impact:
        return sentence(f"{by} {'keeps changing' if fighting else 'changed'} {_where(incident)}")
    return sentence(f"{by} {'keeps making' if fighting else 'made'} it")


def _by_call(incident: Incident) -> str:
    return f", with {incident.call}" if incident.call else ""


def outcome(incident: Incident) -> str:
    """What undrift did, or why it did nothing."""
    if incident.state in AUDITS:
        follows = AUDITS[incident.state][1].format(it="them" if incident.about else "it")
        return f"{sentence(incident.detail)} {follows}".strip()
    did = _still_open(incident) if incident.open else _ended(incident)
    # The objection to following a trusted change is its cut, which the headline has told.
    repeats = incident.open and incident.reason is Reason.NOT_FOLLOWED and incident.impact and incident.impact.critical
    detail = "" if repeats else sentence(with_names(incident.detail, incident.names or Names()))
    return " ".join(filter(None, (did, detail, _duration(incident))))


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
        case State.HELD:
            return " ".join([why, *_held(incident)])
        case State.ALERTED if incident.reason is Reason.READ_ONLY and incident.steps:
            more = f"; and {len(incident.steps) - 5} more" if len(incident.steps) > 5 else ""
            return f"{why} undrift would have called {printable('; '.join(incident.steps[:5]))}{more}."
        case _:
            return why


def _held(incident: Incident) -> list[str]:
    if incident.reason is Reason.NEWCOMER and incident.detail:  # That says how it ends.
        return []
    if has_no_earlier_value(incident):
        return ["It has no earlier value, so undrift never writes it."]
    harms = effects(incident.harms, incident.names, [change.ref for change in incident.changes], FORETOLD)
    return harms[:MAX_HARMS] or ["It stays until someone runs `fix` or `accept`."]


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
        return f"{subject} has been open since {since}." if bare else f"The change dates from {since}."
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
    first, action = incidents[0], [incident for incident in incidents if incident.state in AUDITS]
    during_pause = [one for one in incidents if one.state is State.HELD and one.reason is Reason.PAUSE]
    if len(incidents) == 1 and not during_pause:
        return headline(first)
    harmful = first.impact and first.impact.critical and not _over(first)
    if during_pause:
        rest = _pause_summary(during_pause)
    elif action and all(one.state is action[0].state or _over(one) for one in incidents):
        ended = len(incidents) - len(action)
        rest = _burst_summary(action) + (f" That ends {count(ended, 'incident')}." if ended else "")
    else:
        rest = _burst_summary(incidents)
    return f"{headline(first)} {rest}" if harmful else rest


def _over(incident: Incident) -> bool:
    return incident.state in (State.RESOLVED, State.FOLLOWED)


def _resources(incidents: Sequence[Incident]) -> str:
    resources = {incident.resource for incident in incidents}
    if "" in resources or len(resources) == 1:
        return _what(min(incidents, key=lambda incident: incident.resource))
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
