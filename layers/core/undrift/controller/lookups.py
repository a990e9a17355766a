"""Asking CloudTrail's history who made a change whose event has not come. It is slow, so no repair waits for it."""

from collections.abc import Sequence

from undrift.controller.runtime import Runtime
from undrift.kinds.events import look_up
from undrift.kinds.registry import kind_of
from undrift.log import log
from undrift.model import timers
from undrift.model.resource import Drift, section_of
from undrift.model.status import Guard
from undrift.policy import events, transitions
from undrift.storage.resources import other_names

LOOK_BACK = 24 * 3600
MAX_UPDATE = 3600  # A call that starts an update comes this much before its drift, at most.


def ask_history(runtime: Runtime, guard: Guard, drifts: Sequence[Drift], now: float) -> None:
    status, resource, role = guard.status, guard.resource, runtime.settings.role_arn
    since = max(min(status.items[drift.ref].clean_at for drift in drifts), now - LOOK_BACK) - MAX_UPDATE
    sections = {section_of(drift.ref) for drift in drifts}
    try:
        found, complete_from = look_up(
            runtime.aws, kind_of(resource), resource, other_names(guard), sections, since, role
        )
    except Exception:
        log.warning("CloudTrail's history did not answer", exc_info=True, extra={"resource": resource})
        found, complete_from = [], now
    events.hear(status, found, now)
    for drift in drifts:
        # An answer that was cut short says nothing of a call made before the sweep that found the drift.
        transitions.looked_up(status, drift.ref, complete_from <= status.items[drift.ref].since - timers.HISTORY, now)
