"""What may stand in for a way that is down, out of undrift's sight: a proxy, a central endpoint or a DNS server.

Such a leg is down, so that losing the way that could be seen is a cut. Its `detour` says how much is left of the
ways round, so that losing those is one too.
"""

from undrift.impact.evaluate import FEW_PORTS, Answer, Flow, Verdict, evaluate
from undrift.impact.filters import Filters, Way
from undrift.impact.network import LOCAL, End, Network, boxes
from undrift.impact.possible import PROXY_PORTS
from undrift.kinds.ec2.resolution import SUPPORT
from undrift.kinds.ec2.route_table import is_blackhole
from undrift.model.packets import Service, addresses, minus

PRIVATE_RANGES = tuple(map(addresses, ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")))
WIDTH = sum(last - first + 1 for first, last in PRIVATE_RANGES)


def by_proxy(filters: Filters, flow: Flow, answer: Answer) -> Answer:
    """For a flow from a node to public IPv4 addresses, which does not get there."""
    assert flow.client.place
    shared, detour, used = filters.network.shared, 0.0, answer.used
    widest: tuple[float, Way] | None = None
    for way in filters.ways(flow.client.place.subnet, PRIVATE_RANGES):
        if way.target == LOCAL or not way.target:
            continue
        part = sum(last - first + 1 for first, last in way.addresses) / WIDTH / len(PROXY_PORTS)
        for port in PROXY_PORTS:
            probe = flow._replace(server=End("private networks", way.addresses), service=Service(6, port, port))
            if (found := evaluate(filters, probe)).ports >= FEW_PORTS:
                detour, used = detour + found.share * part, used | found.used
                widest = widest if widest and widest[0] >= part else (part, way)
    if answer.verdict is Verdict.BLOCKED and (widest or shared) and not _meant_to_go_direct(filters, flow):
        if widest:
            hope = f"a proxy or a central endpoint may lie beyond {widest[1].target}"
        else:  # Whatever the owner has, no write of this account's can take it away.
            hope, detour = "the VPC's owner may have endpoints that this account cannot see", 1 / WIDTH
        answer = answer._replace(verdict=Verdict.UNKNOWN, reason=f"{answer.reason}, but {hope}")
    return answer._replace(used=used, detour=detour)


def _meant_to_go_direct(filters: Filters, flow: Flow) -> bool:
    """Its groups let it out, and its table sends it to a NAT gateway, an internet gateway or what is left of one."""
    assert flow.client.place
    subnet, groups, _ = flow.client.place
    targets = [way.target for way in filters.ways(subnet, flow.server.addresses)]
    routed = any(target.startswith(("nat-", "igw-")) or is_blackhole(target) for target in targets)
    refused = filters.groups(groups, "egress", flow.server, flow.service.span).lost
    return routed and bool(minus(boxes(flow.server.addresses, flow.service.span), refused))


def without_dns(network: Network, answer: Answer) -> Answer:
    """For a leg that depends on a DNS attribute which is off. `answer` is what the network would do with it."""
    if answer.verdict is Verdict.BLOCKED:
        return answer
    verdict, reason = Verdict.UNKNOWN, "the VPC's DNS hostnames are off, and EKS needs them for nodes to register"
    if network.dns_off == SUPPORT and network.no_resolver:
        verdict, reason = Verdict.BLOCKED, "the VPC's DNS resolution is off, and its DHCP options name no other server"
    elif network.dns_off == SUPPORT:
        reason = "the VPC's DNS resolution is off, so only a DNS server of your own can resolve names"
    # Halved, so that falling back from a way that is seen to one that is not is still a loss.
    return Answer(verdict, reason, answer.used, answer.unread, detour=answer.detour / 2 or answer.share)
