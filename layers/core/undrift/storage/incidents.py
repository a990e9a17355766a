"""Every incident, newest first, for as long as the stack retains them."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from undrift.aws.clients import Json
from undrift.model.incident import Incident, id_floor
from undrift.storage.table import Table, checked, number, number_in, row, text, unpack

INCIDENTS = "incident"
MAX_OPERANDS = 100  # Operands of IN.


class History:
    def __init__(self, table: Table, retention_days: int) -> None:
        self.table, self.retention = table, retention_days * 86400

    def row(self, incident: Incident) -> Json:
        """An open incident does not expire."""
        ended = incident.ended_at
        expiry = {} if ended is None else {"expires": number(int(ended) + self.retention)}
        return row(INCIDENTS, incident.id, replace(incident, filed=True), about=text(incident.resource), **expiry)

    def file(self, incident: Incident) -> None:
        self.table.put(self.row(incident))
        incident.filed = True

    def get(self, incident_id: str) -> Incident | None:
        return self.table.load(INCIDENTS, incident_id, Incident)

    def list(self, resources: Collection[str] | None = None, since: float = 0) -> Iterator[Incident]:
        now = self.table.aws.clock.now()
        wanted = None if resources is None else set(resources)
        # DynamoDB still reads the others, but does not send them.
        few = {f"r{n}": text(each) for n, each in enumerate(wanted)} if wanted and len(wanted) <= MAX_OPERANDS else {}
        about = f"attribute_not_exists(about) OR about IN (:{', :'.join(few)})" if few else ""
        floor = text(id_floor(max(since, 0)))
        for item in self.table.query(INCIDENTS, "sk >= :floor", about, reverse=True, floor=floor, **few):
            # DynamoDB serves an expired item until it gets round to deleting it.
            if not 0 < number_in(item, "expires") <= now:
                incident = unpack(checked(item)["body"], Incident)
                if wanted is None or incident.resource in wanted:
                    yield incident
