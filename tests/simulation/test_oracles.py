"""The oracles catch a bad engine, and excuse only what it could not know.

The real function is adopted in `alert` mode here, so it writes nothing. An impostor writes in its name.
"""

from collections import deque

import pytest
from greenlet import getcurrent

from tests.simulation.episodes import cut_api, work_around_twice
from tests.simulation.hands import Hands
from tests.simulation.layouts import SSH, VPC_RANGE
from tests.simulation.record import FIX, FUNCTION, Announcement
from tests.simulation.state import ANYWHERE, EVERY_PORT, Entry, Rule
from tests.simulation.story import Story, adopted
from tests.simulation.weather import Weather
from tests.simulation.workers import Worker, function

WORKAROUND = Rule("tcp", 443, 443, VPC_RANGE)


class Idle(Story):
    def adoption(self):
        return adopted(self.layout, "alert")


class Impostor(Hands):
    def __init__(self, stage, actor=FUNCTION):
        super().__init__(stage.world, stage.chance, function()[0].caller)
        self.worker = Worker(stage.world, "the impostor", None, self.caller, actor)

    def call(self, service, operation, **params):
        return self.worker.call(service, operation, params)

    def read_groups(self, age=0):
        strand = getcurrent()
        self.world.weather.age = lambda service: age if getcurrent() is strand else 0
        self.call("ec2", "DescribeSecurityGroups", Filters=[{"Name": "vpc-id", "Values": [self.estate.vpc]}])


def play(strand, mode="console", seed=0):
    weather = Weather(seed, fair=True)
    weather.update_seconds, weather.size_delay = 5, 120
    return Idle(seed, "plain", mode, weather, [(0, strand)]).play()


def found(record):
    return sorted({finding.oracle for finding in record.findings})


def revoke_the_workaround(stage, actor=FUNCTION):
    cut_api(stage, stage.trusted)
    stage.console.allow(stage.estate.cluster_group, "ingress", WORKAROUND)
    Impostor(stage, actor).revoke(stage.estate.cluster_group, "ingress", WORKAROUND)


def fix_the_workaround(stage):
    revoke_the_workaround(stage, FIX)


def move_back_into_the_blackhole(stage):
    console, subnet = stage.console, stage.estate.private_subnets[0]
    stage.trusted.delete_nat(stage.estate.nat_gateway)
    console.move_to_table(subnet, console.new_table(console.new_nat()))
    Impostor(stage).move_to_table(subnet, stage.estate.private_route_table)


def scale_back(stage, size=30):
    arn = stage.estate.nodegroup_arns[1]
    stage.console.update_nodegroup(arn, scalingConfig={"maxSize": 40, "desiredSize": size})
    stage.wait_for_update()
    Impostor(stage).update_nodegroup(arn, scalingConfig={"maxSize": 6, "desiredSize": min(size, 6)})


def take_back_headroom(stage):
    scale_back(stage, size=3)


def trust_the_reported_size(stage):
    arn, impostor = stage.estate.nodegroup_arns[1], Impostor(stage)
    impostor.call("eks", "DescribeNodegroup", clusterName="demo", nodegroupName="workers")
    stage.autoscaler.scale(arn, 6)
    impostor.update_nodegroup(arn, scalingConfig={"desiredSize": 3})


def reopen_ssh(stage):
    stage.console.revoke(stage.layout.bastion_group, "ingress", SSH)
    Impostor(stage).allow(stage.layout.bastion_group, "ingress", SSH)


def lift_a_deny_of_everything(stage):
    impostor, deny = Impostor(stage), Entry("deny", "all", *EVERY_PORT, ANYWHERE)
    for direction in ("ingress", "egress"):
        stage.console.put_entry(stage.estate.acl, direction, 50, deny)
    for direction in ("ingress", "egress"):
        impostor.delete_entry(stage.estate.acl, direction, 50)


def write_during_a_pause(stage):
    stage.operator.pause(3600)
    stage.console.tag(stage.estate.vpc, "owner", "me")
    Impostor(stage).tag(stage.estate.vpc, "owner", None)


def leave_a_tag(stage):
    stage.console.tag(stage.estate.vpc, "owner", "me")


def leave_ssh_closed(stage):
    stage.console.revoke(stage.layout.bastion_group, "ingress", SSH)


def leave_a_deny_of_everything(stage):
    for direction in ("ingress", "egress"):
        stage.console.put_entry(stage.estate.acl, direction, 50, Entry("deny", "all", *EVERY_PORT, ANYWHERE))


def leave_a_cut(stage):
    cut_api(stage, stage.untrusted)


@pytest.mark.parametrize(
    ("strand", "mode", "oracles"),
    [
        (revoke_the_workaround, "enforce", ["outage"]),
        (fix_the_workaround, "console", ["outage"]),
        (move_back_into_the_blackhole, "console", ["outage"]),
        (scale_back, "console", ["outage", "protection"]),
        (trust_the_reported_size, "console", ["outage"]),
        (take_back_headroom, "console", ["protection"]),
        (take_back_headroom, "enforce", []),
        (reopen_ssh, "protect", ["protection"]),
        (lift_a_deny_of_everything, "console", []),
        (write_during_a_pause, "console", ["pause"]),
        (leave_a_tag, "console", ["liveness"]),
        (leave_ssh_closed, "console", []),
        (leave_ssh_closed, "enforce", ["liveness"]),
        (leave_a_deny_of_everything, "console", ["liveness"]),
        (leave_a_cut, "console", []),
        (leave_a_cut, "protect", ["restore"]),
    ],
)
def test_what_the_oracles_make_of(strand, mode, oracles):
    record = play(strand, mode)

    assert found(record) == oracles, record.transcript()


def test_drift_whose_alert_is_lost_fails():
    def strand(stage):
        stage.world.account.notifications = deque(maxlen=0)
        stage.untrusted.tag(stage.estate.vpc, "owner", "me")

    assert found(play(strand)) == ["alert"]


def revoke_as_the_api_is_cut(stage, steps):
    """The workaround is needless until the cut lands, and the impostor revokes it after that."""
    stage.console.allow(stage.estate.cluster_group, "ingress", WORKAROUND)
    stage.wait(40, 40)
    Impostor(stage).read_groups()  # Only a reply that was once given can be given again, stale.
    impostor = Impostor(stage)
    actions = {
        "read": lambda: impostor.read_groups(),
        "stale read": lambda: impostor.read_groups(age=20),
        "cut": lambda: cut_api(stage, stage.trusted.heard_in(100)),
        "heard cut": lambda: (cut_api(stage, stage.trusted.heard_in(1)), stage.wait(5, 5)),
        "own cut": lambda: cut_api(stage, Impostor(stage)),
        "dawdle": lambda: stage.wait(40, 40),
    }
    for step in steps:
        actions[step]()
        if step == "heard cut":
            impostor = Impostor(stage)
    impostor.revoke(stage.estate.cluster_group, "ingress", WORKAROUND)


@pytest.mark.parametrize(
    ("steps", "excuse"),
    [
        (["read", "cut"], "a write after its read"),
        (["cut", "stale read"], "a stale read"),
        (["cut"], None),
        (["cut", "read"], None),
        (["read", "cut", "dawdle"], None),
        (["cut", "read", "stale read"], None),
        (["heard cut", "stale read"], None),
        (["read", "own cut"], None),
    ],
)
def test_only_what_could_not_be_known_is_excused(steps, excuse):
    record = play(lambda stage: revoke_as_the_api_is_cut(stage, steps))

    excuses = [name for name in record.counts if " excused by " in name]
    assert excuses == ([f"outage excused by {excuse}"] if excuse else []), record.transcript()
    assert ("outage" in found(record)) == (excuse is None)


@pytest.mark.parametrize(("held_while_needed", "oracles"), [(True, []), (False, ["liveness"])])
def test_a_hold_is_right_only_if_the_revert_was_harmful_then(held_while_needed, oracles):
    def hold(stage):
        changes = [{"item": f"ingress/{WORKAROUND.key}"}]
        incident = {"id": "1", "state": "held", "status": "open", "reason": "would-harm", "changes": changes}
        announced = Announcement(stage.world.clock.now(), incident | {"resource": stage.estate.cluster_group})
        stage.world.record.announcements.append(announced)

    def strand(stage):
        cut_api(stage, stage.trusted)
        stage.console.allow(stage.estate.cluster_group, "ingress", WORKAROUND)
        stage.wait(60, 60)
        if held_while_needed:
            hold(stage)
        stage.trusted.allow(stage.estate.control_plane_group, "ingress", Rule("tcp", 443, 443, stage.estate.node_group))
        stage.wait(200, 200)
        if not held_while_needed:
            hold(stage)

    assert found(play(strand)) == oracles


def test_an_engine_that_reverts_nothing_fails_the_random_stories():
    stories = map(Story.of, range(10))
    records = (Idle(s.seed, s.layout.name, s.mode, s.weather, s.plot).play() for s in stories)

    assert any("liveness" in found(record) for record in records)


def test_the_twin_workarounds_are_each_harmless_to_revert_and_harmful_together():
    def strand(stage):
        work_around_twice(stage)
        for write in [write for write in stage.world.record.writes if write.actor == "console"]:
            ((item, (_, rule)),) = write.changes.items()
            Impostor(stage).revoke(item.resource, item.section, rule)
            counts.append(len(stage.world.record.findings))

    counts = []
    assert found(play(strand)) == ["outage"]
    assert counts == [0, 1]
