"""A VPC's network, with what undrift's records say is happening to the resources that its paths rest on."""

from collections.abc import Callable, Sequence
from functools import cached_property

from undrift.controller.runtime import Runtime
from undrift.impact.changes import on_the_network
from undrift.impact.cuts import any_blocked, fewest, losses
from undrift.impact.neighbourhood import Neighbourhood
from undrift.impact.network import Changes, Network
from undrift.model.finding import Finding
from undrift.model.incident import Change
from undrift.model.status import Guard

Expected = Callable[[Guard, float], list[Change]]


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

    def _worlds(self, own: Changes, others: Changes) -> list[Network]:
        """As read, and with the others' changes made. Both show what the pass itself read of its own items."""
        network = self.network(own, others)
        worlds = [network, network.overlaid(others, "after")] if others else [network]
        return [world.overlaid(own, "before") for world in worlds]

    def losses(self, own: Changes, in_flight: Expected) -> list[Finding]:
        """A write in flight may take effect or fail, and this one must be safe either way."""
        if not self.clusters:
            return []
        found = (
            losses(world, world.overlaid(own, "after"), own) for world in self._worlds(own, self.expected(in_flight))
        )
        return next(filter(None, found), [])

    def needed(self, changes: Sequence[Change], coming: Expected) -> set[str]:
        """Two edits may block one path, and then neither revert reopens it until the other has been made."""
        if not self.clusters or not self.own:
            return set()
        resource = self.own.resource
        others = {other: its for other, its in self.expected(coming).items() if other != resource}
        edits = [(resource, change) for change in changes]
        return {change.ref for world in self._worlds({resource: changes}, others) for _, change in fewest(world, edits)}

    def amid_outage(self, own: Changes) -> bool:
        return bool(self.clusters) and any_blocked(self.network(own).overlaid(own, "before"))
