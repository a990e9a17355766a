"""What a set of changes cut or exposed. `network` is imported late: a repair should not wait for it."""

from collections.abc import Mapping, Sequence

from undrift.aws.clients import Aws
from undrift.kinds.ec2 import group
from undrift.kinds.eks.cluster import NODES, PODS, PRIVATE, PUBLIC_CIDRS
from undrift.kinds.registry import kind_of
from undrift.model.incident import Change, Impact
from undrift.model.resource import section_of

NETWORK_SECTIONS = ("ingress", "egress", "routes", "subnets")
NETWORK_SETTINGS = (PRIVATE, PUBLIC_CIDRS, NODES, PODS)


def _is_group(resource: str) -> bool:
    return kind_of(resource) is group.KIND


def plain_impact(resource: str, changes: Sequence[Change]) -> Impact:
    """What can be said without reading anything."""
    return Impact(exposed=(*_always_critical(resource, changes), *_wide_rules(resource, changes)))


def impact_of(aws: Aws, resource: str, changes: Sequence[Change]) -> Impact:
    """Compares the network as it is now, with every change's `before`, and with every `after`."""
    return impacts_of(aws, {resource: changes})[resource]


def impacts_of(aws: Aws, drifts: Mapping[str, Sequence[Change]]) -> dict[str, Impact]:
    """For many resources at once, reading each VPC once. Changes that cannot matter cost no call."""
    relevant = {resource: on_the_network(resource, changes) for resource, changes in drifts.items()}
    found: dict[str, Impact] = {}
    if any(_worth_reading(resource, changes) for resource, changes in relevant.items()):
        from undrift.impact.review import drift_impacts

        found = drift_impacts(aws, {resource: changes for resource, changes in relevant.items() if changes})
    impacts = {resource: found.get(resource, Impact()) for resource in drifts}
    return {
        resource: Impact(impact.cut, _always_critical(resource, drifts[resource]) + impact.exposed)
        for resource, impact in impacts.items()
    }


def on_the_network(resource: str, changes: Sequence[Change]) -> list[Change]:
    """Leaves out tags, labels, rule descriptions and the like."""
    return [
        change
        for change in changes
        if section_of(change.ref) in NETWORK_SECTIONS or change.ref in NETWORK_SETTINGS
        if not _is_group(resource) or None in (change.before, change.after)
    ]


def _worth_reading(resource: str, changes: Sequence[Change]) -> bool:
    only_adds_rules = _is_group(resource) and all(change.before is None for change in changes)
    return bool(_wide_rules(resource, changes) if only_adds_rules else changes)


def _always_critical(resource: str, changes: Sequence[Change]) -> tuple[str, ...]:
    return tuple(filter(None, map(kind_of(resource).exposure, changes)))


def _wide_rules(resource: str, changes: Sequence[Change]) -> list[str]:
    if not _is_group(resource) or not any(section_of(change.ref) == "ingress" for change in changes):
        return []
    from undrift.impact.exposure import opened_by_rules

    return opened_by_rules(resource, changes, {})
