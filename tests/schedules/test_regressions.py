"""Schedules that once broke a promise. Leaving each `with` block runs the oracles for the end, too."""

import pytest

from tests.schedules.ec2 import ACL, GROUP
from tests.schedules.facts import CONSOLE, OPERATOR, OTHER, TRUSTED
from tests.schedules.machine import RULES
from tests.schedules.schedule import DNS, HTTPS, PINS, RDP, RESOURCES, SSH, Schedule
from tests.schedules.workers import Mishap

TAG, LOST = "tags/team", ()


def settled(**options):
    """A schedule so long after its adoption that no read is from before it."""
    schedule = Schedule(**options)
    schedule.wait(40)
    return schedule


def outcomes(schedule):
    return [f"{one['state']} {one['reason'] or ''}".strip() for one in schedule.announcements.published][2:]


def test_the_end_of_an_alert_is_announced_though_a_crash_lost_the_note_that_it_was_sent():
    with settled(mode="alert") as schedule:
        schedule.befall(Mishap("kill after", only="Send"))
        schedule.put(CONSOLE, ACL, TAG, "b")
        schedule.wait(30)
        schedule.put(CONSOLE, ACL, TAG, "a")
    assert outcomes(schedule)[-1].startswith("resolved")


def test_a_very_late_event_is_not_blamed_once_the_calls_after_it_are_forgotten():
    with settled(history_delay=5000) as schedule:
        schedule.put(CONSOLE, ACL, TAG, "b", delays=(1500,))
        schedule.wait(5)
        schedule.put(OTHER, ACL, TAG, "c")
        schedule.put(OTHER, ACL, TAG, "b", delays=LOST)
    assert (schedule.live(ACL)[TAG], outcomes(schedule)) == ("b", ["alerted no-cause"])


def test_a_stale_read_is_not_taken_for_the_success_of_a_throttled_repair():
    with settled() as schedule:
        schedule.befall(Mishap("throttle", only="CreateTags"))
        schedule.lag((0, 30, 0, 0, 0, 0))
        schedule.put(CONSOLE, ACL, TAG, "b")
        schedule.wait(5)
    assert (schedule.live(ACL)[TAG], outcomes(schedule)) == ("a", ["reverted"])


def test_fix_does_not_take_a_stale_read_for_having_nothing_to_do():
    with settled() as schedule:
        schedule.put(OTHER, ACL, TAG, "b", delays=LOST)
        schedule.lag((30,))
        schedule.fix(ACL)
        schedule.wait(5)
    assert (schedule.live(ACL)[TAG], outcomes(schedule)) == ("a", ["fixed fix"])


def test_a_throttled_undo_is_tried_again():
    with settled() as schedule:
        schedule.put(CONSOLE, ACL, TAG, "b")
        schedule.wait(20)
        schedule.befall(Mishap("throttle", only="CreateTags"))
        schedule.undo(ACL)
        schedule.wait(1)
    assert (schedule.live(ACL)[TAG], outcomes(schedule)) == ("b", ["reverted", "held undo"])


def test_an_entry_like_an_earlier_copy_is_not_taken_for_a_leftover():
    with settled() as schedule:
        schedule.move(CONSOLE, ACL, "ingress/100", "ingress/200")
        schedule.wait(100)
        schedule.put(OTHER, ACL, "ingress/99", f"allow {DNS}")
    assert (schedule.facts.counts["copy made"], schedule.live(ACL)["ingress/99"]) == (1, f"allow {DNS}")


def test_a_copy_does_not_take_the_place_of_a_held_entry():
    with settled(mode="enforce") as schedule:
        schedule.put(TRUSTED, ACL, "ingress/99", f"deny {SSH}")
        schedule.wait(100)
        schedule.pause(ACL, 10)
        schedule.wait(1)
        schedule.put(CONSOLE, ACL, "ingress/99", None)
        schedule.wait(100)
        schedule.move(CONSOLE, ACL, "ingress/100", "ingress/200")
    assert (schedule.facts.counts["copy made"], schedule.live(ACL)) == (1, RESOURCES[ACL])
    assert [edit.caller for edit in schedule.facts.edits[ACL, "ingress/99"]] == [TRUSTED, CONSOLE]


def test_a_fight_records_what_it_last_overwrote_and_ends_despite_stale_reads():
    with settled() as schedule:
        schedule.lag((2,))
        for value in [None] * 4 + [f"allow {HTTPS}"]:
            schedule.put(CONSOLE, ACL, PINS[ACL], value)
            schedule.wait(70)
    last = schedule.announcements.published[-1]
    assert (last["state"], last["changes"][0]["after"]) == ("resolved", f"allow {HTTPS}")


def test_a_trusted_change_to_a_held_item_is_followed_though_its_event_is_lost():
    with settled(history_delay=600) as schedule:
        schedule.pause(ACL, 100)
        schedule.wait(1)
        schedule.put(TRUSTED, ACL, TAG, "b", delays=LOST)
    assert schedule.baseline(ACL)[TAG] == "b"


def test_the_history_gets_its_full_time_again_when_a_value_comes_back():
    with settled(mode="enforce", history_delay=880) as schedule:
        schedule.put(OTHER, ACL, TAG, "b", delays=LOST)
        schedule.wait(700)
        schedule.put(TRUSTED, ACL, TAG, "c")
        schedule.put(TRUSTED, ACL, TAG, "b", delays=LOST)
    assert (schedule.live(ACL)[TAG], schedule.baseline(ACL)[TAG]) == ("b", "b")


def test_two_console_edits_do_not_hide_an_unread_deploy_beneath_them():
    with settled() as schedule:
        schedule.befall(Mishap("kill before", only="Describe"))
        for caller, value in ((TRUSTED, "b"), (CONSOLE, "c"), (CONSOLE, None)):
            schedule.put(caller, ACL, TAG, value)
            schedule.wait(100)
    assert outcomes(schedule) == ["held stale-baseline"]


def test_a_console_edit_back_to_a_superseded_trusted_value_is_not_followed():
    with settled() as schedule:
        schedule.put(TRUSTED, ACL, TAG, "b")
        schedule.wait(5)
        schedule.put(TRUSTED, ACL, TAG, "a", delays=(4,))
        schedule.wait(2)
        schedule.put(CONSOLE, ACL, TAG, "b", delays=(4,))
    assert (schedule.live(ACL)[TAG], schedule.baseline(ACL)[TAG]) == ("a", "a")


def test_the_last_question_to_the_history_is_repeated_if_it_is_throttled():
    with settled(history_delay=600) as schedule:
        schedule.befall(Mishap("throttle", skip=2, only="Lookup"))
        schedule.put(CONSOLE, GROUP, TAG, "b", delays=LOST)
        schedule.wait(1500)
    assert (schedule.facts.counts["throttle"], schedule.live(GROUP)[TAG]) == (1, "a")


def test_an_event_that_finds_a_dead_worker_s_lease_does_not_wait_for_a_sweep():
    with settled() as schedule:
        schedule.wait(20)
        schedule.befall(Mishap("kill before", only="Describe"))
        schedule.put(CONSOLE, ACL, TAG, "b")
        schedule.wait(260)
        assert schedule.live(ACL)[TAG] == "a"


def test_a_trusted_call_on_a_modified_rule_does_not_vouch_for_the_loss_of_its_first_form():
    with settled(mode="alert") as schedule:
        schedule.move(CONSOLE, GROUP, f"ingress/{DNS}", f"ingress/{SSH}")
        schedule.wait(100)
        schedule.put(TRUSTED, GROUP, f"ingress/{SSH}", None, terse=True)
    assert schedule.baseline(GROUP) == RESOURCES[GROUP]


def test_undo_by_a_trusted_operator_is_held_and_not_followed():
    with settled(trust=[OPERATOR]) as schedule:
        schedule.put(CONSOLE, ACL, TAG, "b")
        schedule.wait(20)
        schedule.undo(ACL)
    assert (schedule.live(ACL)[TAG], schedule.baseline(ACL)[TAG]) == ("b", "a")


def test_the_function_still_repairs_what_an_operator_was_not_allowed_to_fix():
    with settled() as schedule:
        schedule.put(CONSOLE, ACL, TAG, "b", delays=(25,))
        schedule.befall(Mishap("deny", only="CreateTags"))
        schedule.fix(ACL)
        schedule.wait(2)
        assert "CreateTags failed: UnauthorizedOperation" in schedule.facts.story[-1]
    assert (schedule.live(ACL)[TAG], outcomes(schedule)[-1]) == ("a", "reverted")


def test_a_console_edit_that_was_taken_back_is_not_blamed_for_a_later_trusted_one():
    with settled() as schedule:
        schedule.put(CONSOLE, ACL, TAG, "b")
        schedule.put(CONSOLE, ACL, TAG, "a")
        schedule.wait(70)
        schedule.put(TRUSTED, ACL, TAG, "b", delays=(25,))
        schedule.put(TRUSTED, ACL, "tags/extra", "a")
    assert (schedule.live(ACL)[TAG], schedule.baseline(ACL)[TAG]) == ("b", "b")


def test_deleting_a_leftover_copy_is_no_repair_in_a_fight():
    with settled() as schedule:
        for _ in range(3):
            schedule.put(CONSOLE, ACL, "ingress/99", f"deny {HTTPS}")
            schedule.wait(40)
        schedule.befall(Mishap("throttle", only="DeleteNetworkAclEntry"))
        schedule.move(CONSOLE, ACL, "ingress/100", "ingress/200")
        schedule.wait(5)
    assert (schedule.facts.counts["leftover deleted"], schedule.live(ACL)) == (1, RESOURCES[ACL])


def test_a_call_on_a_rule_s_id_acts_on_the_form_that_an_unread_call_gave_it():
    with settled(history_delay=600) as schedule:
        schedule.move(OTHER, GROUP, f"ingress/{DNS}", f"ingress/{SSH}")
        schedule.wait(70)
        schedule.move(TRUSTED, GROUP, f"ingress/{SSH}", f"ingress/{DNS}", delays=(1200,))
        schedule.wait(25)
        schedule.move(TRUSTED, GROUP, f"ingress/{DNS}", f"ingress/{SSH}")
    assert schedule.baseline(GROUP) == schedule.live(GROUP)
    assert f"ingress/{DNS}" not in schedule.baseline(GROUP)


def test_what_is_accepted_on_top_of_a_trusted_change_does_not_go_back_to_it():
    with settled() as schedule:
        schedule.put(OTHER, ACL, TAG, "x")
        schedule.wait(5)
        schedule.put(TRUSTED, ACL, TAG, "b")
        schedule.wait(5)
        schedule.put(CONSOLE, ACL, TAG, "c")
        schedule.accept(ACL)
    assert (schedule.live(ACL)[TAG], schedule.baseline(ACL)[TAG]) == ("c", "c")


def test_a_pinned_item_that_a_trusted_caller_changes_and_then_removes_comes_back_as_changed():
    with settled() as schedule:
        schedule.put(TRUSTED, ACL, PINS[ACL], f"allow {HTTPS}")
        schedule.wait(35)
        schedule.put(TRUSTED, ACL, PINS[ACL], None)
    assert (schedule.live(ACL)[PINS[ACL]], schedule.baseline(ACL)[PINS[ACL]]) == (f"allow {HTTPS}",) * 2


def test_a_rule_is_restored_in_place_though_a_stale_read_showed_its_former_id():
    with settled() as schedule:
        schedule.put(TRUSTED, GROUP, f"ingress/{DNS}", None)
        schedule.put(TRUSTED, GROUP, f"ingress/{DNS}", "")
        schedule.wait(2)
        ids = schedule.ec2.state(GROUP).ids
        schedule.lag((30,))
        schedule.put(OTHER, GROUP, f"ingress/{HTTPS}", "api")
        schedule.wait(2)
        schedule.lag((0,))
        schedule.move(CONSOLE, GROUP, f"ingress/{DNS}", f"ingress/{SSH}")
    assert schedule.ec2.state(GROUP).ids == ids


@pytest.mark.parametrize("delays", [(25,), LOST])
def test_a_stale_read_after_accept_does_not_revive_the_trusted_change_beneath_it(delays):
    with settled(history_delay=880) as schedule:
        schedule.put(TRUSTED, ACL, TAG, "b")
        schedule.wait(5)
        schedule.put(CONSOLE, ACL, TAG, "c", delays)
        schedule.lag((2,))
        schedule.accept(ACL)
        schedule.wait(100)
    assert (schedule.live(ACL)[TAG], schedule.baseline(ACL)[TAG]) == ("c", "c")


def test_the_question_of_who_deleted_a_resource_is_repeated_if_it_is_throttled():
    with settled(history_delay=880) as schedule:
        schedule.befall(Mishap("throttle", skip=2, only="Lookup"))
        schedule.delete(TRUSTED, GROUP, delays=LOST)
        schedule.wait(1500)
    assert (schedule.facts.counts["throttle"], schedule.promises.deletions.let_go) == (1, {GROUP})


def test_a_trusted_change_that_was_read_comes_back_when_the_console_restores_the_old_value():
    with settled() as schedule:
        schedule.put(TRUSTED, GROUP, f"ingress/{RDP}", None)
        schedule.wait(40)
        schedule.put(CONSOLE, GROUP, f"ingress/{RDP}", "")
    assert f"ingress/{RDP}" not in schedule.live(GROUP) | schedule.baseline(GROUP)


def test_a_rule_that_a_pipeline_and_then_the_console_edit_in_place_goes_back_to_the_pipelines_form():
    with settled(trust=[TRUSTED]) as schedule:
        schedule.lag((30, 30, 0, 0, 0, 0, 0, 0))
        schedule.modify(TRUSTED, {RULES[0]: RULES[4]}, (4,))
        schedule.wait(2)
        schedule.modify(CONSOLE, {RULES[4]: RULES[2]}, LOST)
    assert {RULES[0], RULES[2], RULES[4]} & schedule.live(GROUP).keys() == {RULES[4]}


def test_a_trusted_removal_that_the_console_undoes_is_made_again_beside_other_drift():
    with settled(trust=[TRUSTED]) as schedule:
        schedule.put(OTHER, GROUP, TAG, "b")
        schedule.put(TRUSTED, GROUP, RULES[1], None)
        schedule.wait(2)
        schedule.put(CONSOLE, GROUP, RULES[1], "again")
    assert RULES[1] not in schedule.live(GROUP)


def test_no_plan_is_made_from_a_read_that_lacks_the_last_repair():
    with settled() as schedule:
        schedule.put(CONSOLE, ACL, "ingress/300", f"allow {DNS}")
        schedule.wait(1)
        schedule.lag((30,))
        schedule.put(CONSOLE, ACL, "ingress/200", f"allow {HTTPS}")
        schedule.put(CONSOLE, ACL, "ingress/100", f"allow {DNS}")
    assert schedule.live(ACL) == RESOURCES[ACL]


def test_undo_does_not_revoke_by_an_id_that_a_stale_read_shows():
    with settled(mode="enforce") as schedule:
        schedule.put(CONSOLE, GROUP, RULES[1], None)
        schedule.wait(12)
        schedule.lag((0, 0, 30, 30, 0, 0, 0, 0))
        schedule.undo(GROUP)
        schedule.wait(60)
    assert (RULES[1] in schedule.live(GROUP), outcomes(schedule)) == (False, ["reverted", "held undo"])
