"""The AWS provider's resource types: which guarded resource each one is or is part of, and which items it sets."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from undrift.kinds.base import Unmapped
from undrift.kinds.ec2.acl_order import LAST_NUMBER, Action
from undrift.kinds.ec2.base import DIRECTIONS
from undrift.kinds.ec2.route_table import Route
from undrift.kinds.ec2.rules import Reach, canonical_peer
from undrift.kinds.eks.cluster import NODES, PODS, PRIVATE, PUBLIC_CIDRS
from undrift.kinds.registry import all_kinds, find_kind
from undrift.model.packets import Service, canonical_cidr
from undrift.model.resource import Items, key_of

DESTINATIONS = ("cidr_block", "ipv6_cidr_block", "prefix_list_id")
TARGETS = (
    *("nat_gateway_id", "transit_gateway_id", "vpc_peering_connection_id", "egress_only_gateway_id", "gateway_id"),
    *("vpc_endpoint_id", "carrier_gateway_id", "local_gateway_id", "core_network_arn", "network_interface_id"),
)


class UnknownUntilApply(Exception):
    pass


class Attributes:
    """A value in a resource, with the part of the plan's `after_unknown` that mirrors it."""

    def __init__(self, known: Any, unknown: Any = None) -> None:
        self.known, self.unknown = known, unknown

    def __getitem__(self, name: str) -> "Attributes":
        unknown = self.unknown.get(name) if isinstance(self.unknown, dict) else self.unknown
        return Attributes(self.known.get(name) if isinstance(self.known, dict) else None, unknown)

    @property
    def value(self) -> Any:
        if self.unknown is True:
            raise UnknownUntilApply
        return self.known

    def __iter__(self) -> Iterator["Attributes"]:
        unknowns = dict(enumerate(self.unknown)) if isinstance(self.unknown, list) else {}
        return (Attributes(each, unknowns.get(index)) for index, each in enumerate(self.value or ()))

    def keys(self) -> list[str]:
        return [*(self.value or ()), *(self.unknown or ())]

    def one_of(self, *names: str) -> Any:
        """Of attributes that exclude each other, the provider marks some that are not set as unknown."""
        given = (self[name].known for name in names)
        return next(filter(None, given), None) or next(filter(None, (self[name].value for name in names)), "")


# A section's items by key. Where only the presence of an item matters, its value is never read.
Reader = Callable[[Attributes], Items]


def _present(name: str) -> Reader:
    return lambda attributes: {each.value: "" for each in attributes[name]}


def _single(name: str) -> Reader:
    return lambda attributes: dict.fromkeys(filter(None, [attributes[name].value]), "")


def _tags(attributes: Attributes) -> Items:
    return dict.fromkeys(attributes["tags_all"].keys() or attributes["tags"].keys(), "")


def _rules(rule: Attributes, protocol: str, peers: list[str]) -> Items:
    service = Service.of(rule[protocol].value, rule["from_port"].value, rule["to_port"].value)
    # A group in another account is written ACCOUNT/GROUP.
    return {str(Reach(service, canonical_peer(p.split("/")[-1] if "sg-" in p else p))): "" for p in peers if p}


def _listed_peers(rule: Attributes, group: Attributes) -> list[str]:
    lists = ("cidr_blocks", "ipv6_cidr_blocks", "prefix_list_ids", "security_groups")
    return [peer.value for name in lists for peer in rule[name]] + ([group.value] if rule["self"].value else [])


def _inline_rules(direction: str, group: Attributes) -> Items:
    rules = (_rules(rule, "protocol", _listed_peers(rule, group["id"])) for rule in group[direction])
    return {key: "" for keys in rules for key in keys}


def _rule(direction: str, rule: Attributes) -> Items:
    if rule["type"].value != direction:
        return {}
    peers, source = _listed_peers(rule, rule["security_group_id"]), rule["source_security_group_id"]
    return _rules(rule, "protocol", [*peers, source.known if peers else source.value])


def _single_rule(rule: Attributes) -> Items:
    peer = rule.one_of("cidr_ipv4", "cidr_ipv6", "prefix_list_id", "referenced_security_group_id")
    return _rules(rule, "ip_protocol", [peer])


def _entry(entry: Attributes, number: str, action: str) -> Items:
    protocol = entry["protocol"].value
    low, high = ("icmp_type", "icmp_code") if Service.of(protocol, 0, 0).is_icmp else ("from_port", "to_port")
    service = Service.of(protocol, entry[low].value or 0, entry[high].value or 0)
    cidr, key = canonical_cidr(entry.one_of("cidr_block", "ipv6_cidr_block")), int(entry[number].value)
    return {str(key): str(Action(entry[action].value.lower() == "allow", service, cidr))} if key <= LAST_NUMBER else {}


def _inline_entries(direction: str, acl: Attributes) -> Items:
    return {key: value for entry in acl[direction] for key, value in _entry(entry, "rule_no", "action").items()}


def _single_entry(direction: str, entry: Attributes) -> Items:
    return _entry(entry, "rule_number", "rule_action") if DIRECTIONS[bool(entry["egress"].value)] == direction else {}


def _route(route: Attributes) -> Items:
    destination = route.one_of(*DESTINATIONS, *(f"destination_{name}" for name in DESTINATIONS))
    target = route.one_of(*TARGETS)
    return {} if target == "local" else dict([Route(destination, target).text()])


def _inline_routes(table: Attributes) -> Items:
    return {key: value for route in table["route"] for key, value in _route(route).items()}


def _settings(cluster: Attributes) -> Items:
    def cidrs(listed: Iterator[Attributes]) -> str:
        return " ".join(sorted(canonical_cidr(cidr.value) for cidr in listed))

    settings = {}
    for config in cluster["vpc_config"]:
        settings[PRIVATE] = "true" if config["endpoint_private_access"].value else "false"
        settings[PUBLIC_CIDRS] = cidrs(iter(config["public_access_cidrs"]))
    for ref, name in ((NODES, "remote_node_networks"), (PODS, "remote_pod_networks")):
        networks = (network for config in cluster["remote_network_config"] for network in config[name])
        settings[ref] = cidrs(cidr for network in networks for cidr in network["cidrs"])
    return {key_of(ref): value for ref, value in settings.items()}


def _each_direction(reader: Callable[[str, Attributes], Items]) -> dict[str, Reader]:
    return {direction: partial(reader, direction) for direction in DIRECTIONS}


class ResourceType(NamedTuple):
    owner: tuple[str, ...]  # The attributes that may have the guarded resource's id.
    sections: Mapping[str, Reader]
    whole: bool = True  # It is the resource, not one of its items.
    adopts: bool = True  # Whether managing it is reason to guard the resource.

    def resource(self, attributes: Attributes) -> str | None:
        """None if it does not exist yet."""
        with suppress(UnknownUntilApply):
            found = attributes.one_of(*self.owner)
            return found if isinstance(found, str) and found.isprintable() and find_kind(found) else None
        return None


def _whole(*owner: str, **sections: Reader) -> ResourceType:
    return ResourceType(owner, {"tags": _tags} | sections)


def _part(owner: str, adopts: bool = True, **sections: Reader) -> ResourceType:
    return ResourceType((owner,), sections, whole=False, adopts=adopts)


_GROUP = _whole("id", **_each_direction(_inline_rules))
_ACL = _whole("id", "default_network_acl_id", subnets=_present("subnet_ids"), **_each_direction(_inline_entries))
_TABLE = _whole("id", "default_route_table_id", routes=_inline_routes)
_BALANCER = _whole("arn", security_groups=_present("security_groups"))

TYPES = {
    # The provider gives every resource its tags alike, so a type that sets nothing else needs no line of its own.
    **{
        name: _whole("id" if kind.prefix else "arn")
        for kind in all_kinds()
        for section in kind.sections
        if section.name == "tags" and not isinstance(section.terraform, Unmapped)
        for name in section.terraform
    },
    **dict.fromkeys(("aws_security_group", "aws_default_security_group"), _GROUP),
    **dict.fromkeys(("aws_network_acl", "aws_default_network_acl"), _ACL),
    **dict.fromkeys(("aws_route_table", "aws_default_route_table"), _TABLE),
    **dict.fromkeys(("aws_lb", "aws_alb"), _BALANCER),
    "aws_eks_cluster": _whole("arn", settings=_settings, logging=_present("enabled_cluster_log_types")),
    "aws_eks_node_group": _whole(
        "arn",
        labels=lambda group: dict.fromkeys(group["labels"].keys(), ""),
        taints=lambda group: {f"{taint['key'].value}:{taint['effect'].value}": "" for taint in group["taint"]},
    ),
    "aws_autoscaling_group": _whole("arn", tags=lambda group: {tag["key"].value: "" for tag in group["tag"]}),
    "aws_security_group_rule": ResourceType(("security_group_id",), _each_direction(_rule), whole=False),
    "aws_vpc_security_group_ingress_rule": _part("security_group_id", ingress=_single_rule),
    "aws_vpc_security_group_egress_rule": _part("security_group_id", egress=_single_rule),
    "aws_network_acl_rule": ResourceType(("network_acl_id",), _each_direction(_single_entry), whole=False),
    "aws_route": _part("route_table_id", routes=_route),
    "aws_network_acl_association": _part("network_acl_id", adopts=False, subnets=_single("subnet_id")),
    "aws_route_table_association": _part("route_table_id", adopts=False, subnets=_single("subnet_id")),
    "aws_wafv2_web_acl_association": _part("resource_arn", web_acl=lambda _: {"attached": ""}),
    "aws_ec2_tag": _part("resource_id", adopts=False, tags=_single("key")),
}
