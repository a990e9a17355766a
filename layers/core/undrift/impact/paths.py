"""The connections that an EKS cluster needs, each evaluated between every two places that make it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from enum import Enum
from hashlib import blake2b
from itertools import product
from typing import NamedTuple

from msgspec import Struct, msgpack

from undrift.impact.evaluate import Answer, Flow, Verdict, evaluate
from undrift.impact.filters import Filters
from undrift.impact.network import Cluster, End, Network, Place, boxes, is_ipv6, spans_of
from undrift.kinds.eks.cluster import NODES, PODS, PRIVATE, PUBLIC_CIDRS
from undrift.model.packets import Service, addresses, common, minus, overlap
from undrift.model.resource import Items

# A node cannot join or pull an image without these. It uses the others if the VPC has endpoints for them.
NEEDED_SERVICES = ("ec2", "ecr.api", "ecr.dkr", "s3")
OTHER_SERVICES = ("sts", "eks", "eks-auth")
MAX_PLACES = 150  # Of nodes. DNS is evaluated between every two, and an alert waits for that.
MAX_KEPT = 5000  # Answers, of about a kilobyte each.


class Path(Enum):
    """The worst to lose comes first. One that is not required matters only to clusters that use it."""

    DNS_UDP = "Cluster DNS", "udp:53"
    DNS_TCP = "Cluster DNS", "tcp:53"
    API = "Nodes to the API", "tcp:443"
    KUBELET = "Control plane to kubelets", "tcp:10250"
    WEBHOOKS = "Control plane to webhooks", "tcp:443"
    AWS = "Nodes to AWS APIs and registries", "tcp:443"
    HYBRID_API = "Hybrid networks to the API", "tcp:443"
    HYBRID_KUBELET = "Control plane to hybrid kubelets", "tcp:10250"
    HYBRID_WEBHOOKS = "Control plane to hybrid webhooks", "tcp:443"
    WEBHOOKS_8443 = "Control plane to webhooks", "tcp:8443", False
    WEBHOOKS_9443 = "Control plane to webhooks", "tcp:9443", False
    INTERNET = "Nodes to public registries", "tcp:443", False
    INTERNET_IPV6 = "Pods to the IPv6 internet", "tcp:443", False

    def __init__(self, title: str, service: str, required: bool = True) -> None:
        self.title, self.service, self.required = title, Service.parse(service), required

    @property
    def port(self) -> str:
        return f"{self.service.name.upper()} {self.service.ports}"


class Leg(NamedTuple):
    path: Path
    client: End
    server: End


_KEPT: dict[bytes, Mapping[Leg, Answer]] = {}


class Row(Struct, frozen=True):
    """The legs of one path that have the same answer."""

    path: str
    service: str
    verdict: Verdict
    sources: tuple[str, ...]
    destinations: tuple[str, ...]
    reason: str
    required: bool


def table(network: Network, cluster: Cluster) -> list[Row]:
    alike: dict[tuple[Path, Verdict, str], list[Leg]] = defaultdict(list)
    found = answers(network, cluster)
    for leg, answer in found.items():
        alike[leg.path, answer.verdict, answer.reason].append(leg)
    if not 0 < len(cluster.nodes) <= MAX_PLACES:
        too_many = f"nodes have more than {MAX_PLACES} combinations of subnet and security groups"
        why = too_many if cluster.nodes else "no nodegroup, EC2 node or Karpenter discovery tag was found"
        for path in (Path.DNS_UDP, Path.DNS_TCP, Path.API, Path.KUBELET, Path.WEBHOOKS, Path.AWS):
            alike[path, Verdict.UNKNOWN, why] = []
    rows = []
    for (path, verdict, reason), legs in sorted(alike.items(), key=lambda pair: list(Path).index(pair[0][0])):
        sources, destinations = sorted({leg.client.name for leg in legs}), sorted({leg.server.name for leg in legs})
        rows.append(Row(path.title, path.port, verdict, tuple(sources), tuple(destinations), reason, path.required))
    return rows


def answers(network: Network, cluster: Cluster, wanted: Items | None = None) -> Mapping[Leg, Answer]:
    """`wanted` has the settings whose hybrid networks are asked about, if those are not the network's own.

    One decision asks about the same network several times, so answers are kept by all that they depend on.
    """
    wanted = wanted or network.items[cluster.arn]
    question = blake2b(msgpack.encode((network, cluster, wanted), order="deterministic")).digest()
    if (found := _KEPT.get(question)) is None:
        found = _answers(network, cluster, wanted)
        if sum(map(len, [found, *_KEPT.values()])) > MAX_KEPT:
            _KEPT.clear()
        _KEPT[question] = found
    return found


def _answers(network: Network, cluster: Cluster, wanted: Items) -> Mapping[Leg, Answer]:
    filters = Filters(network)
    if len(cluster.nodes) > MAX_PLACES:
        cluster = cluster._replace(nodes=())
    found = {}
    for leg in dict.fromkeys(_legs(network, cluster, wanted)):
        if leg.client.addresses and leg.server.addresses:
            found[leg] = evaluate(filters, Flow(leg.client, leg.server, leg.path.service))
        else:
            end = leg.server if leg.client.addresses else leg.client
            found[leg] = Answer(Verdict.UNKNOWN, f"the addresses of {end.name} are not known", unread=True, share=1)
    return {leg: _admitted(filters, cluster, leg, answer) for leg, answer in found.items()}


def _legs(network: Network, cluster: Cluster, wanted: Items) -> Iterator[Leg]:
    def ends(places: tuple[Place, ...], ipv6: bool = cluster.ipv6) -> list[End]:
        return [network.end(place, ipv6) for place in places]

    def between(clients: list[End], servers: list[End], *paths: Path) -> Iterator[Leg]:
        return (Leg(*leg) for leg in product(paths, clients, servers))

    nodes, control = ends(cluster.nodes), ends(cluster.control_plane)
    # Nodes of an IPv6 cluster are dual-stack, and reach AWS's own endpoints over IPv4.
    hosts, internet = ends(cluster.nodes, ipv6=False), network.internet(ipv6=False)
    yield from between(nodes, nodes, Path.DNS_UDP, Path.DNS_TCP)  # CoreDNS may run on any node.
    if network.items[cluster.arn].get(PRIVATE) == "true":
        yield from between(nodes, control, Path.API)
    else:
        yield from between(hosts, [internet], Path.API)
    yield from between(control, nodes, Path.KUBELET, Path.WEBHOOKS, Path.WEBHOOKS_8443, Path.WEBHOOKS_9443)

    servers = []
    for service in NEEDED_SERVICES + OTHER_SERVICES:
        if service == "s3" and network.s3_lists:
            servers.append(_s3(network))
        elif service in network.endpoints:
            servers += ends(network.endpoints[service], ipv6=False)
        elif service in NEEDED_SERVICES:
            servers.append(internet)
    yield from between(hosts, servers, Path.AWS)
    yield from between(hosts, [internet] * (internet not in servers), Path.INTERNET)
    yield from between(nodes, [network.internet(ipv6=True)] * cluster.ipv6, Path.INTERNET_IPV6)

    for ref, path in ((NODES, Path.HYBRID_KUBELET), (PODS, Path.HYBRID_WEBHOOKS)):
        remote = [End(cidr, (addresses(cidr),)) for cidr in wanted.get(ref, "").split()]
        yield from between(remote, control, Path.HYBRID_API)
        yield from between(control, remote, path)


def _s3(network: Network) -> End:
    spans = (addresses(cidr) for name in network.s3_lists for cidr in network.prefix_lists.get(name, ()))
    return End("S3", spans_of(boxes(span for span in spans if not is_ipv6(span))), on_internet=True)


def _admitted(filters: Filters, cluster: Cluster, leg: Leg, answer: Answer) -> Answer:
    """The cluster's own settings can refuse what the network lets through."""
    settings = filters.network.items[cluster.arn]

    def noting(*refs: str) -> Answer:
        return answer._replace(used=answer.used | {(cluster.arn, ref, settings.get(ref, "")) for ref in refs})

    if leg.path in (Path.HYBRID_API, Path.HYBRID_KUBELET, Path.HYBRID_WEBHOOKS):
        remote = leg.server.name if leg.client.place else leg.client.name
        answer = noting(NODES, PODS)
        if not any(overlap(remote, cidr) for ref in (NODES, PODS) for cidr in settings.get(ref, "").split()):
            return Answer(Verdict.BLOCKED, f"{remote} is not a remote network of the cluster", answer.used)
    elif leg.path is Path.API:
        answer = noting(PRIVATE) if leg.server.place else noting(PRIVATE, PUBLIC_CIDRS)
        if not leg.server.place and answer.sure:
            return _at_public_endpoint(filters, settings, leg, answer)
    return answer


def _at_public_endpoint(filters: Filters, settings: Items, leg: Leg, answer: Answer) -> Answer:
    allowed = boxes(map(addresses, settings.get(PUBLIC_CIDRS, "").split()))
    public = leg.client.place and leg.client.place.public  # Without one, nothing gets out by an internet gateway.
    targets = (way.target for way in filters.ways(leg.client.name, leg.server.addresses))
    nats = [filters.network.nats.get(target) for target in targets if public or not target.startswith("igw-")]
    # A node that has a public address of its own may have any.
    seen = [addresses(f"{address}/32") for nat in nats if nat for address in nat.public_addresses]
    sources = boxes([*seen, *(() if all(nats) else leg.server.addresses)])
    if not minus(sources, allowed):
        return answer
    if all(nats) and not common(sources, allowed):
        return Answer(Verdict.BLOCKED, "the public endpoint's CIDRs leave out the NAT gateway's address", answer.used)
    doubt = "the public endpoint's CIDRs may leave out a node's public address"
    return Answer(Verdict.UNKNOWN, doubt, answer.used, share=answer.share)
