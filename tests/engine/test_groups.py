import pytest

from tests.engine.scene import SSH
from undrift.kinds.ec2.rules import Listed, from_listing
from undrift.model.resource import Mode
from undrift_sandbox.estate import run_controllers

OPEN = "egress/all 0.0.0.0/0"
HTTPS = "ingress/tcp:443 0.0.0.0/0"
BINDING = "elbv2.k8s.aws/targetGroupBinding=shared"


@pytest.fixture
def group(scene):
    return scene.adopt(scene.estate.alb_group)


def peer(scene, kind):
    if kind == "pl":
        listed = scene.ec2().create_managed_prefix_list(PrefixListName="office", MaxEntries=1, AddressFamily="IPv4")
        return listed["PrefixList"]["PrefixListId"]
    return scene.estate.node_group if kind == "sg" else kind


@pytest.mark.parametrize("direction", ["ingress", "egress"])
@pytest.mark.parametrize("kind", ["192.0.2.0/24", "2001:db8::/32", "sg", "pl"])
def test_each_kind_of_peer_is_revoked_and_restored(scene, group, direction, kind):
    ref = f"{direction}/tcp:22 {peer(scene, kind)}"
    scene.authorize(group, ref, "SSH")
    scene.box.drain()
    assert ref not in scene.live(group)

    scene.rewrite(group, {ref: "SSH"})
    scene.fix(group)
    scene.box.drain()
    scene.revoke(group, ref)
    scene.box.drain()
    assert scene.live(group)[ref] == "SSH"


def test_only_the_offending_source_of_a_shared_port_is_revoked(scene):
    group, kept = scene.estate.alb_group, f"ingress/tcp:22 {scene.estate.node_group}"
    scene.authorize(group, kept, "SSH")
    scene.adopt(group)
    before = scene.rule_id(group, kept)
    scene.authorize(group, "ingress/tcp:22 0.0.0.0/0", "just for now")
    scene.box.drain()

    assert (scene.drift(group), scene.rule_id(group, kept)) == ({}, before)
    assert scene.operations() == ["RevokeSecurityGroupIngress"]


def test_a_description_is_changed_back_in_place(scene, group):
    before = scene.rule_id(group, HTTPS)
    descriptions = [{"SecurityGroupRuleId": before, "Description": "mine"}]
    scene.ec2().update_security_group_rule_descriptions_ingress(
        GroupId=group, SecurityGroupRuleDescriptions=descriptions
    )
    scene.box.drain()

    assert (scene.drift(group), scene.rule_id(group, HTTPS)) == ({}, before)


def test_an_egress_description_is_cleared_again(scene, group):
    scene.modify(group, OPEN, IpProtocol="-1", CidrIpv4="0.0.0.0/0", Description="mine")
    scene.box.drain()

    assert (scene.live(group)[OPEN], scene.operations()) == ("", ["UpdateSecurityGroupRuleDescriptionsEgress"])


def swap(scene, group, new):
    """Another rule in place of HTTPS, under another id. The lease is taken meanwhile, so one pass gets both events."""
    scene.runtime.store.lease(group, [], "another worker", scene.box.clock.now() + 1)
    scene.revoke(group, HTTPS)
    scene.authorize(group, new)
    scene.box.drain()


def test_a_rule_edited_in_place_is_restored_under_its_id(scene, group):
    before = scene.rule_id(group, HTTPS)
    scene.modify(group, HTTPS, IpProtocol="tcp", FromPort=0, ToPort=65535, CidrIpv4="0.0.0.0/0")
    scene.box.drain()

    assert (scene.drift(group), scene.rule_id(group, HTTPS)) == ({}, before)
    assert scene.operations() == ["ModifySecurityGroupRules"]


def test_a_replaced_rule_is_added_back_before_its_replacement_is_revoked(scene, group):
    swap(scene, group, "ingress/tcp:0-65535 0.0.0.0/0")
    scene.box.advance(120)

    assert scene.drift(group) == {}
    assert scene.operations() == ["AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress"]


def test_editing_another_owners_rule_is_held_since_revoking_it_would_lose_both(scene, group):
    scene.authorize(group, caller="role-ci")
    scene.box.drain()
    scene.modify(group, SSH, IpProtocol="tcp", FromPort=22, ToPort=23, CidrIpv4="192.0.2.0/24")
    scene.box.advance(600)

    assert (scene.writes(), "held stale-baseline" in scene.outcomes()) == ([], True)


def test_a_group_named_only_by_its_name_is_found(scene, group):
    scene.authorize(group)
    (event,) = scene.box.events
    del event["detail"]["requestParameters"]["groupId"]
    event["detail"]["requestParameters"]["groupName"] = "demo-alb"
    event["detail"]["responseElements"] = {"_return": True}
    scene.box.drain()

    assert scene.drift(group) == {}


def test_a_shared_group_gets_its_pinned_rule_back_and_keeps_the_new_ones(scene, group):
    scene.rewrite(group, policy={"keep": ("egress",)}, pins=(OPEN,))
    narrow = ["egress/tcp:443 10.0.0.0/16", "egress/tcp:1025-65535 10.0.0.0/16"]
    for ref in narrow:
        scene.authorize(group, ref, caller="role-ci")
    scene.revoke(group, OPEN, "role-ci")
    scene.box.advance(600)

    assert {OPEN, *narrow} <= scene.live(group).keys()
    assert scene.outcomes() == ["reverted"]


def test_if_an_add_fails_the_removals_do_not_run(scene, group):
    swap(scene, group, "ingress/tcp:400-500 0.0.0.0/0")
    scene.box.refuse("AuthorizeSecurityGroupIngress", "InvalidGroup.NotFound")
    scene.box.advance(3600)

    assert "ingress/tcp:400-500 0.0.0.0/0" in scene.live(group)
    (incident,) = scene.incidents()
    assert (incident.state, "InvalidGroup.NotFound" in incident.detail, len(scene.box.alerts)) == ("unfixable", True, 1)


def test_at_the_quota_an_unwanted_rule_makes_room(scene, group):
    scene.box.account.group_quota = 1
    swap(scene, group, SSH)
    scene.box.advance(120)

    assert (scene.drift(group), scene.outcomes()) == ({}, ["reverted"])


def test_the_rule_that_made_room_is_put_back_if_the_add_still_fails(scene, group):
    swap(scene, group, SSH)
    scene.box.refuse("AuthorizeSecurityGroupIngress", "RulesPerSecurityGroupLimitExceeded", times=2)
    scene.box.advance(600)

    assert (SSH in scene.live(group), scene.outcomes()) == (True, ["unfixable unfixable"])


def test_at_the_quota_no_rule_goes_first_if_that_would_cut_traffic(scene, group):
    scene.box.account.group_quota = 1
    swap(scene, group, "ingress/tcp:400-500 0.0.0.0/0")
    scene.box.advance(600)

    assert "RevokeSecurityGroupIngress" not in scene.operations()
    assert scene.outcomes() == ["unfixable unfixable"]


def test_what_controllers_add_is_not_drift_even_when_enforced(scene):
    estate = scene.estate
    scene.adopt(estate.node_group, estate.cluster_group, estate.alb, *estate.scaling_group_arns, mode=Mode.ENFORCE)
    run_controllers(scene.box)
    scene.box.advance(1800)

    assert (scene.writes(), scene.incidents()) == ([], [])


def test_a_classic_load_balancers_rule_is_known_by_its_peers_name(scene, group):
    ec2 = scene.ec2("role-ci")
    balancer = ec2.create_security_group(VpcId=scene.estate.vpc, GroupName="k8s-elb-a1b2", Description="elb")["GroupId"]
    scene.authorize(group, f"ingress/all {balancer}", caller="role-ci")
    scene.box.advance(600)

    assert (scene.drift(group), scene.incidents()) == ({}, [])


def test_a_controllers_description_typed_in_the_console_hides_nothing(scene, group):
    scene.authorize(group, SSH, BINDING)
    scene.box.sweep()  # Read before its event has come.
    scene.box.drain()

    assert SSH not in scene.live(group)


def test_a_console_edit_to_a_controllers_rule_never_removes_it(scene, group):
    scene.authorize(group, SSH, BINDING, "role-controller")
    scene.box.drain()
    scene.modify(group, SSH, IpProtocol="tcp", FromPort=22, ToPort=22, CidrIpv4="192.0.2.0/24", Description="mine")
    scene.box.advance(600)

    assert SSH in scene.live(group)


def test_another_accounts_group_keeps_its_owner_without_comparing_it():
    rule = {"IpProtocol": "-1", "ReferencedGroupInfo": {"GroupId": "sg-0123456789abcdef0", "UserId": "111122223333"}}
    assert from_listing(rule) == Listed("all sg-0123456789abcdef0", "", "111122223333")


def test_a_group_with_no_rules_is_not_taken_for_deleted(scene, group):
    scene.revoke(group, HTTPS)
    scene.revoke(group, OPEN)
    scene.box.advance(600)

    assert scene.drift(group) == {}
    assert set(scene.outcomes()) == {"reverted"}
