"""The oracles for the end of a schedule, when faults have stopped and every timer has had its time."""

from tests.schedules import ec2, trust
from tests.schedules.facts import CONSOLE, TRUSTED, UNDRIFT
from tests.schedules.violation import require
from undrift.model import timers
from undrift.model.incident import Incident
from undrift.storage.table import unpack

TO_COME = ("awaiting-history", "awaiting-quiet", "pending")


def check(world):
    facts, promises = world.facts, world.promises
    history = [unpack(item["body"], Incident) for item in world.table.partitions["incident"].values()]
    filed = {incident.id for incident in history}
    require(promises.incidents.keys() <= filed, "4: a stored incident never reached the history")
    promises.announcements.check(history)
    for resource, guard in facts.guards.items():
        live = facts.ec2.state(resource).items
        incidents = [incident for incident in history if incident.resource == resource]
        if live is None:
            promises.deletions.check(resource, incidents, promises.announcements.told)
            continue
        still_open = [incident for incident in incidents if incident.open]
        drift, possible = _drift(facts, guard, live)
        for ref in sorted(drift):
            covering = [i for i in still_open if any((c.ref, c.after) == (ref, live.get(ref)) for c in i.changes)]
            require(covering, f"5: the drift of {ref} lasts, and no open incident has it")
            _left_rightly(world, guard, ref, live.get(ref), max(covering, key=lambda incident: incident.id))
        for incident in still_open:
            require(
                possible & {change.ref for change in incident.changes}, f"7: {incident.id[-3:]} is open with no drift"
            )


def _drift(facts, guard, live):
    """What must count as drift, and what may. The baseline's own value is drift on top of a trusted change."""
    resource, baseline = guard.resource, guard.baseline
    drift = {ref for ref, _ in live.items() ^ baseline.items.items()}
    possible = set(drift)
    for ref in [ref for owner, ref in facts.edits if owner == resource]:
        owed = trust.standing(facts, baseline, resource, ref)
        if owed and live.get(ref) not in [edit.after for edit in owed]:
            drift.add(ref)
        seen = {state.items.get(ref) for _, state in facts.deliveries.seen(resource, ref)} - {live.get(ref)}
        # If the console undid it before any read, the two calls' records still show that.
        undone = bool(facts.edits[resource, ref]) and any(edit.caller == CONSOLE for edit in facts.edits[resource, ref])
        changes = trust.changes(facts, baseline, resource, ref)
        if any(edit.after in seen or (undone and edit.after != live.get(ref)) for edit in changes):
            possible.add(ref)
    return drift, possible


def _left_rightly(world, guard, ref, found, incident):
    facts, baseline, resource = world.facts, guard.baseline, guard.resource
    edits, outcome = facts.edits[resource, ref], f"{incident.state} {incident.reason}"
    facts.counts[f"left {outcome}"] += 1
    require(incident.state in ("alerted", "held", "unfixable"), f"liveness: {ref} is still {outcome}")
    require(incident.reason not in TO_COME, f"liveness: {ref} is still {outcome}")
    last = edits[-1] if edits else None
    tied = any(int(edit.at) == int(last.at) and (edit.caller, edit.after) != (last.caller, found) for edit in edits)
    # Nothing sends undrift to the history for a call that changed nothing, and whose event was lost.
    # Of two calls in one second, either may be the one that it repeated.
    repeats = any(edit.after == found and int(edit.at) == int(edits[-2].at) for edit in edits[:-1])
    unnoticed = repeats and last.event not in facts.deliveries.heard
    unnoticed = unnoticed or _form_unknown(facts, resource, ref)
    knowable = last and last.shown and not tied and not unnoticed and last.at > facts.decreed[resource, ref]
    pinned = ref in baseline.pins
    trusted = bool(last) and last.caller == TRUSTED and bool(baseline.policy.trust) and not (pinned and found is None)
    if knowable and trusted:
        require(False, f"liveness: the trusted change to {ref} is not followed, but {outcome}")
    if incident.state == "alerted" and baseline.policy.mode != "alert":
        console = knowable and last.caller == CONSOLE
        anyones = (pinned or baseline.policy.mode == "enforce") and not facts.by([TRUSTED], resource, ref)
        require(not console and not anyones, f"liveness: {ref} is neither reverted nor held, but {outcome}")
    if incident.state != "alerted":
        require(_grounds(world, resource, ref)[incident.reason], f"liveness: nothing warrants {ref} being {outcome}")


def _form_unknown(facts, resource, ref):
    """The last call gave only a rule's id, and neither an event nor a read said that it was this item again."""
    *_, before, last = [None, None, *facts.edits[resource, ref]]
    if not before or not last.by_id or last.after is not None or not before.by_id:
        return False
    read = any(before.at <= state.since < last.at for _, state in facts.deliveries.seen(resource, ref))
    return not read and before.event not in facts.deliveries.heard


def _grounds(world, resource, ref):
    """Whether each reason to leave an item could apply at all, so that holding everything does not pass."""
    facts = world.facts
    edits = facts.edits[resource, ref]
    writes = [edit for edit in edits if edit.caller == UNDRIFT]
    rules = [name for (owner, name), some in facts.edits.items() if owner == resource and some and name[:4] != "tags"]
    return {
        "pause": facts.pauses[resource],
        "undo": facts.counts["undo begun"],
        "fight": len(writes) >= timers.FIGHT_REPAIRS or len(edits) > timers.FIGHT_REPAIRS,
        "stale-baseline": len(edits) > 1 or (resource == ec2.GROUP and facts.counts["ModifySecurityGroupRules"]),
        "would-cut-traffic": ref in rules and len(rules) > 1,
        "would-harm": True,  # `gate.held` has judged it by the read that it rests on.
        "unfixable": any("LimitExceeded" in name for name in facts.counts) or (resource == ec2.ACL and len(rules) > 2),
    }
