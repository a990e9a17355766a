"""What a baseline remembers of its earlier revisions, and the holds that one can come with."""

from msgspec.structs import replace

from tests.engine.scene import SSH, Scene
from undrift.model.incident import Reason, State
from undrift.model.resource import MAX_EARLIER, Baseline, Mode, Policy
from undrift.operations.commit import Revision

FIRST = Baseline("sg-0a1b2c3d", ("tags",), {"tags/a": "1", "tags/b": "1"}, revision=1, pins=("tags/a",))


def test_each_earlier_revision_can_be_had_again():
    second = FIRST.taking({"tags/a": None, "tags/c": "2"}, {"tags/c": "note"})
    third = replace(second, policy=Policy(Mode.ENFORCE), sections=("tags", "egress")).succeeding(second)

    assert [third.at(n) for n in range(5)] == [None, FIRST, replace(second, earlier=()), third, None]


def test_old_and_large_revisions_are_let_go():
    baseline = FIRST
    for n in range(MAX_EARLIER + 1):
        baseline = baseline.taking({"tags/b": str(n)}, {})
    large = baseline.taking({f"tags/{n:0100}": "" for n in range(300)}, {})

    assert (baseline.at(1), baseline.at(2).items["tags/b"], large.earlier) == (None, "0", ())


def test_a_hold_that_comes_with_a_revision_lasts_until_its_drift_ends(box):
    scene = Scene(box)
    group = scene.adopt(scene.estate.alb_group, mode=Mode.ENFORCE)
    (old,) = scene.guards(group)
    new = replace(old.baseline, held={SSH: Reason.PAUSE}, held_at=2).succeeding(old.baseline)
    scene.authorize(group)
    scene.store([Revision(old, replace(old, baseline=new), State.IMPORTED)])
    box.advance(400)
    assert (scene.outcomes(), scene.drift(group)) == (["held pause"], {SSH: ""})

    scene.fix(group)
    box.advance(60)
    scene.authorize(group)
    box.advance(60)
    assert scene.drift(group) == {}
