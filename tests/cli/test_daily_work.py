"""check, fix, accept, forget, pause, resume, history, undo, status, paths, export and import."""

import json

import pytest

from undrift.model import timers
from undrift_cli.durations import seconds_in

OPERATOR = "arn:aws:iam::123456789012:user/operator"


def cut_dns(box, caller):
    box.clock.sleep(2)
    box.client("ec2", caller).replace_network_acl_entry(
        NetworkAclId=box.estate.acl,
        RuleNumber=100,
        Egress=False,
        Protocol="6",
        PortRange={"From": 0, "To": 65535},
        RuleAction="allow",
        CidrBlock="0.0.0.0/0",
    )
    box.drain()


def test_check_says_what_drift_breaks_and_fix_repairs_it(box, undrift):
    undrift("adopt", box.estate.acl, "--yes")
    assert undrift("paths", "--cluster", "demo").status == 0
    cut_dns(box, "role-ci")

    checked, paths = undrift("check"), undrift("paths", "--cluster", "demo", "--json")
    assert (checked.status, paths.status) == (1, 1)
    assert all(words in checked.out for words in ("UDP 53", "~ ingress/100", "by role ci", "undrift fix --all"))
    assert "UDP 53" in undrift("check", "--json").json["resources"][0]["impact"]["cut"][0]
    assert {row["service"] for row in paths.json if row["verdict"] == "blocked" and row["required"]} == {"UDP 53"}
    assert box.estate.acl in undrift("paths", "--cluster", "demo").out

    assert undrift("fix", "--all", "--dry-run").status == undrift("check").status == 1
    fixed = undrift("fix", "--all", "--yes")
    assert (fixed.status, undrift("check").status, undrift("status").status) == (0, 0, 0)
    assert "1. ReplaceNetworkAclEntry ingress/100" in fixed.out
    assert undrift("history", "--json").json[0]["operator"] == OPERATOR


@pytest.mark.parametrize("order", [1, -1])
def test_fix_takes_a_moved_subnet_back_whichever_table_comes_first(box, undrift, order):
    ec2, (loser, gainer) = (
        box.client("ec2", "role-ci"),
        (box.estate.private_route_table, box.estate.public_route_table)[::order],
    )
    undrift("adopt", loser, gainer, "--yes")
    association = ec2.describe_route_tables(RouteTableIds=[loser])["RouteTables"][0]["Associations"][0]
    ec2.replace_route_table_association(AssociationId=association["RouteTableAssociationId"], RouteTableId=gainer)
    box.advance(5)
    assert undrift("fix", gainer, "--yes").status == 1

    ran = undrift("fix", "--all", "--yes")
    box.advance(60)

    assert (ran.status, "unfixable" in ran.out) == (0, False)
    assert (undrift("check").status, undrift("status").status) == (0, 0)


def test_drift_is_shown_though_its_impact_cannot_be_traced(box, undrift):
    undrift("adopt", box.estate.acl, "--yes")
    cut_dns(box, "role-ci")
    box.refuse("ListClusters", "AccessDeniedException")

    ran = undrift("check")

    assert (ran.status, "~ ingress/100" in ran.out, "could not trace" in ran.err) == (1, True, True)


def test_a_denied_repair_is_an_error_and_a_failed_one_a_finding(box, undrift, group, tag, tags_of):
    tag(group, "other")
    box.refuse("CreateTags", "UnauthorizedOperation")
    assert undrift("fix", group, "--yes").refused("may not", "CreateTags")

    box.refuse("CreateTags", "TagPolicyViolation")
    ran = undrift("fix", group, "--yes", "--json")
    assert (ran.status, ran.json["resources"][0]["ending"], tags_of(group)["team"]) == (1, "failed", "other")

    assert (undrift("fix", group, "--yes").status, tags_of(group)["team"]) == (0, "platform")


def test_accepted_drift_leaves_status_before_the_function_has_run(box, undrift, group, tag):
    tag(group, "other")
    before = undrift("status", "--json")

    ran = undrift("accept", group, "--yes")

    assert (before.status, [each["resource"] for each in before.json["open"]]) == (1, [group])
    assert "~ tags/team: platform -> other" in ran.out
    assert any(incident.open for incident in box.runtime().store.get(group).status.incidents.values())
    assert (undrift("status").status, undrift("check").status) == (0, 0)


def test_a_deleted_resource_is_a_finding_until_it_is_forgotten(box, undrift):
    ec2 = box.client("ec2")
    group = ec2.create_security_group(VpcId=box.estate.vpc, GroupName="brief", Description="brief")["GroupId"]
    undrift("adopt", group, "--yes")
    ec2.delete_security_group(GroupId=group)
    box.advance(60)

    for words in (["check"], ["status"], ["fix", group, "-y"], ["accept", group, "-y"]):
        ran = undrift(*words)
        assert (ran.status, f"undrift forget {group}" in ran.out + ran.err) == (1, True)
    assert undrift("forget", group, "--yes").status == undrift("check").status == undrift("status").status == 0
    assert undrift("history", group, "--json").json[0]["state"] == "forgotten"


def test_an_edit_during_a_pause_is_held_after_it(box, undrift, group, tag, tags_of):
    assert undrift("pause", group, "--for", "1h30m", "--reason", "outage", "--yes").status == 0
    tag(group, "emergency", "console")
    (pause,) = undrift("status", "--json").json["pauses"]
    assert (pause["resource"], pause["reason"], pause["by"]) == (group, "outage", OPERATOR)
    assert "by user operator: outage" in undrift("status").out

    assert undrift("resume", group, "--yes").status == 0
    box.advance(120)

    status = undrift("status", "--json").json
    assert (status["pauses"], [held["reason"] for held in status["held"]]) == ([], ["pause"])
    assert tags_of(group)["team"] == "emergency"
    assert "held: pause" in undrift("check").out


def test_undo_puts_a_reverted_edit_back_once(box, undrift, group, tag, tags_of):
    tag(group, "needed", "console")
    reverted, adopted = undrift("history", "--json").json
    assert (reverted["state"], reverted["caller"]) == ("reverted", "arn:aws:iam::123456789012:role/Admin")
    assert (adopted["state"], adopted["caller"]) == ("adopted", OPERATOR)

    assert undrift(*reverted["commands"][0]["command"].split()[1:], "--yes").status == 0
    box.advance(600)

    assert tags_of(group)["team"] == "needed"
    assert [held["reason"] for held in undrift("status", "--json").json["held"]] == ["undo"]
    assert undrift("undo", reverted["id"], "--yes").refused("has changed since")


@pytest.mark.parametrize("typed", ["", "20260101-000000-000abcdef1234"])
def test_an_unknown_incident_cannot_be_undone(undrift, typed):
    assert undrift("undo", typed, "--yes").refused("undrift history")


def test_status_shows_a_fight(box, undrift, group, tag):
    for _ in range(4):
        tag(group, "mine", "console")

    assert [fight["resource"] for fight in undrift("status", "--json").json["fights"]] == [group]
    assert "This is a fight with a person" in undrift("status").out


def test_only_resume_all_releases_the_brake(box, undrift, tag, tags_of, monkeypatch):
    monkeypatch.setattr(timers, "BRAKE_RESOURCES", 2)
    subnets = box.estate.private_subnets
    undrift("adopt", *subnets, "--yes")
    for subnet in subnets:
        tag(subnet, "other", "console")

    assert "resume --all" in undrift("resume", subnets[2], "--yes").err
    assert undrift("status", "--json").json["brake"]["state"] == "braked"
    assert "The brake is on" in undrift("status").out
    assert undrift("resume", "--all", "--yes").status == 0
    box.advance(60)

    assert tags_of(subnets[2])["team"] == "platform"
    assert undrift("status").status == 0


def test_history_is_limited_by_resource_and_by_time(box, undrift, group, tag):
    undrift("adopt", box.estate.acl, "--yes")
    box.advance(7200, sweeps=False)
    tag(group, "other")

    def states(*words):
        return [each["state"] for each in undrift("history", *words, "--json").json]

    assert states() == states("--vpc", box.estate.vpc) == states("--since", "9999w") == ["alerted", *["adopted"] * 2]
    assert states(box.estate.acl) == ["adopted"]
    assert states("--since", "1h") == ["alerted"]


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_export_then_import_changes_nothing(box, undrift, tmp_path, form):
    box.seed_tags(
        box.estate.cluster_arn, {"team": "pl\xe4tform \N{ROCKET} \U000e0041 \U0010fffd \ufdd0 ::1 \x9b\x1b[0m"}
    )
    undrift("adopt", "--cluster", "demo", "--yes")
    exported = undrift("export", *form).out
    (file := tmp_path / "baselines").write_text(exported, encoding="utf-8")

    ran = undrift("import", file, "--json")

    assert (ran.status, ran.json["resources"]) == (0, [])
    assert not {"\x9b", "\x1b"} & set(exported)


@pytest.mark.parametrize("encoding", ["ascii", "utf-16"])
def test_an_export_that_another_tool_has_escaped_is_still_the_same(box, undrift, tmp_path, encoding):
    box.seed_tags(box.estate.vpc, {"team": "\N{ROCKET} \\ud83d\\ude80"})
    undrift("adopt", box.estate.vpc, "--yes")
    (file := tmp_path / "baselines").write_text(json.dumps(undrift("export", "--json").json), encoding=encoding)

    assert undrift("import", file, "--json").json["resources"] == []


def test_a_file_of_little_but_brackets_is_refused_at_once(undrift, tmp_path):
    (file := tmp_path / "baselines").write_text("[" + "[]," * 2_100_000 + "]")

    assert undrift("import", file).refused("2,000,000 brackets")


def test_import_shows_its_plan_and_refuses_the_same_revision_twice(box, undrift, group, tmp_path):
    file, exported = tmp_path / "baselines.yaml", undrift("export", group).out
    file.write_text(exported.replace("team: platform", "team: network"))

    ran = undrift("import", file, "--yes")
    assert "~ tags/team: platform -> network" in ran.out
    assert f"{group} differs from this in 1 item" in ran.out

    file.write_text(exported.replace("team: platform", "team: security"))
    assert undrift("import", file, "--yes").refused(f"{file}:", "stale")
    assert box.runtime().store.get(group).baseline.items["tags/team"] == "network"


def test_import_warns_of_a_wildcard_and_stores_nothing_from_a_bad_file(box, undrift, tmp_path):
    good = f"version: 1\nresources:\n  {box.estate.vpc}:\n    trust: ['arn:aws:iam::*:role/ci']\n    tags: {{}}\n"
    (file := tmp_path / "baselines.yaml").write_text(f"{good}  {box.estate.acl}:\n    tags: {{'aws:owner': me}}\n")
    assert undrift("import", file, "--yes").refused(f"{file}:7", "reserved")
    assert box.runtime().store.guards() == {}

    file.write_text(good)
    assert "has a wildcard" in undrift("import", file, "--yes").err


def test_other_peoples_text_stays_text_and_ids_stay_whole(box, undrift, monkeypatch):
    arn = box.estate.nodegroup_arns[0]
    undrift("adopt", arn, "--yes")
    box.seed_tags(arn, {"team": "[red]x[/bold] :smile: \x1b[2J\nNo drift \N{RIGHT-TO-LEFT OVERRIDE}"})
    box.advance(400)
    monkeypatch.setenv("COLUMNS", "20")

    for words in (["check"], ["status"], ["history"], ["fix", arn, "--dry-run"], ["accept", arn, "--dry-run"]):
        assert r"[red]x[/bold] :smile: \x1b[2J\nNo drift \u202e" in (out := undrift(*words).out)
        assert arn in out


def test_diffs_are_coloured_on_a_terminal(undrift, group, tag, monkeypatch):
    tag(group, "x", key="extra")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)

    assert "\x1b[32m+ tags/extra: x\x1b[0m" in undrift("check").out
    assert undrift("check", "--json").json["checked"] == 1


@pytest.mark.parametrize(("typed", "seconds"), [("90s", 90), ("1H", 3600), ("1h 30m", 5400), ("1.5 days", 129600)])
def test_spans_of_time(typed, seconds):
    assert seconds_in(typed, "--for") == seconds


@pytest.mark.parametrize("typed", ["30", "", "-1h", "0m", "1h30", "1mo", "1,5h", "8d", "forever"])
def test_an_unclear_or_endless_pause_is_refused(box, undrift, group, typed):
    assert undrift("pause", group, f"--for={typed}", "--reason", "outage", "--yes").refused()
    assert box.runtime().store.get(group).pause is None
