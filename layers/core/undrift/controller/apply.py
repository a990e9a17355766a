"""The one executor: plans edits, sends the steps, follows updates, and notes how each item fared."""

from contextlib import suppress

from botocore.exceptions import BotoCoreError, ClientError
from msgspec.structs import replace

from undrift.aws.clients import Aws, error_code, is_transient
from undrift.kinds.base import Kind
from undrift.kinds.registry import kind_of
from undrift.log import log
from undrift.model.event import Effect
from undrift.model.plan import Failure, Plan, Step
from undrift.model.resource import Edits, Live, edited
from undrift.model.status import Guard
from undrift.policy import events, incidents, transitions


def plan_edits(aws: Aws, guard: Guard, live: Live, edits: Edits) -> tuple[Live, Plan]:
    """The read as completed for the plan, and the plan."""
    kind, target = kind_of(live.resource), edited(live.items, edits)
    live = replace(live, notes=guard.baseline.notes | live.notes, baseline=guard.coming(), earlier_ids=guard.status.ids)
    live = kind.prepare(aws, live, target)
    return live, kind.plan(live, target)


def apply(aws: Aws, guard: Guard, plan: Plan, deadline: float) -> None:
    for chain in plan.chains:
        _run(aws, guard, chain, deadline)


def _run(aws: Aws, guard: Guard, chain: list[Step], deadline: float) -> None:
    """Stops at the first failure, and after a step that starts an update. A later pass plans the rest again."""
    kind, status = kind_of(guard.resource), guard.status
    for n, step in enumerate(chain):
        if aws.clock.now() >= deadline:
            return _fail(guard, _stop(aws, guard, chain, n), Failure.RETRYABLE, "time ran out", aws.clock.now())
        # A fight keeps one incident, so its count of repairs tells one attempt from the next.
        attempt = " ".join(
            f"{i.id} {i.repairs} {status.failed_updates}" for i in incidents.of_items(status, step.refs[:1])
        )
        try:
            update, ids = kind.send(aws, step, attempt)
        except (ClientError, BotoCoreError) as error:
            if step.restore:
                with suppress(ClientError, BotoCoreError):
                    kind.send(aws, step.restore, attempt)
            said = error.response.get("Error", {}).get("Message") if isinstance(error, ClientError) else error
            why = f"{step.operation} failed: {error_code(error) or type(error).__name__}: {said}"
            left = _stop(aws, guard, chain, n, step.restore.refs if step.restore else ())
            return _fail(guard, left, classify(kind, error), why[:600], aws.clock.now())
        events.learn_ids(status, ids, aws.clock.now())
        incidents.note_new_ids(status, ids)
        if update:
            _stop(aws, guard, chain, n)
            status.updates[update] = list(step.refs)
            return None
    _stop(aws, guard, chain, len(chain))
    return None


def _stop(aws: Aws, guard: Guard, chain: list[Step], n: int, put_back: tuple[str, ...] = ()) -> list[str]:
    """The steps before the nth have succeeded. Returns the items that it or a later one still names."""
    status, now = guard.status, aws.clock.now()
    left = dict.fromkeys([*(ref for later in chain[n:] for ref in later.refs), *put_back])
    done = {ref for earlier in chain[:n] for ref in earlier.refs} - left.keys()
    for ref in done:
        transitions.written(status, ref, guard.baseline, now)
    for ref in left:
        if (item := status.items[ref]).copy and not item.write:
            transitions.copied(status, ref, item.copy, now)
    if done:
        transitions.room_made(status)
    return list(left)


def classify(kind: Kind, error: Exception) -> Failure:
    code = error_code(error)
    for pattern, failure in kind.errors.items():
        name, _, phrase = pattern.partition(":")
        if name == code and phrase.lower() in str(error).lower():
            return failure
    if is_transient(error):
        return Failure.RETRYABLE
    return Failure.QUOTA if code.endswith(("LimitExceeded", "TooManyTags")) else Failure.TERMINAL


def _fail(guard: Guard, refs: list[str], failure: Failure, error: str, now: float) -> None:
    """The items after a failed step share its fate: if an add fails, the removals do not run."""
    for incident in incidents.of_items(guard.status, refs):
        incident.failures, incident.detail, incident.filed = incident.failures + 1, error, False
        log.warning("Repair failed", extra={"incident": incident.id, "resource": guard.resource, "error": error})
    for ref in refs:
        transitions.failed(guard.status, ref, failure, error, now)


def follow_updates(aws: Aws, guard: Guard, now: float) -> bool:
    """Looks at the updates that undrift or an event has named. True while one is still running.

    The event of an update comes before its drift, so the call counts from the update's end.
    """
    status, kind = guard.status, kind_of(guard.resource)
    waiting = {event.effect.update for event in status.events if not event.done_at} | status.updates.keys()
    updates = {update: kind.progress(aws, guard.resource, update) for update in sorted(waiting)}
    for name, update in updates.items():
        if update.running:
            continue
        for event in status.events:
            if event.effect.update == name and not event.done_at:
                # AWS does not say when an update ended. One that was never seen running may be long over.
                event.done_at = now if event.heard_at < now else event.at
                if update.error:  # A failed call is the cause of nothing.
                    event.effect = Effect(event.effect.target)
        refs = [ref for ref in status.updates.pop(name, ()) if status.item(ref).write]
        if update.error:
            status.failed_updates += 1
            _fail(guard, refs, Failure.TERMINAL, update.error, now)
        else:
            for ref in refs:
                transitions.written(status, ref, guard.baseline, now, slow=True)
    return any(update.running for update in updates.values())
