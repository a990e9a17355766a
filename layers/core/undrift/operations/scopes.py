"""Which guarded resources a cluster or VPC stands for, and remembering or forgetting that it was adopted."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from undrift.controller.runtime import Runtime
from undrift.kinds.base import EDITION
from undrift.kinds.registry import kind_of
from undrift.model.resource import NEW_POLICY, Mode, Refused
from undrift.model.scope import EVERYTHING, Scope, cluster_in, cluster_scope
from undrift.model.status import Guard, Pause
from undrift.operations.discovery import discover
from undrift.operations.trust import with_policy


class Release(NamedTuple):
    """What `forget` would stop guarding."""

    guards: dict[str, Guard]
    spared: dict[str, str]  # With the name of the other cluster that has it.
    scopes: list[str]


def remember(
    runtime: Runtime,
    scope: str,
    members: Collection[str],
    mode: Mode | None,
    trust: Sequence[str] | None,
    extend: bool = False,
) -> None:
    """After an adoption. As for a resource, what is not given of the policy stays."""
    old = runtime.scopes.get(scope)
    known = old or Scope(with_policy(NEW_POLICY, mode, trust), edition=EDITION)
    waiting = {resource: newcomer for resource, newcomer in known.waiting.items() if resource not in members}
    edition = EDITION if extend else known.edition
    new = replace(known, members=tuple(sorted({*known.members, *members})), waiting=waiting, edition=edition)
    new = new.under(with_policy(known.policy, mode, trust))
    if new != old:
        runtime.scopes.put(scope, new)


def select(runtime: Runtime, scope: str | None, newcomers: bool = False) -> dict[str, Guard]:
    """The guarded resources that are in the scope, or once were. None selects all.

    A newcomer counts once there is something to say about it, or with `newcomers` from the start.
    """
    records = runtime.store.guards(newcomers=True)
    guards = {
        r: guard for r, guard in records.items() if newcomers or not guard.baseline.arrival or guard.status.incidents
    }
    return guards if scope is None else _selected(runtime, scope, guards)


def _selected(runtime: Runtime, scope: str, guards: dict[str, Guard]) -> dict[str, Guard]:
    stored = runtime.scopes.get(scope) if scope else None  # DynamoDB takes no empty key.
    members = {*stored.members, *stored.waiting} if stored else set()
    members |= {r for r, guard in guards.items() if scope in (guard.baseline.vpc or None, _scope_of(r))}
    try:
        members.update(discover(runtime.aws, scope))
    except Refused:
        if not stored and not members:
            raise
    return {resource: guard for resource, guard in guards.items() if resource in members}


def owed_pauses(runtime: Runtime, guards: dict[str, Guard] | None = None) -> list[tuple[Guard, Pause]]:
    """Those of these resources, or of all, whose cluster or VPC is paused for longer than they are."""
    running = runtime.pauses.running()
    owed: dict[str, tuple[Guard, Pause]] = {}
    if running and guards is None:
        guards = {r: guard for r, guard in runtime.store.guards(newcomers=True).items() if _is_member(guard)}
    for scope, pause in sorted(running.items(), key=lambda pair: pair[1].until):
        short = {resource: guard for resource, guard in (guards or {}).items() if _lacks(guard.pause, pause)}
        with suppress(Refused):  # The cluster or VPC no longer exists.
            members = short if scope == EVERYTHING or not short else _selected(runtime, scope, short)
            owed |= {resource: (guard, pause) for resource, guard in members.items()}
    return list(owed.values())


def _is_member(guard: Guard) -> bool:
    return guard.baseline.arrival is None or bool(guard.baseline.arrival.scope)


def _lacks(own: Pause | None, wide: Pause) -> bool:
    """A resource that was resumed alone, after the wider pause began, stays resumed."""
    return own is None or own.until < (wide.since if own.resumed else wide.until)


def _scope_of(resource: str) -> str | None:
    name = kind_of(resource).cluster_of(resource)
    return cluster_scope(name) if name else None


def release(runtime: Runtime, scope: str | None) -> Release:
    """Only reads. Then `drop` its scopes, and forget its guards."""
    guards = {r: guard for r, guard in runtime.store.guards(newcomers=True).items() if _is_member(guard)}
    scopes = runtime.scopes.names()
    if scope is None:
        return Release(guards, {}, list(scopes))
    chosen = _selected(runtime, scope, guards)
    clusters = {name: arn for arn in guards if (name := _scope_of(arn)) and arn.endswith(f":{name}")}
    gone = {scope} | {name for name, arn in clusters.items() if arn in chosen}
    spared: dict[str, str] = {}
    for name, arn in clusters.items():
        # Clusters in two VPCs share only what is in neither, such as a role. A deleted one needs nothing.
        if name not in gone and {guards[arn].baseline.vpc, ""} & {guard.baseline.vpc for guard in chosen.values()}:
            shared = _selected(runtime, name, guards).keys() & chosen.keys()
            spared |= {} if guards[arn].status.missing_since else dict.fromkeys(shared, cluster_in(name) or "")
    rest = {resource: guard for resource, guard in chosen.items() if resource not in spared}
    return Release(rest, spared, [name for name in scopes if name in gone])


def drop(runtime: Runtime, scopes: Iterable[str]) -> None:
    for scope in scopes:
        runtime.scopes.put(scope, None)
