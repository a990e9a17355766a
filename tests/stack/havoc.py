"""Console edits to the sandbox's cluster whose repair takes every action that the reconcile role is granted."""

from itertools import permutations

from tests.catalogue import scenery
from undrift_sandbox.estate import BUILDER

PARTNER = "198.51.100.0/24"
OFFICE = "192.0.2.0/24"


def rule(port, cidr, description="Partner"):
    peers = [{"CidrIp": cidr, "Description": description}]
    return [{"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "IpRanges": peers}]


def entry(acl, number, action="allow", cidr=PARTNER):
    return {"NetworkAclId": acl, "RuleNumber": number, "Egress": False} | (
        {"Protocol": "-1", "RuleAction": action, "CidrBlock": cidr} if action else {}
    )


class Havoc:
    """Adds what the estate lacks. Guard its VPC, then call `wreak`."""

    def __init__(self, box):
        self.box, self.estate = box, box.estate
        estate, ec2 = box.estate, box.client("ec2", BUILDER)
        self.spare_acl = ec2.create_network_acl(VpcId=estate.vpc)["NetworkAcl"]["NetworkAclId"]
        ec2.create_network_acl_entry(**entry(estate.acl, 200))
        for port in (22, 25):
            ec2.authorize_security_group_ingress(GroupId=estate.node_group, IpPermissions=rule(port, PARTNER))
            ec2.authorize_security_group_egress(GroupId=estate.node_group, IpPermissions=rule(port, PARTNER))
        self.offices = offices = ec2.create_managed_prefix_list(
            PrefixListName="offices", AddressFamily="IPv4", MaxEntries=1, Entries=[{"Cidr": OFFICE}]
        )["PrefixList"]["PrefixListId"]
        listed = {"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443, "PrefixListIds": [{"PrefixListId": offices}]}
        ec2.authorize_security_group_ingress(GroupId=estate.control_plane_group, IpPermissions=[listed])
        peer = ec2.create_vpc(CidrBlock="10.1.0.0/16")["Vpc"]["VpcId"]
        peering = ec2.create_vpc_peering_connection(VpcId=estate.vpc, PeerVpcId=peer)["VpcPeeringConnection"]
        link = {"VpcPeeringConnectionId": peering["VpcPeeringConnectionId"]}
        ec2.accept_vpc_peering_connection(**link)
        ec2.create_route(RouteTableId=estate.private_route_table, DestinationCidrBlock="10.1.0.0/16", **link)
        self.balancer, self.unprotected = self._balancer("own"), self._balancer("unprotected")
        self._drop_invalid_headers("true", BUILDER)
        box.client("elbv2", BUILDER).add_tags(ResourceArns=[self.balancer], Tags=[{"Key": "team", "Value": "platform"}])
        self._scaling_tag("create_or_update_tags", "team", BUILDER)
        self._furnish_cluster()
        box.events.clear()

    def _furnish_cluster(self):
        """What is read only where it exists. Fargate's pods are in the cluster's own group."""
        box, estate, eks = self.box, self.estate, self.box.client("eks", BUILDER)
        scenery.pod_identity(box)
        pods = {"podExecutionRoleArn": scenery.APP_ROLE, "selectors": [{"namespace": "batch"}]}
        eks.create_fargate_profile(
            clusterName="demo", fargateProfileName="batch", subnets=estate.private_subnets, **pods
        )
        eks.create_access_entry(clusterName="demo", principalArn=scenery.APP_ROLE, type="FARGATE_LINUX")
        for group, peer in permutations((estate.cluster_group, estate.node_group)):
            everything = [{"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": peer}]}]
            box.client("ec2", BUILDER).authorize_security_group_ingress(GroupId=group, IpPermissions=everything)
        box.client("iam", BUILDER).put_role_policy(RoleName="demo-nodes", **scenery.inline("s3:GetObject"))

    def wreak(self, caller="console"):
        for harm in (self._acls, self._groups, self._routes, self._tags, self._eks, self._balancers, self._settings):
            harm(caller)

    def _acls(self, caller):
        ec2, acl = self.box.client("ec2", caller), self.estate.acl
        ec2.replace_network_acl_entry(**entry(acl, 100, "deny", "0.0.0.0/0"))
        ec2.delete_network_acl_entry(**entry(acl, 200, action=None))
        ec2.create_network_acl_entry(**entry(acl, 300, cidr=OFFICE))
        association = ec2.describe_network_acls(NetworkAclIds=[acl])["NetworkAcls"][0]["Associations"][0]
        ec2.replace_network_acl_association(
            AssociationId=association["NetworkAclAssociationId"], NetworkAclId=self.spare_acl
        )

    def _groups(self, caller):
        ec2, group = self.box.client("ec2", caller), self.estate.node_group
        for way in ("ingress", "egress"):
            getattr(ec2, f"revoke_security_group_{way}")(GroupId=group, IpPermissions=rule(22, PARTNER))
            getattr(ec2, f"authorize_security_group_{way}")(GroupId=group, IpPermissions=rule(3389, "0.0.0.0/0"))
            describe = getattr(ec2, f"update_security_group_rule_descriptions_{way}")
            describe(GroupId=group, IpPermissions=rule(25, PARTNER, "Changed"))
        rules = ec2.describe_security_group_rules(Filters=[{"Name": "group-id", "Values": [self.estate.alb_group]}])
        edited = next(one["SecurityGroupRuleId"] for one in rules["SecurityGroupRules"] if not one["IsEgress"])
        form = {"IpProtocol": "tcp", "FromPort": 8443, "ToPort": 8443, "CidrIpv4": PARTNER}
        ec2.modify_security_group_rules(
            GroupId=self.estate.alb_group,
            SecurityGroupRules=[{"SecurityGroupRuleId": edited, "SecurityGroupRule": form}],
        )

    def _routes(self, caller):
        ec2, estate = self.box.client("ec2", caller), self.estate
        table, outside = {"RouteTableId": estate.private_route_table}, {"GatewayId": estate.internet_gateway}
        ec2.replace_route(**table, DestinationCidrBlock="0.0.0.0/0", **outside)
        ec2.create_route(**table, DestinationCidrBlock=OFFICE, **outside)
        ec2.delete_route(**table, DestinationCidrBlock="10.1.0.0/16")
        (public,) = ec2.describe_route_tables(RouteTableIds=[estate.public_route_table])["RouteTables"]
        first, second, _ = (association["RouteTableAssociationId"] for association in public["Associations"])
        ec2.disassociate_route_table(AssociationId=first)
        ec2.replace_route_table_association(AssociationId=second, RouteTableId=estate.main_route_table)

    def _tags(self, caller):
        tags, client = {"team": "nobody", "stray": "yes"}, self.box.client
        pairs = [{"Key": key, "Value": value} for key, value in tags.items()]
        client("ec2", caller).create_tags(Resources=[self.estate.vpc, self.estate.private_subnets[0]], Tags=pairs)
        client("eks", caller).tag_resource(resourceArn=self.estate.nodegroup_arns[0], tags=tags)
        client("elbv2", caller).add_tags(ResourceArns=[self.balancer], Tags=pairs)
        self._scaling_tag("delete_tags", "team", caller)
        self._scaling_tag("create_or_update_tags", "stray", caller)

    def _eks(self, caller):
        eks, estate = self.box.client("eks", caller), self.estate
        eks.update_cluster_config(name=estate.cluster, resourcesVpcConfig={"publicAccessCidrs": ["0.0.0.0/0"]})
        eks.update_nodegroup_config(
            clusterName=estate.cluster, nodegroupName=estate.nodegroups[1], scalingConfig={"maxSize": 60}
        )

    def _settings(self, caller):
        ec2, estate = self.box.client("ec2", caller), self.estate
        ec2.modify_vpc_attribute(VpcId=estate.vpc, EnableDnsHostnames={"Value": False})
        ec2.associate_dhcp_options(VpcId=estate.vpc, DhcpOptionsId="default")
        ec2.modify_subnet_attribute(SubnetId=estate.public_subnets[2], MapPublicIpOnLaunch={"Value": True})
        scenery.edit_list(ec2, self.offices, remove=[OFFICE])
        scaling = self.box.client("autoscaling", caller)
        scaling.update_auto_scaling_group(AutoScalingGroupName=estate.scaling_groups[0], MinSize=1)

    def _balancers(self, caller):
        estate, waf = self.estate, self.box.client("wafv2", caller)
        self.box.client("elbv2", caller).set_security_groups(
            LoadBalancerArn=self.balancer, SecurityGroups=[estate.default_group]
        )
        self._drop_invalid_headers("false", caller)
        waf.disassociate_web_acl(ResourceArn=estate.alb)
        waf.associate_web_acl(ResourceArn=self.unprotected, WebACLArn=estate.web_acl)

    def _balancer(self, name):
        placement = {"Subnets": self.estate.public_subnets, "SecurityGroups": [self.estate.alb_group]}
        (made,) = self.box.client("elbv2", BUILDER).create_load_balancer(Name=name, **placement)["LoadBalancers"]
        return made["LoadBalancerArn"]

    def _drop_invalid_headers(self, value, caller):
        attribute = {"Key": "routing.http.drop_invalid_header_fields.enabled", "Value": value}
        elb = self.box.client("elbv2", caller)
        elb.modify_load_balancer_attributes(LoadBalancerArn=self.balancer, Attributes=[attribute])

    def _scaling_tag(self, call, key, caller):
        tag = {"ResourceId": self.estate.scaling_groups[0], "ResourceType": "auto-scaling-group", "Key": key}
        getattr(self.box.client("autoscaling", caller), call)(Tags=[tag | {"Value": "yes", "PropagateAtLaunch": False}])
