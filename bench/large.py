"""Repairs of one large resource: a single rogue item, and then every item replaced."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.edits import Edit
from bench.processes import Function, require
from bench.report import Table
from bench.rig import Rig
from bench.scale import repaired
from undrift.aws.clients import Json


class Large(NamedTuple):
    """How to make one, to give it these items, and to take them away."""

    name: str
    sizes: tuple[int, ...]
    create: Callable[[Rig], str]
    fill: Callable[[Rig, str, range], None]
    empty: Callable[[Rig, str, range], None]


def _cidr(n: int) -> str:
    return f"172.{16 + n // 256}.{n % 256}.0/24"


def _permissions(numbers: range) -> list[Json]:
    ports = ((n, 1000 + n % 50) for n in numbers)
    return [{"IpProtocol": "tcp", "FromPort": p, "ToPort": p, "IpRanges": [{"CidrIp": _cidr(n)}]} for n, p in ports]


def _new_group(rig: Rig) -> str:
    name = f"large-{len(rig.calls)}"
    return str(
        rig.client("ec2").create_security_group(GroupName=name, Description=name, VpcId=rig.estate.vpc)["GroupId"]
    )


def _authorize(rig: Rig, group: str, numbers: range) -> None:
    rig.client("ec2").authorize_security_group_ingress(GroupId=group, IpPermissions=_permissions(numbers))


def _revoke(rig: Rig, group: str, numbers: range) -> None:
    rig.client("ec2").revoke_security_group_ingress(GroupId=group, IpPermissions=_permissions(numbers))


def _new_table(rig: Rig) -> str:
    return str(rig.client("ec2").create_route_table(VpcId=rig.estate.vpc)["RouteTable"]["RouteTableId"])


def _route(rig: Rig, table: str, numbers: range) -> None:
    for n in numbers:
        target = {"GatewayId": rig.estate.internet_gateway}
        rig.client("ec2").create_route(RouteTableId=table, DestinationCidrBlock=_cidr(n), **target)


def _unroute(rig: Rig, table: str, numbers: range) -> None:
    for n in numbers:
        rig.client("ec2").delete_route(RouteTableId=table, DestinationCidrBlock=_cidr(n))


def _new_acl(rig: Rig) -> str:
    return str(rig.client("ec2").create_network_acl(VpcId=rig.estate.vpc)["NetworkAcl"]["NetworkAclId"])


def _enter(rig: Rig, acl: str, numbers: range) -> None:
    """Entries that overlap, with a deny among every three: the order of the writes matters."""
    for place, n in enumerate(numbers):
        rig.client("ec2").create_network_acl_entry(
            NetworkAclId=acl,
            Egress=False,
            RuleNumber=10 + 10 * place if len(numbers) > 1 else 5,
            RuleAction="allow" if n % 3 else "deny",
            Protocol="6",
            PortRange={"From": 100 * (n * 7 % 40), "To": 100 * (n * 7 % 40) + 1500},
            CidrBlock=f"10.{n * 5 % 16}.0.0/{12 + n % 5}",
        )


def _unenter(rig: Rig, acl: str, numbers: range) -> None:
    for place in range(len(numbers)):
        rig.client("ec2").delete_network_acl_entry(NetworkAclId=acl, Egress=False, RuleNumber=10 + 10 * place)


KINDS = (
    Large("group rules", (10, 100, 1000), _new_group, _authorize, _revoke),
    Large("routes", (5, 50, 500), _new_table, _route, _unroute),
    Large("ACL entries", (10, 20, 39), _new_acl, _enter, _unenter),
)


def _row(rig: Rig, function: Function, kind: Large, size: int) -> list[str]:
    resource = kind.create(rig)
    kind.fill(rig, resource, range(size))
    rig.adopt([resource])
    one, other = (
        Edit(kind.name, resource, partial(kind.fill, rig, resource, range(n, n + 1))) for n in (size, size + 1)
    )
    repaired(rig, function, one)
    single = repaired(rig, function, other)
    kind.empty(rig, resource, range(size))
    kind.fill(rig, resource, range(size + 2, 2 * size + 2))
    check, fix = rig.undrift("check", resource, status=1), rig.undrift("fix", resource, "--yes")
    require("No drift" in rig.undrift("check", resource).output, f"{size} {kind.name} were not restored")
    return [f"{size:,} {kind.name}", single, f"{check.cpu:.2f} s", f"{fix.cpu:.2f} s"]


def measure(scratch: Path) -> Iterator[Table]:
    with Rig() as rig, Function(rig.built) as function:
        rig.account.group_quota, rig.account.acl_quota = 2000, 80
        rows = [_row(rig, function, kind, size) for kind in KINDS for size in kind.sizes]
    yield Table("One large resource: CPU", ("Size", "Repair of one item", "`check`, all replaced", "`fix`"), rows)
