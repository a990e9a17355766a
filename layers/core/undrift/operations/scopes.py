"""Keeping an adopted cluster or VPC covered as its resources come and go."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from msgspec import json
from msgspec.structs import replace

from undrift.aws.clients import Json, is_transient
from undrift.controller.compare import read_whole
from undrift.controller.runtime import Runtime
from undrift.kinds.eks import cluster
from undrift.kinds.registry import by_kind, kind_of
from undrift.log import log
from undrift.model.resource import Live, Mode, Policy, Refused
from undrift.model.status import Guard
from undrift.operations.baselines import adopt_as_read, with_policy
from undrift.operations.commit import Revision, commit
from undrift.operations.discovery import discover
from undrift.storage.scopes import SCOPES, Newcomer, Scope, all_scopes, cluster_in, cluster_scope, last_revisions
from undrift.storage.table import ConditionFailed, expressions, row, unpack

# A new resource is still being set up for a while. Adopted too soon, the rest of that would be drift.
SETTLED = 3600


class Release(NamedTuple):
    """What `forget` would stop guarding."""

    guards: dict[str, Guard]
    spared: dict[str, str]  # With the name of the other cluster that has it.
    scopes: list[str]


def remember(
    runtime: Runtime, scope: str, members: Collection[str], mode: Mode | None, trust: Sequence[str] | None
) -> None:
    """After an adoption. As for a resource, what is not given of the policy stays."""
    old = runtime.table.load(SCOPES, scope, Scope)
    known = old or Scope()
    waiting = {resource: newcomer for resource, newcomer in known.waiting.items() if resource not in members}
    new = Scope(with_policy(known.policy, mode, trust), tuple(sorted({*known.members, *members})), waiting)
    if new != old:
        runtime.table.save(SCOPES, scope, new)


def select(runtime: Runtime, scope: str | None) -> dict[str, Guard]:
    """The guarded resources that are in the scope, or once were. None selects all."""
    guards = runtime.store.guards()
    return guards if scope is None else _selected(runtime, scope, guards)


def _selected(runtime: Runtime, scope: str, guards: dict[str, Guard]) -> dict[str, Guard]:
    stored = all_scopes(runtime.table).get(scope)
    members = set(stored.members if stored else ())
    members |= {r for r, guard in guards.items() if scope in (guard.baseline.vpc or None, _scope_of(r))}
    try:
        members.update(discover(runtime.aws, scope))
    except Refused:
        if not stored and not members:
            raise
    return {resource: guard for resource, guard in guards.items() if resource in members}


def _scope_of(resource: str) -> str | None:
    """The cluster that an EKS ARN names: `…:cluster/NAME`, or `…:nodegroup/NAME/…`."""
    return cluster_scope(resource.split("/")[1]) if resource.split(":")[2:3] == ["eks"] else None


def release(runtime: Runtime, scope: str | None) -> Release:
    """Only reads. Then `drop` its scopes, and forget its guards."""
    guards, scopes = runtime.store.guards(), all_scopes(runtime.table)
    if scope is None:
        return Release(guards, {}, list(scopes))
    chosen = _selected(runtime, scope, guards)
    clusters = {cluster_scope(arn): arn for arn in by_kind(guards).get(cluster.KIND, ())}
    gone = {scope} | {name for name, arn in clusters.items() if arn in chosen}
    spared: dict[str, str] = {}
    for name, arn in clusters.items():
        # Clusters in two VPCs share nothing, and a deleted one needs nothing.
        if name not in gone and guards[arn].baseline.vpc in {guard.baseline.vpc for guard in chosen.values()}:
            shared = _selected(runtime, name, guards).keys() & chosen.keys()
            spared |= {} if guards[arn].memory.missing_since else dict.fromkeys(shared, cluster_in(name) or "")
    rest = {resource: guard for resource, guard in chosen.items() if resource not in spared}
    return Release(rest, spared, [name for name in scopes if name in gone])


def drop(runtime: Runtime, scopes: Iterable[str]) -> None:
    for scope in scopes:
        runtime.table.delete(SCOPES, scope)


def cover(runtime: Runtime, name: str) -> None:
    """Notes a scope's newcomers, and adopts those that have settled. If nothing is new, nothing is written."""
    item = runtime.table.get(SCOPES, name)
    if item is None:
        return
    scope = unpack(item["body"], Scope)
    try:
        found = set(discover(runtime.aws, name))
    except Exception as error:
        if not isinstance(error, Refused) and not is_transient(error):
            raise
        # A cluster may be made again under its name, and the next sweep asks again.
        log.info("Could not look for newcomers", extra={"scope": name, "reason": str(error)})
        return
    strangers = found - set(scope.members)
    if not strangers and not scope.waiting:
        return
    taken = runtime.store.guards(strangers).keys() | _forgotten(runtime, strangers)
    lives, now = _read(runtime, strangers - taken), runtime.clock.now()
    waiting = {}
    for resource, live in lives.items():
        if fingerprint := _fingerprint(live):
            earlier = scope.waiting.get(resource)
            waiting[resource] = (
                earlier if earlier and earlier.fingerprint == fingerprint else Newcomer(fingerprint, now)
            )
    settled = [lives[resource] for resource, newcomer in waiting.items() if now - newcomer.since >= SETTLED]
    revisions = _adoptions(runtime, settled, scope.policy, name)

    members = {*scope.members, *taken}
    if taken:  # A member that has left is kept only while it is guarded.
        members = (members & found) | runtime.store.guards(members - found).keys()
    new = replace(scope, members=tuple(sorted(members)), waiting=waiting)
    with suppress(ConditionFailed):  # Someone forgot the scope or changed its policy meanwhile.
        if new != scope or revisions:
            item = _replace(runtime, item, new)
        if revisions and _committed(runtime, revisions):
            adopted = {revision.resource for revision in revisions}
            waiting = {resource: newcomer for resource, newcomer in waiting.items() if resource not in adopted}
            _replace(runtime, item, replace(new, members=tuple(sorted(members | adopted)), waiting=waiting))


def _replace(runtime: Runtime, old: Json, scope: Scope) -> Json:
    new = row(SCOPES, old["sk"]["S"], scope)
    runtime.table.write("PutItem", Item=new, **expressions("", "body = :old", old=old["body"]))
    return new


def _forgotten(runtime: Runtime, resources: set[str]) -> set[str]:
    return resources & last_revisions(runtime.table).keys() if resources else set()


def _read(runtime: Runtime, resources: Collection[str]) -> dict[str, Live]:
    """A read that fails is halved, so that one broken newcomer stops no other."""
    try:
        return read_whole(runtime.aws, resources)
    except Exception as error:
        if len(resources) == 1 or is_transient(error):
            log.warning("Could not read a newcomer", exc_info=True, extra={"resource": min(resources)})
            return {}
    ordered, half = sorted(resources), len(resources) // 2
    return _read(runtime, ordered[:half]) | _read(runtime, ordered[half:])


def _fingerprint(live: Live) -> str:
    """Empty while it is changing, or has nothing to guard, as a controller's ALB before it gets a web ACL."""
    baseline = kind_of(live.resource).adopt(live)
    if live.busy or live.deleting or not baseline.sections:
        return ""
    return sha256(json.encode(baseline, order="sorted")).hexdigest()[:16]


def _adoptions(runtime: Runtime, lives: Sequence[Live], policy: Policy, scope: str) -> list[Revision]:
    revisions = []
    for live in lives:
        try:
            revisions += adopt_as_read(runtime, [live], policy)
        except Refused as refusal:  # Such as an ACL with a subnet that another baseline still claims.
            log.warning("Could not adopt a newcomer", extra={"resource": live.resource, "reason": str(refusal)})
    where = scope.replace("/", " ")
    return [
        replace(revision, detail=f"New in {where}, and unchanged for an hour. {revision.detail}")
        for revision in revisions
    ]


def _committed(runtime: Runtime, revisions: Sequence[Revision]) -> bool:
    try:
        commit(runtime, revisions, runtime.settings.role_arn)
    except Refused as refusal:  # Another scope or an operator adopted one first. The next sweep takes the rest.
        log.info("Newcomers were adopted meanwhile", extra={"reason": str(refusal)})
        return False
    return True
