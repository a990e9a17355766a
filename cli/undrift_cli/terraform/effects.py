"""What a plan does to existing resources, as edits to their items."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from undrift.model.resource import Items, changed, within
from undrift_cli.terraform.files import ResourceChange
from undrift_cli.terraform.resources import TYPES, Attributes, Reader, UnknownUntilApply

# Terraform never deletes these. It takes one over by replacing its rules or routes, and lets go of it untouched.
DEFAULTS = "aws_default_"
GATEWAYS = ("aws_nat_gateway", "aws_internet_gateway", "aws_egress_only_internet_gateway")


class Effects:
    """`present` has the live items of the default ACLs, groups and tables that the plan takes over."""

    def __init__(self, changes: Iterable[ResourceChange], present: Mapping[str, Items]) -> None:
        self.edits: dict[str, dict[str, str | None]] = defaultdict(dict)
        self.unknown: set[tuple[str, str]] = set()  # Resources and sections.
        self.deleted: set[str] = set()
        self.replaced: set[str] = set()  # These are deleted too.
        self.gateways: set[str] = set()  # Deleted, or replaced.
        self.rehomed: set[tuple[str, str]] = set()  # Subnets that join a new ACL or table, with its id's prefix.
        self._present = present
        for change in changes:
            self._take(change)

    def _take(self, planned: ResourceChange) -> None:
        change, kind = planned.change, TYPES.get(planned.type)
        destroys = "delete" in change.actions and not planned.type.startswith(DEFAULTS)
        before = Attributes(change.before) if destroys or "update" in change.actions else None
        after = Attributes(change.after, change.after_unknown) if {"create", "update"} & set(change.actions) else None
        if destroys and planned.type in GATEWAYS:
            self.gateways.add(str(Attributes(change.before)["id"].value))
        if kind is None:
            return
        old, new = (kind.resource(side) if side else None for side in (before, after))
        if old and destroys and kind.whole:
            self.deleted.add(old)
            self.replaced.update([old] if after else [])
            new = None  # An ARN can be known before its resource is made again.
        for section, reader in kind.sections.items():
            was, will = _read(reader, before), _read(reader, after)
            if new and new in self._present and not before and section not in ("tags", "subnets"):
                was = within(self._present[new], section)
            if old == new or not before:
                self._edit(new, section, was, will)
            else:
                self._edit(old, section, was, {})
                self._edit(new, section, {}, will)
            if section == "subnets" and not new:
                self.rehomed.update((subnet, "acl-" if "acl" in planned.type else "rtb-") for subnet in will or ())

    def _edit(self, resource: str | None, section: str, was: Items | None, will: Items | None) -> None:
        if resource and (was is None or will is None):
            self.unknown.add((resource, section))
        elif resource and was is not None and will is not None:
            for key in changed(was, will):
                # An item that one Terraform resource drops and another sets is there in the end.
                if key in will or f"{section}/{key}" not in self.edits[resource]:
                    self.edits[resource][f"{section}/{key}"] = will.get(key)


def _read(reader: Reader, attributes: Attributes | None) -> Items | None:
    """None if it is not known. What a malformed value would say about itself is dropped, as it may be a secret."""
    try:
        return reader(attributes) if attributes else {}
    except (UnknownUntilApply, ValueError, TypeError, AttributeError):
        return None
