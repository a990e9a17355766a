"""The evaluator against an oracle that walks single packets, and shares none of its code."""

from collections import Counter
from functools import cache
from ipaddress import ip_address, ip_network
from itertools import product
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from undrift.impact.evaluate import Flow, evaluate
from undrift.impact.filters import Filters
from undrift.impact.network import End, Nat, Network, Place
from undrift.model.packets import Service, addresses

# Rules are drawn from few edges, so that one address or port stands for each stretch between two of them.
WORLDS = {
    4: {
        "any": "0.0.0.0/0",
        "vpc": "10.0.0.0/16",
        "subnets": {"a": "10.0.1.0/24", "b": "10.0.2.0/24", "n": "10.0.3.0/24"},
        "others": ["10.0.1.128/25", "10.0.2.0/25", "10.0.0.0/8", "52.0.0.0/8", "10.48.0.0/24", "10.0.1.2/32"],
        "hosts": {
            "a": ["10.0.1.9", "10.0.1.200"],
            "b": ["10.0.2.9", "10.0.2.200"],
            "internet": ["52.1.1.1", "8.8.8.8"],
            "remote": ["10.48.0.9", "10.48.1.9"],
        },
        "remote": "10.48.0.0/23",
    },
    6: {
        "any": "::/0",
        "vpc": "2600:1::/56",
        "subnets": {"a": "2600:1:0:1::/64", "b": "2600:1:0:2::/64", "n": "2600:1:0:3::/64"},
        "others": ["2600:1:0:1:8000::/65", "2600:1:0:2::/65", "2a00::/12", "fd00::/64", "0.0.0.0/0"],
        "hosts": {
            "a": ["2600:1:0:1::9", "2600:1:0:1:8000::9"],
            "b": ["2600:1:0:2::9", "2600:1:0:2:8000::9"],
            "internet": ["2a00::1", "2400::1"],
            "remote": ["fd00::9", "fd00:0:0:1::9"],
        },
        "remote": "fd00::/63",
    },
}
RANGES = [(53, 53), (443, 443), (0, 65535), (1024, 65535), (32768, 65535), (0, 40000), (40001, 65535), (3389, 3389)]
CLIENT_PORTS = [32768, 60999]
NAT_PORTS = [1024, 3389, 32768, 65535]
WORKS, DROPPED, OUT_OF_SIGHT = "works", "dropped", "out of sight"


@cache
def inside(address, cidr):
    return ip_address(address) in ip_network(cidr)


class World:
    def __init__(self, random, version):
        self.version, self.random = version, random
        vars(self).update(WORLDS[version])
        cidrs = [self.any, self.any, self.vpc, *self.subnets.values(), *self.others]
        self.lists = {"pl-1": random.sample(cidrs[2:], 2)}
        self.acls, self.groups = {}, {}
        for direction in ("ingress", "egress"):
            for subnet in self.subnets:
                numbers = random.sample(range(1, 200), random.choice([0, 0, 1, 2, 4]))
                entries = [(n, random.random() < 0.7, *self._service(), random.choice(cidrs)) for n in numbers]
                last = [(200, True, "all", 0, 65535, self.any)] * (random.random() < 0.9)
                self.acls[subnet, direction] = sorted(entries + last)
            for group in ("sg-1", "sg-2", "sg-3"):
                peers = [*cidrs, "sg-1", "sg-2", "sg-3", "pl-1"]
                rules = [(*self._service(), random.choice(peers)) for _ in range(random.randrange(4))]
                self.groups[group, direction] = rules + [("all", 0, 65535, self.any)] * (random.random() < 0.6)
        ways = ["igw-1", "tgw-1", "igw-1 (blackhole)", *["nat-1" if version == 4 else "eigw-1"] * 3]
        self.routes = {}
        for subnet in self.subnets:
            choices = ["igw-1"] * 4 + ways[1:3] if subnet == "n" else ways
            outside = [
                c for c in (self.any, self.remote, self.others[-3]) if random.random() < (0.9 if "/0" in c else 0.3)
            ]
            self.routes[subnet] = {cidr: random.choice(choices) for cidr in outside}
            if random.random() < 0.1:
                self.routes[subnet][self.subnets[random.choice("ab")]] = random.choice(["eni-1", "eni-1 (blackhole)"])

    def _service(self):
        protocol = self.random.choice(["all", "tcp", "udp"])
        return protocol, *((0, 65535) if protocol == "all" else self.random.choice(RANGES))

    def acl(self, subnet, direction, peer, protocol, port):
        for _, allows, its_protocol, low, high, cidr in self.acls[subnet, direction]:
            if its_protocol in ("all", protocol) and low <= port <= high and inside(peer, cidr):
                return allows
        return False

    def admits(self, place, direction, peer, peer_place, protocol, port):
        for group in place.groups:
            for its_protocol, low, high, name in self.groups[group, direction]:
                if its_protocol in ("all", protocol) and low <= port <= high:
                    if name.startswith("sg-"):
                        if peer_place and name in peer_place.groups:
                            return True
                    elif any(inside(peer, cidr) for cidr in self.lists.get(name, [name])):
                        return True
        return False

    def next_hop(self, subnet, address):
        routes = {self.vpc: "local"} | self.routes[subnet]
        matching = sorted((c for c in routes if inside(address, c)), key=lambda c: ip_network(c).prefixlen)
        return routes[matching[-1]] if matching and "blackhole" not in routes[matching[-1]] else "nowhere"

    def walk(self, client, server, source, destination, protocol, port, client_port, nat_port):
        """Each hop of one request and its reply, as whether it passes, or None where it leaves the VPC's sight."""
        here, there = client.place, server.place

        def leaves(subnet, reply_port):
            yield self.acl(subnet, "egress", destination, protocol, port)
            yield self.acl(subnet, "ingress", destination, protocol, reply_port)

        def enters(subnet):
            yield self.acl(subnet, "ingress", source, protocol, port)
            yield self.acl(subnet, "egress", source, protocol, client_port)
            back = self.next_hop(subnet, source)
            yield None if back in ("tgw-1", "eni-1") else back == "local"

        if here:
            yield self.admits(here, "egress", destination, there, protocol, port)
        hop = self.next_hop(here.subnet, destination) if here else "local"
        if here and there and here.subnet == there.subnet:
            hop = "same"
        elif here:
            yield from leaves(here.subnet, client_port)
        if hop == "nat-1":
            yield from enters("n")
            yield from leaves("n", nat_port)
            onward = self.next_hop("n", destination)
            yield None if onward == "tgw-1" else onward == "igw-1" and server.on_internet
        elif hop in ("igw-1", "eigw-1"):
            yield server.on_internet and (self.version == 6 or here.public)
        elif hop in ("local", "same"):
            yield from enters(there.subnet) if hop == "local" else ()
            yield self.admits(there, "ingress", source, here, protocol, port)
        else:
            yield False if hop == "nowhere" else None

    def expected(self, client, server, protocol, port):
        fates = set()
        sources, destinations = self.hosts[client.name], self.hosts[server.name]
        for source, destination, *ports in product(sources, destinations, CLIENT_PORTS, NAT_PORTS):
            hops = list(self.walk(client, server, source, destination, protocol, port, *ports))
            fates.add(DROPPED if False in hops else OUT_OF_SIGHT if None in hops else WORKS)
        return "open" if fates == {WORKS} else "blocked" if fates == {DROPPED} else "unknown"

    def network(self):
        def service(protocol, low, high):
            return "all" if protocol == "all" else f"{protocol}:{low}-{high}"

        items = {f"rtb-{s}": {f"routes/{to}": via for to, via in routes.items()} for s, routes in self.routes.items()}
        for (subnet, direction), entries in self.acls.items():
            items.setdefault(f"acl-{subnet}", {}).update(
                (f"{direction}/{n}", f"{'allow' if allows else 'deny'} {service(*rest)} {cidr}")
                for n, allows, *rest, cidr in reversed(entries)
            )
        for (group, direction), rules in self.groups.items():
            items.setdefault(group, {}).update((f"{direction}/{service(*rest)} {peer}", "") for *rest, peer in rules)
        items |= {name: {f"entries/{cidr}": "" for cidr in cidrs} for name, cidrs in self.lists.items()}
        return Network(
            items,
            {subnet: (cidr,) for subnet, cidr in self.subnets.items()},
            {subnet: f"acl-{subnet}" for subnet in self.subnets},
            {subnet: f"rtb-{subnet}" for subnet in self.subnets},
            implied={f"rtb-{subnet}": {self.vpc: "local"} for subnet in self.subnets},
            nats={"nat-1": Nat("n", ("52.9.9.9",))},
        )


def compare(random, version):
    """Yields the verdict of each flow through one random network."""
    world = World(random, version)
    network, ipv6 = world.network(), version == 6
    one, beside, other = (
        network.end(Place(subnet, tuple(random.sample(["sg-1", "sg-2", "sg-3"], 2)), random.random() < 0.5), ipv6)
        for subnet in "aab"
    )
    internet, remote = network.internet(ipv6)._replace(name="internet"), End("remote", (addresses(world.remote),))
    pairs = [(one, beside), (one, other), (other, one), (one, internet), (one, remote), (remote, other)]
    filters = Filters(network)
    for (client, server), (protocol, port) in product(pairs, [("udp", 53), ("tcp", 443)]):
        answer = evaluate(filters, Flow(client, server, Service.of(protocol, port, port)))
        assert answer.verdict == world.expected(client, server, protocol, port), (client, server, protocol, answer)
        assert bool(answer.reason) == (answer.verdict != "open")
        yield answer.verdict


@settings(max_examples=60)
@given(st.randoms(use_true_random=True), st.sampled_from([4, 6]))
def test_every_verdict_is_what_single_packets_show(random, version):
    assert len(list(compare(random, version))) == 12


@pytest.mark.parametrize("version", [4, 6])
def test_evenly_drawn_networks_agree_too_and_reach_every_verdict(version):
    verdicts = Counter(verdict for seed in range(40) for verdict in compare(Random(seed), version))
    assert min(verdicts[verdict] for verdict in ("open", "blocked", "unknown")) > 20
