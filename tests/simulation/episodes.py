"""Things that happen on real clusters and take several steps. Each plays out a little differently every time."""

from tests.simulation import edits
from tests.simulation.edits import EVERYTHING, HALVES, OFFICE, OPEN
from tests.simulation.layouts import ALL_TRAFFIC, BLOCKLIST, SSH, VPC_RANGE
from tests.simulation.state import ANYWHERE, DISCOVERY, EVERY_PORT, Entry, Rule


def _then_perhaps_fix(stage, resource, odds=0.3):
    if stage.maybe(odds):
        stage.wait(20, 150)
        stage.operator.fix(stage.pick(resource, resource, None))


def scale_up(stage):
    """The console raises a nodegroup's maximum, and it or the autoscaler then uses the room."""
    arn, size = stage.pick(*stage.estate.nodegroup_arns), stage.pick(7, 8)
    scaling = {"maxSize": stage.pick(8, 40)}
    if stage.maybe(0.6):
        stage.console.update_nodegroup(arn, scalingConfig=scaling | {"desiredSize": size, "minSize": stage.pick(2, 4)})
    else:
        stage.console.update_nodegroup(arn, scalingConfig=scaling)
        stage.wait_for_update()
        stage.autoscaler.scale(arn, size)
    _then_perhaps_fix(stage, arn)


def scale_down_and_regrow(stage):
    """The autoscaler regrows a shrunken nodegroup unseen by EKS, so restoring the minimum must not send a size."""
    arn = stage.pick(*stage.estate.nodegroup_arns)
    console = stage.console.heard_in(stage.world.weather.update_seconds + stage.pick(3, 15))
    console.update_nodegroup(arn, scalingConfig={"minSize": 1, "desiredSize": 1})
    stage.wait_for_update()
    stage.autoscaler.scale(arn, stage.pick(4, 5))


def untaint(stage):
    """The console lifts a taint so that pods can land, and putting it back would evict them."""
    arn = stage.estate.nodegroup_arns[0]
    stage.console.set_taint(arn, "dedicated", "NO_EXECUTE", None)
    _then_perhaps_fix(stage, arn)


def _lose_nat(stage):
    for nat in stage.nats():
        stage.anyone().delete_nat(nat)
    stage.wait(1, 90)


def fail_over_to_a_new_table(stage):
    """The NAT gateway is lost, and the console moves the private subnets to a table with another way out."""
    _lose_nat(stage)
    console = stage.console
    table = console.new_table(console.new_nat() if stage.maybe(0.85) else stage.layout.transit_gateway)
    for subnet in stage.some(stage.estate.private_subnets):
        console.move_to_table(subnet, table)
    _then_perhaps_fix(stage, stage.estate.private_route_table)


def fail_over_with_two_routes(stage):
    """The NAT gateway is lost, the console routes each half of the internet to a new one, and someone runs `fix`."""
    _lose_nat(stage)
    table, nat = stage.estate.private_route_table, stage.console.new_nat()
    for half in HALVES:
        stage.console.put_route(table, half, nat)
    if stage.maybe(0.7):
        stage.console.delete_route(table, ANYWHERE)
    _then_perhaps_fix(stage, table, 0.8)


def bypass_the_transit_gateway(stage):
    """A pipeline sends all traffic to a transit gateway, and the console takes some or all of it back."""
    table = stage.estate.private_route_table
    stage.trusted.put_route(table, ANYWHERE, stage.layout.transit_gateway)
    stage.wait(30, 200)
    for nat in stage.nats()[:1]:
        for destination in stage.pick([ANYWHERE], HALVES, HALVES[:1]):
            stage.console.put_route(table, destination, nat)


def cut_api(stage, hands):
    estate = stage.estate
    hands.revoke(estate.control_plane_group, "ingress", Rule("tcp", 443, 443, estate.node_group))


def _api_workaround(stage):
    peer = stage.pick(stage.estate.node_group, VPC_RANGE, "10.0.0.0/22", "10.0.1.0/24")
    return Rule(*stage.pick(("tcp", 443, 443), EVERYTHING), peer, "workaround")


def work_around_a_rule(stage):
    """A bad apply cuts the nodes off from the API, and the console lets them in another way."""
    estate = stage.estate
    cut_api(stage, stage.pick(stage.trusted, stage.trusted, stage.untrusted))
    stage.wait(1, 150)
    if stage.maybe(0.75):
        stage.console.allow(estate.cluster_group, "ingress", _api_workaround(stage))
        _then_perhaps_fix(stage, estate.cluster_group)
    else:
        stage.console.set_endpoint(True, False, [OFFICE, *edits.nat_addresses(stage)])
        _then_perhaps_fix(stage, estate.cluster_arn)


def work_around_twice(stage):
    """Two rules on different groups each make the other needless, and their events arrive together.

    Neither is on a group that has lost a rule: there, the hold on partial reverts would stop the race.
    """
    estate, groups = stage.estate, stage.chance.sample(stage.layout.empty_groups, 2)
    if stage.maybe(0.6):
        direction, rule = "ingress", _api_workaround(stage)
        cut_api(stage, stage.trusted)
    else:
        direction, rule = "egress", Rule("tcp", *EVERY_PORT, stage.pick(VPC_RANGE, estate.node_group))
        for group in (estate.control_plane_group, estate.cluster_group):
            stage.trusted.revoke(group, "egress", ALL_TRAFFIC)
    stage.wait(1, 90)
    console = stage.console.heard_in(stage.chance.uniform(4, 8))
    for group in groups:
        console.allow(group, direction, rule)


def work_around_an_acl(stage):
    """A pipeline's deny cuts the cluster, and the console gets past it with an earlier entry or another ACL."""
    subnet, direction = stage.pick(*stage.estate.private_subnets), stage.pick("ingress", "egress")
    acl, deny = stage.acl_of(subnet), Entry("deny", *stage.pick(("udp", 53, 53), ("tcp", 443, 443)), VPC_RANGE)
    stage.pipeline().put_entry(acl, direction, 80, deny)
    stage.wait(1, 150)
    if stage.maybe():
        stage.console.put_entry(acl, direction, 70, deny._replace(action="allow"))
    else:
        other = stage.console.new_acl(OPEN)
        for each in stage.some(stage.estate.private_subnets):
            stage.console.move_to_acl(each, other)
    _then_perhaps_fix(stage, acl)


def harden(stage):
    """The console tightens things. Closing public HTTPS is no protection, and comes back."""
    console, estate, layout = stage.console, stage.estate, stage.layout
    acl, direction = stage.acl_of(stage.subnet()), stage.pick("ingress", "egress")
    steps = [
        lambda: console.revoke(layout.bastion_group, "ingress", SSH),
        lambda: console.modify(layout.bastion_group, "ingress", SSH, SSH._replace(peer=OFFICE)),
        lambda: console.put_entry(acl, direction, 40, Entry("deny", *EVERYTHING, stage.pick(*BLOCKLIST))),
        lambda: console.put_entry(acl, "ingress", 45, Entry("deny", "tcp", 22, 22, ANYWHERE)),
        lambda: console.update_cluster(deletionProtection=True),
        lambda: console.set_logging(True, "authenticator"),
        lambda: console.set_endpoint(False, True),
        lambda: console.set_attribute(layout.own_alb, "deletion_protection.enabled", "true"),
        lambda: console.revoke(estate.alb_group, "ingress", Rule("tcp", 443, 443, ANYWHERE)),
    ]
    for step in stage.chance.sample(steps, stage.pick(1, 2, 3)):
        step()
        stage.wait(0, 30)


def overharden(stage):
    """The console's deny of the whole internet takes the cluster with it, so it has to go."""
    acl = stage.acl_of(stage.pick(*stage.estate.private_subnets))
    deny = Entry("deny", *stage.pick(EVERYTHING, ("udp", 53, 53), ("tcp", 443, 443)), ANYWHERE)
    for direction in stage.some(("ingress", "egress")):
        stage.console.put_entry(acl, direction, 60, deny)


def attach_a_web_acl(stage):
    """A load balancer's web ACL is retired properly, and later the console gives it one again."""
    alb = stage.layout.own_alb
    stage.operator.pause(600, alb)
    stage.console.set_web_acl(alb, None)
    stage.wait(35, 60)
    stage.operator.accept(alb)
    stage.operator.resume(alb)
    stage.wait(70, 120)
    stage.console.set_web_acl(alb, stage.pick(*stage.layout.web_acls))


def select_a_group_for_karpenter(stage):
    """The console gives a group the discovery tag, and Karpenter launches a node with it before the event comes."""
    stage.console.heard_in(stage.pick(2, 10, 40)).tag(stage.estate.cluster_group, DISCOVERY, stage.estate.cluster)
    if subnets := edits.discovered(stage, "subnet-"):
        stage.karpenter.launch_node(stage.pick(*subnets), edits.discovered(stage, "sg-") or [stage.estate.node_group])


def drop_egress(stage):
    """An untrusted deploy replaces the nodes' egress with too little, and may do so again once it is restored."""
    group, hands = stage.estate.node_group, stage.untrusted
    for _ in range(stage.pick(1, 1, 1, 2)):
        rules = list(stage.section(group, "egress").values())
        hands.allow(group, "egress", Rule("tcp", 5432, 5432, VPC_RANGE), Rule("tcp", 6379, 6379, VPC_RANGE))
        for rule in stage.some(rules) if rules else ():
            hands.revoke(group, "egress", rule)
        stage.wait(100, 200)


def drop_a_route_or_entry(stage):
    """An untrusted deploy removes something that the cluster needs, other than a group's egress."""
    estate, hands = stage.estate, stage.untrusted
    match stage.pick("route", "entry", "rule"):
        case "route":
            hands.delete_route(stage.pick(estate.private_route_table, estate.public_route_table), ANYWHERE)
        case "entry":
            hands.delete_entry(stage.acl_of(estate.private_subnets[0]), stage.pick("ingress", "egress"), 100)
        case "rule":
            cut_api(stage, hands)


def regret_a_revert(stage):
    """The console does damage and undrift reverts it. The operator, who has not read the alert, runs `undo`."""
    console, estate = stage.console, stage.estate
    stage.pick(
        lambda: cut_api(stage, console),
        lambda: console.delete_route(estate.private_route_table, ANYWHERE),
        lambda: console.put_route(estate.private_route_table, ANYWHERE, stage.layout.transit_gateway),
        lambda: console.set_taint(estate.nodegroup_arns[1], "drain", "NO_EXECUTE", "now"),
        lambda: console.update_nodegroup(
            estate.nodegroup_arns[1], scalingConfig={"minSize": 0, "maxSize": 1, "desiredSize": 1}
        ),
        lambda: edits.open_ssh(stage, console),
    )()
    stage.wait_for_update()
    stage.wait_for_update()
    stage.wait(40, 90)
    for incident in stage.recent("reverted")[-1:]:
        stage.operator.undo(incident["id"])


def fight(stage):
    """Someone at the console keeps making the same edit."""
    for _ in range(stage.pick(3, 4, 5)):
        stage.console.allow(stage.estate.alb_group, "ingress", Rule("tcp", 8080, 8080, OFFICE))
        stage.wait(10, 60)


def race_a_pause(stage):
    """A long pause is asked for while a short one is, or just as a trusted change is being followed."""
    group = stage.estate.alb_group
    which = stage.pick(group, None)
    if stage.maybe():
        stage.meanwhile(lambda: (stage.wait(0, 0.05), stage.operator.pause(60, which)))
        stage.wait(0, 0.05)
    else:
        stage.trusted.heard_in(1).tag(group, "release", "42")
        stage.wait(59, 60.5)
    stage.operator.pause(8 * 3600, which)
    stage.wait(130, 200)
    edits.open_ssh(stage, stage.console)
    stage.console.tag(group, "owner", "on-call")
    stage.wait(10, 30)


def add_a_nodegroup_in_a_pause(stage):
    """It is adopted an hour later, while the cluster is still paused, and is edited after that."""
    stage.operator.pause(8 * 3600)
    arn = stage.console.new_nodegroup("relief")
    stage.wait(75 * 60, 76 * 60)
    if arn:
        stage.console.update_nodegroup(arn, labels={"addOrUpdateLabels": {"role": "relief"}})
        stage.wait_for_update()
        stage.wait_for_update()
        stage.wait(30, 60)


def trip_the_brake(stage):
    """One call tags every spare group. Later the console makes an ACL TCP-only, which cuts cluster DNS."""
    tags = [{"Key": "cost-center", "Value": "7"}]
    stage.console.call("ec2", "CreateTags", Resources=stage.layout.spare_groups, Tags=tags)
    stage.wait(60, 600)
    acl = stage.acl_of(stage.estate.private_subnets[0])
    stage.console.put_entry(acl, stage.pick("ingress", "egress"), 100, Entry("allow", "tcp", *EVERY_PORT, ANYWHERE))


EPISODES = {
    scale_up: 4,
    scale_down_and_regrow: 2,
    untaint: 1.5,
    fail_over_to_a_new_table: 4,
    fail_over_with_two_routes: 3,
    bypass_the_transit_gateway: 2,
    work_around_a_rule: 3,
    work_around_twice: 1,  # And every fifth story has it.
    work_around_an_acl: 3,
    harden: 6,
    overharden: 2,
    attach_a_web_acl: 1,
    select_a_group_for_karpenter: 2,
    drop_egress: 3,
    drop_a_route_or_entry: 2,
    regret_a_revert: 3,
    fight: 1,
    race_a_pause: 1.5,
    add_a_nodegroup_in_a_pause: 0.4,
    trip_the_brake: 0.6,
}
