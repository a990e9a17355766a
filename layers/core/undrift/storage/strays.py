"""Calls on resources that have no record. Events come in any order, so the creation's may be on its way."""

from undrift.model import timers
from undrift.model.event import Event
from undrift.storage.shedding import pack_event
from undrift.storage.table import FORMAT, Table, checked, key, number, text, unpack

STRAYS = "stray"


def keep_stray(table: Table, resource: str, event: Event, now: float) -> None:
    fields = {"body": pack_event(event), "format_version": number(FORMAT), "expires": number(int(now) + timers.HISTORY)}
    table.put(key(STRAYS, f"{resource} {event.id}") | fields)


def strays_of(table: Table, resource: str) -> list[Event]:
    items = table.query(STRAYS, "begins_with(sk, :start)", start=text(f"{resource} "))
    return [unpack(checked(item)["body"], Event) for item in items]
