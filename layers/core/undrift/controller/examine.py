"""Keeping a cluster's findings up to date. Each is announced once, and so is its end."""

from undrift.aws.clients import is_transient
from undrift.controller.announce import announce
from undrift.controller.naming import names_for
from undrift.controller.runtime import Runtime
from undrift.impact.health import Examination, examine
from undrift.kinds.registry import find_kind, kind_of
from undrift.log import log
from undrift.model import timers
from undrift.model.incident import NO_LONGER_FOUND, Impact, Incident, State, new_id
from undrift.model.sighting import Sighting
from undrift.model.status import Guard
from undrift.storage.queue import Examine


def on_examine(runtime: Runtime, cluster: str, deadline: float) -> bool:
    """False if its paths may not be read."""
    if not cluster:
        kinds = ((resource, find_kind(resource)) for resource, _ in runtime.store.records())
        runtime.queue.send(Examine(resource) for resource, kind in kinds if kind and kind.is_cluster)
        return True
    guard = runtime.store.get(cluster)
    guard = guard if guard and is_examined(guard) else None
    try:
        found = examine(runtime.aws, cluster) if guard else Examination()
    except Exception as error:
        if not is_transient(error):
            raise
        log.warning("Could not examine; the next sweep will", exc_info=True, extra={"resource": cluster})
        return True
    if found.blind:
        log.error("Not allowed to read its paths", extra={"resource": cluster})
    if found.findings or runtime.sightings.of(cluster):
        with runtime.sightings.lease(cluster, deadline) as ours:
            if ours:
                _update(runtime, cluster, guard, found)
    return not found.blind


def is_examined(guard: Guard) -> bool:
    """A newcomer that is in a scope counts: it may wait an hour to be adopted."""
    arrival = guard.baseline.arrival
    return (
        kind_of(guard.resource).is_cluster and not guard.status.missing_since and (not arrival or bool(arrival.scope))
    )


def _update(runtime: Runtime, cluster: str, guard: Guard | None, found: Examination) -> None:
    now, known = runtime.clock.now(), runtime.sightings.of(cluster)
    standing = {finding.id: finding for finding in found.findings}
    for name in [name for name in known if name not in standing and not found.may_hide(known[name].finding)]:
        end(runtime, known[name], "" if guard else "The cluster is gone, or no longer guarded.")
        runtime.sightings.remove(known[name])
    for name in standing.keys() - known.keys():
        runtime.sightings.put(Sighting(cluster, standing[name], now))
    if standing.keys() - known.keys():
        runtime.queue.send([Examine(cluster)], timers.DELIVERY)
    # A minute is time for a repair, or for the alert that names the caller. A pause holds back alerts as well.
    due = [known[name] for name in standing if name in known and _is_due(known[name], now)]
    if due and guard and not guard.paused(now):
        told = _told(runtime)
        for sighting in due:
            if sighting.incident or sighting.finding.id not in told:
                sighting.finding = standing[sighting.finding.id]
                _announce(runtime, sighting, guard)


def _is_due(sighting: Sighting, now: float) -> bool:
    announced = sighting.incident is not None and sighting.incident.announced is not None
    return not (announced or sighting.accepted_by) and now >= sighting.since + timers.DELIVERY


def _told(runtime: Runtime) -> set[str]:
    """The findings that the incident of some drift stands for."""
    guards = runtime.store.guards(newcomers=True).values()
    impacts = (one.impact for guard in guards for one in guard.status.incidents.values() if one.open)
    return {finding.id for impact in impacts if impact for finding in impact.findings}


def incident_for(sighting: Sighting, now: float) -> Incident:
    return Incident(new_id(now), sighting.cluster, State.FOUND, sighting.since, impact=Impact((sighting.finding,)))


def _announce(runtime: Runtime, sighting: Sighting, guard: Guard) -> None:
    """It is stored first, so that a crash repeats the alert under the same id."""
    sighting.incident = sighting.incident or incident_for(sighting, runtime.clock.now())
    sighting.incident.names = names_for(runtime.aws, sighting.incident, guard.baseline)
    runtime.sightings.put(sighting)
    runtime.history.file(sighting.incident)
    announce(runtime, sighting.incident)
    runtime.sightings.put(sighting)


def end(runtime: Runtime, sighting: Sighting, why: str) -> None:
    """Ends its incident, if it has one."""
    if incident := sighting.incident:
        incident.move(State.RESOLVED, runtime.clock.now(), detail=why or NO_LONGER_FOUND)
        runtime.history.file(incident)
        announce(runtime, incident)
        sighting.incident = None
