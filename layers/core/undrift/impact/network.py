"""One VPC at one moment: where a cluster's parts are, and the items that decide what reaches them."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from undrift.kinds.ec2.resolution import HOSTNAMES, SUPPORT
from undrift.kinds.ec2.route_table import is_blackhole
from undrift.model.incident import Change
from undrift.model.packets import EVERYTHING, IPV6_START, Box, Service, Span, Traffic, addresses, minus
from undrift.model.resource import Items, edited, key_of, section_of, within

Changes = Mapping[str, Sequence[Change]]  # By resource.

INTERNET = "the internet"
LOCAL = "local"
GATEWAY_ENDPOINT = "a gateway endpoint"

# The sections that place a control plane or an endpoint, and that fill a prefix list.
GROUPS, SUBNETS, TABLES, ENTRIES = "groups", "subnets", "tables", "entries"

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
    """Interfaces that are alike to the network. Only a network load balancer's can have no group, and no filter."""

    subnet: str
    groups: tuple[str, ...]
    public: bool = False  # They have public IPv4 addresses.


class Part(StrEnum):
    OUTSIDE = ""
    CONTROL_PLANE = "control plane"
    NODES = "nodes"
    PODS = "pods"
    ENDPOINTS = "VPC endpoints"
    BALANCERS = "load balancers"


class End(NamedTuple):
    """One end of a connection, in one address family. It has a place if it is in the VPC."""

    name: str
    addresses: tuple[Span, ...]
    place: Place | None = None
    on_internet: bool = False
    part: Part = Part.OUTSIDE


class Nat(NamedTuple):
    subnet: str  # Empty for a regional gateway, which has a route table of its own and no ACL.
    public_addresses: tuple[str, ...] = ()
    table: str = ""


class Endpoint(NamedTuple):
    """What cannot be changed about a VPC endpoint. The rest is in its items."""

    service: str  # Such as `ecr.api`.
    prefix_list: str = ""  # A gateway endpoint's: the destination of the route that it gives each of its tables.


class Balancer(NamedTuple):
    """One that faces the internet. Its groups are in its items."""

    arn: str
    subnets: tuple[str, ...]
    listeners: tuple[Service, ...]
    ipv6: bool = False  # It has no public IPv4 address.


class Cluster(NamedTuple):
    """Where its nodes and pods run. The control plane's subnets and additional groups are in its items."""

    arn: str
    own_groups: tuple[str, ...] = ()  # The one that EKS made. Old clusters have none.
    nodes: tuple[Place, ...] = ()  # On EC2.
    fargate: tuple[Place, ...] = ()
    pods: tuple[Place, ...] = ()  # Nodes' interfaces for pods, where they differ from every node's own.
    branches: tuple[Place, ...] = ()  # Pods that have security groups of their own.
    dns_clients: tuple[Place, ...] = ()
    dns_servers: tuple[Place, ...] = ()
    ipv6: bool = False
    public_addresses: tuple[str, ...] = ()  # Of its running nodes.
    balancers: tuple[Balancer, ...] = ()

    @property
    def name(self) -> str:
        return self.arn.partition("/")[2]

    @property
    def places(self) -> tuple[Place, ...]:
        return (*self.nodes, *self.fargate, *self.pods, *self.branches)


class Network(Struct, frozen=True):
    """Whatever is missing from it was not readable, and makes the answers that need it unknown."""

    items: dict[str, Items]  # Of the VPC, and its ACLs, groups, tables, endpoints, prefix lists and clusters.
    cidrs: dict[str, tuple[str, ...]]  # By subnet.
    acl_of: dict[str, str]
    table_of: dict[str, str]  # For a subnet with no association, the main table.
    vpc: str = ""
    default_acl: str = ""
    main_table: str = ""
    implied: dict[str, Items] = {}  # Each table's local and gateway-endpoint routes, which are no items.
    propagated: dict[str, Items] = {}
    nats: dict[str, Nat] = {}
    endpoints: dict[str, Endpoint] = {}
    clusters: tuple[Cluster, ...] = ()
    shared: bool = False  # Another account owns the VPC, and its NAT gateways and endpoints may not show.
    no_resolver: bool = False  # The DHCP options are known to name no DNS server but the VPC's own.

    def end(self, place: Place, ipv6: bool, part: Part = Part.NODES) -> End:
        """No interface has a subnet's first four addresses or its last. One of them is the VPC resolver's."""
        spans = (span for span in map(addresses, self.cidrs.get(place.subnet, ())) if is_ipv6(span) == ipv6)
        return End(place.subnet, tuple((first + 4, last - 1) for first, last in spans), place, part=part)

    def internet(self, ipv6: bool) -> End:
        """Without the VPC's own addresses, and those of the services that it has gateway endpoints for."""
        destinations = {destination for routes in self.implied.values() for destination in routes}
        destinations |= {endpoint.prefix_list for endpoint in self.endpoints.values() if endpoint.prefix_list}
        own = [cidr for destination in sorted(destinations) for cidr in self.cidrs_in(destination) or ()]
        return End(INTERNET, internet(ipv6, own), on_internet=True)

    def cidrs_in(self, name: str) -> Sequence[str] | None:
        """Of a CIDR or a prefix list. None if the list could not be read."""
        if not name.startswith("pl-"):
            return [name]
        return self.listed(name, ENTRIES) if name in self.items else None

    def listed(self, resource: str, section: str) -> tuple[str, ...]:
        return tuple(sorted(within(self.items.get(resource, {}), section)))

    def control_plane(self, cluster: Cluster) -> list[Place]:
        """EKS goes on listing a subnet that has been deleted."""
        groups = tuple(sorted({*cluster.own_groups, *self.listed(cluster.arn, GROUPS)}))
        return [Place(subnet, groups) for subnet in self.listed(cluster.arn, SUBNETS) if subnet in self.cidrs]

    @property
    def dns_off(self) -> str:
        """The first of the VPC's two DNS attributes that is off. Private hosted zones need both."""
        return next((ref for ref in (SUPPORT, HOSTNAMES) if self.items.get(self.vpc, {}).get(ref) == "false"), "")

    @property
    def unlisted_nats(self) -> set[str]:
        """Those that a route in use still leads to. One of the two reads is stale, or the gateway is being made.

        A shared VPC's are never listed.
        """
        tables = (self.items.get(table, {}) for table in set(self.table_of.values()))
        targets = {to for items in tables for to in within(items, "routes").values() if not is_blackhole(to)}
        return set() if self.shared else {to for to in targets if to.startswith("nat-")} - self.nats.keys()

    def overlaid(self, changes: Changes, side: Literal["before", "after"]) -> "Network":
        """The network with one side of these changes in place, whichever is in place now."""
        edits = {resource: {c.ref: getattr(c, side) for c in its} for resource, its in changes.items()}
        items = {resource: edited(self.items[resource], edits[resource]) for resource in edits.keys() & self.items}
        implied = dict(self.implied)
        # An endpoint that takes another's place in a table has the same destination, so removals go first.
        links = [(r, ref, to) for r in edits.keys() & self.endpoints for ref, to in edits[r].items()]
        for resource, ref, to in sorted(links, key=lambda link: link[2] is not None):
            if section_of(ref) == TABLES and (destination := self.endpoints[resource].prefix_list):
                route = {destination: None if to is None else GATEWAY_ENDPOINT}
                implied[key_of(ref)] = edited(implied.get(key_of(ref), {}), route)
        acl_of, table_of = self._holders(changes, side)
        return replace(self, items=self.items | items, acl_of=acl_of, table_of=table_of, implied=implied)

    def _holders(self, changes: Changes, side: Literal["before", "after"]) -> tuple[dict[str, str], dict[str, str]]:
        acl_of, table_of = dict(self.acl_of), dict(self.table_of)
        holding = ((r, its) for r, its in changes.items() if r.startswith(("acl-", "rtb-")))
        moves = [(r, c) for r, its in holding for c in its if section_of(c.ref) == SUBNETS]
        for resource, change in sorted(moves, key=lambda move: getattr(move[1], side) is not None):
            holders, subnet = acl_of if resource.startswith("acl-") else table_of, key_of(change.ref)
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
        return acl_of, table_of
