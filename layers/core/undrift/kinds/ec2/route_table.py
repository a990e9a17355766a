"""Route tables: static routes and subnets. Local, propagated and gateway-endpoint routes are AWS's."""

import re
from collections.abc import Callable, Iterable, Iterator, Set
from typing import ClassVar, NamedTuple, Self

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import Fields, LoggedRequest
from undrift.kinds.base import Call, Footprint, Item, Reading, Section, Shape, called, deletion
from undrift.kinds.ec2.associations import Associations
from undrift.kinds.ec2.base import Ec2Kind, contents, ec2_creation, ec2_id, ec2_tags
from undrift.model.event import UNSHOWN, ById, Effect
from undrift.model.packets import canonical_cidr, overlap
from undrift.model.plan import Failure, Plan, Step
from undrift.model.resource import Items, Live, Refused, within

_BLACKHOLE = " (blackhole)"
TERRAFORM = ("aws_route_table", "aws_default_route_table")
SUBNETS = Associations("route table", "RouteTable", "rtb-", has_main=True)
DESTINATIONS = ("DestinationCidrBlock", "DestinationIpv6CidrBlock", "DestinationPrefixListId")


def _live_interfaces(aws: Aws, ids: list[str]) -> Iterator[str]:
    """One forwards only while it is attached, and any instance that it is attached to is running."""
    found = aws.describe("DescribeNetworkInterfaces", "NetworkInterfaces", "network-interface-id", ids)
    hosts = {
        i["NetworkInterfaceId"]: i.get("Attachment", {}).get("InstanceId") for i in found if i["Status"] == "in-use"
    }
    reservations = aws.describe("DescribeInstances", "Reservations", "instance-id", filter(None, hosts.values()))
    running = {i["InstanceId"] for r in reservations for i in r["Instances"] if i["State"]["Name"] == "running"}
    return (interface for interface, host in hosts.items() if not host or host in running)


def _live_gateways(aws: Aws, ids: list[str]) -> Iterator[str]:
    found = aws.describe("DescribeNatGateways", "NatGateways", "nat-gateway-id", ids)
    return (gateway["NatGatewayId"] for gateway in found if gateway["State"] == "available")


def _live_peerings(aws: Aws, ids: list[str]) -> Iterator[str]:
    found = aws.describe("DescribeVpcPeeringConnections", "VpcPeeringConnections", "vpc-peering-connection-id", ids)
    return (peering["VpcPeeringConnectionId"] for peering in found if peering["Status"]["Code"] == "active")


class Target(NamedTuple):
    field: str
    # For a target that still exists after it stops forwarding, so that AWS may accept a route to it.
    forwarding: Callable[[Aws, list[str]], Iterator[str]] | None = None


# An instance route reads back with its interface too, and is written by the interface alone.
TARGETS = {
    "eni-": Target("NetworkInterfaceId", _live_interfaces),
    "nat-": Target("NatGatewayId", _live_gateways),
    "pcx-": Target("VpcPeeringConnectionId", _live_peerings),
    "tgw-": Target("TransitGatewayId"),
    "igw-": Target("GatewayId"),
    "vgw-": Target("GatewayId"),
    "eigw-": Target("EgressOnlyInternetGatewayId"),
    "vpce-": Target("VpcEndpointId"),  # Reads back as GatewayId.
    "cagw-": Target("CarrierGatewayId"),
    "lgw-": Target("LocalGatewayId"),
    ":core-network/": Target("CoreNetworkArn"),
    ":odb-network/": Target("OdbNetworkArn"),
    "i-": Target("InstanceId"),
}


def _target(text: str) -> Target | None:
    return next((t for mark, t in TARGETS.items() if (mark in text if ":" in mark else text.startswith(mark))), None)


def route_value(target: str, blackhole: bool) -> str:
    return target + _BLACKHOLE if blackhole else target


def is_blackhole(value: str) -> bool:
    return value.endswith(_BLACKHOLE)


class Route(Item, frozen=True):
    destination: str
    target: str
    blackhole: bool = False

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        return cls(key, value.removesuffix(_BLACKHOLE), is_blackhole(value))

    def text(self) -> tuple[str, str]:
        destination, target = self.destination.strip().lower(), self.target.strip().lower()
        if not re.fullmatch(ec2_id("pl"), destination):
            destination = canonical_cidr(destination)
        if target == "local" or (destination.startswith("pl-") and target.startswith("vpce-")):
            raise Refused("local and gateway-endpoint routes belong to AWS: leave them out")
        if target.startswith("i-") and not self.blackhole:
            raise Refused(f"name the network interface of {target}, which is how AWS reads the route back")
        if not self.blackhole and not (_target(target) and re.fullmatch(r"[\w:/-]+", target)):
            raise Refused(f"{self.target!r} is not the id of a route target")
        return destination, route_value(target, self.blackhole)


def route_of(route: Fields) -> tuple[str, str]:
    """Destination and target, from a described route or from a request."""
    destination = next(filter(None, (route[name].text for name in DESTINATIONS)), "")
    target = next(filter(None, (route[target.field].text for target in TARGETS.values())), "")
    return destination if destination.startswith("pl-") else canonical_cidr(destination), target


def _route_written(request: LoggedRequest) -> Iterator[Effect]:
    table = request.params["routeTableId"].text
    try:
        destination, target = route_of(request.params)
    except ValueError:
        yield Effect(table, vague=True)
    else:
        yield Effect(table, {f"routes/{destination}": UNSHOWN if target.startswith("i-") else target or None})


def _loses_target(name: str, targets: Callable[[LoggedRequest], Iterable[str]]) -> Call:
    """Routes to it become blackholes, with no call on their table."""

    def effects(request: LoggedRequest) -> Iterator[Effect]:
        for target in targets(request):
            yield Effect(target, orphans=(target, route_value(target, blackhole=True)), slow=True, among="rtb-")

    return Call("ec2", name, effects, indexed=False)


def _given(parameter: str) -> Callable[[LoggedRequest], list[str]]:
    return lambda request: contents(request.params[parameter]) or [""]


def _associated(request: LoggedRequest) -> Iterator[Effect]:
    subnet = request.params["subnetId"].text
    yield Effect(request.params["routeTableId"].text, {f"subnets/{subnet}": ""} if subnet else {})


def _disassociated(request: LoggedRequest) -> Iterator[Effect]:
    association = request.params["associationId"].text
    yield Effect(association, by_id=(ById(association, None),), among="rtb-")


def _length(destination: str) -> int:
    return int(destination.partition("/")[2] or 0)


def _step(table: str, verb: str, destination: str, target: str = "") -> Step:
    ipv4, ipv6, prefix_list = DESTINATIONS
    field = prefix_list if destination.startswith("pl-") else ipv6 if ":" in destination else ipv4
    params = {"RouteTableId": table, field: destination}
    if known := _target(target):
        params[known.field] = target
    return Step("ec2", f"{verb}Route", params, (f"routes/{destination}",))


class OtherRoutes(NamedTuple):
    """The destinations of the routes that are AWS's."""

    destinations: tuple[str, ...] = ()


def _parse(described: Json) -> Reading:
    items, others = {}, []
    for route in described["Routes"]:
        destination, target = route_of(Fields(route))
        gateway_endpoint = destination.startswith("pl-") and target.startswith("vpce-")
        if route.get("Origin", "CreateRoute") != "CreateRoute" or target in ("local", "VpcLattice") or gateway_endpoint:
            others.append(destination)
        else:
            items[f"routes/{destination}"] = route_value(target, route.get("State") == "blackhole")
    return Reading(items, details=(OtherRoutes(tuple(others)),))


def displaces(destination: str, live: Live) -> bool:
    """Whether a new route could take packets from one that is there. The longest prefix wins."""
    present = (*within(live.items, "routes"), *live.detail(OtherRoutes).destinations)
    if destination.endswith("/0"):
        return destination in present
    return any(
        "pl-" in destination + other or (overlap(destination, other) and _length(other) <= _length(destination))
        for other in present
    )


def _obstacle(ref: str, found: str | None, want: str | None) -> str:
    if want and (is_blackhole(want) or found == route_value(want, blackhole=True)):
        return f"the route's target, {want.removesuffix(_BLACKHOLE)}, is gone: traffic to it is dropped"
    return ""


class NotForwarding(NamedTuple):
    targets: Set[str] = frozenset()


def _prepare(aws: Aws, live: Live, target: Items) -> Live:
    wanted = {to for key, to in within(target, "routes").items() if live.items.get(f"routes/{key}") != to}
    gone = set()
    for kind in set(map(_target, wanted)):
        if kind and kind.forwarding:
            asked = sorted(to for to in wanted if _target(to) == kind)
            gone |= set(asked) - set(kind.forwarding(aws, asked))
    return Reading({}, details=(NotForwarding(gone),)).added_to(live)


def _plan(live: Live, target: Items) -> Plan:
    """Narrow routes are written first and deleted last, so a packet takes its old way or its new one."""
    have, want = within(live.items, "routes"), within(target, "routes")
    writes = sorted((key for key in want if have.get(key) != want[key]), key=lambda key: (-_length(key), key))
    unfixable = {
        f"routes/{key}": f"the route's target, {want[key].removesuffix(_BLACKHOLE)}, is gone or down"
        for key in writes
        if want[key] in live.detail(NotForwarding).targets or is_blackhole(want[key])
    }
    steps = [
        _step(live.resource, "Replace" if key in have else "Create", key, want[key])
        for key in writes
        if f"routes/{key}" not in unfixable
    ]
    removals = sorted(have.keys() - want.keys(), key=lambda key: (_length(key), key))
    moves = SUBNETS.moves(live, target)
    steps += [_step(live.resource, "Delete", key) for key in removals] + moves.steps
    return Plan([steps] if steps else [], unfixable | moves.unfixable)


def _cuts(live: Items, target: Items, baseline: Items) -> bool:
    """Whether a route goes that stands in for one of the baseline's, which does not come back."""
    have, want, base = (within(items, "routes") for items in (live, target, baseline))
    missing = [key for key in base if want.get(key) != base[key]]
    gone = (
        key for key in have.keys() - want.keys() if not is_blackhole(have[key]) and _next_best(key, want) != have[key]
    )
    return any("pl-" in key + other or overlap(key, other) for key in gone for other in missing)


def _next_best(destination: str, routes: Items) -> str | None:
    """Where a route's packets go without it, if CIDRs alone say."""
    if "pl-" in destination + "".join(routes):
        return None
    wider = [key for key in routes if overlap(key, destination) and _length(key) < _length(destination)]
    return routes[max(wider, key=_length)] if wider else None


ROUTES = Section(
    "routes",
    Route,
    Shape.LIST,
    called("route"),
    terraform=(*TERRAFORM, "aws_route"),
    calls=(
        *(Call("ec2", f"{verb}Route", _route_written) for verb in ("Create", "Replace", "Delete")),
        _loses_target("DeleteNatGateway", _given("natGatewayId")),
        _loses_target("DetachInternetGateway", _given("internetGatewayId")),
        _loses_target("DeleteEgressOnlyInternetGateway", _given("egressOnlyInternetGatewayId")),
        _loses_target("DetachVpnGateway", _given("vpnGatewayId")),
        _loses_target("DeleteVpcPeeringConnection", _given("vpcPeeringConnectionId")),
        _loses_target("DeleteVpcEndpoints", _given("vpcEndpointId")),
        _loses_target(
            "DeleteTransitGatewayVpcAttachment",
            lambda request: [request.response["transitGatewayVpcAttachment"]["transitGatewayId"].text],
        ),
    ),
    known_by_value=True,
    parse=_parse,
    prepare=_prepare,
    plan=_plan,
    reads=tuple(f"ec2:Describe{n}s" for n in ("NatGateway", "VpcPeeringConnection", "NetworkInterface", "Instance")),
    writes=("ec2:CreateRoute", "ec2:ReplaceRoute", "ec2:DeleteRoute"),
    obstacle=_obstacle,
    cuts=_cuts,
)


class RouteTable(Ec2Kind):
    name = SUBNETS.holder
    pattern, prefix, arn = ec2_id("rtb"), "rtb-", "ec2:route-table/"
    link = "vpcconsole/home?region={region}#RouteTableDetails:RouteTableId={id}"
    noun, id_filter = "RouteTable", "route-table-id"
    sections = (
        ROUTES,
        SUBNETS.section(
            _plan,
            ("aws_route_table_association", "aws_main_route_table_association"),
            Call("ec2", "AssociateRouteTable", _associated),
            Call("ec2", "DisassociateRouteTable", _disassociated, indexed=False),
        ),
        ec2_tags(*TERRAFORM),
    )
    creations = (ec2_creation("CreateRouteTable", lambda reply: reply["routeTable"]["routeTableId"], {}, "routes"),)
    deletions = (deletion("ec2", "DeleteRouteTable", lambda r: r.params["routeTableId"].text),)
    reads = ("ec2:DescribeRouteTables",)
    errors: ClassVar = {
        "RouteAlreadyExists": Failure.CONFLICT,
        "InvalidRoute.NotFound": Failure.CONFLICT,
        "InvalidParameterValue:There is no route defined": Failure.CONFLICT,  # From ReplaceRoute.
        "Resource.AlreadyAssociated": Failure.CONFLICT,
        "InvalidAssociationID.NotFound": Failure.CONFLICT,
    }
    rank = 1

    def members(self, aws: Aws, cluster: Footprint) -> Iterable[str]:
        """They bring in the subnets of the NAT gateways that they lead to. A regional one has a table instead."""
        tables = map(self.parse, cluster.listing(self.noun).values())
        holders = {member: table for table in tables for member in within(table.items, "subnets")}

        def in_use() -> list[Live]:
            return [table for subnet in cluster.subnets if (table := holders.get(subnet, holders.get(cluster.vpc)))]

        targets = {target for table in in_use() for target in within(table.items, "routes").values()}
        gateways = [
            g for name, g in cluster.listing("NatGateway").items() if name in targets and g["State"] == "available"
        ]
        cluster.subnets.update(g["SubnetId"] for g in gateways if g.get("SubnetId"))
        return [
            *(table.resource for table in in_use()),
            *(g["RouteTableId"] for g in gateways if g.get("RouteTableId")),
        ]


KIND = RouteTable()
