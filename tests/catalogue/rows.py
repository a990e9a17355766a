"""Forty single calls that take an EKS cluster down or open it up, and two more.

Each row makes its call, and reads what the call changes, with ordinary clients.
"""

from collections.abc import Callable
from typing import NamedTuple

from botocore.exceptions import ClientError

from tests.catalogue import scenery as s
from tests.catalogue.scenery import ANYWHERE, DEPLOYERS, WORKERS

REVERT, FIX, REPORT = "revert", "fix", "report"
EVERYTHING = [{"IpProtocol": "-1", "IpRanges": [{"CidrIp": ANYWHERE}]}]
NODES = {"RoleName": "demo-nodes"}


class Row(NamedTuple):
    number: int
    call: str
    reach: str
    make: Callable
    read: Callable
    resource: Callable  # The one that the alert is about.
    impact: str  # Some of its words.
    cuts: bool = False  # It blocks a required path of the sandbox's cluster.


def unless_gone(read):
    def tolerant(w):
        try:
            return read(w)
        except ClientError as error:
            if "NotFound" not in str(error) and "NoSuchEntity" not in str(error):
                raise
            return None

    return tolerant


def rules(w):
    listed = w.ec2.describe_security_group_rules(Filters=[{"Name": "group-id", "Values": [w.node_group]}])
    parts = ("IsEgress", "IpProtocol", "FromPort", "CidrIpv4", "ReferencedGroupInfo", "PrefixListId")
    return sorted(str([rule.get(part) for part in parts]) for rule in listed["SecurityGroupRules"])


def table(w):
    return w.ec2.describe_route_tables(RouteTableIds=[w.private_route_table])["RouteTables"][0]


def routes(w):
    return sorted((route["DestinationCidrBlock"], route["State"]) for route in table(w)["Routes"])


def subnet(w, id):
    return w.ec2.describe_subnets(SubnetIds=[id])["Subnets"][0]


def tags(w, id):
    return {tag["Key"] for tag in w.ec2.describe_tags(Filters=[{"Name": "resource-id", "Values": [id]}])["Tags"]}


def group(w):
    return w.asg.describe_auto_scaling_groups(AutoScalingGroupNames=[w.scaling_groups[1]])["AutoScalingGroups"][0]


def cluster(w):
    return w.eks.describe_cluster(name="demo")["cluster"]


def network(w):
    return {name: sorted(v) if isinstance(v, list) else v for name, v in cluster(w)["resourcesVpcConfig"].items()}


def workers(w):
    return w.eks.describe_nodegroup(**WORKERS)["nodegroup"]


def endpoint(w):
    return w.ec2.describe_vpc_endpoints(VpcEndpointIds=[w.endpoint])["VpcEndpoints"][0]


def grant(w):
    entry, policies = w.eks.describe_access_entry(**DEPLOYERS), w.eks.list_associated_access_policies(**DEPLOYERS)
    return entry["accessEntry"]["kubernetesGroups"], policies["associatedAccessPolicies"]


def attached(w):
    return sorted(policy["PolicyArn"] for policy in w.iam.list_attached_role_policies(**NODES)["AttachedPolicies"])


def coredns(w):
    return w.eks.describe_addon(clusterName="demo", addonName="coredns")["addon"]["configurationValues"]


def reconfigure(w, **network):
    w.eks.update_cluster_config(name="demo", resourcesVpcConfig=network)


def tcp_only(w):
    entry = {"RuleNumber": 100, "Egress": False, "RuleAction": "allow", "CidrBlock": ANYWHERE, "Protocol": "6"}
    w.ec2.replace_network_acl_entry(NetworkAclId=w.acl, PortRange={"From": 0, "To": 65535}, **entry)


def no_autoscaler(w):
    tag = {"ResourceId": w.scaling_groups[1], "ResourceType": "auto-scaling-group"}
    w.asg.delete_tags(Tags=[tag | {"Key": "k8s.io/cluster-autoscaler/enabled"}])


def new_template(w):
    template = {"LaunchTemplateId": w.launch_templates[1]}
    (first,) = w.ec2.describe_launch_template_versions(**template)["LaunchTemplateVersions"]
    w.ec2.create_launch_template_version(**template, LaunchTemplateData=first["LaunchTemplateData"])
    w.eks.update_nodegroup_version(**WORKERS, launchTemplate={"id": w.launch_templates[1], "version": "2"})


def delete_cluster(w):
    for name in w.nodegroups:
        w.eks.delete_nodegroup(clusterName="demo", nodegroupName=name)
    w.box.advance(10, sweeps=False)
    w.eks.delete_cluster(name="demo")


def delete_role(w):
    for policy in attached(w):
        w.iam.detach_role_policy(**NODES, PolicyArn=policy)
    w.iam.delete_role(**NODES)


def of(name, index=None):
    return lambda w: getattr(w, name) if index is None else getattr(w, name)[index]


GROUP, TABLE, CLUSTER, ROLE = of("node_group"), of("private_route_table"), of("cluster_arn"), of("node_role")
SUBNET, NODEGROUP = of("private_subnets", 0), of("nodegroup_arns", 1)

# fmt: off
ROWS = [
    Row(1, "RevokeSecurityGroupIngress", REVERT,
        lambda w: w.ec2.revoke_security_group_ingress(
            GroupId=w.node_group, IpPermissions=s.tcp(10250, w.control_plane_group)),
        rules, GROUP, "kubelets", cuts=True),
    Row(2, "RevokeSecurityGroupEgress", REVERT,
        lambda w: w.ec2.revoke_security_group_egress(GroupId=w.node_group, IpPermissions=EVERYTHING),
        rules, GROUP, "Cluster DNS", cuts=True),
    Row(3, "AuthorizeSecurityGroupIngress", REVERT,
        lambda w: w.ec2.authorize_security_group_ingress(GroupId=w.node_group, IpPermissions=s.tcp(22, ANYWHERE)),
        rules, GROUP, "TCP 22 was opened"),
    Row(4, "ReplaceNetworkAclEntry", REVERT, tcp_only,
        lambda w: sorted(map(str, w.ec2.describe_network_acls(NetworkAclIds=[w.acl])["NetworkAcls"][0]["Entries"])),
        of("acl"), "UDP 53", cuts=True),
    Row(5, "DeleteRoute", REVERT,
        lambda w: w.ec2.delete_route(RouteTableId=w.private_route_table, DestinationCidrBlock=ANYWHERE),
        routes, TABLE, "registries", cuts=True),
    Row(6, "DisassociateRouteTable", REVERT,
        lambda w: w.ec2.disassociate_route_table(AssociationId=table(w)["Associations"][0]["RouteTableAssociationId"]),
        lambda w: sorted(each["SubnetId"] for each in table(w)["Associations"]), TABLE, "registries", cuts=True),
    Row(7, "DeleteNatGateway", REPORT, lambda w: w.ec2.delete_nat_gateway(NatGatewayId=w.nat_gateway),
        routes, TABLE, "registries", cuts=True),
    Row(8, "DeleteSubnet", REPORT, lambda w: w.ec2.delete_subnet(SubnetId=w.spare_subnet),
        unless_gone(lambda w: subnet(w, w.spare_subnet)), of("spare_subnet"), "upgrades"),
    Row(9, "DeleteTags", REVERT,
        lambda w: w.ec2.delete_tags(Resources=[SUBNET(w)], Tags=[{"Key": "karpenter.sh/discovery"}]),
        lambda w: tags(w, SUBNET(w)), SUBNET, "Karpenter places new nodes"),
    Row(10, "CreateTags", REVERT, lambda w: w.ec2.create_tags(Resources=[w.node_group], Tags=s.OURS),
        lambda w: tags(w, w.node_group), GROUP, "targets"),
    Row(11, "DeleteTags", REVERT, no_autoscaler,
        lambda w: sorted(map(str, group(w)["Tags"])), of("scaling_group_arns", 1), "Cluster Autoscaler"),
    Row(12, "ModifyVpcAttribute", REVERT,
        lambda w: w.ec2.modify_vpc_attribute(VpcId=w.vpc, EnableDnsSupport={"Value": False}),
        lambda w: w.ec2.describe_vpc_attribute(VpcId=w.vpc, Attribute="enableDnsSupport")["EnableDnsSupport"],
        of("vpc"), "DNS support was turned off", cuts=True),
    Row(13, "AssociateDhcpOptions", REVERT,
        lambda w: w.ec2.associate_dhcp_options(VpcId=w.vpc, DhcpOptionsId=w.other_options),
        lambda w: w.ec2.describe_vpcs(VpcIds=[w.vpc])["Vpcs"][0]["DhcpOptionsId"], of("vpc"), "DHCP options"),
    Row(14, "ModifySubnetAttribute", REVERT,
        lambda w: w.ec2.modify_subnet_attribute(SubnetId=SUBNET(w), MapPublicIpOnLaunch={"Value": True}),
        lambda w: subnet(w, SUBNET(w))["MapPublicIpOnLaunch"], SUBNET, "public addresses"),
    Row(15, "ModifyVpcEndpoint", FIX,
        lambda w: w.ec2.modify_vpc_endpoint(
            VpcEndpointId=w.endpoint, AddSecurityGroupIds=[w.default_group], RemoveSecurityGroupIds=[w.endpoint_group]),
        lambda w: endpoint(w)["Groups"], of("endpoint"), "registries", cuts=True),
    Row(16, "DeleteVpcEndpoints", REPORT, lambda w: w.ec2.delete_vpc_endpoints(VpcEndpointIds=[w.endpoint]),
        lambda w: endpoint(w)["State"], of("endpoint"), "cut off"),
    Row(17, "DeleteLaunchTemplate", REPORT,
        lambda w: w.ec2.delete_launch_template(LaunchTemplateName="eksctl-demo-nodegroup-workers"),
        lambda w: len(w.ec2.describe_launch_templates()["LaunchTemplates"]), of("launch_templates", 1), "made again"),
    Row(18, "UpdateClusterConfig", REVERT, lambda w: reconfigure(w, publicAccessCidrs=[ANYWHERE]),
        network, CLUSTER, "whole internet"),
    Row(19, "UpdateClusterConfig", REVERT, lambda w: reconfigure(w, endpointPrivateAccess=False),
        network, CLUSTER, "nodes to the API", cuts=True),
    Row(20, "UpdateClusterConfig", REVERT,
        lambda w: w.eks.update_cluster_config(
            name="demo", logging={"clusterLogging": [{"types": ["audit"], "enabled": False}]}),
        lambda w: cluster(w)["logging"], CLUSTER, "audit log was turned off"),
    Row(21, "UpdateClusterVersion", REPORT, lambda w: w.eks.update_cluster_version(name="demo", version="1.34"),
        lambda w: cluster(w)["version"], CLUSTER, "from 1.33 to 1.34"),
    Row(22, "UpdateNodegroupConfig", REVERT,
        lambda w: w.eks.update_nodegroup_config(**WORKERS, scalingConfig={"minSize": 0, "desiredSize": 0}),
        lambda w: (workers(w)["scalingConfig"]["minSize"], group(w)["DesiredCapacity"] >= 2), NODEGROUP, "from 2 to 0"),
    Row(23, "UpdateNodegroupVersion", REPORT, new_template,
        lambda w: workers(w)["launchTemplate"]["version"], NODEGROUP, "Every node was replaced"),
    Row(24, "DeleteNodegroup", REPORT, lambda w: w.eks.delete_nodegroup(**WORKERS),
        unless_gone(workers), NODEGROUP, "Its nodes"),
    Row(25, "DeleteCluster", REPORT, delete_cluster, unless_gone(cluster), CLUSTER, "Its nodes"),
    Row(26, "DeleteAccessEntry", FIX, lambda w: w.eks.delete_access_entry(**DEPLOYERS),
        unless_gone(grant), CLUSTER, "demo-deployer was locked out"),
    Row(27, "AssociateAccessPolicy", FIX,
        lambda w: w.eks.associate_access_policy(**DEPLOYERS, policyArn=s.ADMIN, accessScope={"type": "cluster"}),
        grant, CLUSTER, "made an administrator"),
    Row(28, "UpdateAddon", REPORT,
        lambda w: w.eks.update_addon(clusterName="demo", addonName="coredns", configurationValues='{"replicaCount":0}'),
        coredns, CLUSTER, "configuration of add-on coredns"),
    Row(29, "DeleteAddon", REPORT, lambda w: w.eks.delete_addon(clusterName="demo", addonName="coredns"),
        unless_gone(coredns), CLUSTER, "coredns was removed"),
    Row(30, "DeletePodIdentityAssociation", REPORT,
        lambda w: w.eks.delete_pod_identity_association(clusterName="demo", associationId=w.association),
        lambda w: w.eks.list_pod_identity_associations(clusterName="demo")["associations"], CLUSTER, "shop/storefront"),
    Row(31, "DetachRolePolicy", FIX,
        lambda w: w.iam.detach_role_policy(**NODES, PolicyArn=s.managed("AmazonEKS_CNI_Policy")),
        attached, ROLE, "stripped of AmazonEKS_CNI_Policy"),
    Row(32, "AttachRolePolicy", FIX,
        lambda w: w.iam.attach_role_policy(**NODES, PolicyArn=s.managed("AdministratorAccess")),
        attached, ROLE, "given AdministratorAccess"),
    Row(33, "UpdateAssumeRolePolicy", REPORT,
        lambda w: w.iam.update_assume_role_policy(**NODES, PolicyDocument=s.policy({"AWS": "111122223333"})),
        lambda w: w.iam.get_role(**NODES)["Role"]["AssumeRolePolicyDocument"], ROLE, "Who may assume"),
    Row(34, "DeleteRole", REPORT, delete_role,
        unless_gone(lambda w: w.iam.get_role(**NODES)["Role"]), ROLE, "no rights"),
    Row(35, "DeleteOpenIDConnectProvider", REPORT,
        lambda w: w.iam.delete_open_id_connect_provider(OpenIDConnectProviderArn=w.oidc_provider),
        lambda w: w.iam.list_open_id_connect_providers()["OpenIDConnectProviderList"],
        of("oidc_provider"), "Every service account"),
    Row(36, "ScheduleKeyDeletion", FIX,
        lambda w: w.kms.schedule_key_deletion(KeyId=w.key.rpartition("/")[2], PendingWindowInDays=7),
        lambda w: w.kms.describe_key(KeyId=w.key)["KeyMetadata"]["KeyState"], of("key"), "lost for good"),
    Row(37, "UpdateAutoScalingGroup", REVERT,
        lambda w: w.asg.update_auto_scaling_group(
            AutoScalingGroupName=w.scaling_groups[1], MinSize=0, MaxSize=1, DesiredCapacity=0),
        lambda w: (group(w)["MinSize"], group(w)["MaxSize"], group(w)["DesiredCapacity"] >= 2), NODEGROUP, "lowered"),
    Row(38, "DisassociateWebACL", REVERT, lambda w: w.waf.disassociate_web_acl(ResourceArn=w.alb),
        lambda w: "WebACL" in w.waf.get_web_acl_for_resource(ResourceArn=w.alb), of("alb"), "leaving it open"),
    Row(39, "UpdateWebACL", REPORT, lambda w: s.update_web_acl(w.waf, w.web_acl, "Block"),
        lambda w: s.web_acl(w.waf, w.web_acl)["WebACL"]["DefaultAction"], of("web_acl"), "was blocked"),
    Row(40, "ModifyListener", REPORT,
        lambda w: w.elb.modify_listener(ListenerArn=w.listener, DefaultActions=s.answer("503")),
        lambda w: w.elb.describe_listeners(ListenerArns=[w.listener])["Listeners"], of("own_alb"), "Listener"),
    Row(41, "ModifyManagedPrefixList", REVERT, lambda w: s.edit_list(w.ec2, w.offices, add=[ANYWHERE]),
        lambda w: s.cidrs_of(w.ec2, w.offices), of("offices"), "extended to 0.0.0.0/0"),
    Row(42, "UpdateClusterConfig", REVERT,
        lambda w: reconfigure(w, securityGroupIds=[w.default_group], subnetIds=w.private_subnets[:2]),
        network, CLUSTER, "kubelets", cuts=True),
]
# fmt: on
