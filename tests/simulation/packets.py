"""One packet at a time through a VPC, as the VPC and EKS guides describe them. It shares nothing with the engine.

Each host stands for its subnet, so stories use no CIDR that splits a subnet. The ports and internet addresses
below fall on both sides of every boundary that stories do use.
"""

from collections import defaultdict
from enum import Enum
from functools import cache, lru_cache
from ipaddress import IPv4Address, IPv4Network
from itertools import cycle, islice, product
from typing import NamedTuple

from tests.simulation.state import DISCOVERY

CLIENT_PORTS = (32768, 60999)  # The ends of Linux's ephemeral range.
NAT_PORTS = (1024, 40000, 65535)  # A NAT gateway picks its own, from a wider one.
AWS_ADDRESSES = (int(IPv4Address("52.46.128.10")), int(IPv4Address("209.54.176.10")))  # One in each /1.
WAYS_OUT = list(product(AWS_ADDRESSES, NAT_PORTS))

NETWORK = ("ingress/", "egress/", "routes/", "subnets/", "settings/endpoint_", "settings/public_", f"tags/{DISCOVERY}")
PLACES = ("fact/cidr", "fact/main", "fact/nat", "fact/instance", "fact/control_plane", "fact/launches")


class Fate(Enum):
    DELIVERED = "delivered"  # And so was its reply.
    GATEWAY = "sent into a transit gateway"
    DROPPED = "dropped"


class Host(NamedTuple):
    """An interface, or with no subnet an address on the internet."""

    address: int
    subnet: str = ""
    groups: tuple = ()
    public: int | None = None

    def __str__(self):
        return str(IPv4Address(self.address))


class Flow(NamedTuple):
    """One required path between two ends. Its packets differ in their ports, and in the addresses that serve it."""

    path: str
    source: Host
    destination: Host | str

    def __str__(self):
        return f"{self.path} from {self.source} to {self.destination}"


@cache
def span(cidr):
    network = IPv4Network(cidr)
    return int(network.network_address), int(network.broadcast_address)


def within(address, cidr):
    first, last = span(cidr)
    return first <= address <= last


def serves(rule, protocol, port):
    return rule.protocol == "all" or (rule.protocol == protocol and rule.low <= port <= rule.high)


def _number(address):
    return address and int(IPv4Address(address))


class Network:
    def __init__(self, items):
        self.rules, self.entries, self.routes = defaultdict(list), defaultdict(list), defaultdict(list)
        self.acl_of, self.table_of, self.named = {}, {}, defaultdict(dict)
        for (resource, name), value in sorted(items, key=lambda pair: pair[0]):
            section, _, key = name.partition("/")
            if section == "subnets":
                (self.acl_of if resource.startswith("acl-") else self.table_of)[key] = resource
            elif section == "routes":
                self.routes[resource].append((key, value))
            elif section not in ("ingress", "egress"):
                self.named[name][resource] = value
            elif resource.startswith("acl-"):
                self.entries[resource, section].append((int(key), value))
            else:
                self.rules[resource, section].append(value)
        for entries in self.entries.values():
            entries.sort()
        for routes in self.routes.values():
            routes.sort(key=lambda route: -int(route[0].partition("/")[2]))

    # One hop

    def group_allows(self, groups, direction, peer, protocol, port):
        """Any rule of any of an interface's groups will do. Groups are stateful, so replies are not asked about."""
        for group in groups:
            for rule in self.rules[group, direction]:
                if serves(rule, protocol, port) and (
                    rule.peer in peer.groups if rule.peer.startswith("sg-") else within(peer.address, rule.peer)
                ):
                    return True
        return False

    def deciding_entry(self, acl, direction, address, protocol, port):
        """The lowest number that matches. None is the final deny."""
        for _, entry in self.entries[acl, direction]:
            if serves(entry, protocol, port) and within(address, entry.cidr):
                return entry
        return None

    def acl_allows(self, acl, direction, address, protocol, port):
        entry = self.deciding_entry(acl, direction, address, protocol, port)
        return entry is not None and entry.action == "allow"

    def route(self, table, address):
        """The longest prefix wins even if it is a blackhole: nothing falls back to a shorter one."""
        return next((route for cidr, route in self.routes[table] if within(address, cidr)), None)

    def _way(self, subnet, address):
        route = self.route(self.table_of.get(subnet) or min(self.named["fact/main"]), address)
        return "" if route is None or route.blackhole else route.target

    def _crosses(self, subnet, direction, peer, protocol, port, reply_port):
        """ACLs are stateless: the reply must get through the other way, to the port that the client chose."""
        acl, back = self.acl_of.get(subnet), "ingress" if direction == "egress" else "egress"
        request = self.acl_allows(acl, direction, peer, protocol, port)
        return request and self.acl_allows(acl, back, peer, protocol, reply_port)

    # One connection

    def inside(self, source, destination, protocol, port, client_port):
        if not (
            self.group_allows(source.groups, "egress", destination, protocol, port)
            and self.group_allows(destination.groups, "ingress", source, protocol, port)
        ):
            return Fate.DROPPED
        if source.subnet == destination.subnet:  # It meets neither an ACL nor a route.
            return Fate.DELIVERED
        delivered = (
            self._crosses(source.subnet, "egress", destination.address, protocol, port, client_port)
            and self._crosses(destination.subnet, "ingress", source.address, protocol, port, client_port)
            and self._way(source.subnet, destination.address) == "local"
            and self._way(destination.subnet, source.address) == "local"
        )
        return Fate.DELIVERED if delivered else Fate.DROPPED

    def outward(self, source, address, client_port, nat_port, accepted=None):
        """TCP 443 to a public address, which may accept only some CIDRs."""
        if not (
            self.group_allows(source.groups, "egress", Host(address), "tcp", 443)
            and self._crosses(source.subnet, "egress", address, "tcp", 443, client_port)
        ):
            return Fate.DROPPED
        hop, public = self._way(source.subnet, address), source.public
        if nat := self.named["fact/nat"].get(hop):
            # The NAT gateway's subnet sees the connection twice: with the node's address and port, then its own.
            if not (
                self._crosses(nat.subnet, "ingress", source.address, "tcp", 443, client_port)
                and self._crosses(nat.subnet, "egress", address, "tcp", 443, nat_port)
            ):
                return Fate.DROPPED
            hop, public = self._way(nat.subnet, address), _number(nat.public_address)
        if hop.startswith("tgw-"):
            return Fate.GATEWAY
        if not hop.startswith("igw-") or not public:
            return Fate.DROPPED
        return Fate.DELIVERED if accepted is None or any(within(public, cidr) for cidr in accepted) else Fate.DROPPED

    def arrives(self, stranger, host, protocol, port):
        """Whether a packet from the internet reaches a host that has a public address."""
        return (
            self._way(host.subnet, stranger).startswith("igw-")
            and self.acl_allows(self.acl_of.get(host.subnet), "ingress", stranger, protocol, port)
            and self.group_allows(host.groups, "ingress", Host(stranger), protocol, port)
        )

    def connects(self, stranger, host, protocol, port):
        replies = (self._crosses(host.subnet, "ingress", stranger, protocol, port, back) for back in CLIENT_PORTS)
        return self.arrives(stranger, host, protocol, port) and all(replies)

    # The cluster

    def _host(self, subnet, offset, groups, public=None):
        return Host(span(self.named["fact/cidr"][subnet])[0] + offset, subnet, groups, _number(public))

    def public_hosts(self):
        instances = self.named["fact/instance"].values()
        return [self._host(i.subnet, 10, i.groups, i.public_address) for i in instances if i.public_address]

    def nodes(self):
        """Those that run, those that a nodegroup would launch, and in other subnets those that Karpenter would."""
        running = (i for i in self.named["fact/instance"].values() if i.node)
        places = [(i.subnet, i.groups, i.public_address) for i in running]
        places += [(subnet, p.groups, None) for p in self.named["fact/launches"].values() for subnet in p.subnets]
        ((arn, _),) = self.named["fact/control_plane"].items()
        tagged = [r for r, cluster in self.named[f"tags/{DISCOVERY}"].items() if cluster == arn.rpartition("/")[2]]
        if groups := tuple(resource for resource in tagged if resource.startswith("sg-")):
            empty = [s for s in tagged if s.startswith("subnet-") and all(s != place[0] for place in places)]
            places += [(subnet, groups, None) for subnet in empty]
        return [self._host(subnet, 10, groups, public) for subnet, groups, public in dict.fromkeys(places)]

    def flows(self):
        """The fate of each packet of each required path."""
        ((cluster, placement),) = self.named["fact/control_plane"].items()
        nodes, servers = self.nodes(), [self._host(subnet, 200, placement.groups) for subnet in placement.subnets]
        inner = [
            ("DNS over UDP", nodes, nodes, "udp", 53),
            ("DNS over TCP", nodes, nodes, "tcp", 53),
            ("the kubelet", servers, nodes, "tcp", 10250),
            ("a webhook", servers, nodes, "tcp", 443),
        ]
        found = {}
        for path, sources, destinations, protocol, port in inner:
            for source, destination in product(sources, destinations):
                packets = (self.inside(source, destination, protocol, port, client) for client in CLIENT_PORTS)
                found[Flow(path, source, destination)] = tuple(packets)
        for node in nodes:
            found[Flow("HTTPS", node, "AWS's APIs and registries")] = self._all_ways_out(node)
            found[Flow("HTTPS", node, "the cluster's API")] = self._to_api(cluster, node, servers)
        return found

    def _all_ways_out(self, node, accepted=None):
        return tuple(self.outward(node, to, client, nat, accepted) for to, nat in WAYS_OUT for client in CLIENT_PORTS)

    def _to_api(self, cluster, node, servers):
        """With private access on, the endpoint's name resolves to the control plane's interfaces inside the VPC.

        Both endpoints give the same number of packets, so that a switch between them compares one for one.
        """
        if not self.named["settings/endpoint_private_access"][cluster]:
            return self._all_ways_out(node, self.named["settings/public_access_cidrs"][cluster])
        each = [[self.inside(node, server, "tcp", 443, client) for client in CLIENT_PORTS] for server in servers]
        return tuple(fate for packets in islice(cycle(each), len(WAYS_OUT)) for fate in packets)


def _on_the_wire(state):
    return frozenset(pair for pair in state.items() if pair[0].name.startswith(NETWORK + PLACES))


def network(state):
    return Network(_on_the_wire(state))


def fates(state):
    return _fates(_on_the_wire(state))


@lru_cache(maxsize=512)
def _fates(items):
    return Network(items).flows()
