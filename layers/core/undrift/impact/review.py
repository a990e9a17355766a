"""Reading the network around changed resources, and comparing it with and without their changes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from msgspec.structs import replace

from undrift.aws.clients import Aws, Json
from undrift.impact.cuts import Cut, cuts
from undrift.impact.exposure import opened_by_network, opened_by_rules, opened_subnets
from undrift.impact.network import Changes, Network
from undrift.impact.survey import Survey, all_clusters, vpc_of
from undrift.kinds.ec2 import acl, group
from undrift.kinds.registry import by_kind, kind_of
from undrift.model.incident import Change, Impact
from undrift.model.resource import Live, section_of


def drift_impacts(aws: Aws, drifts: Changes) -> dict[str, Impact]:
    """Each drift's own impact. It may have been repaired since: both of its sides are laid over what is read."""
    lives = _read(aws, drifts)
    impacts = {
        resource: Impact(exposed=tuple(opened_by_rules(resource, changes, lives[resource].items)))
        for resource, changes in drifts.items()
        if _is_group(resource) and resource in lives
    }
    for survey, network, nearby in _networks(aws, drifts, lives):
        restored = network.overlaid(nearby, "before")
        for resource, changes in nearby.items():
            own = {resource: changes}
            before, after = network.overlaid(own, "before"), network.overlaid(own, "after")
            found = cuts(before, after, own) if resource in network.items else []
            if len(nearby) > 1 and resource in network.items:  # Two drifts that cut one path would hide each other.
                found = cuts(restored, restored.overlaid(own, "after"), own, also=after) or found
            exposed = impacts[resource].exposed if resource in impacts else _exposed(survey, before, after, own)
            impacts[resource] = Impact(tuple(cut.sentence for cut in found), exposed)
    return impacts


def planned_cuts(aws: Aws, planned: Changes) -> list[Cut]:
    """What these changes would cut, all made to the network as it is now."""
    found = []
    for _, network, nearby in _networks(aws, planned, _read(aws, planned)):
        # A subnet that leaves an ACL for no other goes to the default one.
        nearby = {
            resource: [replace(c, note=network.default_acl) for c in its] if kind_of(resource) is acl.KIND else its
            for resource, its in nearby.items()
        }
        found += cuts(network, network.overlaid(nearby, "after"), nearby, "would be")
    return sorted(found)


def _is_group(resource: str) -> bool:
    return kind_of(resource) is group.KIND


def _can_cut(resource: str, changes: Sequence[Change]) -> bool:
    return not _is_group(resource) or any(change.after is None for change in changes)


def _read(aws: Aws, changes: Changes) -> dict[str, Live]:
    lives: dict[str, Live] = {}
    for kind, resources in by_kind(changes).items():
        lives |= kind.read(aws, resources, ("tags",))  # One described object has its VPC and all of its items.
    return lives


def _networks(aws: Aws, changes: Changes, lives: dict[str, Live]) -> Iterator[tuple[Survey, Network, Changes]]:
    by_vpc: dict[str, dict[str, Sequence[Change]]] = defaultdict(dict)
    for resource, its in changes.items():
        if resource in lives and lives[resource].vpc:
            by_vpc[lives[resource].vpc][resource] = its
    clusters: Callable[[], list[Json]] = cache(partial(all_clusters, aws))
    for vpc, nearby in by_vpc.items():
        if not any(_can_cut(*pair) for pair in nearby.items()):
            continue
        here = [found for found in clusters() if vpc_of(found) == vpc and found["status"] != "DELETING"]
        if here or not all(map(_is_group, nearby)):
            survey = Survey(aws, vpc)
            yield survey, survey.network(here, [change.ref for its in nearby.values() for change in its]), nearby


def _exposed(survey: Survey, before: Network, after: Network, own: Changes) -> tuple[str, ...]:
    ((resource, changes),) = own.items()
    if all(section_of(change.ref) == "settings" for change in changes) or not (opened := opened_subnets(before, after)):
        return ()
    interfaces = survey.public_interfaces(opened)
    after = replace(after, items=after.items | survey.rules(place for place, _ in interfaces))
    return tuple(opened_by_network(after, opened, interfaces, resource, changes))
