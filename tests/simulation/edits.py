"""Single changes, made at random by anyone: one function for each kind of thing that can be changed."""

from tests.simulation.layouts import BLOCKLIST, SSH, VPC_RANGE
from tests.simulation.state import ANYWHERE, DISCOVERY, EVERY_PORT, Entry, Rule, named
from undrift_sandbox.gaps.eks import LOG_TYPES

EVERYTHING = ("all", *EVERY_PORT)
SERVICES = [
    *(EVERYTHING, ("tcp", *EVERY_PORT), ("udp", 53, 53), ("tcp", 1024, 65535), ("tcp", 32768, 65535)),
    *(("tcp", port, port) for port in (22, 53, 443, 443, 3389, 10250)),
]
INSIDE = (VPC_RANGE, "10.0.1.0/24", "10.0.2.0/23", "10.0.101.0/24")
OFFICE = "203.0.113.0/24"
HALVES = ("0.0.0.0/1", "128.0.0.0/1")
CONTROLLERS_MARK = "elbv2.k8s.aws/targetGroupBinding=shared"
OPEN = Entry("allow", *EVERYTHING, ANYWHERE)


def _direction(stage):
    return stage.pick("ingress", "egress")


def _group(stage):
    estate = stage.estate
    cluster = (estate.node_group, estate.node_group, estate.control_plane_group, estate.cluster_group)
    return stage.pick(*cluster * 2, estate.alb_group, stage.layout.bastion_group)


def _rule(stage):
    peer = stage.pick(ANYWHERE, ANYWHERE, OFFICE, *INSIDE, _group(stage), _group(stage))
    return Rule(*stage.pick(*SERVICES), peer, stage.pick("", "", "temporary"))


def add_rule(stage, hands):
    hands.allow(_group(stage), _direction(stage), _rule(stage))


def change_rule(stage, hands):
    group, direction = _group(stage), _direction(stage)
    rules = [rule for rule in stage.section(group, direction).values() if rule.description != CONTROLLERS_MARK]
    if not rules:
        return
    old, new = stage.pick(*rules), _rule(stage)
    match stage.pick("revoke", "revoke", "swap", "ports", "describe"):
        case "revoke":
            hands.revoke(group, direction, old)
        case "swap":
            hands.allow(group, direction, stage.pick(new, old._replace(peer=VPC_RANGE)))
            hands.revoke(group, direction, old)
        case "ports":
            hands.modify(group, direction, old, new._replace(peer=old.peer))
        case "describe":
            hands.modify(group, direction, old, old._replace(description="reviewed"))


def _entry(stage):
    action = stage.pick("allow", "deny")
    return Entry(action, *stage.pick(*SERVICES), stage.pick(ANYWHERE, ANYWHERE, *INSIDE, *BLOCKLIST))


def add_entry(stage, hands):
    hands.put_entry(stage.acl_of(stage.subnet()), _direction(stage), stage.pick(50, 90, 99, 105, 200), _entry(stage))


def change_entry(stage, hands):
    acl, direction = stage.acl_of(stage.subnet()), _direction(stage)
    if not (entries := stage.section(acl, direction)):
        return
    number = stage.pick(*entries)
    match stage.pick("delete", "replace", "renumber"):
        case "delete":
            hands.delete_entry(acl, direction, int(number))
        case "replace":
            hands.put_entry(acl, direction, int(number), _entry(stage))
        case "renumber":
            hands.put_entry(acl, direction, int(number) + stage.pick(5, 200), entries[number])
            hands.delete_entry(acl, direction, int(number))


def move_between_acls(stage, hands):
    if stage.maybe():
        acl = hands.new_acl(*stage.pick([OPEN], [_entry(stage), OPEN], [Entry("allow", *EVERYTHING, VPC_RANGE)], []))
    else:
        acl = stage.pick(*stage.existing("acl-"))
    hands.move_to_acl(stage.subnet(), acl)


def _target(stage):
    return stage.pick(*stage.nats(), *stage.nats(), stage.layout.transit_gateway, stage.estate.internet_gateway)


def change_route(stage, hands):
    table = stage.pick(
        stage.estate.private_route_table, stage.estate.private_route_table, stage.estate.public_route_table
    )
    routes = [destination for destination in stage.section(table, "routes") if destination != VPC_RANGE]
    if routes and stage.maybe(0.3):
        hands.delete_route(table, stage.pick(*routes))
    else:
        hands.put_route(table, stage.pick(ANYWHERE, ANYWHERE, *HALVES, "172.16.0.0/12"), _target(stage))


def move_between_tables(stage, hands):
    table = hands.new_table(_target(stage)) if stage.maybe() else stage.pick(None, *stage.existing("rtb-"))
    hands.move_to_table(stage.subnet(), table)


def replace_nat(stage, hands):
    """Any of the three steps may be left out."""
    old = stage.nats()
    if stage.maybe(0.8):
        hands.put_route(stage.estate.private_route_table, ANYWHERE, hands.new_nat())
        stage.wait(0, 30)
    if old and stage.maybe(0.7):
        hands.delete_nat(old[0])


def nat_addresses(stage):
    return [f"{nat.public_address}/32" for nat in named(stage.state, "fact/nat").values()]


def change_endpoint(stage, hands):
    cidrs = stage.pick(None, [ANYWHERE], ["203.0.113.0/25"], [OFFICE, *nat_addresses(stage)])
    hands.set_endpoint(*stage.pick((True, True), (True, False), (False, True)), cidrs)


def change_cluster(stage, hands):
    if stage.maybe():
        hands.set_logging(stage.maybe(), stage.pick(*LOG_TYPES))
    else:
        on = stage.section(stage.estate.cluster_arn, "settings")["deletion_protection"]
        hands.update_cluster(deletionProtection=not on)


def change_bounds(stage, hands):
    low, high = stage.pick((0, 1), (1, 6), (2, 4), (2, 6), (2, 8), (3, 6), (4, 9))
    scaling = {"minSize": low, "maxSize": high}
    if stage.maybe(0.7):
        scaling["desiredSize"] = stage.chance.randint(low, high)
    hands.update_nodegroup(stage.pick(*stage.estate.nodegroup_arns), scalingConfig=scaling)


def change_scheduling(stage, hands):
    arn = stage.pick(*stage.estate.nodegroup_arns)
    taints = stage.section(arn, "taints")
    match stage.pick("label", "unlabel", "taint", "untaint"):
        case "label":
            hands.update_nodegroup(arn, labels={"addOrUpdateLabels": {stage.pick("role", "tier"): "batch"}})
        case "unlabel":
            hands.update_nodegroup(arn, labels={"removeLabels": ["role"]})
        case "untaint" if taints:
            hands.set_taint(arn, *stage.pick(*taints).split(":"), None)
        case _:
            hands.set_taint(arn, "dedicated", stage.pick("NO_EXECUTE", "NO_SCHEDULE"), "batch")


def change_balancer(stage, hands):
    estate, own = stage.estate, stage.layout.own_alb
    match stage.pick("web ACL", "groups", "attribute"):
        case "web ACL":
            hands.set_web_acl(stage.pick(estate.alb, own), stage.pick(None, None, *stage.layout.web_acls))
        case "groups":
            hands.set_groups(own, stage.some((estate.alb_group, stage.layout.bastion_group)))
        case "attribute":
            key = stage.pick("deletion_protection.enabled", "routing.http.drop_invalid_header_fields.enabled")
            hands.set_attribute(own, key, "false" if stage.section(own, "attributes")[key] == "true" else "true")


def change_tag(stage, hands):
    if stage.maybe(0.2):
        hands.tag(stage.pick(stage.estate.node_group, *stage.estate.private_subnets), DISCOVERY, None)
    else:
        hands.tag(stage.pick(*sorted(stage.guarded)), stage.pick("team", "owner"), stage.pick(None, "data", "web"))


EDITS = {
    add_rule: 3,
    change_rule: 4,
    add_entry: 3,
    change_entry: 3,
    move_between_acls: 1.5,
    change_route: 3,
    move_between_tables: 1.5,
    replace_nat: 1,
    change_endpoint: 1.5,
    change_cluster: 1.5,
    change_bounds: 1.5,
    change_scheduling: 1.5,
    change_balancer: 2,
    change_tag: 2,
}


def edit(stage, hands=None):
    (chosen,) = stage.chance.choices(list(EDITS), list(EDITS.values()))
    chosen(stage, hands or stage.anyone())


def open_ssh(stage, hands):
    hands.allow(_group(stage), "ingress", SSH)


def discovered(stage, prefix):
    tagged = named(stage.state, f"tags/{DISCOVERY}")
    return [
        resource
        for resource, cluster in tagged.items()
        if resource.startswith(prefix) and cluster == stage.estate.cluster
    ]


def run_a_controller(stage):
    estate = stage.estate
    match stage.pick("autoscaler", "autoscaler", "Karpenter", "load balancer controller"):
        case "autoscaler":
            stage.autoscaler.scale(stage.pick(*estate.nodegroup_arns), stage.chance.randint(2, 8))
        case "Karpenter" if (groups := discovered(stage, "sg-")) and (subnets := discovered(stage, "subnet-")):
            stage.karpenter.launch_node(stage.pick(*subnets), groups)
        case "load balancer controller":
            targets = Rule("tcp", 8080, 8443, estate.alb_group, CONTROLLERS_MARK)
            stage.controller.allow(estate.node_group, "ingress", targets)
            if stage.maybe():
                stage.wait(1, 120)
                stage.controller.revoke(estate.node_group, "ingress", targets)


def operate(stage):
    """The operator answers an alert, or looks around."""
    operator, open_ones = stage.operator, stage.recent("held", "alerted", "unfixable")
    resource = stage.pick(*open_ones)["resource"] if open_ones and stage.maybe(0.7) else None
    match stage.pick("fix", "fix", "fix", "undo", "undo", "accept", "pause", "look"):
        case "fix":
            operator.fix(resource)
        case "undo" if repaired := stage.recent("reverted", "fixed"):
            operator.undo(stage.pick(*repaired)["id"])
        case "accept":
            operator.accept(resource)
        case "pause":
            operator.pause(stage.pick(60, 180, 3600), resource)
            edit(stage, stage.console)
            if stage.maybe():
                stage.wait(10, 120)
                operator.resume(resource)
        case _:
            operator.run(stage.pick("status", "check"))
