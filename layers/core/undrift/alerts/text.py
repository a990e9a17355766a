"""An alert as plain text, for e-mail and terminals."""

from textwrap import wrap
from typing import NamedTuple

from undrift.alerts.callers import short_name
from undrift.alerts.message import AlertView, IncidentView
from undrift.alerts.names import names_in, resource_name
from undrift.alerts.phrases import clip, listed, sentence
from undrift.alerts.wording import AUDITS, change_line
from undrift.model.incident import Change, Names, State

MAX_SUBJECT = 99  # SNS refuses 100 characters, and any control character.
DIVIDER = "\n\n----\n\n"
# What comes before an incident's commands. A blank line and the first one's purpose make twelve.
MAX_LINES, WIDTH = 10, 100
INDENT = "    "
MAX_NAMED = 3


class Layout(NamedTuple):
    """An incident's text. What does not fit before its commands comes after them."""

    story: list[str]
    changes: list[str]
    more_story: list[str]
    more_changes: list[str]


def titled(summary: str, part: str = "") -> str:
    return clip(f"[undrift{part}] {summary}", MAX_SUBJECT)


def subject(alert: AlertView) -> str:
    return titled(alert.summary, f" {alert.part}/{alert.parts}" if alert.parts > 1 else "")


def footer(alert: AlertView) -> str:
    return f"Account {alert.account}, {alert.region}, stack {alert.stack}. Severity: {alert.severity}."


def height(*lines: str) -> int:
    return sum(len(wrap(line, WIDTH, break_on_hyphens=False)) if len(line) > WIDTH else 1 for line in lines)


def layout(incident: IncidentView, told: str, most: int | None = None) -> Layout:
    """Without a headline that has been `told` already, and with at `most` so many changes."""
    said = [sentence for sentence in (incident.cause, incident.outcome) if sentence]
    room = MAX_LINES - height(incident.headline, *said)

    def fitting(lines: list[str], indent: str = "") -> tuple[list[str], list[str]]:
        nonlocal room
        taken = 0
        while taken < len(lines) and (needed := height(indent + lines[taken])) <= room:
            room, taken = room - needed, taken + 1
        return lines[:taken], lines[taken:]

    impact, more_impact = fitting([one for one in incident.impact if one not in incident.headline])
    advice = [incident.advice] if incident.advice else []
    chore = incident.status == "resolved" and any(change.new_id for change in incident.changes)  # It can wait a day.
    advice, more_advice = ([], advice) if chore else fitting(advice)
    changes, more_changes = fitting(change_lines(incident, most), INDENT)
    headline = [] if told.startswith(incident.headline) else [incident.headline]
    return Layout([*headline, *impact, *said, *advice], changes, more_impact + more_advice, more_changes)


def change_lines(incident: IncidentView, most: int | None = None) -> list[str]:
    """The items of a resource that is adopted or forgotten are only what it has now."""
    if incident.state in (State.ADOPTED, State.FORGOTTEN):
        return []
    lines = []
    for change in incident.changes[:most]:
        line = change_line(Change(change.item, change.before, change.after))
        peers = names_in([change.item, change.before, change.after], incident.names)
        lines.append(f"{line}  ({peers})" if peers else line)
    more = len(incident.changes) - len(lines) + incident.changes_omitted
    return lines + ([f"... and {more} more"] if more else [])


def _records(alert: AlertView) -> list[IncidentView]:
    """An operator's command leaves one for each resource."""
    return [one for one in alert.incidents if one.state in AUDITS] if alert.total > 1 else []


def worth_telling(alert: AlertView) -> list[IncidentView]:
    """One command is one notice, which stands for its records and for the incidents that it has ended."""
    if not _records(alert):
        return alert.incidents
    return [one for one in alert.incidents if one.state not in AUDITS and one.state is not State.RESOLVED]


def notice(alert: AlertView) -> list[str]:
    """Who did what to which resources, unless the summary has said so, and what that changed in baselines."""
    commands: dict[tuple[State, str | None, str | None], list[IncidentView]] = {}
    for one in _records(alert):
        commands.setdefault((one.state, one.caller, one.detail), []).append(one)
    lines = []
    for (state, caller, detail), alike in list(commands.items())[:MAX_NAMED]:
        names = [resource_name(one.resource, Names(one.names), with_id=False) for one in alike[:MAX_NAMED]]
        what = listed([*names, f"{len(alike) - MAX_NAMED} more"] if len(alike) > MAX_NAMED else names)
        said = sentence(AUDITS[state][0].format(who=short_name(caller or ""), what=what))
        said = alike[0].headline if len(alike) == 1 else said
        lines.append(" ".join(filter(None, ("" if said in alert.summary else said, sentence(detail or "")))))
    changes = [
        f"{INDENT}{line}  in {resource_name(one.resource, Names(one.names), with_id=False)}"
        for one in _records(alert)
        for line in change_lines(one)
    ]
    more = [f"{INDENT}... and more"] if len(changes) > MAX_LINES or len(commands) > MAX_NAMED else []
    return [*filter(None, lines), *changes[:MAX_LINES], *more]


def incident_text(incident: IncidentView, told: str = "") -> str:
    story, changes, more_story, more_changes = layout(incident, told)
    paragraphs = (
        [*story, *(INDENT + line for line in changes)],
        [f"{command.purpose}:\n{INDENT}{command.command}" for command in incident.commands],
        more_story,
        [f"{'More changes' if changes else 'The changes'}:", *(INDENT + line for line in more_changes)]
        if more_changes
        else [],
        list(filter(None, (incident.origin, incident.link, f"Incident {incident.id}"))),
    )
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def body(alert: AlertView) -> str:
    opening = "\n".join([alert.summary, *notice(alert)])
    if alert.total == 1 and alert.summary == alert.incidents[0].headline:
        return f"{opening}\n{incident_text(alert.incidents[0], alert.summary)}\n\n{footer(alert)}\n"
    incidents = DIVIDER.join(incident_text(incident, alert.summary) for incident in worth_telling(alert))
    rest = incidents or f"For the record:\n{INDENT}{alert.deployment.command('history')}"
    return f"{opening}\n\n{rest}\n\n{footer(alert)}\n"
