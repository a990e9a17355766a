"""`fix` and `undo`: an operator's writes, planned first and then sent through the loop."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import replace

from undrift.controller.apply import plan_edits
from undrift.controller.compare import Progress, compare, differences, no_progress, read_whole
from undrift.controller.reconciler import reconcile
from undrift.controller.runtime import Runtime
from undrift.model import timers
from undrift.model.decision import Request
from undrift.model.incident import Change, Reason, State, new_id
from undrift.model.plan import Plan
from undrift.model.resource import Items, Live, Refused
from undrift.model.status import Guard
from undrift.policy import requests

TURN = 120  # The longest that one turn of the loop may hold the lease.


class Job(NamedTuple):
    """What would be written to one resource. A change's `before` is the live value."""

    resource: str
    reason: Reason
    changes: list[Change]
    plan: Plan


class Ending(StrEnum):
    DONE = "done"
    FAILED = "failed"  # `left` says why, for each item.
    UNFINISHED = "unfinished"  # AWS was still busy when the time ran out.


class Result(NamedTuple):
    resource: str
    ending: Ending
    left: Items


def plan_fix(
    runtime: Runtime, guards: Iterable[Guard], progress: Progress = no_progress
) -> tuple[list[Job], list[str]]:
    """A job for each drifted resource, whatever its mode, pause or holds; and the resources that are gone."""
    found = list(compare(runtime.aws, guards, progress))
    drifted = {one.guard.resource: one for one in found if one.drift}
    jobs = []
    for resource, live in read_whole(runtime.aws, drifted).items():
        guard, refs = drifted[resource].guard, {item.ref for item in drifted[resource].drift}
        drift = [item for item in differences(guard.baseline, live, guard.baseline.sections) if item.ref in refs]
        obstacles = {item.ref: item.obstacle for item in drift if item.obstacle}
        if drift:
            changes = [Change(item.ref, item.found, item.want) for item in drift]
            jobs.append(_job(runtime, guard, live, Reason.FIX, changes, obstacles))
    return jobs, [one.guard.resource for one in found if one.live is None]


def plan_undo(runtime: Runtime, incident_id: str) -> Job:
    incident = runtime.history.get(incident_id.strip().lower())
    if incident is None:
        raise Refused(f"there is no incident {incident_id!r}; `undrift history` lists them")
    if not incident.repairs or incident.state not in (State.REVERTED, State.FIXED, State.FIGHTING):
        raise Refused(f"incident {incident.id} is {incident.state}: only a repair can be undone")
    guard = runtime.store.get(incident.resource)
    live = read_whole(runtime.aws, [incident.resource]).get(incident.resource)
    if guard is None or live is None:
        raise Refused(f"{incident.resource} is no longer guarded, or no longer exists", incident.resource)
    for change in incident.changes:
        if live.items.get(change.ref) != change.before:
            raise Refused(f"{change.ref} has changed since that incident, so it cannot be undone", incident.resource)
    return _job(runtime, guard, live, Reason.UNDO, incident.changes, {})


def _job(runtime: Runtime, guard: Guard, live: Live, reason: Reason, changes: list[Change], obstacles: Items) -> Job:
    notes = {change.ref: change.note for change in changes if change.note}
    if live.deleting:
        obstacles = {change.ref: "the resource is being deleted" for change in changes}
    edits = {change.ref: change.after for change in changes if change.ref not in obstacles}
    _, plan = plan_edits(runtime.aws, guard.baseline, replace(live, notes=live.notes | notes), edits)
    return Job(guard.resource, reason, changes, plan + Plan(unfixable=obstacles))


def carry_out(runtime: Runtime, job: Job, operator: str) -> Result:
    """Returns when every item is written or has failed, or AWS has been busy for too long."""
    clock, started = runtime.clock, runtime.clock.now()
    request = Request(new_id(started), operator, job.reason, {change.ref: change for change in job.changes}, started)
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
