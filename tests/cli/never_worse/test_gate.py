"""No write leaves a cluster worse off."""

import pytest

from tests.cli.never_worse.steps import (
    ALLOW_ALL,
    ANYWHERE,
    HALVES,
    OPEN_SSH,
    ORDINARY,
    PROTECTIVE,
    held,
    nodes,
    replace_nat,
    rows,
    scale,
    work_around_the_api,
)
from undrift.storage.resources import Store
from undrift_sandbox.estate import AUTOSCALER, BUILDER
from undrift_sandbox.gaps.nodegroups import IMAGE


@pytest.mark.parametrize("mode", ["console", "protect", "enforce"])
def test_an_emergency_scale_up_keeps_its_nodes(scene, adopt, undrift, mode):
    adopt("--mode", mode)
    scale(scene, scalingConfig={"maxSize": 40, "desiredSize": 30})
    scene.box.advance(900)

    (incident,) = held(scene)
    assert (nodes(scene), scene.writes(), rows(scene)) == (30, [], [("outage", "lost-capacity")])
    assert "from 30 nodes to 6" in incident["outcome"]
    assert [command["command"].split()[1] for command in incident["commands"]] == ["accept", "fix"]
    undrift("fix", "--cluster", "demo", "--yes").refused("--force")
    assert nodes(scene) == 30
    assert (undrift("fix", "--cluster", "demo", "--yes", "--force").status, nodes(scene)) == (0, 6)


@pytest.mark.parametrize(("mode", "restored"), [("protect", False), ("enforce", True)])
def test_headroom_that_no_node_uses_yet_is_taken_only_under_enforce(scene, adopt, mode, restored):
    adopt("--mode", mode)
    scale(scene, scalingConfig={"maxSize": 40})
    scene.box.advance(300)

    assert (scene.drift(scene.estate.nodegroup_arns[1]) == {}, nodes(scene)) == (restored, 3)


@pytest.mark.parametrize(
    ("mode", "bounds"), [("enforce", {"maxSize": 40}), ("protect", {"minSize": 0, "desiredSize": 0})]
)
def test_nodes_that_eks_does_not_report_yet_count(scene, adopt, mode, bounds):
    adopt("--mode", mode)
    scene.box.account.size_delay = 3600
    scale(scene, scalingConfig=bounds)
    scene.box.clock.sleep(10)
    scene.box.client("eks").describe_nodegroup(clusterName="demo", nodegroupName="workers")
    size = bounds.get("maxSize", 5)
    scene.box.client("autoscaling", AUTOSCALER).set_desired_capacity(
        AutoScalingGroupName=scene.estate.scaling_groups[1], DesiredCapacity=size
    )
    scene.box.advance(300)

    assert nodes(scene) == size
    assert scene.live(scene.estate.nodegroup_arns[1])["settings/min_size"] == "2"


def test_a_taint_that_evicts_is_not_put_back(scene, adopt):
    taint = [{"key": "dedicated", "value": "batch", "effect": "NO_EXECUTE"}]
    scale(scene, caller=BUILDER, taints={"addOrUpdateTaints": taint})
    scene.box.advance(10)
    adopt("--mode", "enforce")
    scale(scene, taints={"removeTaints": taint}, labels={"addOrUpdateLabels": {"mine": "yes"}})
    scene.box.advance(300)

    assert scene.drift(scene.estate.nodegroup_arns[1]) == {"taints/dedicated:NO_EXECUTE": None}
    assert rows(scene) == [("outage", "lost-capacity")]


def test_subnets_are_not_moved_back_into_a_blackhole(scene, adopt, healthy):
    adopt()
    ec2, estate, nat = scene.ec2(), scene.estate, replace_nat(scene)
    table = ec2.create_route_table(VpcId=estate.vpc)["RouteTable"]["RouteTableId"]
    ec2.create_route(RouteTableId=table, DestinationCidrBlock=ANYWHERE, NatGatewayId=nat)
    for old in ec2.describe_route_tables(RouteTableIds=[estate.private_route_table])["RouteTables"][0]["Associations"]:
        ec2.replace_route_table_association(AssociationId=old["RouteTableAssociationId"], RouteTableId=table)
    scene.box.advance(1800)

    assert (healthy(), scene.writes(), rows(scene)) == (True, [], [("outage", "cut-path")])
    assert "AWS APIs and registries (TCP 443) for demo would be cut" in held(scene)[0]["outcome"]


@pytest.mark.parametrize("mode", ["protect", "enforce"])
def test_a_workaround_on_another_group_stays(scene, adopt, healthy, mode):
    adopt("--mode", mode)
    rule = work_around_the_api(scene)
    scene.box.advance(1800)

    assert (healthy(), scene.writes(), rows(scene)) == (True, [], [("outage", "cut-path")])
    assert rule in scene.live(scene.estate.cluster_group)


def test_fix_of_both_groups_restores_the_rule_before_it_revokes_the_workaround(scene, adopt, undrift, healthy):
    adopt()
    rule = work_around_the_api(scene)
    scene.box.advance(200)

    undrift("fix", scene.estate.cluster_group, "--yes").refused("--force")
    assert undrift("fix", "--cluster", "demo", "--yes").status == 0
    ours = [call.operation for call in scene.box.calls if call.caller == "operator" and "Ingress" in call.operation]
    assert (healthy(), ours) == (True, ["AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress"])
    assert rule not in scene.live(scene.estate.cluster_group)


def test_a_write_waits_for_the_repair_that_makes_it_safe(scene, adopt, undrift, healthy):
    adopt()
    rule = f"ingress/tcp:443 {scene.estate.node_group}"
    scene.revoke(scene.estate.control_plane_group, rule)
    late = scene.box.events.pop()
    scene.authorize(scene.estate.cluster_group, rule)
    scene.box.advance(20, sweeps=False)
    assert scene.writes() == []
    scene.box.events.append(late)
    scene.box.advance(120)

    assert (healthy(), undrift("check").status, held(scene)) == (True, 0, [])


def test_fix_does_not_delete_the_only_way_out_nor_half_of_it(scene, adopt, undrift, healthy):
    adopt()
    table, nat = scene.estate.private_route_table, replace_nat(scene)
    for half in HALVES:
        scene.ec2().create_route(RouteTableId=table, DestinationCidrBlock=half, NatGatewayId=nat)
    scene.ec2().delete_route(RouteTableId=table, DestinationCidrBlock=ANYWHERE)
    scene.box.advance(600)

    refused = undrift("fix", table, "--yes")
    refused.refused("--force")
    assert "would be cut" in refused.out
    assert (healthy(), scene.writes()) == (True, [])
    assert {f"routes/{half}" for half in HALVES} <= scene.live(table).keys()
    assert undrift("fix", table, "--dry-run", "--json").json["resources"][0]["harms"][0]["row"] == "outage"
    undrift("fix", table, "--yes", "--force")
    assert not healthy()


def test_a_harm_that_appears_after_the_plan_still_stops_fix(scene, adopt, undrift, healthy, monkeypatch):
    adopt()
    estate, rule = scene.estate, f"ingress/tcp:443 {scene.estate.node_group}"
    scene.authorize(estate.cluster_group, rule, caller="role-ci")

    def while_the_operator_reads(cli, plan):
        scene.revoke(estate.control_plane_group, rule, "role-terraform")
        return True

    monkeypatch.setattr("undrift_cli.invocation.Writing.approve", while_the_operator_reads)
    ran = undrift("fix", estate.cluster_group)

    assert (ran.status, "--force" in ran.out, healthy()) == (1, True, True)


def test_an_open_path_is_not_sent_into_a_transit_gateway(scene, adopt):
    route = {"RouteTableId": scene.estate.private_route_table, "DestinationCidrBlock": ANYWHERE}
    gateway = scene.ec2(BUILDER).create_transit_gateway()["TransitGateway"]["TransitGatewayId"]
    scene.ec2(BUILDER).replace_route(**route, TransitGatewayId=gateway)
    adopt()
    scene.ec2().replace_route(**route, NatGatewayId=scene.estate.nat_gateway)
    scene.box.advance(300)

    assert (scene.writes(), "cannot follow" in held(scene)[0]["outcome"]) == ([], True)


def test_undo_of_a_cut_needs_force(scene, adopt, undrift, healthy):
    adopt()
    scene.entry("replace", scene.estate.acl, 100, protocol="6")
    scene.box.advance(60)
    (incident,) = scene.incidents()

    undrift("undo", incident.id, "--yes").refused("--force")
    assert healthy()
    assert (undrift("undo", incident.id, "--yes", "--force").status, healthy()) == (0, False)


@pytest.mark.parametrize("edit", PROTECTIVE.values(), ids=PROTECTIVE)
def test_a_protection_that_the_console_added_stays_until_fix_which_shows_it(scene, adopt, undrift, edit):
    scene.authorize(scene.estate.node_group, OPEN_SSH, caller=BUILDER)
    adopt()
    edit(scene)
    scene.box.advance(30)

    (incident,) = held(scene)
    assert (scene.writes(), incident["harms"][0]["row"]) == ([], "protection")
    fixed = undrift("fix", "--cluster", "demo", "--yes")
    assert (fixed.status, incident["harms"][0]["message"] in " ".join(fixed.out.split())) == (0, True)
    assert undrift("check").status == 0


@pytest.mark.parametrize("edit", PROTECTIVE.values(), ids=PROTECTIVE)
def test_enforce_reverts_protections_too(scene, adopt, undrift, edit):
    scene.authorize(scene.estate.node_group, OPEN_SSH, caller=BUILDER)
    adopt("--mode", "enforce")
    edit(scene)
    scene.box.advance(120)

    assert (undrift("check").status, scene.outcomes()) == (0, ["reverted"])


def test_narrowed_ssh_is_neither_reopened_nor_closed(scene, adopt):
    group = scene.estate.node_group
    scene.authorize(group, OPEN_SSH, caller=BUILDER)
    adopt()
    scene.modify(group, OPEN_SSH, IpProtocol="tcp", FromPort=22, ToPort=22, CidrIpv4="198.51.100.0/24")
    scene.box.advance(300)

    assert (scene.writes(), sorted(scene.outcomes())) == ([], ["held would-harm"])


def test_an_acl_is_not_reopened_to_a_host_that_admits_ssh(scene, adopt):
    estate, builder = scene.estate, scene.ec2(BUILDER)
    scene.authorize(estate.default_group, OPEN_SSH, caller=BUILDER)
    interface = builder.create_network_interface(SubnetId=estate.public_subnets[0], Groups=[estate.default_group])
    address = builder.allocate_address(Domain="vpc")["AllocationId"]
    builder.associate_address(
        AllocationId=address, NetworkInterfaceId=interface["NetworkInterface"]["NetworkInterfaceId"]
    )
    scene.entry("create", estate.acl, 10, protocol="6", caller=BUILDER, PortRange={"From": 22, "To": 22})
    scene.entry("create", estate.acl, 20, "deny", "6", caller=BUILDER, PortRange={"From": 1, "To": 50})
    adopt()
    scene.entry("delete", estate.acl, 10)
    scene.box.advance(30)

    assert (scene.writes(), rows(scene)) == ([], [("protection", "exposure")])


def test_a_subnet_is_not_moved_back_from_behind_a_deny(scene, adopt):
    adopt()
    estate, ec2 = scene.estate, scene.ec2()
    stricter = ec2.create_network_acl(VpcId=estate.vpc)["NetworkAcl"]["NetworkAclId"]
    scene.entry("create", stricter, 50, "deny", cidr="203.0.113.9/32")
    for egress in (False, True):
        scene.entry("create", stricter, 100, Egress=egress)
    association = scene.rule_id(estate.acl, f"subnets/{estate.public_subnets[1]}")
    ec2.replace_network_acl_association(AssociationId=association, NetworkAclId=stricter)
    scene.box.advance(30)

    assert (scene.writes(), rows(scene)) == ([], [("protection", "risky-change")])


def test_a_deny_that_cuts_dns_is_removed_though_something_else_cuts_it_too(scene, adopt):
    adopt("--mode", "console")
    scene.revoke(scene.estate.node_group, ALLOW_ALL, "role-ci")
    scene.entry("create", scene.estate.acl, 60, "deny", "17")
    scene.box.advance(30)

    assert scene.drift(scene.estate.acl) == {}


@pytest.mark.parametrize("in_use", [True, False])
def test_a_discovery_tag_stays_while_nodes_rely_on_it(scene, adopt, in_use):
    adopt()
    subnet = scene.estate.public_subnets[0]
    scene.tag(subnet, "karpenter.sh/discovery", "demo")
    if in_use:
        tags = [{"ResourceType": "instance", "Tags": [{"Key": "kubernetes.io/cluster/demo", "Value": "owned"}]}]
        scene.ec2("role-karpenter").run_instances(
            ImageId=IMAGE, MinCount=1, MaxCount=1, SubnetId=subnet, TagSpecifications=tags
        )
    scene.box.advance(30)

    assert ("tags/karpenter.sh/discovery" in scene.live(subnet)) == in_use


@pytest.mark.parametrize("edit", ORDINARY.values(), ids=ORDINARY)
def test_an_edit_whose_revert_cannot_do_harm_is_reverted_with_no_read_of_the_network(scene, adopt, undrift, edit):
    adopt()
    edit(scene)
    scene.box.drain()

    ours = [call for call in scene.box.calls if call.caller == scene.box.reconcile.caller]
    before = [call.operation for call in ours[: ours.index(scene.writes()[0])] if call.service != "dynamodb"]
    assert len(set(before) - {"DescribeNatGateways"}) == 1
    assert undrift("check").status == 0


def test_denies_that_cut_the_cluster_are_removed_though_they_deny_public_addresses(scene, adopt, healthy):
    adopt()
    for number, egress in ((10, False), (20, False), (10, True)):
        scene.entry("create", scene.estate.acl, number, "deny", Egress=egress)
    scene.entry("create", scene.estate.acl, 5, "deny", cidr="203.0.113.9/32")
    scene.box.advance(300)

    assert (healthy(), list(scene.drift(scene.estate.acl))) == (True, ["ingress/5"])


def test_a_held_item_that_is_changed_again_is_judged_again(scene, adopt):
    adopt()
    scale(scene, scalingConfig={"maxSize": 40})
    scene.box.advance(120)
    scale(scene, scalingConfig={"maxSize": 3})
    scene.box.advance(120)

    assert scene.drift(scene.estate.nodegroup_arns[1]) == {}


def test_a_write_that_cannot_be_judged_waits_and_says_so(scene, adopt):
    adopt()
    group, rule = scene.estate.cluster_group, "ingress/tcp:443 10.0.0.0/16"
    scene.box.refuse("ListClusters", "AccessDeniedException", 1000)
    scene.authorize(group, rule)
    scene.authorize(group, OPEN_SSH)
    scene.box.advance(90, sweeps=False)

    assert (list(scene.drift(group)), sorted(scene.outcomes())) == ([rule], ["alerted pending", "reverted"])
    assert "pending" in {incident["reason"] for alert in scene.box.alerts for incident in alert["incidents"]}
    scene.box.account.refusals.clear()
    scene.box.advance(90, sweeps=False)
    assert (scene.drift(group), set(scene.outcomes())) == ({}, {"reverted"})


def test_a_stack_that_could_not_read_the_new_format_is_not_written_to(scene, undrift):
    scene.box.account.outputs["Version"] = "0.1.0"

    undrift("adopt", "--cluster", "demo", "--yes").refused("deploy this version first")
    assert undrift("status", "--json").json["resources"] == []


def test_subnets_moved_before_their_new_route_exists_do_not_go_back_into_the_blackhole(scene, adopt, healthy):
    adopt()
    ec2, estate, nat = scene.ec2(), scene.estate, replace_nat(scene)
    table = ec2.create_route_table(VpcId=estate.vpc)["RouteTable"]["RouteTableId"]
    for subnet in estate.private_subnets:
        association = scene.rule_id(estate.private_route_table, f"subnets/{subnet}")
        ec2.replace_route_table_association(AssociationId=association, RouteTableId=table)
    scene.box.advance(100, sweeps=False)
    assert "may be the first step of a fix" in str(scene.box.alerts)

    ec2.create_route(RouteTableId=table, DestinationCidrBlock=ANYWHERE, NatGatewayId=nat)
    scene.box.advance(200, sweeps=False)

    assert (healthy(), scene.operations(), bool(held(scene))) == (True, [], True)


@pytest.mark.parametrize("finished", [True, False])
def test_the_first_step_of_a_workaround_waits_ten_minutes_for_the_second(scene, adopt, finished):
    adopt()
    estate, first = scene.estate, f"ingress/tcp:443 {scene.estate.node_group}"
    scene.revoke(estate.control_plane_group, first, "role-terraform")
    scene.revoke(estate.node_group, ALLOW_ALL, "role-terraform")
    scene.box.advance(70, sweeps=False)
    scene.authorize(estate.cluster_group, first)
    scene.box.advance(20, sweeps=False)
    if finished:
        scene.authorize(estate.node_group, "egress/tcp:443 10.0.0.0/16")
    scene.box.advance(660, sweeps=False)

    assert (first in scene.live(estate.cluster_group), bool(scene.operations())) == (finished, not finished)


@pytest.mark.parametrize("calls", [1, 2])
def test_a_softened_taint_is_not_removed_altogether(scene, adopt, calls):
    hard = {"key": "dedicated", "value": "batch", "effect": "NO_EXECUTE"}
    scale(scene, caller=BUILDER, taints={"addOrUpdateTaints": [hard]})
    scene.box.advance(10)
    adopt()
    steps = [{"removeTaints": [hard]}, {"addOrUpdateTaints": [hard | {"effect": "NO_SCHEDULE"}]}]
    for taints in steps if calls == 2 else [steps[0] | steps[1]]:
        scale(scene, taints=taints)
        scene.box.advance(90, sweeps=False)

    assert "taints/dedicated:NO_SCHEDULE" in scene.live(scene.estate.nodegroup_arns[1])
    assert (scene.operations(), bool(held(scene))) == ([], True)


def test_going_private_is_not_half_reverted_to_no_endpoint(scene, adopt):
    def endpoint(caller, public):
        config = {"endpointPublicAccess": public, "endpointPrivateAccess": not public}
        scene.box.client("eks", caller).update_cluster_config(name="demo", resourcesVpcConfig=config)
        scene.box.advance(100, sweeps=False)

    endpoint(BUILDER, public=True)
    adopt()
    endpoint("console", public=False)

    assert (scene.operations(), len(held(scene))) == ([], 1)


def test_ssh_narrowed_in_place_keeps_its_rule_until_it_is_widened_again(scene, adopt):
    group, narrow = scene.estate.node_group, "ingress/tcp:2222 10.0.0.0/8"
    scene.authorize(group, OPEN_SSH, caller=BUILDER)
    adopt()
    rule = scene.rule_id(group, OPEN_SSH)
    scene.modify(group, OPEN_SSH, IpProtocol="tcp", FromPort=2222, ToPort=2222, CidrIpv4="10.0.0.0/8")
    scene.box.advance(100, sweeps=False)
    assert (scene.rule_id(group, narrow), len(held(scene))) == (rule, 1)

    scene.modify(group, narrow, IpProtocol="tcp", FromPort=0, ToPort=65535, CidrIpv4=ANYWHERE)
    scene.box.advance(100, sweeps=False)
    assert (scene.drift(group), scene.rule_id(group, OPEN_SSH)) == ({}, rule)


@pytest.mark.parametrize(("port", "stays_off"), [(22, True), (80, False)])
def test_a_balancer_is_not_put_back_in_a_group_that_exposes_it(scene, adopt, port, stays_off):
    estate, elb = scene.estate, scene.box.client("elbv2", BUILDER)
    made = scene.ec2(BUILDER).create_security_group(VpcId=estate.vpc, GroupName="wide", Description="wide")["GroupId"]
    scene.authorize(made, f"ingress/tcp:{port} {ANYWHERE}", caller=BUILDER)
    elb.set_security_groups(LoadBalancerArn=estate.alb, SecurityGroups=[estate.alb_group, made])
    adopt()
    scene.rewrite(estate.alb, scene.live(estate.alb), sections=("web_acl", "security_groups"))
    scene.box.client("elbv2").set_security_groups(LoadBalancerArn=estate.alb, SecurityGroups=[estate.alb_group])
    scene.box.advance(100, sweeps=False)

    assert (f"security_groups/{made}" not in scene.live(estate.alb), bool(held(scene))) == (stays_off, stays_off)


def test_a_deny_that_drops_most_replies_is_no_protection(scene, adopt):
    adopt()
    scene.entry("create", scene.estate.acl, 50, "deny", "6", PortRange={"From": 30000, "To": 60000})
    scene.box.drain()

    assert scene.drift(scene.estate.acl) == {}


def test_protect_restores_a_trusted_rule_that_waits_to_be_followed(scene, adopt, healthy):
    adopt()
    group, new = scene.estate.control_plane_group, "ingress/tcp:443 10.0.0.0/16"
    scene.authorize(group, new, caller="role-terraform")
    scene.revoke(group, f"ingress/tcp:443 {scene.estate.node_group}", "role-terraform")
    scene.box.advance(30, sweeps=False)
    scene.revoke(group, new, "role-ci")
    scene.box.advance(200, sweeps=False)

    assert (healthy(), new in scene.live(group)) == (True, True)


def test_ssh_that_terraform_closed_is_closed_again_though_no_read_saw_it_closed(scene, adopt):
    group = scene.estate.node_group
    scene.authorize(group, OPEN_SSH, caller=BUILDER)
    adopt()
    scene.revoke(group, OPEN_SSH, "role-terraform")
    scene.box.clock.sleep(40)
    scene.authorize(group, OPEN_SSH)
    scene.box.advance(200, sweeps=False)

    assert (OPEN_SSH in scene.live(group), scene.drift(group)) == (False, {})
    assert sorted(scene.outcomes(group)) == ["followed", "reverted"]


def test_fix_keeps_the_only_way_out_though_something_else_blocks_it_now(scene, adopt, undrift, healthy):
    adopt()
    table, nat = scene.estate.private_route_table, replace_nat(scene)
    scene.revoke(scene.estate.node_group, ALLOW_ALL, "role-terraform")
    for half in HALVES:
        scene.ec2().create_route(RouteTableId=table, DestinationCidrBlock=half, NatGatewayId=nat)
    scene.box.advance(30, sweeps=False)

    undrift("fix", table, "--yes").refused("--force")
    assert undrift("fix", scene.estate.node_group, "--yes").status == 0
    assert healthy()


def test_fix_keeps_the_workaround_for_one_of_two_cuts_but_mends_either(scene, adopt, undrift, healthy):
    adopt("--mode", "alert")
    work_around_the_api(scene)
    scene.revoke(scene.estate.node_group, ALLOW_ALL)
    scene.entry("create", scene.estate.acl, 50, "deny")
    scene.box.advance(30, sweeps=False)

    undrift("fix", scene.estate.cluster_group, "--yes").refused("--force")
    assert [undrift("fix", one, "--yes").status for one in (scene.estate.acl, scene.estate.node_group)] == [0, 0]
    assert healthy()


def test_a_write_that_aws_refuses_is_no_repair(scene, adopt, monkeypatch):
    adopt()
    group, save = scene.estate.node_group, Store.save

    def overtaken(store, guard, *, writing=False, **how):
        if writing:
            scene.revoke(group, OPEN_SSH, "role-ci")
        save(store, guard, writing=writing, **how)

    monkeypatch.setattr(Store, "save", overtaken)
    scene.authorize(group, OPEN_SSH)
    scene.box.advance(120, sweeps=False)

    assert [(incident.state, incident.repairs) for incident in scene.incidents(group)] == [("resolved", 0)]
