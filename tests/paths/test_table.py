"""`cluster_paths` against the sandbox: what is read from AWS, and what the table then says."""

import pytest

from undrift.impact.survey import cluster_paths
from undrift.model.resource import Refused
from undrift_sandbox.gaps.nodegroups import IMAGE

AWS = "Nodes to AWS APIs and registries"
HYBRID = "Hybrid networks to the API"
EVERYTHING = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}


def rows(box, path, service="TCP 443", cluster="demo"):
    as_function = box.aws(box.reconcile.caller)
    return [row for row in cluster_paths(as_function, cluster) if (row.path, row.service) == (path, service)]


def only(box, *which):
    (row,) = rows(box, *which)
    return row.verdict, row.reason


def entry(box, number, action, cidr, protocol="-1", ports=None, acl=None, egress=False):
    params = {"PortRange": {"From": ports[0], "To": ports[1]}} if ports else {}
    params["Ipv6CidrBlock" if ":" in cidr else "CidrBlock"] = cidr
    box.client("ec2").create_network_acl_entry(
        NetworkAclId=acl or box.estate.acl,
        Egress=egress,
        RuleNumber=number,
        RuleAction=action,
        Protocol=protocol,
        **params,
    )


def transit_gateway(box):
    return box.client("ec2").create_transit_gateway()["TransitGateway"]["TransitGatewayId"]


def test_every_required_path_of_the_demo_cluster_is_open_and_only_reads_are_made(box):
    required = [row for row in cluster_paths(box.aws(), "demo") if row.required]

    assert [row.verdict for row in required] == ["open"] * 6
    assert {row.sources for row in required} == {tuple(sorted(box.estate.private_subnets))}
    assert {call.service for call in box.calls} == {"ec2", "eks", "elbv2"}
    assert all(call.operation.startswith(("Describe", "List")) for call in box.calls)


@pytest.mark.parametrize("name", ["absent", "", "demo/../x"])
def test_an_unknown_cluster_is_refused(box, name):
    with pytest.raises(Refused, match="no EKS cluster named"):
        cluster_paths(box.aws(), name)


def test_too_many_kinds_of_node_are_unknown(box, monkeypatch):
    monkeypatch.setattr("undrift.impact.paths.MAX_PLACES", 2)

    assert {(row.verdict, row.reason[:31]) for row in cluster_paths(box.aws(), "demo")} == {
        ("unknown", "nodes and pods have more than 2")
    }


@pytest.mark.parametrize("layout", ["pod-subnets"])
def test_pods_with_their_own_groups_are_the_first_to_be_left_out(box, monkeypatch, layout):
    monkeypatch.setattr("undrift.impact.paths.MAX_PLACES", 5)

    assert {row.verdict for row in rows(box, "Cluster DNS", "UDP 53")} == {"open", "unknown"}
    assert only(box, "Nodes to the API") == ("open", "")


def test_load_balancers_that_may_not_be_read_are_left_out(box):
    box.refuse("DescribeLoadBalancers", "AccessDenied")

    assert only(box, AWS) == ("open", "")


def test_an_acl_blocks_dns_between_subnets_only(box, tcp_only):
    tcp_only()

    found = {row.verdict: row.reason for row in rows(box, "Cluster DNS", "UDP 53")}

    assert found.keys() == {"open", "blocked"}
    assert found["blocked"].startswith(f"no ingress entry of {box.estate.acl} allows")


def test_denying_the_vpc_resolver_blocks_nothing(box):
    entry(box, 10, "deny", "10.0.0.2/32")
    entry(box, 11, "deny", "10.0.1.2/32")

    assert only(box, "Cluster DNS", "UDP 53") == ("open", "")


def test_return_ports_count_in_the_nat_gateways_subnet(box):
    ec2, estate = box.client("ec2"), box.estate
    acl = ec2.create_network_acl(VpcId=estate.vpc)["NetworkAcl"]["NetworkAclId"]
    entry(box, 100, "allow", "0.0.0.0/0", "6", (443, 443), acl)
    entry(box, 100, "allow", "0.0.0.0/0", acl=acl, egress=True)
    (default,) = ec2.describe_network_acls(NetworkAclIds=[estate.acl])["NetworkAcls"]
    (link,) = (a for a in default["Associations"] if a["SubnetId"] == estate.public_subnets[0])
    ec2.replace_network_acl_association(AssociationId=link["NetworkAclAssociationId"], NetworkAclId=acl)
    assert only(box, AWS) == ("blocked", f"no ingress entry of {acl} allows the replies, to ports 1024-65535")

    entry(box, 110, "allow", "0.0.0.0/0", "6", (32768, 65535), acl)
    assert only(box, AWS)[0] == "unknown"

    entry(box, 120, "allow", "0.0.0.0/0", "6", (1024, 32767), acl)
    assert only(box, AWS) == ("open", "")


def test_a_transit_gateway_is_unknown_and_a_bare_internet_gateway_is_blocked(box):
    default = {"RouteTableId": box.estate.private_route_table, "DestinationCidrBlock": "0.0.0.0/0"}

    box.client("ec2").replace_route(**default, TransitGatewayId=(gateway := transit_gateway(box)))
    verdict, reason = only(box, AWS)
    assert verdict == "unknown"
    assert gateway in reason

    box.client("ec2").replace_route(**default, GatewayId=box.estate.internet_gateway)
    verdict, reason = only(box, AWS)
    assert verdict == "blocked"
    assert "needs a public address" in reason


def test_endpoints_serve_a_cluster_with_no_way_out(box):
    ec2, estate = box.client("ec2"), box.estate
    ec2.delete_route(RouteTableId=estate.private_route_table, DestinationCidrBlock="0.0.0.0/0")
    assert only(box, AWS) == ("blocked", f"{estate.private_route_table} has no route to the internet")

    for service in ("ec2", "ecr.api", "ecr.dkr", "s3"):
        ec2.create_vpc_endpoint(
            VpcId=estate.vpc,
            VpcEndpointType="Interface",
            ServiceName=f"com.amazonaws.us-east-1.{service}",
            SubnetIds=estate.private_subnets[:1],
            SecurityGroupIds=[estate.control_plane_group],  # It takes 443 from the nodes.
            PrivateDnsEnabled=True,
        )

    assert only(box, AWS) == ("open", "")
    assert [(row.verdict, row.required) for row in rows(box, "Nodes to public registries")] == [("blocked", False)]


def test_a_gateway_endpoint_and_its_prefix_list_keep_s3_open_without_other_egress(box):
    ec2, estate = box.client("ec2"), box.estate
    ec2.create_vpc_endpoint(
        VpcId=estate.vpc, ServiceName="com.amazonaws.us-east-1.s3", RouteTableIds=[estate.private_route_table]
    )
    (table,) = ec2.describe_route_tables(RouteTableIds=[estate.private_route_table])["RouteTables"]
    (s3,) = (route["DestinationPrefixListId"] for route in table["Routes"] if "DestinationPrefixListId" in route)
    ec2.delete_route(RouteTableId=estate.private_route_table, DestinationCidrBlock="0.0.0.0/0")
    ec2.revoke_security_group_egress(GroupId=estate.node_group, IpPermissions=[EVERYTHING])
    https = {"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443, "PrefixListIds": [{"PrefixListId": s3}]}
    ec2.authorize_security_group_egress(GroupId=estate.node_group, IpPermissions=[https])

    assert {row.destinations: row.verdict for row in rows(box, AWS)} == {("S3",): "open", ("the internet",): "blocked"}

    box.refuse("GetManagedPrefixListEntries", "UnauthorizedOperation")
    assert {row.verdict for row in rows(box, AWS)} == {"unknown"}


def test_hybrid_networks_need_a_route_and_a_rule(box):
    ec2, estate, remote = box.client("ec2"), box.estate, "10.48.126.0/23"
    box.client("eks").update_cluster_config(
        name="demo", remoteNetworkConfig={"remoteNodeNetworks": [{"cidrs": [remote]}]}
    )
    box.advance(30, sweeps=False)
    assert f"does not reach {remote}" in only(box, HYBRID)[1]

    ec2.create_route(
        RouteTableId=estate.private_route_table, DestinationCidrBlock=remote, TransitGatewayId=transit_gateway(box)
    )
    verdict, reason = only(box, HYBRID)
    assert verdict == "blocked"
    assert reason.startswith("no ingress rule of")

    ec2.authorize_security_group_ingress(
        GroupId=estate.control_plane_group, IpProtocol="tcp", FromPort=443, ToPort=443, CidrIp=remote
    )
    assert only(box, HYBRID)[0] == only(box, "Control plane to hybrid kubelets", "TCP 10250")[0] == "unknown"


def test_a_self_managed_node_is_judged_by_its_own_groups(box):
    estate = box.estate
    box.client("ec2").run_instances(
        ImageId=IMAGE,
        MinCount=1,
        MaxCount=1,
        SubnetId=estate.public_subnets[1],
        SecurityGroupIds=[estate.alb_group],
        TagSpecifications=[
            {"ResourceType": "instance", "Tags": [{"Key": "kubernetes.io/cluster/demo", "Value": "owned"}]}
        ],
    )

    blocked = [row.sources for row in rows(box, "Nodes to the API") if row.verdict == "blocked"]

    assert blocked == [(estate.public_subnets[1],)]


def test_an_ipv6_cluster_is_judged_by_its_ipv6_entries(box):
    ec2, eks = box.client("ec2"), box.client("eks")
    vpc = ec2.create_vpc(CidrBlock="10.6.0.0/16", AmazonProvidedIpv6CidrBlock=True)["Vpc"]
    prefix = vpc["Ipv6CidrBlockAssociationSet"][0]["Ipv6CidrBlock"].removesuffix("00::/56")
    subnets = [
        ec2.create_subnet(VpcId=vpc["VpcId"], CidrBlock=f"10.6.{n}.0/24", Ipv6CidrBlock=f"{prefix}0{n}::/64")["Subnet"]
        for n in (1, 2)
    ]
    ids, role = [subnet["SubnetId"] for subnet in subnets], "arn:aws:iam::123456789012:role/six"
    config = {"subnetIds": ids, "endpointPrivateAccess": True}
    eks.create_cluster(
        name="six", roleArn=role, resourcesVpcConfig=config, kubernetesNetworkConfig={"ipFamily": "ipv6"}
    )
    assert only(box, "Cluster DNS", "UDP 53", "six")[0] == "unknown"  # It has no nodes yet.

    eks.create_nodegroup(clusterName="six", nodegroupName="nodes", nodeRole=role, subnets=ids)
    (acl,) = ec2.describe_network_acls(Filters=[{"Name": "vpc-id", "Values": [vpc["VpcId"]]}])["NetworkAcls"]
    for egress in (False, True):
        entry(box, 90, "allow", "::/0", acl=acl["NetworkAclId"], egress=egress)
    entry(box, 20, "deny", "0.0.0.0/0", "17", (53, 53), acl["NetworkAclId"])
    (group,) = (g for g in ec2.describe_security_groups()["SecurityGroups"] if "-six-" in g["GroupName"])
    inward = {"IpProtocol": "udp", "FromPort": 53, "ToPort": 53, "UserIdGroupPairs": [{"GroupId": group["GroupId"]}]}
    ec2.authorize_security_group_egress(GroupId=group["GroupId"], IpPermissions=[inward])
    assert only(box, "Cluster DNS", "UDP 53", "six") == ("open", "")

    entry(box, 10, "deny", "::/0", "17", (53, 53), acl["NetworkAclId"])
    reasons = {row.reason for row in rows(box, "Cluster DNS", "UDP 53", "six")}
    assert reasons == {"", f"ingress entry 10 of {acl['NetworkAclId']} denies it"}
