"""Many deployments in one view, finding a StackSet's stack, `--account`, and the names that commands take."""

from contextlib import ExitStack

import pytest

from tests.cli.test_daily_work import cut_dns
from tests.engine.scene import TERRAFORM
from tests.test_stored_formats import OPEN, rows
from undrift.aws.clients import Aws
from undrift_cli.demo.stage import Delivering
from undrift_cli.invocation import Host
from undrift_cli.stacks import DESCRIPTION
from undrift_sandbox import FakeClock, Sandbox
from undrift_sandbox.template import description

ACCOUNT, RANDOM = "123456789012", "StackSet-undrift-4f1c"
OUTPUTS_OF_0_1 = {
    *("Version", "StackName", "TableName", "TopicArn", "QueueUrl", "DeadLetterQueueUrl", "FunctionName", "RoleArn"),
    *("RuleNames", "RetentionDays", "ReadOnly", "ViewerPolicyArn", "OnCallPolicyArn", "AdminPolicyArn"),
}


@pytest.fixture
def fleet(command, tmp_path, monkeypatch):
    """Three profiles: a clean account, one whose DNS is cut, and one whose sandbox has been stopped."""
    with Sandbox(estate=False) as down:
        urls = {"prod-down": down.url}
    with ExitStack() as running:
        boxes = {name: running.enter_context(Sandbox(clock=FakeClock())) for name in ("prod-clean", "prod-cut")}
        for name, box in boxes.items():
            host = Host(Aws(box.aws().client, Delivering(box)))
            assert command("adopt", box.estate.acl, "--mode", "alert", "--yes", host=host).status == 0
            box.sweep()
            urls[name] = box.url
        cut_dns(boxes["prod-cut"], "role-ci")
        boxes["prod-cut"].account.outputs["StackName"] = RANDOM
        keys = "aws_access_key_id = operator\naws_secret_access_key = sandbox\nregion = us-east-1"
        (config := tmp_path / "config").write_text(
            "".join(f"[profile {name}]\n{keys}\nendpoint_url = {url}\n" for name, url in urls.items())
        )
        with monkeypatch.context() as patched:
            patched.setenv("AWS_CONFIG_FILE", str(config))
            patched.delenv("AWS_ENDPOINT_URL")  # It would override the profiles' own.
            patched.setattr("time.sleep", lambda seconds: None)  # CloudTrail's pace.
            patched.setattr("undrift.aws.clients.Clock.now", lambda _: boxes["prod-cut"].clock.now())
            yield boxes


def test_each_command_gives_a_row_for_each_deployment_the_worst_first(fleet, command):
    for name in ("status", "check", "history"):
        ran = command(name, "--profiles", "prod-*", "--json")
        down, cut, clean = ran.json
        assert [(row["profile"], row["state"]) for row in ran.json] == [
            ("prod-down", "error"),
            ("prod-cut", "critical"),
            ("prod-clean", "ok"),
        ]
        assert (ran.status, down["ok"], down["result"], "did not answer" in down["error"]) == (2, False, None, True)
        assert (cut["stack"], cut["account"], "UDP 53" in cut["summary"]) == (RANDOM, ACCOUNT, True)
        assert clean["ok"]

    for box in fleet.values():
        box.account.history.clear()
    fleet["prod-cut"].client("events").disable_rule(Name="undrift-ChangeRule")
    examined = command("doctor", "--profiles", "prod-*", "--json").json
    assert [row["state"] for row in examined] == ["error", "critical", "ok"], examined
    assert "ChangeRule is disabled" in examined[1]["summary"]

    shown = command("status", "--profiles", "prod-clean,prod-cut,absent", "--regions", "us-east-1, EU-WEST-1")
    table = [line.split()[:2] for line in shown.out.splitlines()[1:7]]
    assert table == [*[["error", "absent"]] * 2, *[["critical", "prod-cut"]] * 2, *[["ok", "prod-clean"]] * 2]
    assert "eu-west-1" in shown.out
    assert "undrift status --profile prod-cut --region us-east-1" in shown.out
    assert command("status", "--profiles", "prod-cut,prod-clean").status == 1
    assert command("status", "--profiles", "prod-clean").status == 0

    fleet["prod-cut"].clock.sleep(3600)
    (stalled,) = command("status", "--profiles", "prod-clean", "--json").json
    assert (stalled["state"], "no sweep for" in stalled["summary"]) == ("warning", True)


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["doctor", "--canary", "--regions", "us-east-1"], "for one deployment"),
        (["check", "--plan", "plan.json", "--regions", "us-east-1"], "for one deployment"),
        (["status", "--profiles", "nothing-*"], "matches no profile"),
        (["status", "--profiles", " ,"], "names nothing"),
        (["status", "--regions", "us-east-1", "--region", "us-east-1"], "either"),
        (["status", "--regions", ",".join(f"r-{n}" for n in range(2001))], "the limit is 2,000"),
    ],
)
def test_what_a_fleet_cannot_do_is_refused(command, words, phrase):
    assert command(*words).refused(phrase)


def test_the_regions_one_stack_is_found_whatever_its_name(box, undrift):
    ours = {"TemplateDescription": description()}
    box.account.outputs["StackName"] = RANDOM
    box.account.other_stacks += [
        {"StackName": "undrift-old", "StackStatus": "DELETE_COMPLETE", **ours},
        {"StackName": "undrift-buckets", "TemplateDescription": "Code for undrift"},
    ]
    assert description().startswith(DESCRIPTION)
    assert undrift("status", "--json").json["stack"] == RANDOM
    box.refuse("DescribeStacks", "AccessDenied")  # As the viewer policy does, for another stack's name.
    assert undrift("status", "--json").json["stack"] == RANDOM
    assert undrift("status", "--stack", "undrift").refused("no stack 'undrift'")

    box.refuse("ListStacks", "AccessDenied")
    assert undrift("status").refused("give --stack")
    box.account.other_stacks.append({"StackName": "second", **ours})
    assert undrift("status").refused("2 undrift stacks", RANDOM, "second")


def test_a_stack_of_the_first_release_can_be_read(command):
    with Sandbox(clock=FakeClock(1_798_770_290)) as box:
        for row in rows(OPEN):
            box.runtime().table.write("PutItem", Item=row)
        outputs = box.account.outputs
        box.account.outputs = {name: outputs[name] for name in OUTPUTS_OF_0_1} | {"Version": "0.1.0"}
        box.calls.clear()
        host = Host(Aws(box.aws().client, Delivering(box)))

        status, checked, history, exported, doctor = (
            command(name, "--json", host=host).json for name in ("status", "check", "history", "export", "doctor")
        )

        assert len(status["resources"]) == checked["checked"] == len(exported["resources"]) == 7
        assert {one["id"] for one in status["open"] + status["fights"]} <= {one["id"] for one in history}
        assert status["open"]
        assert exported["scopes"] == {
            "cluster/demo": {"revision": 1, "mode": "console", "trust": [TERRAFORM], "edition": 1}
        }
        assert [one["ok"] for one in doctor["checks"] if one["name"] == "version"] == [False]
        assert "Still broken" in command("status", host=host).out
        # That release's viewer policy allows no other.
        assert {call.operation for call in box.calls if call.service == "dynamodb"} <= {"GetItem", "Query"}


def test_account_refuses_to_act_elsewhere(box, undrift, group):
    pause = ("pause", group, "--for", "1h", "--reason", "outage", "--yes", "--account")
    assert undrift(*pause, "111122223333").refused(f"for account {ACCOUNT}, not 111122223333")
    assert undrift(*pause, "prod").refused("12 digits")
    assert undrift("paths", "--cluster", "demo", "--account", "111122223333").refused("not 111122223333")
    assert box.runtime().store.get(group).pause is None

    assert undrift(*pause, "1234-5678-9012").status == 0
    assert box.runtime().store.get(group).pause.reason == "outage"


def test_commands_take_what_alerts_call_a_resource(box, undrift, group, tag, tags_of):
    workers = box.estate.nodegroup_arns[1]
    assert [one["resource"] for one in undrift("adopt", "demo/workers", "-y", "--json").json["resources"]] == [workers]
    assert list(undrift("export", "demo/workers", "--json").json["resources"]) == [workers]
    assert undrift("forget", "demo/workers", "--yes").status == 0
    box.client("eks").delete_nodegroup(clusterName="demo", nodegroupName="workers")
    box.advance(30, sweeps=False)
    assert undrift("history", "demo/workers", "--json").json[0]["state"] == "forgotten"

    tag(group, "other")
    incident = undrift("status", "--json").json["open"][0]["id"]
    assert undrift("check", "demo-alb").status == undrift("check", incident).status == 1
    assert (undrift("fix", incident.upper(), "--yes").status, tags_of(group)["team"]) == (0, "platform")
    box.clock.sleep(8 * 86400)
    assert incident in [one["id"] for one in undrift("history", incident, "--json").json]
    assert undrift("fix", "20260101-000000-000abcdef1234").refused("no incident")
    assert undrift("fix", "demo/absent").refused("demo/absent")


def test_a_name_cannot_turn_a_command_on_another_resource(box, undrift, group, tag):
    estate = box.estate
    box.seed_tags(estate.acl, {"Name": estate.node_group})
    box.seed_tags(estate.vpc, {"Name": "demo-alb"})
    undrift("adopt", estate.acl, estate.vpc, estate.private_route_table, "--yes")
    tag(estate.private_route_table, "retagged", key="Name")

    assert undrift("forget", "demo-alb", "--yes").refused("2 resources", group, estate.vpc)
    assert undrift("forget", estate.node_group, "--yes").refused("not guarded")
    assert undrift("forget", "retagged", "--yes").refused("retagged")
    assert len(box.runtime().store.guards()) == 4
