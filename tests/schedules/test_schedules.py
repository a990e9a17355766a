"""The quick budget. `python -m tests.schedules` runs 10,000 schedules."""

from collections import Counter

import pytest

from tests.schedules import tally
from tests.schedules.ec2 import ACL, GROUP
from tests.schedules.facts import CONSOLE
from tests.schedules.machine import explore
from tests.schedules.schedule import DNS, HTTPS, RESOURCES, SSH, Schedule
from tests.schedules.workers import Mishap


def test_random_schedules_keep_every_promise():
    counts = Counter()
    for seed in range(5):  # One round is nearly always enough.
        counts += explore(150, seed)
        if not tally.missed(counts, tally.COMMON):
            break

    assert counts["schedules"] >= 150
    assert tally.missed(counts, tally.COMMON) == []


def retag(schedule):
    schedule.put(CONSOLE, ACL, "tags/team", "b")


def swap_entries(schedule):
    schedule.move(CONSOLE, ACL, "ingress/100", "ingress/200")


def remove_rule(schedule):
    schedule.put(CONSOLE, GROUP, f"ingress/{HTTPS}", None)


def add_rule(schedule):
    schedule.put(CONSOLE, GROUP, f"ingress/{SSH}", "")


def rewrite_rules_unheard(schedule):
    schedule.move(CONSOLE, GROUP, f"ingress/{HTTPS}", f"ingress/{SSH}", delays=())
    schedule.put(CONSOLE, GROUP, f"ingress/{DNS}", "changed", delays=())
    schedule.put(CONSOLE, GROUP, "tags/extra", "a", delays=())


@pytest.mark.parametrize("side", ["before", "after"])
def test_console_edits_are_reverted_whichever_call_the_worker_is_killed_at(side):
    counts = Counter()
    for edit, calls in (
        (retag, 23),
        (swap_entries, 20),
        (remove_rule, 12),
        (add_rule, 12),
        (rewrite_rules_unheard, 35),
    ):
        for skip in range(calls):
            with Schedule() as schedule:
                schedule.wait(20)
                schedule.befall(Mishap(f"kill {side}", skip))
                edit(schedule)
                while schedule.mishaps:
                    schedule.wait(100)

            assert {resource: schedule.live(resource) for resource in RESOURCES} == RESOURCES, (edit, skip)
            counts += schedule.facts.counts

    assert tally.missed(counts, [f"kill {side} {call}" for call in tally.CALLS]) == []
