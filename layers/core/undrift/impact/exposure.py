"""The ports that a set of changes opens to the internet."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import product

from undrift.impact.evaluate import CLIENT_PORTS
from undrift.impact.filters import Filters, Unreadable
from undrift.impact.network import Network, Place, boxes, internet, is_ipv6, spans_of
from undrift.kinds.ec2.route_table import is_blackhole
from undrift.kinds.ec2.rules import Reach
from undrift.model.finding import Code, Culprit, Finding, FindingKind
from undrift.model.incident import Change
from undrift.model.packets import Box, Service, Traffic, common, minus
from undrift.model.resource import Items, edited, key_of, section_of, within

PORTS = [Service(protocol, 0, 65535).span for protocol in (6, 17)]
# A port is open to the internet when a block of this many public addresses reaches it: a /8, or an IPv6 /16.
WIDE = {False: 1 << 24, True: 1 << 112}
PUBLIC = [box for ipv6 in WIDE for ports in PORTS for box in boxes(internet(ipv6), ports)]
# What is meant to be public. In the form of `_ports`, for both families.
WEB = [Box(0, 1, *Service(6, port, port).span) for port in (80, 443)]


def _ports(traffic: Traffic) -> Traffic:
    """Drops the addresses, and keeps only their family: 0 for IPv4, and 1 for IPv6."""
    families = ((is_ipv6(box[:2]), box) for box in traffic)
    return list({Box(ipv6, ipv6, *box[2:]) for ipv6, box in families if box[1] - box[0] + 1 >= WIDE[ipv6]})


def _by_rules(keys: Iterable[str]) -> Traffic:
    return _ports(common(PUBLIC, [Box.of(rule.peer, rule.service) for rule in map(Reach.parse, keys) if rule.is_cidr]))


def _finding(ports: Traffic, resource: str, changes: Iterable[Change], subnets: Iterable[str] = ()) -> Finding:
    merged: list[list[int]] = []
    for low, high in sorted(box[2:] for box in ports):
        if merged and low <= merged[-1][1] + 1:
            merged[-1][1] = max(merged[-1][1], high)
        else:
            merged.append([low, high])
    services = (Service(low >> 16, low & 0xFFFF, high & 0xFFFF) for low, high in merged)
    names = tuple(f"{service.name.upper()} {service.ports}" for service in services)
    items = tuple(Culprit(resource, change.ref, change.after is None) for change in changes)
    return Finding(FindingKind.EXPOSURE, Code.OPEN_PORTS, items, ports=names, places=tuple(sorted(subnets)))


def admitted(groups: Iterable[Items], ignored: Traffic) -> Traffic:
    """The ports that any of these groups opens to the internet."""
    return minus(_by_rules(key for items in groups for key in within(items, "ingress")), ignored)


def opened_by_rules(group: str, changes: Sequence[Change], items: Items, ignored: Traffic) -> list[Finding]:
    """`items` are the group's other rules, as far as they are known. What they had open already is no news."""
    added = [c for c in changes if section_of(c.ref) == "ingress" and c.before is None and c.after is not None]
    wide = {change: ports for change in added if (ports := minus(_by_rules([key_of(change.ref)]), ignored))}
    if not wide:
        return []
    already = admitted([edited(items, {change.ref: change.before for change in changes})], [])
    new = {change: rest for change, ports in wide.items() if (rest := minus(ports, already))}
    return [_finding([box for rest in new.values() for box in rest], group, new)] if new else []


def opened_by_joining(resource: str, joined: dict[Change, Items], has: Iterable[Items]) -> list[Finding]:
    """Each change puts the resource in a group with these rules. `has` are the groups that it is in already."""
    already = [*WEB, *admitted(has, [])]
    new = {change: ports for change, rules in joined.items() if (ports := admitted([rules], already))}
    return [_finding([box for ports in new.values() for box in ports], resource, new)] if new else []


def _reaching(filters: Filters, subnet: str, client_ports: tuple[int, int]) -> Traffic | None:
    """What a subnet's ACL and routes let in from the internet, and answer at any of these ports. None if unknown."""
    traffic: Traffic = []
    with suppress(Unreadable):
        for ipv6 in {":" in cidr for cidr in filters.network.cidrs[subnet]}:
            ways = filters.ways(subnet, filters.network.internet(ipv6).addresses)
            peers = tuple(span for way in ways if _is_gateway(way.target) for span in way.addresses)
            for ports in PORTS:
                back = Service(ports[0] >> 16, *client_ports).span
                requests, replies = (
                    filters.acl(subnet, "ingress", peers, ports),
                    filters.acl(subnet, "egress", peers, back),
                )
                answered = boxes(spans_of(minus(boxes(peers, back), replies.lost)), ports)
                traffic += minus(answered, requests.lost)
        return traffic
    return None


def _is_gateway(target: str) -> bool:
    return target.startswith("igw-") and not is_blackhole(target)


def opened_subnets(before: Network, after: Network, widened: bool = False) -> dict[str, Traffic]:
    """The ports that newly get as far as each subnet. Whether anything there takes them is up to its groups.

    With `widened`, a port that was open counts too if another wide block now reaches it.
    """
    old, new = Filters(before), Filters(after)
    opened: dict[str, Traffic] = {}
    # A client can pick any port that takes replies. Most do not, so opening their usual range counts too.
    for subnet, client_ports in product(after.cidrs, ((0, 65535), CLIENT_PORTS)):
        was, now = _reaching(old, subnet, client_ports), _reaching(new, subnet, client_ports)
        if was is None or not now:
            continue
        if ports := _ports(minus(now, was)) if widened else minus(_ports(now), _ports(was)):
            opened[subnet] = [*opened.get(subnet, ()), *ports]
    return opened


def opened_by_network(
    opened: dict[str, Traffic],
    interfaces: Iterable[tuple[Place, bool]],
    groups: dict[str, Items],
    resource: str,
    changes: Sequence[Change],
    ignored: Traffic,
) -> list[Finding]:
    """`interfaces` are those with a public address, each with whether it is IPv6."""
    ports, subnets = [], set()
    for place, ipv6 in interfaces:
        admits = admitted((groups.get(group, {}) for group in place.groups), ignored)
        if both := [box for box in common(opened[place.subnet], admits) if box.first_address == ipv6]:
            ports += both
            subnets.add(place.subnet)
    return [_finding(ports, resource, changes, subnets)] if ports else []
