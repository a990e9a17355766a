"""What keeps large jobs cheap gives the same answers, and reads no more than it must."""

import threading

import pytest
from botocore.exceptions import ClientError

from undrift.aws.clients import Aws
from undrift.controller.compare import compare, read_whole
from undrift.kinds.ec2 import group
from undrift.model.resource import Live
from undrift.operations import baselines
from undrift.storage.table import ConditionFailed, expressions, key, number, row


@pytest.fixture
def mixed(scene):
    e = scene.estate
    resources = [e.acl, e.node_group, e.alb_group, e.vpc, e.private_route_table, e.cluster_arn, e.alb]
    scene.adopt(*resources)
    return resources


@pytest.fixture
def threaded(box):
    return Aws(box.aws().client, box.clock, threads=10)


def test_kinds_read_side_by_side_show_what_they_show_in_turn(scene, mixed, threaded):
    scene.authorize(scene.estate.node_group)
    guards = scene.guards(*mixed)
    assert list(compare(threaded, guards)) == list(compare(scene.runtime.aws, guards))
    assert read_whole(threaded, mixed) == read_whole(scene.runtime.aws, mixed)


def test_reads_side_by_side_wait_for_none_of_the_others(threaded):
    together = threading.Barrier(3, timeout=30)
    assert sorted(threaded.side_by_side(lambda _: together.wait(), "abc")) == [0, 1, 2]


def test_one_failed_read_among_several_is_not_taken_for_missing_resources(scene, mixed, threaded):
    guards = scene.guards(*mixed)
    scene.box.refuse("DescribeNetworkAcls", "UnauthorizedOperation")
    with pytest.raises(ClientError, match="UnauthorizedOperation"):
        list(compare(threaded, guards))


def sent_by_the_table(scene):
    items = []
    events = scene.runtime.aws.client("dynamodb").meta.events
    events.register("after-call.dynamodb.Query", lambda parsed, **_: items.extend(parsed["Items"]))
    return items


def test_one_resources_history_is_all_that_the_table_sends(scene, mixed):
    sent = sent_by_the_table(scene)
    assert [incident.resource for incident in scene.runtime.history.list(mixed[:1])] == mixed[:1]
    assert len(sent) == 1


def test_a_subnets_owner_is_looked_for_only_among_its_kind(scene, mixed):
    sent = sent_by_the_table(scene)
    baselines.adopt(scene.runtime, [scene.estate.public_route_table])
    assert [item["sk"]["S"] for item in sent] == [scene.estate.private_route_table]


def test_a_full_group_of_a_thousand_rules_can_be_replaced():
    def rules(first):
        return {f"ingress/tcp:443 10.{n // 256}.{n % 256}.0/24": "" for n in range(first, first + 1000)}

    live = Live("sg-0123456789abcdef0", rules(0), ids={ref: ref for ref in rules(0)}, full=True)
    revoke, authorize = group.KIND.plan(live, rules(1000)).steps
    assert (set(revoke.refs), set(authorize.refs)) == (rules(0).keys(), rules(1000).keys())


def test_a_failed_transaction_leaves_the_sandboxs_table_as_it_was(scene):
    table = scene.runtime.table
    table.save("test", "old", 1)
    before = list(table.query("test"))
    actions = [
        {"Update": {"Key": key("test", "old"), **expressions("SET extra = :n", n=number(1))}},
        {"Put": {"Item": row("test", "new", 2)}},
        {"Delete": {"Key": key("test", "absent"), **expressions("", "attribute_exists(pk)")}},
    ]
    with pytest.raises(ConditionFailed):
        table.transact(actions)
    assert list(table.query("test")) == before
