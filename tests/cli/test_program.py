"""The program as a shell meets it: its help, its errors, signals and pipes, the demo and the sandbox."""

import json
import os
import signal
import socket
import subprocess
import sys

import boto3
import pytest

from tests.alerts.fit import assert_all_fit
from undrift import __version__
from undrift.storage.table import key, number
from undrift_cli.commands import demo
from undrift_cli.main import COMMANDS
from undrift_sandbox.clients import NOWHERE

PAUSE = ["pause", "--for", "1h", "--reason", "outage"]


def test_the_help_imports_no_command():
    script = "import sys; from undrift_cli.main import run; run(['--help']); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout

    assert all(f"\n  {name} " in printed for name in COMMANDS)
    assert not {"botocore", "rich", "pydantic", "msgspec"} & set(printed.split())


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_json(command, name):
    ran = command(name, "--help")

    assert (ran.status, "--json" in ran.out) == (0, True)
    assert ("--stack" in ran.out) == (name not in ("paths", "replay", "demo", "sandbox"))


def test_version(command):
    assert command("--version") == (0, f"undrift {__version__}\n", "")


@pytest.mark.parametrize(("typed", "offered"), [("undrift ad", ["adopt"]), ("undrift adopt --mode e", ["enforce"])])
def test_completion(spawn, typed, offered):
    shell = {"_UNDRIFT_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}

    assert spawn(env=os.environ | shell).communicate()[0].split() == offered


def test_the_environment_alone_leads_to_the_deployment(box, command):
    ran = command("adopt", box.estate.acl, "--yes", "--json", "--region", "us-east-1", "--stack", "undrift")

    assert ran.json["written"]
    assert list(box.runtime().store.guards()) == [box.estate.acl]


@pytest.mark.parametrize(
    ("unset", "options", "phrase"),
    [
        (["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], [], "no AWS credentials"),
        (["AWS_SECRET_ACCESS_KEY"], [], "AWS_SECRET_ACCESS_KEY"),
        (["AWS_REGION", "AWS_DEFAULT_REGION"], [], "no Region"),
        (["AWS_DEFAULT_REGION"], ["--stack", "other"], "no stack 'other' in account 123456789012, us-east-1"),
        ([], ["--profile", "missing"], "missing"),
        ([], ["--region", "us east"], "us east"),
    ],
)
def test_a_missing_setting_is_named(bare, command, monkeypatch, unset, options, phrase):
    with monkeypatch.context() as patched:
        for name in unset:
            patched.delenv(name)
        ran = command("status", "--json", *options)

    assert ran.refused(phrase)
    assert ran.out == ""


def test_an_unreachable_endpoint_is_named(command, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # botocore's back-off.

    assert command("status").refused("did not answer", NOWHERE)


def test_another_stack_is_not_taken_for_undrifts(box, undrift):
    del box.account.outputs["TableName"]

    assert undrift("status").refused("not undrift's")


@pytest.mark.parametrize(
    ("code", "phrase"), [("AccessDeniedException", "may not call"), ("UnrecognizedClientException", "sign in")]
)
def test_a_refused_write_stores_nothing(box, undrift, code, phrase):
    box.refuse("TransactWriteItems", code)

    assert undrift("adopt", "--cluster", "demo", "--yes").refused(phrase)
    status = undrift("status", "--json").json
    assert (status["resources"], status["scopes"]) == ([], [])


def test_a_refused_forget_keeps_the_cluster_covered(box, undrift):
    undrift("adopt", "--cluster", "demo", "--yes")
    before = undrift("status", "--json").json
    box.refuse("TransactWriteItems", "AccessDeniedException")

    assert undrift("forget", "--cluster", "demo", "--yes").refused("may not call")
    assert undrift("status", "--json").json == before


@pytest.mark.parametrize(
    "words", [["check"], ["export"], ["history"], ["fix"], ["accept"], ["forget"], ["resume"], PAUSE]
)
def test_an_unguarded_resource_is_an_error(box, undrift, group, words):
    assert undrift(*words, group, box.estate.acl).refused("not guarded", box.estate.acl)
    assert undrift(*words, "--vpc", "vpc-0123456789abcdef0").refused("vpc-0123456789abcdef0")


@pytest.mark.parametrize("words", [["fix"], ["accept"], ["forget"], ["resume"], PAUSE])
def test_a_writer_never_assumes_everything(undrift, group, words):
    assert undrift(*words, "--yes").refused("say which")


def test_a_newer_stored_format_is_left_alone(box, undrift, group):
    table, record = box.client("dynamodb"), {"TableName": box.settings.table_name, "Key": key("guard", group)}
    table.update_item(**record, AttributeUpdates={"format_version": {"Value": number(99)}})
    before = table.get_item(**record)["Item"]

    for words in (["status"], ["check"], ["adopt", group, "-y"], ["forget", "--all", "-y"]):
        assert undrift(*words).refused("upgrade")
    assert table.get_item(**record)["Item"] == before


@pytest.mark.parametrize("words", [["status"], ["status", "--json"], ["export"]])
def test_a_closed_pipe_is_quiet(bare, spawn, words):
    reading, writing = os.pipe()
    os.close(reading)
    process = spawn(*words, stdout=writing)
    os.close(writing)

    assert (process.communicate()[1], process.returncode) == ("", 141)


def test_the_demo_ends_well_whatever_the_environment_holds(spawn):
    stray = {"AWS_PROFILE": "production", "AWS_ENDPOINT_URL_EC2": NOWHERE, "HTTP_PROXY": NOWHERE}
    process = spawn("demo", "--json", env=os.environ | stray)
    out, story = process.communicate()

    assert process.returncode == 0, story
    assert {case["case"]: case["ok"] for case in json.loads(out)} == dict.fromkeys(demo.Case, True)
    assert "7 cases ended as expected" in story
    alerts = [alert for case in json.loads(out) for alert in case["alerts"]]
    assert sum(alert["total"] == 1 for alert in alerts) >= len(demo.Case)
    assert_all_fit(alerts)


def test_the_demo_fails_when_a_repair_does_not_happen(command, monkeypatch):
    monkeypatch.setattr("undrift.controller.passes.apply", lambda *_: None)

    ran = command("demo", "NACL")

    assert (ran.status, "Did not end as it should: nacl" in ran.out) == (1, True)


@pytest.mark.parametrize("name", ["demo", "sandbox"])
def test_a_missing_extra_says_what_to_install(command, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "moto", None)

    assert command(name).refused("undrift[sandbox]")


def test_a_busy_port_is_named(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert command("sandbox", "--port", port).refused(str(port), "--port")


def test_the_sandbox_serves_other_processes_prints_alerts_and_stops_quietly(spawn):
    sandbox = spawn("sandbox", "--port", "0", "--json")
    ready = json.loads(sandbox.stdout.readline())
    group = ready["estate"]["node_group"]
    assert spawn("adopt", group, "--yes", env=os.environ | ready["environment"]).wait() == 0

    ec2 = boto3.Session("console", "sandbox", region_name="us-east-1").client("ec2", endpoint_url=ready["url"])
    ec2.authorize_security_group_ingress(GroupId=group, IpProtocol="tcp", FromPort=22, ToPort=22, CidrIp="0.0.0.0/0")
    states = (json.loads(line)["incidents"][0]["state"] for line in sandbox.stdout)

    assert next(state for state in states if state != "adopted") == "reverted"
    sandbox.send_signal(signal.SIGTERM)
    assert "Traceback" not in sandbox.communicate()[1]
    assert sandbox.returncode == 0
