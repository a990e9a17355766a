"""What one ACL, one interface's security groups or one route table does to a set of packets."""

from functools import cache, lru_cache
from typing import NamedTuple

from undrift.impact.network import LOCAL, End, Network, boxes, spans_of
from undrift.kinds.ec2.acl import actions
from undrift.kinds.ec2.acl_order import Action
from undrift.kinds.ec2.rules import INTERNET, Reach
from undrift.model.packets import Box, Span, Traffic, addresses, common, minus
from undrift.model.resource import within

# An item that matched some packet: its resource, reference and value.
Used = frozenset[tuple[str, str, str]]
# A group's rule, with the most that it allows. None stands for a prefix list that could not be read.
Allowing = tuple[Reach, Traffic | None]
Numbered = tuple[tuple[int, Action], ...]  # Of one direction of an ACL, by number.


class Sieve(NamedTuple):
    """The packets that are certainly dropped, and why. A doubt says why the others may be, too."""

    lost: Traffic
    why: str = ""
    doubt: str = ""
    used: Used = frozenset()
    share: float = 1  # Below 1, the doubt is only which of them: this part gets through.
    ports: float = 1  # The part of a NAT gateway's own ports to which any reply gets through.


class Way(NamedTuple):
    """The addresses that one route takes. With no route, `target` is empty."""

    addresses: tuple[Span, ...]
    target: str
    route: str  # In words.
    used: Used


class Unreadable(Exception):
    """The answer rests on something that is missing from the network."""


@lru_cache(maxsize=2048)  # Subnets share ACLs, and most writes that are judged change none.
def _through_acl(acl: str, direction: str, entries: Numbered, peers: tuple[Span, ...], services: Span) -> Sieve:
    """The lowest number that matches a packet decides. Each direction is judged alone."""
    rest, lost, denies, used = boxes(peers, services), [], [], set()
    for number, action in entries:
        box = Box.of(action.cidr, action.service)
        if matched := common(rest, [box]):
            rest = minus(rest, [box])
            used.add((acl, f"{direction}/{number}", str(action)))
            if not action.allows:
                lost += matched
                denies.append(f"{direction} entry {number} of {acl} denies")
    why = denies[0] if denies else f"no {direction} entry of {acl} allows"
    return Sieve(lost + rest, why, used=frozenset(used))


class Filters:
    """`acl` and `ways` raise Unreadable."""

    def __init__(self, network: Network) -> None:
        self.network = network
        # A cluster has many pairs of places, and they share a few ACLs, groups and tables.
        self.acl, self.groups, self.ways = cache(self._acl), cache(self._groups), cache(self._ways)
        self._entries, self._rules = cache(self._entries_of), cache(self._rules_of)
        self._matching, self._routes = cache(self._matching_of), cache(self._routes_of)

    def _acl(self, subnet: str, direction: str, peers: tuple[Span, ...], services: Span) -> Sieve:
        acl = self.network.acl_of.get(subnet, "")
        if acl not in self.network.items:
            raise Unreadable(f"the network ACL of {subnet} is not known")
        sieve = _through_acl(acl, direction, self._entries(acl, direction), peers, services)
        return sieve._replace(used=sieve.used | {(acl, f"subnets/{subnet}", "")})

    def _entries_of(self, acl: str, direction: str) -> Numbered:
        return tuple(sorted(actions(self.network.items[acl], direction).items()))

    def _groups(self, groups: tuple[str, ...], direction: str, peer: End, services: Span) -> Sieve:
        """Any rule of any group lets a packet through. A reference matches the interfaces in that group."""
        if not groups:
            return Sieve([])
        rest, used = boxes(peer.addresses, services), set()
        unread = [group for group in groups if group not in self.network.items]
        for group in set(groups) - set(unread):
            for reach, allowed in self._matching(group, direction, peer.addresses, services):
                if allowed is None:
                    unread.append(reach.peer)
                elif not reach.is_group or (peer.place and reach.peer in peer.place.groups):
                    rest = minus(rest, allowed)
                    used.add((group, f"{direction}/{reach}", ""))
        if rest and unread:
            return Sieve([], doubt=f"{min(unread)} could not be read", used=frozenset(used))
        return Sieve(rest, f"no {direction} rule of {' or '.join(groups)} allows", used=frozenset(used))

    def _matching_of(self, group: str, direction: str, peers: tuple[Span, ...], services: Span) -> list[Allowing]:
        wanted = boxes(peers, services)
        return [
            (reach, allowed)
            for reach, allowed in self._rules(group, direction)
            if common(wanted, boxes(peers, reach.service.span) if allowed is None else allowed)
        ]

    def _rules_of(self, group: str, direction: str) -> list[Allowing]:
        def allowed(reach: Reach) -> Traffic | None:
            cidrs = INTERNET if reach.is_group else self.network.cidrs_in(reach.peer)
            return None if cidrs is None else boxes(map(addresses, cidrs), reach.service.span)

        return [(reach, allowed(reach)) for reach in map(Reach.parse, within(self.network.items[group], direction))]

    def _ways(self, subnet: str, peers: tuple[Span, ...], table: str = "") -> list[Way]:
        """Splits the addresses by the route that they take."""
        table = table or self.network.table_of.get(subnet, "")
        if table not in self.network.items:
            raise Unreadable(f"the route table of {subnet or 'the NAT gateway'} is not known")
        rest, association = boxes(peers), (table, f"subnets/{subnet}", "")
        taken: dict[tuple[str, str], Traffic] = {}
        for box, destination, target in self._routes(table):
            if matched := common(rest, [box]):
                rest = minus(rest, [box])
                taken.setdefault((destination, target), []).extend(matched)
        ways = [
            Way(spans_of(part), to, f"route {key} of {table}", frozenset({association, (table, f"routes/{key}", to)}))
            for (key, to), part in taken.items()
        ]
        return ways + ([Way(spans_of(rest), "", table, frozenset({association}))] if rest else [])

    def _routes_of(self, table: str) -> list[tuple[Box, str, str]]:
        """The longest prefix wins; among equals a CIDR beats a prefix list, and that a propagated route."""
        static = self.network.implied.get(table, {}) | within(self.network.items[table], "routes")
        local = boxes(addresses(cidr) for cidr, target in static.items() if target == LOCAL)
        ranked = []
        for propagated, routes in enumerate((static, self.network.propagated.get(table, {}))):
            for destination, target in routes.items():
                if (cidrs := self.network.cidrs_in(destination)) is None:
                    raise Unreadable(f"{destination}, a destination in {table}, could not be read")
                for box in boxes(map(addresses, cidrs)):
                    rank = (box.last_address - box.first_address, propagated, destination.startswith("pl-"))
                    # A local route beats a propagated one of any length.
                    ranked += [(rank, part, destination, target) for part in minus([box], local * propagated)]
        return [route[1:] for route in sorted(ranked)]
