import threading

import pytest

from tests.alerts.channels import Webhook
from undrift.model.incident import Caller, Change, Incident, State

GROUP = "sg-0a1b2c3d4e5f60718"
NOON = 1_800_014_400  # 2027-01-15 12:00:00 UTC


@pytest.fixture
def incident():
    """Makes an incident: by default, a console edit that was reverted after four seconds."""

    def make(state=State.REVERTED, number=0, **fields):
        usual = {
            "id": f"20270115-120000-{number:013}",
            "resource": GROUP,
            "seen_at": NOON + 3,
            "changed_at": NOON,
            "changes": [Change("egress/all 0.0.0.0/0", "", None)],
            "caller": Caller("arn:aws:iam::123456789012:role/Admin", True, "console", "203.0.113.10"),
            "call": "RevokeSecurityGroupEgress",
        }
        made = Incident(state=state, **usual | fields)
        made.ended_at = None if made.open else made.ended_at or NOON + 4
        return made

    return make


@pytest.fixture
def server():
    with Webhook() as webhook:
        threading.Thread(target=webhook.serve_forever, args=(0.01,)).start()
        yield webhook
        webhook.shutdown()
