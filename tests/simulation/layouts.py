"""The accounts that stories start from: the sandbox's `demo` cluster, with more in it to get wrong."""

from dataclasses import replace
from functools import cache
from random import SystemRandom
from unittest.mock import patch

from moto.moto_api._internal import mock_random

from tests.simulation.cloud import Cloud
from tests.simulation.hands import acl_entry, permission
from tests.simulation.record import START
from tests.simulation.replies import ask
from tests.simulation.state import ANYWHERE, EVERY_PORT, Entry, Rule
from tests.simulation.workers import OUTPUTS
from undrift_sandbox import FakeClock, Sandbox
from undrift_sandbox import layouts as sandbox_layouts
from undrift_sandbox.estate import BUILDER, attach_managed_web_acl
from undrift_sandbox.gaps.nodegroups import IMAGE

VPC_RANGE = "10.0.0.0/16"
SSH = Rule("tcp", 22, 22, ANYWHERE)
ALL_TRAFFIC = Rule("all", *EVERY_PORT, ANYWHERE)
BLOCKLIST = ("45.33.32.156/32", "185.220.101.0/24")


class Layout:
    """Built once in a process. Each story gets a copy of its snapshot.

    Its name is one of the sandbox's layouts, or of the methods below, or several joined by `+`.
    """

    def __init__(self, name):
        self.name, self.spare_groups = name, []
        parts = name.split("+")
        with Sandbox(clock=FakeClock(START), layout="demo" if parts[0] in LAYOUTS else parts[0]) as box:
            self.estate, self._box, self._ec2 = box.estate, box, box.client("ec2", BUILDER)
            mock_random.seed(1)  # The estate's own ids came from 0.
            self._furnish()
            self._furnish_cluster()
            for part in filter(LAYOUTS.get, parts):
                LAYOUTS[part](self)
            mock_random.seed()
            # moto's 1,365 images and their snapshots are most of what a copy of the account would cost.
            ec2 = box.account.moto.ec2
            ec2.amis = {IMAGE: ec2.amis[IMAGE]}
            ec2.snapshots = {id: each for id, each in ec2.snapshots.items() if id == ec2.amis[IMAGE].ebs_snapshot.id}
            self.snapshot = box.account.moto.snapshot()
        self._cloud, self._replies = Cloud(self.snapshot, OUTPUTS, FakeClock(START)), {}

    def untouched(self, key, *request):
        if key not in self._replies:
            # botocore draws an id for each request. Only the first story to ask makes this one, so the id must not
            # come from the story's seeded stream.
            with patch("os.urandom", SystemRandom().randbytes):
                self._replies[key] = ask(self._cloud, *request)
        return self._replies[key]

    def _member(self):
        return [{"Key": f"kubernetes.io/cluster/{self.estate.cluster}", "Value": "shared"}]

    def _group(self, name):
        tags = [{"ResourceType": "security-group", "Tags": self._member()}]
        named = {"GroupName": name, "Description": name, "TagSpecifications": tags}
        return self._ec2.create_security_group(VpcId=self.estate.vpc, **named)["GroupId"]

    def _furnish(self):
        """A bastion that the internet can reach, a transit gateway, and a load balancer that no controller owns."""
        box, estate, ec2 = self._box, self.estate, self._ec2
        self.bastion_group = self._group("bastion")
        ec2.authorize_security_group_ingress(GroupId=self.bastion_group, IpPermissions=[permission(SSH)])
        place = {"SubnetId": estate.public_subnets[1], "SecurityGroupIds": [self.bastion_group]}
        (bastion,) = ec2.run_instances(ImageId=IMAGE, MinCount=1, MaxCount=1, **place)["Instances"]
        address = ec2.allocate_address(Domain="vpc", Address="54.210.0.22")["AllocationId"]
        ec2.associate_address(AllocationId=address, InstanceId=bastion["InstanceId"])

        self.transit_gateway = ec2.create_transit_gateway()["TransitGateway"]["TransitGatewayId"]
        place = {"Subnets": estate.public_subnets, "SecurityGroups": [estate.alb_group]}
        made = box.client("elbv2", BUILDER).create_load_balancer(
            Name="admin", Type="application", Tags=self._member(), **place
        )
        self.own_alb = made["LoadBalancers"][0]["LoadBalancerArn"]
        self.web_acls = (estate.web_acl, attach_managed_web_acl(box, self.own_alb, "admin"))

    def _furnish_cluster(self):
        """Two more groups on the control plane, which have no rules, and a taint that evicts."""
        box, estate, eks = self._box, self.estate, self._box.client("eks", BUILDER)
        self.empty_groups = [self._group(name) for name in ("vpn", "tooling")]
        for group in self.empty_groups:
            self._ec2.revoke_security_group_egress(GroupId=group, IpPermissions=[permission(ALL_TRAFFIC)])
        groups = [estate.control_plane_group, *self.empty_groups]
        eks.update_cluster_config(name=estate.cluster, resourcesVpcConfig={"securityGroupIds": groups})
        if estate.nodegroups:
            names = {"clusterName": estate.cluster, "nodegroupName": "system"}
            taint = {"key": "dedicated", "value": "system", "effect": "NO_EXECUTE"}
            eks.update_nodegroup_config(**names, taints={"addOrUpdateTaints": [taint]})
        else:  # Stories go on naming two, and AWS refuses those calls as it does for any that has been deleted.
            stem = estate.cluster_arn.replace(":cluster/", ":nodegroup/")
            self.estate = replace(estate, nodegroup_arns=(f"{stem}/system/0", f"{stem}/workers/0"))
        box.clock.sleep(box.account.update_seconds)
        eks.describe_cluster(name=estate.cluster)

    def plain(self):
        """One ACL that allows everything, and nodes that may send anywhere."""

    def tight(self):
        """An ACL for each tier, and egress from the nodes, that allow what the cluster needs and little else."""
        estate, ec2 = self.estate, self._ec2
        inside = Entry("allow", "all", *EVERY_PORT, VPC_RANGE)
        https, replies = Entry("allow", "tcp", 443, 443, ANYWHERE), Entry("allow", "tcp", 1024, 65535, ANYWHERE)
        blocked, ssh = Entry("deny", "all", *EVERY_PORT, BLOCKLIST[0]), Entry("allow", "tcp", 22, 22, ANYWHERE)
        tiers = {
            estate.private_subnets: ([inside, replies._replace(low=32768)], [inside, https]),
            estate.public_subnets: ([blocked, inside, https, replies, ssh], [inside, https, replies]),
        }
        (default,) = ec2.describe_network_acls(NetworkAclIds=[estate.acl])["NetworkAcls"]
        associations = {each["SubnetId"]: each["NetworkAclAssociationId"] for each in default["Associations"]}
        for subnets, (ingress, egress) in tiers.items():
            acl = ec2.create_network_acl(VpcId=estate.vpc)["NetworkAcl"]["NetworkAclId"]
            for direction, entries in (("ingress", ingress), ("egress", egress)):
                for position, entry in enumerate(entries):
                    ec2.create_network_acl_entry(**acl_entry(acl, direction, 100 + 10 * position, entry))
            for subnet in subnets:
                ec2.replace_network_acl_association(AssociationId=associations[subnet], NetworkAclId=acl)

        nodes = estate.node_group
        needed = [Rule("all", *EVERY_PORT, nodes), Rule("tcp", 443, 443, ANYWHERE)]
        ec2.authorize_security_group_egress(GroupId=nodes, IpPermissions=[permission(rule) for rule in needed])
        ec2.revoke_security_group_egress(GroupId=nodes, IpPermissions=[permission(ALL_TRAFFIC)])

    def crowded(self):
        """Enough guarded groups for one call to trip the brake."""
        self.spare_groups = [self._group(f"service-{number}") for number in range(30)]


LAYOUTS = {"plain": Layout.plain, "tight": Layout.tight, "crowded": Layout.crowded}
NAMES = [*LAYOUTS, *(name for name in sandbox_layouts.LAYOUTS if name != "demo")]

layout = cache(Layout)
