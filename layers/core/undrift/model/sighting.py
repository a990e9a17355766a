"""A finding about a cluster, for as long as it lasts. Stored."""

from msgspec import Struct

from undrift.model.finding import Finding
from undrift.model.incident import Incident


class Sighting(Struct, omit_defaults=True):
    cluster: str  # Its ARN.
    finding: Finding
    since: float
    incident: Incident | None = None  # Its own, once it has one.
    accepted_by: str = ""
