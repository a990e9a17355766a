import pytest

from undrift.kinds.ec2.route_table import KIND, Route
from undrift.model.resource import Live, Mode
from undrift_sandbox.gaps.nodegroups import IMAGE

DEFAULT = "routes/0.0.0.0/0"


@pytest.fixture
def table(scene):
    return scene.adopt(scene.estate.private_route_table)


def association(scene, table, subnet):
    (described,) = scene.ec2().describe_route_tables(RouteTableIds=[table])["RouteTables"]
    return next(a["RouteTableAssociationId"] for a in described["Associations"] if a.get("SubnetId") == subnet)


def test_replaced_deleted_and_added_routes_are_reverted(scene, table):
    ec2, gateway = scene.ec2(), scene.estate.internet_gateway
    ec2.replace_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", GatewayId=gateway)
    scene.box.drain()
    ec2.delete_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0")
    scene.box.drain()
    ec2.create_route(RouteTableId=table, DestinationIpv6CidrBlock="2001:db8::/32", GatewayId=gateway)
    scene.box.drain()

    assert scene.drift(table) == {}
    assert scene.operations() == ["ReplaceRoute", "CreateRoute", "DeleteRoute"]


def test_a_disassociated_subnet_is_found_by_its_association_id(scene, table):
    scene.ec2().disassociate_route_table(AssociationId=association(scene, table, scene.estate.private_subnets[0]))
    scene.box.drain()

    assert (scene.drift(table), scene.operations()) == ({}, ["AssociateRouteTable"])


def test_a_moved_subnet_is_taken_back(scene, table):
    moved = association(scene, table, scene.estate.private_subnets[0])
    scene.ec2().replace_route_table_association(AssociationId=moved, RouteTableId=scene.estate.public_route_table)
    scene.box.drain()

    assert (scene.drift(table), scene.operations()) == ({}, ["ReplaceRouteTableAssociation"])


def test_a_blackhole_is_unfixable(scene):
    table = scene.adopt(scene.estate.private_route_table, mode=Mode.ENFORCE)
    scene.ec2().delete_nat_gateway(NatGatewayId=scene.estate.nat_gateway)
    scene.box.advance(1800)

    assert (scene.writes(), scene.outcomes(table), len(scene.box.alerts)) == ([], ["unfixable unfixable"], 1)


def test_a_working_route_is_not_pointed_back_at_a_deleted_target(scene, table):
    ec2, gateway = scene.ec2(), scene.estate.internet_gateway
    ec2.delete_nat_gateway(NatGatewayId=scene.estate.nat_gateway)
    ec2.replace_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", GatewayId=gateway)
    scene.box.advance(600)

    assert (scene.live(table)[DEFAULT], scene.writes(), scene.outcomes()) == (gateway, [], ["unfixable unfixable"])


def test_a_route_to_a_deleted_peering_connection_is_unfixable(scene):
    ec2, table = scene.ec2(), scene.estate.private_route_table
    other = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    made = ec2.create_vpc_peering_connection(VpcId=scene.estate.vpc, PeerVpcId=other)["VpcPeeringConnection"]
    peering, route = {"VpcPeeringConnectionId": made["VpcPeeringConnectionId"]}, {"DestinationCidrBlock": "10.9.0.0/16"}
    ec2.accept_vpc_peering_connection(**peering)
    ec2.create_route(RouteTableId=table, **route, **peering)
    scene.adopt(table)
    ec2.delete_route(RouteTableId=table, **route)
    scene.box.advance(60)
    ec2.delete_vpc_peering_connection(**peering)
    ec2.delete_route(RouteTableId=table, **route)
    scene.box.advance(60)

    assert scene.outcomes() == ["reverted", "unfixable unfixable"]


def test_routes_that_belong_to_aws_are_not_read():
    routes = [
        {"DestinationCidrBlock": "10.0.0.0/16", "GatewayId": "local", "Origin": "CreateRouteTable"},
        {"DestinationCidrBlock": "10.8.0.0/16", "GatewayId": "vgw-1", "Origin": "EnableVgwRoutePropagation"},
        {"DestinationPrefixListId": "pl-63a5400a", "GatewayId": "vpce-1", "Origin": "CreateRoute"},
        {"DestinationCidrBlock": "169.254.171.0/24", "GatewayId": "VpcLattice", "Origin": "CreateRoute"},
        {"DestinationCidrBlock": "10.8.0.0/16", "InstanceId": "i-1", "NetworkInterfaceId": "eni-1"},
        {"DestinationCidrBlock": "0.0.0.0/0", "GatewayId": "vpce-2", "Origin": "CreateRoute"},
    ]
    live = KIND.parse({"RouteTableId": "rtb-1", "VpcId": "vpc-1", "Routes": routes})
    assert live.items == {"routes/10.8.0.0/16": "eni-1", DEFAULT: "vpce-2"}


@pytest.mark.parametrize(
    ("target", "field"),
    [
        ("igw-1", "GatewayId"),
        ("vgw-1", "GatewayId"),
        ("eigw-1", "EgressOnlyInternetGatewayId"),
        ("nat-1", "NatGatewayId"),
        ("tgw-1", "TransitGatewayId"),
        ("pcx-1", "VpcPeeringConnectionId"),
        ("eni-1", "NetworkInterfaceId"),
        ("vpce-1", "VpcEndpointId"),
        ("cagw-1", "CarrierGatewayId"),
        ("lgw-1", "LocalGatewayId"),
        ("arn:aws:networkmanager::123456789012:core-network/core-network-1", "CoreNetworkArn"),
        ("arn:aws:odb:us-east-1:123456789012:odb-network/odbnet_1", "OdbNetworkArn"),
    ],
)
def test_every_target_type_is_written_in_its_own_field(target, field):
    key, value = Route("::/0", target).text()
    (step,) = KIND.plan(Live("rtb-1", {}), {f"routes/{key}": value}).steps
    assert step.params == {"RouteTableId": "rtb-1", "DestinationIpv6CidrBlock": "::/0", field: target}


@pytest.mark.parametrize(("stopped", "outcome"), [(False, "reverted"), (True, "unfixable unfixable")])
def test_a_failover_is_not_pointed_back_at_a_stopped_appliance(scene, stopped, outcome):
    ec2, table, subnet = scene.ec2(), scene.estate.private_route_table, scene.estate.private_subnets[0]
    old, new = ec2.run_instances(ImageId=IMAGE, MinCount=2, MaxCount=2, SubnetId=subnet)["Instances"]
    route = {"RouteTableId": table, "DestinationCidrBlock": "198.51.100.0/24"}
    ec2.create_route(**route, NetworkInterfaceId=old["NetworkInterfaces"][0]["NetworkInterfaceId"])
    scene.adopt(table)
    if stopped:
        ec2.stop_instances(InstanceIds=[old["InstanceId"]])
    ec2.replace_route(**route, NetworkInterfaceId=new["NetworkInterfaces"][0]["NetworkInterfaceId"])
    scene.box.advance(60)

    assert (scene.outcomes(), bool(scene.drift(table))) == ([outcome], stopped)


def test_swapping_the_main_table_is_reverted_and_says_what_it_cut(scene):
    ec2, estate = scene.ec2(), scene.estate

    def make_main(table):
        tables = ec2.describe_route_tables(Filters=[{"Name": "vpc-id", "Values": [estate.vpc]}])["RouteTables"]
        (main,) = (a["RouteTableAssociationId"] for t in tables for a in t["Associations"] if a["Main"])
        ec2.replace_route_table_association(AssociationId=main, RouteTableId=table)

    make_main(estate.private_route_table)
    for subnet in estate.private_subnets:
        ec2.disassociate_route_table(AssociationId=association(scene, estate.private_route_table, subnet))
    table = scene.adopt(estate.private_route_table)
    make_main(estate.main_route_table)
    scene.box.advance(120)

    (incident,) = scene.incidents()
    assert (scene.drift(table), incident.state, incident.severity) == ({}, "reverted", "critical")


def test_a_route_that_is_deleted_just_before_its_repair_is_created_again(scene):
    table = scene.adopt(scene.estate.private_route_table)
    route = {"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0"}
    scene.ec2().replace_route(**route, GatewayId=scene.estate.internet_gateway)
    events = scene.box.aws(scene.box.reconcile.caller).client("ec2").meta.events
    events.register("before-parameter-build.ec2.ReplaceRoute", lambda **_: scene.ec2().delete_route(**route))
    scene.box.deliver(scene.box.events.pop())
    scene.box.advance(120)

    assert (scene.operations(), scene.drift(table)) == (["ReplaceRoute", "CreateRoute"], {})
    assert "unfixable" not in {one["state"] for alert in scene.box.alerts for one in alert["incidents"]}
