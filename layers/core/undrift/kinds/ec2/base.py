"""What the EC2 kinds share: how they are described, and their tags."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar

from msgspec.structs import replace

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import Fields, LoggedRequest
from undrift.kinds.base import Call, Item, Kind, Section, Selector, born
from undrift.kinds.tags import (
    TAGS,
    Tagging,
    added,
    initial_tags,
    removed,
    tag_calls,
    tag_items,
    tag_list,
    tag_reading,
    tagged,
)
from undrift.model.event import Effect
from undrift.model.resource import Items, Live, Refused

DIRECTIONS = ("ingress", "egress")  # The sections of an ACL or a group that hold its rules.

TAGGING = Tagging(
    "ec2",
    "CreateTags",
    lambda resource, tags: {"Resources": [resource], "Tags": tag_list(tags)},
    "DeleteTags",
    # Keys alone: with a value, EC2 removes the tag only if that value still matches.
    lambda resource, keys: {"Resources": [resource], "Tags": [{"Key": key} for key in keys]},
)


def _resources(request: LoggedRequest) -> list[str]:
    return [resource["resourceId"].text for resource in request.params["resourcesSet"].each()]


def _untagged(request: LoggedRequest) -> Iterator[Effect]:
    keys = removed(request.params["tagSet"])
    return tagged(_resources(request), keys, cleared=() if keys else ("tags",))


def ec2_tags(*terraform: str) -> Section:
    return replace(
        TAGS,
        terraform=(*terraform, "aws_ec2_tag"),
        calls=tag_calls(
            "ec2",
            Selector("resourcesSet.items.resourceId", "id"),
            CreateTags=lambda request: tagged(_resources(request), added(request.params["tagSet"])),
            DeleteTags=_untagged,
        ),
        parse=lambda described: tag_reading(tag_items(described.get("Tags"))),
        plan=TAGGING.plan,
        writes=("ec2:CreateTags", "ec2:DeleteTags"),
    )


def ec2_creation(name: str, resource: Callable[[Fields], Fields], initial: Items | None = None, *complete: str) -> Call:
    """`resource` finds the id in the reply. The rest is what EC2 gives every new one, besides the request's tags."""

    def effects(request: LoggedRequest) -> Iterator[Effect]:
        items: dict[str, str | None] = {**(initial or {})}
        for specification in request.params["tagSpecificationSet"].each():
            items |= initial_tags(added(specification["tags"]))
        yield born(resource(request.response).text, items, "tags", *complete)

    return Call("ec2", name, effects)


def ec2_id(prefix: str) -> str:
    return f"{prefix}-[0-9a-f]{{8,17}}"


class Ec2Id(Item, frozen=True):
    prefix: ClassVar[str]
    noun: ClassVar[str]

    id: str

    def text(self) -> tuple[str, str]:
        if not re.fullmatch(ec2_id(self.prefix), found := self.id.strip().lower()):
            raise Refused(f"{self.id!r} is not a {self.noun} id")
        return found, ""


class Group(Ec2Id, frozen=True):
    prefix, noun = "sg", "security group"


class SubnetId(Ec2Id, frozen=True):
    prefix, noun = "subnet", "subnet"


def contents(listed: Fields) -> list[str]:
    """The texts in a list of a newer call's record, which gives each as `content` beside its number."""
    return [element["content"].text or element.text for element in listed.each()]


class Ec2Kind(Kind):
    noun: str  # As in `Describe<noun>s` and `<noun>Id`.
    id_filter: str
    rank = 2

    def matching(self, aws: Aws, by: str, values: Iterable[str]) -> Iterable[Json]:
        return aws.describe(f"Describe{self.noun}s", f"{self.noun}s", by, values)

    def describe(self, aws: Aws, resources: Sequence[str]) -> Iterable[Json]:
        return self.matching(aws, self.id_filter, resources)

    def identify(self, described: Json) -> Live:
        return Live(described[f"{self.noun}Id"], {}, described["VpcId"])

    def parse(self, described: Json) -> Live:
        return replace(super().parse(described), owner=described.get("OwnerId", ""))

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        return (described[f"{self.noun}Id"] for described in self.matching(aws, "vpc-id", [vpc or "*"]))
