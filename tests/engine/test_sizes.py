"""No input makes a record too large to store, and so none stops a repair."""

import random
import string

import pytest

from tests.engine.scene import CI, CONSOLE, SSH
from undrift.model.event import UNSHOWN, Effect, Event
from undrift.model.incident import Caller
from undrift.storage import overflow, shedding
from undrift.storage.resources import GUARDS
from undrift.storage.table import ConditionFailed, expressions, key, row, unpack

RANDOM = random.Random(0)


def noise(length=256):
    """Text that does not compress."""
    return "".join(RANDOM.choices(string.ascii_letters + string.digits, k=length))


def stored(box, partition):
    items = box.account.moto.dynamodb.get_table(box.settings.table_name).all_items()
    return [item for item in items if item.hash_key.value == partition]


@pytest.mark.parametrize("leased", [False, True], ids=["heard", "waiting in the inbox"])
def test_a_console_edit_is_repaired_at_once_among_sixty_calls_with_forty_long_tags(scene, leased):
    box, group = scene.box, scene.adopt(scene.estate.alb_group)
    if leased:  # By a worker that has died. The edit comes first, and must outlast the flood.
        scene.runtime.store.lease(group, [], "dead", box.clock.now() + 60)
        scene.authorize(group)
    tags = [{"Key": f"k{n}", "Value": "v"} for n in range(40)]
    scene.ec2("role-ci").create_tags(Resources=[group], Tags=tags)
    flood = box.events.pop()
    box.drain()
    for n in range(60):
        flood["detail"]["eventID"] = f"flood-{n}"
        for tag in flood["detail"]["requestParameters"]["tagSet"]["items"]:
            tag["value"] = noise()
        box.deliver(flood)
    assert len(scene.runtime.table.get(GUARDS, group)["standing"]["B"]) < 80_000
    if leased:
        box.advance(75, sweeps=False)
    else:
        scene.authorize(group)
        box.drain()

    assert SSH not in scene.live(group)
    assert [one.caller.arn for one in scene.incidents() if one.state == "reverted"] == [CONSOLE]


def event(name, caller, size):
    return Event(name, "CreateTags", 0, Caller(caller), ("tags",), Effect("vpc-1", {"tags/a": noise(size)}))


def test_a_flood_sheds_its_own_oldest_events_and_nobody_elses():
    edit, small, flood = (
        event("edit", CONSOLE, 5000),
        event("small", CI, 5),
        [event(str(n), CI, 5000) for n in range(9)],
    )

    assert [one.id for one in shedding.shed([edit, small, *flood], 13_000)] == ["edit", "small", "7", "8"]


def test_an_event_too_large_to_keep_loses_its_values_and_then_its_items():
    long = event("long", CI, 60_000)
    assert unpack(shedding.pack_event(long), Event).effect.wrote == {"tags/a": UNSHOWN}

    long.effect.wrote.update({f"tags/{noise(128)}": None for _ in range(500)})
    assert unpack(shedding.pack_event(long), Event).effect == Effect("vpc-1", vague=True)


def test_drift_larger_than_an_item_is_alerted_and_does_not_stop_a_repair_or_its_undo(scene, monkeypatch):
    """The limits are scaled down: moto takes minutes over a group of a thousand rules."""
    monkeypatch.setattr(overflow, "MAX_INLINE", 2000)
    monkeypatch.setattr(overflow, "PAGE", 3000)
    box, group = scene.box, scene.adopt(scene.estate.alb_group)
    scene.ec2("role-ci").create_tags(Resources=[group], Tags=[{"Key": f"a{n}", "Value": noise()} for n in range(20)])
    edit = [{"Key": f"b{n}", "Value": noise()} for n in range(20)]
    scene.ec2().create_tags(Resources=[group], Tags=edit)
    box.advance(310)

    assert sorted(scene.outcomes()) == ["alerted other-caller", "reverted"]
    assert [len(one["changes"]) for alert in box.alerts for one in alert["incidents"]] == [20, 20]
    assert max(item.size() for partition in (GUARDS, "incident") for item in stored(box, partition)) < 4000

    scene.undo(next(one for one in scene.incidents() if one.state == "reverted"))
    assert all(scene.live(group)[f"tags/{tag['Key']}"] == tag["Value"] for tag in edit)


def test_a_value_of_a_megabyte_comes_back_whole_and_its_pages_expire_once_it_is_replaced(bare):
    table, (first, second) = bare.runtime().table, (RANDOM.randbytes(1_000_000) for _ in range(2))

    def lasting():
        return sum("expires" not in page.attrs for page in stored(bare, overflow.OVERFLOW))

    table.save("test", "a", first)
    assert (bare.runtime("viewer").table.load("test", "a", bytes), lasting()) == (first, 4)
    with pytest.raises(ConditionFailed):
        table.write("PutItem", Item=row("test", "a", second), **expressions("", "attribute_not_exists(pk)"))
    table.write(
        "UpdateItem", Key=key("test", "a"), **expressions("SET other_field = :other_field", other_field={"S": "x"})
    )
    assert (table.bodies("test", bytes), lasting()) == ({"a": first}, 4)
    table.transact([{"Put": {"Item": row("test", "a", second)}}])
    assert (table.load("test", "a", bytes), lasting()) == (second, 4)
    table.save("test", "a", b"small")
    assert lasting() == 0


@pytest.mark.parametrize("retried", [False, True])
def test_pages_expire_when_a_process_that_never_read_them_replaces_their_item(bare, retried):
    first, second = (RANDOM.randbytes(200_000) for _ in range(2))
    bare.runtime("viewer").table.save("test", "a", first)
    (old,) = stored(bare, overflow.OVERFLOW)
    if retried:  # As botocore does when a reply is lost.
        events = bare.aws().client("dynamodb").meta.events
        events.register("needs-retry.dynamodb.PutItem", lambda attempts, **_: 0 if attempts == 1 else None)
    bare.runtime().table.save("test", "a", second)

    expiring = [page.range_key for page in stored(bare, overflow.OVERFLOW) if "expires" in page.attrs]
    assert expiring == ([] if retried else [old.range_key])  # A retry sees only its own pages, which must stay.


def test_half_a_surrogate_pair_in_a_record_does_not_stop_its_repair(scene):
    group = scene.adopt(scene.estate.alb_group)
    scene.authorize(group)
    scene.box.events[0]["detail"]["userAgent"] = "\ud83d"
    scene.box.drain()

    assert scene.outcomes() == ["reverted"]
