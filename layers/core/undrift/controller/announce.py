"""Filing incidents in the history and announcing them, at once or through the outbox."""

from msgspec.structs import replace

from undrift.controller.naming import names_for
from undrift.controller.outgoing import send_critical, send_in_a_moment, send_now, send_with_burst
from undrift.controller.runtime import Runtime
from undrift.impact.changes import findings_of, plain_findings
from undrift.log import log
from undrift.model.finding import Severity
from undrift.model.incident import Impact, Incident, Reason, State
from undrift.model.status import Guard, ResourceStatus
from undrift.policy.incidents import is_news

ENDED_BY_PEOPLE = (State.FIXED, State.RESOLVED)


def _analyse(runtime: Runtime, incident: Incident) -> Impact:
    if incident.state in (State.DELETED, State.FOLLOWED, State.RESOLVED):
        return Impact()
    try:
        return Impact(findings_of(runtime.aws, {incident.resource: incident.changes})[incident.resource])
    except Exception:
        log.warning("Could not analyse the impact", exc_info=True, extra={"incident": incident.id})
        return Impact(plain_findings(incident.resource, incident.changes))


def file_news(runtime: Runtime, guard: Guard) -> None:
    """This comes before any announcement: `undo` needs the history, whatever becomes of those."""
    for incident in guard.status.incidents.values():
        if incident.impact is None:
            incident.impact, incident.filed = _analyse(runtime, incident), False
        if not incident.filed:
            # An incident that moves on may gain harms, which name other places.
            if incident.names is None or incident.harms:
                incident.names = names_for(runtime.aws, incident, guard.baseline)
            runtime.history.file(incident)
            fields = {"incident": incident.id, "resource": incident.resource, "state": incident.state}
            log.info("Incident", extra=fields)


def announce_news(runtime: Runtime, status: ResourceStatus, now: float) -> None:
    """Announces what has changed, and lets go of incidents that are over."""
    for incident in list(status.incidents.values()):
        if is_news(incident, status, now):
            announce(runtime, incident)
        if not incident.open:
            del status.incidents[incident.id]


def announce(runtime: Runtime, incident: Incident) -> None:
    """Once this returns, each topic has the alert or the outbox holds it."""
    # What a pause held and what one command ends each go in one message, though some of it may be critical.
    together = incident.reason is Reason.PAUSE or incident.state in ENDED_BY_PEOPLE
    if incident.state is State.FOUND:
        send_in_a_moment(runtime, incident)
    elif incident.severity is Severity.CRITICAL and not together:
        send_critical(runtime, incident)
    else:
        send_with_burst(runtime, incident)
    incident.announced = incident.state


def announce_brake(runtime: Runtime, notice: Incident, *, overdue: bool = False) -> None:
    """Whoever marks the notice first announces it. A sweep finishes the job if they did not live to."""
    claimed = replace(notice, announced=notice.state)
    if notice.filed or not (overdue or (notice.announced is None and runtime.brake.replace_notice(notice, claimed))):
        return
    runtime.history.file(replace(claimed))
    send_now(runtime, claimed)  # It follows a burst, and must not be lost in the message that lists that burst.
    runtime.brake.replace_notice(notice if overdue else claimed, replace(claimed, filed=True))
