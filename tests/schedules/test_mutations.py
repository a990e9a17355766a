"""The schedules fail when one of the engine's three safeguards is taken out."""

from math import inf

import pytest

from tests.schedules.machine import explore
from tests.schedules.rights import Violation
from undrift.controller.passes import Pass
from undrift.kinds.ec2 import acl_order
from undrift.model.plan import Plan
from undrift.storage.resources import Store


def assert_caught(message):
    with pytest.raises(Violation, match=f"^{message}"):
        explore(500, start=0, shrink=False)


def test_without_the_lease(monkeypatch):
    lease = Store.lease

    def as_if_expired(store, resource, causes, holder, now, until):
        return lease(store, resource, causes, holder, inf, until)

    monkeypatch.setattr(Store, "lease", as_if_expired)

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
