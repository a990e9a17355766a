"""How many messages have gone out lately, counted across all workers."""

from typing import NamedTuple

from undrift.storage.table import STATE, ConditionFailed, Table, expressions, key, number, number_in


class Pace(NamedTuple):
    """After `most` messages with no gap of `rest` seconds between them, the next waits for such a gap."""

    name: str
    most: int
    rest: float

    def take_turn(self, table: Table, now: float) -> float:
        """Counts a message and returns zero, or returns when there will be room for one."""
        place = key(STATE, f"pace/{self.name}")
        values = {"one": number(1), "rested": number(now + self.rest)}
        first = expressions(
            "SET sent = :one, rested_at = :rested",
            "attribute_not_exists(pk) OR rested_at <= :now",
            now=number(now),
            **values,
        )
        further = expressions("SET rested_at = :rested ADD sent :one", "sent < :most", most=number(self.most), **values)
        rested_at = 0.0
        for attempt in (first, further):
            try:
                table.write("UpdateItem", Key=place, **attempt)
                return 0
            except ConditionFailed as failure:
                rested_at = number_in(failure.item or {}, "rested_at")
        return min(rested_at, now + self.rest)  # An operator's clock, which may be fast, can have set it.
