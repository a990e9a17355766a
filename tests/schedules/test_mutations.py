"""The schedules fail when one of the engine's three safeguards is taken out."""

import pytest

from tests.schedules.machine import explore
from tests.schedules.violation import Violation
from undrift.controller.passes import Pass
from undrift.kinds.ec2 import acl_order
from undrift.model.plan import Plan
from undrift.storage import lease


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
