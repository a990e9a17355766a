"""The samples in events/, and the whole chain from a client to Slack, on the real handlers."""

import json
import time

import boto3
import pytest

from tests.sandbox.samples import DIRECTORY, NEW_YEAR, edits, generate, guard
from undrift.controller.compare import compare
from undrift_sandbox import FakeClock, Sandbox, trail
from undrift_sandbox.patterns import matches

SAMPLES = {path.stem: json.loads(path.read_text()) for path in sorted(DIRECTORY.glob("*.json"))}
CALLS = [name for name, event in SAMPLES.items() if "eventName" in event.get("detail", {})]
OPERATORS = ("iam-role", "kms-key")  # Only `fix` repairs these.


@pytest.fixture
def box():
    """Guarded, and at the time when the samples were written."""
    with Sandbox(clock=FakeClock(NEW_YEAR)) as sandbox:
        guard(sandbox)
        sandbox.advance(60)
        sandbox.alerts.clear()
        sandbox.slack.clear()
        yield sandbox


def drift(box):
    return [item for *_, found in compare(box.aws(), box.runtime().store.guards().values()) for item in found]


def test_each_rule_has_a_sample_and_each_sample_a_rule(box):
    patterns = trail.patterns(box.account)
    table = [[matches(pattern, SAMPLES[name]) for pattern in patterns] for name in CALLS]
    assert [sum(row) for row in table] == [1] * len(CALLS)
    assert all(map(any, zip(*table, strict=True)))
    assert {SAMPLES[name]["source"] for name in CALLS} == {s for p in patterns for s in p["source"]}


def test_the_samples_are_those_that_the_generator_writes():
    with Sandbox(clock=FakeClock(NEW_YEAR)) as box:
        assert generate(box).keys() == SAMPLES.keys()


@pytest.mark.parametrize("name", CALLS)
def test_a_sample_call_leads_to_the_repair_of_its_edit_or_to_its_alert(box, name):
    edits(box)[name]()
    # A sample cannot know the id of the EKS update that has just begun.
    sample = SAMPLES[name]
    reply = {"responseElements": box.events[-1]["detail"]["responseElements"]}
    box.events[:] = [sample | {"detail": sample["detail"] | reply}]
    box.clock.sleep(box.account.update_seconds)
    assert drift(box)

    box.advance(120, sweeps=False)

    assert (drift(box) == []) == (name not in OPERATORS)
    assert "203.0.113.10" in json.dumps(box.alerts) or name not in OPERATORS


@pytest.mark.parametrize("name", ["schedule", "recheck"])
def test_a_sample_timer_finds_drift_whose_event_was_lost(box, name):
    edits(box)["network-acl"]()
    box.events.clear()

    box.deliver(SAMPLES[name])
    box.advance(240, sweeps=False)

    assert box.estate.acl in json.dumps(box.alerts)


def test_an_alert_can_be_read_as_e_mail(box):
    edits(box)["network-acl"]()
    box.advance(60)
    assert box.alerts[0]["summary"] in box.alerts[0].email


def test_the_sample_alert_reaches_slack(box):
    box.slack_function.invoke(SAMPLES["alert"])
    (posted,) = box.slack
    assert box.estate.acl in json.dumps(posted)


def test_in_real_time_a_console_edit_over_http_is_reverted_and_posted(capfd):
    with Sandbox() as box:
        box.serve()
        guard(box)
        ec2 = boto3.Session("console", "any").client("ec2", endpoint_url=box.url)
        ssh = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "CidrIp": "0.0.0.0/0"}
        before = ec2.describe_security_groups(GroupIds=[box.estate.node_group])["SecurityGroups"]

        ec2.authorize_security_group_ingress(GroupId=box.estate.node_group, **ssh)
        give_up = time.monotonic() + 60
        while "203.0.113.10" not in json.dumps(box.slack) and time.monotonic() < give_up:
            time.sleep(0.05)

        assert ec2.describe_security_groups(GroupIds=[box.estate.node_group])["SecurityGroups"] == before
        assert "203.0.113.10" in json.dumps(box.slack)
    assert capfd.readouterr() == ("", "")
