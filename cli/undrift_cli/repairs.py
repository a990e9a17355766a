"""Showing, approving and carrying out writes to guarded resources, with the operator's own credentials."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from botocore.exceptions import BotoCoreError, ClientError
from msgspec import to_builtins

from undrift.alerts.findings import foretold
from undrift.alerts.message import finding_view
from undrift.alerts.phrases import count, listed
from undrift.aws.clients import Json
from undrift.model.finding import Finding
from undrift.model.resource import DENIED, Refused
from undrift.operations.fix import Ending, Job, Result, carry_out_all, foresee
from undrift_cli.diffs import change_data, change_line, title
from undrift_cli.errors import explain
from undrift_cli.invocation import Writing
from undrift_cli.terminal import Line, indented

Force = Annotated[
    bool, typer.Option("--force", help="Write even what would cut a required path, remove nodes or evict pods.")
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
        with cli.term.progress("Writing, and waiting for AWS", len(jobs)) as advance:
            reports = carry_out_all(cli.runtime, jobs, cli.operator, force, advance)
    by_resource = {report.resource: report for report in reports}
    data = {"written": bool(reports), "resources": [_data(job, by_resource.get(job.resource)) for job in jobs]}
    idle = "Dry run: nothing was written." if jobs else "Nothing to do: there is no drift to repair."
    cli.term.result(cli.where | data | more, _outcome(reports, success) if reports else [idle])
    for why in (why for report in reports for why in report.left.values()):
        if any(f"failed: {code}" in why for code in DENIED):
            raise Refused(f"your credentials may not make this repair ({why})")
    return reports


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


def _plan(jobs: Sequence[Job]) -> Iterator[Line]:
    for job in jobs:
        obstacles = {ref: f"unfixable: {why}" for ref, why in job.plan.unfixable.items()}
        yield ""
        yield title("~", job.resource)
        yield from indented((change_line(change, obstacles.get(change.ref, "")) for change in job.changes), "    ")
        yield from indented(([(f"{n}. {step}", "dim")] for n, step in enumerate(job.plan.steps, 1)), "    ")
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
        "changes": change_data(job.changes),
        "steps": [str(step) for step in job.plan.steps],
        "harms": [to_builtins(finding_view(harm, foretold)) for harm in job.harms],
        "ending": report.ending if report else None,
        "left": report.left if report else job.plan.unfixable,
    }
