"""Every alert and alarm reaches every channel, or someone is told that it did not."""

import json
from contextlib import ExitStack, suppress
from unittest.mock import patch

import pytest
from botocore.exceptions import ClientError, ReadTimeoutError

from tests.alerts.channels import (
    CENTRAL_ONLY,
    EVERY_CHANNEL,
    CloudWatch,
    alarms_on,
    break_topic,
    dead_letters,
    published,
)
from undrift.alerts.webhook import NotPosted
from undrift.controller import outgoing
from undrift.controller.announce import announce
from undrift.controller.outgoing import GIVE_UP, OVERDUE
from undrift.model.incident import Caller, Impact, State
from undrift.operations import baselines, fix
from undrift.operations.commit import commit
from undrift.settings import CENTRAL, EMAIL, MAIN
from undrift.storage.sweeps import LastSweep, hand_on, last_sweep
from undrift_sandbox import FakeClock, Sandbox

OPERATOR = "arn:aws:iam::123456789012:user/operator"
CHANNELS = (MAIN, EMAIL, CENTRAL)
CUT = Impact(cut=("DNS was cut.",))


@pytest.fixture
def deploy():
    with ExitStack() as stack:
        yield lambda given: stack.enter_context(Sandbox(clock=FakeClock(), estate=False, parameters=given))


@pytest.fixture
def box(deploy):
    return deploy(EVERY_CHANNEL)


@pytest.fixture
def tell(box, incident):
    """Has the function announce an incident."""

    box.reconcile.load()

    def one(state=State.ALERTED, number=0, **fields):
        made, runtime = incident(state, number, **fields), box.runtime(box.reconcile.caller)
        with patch.object(box.reconcile, "handler", lambda *_: announce(runtime, made)):
            box.reconcile.invoke({})  # So that what it logs is in the function's log.
        return made.id

    return one


def copies(box, incident_id):
    return [sum(incident_id in call.params["Message"] for call in published(box, channel)) for channel in CHANNELS]


def guarded_group(box):
    ec2, runtime = box.client("ec2", "builder"), box.runtime()
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    group = ec2.create_security_group(VpcId=vpc, GroupName="web", Description="web")["GroupId"]
    box.events.clear()
    commit(runtime, baselines.adopt(runtime, [group]), OPERATOR)
    box.advance(15)
    return group


# Slack


def test_a_mistyped_webhook_is_a_dead_letter_and_an_alarm(box, server, tell):
    cloudwatch = CloudWatch(box)
    server.stand_in(box)
    server.replies = [(302, "")] * 9
    lost = tell(impact=CUT)

    with pytest.raises(NotPosted, match="302"):
        box.drain()
    assert lost in json.dumps(dead_letters(box))
    cloudwatch.watch(5)

    assert alarms_on(box, EMAIL) == alarms_on(box, CENTRAL) == [("DeadLetterAlarm", "ALARM")]


def test_after_a_400_slack_gets_the_summary_alone(box, server, tell):
    server.stand_in(box)
    server.replies = [(400, "", "invalid_blocks")]
    tell(impact=CUT)
    box.drain()

    refused, taken = server.bodies
    assert ("blocks" in refused, "blocks" in taken, dead_letters(box)) == (True, False, [])
    assert taken["text"].startswith(box.alerts[0]["summary"])


def test_a_receipt_that_cannot_be_stored_does_not_repeat_the_post(box, tell):
    tell(impact=CUT)
    box.refuse("PutItem", "AccessDeniedException")
    box.drain()

    assert (len(box.slack), dead_letters(box)) == (1, [])


# Topics that fail


@pytest.mark.parametrize("impact", [CUT, None], ids=["critical", "warning"])
@pytest.mark.parametrize("channel", CHANNELS)
def test_a_throttled_copy_alone_is_retried_and_raises_no_alarm(box, tell, channel, impact):
    cloudwatch, mend = CloudWatch(box), break_topic(box, channel, "Throttling")
    told = tell(impact=impact)
    box.advance(40)
    assert copies(box, told) == [int(other != channel) for other in CHANNELS]

    mend()
    box.advance(40)
    assert (copies(box, told), len(box.slack)) == ([1, 1, 1], 1)
    cloudwatch.watch(5)
    assert (copies(box, told), alarms_on(box, MAIN), box.runtime().outbox.waiting()) == ([1, 1, 1], [], [])


@pytest.mark.parametrize(("code", "minutes"), [("AuthorizationError", 5), ("InternalError", 10)])
def test_a_copy_that_keeps_failing_raises_an_alarm_and_arrives_once_mended(box, tell, code, minutes):
    cloudwatch, mend = CloudWatch(box), break_topic(box, EMAIL, code)
    told = tell(impact=CUT)
    cloudwatch.watch(minutes)
    assert alarms_on(box, CENTRAL) == [("CopyFailureAlarm", "ALARM")]
    assert box.slack[-1]["text"] == "undrift could not copy an alert to the central or e-mail topic."

    mend()
    box.advance(300)
    assert copies(box, told) == [1, 1, 1]


@pytest.mark.parametrize(("channel", "letters"), [(CENTRAL, 1), (MAIN, 0)])
def test_after_a_day_a_copy_is_a_dead_letter_and_the_main_topic_is_still_owed(box, tell, channel, letters):
    mend = break_topic(box, channel, "NotFound")
    told = tell(impact=CUT)
    box.clock.sleep(GIVE_UP)
    box.advance(300)
    mend()
    box.advance(300)

    assert dead_letters(box) == [{"incident": told, "refused": {CENTRAL: "NotFound"}}] * letters
    assert copies(box, told) == [1, 1, 1 - letters]


def attempts(box):
    """Fills with the time of each Publish that the function tries from now on."""
    times, events = [], box.aws(box.reconcile.caller).client("sns").meta.events
    events.register_first("provide-client-params.sns.Publish", lambda **_: times.append(box.clock.now()))
    return times


@pytest.fixture(params=[500, 1], ids=["in one message", "in more messages than have a turn"])
def stuck(box, tell, request, monkeypatch):
    """The central topic has refused the lists of five pauses for long."""
    monkeypatch.setattr(outgoing, "MAX_PER_MESSAGE", request.param)
    break_topic(box, CENTRAL, "AuthorizationError")
    for n in range(5):
        tell(number=100 + n, group=f"pause-{n}")
        box.advance(15)
    box.advance(2 * OVERDUE)
    return 5 if request.param == 1 else 1


def test_a_stuck_copy_is_tried_once_in_five_minutes_however_many_sweeps_have_seen_it(box, stuck):
    tried = attempts(box)
    box.advance(4 * OVERDUE)

    assert len(tried) == 4 * stuck
    assert len(box.messages) <= 2


@pytest.mark.parametrize("channel", [MAIN, EMAIL])
def test_a_dead_central_topic_does_not_starve_the_retry_of_another_copy(box, stuck, tell, channel):
    mend = break_topic(box, channel, "Throttling")
    told = tell(impact=CUT)
    mend()
    box.advance(15)

    assert copies(box, told) == [1, 1, 0]


def test_a_later_retry_needs_no_sweep_once_an_earlier_one_is_done(box, tell):
    mend_central, mend_email = break_topic(box, CENTRAL, "Throttling"), break_topic(box, EMAIL, "Throttling")
    first = tell(impact=CUT)
    box.advance(90, sweeps=False)
    mend_email()
    second = tell(number=1, impact=CUT)
    box.advance(45, sweeps=False)
    mend_central()
    box.advance(90, sweeps=False)

    assert copies(box, first) == copies(box, second) == [1, 1, 1]


def test_a_topic_that_does_not_answer_holds_up_the_next_by_eleven_seconds_at_most(box, tell):
    sns = box.aws(box.reconcile.caller).client("sns")

    def silent(request, **_):
        if "EmailTopic" in str(request.body):
            box.clock.sleep(sns.meta.config.connect_timeout + sns.meta.config.read_timeout)
            raise ReadTimeoutError(endpoint_url="")

    sns.meta.events.register("before-send.sns.Publish", silent)
    began = box.clock.now()
    tell(impact=CUT)

    assert 0 < published(box, CENTRAL)[0].time - began <= 11


def test_a_sweep_sends_what_waits_though_the_queue_is_gone(box, tell):
    told = tell()
    box.messages.clear()
    box.refuse("SendMessageBatch", "QueueDoesNotExist", times=1000)
    box.advance(300)

    assert copies(box, told) == [1, 1, 1]


def test_a_copy_that_waits_never_arrives_after_its_incidents_end(box, tell):
    mend = break_topic(box, CENTRAL, "Throttling")
    tell(impact=CUT)
    mend()
    tell(State.FIXED, impact=CUT, announced=State.ALERTED, operator=OPERATOR)
    box.advance(60)

    states = {
        one: [json.loads(call.params["Message"])["state"] for call in published(box, one)] for one in CHANNELS[::2]
    }
    assert states == {MAIN: ["open", "resolved"], CENTRAL: ["resolved"]}


@pytest.mark.parametrize("unreachable", ["Publish", "SendMessageBatch"])
def test_every_repair_can_be_undone_while_nothing_can_be_announced(box, unreachable):
    group, ec2 = guarded_group(box), box.client("ec2")
    box.refuse(unreachable, "AuthorizationError", times=1000)
    for port in (22, 3389):
        rule = {"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}
        ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[rule])
        ec2.create_tags(Resources=[group], Tags=[{"Key": str(port), "Value": "open"}])
        events, box.events[:] = list(box.events), []
        for event in events:
            with suppress(ClientError):  # Its recheck cannot be queued either.
                box.deliver(event)
        box.clock.sleep(5)

    reverted = [one for one in box.runtime().history.list([group]) if one.state is State.REVERTED]
    assert len({change.ref for one in reverted for change in one.changes}) == 4
    assert all(fix.plan_undo(box.runtime(), one.id) for one in reverted)

    box.account.refusals.clear()
    box.advance(600)
    assert [copies(box, one.id) for one in reverted] == [[1, 1, 1]] * len(reverted)


# Bursts


def busiest_second(calls):
    return max(sum(call.time <= other.time < call.time + 1 for other in calls) for call in calls)


@pytest.mark.parametrize("gap", [0, 0.3])
def test_of_thirty_critical_incidents_three_go_at_once_and_the_rest_together_within_ten_seconds(box, tell, gap):
    raised = {}
    for n in range(30):
        raised[tell(number=n, impact=CUT, caller=Caller(f"{OPERATOR}{n}"))] = box.clock.now()
        box.advance(gap)
    box.advance(60)

    for channel in CHANNELS:
        calls = published(box, channel)
        delays = [call.time - at for name, at in raised.items() for call in calls if name in call.params["Message"]]
        assert (len(delays), delays[:3]) == (30, [0, 0, 0])
        assert max(delays) <= 9
        assert len(calls) <= (7 if gap else 4)
    assert len(box.slack) == len(calls)


def test_twelve_callers_at_once_each_get_their_message_at_a_pace_that_email_takes(box, tell):
    told = [tell(number=n, caller=Caller(f"{OPERATOR}{n}")) for n in range(12)]
    box.advance(10)
    critical = tell(number=99, impact=CUT)
    assert copies(box, critical) == [1, 1, 1]
    box.advance(30)

    assert [copies(box, name) for name in told] == [[1, 1, 1]] * 12
    assert busiest_second(published(box, EMAIL)) == 4


# Alarms


def test_with_only_a_central_topic_an_alarm_and_its_end_reach_it(deploy):
    box = deploy(CENTRAL_ONLY)
    cloudwatch = CloudWatch(box)
    cloudwatch.watch(20, sweeps=False)
    cloudwatch.watch(5)

    assert alarms_on(box, CENTRAL) == alarms_on(box, MAIN) == [("SweepAlarm", "ALARM"), ("SweepAlarm", "OK")]
    heard = [alert.attributes for alert in box.alerts if alert.topic == box.settings.central_topic_arn]
    assert [(each["severity"], each["state"], each["account"]) for each in heard] == [
        ("critical", state, "123456789012") for state in ("open", "resolved")
    ]


def test_a_fresh_deploy_tells_nobody_anything(box):
    CloudWatch(box).watch(25)

    assert ([published(box, channel) for channel in CHANNELS], box.slack) == ([[], [], []], [])


@pytest.mark.parametrize("code", ["Throttling", "AuthorizationError"])
def test_an_alarm_that_cannot_be_relayed_is_a_dead_letter_and_is_not_repeated_elsewhere(box, code):
    break_topic(box, CENTRAL, code)
    for state in ("ALARM", "OK"):
        box.client("cloudwatch").set_alarm_state(AlarmName="undrift-SweepAlarm", StateValue=state, StateReason="Test")
        box.drain()

    assert [post["text"][:20] for post in box.slack] == ["undrift has not fini", "undrift is finishing"]
    assert len(published(box, EMAIL)) == 2
    assert [letter["refused"] for letter in dead_letters(box)] == [{CENTRAL: code}] * 2


def test_a_throttled_alarm_is_relayed_later(deploy):
    box = deploy(CENTRAL_ONLY)
    box.client("cloudwatch").set_alarm_state(AlarmName="undrift-SweepAlarm", StateValue="ALARM", StateReason="Test")
    box.refuse("Publish", "Throttling", times=10)
    box.drain()

    assert (alarms_on(box, CENTRAL), dead_letters(box)) == ([("SweepAlarm", "ALARM")], [])


def test_a_main_topic_that_keeps_failing_is_reported_on_the_others(box, tell):
    cloudwatch = CloudWatch(box)
    break_topic(box, MAIN, "KMSDisabled")
    tell(impact=CUT)
    cloudwatch.watch(15)

    assert alarms_on(box, CENTRAL) == alarms_on(box, EMAIL) == [("FailureAlarm", "ALARM")]


@pytest.mark.parametrize(
    ("code", "sweeps", "fired"),
    [
        ("RequestLimitExceeded", 1, []),
        ("RequestLimitExceeded", 4, ["SweepAlarm"]),
        ("UnauthorizedOperation", 1, []),
        ("UnauthorizedOperation", 2, ["FailureAlarm"]),
    ],
)
def test_one_failed_sweep_batch_raises_no_alarm_and_a_lasting_failure_does(box, code, sweeps, fired):
    for _ in range(2):
        guarded_group(box)
    cloudwatch = CloudWatch(box)
    cloudwatch.watch(5)
    box.refuse("DescribeSecurityGroups", code, times=1000)
    cloudwatch.watch(5 * sweeps)
    box.account.refusals.clear()
    cloudwatch.watch(15)

    assert [name for name, state in alarms_on(box, CENTRAL) if state == "ALARM"] == fired


def test_a_queued_message_cannot_pass_for_a_sweep(box):
    guarded_group(box)
    cloudwatch = CloudWatch(box)
    for _ in range(4):
        for claim in ({"after": "zzz", "checked": 500}, {"kinds": ["nothing"]}):
            body = json.dumps({"type": "sweep", **claim})
            box.client("sqs").send_message(QueueUrl=box.settings.queue_url, MessageBody=body)
        cloudwatch.watch(5, sweeps=False)

    assert (alarms_on(box, CENTRAL), last_sweep(box.runtime().table)) == ([("SweepAlarm", "ALARM")], None)


def test_a_sweep_that_was_handed_on_is_finished_only_once(box):
    table, ends = box.runtime().table, set()
    hand_on(table, "zzz", LastSweep(box.clock.now(), 500, 0))
    for _ in range(2):
        box.client("sqs").send_message(QueueUrl=box.settings.queue_url, MessageBody='{"type":"sweep","after":"zzz"}')
        box.advance(600, sweeps=False)
        ends.add(last_sweep(table).ended_at)

    assert len(ends) == 1


def test_a_recheck_queue_that_nobody_reads_raises_an_alarm_until_it_is_read(box):
    cloudwatch = CloudWatch(box)
    cloudwatch.watch(5)
    handler = box.reconcile.handler
    with patch.object(box.reconcile, "handler", lambda e, context: None if "Records" in e else handler(e, context)):
        cloudwatch.watch(25)
    assert alarms_on(box, CENTRAL) == [("SweepAlarm", "ALARM")]

    cloudwatch.watch(10)
    assert alarms_on(box, CENTRAL)[1:] == [("SweepAlarm", "OK")]
