import json
from itertools import pairwise

import boto3
import pytest
from msgspec.structs import replace

from undrift.alerts import topic
from undrift.app import connect
from undrift.model.incident import Caller, Change, Impact, State
from undrift.operations import baselines
from undrift.operations.commit import commit
from undrift_sandbox import FakeClock, Sandbox

CENTRAL = "arn:aws:sns:eu-north-1:111122223333:central"


@pytest.fixture
def mailed():
    with Sandbox(clock=FakeClock(), estate=False, parameters={"AlertEmail": "on-call@example.com"}) as box:
        yield box


def publish(aws, settings, incidents):
    assert not any(topic.publish(aws, settings, incidents, settings.topics).values())


def watch(aws):
    """The parameters of each Publish from now on."""
    sent = []
    aws.client("sns").meta.events.register(
        "before-parameter-build.sns.Publish", lambda params, **_: sent.append(params)
    )
    return sent


def test_subscribers_get_json_with_attributes_and_email_gets_text(mailed, incident):
    sent = watch(mailed.aws())
    publish(
        mailed.aws(), mailed.settings, [incident(State.ALERTED, impact=Impact(cut=(f"DNS was cut\n{'x' * 200}.",)))]
    )

    [alert] = mailed.alerts
    assert (alert["version"], alert["dedup_key"]) == (1, incident().id)
    assert alert["incidents"][0]["caller"] == "arn:aws:iam::123456789012:role/Admin"
    assert alert["incidents"][0]["changes"] == [
        {"item": "egress/all 0.0.0.0/0", "before": "", "after": None, "new_id": None}
    ]
    assert alert.attributes == {
        "source": "undrift",
        "severity": "critical",
        "state": "open",
        "account": "123456789012",
        "region": "us-east-1",
        "stack": "undrift",
    }
    assert len(alert.subject) == 99
    assert alert.subject.isprintable()
    assert sent[1]["TopicArn"] == mailed.account.outputs["EmailTopicArn"]
    assert sent[1]["Message"].startswith("Still broken: DNS was cut")
    assert sent[1]["MessageAttributes"] == sent[0]["MessageAttributes"]


def test_a_large_burst_is_split_for_sns_and_is_still_one_slack_message(mailed, incident):
    changes = [Change(f"tags/{n}", "é" * 256, None) for n in range(8)]
    incidents = [incident(number=n, changes=changes) for n in range(500)]
    sent = watch(mailed.aws())
    publish(mailed.aws(), mailed.settings, incidents)
    mailed.drain()

    alerts = mailed.alerts
    assert [one["id"] for alert in alerts for one in alert["incidents"]] == [one.id for one in incidents]
    assert [(a["part"], a["parts"], a["total"]) for a in alerts] == [
        (n + 1, len(alerts), 500) for n in range(len(alerts))
    ]
    assert max(len(params["Message"].encode()) for params in sent) < 255 * 1024
    assert len(mailed.slack) == 1
    mails = [call.time for call in mailed.calls if call.params.get("TopicArn") == mailed.settings.email_topic_arn]
    assert len(mails) > 3
    assert min(later - earlier for earlier, later in pairwise(mails)) >= 0.5


def test_one_huge_incident_loses_detail_and_says_so(bare, incident):
    changes = [Change(f"tags/{n}", "😀" * 3000, "😀" * 3000) for n in range(100)]
    publish(bare.aws(), bare.settings, [incident(changes=changes, detail="x" * 300_000)])
    [alert] = bare.alerts
    assert (len(alert["incidents"][0]["changes"]), alert["incidents"][0]["changes_omitted"]) == (5, 95)
    assert len(alert.message.encode()) < 255 * 1024


def test_a_teardown_of_a_hundred_resources_is_one_message(bare, incident):
    caller = Caller("arn:aws:iam::123456789012:role/ci", agent="Terraform/1.13.5 " + "x" * 280)
    gone = [incident(State.DELETED, n, resource=f"sg-{n:08}", changes=[], caller=caller) for n in range(100)]
    publish(bare.aws(), bare.settings, gone)
    assert [alert["summary"] for alert in bare.alerts] == ["Teardown: Terraform as role ci deleted 100 resources."]


def test_the_central_topic_is_called_in_its_own_region(bare, incident):
    aws, seen = connect(boto3.Session(region_name="us-east-1"), bare.clock, bare.url), []

    def note_region(builtins, **_):
        seen.append(builtins)

    def note_signature(request, **_):
        seen.append(request.headers["Authorization"].split(b"/")[2].decode())

    aws.client("sns").meta.events.register("before-endpoint-resolution.sns", note_region)
    aws.client("sns").meta.events.register("before-send", note_signature)

    bare.account.outputs["CentralTopicArn"] = CENTRAL
    publish(aws, replace(bare.settings, central_topic_arn=CENTRAL), [incident()])

    assert [builtins["AWS::Region"] for builtins in seen[::2]] == seen[1::2] == ["us-east-1", "eu-north-1"]


def test_a_console_edit_reaches_slack_with_its_undo(bare):
    ec2, runtime = bare.client("ec2", "builder"), bare.runtime()
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    bare.advance(120)
    commit(runtime, baselines.adopt(runtime, [vpc]), "arn:aws:iam::123456789012:user/operator")
    bare.advance(120)
    bare.client("ec2").create_tags(Resources=[vpc], Tags=[{"Key": "note", "Value": "<!channel>"}])
    bare.advance(120)

    adopted, reverted = bare.slack
    assert adopted["text"] == f"User operator adopted VPC {vpc}."
    assert reverted["text"] == f"Reverted: a change to tags of VPC {vpc}."
    assert "+ tags/note: &lt;!channel&gt;" in json.dumps(reverted)
    assert f"undrift undo {bare.alerts[1]['dedup_key']} --account 123456789012 --region us-east-1" in json.dumps(
        reverted
    )
