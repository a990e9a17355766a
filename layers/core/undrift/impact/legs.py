"""The connections that an EKS cluster needs, between every two places that make them."""

from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import product
from typing import NamedTuple

from undrift.impact.network import (
    GROUPS,
    SUBNETS,
    Cluster,
    End,
    Endpoint,
    Network,
    Part,
    Place,
    boxes,
    is_ipv6,
    spans_of,
)
from undrift.kinds.ec2.endpoint import PRIVATE_DNS
from undrift.kinds.ec2.rules import Reach
from undrift.kinds.eks.cluster import NODES, PODS, PRIVATE, PUBLIC
from undrift.kinds.elb.load_balancer import SECURITY_GROUPS
from undrift.model.packets import Service, addresses

# A node cannot join or pull an image without these. It uses the others if the VPC has endpoints for them.
NEEDED_SERVICES = ("ec2", "ecr.api", "ecr.dkr", "s3")
OTHER_SERVICES = ("sts", "eks", "eks-auth")
NODES_ONLY = ("ec2", "eks", "eks-auth")  # Fargate runs no CNI, bootstrap script or pod identity agent.
KUBELET = "kubelet"  # It finds the API by name. Pods use the `kubernetes` Service, which has the interfaces' addresses.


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
    OPENED = "Control plane to webhooks", "all", False  # Each leg has the ports of a rule.
    BRANCH_API = "Pods with their own groups to the API", "tcp:443", False
    INTERNET = "Nodes to public registries", "tcp:443", False
    INTERNET_IPV6 = "Pods to the IPv6 internet", "tcp:443", False
    LISTENERS = "Clients to load balancers", "all", False  # Each leg has a listener's port.

    def __init__(self, title: str, service: str, required: bool = True) -> None:
        self.title, self.service, self.required = title, Service.parse(service), required


FROM_CONTROL_PLANE = (Path.KUBELET, Path.WEBHOOKS, Path.WEBHOOKS_8443, Path.WEBHOOKS_9443)


class Leg(NamedTuple):
    path: Path
    service: Service
    client: End
    server: End
    use: str = ""  # What it is for, where a path has several uses: `KUBELET`, an AWS service or a load balancer.
    translated: bool = False  # A pod makes it, so if it leaves the VPC, it has the node's address and any high port.

    @property
    def title(self) -> str:
        return self.path.title

    @property
    def port(self) -> str:
        return port_of(self.service)


def port_of(service: Service) -> str:
    return f"{service.name.upper()} {service.ports}"


class Needs(NamedTuple):
    """The paths that only a network's own items call for. A change to those must not make its path vanish."""

    remote_nodes: tuple[str, ...]
    remote_pods: tuple[str, ...]
    services: tuple[str, ...]
    opened: tuple[tuple[str, Service], ...] = ()  # Groups, each with ports that it opens to the control plane.


def needs_of(network: Network, cluster: Cluster, opened: bool = False) -> Needs:
    remote_nodes, remote_pods = (tuple(network.items[cluster.arn].get(ref, "").split()) for ref in (NODES, PODS))
    services = NEEDED_SERVICES + tuple(each for each in OTHER_SERVICES if Endpoint(each) in network.endpoints.values())
    return Needs(remote_nodes, remote_pods, services, tuple(sorted(set(_opened(network, cluster)))) if opened else ())


def _opened(network: Network, cluster: Cluster) -> Iterator[tuple[str, Service]]:
    """A rule by which a group admits itself is there for the nodes, whoever else is in that group."""
    control = {group for place in network.control_plane(cluster) for group in place.groups}
    usual = {path.service for path in FROM_CONTROL_PLANE}
    for group in {group for place in cluster.places for group in place.groups}:
        for service, peer in map(Reach.parse, network.listed(group, "ingress")):
            if peer in control - {group} and service.protocol in (-1, 6) and service not in usual:
                yield group, service if service.ports else Service(6, 0, 65535)


def interface_endpoint(network: Network, service: str) -> str:
    """The one that has the service's own name as its private DNS name. A VPC can have only one."""
    offering = (name for name, endpoint in network.endpoints.items() if endpoint == Endpoint(service))
    return next((name for name in offering if network.items[name].get(PRIVATE_DNS) == "true"), "")


def legs(network: Network, cluster: Cluster, needs: Needs) -> Iterator[Leg]:
    def ends(places: Iterable[Place], ipv6: bool = cluster.ipv6) -> list[End]:
        return [network.end(place, ipv6, Part.NODES if place in kubelets else Part.PODS) for place in places]

    kubelets = dict.fromkeys((*cluster.nodes, *cluster.fargate))
    nodes, pods = ends(kubelets), ends(cluster.pods)
    control = [network.end(place, cluster.ipv6, Part.CONTROL_PLANE) for place in network.control_plane(cluster)]
    for path in (Path.DNS_UDP, Path.DNS_TCP):
        yield from _between(path, ends(cluster.dns_clients), ends(cluster.dns_servers))
    yield from _between(Path.API, nodes + pods, control)
    yield from _between(Path.BRANCH_API, ends(cluster.branches), control)
    if _finds_private_endpoint(network, cluster):
        yield from _between(Path.API, nodes, control, KUBELET)
    else:  # Nodes of an IPv6 cluster are dual-stack, and reach AWS's own endpoints over IPv4.
        yield from _between(Path.API, ends(kubelets, ipv6=False), [network.internet(ipv6=False)], KUBELET)
    for path in FROM_CONTROL_PLANE:
        yield from _between(path, control, nodes if path is Path.KUBELET else nodes + pods)
    for group, service in needs.opened:
        members = ends(place for place in cluster.places if group in place.groups)
        yield from (Leg(Path.OPENED, service, *pair) for pair in product(control, members))

    yield from _outward(network, cluster, needs)
    if cluster.ipv6:
        yield from _between(Path.INTERNET_IPV6, nodes + pods, [network.internet(ipv6=True)])
    for cidrs, path in ((needs.remote_nodes, Path.HYBRID_KUBELET), (needs.remote_pods, Path.HYBRID_WEBHOOKS)):
        remote = [End(cidr, (addresses(cidr),)) for cidr in cidrs]
        yield from _between(Path.HYBRID_API, remote, control)
        yield from _between(path, control, remote)
    yield from _listeners(network, cluster)


def _between(path: Path, clients: Iterable[End], servers: Iterable[End], use: str = "") -> Iterator[Leg]:
    return (Leg(path, path.service, *pair, use) for pair in product(clients, servers))


def _finds_private_endpoint(network: Network, cluster: Cluster) -> bool:
    """Its name is in a private hosted zone. Public DNS has its addresses only while there is no public endpoint."""
    settings = network.items[cluster.arn]
    return settings.get(PRIVATE) == "true" and not (network.dns_off and settings.get(PUBLIC) == "true")


def _outward(network: Network, cluster: Cluster, needs: Needs) -> Iterator[Leg]:
    """A pod's own subnet and groups play no part: the CNI sends this from the node's address."""
    internet = network.internet(ipv6=False)
    servers = {service: _servers(network, service) or [internet] for service in needs.services}
    wanted = [(Path.AWS, service, found) for service, found in servers.items()]
    if [internet] not in servers.values():
        wanted.append((Path.INTERNET, "", [internet]))
    nodes, fargate = ([network.end(place, ipv6=False) for place in its] for its in (cluster.nodes, cluster.fargate))
    for path, use, found in wanted:
        own = list(_between(path, nodes, found, use))
        yield from own
        yield from (leg._replace(translated=True) for leg in own)
        if use not in NODES_ONLY:
            yield from _between(path, fargate, found, use)


def _servers(network: Network, service: str) -> list[End]:
    """Empty if the VPC has no endpoint that takes the service's traffic."""
    if (name := interface_endpoint(network, service)) and not network.dns_off:
        groups = network.listed(name, GROUPS) or (f"the default group of {name}",)
        places = (Place(subnet, groups) for subnet in network.listed(name, SUBNETS))
        return [network.end(place, False, Part.ENDPOINTS) for place in places] or [End(name, ())]
    lists = [each.prefix_list for each in network.endpoints.values() if each.service == service and each.prefix_list]
    spans = (addresses(cidr) for name in lists for cidr in network.cidrs_in(name) or ())
    served = spans_of(boxes(span for span in spans if not is_ipv6(span)))
    return [End(service.upper(), served, on_internet=True)] if lists else []


def _listeners(network: Network, cluster: Cluster) -> Iterator[Leg]:
    for balancer in cluster.balancers:
        clients, groups = network.internet(balancer.ipv6), network.listed(balancer.arn, SECURITY_GROUPS.name)
        for service, subnet in product(balancer.listeners, balancer.subnets):
            server = network.end(Place(subnet, groups, public=True), balancer.ipv6, Part.BALANCERS)
            name = f"{balancer.arn.split('/')[2]} in {subnet}"
            yield Leg(Path.LISTENERS, service, clients, server._replace(name=name), balancer.arn)
