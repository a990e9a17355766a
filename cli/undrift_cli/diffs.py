"""Changes and incidents as coloured lines that read like a plan. The words are those of the alerts."""

from collections.abc import Iterable, Iterator

from msgspec import to_builtins

from undrift.alerts import wording
from undrift.alerts.callers import short_name
from undrift.alerts.commands import Deployment, next_commands
from undrift.alerts.findings import effects
from undrift.alerts.message import finding_view
from undrift.aws.clients import Json
from undrift.kinds.registry import kind_of, shown
from undrift.model.finding import Severity
from undrift.model.incident import Change, Incident
from undrift.model.sighting import Sighting
from undrift_cli.terminal import COMMAND, Line, Span, indented

SIGNS = {"+": "green", "-": "red", "~": "yellow"}
SEVERITIES = {Severity.CRITICAL: "bold red", Severity.WARNING: "bold yellow", Severity.INFO: "bold blue"}


def signed(text: str) -> Span:
    return text, SIGNS.get(text[:1], "none")


def change_line(change: Change, *remarks: str) -> Line:
    said = "; ".join(filter(None, remarks))
    return [signed(wording.change_line(change)), (said and f"  ({said})", "dim")]


def change_data(changes: Iterable[Change]) -> list[Json]:
    return [{"item": change.ref, "before": change.before, "after": change.after} for change in changes]


def title(sign: str, resource: str, remark: str = "") -> Line:
    """The whole id, so that it can be pasted."""
    return [signed(sign), f" {kind_of(resource).name} ", (resource, "bold"), (remark and f"  {remark}", "dim")]


def finding_line(sighting: Sighting) -> Line:
    (said,) = effects([sighting.finding], sighting.incident.names if sighting.incident else None)
    remark = f"  (accepted by {short_name(sighting.accepted_by)})" if sighting.accepted_by else ""
    return [
        (sighting.finding.id, "bold"),
        "  ",
        (said, "none" if remark else "bold red"),
        (remark, "dim"),
    ]


def finding_data(sighting: Sighting) -> Json:
    more = {"resource": sighting.cluster, "accepted": bool(sighting.accepted_by)}
    return dict(to_builtins(finding_view(sighting.finding))) | more


def incident_lines(incident: Incident, place: Deployment, most: int) -> Iterator[Line]:
    """An open incident ends with what to type."""
    yield [(incident.id, "bold"), "  ", (incident.state, SEVERITIES[incident.severity]), f"  {incident.resource}"]
    headline = wording.headline(incident)
    further = (one for one in wording.impacts(incident) if one not in headline)
    said = (headline, *further, wording.cause(incident), wording.outcome(incident))
    changes = (change_line(shown(incident.resource, change)) for change in incident.changes[:most])
    body: list[Line] = [*filter(None, (*said, wording.advice(incident))), *changes]
    if len(incident.changes) > most:
        body.append([(f"... and {len(incident.changes) - most} more, which --json lists", "dim")])
    if origin := wording.origin(incident):
        body.append([(origin, "dim")])
    if incident.open:
        body += [[f"{purpose}: ", (line, COMMAND)] for purpose, line in next_commands(incident, place)]
    yield from indented(body)
