"""Episodes in which resources are created, replaced and deleted, and in which the console edits what is not settled."""

from tests.simulation import edits
from tests.simulation.edits import OFFICE, OPEN
from tests.simulation.layouts import SSH, VPC_RANGE
from tests.simulation.state import ANYWHERE, Entry, Rule, holder

DATABASE = Rule("tcp", 5432, 5432, VPC_RANGE)


def _builder(stage):
    return stage.chance.choices((stage.trusted, stage.untrusted, stage.console), (6, 2, 2))[0]


def _pause_between_calls(stage):
    stage.wait(*stage.pick((0, 2), (0, 2), (5, 50), (100, 120)))


def _perhaps_outlast_the_hour(stage, hands):
    if hands is not stage.trusted and stage.maybe(0.4):
        stage.wait(68 * 60, 70 * 60)
        return True
    return False


def _meddle(stage, resource):
    """The console edits a resource that may be seconds old, waiting to be adopted, or guarded by now."""
    console = stage.console
    stage.wait(*stage.pick((0, 5), (10, 60), (10, 60), (60, 200)))
    steps = [lambda: console.tag(resource, "owner", "on-call"), lambda: console.tag(resource, "team", None)]
    if resource.startswith("sg-"):
        steps += [lambda: console.allow(resource, "ingress", SSH)] * 2
        steps += [lambda: console.revoke(resource, "ingress", DATABASE)]
        steps += [lambda: console.modify(resource, "ingress", DATABASE, DATABASE._replace(peer=OFFICE))]
    elif resource.startswith("acl-"):
        steps += [lambda: console.put_entry(resource, "ingress", 90, Entry("deny", "tcp", 8080, 8080, VPC_RANGE))] * 2
    elif resource.startswith("rtb-"):
        steps += [lambda: console.put_route(resource, "172.16.0.0/12", stage.layout.transit_gateway)] * 2
    elif ":nodegroup/" in resource:
        steps += [lambda: console.update_nodegroup(resource, labels={"addOrUpdateLabels": {"tier": "batch"}})] * 2
    stage.pick(*steps)()


def _perhaps_meddle(stage, *resources):
    if resources and stage.maybe(0.6):
        stage.meanwhile(lambda: _meddle(stage, stage.pick(*resources)))


def _new_group(stage, hands, name):
    if group := hands.new_group(name):
        _perhaps_meddle(stage, group)
        _pause_between_calls(stage)
        hands.allow(group, "ingress", DATABASE, *([SSH] if stage.maybe(0.25) else []))
    return group


def add_a_group(stage):
    hands = _builder(stage)
    group = _new_group(stage, hands, "database")
    if group and _perhaps_outlast_the_hour(stage, hands):
        _meddle(stage, group)


def replace_a_group(stage):
    """A trusted pipeline's group, which the nodes' rules name, is replaced by anyone, or deleted and made again."""
    nodes, old = stage.estate.node_group, _new_group(stage, stage.trusted, "cache")
    stage.trusted.allow(nodes, "ingress", Rule("tcp", 6379, 6379, old))
    stage.wait(130, 200)
    hands, same_name = _builder(stage), stage.maybe(0.3)
    if not same_name:
        hands.allow(nodes, "ingress", Rule("tcp", 6379, 6379, _new_group(stage, hands, "cache-2")))
    hands.revoke(nodes, "ingress", Rule("tcp", 6379, 6379, old))
    hands.delete(old)
    if same_name:
        _new_group(stage, hands, "cache")


def replace_an_acl(stage):
    """The subnets move to a new ACL, and the old one goes if it can: at once, or a few minutes later."""
    hands, subnets = _builder(stage), stage.some(stage.estate.private_subnets)
    old, new = stage.acl_of(subnets[0]), hands.new_acl(OPEN)
    _perhaps_meddle(stage, new)
    for subnet in stage.estate.private_subnets if stage.maybe() else subnets:
        hands.move_to_acl(subnet, new)
    if stage.maybe(0.7):
        stage.wait(*stage.pick((0, 3), (130, 200)))
        hands.delete(old)
    _perhaps_outlast_the_hour(stage, hands)


def replace_a_table(stage):
    """The new table's route may come well after its subnets."""
    hands, old = _builder(stage), stage.estate.private_route_table
    target, late = stage.pick(*stage.nats() or [stage.layout.transit_gateway]), stage.maybe(0.3)
    new = hands.new_table(None if late else target)
    _perhaps_meddle(stage, new)
    for subnet in stage.estate.private_subnets if stage.maybe(0.7) else stage.some(stage.estate.private_subnets):
        hands.move_to_table(subnet, new)
    if late:
        stage.wait(20, 120)
        hands.put_route(new, ANYWHERE, target)
    if stage.maybe(0.6):
        stage.wait(*stage.pick((0, 3), (130, 200)))
        hands.delete(old)


def add_a_subnet(stage):
    """It gets the private tier's table and ACL, or an ACL of its own, and may later be deleted by anyone."""
    hands, model = _builder(stage), stage.estate.private_subnets[0]
    if not (subnet := hands.new_subnet()):
        return
    _perhaps_meddle(stage, subnet)
    hands.move_to_table(subnet, holder(stage.state, "rtb-", model))
    _pause_between_calls(stage)
    acl = hands.new_acl(OPEN) if stage.maybe(0.3) else stage.acl_of(model)
    if acl != stage.acl_of(subnet):
        hands.move_to_acl(subnet, acl)
    if not _perhaps_outlast_the_hour(stage, hands) and stage.maybe(0.4):
        stage.wait(*stage.pick((5, 60), (130, 250)))
        stage.pick(hands, stage.anyone()).delete(subnet)


def roll_a_nodegroup(stage):
    """The new one comes first, or the old one goes first and leaves it its name."""
    hands, old = _builder(stage), stage.estate.nodegroup_arns[1]
    if same_name := stage.maybe(0.3):
        hands.delete(old)
        stage.wait_for_update()
    if new := hands.new_nodegroup("workers" if same_name else "workers-2"):
        _perhaps_meddle(stage, new)
    if not same_name:
        stage.wait(30, 200)
        hands.delete(old)


def renew_the_nat_gateway(stage):
    """As Terraform replaces one: the old one goes first, so the way out is cut until the route has been changed."""
    hands = _builder(stage)
    tables = dict.fromkeys(holder(stage.state, "rtb-", subnet) for subnet in stage.estate.private_subnets)
    for nat in stage.nats():
        hands.delete_nat(nat)
    stage.wait(20, 150)
    nat = hands.new_nat()
    for table in filter(None, tables):
        hands.put_route(table, ANYWHERE, nat)


def undo_a_deploy(stage):
    """The console reverses, or changes again, a trusted change that may still be waiting to be followed."""
    estate, bastion, trusted, console = stage.estate, stage.layout.bastion_group, stage.trusted, stage.console
    subnet, metrics = estate.private_subnets[1], Rule("tcp", 9100, 9100, VPC_RANGE)
    acl, deny = stage.acl_of(subnet), Entry("deny", "tcp", 23, 23, ANYWHERE)
    deploy, answer = stage.pick(
        (lambda: trusted.revoke(bastion, "ingress", SSH), lambda: console.allow(bastion, "ingress", SSH)),
        (lambda: trusted.revoke(bastion, "ingress", SSH), lambda: edits.open_ssh(stage, console)),
        (lambda: trusted.allow(bastion, "ingress", metrics), lambda: console.revoke(bastion, "ingress", metrics)),
        (lambda: trusted.put_entry(acl, "ingress", 30, deny), lambda: console.delete_entry(acl, "ingress", 30)),
        (
            lambda: trusted.tag(estate.vpc, "team", "network"),
            lambda: console.tag(estate.vpc, "team", stage.pick("platform", "data")),
        ),
        (lambda: trusted.move_to_acl(subnet, trusted.new_acl(OPEN)), lambda: console.move_to_acl(subnet, acl)),
    )
    deploy()
    stage.wait(*stage.pick((1, 15), (15, 58), (15, 58), (58, 70)))
    answer()


EPISODES = {
    add_a_group: 3,
    replace_a_group: 2,
    replace_an_acl: 3,
    replace_a_table: 2,
    add_a_subnet: 3,
    roll_a_nodegroup: 2,
    renew_the_nat_gateway: 1,
    undo_a_deploy: 4,
}
