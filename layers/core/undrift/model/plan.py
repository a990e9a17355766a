"""Writes, as data."""

from enum import Enum, auto
from typing import Any

from msgspec import Struct

from undrift.model.resource import Items


class Failure(Enum):
    """What a failed write means."""

    CONFLICT = auto()  # The read was stale, or someone else wrote first: read again.
    RETRYABLE = auto()
    QUOTA = auto()  # Plan again with `Live.full`.
    TERMINAL = auto()


class Step(Struct, frozen=True):
    """One write, as data."""

    service: str
    operation: str
    params: dict[str, Any]
    refs: tuple[str, ...]
    restore: "Step | None" = None  # Runs if this step fails, to put back what made room for it.
    starts_update: bool = False  # Takes a request token, and answers with an update to follow.

    def __str__(self) -> str:
        more = f" and {len(self.refs) - 5} more" if len(self.refs) > 5 else ""
        return f"{self.operation} {', '.join(self.refs[:5])}{more}"


class Plan(Struct, frozen=True):
    """Chains are independent. Within one, a step runs only if those before it succeeded."""

    chains: list[list[Step]] = []
    unfixable: Items = {}  # Why, by item.
    copies: Items = {}  # Temporary items that the steps create and delete again.

    @property
    def steps(self) -> list[Step]:
        return [step for chain in self.chains for step in chain]

    def __add__(self, other: "Plan") -> "Plan":
        return Plan(self.chains + other.chains, self.unfixable | other.unfixable, self.copies | other.copies)
