"""VPCs and their subnets. A repair of another kind does not wait for their sections to be imported."""

from collections.abc import Iterable
from functools import cached_property

from undrift.aws.clients import Aws
from undrift.kinds.base import Footprint, Section, deletion
from undrift.kinds.ec2.base import Ec2Kind, ec2_creation, ec2_id, ec2_tags


class Vpc(Ec2Kind):
    name = "VPC"
    pattern, prefix, arn = ec2_id("vpc"), "vpc-", "ec2:vpc/"
    link = "vpcconsole/home?region={region}#VpcDetails:VpcId={id}"
    noun, id_filter = "Vpc", "vpc-id"
    deletions = (deletion("ec2", "DeleteVpc", lambda r: r.params["vpcId"].text),)
    reads = ("ec2:DescribeVpcs",)

    @cached_property
    def sections(self) -> tuple[Section, ...]:  # type: ignore[override]
        from undrift.kinds.ec2.resolution import DHCP, DNS

        return DNS, DHCP, ec2_tags("aws_vpc", "aws_default_vpc")

    def members(self, aws: Aws, cluster: Footprint) -> Iterable[str]:
        return [cluster.vpc]


class Subnet(Ec2Kind):
    name = "subnet"
    pattern, prefix, arn = ec2_id("subnet"), "subnet-", "ec2:subnet/"
    link = "vpcconsole/home?region={region}#SubnetDetails:subnetId={id}"
    noun, id_filter = "Subnet", "subnet-id"
    loss = "If the control plane or a nodegroup was given this subnet, its upgrades and new nodes can now fail."
    creations = (ec2_creation("CreateSubnet", lambda reply: reply["subnet"]["subnetId"]),)
    deletions = (deletion("ec2", "DeleteSubnet", lambda r: r.params["subnetId"].text),)
    reads = ("ec2:DescribeSubnets",)

    @cached_property
    def sections(self) -> tuple[Section, ...]:  # type: ignore[override]
        from undrift.kinds.ec2.subnet_attributes import ATTRIBUTES

        return ATTRIBUTES, ec2_tags("aws_subnet", "aws_default_subnet")

    def members(self, aws: Aws, cluster: Footprint) -> Iterable[str]:
        return cluster.subnets


KINDS = VPC, SUBNET = Vpc(), Subnet()
