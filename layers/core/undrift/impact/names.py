"""What people call resources, and the zones of subnets. A name is anyone's to write: it is for reading only."""

import re
from collections import defaultdict
from collections.abc import Iterable

from undrift.aws.clients import Aws
from undrift.kinds.registry import find_kind
from undrift.kinds.tags import tag_items
from undrift.model.incident import Names
from undrift.model.resource import Baseline

NAME = "tags/Name"
# By an id's prefix: the noun of its Describe call, its id's field and the filter that selects by it.
LISTINGS = {
    "acl": ("NetworkAcl", "NetworkAclId", "network-acl-id"),
    "nat": ("NatGateway", "NatGatewayId", "nat-gateway-id"),
    "pl": ("ManagedPrefixList", "PrefixListId", "prefix-list-id"),
    "rtb": ("RouteTable", "RouteTableId", "route-table-id"),
    "sg": ("SecurityGroup", "GroupId", "group-id"),
    "subnet": ("Subnet", "SubnetId", "subnet-id"),
    "vpc": ("Vpc", "VpcId", "vpc-id"),
    "vpce": ("VpcEndpoint", "VpcEndpointId", "vpc-endpoint-id"),
}
OWN_NAMES = {"pl": "PrefixListName", "sg": "GroupName", "vpce": "ServiceName"}
EC2_ID = re.compile(r"(?<![\w-])[a-z]+-[0-9a-f]{8}(?:[0-9a-f]{9})?(?![\w-])", re.ASCII)


def label_of(resource: str) -> str:
    """The names in an ARN, as in `demo/workers`. Any other id is its own label."""
    kind, path = find_kind(resource), resource.split("/")
    return kind.label.format(id=resource, path=path, name=path[-1]) if kind else resource


def baseline_name(baseline: Baseline) -> str:
    """Empty for an EC2 resource whose baseline has no name."""
    label = label_of(baseline.resource)
    return baseline.items.get(NAME, "") if label == baseline.resource else label


def has_own_name(resource: str) -> bool:
    """Whether it has one even with no tag."""
    return resource.partition("-")[0] in OWN_NAMES


def ids_in(texts: Iterable[str | None]) -> set[str]:
    return {found for text in texts for found in EC2_ID.findall(text or "")}


def read_names(aws: Aws, ids: Iterable[str]) -> Names:
    """One call for each type. An id that is not found, as in another account, has no name."""
    wanted, names = defaultdict(list), Names({}, {})
    for id in sorted(ids):
        wanted[id.partition("-")[0]].append(id)
    for prefix in sorted(wanted.keys() & LISTINGS.keys()):
        noun, field, by = LISTINGS[prefix]
        for found in aws.describe(f"Describe{noun}s", f"{noun}s".removeprefix("Managed"), by, wanted[prefix]):
            if name := tag_items(found.get("Tags")).get(NAME) or found.get(OWN_NAMES.get(prefix, "")):
                names.called[found[field]] = name
            if prefix == "subnet" and found.get("AvailabilityZone"):
                names.zones[found[field]] = found["AvailabilityZone"]
    return names
