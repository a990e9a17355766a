"""Adopted clusters and VPCs, and the resources that were forgotten on purpose.

A scope's name is a VPC's id, or `cluster/NAME`.
"""

from msgspec import Struct

from undrift.model.resource import Policy
from undrift.storage.table import Table

SCOPES = "scope"
FORGOTTEN = "forgotten"
CLUSTER = "cluster/"


class Newcomer(Struct, frozen=True):
    fingerprint: str  # Of the baseline that adopting it would store.
    since: float


class Scope(Struct, frozen=True, omit_defaults=True):
    policy: Policy = Policy()  # For newcomers.
    # What has been found in it, and is guarded or forgotten. A member stays one if it drifts out or is deleted.
    members: tuple[str, ...] = ()
    waiting: dict[str, Newcomer] = {}


def cluster_scope(name: str) -> str:
    """From a cluster's name or ARN."""
    return CLUSTER + (name.partition(f":{CLUSTER}")[2] or name)


def cluster_in(scope: str) -> str | None:
    return scope.removeprefix(CLUSTER) if scope.startswith(CLUSTER) else None


def all_scopes(table: Table) -> dict[str, Scope]:
    return table.bodies(SCOPES, Scope)


def last_revisions(table: Table) -> dict[str, int]:
    """Of the resources that were forgotten."""
    return table.bodies(FORGOTTEN, int)
