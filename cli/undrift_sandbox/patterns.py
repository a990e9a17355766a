"""EventBridge patterns. moto's matcher has the operators, but does not look inside arrays of objects."""

from typing import Any

from moto.events.models import UNDEFINED, EventPattern

from undrift.aws.clients import Json

_MOTO = EventPattern(None, {})


def matches(pattern: Json, event: Any) -> bool:
    if isinstance(event, list):
        return any(matches(pattern, element) for element in event or [{}])
    fields = event if isinstance(event, dict) else {}
    return all(
        any(matches(choice, event) for choice in wanted)
        if name == "$or"
        else _field_matches(wanted, fields.get(name, UNDEFINED))
        for name, wanted in pattern.items()
    )


def _field_matches(wanted: Json | list[Any], value: Any) -> bool:
    if isinstance(wanted, dict):
        return matches(wanted, value)
    # Operators see only leaves: to `exists`, a field that holds an object is absent.
    leaves = [leaf for leaf in (value if isinstance(value, list) else [value]) if not isinstance(leaf, dict)]
    return any(_MOTO._does_item_match_filters(leaf, wanted) for leaf in leaves or [UNDEFINED])
