"""One packet at a time through a VPC, as the VPC and EKS guides describe them. It shares nothing with the engine.

Each host stands for its subnet, so stories use no CIDR that splits a subnet. The ports and internet addresses
below fall on both sides of every boundary that stories do use.
"""

from collections import defaultdict
from enum import Enum
from functools import cache, lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_network
from itertools import cycle, islice, product
from typing import NamedTuple

from tests.simulation.state import DISCOVERY, Route

CLIENT_PORTS = (32768, 60999)  # The ends of Linux's ephemeral range.
NAT_PORTS = (1024, 40000, 65535)  # A NAT gateway picks its own, from a wider one.
AWS_ADDRESSES = (int(IPv4Address("52.46.128.10")), int(IPv4Address("209.54.176.10")))  # One in each /1.
WAYS_OUT = list(product(AWS_ADDRESSES, NAT_PORTS))
POD_PORTS = (1024, 40000)  # The CNI sends a pod's traffic out of the VPC from the node's address, and any high port.
S3_ADDRESS = int(IPv4Address("52.216.0.10"))
# Where a company's proxy or central endpoint may be.
PROXIES = list(product((int(IPv4Address(a)) for a in ("10.200.0.10", "172.16.0.10")), (443, 3128)))
IPV6 = 1 << 32  # IPv6 addresses are numbered on from IPv4's.
IPV6_HOST = IPV6 + int(IPv6Address("2a00:1450::10"))
NODE_ADDRESS = "54.214.0.10"  # For a node that is yet to be launched, and given a public one.
OR_BY_PROXY = ", directly or by a proxy"
AWS, API = "AWS's APIs and registries", "the cluster's API"

NETWORK = ("ingress/", "egress/", "routes/", "subnets/", "settings/endpoint_", "settings/public_", f"tags/{DISCOVERY}")
PLACES = (
    *("fact/cidr", "fact/main", "fact/nat", "fact/instance", "fact/control_plane", "fact/launches", "fact/public"),
    *("fact/dns", "fact/endpoint", "fact/ipv6", "fact/auto_mode", "fact/fargate", "fact/own_group", "fact/calls"),
)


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
        return str(IPv4Address(self.address) if self.address < IPV6 else IPv6Address(self.address - IPV6))


class Flow(NamedTuple):
    """One required path between two ends. Its packets differ in their ports, and in the addresses that serve it."""

    path: str
    source: Host
    destination: Host | str

    def __str__(self):
        return f"{self.path} from {self.source} to {self.destination}"


@cache
def span(cidr):
    network = ip_network(cidr)
    start = IPV6 if network.version == 6 else 0
    return start + int(network.network_address), start + int(network.broadcast_address)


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
            if section == "subnets" and resource.startswith(("acl-", "rtb-")):
                (self.acl_of if resource.startswith("acl-") else self.table_of)[key] = resource
            elif section == "routes":
                self.routes[resource].append((key, value))
            elif section not in ("ingress", "egress"):
                self.named[name][resource] = value
            elif resource.startswith("acl-"):
                self.entries[resource, section].append((int(key), value))
            else:
                self.rules[resource, section].append(value)
        for name, endpoint in self.named["fact/endpoint"].items():
            for table, cidr in product(endpoint.tables, endpoint.cidrs):
                self.routes[table].append((cidr, Route(name)))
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

    def outward(self, source, address, client_port, nat_port, accepted=None, port=443):
        """TCP to an address outside the VPC, which may accept only some CIDRs."""
        if not (
            self.group_allows(source.groups, "egress", Host(address), "tcp", port)
            and self._crosses(source.subnet, "egress", address, "tcp", port, client_port)
        ):
            return Fate.DROPPED
        hop, public = self._way(source.subnet, address), source.public
        if address >= IPV6 and hop.startswith(("igw-", "eigw-")):  # Every IPv6 address of a VPC is public.
            return Fate.DELIVERED
        if nat := self.named["fact/nat"].get(hop):
            # The NAT gateway's subnet sees the connection twice: with the node's address and port, then its own.
            if not (
                self._crosses(nat.subnet, "ingress", source.address, "tcp", port, client_port)
                and self._crosses(nat.subnet, "egress", address, "tcp", port, nat_port)
            ):
                return Fate.DROPPED
            hop, public = self._way(nat.subnet, address), _number(nat.public_address)
        if hop.startswith("tgw-"):
            return Fate.GATEWAY
        if hop.startswith("vpce-"):
            return Fate.DELIVERED
        if not hop.startswith("igw-") or not public or any(address == proxy for proxy, _ in PROXIES):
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

    def _host(self, subnet, offset, groups, public=None, ipv6=False):
        cidr = self.named["fact/cidr6" if ipv6 else "fact/cidr"][subnet]
        return Host(span(cidr)[0] + offset, subnet, groups, _number(public))

    def _in_cluster(self, places, offset=10):
        """Nodes, pods and the control plane talk to each other in the cluster's own address family."""
        ipv6 = any(self.named["fact/ipv6"].values())
        return [self._host(subnet, offset, *rest, ipv6=ipv6) for subnet, *rest in dict.fromkeys(places)]

    def _launched(self, subnet, groups):
        return subnet, groups, NODE_ADDRESS if subnet in self.named["fact/public"] else None

    def _running(self, auto_mode):
        return [i for i in self.named["fact/instance"].values() if i.node and i.auto_mode == auto_mode]

    def public_hosts(self):
        instances = self.named["fact/instance"].values()
        return [self._host(i.subnet, 10, i.groups, i.public_address) for i in instances if i.public_address]

    def _ec2_nodes(self):
        """Those that run, those that a nodegroup would launch, and in other subnets those that Karpenter would."""
        places = [(i.subnet, i.groups, i.public_address and NODE_ADDRESS) for i in self._running(auto_mode=False)]
        places += [self._launched(s, p.groups) for p in self.named["fact/launches"].values() for s in p.subnets]
        ((arn, _),) = self.named["fact/control_plane"].items()
        tagged = [r for r, cluster in self.named[f"tags/{DISCOVERY}"].items() if cluster == arn.rpartition("/")[2]]
        if groups := tuple(resource for resource in tagged if resource.startswith("sg-")):
            taken = {place[0] for place in places} | {i.subnet for i in self._running(auto_mode=True)}
            places += [self._launched(s, groups) for s in tagged if s.startswith("subnet-") and s not in taken]
        return places

    def _fargate(self, namespace=None):
        """A pod there is a node of its own, with the cluster's group and no public address."""
        profiles = (p for p in self.named["fact/fargate"].values() if namespace in (None, *p.namespaces))
        return [(subnet, (*self.named["fact/own_group"].values(),), None) for p in profiles for subnet in p.subnets]

    def _cast(self):
        """The places of each kind of host."""
        ec2, fargate = self._ec2_nodes(), self._fargate()
        auto = [(i.subnet, i.groups, i.public_address) for i in self._running(auto_mode=True)]
        idle = [self._launched(s, p.groups) for p in self.named["fact/auto_mode"].values() for s in p.subnets]
        pods = [place for i in self._running(auto_mode=False) for place in i.pods]
        branches = [place for i in self._running(auto_mode=False) for place in i.branches]
        return {
            "ec2": ec2 + (auto or idle),
            "fargate": fargate,
            "pods": pods,
            "branches": branches,
            "asking": ec2 + fargate + pods + branches,  # An Auto Mode node answers its own pods' DNS queries.
            "answering": ec2 + auto + self._fargate("kube-system") + pods,
        }

    def _servers(self):
        (placement,) = self.named["fact/control_plane"].values()
        return self._in_cluster(((subnet, placement.groups) for subnet in placement.subnets), 200)

    def _inner(self, path, sources, destinations, protocol, port):
        return {
            Flow(path, *pair): tuple(self.inside(*pair, protocol, port, client) for client in CLIENT_PORTS)
            for pair in product(sources, destinations)
        }

    def flows(self):
        """The fate of each packet of each required path."""
        cast, servers = self._cast(), self._servers()
        places = cast["ec2"] + cast["fargate"]
        nodes, pods, asking, answering = map(
            self._in_cluster, (places, cast["pods"], cast["asking"], cast["answering"])
        )
        found = (
            self._inner("DNS over UDP", asking, answering, "udp", 53)
            | self._inner("DNS over TCP", asking, answering, "tcp", 53)
            | self._inner("the kubelet", servers, nodes, "tcp", 10250)
            | self._inner("a webhook", servers, nodes + pods, "tcp", 443)
            # The `kubernetes` Service has the addresses of the control plane's interfaces, whichever endpoints are on.
            | self._inner("the API's Service", nodes + pods, servers, "tcp", 443)
        )
        for place in dict.fromkeys(places):
            found |= self._to_aws(self._host(place[0], 10, *place[1:]), place in cast["ec2"])
            found |= self._to_api(place, servers)
        return found

    def optional_flows(self, webhook_ports):
        """The same for the paths that only some clusters use."""
        cast, servers, found = self._cast(), self._servers(), {}
        hosts = self._in_cluster(cast["ec2"] + cast["fargate"] + cast["pods"])
        for port in webhook_ports:
            found |= self._inner(f"port {port}", servers, hosts, "tcp", port)
        for host in (host for host in hosts if host.address >= IPV6):
            found[Flow("IPv6", host, "the internet")] = tuple(self.outward(host, IPV6_HOST, p, p) for p in CLIENT_PORTS)
        return found

    def _resolves(self, *attributes):
        return all(on for attribute in attributes for on in self.named[f"fact/dns_{attribute}"].values())

    def _to_aws(self, node, on_ec2):
        """A service's name leads to its interface endpoint, if that has private DNS. Otherwise it is a public one.

        `fact/calls` has the further services that the pods are known to call.
        """
        endpoints = self.named["fact/endpoint"].values()
        private = {e.service: e for e in endpoints if e.private_dns and self._resolves("support", "hostnames")}
        services = {"ecr.api", "ecr.dkr", "s3", *(["ec2"] if on_ec2 else []), *private.keys() & {"sts"}}
        services.update(*self.named["fact/calls"].values())
        found = {}
        for endpoint in (private[service] for service in sorted(services & private.keys())):
            hosts = [self._host(subnet, 100, endpoint.groups) for subnet in endpoint.subnets]
            found |= self._inner("a VPC endpoint", [node], hosts, "tcp", 443)
        gateway = {e.service for e in endpoints if e.cidrs}
        ways = {AWS: WAYS_OUT} if services - private.keys() - gateway else {}
        ways |= {"S3": [(S3_ADDRESS, port) for port in NAT_PORTS]} if "s3" in gateway - private.keys() else {}
        for name, its in ways.items():
            found |= self._out(Flow("HTTPS", node, name), its, CLIENT_PORTS)
            found |= self._out(Flow("pods' HTTPS", node, name), its, POD_PORTS) if on_ec2 else {}
        return found

    def _out(self, flow, ways, client_ports, accepted=None):
        """With a second flow, which is dropped only if no proxy could stand in for the first either."""
        node, probes = flow.source, list(product(PROXIES, client_ports))
        direct = tuple(self.outward(node, to, client, nat, accepted) for to, nat in ways for client in client_ports)
        direct = direct if self._resolves("support") else (Fate.DROPPED,) * len(direct)
        other = (Fate.GATEWAY,) * len(probes)
        if set(direct) == {Fate.DROPPED}:
            other = tuple(self.outward(node, to, client, 40000, port=port) for (to, port), client in probes)
        return {flow: direct, flow._replace(path=f"{flow.path}{OR_BY_PROXY}"): other}

    def _to_api(self, place, servers):
        """With private access on, the endpoint's name resolves to the control plane's interfaces inside the VPC.

        That takes both of the VPC's DNS attributes, unless there is no public endpoint. Both endpoints give the same
        number of packets, so that a switch between them compares one for one.
        """
        (cluster,), (node,) = self.named["fact/control_plane"], self._in_cluster([place])
        flow = Flow("HTTPS", self._host(place[0], 10, *place[1:]), API)
        private, public = (self.named[f"settings/endpoint_{which}_access"][cluster] for which in ("private", "public"))
        if not (private and self._resolves("support") and (self._resolves("hostnames") or not public)):
            return self._out(flow, WAYS_OUT, CLIENT_PORTS, self.named["settings/public_access_cidrs"][cluster])
        each = [[self.inside(node, server, "tcp", 443, client) for client in CLIENT_PORTS] for server in servers]
        return {flow: tuple(fate for packets in islice(cycle(each), len(WAYS_OUT)) for fate in packets)}


def _on_the_wire(state):
    return frozenset(pair for pair in state.items() if pair[0].name.startswith(NETWORK + PLACES))


def network(state):
    return Network(_on_the_wire(state))


def fates(state):
    return _fates(_on_the_wire(state))


@lru_cache(maxsize=512)
def _fates(items):
    return Network(items).flows()
