"""The calls that a person, a pipeline or a controller makes, in the simulation's own terms."""

from botocore.exceptions import ClientError

from tests.simulation.state import ANYWHERE, Item, holder, section
from undrift_sandbox.callers import ACCOUNT
from undrift_sandbox.gaps.nodegroups import IMAGE

NUMBERS = {"all": "-1", "tcp": "6", "udp": "17"}
DELETED_AS = {
    "sg": ("SecurityGroup", "GroupId"),
    "acl": ("NetworkAcl", "NetworkAclId"),
    "rtb": ("RouteTable", "RouteTableId"),
    "subnet": ("Subnet", "SubnetId"),
}
PATIENCE = 20  # Tries, ten seconds apart, while EKS is busy with another update.


def _ports(rule):
    return {} if rule.protocol == "all" else {"FromPort": rule.low, "ToPort": rule.high}


def _described(rule):
    return {"Description": rule.description} if rule.description else {}


def permission(rule):
    by_cidr = ("Ipv6Ranges", "CidrIpv6") if ":" in rule.peer else ("IpRanges", "CidrIp")
    listed, field = ("UserIdGroupPairs", "GroupId") if rule.peer.startswith("sg-") else by_cidr
    return {"IpProtocol": NUMBERS[rule.protocol], **_ports(rule), listed: [{field: rule.peer, **_described(rule)}]}


def _numbered(acl, direction, number):
    return {"NetworkAclId": acl, "RuleNumber": number, "Egress": direction == "egress"}


def acl_entry(acl, direction, number, entry):
    ports = {} if entry.protocol == "all" else {"PortRange": {"From": entry.low, "To": entry.high}}
    match = {
        "Protocol": NUMBERS[entry.protocol],
        "Ipv6CidrBlock" if ":" in entry.cidr else "CidrBlock": entry.cidr,
        **ports,
    }
    return _numbered(acl, direction, number) | match | {"RuleAction": entry.action}


class Hands:
    """Strands of a story run side by side, so what one means to change may be gone. AWS refuses, and it goes on."""

    def __init__(self, world, chance, caller, arrival=None):
        self.world, self.chance, self.caller, self.arrival = world, chance, caller, arrival
        self.estate = world.layout.estate

    def heard_in(self, seconds):
        """The same hands, whose events all arrive that long from now."""
        return Hands(self.world, self.chance, self.caller, self.world.clock.now() + seconds)

    def call(self, service, operation, **params):
        for _ in range(PATIENCE):
            try:
                return self.world.write(self.caller, self.caller, service, operation, params, arrival=self.arrival)
            except ClientError as error:
                if error.response["Error"]["Code"] != "ResourceInUseException":
                    break
                self.world.clock.sleep(10)
            finally:
                self.world.clock.sleep(self.chance.uniform(0.1, 1.5))
        return None

    def _has(self, resource, name):
        return Item(resource, name) in self.world.record.state

    def _listed(self, operation, key, by, value):
        return self.world.look("ec2", operation, {"Filters": [{"Name": by, "Values": [value]}]})[0][key]

    def _member(self, type):
        tags = {f"kubernetes.io/cluster/{self.estate.cluster}": "shared", "team": "platform"}
        listed = [{"Key": key, "Value": value} for key, value in tags.items()]
        return {"VpcId": self.estate.vpc, "TagSpecifications": [{"ResourceType": type, "Tags": listed}]}

    def delete(self, resource):
        if ":nodegroup/" in resource:
            self.call("eks", "DeleteNodegroup", clusterName=self.estate.cluster, nodegroupName=resource.split("/")[2])
        else:
            noun, field = DELETED_AS[resource.partition("-")[0]]
            self.call("ec2", f"Delete{noun}", **{field: resource})

    def new_subnet(self):
        place = {"CidrBlock": f"10.0.{self.chance.randint(4, 9)}.0/24", "AvailabilityZone": "us-east-1d"}
        made = self.call("ec2", "CreateSubnet", **place, **self._member("subnet"))
        return made and made["Subnet"]["SubnetId"]

    # Security groups

    def new_group(self, name):
        made = self.call(
            "ec2", "CreateSecurityGroup", GroupName=name, Description=name, **self._member("security-group")
        )
        return made and made["GroupId"]

    def allow(self, group, direction, *rules):
        permissions = [permission(rule) for rule in rules]
        self.call("ec2", f"AuthorizeSecurityGroup{direction.title()}", GroupId=group, IpPermissions=permissions)

    def _rule_id(self, group, direction, rule):
        wanted = (direction == "egress", rule.protocol.replace("all", "-1"), rule.peer)
        for found in self._listed("DescribeSecurityGroupRules", "SecurityGroupRules", "group-id", group):
            peer = found.get("CidrIpv4") or found.get("CidrIpv6") or found["ReferencedGroupInfo"]["GroupId"]
            if (found["IsEgress"], found["IpProtocol"], peer) == wanted and _ports(rule).items() <= found.items():
                return found["SecurityGroupRuleId"]
        return None

    def revoke(self, group, direction, rule):
        """By id, as the console does, or by what it allows."""
        id = self.chance.random() < 0.4 and self._rule_id(group, direction, rule)
        named = {"SecurityGroupRuleIds": [id]} if id else {"IpPermissions": [permission(rule)]}
        self.call("ec2", f"RevokeSecurityGroup{direction.title()}", GroupId=group, **named)

    def modify(self, group, direction, old, new):
        if id := self._rule_id(group, direction, old):
            by_cidr = "CidrIpv6" if ":" in new.peer else "CidrIpv4"
            peer = {"ReferencedGroupId" if new.peer.startswith("sg-") else by_cidr: new.peer}
            rule = {"IpProtocol": new.protocol.replace("all", "-1"), **_ports(new), **peer, **_described(new)}
            change = {"SecurityGroupRuleId": id, "SecurityGroupRule": rule}
            self.call("ec2", "ModifySecurityGroupRules", GroupId=group, SecurityGroupRules=[change])

    # Network ACLs

    def put_entry(self, acl, direction, number, entry):
        verb = "Replace" if self._has(acl, f"{direction}/{number}") else "Create"
        self.call("ec2", f"{verb}NetworkAclEntry", **acl_entry(acl, direction, number, entry))

    def delete_entry(self, acl, direction, number):
        self.call("ec2", "DeleteNetworkAclEntry", **_numbered(acl, direction, number))

    def new_acl(self, *entries):
        """With the same entries both ways."""
        acl = self.call("ec2", "CreateNetworkAcl", VpcId=self.estate.vpc)["NetworkAcl"]["NetworkAclId"]
        for position, entry in enumerate(entries):
            for direction in ("ingress", "egress"):
                self.put_entry(acl, direction, 100 + 10 * position, entry)
        return acl

    def _association(self, noun, subnet):
        holders = self._listed(f"Describe{noun}s", f"{noun}s", "association.subnet-id", subnet)
        associations = (each for found in holders for each in found["Associations"])
        return next((each[f"{noun}AssociationId"] for each in associations if each.get("SubnetId") == subnet), None)

    def move_to_acl(self, subnet, acl):
        if association := self._association("NetworkAcl", subnet):
            self.call("ec2", "ReplaceNetworkAclAssociation", AssociationId=association, NetworkAclId=acl)

    # Routes

    def put_route(self, table, destination, target):
        field = {"nat": "NatGatewayId", "igw": "GatewayId", "tgw": "TransitGatewayId"}[target[:3]]
        verb = "Replace" if self._has(table, f"routes/{destination}") else "Create"
        self.call("ec2", f"{verb}Route", RouteTableId=table, DestinationCidrBlock=destination, **{field: target})

    def delete_route(self, table, destination):
        field = "DestinationIpv6CidrBlock" if ":" in destination else "DestinationCidrBlock"
        self.call("ec2", "DeleteRoute", RouteTableId=table, **{field: destination})

    def new_table(self, target):
        table = self.call("ec2", "CreateRouteTable", VpcId=self.estate.vpc)["RouteTable"]["RouteTableId"]
        if target:
            self.put_route(table, ANYWHERE, target)
        return table

    def move_to_table(self, subnet, table):
        """With no table, the subnet falls to the main one."""
        if not holder(self.world.record.state, "rtb-", subnet):
            if table:
                self.call("ec2", "AssociateRouteTable", RouteTableId=table, SubnetId=subnet)
        elif table:
            association = self._association("RouteTable", subnet)
            self.call("ec2", "ReplaceRouteTableAssociation", AssociationId=association, RouteTableId=table)
        else:
            self.call("ec2", "DisassociateRouteTable", AssociationId=self._association("RouteTable", subnet))

    def new_nat(self):
        address = f"54.210.{self.chance.randint(1, 250)}.{self.chance.randint(1, 250)}"
        allocation = self.call("ec2", "AllocateAddress", Domain="vpc", Address=address)["AllocationId"]
        place = {"SubnetId": self.chance.choice(self.estate.public_subnets), "AllocationId": allocation}
        return self.call("ec2", "CreateNatGateway", **place)["NatGateway"]["NatGatewayId"]

    def delete_nat(self, nat):
        self.call("ec2", "DeleteNatGateway", NatGatewayId=nat)

    # EKS

    def update_cluster(self, **changes):
        self.call("eks", "UpdateClusterConfig", name=self.estate.cluster, **changes)

    def set_endpoint(self, public, private, cidrs=None):
        listed = {"publicAccessCidrs": list(cidrs)} if cidrs and public else {}
        self.update_cluster(
            resourcesVpcConfig={"endpointPublicAccess": public, "endpointPrivateAccess": private} | listed
        )

    def set_logging(self, enabled, *types):
        self.update_cluster(logging={"clusterLogging": [{"types": list(types), "enabled": enabled}]})

    def update_nodegroup(self, arn, **changes):
        self.call(
            "eks", "UpdateNodegroupConfig", clusterName=self.estate.cluster, nodegroupName=arn.split("/")[2], **changes
        )

    def set_taint(self, arn, key, effect, value):
        taint = {"key": key, "effect": effect}
        change = {"removeTaints": [taint]} if value is None else {"addOrUpdateTaints": [taint | {"value": value}]}
        self.update_nodegroup(arn, taints=change)

    def new_nodegroup(self, name):
        made = self.call(
            "eks",
            "CreateNodegroup",
            clusterName=self.estate.cluster,
            nodegroupName=name,
            nodeRole=f"arn:aws:iam::{ACCOUNT}:role/demo-nodes",
            subnets=list(self.estate.private_subnets),
            launchTemplate={"name": "eksctl-demo-nodegroup-workers", "version": "1"},
            scalingConfig={"minSize": 1, "maxSize": 3, "desiredSize": 1},
        )
        return made and made["nodegroup"]["nodegroupArn"]

    def scale(self, arn, size):
        """As the cluster autoscaler does it: on the Auto Scaling group, and within its bounds."""
        if not (bounds := section(self.world.record.state, arn, "settings")):
            return
        group = self.estate.scaling_groups[self.estate.nodegroup_arns.index(arn)]
        size = min(max(size, bounds["min_size"]), bounds["max_size"])
        self.call("autoscaling", "SetDesiredCapacity", AutoScalingGroupName=group, DesiredCapacity=size)

    def launch_node(self, subnet, groups):
        tags = {f"kubernetes.io/cluster/{self.estate.cluster}": "owned", "karpenter.sh/nodepool": "default"}
        tagged = [{"ResourceType": "instance", "Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}]
        place = {"SubnetId": subnet, "SecurityGroupIds": groups, "TagSpecifications": tagged}
        self.call("ec2", "RunInstances", ImageId=IMAGE, MinCount=1, MaxCount=1, **place)

    # Load balancers and tags

    def set_web_acl(self, balancer, web_acl):
        if web_acl:
            self.call("wafv2", "AssociateWebACL", WebACLArn=web_acl, ResourceArn=balancer)
        else:
            self.call("wafv2", "DisassociateWebACL", ResourceArn=balancer)

    def set_groups(self, balancer, groups):
        self.call("elbv2", "SetSecurityGroups", LoadBalancerArn=balancer, SecurityGroups=groups)

    def set_attribute(self, balancer, key, value):
        attributes = [{"Key": key, "Value": value}]
        self.call("elbv2", "ModifyLoadBalancerAttributes", LoadBalancerArn=balancer, Attributes=attributes)

    def tag(self, resource, key, value):
        """None removes the tag."""
        tag = {"Key": key} if value is None else {"Key": key, "Value": value}
        match resource.split(":")[2:3], value:
            case [], _:
                self.call("ec2", "DeleteTags" if value is None else "CreateTags", Resources=[resource], Tags=[tag])
            case ["eks"], None:
                self.call("eks", "UntagResource", resourceArn=resource, tagKeys=[key])
            case ["eks"], _:
                self.call("eks", "TagResource", resourceArn=resource, tags={key: value})
            case ["elasticloadbalancing"], None:
                self.call("elbv2", "RemoveTags", ResourceArns=[resource], TagKeys=[key])
            case ["elasticloadbalancing"], _:
                self.call("elbv2", "AddTags", ResourceArns=[resource], Tags=[tag])
            case _:
                tag |= {"ResourceId": resource.rpartition("/")[2], "ResourceType": "auto-scaling-group"}
                verb = "DeleteTags" if value is None else "CreateOrUpdateTags"
                self.call("autoscaling", verb, Tags=[tag | {"PropagateAtLaunch": False}])
