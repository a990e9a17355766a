from undrift_sandbox.estate import run_controllers


def test_a_new_sandbox_has_no_past(box):
    assert (box.events, box.calls, box.alerts, box.messages, box.account.history) == ([], [], [], [], [])


def test_nodes_run_in_the_private_subnets_of_three_zones(box, ec2):
    nodes = [node for each in ec2.describe_instances()["Reservations"] for node in each["Instances"]]
    assert {node["SubnetId"] for node in nodes} <= set(box.estate.private_subnets)
    assert {group["GroupId"] for node in nodes for group in node["SecurityGroups"]} == {box.estate.node_group}
    subnets = ec2.describe_subnets(SubnetIds=box.estate.private_subnets)["Subnets"]
    assert len({subnet["AvailabilityZone"] for subnet in subnets}) == 3


def test_the_controllers_change_rules_tags_and_size(box):
    run_controllers(box)
    names = {event["detail"]["eventName"] for event in box.events}
    assert names == {
        "CreateSecurityGroup",
        "AuthorizeSecurityGroupEgress",
        "AuthorizeSecurityGroupIngress",
        "AddTags",
        "CreateOrUpdateTags",
    }
    workers = box.client("eks").describe_nodegroup(clusterName="demo", nodegroupName="workers")["nodegroup"]
    assert workers["scalingConfig"]["desiredSize"] == 5
