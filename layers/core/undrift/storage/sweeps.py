"""How the last whole sweep went."""

from msgspec import Struct

from undrift.storage.table import STATE, Table


class LastSweep(Struct):
    ended_at: float
    checked: int
    failed: int  # Resources that could not be read.


def last_sweep(table: Table) -> LastSweep | None:
    return table.load(STATE, "sweep", LastSweep)


def save_sweep(table: Table, sweep: LastSweep) -> None:
    table.save(STATE, "sweep", sweep)
