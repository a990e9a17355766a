"""No console edit enters a newcomer's first baseline, and nothing is lost from one in silence."""

import pytest

from tests.cli.test_lifecycle import ANYWHERE, DATABASE, OPEN_SSH, OURS, TF, Story
from tests.engine.scene import CONSOLE
from undrift_sandbox.estate import BUILDER

PUBLIC, MAX_SIZE, EGRESS = "settings/endpoint_public_access", "settings/max_size", "egress/all 0.0.0.0/0"


@pytest.fixture
def story(box, undrift):
    return Story(box, undrift)


@pytest.fixture
def guarded(story):
    story.guard_cluster()
    return story


def alerted(story):
    return {change["item"] for one in story.warnings for change in one["changes"]}


def wait(story, seconds):
    story.box.advance(seconds, sweeps=False)


def sweep(story):
    story.box.advance(300)


def is_newcomer(story, resource):
    return story.baseline(resource).arrival is not None


def remake_cluster(story, caller, public):
    for name in story.estate.nodegroups:
        story.delete_nodegroup(name)
    wait(story, 20)
    story.box.client("eks", TF).delete_cluster(name="demo")
    wait(story, 120)
    config = {"subnetIds": story.estate.private_subnets, "endpointPrivateAccess": True, "endpointPublicAccess": public}
    story.box.client("eks", caller).create_cluster(
        name="demo", roleArn="arn:aws:iam::123456789012:role/demo-cluster", resourcesVpcConfig=config
    )
    return story.estate.cluster_arn


# Console edits from before the first read


def test_an_endpoint_that_the_console_made_public_stays_private_in_the_baseline(guarded):
    cluster = remake_cluster(guarded, TF, public=False)
    guarded.box.clock.sleep(30)
    guarded.box.client("eks").update_cluster_config(
        name="demo", resourcesVpcConfig={"endpointPublicAccess": True, "publicAccessCidrs": [ANYWHERE]}
    )
    guarded.box.clock.sleep(10)
    wait(guarded, 1200)

    assert [(one["severity"], one["caller"]) for one in guarded.warnings] == [("critical", CONSOLE)]
    assert (is_newcomer(guarded, cluster), guarded.baseline(cluster).items[PUBLIC]) == (False, "false")


def test_a_nodegroup_keeps_the_bounds_that_it_was_made_with_though_its_event_is_lost(guarded):
    new = guarded.nodegroup("extra")
    made_with = guarded.live(new)[MAX_SIZE]
    guarded.lose_events()
    guarded.box.clock.sleep(60)
    guarded.box.client("eks").update_nodegroup_config(
        clusterName="demo", nodegroupName="extra", scalingConfig={"minSize": 1, "maxSize": 9}
    )
    sweep(guarded)
    wait(guarded, 1200)

    assert (is_newcomer(guarded, new), guarded.baseline(new).items[MAX_SIZE]) == (False, made_with)
    assert MAX_SIZE in alerted(guarded)


def test_what_a_group_was_made_with_stays_in_its_baseline(guarded):
    group = guarded.group()
    guarded.box.clock.sleep(30)
    guarded.revoke(group, EGRESS)
    guarded.tag(group, "team", None)
    wait(guarded, 1200)

    assert (is_newcomer(guarded, group), alerted(guarded)) == (False, {EGRESS, "tags/team"})
    assert {EGRESS: "", "tags/team": "platform"}.items() <= guarded.baseline(group).items.items()


def test_fix_restores_the_tag_that_it_was_made_with(guarded):
    group = guarded.group()
    guarded.box.clock.sleep(10)
    guarded.tag(group, "team", "mine")
    wait(guarded, 200)
    guarded.undrift("fix", group, "--yes")

    assert guarded.live(group)["tags/team"] == "platform"


def test_a_second_edit_does_not_hide_one_whose_event_is_late(guarded):
    group = guarded.group()
    guarded.box.clock.sleep(10)
    guarded.tag(group, "team", "mine")
    late = guarded.box.events.pop()
    wait(guarded, 10)
    guarded.tag(group, "team", "ours")
    wait(guarded, 10)
    guarded.box.events.append(late)
    wait(guarded, 120)

    assert (is_newcomer(guarded, group), guarded.baseline(group).items["tags/team"]) == (False, "platform")


def test_a_rule_that_was_edited_in_place_stays_as_it_was(guarded):
    group = guarded.group()
    guarded.authorize(group, DATABASE, caller=TF)
    guarded.lose_events()
    guarded.box.clock.sleep(60)
    guarded.modify(group, DATABASE, IpProtocol="tcp", FromPort=22, ToPort=22, CidrIpv4=ANYWHERE)
    sweep(guarded)
    wait(guarded, 1200)

    assert (is_newcomer(guarded, group), guarded.drift(group)) == (False, {DATABASE: None, OPEN_SSH: ""})
    assert alerted(guarded) == {DATABASE, OPEN_SSH}


def test_a_new_table_takes_neither_the_consoles_route_nor_the_blackhole_that_it_made(guarded):
    ec2, estate = guarded.ec2(TF), guarded.estate
    table = ec2.create_route_table(VpcId=estate.vpc)["RouteTable"]["RouteTableId"]
    ec2.create_route(RouteTableId=table, DestinationCidrBlock=ANYWHERE, NatGatewayId=estate.nat_gateway)
    guarded.move(estate.private_subnets[0], estate.private_route_table, table, TF)
    guarded.ec2().create_route(RouteTableId=table, DestinationCidrBlock="8.8.8.0/24", GatewayId=estate.internet_gateway)
    guarded.ec2().delete_nat_gateway(NatGatewayId=estate.nat_gateway)
    guarded.box.events.pop()
    wait(guarded, 120)

    routes = {ref: value for ref, value in guarded.baseline(table).items.items() if ref.startswith("routes/")}
    assert (is_newcomer(guarded, table), routes) == (False, {f"routes/{ANYWHERE}": estate.nat_gateway})


@pytest.mark.parametrize(("value", "ended_by"), [("mine", "accept"), (None, "accept"), ("mine", "a trusted write")])
def test_with_no_earlier_value_known_it_stays_a_newcomer_and_fix_writes_nothing(story, value, ended_by):
    group = story.group(tags=OURS[1:])
    story.lose_events()
    story.box.clock.sleep(2 * 24 * 3600)  # Its creation is older than what undrift asks the history for.
    story.guard_cluster()
    story.tag(group, "team", value)
    story.tag(group, "kubernetes.io/cluster/demo", "owned", TF)
    sweep(story)
    wait(story, 4000)
    (warning,) = story.warnings
    assert (warning["caller"], "no earlier value is known" in warning["outcome"]) == (CONSOLE, True)
    assert (is_newcomer(story, group), story.undrift("check", group).status) == (True, 1)
    assert (story.undrift("fix", group, "--yes").status, story.live(group).get("tags/team")) == (1, value)

    if ended_by == "accept":
        story.undrift("accept", group, "--yes")
        wait(story, 60)
    else:
        story.tag(group, "team", value := "data", TF)
        wait(story, 3700)
    assert (is_newcomer(story, group), story.baseline(group).items.get("tags/team"), story.clean) == (
        False,
        value,
        True,
    )


# Exposures


@pytest.mark.parametrize("opener", ["console", TF])
def test_a_group_that_joins_later_is_judged_by_who_opened_it(guarded, opener):
    group = guarded.group(tags=OURS[1:])
    guarded.box.clock.sleep(10)
    guarded.authorize(group, OPEN_SSH, caller=opener)
    wait(guarded, 1000)
    guarded.tag(group, "stage", "two", TF)
    wait(guarded, 100)
    assert guarded.warnings == []
    guarded.tag(group, "kubernetes.io/cluster/demo", "owned", TF)
    wait(guarded, 200)

    assert (is_newcomer(guarded, group), OPEN_SSH in guarded.baseline(group).items) == (False, opener == TF)
    assert [one["caller"] for one in guarded.warnings] == ([] if opener == TF else [CONSOLE])


def test_a_late_first_read_is_not_adopted_until_the_history_has_answered(guarded):
    group = guarded.group()
    late = list(guarded.box.events)
    guarded.box.clock.sleep(40)
    guarded.authorize(group, OPEN_SSH)
    guarded.authorize(group, DATABASE)
    guarded.box.events[:] = late
    guarded.box.refuse("LookupEvents", "AccessDeniedException", 12)
    wait(guarded, 930)
    assert (is_newcomer(guarded, group), alerted(guarded)) == (True, {OPEN_SSH})
    wait(guarded, 300)

    assert (is_newcomer(guarded, group), guarded.drift(group).keys()) == (False, {OPEN_SSH, DATABASE})


def test_an_exposure_that_no_event_names_is_not_the_creators(guarded):
    group = guarded.group()
    guarded.box.clock.sleep(10)
    guarded.authorize(group, OPEN_SSH)
    guarded.box.events.pop()
    wait(guarded, 120)

    assert (is_newcomer(guarded, group), guarded.drift(group), alerted(guarded)) == (False, {OPEN_SSH: ""}, {OPEN_SSH})


def test_an_old_groups_exposure_is_kept_out_and_does_not_stop_its_adoption(story):
    group = story.group(tags=OURS[1:])
    story.authorize(group, OPEN_SSH, caller=TF)
    story.lose_events()
    story.box.clock.sleep(2 * 24 * 3600)
    story.guard_cluster()
    story.tag(group, "kubernetes.io/cluster/demo", "owned", TF)
    sweep(story)
    wait(story, 4000)

    assert (is_newcomer(story, group), story.drift(group), len(story.warnings)) == (False, {OPEN_SSH: ""}, 1)


def test_an_untrusted_callers_public_cluster_is_alerted_and_waits_for_accept(guarded):
    cluster = remake_cluster(guarded, "role-ci", public=True)
    wait(guarded, 4000)

    assert ([one["severity"] for one in guarded.warnings], PUBLIC in alerted(guarded)) == (["critical"], True)
    assert (is_newcomer(guarded, cluster), guarded.undrift("check", cluster).status) == (True, 1)


@pytest.mark.parametrize(("maker", "public"), [(TF, True), ("role-ci", False)])
def test_a_trusted_callers_public_cluster_and_anyones_private_one_raise_nothing(guarded, maker, public):
    cluster = remake_cluster(guarded, maker, public)
    wait(guarded, 4000)

    assert (guarded.warnings, is_newcomer(guarded, cluster)) == ([], False)


# Events out of order, and trusted changes


def test_a_console_edit_whose_event_outruns_the_creations_is_kept_out(guarded):
    group = guarded.group()
    guarded.tag(group, "owner", "on-call")
    guarded.box.events.reverse()
    wait(guarded, 120)

    assert (is_newcomer(guarded, group), "tags/owner" in guarded.baseline(group).items) == (False, False)
    assert alerted(guarded) == {"tags/owner"}


@pytest.mark.parametrize("read", [True, False])
def test_a_trusted_rule_that_the_console_edits_in_place_is_in_the_first_baseline(guarded, read):
    group = guarded.group()
    wait(guarded, 5)
    guarded.authorize(group, DATABASE, caller=TF)
    wait(guarded, 3) if read else guarded.box.clock.sleep(3)
    guarded.modify(group, DATABASE, IpProtocol="tcp", FromPort=5432, ToPort=5432, CidrIpv4="203.0.113.0/24")
    wait(guarded, 120)

    rules = {ref for ref in guarded.baseline(group).items if ref.startswith("ingress/")}
    assert (is_newcomer(guarded, group), rules, DATABASE in alerted(guarded)) == (False, {DATABASE}, True)


def test_an_untrusted_creators_rule_that_the_console_edits_is_in_the_first_baseline(guarded):
    group = guarded.group("role-ci")
    wait(guarded, 5)
    guarded.authorize(group, DATABASE, caller="role-ci")
    wait(guarded, 1200)
    guarded.modify(group, DATABASE, IpProtocol="tcp", FromPort=5432, ToPort=5432, CidrIpv4="203.0.113.0/24")
    wait(guarded, 3700)

    rules = {ref for ref in guarded.baseline(group).items if ref.startswith("ingress/")}
    assert (is_newcomer(guarded, group), rules, DATABASE in alerted(guarded)) == (False, {DATABASE}, True)


def test_resume_ends_the_pause_of_a_newcomer_too(guarded):
    guarded.undrift("pause", "--cluster", "demo", "--for", "8h", "--reason", "outage", "--yes")
    group = guarded.group("role-ci")
    wait(guarded, 60)
    assert guarded.runtime.store.get(group).paused(guarded.box.clock.now())

    guarded.undrift("resume", "--cluster", "demo", "--yes")
    assert not guarded.runtime.store.get(group).paused(guarded.box.clock.now())


# Subnets


def test_a_deleted_acl_keeps_its_subnet_until_its_successor_has_it(story):
    subnet, old = story.estate.public_subnets[2], story.open_acl(BUILDER)
    story.move(subnet, story.estate.acl, old, BUILDER)
    story.guard_cluster()
    new = story.open_acl(TF)
    story.move(subnet, old, new, TF)
    story.ec2(TF).delete_network_acl(NetworkAclId=old)

    holders = []
    for _ in range(9):
        wait(story, 20)
        holders += story.holders(subnet, "acl-")

    assert (len(holders), holders[0], holders[-1], old in story.exported) == (9, old, new, False)
    assert (story.warnings, story.clean) == ([], True)


def test_a_trusted_move_is_followed_though_another_trusted_change_cuts_a_path_through_it(guarded):
    estate, new = guarded.estate, guarded.open_acl(TF)
    guarded.move(estate.private_subnets[0], estate.acl, new, TF)
    guarded.revoke(estate.control_plane_group, f"ingress/tcp:443 {estate.node_group}", TF)
    wait(guarded, 200)

    assert guarded.holders(estate.private_subnets[0], "acl-") == [new]
    assert {one["resource"] for one in guarded.warnings} == {estate.control_plane_group}


def test_an_association_with_a_lost_event_is_kept_out_of_a_new_table(guarded):
    ec2, vpc, tagged = guarded.ec2(TF), guarded.estate.vpc, [{"ResourceType": "subnet", "Tags": OURS}]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.9.0/24", TagSpecifications=tagged)["Subnet"]["SubnetId"]
    table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    wait(guarded, 200)
    guarded.ec2().associate_route_table(RouteTableId=table, SubnetId=subnet)
    guarded.lose_events()
    sweep(guarded)
    wait(guarded, 1200)

    assert (is_newcomer(guarded, table), f"subnets/{subnet}" in guarded.baseline(table).items) == (False, False)
    assert f"subnets/{subnet}" in alerted(guarded)


def test_accepting_a_move_to_an_acl_not_yet_heard_of_adopts_it(guarded):
    subnet, new = guarded.estate.public_subnets[1], guarded.open_acl("role-ci")
    guarded.lose_events()
    guarded.move(subnet, guarded.estate.acl, new, "role-ci")

    assert guarded.undrift("accept", guarded.estate.acl, "--yes").status == 0
    assert guarded.holders(subnet, "acl-") == [new]


def test_a_trusted_move_that_no_baseline_takes_is_alerted_in_the_end(guarded):
    subnet, new = guarded.estate.public_subnets[1], guarded.open_acl("console")
    guarded.move(subnet, guarded.estate.acl, new, TF)
    wait(guarded, 1900)

    assert [(one["resource"], one["reason"]) for one in guarded.warnings] == [(guarded.estate.acl, "not-followed")]


def test_a_new_subnet_enters_its_acls_baseline_though_a_cut_on_that_acl_does_not(guarded):
    estate, tagged = guarded.estate, [{"ResourceType": "subnet", "Tags": OURS}]
    made = guarded.ec2(TF).create_subnet(VpcId=estate.vpc, CidrBlock="10.0.9.0/24", TagSpecifications=tagged)
    guarded.entry("create", estate.acl, 50, "deny", caller=TF)
    wait(guarded, 200)

    assert guarded.holders(made["Subnet"]["SubnetId"], "acl-") == [estate.acl]
    assert alerted(guarded) == {"ingress/50"}


def test_a_trusted_deletion_that_a_sweep_sees_before_its_event_raises_nothing(guarded):
    guarded.delete_nodegroup("workers")
    late, guarded.box.events[:] = list(guarded.box.events), []
    guarded.box.sweep()
    wait(guarded, 4)
    guarded.box.events += late
    wait(guarded, 60)

    assert guarded.warnings == []


def test_accepting_a_move_where_the_subnet_went_takes_it_from_where_it_was(story):
    estate, other = story.estate, story.open_acl(BUILDER)
    story.move(estate.public_subnets[2], estate.acl, other, BUILDER)
    story.guard_cluster("--mode", "alert")
    story.move(estate.public_subnets[1], estate.acl, other, "console")
    wait(story, 100)

    assert story.undrift("accept", other, "--yes").status == 0
    assert (story.holders(estate.public_subnets[1], "acl-"), story.undrift("check").status) == ([other], 0)


def test_accepting_a_move_hands_the_subnet_and_nothing_else_to_its_guarded_holder(story):
    estate, other = story.estate, story.open_acl(BUILDER)
    story.move(estate.public_subnets[2], estate.acl, other, BUILDER)
    story.guard_cluster("--mode", "alert")
    story.move(estate.public_subnets[1], estate.acl, other, "console")
    story.tag(other, "stray", "yes")
    wait(story, 100)

    assert story.undrift("accept", estate.acl, "--yes").status == 0
    assert (story.holders(estate.public_subnets[1], "acl-"), story.drift(other)) == ([other], {"tags/stray": "yes"})


def test_a_deleted_subnets_id_keeps_its_letter_case(story):
    ec2, tagged = story.ec2(BUILDER), [{"ResourceType": "subnet", "Tags": OURS}]
    made = ec2.create_subnet(VpcId=story.estate.vpc, CidrBlock="10.0.9.0/24", TagSpecifications=tagged)
    subnet = made["Subnet"]["SubnetId"]
    ec2.associate_route_table(RouteTableId=story.estate.private_route_table, SubnetId=subnet)
    story.guard_cluster()
    story.ec2().delete_subnet(SubnetId=subnet)
    wait(story, 120)

    assert any(f" {subnet} no longer exists" in one["outcome"] for one in story.warnings)
