"""Looking for a reason not to follow a trusted change."""

from collections.abc import Sequence

from undrift.alerts.findings import told
from undrift.controller.runtime import Runtime
from undrift.impact.changes import findings_of
from undrift.kinds.registry import kind_of
from undrift.log import log
from undrift.model import timers
from undrift.model.incident import Change
from undrift.model.resource import Drift, key_of
from undrift.model.status import Guard
from undrift.policy import transitions


def review(runtime: Runtime, guard: Guard, drifts: Sequence[Drift], now: float) -> None:
    """The changes are judged together."""
    items, kind = guard.status.items, kind_of(guard.resource)
    unexplained = (i for ref, i in items.items() if i.drifting and not i.attribution and not kind.section(ref).metadata)
    if any(now < item.since + timers.DELIVERY for item in unexplained):
        return  # That may be the rest of the same deploy, whose events are on their way.
    # What is judged is the baseline that would result. Other drift may hide a cut, and then be reverted.
    following = {ref: item.trusted.value for ref, item in items.items() if item.trusted}
    following |= {drift.ref: drift.found for drift in drifts}
    wanted = {ref: guard.baseline.items.get(ref) for ref, item in items.items() if item.drifting}
    try:
        changes = [Change(ref, want, following.get(ref, want)) for ref, want in wanted.items()]
        cut = [found for found in findings_of(runtime.aws, {guard.resource: changes})[guard.resource] if found.outage]
        objections = {drift.ref: _rival(runtime, guard, drift, now) for drift in drifts}
        objections |= {drift.ref: told(cut[0]) for drift in drifts if cut and not drift.metadata}
    except Exception:
        log.warning("Could not check a trusted change", exc_info=True, extra={"resource": guard.resource})
        overdue = (drift.ref for drift in drifts if now >= items[drift.ref].since + timers.HISTORY)
        objections = dict.fromkeys(overdue, "undrift could not check whether it cuts a cluster's path.")
    for ref, objection in objections.items():
        transitions.reviewed(guard.status, ref, objection, now)


def _rival(runtime: Runtime, guard: Guard, drift: Drift, now: float) -> str:
    """Two baselines cannot claim one exclusive item. The one that lost it has had its turn to follow by now."""
    if not drift.exclusive or drift.want is not None or now < guard.status.items[drift.ref].since + 2 * timers.FOLLOW:
        return ""
    others = runtime.store.starting_with(kind_of(guard.resource).prefix, key_of(drift.ref))
    rival = next((other.resource for other in others if drift.ref in other.baseline.items), None)
    return f"The baseline of {rival} still has {key_of(drift.ref)}." if rival else ""
