"""Auto Scaling groups: tags, each with whether new instances get it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import ClassVar, Self

from msgspec.structs import replace

from undrift.aws.clients import Aws, Json, batches
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import Call, Footprint, Kind, Reading, items_of
from undrift.kinds.tags import TAGS, Tag, Tagging, reserved, tag_reading, tagged
from undrift.model.event import UNSHOWN, Effect
from undrift.model.plan import Failure
from undrift.model.resource import Live

PROPAGATED, NOT_PROPAGATED = " (propagated)", " (not propagated)"


def _flag(propagated: bool) -> str:
    return PROPAGATED if propagated else NOT_PROPAGATED


class GroupTag(Tag, frozen=True):
    propagate_at_launch: bool = False

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        propagated = value.endswith(PROPAGATED)
        return cls(key, value.removesuffix(_flag(propagated)), propagated)

    def text(self) -> tuple[str, str]:
        key, value = super().text()
        return key, value + _flag(self.propagate_at_launch)


def _name(arn: str) -> str:
    return arn.partition(":autoScalingGroupName/")[2]


def _tag(arn: str, key: str, value: str | None = None) -> Json:
    params: Json = {"ResourceId": _name(arn), "ResourceType": "auto-scaling-group", "Key": key}
    if value is not None:  # A write replaces the whole tag, so the flag is always sent.
        tag = GroupTag.parse(key, value)
        params |= {"Value": tag.value, "PropagateAtLaunch": tag.propagate_at_launch}
    return params


TAGGING = Tagging(
    "autoscaling",
    "CreateOrUpdateTags",
    lambda arn, tags: {"Tags": [_tag(arn, key, value) for key, value in tags.items()]},
    "DeleteTags",
    lambda arn, keys: {"Tags": [_tag(arn, key) for key in keys]},
)


def _tags_written(request: LoggedRequest, removed: bool) -> Iterator[Effect]:
    groups: dict[str, dict[str, str | None]] = defaultdict(dict)
    for tag in request.params["tags"].each():
        value, flag = tag["value"].value, tag["propagateAtLaunch"].text
        shown = value + _flag(flag == "true") if flag and value != UNSHOWN else UNSHOWN
        groups[tag["resourceId"].text][tag["key"].value] = None if removed else shown
    for name, wrote in groups.items():
        yield from tagged([name], wrote, among=request.arn("autoscaling", ""))


def _deleted(request: LoggedRequest) -> Iterator[Effect]:
    yield Effect(request.params["autoScalingGroupName"].text, among=request.arn("autoscaling", ""))


def _created(request: LoggedRequest) -> Iterator[Effect]:
    return (replace(effect, born=True) for effect in _deleted(request))


def scaling_groups(aws: Aws, **params: object) -> Iterator[Json]:
    return aws.pages("autoscaling", "DescribeAutoScalingGroups", "AutoScalingGroups", MaxRecords=100, **params)


def subnets_of(group: Json) -> set[str]:
    return {subnet.strip() for subnet in group.get("VPCZoneIdentifier", "").split(",")}


def _parse(group: Json) -> Reading:
    tags = (tag for tag in group.get("Tags", ()) if not reserved(tag["Key"]))
    return tag_reading(items_of("tags", (GroupTag(t["Key"], t.get("Value", ""), t["PropagateAtLaunch"]) for t in tags)))


GROUP_TAGS = replace(
    TAGS,
    item=GroupTag,
    terraform=("aws_autoscaling_group",),
    calls=(
        Call("autoscaling", "CreateOrUpdateTags", partial(_tags_written, removed=False)),
        Call("autoscaling", "DeleteTags", partial(_tags_written, removed=True)),
    ),
    parse=_parse,
    plan=TAGGING.plan,
    writes=("autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags"),
)


class ScalingGroup(Kind):
    name = "Auto Scaling group"
    pattern = r"arn:aws[a-z-]*:autoscaling:[a-z0-9-]+:\d{12}:autoScalingGroup:[\w-]+:autoScalingGroupName/.+"
    arn, label = "autoscaling:autoScalingGroup:", "{path[1]}"
    link = "ec2/home?region={region}#AutoScalingGroupDetails:id={path[1]}"
    sections = (GROUP_TAGS,)
    creations = (Call("autoscaling", "CreateAutoScalingGroup", _created),)
    deletions = (Call("autoscaling", "DeleteAutoScalingGroup", _deleted),)
    reads = ("autoscaling:DescribeAutoScalingGroups", "ec2:DescribeSubnets")
    errors: ClassVar = {"ResourceContention": Failure.RETRYABLE, "ResourceInUse": Failure.RETRYABLE}
    indexed = False

    def describe(self, aws: Aws, resources: Sequence[str]) -> Iterable[Json]:
        for names in batches(map(_name, resources), 50):
            yield from scaling_groups(aws, AutoScalingGroupNames=names)

    def identify(self, described: Json) -> Live:
        arn = described["AutoScalingGroupARN"]
        # It has a status only while it is being deleted.
        return Live(arn, {}, names=(_name(arn),), deleting=bool(described.get("Status")))

    def made_by(self, aws: Aws, effect: Effect) -> list[str]:
        named = [effect.target] if ":autoscaling:" in effect.among else []
        return [g["AutoScalingGroupARN"] for name in named for g in scaling_groups(aws, AutoScalingGroupNames=[name])]

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        subnets = {s["SubnetId"] for s in aws.describe("DescribeSubnets", "Subnets", "vpc-id", [vpc] if vpc else [])}
        return [group["AutoScalingGroupARN"] for group in scaling_groups(aws) if not vpc or subnets & subnets_of(group)]

    def members(self, aws: Aws, cluster: Footprint) -> Iterable[str]:
        # EKS puts this tag on a managed nodegroup's group, and a self-managed node cannot join without it.
        for group in scaling_groups(
            aws, Filters=[{"Name": "tag-key", "Values": [f"kubernetes.io/cluster/{cluster.name}"]}]
        ):
            if subnets := subnets_of(group) & cluster.listing("Subnet").keys():
                cluster.subnets.update(subnets)
                yield group["AutoScalingGroupARN"]


KIND = ScalingGroup()
