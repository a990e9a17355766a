"""Incidents that wait to be announced with the rest of their burst."""

from contextlib import suppress

from msgspec import Struct

from undrift.aws.clients import Json
from undrift.model.incident import Incident
from undrift.storage.table import ConditionFailed, Table, expressions, key, row, text

OUTBOX = "outbox"


class Waiting(Struct):
    incident: Incident
    queued_at: float


def outbox_row(incident: Incident, now: float) -> Json:
    """One row an incident: one that moves on while it waits is announced as it is by then."""
    return row(OUTBOX, incident.id, Waiting(incident, now), stage=text(incident.state))


class Outbox:
    def __init__(self, table: Table) -> None:
        self.table = table

    def waiting(self) -> list[Waiting]:
        return list(self.table.bodies(OUTBOX, Waiting).values())

    def add(self, incident: Incident, now: float) -> None:
        self.table.put(outbox_row(incident, now))

    def discard(self, incident: Incident) -> None:
        self.table.delete(OUTBOX, incident.id)

    def sent(self, incident: Incident) -> None:
        """One that has moved on since it was read stays, and waits again."""
        with suppress(ConditionFailed):
            same = expressions("", "stage = :sent", sent=text(incident.state))
            self.table.write("DeleteItem", Key=key(OUTBOX, incident.id), **same)
