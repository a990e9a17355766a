"""Finding the fewest items that the mode `protect` must put back to reopen a cluster's required paths."""

from collections.abc import Iterable, Sequence

from undrift.controller.runtime import Runtime
from undrift.controller.surroundings import Surroundings
from undrift.impact.cuts import Edit, Gains, any_blocked, fewest, reopened
from undrift.impact.health import blocked_id
from undrift.impact.network import Network
from undrift.impact.possible import lifts_deny
from undrift.impact.protections import exposures
from undrift.kinds.base import WriteReach
from undrift.kinds.registry import kind_of
from undrift.model import timers
from undrift.model.decision import Restore
from undrift.model.incident import Change
from undrift.model.resource import Drift, Live
from undrift.model.scope import cluster_scope
from undrift.model.status import Guard
from undrift.policy import protect
from undrift.policy.gate import journalled, lately
from undrift.storage.queue import Recheck

Restores = dict[tuple[str, str], Restore]  # By resource and item.


def answer_cut(around: Surroundings, guard: Guard, drifts: Sequence[Drift], now: float) -> dict[str, Restore]:
    """Wakes the other resources whose items are needed too."""
    found, blocked = _restores(around)
    _wake(around, {resource for (resource, _), restore in found.items() if restore.needed} - {guard.resource})

    def unneeded(drift: Drift) -> Restore:
        # The rest of the same deploy may not have been heard of yet.
        heard_by = guard.status.items[drift.ref].since + timers.DELIVERY
        return Restore(at=heard_by if blocked and now < heard_by else 0)

    return {drift.ref: found.get((guard.resource, drift.ref)) or unneeded(drift) for drift in drifts}


def most_telling(answers: Iterable[Restore]) -> Restore:
    """Of one item's answers from each VPC that it serves. A sign that the cut is meant outweighs a need."""
    return max(answers, key=lambda answer: (bool(answer.meant), answer.needed, answer.at))


def wake_restorable(runtime: Runtime, vpc: str) -> None:
    """Drift that was harmless when it was left, or that the brake stopped, may be what cuts a path by now."""
    around = Surroundings(runtime, vpc)
    found, blocked = _restores(around)
    if blocked:
        stopped = around.expected(protect.braked)
        edits = [(resource, change) for resource, changes in stopped.items() for change in changes]
        needed = {resource for resource, _ in fewest(around.network(stopped), edits)}
        _wake(around, needed | {resource for (resource, _), restore in found.items() if restore.needed})


def _wake(around: Surroundings, resources: set[str]) -> None:
    """One that has a recheck queued will look for itself."""
    now = around.runtime.clock.now()
    idle = (
        name for name in sorted(resources) if not now < around.guards[name].status.wake_at <= now + timers.MAX_QUIET
    )
    around.runtime.queue.send(map(Recheck, idle))


def _restores(around: Surroundings) -> tuple[Restores, bool]:
    """And whether any required path is blocked."""
    if not around.clusters:
        return {}, False
    writes, recent, flying = map(around.expected, (protect.restorable, lately, journalled))
    network = around.network(writes, recent, flying).overlaid(writes, "before")
    network = network.overlaid(recent, "after").overlaid(flying, "after")
    if not any_blocked(network):
        return {}, False
    edits = [
        (r, c) for r, changes in writes.items() for c in changes if kind_of(r).section(c.ref).reach is WriteReach.REVERT
    ]
    accepted = around.runtime.sightings.accepted()

    def wanted(network: Network, edits: Sequence[Edit]) -> Gains:
        """A path whose cut has been accepted is no reason to write."""
        return {key: gain for key, gain in reopened(network, edits).items() if blocked_id(*key) not in accepted}

    # Those that do least alone are spared first, and this resource's last: its pass is the one that is looking.
    own = around.own.resource if around.own else ""
    edits.sort(key=lambda edit: (len(reopened(network, [edit])), edit[0] == own, edit[0], edit[1].ref))
    found: Restores = {}
    members: list[Guard] = []
    while chosen := fewest(network, edits, wanted):
        members = members or _members(around)
        doubts = {edit: why for edit in chosen if (why := _meant(around, network, edit, members))}
        found |= {(resource, change.ref): Restore(meant=why) for (resource, change), why in doubts.items()}
        if not doubts:
            break
        edits = [edit for edit in edits if edit not in doubts]
    for resource, change in chosen:
        item = around.guards[resource].status.items[change.ref]
        found[resource, change.ref] = Restore(True, protect.quiet_at(item, members))
    return found, True


def _members(around: Surroundings) -> list[Guard]:
    """Everything guarded in the VPC or its clusters. Only the whole table has those that have been deleted."""
    runtime, vpc, names = around.runtime, around.survey.vpc, [found["name"] for found in around.clusters]
    scopes = filter(None, map(runtime.scopes.get, [vpc, *map(cluster_scope, names)]))
    listed = {member for scope in scopes for member in scope.members}
    return [
        guard
        for resource, guard in (runtime.store.guards() | around.guards).items()
        if guard.baseline.vpc == vpc or resource in listed or kind_of(resource).cluster_of(resource) in names
    ]


def _meant(around: Surroundings, network: Network, edit: Edit, members: list[Guard]) -> str:
    resource, change = edit
    guard = around.guards[resource]
    live = Live(resource, network.items.get(resource, {}), baseline=guard.baseline.items)
    return protect.meant(guard.status.items[change.ref], members) or _too_bold(around, live, change)


def _too_bold(around: Surroundings, live: Live, change: Change) -> str:
    if kind_of(live.resource).section(change.ref).exclusive:
        return "Reopening the path would take moving it back, and the move may be meant."
    if lifts_deny(live, change):
        return "Reopening the path would lift a deny, which may be meant."
    return (
        "Reopening the path would expose something to the internet."
        if exposures(lambda: around, live, [change])
        else ""
    )
