"""What a release has stored opens whole in every later one. The fixtures are never regenerated."""

import json
import zlib
from base64 import b64decode
from collections import Counter
from pathlib import Path

import pytest

from tests.engine.scene import SSH, TERRAFORM, Scene
from undrift.alerts.wording import impacts
from undrift.model.event import Event
from undrift.model.incident import Incident
from undrift.model.resource import Baseline
from undrift.model.scope import Scope
from undrift.model.status import Pause
from undrift.operations import baselines
from undrift.storage.outbox import Waiting
from undrift.storage.resources import decode
from undrift.storage.sweeps import LastSweep
from undrift.storage.table import pack, unpack
from undrift_cli.baseline_file import load
from undrift_sandbox import FakeClock, Sandbox

FIXTURES = Path(__file__).parent / "fixtures"
QUIET, OPEN = "format-1.json", "format-1-open-incidents.json"
STORED_AT = 1_798_762_100
BODIES = {"incident": Incident, "outbox": Waiting, "scope": Scope, "forgotten": int, "state": LastSweep}
ATTRIBUTES = {"baseline": Baseline, "break_glass": Pause, "inbox": Event}


def rows(*names):
    text = "[" + ",".join((FIXTURES / name).read_text().strip()[1:-1] for name in names or (QUIET, OPEN)) + "]"
    return json.loads(text, object_hook=lambda value: {"B": b64decode(value["B"])} if "B" in value else value)


def leaves(value, path=()):
    """A list's order is left out, since sets are stored as lists."""
    if isinstance(value, dict):
        return {leaf for name, inner in value.items() for leaf in leaves(inner, (*path, name))}
    return {leaf for inner in value for leaf in leaves(inner, path)} if isinstance(value, list) else {(path, value)}


def values(value):
    return Counter(leaf for _, leaf in leaves(value))


def opened(attribute):
    return json.loads(zlib.decompress(attribute["B"]))


@pytest.fixture
def scene():
    with Sandbox(clock=FakeClock(STORED_AT)) as box:
        for row in rows(QUIET):
            box.runtime().table.write("PutItem", Item=row)
        yield Scene(box)


def test_no_stored_field_is_dropped():
    assert {row["pk"]["S"] for row in rows()} == {"guard", *BODIES}
    for row in rows():
        shapes = ATTRIBUTES | {"body": BODIES.get(row["pk"]["S"])}
        for name in shapes.keys() & row.keys():
            for stored in row[name].get("L", [row[name]]):
                assert leaves(opened(stored)) <= leaves(opened(pack(unpack(stored, shapes[name]))))


def test_every_value_of_a_stored_status_is_migrated():
    for row in (row for row in rows() if "recollection" in row):
        before, after = opened(row["recollection"]), opened(pack(decode(row).status))
        for ref, track in before.pop("tracks", {}).items():
            assert track.pop("drifting", False) == ("phase" in after["items"][ref])
            assert values(track) <= values(after["items"][ref])
        before["events"] = before.pop("causes", [])
        assert leaves(before) <= leaves(after)


def test_the_engine_carries_on_from_a_stored_table(scene):
    estate = scene.estate
    scene.box.seed_tags(estate.vpc, {"team": "mine"})  # Held by `undo`.
    scene.box.seed_tags(estate.acl, {"team": "new"})  # Trusted, and waiting to be followed.
    scene.authorize(estate.alb_group)  # Its cause is in the inbox, behind a dead worker's lease.
    scene.lose_events()
    scene.box.account.history.clear()
    scene.box.advance(900)

    assert scene.live(estate.vpc)["tags/team"] == "mine"
    assert sorted(scene.outcomes(estate.vpc)) == ["held undo", "reverted"]
    assert scene.baseline(estate.acl).items["tags/team"] == "new"
    assert SSH not in scene.live(estate.alb_group)
    assert scene.guards(estate.private_route_table)[0].pause.reason == "outage"


def test_open_incidents_and_modes_survive_the_upgrade():
    with Sandbox(clock=FakeClock(1_798_770_290)) as box:
        scene, estate = Scene(box), box.estate
        for row in rows(OPEN):
            box.runtime().table.write("PutItem", Item=row)
        stored = {resource: guard.baseline for resource, guard in scene.runtime.store.guards().items()}
        before = {incident.id: impacts(incident) for incident in scene.incidents()}
        scene.revoke(estate.node_group, "egress/all 0.0.0.0/0", "role-ci")
        scene.tag(estate.vpc, "team", "mine")
        scene.tag(estate.public_subnets[0], "lost", "event")
        route = {"DestinationCidrBlock": "192.168.0.0/24", "NatGatewayId": estate.nat_gateway}
        scene.ec2().create_route(RouteTableId=estate.private_route_table, **route)
        scene.authorize(estate.control_plane_group)
        scene.lose_events()
        box.account.history.clear()
        box.advance(1800)

        assert {resource: guard.baseline for resource, guard in scene.runtime.store.guards().items()} == stored
        assert Counter(baseline.policy.mode for baseline in stored.values()) == {"console": 5, "alert": 1, "enforce": 1}
        assert scene.runtime.scopes.get("cluster/demo").policy.mode == "console"
        assert scene.outcomes() == [
            "alerted other-caller",
            "held fight",
            "unfixable unfixable",
            "alerted no-cause",
            "reverted",
            "held newcomer",
            *["found"] * 4,  # The paths that the lost egress rule blocks. A stored impact is words, and names none.
        ]
        # The stored table does not guard the cluster, and no record says who made its endpoint public.
        assert {incident.resource for incident in scene.incidents()[5:]} == {estate.cluster_arn}
        assert {incident.id: impacts(incident) for incident in scene.incidents()[:5]} == before
        assert any(sentence.startswith("Cluster DNS (UDP 53)") for told in before.values() for sentence in told)
        assert scene.operations() == ["RevokeSecurityGroupIngress"]


def test_a_version_1_file_that_omits_the_mode_means_console(tmp_path):
    (tmp_path / "file.yaml").write_text("version: 1\nresources:\n  vpc-0a1b2c3d: {tags: {}}\n")

    assert load(tmp_path / "file.yaml").baselines[0].policy.mode == "console"


def test_a_stored_baseline_file_still_says_what_the_table_does(scene):
    stored = load(FIXTURES / "baselines-1.yaml").baselines

    assert ({baseline.policy.trust for baseline in stored}, len(stored)) == ({(TERRAFORM,)}, 8)
    assert baselines.import_baselines(scene.runtime, stored) == []
