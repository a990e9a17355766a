"""Finding what is new in an adopted cluster or VPC. Each pass over a newcomer then sees whether it can be adopted."""

from contextlib import suppress

from msgspec.structs import replace

from undrift.aws.clients import is_transient
from undrift.controller.runtime import Runtime
from undrift.kinds.registry import all_kinds, kind_of
from undrift.log import log
from undrift.model.event import Effect
from undrift.model.resource import Arrival, Baseline, Policy, Refused
from undrift.model.scope import Newcomer, cluster_in
from undrift.model.status import Guard
from undrift.operations.commit import extend_pauses
from undrift.operations.discovery import discover, vpc_of_scope
from undrift.storage.queue import Recheck


def _record(resource: str, policy: Policy, scope: str = "") -> Guard:
    return Guard(Baseline(resource, tuple(kind_of(resource).section_names), {}, policy, arrival=Arrival(scope=scope)))


def watch(runtime: Runtime, made: Effect) -> list[str]:
    """Gives what a call has made a record, so that no later event about it is dropped. Returns its ids."""
    if not runtime.settings.guard_clusters and not runtime.scopes.names():
        return [] if made.among else [made.target]
    named = [r for kind in all_kinds() for r in kind.made_by(runtime.aws, made)] if made.among else [made.target]
    for resource in named:
        if not runtime.scopes.was_forgotten(resource):
            runtime.store.change(None, _record(resource, Policy()))
    return named


def locate(runtime: Runtime, resource: str) -> None:
    guard = runtime.store.get(resource)
    if not guard or not guard.baseline.arrival or guard.baseline.arrival.scope:
        return
    cluster, vpc = kind_of(resource).cluster_of(resource), guard.baseline.vpc
    for name in runtime.scopes.names():
        with suppress(Refused):  # Its cluster is gone.
            if cluster_in(name) == cluster or not vpc or vpc_of_scope(runtime.aws, name) == vpc:
                cover(runtime, name)


def cover(runtime: Runtime, name: str) -> None:
    """Notes a scope's newcomers and members. If nothing is new, nothing is written."""
    version = runtime.scopes.version(name)
    if version is None:
        return
    scope, now = version.scope, runtime.clock.now()
    try:
        found = set(discover(runtime.aws, name, scope.edition))
    except Exception as error:
        if not isinstance(error, Refused) and not is_transient(error):
            raise
        # A cluster may be made again under its name, and the next sweep asks again.
        log.info("Could not look for newcomers", extra={"scope": name, "reason": str(error)})
        return
    # One that has been let go is a stranger again, since a cluster or a role can be made again under its ARN.
    suspects = (found - set(scope.members)) | scope.waiting.keys() | {r for r in found if kind_of(r).reusable}
    records = runtime.store.several(suspects)
    guarded = {resource for resource, guard in records.items() if not guard.baseline.arrival}
    unknown = (suspects & found) - guarded
    forgotten = unknown & runtime.scopes.forgotten().keys() if unknown else set()
    waiting = {resource: scope.waiting.get(resource, Newcomer(now)) for resource in sorted(unknown - forgotten)}
    placed = [
        r
        for r in suspects - guarded
        if _place(runtime, r, records.get(r), name if r in waiting else "", name, scope.policy)
    ]
    if placed:
        extend_pauses(runtime, runtime.store.several(placed))
        runtime.queue.send(map(Recheck, sorted(placed)))

    members = {*scope.members, *guarded, *forgotten} - waiting.keys()
    if members != set(scope.members):  # A member that has left is kept only while it is guarded.
        members = (members & found) | runtime.store.several(members - found).keys()
    new = replace(scope, members=tuple(sorted(members)), waiting=waiting)
    if new != scope:
        runtime.scopes.replace(version, new)  # Unless someone has forgotten it or changed its policy.


def _place(runtime: Runtime, resource: str, record: Guard | None, scope: str, looking: str, policy: Policy) -> bool:
    """Puts a newcomer in the scope that is looking, or with an empty one takes it out. True if that changed it."""
    if record is None:
        return bool(scope) and runtime.store.change(None, _record(resource, policy, scope))
    old = record.baseline
    assert old.arrival
    if old.arrival.scope not in ("", looking) or (old.arrival.scope == scope and (not scope or old.policy == policy)):
        return False
    new = replace(old, policy=policy, revision=old.revision + 1, arrival=replace(old.arrival, scope=scope))
    return runtime.store.change(record, replace(record, baseline=new))
