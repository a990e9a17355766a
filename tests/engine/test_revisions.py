"""Changes to baselines: what is stored, what is refused, and the audit trail."""

import pytest
from botocore.exceptions import ClientError
from msgspec.structs import replace

from tests.engine.scene import OPERATOR, TERRAFORM
from undrift.model.resource import Mode, Refused
from undrift.operations import baselines, pauses


def test_adopting_a_guarded_resource_changes_only_its_policy(scene):
    vpc = scene.adopt(scene.estate.vpc, trust=[TERRAFORM])
    scene.box.seed_tags(vpc, {"rogue": "1"})
    scene.store(baselines.adopt(scene.runtime, [vpc], Mode.ALERT))

    baseline = scene.baseline(vpc)
    assert (baseline.policy.mode, baseline.policy.trust, scene.drift(vpc)) == (
        "alert",
        (TERRAFORM,),
        {"tags/rogue": "1"},
    )


def test_importing_what_is_stored_changes_nothing(scene):
    vpc = scene.adopt(scene.estate.vpc)
    assert baselines.import_baselines(scene.runtime, [scene.baseline(vpc)]) == []


def test_a_stale_revision_is_refused(scene):
    vpc = scene.adopt(scene.estate.vpc)
    exported = scene.baseline(vpc)
    scene.rewrite(vpc, {"tags/team": "newer"})

    with pytest.raises(Refused, match="stale"):
        baselines.import_baselines(scene.runtime, [exported])


def test_a_revision_made_after_the_plan_was_shown_is_not_overwritten(scene):
    vpc = scene.adopt(scene.estate.vpc)
    proposed = baselines.import_baselines(scene.runtime, [replace(scene.baseline(vpc), items={})])
    scene.rewrite(vpc, {"tags/team": "newer"})

    with pytest.raises(Refused, match="someone else"):
        scene.store(proposed)
    assert scene.baseline(vpc).items["tags/team"] == "newer"


def test_work_that_takes_several_transactions_is_stored_whole_or_not_at_all(scene):
    ec2 = scene.ec2()
    made = (ec2.create_security_group(VpcId=scene.estate.vpc, GroupName=f"g{n}", Description="g") for n in range(60))
    revisions = baselines.adopt(scene.runtime, [group["GroupId"] for group in made])

    def refuse_the_second(**_):
        events.unregister("after-call.dynamodb.TransactWriteItems", refuse_the_second)
        scene.box.refuse("TransactWriteItems", "AccessDeniedException")

    events = scene.runtime.aws.client("dynamodb").meta.events
    events.register("after-call.dynamodb.TransactWriteItems", refuse_the_second)
    with pytest.raises(ClientError):
        scene.store(revisions)
    scene.box.advance(600)
    assert (scene.runtime.store.guards(), list(scene.runtime.history.list()), scene.box.alerts) == ({}, [], [])

    scene.store(revisions)
    scene.box.advance(20)
    assert (len(scene.runtime.store.guards()), len(scene.box.slack)) == (60, 1)


def test_every_action_is_in_the_history_with_its_caller_and_is_announced(scene):
    runtime, vpc = scene.runtime, scene.estate.vpc
    scene.box.seed_tags(vpc, {"a": "1"})
    actions = {
        "adopted": lambda: baselines.adopt(runtime, [vpc]),
        "imported": lambda: baselines.import_baselines(runtime, [replace(scene.baseline(vpc), items={})]),
        "accepted": lambda: baselines.accept(runtime, scene.guards(vpc)),
        "paused": lambda: scene.pausing(vpc, seconds=600),
        "resumed": lambda: pauses.resume(runtime, scene.guards(vpc)),
        "forgotten": lambda: baselines.forget(scene.guards(vpc)),
    }
    for propose in actions.values():
        scene.store(propose())
        scene.box.advance(15, sweeps=False)

    assert [(i.state, i.caller.arn) for i in runtime.history.list()] == [
        (state, OPERATOR) for state in reversed(actions)
    ]
    assert len(scene.box.slack) == len(actions)


def test_forgetting_ends_open_incidents(scene):
    vpc = scene.adopt(scene.estate.vpc)
    scene.tag(vpc, "team", "mine", "role-ci")
    scene.box.advance(20)
    scene.store(baselines.forget(scene.guards(vpc)))

    assert (scene.outcomes(), scene.runtime.store.guards()) == (["resolved other-caller"], {})


def test_history_ends_with_its_retention_though_the_table_still_holds_it(scene):
    scene.adopt(scene.estate.vpc)
    scene.box.clock.sleep(399 * 86400)
    assert len(list(scene.runtime.history.list())) == 1
    scene.box.clock.sleep(2 * 86400)
    assert list(scene.runtime.history.list()) == []


@pytest.mark.parametrize("arn", ["arn:aws:sts::123456789012:assumed-role/ci/me", "terraform", "*"])
def test_only_iam_arns_can_be_trusted(scene, arn):
    with pytest.raises(Refused):
        scene.adopt(scene.estate.vpc, trust=[arn])
    assert scene.runtime.store.guards() == {}


def test_a_baseline_above_the_limit_is_refused(scene):
    group = scene.adopt(scene.estate.alb_group)
    with pytest.raises(Refused, match="limit"):
        scene.rewrite(group, {f"ingress/tcp:{port} 10.0.0.0/8": "" for port in range(baselines.MAX_ITEMS)})


def test_a_stored_revision_is_not_reported_as_failed_and_is_announced_by_the_next_sweep(scene):
    scene.box.refuse("SendMessageBatch", "AccessDenied")
    scene.store(baselines.adopt(scene.runtime, [scene.estate.vpc]))
    scene.box.advance(310)

    assert (scene.baseline(scene.estate.vpc).revision, len(scene.box.slack)) == (1, 1)


def test_a_file_from_before_a_forget_is_stale(scene):
    vpc = scene.adopt(scene.estate.vpc)
    exported = scene.baseline(vpc)
    scene.store(baselines.forget(scene.guards(vpc)))
    scene.adopt(vpc, mode=Mode.ENFORCE)

    with pytest.raises(Refused, match="stale"):
        baselines.import_baselines(scene.runtime, [exported])
