"""Plans in the shape that Terraform 1.11 and version 6 of the AWS provider print, against the demo cluster."""

import json

import pytest

from undrift.model.resource import Refused
from undrift_cli.terraform import check_plan

SECRET = "hunter2-s3cret"
REMOTE = [{"remote_node_networks": [{"cidrs": ["10.48.126.0/23"]}], "remote_pod_networks": []}]
ALL = {"protocol": "-1", "from_port": 0, "to_port": 0}
REPLACE = ["delete", "create"]


def planned(kind, before, after, unknown=None, actions=None, **more):
    actions = actions or ["update" if before and after else "create" if after else "delete"]
    change = {"actions": actions, "before": before, "after": after, "after_unknown": unknown or {}, **more}
    return {"address": f'module.m.{kind}.x["{SECRET}"]', "mode": "managed", "type": kind, "change": change}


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

    (unknown,) = check(lost, planned("aws_vpc_security_group_egress_rule", None, https, {"cidr_ipv4": True}))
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
