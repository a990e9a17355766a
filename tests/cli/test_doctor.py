import pytest
from botocore.exceptions import ReadTimeoutError

from undrift_cli.trails import selects_writes


def failures(ran):
    assert all(bool(check["cure"]) != check["ok"] for check in ran.json["checks"])
    return [check["name"] for check in ran.json["checks"] if not check["ok"]]


def rule(box):
    return box.account.outputs["RuleNames"].split(",")[0]


def disable_rules(box):
    for name in box.account.outputs["RuleNames"].split(",")[:-1]:
        box.client("events").disable_rule(Name=name)


def remove_targets(box):
    targets = box.client("events").list_targets_by_rule(Rule=rule(box))["Targets"]
    box.client("events").remove_targets(Rule=rule(box), Ids=[target["Id"] for target in targets])


def unsubscribe(box):
    for each in box.client("sns").list_subscriptions()["Subscriptions"]:
        box.client("sns").unsubscribe(SubscriptionArn=each["SubscriptionArn"])


def lose_rechecks(box):
    for _ in range(2):
        box.messages.clear()
        box.clock.sleep(300)
        box.sweep()
    box.messages.clear()
    box.advance(0, sweeps=False)


def silence(service, operation):
    def silent(**_):
        raise ReadTimeoutError(endpoint_url="")

    return lambda box: box.aws().client(service).meta.events.register(f"before-call.{service}.{operation}", silent)


def bury(box):
    box.client("sqs").send_message(QueueUrl=box.account.outputs["DeadLetterQueueUrl"], MessageBody="{}")


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("trail", lambda box: box.client("cloudtrail").stop_logging(Name="management-events")),
        ("trail", lambda box: box.refuse("GetTrailStatus", "AccessDeniedException")),
        ("rules", disable_rules),
        ("rules", remove_targets),
        ("rules", lambda box: box.account.outputs.update(RuleNames="deleted")),
        ("sweep", lambda box: box.advance(1000, sweeps=False)),
        ("rechecks", lose_rechecks),
        ("rechecks", lambda box: box.client("sqs").delete_queue(QueueUrl=box.settings.queue_url)),
        ("dead letters", bury),
        ("records", silence("cloudtrail", "LookupEvents")),
        ("alarms", lambda box: box.account.moto.cloudwatch.alarms["undrift-SweepAlarm"].ok_actions.clear()),
        ("subscribers", unsubscribe),
        ("alarms", lambda box: box.client("cloudwatch").delete_alarms(AlarmNames=["undrift-SweepAlarm"])),
        (
            "alarms",
            lambda box: setattr(box.account.moto.cloudwatch.alarms["undrift-SweepAlarm"], "actions_enabled", False),
        ),
        ("alarms", lambda box: box.account.moto.cloudwatch.alarms["undrift-SweepAlarm"].alarm_actions.pop()),
        ("version", lambda box: box.account.outputs.update(Version="0.0.1")),
    ],
)
def test_each_fault_fails_its_own_check(box, undrift, name, damage):
    box.sweep()
    assert undrift("doctor").status == 0

    damage(box)
    ran = undrift("doctor", "--json")

    assert (ran.status, failures(ran)) == (1, [name])


def advanced(**equals):
    fields = [{"Field": field, "Equals": [value]} for field, value in equals.items()]
    return {"AdvancedEventSelectors": [{"FieldSelectors": fields}]}


@pytest.mark.parametrize(
    ("selectors", "expected"),
    [
        ({"EventSelectors": [{"ReadWriteType": "WriteOnly", "IncludeManagementEvents": True}]}, True),
        ({"EventSelectors": [{"ReadWriteType": "ReadOnly", "IncludeManagementEvents": True}]}, False),
        ({"EventSelectors": [{"ReadWriteType": "All", "IncludeManagementEvents": False}]}, False),
        (advanced(eventCategory="Management"), True),
        (advanced(eventCategory="Management", readOnly="false"), True),
        (advanced(eventCategory="Management", readOnly="true"), False),
        (advanced(eventCategory="Data"), False),
    ],
)
def test_only_a_trail_of_management_writes_counts(selectors, expected):
    assert selects_writes(selectors) is expected


@pytest.fixture
def traceless(box, undrift, group, tags_of):
    """Says whether the resource, its baseline and its incidents are as they were, and stay so."""
    box.sweep()
    tags, items = tags_of(group), box.runtime().store.get(group).baseline.items

    def check():
        assert tags_of(group) == tags
        box.advance(1200)
        assert (tags_of(group), box.runtime().store.get(group).baseline.items) == (tags, items)
        return all(each["status"] == "resolved" for each in undrift("history", "--json").json)

    return check


@pytest.mark.parametrize(
    ("caller", "policy"),
    [
        ("operator", ["--mode", "console"]),
        ("console", ["--mode", "console"]),
        ("operator", ["--mode", "enforce"]),
        ("operator", ["--trust", "arn:aws:iam::123456789012:user/operator"]),
    ],
)
def test_the_canary_leaves_no_trace_however_often_it_flies(undrift, group, traceless, caller, policy):
    undrift("adopt", group, *policy, "--yes")

    for _ in range(4):
        ran = undrift("doctor", "--canary", "--yes", "--json", caller=caller)
        assert (ran.status, ran.json["checks"][-1]["name"]) == (0, "canary")
        assert ran.json["canary_seconds"] > 0
        assert undrift("status").status == 0

    assert traceless()


def test_the_canary_fails_when_events_do_not_arrive_even_if_a_sweep_finds_it(box, undrift, traceless):
    disable_rules(box)
    box.advance(290)

    ran = undrift("doctor", "--canary", "--yes", "--json")

    assert (failures(ran), ran.json["canary_seconds"]) == (["rules", "canary"], None)
    assert undrift("status").status == 0
    assert traceless()


def test_an_interrupted_canary_cleans_up(box, undrift, traceless, monkeypatch):
    def interrupt(seconds):
        box.drain()
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(box, "advance", interrupt)
        ran = undrift("doctor", "--canary", "--yes")

    assert (ran.status, ran.err) == (130, "")
    assert traceless()


def test_a_canary_that_cannot_be_removed_is_named(box, undrift, group):
    box.refuse("DeleteTags", "UnauthorizedOperation")

    assert undrift("doctor", "--canary", "--yes").refused(group, "tags/undrift-canary-", "undrift fix")


def test_the_canary_asks_first(box, undrift, group):
    assert undrift("doctor", "--canary").refused("--yes")
    assert "tags/undrift-canary-" in undrift("doctor", "--canary", "--dry-run").out
    assert not [call for call in box.calls if call.operation == "CreateTags"]


def test_with_nothing_adopted_the_canary_sends_its_test_alert_and_skips_the_change(box, undrift):
    box.sweep()
    assert undrift("doctor", "--canary").refused("--yes")
    ran = undrift("doctor", "--canary", "--yes", "--json")

    assert (ran.status, ran.json["canary_seconds"], len(box.slack)) == (0, None, 1)
    assert ran.json["checks"][-1]["detail"].startswith("skipped")


def test_a_canary_that_gets_no_answer_hides_no_other_check(box, undrift, group):
    box.sweep()
    silence("ec2", "CreateTags")(box)
    ran = undrift("doctor", "--canary", "--yes", "--json")

    assert (failures(ran), ran.json["checks"][-2]["name"]) == (["canary"], "Slack")


def test_a_canary_that_may_not_be_added_says_just_that(box, undrift, group):
    box.refuse("CreateTags", "UnauthorizedOperation")
    box.refuse("DeleteTags", "UnauthorizedOperation")

    assert undrift("doctor", "--canary", "--yes").refused("may not call CreateTags")
