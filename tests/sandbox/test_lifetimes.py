import pytest

from undrift_sandbox.callers import EKS, EKS_NODEGROUP

ROLE = "arn:aws:iam::123456789012:role/any"
WORKERS = {"clusterName": "demo", "nodegroupName": "workers"}


@pytest.fixture
def eks(box):
    return box.client("eks")


def logged(box):
    return [(record["eventName"], record["userIdentity"]["accessKeyId"]) for record in box.account.history]


def new_cluster(box):
    network = {"subnetIds": box.estate.private_subnets}
    return box.client("eks").create_cluster(name="new", roleArn=ROLE, resourcesVpcConfig=network)["cluster"]


def new_workers(box):
    return box.client("eks").create_nodegroup(**WORKERS, nodeRole=ROLE, subnets=box.estate.private_subnets)["nodegroup"]


def scaling_groups(box):
    groups = box.client("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]
    return {group["AutoScalingGroupName"]: group["AutoScalingGroupARN"] for group in groups}


def test_a_nodegroup_is_deleting_and_then_its_role_deletes_its_group(box, eks, refused):
    eks.update_nodegroup_config(**WORKERS, scalingConfig={"maxSize": 9})
    box.account.update_seconds = 60
    eks.delete_nodegroup(**WORKERS)
    box.advance(59)
    assert eks.delete_nodegroup(**WORKERS)["nodegroup"]["status"] == "DELETING"
    assert refused(eks.update_nodegroup_config, **WORKERS, scalingConfig={"maxSize": 8}) == "ResourceInUseException"
    assert tuple(scaling_groups(box)) == box.estate.scaling_groups

    box.advance(1)

    assert logged(box)[-1] == ("DeleteAutoScalingGroup", EKS_NODEGROUP)
    assert refused(eks.describe_nodegroup, **WORKERS) == "ResourceNotFoundException"
    assert tuple(scaling_groups(box)) == box.estate.scaling_groups[:1]


def test_a_cluster_outlasts_its_nodegroups(box, eks, refused):
    for name in box.estate.nodegroups:
        eks.delete_nodegroup(clusterName="demo", nodegroupName=name)
    assert refused(eks.delete_cluster, name="demo") == "ResourceInUseException"
    box.clock.sleep(5)
    eks.delete_cluster(name="demo")
    assert eks.describe_cluster(name="demo")["cluster"]["status"] == "DELETING"
    box.clock.sleep(5)
    assert eks.list_clusters()["clusters"] == []


def test_eks_makes_and_deletes_the_clusters_group(box, eks, ec2, refused):
    group = new_cluster(box)["resourcesVpcConfig"]["clusterSecurityGroupId"]
    eks.delete_cluster(name="new")
    box.advance(5)
    assert logged(box) == [
        ("CreateCluster", "console"),
        ("CreateSecurityGroup", EKS),
        ("DeleteCluster", "console"),
        ("DeleteSecurityGroup", EKS),
    ]
    assert box.account.history[1]["responseElements"]["groupId"] == group
    assert refused(ec2.describe_security_groups, GroupIds=[group]) == "InvalidGroup.NotFound"


def test_a_cluster_that_is_made_again_has_another_date_even_in_the_same_instant(box, eks):
    box.account.update_seconds = 0
    box.clock.sleep(86400)
    first = new_cluster(box)
    eks.delete_cluster(name="new")
    second = new_cluster(box)
    assert first["arn"] == second["arn"]
    assert box.clock.now() == first["createdAt"].timestamp() < second["createdAt"].timestamp()


def test_the_estate_is_a_day_old_on_any_clock(box, eks):
    assert eks.describe_cluster(name="demo")["cluster"]["createdAt"].timestamp() == box.clock.now() - 86400


def test_a_creation_can_take_time(box, eks):
    box.account.create_seconds = 600
    assert new_cluster(box)["status"] == "CREATING"
    box.clock.sleep(600)
    assert eks.describe_cluster(name="new")["cluster"]["status"] == "ACTIVE"


def test_a_nodegroup_that_is_made_again_has_a_new_arn(box, eks):
    eks.delete_nodegroup(**WORKERS)
    box.clock.sleep(5)
    assert new_workers(box)["nodegroupArn"] not in box.estate.nodegroup_arns
    assert logged(box)[2] == ("CreateNodegroup", "console")
    assert logged(box)[-1] == ("CreateAutoScalingGroup", EKS_NODEGROUP)


def test_a_scaling_group_that_is_made_again_has_a_new_arn(box, refused):
    client, name = box.client("autoscaling"), box.estate.scaling_groups[0]
    template = {"LaunchTemplateName": "eksctl-demo-nodegroup-system", "Version": "1"}
    again = {"AutoScalingGroupName": name, "LaunchTemplate": template, "MinSize": 0, "MaxSize": 1}
    again["VPCZoneIdentifier"] = box.estate.private_subnets[0]
    assert refused(client.create_auto_scaling_group, **again) == "AlreadyExists"
    client.delete_auto_scaling_group(AutoScalingGroupName=name, ForceDelete=True)
    client.create_auto_scaling_group(**again)
    assert scaling_groups(box)[name] not in box.estate.scaling_group_arns


def test_a_vpc_takes_its_defaults_with_it_and_nothing_else(ec2, refused):
    vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    own = {"Filters": [{"Name": "vpc-id", "Values": [vpc]}]}

    def parts():
        return [
            *(each["NetworkAclId"] for each in ec2.describe_network_acls(**own)["NetworkAcls"]),
            *(each["RouteTableId"] for each in ec2.describe_route_tables(**own)["RouteTables"]),
            *(each["GroupId"] for each in ec2.describe_security_groups(**own)["SecurityGroups"]),
        ]

    acl, table, group = parts()
    assert refused(ec2.delete_network_acl, NetworkAclId=acl) == "InvalidParameterValue"
    assert refused(ec2.delete_route_table, RouteTableId=table) == "DependencyViolation"
    assert refused(ec2.delete_security_group, GroupId=group) == "CannotDelete"
    other = ec2.create_security_group(GroupName="other", Description="other", VpcId=vpc)["GroupId"]
    assert refused(ec2.delete_vpc, VpcId=vpc) == "DependencyViolation"

    ec2.delete_security_group(GroupId=other)
    ec2.delete_vpc(VpcId=vpc)

    assert parts() == []


def test_a_creation_is_logged_with_the_id_where_cloudtrail_has_it(box, ec2):
    vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.9.0.0/24")["Subnet"]["SubnetId"]
    acl = ec2.create_network_acl(VpcId=vpc)["NetworkAcl"]["NetworkAclId"]
    table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    group = ec2.create_security_group(GroupName="a", Description="b", VpcId=vpc)["GroupId"]

    replies = [record["responseElements"] for record in box.account.history]
    assert replies[0]["vpc"]["vpcId"] == vpc
    assert replies[1]["subnet"].items() >= {"subnetId": subnet, "vpcId": vpc}.items()
    assert replies[2]["networkAcl"].items() >= {"networkAclId": acl, "vpcId": vpc, "isDefault": False}.items()
    assert replies[3]["routeTable"].items() >= {"routeTableId": table, "vpcId": vpc}.items()
    assert replies[4].items() >= {"groupId": group, "_return": True}.items()
    assert box.account.history[4]["requestParameters"] == {"groupName": "a", "groupDescription": "b", "vpcId": vpc}


def test_the_record_of_an_eks_creation_names_none_of_its_parts(box):
    arn = new_cluster(box)["arn"]
    cluster = box.account.history[0]["responseElements"]["cluster"]
    assert (cluster["arn"], cluster["status"]) == (arn, "CREATING")
    assert "clusterSecurityGroupId" not in cluster["resourcesVpcConfig"]


def test_the_loss_of_a_gateway_is_logged_in_the_shape_of_its_call(box, ec2):
    estate = box.estate
    ec2.delete_nat_gateway(NatGatewayId=estate.nat_gateway)
    ec2.detach_internet_gateway(InternetGatewayId=estate.internet_gateway, VpcId=estate.vpc)
    assert [record["requestParameters"] for record in box.account.history] == [
        {"DeleteNatGatewayRequest": {"NatGatewayId": estate.nat_gateway}},
        {"internetGatewayId": estate.internet_gateway, "vpcId": estate.vpc},
    ]


def test_a_deleted_nat_gateway_frees_its_address_for_the_next(box, ec2):
    (old,) = ec2.describe_nat_gateways()["NatGateways"]
    ec2.delete_nat_gateway(NatGatewayId=old["NatGatewayId"])
    (address,) = old["NatGatewayAddresses"]
    new = ec2.create_nat_gateway(SubnetId=old["SubnetId"], AllocationId=address["AllocationId"])["NatGateway"]
    assert new["NatGatewayAddresses"][0]["PublicIp"] == address["PublicIp"]


def test_a_new_version_of_its_template_replaces_a_nodegroups_nodes(box, eks, ec2, refused):
    name, groups = "eksctl-demo-nodegroup-workers", [box.estate.alb_group]
    ec2.create_launch_template_version(LaunchTemplateName=name, LaunchTemplateData={"SecurityGroupIds": groups})
    other = {"name": "eksctl-demo-nodegroup-system"}
    assert refused(eks.update_nodegroup_version, **WORKERS, launchTemplate=other) == "InvalidParameterException"

    eks.update_nodegroup_version(**WORKERS, launchTemplate={"name": name, "version": "2"})
    box.clock.sleep(5)

    assert eks.describe_nodegroup(**WORKERS)["nodegroup"]["launchTemplate"]["version"] == "2"
    own = {"tag:eks:nodegroup-name": "workers", "instance-state-name": "running"}
    found = ec2.describe_instances(Filters=[{"Name": key, "Values": [value]} for key, value in own.items()])
    nodes = [node for each in found["Reservations"] for node in each["Instances"]]
    assert [[group["GroupId"] for group in node["SecurityGroups"]] for node in nodes] == [groups] * 3


def test_a_templates_own_tags_are_not_among_its_data(ec2):
    tagged = [{"ResourceType": "launch-template", "Tags": [{"Key": "team", "Value": "shop"}]}]
    ec2.create_launch_template(LaunchTemplateName="new", LaunchTemplateData={"KeyName": "a"}, TagSpecifications=tagged)
    (version,) = ec2.describe_launch_template_versions(LaunchTemplateName="new")["LaunchTemplateVersions"]
    assert not version["LaunchTemplateData"].get("TagSpecifications")
