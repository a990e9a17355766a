"""A pytest plugin: a test fails if a function, in any sandbox, made a call that its role does not allow.

Each test answers for its own calls, so the check holds for any selection of tests and under xdist.
"""

from functools import cache

import pytest

from tests.stack.iam import Policy, asks_of
from undrift_sandbox import Sandbox, gaps

ROLES = ("ReconcileRole", "SlackRole", "RelayRole")


class Guard:
    def __init__(self):
        self.denied = set()
        self._roles = {}  # By the identity of a sandbox's account, and the caller.

    def watch(self, box):
        for role in ROLES:
            self._roles[id(box.account), f"role-{box.template.name(role)}"] = (
                role,
                cache(Policy(box.template, role).allows),
            )

    def check(self, account, call):
        if known := self._roles.get((id(account), call.caller)):
            role, allows = known
            self.denied |= {f"{role}: {ask.action} on {ask.resource}" for ask in asks_of(call) if not allows(ask)}


@pytest.fixture(scope="session", autouse=True)
def iam_guard():
    guard, enter, before = Guard(), Sandbox.__enter__, gaps.before

    def watched(box):
        guard.watch(enter(box))
        return box

    def checked(account, call):
        guard.check(account, call)
        return before(account, call)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sandbox, "__enter__", watched)
        patch.setattr(gaps, "before", checked)
        yield guard


@pytest.fixture(autouse=True)
def _only_allowed_calls(iam_guard):
    yield
    denied, iam_guard.denied = iam_guard.denied, set()
    if denied:
        pytest.fail("template.yaml does not allow:\n" + "\n".join(sorted(denied)), pytrace=False)
