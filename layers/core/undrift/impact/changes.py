"""What a drift has cut or exposed. What reads the network is imported late: a repair should not wait for it."""

from collections.abc import Iterable, Mapping, Sequence

from undrift.aws.clients import Aws
from undrift.kinds.ec2 import group
from undrift.kinds.eks.cluster import NODES, PODS, PRIVATE, PUBLIC, PUBLIC_CIDRS
from undrift.kinds.registry import kind_of
from undrift.model.finding import Finding, FindingKind
from undrift.model.incident import Change
from undrift.model.resource import Items, Live, section_of

NETWORK_SECTIONS = ("ingress", "egress", "routes", "subnets", "groups", "tables", "entries", "dns", "security_groups")
NETWORK_SETTINGS = (PRIVATE, PUBLIC, PUBLIC_CIDRS, NODES, PODS)


def is_group(resource: str) -> bool:
    return kind_of(resource) is group.KIND


def leads_nowhere(change: Change) -> bool:
    from undrift.kinds.ec2.route_table import is_blackhole

    return section_of(change.ref) == "routes" and is_blackhole(change.after or "")


def plain_findings(resource: str, changes: Sequence[Change]) -> tuple[Finding, ...]:
    """What can be said without reading anything."""
    return _with_own(resource, changes, _wide_rules(resource, changes))


def _with_own(resource: str, changes: Sequence[Change], traced: Iterable[Finding]) -> tuple[Finding, ...]:
    """With what the kind says of these changes, the gravest first."""
    own = (*_always_exposed(resource, changes), *kind_of(resource).consequences(resource, changes))
    return (*traced, *sorted(own, key=lambda finding: (not finding.outage, finding.kind is FindingKind.RISK)))


def findings_of(aws: Aws, drifts: Mapping[str, Sequence[Change]]) -> dict[str, tuple[Finding, ...]]:
    """Compares the network as it is now, with each change's `before`, and with its `after`. Cuts come first.

    Each VPC is read once, and changes that cannot matter cost no call.
    """
    relevant = {resource: on_the_network(resource, changes) for resource, changes in drifts.items()}
    found: dict[str, list[Finding]] = {}
    if any(_worth_reading(resource, changes) for resource, changes in relevant.items()):
        from undrift.impact.drifts import drift_findings

        found = drift_findings(aws, {resource: changes for resource, changes in relevant.items() if changes})
    return {resource: _with_own(resource, its, found.get(resource, ())) for resource, its in drifts.items()}


def on_the_network(resource: str, changes: Iterable[Change]) -> list[Change]:
    """Leaves out tags, labels, rule descriptions and the like."""
    return [
        change
        for change in changes
        if section_of(change.ref) in NETWORK_SECTIONS or change.ref in NETWORK_SETTINGS
        if not is_group(resource) or None in (change.before, change.after)
    ]


def can_cut(resource: str, changes: Sequence[Change]) -> bool:
    return any(change.after is None or not is_group(resource) for change in on_the_network(resource, changes))


def exposing(resource: str, items: Items) -> set[str]:
    """The rules that open a port other than TCP 80 or 443 to the internet, and what the kind calls an exposure."""
    if not is_group(resource):
        inactive = kind_of(resource).inactive(items, items)
        added = [Change(ref, None, value) for ref, value in items.items() if ref not in inactive]
        return {item.ref for finding in _always_exposed(resource, added) for item in finding.items}
    from undrift.impact.exposure import WEB, admitted

    return {ref for ref, value in items.items() if admitted([{ref: value}], WEB)}


def _worth_reading(resource: str, changes: Sequence[Change]) -> bool:
    only_adds_rules = is_group(resource) and all(change.before is None for change in changes)
    return bool(_wide_rules(resource, changes) if only_adds_rules else changes)


def _always_exposed(resource: str, changes: Sequence[Change]) -> Iterable[Finding]:
    return kind_of(resource).findings(changes, Live(resource, {}), {}, FindingKind.EXPOSURE)


def _wide_rules(resource: str, changes: Sequence[Change]) -> list[Finding]:
    if not is_group(resource) or not any(section_of(change.ref) == "ingress" for change in changes):
        return []
    from undrift.impact.exposure import opened_by_rules

    return opened_by_rules(resource, changes, {}, [])
