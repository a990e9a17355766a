"""A trusted change is not lost on its way into a baseline, whatever happens beside it."""

import pytest

from tests.cli.test_lifecycle import DATABASE, OURS, TF, Story
from undrift.kinds.ec2 import acl as acls
from undrift_sandbox.estate import BUILDER

ALLOW_ALL, TELNET = "egress/all 0.0.0.0/0", {"From": 23, "To": 23}


@pytest.fixture
def story(box, undrift):
    story = Story(box, undrift)
    story.guard_cluster()
    return story


def wait(story, seconds):
    story.box.advance(seconds, sweeps=False)


def test_a_cut_keeps_out_only_the_changes_that_have_a_part_in_it(story):
    group = story.estate.node_group
    story.revoke(group, ALLOW_ALL, TF)
    story.authorize(group, DATABASE, caller=TF)
    wait(story, 20)
    story.revoke(group, DATABASE)
    wait(story, 200)

    assert (story.drift(group), DATABASE in story.baseline(group).items) == ({ALLOW_ALL: None}, True)


def test_a_deny_that_another_hides_is_not_followed_but_a_later_harmless_one_is(story):
    acl = story.estate.acl
    story.entry("create", acl, 50, "deny", caller=TF)
    wait(story, 200)
    story.entry("create", acl, 60, "deny", caller=TF)
    wait(story, 200)
    story.entry("create", acl, 40, "deny", "6", caller=TF, PortRange=TELNET)
    wait(story, 200)

    assert story.drift(acl).keys() == {"ingress/50", "ingress/60"}


def test_the_entries_of_a_deploy_that_cuts_stay_out_together(story):
    acl = story.estate.acl
    story.entry("create", acl, 40, "deny", "6", caller=TF, PortRange=TELNET)
    wait(story, 200)
    story.entry("delete", acl, 40, caller=TF)
    story.entry("replace", acl, 100, protocol="6", caller=TF, PortRange={"From": 443, "To": 443})
    wait(story, 200)

    assert story.drift(acl).keys() == {"ingress/40", "ingress/100"}


def test_a_hand_over_does_not_end_the_old_holders_other_trusted_changes(story):
    estate, new = story.estate, story.open_acl(TF)
    story.move(estate.private_subnets[0], estate.acl, new, TF)
    wait(story, 40)
    story.entry("create", estate.acl, 30, "deny", "6", caller=TF, PortRange=TELNET)
    wait(story, 15)
    assert story.undrift("pause", estate.acl, "--for", "1h", "--reason", "look", "--yes").status == 0
    story.entry("delete", estate.acl, 30)
    wait(story, 200)

    assert (story.holders(estate.private_subnets[0], "acl-"), story.drift(estate.acl)) == ([new], {"ingress/30": None})


def test_a_trusted_move_that_the_console_undoes_is_alerted_until_fix_makes_it_again(story):
    estate, new = story.estate, story.open_acl(TF)
    for subnet in estate.private_subnets:
        story.move(subnet, estate.acl, new, TF)
    wait(story, 20)
    story.move(subnet, new, estate.acl, "console")
    wait(story, 300)
    assert story.drift(new) == {f"subnets/{subnet}": None}

    assert story.undrift("fix", new, "--yes").status == 0
    wait(story, 200)
    assert (story.holders(subnet, "acl-"), story.clean) == ([new], True)


def test_a_deleted_acl_keeps_a_subnet_for_the_hour_that_its_new_holder_waits(story):
    subnet, old = story.estate.public_subnets[1], story.open_acl(TF)
    story.move(subnet, story.estate.acl, old, TF)
    story.box.advance(400)
    new = story.open_acl("role-ci")
    story.move(subnet, old, new, "role-ci")
    story.ec2(TF).delete_network_acl(NetworkAclId=old)

    story.box.advance(3000)
    assert story.holders(subnet, "acl-") == [old]
    story.box.advance(1200)
    assert (story.holders(subnet, "acl-"), old in story.exported) == ([new], False)


def test_accept_stores_nothing_while_no_read_shows_where_a_subnet_went(story, monkeypatch):
    subnet, new = story.estate.public_subnets[1], story.open_acl(BUILDER)
    story.move(subnet, story.estate.acl, new, BUILDER)
    read = type(acls.KIND).read
    monkeypatch.setattr(
        type(acls.KIND), "read", lambda *how, **more: {r: live for r, live in read(*how, **more).items() if r != new}
    )

    story.undrift("accept", story.estate.acl, "--yes").refused("do not yet agree", subnet)
    assert story.holders(subnet, "acl-") == [story.estate.acl]


def test_a_lost_console_edit_in_a_newcomers_first_second_stays_out(story):
    group = story.group()
    heard = list(story.box.events)
    story.tag(group, "owner", "on-call")
    story.box.events[:] = heard
    story.box.advance(1500)

    assert (group in story.exported, story.drift(group)) == (True, {"tags/owner": "on-call"})


def test_a_rule_that_only_the_consoles_removal_tells_of_enters_the_baseline(story):
    group = story.group()
    wait(story, 20)
    story.authorize(group, DATABASE, caller=TF)
    story.lose_events()
    story.revoke(group, DATABASE)
    story.box.advance(1500)

    assert (group in story.exported, DATABASE in story.baseline(group).items) == (True, True)


def test_a_trusted_exposure_whose_event_outruns_the_creations_is_no_alert(story):
    group = story.group(tags=OURS)
    story.authorize(group, "ingress/tcp:22 0.0.0.0/0", caller=TF)
    story.box.events.reverse()
    wait(story, 120)

    assert (group in story.exported, story.drift(group), story.warnings) == (True, {}, [])
