"""The promises that are about the loop itself, and about sweeps and announcements."""

import pytest

from tests.engine.scene import CI, SSH, TERRAFORM
from undrift.model.resource import Mode
from undrift.operations import baselines
from undrift.storage import lease
from undrift.storage.sweeps import last_sweep
from undrift.storage.table import FORMAT, NewerFormat, expressions, key, number

TEAM = "tags/team"


class Killed(BaseException):
    pass


@pytest.fixture
def group(scene):
    return scene.adopt(scene.estate.alb_group)


def on_call(scene, event, action):
    """Runs once, when the function reaches this botocore event."""
    events = scene.box.aws(scene.box.reconcile.caller).client(event.split(".")[1]).meta.events

    def once(**_):
        events.unregister(event, once)
        action()

    events.register(event, once)


def die():
    raise Killed


def function_calls(scene):
    return [call.operation for call in scene.box.calls if call.caller == scene.box.reconcile.caller]


def new_groups(scene, count):
    ec2 = scene.ec2("role-ci")
    made = (ec2.create_security_group(VpcId=scene.estate.vpc, GroupName=f"g{n}", Description="g") for n in range(count))
    return [group["GroupId"] for group in made]


@pytest.mark.parametrize("caller", ["role-ci", "console"])
def test_a_call_on_an_unguarded_resource_is_only_kept_in_case_it_is_a_newcomer(scene, caller):
    scene.authorize(scene.estate.alb_group, caller=caller)
    scene.box.drain()

    assert (function_calls(scene), scene.runtime.store.guards()) == (["UpdateItem", "PutItem"], {})


def test_a_repair_takes_one_read_and_follows_its_journal_write(scene, group):
    for _ in range(2):  # A deployment's first repair also creates the brake's item.
        scene.hush()
        scene.authorize(group)
        scene.box.drain()

    lease, brake, journal = ["UpdateItem"] * 3
    assert function_calls(scene)[:5] == [
        lease,
        "DescribeSecurityGroupRules",
        brake,
        journal,
        "RevokeSecurityGroupIngress",
    ]


@pytest.mark.parametrize("moment", ["before-parameter-build", "after-call"])
def test_a_worker_killed_at_its_write_is_finished_by_a_sweep_under_the_same_id(scene, group, moment):
    scene.authorize(group)
    on_call(scene, f"{moment}.ec2.RevokeSecurityGroupIngress", die)
    with pytest.raises(Killed):
        scene.box.drain()
    (journalled,) = scene.runtime.store.get(group).status.incidents
    scene.box.advance(900)

    assert scene.drift(group) == {}
    assert [(incident.id, incident.state) for incident in scene.incidents()] == [(journalled, "reverted")]
    assert len(scene.box.slack) == 1


def test_an_event_that_finds_the_lease_taken_is_handled_by_its_holder(scene, group):
    def second_worker():
        scene.tag(group, "team", "mine")
        scene.box.deliver(scene.box.events.pop())
        assert scene.live(group)[TEAM] == "mine"

    scene.authorize(group)
    on_call(scene, "after-call.ec2.DescribeSecurityGroupRules", second_worker)
    scene.box.deliver(scene.box.events.pop())

    assert scene.drift(group) == {}


def test_a_revision_between_the_read_and_the_journal_stops_the_write(scene, group):
    scene.authorize(group)
    on_call(
        scene,
        "after-call.ec2.DescribeSecurityGroupRules",
        lambda: scene.store(baselines.accept(scene.runtime, scene.guards(group))),
    )
    scene.box.advance(600)

    assert (scene.writes(), SSH in scene.live(group)) == ([], True)


def test_a_failed_read_is_not_an_empty_resource(scene):
    group = scene.adopt(scene.estate.alb_group, mode=Mode.ENFORCE)
    scene.box.refuse("DescribeSecurityGroups", "UnauthorizedOperation", times=3)
    scene.box.advance(900)

    assert (scene.writes(), scene.incidents(), scene.drift(group)) == ([], [], {})


def test_a_read_that_fails_once_delays_the_repair_by_seconds(scene, group):
    scene.authorize(group)
    scene.box.refuse("DescribeSecurityGroupRules", "UnauthorizedOperation")
    with pytest.raises(Exception, match="UnauthorizedOperation"):
        scene.box.drain()
    scene.box.advance(5, sweeps=False)

    assert scene.drift(group) == {}


def test_a_stale_read_after_a_repair_is_neither_failure_nor_new_drift(scene):
    vpc = scene.adopt(scene.estate.vpc)
    scene.tag(vpc, "team", "mine")
    scene.box.deliver(scene.box.events.pop())
    scene.box.seed_tags(vpc, {"team": "mine"})
    scene.box.advance(10)
    scene.box.seed_tags(vpc, {"team": "platform"})
    scene.box.advance(600)

    assert (len(scene.writes()), scene.outcomes(), len(scene.box.alerts)) == (1, ["reverted"], 1)


def test_a_stale_read_after_an_event_is_read_again(scene):
    vpc = scene.adopt(scene.estate.vpc)
    scene.tag(vpc, "team", "mine")
    scene.box.seed_tags(vpc, {"team": "platform"})
    scene.box.drain()
    scene.box.seed_tags(vpc, {"team": "mine"})
    scene.box.advance(5, sweeps=False)

    assert scene.outcomes() == ["reverted"]


def test_an_alert_that_cannot_be_published_is_not_lost(scene):
    scene.adopt(scene.estate.alb)
    scene.box.client("wafv2").disassociate_web_acl(ResourceArn=scene.estate.alb)
    scene.box.refuse("Publish", "AuthorizationError", times=2)
    scene.box.advance(120)

    assert (scene.outcomes(), len(scene.writes()), len(scene.box.slack)) == (["reverted"], 1, 1)


def test_a_deleted_resource_is_reported_once_after_a_second_read(scene):
    group = scene.adopt(*new_groups(scene, 1))
    scene.ec2("role-ci").delete_security_group(GroupId=group)
    scene.box.drain()
    assert scene.incidents() == []

    scene.box.advance(3600)
    assert [(incident.state, incident.caller.arn) for incident in scene.incidents()] == [("deleted", CI)]
    assert (scene.writes(), len(scene.box.alerts)) == ([], 1)


@pytest.mark.parametrize(("caller", "messages"), [("role-ci", [6]), ("role-terraform", [])])
def test_a_teardown_is_one_summary_unless_it_is_trusted(scene, caller, messages):
    groups = new_groups(scene, 6)
    scene.adopt(*groups, trust=[TERRAFORM])
    for group in groups:
        scene.ec2(caller).delete_security_group(GroupId=group)
        scene.box.advance(3)
    scene.box.advance(900)

    assert [len(alert["incidents"]) for alert in scene.box.alerts] == messages
    assert len(scene.box.slack) == len(messages)


def test_a_burst_by_one_caller_is_one_message_and_a_critical_alert_does_not_wait(scene):
    groups = new_groups(scene, 5)
    scene.adopt(*groups, scene.estate.alb)
    for group in groups:
        scene.tag(group, "team", "mine")
        scene.box.advance(4)
    scene.box.client("wafv2").disassociate_web_acl(ResourceArn=scene.estate.alb)
    scene.box.drain()
    assert [alert["severity"] for alert in scene.box.alerts] == ["critical"]

    scene.box.advance(15)
    assert [len(alert["incidents"]) for alert in scene.box.alerts] == [1, 5]


@pytest.mark.parametrize("field", [{"account": "999999999999"}, {"region": "eu-west-1"}])
def test_an_event_from_elsewhere_is_refused(scene, group, field):
    scene.authorize(group)
    scene.box.deliver(scene.box.events.pop() | field)

    assert function_calls(scene) == []


def test_a_sweep_over_settled_drift_writes_nothing_for_any_resource(scene, group):
    scene.authorize(group, caller="role-ci")
    scene.box.advance(1800)
    scene.box.calls.clear()
    scene.box.advance(900)

    assert {call.params["Key"]["sk"]["S"] for call in scene.box.calls if call.operation == "UpdateItem"} == {"ping"}
    assert last_sweep(scene.runtime.table).checked == 1


def test_one_broken_resource_does_not_stop_a_sweep(scene):
    groups = sorted(new_groups(scene, 4))
    scene.adopt(*groups, scene.estate.vpc, mode=Mode.ENFORCE)
    scene.box.advance(90, sweeps=False)
    newer = expressions("SET format_version = :newer", newer=number(FORMAT + 1))
    scene.runtime.table.write("UpdateItem", Key=key("guard", groups[1]), **newer)
    for resource in (*groups, scene.estate.vpc):
        scene.box.seed_tags(resource, {"rogue": "1"})
    scene.box.advance(310)

    assert len(scene.writes()) == 4
    assert (last_sweep(scene.runtime.table).checked, last_sweep(scene.runtime.table).failed) == (5, 1)


def test_a_record_in_a_newer_format_is_refused_without_a_write(scene, group):
    newer = expressions("SET format_version = :newer", newer=number(FORMAT + 1))
    before = scene.runtime.table.write("UpdateItem", Key=key("guard", group), ReturnValues="ALL_NEW", **newer)
    scene.authorize(group)

    with pytest.raises(NewerFormat):
        scene.box.deliver(scene.box.events.pop())
    assert (scene.writes(), dict(scene.runtime.store.records())) == ([], {group: before})


def test_a_sweep_that_nears_its_timeout_hands_the_rest_on(scene):
    scene.adopt(scene.estate.acl, scene.estate.vpc, mode=Mode.ENFORCE)
    scene.box.seed_tags(scene.estate.vpc, {"rogue": "1"})
    on_call(scene, "after-call.ec2.DescribeNetworkAcls", lambda: scene.box.clock.sleep(200))
    scene.box.sweep()
    assert "DescribeVpcs" not in function_calls(scene)

    scene.box.drain()
    assert (scene.drift(scene.estate.vpc), last_sweep(scene.runtime.table).checked) == ({}, 2)


@pytest.mark.parametrize("dead_holder", [False, True])
def test_a_worker_knows_its_own_lease_when_botocore_repeats_the_write(bare, dead_holder):
    table, now = bare.runtime().table, bare.clock.now()
    if dead_holder:
        lease.take(table, key("state", "test"), "dead", now - 60)
    events = table.aws.client("dynamodb").meta.events
    events.register("needs-retry.dynamodb.UpdateItem", lambda attempts, **_: 0 if attempts == 1 else None)
    bare.calls.clear()

    with lease.leased(table, "test", now + 60) as ours, lease.leased(table, "test", now + 60) as rivals:
        assert (ours, rivals) == (True, False)
        assert bare.calls[0].params == bare.calls[1].params
