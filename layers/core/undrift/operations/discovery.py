"""What `--cluster`, `--vpc` and `--all` stand for, as AWS has it now."""

import re
from collections.abc import Iterable, Iterator

from undrift.aws.clients import Aws, Json
from undrift.impact.survey import KARPENTER, Survey, named_cluster, vpc_of
from undrift.kinds.autoscaling.scaling_group import scaling_groups
from undrift.kinds.ec2.base import Vpc
from undrift.kinds.ec2.group import CLASSIC_BALANCER
from undrift.kinds.elb import load_balancer
from undrift.kinds.elb.load_balancer import balancer_tags
from undrift.kinds.registry import all_kinds
from undrift.kinds.tags import controller_owned, tag_items
from undrift.model.resource import Items, Refused, within
from undrift.model.scope import cluster_in

# IAM actions, besides the kinds' own reads.
READS = ("eks:ListClusters", "eks:ListNodegroups", "ec2:DescribeInstances", "ec2:DescribeLaunchTemplateVersions")

# Tags whose value is a cluster's name.
NAMING_TAGS = (KARPENTER, "elbv2.k8s.aws/cluster", "eks:eks-cluster-name", "eks:cluster-name")


def discover(aws: Aws, scope: str | None) -> list[str]:
    """The resources of a cluster, of a VPC, or with None of the Region. Raises Refused if there is no such scope."""
    if scope is not None and (name := cluster_in(scope)) is not None:
        return sorted(set(_of_cluster(aws, named_cluster(aws, name))))
    if scope is not None and not (re.fullmatch(Vpc.pattern, scope) and Vpc().read(aws, [scope], ())):
        raise Refused(f"there is no VPC {scope!r} in this account and Region")
    found = {kind: list(kind.find(aws, scope)) for kind in all_kinds()}
    balancers = balancer_tags(aws, found.pop(load_balancer.KIND))
    return sorted({resource for resources in found.values() for resource in resources} | set(_guardable(balancers)))


def _guardable(balancers: dict[str, Items]) -> Iterator[str]:
    """Of a controller's load balancer only the web ACL is guarded, and only an ALB has one."""
    return (arn for arn, tags in balancers.items() if "/app/" in arn or not controller_owned(tags))


def _names(tags: Items, cluster: str) -> bool:
    return f"tags/kubernetes.io/cluster/{cluster}" in tags or any(tags.get(f"tags/{k}") == cluster for k in NAMING_TAGS)


def _tagged(listing: dict[str, Json], cluster: str) -> set[str]:
    return {resource for resource, found in listing.items() if _names(tag_items(found.get("Tags")), cluster)}


def _of_cluster(aws: Aws, cluster: Json) -> Iterator[str]:
    name, survey = cluster["name"], Survey(aws, vpc_of(cluster))
    yield from (cluster["arn"], survey.vpc)
    yield from (nodegroup["nodegroupArn"] for nodegroup in survey.nodegroups(name))
    layout = survey.cluster(cluster)
    subnets = _tagged(survey.subnets, name) | {place.subnet for place in layout.control_plane + layout.nodes}
    groups = _tagged(survey.groups, name) | {g for place in layout.control_plane + layout.nodes for g in place.groups}

    # EKS puts this tag on a managed nodegroup's group, and a self-managed node cannot join without it.
    for found in scaling_groups(aws, Filters=[{"Name": "tag-key", "Values": [f"kubernetes.io/cluster/{name}"]}]):
        if its := {subnet.strip() for subnet in found.get("VPCZoneIdentifier", "").split(",")} & survey.subnets.keys():
            yield found["AutoScalingGroupARN"]
            subnets |= its

    described = aws.pages("elbv2", "DescribeLoadBalancers", "LoadBalancers", PageSize=400)
    balancers = {found["LoadBalancerArn"]: found for found in described if found.get("VpcId") == survey.vpc}
    own = {arn: tags for arn, tags in balancer_tags(aws, list(balancers)).items() if _names(tags, name)}
    yield from _guardable(own)
    groups |= {group for arn in own for group in balancers[arn].get("SecurityGroups", ())}

    for group in groups & survey.groups.keys():
        found = survey.groups[group]
        if not controller_owned(tag_items(found.get("Tags"))) and not found["GroupName"].startswith(CLASSIC_BALANCER):
            yield group
    yield from _with_their_network(survey, subnets & survey.subnets.keys())


def _with_their_network(survey: Survey, subnets: set[str]) -> Iterable[str]:
    """The subnets, those of the NAT gateways that they leave by, and the ACLs and route tables of them all."""
    network = survey.plain
    tables = {network.table_of[subnet] for subnet in subnets} & network.items.keys()
    targets = {target for table in tables for target in within(network.items[table], "routes").values()}
    subnets = subnets | {nat.subnet for name, nat in survey.nats.items() if name in targets and nat.subnet}
    holders = (holder.get(subnet) for subnet in subnets for holder in (network.acl_of, network.table_of))
    return [*subnets, *filter(None, holders)]
