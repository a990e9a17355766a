"""`status`."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

import typer
from msgspec import to_builtins
from msgspec.structs import replace

from undrift.alerts.callers import short_name
from undrift.alerts.message import view, worst_first
from undrift.alerts.names import resource_name
from undrift.alerts.phrases import clip, count, listed, moment, span
from undrift.aws.clients import Json
from undrift.kinds.registry import kind_of
from undrift.model.incident import Impact, Incident, Reason, State
from undrift.model.resource import edited, section_of
from undrift.model.scope import Scope
from undrift.model.sighting import Sighting
from undrift.model.status import Guard, Pause
from undrift.operations.extend import lacking, outdated
from undrift.policy.diff import diff, with_trusted
from undrift.storage.sweeps import LastSweep, last_sweep
from undrift_cli import attention
from undrift_cli.diffs import finding_data, finding_line
from undrift_cli.errors import Exit
from undrift_cli.health import denied_reads, sweep_health
from undrift_cli.invocation import Deployed
from undrift_cli.terminal import Line, Span, columns, indented
from undrift_cli.which import scope_name

SCREEN = (100, 24)  # Columns and lines, unless the terminal has more. The prompt takes the last line.
MAX_LISTED = 3  # Of scopes, findings, pauses and a pause's resources.


class Standing(NamedTuple):
    guards: list[Guard]
    scopes: dict[str, Scope]
    incidents: list[Incident]
    pauses: dict[str, Pause]
    brakes: list[Incident]
    sweep: LastSweep | None
    sightings: list[Sighting]

    @property
    def findings(self) -> list[Sighting]:
        return [sighting for sighting in self.sightings if not sighting.accepted_by]

    @property
    def groups(self) -> dict[str, list[Incident]]:
        groups: dict[str, list[Incident]] = {"fights": [], "open": [], "held": []}
        for one in self.incidents:
            groups["fights" if one.reason is Reason.FIGHT else "held" if one.state is State.HELD else "open"].append(
                one
            )
        return groups


def status(
    cli: Deployed, full: Annotated[bool, typer.Option("--full", help="Show everything, however long that is.")] = False
) -> Exit:
    """From the table alone; `check` reads the resources. Exits 1 for an open incident, a finding or the brake."""
    runtime = cli.runtime
    with cli.term.progress("Reading"):
        guards, now = list(runtime.store.guards(newcomers=True).values()), runtime.clock.now()
    standing = Standing(
        [guard for guard in guards if not guard.baseline.arrival],
        runtime.scopes.all(),
        worst_first([incident for guard in guards for incident in _open_incidents(guard)]),
        {
            guard.resource: guard.pause
            for guard in guards
            if not guard.baseline.arrival and guard.pause and guard.paused(now)
        },
        runtime.brake.notices(),
        last_sweep(runtime.table),
        [one for one in runtime.sightings.all().values() if any(guard.resource == one.cluster for guard in guards)],
    )
    cli.term.result(
        _data(cli, standing) if cli.as_json else None, _lines(cli, standing, now, None if full else MAX_LISTED)
    )
    return Exit.of(standing.incidents or standing.brakes or standing.findings)


def _open_incidents(guard: Guard) -> Iterator[Incident]:
    """Without what the baseline has accepted since: the function closes those only on its next pass."""
    for incident in guard.status.incidents.values():
        live = edited(guard.baseline.items, {change.ref: change.after for change in incident.changes})
        baseline = with_trusted(guard, live, {section_of(change.ref) for change in incident.changes})
        drifted = {item.ref for item in diff(baseline, live, baseline.sections)}
        if incident.open and (drifted or not incident.changes):
            yield replace(incident, changes=[change for change in incident.changes if change.ref in drifted])


def _time(at: float) -> str:
    return datetime.fromtimestamp(int(at), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _data(cli: Deployed, standing: Standing) -> Json:
    def shown(incident: Incident) -> Json:
        return dict(to_builtins(view(incident, cli.place)))

    sweep = standing.sweep
    return cli.where | {
        "read_only": cli.runtime.settings.read_only,
        "resources": [
            {"resource": guard.resource, "mode": guard.baseline.policy.mode, "revision": guard.baseline.revision}
            for guard in standing.guards
        ],
        "scopes": [{"scope": name, "newcomers": sorted(scope.waiting)} for name, scope in standing.scopes.items()],
        **{name: [shown(incident) for incident in incidents] for name, incidents in standing.groups.items()},
        "findings": list(map(finding_data, standing.sightings)),
        "denied": sweep.denied if sweep else {},
        "extendable": {"resources": lacking(standing.guards), "scopes": outdated(standing.scopes)},
        "pauses": [
            {"resource": resource, "until": _time(pause.until), "reason": pause.reason, "by": pause.by}
            for resource, pause in standing.pauses.items()
        ],
        "brake": shown(standing.brakes[0]) if standing.brakes else None,
        "last_sweep": sweep and {"ended_at": _time(sweep.ended_at), "checked": sweep.checked, "failed": sweep.failed},
    }


def _some(words: list[str], most: int | None) -> list[str]:
    return words if most is None or len(words) <= most else [*words[:most], f"{len(words) - most} more"]


def _summary(cli: Deployed, standing: Standing, now: float, most: int | None) -> Iterator[tuple[str, Span]]:
    modes = Counter(guard.baseline.policy.mode for guard in standing.guards)
    by_mode = ", ".join(f"{number} {mode}" for mode, number in modes.most_common())
    yield (
        "Guarded",
        f"{count(len(standing.guards), 'resource')}: {by_mode}" if modes else "nothing; `undrift adopt` starts",
    )
    if modes and most is None:
        kinds = Counter(kind_of(guard.resource).name for guard in standing.guards)
        yield "Kinds", ", ".join(count(n, kind) for kind, n in kinds.most_common())
    if cli.runtime.settings.read_only:
        yield "Read-only", ("this deployment reverts nothing", "yellow")
    if standing.scopes:
        newcomers = {resource for scope in standing.scopes.values() for resource in scope.waiting}
        waiting = f", {count(len(newcomers), 'newcomer')} waiting" if newcomers else ""
        yield "Covered", listed(_some(list(map(scope_name, standing.scopes)), most)) + waiting
    sweep = sweep_health(standing.sweep, now)
    yield "Last sweep", (sweep.detail, "none" if sweep.ok else "yellow")
    if not (denied := denied_reads(standing.sweep)).ok:
        yield "Denied", (denied.detail, "yellow")
    if unguarded := _unguarded(standing, most):
        yield "Not guarded", (f"{unguarded}. An upgrade adds none: `undrift adopt --extend` does.", "yellow")
    if standing.brakes:
        yield "Brake", ("on", "bold red")
    tally = ", ".join(f"{name} {len(incidents)}" for name, incidents in standing.groups.items() if incidents)
    yield "Incidents", (tally, "yellow") if tally else ("none open", "green")
    if standing.findings:
        yield "Findings", (str(len(standing.findings)), "bold red")


def _unguarded(standing: Standing, most: int | None) -> str:
    resources, scopes = lacking(standing.guards), list(map(scope_name, outdated(standing.scopes)))
    sections = sorted({section for its in resources.values() for section in its})
    parts = [f"{listed(_some(sections, most))} of {count(len(resources), 'resource')}"] if resources else []
    return "; ".join([*parts, *([f"the newer kinds in {listed(_some(scopes, most))}"] if scopes else [])])


def _lines(cli: Deployed, standing: Standing, now: float, most: int | None) -> Iterator[Line]:
    """With `most`, it fits a screen."""
    head = [cli.heading, *columns([[(label, "bold"), value] for label, value in _summary(cli, standing, now, most)])]
    tail = [*_finding_lines(standing, most), *_pause_lines(standing, now, most)]
    incidents = worst_first([*standing.brakes, *standing.incidents])
    yield from head
    if most is None:
        yield from attention.in_full(incidents, cli.place)
    else:
        width, height = map(max, SCREEN, cli.term.out.size if cli.term.out.is_terminal else SCREEN)
        room, rest = height - 1 - attention.height([*head, *tail], width), cli.suggest("To see all", "status", "--full")
        yield from attention.fitted(attention.by_cause(incidents), cli.place, rest, room, width)
    yield from tail


def _finding_lines(standing: Standing, most: int | None) -> Iterator[Line]:
    """On one screen, without those that an incident tells of."""
    told = {finding.id for one in standing.incidents for finding in (one.impact or Impact()).findings}
    shown = [one for one in standing.sightings if most is None or one.finding.id not in told]
    shown.sort(key=lambda sighting: bool(sighting.accepted_by))
    if shown:
        more = f"; `--full` has {len(shown) - most} more" if most and len(shown) > most else ""
        yield ""
        yield [("Findings", "bold underline"), f", as of the last sweep{more}"]
        yield from map(finding_line, shown[:most])


def _pause_lines(standing: Standing, now: float, most: int | None) -> Iterator[Line]:
    paused: dict[Pause, list[str]] = {}
    for guard in standing.guards:
        if pause := standing.pauses.get(guard.resource):
            paused.setdefault(pause, []).append(guard.resource)
    yield from [""] if paused else []
    for pause, resources in list(paused.items())[:most]:
        what = resource_name(resources[0]) if len(resources) == 1 else count(len(resources), "resource")
        until = f" {what} until {moment(pause.until)} ({span(pause.until - now)} more)"
        yield [
            ("Paused", "bold underline"),
            f"{until} by {short_name(pause.by)}: {clip(pause.reason, 80 if most else 500)}",
        ]
        yield from indented(resources if most is None else ())
    if most and len(paused) > most:
        yield f"`--full` has {count(len(paused) - most, 'more pause')}."
