"""Auto Scaling groups: tags, each with whether new instances get it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import ClassVar, Self

from undrift.aws.clients import Aws, Json, batches
from undrift.aws.fields import Request
from undrift.kinds.base import Call, Kind, Section, Shape, items_of
from undrift.kinds.tags import Tag, Tagging, check_count, controller_tags, reserved, tagged
from undrift.model.event import UNSHOWN, Effect
from undrift.model.plan import Failure, Plan
from undrift.model.resource import Items, Live

FLAGS = {True: " (propagated)", False: " (not propagated)"}


class GroupTag(Tag, frozen=True):
    propagate_at_launch: bool = False

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        propagated = value.endswith(FLAGS[True])
        return cls(key, value.removesuffix(FLAGS[propagated]), propagated)

    def text(self) -> tuple[str, str]:
        key, value = super().text()
        return key, value + FLAGS[self.propagate_at_launch]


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


def _tags_written(request: Request, removed: bool) -> Iterator[Effect]:
    groups: dict[str, dict[str, str | None]] = defaultdict(dict)
    for tag in request.params["tags"].each():
        value, flag = tag["value"].value, tag["propagateAtLaunch"].text
        shown = value + FLAGS[flag == "true"] if flag and value != UNSHOWN else UNSHOWN
        groups[tag["resourceId"].text][tag["key"].value] = None if removed else shown
    for name, wrote in groups.items():
        yield from tagged([name], wrote, among=request.arn("autoscaling", ""))


def _deleted(request: Request) -> Iterator[Effect]:
    yield Effect(request.params["autoScalingGroupName"].text, among=request.arn("autoscaling", ""))


def scaling_groups(aws: Aws, **params: object) -> Iterator[Json]:
    return aws.pages("autoscaling", "DescribeAutoScalingGroups", "AutoScalingGroups", MaxRecords=100, **params)


class ScalingGroup(Kind):
    name = "Auto Scaling group"
    pattern = r"arn:aws[a-z-]*:autoscaling:[a-z0-9-]+:\d{12}:autoScalingGroup:[\w-]+:autoScalingGroupName/.+"
    link = "ec2/home?region={region}#AutoScalingGroupDetails:id={path[1]}"
    sections = (Section("tags", GroupTag, Shape.MAP, metadata=True),)
    calls = (
        Call("autoscaling", "CreateOrUpdateTags", ("tags",), partial(_tags_written, removed=False)),
        Call("autoscaling", "DeleteTags", ("tags",), partial(_tags_written, removed=True)),
        Call("autoscaling", "DeleteAutoScalingGroup", (), _deleted),
    )
    reads = ("autoscaling:DescribeAutoScalingGroups",)
    writes = ("autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags")
    errors: ClassVar = {"ResourceContention": Failure.RETRYABLE, "ResourceInUse": Failure.RETRYABLE}
    indexed = False

    def read(self, aws: Aws, resources: Sequence[str], sections: Collection[str], ids: bool = False) -> dict[str, Live]:
        lives = {}
        for arns in batches(resources, 50):
            for group in scaling_groups(aws, AutoScalingGroupNames=[_name(arn) for arn in arns]):
                # A group made again under the same name has another ARN.
                if (arn := group["AutoScalingGroupARN"]) in arns:
                    tags = (tag for tag in group.get("Tags", ()) if not reserved(tag["Key"]))
                    items = items_of(
                        "tags", (GroupTag(t["Key"], t.get("Value", ""), t["PropagateAtLaunch"]) for t in tags)
                    )
                    deleting = bool(group.get("Status"))  # Set only while it is being deleted.
                    lives[arn] = Live(arn, items, names=(_name(arn),), others=controller_tags(items), deleting=deleting)
        return lives

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        subnets = {s["SubnetId"] for s in aws.describe("DescribeSubnets", "Subnets", "vpc-id", [vpc] if vpc else [])}
        for group in scaling_groups(aws):
            if not vpc or subnets & {subnet.strip() for subnet in group.get("VPCZoneIdentifier", "").split(",")}:
                yield group["AutoScalingGroupARN"]

    def validate(self, aws: Aws, live: Live, items: Items) -> None:
        check_count(items)

    def plan(self, live: Live, target: Items) -> Plan:
        return TAGGING.plan(live, target)


KIND = ScalingGroup()
