"""What a baseline file must carry, so that another table can go on where this one stops."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from undrift.controller.runtime import Runtime
from undrift.model.incident import Reason
from undrift.model.resource import Baseline
from undrift.model.scope import Scope
from undrift.model.status import Guard


class Coverage(NamedTuple):
    scopes: dict[str, Scope]
    forgotten: list[str]


def with_holds(guard: Guard, now: float) -> Baseline:
    """Drift in a running pause is held only at its end, which another table would never see."""
    drifting = {ref: item for ref, item in guard.status.items.items() if item.drifting}
    paused = dict.fromkeys(drifting if guard.paused(now) else (), Reason.PAUSE)
    held = {ref: item.hold.reason for ref, item in drifting.items() if item.hold}
    unvouched = dict.fromkeys(guard.baseline.unvouched, Reason.NEWCOMER)
    return replace(guard.baseline, held=paused | guard.owed_holds | held | unvouched)


def coverage(runtime: Runtime, scope: str | None, guarded: Collection[str]) -> Coverage:
    """Of a cluster or VPC with these guarded resources, or of everything."""
    scopes, forgotten = runtime.scopes.all(), set(runtime.scopes.forgotten())
    if scope is not None:
        scopes = {name: its for name, its in scopes.items() if name == scope or _has_cluster(name, guarded)}
        forgotten &= {member for its in scopes.values() for member in its.members}
    return Coverage(scopes, sorted(forgotten - runtime.store.guards(forgotten).keys()))


def _has_cluster(scope: str, resources: Collection[str]) -> bool:
    return any(resource.endswith(f":{scope}") for resource in resources)
