"""Storing changes to many records, with the rows that go with each."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from botocore.exceptions import BotoCoreError, ClientError
from msgspec import Struct, json

from undrift.aws.clients import Json, cause, halving, is_transient
from undrift.model.resource import Refused
from undrift.model.status import Guard
from undrift.storage.resources import action
from undrift.storage.scopes import FORGOTTEN
from undrift.storage.table import ConditionFailed, Table, is_busy, row

# A transaction takes 100 actions and 4 MB.
MAX_ACTIONS = 100
MAX_BYTES = 3_000_000
IN_FLIGHT = 1  # Seconds after which a transaction that got no answer has either landed or failed.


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
    """All of them, or none. They may take several transactions; if one fails, those before it are reversed.

    If that fails too, the refusal names what stays stored.
    """
    stored: list[list[Unit]] = []
    sent: list[Unit] = []  # Until it is known to be stored.
    try:
        for sent, actions in _transactions(units):
            try:
                table.transact(actions)
            except Exception as error:
                if not (_in_doubt(error) and _landed(table, sent)):
                    raise
            stored.append(sent)
            progress(len(_resources(sent)))
    except (Exception, KeyboardInterrupt) as error:
        unsure = sent if sent and not (stored and stored[-1] is sent) and _in_doubt(error) else []
        _reverse(table, stored, unsure, error)
        if isinstance(error, ConditionFailed) and error.item:
            resource = error.item["sk"]["S"]
            raise Refused(f"{resource} was changed by someone else meanwhile; nothing was stored") from None
        raise


def _resources(units: Iterable[Unit]) -> list[str]:
    return [guard.resource for unit in units if (guard := unit.new or unit.old)]


def _in_doubt(error: BaseException) -> bool:
    """Whether the transaction may have been stored. botocore's retry of one that was can fail in any way."""
    return (
        not isinstance(error, ClientError)
        or is_transient(error)
        or bool(error.response.get("ResponseMetadata", {}).get("RetryAttempts"))
    )


def _landed(table: Table, batch: list[Unit]) -> bool | None:
    """None if the table cannot be asked. A unit's first row is its audit record, which nothing else writes."""
    witness = batch[-1].rows[0]
    table.aws.clock.sleep(IN_FLIGHT)
    try:
        return table.get(witness["pk"]["S"], witness["sk"]["S"]) is not None
    except (BotoCoreError, ClientError):
        return None


def _reverse(table: Table, stored: list[list[Unit]], sent: list[Unit], why: BaseException) -> None:
    landed = bool(sent) and _landed(table, sent)
    left, unsure = [*stored, sent] if landed else list(stored), sent if landed is None else []
    while left:
        batch = left.pop()
        try:
            table.transact([action for unit in batch for action in unit.reversal])
        except (Exception, KeyboardInterrupt) as error:
            still = _landed(table, batch) if _in_doubt(error) else True
            if still is None:
                unsure = [*batch, *unsure]
            elif still:
                left.append(batch)
            else:
                continue
            break
    if left or unsure:
        names = {"Stored": _resources(unit for batch in left for unit in batch), "Perhaps stored": _resources(unsure)}
        listed = " ".join(f"{label} ({len(some)}): {', '.join(some)}." for label, some in names.items() if some)
        said = cause(why) if isinstance(why, Exception) else "interrupted"
        raise Refused(
            f"it stopped part-way ({said}) and could not be reversed; run the same command again to finish it."
            f" {listed} Nothing else was stored"
        ) from None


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
