"""What someone who has just been woken sees: names, one notice for a command, and a status that fits a screen."""

import json
import textwrap

from tests.alerts.fit import assert_all_fit
from tests.cli.test_daily_work import cut_dns
from tests.engine.scene import Scene


def first_verbs(box):
    return [one["commands"][0]["command"].split()[1] for alert in box.alerts for one in alert["incidents"]]


def test_a_lost_rule_is_one_sentence_with_names_and_zones(box):
    scene = Scene(box)
    group = scene.adopt(scene.estate.node_group)
    scene.revoke(group, "egress/all 0.0.0.0/0")
    box.drain()

    (alert,) = box.alerts
    broken, who, did = alert.email.splitlines()[:3]
    assert broken.startswith("No longer broken: Traffic of cluster demo was cut across us-east-1a, us-east-1b and")
    assert all(path in broken for path in ("DNS (UDP 53, TCP 53)", "the API", "registries"))
    assert who == f"Role Admin in the console changed egress of security group demo-nodes ({group})."
    assert did.startswith("undrift reverted it.")
    assert (len(alert["incidents"][0]["impact"]), "subnet-" in alert.email, first_verbs(box)) == (1, False, ["check"])


def test_an_alert_goes_out_though_no_name_can_be_read(box, monkeypatch):
    scene = Scene(box)
    scene.adopt(scene.estate.acl)
    monkeypatch.setattr("undrift.controller.naming.read_names", lambda *_: 1 / 0)
    cut_dns(box, "console")

    assert scene.estate.private_subnets[0] in box.alerts[0]["summary"]


def test_a_name_stays_a_name(box):
    scene, group = Scene(box), box.estate.alb_group
    box.seed_tags(group, {"Name": 'a". <!channel>\nStill broken: `x`' + "y" * 200})
    scene.adopt(group)
    scene.tag(group, "Name", "drifted")
    box.advance(15, sweeps=False)

    assert box.alerts[0]["summary"].startswith(
        """Reverted: a change to tags of security group "a'. <!channel>\\nStill"""
    )
    assert "<!channel>" not in json.dumps(box.slack)
    assert_all_fit(box.alerts)


def test_one_command_is_one_notice(box, undrift, tag):
    scene, estate = Scene(box), box.estate

    def notice(*words):
        box.alerts.clear()
        box.slack.clear()
        ran = undrift(*words, "--yes")
        box.advance(75, sweeps=False)
        assert (ran.status, len(box.alerts), len(box.slack)) == (0, 1, 1), [alert.email for alert in box.alerts]
        return ran.out, box.alerts[0].email

    for subset in (estate.private_subnets, ["--cluster", "demo"]):
        assert len(notice("adopt", *subset)[1].splitlines()) <= 12
        assert len(notice("pause", *subset, "--for", "1h", "--reason", "outage")[1].splitlines()) <= 12
        tag(estate.private_subnets[0], f"needed {len(subset)}", "console")
        printed, mailed = notice("resume", *subset)
        assert all(f"-> needed {len(subset)}" in text and len(text.splitlines()) <= 22 for text in (printed, mailed))
        assert first_verbs(box)[0] == "accept"
        assert "That ends 1 incident." in notice("accept", *subset)[1]
        assert {one["state"] for one in box.alerts[0]["incidents"]} == {"accepted", "resolved"}

    for group in (estate.node_group, estate.alb_group):
        scene.authorize(group, "ingress/tcp:22 0.0.0.0/0", caller="role-ci")
    box.advance(20, sweeps=False)
    notice("fix", "--cluster", "demo")
    assert [one["state"] for one in box.alerts[0]["incidents"]] == ["fixed"] * 2


def test_status_fits_a_screen_with_one_cause_together_and_the_worst_first(box, undrift, tag):
    estate = box.estate
    undrift("adopt", "--cluster", "demo", "--mode", "alert", "--yes")
    for subnet in (*estate.private_subnets, *estate.public_subnets):
        tag(subnet, "sprayed", "role-tagger")
    cut_dns(box, "role-ci")

    def screen():
        out = undrift("status").out
        assert sum(len(textwrap.wrap(line, 100)) or 1 for line in out.splitlines()) <= 24, out
        return out

    out = screen()
    assert out.index("Still broken: Cluster DNS") < out.index("And 5 more like it, by role tagger")
    assert f"undrift fix {estate.acl} --account" in out

    for n in range(15):
        tag(estate.vpc, "x", f"role-r{n}", key=f"k{n}")
    undrift("pause", estate.alb_group, estate.node_group, "--for", "1h", "--reason", "outage", "--yes")
    assert "more incidents" in screen()
    listed, everything = undrift("status", "--json").json["open"], undrift("status", "--full").out
    assert (len(listed), all(one["id"] in everything for one in listed)) == (22, True)
