"""A subnet's attributes, which decide the addresses and names of what is launched in it."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import Fields, LoggedRequest
from undrift.kinds.autoscaling.scaling_group import scaling_groups, subnets_of
from undrift.kinds.base import Call, Hazard, Reading, Section, Shape, called, differing
from undrift.kinds.controllers import CLUSTER_KEYS, KARPENTER
from undrift.kinds.settings import Setting
from undrift.kinds.tags import tag_items
from undrift.kinds.values import one_of, switch
from undrift.model.event import Effect
from undrift.model.finding import FindingKind
from undrift.model.incident import Change
from undrift.model.plan import Plan, Step
from undrift.model.resource import Items, Live, key_of

PUBLIC = "attributes/map_public_ip_on_launch"
HOSTNAME = "attributes/private_dns_hostname_type_on_launch"
NAMING = "PrivateDnsNameOptionsOnLaunch"
# Each one's parameter, and where a described subnet has it.
FIELDS = {
    PUBLIC: ("MapPublicIpOnLaunch", ""),
    "attributes/assign_ipv6_address_on_creation": ("AssignIpv6AddressOnCreation", ""),
    "attributes/enable_dns64": ("EnableDns64", ""),
    HOSTNAME: ("PrivateDnsHostnameTypeOnLaunch", "HostnameType"),
    "attributes/enable_resource_name_dns_a_record_on_launch": (
        "EnableResourceNameDnsARecordOnLaunch",
        "EnableResourceNameDnsARecord",
    ),
    "attributes/enable_resource_name_dns_aaaa_record_on_launch": (
        "EnableResourceNameDnsAAAARecordOnLaunch",
        "EnableResourceNameDnsAAAARecord",
    ),
}


class SubnetAttribute(Setting, frozen=True):
    readers: ClassVar = {
        key_of(ref): one_of("ip-name", "resource-name") if ref == HOSTNAME else switch for ref in FIELDS
    }


def _parse(described: Json) -> Reading:
    subnet = Fields(described)
    found = {ref: subnet[NAMING][nested] if nested else subnet[name] for ref, (name, nested) in FIELDS.items()}
    return Reading({ref: field.text for ref, field in found.items() if field.text})


def _modified(request: LoggedRequest) -> Iterator[Effect]:
    given = {ref: request.params[name]["value"].text or request.params[name].text for ref, (name, _) in FIELDS.items()}
    yield Effect(request.params["subnetId"].text, {ref: value for ref, value in given.items() if value})


class Tenants(NamedTuple):
    nodes: bool = False  # A cluster launches nodes in it.
    public: bool = False  # Their way out is an internet gateway, which takes a public address.


def _of_a_cluster(tagged: Json) -> bool:
    return any(map(CLUSTER_KEYS.fullmatch, tag_items(tagged.get("Tags"))))


def _has_nodes(aws: Aws, live: Live) -> bool:
    if f"tags/{KARPENTER}" in live.items:
        return True
    if any(live.resource in subnets_of(group) and _of_a_cluster(group) for group in scaling_groups(aws)):
        return True
    reservations = aws.describe("DescribeInstances", "Reservations", "subnet-id", [live.resource])
    return any(_of_a_cluster(instance) for each in reservations for instance in each["Instances"])


def _is_public(aws: Aws, live: Live) -> bool:
    tables = aws.describe("DescribeRouteTables", "RouteTables", "vpc-id", [live.vpc])
    holders = {a.get("SubnetId") or bool(a.get("Main")): table for table in tables for a in table["Associations"]}
    routes = (holders.get(live.resource) or holders.get(True) or {}).get("Routes", ())
    return any(route.get("GatewayId", "").startswith("igw-") and "DestinationCidrBlock" in route for route in routes)


def _prepare(aws: Aws, live: Live, target: Items) -> Live:
    if not differing(live, target, "attributes") or not _has_nodes(aws, live):
        return live
    return Reading({}, details=(Tenants(True, _is_public(aws, live)),)).added_to(live)


def _plan(live: Live, target: Items) -> Plan:
    """EC2 takes one attribute a call."""
    chains = []
    for ref in differing(live, target, "attributes"):
        value = target[ref] if ref == HOSTNAME else {"Value": target[ref] == "true"}
        chains.append(
            [Step("ec2", "ModifySubnetAttribute", {"SubnetId": live.resource, FIELDS[ref][0]: value}, (ref,))]
        )
    return Plan(chains)


def _strands_nodes(change: Change, live: Live, target: Items) -> bool:
    tenants = live.detail(Tenants)
    return change.after in ("false", "resource-name") and (tenants.public if change.ref == PUBLIC else tenants.nodes)


def _exposes(change: Change, live: Live, target: Items) -> bool:
    """Nodes that cannot join without public addresses get them back."""
    return (change.ref, change.before, change.after) == (PUBLIC, "false", "true") and not live.detail(Tenants).public


ATTRIBUTES = Section(
    "attributes",
    SubnetAttribute,
    Shape.MAP,
    called("attribute"),
    terraform=("aws_subnet", "aws_default_subnet"),
    calls=(Call("ec2", "ModifySubnetAttribute", _modified),),
    parse=_parse,
    prepare=_prepare,
    plan=_plan,
    edition=2,
    reads=("autoscaling:DescribeAutoScalingGroups", "ec2:DescribeInstances", "ec2:DescribeRouteTables"),
    writes=("ec2:ModifySubnetAttribute",),
    listed_only=True,
    hazards=(
        Hazard(
            "nodes-stranded",
            FindingKind.DEPENDENCY,
            "The subnet's {key} {was} changed from what the nodes that are launched there may need to join.",
            _strands_nodes,
        ),
        Hazard(
            "public-addresses",
            FindingKind.EXPOSURE,
            "New instances in the subnet {were} given public addresses.",
            _exposes,
        ),
    ),
    consequences=(
        Hazard(
            "other-launches",
            FindingKind.RISK,
            "The subnet's {key} {was} set to {subject}. New nodes that rely on its old value cannot join.",
            lambda change, *rest: not _exposes(change, *rest) and (change.after or ""),
        ),
    ),
)
