"""Every row, from the console and from a trusted role. No sweep runs before the alert is due."""

import re
from collections import Counter

import pytest

from tests.alerts.fit import assert_all_fit
from tests.catalogue.rows import FIX, REPORT, REVERT, ROWS
from tests.catalogue.scenery import announced, writes
from tests.engine.scene import CONSOLE
from undrift.controller.compare import compare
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
    assert_all_fit(box.alerts)
    assert " accept " not in incident["commands"][0]["command"]
    assert (row.read(world) == before, bool(writes(box, box.reconcile.caller))) == (row.reach == REVERT,) * 2

    if row.reach == FIX:
        assert undrift("fix", resource, "--yes", "--force").status == 0
        box.advance(60, sweeps=False)
        assert (row.read(world), writes(box, box.reconcile.caller)) == (before, [])
        assert writes(box, "operator")
        assert [each["state"] for each in announced(box) if each["resource"] == resource] == ["fixed"]


def test_a_pinned_web_acl_is_restored_even_after_a_trusted_role(box, world):
    ROWS[37].make(world.by("role-terraform"))
    box.advance(10, sweeps=False)
    assert (ROWS[37].read(world), [each["state"] for each in announced(box)]) == (True, ["reverted"])


@pytest.mark.parametrize("row", [row for row in ROWS if row.number != 38], ids=lambda row: f"{row.number}-{row.call}")
def test_from_a_trusted_role_it_stays_and_raises_nothing_but_a_cut(box, world, row):
    before = row.read(world)
    row.make(world.by("role-terraform"))
    box.advance(80, sweeps=False)
    if row.cuts or row.call.startswith("Delete"):  # These could leave a finding, or drift in another resource.
        box.sweep()
        box.advance(75, sweeps=False)

    assert row.read(world) != before
    assert writes(box, box.reconcile.caller) == []
    raised = announced(box)
    guards = box.runtime().store.guards([row.resource(world)]).values()
    assert (bool(raised), any(one.drift for one in compare(box.aws(), guards))) == (row.cuts, row.cuts), raised
    assert_all_fit(box.alerts)
    assert all(" was cut " in each["headline"] and each["caller"].endswith("/terraform") for each in raised)
