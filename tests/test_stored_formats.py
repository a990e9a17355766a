"""What a release has stored opens whole in every later one. The fixtures are never regenerated."""

import json
import zlib
from base64 import b64decode
from pathlib import Path

import pytest

from tests.engine.scene import SSH, TERRAFORM, Scene
from undrift.controller.announce import Waiting
from undrift.controller.sweep import LastSweep
from undrift.model.event import Event
from undrift.model.incident import Incident
from undrift.model.resource import Baseline
from undrift.model.status import Pause, ResourceStatus
from undrift.operations import baselines
from undrift.storage.scopes import Scope
from undrift.storage.table import pack, unpack
from undrift_cli.baseline_file import load
from undrift_sandbox import FakeClock, Sandbox

FIXTURES = Path(__file__).parent / "fixtures"
STORED_AT = 1_798_762_100
BODIES = {"incident": Incident, "outbox": Waiting, "scope": Scope, "forgotten": int, "state": LastSweep}
ATTRIBUTES = {"baseline": Baseline, "recollection": ResourceStatus, "break_glass": Pause, "inbox": Event}


def rows():
    text = (FIXTURES / "format-1.json").read_text()
    return json.loads(text, object_hook=lambda value: {"B": b64decode(value["B"])} if "B" in value else value)


def leaves(value, path=()):
    """A list's order is left out, since sets are stored as lists."""
    if isinstance(value, dict):
        return {leaf for name, inner in value.items() for leaf in leaves(inner, (*path, name))}
    return {leaf for inner in value for leaf in leaves(inner, path)} if isinstance(value, list) else {(path, value)}


@pytest.fixture
def scene():
    with Sandbox(clock=FakeClock(STORED_AT)) as box:
        for row in rows():
            box.runtime().table.write("PutItem", Item=row)
        yield Scene(box)


def test_no_stored_field_is_dropped():
    assert {row["pk"]["S"] for row in rows()} == {"guard", *BODIES}
    for row in rows():
        shapes = ATTRIBUTES | {"body": BODIES.get(row["pk"]["S"])}
        for name in shapes.keys() & row.keys():
            for stored in row[name].get("L", [row[name]]):
                again = pack(unpack(stored, shapes[name]))
                before, after = (leaves(json.loads(zlib.decompress(each["B"]))) for each in (stored, again))
                assert before <= after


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


def test_a_stored_baseline_file_still_says_what_the_table_does(scene):
    stored = load(FIXTURES / "baselines-1.yaml").baselines

    assert ({baseline.policy.trust for baseline in stored}, len(stored)) == ({(TERRAFORM,)}, 8)
    assert baselines.import_baselines(scene.runtime, stored) == []
