"""Storing changes to many records, with the rows that go with each."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct, json

from undrift.aws.clients import Json, halving
from undrift.model.resource import Refused
from undrift.model.status import Guard
from undrift.storage.resources import action
from undrift.storage.scopes import FORGOTTEN
from undrift.storage.table import ConditionFailed, Table, is_busy, row

# A transaction takes 100 actions and 4 MB.
MAX_ACTIONS = 100
MAX_BYTES = 3_000_000


class Unit(Struct):
    """What must be stored together. With neither an old record nor a new one, it is only its rows."""

    rows: list[Json]
    old: Guard | None = None
    new: Guard | None = None

    def __post_init__(self) -> None:
        if self.old and not self.new:
            self.rows.append(row(FORGOTTEN, self.old.resource, self.old.baseline.revision))

    @property
    def actions(self) -> list[Json]:
        change = [action(self.old, self.new)] if self.old or self.new else []
        return change + [{"Put": {"Item": item}} for item in self.rows]

    @property
    def reversal(self) -> list[Json]:
        change = [action(self.new, self.old)] if self.old or self.new else []
        return change + [{"Delete": {"Key": {"pk": item["pk"], "sk": item["sk"]}}} for item in self.rows]


def store_all(table: Table, units: Iterable[Unit], progress: Callable[[int], None]) -> None:
    """All of them, or none. They may take several transactions; if one fails, those before it are reversed."""
    stored: list[list[Unit]] = []
    try:
        for batch, actions in _transactions(units):
            table.transact(actions)
            stored.append(batch)
            progress(sum(bool(unit.old or unit.new) for unit in batch))
    except (Exception, KeyboardInterrupt) as error:
        for batch in reversed(stored):
            table.transact([action for unit in batch for action in unit.reversal])
        if isinstance(error, ConditionFailed) and error.item:
            resource = error.item["sk"]["S"]
            raise Refused(f"{resource} was changed by someone else meanwhile; nothing was stored") from None
        raise


def store_each(table: Table, units: Iterable[Unit], progress: Callable[[int], None]) -> list[Unit]:
    """As many as can be, since half a pause is better than none. Returns those whose condition no longer holds."""

    def transact(part: Sequence[Unit]) -> None:
        table.transact([action for unit in part for action in unit.actions])

    overtaken: list[Unit] = []
    errors = []
    for batch, _ in _transactions(units):
        for part, error in halving(transact, batch, lambda error: isinstance(error, ConditionFailed) or is_busy(error)):
            if isinstance(error, ConditionFailed):
                overtaken += part
            elif error:
                errors.append(error)
            progress(sum(bool(unit.old) for unit in part))
    if errors:
        raise errors[0]
    return overtaken


def _transactions(units: Iterable[Unit]) -> Iterator[tuple[list[Unit], list[Json]]]:
    batch: list[Unit] = []
    actions: list[Json] = []
    size = 0
    for unit in units:
        more = unit.actions
        # DynamoDB counts the whole item that an update touches, not only what is sent.
        weight = len(json.encode(more)) + len(json.encode(unit.old)) // 2
        if batch and (len(actions) + len(more) > MAX_ACTIONS or size + weight > MAX_BYTES):
            yield batch, actions
            batch, actions, size = [], [], 0
        batch.append(unit)
        actions += more
        size += weight
    yield batch, actions
