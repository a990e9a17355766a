"""Showing, approving and carrying out writes to guarded resources, with the operator's own credentials."""

import json
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from botocore.exceptions import BotoCoreError, ClientError
from msgspec import to_builtins

from undrift.alerts.findings import foretold
from undrift.alerts.message import finding_view
from undrift.alerts.phrases import count, listed
from undrift.aws.clients import Json
from undrift.kinds.registry import shown
from undrift.model.finding import Finding
from undrift.model.incident import Change
from undrift.model.plan import Step
from undrift.model.resource import DENIED, Refused
from undrift.operations.fix import Ending, Job, Result, carry_out_all, foresee
from undrift_cli.diffs import change_data, change_line, title
from undrift_cli.errors import explain
from undrift_cli.invocation import Writing
from undrift_cli.terminal import Line, indented

NO_DRIFT = "Nothing to do: there is no drift to repair."

Force = Annotated[
    bool, typer.Option("--force", help="Write even what would cause an outage, and write grants without being asked.")
]


def run_repairs(cli: Writing, jobs: Sequence[Job], force: bool, success: str, more: Json) -> list[Result]:
    reports: list[Result] = []
    jobs = _foreseen(cli, jobs, force)
    harmful = [job.resource for job in jobs if any(harm.outage for harm in job.harms)]
    if harmful and not force and not cli.dry_run:
        cli.term.say(cli.heading, *_plan(jobs))
        others = " Name the other resources to write only those." if len(harmful) < len(jobs) else ""
        raise Refused(
            f"writing {listed(harmful)} would cause an outage, so nothing was written."
            f" `--force` writes it anyway.{others}"
        )
    if jobs and cli.approve(_plan(jobs)):
        if not force:
            _approve_grants(cli, jobs)
        with cli.term.progress("Writing, and waiting for AWS", len(jobs)) as advance:
            reports = carry_out_all(cli.runtime, jobs, cli.operator, force, advance)
    by_resource = {report.resource: report for report in reports}
    data = {"written": bool(reports), "resources": [_data(job, by_resource.get(job.resource)) for job in jobs]}
    idle = "Dry run: nothing was written." if jobs else "Nothing was written." if more.get("unnamed") else NO_DRIFT
    cli.term.result(cli.where | data | more, _outcome(reports, success) if reports else [idle])
    for why in (why for report in reports for why in report.left.values()):
        if any(f"failed: {code}" in why for code in DENIED):
            raise Refused(f"your credentials may not make this repair ({why})")
    return reports


def _approve_grants(cli: Writing, jobs: Sequence[Job]) -> None:
    """Whoever can write the table could have planted a grant in a baseline, so `--yes` does not cover these."""
    granting = [job for job in jobs if job.grants]
    if not granting:
        return
    if not cli.term.interactive:
        raise Refused(
            f"only your own rights can write {listed([job.resource for job in granting])}, which `--yes` does not"
            " cover, so nothing was written: run it in a terminal, or read the plan and give --force"
        )
    calls = (_call_line(step) for job in granting for step in job.grants)
    cli.term.note("These calls use rights that undrift's own role does not have:", *indented(calls))
    if not cli.term.ask("Make them with your own?"):
        raise Refused("cancelled: nothing was written")


def _call_line(step: Step) -> Line:
    """Whole, however long."""
    return [(f"{step.service}:{step.operation} {json.dumps(step.params)}", "bold yellow")]


def _foreseen(cli: Writing, jobs: Sequence[Job], force: bool) -> Sequence[Job]:
    try:
        with cli.term.progress("Tracing what it would do"):
            return foresee(cli.runtime, jobs)
    except (ClientError, BotoCoreError) as error:
        if not force:
            raise Refused(
                f"could not tell what the writes would do ({explain(error)}). `--force` writes anyway"
            ) from None
        cli.term.warn(f"could not tell what the writes would do: {explain(error)}")
        return jobs


def _harm_line(harm: Finding) -> Line:
    return [(f"{foretold(harm)} That needs `--force`.", "bold red")] if harm.outage else [(foretold(harm), "yellow")]


def _changes(job: Job) -> list[Change]:
    return [shown(job.resource, change) for change in job.changes]


def _plan(jobs: Sequence[Job]) -> Iterator[Line]:
    for job in jobs:
        obstacles = {ref: f"unfixable: {why}" for ref, why in job.plan.unfixable.items()}
        yield ""
        yield title("~", job.resource)
        yield from indented((change_line(change, obstacles.get(change.ref, "")) for change in _changes(job)), "    ")
        yield from indented(([(f"{n}. {step}", "dim")] for n, step in enumerate(job.plan.steps, 1)), "    ")
        yield from indented(map(_call_line, job.grants), "    ")
        yield from indented(map(_harm_line, job.harms), "    ")
    yield ""


def _outcome(reports: Sequence[Result], success: str) -> Iterator[Line]:
    unfinished = [report for report in reports if report.ending is not Ending.DONE]
    for report in unfinished:
        yield title("~", report.resource, report.ending)
        yield from indented(([(f"{ref}: {why}", "red")] for ref, why in report.left.items()), "    ")
    if unfinished:
        yield [(f"Could not finish {len(unfinished)} of {count(len(reports), 'resource')}.", "bold red")]
    else:
        yield [(success, "green")]


def _data(job: Job, report: Result | None) -> Json:
    return {
        "resource": job.resource,
        "changes": change_data(_changes(job)),
        "steps": [str(step) for step in job.plan.steps],
        "grants": [{"action": f"{step.service}:{step.operation}", "parameters": step.params} for step in job.grants],
        "harms": [to_builtins(finding_view(harm, foretold)) for harm in job.harms],
        "ending": report.ending if report else None,
        "left": report.left if report else job.plan.unfixable,
    }
