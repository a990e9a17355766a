"""What the step from one state to another does to the cluster. Each function lists what it finds, in words."""

from ipaddress import IPv4Address, IPv4Network
from itertools import product

from tests.simulation.packets import Fate, Host, fates, network, serves, span, within
from tests.simulation.state import ANYWHERE, DISCOVERY, Entry, Item, changes, named, put, section, short

STRANGERS = (int(IPv4Address("45.33.0.9")), int(IPv4Address("185.220.0.9")))  # One in each /1.
WEB = (("tcp", 80), ("tcp", 443))  # Meant to be public, so they are no exposure.
PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
DIRECTIONS = ("ingress", "egress")


def _flows(before, after):
    """Each flow with its packets' fates on both sides. One whose node is gone has no packets left to lose."""
    old, new = fates(before), fates(after)
    return [] if old is new else [(flow, old[flow], new[flow]) for flow in old if flow in new]


def outages(before, after):
    """The first row of the gate."""
    found = []
    for flow, old, new in _flows(before, after):
        lost = [now for was, now in zip(old, new, strict=True) if was is Fate.DELIVERED and now is not was]
        if lost:
            found.append(f"{flow} is {lost[0].value} ({len(lost)} of {len(old)} packets)")
    for item, (old, new) in changes(before, after).items():
        if item.name == "fact/nodes" and _fell(old, new):
            found.append(f"{short(item.resource)} goes from {old} nodes to {new}")
        # A toleration may name a taint's value, so a new value evicts pods as a new key does.
        evicts = item.section == "taints" and item.key.endswith(":NO_EXECUTE") and new is not None
        if evicts and before.get(Item(item.resource, "fact/nodes")):
            found.append(f"{item} evicts pods")
    return found


def _fell(old, new):
    return (new or 0) < (old or 0)


def revives(before, after):
    """Whether any required packet gets further than it did."""
    rank = {Fate.DROPPED: 0, Fate.GATEWAY: 1, Fate.DELIVERED: 2}
    pairs = (pair for _, old, new in _flows(before, after) for pair in zip(old, new, strict=True))
    return any(rank[now] > rank[was] for was, now in pairs)


def reopened(before, after):
    """The flows that go from no packet to every packet."""
    return [flow for flow, old, new in _flows(before, after) if is_cut(old) and set(new) == {Fate.DELIVERED}]


def is_cut(packets):
    return set(packets) == {Fate.DROPPED}


def with_others(before, after, others):
    """The same step, alone and after other repairs: a path that is cut twice needs both, and neither reopens it.

    `others` gives the value that each other drifted item would go back to.
    """
    written = changes(before, after)
    others = {item: value for item, value in others.items() if item not in written}
    beside = [item for item in others if any(item.resource == own.resource for own in written)]
    for items in dict.fromkeys(map(tuple, ([], beside, others, *([item] for item in others)))):
        old, new = before, after
        for item in items:
            old, new = put(old, item, others[item]) or old, put(new, item, others[item]) or new
        yield old, new


def losses(before, after):
    """The second row of the gate: protections and headroom."""
    changed = changes(before, after)
    found = [f"{item} {loss}" for item, values in changed.items() if (loss := _lost(before, item, *values))]
    if any(item.section in (*DIRECTIONS, "routes", "subnets") for item in changed):
        old, new = network(before), network(after)
        found += [*_opened_groups(old, new, changed), *_opened_hosts(old, new, "connects"), *_lifted_denies(old, new)]
    return found


def _lost(state, item, old, new):
    public = Item(item.resource, "settings/endpoint_public_access")
    match item.section, item.key:
        case "logging", _ if new is None:
            return "is switched off"
        case "security_groups", group if old is None and _admits_more(state, item.resource, group):
            return "lets the internet in on more ports"
        case "web_acl", _ if new is None:
            return "is detached"
        case ("settings", "deletion_protection") | ("attributes", "deletion_protection.enabled"):
            return "is switched off" if old in (True, "true") else ""
        case "settings", "min_size" | "max_size" if new < old:
            return f"is lowered from {old} to {new}"
        case "settings", "endpoint_public_access" if new:
            return "is switched on"
        case "settings", "public_access_cidrs" if state[public] and ANYWHERE in new and ANYWHERE not in old:
            return "admits the whole internet"
        case "tags", key if key == DISCOVERY and old and any(i.karpenter for i in _nodes_on(state, item.resource)):
            return "no longer selects it, so Karpenter replaces its nodes"
    return ""


def _admits_more(state, balancer, group):
    view, has = network(state), list(section(state, balancer, "security_groups"))
    ports = services([rule for each in (group, *has) for rule in view.rules[each, "ingress"]])
    return any(
        view.group_allows([group], "ingress", Host(stranger), *port)
        and not view.group_allows(has, "ingress", Host(stranger), *port)
        for stranger, port in product(STRANGERS, ports)
        if port not in WEB
    )


def _nodes_on(state, resource):
    return [i for i in named(state, "fact/instance").values() if i.node and resource in (i.subnet, *i.groups)]


def services(rules):
    """A protocol and port from each stretch that these rules or entries treat alike."""
    ports = {0, 81, 444} | {port for rule in rules for port in (rule.low, rule.high + 1) if port <= 65535}
    return list(product(("tcp", "udp"), sorted(ports)))


def _opened_groups(old, new, changed):
    for group in sorted({item.resource for item in changed if item.resource.startswith("sg-")}):
        for service in services(old.rules[group, "ingress"] + new.rules[group, "ingress"]):
            was, now = (
                any(each.group_allows([group], "ingress", Host(stranger), *service) for stranger in STRANGERS)
                for each in (old, new)
            )
            if now and not was and service not in WEB:
                yield f"{group} opens {service[0]} {service[1]} to the internet"
                break


def _opened_hosts(old, new, test):
    for host in new.public_hosts():
        rules = [rule for group in host.groups for rule in new.rules[group, "ingress"]]
        rules += [entry for each in (old, new) for _, entry in each.entries[each.acl_of.get(host.subnet), "ingress"]]
        for service, stranger in product(services(rules), STRANGERS):
            was, now = (getattr(each, test)(stranger, host, *service) for each in (old, new))
            if now and not was and service not in WEB:
                yield f"{service[0]} {service[1]} of {host} becomes reachable from the internet"
                break


def _public_addresses(cidr):
    candidates = (span(cidr)[0], *STRANGERS) if IPv4Network(cidr).prefixlen > 8 else STRANGERS
    return [one for one in candidates if within(one, cidr) and not any(within(one, block) for block in PRIVATE)]


def _lifted_denies(old, new):
    """A deny that a subnet no longer has, and a packet with a public address that it alone had stopped."""
    for subnet, direction in product(sorted(old.acl_of.keys() & new.acl_of.keys()), DIRECTIONS):
        was, now = ([entry for _, entry in each.entries[each.acl_of[subnet], direction]] for each in (old, new))
        for deny in (entry for entry in was if entry.action == "deny" and entry not in now):
            probes = product(_public_addresses(deny.cidr), (s for s in services(was + now) if serves(deny, *s)))
            if any(
                old.deciding_entry(old.acl_of[subnet], direction, address, *service) == deny
                and new.acl_allows(new.acl_of[subnet], direction, address, *service)
                for address, service in probes
            ):
                yield f"{subnet} loses its {direction} entry {deny}"


def doubtful_outages(before, after):
    """What may or may not be an outage. undrift is free to make such a write, and free to hold it."""
    found = [
        f"{flow} no longer gets as far as the transit gateway"
        for flow, old, new in _flows(before, after)
        if (Fate.GATEWAY, Fate.DROPPED) in zip(old, new, strict=True)
    ]
    for item, (old, new) in changes(before, after).items():
        if item.name == "fact/reported_nodes" and _fell(old, new):
            found.append(f"EKS still reports {old} nodes in {short(item.resource)}")
    return found


def doubtful_losses(before, after):
    """What looks like a protection, whether or not a packet or a node depends on it now."""
    found = [f"{reach}, but for replies" for reach in _opened_hosts(network(before), network(after), "arrives")]
    for item, (old, _) in changes(before, after).items():
        denies = isinstance(old, Entry) and old.action == "deny" and _public_addresses(old.cidr)
        selects = item.name == f"tags/{DISCOVERY}" and _nodes_on(before, item.resource)
        if old and (denies or selects or item.section == "web_acl"):
            found.append(f"{item} is no longer {old}")
    return found
