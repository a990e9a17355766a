"""One VPC at one moment: where a cluster's parts are, and the items that decide what reaches them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from undrift.kinds.ec2 import acl
from undrift.kinds.registry import kind_of
from undrift.model.incident import Change
from undrift.model.packets import EVERYTHING, IPV6_START, Box, Span, Traffic, addresses, minus
from undrift.model.resource import Items, edited, key_of, section_of

Changes = Mapping[str, Sequence[Change]]  # By resource.

INTERNET = "the internet"
LOCAL = "local"
GATEWAY_ENDPOINT = "a gateway endpoint"

NOT_PUBLIC = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
    *("192.0.0.0/24", "192.0.2.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24"),
    *("224.0.0.0/3", "2001:db8::/32"),
)


def boxes(spans: Iterable[Span], services: Span = EVERYTHING[2:]) -> Traffic:
    return [Box(*span, *services) for span in spans]


def spans_of(traffic: Traffic) -> tuple[Span, ...]:
    return tuple(sorted({box[:2] for box in traffic}))


def is_ipv6(span: Span) -> bool:
    return span[0] >= IPV6_START


def internet(ipv6: bool, without: Iterable[str] = ()) -> tuple[Span, ...]:
    """Every address that a host on the internet can have."""
    holes = boxes(map(addresses, (*NOT_PUBLIC, *without)))
    return spans_of(minus(boxes([addresses("2000::/3" if ipv6 else "0.0.0.0/0")]), holes))


class Place(NamedTuple):
    """Interfaces that are alike to the network."""

    subnet: str
    groups: tuple[str, ...]
    public: bool = False  # They have public IPv4 addresses.


class End(NamedTuple):
    """One end of a connection, in one address family. It has a place if it is in the VPC."""

    name: str
    addresses: tuple[Span, ...]
    place: Place | None = None
    on_internet: bool = False


class Nat(NamedTuple):
    subnet: str  # Empty for a regional gateway, which has a route table of its own and no ACL.
    public_addresses: tuple[str, ...] = ()
    table: str = ""


class Cluster(NamedTuple):
    arn: str
    control_plane: tuple[Place, ...]
    nodes: tuple[Place, ...]
    ipv6: bool = False

    @property
    def name(self) -> str:
        return self.arn.partition("/")[2]


class Network(Struct, frozen=True):
    """Whatever is missing from it was not readable, and makes the answers that need it unknown."""

    items: dict[str, Items]  # Of ACLs, groups, route tables and clusters.
    cidrs: dict[str, tuple[str, ...]]  # By subnet.
    acl_of: dict[str, str]
    table_of: dict[str, str]  # For a subnet with no association, the main table.
    default_acl: str = ""
    main_table: str = ""
    implied: dict[str, Items] = {}  # Each table's local and gateway-endpoint routes, which are no items.
    propagated: dict[str, Items] = {}
    prefix_lists: dict[str, tuple[str, ...]] = {}
    nats: dict[str, Nat] = {}
    endpoints: dict[str, tuple[Place, ...]] = {}  # Those that private DNS leads to, by service, such as `ecr.api`.
    s3_lists: tuple[str, ...] = ()  # The prefix lists of S3's gateway endpoints.
    clusters: tuple[Cluster, ...] = ()

    def end(self, place: Place, ipv6: bool) -> End:
        """No interface has a subnet's first four addresses or its last. One of them is the VPC resolver's."""
        spans = (span for span in map(addresses, self.cidrs.get(place.subnet, ())) if is_ipv6(span) == ipv6)
        return End(place.subnet, tuple((first + 4, last - 1) for first, last in spans), place)

    def internet(self, ipv6: bool) -> End:
        """Without the VPC's own addresses, and those of the services that it has gateway endpoints for."""
        destinations = {destination for routes in self.implied.values() for destination in routes}
        own = [cidr for to in sorted(destinations) for cidr in ([to] if "/" in to else self.prefix_lists.get(to, ()))]
        return End(INTERNET, internet(ipv6, own), on_internet=True)

    def overlaid(self, changes: Changes, side: Literal["before", "after"]) -> "Network":
        """The network with one side of these changes in place, whichever is in place now."""
        edits = {resource: {c.ref: getattr(c, side) for c in its} for resource, its in changes.items()}
        items = {resource: edited(self.items[resource], edits[resource]) for resource in edits.keys() & self.items}
        acl_of, table_of = dict(self.acl_of), dict(self.table_of)
        moves = [(r, c) for r, its in changes.items() for c in its if section_of(c.ref) == "subnets"]
        for resource, change in sorted(moves, key=lambda move: getattr(move[1], side) is not None):
            holders, subnet = acl_of if kind_of(resource) is acl.KIND else table_of, key_of(change.ref)
            if getattr(change, side) is not None:
                holders[subnet] = resource
            elif holders.get(subnet) == resource or (side == "before" and change.note):
                # A subnet that left a table for no other is on the main one. Where it came from is not recorded.
                left_table = side == "after" and holders is table_of and subnet.startswith("subnet-")
                holders[subnet] = change.note or (self.main_table if left_table else "")
        for vpc in {key_of(change.ref) for _, change in moves if key_of(change.ref).startswith("vpc-")}:
            # The main table has changed, and with it that of each subnet with no association.
            explicit = self.items.get(self.main_table, {})
            implicit = [s for s in self.cidrs if table_of.get(s) == self.main_table and f"subnets/{s}" not in explicit]
            table_of |= dict.fromkeys(implicit, table_of.get(vpc, ""))
        return replace(self, items=self.items | items, acl_of=acl_of, table_of=table_of)
