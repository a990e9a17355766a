"""What a plan does to existing resources, as changes to their items."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from undrift.kinds.ec2.resolution import NO_OPTIONS, OPTIONS
from undrift.kinds.registry import find_section
from undrift.model.incident import Change
from undrift.model.resource import Items, changed, section_of, within
from undrift_cli.terraform.attributes import UNREAD, UNREADABLE, Attributes, Guess, Reader
from undrift_cli.terraform.files import Difference, ResourceChange
from undrift_cli.terraform.resources import NOT_JUDGED, NOT_JUDGED_PREFIXES, TYPES, ResourceType

# Terraform never deletes these. It takes one over by replacing its rules or routes, and lets go of it untouched.
DEFAULTS = "aws_default_"
# What a route can lead to, or what attaches that to a VPC, with the attribute that has the route's target.
TARGETS = {
    **dict.fromkeys(("aws_nat_gateway", "aws_internet_gateway", "aws_egress_only_internet_gateway"), "id"),
    **dict.fromkeys(("aws_ec2_transit_gateway", "aws_vpc_peering_connection", "aws_vpn_gateway"), "id"),
    **dict.fromkeys(("aws_network_interface", "aws_vpc_endpoint"), "id"),
    "aws_instance": "primary_network_interface_id",
    "aws_ec2_transit_gateway_vpc_attachment": "transit_gateway_id",
    "aws_internet_gateway_attachment": "internet_gateway_id",
    "aws_vpn_gateway_attachment": "vpn_gateway_id",
}


# Of the types that are not judged for some attributes, those that matter when they are created too.
PLACE_NODES = ("aws_eks_node_group", "aws_eks_fargate_profile", "aws_autoscaling_group")
# The settings that Terraform puts back when it no longer gives them.
RESETS = {OPTIONS: NO_OPTIONS, **{f"attributes/{log}_logs.s3.enabled": "false" for log in ("access", "connection")}}


class NewEndpoint(NamedTuple):
    vpc: str
    service: str
    type: str
    sections: dict[str, Items | None]  # None for one that is not known until apply.


class Effects:
    """`present` has the live items of the default ACLs, groups and tables that the plan takes over.

    `guarded` are the resources that a part can name without an ARN.
    """

    def __init__(self, plan: Iterable[ResourceChange], present: Mapping[str, Items], guarded: Collection[str]) -> None:
        self.changes: dict[str, dict[str, Change]] = defaultdict(dict)  # An `after` may be a `Guess`.
        self.unknown: set[tuple[str, str]] = set()  # Resources with an item, or with the section of an unnamed one.
        self.unread: set[tuple[str, str]] = set()  # Resources with a section that could gain anything.
        self.deleted: set[str] = set()
        self.replaced: set[str] = set()  # These are deleted too.
        self.rehomed: set[tuple[str, str]] = set()  # Subnets that join a new ACL or table, with its id's prefix.
        self.endpoints: list[NewEndpoint] = []
        self.not_judged: set[str] = set()  # Types.
        # Route targets, each with its VPC if only that loses it.
        self._lost: set[tuple[str, str]] = set()
        self._attached: set[tuple[str, str]] = set()
        self._present, self._guarded = present, guarded
        for planned in plan:
            self._take(planned.type, planned.change)

    @property
    def loses_targets(self) -> bool:
        return bool(self._lost - self._attached)

    def lost_targets(self, vpc: str) -> set[str]:
        lost = self._lost - self._attached
        return {target for target, only in lost if only in ("", vpc) and (target, "") not in self._attached}

    def _take(self, type: str, change: Difference) -> None:
        destroys = "delete" in change.actions and not type.startswith(DEFAULTS)
        before = Attributes(change.before) if destroys or "update" in change.actions else None
        after = Attributes(change.after, change.after_unknown) if {"create", "update"} & set(change.actions) else None
        if not (before or after):
            return
        if _is_not_judged(type, before, after):
            self.not_judged.add(type)
        if type in TARGETS:
            for side, found in ((before, self._lost), (after, self._attached)):
                vpc = side and type.endswith("_attachment") and side["vpc_id"].known
                found.update([(str(side[TARGETS[type]].known), str(vpc or ""))] if side else [])
        if kind := TYPES.get(type):
            self._take_items(type, kind, before, after, destroys)

    def _take_items(
        self, type: str, kind: ResourceType, before: Attributes | None, after: Attributes | None, destroys: bool
    ) -> None:
        old, new = (kind.resource(side, self._guarded) if side else None for side in (before, after))
        if old and destroys and kind.whole:
            self.deleted.add(old)
            self.replaced.update([old] if after else [])
            new = None  # An ARN can be known before its resource is made again.
        if type == "aws_default_security_group" and after and not new and after["vpc_id"].known:
            self.not_judged.add(type)  # It is found by its baseline, and has none.
        sections = {section: _read(reader, after) for section, reader in kind.sections.items()}
        if type == "aws_vpc_endpoint" and after and not new:
            vpc, service, how = (after[name].known for name in ("vpc_id", "service_name", "vpc_endpoint_type"))
            self.endpoints.append(NewEndpoint(str(vpc), str(service), str(how or "Gateway"), sections))
        for section, will in sections.items():
            was = _read(kind.sections[section], before)
            if new and new in self._present and not before and section not in ("tags", "subnets"):
                was = within(self._present[new], section)
            if old == new or not before:
                self._edit(new, section, was, will)
            else:
                self._edit(old, section, was, {})
                self._edit(new, section, {}, will)
            if section == "subnets" and not new and ("network_acl" in type or "route_table" in type):
                known = (subnet for subnet in will or () if not isinstance(subnet, Guess))
                self.rehomed.update((subnet, "acl-" if "acl" in type else "rtb-") for subnet in known)

    def _edit(self, resource: str | None, section: str, was: Items | None, will: Items | None) -> None:
        if not resource:
            return
        if was is None or will is None or UNREAD in will:
            self.unread.add((resource, section))
        guessed = [key for key, value in (will or {}).items() if isinstance(value, Guess)]
        self.unknown.update((resource, section if isinstance(k, Guess) else f"{section}/{k}") for k in guessed)
        if was is None or will is None or UNREAD in was:
            self.unknown.add((resource, section))
        if was is None or will is None:
            return
        for key in changed(was, will):
            ref = f"{section}/{key}"
            to, declared = will.get(key, RESETS.get(ref)), find_section(resource, ref)
            # A setting that Terraform no longer gives stays as it is.
            if key is UNREAD or to is UNREAD or not declared or (to is None and declared.listed_only):
                continue
            # An item that one Terraform resource drops and another sets is there in the end.
            earlier = self.changes[resource].get(ref, Change(ref, None, None))
            keeps = earlier.after is not None and (key not in will or isinstance(to, Guess))
            self.changes[resource][ref] = Change(ref, was.get(key, earlier.before), earlier.after if keeps else to)

    def is_unknown(self, resource: str, ref: str) -> bool:
        """Whether the item's value is not known, or an item that is not known may be this one."""
        return bool({(resource, ref), (resource, section_of(ref))} & self.unknown)

    def known(self, resource: str) -> list[Change]:
        """The changes that are certain."""
        return [
            change
            for change in self.changes.get(resource, {}).values()
            if change.before != change.after and not isinstance(change.after, Guess)
            if change.after is not None or not self.is_unknown(resource, change.ref)
        ]


def _is_not_judged(type: str, before: Attributes | None, after: Attributes | None) -> bool:
    if type.startswith(NOT_JUDGED_PREFIXES):
        return True
    if not after or (not before and type not in PLACE_NODES):
        return False
    try:
        return any(
            (after[name].whole or None) != ((before and before[name].known) or None)
            for name in NOT_JUDGED.get(type, ())
        )
    except UNREADABLE:
        return True


def _read(reader: Reader, attributes: Attributes | None) -> Items | None:
    """None if not even its keys are known."""
    try:
        return reader(attributes) if attributes else {}
    except UNREADABLE:
        return None
