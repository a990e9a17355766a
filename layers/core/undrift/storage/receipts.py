"""What became of posts to Slack. The Slack function's role can write this partition, and no other."""

from msgspec import Struct

from undrift.storage.table import Table, number

RECEIPTS = "receipt"
LATEST = "latest"
KEEP = 86400  # The receipt of a test alert.


class Receipt(Struct):
    at: float
    error: str = ""


def receipt(table: Table, name: str = LATEST) -> Receipt | None:
    """The latest post's, or a test alert's by its incident's id."""
    return table.load(RECEIPTS, name, Receipt)


def save_receipt(table: Table, posted: Receipt, tests: list[str]) -> None:
    table.save(RECEIPTS, LATEST, posted)
    for incident_id in tests:
        table.save(RECEIPTS, incident_id, posted, expires=number(int(posted.at) + KEEP))
