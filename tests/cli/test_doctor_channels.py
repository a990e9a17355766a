"""`doctor` on the ways that an alert leaves, the rules' contents, and the account's own records."""

import json
import shlex
from contextlib import ExitStack, suppress

import pytest
from botocore import xform_name
from botocore.stub import Stubber

from tests.alerts.channels import CENTRAL_ONLY, EVERY_CHANNEL, break_topic, published
from tests.stack.havoc import Havoc
from undrift.alerts.webhook import NotPosted
from undrift.aws.clients import Aws
from undrift.settings import CENTRAL, EMAIL, MAIN
from undrift_cli.demo.stage import Delivering
from undrift_cli.health import records
from undrift_cli.health.redaction import redacted
from undrift_cli.invocation import Host
from undrift_sandbox import FakeClock, Sandbox
from undrift_sandbox.deploy import WEBHOOK_PARAMETER
from undrift_sandbox.template import Template

ADDRESS = EVERY_CHANNEL["AlertEmail"]
EMAIL_ONLY = {"SlackWebhook": "", "AlertEmail": ADDRESS}
SECRET = "s3cret"


class Unseen(Delivering):
    """An operator does not see the Slack function fail."""

    def sleep(self, seconds):
        with suppress(NotPosted):
            super().sleep(seconds)


@pytest.fixture
def deploy(command):
    """A swept stack, and a function that gives doctor's failed checks there."""

    def one(parameters):
        box = stack.enter_context(Sandbox(clock=FakeClock(), estate=False, parameters=parameters))
        box.sweep()
        host = Host(Aws(box.aws().client, Unseen(box)))

        def doctor(*words):
            if "--canary" in words:
                vpc = box.client("ec2", "builder").create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
                command("adopt", vpc, "--yes", host=host)
            ran = command("doctor", "--json", "--yes", *words, host=host)
            doctor.checks = {check["name"]: check for check in ran.json["checks"]}
            failed = {name: check for name, check in doctor.checks.items() if not check["ok"]}
            assert ran.status == bool(failed)
            return failed

        return box, doctor

    with ExitStack() as stack:
        yield one


def paste(box, cure):
    """Runs the last line of a cure, as the aws CLI would."""
    words = [
        part
        for word in shlex.split(cure.splitlines()[-1])
        for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    _, service, verb, *options = words
    given = {name.title().replace("-", ""): value for name, value in zip(options[::2], options[1::2], strict=True)}
    assert given.pop("Region") == "us-east-1"
    given = {name.removeprefix("Notification"): json.loads(v) if name == "Targets" else v for name, v in given.items()}
    getattr(box.client(service), xform_name(verb.replace("-", "_")))(**given)


@pytest.mark.parametrize("parameters", [EMAIL_ONLY, CENTRAL_ONLY, EVERY_CHANNEL])
def test_any_one_channel_is_enough(deploy, parameters):
    assert deploy(parameters)[1]() == {}


def test_a_stack_with_no_channel_fails(deploy):
    assert deploy({"SlackWebhook": ""})[1]()["subscribers"]["detail"] == "none, so nobody gets alerts"


@pytest.mark.parametrize(
    ("state", "said"), [("PendingConfirmation", "has not confirmed"), ("Deleted", "no longer"), (None, "no longer")]
)
def test_a_dead_address_fails_though_other_channels_work(deploy, state, said):
    box, doctor = deploy(EVERY_CHANNEL)
    subscriptions = box.account.moto.sns.subscriptions
    (name,) = (name for name, each in subscriptions.items() if each.endpoint == ADDRESS)
    subscriptions[name].arn = state
    if not state:
        del subscriptions[name]

    ((check, fault),) = doctor().items()
    assert (check, ADDRESS in fault["detail"], said in fault["detail"]) == ("subscribers", True, True)

    subscriptions.pop(name, None)
    paste(box, fault["cure"])
    assert doctor() == {}


@pytest.mark.parametrize("output", ["TopicArn", "EmailTopicArn", "AlarmTopicArn"])
def test_a_deleted_topic_is_named_and_its_cure_keeps_the_stacks_parameters(deploy, output):
    box, doctor = deploy(EVERY_CHANNEL)
    box.client("sns").delete_topic(TopicArn=box.account.outputs[output])

    def with_parameters(parsed, **_):
        parsed["Stacks"][0]["Parameters"] = [{"ParameterKey": "AlertEmail", "ParameterValue": ADDRESS}]

    box.aws().client("cloudformation").meta.events.register("after-call", with_parameters)
    fault = doctor()["subscribers"]

    assert fault["detail"] == f"the topic {box.account.outputs[output]} has been deleted"
    assert "REVERT_DRIFT" in fault["cure"]
    assert "--parameters ParameterKey=AlertEmail,UsePreviousValue=true" in fault["cure"]


def test_a_deleted_queue_is_not_blamed_on_credentials(deploy):
    box, doctor = deploy(CENTRAL_ONLY)
    box.client("sqs").delete_queue(QueueUrl=box.settings.dead_letter_queue_url)

    assert "REVERT_DRIFT" in doctor()["dead letters"]["cure"]


def test_a_central_topic_that_alarms_cannot_reach_fails(deploy):
    box, doctor = deploy(CENTRAL_ONLY)
    box.account.moto.sns.subscriptions.clear()

    assert "RelayFunction is no longer subscribed" in doctor()["subscribers"]["detail"]


def test_a_filter_on_the_stacks_own_subscription_fails_and_its_cure_works(deploy):
    box, doctor = deploy(EMAIL_ONLY)
    sns, topic = box.client("sns"), box.settings.email_topic_arn
    (ours,) = sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]
    theirs = sns.subscribe(TopicArn=topic, Protocol="email", Endpoint="team@example.com")
    for each in (ours, theirs):
        never = {"AttributeName": "FilterPolicy", "AttributeValue": '{"severity":["never"]}'}
        sns.set_subscription_attributes(SubscriptionArn=each["SubscriptionArn"], **never)

    fault = doctor()["subscribers"]
    assert fault["detail"] == f"a filter keeps messages from {ADDRESS}"
    paste(box, fault["cure"])
    assert doctor() == {}


def policy(*statements):
    usual = {"Effect": "Allow", "Principal": {"Service": "cloudwatch.amazonaws.com"}, "Action": "sns:Publish"}
    return json.dumps({"Statement": [usual | each for each in statements]})


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("Policy", policy({}, {"Effect": "Deny"}), "does not admit CloudWatch"),
        ("Policy", policy({"Principal": {"AWS": "123456789012"}}), "does not admit CloudWatch"),
        ("Policy", policy({"Action": ["sns:Subscribe"]}), "does not admit CloudWatch"),
        (
            "Policy",
            policy({}, {"Effect": "Deny", "Principal": "*", "Condition": {"Bool": {"aws:SecureTransport": "false"}}}),
            "armed",
        ),
        ("KmsMasterKeyId", "alias/aws/sns", "which CloudWatch cannot use"),
    ],
)
def test_a_topic_that_alarms_cannot_publish_to_fails(deploy, name, value, said):
    box, doctor = deploy(CENTRAL_ONLY)
    topic = box.account.outputs["AlarmTopicArn"]
    box.client("sns").set_topic_attributes(TopicArn=topic, AttributeName=name, AttributeValue=value)

    assert list(doctor()) == ([] if said == "armed" else ["alarms"])
    assert said in doctor.checks["alarms"]["detail"]


@pytest.mark.parametrize(
    ("state", "key_policy", "ok", "said"),
    [
        ("Enabled", json.dumps(Template({}).properties("TopicKey")["KeyPolicy"]), True, "admits them"),
        ("Enabled", policy({"Action": "kms:Decrypt"}), False, "does not admit CloudWatch"),
        ("Enabled", None, True, "not checked"),
        ("Disabled", None, False, "is Disabled"),
        ("PendingDeletion", None, False, "is PendingDeletion"),
    ],
    ids=["the stack's", "half a grant", "another account's", "disabled", "being deleted"],
)
def test_the_topics_key_must_be_enabled_and_admit_alarms(deploy, state, key_policy, ok, said):
    box, doctor = deploy(CENTRAL_ONLY)
    key = box.template.arn("TopicKey")
    under_key = {"AttributeName": "KmsMasterKeyId", "AttributeValue": key}
    box.client("sns").set_topic_attributes(TopicArn=box.settings.topic_arn, **under_key)
    with Stubber(box.aws().client("kms")) as kms:  # The sandbox has no KMS.
        kms.add_response("describe_key", {"KeyMetadata": {"KeyId": key, "Arn": key, "KeyState": state}})
        if key_policy:
            kms.add_response("get_key_policy", {"Policy": key_policy})
        else:
            kms.add_client_error("get_key_policy", "AccessDeniedException")
        doctor()

    assert (doctor.checks["alarms"]["ok"], said in doctor.checks["alarms"]["detail"]) == (ok, True)


def test_an_alarm_whose_action_failed_fails_until_that_action_works(deploy):
    box, doctor = deploy(CENTRAL_ONLY)
    box.refuse("Publish", "AuthorizationError")
    box.client("cloudwatch").set_alarm_state(AlarmName="undrift-SweepAlarm", StateValue="ALARM", StateReason="Test")
    assert doctor()["alarms"]["detail"].endswith(f"last failed to tell {box.account.outputs['AlarmTopicArn']}")

    box.client("cloudwatch").set_alarm_state(AlarmName="undrift-SweepAlarm", StateValue="OK", StateReason="Test")
    assert doctor() == {}


def rewrite_input(**how):
    def damage(events, rule):
        (target,) = events.list_targets_by_rule(Rule=rule)["Targets"]
        events.put_targets(Rule=rule, Targets=[target | how])

    return damage


@pytest.mark.parametrize(
    ("rule", "damage", "said"),
    [
        (
            "TagRule",
            lambda events, rule: events.put_rule(Name=rule, EventPattern='{"source":["x"]}'),
            "another pattern",
        ),
        ("SweepRule", lambda events, rule: events.put_rule(Name=rule, ScheduleExpression="rate(1 day)"), "schedule"),
        ("ChangeRule", rewrite_input(Input="{}"), "an input of its own"),
        ("SweepRule", rewrite_input(InputPath="$.detail"), "an input of its own"),
        ("ChangeRule", rewrite_input(InputTransformer={"InputTemplate": "{}"}), "an input of its own"),
    ],
)
def test_a_rule_that_was_tampered_with_fails_and_its_cure_works(deploy, rule, damage, said):
    box, doctor = deploy(CENTRAL_ONLY)
    damage(box.client("events"), box.template.name(rule))

    ((check, fault),) = doctor().items()
    assert (check, rule in fault["detail"], said in fault["detail"]) == ("rules", True, True)

    paste(box, fault["cure"])
    assert doctor() == {}


def test_the_canarys_test_alert_reaches_each_channel_from_the_function(deploy):
    box, doctor = deploy(EVERY_CHANNEL)

    assert doctor("--canary") == {}
    assert list(doctor.checks)[-5:] == ["main topic", "e-mail topic", "central topic", "Slack", "canary"]
    for channel in (MAIN, EMAIL, CENTRAL):
        tests = [call for call in published(box, channel) if "sent a test alert" in call.params["Subject"]]
        assert [call.caller for call in tests] == [box.reconcile.caller]
    assert [post["text"] for post in box.slack].count("User operator sent a test alert.") == 1


def test_the_canary_names_a_topic_that_refuses_and_so_does_a_plain_doctor(deploy):
    box, doctor = deploy(EVERY_CHANNEL)
    mend = break_topic(box, CENTRAL, "AuthorizationError")

    assert list(doctor("--canary")) == ["delivery", "central topic"]
    fault = doctor()["delivery"]
    assert ("AuthorizationError" in fault["detail"], "admit account 123456789012" in fault["cure"]) == (True, True)

    mend()
    box.advance(300)
    assert doctor() == {}
    assert not [call for call in published(box, CENTRAL) if "test alert" in call.params["Subject"]]


def test_a_webhook_that_does_not_work_fails_until_a_post_gets_through(deploy):
    box, doctor = deploy(EVERY_CHANNEL)
    ssm = box.client("ssm")
    url = ssm.get_parameter(Name=WEBHOOK_PARAMETER, WithDecryption=True)["Parameter"]["Value"]
    ssm.delete_parameter(Name=WEBHOOK_PARAMETER)
    ssm.put_parameter(Name=WEBHOOK_PARAMETER, Value=url + "-mistyped", Type="SecureString")

    assert "HTTP 403" in doctor("--canary")["Slack"]["detail"]
    assert list(doctor()) == ["dead letters", "delivery"]

    ssm.put_parameter(Name=WEBHOOK_PARAMETER, Value=url, Type="SecureString", Overwrite=True)
    assert list(doctor("--canary")) == ["dead letters"]


# The account's own records


def records_check(undrift):
    return next(check for check in undrift("doctor", "--json").json["checks"] if check["name"] == "records")


def test_every_record_that_the_sandbox_makes_is_read_however_busy_the_account(box, undrift, monkeypatch):
    Havoc(box).wreak()
    box.events.clear()
    box.clock.sleep(box.account.history_delay)
    quiet = records_check(undrift)
    monkeypatch.setattr(records, "QUIET", 1)

    assert records_check(undrift) == quiet
    assert (quiet["ok"], int(quiet["detail"].split()[0]) >= 20) == (True, True)


def rename(mapping, old, new):
    mapping[new] = mapping.pop(old)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda record: rename(record["requestParameters"], "resourcesSet", "targetSet"), "names no resource"),
        (lambda record: rename(record["requestParameters"], "tagSet", "labelSet"), "does not show what it changed"),
        (
            lambda record: record["userIdentity"].update(arn="", principalId="", sessionContext={}),
            "names no caller",
        ),
    ],
)
def test_a_record_that_cannot_be_read_is_reported_with_a_sample_that_shows_the_same_fault(box, undrift, damage, said):
    box.client("ec2").create_tags(Resources=[box.estate.vpc], Tags=[{"Key": SECRET, "Value": SECRET}])
    box.events.clear()
    box.clock.sleep(box.account.history_delay)
    damage(record := box.account.history[-1])

    check = records_check(undrift)
    (sample,) = check["samples"]
    assert (check["ok"], check["detail"]) == (False, f"CreateTags {said} (1 record)")
    assert [word for word in (SECRET, box.estate.vpc, "Admin", "203.0.113") if word in json.dumps(check)] == []
    assert json.dumps(sample) in undrift("doctor").out

    record |= {name: sample[name] for name in ("requestParameters", "responseElements")}
    assert records_check(undrift)["detail"] == check["detail"]


def test_a_record_that_the_rule_would_not_pass_is_reported(box, undrift):
    box.client("eks").tag_resource(resourceArn=box.estate.cluster_arn, tags={"a": "b"})
    box.events.clear()
    box.clock.sleep(box.account.history_delay)
    box.account.history[-1]["requestParameters"]["resourceArn"] = box.estate.cluster_arn.replace(":", "%3a")

    assert records_check(undrift)["detail"] == "TagResource would not match the stack's rule (1 record)"


def test_a_sample_keeps_nothing_of_the_users():
    account = "998877665544"
    role = f"arn:aws:iam::{account}:role/{SECRET}/{SECRET}"
    parameters = {
        "name": SECRET,
        "resourceArn": f"arn%3Aaws%3Aeks%3Aus-east-1%3A{account}%3Acluster%2F{SECRET}",
        "tags": {SECRET: SECRET, "Owner": 998877},
        "labels": {"addOrUpdateLabels": {SECRET: "x"}, "removeLabels": [SECRET]},
        "tagSet": {"items": [{"key": SECRET, "value": 9988}]},
        "unforeseen": [
            SECRET,
            int(account),
            account,
            "10.99.88.0/24",
            "2600:9988::/56",
            "sg-99887766",
            {f"{SECRET}/x": 1},
        ],
    }
    record = {
        "eventName": "TagResource",
        "userIdentity": {
            "arn": role,
            "accountId": account,
            "invokedBy": SECRET,
            "sessionContext": {"sourceIdentity": SECRET},
        },
        "sourceIPAddress": "99.88.77.66",
        "userAgent": SECRET,
        "requestParameters": {name: [value] for name, value in parameters.items()} | {"more": parameters},
        "responseElements": {
            "failedResourcesMap": {role: {"errorMessage": SECRET}},
            **{f"n{n}": v for n, v in enumerate(parameters["unforeseen"])},
        },
    }
    sample = json.dumps(redacted(record))

    assert [word for word in (SECRET, "9988", "99.88", "Owner") if word in sample] == []
    assert "arn%3Aaws%3Aeks%3Aus-east-1%3A123456789012%3Acluster%2Fredacted" in sample
