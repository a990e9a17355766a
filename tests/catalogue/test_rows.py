"""Every row, from the console and from a trusted role. No sweep runs before the alert is due."""

import re
from collections import Counter

import pytest

from tests.catalogue.rows import FIX, REPORT, REVERT, ROWS
from tests.catalogue.scenery import announced, writes
from tests.engine.scene import CONSOLE
from undrift_sandbox.template import ROOT

every_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row.number}-{row.call}")
STATES = {REVERT: {"reverted"}, FIX: {"alerted"}, REPORT: {"unfixable", "deleted"}}


def test_the_rows_and_their_reaches_are_those_that_the_docs_give():
    assert Counter(row.reach for row in ROWS[:40]) == {REVERT: 18, FIX: 6, REPORT: 16}
    documented = re.findall(r"^\| (\d+) \|.*?`(\w+)`.*\| (\w+) \|$", (ROOT / "docs/changes.md").read_text(), re.M)
    assert sorted((int(n), call, reach.lower()) for n, call, reach in documented) == [row[:3] for row in ROWS]


@every_row
def test_from_the_console_it_is_alerted_with_its_caller_and_effect(box, world, undrift, row):
    before = row.read(world)
    row.make(world)
    box.advance(60, sweeps=False)

    resource = row.resource(world)
    (incident,) = (each for each in announced(box) if each["resource"] == resource and each["call"] == row.call)
    assert (incident["caller"], incident["console"]) == (CONSOLE, True)
    assert incident["state"] in STATES[row.reach]
    assert row.impact in " ".join(incident["impact"])
    assert all(
        said in alert.email for alert in box.alerts if incident in alert["incidents"] for said in incident["impact"]
    )
    assert incident["severity"] == "critical" or not row.cuts
    assert " accept " not in incident["commands"][0]["command"]
    assert (row.read(world) == before, bool(writes(box, box.reconcile.caller))) == (row.reach == REVERT,) * 2

    if row.reach == FIX:
        assert undrift("fix", resource, "--yes", "--force").status == 0
        box.advance(60, sweeps=False)
        assert (row.read(world), writes(box, box.reconcile.caller)) == (before, [])
        assert writes(box, "operator")
        assert [each["state"] for each in announced(box) if each["resource"] == resource] == ["fixed"]


@every_row
def test_from_a_trusted_role_it_stays_and_raises_nothing_but_a_cut(box, world, row):
    before = row.read(world)
    row.make(world.by("role-terraform"))
    box.advance(370)

    assert row.read(world) != before
    assert writes(box, box.reconcile.caller) == []
    raised = announced(box)
    assert bool(raised) == row.cuts, raised
    assert all(" was cut " in each["headline"] and each["caller"].endswith("/terraform") for each in raised)
