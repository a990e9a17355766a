"""Adopting the clusters that the stack's parameters select, with nobody there to read a plan."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from undrift.aws.clients import Json, is_transient
from undrift.controller.compare import read_whole, trusts
from undrift.controller.runtime import Runtime
from undrift.impact.changes import exposing
from undrift.impact.selection import selected, terms_of
from undrift.kinds.base import EDITION
from undrift.kinds.events import look_up
from undrift.kinds.registry import kind_of
from undrift.log import log
from undrift.model.event import UNSHOWN, Event
from undrift.model.incident import Reason
from undrift.model.resource import NEW_POLICY, Baseline, Mode, Policy, Refused, edited, section_of
from undrift.model.scope import Scope, cluster_in, cluster_scope
from undrift.model.status import Guard
from undrift.operations.baselines import adopt
from undrift.operations.commit import Revision, commit
from undrift.operations.discovery import discover
from undrift.operations.trust import with_policy
from undrift.policy.newcomers import is_intruder
from undrift.storage.queue import Enrol
from undrift.storage.resources import other_names

HISTORY_KEPT = 90 * 86400
MAX_ATTEMPTS = 3
# Seconds. CloudTrail's history answers two queries a second, and a busy account's has many pages.
TIME_TO_START, TIME_TO_STORE = 180, 90


def awaited(runtime: Runtime, among: Collection[str] = ()) -> Iterator[Json]:
    """The active clusters that are selected, have no scope and were not forgotten."""
    adopted = {name for scope in runtime.scopes.names() if (name := cluster_in(scope))}
    for found in selected(runtime.aws, runtime.settings.guard_clusters, among, adopted):
        if found["status"] == "ACTIVE" and not runtime.scopes.was_forgotten(found["arn"]):
            yield found


def on_enrol(runtime: Runtime, name: str, deadline: float) -> bool:
    """Each cluster has a message of its own, so that none can stop another. False for a fault that will last.

    The next sweep tries again either way.
    """
    try:
        if not name:
            runtime.queue.send(Enrol(found["name"]) for found in awaited(runtime))
        elif runtime.clock.now() > deadline - TIME_TO_START:  # The messages before it took the batch's time.
            runtime.queue.send([Enrol(name)])
        else:
            _persist(runtime, name, deadline - TIME_TO_STORE)
    except Exception as error:
        log.exception("Could not adopt a selected cluster", extra={"cluster": name})
        return is_transient(error)
    return True


def _persist(runtime: Runtime, name: str, ask_until: float) -> None:
    """Clusters share resources, and their messages come together. The commit that loses a race stores nothing."""
    for attempts_left in reversed(range(MAX_ATTEMPTS)):
        try:
            for found in awaited(runtime, [name]):
                _enrol(runtime, cluster_scope(name), found["arn"], ask_until)
            return
        except Refused:
            if not attempts_left:
                raise


def stack_policy(runtime: Runtime) -> Policy:
    return with_policy(NEW_POLICY, Mode(runtime.settings.mode), terms_of(runtime.settings.trust))


def _enrol(runtime: Runtime, scope: str, arn: str, ask_until: float) -> None:
    """The scope comes last, so that a crash leaves the rest for the next sweep."""
    policy, members = stack_policy(runtime), discover(runtime.aws, scope)
    # In this order: `forget` deletes a record and leaves its mark in one transaction.
    records, forgotten = runtime.store.several(members), runtime.scopes.forgotten()
    if arn in forgotten:
        return
    if (own := records.get(arn)) and not own.baseline.arrival:  # An operator has adopted it, alone or with its VPC.
        policy = Policy(own.baseline.policy.mode, own.baseline.policy.trust)
    new = [r for r in members if r not in forgotten and (r not in records or _is_unclaimed(records[r]))]
    # A part that EKS is still making or changing is left to become a newcomer.
    parts = read_whole(runtime.aws, [r for r in new if r != arn and kind_of(r).cluster_of(r)])
    new = [r for r in new if r not in parts or not (parts[r].busy or parts[r].deleting)]
    revisions = [_vetted(runtime, one, ask_until) for one in adopt(runtime, new, inherited=policy) if one.first]
    commit(runtime, revisions, runtime.settings.role_arn)

    guarded = {r for r, guard in records.items() if not guard.baseline.arrival} | {r.resource for r in revisions}
    listed = tuple(resource for resource in members if resource in guarded or resource in forgotten)
    # `forget` ends the scope again after it has left its marks, so one of the two sees the other.
    if runtime.scopes.add(scope, Scope(policy, listed, edition=EDITION)) and runtime.scopes.was_forgotten(arn):
        runtime.scopes.put(scope, None)


def _is_unclaimed(record: Guard) -> bool:
    """A newcomer of another adopted cluster or VPC goes on waiting there."""
    return record.baseline.arrival is not None and not record.baseline.arrival.scope


def _vetted(runtime: Runtime, revision: Revision, ask_until: float) -> Revision:
    """Keeps out of the first baseline what is kept out of a newcomer's, and has it held and alerted."""
    assert revision.new
    baseline, kind = replace(revision.new.baseline, enrolled_at=runtime.clock.now()), kind_of(revision.resource)
    edits = _intrusions(revision.old) if revision.old else {}
    exposed = exposing(baseline.resource, {r: v for r, v in edited(baseline.items, edits).items() if v != UNSHOWN})
    asking = exposed and baseline.policy.trust and runtime.clock.now() < ask_until
    calls = [*(_logged(runtime, revision.new, exposed) if asking else ()), *revision.new.status.events]
    for ref in exposed:
        if not _is_vouched_for(baseline, ref, calls):
            # Leaving a listed-only item out would leave it unguarded and untold, and any other value would be a guess.
            edits[ref] = UNSHOWN if kind.section(ref).listed_only else None
    edits = {r: v for r, v in edits.items() if section_of(r) in baseline.sections and v != baseline.items.get(r)}
    unvouched = tuple(sorted(ref for ref, value in edits.items() if value == UNSHOWN))
    notes = (revision.old.baseline.notes if revision.old else {}) | baseline.notes
    vetted = replace(
        baseline.taking(edits | dict.fromkeys(unvouched), notes),
        revision=baseline.revision,
        earlier=(),
        unvouched=unvouched,
        held=dict.fromkeys(edits, Reason.NEWCOMER),
        held_at=baseline.revision if edits else 0,
    )
    return replace(revision, new=replace(revision.new, baseline=vetted))


def _intrusions(record: Guard) -> dict[str, str | None]:
    """Of a resource that has been watched since its creation: each item that the console changed, as it was."""
    return {
        ref: UNSHOWN if ref in record.baseline.unknown else record.wanted(ref)
        for ref, item in record.status.items.items()
        if item.drifting and not kind_of(record.resource).section(ref).exclusive
        if item.hold or (item.attribution and is_intruder(record, item.attribution.caller))
    }


def _logged(runtime: Runtime, guard: Guard, refs: Collection[str]) -> list[Event]:
    """With no answer from the history, nothing is vouched for but by an event."""
    resource, since = guard.resource, runtime.clock.now() - HISTORY_KEPT
    sections, role = {section_of(ref) for ref in refs}, runtime.settings.role_arn
    try:
        found = look_up(runtime.aws, kind_of(resource), resource, other_names(guard), sections, since, role, whole=True)
    except Exception:
        log.warning("CloudTrail's history did not answer", exc_info=True, extra={"resource": resource})
        return []
    return found.causes


def _is_vouched_for(baseline: Baseline, ref: str, calls: list[Event]) -> bool:
    """Whether the last call that wrote the item is a trusted caller's, and left this value.

    Event times are whole seconds, and of two calls in one the untrusted counts as the later.
    """
    for event in sorted(calls, key=lambda event: (-event.at, trusts(baseline, event.caller, ref))):
        if event.effect.born:
            return event.effect.initial.get(ref) == baseline.items.get(ref) and trusts(baseline, event.caller, ref)
        if event.names(ref):
            return event.left(ref, baseline.items.get(ref)) and trusts(baseline, event.caller, ref)
    return False
