"""Route tables."""

from typing import Any

from moto.ec2.models import route_tables
from moto.ec2.utils import generic_filter

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call
from undrift_sandbox.gaps.ec2 import INVALID, canonical_cidr
from undrift_sandbox.gaps.table import answers, checks, require

DESTINATIONS = ("DestinationCidrBlock", "DestinationIpv6CidrBlock", "DestinationPrefixListId")
# Each target's parameter: its attribute on moto's route, and the error when there is no such thing.
TARGETS = {
    "GatewayId": ("gateway", "InvalidGatewayID.NotFound"),
    "VpcEndpointId": ("gateway", "InvalidVpcEndpointId.NotFound"),  # Reads back as GatewayId.
    "NatGatewayId": ("nat_gateway", "InvalidNatGatewayID.NotFound"),
    "EgressOnlyInternetGatewayId": ("egress_only_igw", "InvalidGatewayID.NotFound"),
    "TransitGatewayId": ("transit_gateway", "InvalidTransitGatewayID.NotFound"),
    "VpcPeeringConnectionId": ("vpc_pcx", "InvalidVpcPeeringConnectionID.NotFound"),
    "NetworkInterfaceId": ("interface", "InvalidNetworkInterfaceID.NotFound"),
    "InstanceId": ("instance", "InvalidInstanceID.NotFound"),
    "CarrierGatewayId": ("carrier_gateway", "InvalidCarrierGatewayID.NotFound"),
}
# moto has no such things, so any id is taken on trust.
UNCHECKED = {
    "LocalGatewayId": "local_gateway_id",
    "CoreNetworkArn": "core_network_arn",
    "OdbNetworkArn": "odb_network_arn",
}
COLLECTIONS = {
    "cagw": "carrier_gateways",
    "eigw": "egress_only_internet_gateways",
    "eni": "enis",
    "igw": "internet_gateways",
    "nat": "nat_gateways",
    "pcx": "vpc_pcxs",
    "tgw": "transit_gateways",
    "vgw": "vpn_gateways",
    "vpce": "vpc_end_points",
}


class Route(route_tables.Route):
    """A route that notices the loss of its target."""

    origin = "CreateRoute"
    target = ""

    @property
    def state(self) -> str:
        return "blackhole" if self.target and not _alive(self.route_table, self.target) else "active"


@answers("ec2", "CreateRoute", "ReplaceRoute", "DeleteRoute")
def write_route(account: Account, call: Call) -> Json:
    table = account.moto.ec2.get_route_table(call.params["RouteTableId"])
    destination, route = _destination(table, call.params)
    old = table._routes.get(route.id)
    was_local = old and old.origin == "CreateRouteTable"
    if call.operation == "DeleteRoute":
        require(old, "InvalidRoute.NotFound", f"no route with destination {destination} in {table.id}")
        require(not was_local, INVALID, f"cannot remove local route {destination} in route table {table.id}")
        del table._routes[route.id]
        return {}
    if call.operation == "CreateRoute":
        require(not old, "RouteAlreadyExists", f"The route identified by {destination} already exists.")
    else:
        require(old, INVALID, f"There is no route defined for '{destination}'. Use CreateRoute instead.")
        route.origin = old.origin
    _aim(route, call.params)
    require(was_local or not route.local, INVALID, "Only a local route can have the local target.")
    table._routes[route.id] = route
    return {"Return": True}


def _filtered(filters: Json | None, tables: list[Any]) -> list[Any]:
    """AWS matches a table that has any of the subnets asked for. moto wants all of them, or no others."""
    rest = dict(filters or {})
    subnets = rest.pop("association.subnet-id", None)
    found = generic_filter(rest, tables)
    return [table for table in found if subnets is None or set(subnets) & set(table._associations.values())]


vars(route_tables)["generic_filter"] = _filtered


@checks("ec2", "AssociateRouteTable")
def associate_once(account: Account, call: Call) -> None:
    for table in account.moto.ec2.route_tables.values():
        taken = call.params.get("SubnetId") in table._associations.values()
        elsewhere = table.id != call.params["RouteTableId"]
        require(not (taken and elsewhere), "Resource.AlreadyAssociated", "The subnet has a route table already.")


def _destination(table: Any, params: Json) -> tuple[str, Any]:
    ipv4, ipv6, listed = (params.get(name) for name in DESTINATIONS)
    given = sum(name in params for name in DESTINATIONS)
    require(given == 1, "InvalidParameterCombination", "A route has exactly one destination.")
    prefix_list = table.ec2_backend.managed_prefix_lists.get(listed)
    require(prefix_list or not listed, "InvalidPrefixListID.NotFound", f"'{listed}' does not exist")
    ipv4, ipv6 = ipv4 and canonical_cidr(ipv4, ipv6=False), ipv6 and canonical_cidr(ipv6, ipv6=True)
    return str(ipv4 or ipv6 or listed), Route(table, ipv4, ipv6, prefix_list)  # type: ignore[abstract]


def _aim(route: Any, params: Json) -> None:
    given = [name for name in (*TARGETS, *UNCHECKED, "LocalTarget") if params.get(name)]
    require(len(given) == 1, "InvalidParameterCombination", "A route has exactly one target.")
    name, id = given[0], params[given[0]]
    if name == "LocalTarget":
        route.local = True
    elif name in UNCHECKED:
        setattr(route, UNCHECKED[name], id)
    else:
        attribute, not_found = TARGETS[name]
        target = _alive(route.route_table, id)
        require(target and not (name == "GatewayId" and id.startswith("vpce-")), not_found, f"No such '{id}'")
        setattr(route, attribute, target)
        route.target = id
        if name == "InstanceId":  # A route to an instance reads back with its interface too.
            route.interface = target.nics[0]


def _alive(table: Any, id: str) -> Any:
    """The target with this id, if it can carry traffic from the table's VPC."""
    ec2, prefix = table.ec2_backend, id.partition("-")[0]
    if prefix == "i":
        return next((each for each in ec2.all_instances() if each.id == id and each.state != "terminated"), None)
    target = getattr(ec2, COLLECTIONS[prefix]).get(id) if prefix in COLLECTIONS else None
    if not target or (prefix == "igw" and getattr(target.vpc, "id", None) != table.vpc_id):
        return None
    state = target._status.code if prefix == "pcx" else getattr(target, "state", "")
    return None if state == "deleted" else target
