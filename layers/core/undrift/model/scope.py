"""What `--vpc` or `--cluster` has adopted. A scope's name is a VPC's id, or `cluster/NAME`."""

from msgspec import Struct
from msgspec.structs import replace

from undrift.model.resource import Policy

CLUSTER = "cluster/"
MAX_EARLIER = 20
EVERYTHING = "*"  # What `pause --all` covers.


class Newcomer(Struct, frozen=True, omit_defaults=True):
    since: float
    fingerprint: str = ""  # Format 1 gave a newcomer no record of its own.


class Scope(Struct, frozen=True, omit_defaults=True):
    policy: Policy = Policy()  # For newcomers.
    # What has been found in it, and is guarded or forgotten. A member stays one if it drifts out or is deleted.
    members: tuple[str, ...] = ()
    waiting: dict[str, Newcomer] = {}
    edition: int = 1  # It covers the kinds of this edition, and of earlier ones.
    revision: int = 1  # Of its policy.
    earlier: dict[int, Policy] = {}  # The latest ones, by revision, so that `import` can merge.

    def under(self, policy: Policy) -> "Scope":
        if policy == self.policy:
            return self
        earlier = {n: old for n, old in self.earlier.items() if n > self.revision - MAX_EARLIER}
        return replace(self, policy=policy, revision=self.revision + 1, earlier=earlier | {self.revision: self.policy})


def cluster_scope(name: str) -> str:
    return CLUSTER + name


def cluster_in(scope: str) -> str | None:
    return scope.removeprefix(CLUSTER) if scope.startswith(CLUSTER) else None
