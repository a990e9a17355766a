"""Plans against a simulated ACL and group, judged packet by packet without the traffic model."""

from ipaddress import ip_address, ip_network
from itertools import product

from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from undrift.kinds.ec2.acl import KIND as ACL
from undrift.kinds.ec2.group import KIND as GROUP
from undrift.kinds.ec2.route_table import KIND as TABLE
from undrift.model.resource import Live, changed

CIDRS = ["0.0.0.0/0", "10.0.0.0/8", "10.1.0.0/16", "10.2.0.0/16", "::/0", "2001:db8::/32"]
SERVICES = ["all", "tcp:0-65535", "tcp:443", "tcp:400-500", "udp:53", "icmp", "icmp:3:4", "50"]
ADDRESSES = [ip_address(a) for a in ("8.8.8.8", "10.0.0.1", "10.1.0.1", "10.2.0.1", "2001:db8::1", "2600::1")]
KNOCKS = [("tcp", 22), ("tcp", 443), ("tcp", 450), ("udp", 53), ("udp", 1), ("icmp", "3:4"), ("icmp", "8:0"), ("50", 0)]
PACKETS = list(product(("ingress", "egress"), ADDRESSES, KNOCKS))
NAMES = {"-1": "all", "6": "tcp", "17": "udp", "1": "icmp"}


def matches(service, cidr, address, knock):
    name, _, detail = service.partition(":")
    if address not in ip_network(cidr) or name not in ("all", knock[0]):
        return False
    if name in ("tcp", "udp"):
        low, _, high = detail.partition("-")
        return int(low) <= knock[1] <= int(high or low)
    return not detail or detail == knock[1]


def acl_allows(items):
    ordered = sorted((int(ref.split("/")[1]), ref.split("/")[0], *value.split()) for ref, value in items.items())
    return {
        (direction, address, knock)
        for direction, address, knock in PACKETS
        if next((a for _, d, a, s, c in ordered if d == direction and matches(s, c, address, knock)), "") == "allow"
    }


def group_allows(items):
    rules = [(ref.partition("/")[0], *ref.partition("/")[2].split()) for ref in items]
    return {p for p in PACKETS if any(d == p[0] and matches(s, c, p[1], p[2]) for d, s, c in rules)}


def service_text(protocol, low, high):
    name = NAMES.get(protocol, protocol)
    if name in ("tcp", "udp"):
        return f"{name}:{low}" if low == high else f"{name}:{low}-{high}"
    return f"{name}:{low}:{high}" if name == "icmp" and low != -1 else name


def acl_after(items, step):
    params = step.params
    ref = f"{'egress' if params['Egress'] else 'ingress'}/{params['RuleNumber']}"
    assert 1 <= params["RuleNumber"] <= 32766
    assert (ref in items) == (step.operation != "CreateNetworkAclEntry")
    if step.operation == "DeleteNetworkAclEntry":
        return {other: value for other, value in items.items() if other != ref}
    numbers = params.get("PortRange") or params.get("IcmpTypeCode") or {"low": None, "high": None}
    service = service_text(params["Protocol"], *numbers.values())
    return items | {ref: f"{params['RuleAction']} {service} {params.get('CidrBlock') or params['Ipv6CidrBlock']}"}


def group_after(items, step):
    direction = "egress" if step.operation.endswith("Egress") else "ingress"
    if step.operation.startswith("Revoke"):
        return {ref: value for ref, value in items.items() if f"id:{ref}" not in step.params["SecurityGroupRuleIds"]}
    items = dict(items)
    for permission in step.params["IpPermissions"]:
        (peer,) = permission.get("IpRanges") or permission["Ipv6Ranges"]
        service = service_text(permission["IpProtocol"], permission.get("FromPort"), permission.get("ToPort"))
        ref = f"{direction}/{service} {peer.get('CidrIp') or peer['CidrIpv6']}"
        assert (ref in items) == step.operation.startswith("Update")
        items[ref] = peer.get("Description", "")
    return items


def acls(numbers):
    refs = st.builds("{}/{}".format, st.sampled_from(["ingress", "ingress", "egress"]), st.sampled_from(numbers))
    parts = (st.sampled_from(choices) for choices in (["allow", "deny"], SERVICES, CIDRS))
    return st.dictionaries(refs, st.builds("{} {} {}".format, *parts), max_size=7)


GROUPS = st.dictionaries(
    st.builds("{}/{} {}".format, *map(st.sampled_from, (["ingress", "egress"], SERVICES, CIDRS))),
    st.sampled_from(["", "one", "two"]),
    max_size=7,
)
SPACED, PACKED = acls([1, 100, 200, 300, 400, 32766]), acls([1, 2, 3, 4, 5])


def walk(kind, after, allows, live, target, full=False):
    """Checks the promises on the way, and returns every state."""

    def plan(items):
        return kind.plan(Live("x", items, ids={ref: f"id:{ref}" for ref in items}, full=full), target)

    first, states = plan(live), [live]
    assume(not first.unfixable)
    both = allows(live) & allows(target)
    for step in first.steps:
        assert set(step.refs) <= {*changed(live, target), *first.copies}
        states.append(after(states[-1], step))
        assert both <= allows(states[-1])
    assert states[-1] == target
    assert not plan(states[-1]).steps
    return states


@settings(max_examples=400)
@given(SPACED, SPACED)
@example(
    {"ingress/100": "allow all 10.1.0.0/16", "ingress/200": "deny all 10.1.0.0/16"},
    {"ingress/100": "deny all 10.2.0.0/16", "ingress/200": "allow all 10.1.0.0/16"},
)
def test_an_acl_with_gaps_in_its_numbering_always_has_a_safe_plan(live, target):
    assert not ACL.plan(Live("x", live), target).unfixable
    states = walk(ACL, acl_after, acl_allows, live, target)
    either = acl_allows(live) | acl_allows(target)
    assert all(acl_allows(state) <= either for state in states)


@settings(max_examples=300)
@given(PACKED, PACKED)
def test_an_acl_with_no_gaps_gets_a_safe_plan_or_none(live, target):
    assert walk(ACL, acl_after, acl_allows, live, target)[-1] == target


@settings(max_examples=200)
@given(SPACED, SPACED)
def test_a_full_acl_never_grows(live, target):
    def largest(items):
        places = [(ref.split("/")[0], ":" in value.split()[2]) for ref, value in items.items()]
        return max(map(places.count, places), default=0)

    states = walk(ACL, acl_after, acl_allows, live, target, full=True)
    assert max(map(largest, states)) <= max(largest(live), largest(target))


@settings(max_examples=300)
@given(GROUPS, GROUPS, st.booleans())
def test_a_group_reaches_its_target_safely(live, target, full):
    assert full or not GROUP.plan(Live("x", live, ids=dict.fromkeys(live, "")), target).unfixable
    walk(GROUP, group_after, group_allows, live, target, full)


@settings(max_examples=300)
@given(SPACED, SPACED, st.data())
def test_a_partial_acl_revert_is_flagged_whenever_it_would_cut(live, baseline, data):
    kept = data.draw(st.sets(st.sampled_from(changed(live, baseline) or [""])))
    target = {ref: value for ref, value in baseline.items() if ref not in kept} | {
        r: live[r] for r in kept if r in live
    }
    cut = acl_allows(live) & acl_allows(baseline) - acl_allows(target)
    assert not cut or ACL.cuts(live, target, baseline)


@settings(max_examples=300)
@given(GROUPS, GROUPS, st.data())
def test_a_partial_group_revert_is_flagged_whenever_it_would_cut(live, baseline, data):
    kept = data.draw(st.sets(st.sampled_from(changed(live, baseline) or [""])))
    target = {ref: value for ref, value in baseline.items() if ref not in kept} | {
        r: live[r] for r in kept if r in live
    }
    cut = group_allows(live) & group_allows(baseline) - group_allows(target)
    assert not cut or GROUP.cuts(live, target, baseline)


def test_one_changed_entry_is_one_replace():
    plan = ACL.plan(Live("x", {"ingress/100": "allow tcp:443 0.0.0.0/0"}), {"ingress/100": "allow all 0.0.0.0/0"})
    assert [step.operation for step in plan.steps] == ["ReplaceNetworkAclEntry"]


def test_a_copy_is_made_only_where_traffic_needs_it():
    live = {"ingress/100": "allow all 10.1.0.0/16", "ingress/200": "deny all 10.1.0.0/16"}
    target = {"ingress/100": "deny all 10.2.0.0/16", "ingress/200": "allow all 10.1.0.0/16"}
    assert ACL.plan(Live("x", live), target).copies == {"ingress/99": "allow all 10.1.0.0/16"}


def test_swapping_two_entries_with_no_free_number_is_refused():
    live = {"ingress/1": "allow udp:53 0.0.0.0/0", "ingress/2": "allow tcp:443 0.0.0.0/0"}
    walls = {"ingress/3": "deny all 0.0.0.0/0"}
    plan = ACL.plan(Live("x", live | walls), dict(zip(live, reversed(live.values()), strict=True)) | walls)
    assert (plan.steps, set(plan.unfixable)) == ([], set(live))


def test_narrow_routes_are_written_first_and_deleted_last():
    live = {"routes/10.9.0.0/24": "igw-1", "routes/10.9.0.0/16": "igw-1"}
    target = {"routes/10.0.0.0/8": "nat-1", "routes/10.1.0.0/16": "tgw-1"}
    assert [str(step) for step in TABLE.plan(Live("x", live), target).steps] == [
        "CreateRoute routes/10.1.0.0/16",
        "CreateRoute routes/10.0.0.0/8",
        "DeleteRoute routes/10.9.0.0/16",
        "DeleteRoute routes/10.9.0.0/24",
    ]
