"""The packet oracle and the harms, against answers worked out from the VPC guide."""

import ast
from pathlib import Path

import pytest

from tests.simulation import harms
from tests.simulation.packets import OR_BY_PROXY, Fate, fates
from tests.simulation.state import (
    ANYWHERE,
    EVERY_PORT,
    Endpoint,
    Entry,
    Instance,
    Item,
    Nat,
    Placement,
    Profile,
    Route,
    Rule,
    edited,
)

CLUSTER, NODEGROUP = "arn:aws:eks:::cluster/demo", "arn:aws:eks:::nodegroup/demo/workers/1"
ALL = ("all", *EVERY_PORT)
API, AWS = "the cluster's API", "AWS's APIs and registries"
DNS, CONTROL = {"DNS over UDP", "DNS over TCP"}, {"the kubelet", "a webhook"}
SERVICE, PODS, ENDPOINT = "the API's Service", "pods' HTTPS", "a VPC endpoint"
NO_API_RULE = {("sg-plane", "ingress/api"): None}
PUBLIC_ONLY = {(CLUSTER, "settings/endpoint_private_access"): False}
NO_NAT = {("nat-1", "fact/nat"): None, ("rtb-private", "routes/0.0.0.0/0"): Route("nat-1", blackhole=True)}
TO_GATEWAY = {("rtb-private", "routes/0.0.0.0/0"): Route("tgw-1")}

HEALTHY = {
    **{(subnet, "fact/cidr"): f"10.0.{n}.0/24" for n, subnet in enumerate(("subnet-p", "subnet-a", "subnet-b"))},
    **{(holder, f"subnets/subnet-{x}"): "" for holder in ("acl-private", "rtb-private") for x in "ab"},
    **{(holder, "subnets/subnet-p"): "" for holder in ("acl-public", "rtb-public")},
    **{
        (f"acl-{t}", f"{d}/100"): Entry("allow", *ALL, ANYWHERE)
        for t in ("private", "public")
        for d in harms.DIRECTIONS
    },
    **{(f"rtb-{name}", "routes/10.0.0.0/16"): Route("local") for name in ("private", "public", "main")},
    **{(group, "egress/all"): Rule(*ALL, ANYWHERE) for group in ("sg-nodes", "sg-plane")},
    ("rtb-main", "fact/main"): "",
    ("rtb-private", "routes/0.0.0.0/0"): Route("nat-1"),
    ("rtb-public", "routes/0.0.0.0/0"): Route("igw-1"),
    ("nat-1", "fact/nat"): Nat("subnet-p", "54.0.0.1"),
    ("sg-nodes", "ingress/nodes"): Rule(*ALL, "sg-nodes"),
    ("sg-nodes", "ingress/plane"): Rule("tcp", 443, 10250, "sg-plane"),
    ("sg-plane", "ingress/api"): Rule("tcp", 443, 443, "sg-nodes"),
    ("sg-bastion", "ingress/ssh"): Rule("tcp", 22, 22, ANYWHERE),
    ("i-bastion", "fact/instance"): Instance("subnet-p", ("sg-bastion",), "54.0.0.2"),
    (CLUSTER, "fact/control_plane"): Placement(("subnet-a", "subnet-b"), ("sg-cluster", "sg-plane")),
    (CLUSTER, "settings/endpoint_private_access"): True,
    (CLUSTER, "settings/endpoint_public_access"): True,
    (CLUSTER, "settings/public_access_cidrs"): ("203.0.113.0/24",),
    (NODEGROUP, "fact/launches"): Placement(("subnet-a", "subnet-b"), ("sg-nodes",)),
    (NODEGROUP, "fact/nodes"): 3,
    (NODEGROUP, "settings/max_size"): 6,
}


def cluster(changes):
    return edited({}, {Item(*item): value for item, value in (HEALTHY | changes).items()})


def entry(acl, name, action, protocol, low, high, cidr=ANYWHERE):
    return {(f"acl-{acl}", name): Entry(action, protocol, low, high, cidr)}


def s3_endpoint(table):
    return {("vpce-s3", "fact/endpoint"): Endpoint("s3", tables=(table,), cidrs=("52.216.0.0/15",))}


NO_WAY_OUT = {("rtb-private", "routes/0.0.0.0/0"): None}
PRIVATE = NO_WAY_OUT | s3_endpoint("rtb-private") | {("sg-vpce", "ingress/x"): Rule("tcp", 443, 443, "10.0.0.0/16")}
PRIVATE |= {
    (f"vpce-{name}", "fact/endpoint"): Endpoint(name, ("subnet-a",), ("sg-vpce",), private_dns=True)
    for name in ("ec2", "ecr.api", "ecr.dkr")
}
AUTO_MODE = {
    (NODEGROUP, "fact/launches"): None,
    **{(f"i-{x}", "fact/instance"): Instance(f"subnet-{x}", ("sg-nodes",), node=True, auto_mode=True) for x in "ab"},
}
FARGATE = {("profile", "fact/fargate"): Profile(("subnet-a",), ("default",)), (CLUSTER, "fact/own_group"): "sg-cluster"}
POD_INTERFACE = {
    ("i-1", "fact/instance"): Instance("subnet-a", ("sg-nodes",), node=True, pods=(("subnet-b", ("sg-pods",)),))
}
IPV6 = {(CLUSTER, "fact/ipv6"): True, **{(f"subnet-{x}", "fact/cidr6"): f"2600:0:0:{x}::/64" for x in "ab"}}


def test_a_proxy_may_lie_behind_a_transit_gateway_until_the_route_or_the_rule_goes():
    def by_proxy(changes):
        flows = fates(cluster(NO_WAY_OUT | changes)).items()
        return {fate for flow, packets in flows if flow.path.endswith(OR_BY_PROXY) for fate in packets}

    routed = {("rtb-private", "routes/10.0.0.0/8"): Route("tgw-1")}
    assert Fate.GATEWAY in by_proxy(routed)
    assert by_proxy({}) == by_proxy(routed | {("sg-nodes", "egress/all"): None}) == {Fate.DROPPED}


def troubled(state):
    flows = (flow for flow, packets in fates(state).items() if set(packets) != {Fate.DELIVERED})
    names = (flow.destination if flow.path == "HTTPS" else flow.path for flow in flows)
    return {name for name in names if not name.endswith(OR_BY_PROXY)}


@pytest.mark.parametrize(
    ("why", "changes", "paths"),
    [
        ("a healthy cluster delivers everything", {}, set()),
        ("a group must admit the request", NO_API_RULE, {API, SERVICE}),
        (
            "any of an interface's groups will do",
            NO_API_RULE | {("sg-cluster", "ingress/x"): Rule(*ALL, "10.0.0.0/16")},
            set(),
        ),
        ("groups are stateful, so the API needs no egress", {("sg-plane", "egress/all"): None}, CONTROL),
        (
            "nodes need egress for all that they begin",
            {("sg-nodes", "egress/all"): None},
            {*DNS, API, SERVICE, AWS, PODS},
        ),
        (
            "a TCP-only ACL drops DNS between subnets",
            entry("private", "ingress/100", "allow", "tcp", *EVERY_PORT),
            {"DNS over UDP"},
        ),
        ("a deny after the allow is never reached", entry("private", "egress/200", "deny", *ALL), set()),
        (
            "ACLs are stateless, so replies need entries",
            entry("private", "ingress/90", "deny", "udp", 32768, 65535),
            {"DNS over UDP"},
        ),
        (
            "a NAT gateway's replies come to low ports too",
            entry("public", "ingress/90", "deny", "tcp", 1024, 2048),
            {AWS, PODS},
        ),
        ("a node's do not, but a pod's do", entry("private", "ingress/90", "deny", "tcp", 1024, 2048), {PODS}),
        (
            "the NAT gateway's subnet sees the node's address",
            entry("public", "ingress/90", "deny", *ALL, "10.0.1.0/24"),
            {AWS, PODS},
        ),
        (
            "a deny of one public address stops nothing needed",
            entry("private", "egress/90", "deny", *ALL, "45.33.32.156/32"),
            set(),
        ),
        ("a lost NAT gateway leaves no way out", NO_NAT, {AWS, PODS}),
        (
            "a blackhole wins if its prefix is longer",
            {("rtb-private", "routes/0.0.0.0/1"): Route("nat-2", True)},
            {AWS, PODS},
        ),
        ("a NAT gateway needs an internet gateway", {("rtb-public", "routes/0.0.0.0/0"): None}, {AWS, PODS}),
        (
            "an internet gateway needs a public address",
            {("rtb-private", "routes/0.0.0.0/0"): Route("igw-1")},
            {AWS, PODS},
        ),
        ("a subnet with no table has the main one", {("rtb-private", "subnets/subnet-a"): None}, {AWS, PODS}),
        ("the public endpoint admits only its CIDRs", PUBLIC_ONLY, {API}),
        (
            "it sees the NAT gateway's address, and no group of the control plane's, which pods still need",
            PUBLIC_ONLY | NO_API_RULE | {(CLUSTER, "settings/public_access_cidrs"): ("54.0.0.1/32",)},
            {SERVICE},
        ),
        (
            "a running node counts wherever it is",
            {("i-1", "fact/instance"): Instance("subnet-p", ("sg-nodes",), node=True)},
            {AWS, PODS},
        ),
        ("endpoints need no way out", PRIVATE, set()),
        ("an endpoint's group must admit the nodes", PRIVATE | {("sg-vpce", "ingress/x"): None}, {ENDPOINT}),
        ("a gateway endpoint serves its own tables", PRIVATE | s3_endpoint("rtb-public"), {"S3", PODS}),
        ("private DNS needs the VPC's hostnames", PRIVATE | {("vpc-1", "fact/dns_hostnames"): False}, {API, AWS, PODS}),
        ("no name resolves without the VPC's resolver", {("vpc-1", "fact/dns_support"): False}, {API, AWS, PODS}),
        ("an Auto Mode node answers DNS itself", AUTO_MODE | {("sg-nodes", "ingress/nodes"): None}, set()),
        ("Fargate's pods have the cluster's group", FARGATE, {*DNS, *CONTROL, API, SERVICE, AWS}),
        ("a pod's own interface has its own groups", POD_INTERFACE, {*DNS, "a webhook", SERVICE}),
        ("IPv6 needs entries and rules of its own", IPV6, {*DNS, *CONTROL, API, SERVICE}),
    ],
)
def test_which_paths_lose_packets(why, changes, paths):
    assert troubled(cluster(changes)) == paths, why


def test_an_acl_does_not_apply_within_a_subnet():
    found = fates(cluster({("acl-private", "ingress/100"): None}))

    delivered = {flow for flow, packets in found.items() if set(packets) == {Fate.DELIVERED}}
    assert delivered == {flow for flow in found if getattr(flow.destination, "subnet", "") == flow.source.subnet}
    assert len(delivered) == 10


HALVES = NO_NAT | {("nat-2", "fact/nat"): Nat("subnet-p", "54.0.0.3")}
HALVES |= {("rtb-private", f"routes/{half}.0.0.0/1"): Route("nat-2") for half in (0, 128)}
TAINT = {(NODEGROUP, "taints/drain:NO_EXECUTE"): ""}
IDLE = {(NODEGROUP, "fact/nodes"): 0}


@pytest.mark.parametrize(
    ("why", "before", "after", "harm"),
    [
        (
            "half of the internet is enough",
            HALVES,
            HALVES | {("rtb-private", "routes/0.0.0.0/1"): None},
            "dropped (6 of 12",
        ),
        ("nobody can see past a transit gateway", {}, TO_GATEWAY, "sent into a transit gateway"),
        ("what was dropped cannot be lost", NO_NAT, NO_NAT | TO_GATEWAY, None),
        ("a node is removed", {}, {(NODEGROUP, "fact/nodes"): 2}, "from 3 nodes to 2"),
        ("a taint evicts", {}, TAINT, "evicts pods"),
        ("but not from an empty nodegroup", IDLE, IDLE | TAINT, None),
    ],
)
def test_outages(why, before, after, harm):
    found = harms.outages(cluster(before), cluster(after))

    assert harm in found[0] if harm else found == [], why


def web(port):
    return {("sg-alb", "ingress/web"): Rule("tcp", port, port, ANYWHERE)}


@pytest.mark.parametrize(
    ("why", "before", "after", "loss"),
    [
        ("a group opens a port", {}, web(8080), "sg-alb opens tcp 8080"),
        ("HTTPS is meant to be public", {}, web(443), None),
        (
            "an ACL had kept the internet from the bastion",
            entry("public", "ingress/90", "deny", "tcp", 22, 22),
            {},
            "reachable",
        ),
        (
            "a deny of one address goes",
            entry("private", "egress/90", "deny", *ALL, "45.33.32.156/32"),
            {},
            "loses its egress",
        ),
        (
            "a deny of private addresses is no protection",
            entry("private", "egress/90", "deny", *ALL, "10.9.0.0/16"),
            {},
            None,
        ),
        (
            "a renumbered deny is still there",
            entry("private", "egress/90", "deny", *ALL),
            entry("private", "egress/80", "deny", *ALL),
            None,
        ),
        ("a log type goes", {(CLUSTER, "logging/audit"): ""}, {}, "switched off"),
        ("a maximum is headroom", {(NODEGROUP, "settings/max_size"): 9}, {}, "lowered from 9 to 6"),
        ("the endpoint is made public", {(CLUSTER, "settings/endpoint_public_access"): False}, {}, "switched on"),
    ],
)
def test_lost_protections(why, before, after, loss):
    found = harms.losses(cluster(before), cluster(after))

    assert loss in found[0] if loss else found == [], why


def test_only_the_wiring_imports_the_engine():
    def imports(path):
        nodes = ast.walk(ast.parse(path.read_text()))
        return [node.module for node in nodes if isinstance(node, ast.ImportFrom)]

    files = (path for path in Path(__file__).parent.glob("*.py") if not path.name.startswith("test_"))
    assert [path.name for path in files if any(m.startswith("undrift.") for m in imports(path))] == ["workers.py"]
