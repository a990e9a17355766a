"""`check`."""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from botocore.exceptions import BotoCoreError, ClientError
from msgspec import to_builtins

from undrift.alerts.callers import who
from undrift.alerts.findings import told
from undrift.alerts.phrases import count, listed, sentence
from undrift.aws.clients import Json
from undrift.controller.compare import Comparison, compare
from undrift.impact.changes import findings_of, plain_findings
from undrift.kinds.registry import shown
from undrift.model.finding import Finding, FindingKind
from undrift.model.incident import Change
from undrift.model.resource import Drift
from undrift.model.sighting import Sighting
from undrift.model.status import NEVER_DRIFTED, Guard, ItemStatus
from undrift.operations.findings import present
from undrift_cli.diffs import SEVERITIES, change_line, finding_data, finding_line, title
from undrift_cli.errors import Exit, explain
from undrift_cli.formats import code, comment, fenced, prose, require_one_format
from undrift_cli.invocation import Deployed
from undrift_cli.terminal import Line, indented, spans
from undrift_cli.which import Which

NOTHING_GUARDED = "nothing is guarded yet; `undrift adopt` starts that."


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"


def check(
    cli: Deployed,
    which: Which,
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Judge this output of `terraform show -json PLAN` instead.")
    ] = None,
    format: Annotated[Format, typer.Option(help="markdown is for a pull request's comment.")] = Format.TEXT,
) -> Exit:
    """Reads every guarded resource, unless told which. Exits 1 for drift, a deletion or a cluster's finding."""
    require_one_format(cli.term, format is not Format.TEXT)
    guards = which.guards(cli)
    if not guards:
        cli.term.warn(NOTHING_GUARDED)
    if plan:
        return _check_plan(cli, plan, guards, format)
    with cli.term.progress("Reading", len(guards)) as advance:
        compared = list(compare(cli.aws, guards.values(), advance))
    found = [one for one in compared if one.drift or one.live is None]
    with cli.term.progress("Examining clusters"):
        sightings, unexamined = present(cli.runtime, (one.guard for one in compared if one.live))
    denied = {one.guard.resource: one.denied for one in compared if one.denied}
    unchecked = [
        f"not allowed to read {listed(parts)} of {resource}, which is left unchecked."
        for resource, parts in (*denied.items(), *((cluster, ["the paths"]) for cluster in unexamined))
    ]
    for warning in unchecked:
        cli.term.warn(warning)
    impacts = _impacts(cli, {one.guard.resource: [_change(item) for item in one.drift] for one in found if one.drift})
    found.sort(key=lambda one: not impacts.get(one.guard.resource))
    data = {
        "checked": len(guards),
        "resources": [_data(one, impacts.get(one.guard.resource, ())) for one in found],
        "findings": list(map(finding_data, sightings)),
        "denied": denied,
    }
    # Without those that the drift has been shown to cause.
    explained = {finding.id for impact in impacts.values() for finding in impact}
    others = [sighting for sighting in sightings if sighting.finding.id not in explained]
    if format is Format.MARKDOWN:
        sections = [*(_section(one, impacts.get(one.guard.resource, ())) for one in found), *map(_sighted, others)]
        sections += [prose(sentence(warning)) for warning in unchecked]
        cli.term.file(comment(f"undrift: {_summary(len(guards), found, others)}", sections, _footer(cli)))
    else:
        cli.term.result(
            cli.where | data, (*_lines(cli, which, len(guards), found, impacts), *_finding_lines(cli, others))
        )
    return Exit.of(found or unexamined or any(not sighting.accepted_by for sighting in sightings))


def _summary(checked: int, found: Sequence[Comparison], sightings: Sequence[Sighting]) -> str:
    drift = f"Drift in {len(found)} of" if found else "No drift in"
    open_ones = sum(not sighting.accepted_by for sighting in sightings)
    return f"{drift} {count(checked, 'resource')}" + (f", and {count(open_ones, 'finding')}" if open_ones else "")


def _section(one: Comparison, impact: Sequence[Finding]) -> str:
    if one.live is None:
        return f"{code(one.guard.resource)} was deleted."
    lines = (
        "".join(s if isinstance(s, str) else s[0] for s in spans(_drift_line(one.guard, item))) for item in one.drift
    )
    effects = "\n".join(f"- {prose(told(finding))}" for finding in impact)
    return "\n\n".join(filter(None, (code(one.guard.resource), effects, fenced("diff", lines))))


def _sighted(sighting: Sighting) -> str:
    return (
        f"{code(sighting.finding.id)}{' (accepted)' if sighting.accepted_by else ''}: {prose(told(sighting.finding))}"
    )


def _footer(cli: Deployed) -> str:
    return ", ".join(f"{name.capitalize()} {code(value)}" for name, value in cli.where.items())


def _finding_lines(cli: Deployed, sightings: list[Sighting]) -> Iterator[Line]:
    for sighting in sightings:
        yield ""
        yield finding_line(sighting)
        if not sighting.accepted_by:
            yield from indented([cli.suggest("If it is meant", "accept", "--finding", sighting.finding.id)], "    ")


def _change(item: Drift) -> Change:
    return Change(item.ref, item.want, item.found)


def _impacts(cli: Deployed, drifts: Mapping[str, Sequence[Change]]) -> dict[str, tuple[Finding, ...]]:
    try:
        with cli.term.progress("Tracing what it breaks"):
            return findings_of(cli.aws, drifts) if drifts else {}
    except (ClientError, BotoCoreError) as error:
        cli.term.warn(f"could not trace what the drift cuts: {explain(error)}")
        return {resource: plain_findings(resource, changes) for resource, changes in drifts.items()}


def _status(guard: Guard, item: Drift) -> ItemStatus:
    """What the function knows about this very value."""
    status = guard.status.item(item.ref)
    return status if status.drifting and status.found == item.found else NEVER_DRIFTED


def _data(one: Comparison, impact: Sequence[Finding]) -> Json:
    def item_data(item: Drift) -> Json:
        status, change = _status(one.guard, item), shown(one.guard.resource, _change(item))
        return {
            "item": item.ref,
            "baseline": change.before,
            "live": change.after,
            "pinned": item.pinned,
            "caller": status.attribution.caller.arn if status.attribution else None,
            "held": status.hold and status.hold.reason,
            "unfixable": item.obstacle or None,
        }

    return {
        "resource": one.guard.resource,
        "deleted": one.live is None,
        "drift": [item_data(item) for item in one.drift],
        "impact": {
            "cut": [told(one) for one in impact if one.outage],
            "exposed": [told(one) for one in impact if one.kind is FindingKind.EXPOSURE],
            "risked": [told(one) for one in impact if one.kind is FindingKind.RISK],
        },
    }


def _drift_line(guard: Guard, item: Drift) -> Line:
    status = _status(guard, item)
    return change_line(
        shown(guard.resource, _change(item)),
        f"by {who(status.attribution.caller)}" if status.attribution else "",
        "trusted" if status.trusted else "",
        "pinned" if item.pinned else "",
        f"held: {status.hold.reason}" if status.hold else "",
        item.obstacle and f"unfixable: {item.obstacle}",
    )


def _lines(
    cli: Deployed, which: Which, checked: int, found: list[Comparison], impacts: dict[str, tuple[Finding, ...]]
) -> Iterator[Line]:
    if not found:
        yield [(f"No drift in {count(checked, 'resource')}.", "green")]
        return
    for guard, live, drift in found:
        if live is None:
            yield title("-", guard.resource, "deleted")
            yield from indented([cli.suggest("If it is meant to be gone", "forget", guard.resource)], "    ")
        else:
            impact = impacts.get(guard.resource, ())
            yield title("~", guard.resource, "paused" if guard.paused(cli.aws.clock.now()) else "")
            yield from indented(([(told(one), SEVERITIES[one.severity])] for one in impact), "    ")
            yield from indented((_drift_line(guard, item) for item in drift), "    ")
        yield ""
    yield f"Drift in {len(found)} of {count(checked, 'resource')}: + added, - removed, ~ changed since the baseline."
    if any(one.drift for one in found):
        yield cli.suggest("To restore the baseline", "fix", *which.words)
        yield cli.suggest("To keep the changes", "accept", *which.words)


def _check_plan(cli: Deployed, file: Path, guards: dict[str, Guard], format: Format) -> Exit:
    from undrift_cli.terraform import PlanFault, check_plan

    with cli.term.progress("Tracing the plan"):
        findings = check_plan(cli.aws, file, guards)
    if blocking := sum(finding.blocks for finding in findings):
        verdict = f"Do not apply this plan: {count(blocking, 'finding')}.", "bold red"
    elif any(finding.kind is PlanFault.UNKNOWN for finding in findings):
        verdict = "Part of the plan was not judged, so it may still cut a path.", "yellow"
    elif findings:
        verdict = f"The plan cuts no path, but has {count(len(findings), 'effect')} to review.", "yellow"
    else:
        verdict = "The plan replaces no guarded cluster, removes no pinned item and cuts no path.", "green"
    if format is Format.MARKDOWN:
        sections = (f"**{f.kind}** {code(f.resource)}\n\n{prose(f'{f.message} {f.advice}'.strip())}" for f in findings)
        cli.term.file(comment(f"undrift: {verdict[0]}", sections, _footer(cli)))
        return Exit.of(blocking)
    lines: list[Line] = []
    for finding in findings:
        lines.append(
            [(finding.kind, "bold red" if finding.blocks else "bold yellow"), "  ", (finding.resource, "bold")]
        )
        lines += [*indented(filter(None, (finding.message, finding.advice)), "    "), ""]
    data = [to_builtins(finding) | {"blocks": finding.blocks} for finding in findings]
    cli.term.result(cli.where | {"findings": data}, [*lines, [verdict]])
    return Exit.of(blocking)
