import pytest

from tests.cli.conftest import command, undrift  # noqa: F401 - Fixtures.
from undrift.operations import baselines, scopes
from undrift.operations.commit import commit
from undrift.operations.discovery import discover
from undrift_sandbox import FakeClock, Sandbox

PIPELINE = "arn:aws:iam::123456789012:role/atlantis"


@pytest.fixture
def layout():
    """A test gives this as a parameter to get another."""
    return "demo"


@pytest.fixture
def box(layout):
    with Sandbox(clock=FakeClock(), layout=layout) as sandbox:
        yield sandbox


@pytest.fixture
def adopt(box):
    """As `undrift adopt` does it for a scope, trusting `role-atlantis`."""

    def adopt_scope(scope="cluster/demo", mode=None):
        runtime = box.runtime()
        found = discover(runtime.aws, scope)
        commit(runtime, baselines.adopt(runtime, found, mode, [PIPELINE]), "operator")
        scopes.remember(runtime, scope, found, mode, [PIPELINE])
        box.advance(120, sweeps=False)
        box.alerts.clear()
        return found

    return adopt_scope


@pytest.fixture
def tcp_only(box):
    """Makes an inbound entry of the default ACL TCP-only."""

    def edit(caller="console"):
        box.client("ec2", caller).replace_network_acl_entry(
            NetworkAclId=box.estate.acl,
            Egress=False,
            RuleNumber=100,
            RuleAction="allow",
            Protocol="6",
            PortRange={"From": 0, "To": 65535},
            CidrBlock="0.0.0.0/0",
        )

    return edit
