"""How the last whole sweep went, how far one that was handed on had got, and whether their messages come back."""

from msgspec import Struct

from undrift.storage.table import STATE, Table, expressions, key, number, number_in, unpack

HANDED_ON = "sweeping"
MAX_HAND_OVER = 30 * 60  # After this long, what the earlier part saw is no longer news.
MAX_ROUND_TRIP = 4 * 60  # Of a ping. Less than the time between two sweeps.


class LastSweep(Struct):
    ended_at: float
    checked: int
    failed: int  # Resources that could not be read.
    denied: dict[str, list[str]] = {}  # By resource, the sections that it was not allowed to read.


def last_sweep(table: Table) -> LastSweep | None:
    return table.load(STATE, "sweep", LastSweep)


def save_sweep(table: Table, sweep: LastSweep) -> None:
    table.save(STATE, "sweep", sweep)


def hand_on(table: Table, after: str, so_far: LastSweep) -> None:
    """The queue's message says only where to go on. More people can send one of those than can write the table."""
    table.save(HANDED_ON, after, so_far, expires=number(int(so_far.ended_at) + MAX_HAND_OVER))


def take_over(table: Table, after: str, now: float) -> LastSweep | None:
    """None unless a sweep has lately covered everything up to there. It can be taken only once."""
    item = table.delete(HANDED_ON, after)
    so_far = unpack(item["body"], LastSweep) if item else None
    return so_far if so_far and now < so_far.ended_at + MAX_HAND_OVER else None


def expect_ping(table: Table, now: float) -> None:
    oldest = expressions("SET sent_at = if_not_exists(sent_at, :now)", now=number(now))
    table.write("UpdateItem", Key=key(STATE, "ping"), **oldest)


def hear_ping(table: Table) -> None:
    table.delete(STATE, "ping")


def queue_unread_for(table: Table, now: float) -> float:
    """How long no ping has come back through the recheck queue, or zero if none is late."""
    waited = now - (number_in(table.get(STATE, "ping") or {}, "sent_at") or now)
    return waited if waited > MAX_ROUND_TRIP else 0
