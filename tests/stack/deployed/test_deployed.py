"""The deployed functions, on the built layer, under their own roles."""

import json
import time

from tests.stack.deployed.emulator import eventually
from undrift.controller.compare import compare
from undrift.model.incident import State
from undrift.operations import baselines
from undrift.operations.commit import commit
from undrift.storage.receipts import receipt
from undrift_sandbox import triggers
from undrift_sandbox.clients import session

OPERATOR = "arn:aws:iam::123456789012:user/operator"


def adopt(stack, *resources):
    commit(stack.runtime, baselines.adopt(stack.runtime, resources), OPERATOR)


def drifted(stack, *resources):
    guards = stack.runtime.store.guards(resources).values()
    return [item.ref for found in compare(stack.runtime.aws, guards) for item in found.drift]


def posted(stack, *words):
    return any(all(word in json.dumps(post) for word in words) for post in stack.watched.slack)


def retag(stack, resource):
    stack.watched.client("ec2").create_tags(Resources=[resource], Tags=[{"Key": "team", "Value": "nobody"}])


def states(stack, resource):
    return {incident.state for incident in stack.runtime.history.list([resource])}


def test_a_console_edit_is_repaired_and_posted_to_slack(stack):
    acl = stack.watched.estate.acl
    adopt(stack, acl)
    tcp_only = {"Protocol": "6", "PortRange": {"From": 0, "To": 65535}, "CidrBlock": "0.0.0.0/0"}
    stack.watched.client("ec2").replace_network_acl_entry(
        NetworkAclId=acl, RuleNumber=100, Egress=False, RuleAction="allow", **tcp_only
    )
    assert drifted(stack, acl)

    stack.forward_console_events()

    eventually(lambda: not drifted(stack, acl))
    eventually(lambda: posted(stack, acl, "role/Admin", "undrift undo"))
    eventually(lambda: State.REVERTED in states(stack, acl))
    assert eventually(lambda: receipt(stack.runtime.table)).error == ""


def test_with_only_a_central_topic_in_another_region_alerts_and_alarms_reach_it(emulator):
    sns, sqs = (session("test").client(name, "eu-west-1", endpoint_url=emulator.url) for name in ("sns", "sqs"))
    topic, queue = sns.create_topic(Name="central")["TopicArn"], sqs.create_queue(QueueName="central")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    admit = {
        "Effect": "Allow",
        "Principal": {"Service": "sns.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": arn,
    }
    sqs.set_queue_attributes(QueueUrl=queue, Attributes={"Policy": json.dumps({"Statement": [admit]})})
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn, Attributes={"RawMessageDelivery": "true"})
    stack, heard = emulator.deploy("central-only", CentralTopicArn=topic), []

    def hears(field):
        messages = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10, VisibilityTimeout=600)
        heard.extend(json.loads(message["Body"]) for message in messages.get("Messages", ()))
        return [message[field] for message in heard if field in message]

    def set_state(state):
        alarm = stack.outputs["AlarmNames"].split(",")[0]
        emulator.client("cloudwatch").set_alarm_state(AlarmName=alarm, StateValue=state, StateReason="A test")

    set_state("OK")  # As every new alarm begins.
    adopt(stack, stack.watched.estate.public_subnets[0])
    assert eventually(lambda: hears("stack")) == ["central-only"]
    set_state("ALARM")
    assert eventually(lambda: hears("NewStateValue")) == ["ALARM"]
    set_state("OK")
    eventually(lambda: hears("NewStateValue") == ["ALARM", "OK"])
    assert stack.dead_letters() == []


def test_a_sweep_reads_every_kind_through_the_cut_models(stack):
    estate = stack.watched.estate
    network = [estate.vpc, estate.private_subnets[0], estate.private_route_table, estate.node_group]
    adopt(stack, *network, estate.cluster_arn, estate.nodegroup_arns[0], estate.scaling_group_arns[0], estate.alb)
    retag(stack, estate.vpc)
    stack.watched.events.clear()
    stack.watched.calls.clear()

    reply = stack.invoke(triggers.scheduled("", time.time()), "RequestResponse")

    assert "FunctionError" not in reply, reply["Payload"].read()
    assert {call.service for call in stack.watched.calls} >= {"autoscaling", "ec2", "eks", "elbv2", "wafv2"}
    # The drift reaches the loop through the recheck queue and its event source mapping.
    eventually(lambda: states(stack, estate.vpc) - {State.ADOPTED})
    assert stack.dead_letters() == []


def test_with_guard_clusters_a_deploy_is_all_it_takes(emulator):
    stack = emulator.deploy("hands-off", GuardClusters="demo", Trust="arn:aws:iam::123456789012:role/terraform")
    ec2, table = stack.watched.client("ec2"), stack.watched.estate.private_route_table

    def destinations():
        (found,) = ec2.describe_route_tables(RouteTableIds=[table])["RouteTables"]
        return {route["DestinationCidrBlock"] for route in found["Routes"]}

    stack.invoke(triggers.scheduled("", time.time()))
    assert eventually(lambda: stack.runtime.scopes.get("cluster/demo")).policy.mode == "protect"
    stack.watched.events.clear()
    ec2.delete_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0")
    assert "0.0.0.0/0" not in destinations()

    stack.forward_console_events()

    eventually(lambda: "0.0.0.0/0" in destinations())
    eventually(lambda: State.REVERTED in states(stack, table))
    assert stack.dead_letters() == []
    emulator.sam("delete", "--stack-name", "hands-off", "--no-prompts")  # It would go on guarding the others' account.


def test_a_poison_event_becomes_a_dead_letter(stack):
    poison = triggers.scheduled("", time.time()) | {"detail-type": "AWS API Call via CloudTrail", "detail": {}}
    stack.invoke(poison)
    (letter,) = eventually(stack.dead_letters)
    assert letter["requestPayload"] == poison


def test_an_update_keeps_the_data_and_read_only_then_writes_nothing(emulator, stack):
    group = stack.watched.estate.alb_group
    adopt(stack, group)
    before = stack.runtime.store.get(group).baseline

    updated = emulator.deploy("undrift", SlackWebhook="/undrift/slack-webhook", ReadOnly="true")
    try:
        assert updated.status == "UPDATE_COMPLETE"
        assert updated.runtime.store.get(group).baseline == before
        assert "repair" not in emulator.client("iam").list_role_policies(RoleName=updated.role)["PolicyNames"]
        retag(updated, group)
        updated.forward_console_events()
        eventually(lambda: posted(updated, group, "role/Admin"))
        assert drifted(updated, group) == ["tags/team"]
    finally:
        emulator.deploy("undrift", SlackWebhook="/undrift/slack-webhook", ReadOnly="false")


def test_the_role_is_enforced(emulator):
    """Without this, the others would prove nothing about IAM."""
    stack = emulator.deploy("powerless")
    emulator.client("iam").delete_role_policy(RoleName=stack.role, PolicyName="observe")
    reply = stack.invoke(triggers.scheduled("", time.time()), "RequestResponse")
    assert "AccessDenied" in reply["Payload"].read().decode()


def test_it_deploys_with_no_parameter_and_its_table_outlives_it(emulator):
    stack = emulator.deploy("plain")
    assert stack.status == "CREATE_COMPLETE"
    table = stack.watched.estate.public_route_table
    adopt(stack, table)

    emulator.sam("delete", "--stack-name", "plain", "--no-prompts")

    functions = [each["FunctionName"] for each in emulator.client("lambda").list_functions()["Functions"]]
    assert stack.outputs["FunctionName"] not in functions
    assert stack.runtime.store.get(table).baseline.items["tags/team"] == "platform"
