"""`fix` and `undo`: an operator's writes, planned first and then sent through the loop."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import replace

from undrift.controller.apply import plan_edits
from undrift.controller.compare import Progress, compare, drift_of, no_progress, read_whole
from undrift.controller.reconciler import reconcile
from undrift.controller.runtime import Runtime
from undrift.controller.surroundings import Surroundings
from undrift.impact.changes import on_the_network
from undrift.impact.cuts import losses
from undrift.impact.network import Changes
from undrift.impact.possible import after, may_cut
from undrift.impact.protections import lost_protections, running_nodes
from undrift.kinds.base import WriteReach
from undrift.kinds.registry import kind_of
from undrift.model import timers
from undrift.model.decision import Request
from undrift.model.finding import BREAKAGES, Finding
from undrift.model.incident import Change, Reason, State, new_id
from undrift.model.plan import Plan, Step
from undrift.model.resource import Items, Live, Refused
from undrift.model.status import Guard
from undrift.policy import requests
from undrift.policy.deletions import is_gone

TURN = 120  # The longest that one turn of the loop may hold the lease.


class Job(NamedTuple):
    """What would be written to one resource. A change's `before` is the live value."""

    resource: str
    reason: Reason
    changes: list[Change]
    plan: Plan
    live: Live
    vpc: str
    harms: tuple[Finding, ...] = ()

    @property
    def writes(self) -> list[Change]:
        planned = {ref for step in self.plan.steps for ref in step.refs}
        return [replace(c, note=self.live.notes.get(c.ref, "")) for c in self.changes if c.ref in planned]

    def _is_grant(self, ref: str) -> bool:
        return kind_of(self.resource).section(ref).reach is WriteReach.FIX

    @property
    def grants(self) -> list[Step]:
        """The steps that only an operator's rights allow. Whoever can write the table could have planted them."""
        return [step for step in self.plan.steps if self._is_grant(step.refs[0])]

    def without_grants(self) -> "Job":
        """A chain has the steps of one reach only."""
        granted = {ref for step in self.grants for ref in step.refs}
        plan = replace(self.plan, chains=[chain for chain in self.plan.chains if granted.isdisjoint(chain[0].refs)])
        return self._replace(changes=[change for change in self.changes if change.ref not in granted], plan=plan)


class Ending(StrEnum):
    DONE = "done"
    FAILED = "failed"  # `left` says why, for each item.
    UNFINISHED = "unfinished"  # AWS was still busy when the time ran out.


class Result(NamedTuple):
    resource: str
    ending: Ending
    left: Items


class Fixes(NamedTuple):
    jobs: list[Job]
    deleted: list[str]
    following: dict[str, list[str]]  # By resource: the trusted changes that are left, since they wait to be followed.


def plan_fix(runtime: Runtime, guards: Iterable[Guard], progress: Progress = no_progress) -> Fixes:
    """A job for each drifted resource, whatever its mode, pause or holds."""
    found = list(compare(runtime.aws, guards, progress))
    drifted = {one.guard.resource: one for one in found if one.drift}
    fixes = Fixes([], [one.guard.resource for one in found if one.live is None], {})
    for resource, live in read_whole(runtime.aws, drifted).items():
        guard, refs = drifted[resource].guard, {drift.ref for drift in drifted[resource].drift}
        drifts = [drift for drift in drift_of(guard, live, guard.baseline.sections) if drift.ref in refs]
        if left := [d.ref for d in drifts if requests.is_being_followed(guard.status.item(d.ref), d.found)]:
            fixes.following[resource] = left
        if drifts := [drift for drift in drifts if drift.ref not in left]:
            changes = [Change(drift.ref, drift.found, drift.want) for drift in drifts]
            obstacles = {drift.ref: drift.obstacle for drift in drifts if drift.obstacle}
            fixes.jobs.append(_job(runtime, guard, live, Reason.FIX, changes, obstacles))
    return fixes


def plan_undo(runtime: Runtime, incident_id: str) -> Job:
    incident = runtime.history.get(incident_id.strip().lower())
    if incident is None:
        raise Refused(f"there is no incident {incident_id!r}; `undrift history` lists them")
    if not incident.repairs or incident.state not in (State.REVERTED, State.FIXED, State.FIGHTING):
        raise Refused(f"incident {incident.id} is {incident.state}: only a repair can be undone")
    guard = runtime.store.get(incident.resource)
    live = read_whole(runtime.aws, [incident.resource]).get(incident.resource)
    if guard is None or live is None or is_gone(guard, live):
        raise Refused(f"{incident.resource} is no longer guarded, or no longer exists", incident.resource)
    for change in incident.changes:
        if live.items.get(change.ref) != change.before:
            raise Refused(f"{change.ref} has changed since that incident, so it cannot be undone", incident.resource)
    return _job(runtime, guard, live, Reason.UNDO, incident.changes, {})


def _job(runtime: Runtime, guard: Guard, live: Live, reason: Reason, changes: list[Change], obstacles: Items) -> Job:
    notes = {change.ref: change.note for change in changes if change.note}
    edits = {change.ref: change.after for change in changes if change.ref not in obstacles}
    live, plan = plan_edits(runtime.aws, guard, replace(live, notes=live.notes | notes), edits)
    return Job(guard.resource, reason, changes, plan + Plan(unfixable=obstacles), live, guard.baseline.vpc)


def foresee(runtime: Runtime, jobs: Sequence[Job]) -> list[Job]:
    """The jobs with what they would do, all made together, and in the order in which each is safest to make."""
    by_vpc: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        by_vpc[job.vpc].append(job)
    judged = [pair for vpc, nearby in by_vpc.items() for pair in _foresee(runtime, Surroundings(runtime, vpc), nearby)]
    # An update takes minutes, and nothing quicker should wait behind it.
    judged.sort(key=lambda pair: (pair[1], any(step.starts_update for step in pair[0].plan.steps)))
    return [job for job, _ in judged]


def _foresee(runtime: Runtime, around: Surroundings, jobs: list[Job]) -> Iterator[tuple[Job, bool]]:
    """Each with whether it is safe only after the others."""
    on_paths = {job.resource: on_the_network(job.resource, job.writes) for job in jobs}

    def cuts(changes: Changes) -> list[Finding]:
        before = around.network(changes).overlaid(changes, "before")
        return losses(before, before.overlaid(changes, "after"), changes) or around.hidden_cuts(changes)

    risky = {job.resource for job in jobs if may_cut(job.live, job.writes) and around.clusters}
    together = cuts(on_paths) if risky else []
    for job in jobs:
        kind, target = kind_of(job.resource), after(job.live, job.writes)
        harms = [found for found in together if any(item.resource == job.resource for item in found.items)]
        harms += kind.findings(job.writes, job.live, target, *BREAKAGES)
        harms += lost_protections(running_nodes(runtime.aws), lambda: around, job.live, job.writes, [])
        waits = job.resource in risky and len(jobs) > 1 and bool(cuts({job.resource: on_paths[job.resource]}))
        yield job._replace(harms=tuple(harms)), waits


def carry_out_all(
    runtime: Runtime, jobs: Sequence[Job], operator: str, force: bool, progress: Progress
) -> list[Result]:
    """Jobs can each make a part of the other safe, so what the gate stopped gets a second turn."""
    results = []
    for job in jobs:
        results.append(carry_out(runtime, job, operator, force))
        progress(1)
    for n, (job, result) in enumerate(zip(jobs[:-1], results, strict=False)):
        if stopped := [change for change in job.changes if result.left.get(change.ref) == requests.HARMFUL]:
            again = carry_out(runtime, job._replace(changes=stopped), operator, force)
            left = {ref: why for ref, why in result.left.items() if why != requests.HARMFUL} | again.left
            results[n] = Result(job.resource, result.ending if left else Ending.DONE, left)
    return results


def carry_out(runtime: Runtime, job: Job, operator: str, force: bool = False) -> Result:
    """Returns when every item is written or has failed, or AWS has been busy for too long."""
    clock, started = runtime.clock, runtime.clock.now()
    request = Request(new_id(started), operator, job.reason, {c.ref: c for c in job.changes}, started, force)
    left: Items = {}
    while True:
        outcome = reconcile(runtime, job.resource, clock.now() + TURN, request=request)
        if not outcome.guarded:
            raise Refused(f"{job.resource} is no longer guarded", job.resource)
        if outcome.guard:
            ended = requests.ended(request, outcome.guard.status, list(request.changes))
            left |= {ref: why for ref, why in ended.items() if why}
            request = replace(request, changes={ref: c for ref, c in request.changes.items() if ref not in ended})
        if not request.changes:
            return Result(job.resource, Ending.FAILED if left else Ending.DONE, left)
        if clock.now() - started >= timers.GIVE_UP:
            return Result(job.resource, Ending.UNFINISHED, left | dict.fromkeys(request.changes, "AWS is still busy"))
        clock.sleep(min(timers.POLL, max(0.5, (clock.now() - started) / 4)))
