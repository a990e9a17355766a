"""`fix`."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from undrift.alerts.phrases import count, listed
from undrift.kinds.registry import kind_of
from undrift.operations.fix import Ending, Job, plan_fix
from undrift.policy.requests import FOLLOWING
from undrift_cli.aliases import check_only_theirs
from undrift_cli.errors import Exit
from undrift_cli.invocation import Writing
from undrift_cli.repairs import Force, run_repairs
from undrift_cli.which import Which


def fix(cli: Writing, which: Which, force: Force = False) -> Exit:
    """Whatever the mode, a pause or a hold. It writes with your credentials, and waits for EKS updates to end."""
    guards = which.required().guards(cli)
    with cli.term.progress("Reading", len(guards)) as advance:
        jobs, deleted, following = plan_fix(cli.runtime, guards.values(), advance)
    check_only_theirs(cli, which.ids or (), ((job.resource, change.ref) for job in jobs for change in job.changes))
    for resource in deleted:
        cli.term.note(cli.suggest(f"{resource} was deleted. If it is meant to be gone", "forget", resource))
    for resource, refs in following.items():
        cli.term.note(f"Leaving {listed(refs)} of {resource}: {FOLLOWING}.")
    unnamed = [] if which.ids else [job.resource for job in jobs if job.grants]
    for resource in unnamed:
        cli.term.note(cli.suggest("Some drift is written only if its resource is named", "fix", resource))
    jobs = list(_once_each([job.without_grants() if job.resource in unnamed else job for job in jobs]))
    more = {"deleted": deleted, "following": following, "unnamed": unnamed}
    reports = run_repairs(cli, jobs, force, f"Fixed {count(len(jobs), 'resource')}.", more)
    return Exit.of(deleted or unnamed or sum(report.ending is Ending.DONE for report in reports) < len(jobs))


def _once_each(jobs: Sequence[Job]) -> Iterator[Job]:
    """A moved subnet is drift in two resources, and the one that takes it back repairs both."""
    written = {(kind_of(job.resource), ref) for job in jobs for step in job.plan.steps for ref in step.refs}
    for job in jobs:
        kind = kind_of(job.resource)
        taken = {ref for ref in job.plan.unfixable if kind.section(ref).exclusive and (kind, ref) in written}
        if changes := [change for change in job.changes if change.ref not in taken]:
            unfixable = {ref: why for ref, why in job.plan.unfixable.items() if ref not in taken}
            yield job._replace(changes=changes, plan=replace(job.plan, unfixable=unfixable))
