"""Every change to a baseline but a follow: each is proposed here, and stored by `commit`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from undrift.controller.compare import Progress, compare, differences, no_progress, read_whole
from undrift.controller.follow import holders, rivals, will_guard
from undrift.controller.runtime import Runtime
from undrift.kinds.registry import by_kind, kind_of
from undrift.model import timers
from undrift.model.incident import Reason, State
from undrift.model.resource import (
    NEW_POLICY,
    Baseline,
    Drift,
    Edits,
    Items,
    Live,
    Mode,
    Policy,
    Refused,
    key_of,
    section_of,
)
from undrift.model.status import Guard, ResourceStatus
from undrift.operations.commit import Revision
from undrift.operations.trust import check_trust, with_policy
from undrift.policy.deletions import is_remade
from undrift.storage.resources import claims
from undrift.storage.table import pack

# With its status and open incidents, a baseline must fit one 400 KB table item.
MAX_ITEMS = 2500
MAX_PACKED_BYTES = 100_000


def adopt(
    runtime: Runtime,
    resources: Collection[str],
    mode: Mode | None = None,
    trust: Sequence[str] | None = None,
    progress: Progress = no_progress,
    inherited: Policy | None = None,
) -> list[Revision]:
    """The present state becomes the baseline, under the policy `inherited` from its cluster or VPC, if any.

    Of a guarded resource, only the policy changes. One that has nothing to guard yet is left out.
    """
    records = runtime.store.guards(resources, newcomers=True)
    guards = {resource: guard for resource, guard in records.items() if not guard.baseline.arrival}
    lives = read_existing(runtime, [resource for resource in resources if resource not in guards], progress)
    policy, now, forgotten = (
        with_policy(inherited or NEW_POLICY, mode, trust),
        runtime.clock.now(),
        runtime.scopes.forgotten(),
    )
    firsts = ((_as_read(runtime, live, policy), live) for live in lives.values())
    revisions = [
        _first(new, live, records.get(live.resource), State.ADOPTED, forgotten, now)
        for new, live in firsts
        if new.sections
    ]
    checked(runtime, revisions)
    account = runtime.settings.account
    wanted = {resource: with_policy(guard.baseline.policy, mode, trust) for resource, guard in guards.items()}
    writing = [guard for guard in guards.values() if wanted[guard.resource].mode is not Mode.ALERT]
    lives = {**lives, **_in_vpcs(runtime, writing)}
    for resource, guard in guards.items():
        allowed = lives[resource].allowed(wanted[resource], account) if resource in lives else wanted[resource]
        revisions += _revised(guard, replace(guard.baseline, policy=allowed), State.ADOPTED)
    for revision in revisions:
        if (live := lives.get(revision.resource)) and live.owner not in ("", account):
            revision.detail += f" Account {live.owner} owns it, and only its owner can change it."
    return revisions


def _in_vpcs(runtime: Runtime, guards: Iterable[Guard]) -> dict[str, Live]:
    """Enough of each to show its owner."""
    kinds = by_kind(guard.resource for guard in guards if guard.baseline.vpc and kind_of(guard.resource).prefix)
    return {r: live for kind, its in kinds.items() for r, live in kind.read(runtime.aws, its, ()).items()}


def _as_read(runtime: Runtime, live: Live, policy: Policy) -> Baseline:
    baseline, policy = kind_of(live.resource).adopt(live), live.allowed(policy, runtime.settings.account)
    return replace(
        baseline, policy=policy, notes={ref: note for ref, note in live.notes.items() if ref in baseline.items}
    )


def import_baselines(
    runtime: Runtime, baselines: Sequence[Baseline], progress: Progress = no_progress
) -> list[Revision]:
    """A baseline's `revision`, unless it is zero, must be the stored one. Those that say nothing new are left out."""
    records = runtime.store.guards([baseline.resource for baseline in baselines], newcomers=True)
    guards = {resource: guard for resource, guard in records.items() if not guard.baseline.arrival}
    news = []
    for baseline in baselines:
        stored = guards[baseline.resource].baseline if baseline.resource in guards else None
        elsewhere = is_from_elsewhere(baseline, guards.get(baseline.resource))
        if stored and _canonical(stored) == _canonical(baseline) and not elsewhere:  # That brings its revision.
            continue
        if stored and baseline.revision not in (0, stored.revision) and not elsewhere:
            raise Refused(
                f"revision {baseline.revision} is stale: the stored baseline is at {stored.revision}. Export it again",
                baseline.resource,
                "revision",
            )
        news.append((baseline, elsewhere))

    lives, revisions = read_existing(runtime, [baseline.resource for baseline, _ in news], progress), []
    now, forgotten = runtime.clock.now(), runtime.scopes.forgotten()
    for given, elsewhere in news:
        baseline = _canonical(given)
        live, guard = lives[baseline.resource], guards.get(baseline.resource)
        try:
            _check_form(baseline)
            kind_of(live.resource).validate(runtime.aws, live, baseline.items)
        except Refused as refusal:
            raise Refused(str(refusal), baseline.resource, refusal.ref) from None
        stamped = replace(baseline, imported_at=now, unapplied=_unapplied(baseline, guard, live))
        if guard:
            stamped = replace(stamped, vpc=live.vpc, names=live.names, born=live.born)
            (revision,) = _revised(guard, stamped, State.IMPORTED)
        else:
            revision = _first(stamped, live, records.get(live.resource), State.IMPORTED, forgotten, now)
        revisions.append(_carrying(revision, given, live, elsewhere))
    return checked(runtime, revisions)


def is_from_elsewhere(given: Baseline, guard: Guard | None) -> bool:
    """Whether it was exported before a time in which nothing guarded the resource, as by an earlier stack.

    `GuardClusters` may have adopted the resource before the import came.
    """
    if guard is None:
        return bool(given.revision)
    return bool(guard.baseline.enrolled_at) and given.revision > guard.baseline.revision


def _carrying(revision: Revision, given: Baseline, live: Live, elsewhere: bool) -> Revision:
    """With the file's holds. One from elsewhere keeps its revision, so that the same file can be imported again."""
    assert revision.new
    new, old, kind = revision.new.baseline, revision.old, kind_of(given.resource)
    held = (old.owed_holds if old else {}) | given.held
    # Two tables' revisions can have one number, so the file for a newly enrolled resource may be from elsewhere too.
    unsure = bool(given.revision and old and old.baseline.enrolled_at) and not elsewhere
    if elsewhere or unsure:
        # Nobody followed trusted callers meanwhile, so any difference may be a deploy's.
        drifts = differences(new, live, new.sections)
        enforced = (drift.ref for drift in drifts if drift.pinned or new.policy.mode is Mode.ENFORCE)
        held = dict.fromkeys(enforced, Reason.STALE) | held
    held = {ref: reason for ref, reason in held.items() if section_of(ref) in new.sections}
    kept_out = {*(ref for ref, why in held.items() if why is Reason.NEWCOMER), *(old.baseline.unvouched if old else ())}
    unlisted = (ref for ref in kept_out - new.items.keys() if section_of(ref) in new.sections)
    number = max(new.revision, given.revision if elsewhere else 0)
    new = replace(
        new,
        revision=number,
        earlier=() if unsure else new.earlier,  # What has the file's number here may not be what it was exported from.
        held=held,
        held_at=number if held else 0,
        unvouched=tuple(sorted(ref for ref in unlisted if kind.section(ref).listed_only)),
    )
    status = revision.new.status if old else replace(revision.new.status, revision=number)
    return replace(revision, new=replace(revision.new, baseline=new, status=status))


Taken = dict[str, tuple[Guard, dict[str, str | None], Items]]  # By resource: its record, its edits and their notes.


def accept(runtime: Runtime, guards: Iterable[Guard], progress: Progress = no_progress) -> list[Revision]:
    """A newcomer, or a resource that was made again, is adopted as it is."""
    afresh: dict[str, tuple[Guard | None, Policy]] = {}
    taken: Taken = {}
    let_go = []
    for guard, live, drifts in compare(runtime.aws, guards, progress):
        if live is None or guard.baseline.arrival:
            afresh[guard.resource] = guard, guard.baseline.policy
        elif edits := _accepted(guard, live, drifts, runtime.clock.now()):
            taken[guard.resource] = guard, dict(edits), live.notes
            lost = [d.ref for d in drifts if d.exclusive and d.found is None and d.ref in edits]
            let_go += [(guard, *held) for held in holders(runtime, live, lost).items()]
    # An exclusive item that one baseline lets go of enters that of the resource which holds it, even a newcomer's.
    owed = []
    for guard, ref, resource in let_go:
        if resource != guard.resource and not will_guard(runtime, resource, ref):
            continue
        owed.append((resource, ref))
        holder = runtime.store.get(resource)
        if not holder or holder.baseline.arrival:
            afresh.setdefault(resource, (holder, guard.baseline.policy))
        elif resource != guard.resource:
            taken.setdefault(resource, (holder, {}, {}))[1][ref] = guard.wanted(ref) or ""
    revisions = [*_taking(taken), *_afresh(runtime, afresh)]
    _check_handed_over(revisions, owed)
    return checked(runtime, [*revisions, *_yielding(runtime, revisions)])


def _taking(taken: Taken) -> list[Revision]:
    return [
        Revision(replace(old, fenced=True), replace(old, baseline=old.baseline.taking(edits, notes)), State.ACCEPTED)
        for old, edits, notes in taken.values()
        if edits
    ]


def _afresh(runtime: Runtime, records: Mapping[str, tuple[Guard | None, Policy]]) -> Iterator[Revision]:
    for resource, live in read_whole(runtime.aws, records).items():
        record, policy = records[resource]
        first = _as_read(runtime, live, policy)
        is_new = not record or record.baseline.arrival or is_remade(record, live)
        if is_new and first.sections and not live.deleting:
            yield _first(first, live, record, State.ACCEPTED, {}, runtime.clock.now())


def _yielding(runtime: Runtime, accepted: Sequence[Revision]) -> list[Revision]:
    """An exclusive item that one baseline accepts leaves the one that had it, unless it is pinned there."""
    revised = {revision.resource for revision in accepted}
    losses: Taken = {}
    for old, new in ((revision.old, revision.new) for revision in accepted if revision.new):
        had = claims(old.baseline) if old and not old.baseline.arrival else ()
        gained = set(claims(new.baseline)) - set(had)
        for rival in (rival for rival in rivals(runtime, new, gained) if rival.resource not in revised):
            lost = gained & rival.baseline.items.keys() - set(rival.baseline.pins)
            losses.setdefault(rival.resource, (rival, {}, {}))[1].update(dict.fromkeys(lost))
    return _taking(losses)


def _check_handed_over(revisions: Sequence[Revision], owed: Iterable[tuple[str, str]]) -> None:
    """Reads of two resources can be of different ages, and then neither shows the item that moved between them."""
    taken = {(r.resource, ref) for r in revisions if r.new for ref in claims(r.new.baseline)}
    for holder, ref in sorted(set(owed) - taken):
        raise Refused(f"AWS's replies do not yet agree on where {key_of(ref)} is; try again in half a minute", holder)


def _accepted(guard: Guard, live: Live, drifts: Sequence[Drift], now: float) -> Edits:
    """A value that undrift's own write is about to replace, or has just replaced, is not the resource's to keep."""
    status = guard.status
    writing = any(status.item(drift.ref).write for drift in drifts)
    if writing and (status.updates or live.busy or guard.lease_until > now):
        raise Refused(
            f"undrift is reverting {guard.resource} just now. When that has ended, `undo` it and then `accept`",
            guard.resource,
        )
    items = ((drift, status.item(drift.ref)) for drift in drifts)
    return {
        d.ref: d.found
        for d, item in items
        if item.attribution or item.hold or now >= item.repairs.finished_at + timers.SETTLE
    }


def forget(guards: Iterable[Guard]) -> list[Revision]:
    return [Revision(guard, None, State.FORGOTTEN) for guard in guards]


def read_existing(runtime: Runtime, resources: Collection[str], progress: Progress = no_progress) -> Mapping[str, Live]:
    settings = runtime.settings
    lives = read_whole(runtime.aws, resources, progress)
    for resource in resources:
        if resource not in lives:
            raise Refused(f"{resource} does not exist in account {settings.account}, {settings.region}", resource)
    return lives


def _canonical(baseline: Baseline) -> Baseline:
    """What a file can say of it, in one order."""
    policy = baseline.policy
    policy = Policy(policy.mode, *(tuple(sorted(set(part))) for part in (policy.trust, policy.keep, policy.ignore)))
    sections, pins = tuple(sorted(baseline.sections)), tuple(sorted(baseline.pins))
    return Baseline(baseline.resource, sections, baseline.items, policy, pins=pins, notes=baseline.notes)


def _unapplied(baseline: Baseline, guard: Guard | None, live: Live) -> dict[str, str | None]:
    """The drift that the import itself makes. Nobody changed these items, so no caller is to blame."""
    earlier = differences(guard.baseline, live, guard.baseline.sections) if guard else []
    drifted = {item.ref for item in earlier if not item.imported_at}
    return {d.ref: d.found for d in differences(baseline, live, baseline.sections) if d.ref not in drifted}


def _check_form(baseline: Baseline) -> None:
    for arn in baseline.policy.trust:
        check_trust(arn)
    for ref in baseline.pins:
        if baseline.policy.ignores(ref):
            raise Refused(f"{ref} is pinned, and also hidden by an ignore pattern", ref=ref)


def _first(
    baseline: Baseline, live: Live, record: Guard | None, state: State, forgotten: Mapping[str, int], now: float
) -> Revision:
    """Revisions go on from where they were when it was forgotten, so that a file exported then is stale.

    `record` is that of a newcomer, or of an earlier resource with the same id.
    """
    revision = max(forgotten.get(live.resource, 0), record.baseline.revision if record else 0) + 1
    baseline = replace(baseline, revision=revision, vpc=live.vpc, names=live.names, born=live.born)
    if record:
        return Revision(record, replace(record, baseline=baseline), state, _policy_text(baseline.policy))
    others = set(live.others - baseline.items.keys())
    status = ResourceStatus(
        baseline.revision, read_at=dict.fromkeys(baseline.sections, now), ids=live.ids, others=others
    )
    return Revision(None, Guard(baseline, status), state, _policy_text(baseline.policy))


def _revised(guard: Guard, baseline: Baseline, state: State) -> list[Revision]:
    if baseline == guard.baseline:
        return []
    new = replace(guard, baseline=baseline.succeeding(guard.baseline))
    return [Revision(guard, new, state, _policy_text(baseline.policy))]


def _policy_text(policy: Policy) -> str:
    parts = {"trusts": policy.trust, "keeps unlisted": policy.keep, "ignores": policy.ignore}
    return (
        "; ".join([f"Mode {policy.mode}", *(f"{verb} {', '.join(part)}" for verb, part in parts.items() if part)]) + "."
    )


def checked(runtime: Runtime, revisions: list[Revision]) -> list[Revision]:
    new = {revision.resource: revision.new.baseline for revision in revisions if revision.new}
    for resource, baseline in new.items():
        if len(baseline.items) > MAX_ITEMS or len(pack(baseline)["B"]) > MAX_PACKED_BYTES:
            limit = f"{MAX_ITEMS} items, or {MAX_PACKED_BYTES // 1000} KB compressed"
            raise Refused(f"the baseline of {resource} is above the limit of {limit}", resource)
    if claimants := {kind_of(resource) for resource, baseline in new.items() if claims(baseline)}:
        stored = {
            guard.resource: guard.baseline
            for kind in claimants
            for guard in runtime.store.starting_with(kind.prefix)
            if not guard.status.missing_since
        }
        owners: dict[tuple[str, str], str] = {}
        for resource, baseline in (stored | new).items():
            for ref in claims(baseline):
                other = owners.setdefault((kind_of(resource).name, ref), resource)
                if other != resource and (resource in new or other in new):
                    raise Refused(
                        f"{key_of(ref)} would be in both {other} and {resource}: change the two baselines together",
                        resource if resource in new else other,
                        ref,
                    )
    return revisions
