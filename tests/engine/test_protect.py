"""The mode `protect`: another caller's change is left, except for the fewest items that reopen a required path."""

import pytest

from tests.engine.scene import TERRAFORM
from undrift.impact.paths import Path
from undrift.impact.possible import REQUESTS
from undrift.impact.survey import cluster_paths
from undrift.model.resource import Mode
from undrift.operations.discovery import discover
from undrift_sandbox.estate import BUILDER

ALLOW_ALL, OWN, CI = "egress/all 0.0.0.0/0", "egress/tcp:5432 10.0.0.0/16", "role-ci"


@pytest.fixture
def adopt(scene):
    return lambda **policy: scene.adopt(*discover(scene.runtime.aws, "cluster/demo"), **{"trust": [TERRAFORM]} | policy)


@pytest.fixture
def nodes(scene):
    return scene.estate.node_group


def healthy(scene):
    return all(row.verdict == "open" for row in cluster_paths(scene.runtime.aws, "demo") if row.required)


def told(scene):
    return [(one["state"], one["reason"]) for alert in scene.box.alerts for one in alert["incidents"] if one["impact"]]


def test_the_gate_knows_the_services_of_every_required_path():
    assert {path.service for path in Path if path.required} == set(REQUESTS)


def test_the_cut_comes_back_after_a_quiet_minute_and_the_rest_stays(scene, adopt, nodes):
    adopt()
    webhooks = "ingress/tcp:443 0.0.0.0/0"
    scene.authorize(nodes, OWN, caller=CI)
    scene.revoke(nodes, ALLOW_ALL, CI)
    scene.revoke(scene.estate.alb_group, webhooks, CI)
    scene.box.advance(55)
    assert (healthy(scene), told(scene)) == (False, [("alerted", "awaiting-quiet")])
    scene.box.advance(10)

    assert (healthy(scene), told(scene)[1:]) == (True, [("reverted", "restore-cut")])
    scene.box.advance(1800)
    assert (scene.drift(nodes), scene.drift(scene.estate.alb_group)) == ({OWN: ""}, {webhooks: None})


@pytest.mark.parametrize("mode", [Mode.ALERT, Mode.CONSOLE])
def test_the_milder_modes_leave_it(scene, adopt, nodes, mode):
    adopt(mode=mode)
    scene.revoke(nodes, ALLOW_ALL, CI)
    scene.box.advance(1800)

    assert (healthy(scene), scene.writes()) == (False, [])


def test_a_caller_that_keeps_writing_is_waited_for_ten_minutes_at_most(scene, adopt, nodes):
    adopt()
    scene.revoke(nodes, ALLOW_ALL, CI)
    for n in range(13):
        assert not healthy(scene)
        scene.tag(scene.estate.vpc, "step", str(n), CI)
        scene.box.advance(45)
    scene.tag(scene.estate.vpc, "step", "last", CI)
    scene.box.advance(20)

    assert healthy(scene)


def test_a_deploy_that_reopens_the_path_itself_is_left(scene, adopt, nodes):
    adopt()
    scene.revoke(nodes, ALLOW_ALL, CI)
    scene.box.advance(30)
    for rule in ("egress/all 10.0.0.0/16", "egress/tcp:443 0.0.0.0/0"):
        scene.authorize(nodes, rule, caller=CI)
    scene.box.advance(900)

    assert (healthy(scene), scene.writes(), set(scene.outcomes())) == (True, [], {"alerted other-caller"})


def test_one_wide_rule_is_preferred_to_several_narrow_ones(scene, adopt, nodes):
    narrow = ["egress/all 10.0.0.0/16", "egress/tcp:443 0.0.0.0/0"]
    for rule in narrow:
        scene.authorize(nodes, rule, caller=BUILDER)
    adopt()
    for rule in (ALLOW_ALL, *narrow):
        scene.revoke(nodes, rule, CI)
    scene.box.advance(120)

    assert (healthy(scene), sorted(scene.drift(nodes))) == (True, narrow)


def test_a_path_that_is_cut_in_two_resources_is_restored_in_both(scene, adopt, nodes):
    adopt()
    scene.revoke(scene.estate.control_plane_group, f"ingress/tcp:443 {nodes}", CI)
    scene.revoke(nodes, ALLOW_ALL, CI)
    scene.box.advance(120, sweeps=False)

    assert (healthy(scene), set(scene.outcomes())) == (True, {"reverted restore-cut"})


def test_drift_that_becomes_the_reason_for_a_cut_later_is_restored_then(scene, adopt, nodes):
    rule = f"ingress/tcp:443 {nodes}"
    scene.authorize(scene.estate.cluster_group, rule, caller=BUILDER)
    adopt()
    scene.revoke(scene.estate.control_plane_group, rule, CI)
    scene.box.advance(1800)
    assert scene.writes() == []
    scene.revoke(scene.estate.cluster_group, rule, "role-terraform")
    scene.box.advance(330)

    assert (healthy(scene), rule in scene.live(scene.estate.control_plane_group)) == (True, True)


def test_a_changed_entry_is_restored_too(scene, adopt):
    adopt()
    scene.entry("replace", scene.estate.acl, 100, protocol="6", caller=CI)
    scene.box.advance(90)

    assert healthy(scene)


@pytest.mark.parametrize("trust", [[], [TERRAFORM]])
def test_with_no_cause_it_waits_for_the_history(scene, adopt, nodes, trust):
    adopt(trust=trust)
    scene.revoke(nodes, ALLOW_ALL, CI)
    scene.lose_events()
    scene.box.account.history.clear()
    scene.box.advance(900)
    assert (healthy(scene), told(scene)) == (False, [("alerted", "awaiting-history")])
    scene.box.advance(330)

    assert healthy(scene)


def revoke_as(scene, agent):
    rule = scene.rule_id(scene.estate.node_group, ALLOW_ALL)
    ec2 = scene.box.client("ec2", "role-responder", agent)
    ec2.revoke_security_group_egress(GroupId=scene.estate.node_group, SecurityGroupRuleIds=[rule])


def found_in_the_history(scene):
    revoke_as(scene, "ssm.amazonaws.com")
    scene.lose_events()


def tear_down(scene):
    scene.box.client("eks", CI).delete_nodegroup(clusterName="demo", nodegroupName="system")
    scene.box.advance(1800)
    scene.revoke(scene.estate.node_group, ALLOW_ALL, CI)


def move_a_subnet(scene):
    ec2, subnet = scene.ec2(CI), scene.estate.private_subnets[0]
    closed = ec2.create_network_acl(VpcId=scene.estate.vpc)["NetworkAcl"]["NetworkAclId"]
    association = scene.rule_id(scene.estate.acl, f"subnets/{subnet}")
    ec2.replace_network_acl_association(AssociationId=association, NetworkAclId=closed)


def shadowed_deny(scene):
    scene.entry("create", scene.estate.acl, 200, "deny", caller=CI)
    scene.entry("delete", scene.estate.acl, 100, caller=CI)


MEANT = {
    "Lambda": (lambda s: revoke_as(s, "Boto3/1.40 md/Botocore exec-env/AWS_Lambda_python3.13"), "containment"),
    **{
        name: (lambda s, n=name: revoke_as(s, f"{n}.amazonaws.com"), "containment")
        for name in ("ssm", "config", "states")
    },
    "an event that is lost": (found_in_the_history, "containment"),
    "a teardown": (tear_down, "teardown"),
    "a move": (move_a_subnet, "move may be meant"),
    "a deny in its place": (lambda s: s.entry("replace", s.estate.acl, 100, "deny", caller=CI), "lift a deny"),
    "a deny behind it": (shadowed_deny, "lift a deny"),
}


@pytest.mark.parametrize(("cut", "words"), MEANT.values(), ids=MEANT)
def test_a_cut_that_may_be_meant_is_only_alerted(scene, adopt, cut, words):
    adopt()
    cut(scene)
    scene.box.advance(4000)

    assert (healthy(scene), scene.writes()) == (False, [])
    assert any(words in incident.detail and incident.impact for incident in scene.incidents())


def test_a_restore_that_would_expose_a_port_is_only_alerted(scene, adopt, nodes):
    everyone, own = "ingress/all 0.0.0.0/0", f"ingress/all {nodes}"
    scene.authorize(nodes, everyone, caller=BUILDER)
    scene.revoke(nodes, own, BUILDER)
    adopt()
    scene.revoke(nodes, everyone, CI)
    scene.box.advance(600)

    assert (scene.writes(), "expose" in scene.incidents()[0].detail) == ([], True)


@pytest.mark.parametrize(("caller", "hours", "restored"), [(CI, 0, False), (CI, 2, False), ("role-other", 0, True)])
def test_the_same_callers_second_cut_is_a_fight(scene, adopt, nodes, caller, hours, restored):
    adopt()
    scene.revoke(nodes, ALLOW_ALL, CI)
    scene.box.advance(120)
    scene.box.advance(hours * 3600, sweeps=False)
    scene.revoke(nodes, ALLOW_ALL, caller)
    scene.box.advance(600)

    assert (healthy(scene), scene.outcomes()[-1]) == (restored, "reverted restore-cut" if restored else "held fight")


def test_a_cut_made_during_a_pause_stays(scene, adopt, nodes):
    adopt()
    scene.store(scene.pausing(nodes, seconds=300))
    scene.revoke(nodes, ALLOW_ALL, CI)
    scene.box.advance(1200)

    assert (scene.writes(), scene.outcomes()) == ([], ["held pause"])
