"""The table of gaps, by service and operation. A gap of any kind refuses a call by raising `Refusal`."""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call, Refusal

Gap = Callable[[Account, Call], Json | None]
G = TypeVar("G", bound=Gap)
Table = dict[tuple[str, str], list[Gap]]

EVERY = "*"
_CHECKS: Table = defaultdict(list)
_ANSWERS: Table = defaultdict(list)
_SEQUELS: Table = defaultdict(list)


def _enter(table: Table, service: str, operations: tuple[str, ...]) -> Callable[[G], G]:
    def register(gap: G) -> G:
        for operation in operations:
            table[service, operation].append(gap)
        return gap

    return register


def checks(service: str, *operations: str) -> Callable[[G], G]:
    """Runs first. It may tidy the parameters or the state, and the call goes on."""
    return _enter(_CHECKS, service, operations)


def answers(service: str, *operations: str) -> Callable[[G], G]:
    """Replies in moto's place, unless it returns None."""
    return _enter(_ANSWERS, service, operations)


def follows(service: str, *operations: str) -> Callable[[G], G]:
    """Runs once the call has succeeded."""
    return _enter(_SEQUELS, service, operations)


def before(account: Account, call: Call) -> Json | None:
    key = (call.service, call.operation)
    for gap in (*_CHECKS[call.service, EVERY], *_CHECKS[key], *_ANSWERS[key]):
        if (reply := gap(account, call)) is not None:
            return reply
    return None


def after(account: Account, call: Call) -> None:
    for gap in _SEQUELS[call.service, call.operation]:
        gap(account, call)


def require(condition: object, code: str, message: str) -> None:
    if not condition:
        raise Refusal(code, message)
