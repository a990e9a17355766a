"""A case for each section of each kind.

A case gives the section at least one item, yields the resource's id, and then edits the section in the console.
The edit adds no protection, and reverting it does no harm, so nothing but the section's reach decides what follows.
"""

from tests.catalogue import scenery
from tests.catalogue.scenery import DEPLOYERS, inline, own_balancer
from undrift_sandbox.estate import BUILDER, NODE_ROLE

CASES = {}  # By the kind's name and the section's.
OFFICE = "10.99.0.0/16"


def case(kind, section):
    def register(play):
        assert CASES.setdefault((kind, section), play) is play, f"{kind} {section} has two cases"
        return play

    return register


def retag(box, resource):
    for caller, team in ((BUILDER, "platform"), ("console", "nobody")):
        tags = [{"Key": "team", "Value": team}]
        match resource.split(":")[2:3]:
            case ["autoscaling"]:
                group = {"ResourceId": resource.partition("/")[2], "ResourceType": "auto-scaling-group"}
                tag = tags[0] | group | {"PropagateAtLaunch": False}
                box.client("autoscaling", caller).create_or_update_tags(Tags=[tag])
            case ["eks"]:
                box.client("eks", caller).tag_resource(resourceArn=resource, tags={"team": team})
            case ["elasticloadbalancing"]:
                box.client("elbv2", caller).add_tags(ResourceArns=[resource], Tags=tags)
            case _:
                box.client("ec2", caller).create_tags(Resources=[resource], Tags=tags)
        if caller == BUILDER:
            yield resource


case("VPC", "tags")(lambda box: retag(box, box.estate.vpc))
case("subnet", "tags")(lambda box: retag(box, box.estate.private_subnets[0]))
case("network ACL", "tags")(lambda box: retag(box, box.estate.acl))
case("security group", "tags")(lambda box: retag(box, box.estate.node_group))
case("route table", "tags")(lambda box: retag(box, box.estate.private_route_table))
case("EKS cluster", "tags")(lambda box: retag(box, box.estate.cluster_arn))
case("nodegroup", "tags")(lambda box: retag(box, box.estate.nodegroup_arns[0]))
case("Auto Scaling group", "tags")(lambda box: retag(box, box.estate.scaling_group_arns[0]))
case("load balancer", "tags")(lambda box: retag(box, own_balancer(box)))


def allow(ec2, acl, number, egress, cidr):
    entry = {"RuleNumber": number, "Egress": egress, "Protocol": "-1", "RuleAction": "allow", "CidrBlock": cidr}
    ec2.create_network_acl_entry(NetworkAclId=acl, **entry)


@case("network ACL", "ingress")
def a_needless_ingress_entry(box):
    yield box.estate.acl
    allow(box.client("ec2"), box.estate.acl, 200, False, OFFICE)


@case("network ACL", "egress")
def a_needless_egress_entry(box):
    yield box.estate.acl
    allow(box.client("ec2"), box.estate.acl, 200, True, OFFICE)


@case("network ACL", "subnets")
def a_subnet_moves_to_a_twin_acl(box):
    builder = box.client("ec2", BUILDER)
    twin = builder.create_network_acl(VpcId=box.estate.vpc)["NetworkAcl"]["NetworkAclId"]
    for egress in (False, True):
        allow(builder, twin, 100, egress, "0.0.0.0/0")
    yield box.estate.acl
    (acl,) = builder.describe_network_acls(NetworkAclIds=[box.estate.acl])["NetworkAcls"]
    association = acl["Associations"][0]["NetworkAclAssociationId"]
    box.client("ec2").replace_network_acl_association(AssociationId=association, NetworkAclId=twin)


RULE = [{"IpProtocol": "tcp", "FromPort": 8080, "ToPort": 8080, "IpRanges": [{"CidrIp": OFFICE}]}]


@case("security group", "ingress")
def an_extra_ingress_rule(box):
    yield box.estate.node_group
    box.client("ec2").authorize_security_group_ingress(GroupId=box.estate.node_group, IpPermissions=RULE)


@case("security group", "egress")
def an_extra_egress_rule(box):
    yield box.estate.node_group
    box.client("ec2").authorize_security_group_egress(GroupId=box.estate.node_group, IpPermissions=RULE)


@case("route table", "routes")
def a_needless_route(box):
    yield box.estate.private_route_table
    route = {"DestinationCidrBlock": OFFICE, "NatGatewayId": box.estate.nat_gateway}
    box.client("ec2").create_route(RouteTableId=box.estate.private_route_table, **route)


@case("route table", "subnets")
def a_subnet_moves_to_a_twin_table(box):
    builder = box.client("ec2", BUILDER)
    twin = builder.create_route_table(VpcId=box.estate.vpc)["RouteTable"]["RouteTableId"]
    builder.create_route(RouteTableId=twin, DestinationCidrBlock="0.0.0.0/0", NatGatewayId=box.estate.nat_gateway)
    yield box.estate.private_route_table
    (table,) = builder.describe_route_tables(RouteTableIds=[box.estate.private_route_table])["RouteTables"]
    association = table["Associations"][0]["RouteTableAssociationId"]
    box.client("ec2").replace_route_table_association(AssociationId=association, RouteTableId=twin)


@case("EKS cluster", "settings")
def another_upgrade_policy(box):
    yield box.estate.cluster_arn
    box.client("eks").update_cluster_config(name=box.estate.cluster, upgradePolicy={"supportType": "STANDARD"})


@case("EKS cluster", "logging")
def a_log_is_switched_off(box):
    yield box.estate.cluster_arn
    logging = {"clusterLogging": [{"types": ["audit"], "enabled": False}]}
    box.client("eks").update_cluster_config(name=box.estate.cluster, logging=logging)


def update_nodegroup(box, **update):
    yield box.estate.nodegroup_arns[0]
    names = {"clusterName": box.estate.cluster, "nodegroupName": box.estate.nodegroups[0]}
    box.client("eks").update_nodegroup_config(**names, **update)


@case("nodegroup", "settings")
def a_lower_maximum(box):
    yield from update_nodegroup(box, scalingConfig={"maxSize": 5})


@case("nodegroup", "labels")
def an_extra_label(box):
    yield from update_nodegroup(box, labels={"addOrUpdateLabels": {"stray": "yes"}})


@case("nodegroup", "taints")
def an_extra_taint(box):
    yield from update_nodegroup(box, taints={"addOrUpdateTaints": [{"key": "stray", "effect": "PREFER_NO_SCHEDULE"}]})


@case("load balancer", "web_acl")
def the_web_acl_is_detached(box):
    yield box.estate.alb
    box.client("wafv2").disassociate_web_acl(ResourceArn=box.estate.alb)


@case("load balancer", "security_groups")
def an_extra_group(box):
    balancer = own_balancer(box)
    yield balancer
    groups = [box.estate.alb_group, box.estate.default_group]
    box.client("elbv2").set_security_groups(LoadBalancerArn=balancer, SecurityGroups=groups)


@case("load balancer", "attributes")
def deletion_protection_is_switched_off(box):
    balancer = own_balancer(box)

    def protect(value, caller):
        attributes = [{"Key": "deletion_protection.enabled", "Value": value}]
        box.client("elbv2", caller).modify_load_balancer_attributes(LoadBalancerArn=balancer, Attributes=attributes)

    protect("true", BUILDER)
    yield balancer
    protect("false", "console")


@case("load balancer", "listeners")
def another_listener(box):
    balancer = own_balancer(box)
    scenery.listener(box, balancer)
    yield balancer
    settings = {"Protocol": "HTTP", "Port": 8080, "DefaultActions": scenery.answer("200")}
    box.client("elbv2").create_listener(LoadBalancerArn=balancer, **settings)


def one_call(kind, section, resource, service, operation, params, first=lambda box: None):
    """`resource` and `params` are functions of the estate."""

    @case(kind, section)
    def play(box):
        first(box)
        yield resource(box.estate)
        getattr(box.client(service), operation)(**params(box.estate))


def on_cluster(section, operation, params, **more):
    one_call("EKS cluster", section, lambda e: e.cluster_arn, "eks", operation, params, **more)


def placed(estate, **network):
    whole = {"subnetIds": estate.private_subnets, "securityGroupIds": [estate.control_plane_group]}
    return {"name": "demo", "resourcesVpcConfig": whole | network}


on_cluster("groups", "update_cluster_config", lambda e: placed(e, securityGroupIds=[]))
on_cluster("subnets", "update_cluster_config", lambda e: placed(e, subnetIds=e.private_subnets[1:]))
on_cluster("versions", "update_cluster_version", lambda e: {"name": "demo", "version": "1.34"})
on_cluster("access", "create_access_entry", lambda e: {"clusterName": "demo", "principalArn": scenery.APP_ROLE})
on_cluster(
    "access_policies",
    "disassociate_access_policy",
    lambda e: DEPLOYERS | {"policyArn": scenery.ADMIN.replace("ClusterAdmin", "Edit")},
)
on_cluster("addons", "create_addon", lambda e: {"clusterName": "demo", "addonName": "kube-proxy"})
on_cluster(
    "pod_identity",
    "create_pod_identity_association",
    lambda e: {"clusterName": "demo", "namespace": "a", "serviceAccount": "b", "roleArn": NODE_ROLE},
    first=scenery.pod_identity,
)
one_call(
    "nodegroup",
    "versions",
    lambda e: e.nodegroup_arns[1],
    "eks",
    "update_nodegroup_version",
    lambda e: scenery.WORKERS | {"version": "1.34"},
)
one_call(
    "nodegroup",
    "access",
    lambda e: e.nodegroup_arns[1],
    "eks",
    "delete_access_entry",
    lambda e: {"clusterName": "demo", "principalArn": NODE_ROLE},
)
one_call(
    "VPC",
    "dns",
    lambda e: e.vpc,
    "ec2",
    "modify_vpc_attribute",
    lambda e: {"VpcId": e.vpc, "EnableDnsHostnames": {"Value": False}},
)
one_call(
    "VPC",
    "dhcp",
    lambda e: e.vpc,
    "ec2",
    "associate_dhcp_options",
    lambda e: {"VpcId": e.vpc, "DhcpOptionsId": "default"},
)
one_call(
    "subnet",
    "attributes",
    lambda e: e.public_subnets[0],
    "ec2",
    "modify_subnet_attribute",
    lambda e: {"SubnetId": e.public_subnets[0], "MapPublicIpOnLaunch": {"Value": True}},
)
one_call(
    "launch template",
    "versions",
    lambda e: e.launch_templates[0],
    "ec2",
    "modify_launch_template",
    lambda e: {"LaunchTemplateId": e.launch_templates[0], "DefaultVersion": "2"},
    first=lambda box: box.client("ec2", BUILDER).create_launch_template_version(
        LaunchTemplateId=box.estate.launch_templates[0], LaunchTemplateData={"InstanceType": "m5.xlarge"}
    ),
)
one_call(
    "OIDC provider",
    "audiences",
    lambda e: e.oidc_provider,
    "iam",
    "add_client_id_to_open_id_connect_provider",
    lambda e: {"OpenIDConnectProviderArn": e.oidc_provider, "ClientID": "anyone"},
)
one_call("KMS key", "key_state", lambda e: e.key, "kms", "disable_key", lambda e: {"KeyId": e.key})
one_call(
    "KMS key",
    "key_policy",
    lambda e: e.key,
    "kms",
    "put_key_policy",
    lambda e: {"KeyId": e.key, "PolicyName": "default", "Policy": scenery.policy("*", action="kms:*")},
)


def on_role(section, operation, *forms):
    """The builder makes the call in each form but the last."""

    @case("IAM role", section)
    def play(box):
        for form in forms[:-1]:
            getattr(box.client("iam", BUILDER), operation)(RoleName="demo-nodes", **form)
        yield NODE_ROLE
        getattr(box.client("iam"), operation)(RoleName="demo-nodes", **forms[-1])


on_role("attached_policies", "attach_role_policy", {"PolicyArn": scenery.managed("ReadOnlyAccess")})
on_role("inline_policies", "put_role_policy", inline("s3:GetObject"), inline("s3:*"))
on_role("trust_policy", "update_assume_role_policy", {"PolicyDocument": scenery.policy({"AWS": "111122223333"})})
on_role("boundary", "put_role_permissions_boundary", *({"PermissionsBoundary": scenery.managed(n)} for n in "AB"))


def on_endpoint(section, params):
    @case("VPC endpoint", section)
    def play(box):
        endpoint = scenery.gateway_endpoint(box) if section == "tables" else scenery.interface_endpoint(box)[0]
        yield endpoint
        box.client("ec2").modify_vpc_endpoint(VpcEndpointId=endpoint, **params(box.estate))


on_endpoint("groups", lambda e: {"AddSecurityGroupIds": [e.default_group]})
on_endpoint("subnets", lambda e: {"RemoveSubnetIds": e.private_subnets[1:]})
on_endpoint("tables", lambda e: {"RemoveRouteTableIds": [e.private_route_table]})
on_endpoint("dns", lambda e: {"PrivateDnsEnabled": False})
on_endpoint("endpoint_policy", lambda e: {"PolicyDocument": scenery.policy("*", action="ecr:Get*")})


@case("prefix list", "entries")
def an_entry_is_swapped(box):
    listed = scenery.prefix_list(box, box.estate.node_group, 22, OFFICE)
    yield listed
    scenery.edit_list(box.client("ec2"), listed, add=["10.98.0.0/16"], remove=[OFFICE])


@case("WAF web ACL", "default_action")
def everything_is_blocked(box):
    yield box.estate.web_acl
    scenery.update_web_acl(box.client("wafv2"), box.estate.web_acl, "Block")


@case("WAF web ACL", "acl_rules")
def a_rule_blocks_more(box):
    scenery.update_web_acl(box.client("wafv2", BUILDER), box.estate.web_acl, rules=[scenery.blocking("geo", "AQ")])
    yield box.estate.web_acl
    scenery.update_web_acl(box.client("wafv2"), box.estate.web_acl, rules=[scenery.blocking("geo", "AQ", "BV")])
