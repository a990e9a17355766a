"""The decision table, trust, pins and lost events, through the real handler."""

import pytest

from tests.engine.scene import CI, CONSOLE, SSH, TERRAFORM
from undrift.model.resource import Mode

TEAM = "tags/team"
TABLE = {
    "console": ("alerted", "reverted", "reverted", "reverted"),
    "role-terraform": ("followed", "followed", "followed", "followed"),
    "role-ci": ("alerted", "alerted", "alerted", "reverted"),
    None: ("alerted", "alerted", "alerted", "reverted"),
}


@pytest.fixture
def vpc(scene):
    return scene.adopt(scene.estate.vpc, trust=[TERRAFORM])


@pytest.mark.parametrize(
    ("caller", "mode", "state"),
    [(caller, mode, state) for caller, row in TABLE.items() for mode, state in zip(Mode, row, strict=True)],
)
def test_the_table(scene, caller, mode, state):
    vpc = scene.adopt(scene.estate.vpc, mode=mode, trust=[TERRAFORM])
    if caller:
        scene.tag(vpc, "team", "mine", caller)
    else:
        scene.box.seed_tags(vpc, {"team": "mine"})
    scene.box.advance(1800)

    assert [incident.state for incident in scene.incidents()] == [state]
    assert scene.live(vpc)[TEAM] == ("platform" if state == "reverted" else "mine")
    assert scene.baseline(vpc).items[TEAM] == ("mine" if state == "followed" else "platform")


def test_unchanged_drift_is_announced_once_and_its_end_once(scene, vpc):
    scene.tag(vpc, "team", "mine", "role-ci")
    scene.box.events.append(scene.box.events[0])
    scene.box.advance(3 * 3600)
    scene.tag(vpc, "team", "platform", "role-ci")
    scene.box.advance(600)

    assert [alert["state"] for alert in scene.box.alerts] == ["open", "resolved"]
    assert scene.outcomes() == ["resolved other-caller"]


def test_a_follow_waits_a_minute(scene, vpc):
    scene.tag(vpc, "team", "new", "role-terraform")
    scene.box.advance(55)
    assert scene.baseline(vpc).revision == 1
    scene.box.advance(10)
    assert (scene.baseline(vpc).revision, scene.box.alerts) == (2, [])


def test_a_console_edit_in_the_same_second_as_a_deploy_is_reverted_and_not_followed(scene):
    group = scene.adopt(scene.estate.alb_group, trust=[TERRAFORM])
    deployed = "ingress/tcp:8443 10.0.0.0/16"
    scene.authorize(group, deployed, caller="role-terraform")
    scene.authorize(group, SSH)
    scene.box.advance(300)

    for items in (scene.live(group), scene.baseline(group).items):
        assert (deployed in items, SSH in items) == (True, False)


def test_a_console_edit_on_top_of_a_deploy_goes_back_to_the_deploy(scene, vpc):
    scene.tag(vpc, "team", "new", "role-terraform")
    scene.box.advance(20)
    scene.tag(vpc, "team", "mine")
    scene.box.advance(300)

    assert (scene.live(vpc)[TEAM], scene.baseline(vpc).items[TEAM]) == ("new", "new")


def test_a_late_console_event_does_not_undo_a_later_deploy(scene, vpc):
    scene.tag(vpc, "team", "mine")
    scene.box.clock.sleep(5)
    scene.tag(vpc, "team", "new", "role-terraform")
    late = scene.box.events.pop()
    scene.box.advance(30)
    scene.box.deliver(late)
    scene.box.advance(300)

    assert (scene.writes(), scene.baseline(vpc).items[TEAM]) == ([], "new")


def test_a_spent_console_event_does_not_explain_the_same_change_by_someone_else(scene, vpc):
    scene.tag(vpc, "team", "mine")
    (event,) = scene.box.events
    scene.box.advance(5)
    scene.tag(vpc, "team", "mine", "role-ci")
    scene.lose_events()
    scene.box.deliver(event)
    scene.box.advance(1800)

    assert scene.live(vpc)[TEAM] == "mine"
    assert [(incident.state, incident.caller.arn) for incident in scene.incidents()] == [
        ("reverted", CONSOLE),
        ("alerted", CI),
    ]


def test_a_console_session_of_a_trusted_role_is_still_the_console(scene):
    vpc = scene.adopt(scene.estate.vpc, trust=[CONSOLE])
    scene.tag(vpc, "team", "mine")
    scene.box.drain()

    assert scene.live(vpc)[TEAM] == "platform"


def test_a_session_name_earns_no_trust(scene, vpc):
    scene.tag(vpc, "team", "mine", "role-ci")
    detail = scene.box.events[0]["detail"]
    detail["userIdentity"]["arn"] = "arn:aws:sts::123456789012:assumed-role/ci/terraform"
    detail["userAgent"] = "HashiCorp/1.0 Terraform/1.11"
    scene.box.advance(300)

    assert scene.outcomes() == ["alerted other-caller"]


def test_a_lost_console_event_is_found_in_the_history(scene, vpc):
    scene.tag(vpc, "team", "mine")
    scene.lose_events()
    scene.box.advance(900)

    (incident,) = scene.incidents()
    assert (scene.live(vpc)[TEAM], incident.state, incident.caller.arn) == ("platform", "reverted", CONSOLE)


def test_enforce_gives_a_lost_trusted_event_time_to_show_up(scene):
    vpc = scene.adopt(scene.estate.vpc, mode=Mode.ENFORCE, trust=[TERRAFORM])
    scene.box.account.history_delay = 840
    scene.tag(vpc, "team", "new", "role-terraform")
    scene.lose_events()
    scene.box.sweep()
    scene.box.advance(15)
    assert (scene.outcomes(), len(scene.box.alerts)) == (["alerted awaiting-history"], 1)

    scene.box.advance(1800)
    assert (scene.writes(), scene.baseline(vpc).items[TEAM]) == ([], "new")
    assert scene.box.alerts[-1]["state"] == "resolved"


def test_enforce_does_not_revert_while_the_history_cannot_be_asked(scene):
    vpc = scene.adopt(scene.estate.vpc, mode=Mode.ENFORCE, trust=[TERRAFORM])
    scene.box.refuse("LookupEvents", "AccessDeniedException", times=1000)
    scene.box.seed_tags(vpc, {"team": "mine"})
    scene.box.advance(2400)

    assert (scene.writes(), scene.outcomes()) == ([], ["alerted awaiting-history"])


def test_enforce_with_no_trust_reverts_at_the_first_sweep(scene):
    vpc = scene.adopt(scene.estate.vpc, mode=Mode.ENFORCE)
    scene.box.seed_tags(vpc, {"team": "mine"})
    scene.box.sweep()
    scene.box.drain()

    assert scene.live(vpc)[TEAM] == "platform"


def test_an_event_that_hides_its_items_is_never_followed(scene, vpc):
    scene.tag(vpc, "team", "new", "role-terraform")
    scene.box.events[0]["detail"]["requestParameters"]["tagSet"] = "HIDDEN_DUE_TO_SECURITY_REASONS"
    scene.box.account.history.clear()
    scene.box.advance(1800)

    assert (scene.baseline(vpc).revision, scene.outcomes()) == (1, ["alerted other-caller"])


def test_an_event_that_hides_its_items_does_not_explain_older_drift(scene):
    vpc = scene.adopt(scene.estate.vpc)
    scene.box.seed_tags(vpc, {"older": "1"})
    scene.box.advance(600)
    scene.tag(vpc, "team", "mine")
    scene.box.events[0]["detail"]["requestParameters"]["tagSet"] = "HIDDEN_DUE_TO_SECURITY_REASONS"
    scene.box.account.history.clear()
    scene.box.advance(300)

    assert scene.drift(vpc) == {"tags/older": "1"}


def test_an_event_whose_parameters_were_dropped_starts_a_sweep(scene, vpc):
    scene.tag(vpc, "team", "mine", "role-ci")
    scene.box.events[0]["detail"]["requestParameters"] = {"omitted": True, "originalSize": "204800"}
    scene.box.advance(20, sweeps=False)

    assert [incident.state for incident in scene.incidents()] == ["alerted"]


def test_only_a_trusted_caller_may_change_a_pinned_value(scene, vpc):
    scene.rewrite(vpc, pins=(TEAM,))
    scene.tag(vpc, "team", "mine", "role-ci")
    scene.box.advance(120)
    scene.tag(vpc, "team", "new", "role-terraform")
    scene.box.advance(120)

    assert (scene.outcomes(), scene.baseline(vpc).items[TEAM]) == (["reverted", "followed"], "new")


def test_alert_mode_never_writes_even_a_pin(scene, vpc):
    scene.rewrite(vpc, pins=(TEAM,), policy={"mode": Mode.ALERT})
    scene.tag(vpc, "team", None)
    scene.box.advance(1800)

    assert (scene.writes(), scene.outcomes()) == ([], ["alerted alert-mode"])


def test_enforce_does_not_revert_on_a_history_that_was_cut_short(scene, monkeypatch):
    monkeypatch.setattr("undrift.aws.cloudtrail.history.__defaults__", (2,))
    vpc = scene.adopt(scene.estate.vpc, mode=Mode.ENFORCE, trust=[TERRAFORM])
    scene.tag(vpc, "team", "new", "role-terraform")
    for _ in range(2):
        scene.tag(vpc, "Name", "demo-vpc", "role-ci")
    scene.lose_events()
    scene.box.advance(2400)

    assert (scene.writes(), scene.outcomes()) == ([], ["alerted awaiting-history"])
