"""The new writes never leave the cluster worse off, and those that grant something need an operator's own word."""

import json

import pytest

from tests.catalogue import rows
from tests.catalogue import scenery as s
from tests.catalogue.scenery import ANYWHERE, DEPLOYERS, announced, writes
from tests.engine.scene import Scene
from undrift.kinds.eks import addons
from undrift_cli.terminal import Terminal
from undrift_sandbox.estate import BUILDER, CLUSTER_ROLE, NODE_ROLE
from undrift_sandbox.gaps.nodegroups import IMAGE


@pytest.fixture
def quietly(box, world, undrift):
    """Makes changes, and takes them into the baselines."""

    def change(make):
        make(world.by(BUILDER))
        box.clock.sleep(10)
        box.events.clear()
        assert undrift("adopt", "--cluster", "demo", "--yes").status == 0
        assert undrift("accept", "--all", "--yes").status == 0
        box.advance(60, sweeps=False)
        box.alerts.clear()

    return change


def held(box, words, seconds=90):
    box.advance(seconds, sweeps=False)
    (incident,) = announced(box)
    assert (incident["reason"], writes(box, box.reconcile.caller)) == ("would-harm", [])
    assert words in incident["outcome"]
    return True


def test_dns_that_was_switched_on_stays_on(box, world, quietly):
    quietly(lambda w: w.ec2.modify_vpc_attribute(VpcId=w.vpc, EnableDnsHostnames={"Value": False}))
    world.ec2.modify_vpc_attribute(VpcId=world.vpc, EnableDnsHostnames={"Value": True})
    assert held(box, "would be turned off")


def test_nodes_are_not_sent_back_to_name_servers_that_may_be_dead(box, world, quietly):
    quietly(lambda w: w.ec2.associate_dhcp_options(VpcId=w.vpc, DhcpOptionsId=w.other_options))
    world.ec2.associate_dhcp_options(VpcId=world.vpc, DhcpOptionsId=world.dhcp_options)
    assert held(box, "name servers that undrift cannot see")


def give_addresses(w, subnet, value):
    w.ec2.modify_subnet_attribute(SubnetId=subnet, MapPublicIpOnLaunch={"Value": value})


def offer_to_karpenter(w):
    w.ec2.create_tags(Resources=[w.public_subnets[1]], Tags=[{"Key": "karpenter.sh/discovery", "Value": "demo"}])


def test_public_addresses_that_nodes_need_are_not_taken_away(box, world, quietly):
    quietly(offer_to_karpenter)
    give_addresses(world, world.public_subnets[1], True)
    assert held(box, "may need to join")


def test_public_addresses_come_back_only_where_nodes_need_them(box, world, quietly):
    with_nodes, without = world.public_subnets[1:]
    quietly(lambda w: (offer_to_karpenter(w), give_addresses(w, with_nodes, True), give_addresses(w, without, True)))
    for subnet in (with_nodes, without):
        give_addresses(world, subnet, False)
    box.advance(90, sweeps=False)
    assert [rows.subnet(world, each)["MapPublicIpOnLaunch"] for each in (with_nodes, without)] == [True, False]
    assert {each["resource"]: each["state"] for each in announced(box)} == {with_nodes: "reverted", without: "held"}


@pytest.fixture
def by_list(box, world, quietly):
    """A list by which alone the control plane reaches kubelets, with these entries."""
    made = []

    def arrange(*cidrs):
        def make(w):
            made.append(s.prefix_list(box, w.node_group, 10250, *cidrs))
            w.ec2.revoke_security_group_ingress(GroupId=w.node_group, IpPermissions=s.tcp(10250, w.control_plane_group))

        quietly(make)
        return made[0]

    return arrange


def test_a_list_entry_that_a_path_now_rests_on_stays(box, world, by_list):
    listed = by_list(s.OFFICE)
    s.edit_list(world.ec2, listed, add=["10.0.0.0/16"])
    assert held(box, "kubelets (TCP 10250) for demo would be cut")
    assert "10.0.0.0/16" in s.cidrs_of(world.ec2, listed)


def test_a_list_entry_whose_removal_cuts_a_path_is_restored_whoever_removed_it(box, world, by_list):
    listed = by_list("10.0.0.0/16", s.OFFICE)
    s.edit_list(world.by("role-ci").ec2, listed, remove=["10.0.0.0/16", s.OFFICE])
    box.advance(120, sweeps=False)
    assert s.cidrs_of(world.ec2, listed) == ["10.0.0.0/16"]
    assert "kubelets" in announced(box)[0]["headline"]


def test_the_internet_is_not_put_back_on_a_list(box, world, quietly):
    quietly(lambda w: s.edit_list(w.ec2, w.offices, add=[ANYWHERE]))
    s.edit_list(world.ec2, world.offices, remove=[ANYWHERE])
    assert held(box, "would be extended to 0.0.0.0/0")


def test_a_group_that_gave_the_control_plane_its_paths_back_stays(box, world, quietly):
    quietly(lambda w: rows.reconfigure(w, securityGroupIds=[w.default_group], subnetIds=w.private_subnets))
    rows.reconfigure(world, securityGroupIds=[world.control_plane_group], subnetIds=world.private_subnets)
    assert held(box, "would be cut", 120)


def test_the_control_plane_is_not_sent_back_to_a_deleted_subnet(box, world, quietly):
    groups = [world.control_plane_group]
    quietly(lambda w: rows.reconfigure(w, securityGroupIds=groups, subnetIds=[*w.private_subnets, w.spare_subnet]))
    rows.reconfigure(world, securityGroupIds=groups, subnetIds=world.private_subnets)
    world.by("role-terraform").ec2.delete_subnet(SubnetId=world.spare_subnet)
    box.advance(90, sweeps=False)
    (incident,) = announced(box)
    assert (incident["state"], writes(box, box.reconcile.caller)) == ("unfixable", [])
    assert f"{world.spare_subnet} no longer exists" in incident["outcome"]


def test_a_groups_bounds_are_only_ever_raised(box, world):
    world.asg.update_auto_scaling_group(
        AutoScalingGroupName=world.scaling_groups[1], MinSize=0, MaxSize=20, DesiredCapacity=9
    )
    box.advance(90, sweeps=False)
    assert [rows.group(world)[size] for size in ("MinSize", "MaxSize", "DesiredCapacity")] == [2, 20, 9]
    assert writes(box, box.reconcile.caller) == ["UpdateAutoScalingGroup"]


def test_a_cluster_tag_is_not_put_back_on_a_nodes_second_group(box, world, quietly):
    def tag_two(w):
        w.ec2.create_tags(Resources=[w.node_group], Tags=s.OURS)
        groups = [w.node_group, w.cluster_group]
        w.ec2.run_instances(
            ImageId=IMAGE, MinCount=1, MaxCount=1, SubnetId=w.private_subnets[0], SecurityGroupIds=groups
        )
        box.advance(90, sweeps=False)

    quietly(tag_two)
    world.ec2.delete_tags(Resources=[world.node_group], Tags=s.OURS)
    assert held(box, "on two groups of one node")


def test_a_selecting_tag_is_any_programs_to_change_and_not_the_consoles(box, world):
    subnet, controller = world.private_subnets[0], world.by("role-controller").ec2
    other = [{"Key": "kubernetes.io/cluster/other", "Value": "shared"}]
    controller.create_tags(Resources=[subnet], Tags=other)
    controller.delete_tags(Resources=[subnet], Tags=s.OURS)
    box.advance(90, sweeps=False)
    assert (box.alerts, writes(box, box.reconcile.caller)) == ([], [])

    world.ec2.delete_tags(Resources=[subnet], Tags=other)
    box.advance(60, sweeps=False)
    assert {key for key in rows.tags(world, subnet) if "/cluster/" in key} == {other[0]["Key"]}
    assert [each["state"] for each in announced(box)] == ["reverted"]


def test_a_minimum_is_not_put_back_by_a_call_that_would_shrink_an_enlarged_group(box, world):
    named = {"AutoScalingGroupName": world.scaling_groups[1]}
    world.by("role-terraform").asg.update_auto_scaling_group(**named, MinSize=1)
    box.advance(90, sweeps=False)
    world.asg.update_auto_scaling_group(**named, MinSize=0, MaxSize=20, DesiredCapacity=15)

    assert (held(box, "from 15 nodes"), rows.group(world)["DesiredCapacity"]) == (True, 15)


def test_a_group_that_a_pipeline_has_parked_can_be_exported_and_imported(box, world, undrift, tmp_path):
    sizes = {"MinSize": 0, "MaxSize": 0, "DesiredCapacity": 0}
    world.by("role-terraform").asg.update_auto_scaling_group(AutoScalingGroupName=world.scaling_groups[1], **sizes)
    box.advance(90, sweeps=False)
    (file := tmp_path / "baseline.yaml").write_text(undrift("export", world.nodegroup_arns[1]).out)

    assert Scene(box).baseline(world.nodegroup_arns[1]).items["settings/max_size"] == "0"
    assert undrift("import", file, "--yes").status == 0


def test_protect_does_not_reopen_a_list_to_the_internet(box, world, quietly):
    made = []

    def admit_by_list(builder):
        made.append(s.prefix_list(box, builder.node_group, 10250, ANYWHERE))
        rule = s.tcp(10250, builder.control_plane_group)
        builder.ec2.revoke_security_group_ingress(GroupId=builder.node_group, IpPermissions=rule)

    quietly(admit_by_list)
    s.edit_list(world.by("role-ci").ec2, made[0], add=[s.OFFICE], remove=[ANYWHERE])
    box.advance(120, sweeps=False)

    assert (list(s.cidrs_of(world.ec2, made[0])), bool(announced(box))) == ([s.OFFICE], True)


def test_options_with_a_domain_name_are_not_replaced_by_some_without(box, world, quietly):
    nameless = s.option_set(box, "AmazonProvidedDNS")
    options = {"domain-name-servers": "AmazonProvidedDNS", "domain-name": "ec2.internal"}
    listed = [{"Key": key, "Values": [value]} for key, value in options.items()]
    named = box.client("ec2", BUILDER).create_dhcp_options(DhcpConfigurations=listed)["DhcpOptions"]["DhcpOptionsId"]
    quietly(lambda builder: builder.ec2.associate_dhcp_options(VpcId=builder.vpc, DhcpOptionsId=nameless))
    world.ec2.associate_dhcp_options(VpcId=world.vpc, DhcpOptionsId=named)

    assert held(box, "domain name")


def test_a_quoted_yaml_value_never_becomes_a_key():
    assert "hunter2" not in addons._digests('token: "abc\nhunter2: x"\n', "salt")


# Writes that only an operator makes.


@pytest.mark.parametrize("mode", ["protect", "enforce"])
def test_in_no_mode_does_the_function_write_an_endpoint_or_a_grant(box, world, undrift, mode):
    undrift("adopt", "--cluster", "demo", "--mode", mode, "--yes")
    for row in (row for row in rows.ROWS if row.number in (15, 26, 31, 36)):
        row.make(world.by("role-ci"))
    box.advance(150, sweeps=False)
    assert [each["reason"] for each in announced(box)] == ["fix-only"] * 4
    assert writes(box, box.reconcile.caller) == []


def test_a_planted_grant_needs_its_resource_named_and_a_question_of_its_own(box, world, undrift, monkeypatch):
    stranger = "arn:aws:iam::111122223333:role/stranger"
    planted = {f"access/{stranger}": "STANDARD", f"access_policies/{stranger} {s.ADMIN}": "cluster"}
    Scene(box).rewrite(world.cluster_arn, planted | {"tags/new": "yes"})

    wide = undrift("fix", "--cluster", "demo", "--yes", "--force")
    assert (wide.status, writes(box, "operator")) == (1, ["TagResource"])
    assert f"undrift fix {world.cluster_arn}" in wide.err
    box.calls.clear()

    named = undrift("fix", world.cluster_arn, "--yes")
    assert named.refused("`--yes` does not cover")
    assert json.dumps({"policyArn": s.ADMIN, "accessScope": {"type": "cluster"}})[1:] in named.out

    questions, answers = [], [False, True]
    monkeypatch.setattr(Terminal, "interactive", True)
    monkeypatch.setattr(Terminal, "ask", lambda _, question: questions.append(question) or answers.pop(0))
    assert undrift("fix", world.cluster_arn, "--yes").refused("cancelled")
    assert writes(box, "operator") == []
    assert undrift("fix", world.cluster_arn, "--yes").status == 0
    assert (questions, writes(box, "operator")) == (
        ["Make them with your own?"] * 2,
        ["CreateAccessEntry", "AssociateAccessPolicy"],
    )


def test_undoing_the_removal_of_a_grant_asks_too(box, world, undrift):
    rows.ROWS[26].make(world)
    box.advance(30, sweeps=False)
    undrift("fix", world.cluster_arn, "--yes", "--force")
    box.advance(60, sweeps=False)
    (fixed,) = announced(box)
    assert undrift("undo", fixed["id"], "--yes").refused("`--yes` does not cover")
    assert len(rows.grant(world)[1]) == 1


def test_the_nodes_entry_is_missed_by_each_nodegroup_and_one_fix_makes_it_again(box, world, undrift):
    names = {"clusterName": "demo", "principalArn": NODE_ROLE}
    world.eks.delete_access_entry(**names)
    box.advance(60, sweeps=False)
    assert {each["resource"] for each in announced(box)} == set(world.nodegroup_arns)
    assert all("were locked out" in each["headline"] and each["console"] for each in announced(box))

    assert undrift("fix", *world.nodegroup_arns, "--yes", "--force").status == 0
    box.advance(90, sweeps=False)
    assert world.eks.describe_access_entry(**names)["accessEntry"]["type"] == "EC2_LINUX"
    assert undrift("check").status == 0


def test_a_strangers_entry_is_drift_though_it_has_a_nodes_type(box, world):
    world.by("role-ci").eks.create_access_entry(clusterName="demo", principalArn=CLUSTER_ROLE, type="EC2_LINUX")
    box.advance(30, sweeps=False)
    assert [change["item"] for each in announced(box) for change in each["changes"]] == [f"access/{CLUSTER_ROLE}"]


def test_fix_gives_an_entry_its_groups_and_its_default_user_back(box, world, undrift):
    before = world.eks.describe_access_entry(**DEPLOYERS)["accessEntry"]
    world.eks.update_access_entry(**DEPLOYERS, username="root", kubernetesGroups=["admins"])
    box.advance(30, sweeps=False)
    assert undrift("fix", world.cluster_arn, "--yes", "--force").status == 0
    assert world.eks.describe_access_entry(**DEPLOYERS)["accessEntry"] == before
