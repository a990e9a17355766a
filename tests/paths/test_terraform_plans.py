"""Plans in the shape that Terraform 1.11 and version 6 of the AWS provider print, against the demo cluster."""

import json

import pytest

from tests.paths.plans import ALL, REPLACE, SECRET, planned
from undrift.model.resource import Refused
from undrift_cli.terraform import check_plan

REMOTE = [{"remote_node_networks": [{"cidrs": ["10.48.126.0/23"]}], "remote_pod_networks": []}]


@pytest.fixture
def check(box, adopt, tmp_path):
    adopt()

    def findings(*changes, guards=None, **document):
        path = tmp_path / "plan.json"
        plan = {"format_version": "1.2", "variables": {"a": {"value": SECRET}}, "resource_changes": changes}
        path.write_text(json.dumps(plan | document))
        found = check_plan(box.aws(), path, box.runtime().store.guards() if guards is None else guards)
        assert SECRET not in repr(found)
        return found

    return findings


def kinds(findings):
    return sorted({finding.kind for finding in findings})


def test_a_guarded_cluster_that_would_be_replaced_or_deleted(box, check):
    cluster = {"id": "demo", "arn": box.estate.cluster_arn, "remote_network_config": [], "tags": {"token": SECRET}}
    hybrid = {"remote_network_config": REMOTE}

    def replaced(after, **more):
        return planned("aws_eks_cluster", cluster, after, {"arn": True, "id": True}, REPLACE, **more)

    (finding,) = check(replaced(hybrid, replace_paths=[["remote_network_config"]]))
    assert (finding.kind, finding.resource, finding.blocks) == ("replaces-cluster", box.estate.cluster_arn, True)
    assert "in place" in finding.advice
    assert "undrift fix --cluster demo" in finding.advice
    assert check(replaced(hybrid)) == [finding]
    assert (
        "Other attributes" in check(replaced(hybrid, replace_paths=[["name"], ["remote_network_config", 0]]))[0].advice
    )
    assert check(replaced(hybrid, replace_paths=[["role_arn"]]))[0].advice == ""

    assert kinds(check(planned("aws_eks_cluster", cluster, None))) == ["deletes-cluster"]
    assert check(planned("aws_eks_cluster", cluster, None), guards={}) == []
    assert check(planned("aws_eks_cluster", cluster, None, actions=["forget"])) == []
    assert check(planned("aws_eks_cluster", cluster, cluster | hybrid)) == []


def test_a_pinned_web_acl_may_be_swapped_but_not_removed(box, check):
    kind, link = "aws_wafv2_web_acl_association", {"resource_arn": box.estate.alb, "web_acl_arn": box.estate.web_acl}

    (finding,) = check(planned(kind, link, None))
    assert finding.message == f"Pinned web_acl/attached would be removed from {box.estate.alb}."
    assert kinds(check(planned("aws_lb", {"arn": box.estate.alb}, None))) == ["removes-pin"]
    assert check(planned(kind, link, {"resource_arn": box.estate.alb}, {"web_acl_arn": True}, REPLACE)) == []
    assert check(planned(kind, None, link), planned(kind, link, None)) == []


def test_lost_egress_is_a_cut_unless_other_rules_make_up_for_it(box, check):
    group = box.estate.node_group
    before = {"id": group, "egress": [ALL | {"cidr_blocks": ["0.0.0.0/0"], "description": SECRET}], "ingress": []}
    lost = planned("aws_security_group", before, before | {"egress": []})
    inward = {"security_group_id": group, "type": "egress", "self": True} | ALL
    https = {"security_group_id": group, "ip_protocol": "tcp", "from_port": 443, "to_port": 443}
    to_nodes = planned("aws_security_group_rule", None, inward, {"id": True, "source_security_group_id": True})

    assert check(lost)[0].message.startswith("Cluster DNS (UDP 53) for demo would be cut between")
    assert [f.message[:26] for f in check(lost, to_nodes)] == [
        "The path from nodes to the",
        "The path from nodes to AWS",
    ]
    assert (
        check(lost, to_nodes, planned("aws_vpc_security_group_egress_rule", None, https | {"cidr_ipv4": "0.0.0.0/0"}))
        == []
    )

    to_somewhere = planned("aws_vpc_security_group_egress_rule", None, https, {"cidr_ipv4": True})
    assert cut_paths(check(lost, to_somewhere)) == {"Cluster DNS (UDP 53)", "Cluster DNS (TCP 53)"}
    (unknown,) = check(lost, to_nodes, to_somewhere)
    assert (unknown.kind, unknown.blocks) == ("unknown", False)
    assert "unknown until apply" in unknown.message


def test_acl_entries_inline_separate_and_taken_over(box, check):
    acl = box.estate.acl
    allow = {"rule_no": 100, "action": "allow", "cidr_block": "0.0.0.0/0", "ipv6_cidr_block": ""} | ALL
    tcp = allow | {"protocol": "6", "to_port": 65535}
    before = {"id": acl, "ingress": [allow], "egress": [allow], "subnet_ids": None}
    deny = {"network_acl_id": acl, "rule_number": 50, "rule_action": "deny", "egress": True, "cidr_block": "10.0.0.0/8"}
    dns = {"protocol": "udp", "from_port": 53, "to_port": 53}

    (inline,) = check(planned("aws_default_network_acl", before, before | {"ingress": [tcp]}))
    assert inline.message.endswith(f"by entry 100 of {acl}.")
    (separate,) = check(planned("aws_network_acl_rule", None, deny | dns, {"id": True}))
    assert separate.message.endswith(f"by entry 50 of {acl}.")

    bare = {"default_network_acl_id": acl, "ingress": [allow], "egress": []}
    assert (
        f"removal of egress entry 100 from {acl}"
        in check(planned("aws_default_network_acl", None, bare, {"id": True}))[0].message
    )
    assert check(planned("aws_default_network_acl", before, None)) == []  # Terraform only lets go of it.


def test_routes_gateways_and_associations(box, check):
    e = box.estate
    route = {"route_table_id": e.private_route_table, "destination_cidr_block": "0.0.0.0/0"}
    by_nat = route | {"nat_gateway_id": e.nat_gateway}
    link = {"subnet_id": e.private_subnets[0], "route_table_id": e.private_route_table}
    nat = {"id": e.nat_gateway}

    assert kinds(check(planned("aws_route", by_nat, None))) == ["cuts-path"]
    assert kinds(check(planned("aws_nat_gateway", nat, None))) == ["cuts-path"]
    assert kinds(check(planned("aws_route_table_association", link, None))) == ["cuts-path"]
    assert check(planned("aws_route", by_nat, by_nat, {"network_interface_id": True}, REPLACE)) == []

    new_nat = planned("aws_nat_gateway", nat, {"subnet_id": e.public_subnets[1]}, {"id": True}, REPLACE)
    assert kinds(check(new_nat, planned("aws_route", by_nat, route, {"nat_gateway_id": True}))) == ["unknown"]
    to_new_table = planned(
        "aws_route_table_association", link, {"subnet_id": link["subnet_id"]}, {"route_table_id": True}
    )
    assert kinds(check(to_new_table)) == ["unknown"]


def test_what_cannot_be_judged_is_unknown_and_what_is_no_plan_is_refused(box, check):
    rule = {"security_group_id": box.estate.node_group, "type": "egress", "cidr_blocks": [SECRET]} | ALL
    elsewhere = rule | {"security_group_id": "sg-0123456789abcdef0", "cidr_blocks": ["0.0.0.0/0"]}

    assert kinds(check(planned("aws_security_group_rule", rule, None))) == ["unknown"]
    assert "does not exist in this account" in check(planned("aws_security_group_rule", elsewhere, None))[0].message
    assert check(planned("aws_db_instance", {"password": SECRET}, None)) == []
    with pytest.raises(Refused, match="a state, not a plan"):
        check(resource_changes=None)
    with pytest.raises(Refused, match="a plan that failed"):
        check(errored=True)


def cut_paths(findings):
    return {
        f.message.partition(" for demo")[0].removeprefix("The path from ") for f in findings if f.kind == "cuts-path"
    }


def test_replacing_the_nodes_group_cuts_the_nodes_that_run_in_it(box, check):
    e = box.estate
    group = planned("aws_security_group", {"id": e.node_group}, {"name": "nodes"}, {"id": True}, ["create", "delete"])
    nodegroups = [planned("aws_eks_node_group", {"arn": arn}, None) for arn in e.nodegroup_arns]

    first, *_ = check(group)
    assert (first.kind, first.message[:20]) == ("cuts-path", "Cluster DNS (UDP 53)")
    assert f"remove {e.node_group} in a later one" in first.advice
    assert kinds(check(group, *nodegroups)) == ["risky", "unknown"]  # Its nodes go too.
    assert cut_paths(check(group, planned("aws_eks_cluster", {"arn": e.cluster_arn}, None))) == set()


def test_a_nodegroup_that_goes_before_its_replacement_comes(box, check):
    def replaced(actions):
        return check(planned("aws_eks_node_group", {"arn": box.estate.nodegroup_arns[1]}, {"labels": {}}, {}, actions))

    assert kinds(replaced(REPLACE)) == ["replaces-nodegroup"]
    assert kinds(replaced(["create", "delete"])) == ["risky"]


@pytest.mark.parametrize("layout", ["private"])
def test_endpoints_that_change_go_or_come(box, check, layout):
    e, aws = box.estate, {"nodes to AWS APIs and registries (TCP 443)"}
    found = {
        each["ServiceName"].split(".", 3)[3]: each
        for each in box.client("ec2").describe_vpc_endpoints()["VpcEndpoints"]
    }
    s3, ecr = {"id": found["s3"]["VpcEndpointId"]}, found["ecr.api"]
    was = {"id": ecr["VpcEndpointId"], "private_dns_enabled": True, "subnet_ids": ecr["SubnetIds"]}
    was |= {"security_group_ids": [ecr["Groups"][0]["GroupId"]]}
    link = {"vpc_endpoint_id": s3["id"], "route_table_id": e.private_route_table}

    for change in ({"private_dns_enabled": False}, {"security_group_ids": [e.default_group]}, {"subnet_ids": []}):
        assert cut_paths(check(planned("aws_vpc_endpoint", was, was | change))) == aws, change
    for change in ({"security_group_ids": [e.node_group]}, {"subnet_ids": ecr["SubnetIds"][:1]}):
        assert cut_paths(check(planned("aws_vpc_endpoint", was, was | change))) == set(), change
    assert cut_paths(check(planned("aws_vpc_endpoint_route_table_association", link, None))) == aws

    def remade(unknown=None, **values):
        new = {"vpc_id": e.vpc, "service_name": "com.amazonaws.us-east-1.s3", "vpc_endpoint_type": "Gateway"} | values
        return check(planned("aws_vpc_endpoint", s3, new, {"id": True} | (unknown or {}), REPLACE))

    assert cut_paths(remade(route_table_ids=[e.private_route_table])) == set()
    assert cut_paths(remade(route_table_ids=[e.public_route_table])) == aws
    assert kinds(remade({"route_table_ids": True})) == ["risky", "unknown"]


def test_a_new_endpoint_with_a_closed_group_takes_the_services_name(box, check):
    e = box.estate
    new = {"vpc_id": e.vpc, "service_name": "com.amazonaws.us-east-1.sts", "vpc_endpoint_type": "Interface"}
    new |= {"private_dns_enabled": True, "subnet_ids": list(e.private_subnets)}

    (cut,) = check(planned("aws_vpc_endpoint", None, new | {"security_group_ids": [e.default_group]}, {"id": True}))
    assert (cut.kind, cut.resource) == ("cuts-path", "a new VPC endpoint")
    assert (
        check(planned("aws_vpc_endpoint", None, new | {"security_group_ids": [e.control_plane_group]}, {"id": True}))
        == []
    )
    assert kinds(check(planned("aws_vpc_endpoint", None, new, {"id": True, "security_group_ids": True}))) == ["unknown"]


def test_a_prefix_lists_entries(box, check):
    ec2, e = box.client("ec2", "role-atlantis"), box.estate
    made = ec2.create_managed_prefix_list(
        PrefixListName="nodes", AddressFamily="IPv4", MaxEntries=5, Entries=[{"Cidr": "10.0.0.0/16"}]
    )
    name, https = made["PrefixList"]["PrefixListId"], {"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443}
    ec2.authorize_security_group_ingress(
        GroupId=e.control_plane_group, IpPermissions=[https | {"PrefixListIds": [{"PrefixListId": name}]}]
    )
    ec2.revoke_security_group_ingress(
        GroupId=e.control_plane_group, IpPermissions=[https | {"UserIdGroupPairs": [{"GroupId": e.node_group}]}]
    )
    kind, entry = "aws_ec2_managed_prefix_list_entry", {"prefix_list_id": name, "cidr": "10.0.0.0/16"}

    assert cut_paths(check(planned(kind, entry, None))) == {"nodes to the API (TCP 443)"}
    assert check(planned(kind, entry, None), planned(kind, None, entry | {"cidr": "10.0.0.0/20"})) == []
    assert kinds(check(planned(kind, entry, None), planned(kind, None, {"prefix_list_id": name}, {"cidr": True}))) == [
        "unknown"
    ]


def test_one_route_that_cannot_be_read_leaves_the_others_judged(box, check):
    e = box.estate
    default, other = {"cidr_block": "0.0.0.0/0", "nat_gateway_id": e.nat_gateway}, {"cidr_block": "198.51.100.0/24"}
    before = {"id": e.private_route_table, "route": [default]}

    for route, unknown in ((other, {"transit_gateway_id": True}), (other | {"a_new_target_arn": "arn:aws:x"}, {})):
        found = check(planned("aws_route_table", before, before | {"route": [route]}, {"route": [unknown]}))
        assert kinds(found) == ["cuts-path", "unknown"]
        assert "routes/198.51.100.0/24" in found[-1].message


@pytest.mark.parametrize("layout", ["transit-gateway"])
def test_a_transit_gateways_attachment(box, check, layout):
    (gateway,) = box.client("ec2").describe_transit_gateways()["TransitGateways"]
    kind, link = "aws_ec2_transit_gateway_vpc_attachment", {"transit_gateway_id": gateway["TransitGatewayId"]}
    ours = link | {"vpc_id": box.estate.vpc}

    assert "cuts-path" in kinds(check(planned(kind, ours, None)))
    assert kinds(check(planned(kind, link | {"vpc_id": "vpc-0123456789abcdef0"}, None))) == ["unknown"]
    assert kinds(check(planned(kind, ours, ours, actions=REPLACE))) == ["unknown"]


def test_what_no_path_rests_on_is_judged_as_an_alert_would_judge_it(box, check):
    e, cluster = box.estate, box.client("eks").describe_cluster(name="demo")["cluster"]
    key, role = {"arn": cluster["encryptionConfig"][0]["provider"]["keyArn"], "is_enabled": True}, cluster["roleArn"]
    policy = {"role": role.rpartition("/")[2], "policy_arn": "arn:aws:iam::aws:policy/AmazonEKSClusterPolicy"}
    admin = {"cluster_name": "demo", "principal_arn": role, "access_scope": [{"type": "cluster"}]}
    admin |= {"policy_arn": "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"}
    addon = {"cluster_name": "demo", "addon_name": "coredns", "addon_version": "v1", "configuration_values": SECRET}
    ssh = {
        "security_group_id": e.node_group,
        "ip_protocol": "tcp",
        "from_port": 22,
        "to_port": 22,
        "cidr_ipv4": "0.0.0.0/0",
    }
    nodegroup = {"arn": e.nodegroup_arns[1], "taint": []}
    dhcp = {"vpc_id": e.vpc, "dhcp_options_id": "dopt-0123456789abcdef0"}
    subnet = {"id": e.private_subnets[0], "map_public_ip_on_launch": False}
    audience = {
        "arn": next(r for r in box.runtime().store.guards() if "oidc" in r),
        "client_id_list": ["sts.amazonaws.com"],
    }
    entry = {"cluster_name": "demo", "principal_arn": role, "type": "STANDARD"}
    identity = {"cluster_name": "demo", "namespace": "shop", "service_account": "cart", "role_arn": role}
    firewall = {"arn": e.web_acl, "default_action": [{"allow": [{}], "block": []}]}
    blocking = firewall | {"default_action": [{"allow": [], "block": [{}]}]}
    logged = {"arn": e.cluster_arn, "enabled_cluster_log_types": ["audit"], "version": "1.33"}
    taint = {"key": "drain", "value": "", "effect": "NO_EXECUTE"}

    for change, kind, words in [
        (planned("aws_kms_key", key, key | {"is_enabled": False}), "breaks-dependency", "made unusable"),
        (planned("aws_vpc_dhcp_options_association", dhcp, None), "risky", "DHCP"),
        (planned("aws_subnet", subnet, subnet | {"map_public_ip_on_launch": True}), "exposes", "public addresses"),
        (planned("aws_iam_openid_connect_provider", audience, audience | {"client_id_list": []}), "risky", "useless"),
        (planned("aws_eks_access_entry", entry, None), "risky", "locked out"),
        (planned("aws_eks_pod_identity_association", identity, None), "risky", "shop/cart"),
        (planned("aws_wafv2_web_acl", firewall, blocking), "risky", "blocked"),
        (planned("aws_eks_cluster", logged, logged | {"enabled_cluster_log_types": []}), "risky", "audit"),
        (planned("aws_eks_cluster", logged, logged | {"version": "1.34"}), "risky", "from 1.33 to 1.34"),
        (planned("aws_kms_key", key, None), "breaks-dependency", "lost for good"),
        (
            planned("aws_iam_role", {"arn": role}, {"name": "new"}, {"arn": True}, REPLACE),
            "breaks-dependency",
            "no rights",
        ),
        (planned("aws_iam_role_policy_attachment", policy, None), "risky", "AmazonEKSClusterPolicy"),
        (planned("aws_eks_access_policy_association", None, admin), "exposes", "administrator"),
        (planned("aws_eks_addon", addon, addon | {"configuration_values": SECRET * 2}), "risky", "add-on coredns"),
        (planned("aws_vpc_security_group_ingress_rule", None, ssh), "exposes", "TCP 22"),
        (planned("aws_eks_node_group", nodegroup, nodegroup | {"taint": [taint]}), "risky", "evicted"),
        (
            planned("aws_launch_template", {}, {"vpc_security_group_ids": [e.alb_group]}, actions=["update"]),
            "unknown",
            "not judged",
        ),
    ]:
        found = check(change)
        assert (kinds(found), words in found[0].message) == ([kind], True), found
        assert found[0].blocks == (kind == "breaks-dependency")
