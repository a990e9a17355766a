"""The reads behind the gate, and the lease on the VPC that keeps them true until the write. `policy.gate` decides."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from undrift.controller.runtime import Runtime
from undrift.impact.changes import on_the_network
from undrift.impact.possible import after, may_cut
from undrift.impact.protections import exposures, lost_protections, running_nodes
from undrift.kinds.registry import kind_of
from undrift.log import log
from undrift.model.finding import BREAKAGES, Finding
from undrift.model.incident import Change
from undrift.model.resource import Edits, Live
from undrift.model.status import Guard
from undrift.policy.gate import Unjudged
from undrift.storage.lease import leased

if TYPE_CHECKING:
    from undrift.controller.surroundings import Surroundings

LEASE_TRIES = 10
LEASE_WAIT = 0.5


def changes_of(live: Live, edits: Edits) -> dict[str, Change]:
    return {ref: Change(ref, live.items.get(ref), value, live.notes.get(ref, "")) for ref, value in edits.items()}


class Forecast:
    """A `Foresight` for one pass. It reads nothing until a question needs it, and holds the lease until closed."""

    live: Live
    changes: dict[str, Change]

    def __init__(self, runtime: Runtime, guard: Guard, deadline: float, requested: bool, vpc: str = "") -> None:
        self.runtime, self.guard, self.deadline, self.requested = runtime, guard, deadline, requested
        self._given_vpc = vpc or guard.baseline.vpc
        self._lease = ExitStack()
        self._nodes = running_nodes(runtime.aws)
        self.live, self.changes = Live(guard.resource, {}), {}
        self._leased = False
        self._failure = ""

    def close(self) -> None:
        self._lease.close()

    def about(self, live: Live, edits: Edits) -> "Forecast":
        self.live, self.changes = live, changes_of(live, edits)
        return self

    @cached_property
    def _vpcs(self) -> list[str]:
        """A resource that is in no VPC may serve several. The first is this one's, and `_elsewhere` has the rest."""
        resource = self.guard.resource
        return [self._given_vpc] if self._given_vpc else kind_of(resource).serves(self.runtime.aws, resource) or [""]

    @cached_property
    def _elsewhere(self) -> list["Forecast"]:
        others = (Forecast(self.runtime, self.guard, self.deadline, self.requested, vpc) for vpc in self._vpcs[1:])
        return [self._lease.enter_context(closing(other)) for other in others]

    def everywhere(self) -> Iterator["Forecast"]:
        yield self
        for other in self._elsewhere:
            other.live, other.changes = self.live, self.changes
            yield other

    @cached_property
    def around(self) -> "Surroundings":
        from undrift.controller.surroundings import Surroundings  # Most repairs need not wait for this import.

        if self._failure:
            raise Unjudged(self._failure)
        return Surroundings(self.runtime, self._vpcs[0], self.guard)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """After one read has failed, the pass tries no other."""
        try:
            yield
        except Unjudged:
            raise
        except Exception as error:
            log.warning("Could not judge a write", exc_info=True, extra={"resource": self.guard.resource})
            self._failure = f"undrift could not read what the write would do: {error}"[:600]
            vars(self).pop("around", None)
            raise Unjudged(self._failure) from None

    def _some(self, refs: Collection[str]) -> list[Change]:
        return [self.changes[ref] for ref in sorted(refs)]

    def outages(self, refs: Collection[str]) -> list[Finding]:
        changes, live = self._some(refs), self.live
        found = list(kind_of(live.resource).findings(changes, live, after(live, changes), *BREAKAGES))
        if found or not may_cut(live, changes):
            return found
        with self.reading():
            own = {live.resource: on_the_network(live.resource, changes)}
            return [found for forecast in self.everywhere() for found in forecast._losses(own)]

    def _losses(self, own: dict[str, list[Change]]) -> list[Finding]:
        self._take_lease()
        # Where a path is down already, an automatic write waits instead: see `half_done_fixes`.
        return self.around.losses(own) or (self.around.hidden_cuts(own) if self.requested else [])

    def _take_lease(self) -> None:
        """Whatever was read before the lease may have been overtaken by its last holder."""
        if self._leased or self._failure:
            return
        vars(self).pop("around", None)
        for _ in range(LEASE_TRIES):
            if self._lease.enter_context(leased(self.runtime.table, f"gate/{self._vpcs[0]}", self.deadline)):
                self._leased = True
                return
            self.runtime.clock.sleep(LEASE_WAIT)
        self._failure = "Another repair in the same network has not finished."

    def lost_protections(self, refs: Collection[str], given: Collection[str]) -> list[Finding]:
        with self.reading():
            return lost_protections(self._nodes, lambda: self.around, self.live, self._some(refs), self._some(given))

    def _may_reopen(self, refs: Collection[str]) -> bool:
        changes = self._some(refs)
        repaired = replace(self.live, items=after(self.live, changes))
        return may_cut(repaired, [change.reverse for change in changes]) or may_cut(self.live, changes)

    def needed(self, refs: Sequence[str]) -> set[str]:
        if not self._may_reopen(refs):
            return set()
        with self.reading():
            own = on_the_network(self.live.resource, (self.changes[ref] for ref in refs))
            return {ref for each in self.everywhere() for ref in each.around.needed(own)}

    def may_be_needed(self, refs: Collection[str]) -> bool:
        with self.reading():
            return self._may_reopen(refs) and self.around.is_down()

    def half_done_fixes(self, refs: Collection[str]) -> dict[str, str]:
        """Drift on a path that is blocked with or without it, each with why it waits. Its next step may be coming."""
        own = on_the_network(self.live.resource, self._some(refs))
        if not may_cut(self.live, own):
            return {}
        try:
            with self.reading():
                blocked = [each.around.still_blocked({self.live.resource: own}) for each in self.everywhere()]
                paths = {ref: path for its in blocked for ref, path in its.items()}
        except Unjudged as why:
            return dict.fromkeys(refs, str(why))
        left = paths.keys() - self.urgent(self.changes) if paths else ()
        return {ref: f"This may be the first step of a fix for a blocked path: {paths[ref]}." for ref in left}

    def urgent(self, refs: Collection[str]) -> set[str]:
        """Those that no brake stops: they reopen a required path, or close an exposure that a caller made."""
        made = [change.reverse for change in self._some(refs) if self.guard.status.items[change.ref].attribution]
        repaired = replace(self.live, items=after(self.live, self._some(refs)))
        urgent: set[str] = set()
        with suppress(Unjudged), self.reading():  # The next sweep looks again.
            urgent |= {item.ref for found in exposures(lambda: self.around, repaired, made) for item in found.items}
            urgent |= self.needed(sorted(refs))
        return urgent
