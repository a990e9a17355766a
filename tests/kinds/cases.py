"""A case for each section of each kind.

A case gives the section at least one item, yields the resource's id, and then edits the section in the console.
The edit adds no protection, and reverting it does no harm, so nothing but the section's reach decides what follows.
"""

from undrift_sandbox.estate import BUILDER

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


def own_balancer(box):
    """One that the cluster uses, and that no controller owns."""
    (made,) = box.client("elbv2", BUILDER).create_load_balancer(
        Name="own",
        Subnets=box.estate.public_subnets,
        SecurityGroups=[box.estate.alb_group],
        Tags=[{"Key": f"kubernetes.io/cluster/{box.estate.cluster}", "Value": "shared"}],
    )["LoadBalancers"]
    return made["LoadBalancerArn"]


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
