"""Clusters and plans from public bug reports, on which a simpler analysis gives the wrong answer."""

import json

import pytest

from tests.engine.scene import Scene
from tests.paths.plans import planned
from undrift.alerts.wording import impacts
from undrift.impact.survey import cluster_paths
from undrift_sandbox.estate import BUILDER
from undrift_sandbox.gaps.nodegroups import IMAGE

API, AWS, ANYWHERE = "Nodes to the API", "Nodes to AWS APIs and registries", "0.0.0.0/0"
CI = "role-ci"


def on(*layouts):
    return pytest.mark.parametrize("layout", layouts)


@pytest.fixture
def scene(box):
    return Scene(box)


def verdicts(box, path):
    return {row.verdict for row in cluster_paths(box.aws(), "demo") if row.path == path}


def told(scene, resource):
    return " ".join(sentence for incident in scene.incidents(resource) for sentence in impacts(incident))


def route(box, destination, caller, **target):
    ec2, where = box.client("ec2", caller), {"RouteTableId": box.estate.private_route_table}
    (ec2.create_route if target else ec2.delete_route)(DestinationCidrBlock=destination, **where, **target)


def transit_gateway(box):
    return box.client("ec2").describe_transit_gateways()["TransitGateways"][0]["TransitGatewayId"]


def plan_file(tmp_path, *plans):
    lines = (json.dumps({"format_version": "1.2", "resource_changes": changes}) for changes in plans)
    (tmp_path / "plan.json").write_bytes("".join(f"\ufeff{line}\r\n" for line in lines).encode())
    return tmp_path / "plan.json"


@on("private")
def test_an_endpoints_own_group_is_a_member_and_its_rule_comes_back_as_a_cut(box, scene, adopt, layout):
    endpoint = next(
        e for e in scene.ec2().describe_vpc_endpoints()["VpcEndpoints"] if e["ServiceName"].endswith(".ec2")
    )
    group, subnets = endpoint["Groups"][0]["GroupId"], endpoint["SubnetIds"]
    by_subnet = [{"Name": "association.subnet-id", "Values": subnets}]
    (table,) = scene.ec2().describe_route_tables(Filters=by_subnet)["RouteTables"]
    assert {endpoint["VpcEndpointId"], group, *subnets, table["RouteTableId"]} < set(adopt())

    scene.revoke(group, "ingress/tcp:443 10.0.0.0/16")
    box.advance(60, sweeps=False)

    assert (scene.drift(group), scene.outcomes(group)) == ({}, ["reverted"])
    assert "nodes to AWS APIs and registries (TCP 443) for demo was cut" in told(scene, group)


def test_a_plan_that_swaps_the_control_planes_groups_or_subnets(box, undrift, tmp_path):
    e, ec2 = box.estate, box.client("ec2")
    was = {"security_group_ids": [e.control_plane_group], "subnet_ids": list(e.private_subnets)}
    closed = ec2.create_network_acl(VpcId=e.vpc)["NetworkAcl"]["NetworkAclId"]
    (default,) = ec2.describe_network_acls(NetworkAclIds=[e.acl])["NetworkAcls"]
    (link,) = (a for a in default["Associations"] if a["SubnetId"] == e.public_subnets[2])
    ec2.replace_network_acl_association(AssociationId=link["NetworkAclAssociationId"], NetworkAclId=closed)

    def check(unknown=None, **config):
        before, after = ({"arn": e.cluster_arn, "vpc_config": [each]} for each in (was, was | config))
        change = planned("aws_eks_cluster", before, after, {"vpc_config": [unknown or {}]})
        ran = undrift("check", "--plan", plan_file(tmp_path, [change]), "--json")
        return ran.status, {finding["kind"] for finding in ran.json["findings"]}

    assert check(security_group_ids=[e.alb_group]) == (1, {"cuts-path"})
    assert check(security_group_ids=[e.control_plane_group, e.alb_group]) == (0, set())
    assert check(subnet_ids=list(e.public_subnets[1:])) == (1, {"cuts-path"})
    assert check(subnet_ids=list(e.public_subnets[:2])) == (0, set())
    # The nodes' rules still name the old group, whatever the new one is.
    assert check({"security_group_ids": [True]}, security_group_ids=[None]) == (1, {"cuts-path", "unknown"})


@pytest.mark.parametrize("attribute", ["Hostnames", "Support"])
@pytest.mark.parametrize(("layout", "without_hostnames"), [("demo", "blocked"), ("public-only", "unknown")])
def test_with_the_vpcs_dns_off_the_api_is_not_open(box, undrift, tmp_path, layout, attribute, without_hostnames):
    vpc = {"id": box.estate.vpc, "enable_dns_support": True, "enable_dns_hostnames": True}
    change = planned("aws_vpc", vpc, vpc | {f"enable_dns_{attribute.lower()}": False})
    assert undrift("check", "--plan", plan_file(tmp_path, [change])).status == 1

    box.client("ec2").modify_vpc_attribute(VpcId=box.estate.vpc, **{f"EnableDns{attribute}": {"Value": False}})

    assert verdicts(box, API) - {"open"} == {without_hostnames if attribute == "Hostnames" else "blocked"}
    assert "DNS" in next(row.reason for row in cluster_paths(box.aws(), "demo") if row.path == API and row.reason)


@on("public-only")
def test_own_name_servers_may_stand_in_and_the_gate_still_sees_through_them(box, scene, adopt, layout):
    ec2, vpc = box.client("ec2", BUILDER), box.estate.vpc
    options = ec2.create_dhcp_options(DhcpConfigurations=[{"Key": "domain-name-servers", "Values": ["10.0.1.53"]}])
    ec2.associate_dhcp_options(VpcId=vpc, DhcpOptionsId=options["DhcpOptions"]["DhcpOptionsId"])
    ec2.modify_vpc_attribute(VpcId=vpc, EnableDnsSupport={"Value": False})
    assert verdicts(box, AWS) == {"unknown"}
    route(box, ANYWHERE, BUILDER)
    box.advance(60)
    adopt()

    route(box, ANYWHERE, "console", NatGatewayId=box.estate.nat_gateway)
    box.advance(200, sweeps=False)

    assert scene.outcomes(box.estate.private_route_table) == ["held would-harm"]


@on("proxy")
@pytest.mark.parametrize("caller", ["console", CI])
def test_the_only_way_to_a_proxy_comes_back_as_a_cut(box, scene, adopt, layout, caller):
    table = box.estate.private_route_table
    adopt()

    route(box, "10.0.0.0/8", caller)
    assert verdicts(box, AWS) == {"blocked"}
    box.advance(200, sweeps=False)

    assert (scene.drift(table), verdicts(box, AWS)) == ({}, {"unknown"})
    assert "AWS APIs and registries (TCP 443) for demo was cut" in told(scene, table)


@on("proxy")
def test_the_gate_holds_a_revert_that_would_lose_the_way_to_a_proxy(box, scene, adopt, layout):
    nodes, table = box.estate.node_group, box.estate.private_route_table
    scene.revoke(nodes, "egress/tcp:3128 10.200.0.0/16", BUILDER)
    route(box, "10.0.0.0/8", BUILDER)
    box.advance(60)
    adopt()

    scene.authorize(nodes, "egress/tcp:8080 10.200.0.7/32")
    route(box, "10.200.0.0/24", "console", TransitGatewayId=transit_gateway(box))
    scene.authorize(nodes, "egress/tcp:5432 10.200.0.0/16")
    box.advance(200, sweeps=False)

    assert (list(scene.drift(nodes)), list(scene.drift(table))) == (
        ["egress/tcp:8080 10.200.0.7/32"],
        ["routes/10.200.0.0/24"],
    )
    assert verdicts(box, AWS) == {"unknown"}


@on("transit-gateway")
@pytest.mark.parametrize("lost", [[ANYWHERE], ["10.0.0.0/8", ANYWHERE]])
def test_a_lost_default_route_is_a_cut_even_if_a_proxy_could_serve(box, scene, adopt, layout, lost):
    table = box.estate.private_route_table
    route(box, "10.0.0.0/8", BUILDER, TransitGatewayId=transit_gateway(box))
    box.advance(60)
    adopt()

    for destination in lost:
        route(box, destination, CI)
    box.advance(200, sweeps=False)

    assert list(scene.drift(table)) == [f"routes/{destination}" for destination in lost[:-1]]
    assert "AWS APIs and registries (TCP 443) for demo was cut" in told(scene, table)


def test_a_lost_nat_gateway_is_blocked_whatever_else_is_routed(box):
    gateway = box.client("ec2").create_transit_gateway()["TransitGateway"]["TransitGatewayId"]
    route(box, "10.0.0.0/8", BUILDER, TransitGatewayId=gateway)
    box.client("ec2").delete_nat_gateway(NatGatewayId=box.estate.nat_gateway)

    assert verdicts(box, AWS) == {"blocked"}


def test_an_alert_names_each_port_that_the_baseline_opens_to_the_control_plane(box, scene, adopt):
    nodes, ports = box.estate.node_group, ("4443", "10251", "15017", "30000-30010")
    refs = [f"ingress/tcp:{port} {box.estate.control_plane_group}" for port in ports]
    for ref in refs:
        scene.authorize(nodes, ref, caller=BUILDER)
    box.advance(60)
    adopt()

    for ref in refs:
        scene.revoke(nodes, ref)
    box.advance(60, sweeps=False)
    assert scene.drift(nodes) == {}
    assert [port for port in ports if f"webhooks (TCP {port}) for demo was cut" not in told(scene, nodes)] == []

    scene.revoke(nodes, refs[0], "role-atlantis")  # The pipeline says which ports there are.
    box.advance(200, sweeps=False)
    assert refs[0] not in scene.baseline(nodes).items


def test_several_plans_in_one_file_are_judged_together(box, undrift, tmp_path):
    rule = {"security_group_id": box.estate.node_group, "ip_protocol": "-1", "cidr_ipv4": ANYWHERE}
    kind = "aws_vpc_security_group_egress_rule"
    removal, addition = [planned(kind, rule, None)], [planned(kind, None, rule)]

    assert undrift("check", "--plan", plan_file(tmp_path, [], removal, [])).status == 1
    assert undrift("check", "--plan", plan_file(tmp_path, removal, addition)).status == 0


def test_cloudtrails_csv_download_is_told_from_its_json(undrift, tmp_path):
    (tmp_path / "event_history.csv").write_bytes("\ufeffUser name,AWS access key,Event time,Event source\r\n".encode())

    assert undrift("replay", tmp_path / "event_history.csv").refused("CSV", "Download as JSON")


@on("public-only")
def test_pods_need_the_control_planes_interfaces_even_with_no_private_endpoint(box, scene, layout):
    scene.revoke(box.estate.control_plane_group, f"ingress/tcp:443 {box.estate.node_group}")

    assert verdicts(box, API) == {"blocked", "open"}


@on("eksctl")
def test_a_short_list_of_cidrs_shuts_out_nodes_that_have_public_addresses(box, layout):
    def admit(*cidrs):
        box.client("eks").update_cluster_config(name="demo", resourcesVpcConfig={"publicAccessCidrs": cidrs})
        box.clock.sleep(10)
        return verdicts(box, API) - {"open"}

    node = box.client("ec2").describe_instances()["Reservations"][-1]["Instances"][0]
    assert admit("203.0.113.0/24") == {"blocked"}
    assert admit("203.0.113.0/24", f"{node['PublicIpAddress']}/32") == {"unknown"}


@on("auto-mode")
def test_auto_mode_has_hidden_nodes_needs_no_dns_between_them_and_may_have_none(box, tcp_only, layout):
    def sources():
        rows = cluster_paths(box.aws(box.reconcile.caller), "demo")
        assert {row.verdict for row in rows if row.required} == {"open"}
        return {source for row in rows if row.path == API for source in row.sources}

    ec2, subnets = box.client("ec2"), box.estate.private_subnets
    running = [{"Name": "instance-state-name", "Values": ["running"]}]
    assert ec2.describe_instances(Filters=running)["Reservations"] == []
    tcp_only()
    assert sources() == set(subnets[:2])

    found = ec2.describe_instances(Filters=running, IncludeManagedResources=True)["Reservations"]
    ec2.terminate_instances(InstanceIds=[node["InstanceId"] for each in found for node in each["Instances"]])
    assert sources() == set(subnets)

    tags = [{"ResourceType": "instance", "Tags": [{"Key": "kubernetes.io/cluster/demo", "Value": "owned"}]}]
    for subnet in subnets[:2]:  # Nodes of another sort ask CoreDNS's pods.
        place = {"SubnetId": subnet, "SecurityGroupIds": [box.estate.cluster_group], "TagSpecifications": tags}
        ec2.run_instances(ImageId=IMAGE, MinCount=1, MaxCount=1, **place)
    assert "blocked" in verdicts(box, "Cluster DNS")


@on("auto-mode")
def test_auto_modes_load_balancers_and_groups_are_a_controllers(box, adopt, layout):
    tags = {"eks:eks-cluster-name": "demo", "service.eks.amazonaws.com/stack": "shop/api"}
    tagged = [{"ResourceType": "security-group", "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}]
    named = {"GroupName": "k8s-shop-api", "Description": "[k8s] Managed SecurityGroup for LoadBalancer"}
    group = box.client("ec2", BUILDER).create_security_group(VpcId=box.estate.vpc, TagSpecifications=tagged, **named)

    assert group["GroupId"] not in adopt()


def test_pods_replies_come_to_low_ports_too(box, scene):
    box.client("ec2").create_network_acl_entry(
        **{"NetworkAclId": box.estate.acl, "RuleNumber": 50, "Egress": False, "RuleAction": "deny", "Protocol": "6"},
        **{"CidrBlock": "128.0.0.0/1", "PortRange": {"From": 1024, "To": 32767}},
    )
    ec2, e = box.client("ec2"), box.estate
    ec2.replace_route(RouteTableId=e.private_route_table, DestinationCidrBlock=ANYWHERE, GatewayId=e.internet_gateway)
    for subnet in e.private_subnets:  # With no NAT gateway, whose own replies come to low ports.
        ec2.modify_subnet_attribute(SubnetId=subnet, MapPublicIpOnLaunch={"Value": True})

    reasons = {row.reason for row in cluster_paths(box.aws(), "demo") if row.path == AWS and row.verdict == "unknown"}
    assert [reason.partition(" denies ")[2] for reason in reasons] == ["the replies, to ports 1024-65535"]


@pytest.mark.parametrize(("last_port", "restored"), [(32800, True), (50000, False)])
def test_replies_to_a_handful_of_ports_are_a_cut_and_protect_restores_it(box, scene, adopt, last_port, restored):
    def allow(caller, verb, number, protocol, low, high):
        getattr(box.client("ec2", caller), f"{verb}_network_acl_entry")(
            **{"NetworkAclId": acl, "RuleNumber": number, "Egress": False, "RuleAction": "allow"},
            **{"Protocol": protocol, "CidrBlock": ANYWHERE, "PortRange": {"From": low, "To": high}},
        )

    acl = box.estate.acl
    allow(BUILDER, "create", 80, "17", 0, 65535)
    allow(BUILDER, "create", 90, "6", 0, 10250)
    allow(BUILDER, "replace", 100, "6", 32768, 65535)
    box.advance(60)
    adopt()

    allow(CI, "replace", 100, "6", 32768, last_port)
    assert ("blocked" in verdicts(box, API)) == restored
    box.advance(200, sweeps=False)

    cut = all(words in told(scene, acl) for words in ("the API (TCP 443)", "demo was cut"))
    assert (scene.drift(acl) == {}, cut) == (restored, restored)


def test_a_listeners_clients_are_an_optional_path(box, scene, adopt):
    e, https = box.estate, "ingress/tcp:443 0.0.0.0/0"
    action = {"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "404", "ContentType": "text/plain"}}
    box.client("elbv2", BUILDER).create_listener(
        LoadBalancerArn=e.alb, Protocol="HTTP", Port=443, DefaultActions=[action]
    )
    adopt()
    assert verdicts(box, "Clients to load balancers") == {"open"}

    scene.revoke(e.alb_group, https, CI)
    box.advance(200, sweeps=False)

    assert list(scene.drift(e.alb_group)) == [https]  # `protect` restores only what a required path needs.
    assert "clients to load balancers (TCP 443) for demo was cut" in told(scene, e.alb_group)


@on("eksctl", "pod-subnets")
def test_subnets_that_have_only_a_role_or_only_pods_are_members(box, adopt, layout):
    ec2 = box.client("ec2", BUILDER)
    in_vpc = {s["SubnetId"] for s in ec2.describe_subnets()["Subnets"] if s["VpcId"] == box.estate.vpc}
    free, taken = (
        ec2.create_subnet(VpcId=box.estate.vpc, CidrBlock=f"10.0.{n}.0/24")["Subnet"]["SubnetId"] for n in (7, 8)
    )
    ec2.create_tags(Resources=[free, taken], Tags=[{"Key": "kubernetes.io/role/elb", "Value": "1"}])
    ec2.create_tags(Resources=[taken], Tags=[{"Key": "kubernetes.io/cluster/other", "Value": "owned"}])

    assert {resource for resource in adopt() if resource.startswith("subnet-")} == in_vpc | {free}


@on("ipv6")
def test_in_an_ipv6_cluster_no_ipv4_rule_makes_a_workaround_needless(box, scene, adopt, layout):
    nodes = box.estate.node_group
    scene.revoke(nodes, "egress/all ::/0", BUILDER)
    box.advance(60)
    adopt()

    scene.authorize(nodes, f"egress/all {nodes}")
    box.advance(200, sweeps=False)

    assert scene.outcomes(nodes) == ["held would-harm"]
