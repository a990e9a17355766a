"""One VPC with its clusters, read when it is first needed and then only once."""

from collections.abc import Callable, Sequence
from functools import cached_property

from undrift.aws.clients import Aws, Json
from undrift.impact.exposure import admitted, opened_by_joining, opened_by_network, opened_subnets
from undrift.impact.network import Changes, Network
from undrift.impact.survey import Survey, all_clusters, vpc_of
from undrift.kinds.ec2 import group
from undrift.model.finding import Finding
from undrift.model.incident import Change
from undrift.model.packets import Traffic
from undrift.model.resource import Items, Live, key_of, section_of, within


class Neighbourhood:
    def __init__(self, aws: Aws, vpc: str, everywhere: Callable[[Aws], list[Json]] = all_clusters) -> None:
        self.aws, self.survey, self._everywhere = aws, Survey(aws, vpc), everywhere

    @cached_property
    def clusters(self) -> list[Json]:
        """Guarded or not. One that is being deleted needs nothing."""
        return [c for c in self._everywhere(self.aws) if vpc_of(c) == self.survey.vpc and c["status"] != "DELETING"]

    @cached_property
    def _network(self) -> Network:
        return self.survey.network(self.clusters)

    def network(self, *overlays: Changes) -> Network:
        """As it was read, with the groups and prefix lists that these changes name."""
        refs = [change.ref for changes in overlays for its in changes.values() for change in its]
        return self.survey.with_references(self._network, refs)

    def whole(self, *overlays: Changes) -> Network:
        """With the clusters' load balancers too, which no required path needs."""
        return self.survey.with_references(self.survey.with_balancers(self.network(*overlays)))

    @cached_property
    def groups(self) -> dict[str, Items]:
        return {name: group.KIND.parse(found).items for name, found in self.survey.groups.items()}

    def opened_by_groups(self, live: Live, joined: Sequence[Change]) -> list[Finding]:
        """What a load balancer would admit from the internet by being put in these groups too."""
        has = [self.groups.get(name, {}) for name in within(live.items, section_of(joined[0].ref))]
        return opened_by_joining(
            live.resource, {change: self.groups.get(key_of(change.ref), {}) for change in joined}, has
        )

    def exposures(
        self, resource: str, changes: Sequence[Change], given: Sequence[Change], ignored: Traffic, widened: bool = False
    ) -> list[Finding]:
        """What changes to an ACL or a route table open, once `given` are in place. It takes a group that admits it."""
        if not admitted(self.groups.values(), ignored):
            return []
        network = self.survey.with_references(self.survey.plain, [change.ref for change in (*changes, *given)])
        network, own = network.overlaid({resource: given}, "after"), {resource: changes}
        if not (opened := opened_subnets(network.overlaid(own, "before"), network.overlaid(own, "after"), widened)):
            return []
        return opened_by_network(opened, self.survey.public_interfaces(opened), self.groups, resource, changes, ignored)
