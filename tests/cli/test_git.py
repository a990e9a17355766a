"""Baseline files in Git: what `export` carries, a redeploy, and merging with later revisions."""

import re

import pytest
import yaml

from tests.engine.scene import SSH, TERRAFORM, Scene
from undrift.model.resource import Refused
from undrift.operations.merge import Piece, merge
from undrift_cli.baseline_file import load

A, B, C = Piece("a"), Piece("b"), Piece("c")
TAGS = {"section tags": Piece()}
MERGES = {
    "only the file changed it": (A, B, A, B),
    "only the table did": (A, A, B, B),
    "both made the same change": (A, B, B, B),
    "both removed it": (A, None, None, None),
    "the table removed it": (A, A, None, None),
    "the file added it": (None, A, None, A),
    "each gave it another value": (A, B, C, "conflict"),
    "each added it with its own value": (None, B, C, "conflict"),
    "the file removes what the table changed": (A, None, B, "conflict"),
    "the file pins what the table removed": (A, Piece("a", pinned=True), None, "conflict"),
}


@pytest.mark.parametrize("case", MERGES)
def test_one_item_merges(case):
    *sides, wanted = MERGES[case]
    merged, conflicts = merge(*(TAGS | ({"tags/x": side} if side else {}) for side in sides))

    assert ("conflict" if conflicts else merged.get("tags/x")) == wanted


def test_an_item_cannot_be_added_to_a_section_that_the_other_side_dropped():
    assert [one.about for one in merge(TAGS, {}, TAGS | {"tags/x": A})[1]] == ["tags/x"]
    assert [one.about for one in merge(TAGS, TAGS | {"tags/x": A}, {})[1]] == ["tags/x"]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "baselines.yaml"


def redeploy(box):
    """A new stack has a new table, and an empty queue."""
    table, name = box.client("dynamodb"), box.settings.table_name
    for item in table.scan(TableName=name)["Items"]:
        table.delete_item(TableName=name, Key={"pk": item["pk"], "sk": item["sk"]})
    box.messages.clear()
    box.calls.clear()


def test_a_file_merges_with_what_was_followed_since(box, undrift, tag, file):
    scene, group, acl = Scene(box), box.estate.alb_group, box.estate.acl
    undrift("adopt", group, acl, "--trust", TERRAFORM, "--yes")
    exported = undrift("export").out
    scene.authorize(group, caller="role-terraform")
    tag(acl, "applied", "role-terraform")
    box.advance(130, sweeps=False)
    undrift("adopt", group, "--mode", "console", "--yes")

    file.write_text(exported.replace("Name: demo-alb", "Name: storefront"))
    ran = undrift("import", file, "--yes", "--json")

    merged = scene.baseline(group)
    assert (merged.items["tags/Name"], SSH in merged.items, merged.policy.mode) == ("storefront", True, "console")
    assert scene.baseline(acl).items["tags/team"] == "applied"
    assert ran.json["kept"] == {acl: ["tags/team"], group: [SSH, "mode"]}
    assert "export it again" in ran.err
    assert undrift("import", file, "--json").json["resources"] == []

    file.write_text(exported.replace("team: platform", "team: mine"))
    line = exported.splitlines().index("      team: platform") + 1
    ran = undrift("import", file, "--yes")
    assert ran.refused(f"{file}:{line}:", "tags/team")
    assert "platform -> mine  (in the file)" in ran.err
    assert "platform -> applied  (in the table)" in ran.err
    assert scene.baseline(group) == merged


def test_what_a_pipeline_has_deleted_since_is_skipped_and_a_mistyped_id_is_not(box, undrift, group, file):
    ec2 = box.client("ec2", "role-terraform")
    brief = ec2.create_security_group(VpcId=box.estate.vpc, GroupName="brief", Description="brief")["GroupId"]
    undrift("adopt", brief, "--trust", TERRAFORM, "--yes")
    file.write_text(undrift("export").out.replace("team: platform", "team: mine"))
    ec2.delete_security_group(GroupId=brief)
    box.advance(90, sweeps=False)

    assert undrift("import", file, "--yes", "--json").json["skipped"] == [brief]
    assert box.runtime().store.get(group).baseline.items["tags/team"] == "mine"
    file.write_text(file.read_text().replace(brief, "sg-0123456789abcdef0"))
    assert undrift("import", file, "--yes").refused("does not exist")


def test_a_redeploy_keeps_scopes_holds_and_what_was_forgotten(box, undrift, tag, tags_of, file):
    scene, estate = Scene(box), box.estate
    undrift("adopt", "--cluster", "demo", "--mode", "enforce", "--trust", TERRAFORM, "--yes")
    undrift("forget", estate.alb_group, "--yes")
    undrift("pause", estate.node_group, estate.vpc, "--for", "1h", "--reason", "outage", "--yes")
    scene.authorize(estate.node_group)
    tag(estate.vpc, "in a running pause", "console")
    undrift("resume", estate.node_group, "--yes")
    box.advance(60, sweeps=False)
    file.write_text(exported := undrift("export").out)
    tag(estate.acl, "applied with nobody to follow it", "role-terraform")

    redeploy(box)
    ran = undrift("import", file, "--yes")
    tag(estate.private_route_table, "new drift", "console")
    made = box.client("ec2", "role-terraform").create_security_group(
        VpcId=estate.vpc,
        GroupName="new",
        Description="new",
        TagSpecifications=[
            {"ResourceType": "security-group", "Tags": [{"Key": "karpenter.sh/discovery", "Value": "demo"}]}
        ],
    )
    box.advance(1000, sweeps=False)
    box.sweep()
    box.advance(10, sweeps=False)

    assert f"{estate.node_group} differs in 1 held item" in ran.out
    held = {one["resource"]: one["reason"] for one in undrift("status", "--json").json["held"]}
    assert held == {estate.node_group: "pause", estate.vpc: "pause", estate.acl: "stale-baseline"}
    assert (scene.operations(), tags_of(estate.private_route_table)["team"]) == (["CreateTags"], "platform")
    assert scene.baseline(made["GroupId"]).policy == box.runtime().scopes.get("cluster/demo").policy
    assert scene.baseline(made["GroupId"]).policy.mode == "enforce"
    assert box.runtime().store.get(estate.alb_group) is None
    again = undrift("export", "--json").json
    assert all(again[key] == yaml.safe_load(exported)[key] for key in ("scopes", "forgotten"))
    assert undrift("import", file, "--json").json["resources"] == []

    undrift("adopt", "--cluster", "demo", "--mode", "alert", "--yes")
    assert undrift("import", file, "--yes").status == 0
    assert box.runtime().scopes.get("cluster/demo").policy.mode == "alert"
    assert scene.baseline(estate.alb_group).policy.mode == "alert"


def test_a_refused_import_leaves_no_scope_and_no_mark(box, undrift, file):
    file.write_text(
        f"scopes: {{cluster/demo: {{}}}}\nforgotten: [{box.estate.acl}]\nresources:\n  {box.estate.vpc}: {{tags: {{}}}}"
    )
    runtime, transact = box.runtime(), box.runtime().aws.client("dynamodb").meta.events

    def refuse_the_second(**_):
        transact.unregister("after-call.dynamodb.TransactWriteItems", refuse_the_second)
        box.refuse("TransactWriteItems", "AccessDeniedException")

    transact.register("after-call.dynamodb.TransactWriteItems", refuse_the_second)
    assert undrift("import", file, "--yes").refused("may not")
    assert (runtime.scopes.all(), runtime.scopes.forgotten(), runtime.store.guards()) == ({}, {}, {})

    file.write_text("version: 1\nscopes:\n  cluster/dmeo: {}")
    assert undrift("import", file, "--yes").refused(f"{file}:3", "no EKS cluster")

    file.write_bytes("SCOPES:\r\n  Cluster/demo: {Mode: Protect}\r\n".encode("utf-8-sig"))
    assert undrift("import", file, "--yes").status == 0
    assert runtime.scopes.get("cluster/demo").policy.mode == "protect"
    assert [incident.state for incident in runtime.history.list()] == ["imported"]


def test_names_are_comments_and_stay_comments(box, undrift, file):
    estate = box.estate
    box.seed_tags(estate.control_plane_group, {"Name": "x\nmode: alert\u2028ignore: ['*']\x85 #"})
    undrift("adopt", estate.node_group, estate.private_route_table, "--yes")

    file.write_text(exported := undrift("export").out, encoding="utf-8")

    assert f"  {estate.node_group}:  # demo-nodes\n" in exported
    assert re.search(rf"- {estate.private_subnets[0]}  # demo-private", exported)
    assert re.search(rf"""peer: {estate.control_plane_group}.*  # "x\\nmode: alert""", exported)
    assert undrift("import", file, "--json").json["resources"] == []


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("scopes:\n  demo: {}", 2, "write cluster/NAME"),
        ("scopes:\n  cluster/a: {}\n  CLUSTER/a: {}", 3, "already on line 2"),
        ("scopes:\n  cluster/a:\n    ignore: [x]", 3, "unknown key"),
        ("scopes:\n  cluster/a:\n    trust: [ci]", 3, "not the ARN"),
        ("forgotten:\n  - sg-0a1b2c3d\n  - web", 3, "anything that undrift guards"),
        ("forgotten: [SG-0a1b2c3d]\nresources:\n  sg-0a1b2c3d: {tags: {}}", 1, "has a baseline on line 3"),
        ("resources:\n  sg-0a1b2c3d:\n    held:\n      tags/a: forever", 4, "'pause'"),
        ("resources:\n  sg-0a1b2c3d:\n    held:\n      routes/a: pause", 4, "unknown section"),
    ],
)
def test_a_refusal_names_file_line_and_cause(file, content, line, cause):
    file.write_text(content)
    with pytest.raises(Refused, match=rf"baselines\.yaml:{line}: .*{re.escape(cause)}"):
        load(file)
