"""Following a trusted change: looking for a reason not to, and passing an exclusive item between baselines."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from undrift.alerts.findings import told
from undrift.controller.compare import trusts
from undrift.controller.gate import Forecast
from undrift.controller.runtime import Runtime
from undrift.impact.changes import can_cut, is_group
from undrift.kinds.registry import kind_of
from undrift.model import timers
from undrift.model.finding import Finding
from undrift.model.incident import Change
from undrift.model.resource import Drift, Items, Live, key_of, section_of
from undrift.model.status import Guard, Review
from undrift.policy import transitions
from undrift.policy.gate import Unjudged, unexplained

UNCHECKED = "undrift could not check whether it cuts a cluster's path."


def review(forecast: Forecast, live: Live, drifts: Sequence[Drift], now: float) -> None:
    """The changes are judged together. A cut keeps out only those that have a part in it."""
    runtime, guard = forecast.runtime, forecast.guard
    items, kind = guard.status.items, kind_of(guard.resource)
    unheard = (i for ref, i in items.items() if i.drifting and not i.attribution and not kind.section(ref).metadata)
    if any(now < item.since + timers.DELIVERY for item in unheard):
        return  # That may be the rest of the same deploy, whose events are on their way.
    try:
        with forecast.reading():
            cuts = _cuts(forecast)
            reviews = {drift.ref: _of_exclusive(runtime, guard, live, drift, now) for drift in drifts}
        reviews |= {ref: Review(now, told(cut)) for ref, cut in cuts.items() if ref in reviews}
        if cuts and _is_too_early(forecast, cuts, now):
            reviews = {ref: verdict for ref, verdict in reviews.items() if ref not in cuts}
    except Unjudged:
        reviews = {d.ref: Review(now, UNCHECKED) for d in drifts if now >= items[d.ref].since + timers.HISTORY}
    for ref, verdict in reviews.items():
        transitions.reviewed(guard.status, ref, verdict)


def _is_too_early(forecast: Forecast, cuts: dict[str, Finding], now: float) -> bool:
    """What keeps the path open may be another change of the same deploy, whose event is on its way or lost."""
    heard_by = min(forecast.guard.status.items[ref].since for ref in cuts) + timers.DELIVERY
    unheard = now < heard_by or bool(forecast.around.expected(unexplained))
    return unheard and not any(map(forecast.around.is_blocked, cuts.values()))


def _cuts(forecast: Forecast) -> dict[str, Finding]:
    """The resource's trusted changes that cut a path, each with its cut."""
    guard = forecast.guard
    changes = (Change(ref, guard.baseline.items.get(ref), guard.intended(ref)) for ref in guard.status.items)
    left = {change.ref: change for change in changes if change.before != change.after}
    cuts: dict[str, Finding] = {}
    # One deny can hide another, so the rest are judged again without those that are kept out.
    while can_cut(guard.resource, list(left.values())) and (
        found := forecast.around.trusted_cuts(guard.resource, cuts.keys())
    ):
        for cut in found:
            blamed = [item.ref for item in cut.items if item.resource == guard.resource]
            for ref in [ref for ref in left if any(_go_together(guard, ref, other) for other in blamed)]:
                cuts[ref] = cut
                del left[ref]
    return cuts


def _go_together(guard: Guard, ref: str, other: str) -> bool:
    """Whether following one without the other would leave a baseline that nobody chose.

    Rules only add up, but each of an ACL's entries or a table's routes changes what the others do.
    """
    status, section = guard.status, kind_of(guard.resource).section(ref)
    if section_of(other) != section.name:
        return False
    if status.ids.get(ref, section.thing(ref)) == status.ids.get(other, section.thing(other)):
        return True
    one_deploy = abs(status.items[ref].since - status.items[other].since) <= timers.FOLLOW
    return one_deploy and not section.exclusive and not is_group(guard.resource)


def _of_exclusive(runtime: Runtime, guard: Guard, live: Live, drift: Drift, now: float) -> Review:
    """It is in one baseline at every moment: the resource that gains it takes it from the one that loses it."""
    if not drift.exclusive:
        return Review(now)
    if drift.found is None:
        holder = holders(runtime, live, [drift.ref]).get(drift.ref)
        # If a second read finds it still here, one of the two is stale.
        waits = holder is not None and (holder == guard.resource or will_guard(runtime, holder, drift.ref))
        return Review(now, handing_over=waits)
    by = guard.status.items[drift.ref].attribution
    for rival in rivals(runtime, guard, [drift.ref]):
        if drift.ref in rival.baseline.pins or not (by and trusts(rival.baseline, by.caller, drift.ref)):
            return Review(now, f"The baseline of {rival.resource} still has {key_of(drift.ref)}.")
    return Review(now)


def holders(runtime: Runtime, live: Live, lost: Collection[str]) -> Items:
    """The resource that each of these exclusive items is on now, if it is on any."""
    target = live.items | dict.fromkeys(lost, "")
    notes = kind_of(live.resource).prepare(runtime.aws, replace(live, notes={}), target).notes if lost else {}
    return {ref: notes[ref] for ref in lost if ref in notes}


def will_guard(runtime: Runtime, holder: str, ref: str) -> bool:
    other = runtime.store.get(holder)
    if other and not other.baseline.arrival:
        its = other.baseline
        return section_of(ref) in its.sections and ref not in its.items and not its.policy.ignores(ref)
    # What holds an item of an adopted cluster or VPC is a member of it too.
    adopted = any(key_of(ref) in (*scope.members, *scope.waiting) for scope in runtime.scopes.all().values())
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
    return [(old, replace(old, baseline=old.baseline.handing_over(refs))) for old in rivals(runtime, guard, refs)]
