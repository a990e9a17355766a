"""What a write could do at all, going by its own resource alone. A no here spares the read of the network."""

from collections.abc import Sequence

from undrift.impact.changes import is_group, on_the_network
from undrift.kinds.ec2 import acl, route_table
from undrift.kinds.ec2.acl_order import split
from undrift.kinds.ec2.base import DIRECTIONS
from undrift.kinds.ec2.rules import INTERNET, Reach, would_cut
from undrift.kinds.eks.cluster import NODES, PODS, PUBLIC_CIDRS
from undrift.kinds.elb.load_balancer import SECURITY_GROUPS
from undrift.kinds.registry import kind_of
from undrift.model.incident import Change
from undrift.model.packets import EVERYTHING, Service, Traffic
from undrift.model.resource import Items, Live, edited, key_of, section_of, within

# Those of the required paths, which a test holds this to, and those that their replies come to.
REQUESTS = [Service.parse(text) for text in ("udp:53", "tcp:53", "tcp:443", "tcp:10250")]
REPLIES = [Service(protocol, 1024, 65535) for protocol in (6, 17)]
PROXY_PORTS = (80, 443, 3128, 8000, 8080, 8888)  # TCP: the usual ones of a proxy, and a central endpoint's.
OUTBOUND = [*REQUESTS, *(Service(6, port, port) for port in PROXY_PORTS)]


def after(live: Live, changes: Sequence[Change]) -> Items:
    return edited(live.items, {change.ref: change.after for change in changes})


def may_cut(live: Live, changes: Sequence[Change]) -> bool:
    kind, target = kind_of(live.resource), after(live, changes)
    changes = on_the_network(live.resource, changes)
    if not changes or any(section_of(change.ref) == "subnets" for change in changes):
        return bool(changes)
    if is_group(live.resource):
        return any(_loses_rules(live.items, target, direction) for direction in DIRECTIONS)
    if kind is acl.KIND:
        return _denies_more(live.items, target, [*OUTBOUND, *REPLIES])
    if kind is route_table.KIND:
        return any(c.before is not None or route_table.displaces(key_of(c.ref), live) for c in changes)
    return any(map(_may_narrow, changes))


def may_expose(live: Live, changes: Sequence[Change]) -> bool:
    """By way of an ACL or a route table."""
    kind, changes = kind_of(live.resource), on_the_network(live.resource, changes)
    if kind in (acl.KIND, route_table.KIND) and any(section_of(change.ref) == "subnets" for change in changes):
        return True
    if kind is acl.KIND:
        return _denies_more(after(live, changes), live.items, [Service(protocol, 0, 65535) for protocol in (6, 17)])
    # A route that goes uncovers a shorter one, which may lead to the internet gateway.
    gateway = any(target.startswith("igw-") for target in within(after(live, changes), "routes").values())
    return kind is route_table.KIND and bool(changes) and gateway


def lifts_deny(live: Live, change: Change) -> bool:
    """Whether putting the entry back would let through what an entry that the baseline lacks denies."""
    if kind_of(live.resource) is not acl.KIND:
        return False
    added = (ref for ref, value in live.items.items() if live.baseline.get(ref) != value)
    entries = (Change(ref, live.items[ref], None) for ref in added if section_of(ref) == section_of(change.ref))
    return any(acl.lifted(entry, live.items, after(live, [change])) for entry in entries)


def _loses_rules(items: Items, target: Items, direction: str) -> bool:
    have, want = within(items, direction).keys(), within(target, direction).keys()
    needed = _to(OUTBOUND if direction == "egress" else REQUESTS)
    carrying = [rule for rule in map(Reach.parse, have - want) if any(rule.extent.meets(box) for box in needed)]
    if not carrying:
        return False
    kept, references = list(map(Reach.parse, want)), [rule for rule in carrying if not rule.is_cidr]
    # `would_cut` lets 0.0.0.0/0 stand in for a group or a list. In an IPv6 cluster, only ::/0 does.
    as_ipv6 = [
        rule._replace(peer=INTERNET[0]) if rule.peer == INTERNET[1] else rule
        for rule in kept
        if rule.peer != INTERNET[0]
    ]
    return would_cut(carrying, carrying, kept) or would_cut(references, references, as_ipv6)


def _denies_more(items: Items, target: Items, services: list[Service]) -> bool:
    return any(
        split(acl.actions(target, way), split(acl.actions(items, way), _to(services))[0])[1] for way in DIRECTIONS
    )


def _to(services: list[Service]) -> Traffic:
    return [EVERYTHING._replace(first_service=service.span[0], last_service=service.span[1]) for service in services]


def _may_narrow(change: Change) -> bool:
    """Nodes use the public endpoint while the VPC's DNS is off, so its CIDRs can matter beside a private one.

    Any other change moves an end of a path, or changes what a name or a prefix list stands for. Even an addition can
    send traffic where it is dropped. No required path leads through a load balancer.
    """
    if change.ref in (NODES, PODS, PUBLIC_CIDRS):
        return bool(set((change.before or "").split()) - set((change.after or "").split()))
    return section_of(change.ref) != SECURITY_GROUPS.name
