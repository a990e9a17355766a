"""The security group rules that controllers add. Anyone can type a description, so the shape must be theirs too."""

from ipaddress import ip_network

from undrift.kinds.ec2.rules import Reach
from undrift.model.resource import key_of, section_of

EFA = "Allows EFA traffic"
BINDING = "elbv2.k8s.aws/targetGroupBinding=shared"  # The AWS Load Balancer Controller's.
IN_TREE = "kubernetes.io/rule/nlb/"  # The cloud provider's.
PATH_MTU = ("icmp:3:4", "icmpv6:2", "icmpv6:2:0")
NODE_PORTS = range(30000, 32768)
NODES_OWN = (22, 3389, 10250, 10255)  # SSH, RDP and the kubelet. A pod may listen there, but the node does too.
PRIVATE = [ip_network(cidr) for cidr in ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")]
VPC_IPV6 = 44  # The shortest prefix of a VPC's IPv6 block.


def looks_like_a_controllers(group: str, ref: str, description: str) -> bool:
    """The loop also asks who added it."""
    if description.startswith(EFA):
        return ref.endswith(group)
    if section_of(ref) != "ingress" or not description.startswith((BINDING, IN_TREE)):
        return False
    rule = Reach.parse(key_of(ref))
    if not rule.service.ports:
        return str(rule.service) in PATH_MTU
    low, high = rule.service.low, rule.service.high
    if description.startswith(IN_TREE):  # One node port for each rule.
        return low == high and (low in NODE_PORTS or _is_inside(rule))
    # The ports of all targets are merged into one range for a load balancer's group. Clients get one target's port.
    return _is_inside(rule) or (low == high and low not in NODES_OWN)


def _is_inside(rule: Reach) -> bool:
    if not rule.is_cidr:
        return rule.is_group
    peer = ip_network(rule.peer)
    if rule.ipv6:  # No range tells a VPC's block from a stranger's, so it may not have every port.
        return peer.prefixlen >= VPC_IPV6 and not any(rule.service.low <= p <= rule.service.high for p in NODES_OWN)
    return any(peer.network_address in block and peer.broadcast_address in block for block in PRIVATE)
