"""Security group rules. A rule is a direction, a service and one peer; its description is its value."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, partial
from ipaddress import ip_network
from typing import NamedTuple, Self

from undrift.aws.clients import Json
from undrift.kinds.base import Item
from undrift.kinds.values import fields_of, service_from
from undrift.model.packets import EVERYTHING, Box, Service, Traffic, canonical_cidr, common, minus
from undrift.model.resource import Refused

REFERENCE = re.compile(r"(sg|pl)-[0-9a-f]{8,17}")
DESCRIPTION = re.compile(r"[a-zA-Z0-9 ._\-:/()#,@\[\]+=&;{}!$*]{0,255}")
INTERNET = ("0.0.0.0/0", "::/0")


def canonical_peer(text: str) -> str:
    peer = text.strip().lower()
    if REFERENCE.fullmatch(peer):
        return peer
    if not re.fullmatch(r"[0-9a-f]*[.:][0-9a-f.:/]*", peer):
        raise Refused(f"peer {text!r} is not a CIDR, a security group id or a prefix list id")
    return canonical_cidr(peer)


class Rule(Item, frozen=True):
    protocol: str
    peer: str
    ports: str | None = None
    icmp_type: int | None = None
    icmp_code: int | None = None
    description: str = ""
    peer_account: str = ""

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        service, peer = Reach.parse(key)
        return cls(service.name, peer, *fields_of(service), value, note)

    def text(self) -> tuple[str, str]:
        if not DESCRIPTION.fullmatch(self.description):
            raise Refused("a description has at most 255 letters, digits, spaces and ._-:/()#,@[]+=&;{}!$*")
        if self.peer_account and not re.fullmatch(r"[0-9]{12}", self.peer_account):
            raise Refused(f"peer_account {self.peer_account!r} is not twelve digits")
        service = service_from(self.protocol, self.ports, self.icmp_type, self.icmp_code)
        return str(Reach(service, canonical_peer(self.peer))), self.description

    def note(self) -> str:
        return self.peer_account


class Reach(NamedTuple):
    """A rule's key: what it lets through."""

    service: Service
    peer: str

    @classmethod
    def parse(cls, key: str) -> "Reach":
        service, peer = key.split()
        return cls(Service.parse(service), peer)

    @property
    def is_cidr(self) -> bool:
        return "/" in self.peer

    @property
    def is_group(self) -> bool:
        return self.peer.startswith("sg-")

    @property
    def ipv6(self) -> bool:
        return ":" in self.peer

    @property
    def extent(self) -> Box:
        """All that it may let through."""
        return Box.of(self.peer, self.service) if self.is_cidr else _from_anywhere(*self.service.span)

    def __str__(self) -> str:
        return f"{self.service} {self.peer}"

    def request(self, description: str) -> Json:
        """As ModifySecurityGroupRules takes it: whole, since what is left out is reset."""
        rule = {name: value for name, value in self.permission("", "").items() if not isinstance(value, list)}
        by_cidr = "CidrIpv6" if self.ipv6 else "CidrIpv4"
        field = by_cidr if self.is_cidr else "ReferencedGroupId" if self.is_group else "PrefixListId"
        return {"FromPort": -1, "ToPort": -1} | rule | {field: self.peer, "Description": description}

    def permission(self, description: str, account: str) -> Json:
        permission: Json = {"IpProtocol": "-1" if self.service.protocol == -1 else self.service.name}
        if self.service.ports or self.service.is_icmp:
            permission |= {"FromPort": self.service.low, "ToPort": self.service.high}
        if self.is_cidr:
            field, name = ("Ipv6Ranges", "CidrIpv6") if self.ipv6 else ("IpRanges", "CidrIp")
        elif self.peer.startswith("pl-"):
            field, name = "PrefixListIds", "PrefixListId"
        else:
            field, name = "UserIdGroupPairs", "GroupId"
        peer = {name: self.peer, "Description": description, "UserId": account}
        return permission | {field: [{key: value for key, value in peer.items() if value}]}


class Listed(NamedTuple):
    """A rule as EC2 describes it."""

    key: str
    description: str
    account: str  # The owner of a peer group.


def from_permissions(permissions: Iterable[Json]) -> Iterator[Listed]:
    """From DescribeSecurityGroups, which nests many peers in one permission."""
    for permission in permissions:
        service = str(Service.of(permission["IpProtocol"], permission.get("FromPort"), permission.get("ToPort")))
        for field, name in (
            ("IpRanges", "CidrIp"),
            ("Ipv6Ranges", "CidrIpv6"),
            ("PrefixListIds", "PrefixListId"),
            ("UserIdGroupPairs", "GroupId"),
        ):
            for peer in permission.get(field, ()):
                key = f"{service} {canonical_peer(peer[name])}"
                yield Listed(key, peer.get("Description", ""), peer.get("UserId", ""))


def from_listing(rule: Json) -> Listed:
    """From DescribeSecurityGroupRules."""
    group = rule.get("ReferencedGroupInfo", {})
    peer = rule.get("CidrIpv4") or rule.get("CidrIpv6") or rule.get("PrefixListId") or group["GroupId"]
    service = Service.of(rule["IpProtocol"], rule.get("FromPort"), rule.get("ToPort"))
    return Listed(f"{service} {canonical_peer(peer)}", rule.get("Description", ""), group.get("UserId", ""))


def would_cut(removed: Iterable[Reach], needed: list[Reach], kept: list[Reach]) -> bool:
    return any(missed(removed, needed, kept))


def missed(removed: Iterable[Reach], needed: list[Reach], kept: list[Reach]) -> Iterator[Reach]:
    """The removed rules that share, with a needed one, traffic that no kept rule allows.

    The members of a group or prefix list are not read, so it may share addresses with any other peer.
    """
    needs = {need: need.extent for need in needed}
    gaps = cache(partial(_gaps, {rule: rule.extent for rule in kept}))
    for gone in removed:
        extent = gone.extent
        sharing = [need for need, box in needs.items() if extent.meets(box)]
        if not sharing or not gaps(gone):
            continue
        for need in sharing:
            ports = _from_anywhere(*extent.shared(needs[need])[2:])
            if _may_share(gone, need) and all(common(gaps(rule), [ports]) for rule in (gone, need)):
                yield gone
                break


def _may_share(one: Reach, other: Reach) -> bool:
    group, cidr = (other, one) if one.is_cidr else (one, other)
    if cidr.is_cidr and group.is_group:
        # A group matches its members' private addresses, never one public IPv4 host's.
        network = ip_network(cidr.peer)
        return network.version == 6 or network.prefixlen < 8 or not network.is_global
    return True


def _gaps(kept: dict[Reach, Box], rule: Reach) -> Traffic:
    """What the kept rules do not allow of a rule's traffic."""
    extent = rule.extent
    if rule.is_cidr:
        return minus([extent], (box for other, box in kept.items() if extent.meets(box) and other.is_cidr))
    covering = (other for other in kept if other.peer in (rule.peer, INTERNET[0]))
    return minus([extent], (_from_anywhere(*other.service.span) for other in covering))


def _from_anywhere(first_service: int, last_service: int) -> Box:
    return Box(EVERYTHING.first_address, EVERYTHING.last_address, first_service, last_service)
