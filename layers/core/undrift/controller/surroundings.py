"""A VPC's network, with what undrift's records say is happening to the resources that its paths rest on."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from undrift.controller.compare import differences
from undrift.controller.runtime import Runtime
from undrift.impact.changes import on_the_network
from undrift.impact.cuts import any_blocked, by_resource, cuts, fewest, lasting_cuts, losses, revived
from undrift.impact.neighbourhood import Neighbourhood
from undrift.impact.network import Changes, Network
from undrift.kinds.registry import kind_of
from undrift.model.finding import Finding
from undrift.model.incident import Change
from undrift.model.resource import Live
from undrift.model.status import Guard
from undrift.policy.gate import Unjudged, journalled, lately

Expected = Callable[[Guard, float], list[Change]]

MAX_SUSPECTS = 100  # Each costs two evaluations of every path.


def _stored(guard: Guard, ref: str) -> str | None:
    return guard.baseline.items.get(ref)


class Surroundings(Neighbourhood):
    def __init__(self, runtime: Runtime, vpc: str, own: Guard | None = None) -> None:
        super().__init__(runtime.aws, vpc)
        self.runtime, self.own = runtime, own

    @cached_property
    def guards(self) -> dict[str, Guard]:
        """Read after the network, so that they have every write that it could have missed."""
        stored = self.runtime.store.several(self.network().items) if self.clusters else {}
        return stored | ({self.own.resource: self.own} if self.own else {})

    def expected(self, of: Expected) -> dict[str, list[Change]]:
        now = self.runtime.clock.now()
        found = {resource: on_the_network(resource, of(guard, now)) for resource, guard in self.guards.items()}
        return {resource: changes for resource, changes in found.items() if changes}

    def to_baselines(self, value: Callable[[Guard, str], str | None] = Guard.intended) -> dict[str, list[Change]]:
        """What would bring every guarded resource that the paths rest on back to its baseline, as trusted callers
        have left it.
        """
        items, found = self.network().items, {}
        for resource, guard in self.guards.items():
            if guard.baseline.arrival:
                continue
            drifts = differences(guard.baseline, Live(resource, items.get(resource, {})), guard.baseline.sections)
            refs = ({drift.ref for drift in drifts} | guard.status.items.keys()) - guard.status.others
            refs -= set(guard.baseline.unknown)  # No baseline says what they should be.
            changes = (
                Change(ref, items[resource].get(ref), value(guard, ref)) for ref in sorted(refs) if resource in items
            )
            found[resource] = on_the_network(resource, (change for change in changes if change.before != change.after))
        return {resource: changes for resource, changes in found.items() if changes}

    def _worlds(self, own: Changes, *layers: Changes) -> list[Network]:
        """As read, and after each layer of changes in turn. All show what the pass itself read of its own items."""
        worlds = [self.network(own, *layers)]
        for layer in filter(None, layers):
            worlds.append(worlds[-1].overlaid(layer, "after"))
        return [world.overlaid(own, "before") for world in worlds]

    def losses(self, own: Changes) -> list[Finding]:
        """A read may be stale, and a journalled write may take effect or fail. This one must be safe in each case."""
        if not self.clusters:
            return []
        worlds = self._worlds(own, self.expected(lately), self.expected(journalled))
        if unlisted := self.network().unlisted_nats | worlds[0].unlisted_nats:
            raise Unjudged(f"A route leads to {min(unlisted)}, which AWS does not list as available yet.")
        found = (losses(world, world.overlaid(own, "after"), own) for world in worlds)
        return next(filter(None, found), [])

    def still_blocked(self, own: Changes) -> dict[str, str]:
        """By item, a required path on which it bears, which is down now and would still be after these changes."""
        if not self.clusters or not any_blocked(before := self._worlds(own)[0]):
            return {}
        stored = self.to_baselines(_stored)
        found = lasting_cuts(self.network(own, stored).overlaid(stored, "after"), before, own)
        return {item.ref: cut.subject for cut in found for item in cut.items}

    def hidden_cuts(self, own: Changes) -> list[Finding]:
        """The required paths that other drift blocks now, and that these changes would cut once it had been mended.

        What they remove may be the workaround for one piece of that drift, so each is also tried as the last one left.
        """
        if not self.clusters or not any_blocked(after := self._worlds(own)[0].overlaid(own, "after")):
            return []
        written = {(resource, change.ref) for resource, changes in own.items() for change in changes}
        moved = {ref for resource, ref in written if kind_of(resource).section(ref).exclusive}
        stored = self.to_baselines(_stored)
        mends = [(r, c) for r, its in stored.items() for c in its if (r, c.ref) not in written and c.ref not in moved]
        network = self.network(own, stored)
        for last in ("", *sorted({change.ref for _, change in mends})[:MAX_SUSPECTS]):
            mended = network.overlaid(by_resource(edit for edit in mends if edit[1].ref != last), "after")
            found = cuts(mended.overlaid(own, "before"), mended.overlaid(own, "after"), own, also=after)
            if required := [cut for cut in found if cut.required]:
                return required
        return []

    def trusted_cuts(self, resource: str, without: Collection[str]) -> list[Finding]:
        """What its trusted changes cut, going by the baselines and other trusted changes alone: no workaround hides it.

        A cut is theirs if it takes them, or if they would have been enough. Its items in `without` count as unchanged.
        """
        if not self.clusters:
            return []
        kind = kind_of(resource)

        def is_own(other: str, ref: str) -> bool:
            return other == resource or (kind_of(other) is kind and kind.section(ref).exclusive)

        def intent(guard: Guard, ref: str) -> str | None:
            return _stored(guard, ref) if ref in without and is_own(guard.resource, ref) else guard.intended(ref)

        def trusted(guard: Guard, now: float) -> list[Change]:
            changes = (Change(ref, _stored(guard, ref), intent(guard, ref)) for ref in guard.status.items)
            return [change for change in changes if change.before != change.after]

        stored, intended = self.to_baselines(_stored), self.to_baselines(intent)
        network, changes = self.network(stored, intended), self.expected(trusted)
        before, after = network.overlaid(stored, "after"), network.overlaid(intended, "after")
        found = [cut for cut in cuts(before, after, changes) if any(item.resource == resource for item in cut.items)]
        if not found or changes.keys() == {resource}:
            return found
        refs = {change.ref for change in changes[resource]}
        own = {r: [c for c in its if c.ref in refs and is_own(r, c.ref)] for r, its in changes.items()}
        rest = {r: [change for change in its if change not in own[r]] for r, its in changes.items()}
        takes_them = cuts(after.overlaid(own, "before"), after, changes)
        return found if takes_them or cuts(before, after.overlaid(rest, "before"), changes, also=after) else []

    def is_down(self) -> bool:
        return bool(self.clusters) and any_blocked(self.network())

    def is_blocked(self, cut: Finding) -> bool:
        """Whether that path is blocked as the network stands, with all its drift."""
        return any_blocked(self.network(), lambda path: (path.title, (path.port,)) == (cut.subject, cut.ports))

    def needed(self, changes: Sequence[Change]) -> set[str]:
        """Two edits may block one path, and then neither revert reopens it until the other has been made."""
        if not self.clusters or not self.own:
            return set()
        resource = self.own.resource
        edits = [(resource, change) for change in changes]
        recent = self.expected(lately)  # A read that lacks these is stale, and no reason to give up a protection.
        back = self.to_baselines()
        for other, its in recent.items():  # Those that are drift may be reverted like the rest.
            if not self.guards[other].baseline.arrival:
                undone = [Change(c.ref, c.after, self.guards[other].intended(c.ref)) for c in its]
                back[other] = [*back.get(other, ()), *(c for c in undone if c.before != c.after)]
        possible = {
            other: [c for c in its if not kind_of(other).obstacle(c.ref, c.before, c.after)]
            for other, its in back.items()
        }
        worlds = self._worlds({resource: changes}, recent, possible)[bool(recent) :]
        return {change.ref for world in worlds for _, change in fewest(world, edits, revived)}
