"""Filing incidents in the history and announcing them, at once or through the outbox."""

from collections import defaultdict

from msgspec.structs import replace

from undrift.aws.clients import batches
from undrift.controller.runtime import Runtime
from undrift.impact.changes import findings_of, plain_findings
from undrift.log import log
from undrift.model.finding import Severity
from undrift.model.incident import Impact, Incident, Reason, State
from undrift.model.status import ResourceStatus
from undrift.policy.incidents import is_news
from undrift.storage.lease import leased
from undrift.storage.outbox import Waiting
from undrift.storage.queue import Flush

# A group is announced once it has been quiet for the first span, or has waited for the second.
BURST = (10, 60)
TEARDOWN = (10, 20)  # Confirming a deletion has taken half of the minute within which it is announced.
FLUSH_LEASE = 110
MAX_PER_FLUSH = 500


def _analyse(runtime: Runtime, incident: Incident) -> Impact:
    if incident.state in (State.DELETED, State.FOLLOWED, State.RESOLVED):
        return Impact()
    try:
        return Impact(findings_of(runtime.aws, {incident.resource: incident.changes})[incident.resource])
    except Exception:
        log.warning("Could not analyse the impact", exc_info=True, extra={"incident": incident.id})
        return Impact(plain_findings(incident.resource, incident.changes))


def announce_news(runtime: Runtime, status: ResourceStatus, now: float) -> None:
    """Files and announces what has changed, and lets go of incidents that are over."""
    for incident in list(status.incidents.values()):
        if incident.impact is None:
            incident.impact, incident.filed = _analyse(runtime, incident), False
        if not incident.filed:
            runtime.history.file(incident)
            fields = {"incident": incident.id, "resource": incident.resource, "state": incident.state}
            log.info("Incident", extra=fields)
        if is_news(incident, status, now):
            announce(runtime, incident)
        if not incident.open:
            del status.incidents[incident.id]


def announce(runtime: Runtime, incident: Incident) -> None:
    # What changed during a pause is listed in one message, though some of it may be critical.
    if incident.severity is Severity.CRITICAL and incident.reason is not Reason.PAUSE:
        if incident.announced:  # Its earlier state may still be waiting, and must not follow this one.
            runtime.outbox.discard(incident)
        _publish(runtime, [incident])
    else:
        runtime.outbox.add(incident, runtime.clock.now())
        flush_soon(runtime)
    incident.announced = incident.state


def flush_soon(runtime: Runtime) -> None:
    runtime.queue.send([Flush()], BURST[0])


def announce_brake(runtime: Runtime, notice: Incident, *, overdue: bool = False) -> None:
    """Whoever marks the notice first announces it. A sweep finishes the job if they did not live to."""
    claimed = replace(notice, announced=notice.state)
    if notice.filed or not (overdue or (notice.announced is None and runtime.brake.replace_notice(notice, claimed))):
        return
    runtime.history.file(replace(claimed))
    _publish(runtime, [claimed])
    runtime.brake.replace_notice(notice if overdue else claimed, replace(claimed, filed=True))


def _publish(runtime: Runtime, incidents: list[Incident]) -> None:
    from undrift.alerts.topic import publish  # A repair should not wait for this import.

    publish(runtime.aws, runtime.settings, incidents)


def flush(runtime: Runtime) -> None:
    """Announces each caller's waiting incidents in one message."""
    now = runtime.clock.now()
    groups = _groups(runtime.outbox.waiting())
    if later := [due for due, _ in groups if due > now + BURST[0]]:  # Each of the others has a flush queued.
        runtime.queue.send([Flush()], min(later) - now)
    if not any(due <= now for due, _ in groups):
        return
    with leased(runtime.table, "flush", now + FLUSH_LEASE) as ours:
        if not ours:
            flush_soon(runtime)
            return
        # The lease's last holder may have sent some of them since they were read.
        for group in (group for due, group in _groups(runtime.outbox.waiting()) if due <= now):
            for incidents in batches(group, MAX_PER_FLUSH):
                _publish(runtime, incidents)
                for incident in incidents:
                    runtime.outbox.sent(incident)


def _groups(outbox: list[Waiting]) -> list[tuple[float, list[Incident]]]:
    """Each group, with when it is due."""
    groups: dict[str, list[Waiting]] = defaultdict(list)
    for waiting in outbox:
        incident = waiting.incident
        groups[incident.group or incident.operator or (incident.caller.arn if incident.caller else "")].append(waiting)
    dated = []
    for group in groups.values():
        quiet, longest = TEARDOWN if any(waiting.incident.state is State.DELETED for waiting in group) else BURST
        times = [waiting.queued_at for waiting in group]
        dated.append((min(max(times) + quiet, min(times) + longest), [waiting.incident for waiting in group]))
    return dated
