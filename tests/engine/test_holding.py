"""Held drift, fights, the brake, pauses, undo and accept."""

import pytest

from tests.engine.scene import OPERATOR, SSH, TERRAFORM, Scene
from undrift.model.resource import Mode, Refused
from undrift.operations import baselines, pauses
from undrift_sandbox import FakeClock, Sandbox

TEAM = "tags/team"
DAY = 6 * 3600


@pytest.fixture
def vpc(scene):
    return scene.adopt(scene.estate.vpc)


def pause(scene, *resources, seconds=3600):
    scene.store(scene.pausing(*resources, seconds=seconds))
    scene.hush()


def many_groups(scene, count):
    made = (
        scene.ec2().create_security_group(VpcId=scene.estate.vpc, GroupName=f"g{n}", Description="g")
        for n in range(count)
    )
    return [group["GroupId"] for group in made]


def test_the_fourth_edit_in_a_quarter_of_an_hour_is_a_fight(scene, vpc):
    for _ in range(4):
        scene.tag(vpc, "team", "mine")
        scene.box.advance(60)
    scene.box.advance(DAY)

    assert (scene.live(vpc)[TEAM], scene.outcomes()) == ("mine", ["reverted"] * 3 + ["held fight"])


def test_repeats_of_one_event_are_no_fight(scene, vpc):
    scene.tag(vpc, "team", "mine")
    scene.box.events.extend(scene.box.events * 5)
    scene.box.advance(60)
    scene.tag(vpc, "team", "mine")
    scene.box.advance(60)

    assert scene.outcomes() == ["reverted"] * 2


def test_edits_far_apart_are_no_fight(scene, vpc):
    for _ in range(5):
        scene.tag(vpc, "team", "mine")
        scene.box.advance(480)

    assert scene.outcomes() == ["reverted"] * 5


def test_two_controllers_of_one_group_are_not_fought_for_ever(scene):
    group = scene.adopt(scene.estate.alb_group, mode=Mode.ENFORCE)
    for _ in range(20):
        if SSH not in scene.live(group):
            scene.authorize(group, caller="role-controller")
        scene.box.advance(30)

    assert (len(scene.writes()), scene.outcomes()[-1]) == (3, "held fight")


def test_a_console_edit_over_alerted_drift_is_held(scene, vpc):
    scene.tag(vpc, "team", "ci", "role-ci")
    scene.box.advance(120)
    scene.tag(vpc, "team", "mine")
    scene.box.advance(DAY)

    assert (scene.writes(), scene.outcomes()) == ([], ["resolved other-caller", "held stale-baseline"])


def test_drift_that_was_put_right_no_longer_holds_a_console_edit(scene, vpc):
    for value, caller in (("ci", "role-ci"), ("platform", "role-ci"), ("mine", "console")):
        scene.tag(vpc, "team", value, caller)
        scene.box.drain()

    assert scene.live(vpc)[TEAM] == "platform"


def test_what_changes_during_a_pause_is_listed_once_and_never_reverted(scene):
    vpc, group = scene.estate.vpc, scene.estate.alb_group
    scene.adopt(vpc, group, mode=Mode.ENFORCE)
    pause(scene, vpc, group)
    scene.tag(vpc, "team", "mine")
    scene.box.advance(600)
    scene.authorize(group, caller="role-ci")
    scene.box.advance(2900)
    assert scene.box.alerts == []

    scene.box.advance(DAY)
    assert (scene.writes(), scene.outcomes(), len(scene.box.slack)) == ([], ["held pause"] * 2, 1)


def test_a_change_in_a_pauses_last_moment_is_held_though_its_event_is_lost(scene):
    vpc = scene.adopt(scene.estate.vpc, mode=Mode.ENFORCE)
    pause(scene, vpc, seconds=60)
    scene.box.advance(45, sweeps=False)
    scene.box.seed_tags(vpc, {"team": "mine"})
    scene.box.advance(DAY)

    assert (scene.writes(), scene.outcomes()) == ([], ["held pause"])


def test_resume_holds_what_came_before_it_and_reverts_what_comes_after(scene, vpc):
    pause(scene, vpc)
    scene.tag(vpc, "before", "1")
    scene.store(pauses.resume(scene.runtime, scene.guards(vpc)))
    scene.tag(vpc, "after", "1")
    scene.box.advance(600)

    assert scene.drift(vpc) == {"tags/before": "1"}


def test_undo_puts_a_change_back_and_no_timer_releases_it(scene):
    group = scene.adopt(scene.estate.alb_group, mode=Mode.ENFORCE)
    scene.authorize(group, SSH, "emergency")
    scene.box.drain()

    assert scene.undo(scene.incidents()[0]).ending == "done"
    scene.box.advance(DAY)
    assert (scene.live(group)[SSH], sorted(scene.outcomes())) == ("emergency", ["held undo", "reverted"])


def test_undo_is_refused_once_the_item_has_changed(scene, vpc):
    scene.tag(vpc, "team", "mine")
    scene.box.advance(60)
    scene.tag(vpc, "team", "ci", "role-ci")

    with pytest.raises(Refused, match="has changed since"):
        scene.undo(scene.incidents()[0])
    assert scene.live(vpc)[TEAM] == "ci"


@pytest.mark.parametrize("release", ["fix", "accept"])
def test_fix_and_accept_release_a_hold(scene, vpc, release):
    scene.tag(vpc, "team", "mine")
    scene.box.advance(60)
    scene.undo(scene.incidents()[0])
    scene.box.advance(60)
    if release == "fix":
        scene.fix(vpc)
    else:
        scene.store(baselines.accept(scene.runtime, scene.guards(vpc)))
    scene.box.advance(60)
    assert (scene.drift(vpc), any(incident.open for incident in scene.incidents())) == ({}, False)
    assert scene.live(vpc)[TEAM] == ("platform" if release == "fix" else "mine")

    scene.tag(vpc, "team", "again")
    scene.box.drain()
    assert scene.drift(vpc) == {}


def test_the_brake_stops_all_but_pins_until_it_is_released(scene):
    groups = many_groups(scene, 28)
    scene.adopt(*groups)
    scene.rewrite(groups[-1], pins=("egress/all 0.0.0.0/0",))
    for group in groups:
        scene.tag(group, "mass", "edit")
    scene.revoke(groups[-1], "egress/all 0.0.0.0/0")
    scene.box.advance(1800)

    assert [scene.drift(group) for group in groups] == [{}] * 25 + [{"tags/mass": "edit"}] * 3
    assert [incident.state for incident in scene.incidents()].count("braked") == 1
    assert len(scene.box.slack) <= 3

    pauses.release_brake(scene.runtime, OPERATOR)
    scene.box.advance(60)
    assert not any(map(scene.drift, groups))
    assert not any(incident.open for incident in scene.incidents())


def test_repairs_spread_over_time_do_not_trip_the_brake(scene):
    groups = many_groups(scene, 30)
    scene.adopt(*groups)
    for group in groups:
        scene.tag(group, "slow", "edit")
        scene.box.advance(13, sweeps=False)

    assert set(scene.outcomes()) == {"reverted"}


def test_a_read_only_deployment_says_what_it_would_have_done():
    with Sandbox(clock=FakeClock(), parameters={"ReadOnly": "true"}) as box:
        scene = Scene(box)
        scene.authorize(scene.adopt(scene.estate.alb_group))
        box.advance(1800)

        (incident,) = scene.incidents()
        assert (scene.writes(), incident.reason, len(box.alerts)) == ([], "read-only", 1)
        assert incident.steps == [f"RevokeSecurityGroupIngress {SSH}"]


def test_a_console_fix_for_a_trusted_cut_is_held_and_does_not_get_the_cut_followed(scene):
    acl = scene.adopt(scene.estate.acl, trust=[TERRAFORM])
    scene.entry("replace", acl, 100, protocol="6", caller="role-terraform")
    scene.box.advance(20)
    scene.entry("create", acl, 110, protocol="17")
    scene.box.advance(1800)

    assert (scene.writes(), scene.baseline(acl).revision) == ([], 1)
    assert scene.outcomes() == ["alerted not-followed", "held would-cut-traffic"]


def test_a_shorter_pause_does_not_end_a_longer_one(scene, vpc):
    pause(scene, vpc, seconds=DAY)
    pause(scene, vpc, seconds=60)
    scene.box.advance(600)
    scene.tag(vpc, "team", "mine")
    scene.box.advance(60)

    assert scene.writes() == []


def test_an_incident_is_never_announced_as_open_after_its_end(scene):
    group = scene.adopt(scene.estate.alb_group)
    pause(scene, group)
    scene.authorize(group, "ingress/tcp:22 0.0.0.0/0")
    scene.store(pauses.resume(scene.runtime, scene.guards(group)))
    scene.box.advance(3)
    scene.fix(group)
    scene.box.advance(600)

    (incident,) = scene.incidents()
    told = [one["status"] for alert in scene.box.alerts for one in alert["incidents"] if one["id"] == incident.id]
    assert told == ["resolved"]


def test_an_edit_straight_after_accept_is_reverted_to_what_was_accepted(scene, vpc):
    scene.tag(vpc, "team", "ci", "role-ci")
    scene.box.advance(60)
    scene.store(baselines.accept(scene.runtime, scene.guards(vpc)))
    scene.tag(vpc, "team", "mine")
    scene.box.advance(60)

    assert (scene.live(vpc)[TEAM], scene.outcomes()) == ("ci", ["resolved other-caller", "reverted"])


def test_what_an_import_changes_is_nobodys_drift_and_shields_no_console_edit(scene, vpc):
    scene.rewrite(vpc, {TEAM: "new"})
    scene.box.advance(1800)
    assert (scene.writes(), scene.outcomes()) == ([], ["alerted imported"])

    scene.tag(vpc, "team", "mine")
    scene.box.drain()
    assert scene.live(vpc)[TEAM] == "new"


def test_a_denied_undo_says_so_and_holds_nothing(scene, vpc):
    scene.tag(vpc, "team", "mine")
    scene.hush()
    scene.box.refuse("CreateTags", "UnauthorizedOperation")
    assert scene.undo(scene.incidents()[0]).ending == "failed"
    scene.box.advance(600)

    (alert,) = scene.box.alerts
    assert ("could not undo" in alert["summary"], alert["state"], scene.drift(vpc)) == (True, "resolved", {})


def test_a_denied_fix_does_not_announce_the_drift_again(scene, vpc):
    scene.tag(vpc, "team", "ci", "role-ci")
    scene.box.advance(600)
    scene.box.refuse("CreateTags", "UnauthorizedOperation")
    assert scene.fix(vpc).ending == "failed"
    scene.box.advance(600)

    assert (len(scene.box.alerts), scene.outcomes()) == (1, ["alerted other-caller"])
