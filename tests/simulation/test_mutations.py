"""The simulation fails when either row of the gate, or the lease on the VPC, is taken out."""

import pytest

from tests.simulation.explore import Violation, explore
from undrift.controller.gate import Forecast

MUTATIONS = {
    "without the outage row": ("outages", lambda *_: [], "outage"),
    "without the protection row": ("lost_protections", lambda *_: [], "protection"),
    "without the lease": ("_take_lease", lambda _: None, "outage"),
}


@pytest.mark.parametrize(("method", "mutant", "oracle"), MUTATIONS.values(), ids=MUTATIONS)
def test_it_is_caught(monkeypatch, method, mutant, oracle):
    monkeypatch.setattr(Forecast, method, mutant)

    with pytest.raises(Violation, match=f"^{oracle}"):
        explore(60, 0)
