"""The JSON of an alert, as docs/alerts.md describes it. Fields may be added; any other change raises `version`."""

import hashlib
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct, json

from undrift.alerts import wording
from undrift.alerts.commands import Deployment, next_commands
from undrift.alerts.findings import foretold, told
from undrift.alerts.phrases import clip
from undrift.kinds.registry import console_link, find_kind, shown
from undrift.model.finding import Finding, FindingKind, Severity
from undrift.model.incident import Incident, Names, State

Openness = Literal["open", "resolved"]
SEVERITIES = list(Severity)  # The mildest first.
MAX_VALUE = 2000
MAX_ITEMS = 5


class ChangeView(Struct):
    item: str
    before: str | None
    after: str | None
    new_id: str | None = None


class CommandView(Struct):
    purpose: str
    command: str


class FindingView(Struct):
    id: str
    kind: FindingKind
    row: Literal["outage", "protection"]  # Of the gate.
    severity: Severity
    cluster: str | None
    items: list[str]
    message: str


def finding_view(finding: Finding, say: Callable[[Finding], str] = told) -> FindingView:
    items = [f"{item.resource} {item.ref}" for item in finding.items[:MAX_ITEMS]]
    row: Literal["outage", "protection"] = "outage" if finding.outage else "protection"
    return FindingView(finding.id, finding.kind, row, finding.severity, finding.cluster or None, items, say(finding))


class IncidentView(Struct):
    """An incident as subscribers and `undrift history --json` get it."""

    id: str
    resource: str
    kind: str | None
    caller: str | None
    state: State
    reason: str | None
    status: Openness
    severity: Severity
    dedup_key: str
    headline: str
    outcome: str
    advice: str | None
    impact: list[str]
    harms: list[FindingView]
    changes: list[ChangeView]
    changes_omitted: int
    origin: str | None
    console: bool
    session: str | None
    source_ip: str | None
    user_agent: str | None
    call: str | None
    event_id: str | None
    operator: str | None
    detail: str | None
    steps: list[str]
    repairs: int
    changed_at: datetime | None
    seen_at: datetime
    ended_at: datetime | None
    lasted_seconds: float | None
    link: str | None
    commands: list[CommandView]
    cause: str | None = None
    names: dict[str, str] = {}


class AlertView(Struct, kw_only=True):
    """One message. The parts of a split one differ only in `part` and `incidents`."""

    version: Literal[1] = 1
    source: Literal["undrift"] = "undrift"
    summary: str
    severity: Severity
    state: Openness
    dedup_key: str
    account: str
    region: str
    stack: str
    total: int
    part: int = 1
    parts: int = 1
    incidents: list[IncidentView]

    @property
    def deployment(self) -> Deployment:
        return Deployment(self.account, self.region, self.stack)


def as_json(seen: AlertView | IncidentView) -> str:
    return json.encode(seen).decode()


def _time(at: float | None) -> datetime | None:
    return None if at is None else datetime.fromtimestamp(round(at, 3), UTC)


def view(incident: Incident, deployment: Deployment, most: int | None = None) -> IncidentView:
    """With `most`, its size is bounded: lists stop at that length, and values at MAX_VALUE."""

    def short(value: str | None) -> str | None:
        return clip(value, MAX_VALUE) if value and most else value

    caller, kind = incident.caller, find_kind(incident.resource)
    changes = [shown(incident.resource, change) for change in incident.changes[:most]]
    linked = kind and incident.state is not State.DELETED
    return IncidentView(
        id=incident.id,
        resource=incident.resource,
        kind=kind.name if kind else None,
        caller=caller.arn if caller else None,
        state=incident.state,
        reason=incident.reason.value or None,
        status="open" if incident.open else "resolved",
        severity=incident.severity,
        dedup_key=incident.id,
        headline=wording.headline(incident),
        outcome=wording.outcome(incident),
        advice=wording.advice(incident) or None,
        impact=wording.impacts(incident)[:most],
        harms=[finding_view(harm, foretold) for harm in incident.harms[:most]],
        changes=[
            ChangeView(item=one.ref, before=short(one.before), after=short(one.after), new_id=one.new_id or None)
            for one in changes
        ],
        changes_omitted=len(incident.changes) - len(changes),
        origin=wording.origin(incident) or None,
        console=bool(caller and caller.console),
        session=(caller and caller.session) or None,
        source_ip=(caller and caller.address) or None,
        user_agent=(caller and caller.agent) or None,
        call=incident.call or None,
        event_id=incident.event_id or None,
        operator=incident.operator or None,
        detail=short(incident.detail) or None,
        steps=incident.steps[:most],
        repairs=incident.repairs,
        changed_at=_time(incident.changed_at),
        seen_at=datetime.fromtimestamp(round(incident.seen_at, 3), UTC),
        ended_at=_time(incident.ended_at),
        lasted_seconds=None if incident.lasted is None else round(float(incident.lasted), 3),
        link=console_link(incident.resource, deployment.partition, deployment.region) if linked else None,
        cause=wording.cause(incident) or None,
        names=(incident.names or Names()).called,
        commands=[CommandView(purpose=purpose, command=line) for purpose, line in next_commands(incident, deployment)],
    )


def worst_first(incidents: Sequence[Incident]) -> list[Incident]:
    return sorted(incidents, key=lambda one: (-SEVERITIES.index(one.severity), not one.open, one.id))


def compose(incidents: Sequence[Incident], deployment: Deployment, most: int | None = None) -> AlertView:
    incidents = worst_first(incidents)
    ids = sorted(incident.id for incident in incidents)
    return AlertView(
        summary=wording.summary(incidents),
        severity=incidents[0].severity,
        state="open" if any(incident.open for incident in incidents) else "resolved",
        dedup_key=ids[0] if len(ids) == 1 else f"group-{hashlib.sha256(' '.join(ids).encode()).hexdigest()[:20]}",
        account=deployment.account,
        region=deployment.region,
        stack=deployment.stack,
        total=len(incidents),
        incidents=[view(incident, deployment, most) for incident in incidents],
    )
