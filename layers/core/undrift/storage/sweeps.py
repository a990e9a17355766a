"""How the last whole sweep went, and how far one that was handed on had got."""

from msgspec import Struct

from undrift.storage.table import STATE, Table, number

HANDED_ON = "sweeping"
MAX_HAND_OVER = 30 * 60  # After this long, what the earlier part saw is no longer news.


class LastSweep(Struct):
    ended_at: float
    checked: int
    failed: int  # Resources that could not be read.


def last_sweep(table: Table) -> LastSweep | None:
    return table.load(STATE, "sweep", LastSweep)


def save_sweep(table: Table, sweep: LastSweep) -> None:
    table.save(STATE, "sweep", sweep)


def hand_on(table: Table, after: str, so_far: LastSweep) -> None:
    """The queue's message says only where to go on. More people can send one of those than can write the table."""
    table.save(HANDED_ON, after, so_far, expires=number(int(so_far.ended_at) + MAX_HAND_OVER))


def take_over(table: Table, after: str, now: float) -> LastSweep | None:
    """None unless a sweep has lately covered everything up to there."""
    so_far = table.load(HANDED_ON, after, LastSweep)
    return so_far if so_far and now < so_far.ended_at + MAX_HAND_OVER else None
