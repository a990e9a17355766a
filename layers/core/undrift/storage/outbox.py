"""Incidents that wait to be announced: with the rest of their burst, for their turn, or until a topic takes them."""

from contextlib import suppress

from msgspec import Struct

from undrift.aws.clients import Json
from undrift.model.incident import Incident
from undrift.storage.table import STATE, ConditionFailed, Table, expressions, key, row, text

OUTBOX = "outbox"


class Waiting(Struct, omit_defaults=True):
    incident: Incident
    queued_at: float
    send_at: float = 0  # Zero if it waits for its caller to be quiet.
    refused: dict[str, str] = {}  # The channels that are still owed it, with why. Empty until it has been tried.


def _row(waiting: Waiting) -> Json:
    """One row an incident: one that moves on while it waits is announced as it is by then, on every channel."""
    return row(OUTBOX, waiting.incident.id, waiting, stage=text(waiting.incident.state))


def outbox_row(incident: Incident, now: float) -> Json:
    return _row(Waiting(incident, now))


class Outbox:
    def __init__(self, table: Table) -> None:
        self.table = table

    def waiting(self) -> list[Waiting]:
        return list(self.table.bodies(OUTBOX, Waiting).values())

    def get(self, incident_id: str) -> Waiting | None:
        return self.table.load(OUTBOX, incident_id, Waiting)

    def add(self, waiting: Waiting) -> None:
        self.table.put(_row(waiting))

    def postpone(self, waiting: Waiting) -> None:
        self._unless_moved_on("PutItem", waiting.incident, Item=_row(waiting))

    def remove(self, incident: Incident) -> None:
        self._unless_moved_on("DeleteItem", incident, Key=key(OUTBOX, incident.id))

    def flush_queued_for(self) -> float | None:
        return self.table.load(STATE, "next-flush", float)

    def note_flush(self, at: float) -> None:
        self.table.save(STATE, "next-flush", at)

    def _unless_moved_on(self, operation: str, incident: Incident, **params: Json) -> None:
        """The row of an incident that has changed state since it was read stays, and waits again."""
        with suppress(ConditionFailed):
            self.table.write(operation, **params, **expressions("", "stage = :read", read=text(incident.state)))
