"""The findings that stand, by their ids. Whoever changes a cluster's holds its lease."""

from contextlib import AbstractContextManager

from undrift.model.sighting import Sighting
from undrift.storage.lease import leased
from undrift.storage.table import Table

SIGHTINGS = "finding"


class Sightings:
    def __init__(self, table: Table) -> None:
        self.table = table

    def all(self) -> dict[str, Sighting]:
        return self.table.bodies(SIGHTINGS, Sighting)

    def of(self, cluster: str) -> dict[str, Sighting]:
        return {name: sighting for name, sighting in self.all().items() if sighting.cluster == cluster}

    def accepted(self) -> set[str]:
        return {name for name, sighting in self.all().items() if sighting.accepted_by}

    def put(self, sighting: Sighting) -> None:
        self.table.save(SIGHTINGS, sighting.finding.id, sighting)

    def remove(self, sighting: Sighting) -> None:
        self.table.delete(SIGHTINGS, sighting.finding.id)

    def lease(self, cluster: str, deadline: float) -> AbstractContextManager[bool]:
        return leased(self.table, f"findings/{cluster}", deadline)
