"""Answering `decide`'s questions. These reads are slow, so they never come before a repair."""

from collections.abc import Sequence

from undrift.controller.runtime import Runtime
from undrift.impact.changes import impact_of
from undrift.kinds.events import look_up
from undrift.kinds.registry import kind_of
from undrift.log import log
from undrift.model import timers
from undrift.model.incident import Change
from undrift.model.resource import Drift, key_of, section_of
from undrift.model.status import Guard
from undrift.policy.transitions import hear
from undrift.storage.resources import other_names

LOOK_BACK = 24 * 3600
MAX_UPDATE = 3600  # An EKS call comes this much before its drift, at most.


def ask_history(runtime: Runtime, guard: Guard, drift: Sequence[Drift], now: float) -> None:
    memory, kind = guard.memory, kind_of(guard.resource)
    tracks = [memory.tracks[item.ref] for item in drift]
    since = max(min(track.clean_at for track in tracks), now - LOOK_BACK) - MAX_UPDATE
    names, sections = other_names(guard.baseline, memory.ids), {section_of(item.ref) for item in drift}
    for track in tracks:
        track.asked_at = now
    try:
        found = look_up(runtime.aws, kind, guard.resource, names, sections, since, runtime.settings.role_arn)
    except Exception:
        log.warning("CloudTrail's history did not answer", exc_info=True, extra={"resource": guard.resource})
        return
    hear(memory, found.causes, now)
    for track in tracks:
        # An answer that was cut short says nothing of a call made before the sweep that found the drift.
        if found.complete_from <= track.since - timers.HISTORY:
            track.answered_at = now


def vet(runtime: Runtime, guard: Guard, drift: Sequence[Drift], now: float) -> None:
    """Looks for a reason not to follow these trusted changes, taken together."""
    tracks = guard.memory.tracks
    others = (t for ref, t in tracks.items() if t.drifting and not t.blame and section_of(ref) != "tags")
    if any(now < track.since + timers.DELIVERY for track in others):
        return  # That may be the rest of the same deploy, whose events are on their way.
    # What is judged is the baseline that would result. Other drift may hide a cut, and then be reverted.
    following = {ref: track.vouched.value for ref, track in tracks.items() if track.vouched}
    following |= {item.ref: item.found for item in drift}
    wanted = {ref: guard.baseline.items.get(ref) for ref, track in tracks.items() if track.drifting}
    try:
        changes = [Change(ref, want, following.get(ref, want)) for ref, want in wanted.items()]
        cut = impact_of(runtime.aws, guard.resource, changes).cut
        objections = {item.ref: _rival(runtime, guard, item, now) for item in drift}
        objections |= {item.ref: cut[0] for item in drift if cut and section_of(item.ref) != "tags"}
    except Exception:
        log.warning("Could not check a trusted change", exc_info=True, extra={"resource": guard.resource})
        overdue = (item.ref for item in drift if now >= tracks[item.ref].since + timers.HISTORY)
        objections = dict.fromkeys(overdue, "undrift could not check whether it cuts a cluster's path.")
    for ref, objection in objections.items():
        tracks[ref].vetted_at, tracks[ref].objection = now, objection


def _rival(runtime: Runtime, guard: Guard, item: Drift, now: float) -> str:
    """Two baselines cannot claim one subnet. The one that lost it has had its turn to follow by now."""
    exclusive = kind_of(guard.resource).section(item.ref).exclusive
    if not exclusive or item.want is not None or now < guard.memory.tracks[item.ref].since + 2 * timers.FOLLOW:
        return ""
    others = runtime.store.known_as(key_of(item.ref), guard.resource.partition("-")[0] + "-")
    rival = next((other.resource for other in others if item.ref in other.baseline.items), None)
    return f"The baseline of {rival} still has {key_of(item.ref)}." if rival else ""
