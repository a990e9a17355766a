"""The protections and headroom that a write would take away."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from undrift.aws.clients import Aws
from undrift.impact.changes import is_group
from undrift.impact.possible import after, may_expose
from undrift.kinds.controllers import KARPENTER
from undrift.kinds.ec2.vpc import SUBNET
from undrift.kinds.elb.load_balancer import SECURITY_GROUPS
from undrift.kinds.registry import kind_of
from undrift.kinds.tags import tag_items
from undrift.model.finding import Code, Culprit, Finding, FindingKind
from undrift.model.incident import Change
from undrift.model.resource import Items, Live, section_of

if TYPE_CHECKING:
    from undrift.impact.neighbourhood import Neighbourhood

Around = Callable[[], "Neighbourhood"]
Nodes = Callable[[str, str], list[Items]]  # By a filter and its value, the tags of the running instances.


def lost_protections(
    nodes: Nodes, around: Around, live: Live, changes: Sequence[Change], given: Sequence[Change]
) -> list[Finding]:
    """By making `changes`, once `given` are in place."""
    live = replace(live, items=after(live, given))
    risks = kind_of(live.resource).findings(changes, live, after(live, changes), FindingKind.RISK)
    return [*exposures(around, live, changes, given), *risks, *_undiscoverable(nodes, live, changes)]


def exposures(around: Around, live: Live, changes: Sequence[Change], given: Sequence[Change] = ()) -> list[Finding]:
    """Leaves out TCP 80 and 443, which are meant to be public."""
    found = list(kind_of(live.resource).findings(changes, live, {}, FindingKind.EXPOSURE))
    if joined := [c for c in changes if section_of(c.ref) == SECURITY_GROUPS.name and c.before is None]:
        return found + around().opened_by_groups(live, joined)
    adds_rule = is_group(live.resource) and any(c.before is None and c.ref.startswith("ingress/") for c in changes)
    if not adds_rule and not may_expose(live, changes):
        return found
    from undrift.impact.exposure import WEB, opened_by_rules  # Most repairs need not wait for this import.

    if adds_rule:
        return found + opened_by_rules(live.resource, changes, live.items, WEB)
    wired = [change for change in changes if not change.ref.startswith("tags/")]
    return found + around().exposures(live.resource, wired, given, WEB, widened=True)


def running_nodes(aws: Aws) -> Nodes:
    """Each is read once: a second reply could be staler than the first, and reverse its verdict."""

    @cache
    def read(by: str, value: str) -> list[Items]:
        found = (
            node
            for each in aws.describe("DescribeInstances", "Reservations", by, [value])
            for node in each["Instances"]
        )
        return [tag_items(node.get("Tags")) for node in found if node["State"]["Name"] in ("pending", "running")]

    return read


def _undiscoverable(running: Nodes, live: Live, changes: Sequence[Change]) -> Iterator[Finding]:
    """Karpenter replaces its nodes when their subnet or group no longer has its tag."""
    change = next((change for change in changes if change.ref == f"tags/{KARPENTER}" and change.before), None)
    by = "instance.group-id" if is_group(live.resource) else "subnet-id" if kind_of(live.resource) is SUBNET else ""
    if not change or not by:
        return
    cluster = str(change.before)
    if nodes := sum(_placed_by_tag(its, cluster) for its in running(by, live.resource)):
        items = (Culprit(live.resource, change.ref, change.after is None),)
        yield Finding(FindingKind.RISK, Code.UNDISCOVERABLE, items, cluster, str(nodes))


def _placed_by_tag(tags: dict[str, str], cluster: str) -> bool:
    """A managed nodegroup is told its subnets and groups."""
    ours = f"tags/kubernetes.io/cluster/{cluster}" in tags or tags.get("tags/eks:eks-cluster-name") == cluster
    return ours and "tags/eks:nodegroup-name" not in tags
