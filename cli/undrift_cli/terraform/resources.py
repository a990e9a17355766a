"""The AWS provider's resource types: which guarded resource each one is or is part of, and which items it sets."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from string import Formatter
from typing import NamedTuple

from undrift.kinds.base import Unmapped
from undrift.kinds.ec2.base import DIRECTIONS
from undrift.kinds.ec2.subnet_attributes import FIELDS
from undrift.kinds.registry import all_kinds, find_kind
from undrift.model.resource import Items, key_of
from undrift_cli.terraform import wiring
from undrift_cli.terraform.attributes import (
    UNREAD,
    Attributes,
    Reader,
    UnknownUntilApply,
    blocks,
    digest_of,
    mapping,
    members,
    single,
    value_of,
    values,
)

NEW_GROUP, NEW_SUBNET = "a group that does not exist yet", "a subnet that does not exist yet"


class ResourceType(NamedTuple):
    owner: str  # The attribute that has the guarded resource's id, or several separated by spaces.
    sections: Mapping[str, Reader]
    whole: bool = True  # It is the resource, not one of its items.
    adopts: bool = True  # Whether managing it is reason to guard the resource.
    among: str = ""  # If the attribute may have only its name: a part of its ARN.

    def resource(self, attributes: Attributes, known: Iterable[str] = ()) -> str | None:
        """None if it does not exist yet, or is named and not among the `known`."""
        with suppress(UnknownUntilApply):
            found = attributes.one_of(*self.owner.split())
            if isinstance(found, str) and found.isprintable() and find_kind(found):
                return found
            if self.among:
                return next((arn for arn in known if self.among in arn and arn.rpartition("/")[2] == found), None)
        return None


_tags = mapping("tags_all", "tags")
_policy = partial(values, form=digest_of)


def _whole(owner: str, **sections: Reader) -> ResourceType:
    return ResourceType(owner, {"tags": _tags} | sections)


def _part(owner: str, **sections: Reader) -> ResourceType:
    return ResourceType(owner, sections, whole=False)


def _link(owner: str, among: str = "", **sections: Reader) -> ResourceType:
    """Whoever manages it need not manage what it attaches to."""
    return ResourceType(owner, sections, whole=False, adopts=False, among=among)


def _each_direction(reader: Callable[[str, Attributes], Items]) -> dict[str, Reader]:
    return {direction: partial(reader, direction) for direction in DIRECTIONS}


def _keyed(key: str, *paths: str, form: Callable[[object], str] = digest_of) -> Reader:
    """One item. `key` is formatted with attributes, and the value stands for those at these paths."""

    def read(source: Attributes) -> Items:
        names = {name: source[name].value for _, name, _, _ in Formatter().parse(key) if name}
        found = [value_of(source.at(path), form) for path in paths]
        return {
            key.format_map(names): UNREAD if any(each is UNREAD for each in found) else " ".join(filter(None, found))
        }

    return read


def _access_policy(link: Attributes) -> Items:
    scope = link.at("access_scope.type").value
    namespaces = sorted(link.at("access_scope.namespaces").whole or ())
    value = scope if scope == "cluster" else " ".join(["namespaces", *namespaces])
    return {f"{link['principal_arn'].value} {link['policy_arn'].value}": value}


def _access(entry: Attributes) -> Items:
    rest = (entry[name].known for name in ("user_name", "kubernetes_groups"))  # EKS fills in what is not given.
    return {entry["principal_arn"].value: f"{entry['type'].value or 'STANDARD'} {digest_of(list(rest))}"}


def _addon(addon: Attributes) -> Items:
    parts = {"role": "service_account_role_arn", "pod_identity": "pod_identity_association"}
    found = values({"version": "addon_version"})(addon) | _policy(parts | {"configuration": "configuration_values"})(
        addon
    )
    return {f"{addon['addon_name'].value}/{part}": value for part, value in found.items()}


def _listener(listener: Attributes) -> Items:
    """A new one has no id yet, and takes nothing from the others."""
    paths = ("port", "protocol", "ssl_policy", "certificate_arn", "mutual_authentication.mode", "default_action.type")
    found = _keyed("", *paths)(listener)[""]
    return {arn.rpartition("/")[2]: found} if (arn := listener["arn"].known) else {}


def _default_action(acl: Attributes) -> Items:
    return {"action": "block" if acl.at("default_action.block").value else "allow"}


_GROUP = _whole("id", **_each_direction(wiring.inline_rules))
_ENTRIES = {"subnets": members("subnet_ids"), **_each_direction(wiring.inline_entries)}
_routes = partial(wiring.route, wiring.INLINE_DESTINATIONS)
_VPC = _whole("id", dns=values({"support": "enable_dns_support", "hostnames": "enable_dns_hostnames"}))
_SUBNET = _whole("id", attributes=values({key_of(ref): key_of(ref) for ref in FIELDS}))
_BALANCER = _whole(
    "arn",
    security_groups=members("security_groups", NEW_GROUP),
    attributes=values(
        {
            "deletion_protection.enabled": "enable_deletion_protection",
            "access_logs.s3.enabled": "access_logs.enabled",
            "connection_logs.s3.enabled": "connection_logs.enabled",
            "waf.fail_open.enabled": "enable_waf_fail_open",
            "routing.http.desync_mitigation_mode": "desync_mitigation_mode",
            "routing.http.drop_invalid_header_fields.enabled": "drop_invalid_header_fields",
            "routing.http.xff_header_processing.mode": "xff_header_processing_mode",
        }
    ),
)
_PRIVATE_DNS = values({"private": "private_dns_enabled"})
_DOCUMENT = _policy({"document": "policy"})
_of_cluster, _of_role = partial(_link, "cluster_name", ":cluster/"), partial(_link, "role", ":role/")
_of_endpoint = partial(_link, "vpc_endpoint_id")

TYPES = {
    # The provider gives every resource its tags alike, so a type that sets nothing else needs no line of its own.
    **{
        name: _whole("id" if kind.prefix else "arn")
        for kind in all_kinds()
        for section in kind.sections
        if section.name == "tags" and not isinstance(section.terraform, Unmapped)
        for name in section.terraform
    },
    **dict.fromkeys(("aws_vpc", "aws_default_vpc"), _VPC),
    "aws_vpc_dhcp_options_association": _link("vpc_id", dhcp=values({"options": "dhcp_options_id"})),
    **dict.fromkeys(("aws_subnet", "aws_default_subnet"), _SUBNET),
    "aws_ec2_tag": _link("resource_id", tags=_keyed("{key}", "value", form=str)),
    # Security groups.
    **dict.fromkeys(("aws_security_group", "aws_default_security_group"), _GROUP),
    "aws_security_group_rule": _part("security_group_id", **_each_direction(wiring.older_rule)),
    "aws_vpc_security_group_ingress_rule": _part("security_group_id", ingress=wiring.single_rule),
    "aws_vpc_security_group_egress_rule": _part("security_group_id", egress=wiring.single_rule),
    # Network ACLs.
    "aws_network_acl": _whole("id", **_ENTRIES),
    "aws_default_network_acl": _whole("id default_network_acl_id", **_ENTRIES),
    "aws_network_acl_rule": _part("network_acl_id", **_each_direction(wiring.single_entry)),
    "aws_network_acl_association": _link("network_acl_id", subnets=single("subnet_id")),
    # Route tables and prefix lists.
    "aws_route_table": _whole("id", routes=blocks("route", partial(_routes, wiring.TARGETS))),
    "aws_default_route_table": _whole(
        "id default_route_table_id", routes=blocks("route", partial(_routes, wiring.COMMON_TARGETS))
    ),
    "aws_route": _part("route_table_id", routes=partial(wiring.route, wiring.DESTINATIONS, wiring.TARGETS)),
    "aws_route_table_association": _link("route_table_id", subnets=single("subnet_id")),
    "aws_main_route_table_association": _link("route_table_id", subnets=single("vpc_id")),
    "aws_ec2_managed_prefix_list": ResourceType("id", {"entries": blocks("entry", wiring.list_entry)}),
    "aws_ec2_managed_prefix_list_entry": _link("prefix_list_id", entries=wiring.list_entry),
    # VPC endpoints.
    "aws_vpc_endpoint": ResourceType(
        "id",
        {
            "groups": members("security_group_ids", NEW_GROUP),
            "subnets": members("subnet_ids", NEW_SUBNET),
            "tables": members("route_table_ids"),
            "dns": _PRIVATE_DNS,
            "endpoint_policy": _DOCUMENT,
        },
    ),
    "aws_vpc_endpoint_security_group_association": _of_endpoint(groups=single("security_group_id", NEW_GROUP)),
    "aws_vpc_endpoint_subnet_association": _of_endpoint(subnets=single("subnet_id", NEW_SUBNET)),
    "aws_vpc_endpoint_route_table_association": _of_endpoint(tables=single("route_table_id")),
    "aws_vpc_endpoint_private_dns": _of_endpoint(dns=_PRIVATE_DNS),
    "aws_vpc_endpoint_policy": _of_endpoint(endpoint_policy=_DOCUMENT),
    # Clusters.
    "aws_eks_cluster": _whole(
        "arn",
        settings=wiring.settings,
        logging=members("enabled_cluster_log_types"),
        groups=members("vpc_config.security_group_ids", NEW_GROUP),
        subnets=members("vpc_config.subnet_ids", NEW_SUBNET),
        versions=values({"kubernetes": "version"}),
    ),
    "aws_eks_access_entry": _of_cluster(access=_access),
    "aws_eks_access_policy_association": _of_cluster(access_policies=_access_policy),
    "aws_eks_addon": _of_cluster(addons=_addon),
    "aws_eks_pod_identity_association": _of_cluster(
        pod_identity=_keyed("{namespace}/{service_account}", "role_arn", "target_role_arn")
    ),
    # Nodes.
    "aws_eks_node_group": _whole(
        "arn",
        settings=values({name: f"scaling_config.{name}" for name in ("min_size", "max_size")}),
        labels=mapping("labels"),
        taints=blocks("taint", _keyed("{key}:{effect}", "value", form=str)),
        versions=values(
            {"kubernetes": "version", "release": "release_version", "launch_template": "launch_template.version"}
        ),
    ),
    "aws_autoscaling_group": ResourceType("arn", {"tags": blocks("tag", _keyed("{key}", "value", form=str))}),
    "aws_launch_template": ResourceType("id", {"versions": values({"default": "default_version"})}, adopts=False),
    # Roles and keys. Only those that a cluster uses are worth guarding.
    "aws_iam_role": ResourceType(
        "arn",
        {
            "trust_policy": _policy({"document": "assume_role_policy"}),
            "boundary": values({"policy": "permissions_boundary"}),
            "attached_policies": members("managed_policy_arns"),
            "inline_policies": blocks("inline_policy", _keyed("{name}", "policy")),
        },
        adopts=False,
    ),
    "aws_iam_role_policy_attachment": _of_role(attached_policies=single("policy_arn")),
    "aws_iam_role_policy": _of_role(inline_policies=_keyed("{name}", "policy")),
    "aws_iam_openid_connect_provider": ResourceType("arn", {"audiences": members("client_id_list")}, adopts=False),
    "aws_kms_key": ResourceType(
        "arn",
        {
            "key_state": values({"state": "is_enabled"}, lambda on: "Enabled" if on else "Disabled"),
            "key_policy": _DOCUMENT,
        },
        adopts=False,
    ),
    "aws_kms_key_policy": _link("key_id", ":key/", key_policy=_DOCUMENT),
    # Load balancers.
    **dict.fromkeys(("aws_lb", "aws_alb"), _BALANCER),
    **dict.fromkeys(("aws_lb_listener", "aws_alb_listener"), _link("load_balancer_arn", listeners=_listener)),
    "aws_wafv2_web_acl_association": _part("resource_arn", web_acl=lambda _: {"attached": ""}),
    "aws_wafv2_web_acl": ResourceType(
        "arn",
        {
            "default_action": _default_action,
            "acl_rules": lambda acl: (
                blocks("rule", _keyed("{name}", "priority", "action", "override_action", "statement"))(acl)
                | _policy({"rule_json": "rule_json"})(acl)
            ),
        },
        adopts=False,
    ),
}

# Types that can change a path, or a guarded item, in a way that is not judged. Those with attributes do so only
# when one of them changes.
NOT_JUDGED: dict[str, tuple[str, ...]] = {
    "aws_autoscaling_group": ("vpc_zone_identifier", "launch_template", "mixed_instances_policy"),
    "aws_eks_cluster": ("compute_config",),
    "aws_eks_fargate_profile": ("subnet_ids",),
    "aws_eks_node_group": ("subnet_ids", "launch_template", "remote_access"),
    "aws_launch_template": ("vpc_security_group_ids", "network_interfaces"),
    "aws_lb": ("subnets", "subnet_mapping"),
    "aws_alb": ("subnets", "subnet_mapping"),
    "aws_nat_gateway": ("secondary_allocation_ids", "availability_zone_address"),
    "aws_route_table": ("propagating_vgws",),
    "aws_default_route_table": ("propagating_vgws",),
    "aws_subnet": ("ipv6_cidr_block",),
    "aws_vpc_endpoint": ("dns_options",),
    "aws_vpc_endpoint_security_group_association": ("replace_default_association",),
}
NOT_JUDGED_PREFIXES = (
    *("aws_ec2_transit_gateway", "aws_networkfirewall_", "aws_networkmanager_", "aws_vpn_", "aws_dx_gateway"),
    *("aws_route53_resolver_", "aws_route53_zone_association", "aws_vpc_block_public_access_", "aws_vpc_ipv"),
    *("aws_network_interface", "aws_nat_gateway_eip_association", "aws_vpc_security_group_rules_exclusive"),
    *("aws_iam_policy_attachment", "aws_iam_role_policies_exclusive", "aws_iam_role_policy_attachments_exclusive"),
    *("aws_autoscaling_group_tag", "aws_wafv2_web_acl_rule", "aws_cloudformation_stack", "aws_cloudcontrolapi_"),
    *("awscc_ec2_", "awscc_eks_"),
)
