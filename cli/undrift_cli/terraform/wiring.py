"""Reading rules, entries, routes and a cluster's endpoints from the AWS provider's resources."""

from collections.abc import Iterator, Sequence
from typing import Any

from undrift.kinds.ec2.acl_order import LAST_NUMBER, Action
from undrift.kinds.ec2.base import DIRECTIONS
from undrift.kinds.ec2.route_table import Route
from undrift.kinds.ec2.rules import INTERNET, Reach, canonical_peer
from undrift.kinds.eks.cluster import NODES, PODS, PRIVATE, PUBLIC, PUBLIC_CIDRS
from undrift.model.packets import Service, canonical_cidr
from undrift.model.resource import Items, key_of
from undrift_cli.terraform.attributes import (
    UNREAD,
    UNREADABLE,
    Attributes,
    Guess,
    UnknownUntilApply,
    each_of,
    value_of,
    values,
)

INLINE_DESTINATIONS = ("cidr_block", "ipv6_cidr_block", "destination_prefix_list_id")
DESTINATIONS = ("destination_cidr_block", "destination_ipv6_cidr_block", "destination_prefix_list_id")
COMMON_TARGETS = (  # All that `aws_default_route_table` has.
    *("nat_gateway_id", "transit_gateway_id", "vpc_peering_connection_id", "egress_only_gateway_id", "gateway_id"),
    *("vpc_endpoint_id", "core_network_arn", "network_interface_id"),
)
TARGETS = (*COMMON_TARGETS, "carrier_gateway_id", "local_gateway_id")
PEER_LISTS = ("cidr_blocks", "ipv6_cidr_blocks", "prefix_list_ids")
PEERS = ("cidr_ipv4", "cidr_ipv6", "prefix_list_id", "referenced_security_group_id")
NEW_TARGET = Guess("a target that is not known until apply")
HALVES = ("0.0.0.0/1", "128.0.0.0/1")  # They outrank a default route, and nothing else.
DENIES_NOTHING = Guess("deny tcp:0 0.0.0.0/32")


def _service(source: Attributes, protocol: str, low: str = "from_port", high: str = "to_port") -> tuple[Service, bool]:
    """And whether it is known. If not, it is the widest that it could be."""
    if source[protocol].unknown is True:
        return Service(-1), False
    widest = Service.of(source[protocol].value, 0, 255)
    if True in (source[low].unknown, source[high].unknown) and widest.low != -1:
        return widest._replace(low=-1, high=-1) if widest.is_icmp else widest._replace(high=65535), False
    blank = 0 if low == "icmp_type" else None  # What the provider sends for one that is left out.
    ends = (blank if source[name].known is None else source[name].known for name in (low, high))
    return Service.of(source[protocol].value, *ends), True


# Security groups.


def _rules(rule: Attributes, protocol: str, peers: Sequence[Attributes]) -> Items:
    service, known = _service(rule, protocol)

    def for_peer(peer: Attributes) -> Items:
        if peer.unknown is True:
            return {Guess(Reach(service, cidr)): Guess() for cidr in INTERNET}
        # A group in another account is written ACCOUNT/GROUP.
        key = str(Reach(service, canonical_peer(peer.value.split("/")[-1] if "sg-" in peer.value else peer.value)))
        return {key: ""} if known else {Guess(key): Guess()}

    return each_of(peers, for_peer)


def _listed_peers(rule: Attributes, group: Attributes, *lists: str) -> Iterator[Attributes]:
    for name in lists:
        yield from [rule[name]] if rule[name].unknown is True else rule[name]
    if rule["self"].known or rule["self"].unknown is True:
        yield group


def inline_rules(direction: str, group: Attributes) -> Items:
    def read(rule: Attributes) -> Items:
        return _rules(rule, "protocol", list(_listed_peers(rule, group["id"], *PEER_LISTS, "security_groups")))

    return each_of(group[direction], read)


def older_rule(direction: str, rule: Attributes) -> Items:
    """`aws_security_group_rule`. The provider marks its source group as unknown whenever none is given."""
    if rule["type"].value != direction:
        return {}
    peers, source = list(_listed_peers(rule, rule["security_group_id"], *PEER_LISTS)), rule["source_security_group_id"]
    return _rules(rule, "protocol", [*peers, source] if source.known or not peers else peers)


def single_rule(rule: Attributes) -> Items:
    peers = [rule[name] for name in PEERS]
    return _rules(rule, "ip_protocol", [peer for peer in peers if peer.known or peer.unknown is True])


# Network ACLs.


def _entry(entry: Attributes, number: str, action: str) -> Items:
    icmp = entry["protocol"].known and Service.of(entry["protocol"].known, 0, 0).is_icmp
    service, known = _service(entry, "protocol", *(("icmp_type", "icmp_code") if icmp else ()))
    try:
        cidr = canonical_cidr(entry.one_of("cidr_block", "ipv6_cidr_block"))
    except UnknownUntilApply:
        cidr, known = INTERNET[0] if entry["cidr_block"].unknown is True else INTERNET[1], False
    allows = entry[action].unknown is True or entry[action].value.lower() == "allow"
    if entry[number].unknown is True:  # It may come first, and so may any other such entry.
        return {Guess(-n): Guess(f"allow all {to}") for n, to in enumerate(INTERNET)} if allows else {UNREAD: UNREAD}
    key, value = int(entry[number].value), str(Action(allows, service, cidr))
    if not known or entry[action].unknown is True:
        value = Guess(value) if allows else DENIES_NOTHING
    return {str(key): value} if key <= LAST_NUMBER else {}


def inline_entries(direction: str, acl: Attributes) -> Items:
    return each_of(acl[direction], lambda entry: _entry(entry, "rule_no", "action"))


def single_entry(direction: str, entry: Attributes) -> Items:
    return _entry(entry, "rule_number", "rule_action") if DIRECTIONS[bool(entry["egress"].value)] == direction else {}


# Routes.


def route(destinations: Sequence[str], targets: Sequence[str], found: Attributes) -> Items:
    """Local and gateway-endpoint routes are no items of a table."""
    try:
        destination = found.one_of(*destinations)
    except UnknownUntilApply:
        return {Guess(half): NEW_TARGET for half in HALVES}
    try:
        target = found.one_of(*targets)
        if target == "local" or (destination.startswith("pl-") and target.startswith("vpce-")):
            return {}
        return dict([Route(destination, target).text()])
    except UNREADABLE:  # Or it is of a type that this version does not know.
        return {destination if destination.startswith("pl-") else canonical_cidr(destination): NEW_TARGET}


def list_entry(entry: Attributes) -> Items:
    if entry["cidr"].unknown is True:
        return {UNREAD: UNREAD}
    return {canonical_cidr(entry["cidr"].value): ""}


# Clusters.

_SWITCHES = {PRIVATE: "vpc_config.endpoint_private_access", PUBLIC: "vpc_config.endpoint_public_access"}
_CIDRS = {
    PUBLIC_CIDRS: "vpc_config.public_access_cidrs",
    NODES: "remote_network_config.remote_node_networks.cidrs",
    PODS: "remote_network_config.remote_pod_networks.cidrs",
}
_OTHERS = {
    "deletion_protection": "deletion_protection",
    "upgrade_policy": "upgrade_policy.support_type",
    "authentication_mode": "access_config.authentication_mode",
}


def _cidrs(listed: Any) -> str:
    return " ".join(sorted(map(canonical_cidr, listed)))


def settings(cluster: Attributes) -> Items:
    found = {ref: value_of(cluster.at(path)) or "false" for ref, path in _SWITCHES.items()}
    found |= {ref: value_of(cluster.at(path), _cidrs) or "" for ref, path in _CIDRS.items()}
    if found[PUBLIC_CIDRS] is UNREAD:
        found[PUBLIC_CIDRS] = Guess(INTERNET[0])
    return {key_of(ref): value for ref, value in found.items()} | values(_OTHERS)(cluster)
