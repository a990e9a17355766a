"""Following a trusted change: looking for a reason not to, and passing an exclusive item between baselines."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from undrift.alerts.findings import told
from undrift.controller.apply import plan_edits
from undrift.controller.compare import trusts
from undrift.controller.gate import Forecast
from undrift.controller.runtime import Runtime
from undrift.impact.changes import can_cut
from undrift.kinds.registry import kind_of
from undrift.model import timers
from undrift.model.finding import Finding
from undrift.model.incident import Change
from undrift.model.resource import Drift, Live, key_of, section_of
from undrift.model.status import Guard, Review
from undrift.policy import transitions
from undrift.policy.gate import Unjudged

UNCHECKED = "undrift could not check whether it cuts a cluster's path."


def review(forecast: Forecast, live: Live, drifts: Sequence[Drift], now: float) -> None:
    """The changes are judged together."""
    runtime, guard = forecast.runtime, forecast.guard
    items, kind = guard.status.items, kind_of(guard.resource)
    unexplained = (i for ref, i in items.items() if i.drifting and not i.attribution and not kind.section(ref).metadata)
    if any(now < item.since + timers.DELIVERY for item in unexplained):
        return  # That may be the rest of the same deploy, whose events are on their way.
    try:
        with forecast.reading():
            cut = _cut(forecast, drifts, now)
            reviews = {drift.ref: _of_exclusive(runtime, guard, live, drift, now) for drift in drifts}
        if cut is None:
            reviews = {drift.ref: reviews[drift.ref] for drift in drifts if drift.metadata}
        elif cut:
            # A new exclusive item has no other baseline to be in, so only a cut of its own keeps it out.
            blamed = {item.ref for found in cut for item in found.items}
            gained = (d.ref for d in drifts if d.exclusive and d.found is not None and d.ref not in blamed)
            new = {ref for ref in gained if not rivals(runtime, guard, [ref])}
            reviews |= {d.ref: Review(now, told(cut[0])) for d in drifts if not d.metadata and d.ref not in new}
    except Unjudged:
        reviews = {d.ref: Review(now, UNCHECKED) for d in drifts if now >= items[d.ref].since + timers.HISTORY}
    for ref, verdict in reviews.items():
        transitions.reviewed(guard.status, ref, verdict)


def _cut(forecast: Forecast, drifts: Sequence[Drift], now: float) -> list[Finding] | None:
    """What this resource's trusted changes cut. None if it is too early to say."""
    guard = forecast.guard
    changes = [Change(ref, guard.baseline.items.get(ref), guard.intended(ref)) for ref in guard.status.items]
    if not can_cut(guard.resource, [change for change in changes if change.before != change.after]):
        return []
    found = forecast.around.trusted_cuts(guard.resource)
    heard_by = min(guard.status.items[drift.ref].since for drift in drifts) + timers.DELIVERY
    # What keeps the path open may be another change of the same deploy, whose event is on its way.
    if found and now < heard_by and not forecast.around.is_blocked(found[0]):
        return None
    return found


def _of_exclusive(runtime: Runtime, guard: Guard, live: Live, drift: Drift, now: float) -> Review:
    """It is in one baseline at every moment: the resource that gains it takes it from the one that loses it."""
    if not drift.exclusive:
        return Review(now)
    if drift.found is None:
        holder = plan_edits(runtime.aws, guard, live, {drift.ref: drift.want})[0].notes.get(drift.ref)
        # If a second read finds it still here, one of the two is stale.
        waits = holder is not None and (holder == guard.resource or will_guard(runtime, holder, drift.ref))
        return Review(now, handing_over=waits)
    by = guard.status.items[drift.ref].attribution
    for rival in rivals(runtime, guard, [drift.ref]):
        if drift.ref in rival.baseline.pins or not (by and trusts(rival.baseline, by.caller, drift.ref)):
            return Review(now, f"The baseline of {rival.resource} still has {key_of(drift.ref)}.")
    return Review(now)


def will_guard(runtime: Runtime, holder: str, ref: str) -> bool:
    other = runtime.store.get(holder)
    if other and not other.baseline.arrival:
        return section_of(ref) in other.baseline.sections and ref not in other.baseline.items
    # What holds an item of an adopted cluster or VPC is a member of it too.
    adopted = any(key_of(ref) in scope.members for scope in runtime.scopes.all().values())
    return adopted and not runtime.scopes.was_forgotten(holder)


def rivals(runtime: Runtime, guard: Guard, refs: Collection[str]) -> list[Guard]:
    """The other resources whose baselines have any of these exclusive items."""
    one = key_of(min(refs)) if len(refs) == 1 else ""
    alike = runtime.store.starting_with(kind_of(guard.resource).prefix, one) if refs else []
    return [
        other
        for other in alike
        if other.resource != guard.resource and not other.baseline.items.keys().isdisjoint(refs)
    ]


def taken_from(runtime: Runtime, guard: Guard, refs: Collection[str]) -> list[tuple[Guard, Guard]]:
    """Each rival's record, before and after it has let go of them."""
    return [
        (old, replace(old, baseline=old.baseline.taking(dict.fromkeys(refs), {})))
        for old in rivals(runtime, guard, refs)
    ]
