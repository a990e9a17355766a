"""Any number of generated EC2 resources, and the Describe replies for them. moto's filters are quadratic."""

import re
from collections import defaultdict
from functools import cache
from typing import Any
from urllib.parse import urlencode

from moto.core.utils import get_service_model

from bench.wire import Answer, Request
from undrift.aws.clients import Json
from undrift_sandbox.callers import ACCOUNT
from undrift_sandbox.clients import Reply

FLEET = "-f1ee7"  # In every id.
A_VPC = 100  # Resources in each, itself included.
MIX = ("sg", "subnet", "sg", "acl", "sg", "rtb", "sg", "subnet", "sg", "rtb")
NOUNS = {"vpc": "Vpc", "subnet": "Subnet", "sg": "SecurityGroup", "acl": "NetworkAcl", "rtb": "RouteTable"}


def _id(prefix: str, n: int) -> str:
    return f"{prefix}{FLEET}{n:012x}"


def _cidr(n: int, k: int) -> str:
    """Half are shared across the fleet, and half are one resource's own."""
    return f"172.16.{k}.0/24" if k % 2 else f"10.{n // 256}.{n % 256}.{k * 16}/28"


def _rules(n: int) -> list[Json]:
    ports = (22, 80, 443, 5432, 6379, 8080, 9090, 10250)
    rules = [
        {"IsEgress": False, "IpProtocol": "tcp", "FromPort": port, "ToPort": port, "CidrIpv4": _cidr(n, k)}
        for k, port in enumerate(ports)
    ]
    rules.append({"IsEgress": True, "IpProtocol": "-1", "CidrIpv4": "0.0.0.0/0"})
    owned = {"GroupId": _id("sg", n), "GroupOwnerId": ACCOUNT, "Description": f"For service {n}"}
    return [rule | owned | {"SecurityGroupRuleId": _id("sgr", n * 16 + k)} for k, rule in enumerate(rules)]


def _group(n: int) -> Json:
    nested: list[Json] = [
        rule | {"IpRanges": [{"CidrIp": rule["CidrIpv4"], "Description": rule["Description"]}]}
        | {"UserIdGroupPairs": [], "Ipv6Ranges": [], "PrefixListIds": []}
        for rule in _rules(n)
    ]  # fmt: skip
    named = {"GroupId": _id("sg", n), "GroupName": f"service-{n}", "Description": f"Service {n}"}
    return named | {"IpPermissions": nested[:-1], "IpPermissionsEgress": nested[-1:]}


def _acl(n: int) -> Json:
    allow = {"RuleAction": "allow", "Protocol": "6", "PortRange": {"From": 1024, "To": 65535}}
    entries = [allow | {"RuleNumber": 100 + 10 * k, "CidrBlock": _cidr(n, k)} for k in range(5)]
    entries.append({"RuleNumber": 32767, "RuleAction": "deny", "Protocol": "-1", "CidrBlock": "0.0.0.0/0"})
    return {
        "Entries": [entry | {"Egress": egress} for egress in (True, False) for entry in entries],
        "Associations": [{"NetworkAclAssociationId": _id("aclassoc", n), "SubnetId": _id("subnet", n - 2)}],
        "IsDefault": False,
    }


def _table(n: int) -> Json:
    routes = [{"DestinationCidrBlock": _cidr(n, k), "TransitGatewayId": _id("tgw", 0)} for k in range(5)]
    local = {"DestinationCidrBlock": "192.168.0.0/16", "GatewayId": "local", "Origin": "CreateRouteTable"}
    association = {
        "RouteTableAssociationId": _id("rtbassoc", n),
        "SubnetId": _id("subnet", n - (4 if n % 10 == 5 else 2)),
    }
    return {
        "Routes": [{"Origin": "CreateRoute", "State": "active"} | route for route in (local, *routes)],
        "Associations": [association | {"Main": False, "AssociationState": {"State": "associated"}}],
    }


def _subnet(n: int) -> Json:
    return {
        "CidrBlock": f"192.168.{n % A_VPC}.0/24",
        "AvailabilityZone": "us-east-1a",
        "AvailableIpAddressCount": 251,
        "State": "available",
    }


def _vpc(n: int) -> Json:
    block = {"CidrBlock": "192.168.0.0/16"}
    return block | {"CidrBlockAssociationSet": [block | {"CidrBlockState": {"State": "associated"}}]}


def _described(prefix: str, n: int) -> Json:
    tags = {"Name": f"{prefix}-{n}", "team": f"team-{n % 7}", "environment": "production", "cost-centre": str(n % 50)}
    return {"sg": _group, "acl": _acl, "rtb": _table, "subnet": _subnet, "vpc": _vpc}[prefix](n) | {
        f"{NOUNS[prefix]}Id": _id(prefix, n),
        "VpcId": _id("vpc", n - n % A_VPC),
        "OwnerId": ACCOUNT,
        "Tags": [{"Key": key, "Value": value} for key, value in tags.items()],
    }


def _xml(shape: Any, value: Any) -> str:
    if shape.type_name == "list":
        return "".join(f"<item>{_xml(shape.member, each)}</item>" for each in value)
    if shape.type_name != "structure":
        return str(value).lower() if shape.type_name == "boolean" else str(value)
    members = ((member.serialization["name"], member, name) for name, member in shape.members.items() if name in value)
    return "".join(f"<{tag}>{_xml(member, value[name])}</{tag}>" for tag, member, name in members)


@cache
def _listing(noun: str) -> Any:
    return get_service_model("ec2").operation_model(f"Describe{noun}s").output_shape.members[f"{noun}s"]


class Fleet:
    """Groups of 9 rules, ACLs of 10 entries, tables of 5 routes, subnets and VPCs, each with 4 tags."""

    def __init__(self, size: int) -> None:
        self.ids: list[str] = []
        self._found: dict[tuple[str, str], list[str]] = defaultdict(list)  # By operation and filter value.
        for n in range(size):
            prefix = MIX[n % len(MIX)] if n % A_VPC else "vpc"
            self.ids.append(resource := _id(prefix, n))
            self._list(NOUNS[prefix], _described(prefix, n), {resource, _id("vpc", n - n % A_VPC), "*"})
            for rule in _rules(n) if prefix == "sg" else ():
                self._list("SecurityGroupRule", rule, {resource})

    def _list(self, noun: str, described: Json, values: set[str]) -> None:
        item = _xml(_listing(noun), [described])
        for value in values:
            self._found[f"Describe{noun}s", value].append(item)

    def answer(self, request: Request, sandbox: Answer) -> Reply:
        """The sandbox is asked only about what is not the fleet's, and its items join the first page."""
        form, operation = request.form, request.operation
        values = [form.pop(name) for name in list(form) if name.startswith("Filter.1.Value.")]
        if not (items := [item for value in values for item in self._found.get((operation, value), ())]):
            return sandbox(request)
        start = int(form.get("NextToken", 0))
        end = start + int(form.get("MaxResults", len(items)))
        page = "".join(items[start:end])
        tag = _listing(operation.removeprefix("Describe").removesuffix("s")).serialization["name"]
        if not start and (others := [value for value in values if FLEET not in value]):
            form |= {f"Filter.1.Value.{n}": value for n, value in enumerate(others, 1)}
            _, _, reply = sandbox(request._replace(body=urlencode(form).encode()))
            page += "".join(re.findall(f"<{tag}>(.*)</{tag}>", reply.decode(), re.DOTALL))
        token = f"<nextToken>{end}</nextToken>" if end < len(items) else ""
        root = f'{operation}Response xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"'
        return 200, {}, f"<{root}><{tag}>{page}</{tag}>{token}</{operation}Response>".encode()
