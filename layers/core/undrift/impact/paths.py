"""The answer for each leg of a cluster's paths, and the table of them."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from hashlib import blake2b

from msgspec import Struct, msgpack

from undrift.impact.evaluate import CLIENT_PORTS, FEW_PORTS, NAT_PORTS, PARTLY, Answer, Flow, Verdict, evaluate
from undrift.impact.filters import Filters, Unreadable, Used
from undrift.impact.legs import KUBELET, Leg, Needs, Path, interface_endpoint, legs, needs_of, port_of
from undrift.impact.network import (
    GROUPS,
    INTERNET,
    SUBNETS,
    Cluster,
    Network,
    Part,
    boxes,
    is_ipv6,
)
from undrift.impact.unseen import by_proxy, without_dns
from undrift.kinds.ec2.resolution import HOSTNAMES, SUPPORT
from undrift.kinds.eks.cluster import NODES, PODS, PRIVATE, PUBLIC, PUBLIC_CIDRS
from undrift.model.packets import Service, addresses, common, minus, overlap
from undrift.model.resource import section_of

MAX_PLACES = 150  # Of nodes and pods. DNS is evaluated between every two, and an alert waits for that.
MAX_KEPT = 5000  # Answers, of about a kilobyte each.
# With only so many addresses left, such as a partner's, a way to the internet is as good as cut.
FEW_ADDRESSES = 1 << 16
# A write may lose this part of a path's connections: one port or a small public network, but no node of a /24.
NEGLIGIBLE = 0.001
HYBRID = (Path.HYBRID_API, Path.HYBRID_KUBELET, Path.HYBRID_WEBHOOKS)

_KEPT: dict[bytes, Mapping[Leg, Answer]] = {}


class Pair(Struct, frozen=True, order=True):
    source: str
    destination: str
    source_part: Part
    destination_part: Part


class Row(Struct, frozen=True):
    """The legs of one path that have the same answer."""

    path: str
    service: str
    verdict: Verdict
    sources: tuple[str, ...]
    destinations: tuple[str, ...]
    reason: str
    required: bool
    pairs: tuple[Pair, ...] = ()


def table(network: Network, cluster: Cluster) -> list[Row]:
    alike: dict[tuple[Path, Service, Verdict, str], set[Pair]] = defaultdict(set)
    for leg, answer in answers(network, cluster, needs_of(network, cluster, opened=True)).items():
        pair = Pair(leg.client.name, leg.server.name, leg.client.part, leg.server.part)
        alike[leg.path, leg.service, answer.verdict, answer.reason].add(pair)
    if not 0 < len(cluster.places) <= MAX_PLACES:
        too_many = f"nodes and pods have more than {MAX_PLACES} combinations of subnet and security groups"
        why = too_many if cluster.places else "no node, nodegroup, Fargate profile or Karpenter discovery tag was found"
        others = () if _within_limit(cluster).places else (Path.API, Path.KUBELET, Path.WEBHOOKS, Path.AWS)
        for path in (Path.DNS_UDP, Path.DNS_TCP, *others):
            alike[path, path.service, Verdict.UNKNOWN, why] = set()
    rows = []
    for key in sorted(alike, key=lambda key: (list(Path).index(key[0]), key[1])):
        (path, service, verdict, reason), pairs = key, tuple(sorted(alike[key]))
        sources, destinations = tuple(sorted({p.source for p in pairs})), tuple(sorted({p.destination for p in pairs}))
        rows.append(Row(path.title, port_of(service), verdict, sources, destinations, reason, path.required, pairs))
    return rows


def answers(network: Network, cluster: Cluster, needs: Needs | None = None) -> Mapping[Leg, Answer]:
    """`needs` are another network's, if this one is to be compared with it.

    One decision asks about the same network several times, so answers are kept by all that they depend on.
    """
    needs, cluster = needs or needs_of(network, cluster), _within_limit(cluster)
    question = blake2b(msgpack.encode((network, cluster, needs), order="deterministic")).digest()
    if (found := _KEPT.get(question)) is None:
        judge = Judge(network, cluster)
        found = {leg: judge.answer(leg) for leg in legs(network, cluster, needs)}
        if sum(map(len, [found, *_KEPT.values()])) > MAX_KEPT:
            _KEPT.clear()
        _KEPT[question] = found
    return found


def _within_limit(cluster: Cluster) -> Cluster:
    """Pods with groups of their own are left out first."""
    if len(cluster.places) > MAX_PLACES:
        cluster = cluster._replace(branches=(), dns_clients=tuple(sorted({*cluster.dns_clients} - {*cluster.branches})))
    if len(cluster.places) > MAX_PLACES:
        return Cluster(cluster.arn, cluster.own_groups, ipv6=cluster.ipv6, balancers=cluster.balancers)
    return cluster


class Judge:
    """Adds to the network's answer what the cluster's settings, the VPC's DNS and the ways out of sight make of it."""

    def __init__(self, network: Network, cluster: Cluster) -> None:
        self.network, self.cluster, self.filters = network, cluster, Filters(network)
        self.settings = network.items[cluster.arn]
        # Legs that differ only in their use are one flow.
        self._carried, self._by_proxy = cache(self._carry), cache(partial(by_proxy, self.filters))
        self._resting = cache(self._resting_on)

    def answer(self, leg: Leg) -> Answer:
        any_port = leg.path is Path.LISTENERS or (leg.translated and not leg.server.place)
        flow = Flow(leg.client, leg.server, leg.service, NAT_PORTS if any_port else CLIENT_PORTS)
        answer = self._admitted(leg, self._carried(flow))
        if leg.server.on_internet and answer.down and not is_ipv6(leg.server.addresses[0]):
            with suppress(Unreadable):
                answer = self._by_proxy(flow, answer)
        if leg.use == KUBELET or leg.path in (Path.AWS, Path.INTERNET):
            answer = self._resolved(leg, answer)
        rests = self._resting(leg.path, leg.use, Part.CONTROL_PLANE in (leg.client.part, leg.server.part))
        return answer._replace(used=answer.used | rests) if rests else answer

    def _carry(self, flow: Flow) -> Answer:
        if flow.server.name in self.network.endpoints:
            return Answer(Verdict.BLOCKED, f"{flow.server.name} is in no subnet")
        if not (flow.client.addresses and flow.server.addresses):
            end = flow.server if flow.client.addresses else flow.client
            return Answer(Verdict.UNKNOWN, f"the addresses of {end.name} are not known", unread=True, share=1, ports=1)
        answer, (protocol, *ends) = evaluate(self.filters, flow), flow.service
        if answer.verdict is Verdict.BLOCKED and ends[0] != ends[1]:  # One port that is lost fails a whole range.
            edges = (self._carried(flow._replace(service=Service(protocol, port, port))) for port in ends)
            if any(edge.verdict is not Verdict.BLOCKED for edge in edges):
                return Answer(Verdict.UNKNOWN, PARTLY + answer.reason, answer.used)
        if 0 < answer.ports < FEW_PORTS:
            reason = f"for nearly every client port, {answer.reason.removeprefix(PARTLY)}"
            left = answer if answer.ports > NEGLIGIBLE else Answer(Verdict.BLOCKED, used=answer.used)
            return left._replace(verdict=Verdict.BLOCKED, reason=reason)
        return answer._replace(pinhole=flow.server.name == INTERNET and 0 < answer.servers <= FEW_ADDRESSES)

    def _admitted(self, leg: Leg, answer: Answer) -> Answer:
        """The cluster's own settings can refuse what the network lets through."""
        if leg.path in HYBRID:
            remote = leg.server.name if leg.client.place else leg.client.name
            if not any(overlap(remote, cidr) for ref in (NODES, PODS) for cidr in self.settings.get(ref, "").split()):
                return Answer(Verdict.BLOCKED, f"{remote} is not a remote network of the cluster", answer.used)
        elif leg.use == KUBELET and not leg.server.place:
            answer = answer._replace(used=answer.used | self._noted(self.cluster.arn, PUBLIC_CIDRS))
            return self._at_public_endpoint(leg, answer) if answer.sure else answer
        return answer

    def _at_public_endpoint(self, leg: Leg, answer: Answer) -> Answer:
        allowed = boxes(map(addresses, self.settings.get(PUBLIC_CIDRS, "").split()))
        public = leg.client.place and leg.client.place.public  # Without one, nothing gets out by an internet gateway.
        targets = (way.target for way in self.filters.ways(leg.client.name, leg.server.addresses))
        nats = [self.network.nats.get(target) for target in targets if public or not target.startswith("igw-")]
        # A node that has a public address of its own may have any.
        seen = [addresses(f"{address}/32") for nat in nats if nat for address in nat.public_addresses]
        sources = boxes([*seen, *(() if all(nats) else leg.server.addresses)])
        if not minus(sources, allowed):
            return answer
        if all(nats) and not common(sources, allowed):
            return Answer(
                Verdict.BLOCKED, "the public endpoint's CIDRs leave out the NAT gateway's address", answer.used
            )
        # EC2 picks a new node's address from millions, so a short list will do only if it has been made for the nodes.
        known = boxes([*seen, *(addresses(f"{address}/32") for address in self.cluster.public_addresses)])
        few = sum(box.last_address - box.first_address + 1 for box in common(sources, allowed)) <= FEW_ADDRESSES
        if few and answer.sure == answer.share and not common(known, allowed):
            return Answer(Verdict.BLOCKED, "the public endpoint's CIDRs leave out the nodes' addresses", answer.used)
        if answer.verdict is Verdict.BLOCKED:
            return answer._replace(sure=0)
        doubt = "the public endpoint's CIDRs may leave out a node's public address"
        return answer._replace(verdict=Verdict.UNKNOWN, reason=doubt, sure=0)

    def _resolved(self, leg: Leg, answer: Answer) -> Answer:
        """For a leg whose server is found by name."""
        off = self.network.dns_off
        private = (
            self.settings.get(PRIVATE) == "true" if leg.use == KUBELET else interface_endpoint(self.network, leg.use)
        )
        if off and private and answer.reason and not leg.server.place:
            answer = answer._replace(
                reason=f"the VPC's DNS is off, which hides the private endpoint, and {answer.reason}"
            )
        if off == SUPPORT or (off and leg.use == KUBELET):
            return without_dns(self.network, answer)
        if answer.verdict is Verdict.OPEN and SUPPORT not in self.network.items.get(self.network.vpc, {}):
            return answer._replace(verdict=Verdict.UNKNOWN, reason="the VPC's DNS attributes could not be read")
        return answer

    def _resting_on(self, path: Path, use: str, meets_control_plane: bool) -> Used:
        """The items that say where a leg's ends are."""
        arn, network = self.cluster.arn, self.network
        used = self._noted(arn, *(ref for ref in self.settings if section_of(ref) in (GROUPS, SUBNETS)))
        used = used if meets_control_plane else frozenset()
        if path in HYBRID:
            return used | self._noted(arn, NODES, PODS)
        if use == KUBELET:
            used |= self._noted(arn, PRIVATE, *([PUBLIC] if network.dns_off else []))
        if use == KUBELET or path in (Path.AWS, Path.INTERNET):
            used |= self._noted(network.vpc, SUPPORT, HOSTNAMES)
        serving = [name for name, endpoint in network.endpoints.items() if endpoint.service == use]
        for resource in [use] if path is Path.LISTENERS else serving if path is Path.AWS else []:
            used |= self._noted(resource, *network.items[resource])
        return used

    def _noted(self, resource: str, *refs: str) -> Used:
        return frozenset((resource, ref, self.network.items.get(resource, {}).get(ref, "")) for ref in refs)
