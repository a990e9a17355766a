"""A pause covers what joins later, and no race fails or shortens it."""

import pytest

from tests.cli.never_worse.steps import (
    many_groups,
    pause,
    scale,
    until,
)
from tests.engine.scene import TERRAFORM
from undrift.operations.commit import commit
from undrift_sandbox.estate import BUILDER


@pytest.mark.parametrize("which", ["cluster", "vpc", "all"])
def test_a_pause_covers_what_joins_later(scene, adopt, undrift, which):
    adopt()
    words = {"cluster": ["--cluster", "demo"], "vpc": ["--vpc", scene.estate.vpc], "all": ["--all"]}[which]
    pause(undrift, "8h", *words)
    made = scene.box.client("eks").create_nodegroup(
        clusterName="demo",
        nodegroupName="extra",
        nodeRole="arn:aws:iam::123456789012:role/n",
        subnets=scene.estate.private_subnets,
    )["nodegroup"]["nodegroupArn"]
    scene.box.advance(75 * 60)
    scale(scene, "extra", labels={"addOrUpdateLabels": {"mine": "yes"}})
    scene.box.advance(300)

    assert (scene.drift(made), until(undrift, made)) == ({"labels/mine": "yes"}, until(undrift, scene.estate.vpc))
    undrift("resume", *words, "--yes")
    scene.box.advance(600)
    assert (until(undrift, made), scene.writes(), scene.outcomes(made)) == (None, [], ["held pause"])


def test_a_guarded_resource_that_joins_is_paused_but_one_resumed_alone_is_not(scene, adopt, undrift):
    adopt()
    (group,) = many_groups(scene, undrift, 1)
    pause(undrift, "8h", "--cluster", "demo")
    undrift("resume", scene.estate.acl, "--yes")
    assert until(undrift, group) is None
    scene.tag(group, "kubernetes.io/cluster/demo", "owned", BUILDER)
    scene.box.advance(330)

    assert (until(undrift, group), until(undrift, scene.estate.acl)) == (until(undrift, scene.estate.vpc), None)


def test_a_follow_between_the_read_and_the_write_does_not_fail_a_pause(scene, adopt, undrift):
    adopt()
    vpc = scene.estate.vpc
    scene.tag(vpc, "team", "new", "role-terraform")
    proposed = scene.pausing(vpc, scene.estate.acl, seconds=3600)
    scene.box.advance(90)
    commit(scene.runtime, proposed, "operator")

    assert scene.baseline(vpc).items["tags/team"] == "new"
    assert all(guard.paused(scene.box.clock.now()) for guard in scene.guards(vpc, scene.estate.acl))


def test_a_short_pause_that_races_a_long_one_does_not_shorten_it(scene, adopt, undrift):
    adopt()
    vpc, acl = scene.estate.vpc, scene.estate.acl
    short = scene.pausing(vpc, acl, seconds=60)
    pause(undrift, "8h", vpc)
    commit(scene.runtime, short, "operator")

    left = [round((guard.pause.until - scene.box.clock.now()) / 60) for guard in scene.guards(vpc, acl)]
    assert left == [480, 1]


def test_a_resume_that_races_a_longer_pause_leaves_it_and_says_so(scene, adopt, undrift, monkeypatch):
    adopt()
    vpc = scene.estate.vpc
    pause(undrift, "1h", vpc)

    def while_the_operator_reads(cli, plan):
        scene.store(scene.pausing(vpc, seconds=8 * 3600))
        return True

    monkeypatch.setattr("undrift_cli.invocation.Writing.approve", while_the_operator_reads)
    undrift("resume", vpc).refused("paused again")

    assert scene.guards(vpc)[0].paused(scene.box.clock.now() + 7 * 3600)


def test_a_pause_covers_a_guarded_group_as_soon_as_it_joins(scene, adopt, undrift):
    adopt()
    group = scene.ec2(BUILDER).create_security_group(VpcId=scene.estate.vpc, GroupName="db", Description="db")[
        "GroupId"
    ]
    undrift("adopt", group, "--trust", TERRAFORM, "--yes")
    undrift("pause", "--cluster", "demo", "--for", "8h", "--reason", "outage", "--yes")
    scene.tag(group, "kubernetes.io/cluster/demo", "owned", "role-terraform")
    scene.box.advance(5, sweeps=False)
    scene.authorize(group)
    scene.box.advance(10, sweeps=False)

    assert (scene.operations(), bool(scene.drift(group))) == ([], True)


def test_a_pause_covers_a_guarded_acl_as_soon_as_a_subnet_moves_to_it(scene, adopt, undrift):
    adopt()
    acl = scene.ec2(BUILDER).create_network_acl(VpcId=scene.estate.vpc)["NetworkAcl"]["NetworkAclId"]
    undrift("adopt", acl, "--yes")
    pause(undrift, "8h", "--cluster", "demo")
    association = scene.rule_id(scene.estate.acl, f"subnets/{scene.estate.private_subnets[0]}")
    scene.ec2().replace_network_acl_association(AssociationId=association, NetworkAclId=acl)
    scene.box.advance(5, sweeps=False)

    assert until(undrift, acl) == until(undrift, scene.estate.vpc)
