"""What the EC2 kinds share, and the two that have only tags: VPCs and subnets."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from undrift.aws.clients import Aws, Json
from undrift.kinds.base import Kind, deletion
from undrift.kinds.tags import EC2_TAG_CALLS, EC2_TAGGING, TAGS, check_count, controller_tags, tag_items
from undrift.model.plan import Plan
from undrift.model.resource import Items, Live

TAG_WRITES = ("ec2:CreateTags", "ec2:DeleteTags")


def ec2_id(prefix: str) -> str:
    return f"{prefix}-[0-9a-f]{{8,17}}"


class Ec2Kind(Kind):
    noun: str  # As in `Describe<noun>s` and `<noun>Id`.
    id_filter: str

    def describe(self, aws: Aws, by: str, values: Iterable[str]) -> Iterator[Json]:
        return aws.describe(f"Describe{self.noun}s", f"{self.noun}s", by, values)

    def read(self, aws: Aws, resources: Sequence[str], sections: Collection[str], ids: bool = False) -> dict[str, Live]:
        lives = map(self.parse, self.describe(aws, self.id_filter, resources))
        return {live.resource: live for live in lives}

    def parse(self, described: Json) -> Live:
        return self.live(described, {})

    def live(self, described: Json, items: Items, **more: Any) -> Live:
        tags = tag_items(described.get("Tags"))
        resource = described[f"{self.noun}Id"]
        return Live(resource, items | tags, described["VpcId"], others=controller_tags(tags), **more)

    def plan(self, live: Live, target: Items) -> Plan:
        return EC2_TAGGING.plan(live, target)

    def validate(self, aws: Aws, live: Live, items: Items) -> None:
        check_count(items)

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        return (described[f"{self.noun}Id"] for described in self.describe(aws, "vpc-id", [vpc or "*"]))


class Vpc(Ec2Kind):
    name = "VPC"
    pattern = ec2_id("vpc")
    link = "vpcconsole/home?region={region}#VpcDetails:VpcId={id}"
    noun, id_filter = "Vpc", "vpc-id"
    sections = (TAGS,)
    calls = (*EC2_TAG_CALLS, deletion("ec2", "DeleteVpc", lambda r: r.params["vpcId"].text))
    reads = ("ec2:DescribeVpcs",)
    writes = TAG_WRITES


class Subnet(Ec2Kind):
    name = "subnet"
    pattern = ec2_id("subnet")
    link = "vpcconsole/home?region={region}#SubnetDetails:subnetId={id}"
    noun, id_filter = "Subnet", "subnet-id"
    sections = (TAGS,)
    calls = (*EC2_TAG_CALLS, deletion("ec2", "DeleteSubnet", lambda r: r.params["subnetId"].text))
    reads = ("ec2:DescribeSubnets",)
    writes = TAG_WRITES


KINDS = (Vpc(), Subnet())
