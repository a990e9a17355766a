"""Real Terraform takes a cluster through its life as a trusted pipeline, and judges the reverts of console edits."""

import json
import re

import pytest

from tests.simulation import harms, packets, state
from tests.terraform.workspace import NEEDS_TERRAFORM, PIPELINE

pytestmark = NEEDS_TERRAFORM

CLUSTER = "shop"
SETTLE = 10 * 60
ANYWHERE = "0.0.0.0/0"


@pytest.fixture
def space(bare, workspace):
    """The estate, built and adopted. EKS takes minutes, as it does in AWS."""
    bare.account.create_seconds, bare.account.update_seconds = 150, 240
    space = workspace("cluster")
    space.apply()
    bare.advance(120)
    space.undrift("adopt", "--cluster", CLUSTER, "--trust", PIPELINE, "--yes")
    bare.advance(120)
    return space


def guarded(space):
    return set(json.loads(space.undrift("export", "--json"))["resources"])


def members(space):
    ids, names = space.ids(), ("vpc", "cluster", "nodegroup", "public_table", "private_acl", "default_acl")
    client = space.box.client("autoscaling")
    (group,) = client.describe_auto_scaling_groups(AutoScalingGroupNames=[ids["scaling_group"]])["AutoScalingGroups"]
    return {
        *(ids[name] for name in (*names, "cluster_group", "control_plane_group", "node_group", "launch_template")),
        *(*ids["private_subnets"], *ids["public_subnets"], *ids["private_tables"]),
        group["AutoScalingGroupARN"],
    }


def is_cut(box, vpc):
    """By the simulation's packet oracle, which shares nothing with the engine."""
    with box.account.moto.mounted():
        if CLUSTER not in box.account.moto.eks.clusters:
            return False
        now = state.read(box.account.moto, vpc, CLUSTER)
    return any(map(harms.is_cut, packets.fates(now).values()))


def apply_quietly(space, *options, **variables):
    """Any warning is about a resource behind a cut that the apply really made, and has ended. True if it made one."""
    box, vpc, cuts = space.box, space.ids()["vpc"], []
    space.on_write = lambda: cuts.append(is_cut(box, vpc))
    box.alerts.clear()

    space.apply(*options, **variables)
    box.advance(SETTLE)

    warnings = [each for alert in box.alerts for each in alert["incidents"] if each["severity"] != "info"]
    of_cuts = {
        each["resource"]
        for each in warnings
        if any(cuts) and re.search(" was (cut|found blocked) ", " ".join([*each["impact"], each["outcome"]]))
    }
    assert [(each["headline"], each["outcome"]) for each in warnings if each["resource"] not in of_cuts] == []
    assert json.loads(space.undrift("status", "--json"))["open"] == []
    assert space.writes_by_undrift() == []
    return any(cuts)


def test_a_cluster_is_followed_from_its_adoption_to_its_destruction(space):
    before = members(space)
    assert guarded(space) == before
    steps = [
        ("roll the nodegroup", [], {"instance_type": "m6i.large"}, False),
        # The old group's rules go before its nodes have been replaced.
        ("replace a group", [], {"node_group_description": "Shared by all nodes"}, True),
        ("replace the NAT gateway", ["-replace=aws_nat_gateway.this"], {}, True),
        ("add a zone", [], {"zones": 3}, None),  # Whether a subnet gets its ACL and route in time is a race.
    ]
    for step, options, variables, cuts in steps:
        assert cuts in (apply_quietly(space, *options, **variables), None), step
        assert guarded(space) == members(space), step
        space.undrift("check")
    assert len(before - members(space)) == 3  # The nodegroup, its Auto Scaling group and the nodes' group.
    assert space.planned() == []

    apply_quietly(space, "-destroy")

    assert guarded(space) == set()


def console_edits(box, ids):
    """Each edit in place, by the resource whose plan shows it."""
    ec2, eks = box.client("ec2"), box.client("eks")
    nodegroup = {"clusterName": CLUSTER, "nodegroupName": ids["nodegroup"].split("/")[2]}
    (api_rule,) = [
        rule["SecurityGroupRuleId"]
        for rule in ec2.describe_security_group_rules()["SecurityGroupRules"]
        if rule["GroupId"] == ids["control_plane_group"]
    ]

    def modify(group, rule, port, **fields):
        wanted = {"IpProtocol": "tcp", "FromPort": port, "ToPort": port, **fields}
        change = {"SecurityGroupRuleId": rule, "SecurityGroupRule": wanted}
        return lambda: ec2.modify_security_group_rules(GroupId=ids[group], SecurityGroupRules=[change])

    metrics, own = "aws_vpc_security_group_ingress_rule.metrics", ("node_group", ids["metrics_rule"])
    entry = {"NetworkAclId": ids["private_acl"], "Egress": False, "RuleNumber": 100, "RuleAction": "allow"}
    route = {"RouteTableId": ids["private_tables"][0], "DestinationCidrBlock": ANYWHERE}
    return [
        (metrics, modify(*own, 9200, CidrIpv4="10.30.0.0/16", Description="Metrics")),
        (metrics, modify(*own, 9100, CidrIpv4=ANYWHERE)),
        (metrics, modify(*own, 9100, CidrIpv4="10.30.0.0/16", Description="Edited")),
        ("aws_vpc_security_group_egress_rule.all", modify("node_group", ids["egress_rule"], 443, CidrIpv4=ANYWHERE)),
        (
            "aws_security_group_rule.cluster",
            modify("control_plane_group", api_rule, 8443, ReferencedGroupId=ids["node_group"]),
        ),
        (
            'aws_network_acl_rule.private["inbound"]',
            lambda: ec2.replace_network_acl_entry(**entry, Protocol="-1", CidrBlock="10.0.0.0/8"),
        ),
        ("aws_route.nat[0]", lambda: ec2.replace_route(**route, GatewayId=ids["internet_gateway"])),
        (
            "aws_subnet.private[1]",
            lambda: ec2.create_tags(Resources=ids["private_subnets"][1:], Tags=[{"Key": "team", "Value": "data"}]),
        ),
        (
            "aws_eks_cluster.this",
            lambda: eks.update_cluster_config(name=CLUSTER, resourcesVpcConfig={"publicAccessCidrs": [ANYWHERE]}),
        ),
        (
            "aws_eks_node_group.workers",
            lambda: eks.update_nodegroup_config(**nodegroup, labels={"addOrUpdateLabels": {"role": "batch"}}),
        ),
    ]


def test_the_plan_is_empty_after_each_console_edit_in_place_and_its_revert(bare, space):
    ids, baseline = space.ids(), space.undrift("export")
    for address, edit in console_edits(bare, ids):
        edit()
        if "_eks_" in address:
            bare.clock.sleep(bare.account.update_seconds)
        assert address in space.planned()

        bare.advance(20 * 60)  # Longer than the window in which repairs of one item add up to a fight.

        assert space.planned() == [], address
    assert space.ids() == ids
    assert space.undrift("export") == baseline
