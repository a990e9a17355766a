"""template.yaml, held to what the code declares and to AWS's limits."""

import json
import re
import tomllib
from urllib.parse import quote

import pytest
import yaml

import undrift
from tests.stack.iam import arn
from undrift.alerts.alarms import MEANINGS
from undrift.kinds.registry import all_kinds
from undrift.settings import Settings
from undrift_sandbox.callers import ACCOUNT
from undrift_sandbox.patterns import matches
from undrift_sandbox.template import ROOT, Template
from undrift_sandbox.trail import envelope

EVERYTHING = {
    "AlertEmail": "on-call@example.com",
    "CentralTopicArn": "arn:aws:sns:us-east-1:111122223333:central",
    "CreateDashboard": "true",
    "SlackWebhook": "/undrift/slack-webhook",
}
TEMPLATE = Template(EVERYTHING)
SOURCE = (ROOT / "template.yaml").read_text()
RULES = {id: TEMPLATE.properties(id) for id in TEMPLATE.ids("AWS::Events::Rule")}
PATTERNS = {id: rule["EventPattern"] for id, rule in RULES.items() if "EventPattern" in rule}
DECLARED = sorted({(call.service, call.name) for kind in all_kinds() for call in kind.calls})
DEAD_LETTERS = TEMPLATE.arn("DeadLetterQueue")


def each(type):
    return [TEMPLATE.properties(id) for id in TEMPLATE.ids(type)]


def event(service, name, parameters=None, **more):
    detail = {"eventSource": f"{service}.amazonaws.com", "eventName": name, "requestParameters": parameters}
    return envelope(f"aws.{service}", "AWS API Call via CloudTrail", 0, detail | more)


def deliveries(event):
    return sum(matches(pattern, event) for pattern in PATTERNS.values())


def test_the_rules_name_exactly_the_calls_that_the_kinds_declare():
    choices = [choice for p in PATTERNS.values() for choice in p["detail"].get("$or", [p["detail"]])]
    named = [(s.removesuffix(".amazonaws.com"), n) for c in choices for s in c["eventSource"] for n in c["eventName"]]
    assert sorted(named) == DECLARED


@pytest.mark.parametrize("dropped", [None, {"omitted": True, "originalSize": 150_000}])
def test_every_declared_call_arrives_once_even_with_its_parameters_dropped(dropped):
    assert {deliveries(event(service, name, dropped)) for service, name in DECLARED} == {1}


@pytest.mark.parametrize("change", [{"account": "111122223333"}, {"region": "eu-west-1"}, {"source": "my.app"}])
def test_an_event_from_elsewhere_does_not_arrive(change):
    assert not any(deliveries(event(service, name) | change) for service, name in DECLARED)


@pytest.mark.parametrize("change", [{"errorCode": "Client.DryRunOperation"}, {"eventSource": "rds.amazonaws.com"}])
def test_a_failed_call_or_another_services_does_not_arrive(change):
    assert not any(deliveries(event(service, name, **change)) for service, name in DECLARED)


@pytest.mark.parametrize(
    ("ids", "arrives"),
    [
        *(([f"{prefix}-0a1b2c3d"], True) for prefix in ("acl", "rtb", "sg", "subnet", "vpc")),
        *(([f"{prefix}-0a1b2c3d"], False) for prefix in ("i", "vol", "eni", "snap", "sgr", "vpce", "lt")),
        (["i-0a1b2c3d", "sg-0a1b2c3d"], True),
    ],
)
@pytest.mark.parametrize("name", ["CreateTags", "DeleteTags"])
def test_ec2_tag_calls_arrive_only_for_guardable_ids(name, ids, arrives):
    parameters = {"resourcesSet": {"items": [{"resourceId": id} for id in ids]}}
    assert deliveries(event("ec2", name, parameters)) == arrives


@pytest.mark.parametrize(
    ("service", "path", "arrives"),
    [
        *(("ec2", f"{type}/x", True) for type in ("network-acl", "route-table", "security-group", "subnet", "vpc")),
        *(("ec2", f"{type}/x", False) for type in ("instance", "volume", "vpc-endpoint", "security-group-rule")),
        ("eks", "cluster/demo", True),
        ("eks", "nodegroup/demo/workers/1", True),
        ("eks", "addon/cluster/coredns/1", False),
        ("elasticloadbalancing", "loadbalancer/app/web/1", True),
        ("elasticloadbalancing", "targetgroup/web/1", False),
        ("elasticloadbalancing", "listener/app/web/1/2", False),
    ],
)
def test_tag_calls_by_arn_arrive_only_for_guardable_types(service, path, arrives):
    resource = arn(service, path)
    events = [event("tagging", "TagResources", {"resourceARNList": [arn("sqs", "other"), resource]})]
    if service == "eks":
        forms = (resource, quote(resource, safe=""), quote(resource, safe=":"))
        events += [event(service, "UntagResource", {"resourceArn": form}) for form in forms]
    if service == "elasticloadbalancing":
        events.append(event(service, "AddTags", {"resourceArns": [resource]}))
    assert {deliveries(one) for one in events} == {arrives}


def test_undrifts_own_calls_arrive():
    role = {"type": "AssumedRole", "sessionContext": {"sessionIssuer": {"arn": TEMPLATE.arn("ReconcileRole")}}}
    assert deliveries(event("ec2", "AuthorizeSecurityGroupEgress", {"groupId": "sg-1"}, userIdentity=role)) == 1


def test_every_rule_may_invoke_the_function_and_is_known_to_the_cli():
    permitted = {p["SourceArn"] for p in each("AWS::Lambda::Permission") if p["Principal"] == "events.amazonaws.com"}
    assert permitted == {TEMPLATE.arn(id) for id in RULES}
    assert {target["Arn"] for rule in RULES.values() for target in rule["Targets"]} == {
        TEMPLATE.arn("ReconcileFunction")
    }
    assert set(TEMPLATE.outputs()["RuleNames"].split(",")) == {TEMPLATE.name(id) for id in RULES}


def test_whatever_is_given_up_on_becomes_a_dead_letter():
    assert {RULES[id]["Targets"][0]["DeadLetterConfig"]["Arn"] for id in PATTERNS} == {DEAD_LETTERS}
    failures = {c["FunctionName"]: c["DestinationConfig"] for c in each("AWS::Lambda::EventInvokeConfig")}
    functions = TEMPLATE.ids("AWS::Serverless::Function")
    assert failures == {TEMPLATE.name(id): {"OnFailure": {"Destination": DEAD_LETTERS}} for id in functions}
    for id in ("RecheckQueue", "SlackSubscription", "RelaySubscription"):
        assert TEMPLATE.properties(id)["RedrivePolicy"]["deadLetterTargetArn"] == DEAD_LETTERS
    rules, topic = TEMPLATE.properties("DeadLetterPolicy")["PolicyDocument"]["Statement"]
    assert set(rules["Condition"]["ArnEquals"]["aws:SourceArn"]) == {TEMPLATE.arn(id) for id in PATTERNS}
    assert topic["Condition"]["ArnEquals"]["aws:SourceArn"] == [TEMPLATE.arn("Topic"), TEMPLATE.arn("AlarmTopic")]


def test_the_function_deploys_on_a_new_account_and_no_drift_can_cut_it_off():
    function = TEMPLATE.function("ReconcileFunction")
    rechecks = function["Events"]["Rechecks"]["Properties"]
    assert not {"ReservedConcurrentExecutions", "VpcConfig"} & function.keys()
    assert rechecks["ScalingConfig"]["MaximumConcurrency"] <= 5
    assert TEMPLATE.properties("RecheckQueue")["VisibilityTimeout"] >= 6 * function["Timeout"]
    assert rechecks["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
    assert "MaximumBatchingWindowInSeconds" not in rechecks
    assert function["RecursiveLoop"] == "Allow"


@pytest.mark.parametrize("parameters", [{}, EVERYTHING, {"ReadOnly": "true", "RetentionDays": "30"}])
def test_the_function_and_the_cli_get_the_same_settings(parameters):
    template = Template(parameters)
    settings = Settings.from_environment(template.function("ReconcileFunction")["Variables"])
    assert settings == Settings.from_outputs(template.outputs())
    assert (settings.account, settings.read_only) == (ACCOUNT, "ReadOnly" in parameters)
    assert all(template.outputs().values()), "CloudFormation refuses an empty output"


def test_the_stack_reports_the_packages_version():
    assert TEMPLATE.outputs()["Version"] == undrift.__version__


def test_no_arn_assumes_a_partition():
    assert "arn:aws:" not in SOURCE


def test_alarms_can_reach_the_encrypted_topics():
    topics = [TEMPLATE.arn(id) for id in TEMPLATE.ids("AWS::SNS::Topic")]
    cloudwatch = {"Service": "cloudwatch.amazonaws.com"}
    assert all(set(alarm["AlarmActions"]) == set(topics) for alarm in each("AWS::CloudWatch::Alarm"))
    admitting = [s for policy in each("AWS::SNS::TopicPolicy") for s in policy["PolicyDocument"]["Statement"]]
    assert [s["Resource"] for s in admitting if s["Principal"] == cloudwatch] == topics
    assert {TEMPLATE.properties(id)["KmsMasterKeyId"] for id in ("Topic", "EmailTopic")} == {TEMPLATE.name("TopicKey")}
    assert cloudwatch in [s["Principal"] for s in TEMPLATE.properties("TopicKey")["KeyPolicy"]["Statement"]]
    assert all(queue["SqsManagedSseEnabled"] for queue in each("AWS::SQS::Queue"))


def test_an_alarms_way_to_the_central_topic_needs_none_of_the_stacks_keys():
    assert "KmsMasterKeyId" not in TEMPLATE.properties("AlarmTopic")


def test_the_table_outlives_the_stack_unless_its_creation_failed():
    table = yaml.load(SOURCE, yaml.BaseLoader)["Resources"]["Table"]
    assert (table["DeletionPolicy"], table["UpdateReplacePolicy"]) == ("RetainExceptOnCreate", "Retain")


def test_the_sweep_alarm_watches_the_metric_that_a_sweep_emits(bare):
    bare.sweep()
    (line,) = (json.loads(line) for line in bare.log if '"_aws"' in line)
    (emitted,) = line["_aws"]["CloudWatchMetrics"]
    alarm = TEMPLATE.properties("SweepAlarm")
    assert (emitted["Namespace"], line[alarm["MetricName"]]) == (alarm["Namespace"], [1])
    assert {d["Name"]: d["Value"] for d in alarm["Dimensions"]} == {d: line[d] for d in emitted["Dimensions"][0]}
    assert TEMPLATE.properties("FailureAlarm")["Dimensions"] == alarm["Dimensions"]


@pytest.mark.parametrize("parameters", [{}, EVERYTHING])
def test_only_the_stacks_own_alarms_may_publish_and_each_has_words_and_a_check(parameters):
    template = Template(parameters)
    alarms = template.ids("AWS::CloudWatch::Alarm")
    for id in template.ids("AWS::SNS::TopicPolicy"):
        (statement,) = template.properties(id)["PolicyDocument"]["Statement"]
        assert statement["Condition"] == {"ArnEquals": {"aws:SourceArn": list(map(template.arn, alarms))}}
    assert template.outputs()["AlarmNames"].split(",") == list(map(template.name, alarms))
    for id in alarms:  # E-mail shows the description.
        fault, _, verb = MEANINGS[id]
        assert template.properties(id)["AlarmDescription"].startswith(f"{fault} Run: undrift {verb} ")


def test_the_dashboard_is_optional_and_is_json():
    assert json.loads(TEMPLATE.properties("Dashboard")["DashboardBody"])["widgets"]
    assert Template({}).ids("AWS::CloudWatch::Dashboard") == []


def test_every_samconfig_environment_is_complete_and_its_parameters_are_valid():
    config = tomllib.loads((ROOT / "samconfig.toml").read_text())
    declared = yaml.load(SOURCE, yaml.BaseLoader)["Parameters"]
    deploys = [environment["deploy"]["parameters"] for name, environment in config.items() if name != "version"]
    assert {deploy["capabilities"] for deploy in deploys} == {"CAPABILITY_IAM"}
    overrides = [each.split("=") for deploy in deploys for each in deploy.get("parameter_overrides", ())]
    for name, value in [*overrides, *((name, each["Default"]) for name, each in declared.items())]:
        assert re.fullmatch(declared[name].get("AllowedPattern", ".*"), value)
        assert value in declared[name].get("AllowedValues", [value])


def test_a_webhook_url_is_refused_as_a_parameter():
    pattern = yaml.load(SOURCE, yaml.BaseLoader)["Parameters"]["SlackWebhook"]["AllowedPattern"]
    assert re.fullmatch(pattern, arn("secretsmanager", "secret:team/slack-Ab1Cd2"))
    assert not re.fullmatch(pattern, arn("secretsmanager", "secret:team/slack")), "IAM would not match it"
    assert not re.fullmatch(pattern, "https://hooks.slack.com/services/T0/B0/secret")
    assert not re.fullmatch(pattern, "/team/*")


def test_the_layer_ships_the_versions_that_the_tests_run_on():
    layer, tested = (set((ROOT / f"{path}requirements.txt").read_text().split()) for path in ("layers/core/", ""))
    assert layer <= tested
