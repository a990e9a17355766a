"""Documents as items: one canonical spelling, digests in place of what may be secret, and the parts that differ."""

import json
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Any, Self

from msgspec.structs import replace

from undrift.aws.clients import Json
from undrift.kinds.base import Item
from undrift.model.incident import Change
from undrift.model.resource import Refused

DOCUMENT = "document"  # The key of a section's one document.
LISTS = ("Action", "NotAction", "Resource", "NotResource", "Principal", "NotPrincipal", "Condition")


def canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=repr)  # WAF's model has bytes.


def digest(value: object, salt: str) -> str:
    return sha256(f"{salt} {canonical(value)}".encode()).hexdigest()[:16]


def _unordered(value: Any) -> Any:
    """IAM takes a lone value for a list of one, and does not keep the order of principals."""
    if isinstance(value, dict):
        return {name: _unordered(inner) for name, inner in value.items()}
    values = sorted(set(map(_scalar, value if isinstance(value, list) else [value])))
    return values[0] if len(values) == 1 else values


def _scalar(value: object) -> str:
    return value if isinstance(value, str) else canonical(value)


def canonical_policy(policy: str | Json) -> str:
    try:
        document: Any = json.loads(policy) if isinstance(policy, str) else policy
        listed = document["Statement"] if isinstance(document["Statement"], list) else [document["Statement"]]
        statements = [{name: _unordered(v) if name in LISTS else v for name, v in each.items()} for each in listed]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise Refused("this is not a policy: JSON with a Statement") from None
    return canonical(document | {"Statement": sorted(statements, key=canonical)})


class PolicyText(Item, frozen=True):
    document: str

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        return cls(value)

    def text(self) -> tuple[str, str]:
        return DOCUMENT, canonical_policy(self.document)


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """By dotted path. A list is one leaf."""
    if not isinstance(value, dict) or (path and not value):
        yield path, value
        return
    for name, inner in value.items():
        yield from leaves(inner, f"{path}.{name}" if path else name)


def _parts_that_differ(change: Change, parts: Callable[[Any], list[str]]) -> Change:
    if change.before is None or change.after is None:
        return change
    try:
        before, after = (parts(json.loads(text)) for text in (change.before, change.after))
    except (ValueError, TypeError, KeyError):  # A baseline file may hold anything here.
        return change
    gone, come = [part for part in before if part not in after], [part for part in after if part not in before]
    return replace(change, before=", ".join(gone), after=", ".join(come)) if gone or come else change


def changed_statements(change: Change) -> Change:
    return _parts_that_differ(change, lambda policy: list(map(canonical, policy["Statement"])))


def changed_fields(change: Change) -> Change:
    return _parts_that_differ(change, lambda found: [f"{path}={_scalar(value)}" for path, value in leaves(found)])
