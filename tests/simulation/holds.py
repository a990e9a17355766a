"""The reasons for which undrift may leave drift alone, each grounded in what happened. See docs/deciding.md."""

from itertools import product

from tests.simulation import harms, lives
from tests.simulation.baseline import DELIVERY, explained_by
from tests.simulation.packets import Host, network, span
from tests.simulation.record import CONSOLE, FIX, FUNCTION, UNDO
from tests.simulation.state import Entry, edited, put
from tests.simulation.weather import STALE

WIRED = ("ingress", "egress", "routes")
ENDPOINT = {"endpoint_public_access", "endpoint_private_access", "public_access_cidrs"}
FIGHT_REPAIRS, FIGHT_WINDOW = 3, 15 * 60
BRAKE_RESOURCES, BRAKE_WINDOW = 25, 5 * 60
TO_ACT = 3 * DELIVERY  # It may wait a minute for other events and another for other repairs, and re-read a stale reply.
ANNOUNCED_WITHIN = 90  # A hold waits in the outbox for a minute at most.


def paused(record, item, run, update_seconds):
    """It was made during a pause, or a pause came before undrift had had time to revert it."""
    slack = TO_ACT + (3 * update_seconds if item.resource.startswith("arn:aws:eks") else 0)
    for write, (start, end) in product(run, record.possible_pauses(item.resource)):
        if start <= write.time and write.asked_at <= end:
            return "made during a pause"
        # The first read after a pause may be stale, so a later one is the first that can tell before from after.
        if end < write.time < end + STALE + 5 < write.event.heard_at:
            return "made as a pause ended, with no event to date it"
        if write.time < start < explained_by(write) + slack:
            return "paused before undrift could act"
    return None


def on_a_newcomer(record, item, run):
    adopted = lives.adoption(record, item.resource)
    # A rule that is edited in place is still the rule that was made then.
    forms = (each for write in run if write.operation == "ModifySecurityGroupRules" for each in write.changes)
    made = [write for each in forms for write in record.writes_to(each) if write.actor == CONSOLE]
    return "made on a newcomer" if any(write.asked_at < adopted.time for write in (*run, *made)) else None


def undone(run):
    return "put back by undo" if any(write.actor == UNDO for write in run) else None


def contested(record, run):
    """The item already had drift from another caller, or the edit turned another caller's rule into this one."""
    writes = list(run)
    for write in (write for write in run if write.operation == "ModifySecurityGroupRules"):
        for item in (item for item, (_, new) in write.changes.items() if new is None):
            writes += [earlier for earlier in record.writes_to(item) if earlier.time < write.time][-1:]
    if len({write.actor for write in writes} - {FUNCTION, FIX}) > 1:
        return "on top of another caller's drift"
    # Drift whose event has not come is from nobody known, and undrift cannot tell that it is the same caller's.
    unheard = (write for write in writes if write.actor != FUNCTION and write.event.heard_at > write.time + DELIVERY)
    if any(first.time < later.time < explained_by(first) for first in unheard for later in run):
        return "on top of drift whose caller was not known yet"
    return None


def fought_over(record, item, run):
    repairs = [write.time for write in record.writes_to(item) if write.actor == FUNCTION]
    bouts = zip(repairs, repairs[FIGHT_REPAIRS - 1 :], strict=False)
    began = any(last - first <= FIGHT_WINDOW + DELIVERY for first, last in bouts)
    return "a fight" if began and run[0].time <= repairs[-1] + FIGHT_WINDOW + DELIVERY else None


def braked(record, item):
    """Tags are counted apart from everything else, and the brake stops only the class that tripped it."""
    alike = [
        (write.time, each.resource)
        for write in record.writes
        for each in write.changes
        if write.actor == FUNCTION and (each.section == "tags") == (item.section == "tags")
    ]
    within = ({resource for at, resource in alike if 0 <= end - at <= BRAKE_WINDOW + DELIVERY} for end, _ in alike)
    return "the brake" if any(len(resources) >= BRAKE_RESOURCES for resources in within) else None


def states_when_held(record, item, run, reason, update_seconds):
    """The states on which an announced hold may have been decided. Only its time is taken from the alert."""
    for announced in record.announcements:
        if announced.time > run[0].time and announced.incident["reason"] == reason and item in announced.items:
            # A running update counts as done, and a read may have been stale.
            yield from record.states(announced.time - ANNOUNCED_WITHIN - STALE, announced.time + update_seconds)


def one_thing(record, item, other):
    """Two forms of a rule, two effects of a taint, or two of the groups of a balancer or settings of an endpoint."""
    if (item.resource, item.section) != (other.resource, other.section):
        return False
    if item.section == "security_groups":  # One call sets them all, and there must be one.
        return True
    if item.section == "taints":
        return item.key.rpartition(":")[0] == other.key.rpartition(":")[0]
    forms = {item}
    for _ in range(3):  # A rule may have been edited again.
        edits = (write.changes.keys() for write in record.writes if write.operation == "ModifySecurityGroupRules")
        forms.update(*[both for both in edits if both & forms])
    return other in forms or {item.key, other.key} <= ENDPOINT


def harmful(state, values, mode, pinned, others):
    """Why putting these items back would do harm, if it might. `others` are the other repairs that are due."""
    after = state
    for item, value in values.items():
        after = after and put(after, item, value)
    if after is None:
        return "AWS would refuse the revert"
    if harms.outages(state, after):
        return "an outage"
    if harms.doubtful_outages(state, after):
        return "perhaps an outage"
    if mode == "enforce" or pinned:
        return None
    sure = harms.losses(state, after)
    if not (sure or harms.doubtful_losses(state, after)):
        return None
    steps = harms.with_others(state, after, others)
    if any(harms.reopened(old, new) and not harms.outages(state, new) for old, new in steps):
        return None
    return "a lost protection" if sure else "perhaps a lost protection"


def overrides(before, after, item):
    """Whether the item is a deny, and a packet that it matches gets through only afterwards."""
    entry = before.get(item)
    if not isinstance(entry, Entry) or entry.action != "deny":
        return False
    alone = {each: value for each, value in before.items() if each[0] != item[0] or each.section != item.section}
    views = [network(state) for state in (alone | {item: entry._replace(action="allow")}, before, after)]
    entries = [each for view in views for _, each in view.entries[item.resource, item.section]]
    packets = product(_addresses(each.cidr for each in entries), harms.services(entries))
    fates = ([view.acl_allows(item.resource, item.section, to, *service) for view in views] for to, service in packets)
    return any(matches and not was and now for matches, was, now in fates)


def partial_cut(state, resource, some, every):
    """Whether putting back only `some` items cuts traffic that passes both now and with `every` item put back."""
    views = [network(edited(state, values)) for values in ({}, every, some)]
    for live, base, partial in zip(*(_verdicts(view, views, resource) for view in views), strict=True):
        if live and base and partial not in (live, base):
            return True
    return False


def _verdicts(view, views, resource):
    """What one resource does with a packet from each stretch that any of the views treats alike."""
    if resource.startswith("rtb-"):
        cidrs = [cidr for each in views for cidr, _ in each.routes[resource]]
        return [view.route(resource, address) for address in _addresses(cidrs)]
    found = []
    for direction in harms.DIRECTIONS:
        entries = [entry for each in views for _, entry in each.entries[resource, direction]]
        for address, service in product(_addresses(entry.cidr for entry in entries), harms.services(entries)):
            found.append(view.acl_allows(resource, direction, address, *service))
        rules = [rule for each in views for rule in each.rules[resource, direction]]
        peers = [Host(address) for address in _addresses(r.peer for r in rules if not r.peer.startswith("sg-"))]
        groups = sorted({rule.peer for rule in rules if rule.peer.startswith("sg-")})
        # A group's members may have any address, and be in other groups too.
        peers += [peer._replace(groups=tuple(groups[n:m])) for peer in peers or [Host(0)] for n, m in _runs(groups)]
        for peer, service in product(peers, harms.services(rules)):
            found.append(view.group_allows([resource], direction, peer, *service))
    return found


def _runs(groups):
    return [(first, last) for first in range(len(groups)) for last in range(first + 1, len(groups) + 1)]


def _addresses(cidrs):
    return sorted({edge for cidr in cidrs for edge in (span(cidr)[0], span(cidr)[1] + 1)})
