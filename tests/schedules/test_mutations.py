"""The schedules fail when one of the engine's safeguards is taken out, or it decides or attributes wrongly."""

import inspect
import textwrap

import pytest

from tests.schedules.machine import explore
from tests.schedules.violation import Violation
from undrift.controller.passes import Pass
from undrift.kinds.ec2 import acl_order, group
from undrift.model.plan import Plan
from undrift.operations import baselines
from undrift.policy import attribution, decide, deletions, diff, gate
from undrift.storage import lease


def mutate(monkeypatch, function, right, wrong):
    """Changes one phrase of a function's source, for every module that has imported the function."""
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(right) == 1, f"{function.__qualname__} has changed, and this mutation must change with it"
    compiled = {}
    exec(source.replace(right, wrong), function.__globals__, compiled)
    monkeypatch.setattr(function, "__code__", compiled[function.__name__].__code__)


def assert_caught(message):
    with pytest.raises(Violation, match=f"^{message}"):
        explore(500, start=0, shrink=False)


def test_without_the_lease(monkeypatch):
    monkeypatch.setattr(lease, "number_in", lambda item, name: 0)  # Every lease looks expired.

    assert_caught("(lease|7: .* announced again)")


def test_without_the_journal_coming_first(monkeypatch):
    choose, apply = Pass._choose, Pass._apply

    def write_before_saving(one, live):
        plan = choose(one, live)
        apply(one, plan)
        return Plan()

    monkeypatch.setattr(Pass, "_choose", write_before_saving)

    assert_caught("4")


def test_without_the_order_of_steps(monkeypatch):
    monkeypatch.setattr(acl_order, "safe_order", lambda live, target, *more: acl_order._order(live, target, {}))

    assert_caught("3: a step cuts")


# Each has a function, a phrase of it, what that becomes, and the oracle that must notice.
MUTATIONS = {
    "another caller is treated as the console": (
        decide._Case.by_mode,
        "by is not None and by.caller.console",
        "by is not None",
        "mode",
    ),
    "a hold is ignored": (decide._Case.decide, "if item.hold:", "if False:", "held"),
    "a fight is never held": (decide._Case.hold, "if repairs.fighting:", "if False:", "held: .* fourth time"),
    "any caller is followed": (decide._Case.decide, "by.trusted and by.exact", "by.exact", "follow"),
    "the gate lets a protection go": (
        gate._objection,
        "excused = {ref for ref in refs if ref in exempt}",
        "excused = set(refs)",
        "gate",
    ),
    "the old value is no drift on top of a trusted change": (
        diff.with_trusted,
        "if overwritten else",
        "if 0 else",
        "5",
    ),
    "anyone may delete": (deletions.note_gone, "may_delete(event.caller)", "True", "1: .* no trusted caller"),
    "the earliest call is the cause": (attribution.latest, "max(", "min(", "(5|mode|follow|trust|liveness)"),
    "the call's value is not compared with the read": (
        attribution._find,
        "[event for event in last if event.left(ref, found)]",
        "last",
        "(5|mode|follow|trust)",
    ),
    "a rule is never restored in place": (group._edited_in_place, "if rule_id in by_id", "if False", "in place"),
    "accept is not fenced": (baselines._taking, "fenced=True", "fenced=False", "accept"),
}


@pytest.mark.parametrize("name", MUTATIONS)
def test_when(name, monkeypatch):
    *change, oracle = MUTATIONS[name]
    mutate(monkeypatch, *change)

    assert_caught(oracle)
