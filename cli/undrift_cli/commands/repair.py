"""`fix` and `undo`: the two commands that write to guarded resources, with the operator's own credentials."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from botocore.exceptions import BotoCoreError, ClientError
from msgspec import to_builtins
from msgspec.structs import replace

from undrift.alerts.findings import foretold
from undrift.alerts.message import finding_view
from undrift.alerts.phrases import count, listed
from undrift.aws.clients import Json
from undrift.kinds.registry import kind_of
from undrift.model.finding import Finding
from undrift.model.resource import DENIED, Refused
from undrift.operations.fix import Ending, Job, Result, carry_out_all, foresee, plan_fix, plan_undo
from undrift.policy.requests import FOLLOWING
from undrift_cli.diffs import change_data, change_line, title
from undrift_cli.errors import Exit, explain
from undrift_cli.invocation import Writing
from undrift_cli.terminal import Line, indented
from undrift_cli.which import Which

Force = Annotated[
    bool, typer.Option("--force", help="Write even what would cut a required path, remove nodes or evict pods.")
]


def fix(cli: Writing, which: Which, force: Force = False) -> Exit:
    """Whatever the mode, a pause or a hold. It writes with your credentials, and waits for EKS updates to end."""
    guards = which.required().guards(cli)
    with cli.term.progress("Reading", len(guards)) as advance:
        jobs, deleted, following = plan_fix(cli.runtime, guards.values(), advance)
    for resource in deleted:
        cli.term.note(cli.suggest(f"{resource} was deleted. If it is meant to be gone", "forget", resource))
    for resource, refs in following.items():
        cli.term.note(f"Leaving {listed(refs)} of {resource}: {FOLLOWING}.")
    jobs = list(_once_each(jobs))
    reports = _run(
        cli, jobs, force, f"Fixed {count(len(jobs), 'resource')}.", {"deleted": deleted, "following": following}
    )
    return Exit.of(deleted or sum(report.ending is Ending.DONE for report in reports) < len(jobs))


def undo(
    cli: Writing,
    incident: Annotated[str, typer.Argument(metavar="INCIDENT", help="From an alert or `history`.")],
    force: Force = False,
) -> Exit:
    """It writes with your credentials. The change then stays until someone runs `fix` or `accept`."""
    if not incident.strip():  # DynamoDB takes no empty key.
        raise Refused("say which incident; `undrift history` lists them")
    job = plan_undo(cli.runtime, incident)
    reports = _run(cli, [job], force, "The change is back, and stays until someone runs `fix` or `accept`.", {})
    return Exit.of(job.plan.unfixable or any(report.ending is not Ending.DONE for report in reports))


def _once_each(jobs: Sequence[Job]) -> Iterator[Job]:
    """A moved subnet is drift in two resources, and the one that takes it back repairs both."""
    written = {(kind_of(job.resource), ref) for job in jobs for step in job.plan.steps for ref in step.refs}
    for job in jobs:
        kind = kind_of(job.resource)
        taken = {ref for ref in job.plan.unfixable if kind.section(ref).exclusive and (kind, ref) in written}
        if changes := [change for change in job.changes if change.ref not in taken]:
            unfixable = {ref: why for ref, why in job.plan.unfixable.items() if ref not in taken}
            yield job._replace(changes=changes, plan=replace(job.plan, unfixable=unfixable))


def _run(cli: Writing, jobs: Sequence[Job], force: bool, success: str, more: Json) -> list[Result]:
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
