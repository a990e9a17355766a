"""The brake stops a flood of repairs, and none that a cluster needs."""

from tests.cli.never_worse.steps import OPEN_SSH, many_groups


def test_a_burst_of_tags_does_not_stop_other_repairs(scene, adopt, undrift, healthy):
    adopt()
    groups = many_groups(scene, undrift)
    scene.ec2().create_tags(Resources=groups, Tags=[{"Key": "owner", "Value": "me"}])
    scene.box.advance(3600, sweeps=False)
    scene.entry("replace", scene.estate.acl, 100, protocol="6")
    scene.authorize(groups[0])
    scene.tag(scene.estate.vpc, "team", "mine")
    scene.box.advance(30)

    assert (healthy(), scene.drift(groups[0]), scene.drift(scene.estate.vpc)) == (True, {}, {"tags/team": "mine"})
    assert "repairing tags" in undrift("status", "--json").json["brake"]["headline"]


def test_the_brake_lets_cuts_and_exposures_be_repaired_and_its_release_does_not_trip_it(scene, adopt, undrift, healthy):
    adopt()
    groups = many_groups(scene, undrift, 52)
    for group in groups:
        scene.authorize(group)
    scene.box.advance(30, sweeps=False)
    scene.entry("replace", scene.estate.acl, 100, protocol="6")
    scene.authorize(groups[-1], OPEN_SSH)
    scene.tag(scene.estate.vpc, "team", "mine")
    scene.box.advance(30, sweeps=False)

    assert (healthy(), OPEN_SSH in scene.live(groups[-1]), scene.drift(scene.estate.vpc)) == (True, False, {})
    assert len(undrift("check", "--json").json["resources"]) == 27
    undrift("resume", "--all", "--yes")
    scene.box.advance(60, sweeps=False)
    assert (undrift("check").status, undrift("status", "--json").json["brake"]) == (0, None)
