"""From verdicts to writes: plan, journal, apply, and note how each item fared."""

from msgspec.structs import replace

from undrift.aws.clients import Aws
from undrift.controller.apply import Result, run_chain
from undrift.kinds.base import Failure
from undrift.kinds.registry import kind_of
from undrift.log import log
from undrift.model import timers
from undrift.model.event import Effect
from undrift.model.incident import Incident
from undrift.model.plan import Plan, Step
from undrift.model.resource import Baseline, Edits, Live, edited
from undrift.model.status import Guard, ItemStatus, Write
from undrift.policy.transitions import finish, start_afresh

MAX_CONFLICTS = 8


def plan_edits(aws: Aws, baseline: Baseline, live: Live, edits: Edits) -> tuple[Live, Plan]:
    """The plan, and the read as completed for it."""
    kind, target = kind_of(live.resource), edited(live.items, edits)
    live = replace(live, notes=baseline.notes | live.notes, baseline=baseline.items)
    live = kind.prepare(aws, live, target)
    return live, kind.plan(live, target)


def describe(guard: Guard, live: Live, plan: Plan, edits: Edits) -> None:
    """Gives each incident the steps that concern it, and what `undo` would need."""
    memory = guard.memory
    members: dict[str, set[str]] = {}
    for ref in edits:
        members.setdefault(memory.tracks[ref].incident, set()).add(ref)
    for name, refs in members.items():
        incident = memory.incidents[name]
        steps = [str(s) for s in plan.steps if not refs.isdisjoint(s.refs) or plan.copies.keys() & set(s.refs)]
        incident.changes = [replace(c, note=live.notes.get(c.ref, c.note)) for c in incident.changes]
        if new := [step for step in steps if step not in incident.steps]:
            incident.steps, incident.filed = incident.steps + new, False


def journal(guard: Guard, plan: Plan, edits: Edits, now: float) -> None:
    """Notes in the memory what is about to be written."""
    memory = guard.memory
    for ref, value in edits.items():
        heard = [cause.id for cause in memory.causes if cause.names(ref) or not cause.effect.wrote]
        memory.tracks[ref].writing = Write(value, now, heard)
    for ref, value in plan.copies.items():
        track = memory.tracks.setdefault(ref, ItemStatus())
        track.copy, track.since = value, now


def apply(aws: Aws, guard: Guard, plan: Plan, deadline: float) -> None:
    def attempt(step: Step) -> str:
        incident = _incident(guard, step.refs[0])
        # EKS answers a token that it has seen with that earlier update, and a fight keeps one incident.
        return f"{incident.id} {incident.repairs} {guard.memory.failed_updates}" if incident else ""

    for chain in plan.chains:
        _note(guard, run_chain(aws, kind_of(guard.resource), chain, attempt, deadline), aws.clock.now())


def _incident(guard: Guard, ref: str) -> Incident | None:
    return guard.memory.incidents.get(guard.memory.tracks[ref].incident)


def _note(guard: Guard, result: Result, now: float) -> None:
    tracks = guard.memory.tracks
    for ref in result.done:
        if tracks[ref].writing:
            finish(guard.memory, ref, guard.baseline, now)
        else:  # A temporary copy, which a stale read may still show.
            tracks[ref].copy, tracks[ref].repaired_at = None, now
    for ref in result.left:
        if tracks[ref].copy and not tracks[ref].writing:  # Or may not show yet.
            tracks[ref].since = now
    if result.done:  # A removal may have made room for what a quota had stopped.
        for track in tracks.values():
            if track.full and track.stuck:
                start_afresh(track)
    if result.update:
        guard.memory.updates[result.update] = list(result.running)
    if result.trouble:
        fail(guard, result.left, result.trouble, result.error, now)


def fail(guard: Guard, refs: list[str], trouble: Failure, error: str, now: float) -> None:
    """The items after a failed step share its fate: if an add fails, the removals do not run."""
    for incident in {i.id: i for ref in refs if (i := _incident(guard, ref))}.values():
        incident.failures, incident.detail, incident.filed = incident.failures + 1, error, False
        log.warning("Repair failed", extra={"incident": incident.id, "resource": guard.resource, "error": error})
    for track in (guard.memory.tracks[ref] for ref in refs):
        if track.writing is None:
            continue
        track.attempts += 1
        track.failing_since = track.failing_since or now
        if trouble is Failure.QUOTA and not track.full:
            track.full = True
        elif (trouble is Failure.CONFLICT and track.attempts < MAX_CONFLICTS) or (
            trouble is Failure.RETRYABLE and now < track.failing_since + timers.GIVE_UP
        ):
            track.retry_at = now + timers.backoff(now - track.failing_since)
        else:
            track.stuck = error


def follow_updates(aws: Aws, guard: Guard, now: float) -> bool:
    """Looks at the updates that undrift or an event has named. True while one is still running.

    An EKS event comes before its drift, so its cause counts from the update's end.
    """
    memory, kind = guard.memory, kind_of(guard.resource)
    waiting = {cause.effect.update for cause in memory.causes if not cause.done_at} | memory.updates.keys()
    updates = {update: kind.progress(aws, guard.resource, update) for update in sorted(waiting)}
    for name, update in updates.items():
        if update.running:
            continue
        for cause in memory.causes:
            if cause.effect.update == name and not cause.done_at:
                cause.done_at = now
                if update.error:  # A failed call is no cause.
                    cause.effect = Effect(cause.effect.target)
        refs = [ref for ref in memory.updates.pop(name, ()) if ref in memory.tracks]
        if update.error:
            memory.failed_updates += bool(refs)
            fail(guard, refs, Failure.TERMINAL, update.error, now)
            continue
        for ref in refs:
            if writing := memory.tracks[ref].writing:
                memory.tracks[ref].writing = replace(writing, at=now)
                finish(memory, ref, guard.baseline, now)
    return any(update.running for update in updates.values())
