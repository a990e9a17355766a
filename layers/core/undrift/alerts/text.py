"""An alert as plain text, for e-mail and terminals."""

from undrift.alerts.message import AlertView, IncidentView
from undrift.alerts.phrases import clip

MAX_SUBJECT = 99  # SNS refuses 100 characters, and any control character.
DIVIDER = "\n\n----\n\n"


def titled(summary: str, part: str = "") -> str:
    return clip(f"[undrift{part}] {summary}", MAX_SUBJECT)


def subject(alert: AlertView) -> str:
    return titled(alert.summary, f" {alert.part}/{alert.parts}" if alert.parts > 1 else "")


def footer(alert: AlertView) -> str:
    return f"Account {alert.account}, {alert.region}, stack {alert.stack}. Severity: {alert.severity}."


def story(incident: IncidentView, told: str) -> list[str]:
    """The sentences about an incident, but for a headline that has been `told` already."""
    headline = "" if incident.headline == told else incident.headline
    impact = (said for said in incident.impact if said not in incident.headline)
    return list(filter(None, (headline, *impact, incident.outcome, incident.advice)))


def change_lines(incident: IncidentView, most: int | None = None) -> list[str]:
    shown = incident.changes[:most]
    more = len(incident.changes) - len(shown) + incident.changes_omitted
    return [change.line for change in shown] + ([f"... and {more} more"] if more else [])


def incident_text(incident: IncidentView, told: str = "") -> str:
    paragraphs = (
        story(incident, told),
        [f"    {line}" for line in change_lines(incident)],
        [f"{command.purpose}:\n    {command.command}" for command in incident.commands],
        list(filter(None, (incident.origin, incident.link, f"Incident {incident.id}"))),
    )
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def body(alert: AlertView) -> str:
    incidents = DIVIDER.join(incident_text(incident, alert.summary) for incident in alert.incidents)
    return f"{alert.summary}\n\n{incidents}\n\n{footer(alert)}\n"
