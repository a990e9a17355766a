"""Whether one end can open a connection to another.

A connection is a client address, a client port and a server address. The answer is open if every
connection works, and blocked if none can. Anything between the two is unknown.
"""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from math import nextafter, prod
from typing import NamedTuple

from undrift.impact.filters import Filters, Sieve, Unreadable, Used, Way
from undrift.impact.network import GATEWAY_ENDPOINT, LOCAL, End, Nat, boxes, is_ipv6, spans_of
from undrift.kinds.ec2.route_table import is_blackhole
from undrift.model.packets import Box, Service, Span, Traffic, common, minus

CLIENT_PORTS = (32768, 60999)  # Linux's default range.
NAT_PORTS = (1024, 65535)  # A NAT gateway's, and those to which the VPC CNI translates what pods send out of the VPC.
# A client cannot choose its port, so with less than this part of them left, its connections fail as a rule.
FEW_PORTS = 0.1
PARTLY = "for some addresses or ports only, "


class Verdict(StrEnum):
    OPEN = "open"
    BLOCKED = "blocked"
    UNKNOWN = "unknown"


class Answer(NamedTuple):
    verdict: Verdict
    reason: str = ""
    used: Used = frozenset()
    unread: bool = False  # It is unknown because part of the network is, not because of what is in it.
    servers: int = 0  # How many of the server's addresses may be reachable.
    share: float = 0  # The part of all connections that may work,
    sure: float = 0  # and the part that is seen to.
    ports: float = 0  # The part of the client's ports from which any connection may work.
    detour: float = 0  # Of a leg that is down: how much is left of the ways round it that undrift cannot see.
    pinhole: bool = False  # It is a way to the internet that has only a few addresses left, such as a partner's.

    @property
    def down(self) -> bool:
        """Whether it fails as far as undrift can see. It may still be unknown, for the sake of a way round."""
        return self.verdict is Verdict.BLOCKED or self.pinhole or self.detour > 0


class Flow(NamedTuple):
    client: End
    server: End
    service: Service
    client_ports: Span = CLIENT_PORTS

    def ports(self, span: Span | None = None) -> Span:
        return Service(self.service.protocol, *(span or self.client_ports)).span


CLIENT, SERVER = 0, 1
# A sieve, with the end whose addresses it looks at. What it loses is those addresses by client ports.
Check = tuple[int, Sieve]


def evaluate(filters: Filters, flow: Flow) -> Answer:
    client, server = flow[:2]
    try:
        if not client.place:
            return _conclude(flow, _arriving(filters, flow))
        if server.place and server.place.subnet == client.place.subnet:  # ACLs and routes apply between subnets.
            return _conclude(flow, [_group(filters, flow, CLIENT), _group(filters, flow, SERVER)])
        answers, weights = [], []
        for way in filters.ways(client.place.subnet, server.addresses):
            part = flow._replace(server=server._replace(addresses=way.addresses))
            answers.append(_conclude(part, _leaving(filters, part, way)))
            weights.append(_count(boxes(way.addresses)))
    except Unreadable as gap:
        return Answer(Verdict.UNKNOWN, str(gap), unread=True, share=1, ports=1)
    used = frozenset[tuple[str, str, str]]().union(*(answer.used for answer in answers))
    worst = next((answer for answer in answers if answer.verdict is not Verdict.OPEN), answers[0])
    if worst.verdict is Verdict.BLOCKED and any(answer.verdict is not Verdict.BLOCKED for answer in answers):
        worst = Answer(Verdict.UNKNOWN, _partly(worst.reason))
    weighed = [(answer, weight / sum(weights)) for answer, weight in zip(answers, weights, strict=True)]
    share, sure = sum(a.share * part for a, part in weighed), sum(a.sure * part for a, part in weighed)
    servers, ports = sum(answer.servers for answer in answers), max(answer.ports for answer in answers)
    return worst._replace(used=used, servers=servers, share=share, sure=sure, ports=ports)


def _partly(reason: str) -> str:
    return PARTLY + reason


def _conclude(flow: Flow, all_checks: Iterable[Check]) -> Answer:
    checks = list(all_checks)
    used = frozenset(item for _, sieve in checks for item in sieve.used)
    whole = [boxes(end.addresses, flow.ports()) for end in (flow.client, flow.server)]
    left = list(whole)
    losses = [(side, sieve) for side, sieve in checks if sieve.lost]
    for side, sieve in losses:
        left[side] = minus(left[side], sieve.lost)
        if not any(a[2] <= b[3] and b[2] <= a[3] for a in left[CLIENT] for b in left[SERVER]):
            return Answer(Verdict.BLOCKED, sieve.why, used)  # No client port works at both ends.
    doubts = [sieve.doubt for _, sieve in checks if sieve.doubt] + [_partly(s.why) for _, s in losses]
    everyone = boxes(flow.server.addresses)
    unreachable = minus(everyone, boxes(spans_of(left[SERVER]))) if losses else []
    servers = _count(everyone) - _count(unreachable)
    share = prod(sieve.share for _, sieve in checks) * (_connections(*left) / _connections(*whole) if losses else 1)
    sure = 0 if any(sieve.doubt and sieve.share == 1 for _, sieve in checks) else share
    ports = prod(sieve.ports for _, sieve in checks) * (_part_of(flow.ports(), *left) if losses else 1)
    verdict = Verdict.UNKNOWN if doubts else Verdict.OPEN
    if ports < FEW_PORTS:
        _, narrowest = min(checks, key=lambda c: c[1].ports * _part_of(flow.ports(), minus(whole[c[0]], c[1].lost)))
        doubts.insert(0, _partly(narrowest.why))
    return Answer(verdict, next(iter(doubts), ""), used, False, servers, share, sure, ports)


def _part_of(ports: Span, *sides: Traffic) -> float:
    """The part of these ports that some address has on every side."""
    whole = left = boxes([(0, 0)], ports)
    for side in sides:
        left = minus(left, minus(whole, (Box(0, 0, *box[2:]) for box in side)))
    return _connections(whole, left) / _connections(whole, whole)


def _connections(clients: Traffic, servers: Traffic) -> int:
    """Each side is its addresses by client ports, and a connection needs one port that works at both."""
    return sum(
        _count([a]) * _count([b]) * max(0, min(a[3], b[3]) - max(a[2], b[2]) + 1) for a in clients for b in servers
    )


def _count(traffic: Traffic) -> int:
    return sum(box.last_address - box.first_address + 1 for box in traffic)


def _request(sieve: Sieve) -> Sieve:
    """A request that is dropped is dropped from every client port."""
    return sieve._replace(lost=boxes(spans_of(sieve.lost)), why=f"{sieve.why} it") if sieve.lost else sieve


def _reply(sieve: Sieve, ports: Span) -> Sieve:
    return sieve._replace(why=f"{sieve.why} the replies, to ports {ports[0]}-{ports[1]}") if sieve.lost else sieve


def _group(filters: Filters, flow: Flow, side: int) -> Check:
    """Groups are stateful: they see the request, and let its replies through."""
    own, peer = (flow.client, flow.server) if side == CLIENT else (flow.server, flow.client)
    assert own.place
    sieve = filters.groups(own.place.groups, "egress" if side == CLIENT else "ingress", peer, flow.service.span)
    return 1 - side, _request(sieve)


def _out_of(filters: Filters, flow: Flow, subnet: str) -> Iterator[Check]:
    yield SERVER, _request(filters.acl(subnet, "egress", flow.server.addresses, flow.service.span))
    yield SERVER, _reply(filters.acl(subnet, "ingress", flow.server.addresses, flow.ports()), flow.client_ports)


def _into(filters: Filters, flow: Flow, subnet: str) -> Iterator[Check]:
    yield CLIENT, _request(filters.acl(subnet, "ingress", flow.client.addresses, flow.service.span))
    yield CLIENT, _reply(filters.acl(subnet, "egress", flow.client.addresses, flow.ports()), flow.client_ports)
    for way in filters.ways(subnet, flow.client.addresses):
        back = way.target == LOCAL if flow.client.place else flow.client.on_internet and way.target.startswith("igw-")
        yield CLIENT, _route(way, flow.client, arrives=back)


def _arriving(filters: Filters, flow: Flow) -> Iterator[Check]:
    assert flow.server.place
    yield from _into(filters, flow, flow.server.place.subnet)
    yield _group(filters, flow, SERVER)


def _leaving(filters: Filters, flow: Flow, way: Way) -> Iterator[Check]:
    client, server = flow[:2]
    assert client.place
    yield _group(filters, flow, CLIENT)
    yield from _out_of(filters, flow, client.place.subnet)
    ipv6, nat = is_ipv6(way.addresses[0]), filters.network.nats.get(way.target)
    if server.place:
        yield SERVER, _route(way, server, arrives=way.target == LOCAL)
        if way.target == LOCAL:  # An appliance may change the addresses that the far end sees.
            yield from _arriving(filters, flow)
    elif nat and not ipv6:
        yield SERVER, _route(way, server, arrives=True)
        yield from _through_nat(filters, flow, way.target, nat)
    elif way.target.startswith("nat-") and not is_blackhole(way.target):
        yield SERVER, Sieve([], doubt=f"{way.route} leads to {way.target}, which is not evaluated", used=way.used)
    else:
        gateway = way.target.startswith(("igw-", "eigw-")) and server.on_internet and (ipv6 or client.place.public)
        yield SERVER, _route(way, server, arrives=gateway or way.target == GATEWAY_ENDPOINT)


def _through_nat(filters: Filters, flow: Flow, name: str, nat: Nat) -> Iterator[Check]:
    for way in filters.ways(nat.subnet, flow.server.addresses, nat.table):
        gateway = way.target.startswith("igw-") and flow.server.on_internet and bool(nat.public_addresses)
        second, tables = filters.network.nats.get(way.target), filters.network.table_of
        # A gateway whose subnet has the same table would be sent its own packets.
        loops = way.target == name or bool(second and nat.subnet and tables.get(second.subnet) == tables[nat.subnet])
        if way.target.startswith("nat-") and not loops and not is_blackhole(way.target):
            yield SERVER, Sieve([], doubt=f"{way.route} leads to a second NAT gateway", used=way.used)
        else:
            yield SERVER, _route(way, flow.server, arrives=gateway or way.target == GATEWAY_ENDPOINT)
    if not nat.subnet:
        return
    yield from _into(filters, flow, nat.subnet)
    yield SERVER, _request(filters.acl(nat.subnet, "egress", flow.server.addresses, flow.service.span))
    # The gateway picks a port of its own, so an address is lost only if its replies are dropped on every one.
    replies = _reply(filters.acl(nat.subnet, "ingress", flow.server.addresses, flow.ports(NAT_PORTS)), NAT_PORTS)
    heard = boxes(spans_of(minus(boxes(flow.server.addresses, flow.ports(NAT_PORTS)), replies.lost)))
    lost, partly = minus(boxes(flow.server.addresses), heard), common(heard, replies.lost)
    if not partly:
        yield SERVER, replies._replace(lost=lost)
        return
    ports = boxes([(0, 0)], flow.ports(NAT_PORTS))
    share = min(1 - _connections(ports, partly) / _connections(ports, heard), nextafter(1, 0))
    answered = _part_of(flow.ports(NAT_PORTS), minus(boxes(flow.server.addresses, flow.ports(NAT_PORTS)), replies.lost))
    yield SERVER, replies._replace(lost=lost, doubt=_partly(replies.why), share=share, ports=answered)


def _route(way: Way, end: End, arrives: bool) -> Sieve:
    lost: Traffic = boxes(way.addresses)
    if not way.target:
        return Sieve(lost, f"{way.route} has no route to {end.name}", used=way.used)
    if is_blackhole(way.target):
        return Sieve(lost, f"{way.route} is a blackhole", used=way.used)
    if arrives:
        return Sieve([], used=way.used)
    if way.target.startswith("igw-") and end.on_internet:
        return Sieve(lost, f"{way.route} leads to {way.target}, which needs a public address", used=way.used)
    if not end.place and way.target.startswith((LOCAL, GATEWAY_ENDPOINT, "igw-", "eigw-", "nat-")):
        return Sieve(lost, f"{way.route} leads to {way.target}, which does not reach {end.name}", used=way.used)
    return Sieve([], doubt=f"{way.route} leads through {way.target}, which is not evaluated", used=way.used)
