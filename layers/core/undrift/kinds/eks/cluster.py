"""EKS clusters: endpoint access, hybrid networks, logging and the like, always changed in place."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from ipaddress import IPv4Network, ip_network
from itertools import combinations
from typing import ClassVar, NamedTuple

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import Fields, LoggedRequest
from undrift.kinds.base import (
    Call,
    Footprint,
    Hazard,
    Item,
    Reading,
    Section,
    Shape,
    born,
    called,
    deletion,
    on_removal,
    swaps,
    switched_off,
)
from undrift.kinds.ec2.base import Group, SubnetId
from undrift.kinds.ec2.rules import INTERNET
from undrift.kinds.eks.base import EksKind, cluster_called, clusters_of, eks_arn, eks_tags
from undrift.kinds.settings import SETTING_PHRASES, Setting
from undrift.kinds.tags import added_map, initial_tags
from undrift.kinds.values import one_of, switch
from undrift.model.event import UNSHOWN, Effect
from undrift.model.finding import FindingKind
from undrift.model.incident import Change
from undrift.model.packets import canonical_cidr, overlap
from undrift.model.plan import Plan, Step
from undrift.model.resource import Items, Live, Refused, changed, section_of, within

PUBLIC, PRIVATE = "settings/endpoint_public_access", "settings/endpoint_private_access"
PUBLIC_CIDRS = "settings/public_access_cidrs"
NODES, PODS = "settings/remote_node_cidrs", "settings/remote_pod_cidrs"
PROTECTION, UPGRADES = "settings/deletion_protection", "settings/upgrade_policy"
AUTHENTICATION = "settings/authentication_mode"

UNSET = {NODES: "", PODS: "", PUBLIC_CIDRS: "", PROTECTION: "false"}
REMOTE = {NODES: "remoteNodeNetworks", PODS: "remotePodNetworks"}
PLACEMENT = {"groups": "securityGroupIds", "subnets": "subnetIds"}  # Of the control plane's interfaces.
LOG_TYPES = ("api", "audit", "authenticator", "controllerManager", "scheduler")
HYBRID_RANGES = [IPv4Network(c) for c in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10")]


def _cidrs(text: str) -> str:
    return " ".join(sorted({canonical_cidr(cidr) for cidr in text.replace(",", " ").split()}))


class ClusterSetting(Setting, frozen=True):
    readers: ClassVar = {
        "endpoint_public_access": switch,
        "endpoint_private_access": switch,
        "public_access_cidrs": _cidrs,
        "remote_node_cidrs": _cidrs,
        "remote_pod_cidrs": _cidrs,
        "deletion_protection": switch,
        "upgrade_policy": one_of("STANDARD", "EXTENDED"),
        "authentication_mode": one_of("CONFIG_MAP", "API_AND_CONFIG_MAP", "API"),
    }
    immutable: ClassVar = (
        *("name", "role_arn", "vpc", "vpc_id", "ip_family", "service_ipv4_cidr", "outpost_config"),
        *("node_role_arn", "bootstrap_self_managed_addons", "bootstrap_cluster_creator_admin_permissions"),
    )


class Log(Item, frozen=True):
    type: str

    def text(self) -> tuple[str, str]:
        return one_of(*LOG_TYPES)(self.type), ""


def _given(config: Fields) -> dict[str, str | None]:
    """The items in a described cluster, or in an update request: both have the same fields."""
    vpc, remote = config["resourcesVpcConfig"], config["remoteNetworkConfig"]
    scalars = {
        PUBLIC: vpc["endpointPublicAccess"],
        PRIVATE: vpc["endpointPrivateAccess"],
        PROTECTION: config["deletionProtection"],
        UPGRADES: config["upgradePolicy"]["supportType"],
        AUTHENTICATION: config["accessConfig"]["authenticationMode"],
    }
    items: dict[str, str | None] = {ref: field.text for ref, field in scalars.items() if field.text}
    if vpc["publicAccessCidrs"]:
        items[PUBLIC_CIDRS] = _cidrs(" ".join(cidr.text for cidr in vpc["publicAccessCidrs"].each()))
    items |= {f"{section}/{member.text}": "" for section, name in PLACEMENT.items() for member in vpc[name].each()}
    for ref, name in REMOTE.items():
        # An omitted list stays as it is, and an empty one is cleared.
        if remote[name].data is not None:
            items[ref] = _cidrs(" ".join(c.text for network in remote[name].each() for c in network["cidrs"].each()))
    for setup in config["logging"]["clusterLogging"].each():
        on = setup["enabled"].text == "true"
        items |= {f"logging/{log.text}": "" if on else None for log in setup["types"].each()}
    return items


class KubernetesNetwork(NamedTuple):
    ipv6: bool
    service_cidr: str


def _present(found: Json, section: str) -> Items:
    given = _given(Fields(found)).items()
    return {ref: value for ref, value in given if section_of(ref) == section and value is not None}


def _parse_settings(found: Json) -> Reading:
    config = found.get("kubernetesNetworkConfig", {})
    network = KubernetesNetwork(config.get("ipFamily") == "ipv6", config.get("serviceIpv4Cidr", ""))
    return Reading(UNSET | _present(found, "settings"), details=(network,))


def _created(request: LoggedRequest) -> Iterator[Effect]:
    # The reply describes the cluster, with the defaults that the request left out.
    reply = request.response["cluster"]
    settings = {**(UNSET if reply else {}), **_given(request.params), **_given(reply)}
    yield born(
        cluster_called(request),
        settings | initial_tags(added_map(request.params["tags"])),
        "logging",
        "tags",
        *PLACEMENT,
    )


def _updated(request: LoggedRequest) -> Iterator[Effect]:
    update = request.response["update"]["id"].text
    try:
        wrote = _given(request.params)
    except ValueError:
        yield Effect(cluster_called(request), vague=True, update=update)
        return
    if PUBLIC in wrote:  # Switching the endpoint may reset its CIDRs, and the two are repaired together.
        wrote.setdefault(PUBLIC_CIDRS, UNSHOWN)
    vpc = request.params["resourcesVpcConfig"]
    replaced = tuple(section for section, name in PLACEMENT.items() if vpc[name].data is not None and _places(vpc))
    yield Effect(cluster_called(request), wrote, cleared=replaced, update=update)


def _places(vpc: Fields) -> bool:
    """Some clients send both lists empty with an update of the endpoint, which leaves them as they are."""
    endpoint = any(vpc[name] for name in ("endpointPublicAccess", "endpointPrivateAccess", "publicAccessCidrs"))
    return not endpoint or any(vpc[name] for name in PLACEMENT.values())


def _endpoint(target: Items) -> Json:
    # Never the described block: its subnets and groups would be a second update type.
    config: Json = {
        "endpointPublicAccess": target[PUBLIC] == "true",
        "endpointPrivateAccess": target[PRIVATE] == "true",
    }
    if target[PUBLIC] == "true":
        config["publicAccessCidrs"] = target[PUBLIC_CIDRS].split()
    return {"resourcesVpcConfig": config}


def _placement(target: Items) -> Json:
    return {"resourcesVpcConfig": {name: sorted(within(target, section)) for section, name in PLACEMENT.items()}}


def _remote(target: Items) -> Json:
    lists = {name: [{"cidrs": target[ref].split()}] if target[ref] else [] for ref, name in REMOTE.items()}
    return {"remoteNetworkConfig": lists}


def _logging(target: Items) -> Json:
    setups = [
        {"types": [t for t in LOG_TYPES if (f"logging/{t}" in target) == on], "enabled": on} for on in (True, False)
    ]
    return {"logging": {"clusterLogging": [setup for setup in setups if setup["types"]]}}


# EKS takes one update type a call. The most urgent goes first, as each takes minutes.
UPDATE_TYPES: dict[tuple[str, ...], Callable[[Items], Json]] = {
    (PUBLIC, PRIVATE, PUBLIC_CIDRS): _endpoint,
    (NODES, PODS): _remote,
    tuple(f"logging/{log}" for log in LOG_TYPES): _logging,
    (PROTECTION,): lambda target: {"deletionProtection": target[PROTECTION] == "true"},
    (UPGRADES,): lambda target: {"upgradePolicy": {"supportType": target[UPGRADES]}},
}


def _check_hybrid(aws: Aws, live: Live, merged: Items) -> None:
    cidrs, network = {ref: merged[ref].split() for ref in REMOTE}, live.detail(KubernetesNetwork)
    if not any(cidrs.values()) or all(merged[ref] == live.items[ref] for ref in REMOTE):
        return
    if network.ipv6 or merged.get(AUTHENTICATION) == "CONFIG_MAP":
        raise Refused("hybrid nodes need an IPv4 cluster with API authentication", ref=NODES)
    if not cidrs[NODES]:
        raise Refused("remote pod networks need a remote node network", ref=PODS)
    taken = dict.fromkeys(filter(None, [network.service_cidr]), "the cluster's service range")
    for vpc in aws.describe("DescribeVpcs", "Vpcs", "vpc-id", filter(None, [live.vpc])):
        blocks = (b for b in vpc["CidrBlockAssociationSet"] if b["CidrBlockState"]["State"].startswith("associat"))
        taken |= {block["CidrBlock"]: "the VPC" for block in blocks}
    for ref, listed in cidrs.items():
        if len(listed) > 15:
            raise Refused(f"{len(listed)} CIDRs, but EKS takes at most 15", ref=ref)
        for cidr in listed:
            remote = ip_network(cidr)
            if not isinstance(remote, IPv4Network) or not any(map(remote.subnet_of, HYBRID_RANGES)):
                raise Refused(f"{cidr} is not a private IPv4 range (RFC 1918 or 100.64.0.0/10)", ref=ref)
            if clash := next((other for other in taken if overlap(cidr, other)), None):
                raise Refused(f"{cidr} overlaps {clash}, which is {taken[clash]}", ref=ref)
    for one, other in combinations(cidrs[NODES] + cidrs[PODS], 2):
        if overlap(one, other):
            raise Refused(f"remote networks {one} and {other} overlap", ref=PODS if other in cidrs[PODS] else NODES)


def _validate(aws: Aws, live: Live, items: Items) -> None:
    merged = live.items | items
    if merged.get(PUBLIC) == merged.get(PRIVATE) == "false":
        raise Refused("the public and the private endpoint cannot both be off", ref=PUBLIC)
    if merged.get(PUBLIC) == "true" and not 1 <= len(merged[PUBLIC_CIDRS].split()) <= 40:
        raise Refused("a public endpoint takes 1 to 40 CIDRs", ref=PUBLIC_CIDRS)
    _check_hybrid(aws, live, merged)


def _inactive(baseline: Items, live: Items) -> Collection[str]:
    # EKS keeps listing the old CIDRs after public access is switched off.
    return (PUBLIC_CIDRS,) if baseline.get(PUBLIC, live.get(PUBLIC)) == "false" else ()


def _obstacle(ref: str, found: str | None, want: str | None) -> str:
    return "EKS changes the authentication mode in one direction only" if ref == AUTHENTICATION else ""


MIN_FREE_ADDRESSES = 6  # EKS asks this of each of a cluster's subnets.


class Missing(NamedTuple):
    """The groups and subnets that the control plane is to have, and that no longer exist."""

    ids: frozenset[str] = frozenset()
    full: frozenset[str] = frozenset()  # The subnets that exist, with too few free addresses for an upgrade.


def _prepare_placement(aws: Aws, live: Live, target: Items) -> Live:
    if not any(section_of(ref) in PLACEMENT for ref in changed(live.items, target)):
        return live
    groups, subnets = (within(target, section).keys() for section in PLACEMENT)
    found = {g["GroupId"] for g in aws.describe("DescribeSecurityGroups", "SecurityGroups", "group-id", groups)}
    free = {
        s["SubnetId"]: s["AvailableIpAddressCount"]
        for s in aws.describe("DescribeSubnets", "Subnets", "subnet-id", subnets)
    }
    full = frozenset(subnet for subnet, count in free.items() if count < MIN_FREE_ADDRESSES)
    return Reading({}, details=(Missing(frozenset({*groups, *subnets} - found - free.keys()), full),)).added_to(live)


def _unplaceable(live: Live, target: Items) -> str:
    """The call replaces both lists, so it is made whole or not at all."""
    if gone := live.detail(Missing).ids:
        return f"{min(gone)} no longer exists"
    moves = within(live.items, "subnets").keys() != within(target, "subnets").keys()
    if moves and (full := live.detail(Missing).full):
        return f"{min(full)} has fewer than {MIN_FREE_ADDRESSES} free addresses, which the control plane needs"
    return "the control plane needs two subnets" if len(within(target, "subnets")) < 2 else ""


def _plan(live: Live, target: Items) -> Plan:
    """One chain for every section that it writes: EKS runs one update at a time."""
    differing = set(changed(live.items, target))
    unfixable = {ref: why for ref in differing if (why := _obstacle(ref, None, None))}
    if target.get(PUBLIC) == "false" and PUBLIC_CIDRS in differing and PUBLIC not in differing:
        unfixable[PUBLIC_CIDRS] = "EKS takes no public CIDRs while public access is off"
    reopens = PUBLIC in differing and target[PUBLIC] == live.baseline.get(PUBLIC) == "true"
    if reopens and live.baseline.get(PUBLIC_CIDRS, target[PUBLIC_CIDRS]) != target[PUBLIC_CIDRS]:
        unfixable[PUBLIC] = "the endpoint would reopen to other CIDRs than the baseline's"
    moved = tuple(sorted(ref for ref in differing if section_of(ref) in PLACEMENT))
    if moved and (why := _unplaceable(live, target)):
        unfixable |= dict.fromkeys(moved, why)
    urgent, *others = UPDATE_TYPES.items()
    steps = [
        Step("eks", UPDATE.name, KIND.names(live.resource) | params(target), refs, starts_update=True)
        for covered, params in (urgent, (moved, _placement), *others)
        if (refs := tuple(ref for ref in covered if ref in differing and ref not in unfixable))
    ]
    return Plan([steps] if steps else [], unfixable)


def _opens_endpoint(change: Change, live: Live, target: Items) -> bool:
    added = set((change.after or "").split()) - set((change.before or "").split())
    return change.ref == PUBLIC_CIDRS and not added.isdisjoint(INTERNET)


DELETABLE = switched_off("deletable", "Deletion protection", PROTECTION)
HAZARDS = (
    Hazard(
        "public-endpoint",
        FindingKind.EXPOSURE,
        "The cluster's API endpoint {was} made public.",
        lambda change, *_: change.ref == PUBLIC and change.after == "true",
    ),
    Hazard(
        "open-endpoint",
        FindingKind.EXPOSURE,
        "The cluster's API endpoint {was} opened to the whole internet.",
        _opens_endpoint,
    ),
    DELETABLE,
)
NOT_LOGGED = Hazard(
    "not-logged", FindingKind.RISK, "The {key} log {was} turned off.", lambda change, *_: change.after is None
)
UPDATE = Call("eks", "UpdateClusterConfig", _updated)
SETTINGS = Section(
    "settings",
    ClusterSetting,
    Shape.MAP,
    SETTING_PHRASES,
    terraform=("aws_eks_cluster",),
    calls=(UPDATE,),
    parse=_parse_settings,
    plan=_plan,
    reads=("ec2:DescribeVpcs",),
    writes=("eks:UpdateClusterConfig",),
    listed_only=True,
    validate=_validate,
    inactive=_inactive,
    obstacle=_obstacle,
    hazards=HAZARDS,
    consequences=(DELETABLE,),
    thing=lambda ref: PUBLIC if ref in (PRIVATE, PUBLIC_CIDRS) else ref,
)
LOGGING = Section(
    "logging",
    Log,
    Shape.LIST,
    called("log type"),
    terraform=("aws_eks_cluster",),
    calls=(UPDATE,),
    parse=lambda found: Reading(_present(found, "logging")),
    plan=_plan,
    writes=("eks:UpdateClusterConfig",),
    hazards=(NOT_LOGGED,),
    consequences=(NOT_LOGGED,),
)


def _placed(section: str, item: type[Item], noun: str) -> Section:
    words = f"The control plane {{was}} taken out of {noun} {{key}}, by which it may reach nodes."
    return Section(
        section,
        item,
        Shape.LIST,
        called(noun),
        terraform=("aws_eks_cluster",),
        calls=(UPDATE,),
        parse=lambda found: Reading(_present(found, section)),
        plan=_plan,
        edition=2,
        reads=("ec2:DescribeSecurityGroups", "ec2:DescribeSubnets"),
        writes=("eks:UpdateClusterConfig",),
        consequences=(on_removal("control-plane-moved", FindingKind.RISK, words),),
        thing=section_of,
        cuts=swaps(section),
    )


class EksCluster(EksKind):
    name, noun = "EKS cluster", "Cluster"
    pattern, arn, label = eks_arn(r"cluster/[\w-]+"), "eks:cluster/", "{path[1]}"
    link = "eks/home?region={region}#/clusters/{path[1]}"
    creations = (Call("eks", "CreateCluster", _created),)
    deletions = (deletion("eks", "DeleteCluster", cluster_called),)
    reads = ("eks:DescribeCluster", "eks:DescribeUpdate", "eks:ListClusters")
    batch = 5  # Each takes a call or two for every access entry, add-on and pod identity.
    is_cluster = reusable = True

    @cached_property
    def sections(self) -> tuple[Section, ...]:  # type: ignore[override]
        # A repair of another kind should not wait for these imports.
        from undrift.kinds.eks import access, addons, pod_identity, versions

        placement = _placed("groups", Group, "security group"), _placed("subnets", SubnetId, "subnet")
        inside = versions.OF_CLUSTER, access.ENTRIES, access.POLICIES, addons.ADDONS, pod_identity.POD_IDENTITY
        return SETTINGS, LOGGING, *placement, *inside, eks_tags("aws_eks_cluster")

    def prepare(self, aws: Aws, live: Live, target: Items) -> Live:
        return _prepare_placement(aws, super().prepare(aws, live, target), target)

    def names(self, arn: str) -> dict[str, str]:
        return {"name": arn.partition("/")[2]}

    def identify(self, described: Json) -> Live:
        vpc, status = described.get("resourcesVpcConfig", {}).get("vpcId", ""), described["status"]
        busy = status in ("CREATING", "PENDING", "UPDATING")
        return Live(
            described["arn"], {}, vpc, busy=busy, deleting=status == "DELETING", born=described["createdAt"].timestamp()
        )

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        return [live.resource for live in map(self.identify, clusters_of(aws)) if vpc in (None, live.vpc)]

    def members(self, aws: Aws, cluster: Footprint) -> Iterable[str]:
        return [cluster.described["arn"]]


KIND = EksCluster()
