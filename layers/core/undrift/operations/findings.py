"""A cluster's findings as they are now, and accepting one of them."""

from collections.abc import Iterable
from typing import NamedTuple

from undrift.alerts.callers import short_name
from undrift.controller.examine import end, incident_for, is_examined
from undrift.controller.runtime import Runtime
from undrift.impact.health import examine
from undrift.model.resource import Refused
from undrift.model.sighting import Sighting
from undrift.model.status import Guard

LEASE = 60
LEASE_TRIES = 20


class Present(NamedTuple):
    sightings: list[Sighting]
    blind: list[str]  # The clusters whose paths may not be read.


def present(runtime: Runtime, guards: Iterable[Guard]) -> Present:
    """Of the clusters among these resources. It only reads."""
    clusters = [guard.resource for guard in guards if is_examined(guard)]
    known, found = runtime.sightings.all() if clusters else {}, Present([], [])
    for cluster in clusters:
        examination = examine(runtime.aws, cluster)
        if examination.blind:
            found.blind.append(cluster)
        for finding in examination.findings:
            sighting = known.get(finding.id) or Sighting(cluster, finding, runtime.clock.now())
            sighting.finding = finding
            found.sightings.append(sighting)
    return found


def named(runtime: Runtime, name: str) -> Sighting:
    """One that no sweep has seen yet is looked for."""
    if stored := runtime.sightings.all().get(name):
        return stored
    for sighting in present(runtime, runtime.store.guards().values()).sightings:
        if sighting.finding.id == name:
            return sighting
    raise Refused(f"there is no finding {name!r}; `undrift check` lists them")


def accept(runtime: Runtime, sighting: Sighting, operator: str) -> None:
    """Until it ends. That is announced, as every operator's action is."""
    for _ in range(LEASE_TRIES):
        now = runtime.clock.now()
        with runtime.sightings.lease(sighting.cluster, now + LEASE) as ours:
            if ours:
                sighting = runtime.sightings.all().get(sighting.finding.id, sighting)
                sighting.accepted_by, sighting.incident = operator, sighting.incident or incident_for(sighting, now)
                sighting.incident.operator = operator
                runtime.sightings.put(sighting)
                end(runtime, sighting, f"{short_name(operator)} accepted it, for as long as it lasts.")
                runtime.sightings.put(sighting)
                return
        runtime.clock.sleep(0.5)
    raise Refused("a sweep is examining that cluster: try again in a minute")
