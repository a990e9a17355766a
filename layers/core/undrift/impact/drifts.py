"""Reading the network around changed resources, and comparing it with and without their changes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from undrift.aws.clients import Aws
from undrift.impact.changes import can_cut, is_group
from undrift.impact.cuts import cuts
from undrift.impact.exposure import opened_by_rules
from undrift.impact.neighbourhood import Neighbourhood
from undrift.impact.network import Changes
from undrift.impact.survey import all_clusters
from undrift.kinds.ec2 import acl, route_table
from undrift.kinds.registry import by_kind, kind_of
from undrift.model.finding import Finding
from undrift.model.incident import Change
from undrift.model.resource import Live


def drift_findings(aws: Aws, drifts: Changes) -> dict[str, list[Finding]]:
    """Each drift's own. It may have been repaired since: both of its sides are laid over what is read."""
    lives = _read(aws, drifts)
    found: dict[str, list[Finding]] = defaultdict(list)
    for around, nearby in _by_vpc(aws, drifts, lives):
        if any(can_cut(*pair) for pair in nearby.items()) and around.clusters:
            for resource, its_cuts in _cuts(around, nearby).items():
                found[resource] += its_cuts
        for resource, changes in nearby.items():
            if is_group(resource):
                found[resource] += opened_by_rules(resource, changes, lives[resource].items, [])
            elif kind_of(resource) in (acl.KIND, route_table.KIND):
                found[resource] += around.exposures(resource, changes, [], [])
    return found


def _cuts(around: Neighbourhood, nearby: Changes) -> dict[str, list[Finding]]:
    network, found = around.whole(nearby), {}
    restored = network.overlaid(nearby, "before")
    for resource in nearby.keys() & network.items.keys():
        own = {resource: nearby[resource]}
        after = network.overlaid(own, "after")
        # Two drifts that cut one path would hide each other.
        alone = cuts(restored, restored.overlaid(own, "after"), own, after, opened=True) if len(nearby) > 1 else []
        found[resource] = alone or cuts(network.overlaid(own, "before"), after, own, opened=True)
    return found


def _read(aws: Aws, changes: Changes) -> dict[str, Live]:
    lives: dict[str, Live] = {}
    for kind, resources in by_kind(changes).items():
        lives |= kind.read(aws, resources, ("tags",))  # One described object has its VPC and all of its items.
    return lives


def _by_vpc(aws: Aws, changes: Changes, lives: dict[str, Live]) -> Iterator[tuple[Neighbourhood, Changes]]:
    by_vpc: dict[str, dict[str, Sequence[Change]]] = defaultdict(dict)
    for resource, its in changes.items():
        if live := lives.get(resource):
            for vpc in [live.vpc] if live.vpc else kind_of(resource).serves(aws, resource):
                by_vpc[vpc][resource] = its
    everywhere = cache(all_clusters)
    return ((Neighbourhood(aws, vpc, everywhere), nearby) for vpc, nearby in by_vpc.items())
