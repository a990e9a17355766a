"""Every change to a baseline but a follow: each is proposed here, and stored by `commit`."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from undrift.controller.compare import Progress, compare, differences, no_progress, read_whole
from undrift.controller.runtime import Runtime
from undrift.kinds.registry import kind_of
from undrift.model.incident import State
from undrift.model.resource import NEW_POLICY, Baseline, Live, Mode, Policy, Refused, key_of
from undrift.model.status import Guard, ResourceStatus
from undrift.operations.commit import Revision
from undrift.operations.trust import check_trust, with_policy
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
    guards = runtime.store.guards(resources)
    lives = read_existing(runtime, [resource for resource in resources if resource not in guards], progress)
    revisions = adopt_as_read(runtime, lives.values(), with_policy(inherited or NEW_POLICY, mode, trust))
    for guard in guards.values():
        revisions += _revised(
            guard, replace(guard.baseline, policy=with_policy(guard.baseline.policy, mode, trust)), State.ADOPTED
        )
    return revisions


def adopt_as_read(runtime: Runtime, lives: Iterable[Live], policy: Policy) -> list[Revision]:
    now, forgotten = runtime.clock.now(), runtime.scopes.forgotten()
    revisions = []
    for live in lives:
        baseline = kind_of(live.resource).adopt(live)
        notes = {ref: note for ref, note in live.notes.items() if ref in baseline.items}
        if baseline.sections:
            revisions.append(_first(replace(baseline, policy=policy, notes=notes), live, State.ADOPTED, forgotten, now))
    return _checked(runtime, revisions)


def import_baselines(
    runtime: Runtime, baselines: Sequence[Baseline], progress: Progress = no_progress
) -> list[Revision]:
    """A baseline's `revision`, unless it is zero, must be the stored one. Those that say nothing new are left out."""
    guards = runtime.store.guards([baseline.resource for baseline in baselines])
    news = []
    for baseline in baselines:
        stored = guards[baseline.resource].baseline if baseline.resource in guards else None
        if stored and _canonical(stored) == _canonical(baseline):
            continue
        if stored and baseline.revision not in (0, stored.revision):
            raise Refused(
                f"revision {baseline.revision} is stale: the stored baseline is at {stored.revision}. Export it again",
                baseline.resource,
                "revision",
            )
        news.append(_canonical(baseline))

    lives, revisions = read_existing(runtime, [baseline.resource for baseline in news], progress), []
    now, forgotten = runtime.clock.now(), runtime.scopes.forgotten()
    for baseline in news:
        live, guard = lives[baseline.resource], guards.get(baseline.resource)
        try:
            _check_form(baseline)
            kind_of(live.resource).validate(runtime.aws, live, baseline.items)
        except Refused as refusal:
            raise Refused(str(refusal), baseline.resource, refusal.ref) from None
        stamped = replace(baseline, imported_at=now, unapplied=_unapplied(baseline, guard, live))
        if guard:
            revisions += _revised(guard, replace(stamped, vpc=live.vpc, names=live.names), State.IMPORTED)
        else:
            revisions.append(_first(stamped, live, State.IMPORTED, forgotten, now))
    return _checked(runtime, revisions)


def accept(runtime: Runtime, guards: Iterable[Guard], progress: Progress = no_progress) -> list[Revision]:
    revisions = []
    for guard, live, drift in compare(runtime.aws, guards, progress):
        if live and drift:
            baseline = guard.baseline.taking({item.ref: item.found for item in drift}, live.notes)
            revisions.append(Revision(guard, replace(guard, baseline=baseline), State.ACCEPTED))
    return _checked(runtime, revisions)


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


def _first(baseline: Baseline, live: Live, state: State, forgotten: Mapping[str, int], now: float) -> Revision:
    """Revisions go on from where they were when it was forgotten, so that a file exported then is stale."""
    baseline = replace(baseline, revision=forgotten.get(live.resource, 0) + 1, vpc=live.vpc, names=live.names)
    others = set(live.others - baseline.items.keys())
    status = ResourceStatus(
        baseline.revision, read_at=dict.fromkeys(baseline.sections, now), ids=live.ids, others=others
    )
    return Revision(None, Guard(baseline, status), state, _policy_text(baseline.policy))


def _revised(guard: Guard, baseline: Baseline, state: State) -> list[Revision]:
    if baseline == guard.baseline:
        return []
    new = replace(guard, baseline=replace(baseline, revision=guard.baseline.revision + 1))
    return [Revision(guard, new, state, _policy_text(baseline.policy))]


def _policy_text(policy: Policy) -> str:
    parts = {"trusts": policy.trust, "keeps unlisted": policy.keep, "ignores": policy.ignore}
    return (
        "; ".join([f"Mode {policy.mode}", *(f"{verb} {', '.join(part)}" for verb, part in parts.items() if part)]) + "."
    )


def _checked(runtime: Runtime, revisions: list[Revision]) -> list[Revision]:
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
