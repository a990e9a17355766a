"""The part of a pass that concerns a whole resource: one that is new, and one that is gone."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from undrift.controller.compare import trusts
from undrift.controller.follow import holders, rivals, will_guard
from undrift.controller.lookups import ask_about_resource
from undrift.controller.runtime import Runtime
from undrift.impact.changes import exposing
from undrift.kinds.controllers import is_eks
from undrift.kinds.registry import kind_of
from undrift.model import timers
from undrift.model.event import Event
from undrift.model.incident import Caller, State
from undrift.model.resource import Drift, Live, edited
from undrift.model.status import Guard
from undrift.policy import deletions, events, incidents, newcomers, transitions
from undrift.storage.queue import Locate, Recheck
from undrift.storage.resources import claims
from undrift.storage.strays import strays_of


def note_gone(runtime: Runtime, guard: Guard, live: Live | None, now: float) -> bool:
    """True if it is to be let go."""
    kind, baseline, status = kind_of(guard.resource), guard.baseline, guard.status
    if (deletions.lookup_due(guard) or now + 1) <= now:
        ask_about_resource(runtime, guard, now)
    event, reported = deletions.deletion(guard), status.incident(State.DELETED)
    if event and guard.resource == baseline.vpc and not (reported and reported.caller):
        _tell_contents(runtime, guard.resource, event)

    def may_delete(caller: Caller) -> bool:
        return trusts(baseline, caller) or kind.owned_by(baseline, caller)

    was_missing = bool(status.missing_since)
    leaving = deletions.note_gone(guard, live, kind.losses(guard.resource), may_delete, now)
    if leaving and _hands_over(runtime, guard):
        if now < status.missing_since + timers.HAND_OVER:  # From then on, each sweep looks.
            status.adopt_at = now + timers.backoff(now - status.missing_since + timers.POLL)
        return False
    if leaving and not baseline.arrival:
        deletions.record_release(guard, now)
        if was_missing:  # A namesake may have been found since. By the time that it looks, this record is gone.
            waiting = (other.resource for other in _namesakes(runtime, guard) if other.status.succeeds)
            runtime.queue.send(map(Recheck, waiting), timers.DELIVERY)
    if leaving and guard.resource == baseline.vpc:
        runtime.scopes.put(guard.resource, None)
    return leaving


def _hands_over(runtime: Runtime, guard: Guard) -> bool:
    """An exclusive item is in one baseline at every moment, so its old one stays until its new one has taken it."""
    found = holders(runtime, Live(guard.resource, {}, guard.baseline.vpc), claims(guard.baseline))
    return any(holder == guard.resource or will_guard(runtime, holder, ref) for ref, holder in found.items())


def _tell_contents(runtime: Runtime, vpc: str, event: Event) -> None:
    """What a VPC is made with goes with it, and has no call of its own."""
    inside = [resource for resource, guard in runtime.store.guards().items() if guard.baseline.vpc == vpc != resource]
    for resource in inside:
        runtime.store.post(resource, event)
    runtime.queue.send(map(Recheck, inside))


def watch(runtime: Runtime, guard: Guard, live: Live, now: float) -> None:
    """Brings what a newcomer is compared with up to date."""
    arrival, kind = guard.baseline.arrival, kind_of(guard.resource)
    assert arrival
    traits = newcomers.Traits(
        [section.name for section in kind.sections if section.exclusive],
        [section.name for section in kind.sections if section.listed_only],
        [section.name for section in kind.sections if section.metadata],
        partial(exposing, guard.resource),
    )
    if not arrival.read_at:
        newcomers.first_read(guard, live, traits, now)
    if not arrival.read_at or guard.status.passed_at < arrival.read_at + timers.DELIVERY:
        events.hear(guard.status, strays_of(runtime.table, guard.resource), now)
    newcomers.note_creator(guard)
    if (newcomers.lookup_due(guard) or now + 1) <= now:
        ask_about_resource(runtime, guard, now)
        newcomers.note_creator(guard)
    events.resolve_ids(guard, live, guard.baseline.sections, now)
    newcomers.disown(guard, live, traits, partial(trusts, guard.baseline), now)
    newcomers.keep_creators_items(guard, traits)
    newcomers.note_doubts(guard, live, traits)


def admit(runtime: Runtime, guard: Guard, live: Live, drifts: Sequence[Drift], now: float) -> bool:
    """Adopts a newcomer if its time has come. True if it has joined nothing, and is to be let go."""
    arrival, status = guard.baseline.arrival, guard.status
    assert arrival
    if not arrival.scope:
        # It is looked for among the scopes once after each burst of calls on it. Each sweep looks too.
        quiet = max(newcomers.last_call(guard), arrival.read_at) + timers.QUIET / 2
        if status.adopt_at < quiet:
            runtime.queue.send([Locate(guard.resource)], quiet - now)
        status.adopt_at = quiet
        return now >= quiet + timers.SETTLED
    if now < arrival.read_at + timers.DELIVERY:  # The events of what the first read showed may still come.
        status.adopt_at = arrival.read_at + timers.DELIVERY
        return False
    creator = status.creator
    trusted = bool(creator and (trusts(guard.baseline, creator.caller) or is_eks(creator.caller)))
    status.adopt_at = max(newcomers.ready_at(guard, trusted), now + timers.DELIVERY / 2 if live.busy else 0)
    if now < status.adopt_at:
        return False
    if not runtime.scopes.get(arrival.scope):  # It was placed there while someone forgot that scope.
        return True
    if not _succeeds_deleted(runtime, guard, now) and newcomers.is_accounted_for(guard, drifts, trusted):
        _adopt(runtime, guard, live, drifts, trusted, now)
    return False


def _succeeds_deleted(runtime: Runtime, guard: Guard, now: float) -> bool:
    """What takes the name of a resource whose deletion was not trusted waits for `accept`."""
    status = guard.status
    deleted = (other.resource for other in _namesakes(runtime, guard) if other.status.missing_since)
    # Forgetting the deleted one vouches for nothing. It is let go with no mark if its deletion turns out to be trusted.
    status.succeeds = next(deleted, "") or (status.succeeds if _was_forgotten(runtime, status.succeeds) else "")
    if status.succeeds:
        remade = incidents.open_for_resource(guard, State.REMADE, now, None, now)
        remade.caller = status.creator.caller if status.creator else None
    elif reported := status.incident(State.REMADE):
        reported.move(State.RESOLVED, now, detail="Its predecessor was deleted by a caller that may do so.")
    return bool(status.succeeds)


def _was_forgotten(runtime: Runtime, resource: str) -> bool:
    return bool(resource) and runtime.scopes.was_forgotten(resource)


def _namesakes(runtime: Runtime, guard: Guard) -> list[Guard]:
    kind, baseline = kind_of(guard.resource), guard.baseline
    named = (other for name in baseline.names for other in runtime.store.starting_with(kind.prefix or "arn:", name))
    return [other for other in named if kind_of(other.resource) is kind and other.baseline.vpc == baseline.vpc]


def _adopt(runtime: Runtime, guard: Guard, live: Live, drifts: Sequence[Drift], trusted: bool, now: float) -> None:
    """An item that another baseline has stays drift. If a trusted caller moved it, it is then followed."""
    old, status = guard.baseline, guard.status
    assert old.arrival
    held = {drift.ref for drift in drifts if drift.exclusive}
    claimed = {
        ref
        for rival in rivals(runtime, guard, held)
        if not rival.status.missing_since
        for ref in held & rival.baseline.items.keys()
    }
    if not trusted and any(status.items[ref].trusted is None for ref in claimed):
        return
    items = edited(old.items, newcomers.first_items(guard, drifts, claimed, trusted))
    others = {ref: live.items[ref] for ref in live.others - items.keys() - {drift.ref for drift in drifts}}
    first = kind_of(guard.resource).adopt(replace(live, items=items | others))
    if not first.sections:  # A controller manages all that it has so far.
        return
    notes = {ref: note for ref, note in (old.notes | live.notes).items() if ref in first.items}
    policy = live.allowed(old.policy, runtime.settings.account)
    guard.baseline = replace(
        first, policy=policy, revision=old.revision + 1, notes=notes, vpc=old.vpc, names=live.names, born=old.born
    )
    for drift in drifts:
        if first.items.get(drift.ref) == drift.found == guard.wanted(drift.ref):
            transitions.settled(status, drift.ref)
    notice = incidents.open_for_resource(guard, State.ADOPTED, now, None, now)
    notice.caller = Caller(runtime.settings.role_arn)
    why = "made by a trusted caller" if trusted else "unchanged for an hour"
    notice.detail = f"New in {old.arrival.scope.replace('/', ' ')}, and {why}. Mode {policy.mode}."
    notice.detail += "" if policy == old.policy else f" Only its owner, account {live.owner}, can change it."
    status.adopt_at, status.creator = now + timers.SOON, None  # The next pass decides on what is left as drift.
