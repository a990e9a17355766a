"""What holds for EC2 as a whole."""

from ipaddress import IPv4Network, IPv6Network
from typing import Any

from undrift_sandbox.account import Account, Call, Refusal
from undrift_sandbox.gaps.table import EVERY, checks, follows, require

INVALID = "InvalidParameterValue"
PAGE_LIMITS = {
    "DescribeManagedPrefixLists": 100,
    "DescribeNetworkAcls": 1000,
    "DescribeRouteTables": 100,
    "DescribeSecurityGroupRules": 1000,
    "DescribeSecurityGroups": 1000,
    "DescribeSubnets": 1000,
    "DescribeTags": 1000,
    "DescribeVpcs": 1000,
}
PROTOCOL_NUMBERS = {"all": "-1", "icmp": "1", "tcp": "6", "udp": "17", "icmpv6": "58"}


@checks("ec2", EVERY)
def dry_runs_and_limits(_: Account, call: Call) -> None:
    params = call.params
    require(not params.get("DryRun"), "DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
    values = sum(len(each.get("Values", ())) for each in params.get("Filters", ()))
    require(values <= 200, "FilterLimitExceeded", "The maximum number of filter values is 200.")
    if "MaxResults" in params and (limit := PAGE_LIMITS.get(call.operation)):
        require(5 <= params["MaxResults"] <= limit, INVALID, f"MaxResults must be from 5 to {limit}.")
        by_id = any(name.endswith("Ids") for name in params)
        require(not by_id, "InvalidParameterCombination", "Ids cannot be used with the parameter maxResults.")


@checks("ec2", "DescribeNatGateways")
def match_every_gateway(_: Account, call: Call) -> None:
    """moto takes `*` literally in this call's filters."""
    if "Filter" in call.params:
        call.params["Filter"] = [each for each in call.params["Filter"] if "*" not in each["Values"]]


@follows("ec2", "DeleteSubnet")
def drop_associations(account: Account, call: Call) -> None:
    ec2, subnet = account.moto.ec2, call.params["SubnetId"]
    for acl in ec2.network_acls.values():
        acl._associations = {id: a for id, a in acl._associations.items() if a.subnet_id != subnet}
    for table in ec2.route_tables.values():
        table._associations = {id: other for id, other in table._associations.items() if other != subnet}


@checks("ec2", "DeleteVpc")
def keep_occupied(account: Account, call: Call) -> None:
    """moto looks only for subnets, route tables and VPN gateways."""
    ec2 = account.moto.ec2
    vpc = ec2.get_vpc(call.params["VpcId"])
    groups = [group for group in ec2.groups[vpc.id].values() if group.name != "default"]
    acls = [acl for acl in ec2.network_acls.values() if acl.vpc_id == vpc.id and not acl.default]
    gateways = [gateway for gateway in ec2.internet_gateways.values() if gateway.vpc is vpc]
    message = f"The vpc '{vpc.id}' has dependencies and cannot be deleted."
    require(not (groups or acls or gateways), "DependencyViolation", message)


@checks("ec2", "DeleteNetworkAcl")
def keep_default_acl(account: Account, call: Call) -> None:
    acl = account.moto.ec2.get_network_acl(call.params["NetworkAclId"])
    require(not acl.default, INVALID, f"cannot delete default network ACL {acl.id}")


@checks("ec2", "DeleteRouteTable")
def keep_main_table(account: Account, call: Call) -> None:
    table = account.moto.ec2.get_route_table(call.params["RouteTableId"])
    message = f"The routeTable '{table.id}' has dependencies and cannot be deleted."
    require(not table.main_association_id, "DependencyViolation", message)


@checks("ec2", "DeleteNatGateway")
def check_gateway(account: Account, call: Call) -> None:
    id = call.params["NatGatewayId"]
    require(id in account.moto.ec2.nat_gateways, "NatGatewayNotFound", f"The Nat Gateway {id} was not found")


@follows("ec2", "DeleteNatGateway")
def free_address(account: Account, call: Call) -> None:
    ec2 = account.moto.ec2
    (used,) = ec2.nat_gateways[call.params["NatGatewayId"]].address_set
    if ec2.enis.pop(used["networkInterfaceId"], None) and used.get("associationId"):
        ec2.disassociate_address(association_id=used["associationId"])


@follows("ec2", "DeleteVpc")
def drop_default_acl(account: Account, call: Call) -> None:
    ec2 = account.moto.ec2
    ec2.network_acls = {id: acl for id, acl in ec2.network_acls.items() if acl.vpc_id != call.params["VpcId"]}


def canonical_cidr(text: str, *, ipv6: bool) -> str:
    """EC2 clears host bits, and compresses IPv6."""
    try:
        require("/" in text, INVALID, f"CIDR block {text} is malformed")
        return str((IPv6Network if ipv6 else IPv4Network)(text, strict=False))
    except ValueError:
        raise Refusal(INVALID, f"CIDR block {text} is malformed") from None


def protocol_number(text: str) -> str:
    number = PROTOCOL_NUMBERS.get(text.lower(), text)
    require(number == "-1" or (number.isdecimal() and int(number) <= 255), INVALID, f"Unknown protocol {text}.")
    return number


def check_ports(low: Any, high: Any) -> None:
    require(None not in (low, high), INVALID, "TCP and UDP need both ends of a port range.")
    require(0 <= low <= high <= 65535, INVALID, f"Invalid TCP/UDP port range ({low}:{high})")
