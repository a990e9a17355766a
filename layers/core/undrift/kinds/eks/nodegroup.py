"""EKS managed nodegroups: size bounds, labels and taints. The current size is the autoscaler's."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import ClassVar, NamedTuple, Self

from msgspec.structs import replace

from undrift.aws.clients import Aws, Json, batches
from undrift.aws.fields import Fields, LoggedRequest
from undrift.kinds.autoscaling.scaling_group import scaling_groups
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
    items_of,
)
from undrift.kinds.controllers import is_eks
from undrift.kinds.eks import access, versions
from undrift.kinds.eks.base import EksKind, eks_arn, eks_tags, nodegroup_called, nodegroups_of
from undrift.kinds.eks.cluster import EksCluster
from undrift.kinds.settings import SETTING_PHRASES, Setting
from undrift.kinds.tags import added_map, initial_tags
from undrift.model.event import Effect
from undrift.model.finding import FindingKind
from undrift.model.incident import Change
from undrift.model.packets import whole
from undrift.model.plan import Plan, Step
from undrift.model.resource import Baseline, Items, Live, Refused, changed, key_of, section_of, within

BOUNDS = {"settings/min_size": "minSize", "settings/max_size": "maxSize"}
MIN, MAX = BOUNDS
NO_ZERO = "EKS takes no max_size of 0"
EFFECTS = {effect.replace("_", ""): effect for effect in ("NO_SCHEDULE", "NO_EXECUTE", "PREFER_NO_SCHEDULE")}


class Bound(Setting, frozen=True):
    readers: ClassVar = {
        "min_size": lambda text: str(whole(text, "min_size", 0, 100_000)),
        "max_size": lambda text: str(whole(text, "max_size", 0, 100_000)),  # Its Auto Scaling group can have 0.
    }
    immutable: ClassVar = ("instance_types", "ami_type", "capacity_type", "disk_size", "node_role", "subnets")


class Label(Item, frozen=True):
    key: str
    value: str

    def text(self) -> tuple[str, str]:
        if not (1 <= len(self.key) <= 63 and 1 <= len(self.value) <= 63):
            raise Refused("EKS takes 1 to 63 characters for a label's key, and for its value")
        return self.key, self.value


class Taint(Item, frozen=True):
    key: str
    effect: str
    value: str = ""

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        name, _, effect = key.rpartition(":")
        return cls(name, effect, value)

    def text(self) -> tuple[str, str]:
        # Kubernetes writes NoSchedule, and EKS NO_SCHEDULE.
        effect = EFFECTS.get(self.effect.strip().replace("_", "").upper())
        if effect is None:
            raise Refused(f"effect {self.effect!r} is not one of {', '.join(EFFECTS.values())}")
        if not 1 <= len(self.key) <= 63 or len(self.value) > 63:
            raise Refused("a taint's key has 1 to 63 characters, and its value at most 63")
        return f"{self.key}:{effect}", self.value

    def params(self) -> Json:
        return {"key": self.key, "effect": self.effect} | ({"value": self.value} if self.value else {})


def _taints(listed: Fields) -> Items:
    return items_of("taints", (Taint(t["key"].text, t["effect"].text, t["value"].text) for t in listed.each()))


def _bounds(scaling: Fields) -> Items:
    return {ref: scaling[name].text for ref, name in BOUNDS.items() if scaling[name].text}


class CurrentSize(NamedTuple):
    reported: int  # By EKS, which copies it from the Auto Scaling groups only from time to time.
    nodes: int
    groups: tuple[str, ...]
    bounds: Items  # The nodegroup's own.
    counted: bool = False  # Whether `nodes` is what the groups say.


def _parse_bounds(found: Json) -> Reading:
    size, groups = found["scalingConfig"]["desiredSize"], found.get("resources", {}).get("autoScalingGroups", ())
    bounds = _bounds(Fields(found["scalingConfig"]))
    return Reading(bounds, details=(CurrentSize(size, size, tuple(group["name"] for group in groups), bounds),))


def _fetch_bounds(aws: Aws, lives: Mapping[str, Live]) -> dict[str, Reading]:
    """A bound that was lowered in the Auto Scaling group is the one in force, whatever EKS still reports.

    One that is higher there is not: EKS raises the maximum itself while it replaces nodes. Nor is any while
    EKS is at work on the group.
    """
    names = batches((name for live in lives.values() for name in live.detail(CurrentSize).groups), 50)
    found = {g["AutoScalingGroupName"]: g for part in names for g in scaling_groups(aws, AutoScalingGroupNames=part)}
    readings = {}
    for resource, live in lives.items():
        size = live.detail(CurrentSize)
        groups = [found[name] for name in size.groups if name in found]
        held = _bounds(Fields(groups[0])) if len(groups) == 1 and not live.busy else {}
        lower = {ref: value for ref, value in held.items() if int(value) < int(size.bounds[ref])}
        readings[resource] = Reading(lower, details=(_counted(size, groups),))
    return readings


def _counted(size: CurrentSize, groups: list[Json]) -> CurrentSize:
    nodes = sum(group["DesiredCapacity"] for group in groups) if groups else size.reported
    return size._replace(nodes=nodes, counted=True)


def _prepare(aws: Aws, live: Live, target: Items) -> Live:
    """The autoscaler resizes the groups directly, so they are asked before a write that could set the size."""
    size = live.detail(CurrentSize)
    resizes = int(target[MAX]) < int(live.items[MAX]) or int(target[MIN]) > size.reported
    evicts = any(_evicts(Change(ref, None, target.get(ref))) for ref in changed(live.items, target))
    if size.counted or not size.groups or not (resizes or (evicts and not size.reported)):
        return live
    groups = list(scaling_groups(aws, AutoScalingGroupNames=list(size.groups)))
    return Reading({}, details=(_counted(size, groups),)).added_to(live)


def _evicts(change: Change) -> bool:
    """A new value counts too: a toleration may name the old one."""
    return section_of(change.ref) == "taints" and change.ref.endswith(":NO_EXECUTE") and change.after is not None


def _removes_nodes(change: Change, live: Live, target: Items) -> bool | str:
    """EKS is sent both bounds, so a write of the minimum also shrinks a group that was enlarged past the maximum."""
    nodes = live.detail(CurrentSize).nodes
    through_eks = change.ref in BOUNDS and not _raise_group(live, target, changed(live.items, target))
    return through_eks and int(target[MAX]) < nodes and f"from {nodes} nodes to {target[MAX]}"


def _lowers(change: Change, live: Live, target: Items) -> bool | str:
    return int(change.after or 0) < int(change.before or 0) and f"from {change.before} to {change.after}"


def _parse_labels(found: Json) -> Reading:
    return Reading({f"labels/{key}": value for key, value in (found.get("labels") or {}).items()})


def _parse_taints(found: Json) -> Reading:
    return Reading(_taints(Fields(found.get("taints"))))


def _created(request: LoggedRequest) -> Iterator[Effect]:
    asked, made = request.params, request.response["nodegroup"]
    labels = {f"labels/{key}": value.value for key, value in asked["labels"].pairs()}
    # Only the reply has the bounds that the request left out.
    items = {
        **_bounds(made["scalingConfig"]),
        **labels,
        **_taints(asked["taints"]),
        **initial_tags(added_map(asked["tags"])),
    }
    yield born(made["nodegroupArn"].text, items, "labels", "taints", "tags")


def _updated(request: LoggedRequest) -> Iterator[Effect]:
    labels, taints = request.params["labels"], request.params["taints"]
    wrote: dict[str, str | None] = {f"labels/{key.text}": None for key in labels["removeLabels"].each()}
    wrote |= {f"labels/{key}": value.value for key, value in labels["addOrUpdateLabels"].pairs()}
    wrote |= _bounds(request.params["scalingConfig"])
    vague = False
    try:
        wrote |= dict.fromkeys(_taints(taints["removeTaints"])) | _taints(taints["addOrUpdateTaints"])
    except ValueError:
        vague = True
    update = request.response["update"]["id"].text
    yield Effect(nodegroup_called(request), wrote, vague=vague, update=update, among=request.arn("eks", "nodegroup/"))


def _group_updated(request: LoggedRequest) -> Iterator[Effect]:
    wrote: dict[str, str | None] = {**_bounds(request.params)}
    yield Effect(request.params["autoScalingGroupName"].text, wrote, among=request.arn("eks", "nodegroup/"))


def _raise_group(live: Live, target: Items, refs: list[str]) -> list[Step]:
    """If the nodegroup's own bounds are right, only its group is behind, and EKS has nothing to update."""
    size, bounds = live.detail(CurrentSize), tuple(ref for ref in refs if ref in BOUNDS)
    if not bounds or any(target[ref] != size.bounds[ref] for ref in bounds):
        return []
    params = {"AutoScalingGroupName": size.groups[0]} | {f"M{BOUNDS[ref][1:]}": int(target[ref]) for ref in bounds}
    return [Step("autoscaling", RESIZE.name, params, bounds)]


def _update(live: Live, target: Items, refs: list[str]) -> Json:
    params: Json = {}
    for ref in refs:
        section, key, value = section_of(ref), key_of(ref), target.get(ref)
        if section == "settings":
            low, high = int(target[MIN]), int(target[MAX])
            params["scalingConfig"] = {"minSize": low, "maxSize": high}
            # EKS refuses bounds that exclude the current size. Within them, the size is not sent.
            if not low <= (size := live.detail(CurrentSize)).reported <= high or size.nodes > high:
                params["scalingConfig"]["desiredSize"] = min(max(size.nodes, low), high)
        elif section == "taints":
            taint = Taint.parse(key, live.items[ref] if value is None else value).params()
            verb = "removeTaints" if value is None else "addOrUpdateTaints"
            params.setdefault("taints", {}).setdefault(verb, []).append(taint)
        elif value is None:
            params.setdefault("labels", {}).setdefault("removeLabels", []).append(key)
        else:
            params.setdefault("labels", {}).setdefault("addOrUpdateLabels", {})[key] = value
    return params


def _plan(live: Live, target: Items) -> Plan:
    """Bounds, labels and taints go in one update, as each takes minutes."""
    refs = [ref for ref in changed(live.items, target) if section_of(ref) in ("settings", "labels", "taints")]
    unfixable = {}
    if int(target[MIN]) > int(target[MAX]):
        unfixable = {ref: "the minimum size would be above the maximum" for ref in refs if ref in BOUNDS}
    elif target[MAX] == "0":
        unfixable = {ref: NO_ZERO for ref in refs if ref in BOUNDS}
    # A key whose effect changes is added in one update and removed in the next, never named twice.
    added = {ref.rpartition(":")[0] for ref in refs if section_of(ref) == "taints" and ref in target}
    later = [ref for ref in refs if ref not in target and ref.rpartition(":")[0] in added]
    now = [ref for ref in refs if ref not in later and ref not in unfixable]
    raising = _raise_group(live, target, now)
    now = [ref for ref in now if not (raising and ref in BOUNDS)]
    names = KIND.names(live.resource)
    steps = [
        Step("eks", "UpdateNodegroupConfig", names | _update(live, target, part), tuple(part), starts_update=True)
        for part in (now, later)
        if part
    ]
    return Plan([chain for chain in (raising, steps) if chain], unfixable)


def _validate_bounds(aws: Aws, live: Live, items: Items) -> None:
    merged = live.items | items
    if int(merged[MIN]) > int(merged[MAX]):
        raise Refused(f"min_size {merged[MIN]} is above max_size {merged[MAX]}", ref=MIN)
    if merged[MAX] == "0" != live.items[MAX]:
        raise Refused(NO_ZERO, ref=MAX)


def _validate_taints(aws: Aws, live: Live, items: Items) -> None:
    if len(within(items, "taints")) > 50:
        raise Refused("a nodegroup holds at most 50 taints", ref="taints")


UPDATE = Call("eks", "UpdateNodegroupConfig", _updated)
RESIZE = Call("autoscaling", "UpdateAutoScalingGroup", _group_updated, unless=is_eks)
LOWERED = Hazard("less-headroom", FindingKind.RISK, "The nodegroup's {key} {was} lowered {subject}.", _lowers)
_section = partial(
    Section,
    terraform=("aws_eks_node_group",),
    calls=(UPDATE,),
    plan=_plan,
    writes=("eks:UpdateNodegroupConfig",),
)
SETTINGS = _section(
    "settings",
    Bound,
    Shape.MAP,
    SETTING_PHRASES,
    terraform=("aws_eks_node_group",),
    calls=(UPDATE, RESIZE),
    parse=_parse_bounds,
    fetch=_fetch_bounds,
    resize_writes=("autoscaling:UpdateAutoScalingGroup",),
    listed_only=True,
    prepare=_prepare,
    reads=("autoscaling:DescribeAutoScalingGroups",),
    validate=_validate_bounds,
    hazards=(
        Hazard("removes-nodes", FindingKind.CAPACITY, "The nodegroup {was} cut {subject}.", _removes_nodes),
        LOWERED,
    ),
    consequences=(LOWERED,),
)
LABELS = _section("labels", Label, Shape.MAP, called("label"), parse=_parse_labels)
EVICTS = Hazard(
    "evicts-pods",
    FindingKind.CAPACITY,
    "Pods that do not tolerate {key} {were} evicted.",
    lambda change, live, _: _evicts(change) and live.detail(CurrentSize).nodes > 0,
)
TAINTS = _section(
    "taints",
    Taint,
    Shape.LIST,
    called("taint"),
    parse=_parse_taints,
    validate=_validate_taints,
    hazards=(EVICTS,),
    thing=lambda ref: ref.rpartition(":")[0],
)


class Nodegroup(EksKind):
    name, noun = "nodegroup", "Nodegroup"
    pattern, arn, label = eks_arn(r"nodegroup/[\w-]+/[\w-]+/[\w-]+"), "eks:nodegroup/", "{path[1]}/{path[2]}"
    link = "eks/home?region={region}#/clusters/{path[1]}/nodegroups/{path[2]}"
    sections = (SETTINGS, LABELS, TAINTS, versions.OF_NODEGROUP, access.OF_NODES, eks_tags("aws_eks_node_group"))
    creations = (Call("eks", "CreateNodegroup", _created),)
    deletions = (
        Call("eks", "DeleteNodegroup", lambda r: [Effect(nodegroup_called(r), among=r.arn("eks", "nodegroup/"))]),
    )
    reads = ("eks:DescribeNodegroup", "eks:DescribeUpdate", "eks:ListNodegroups")

    def names(self, arn: str) -> dict[str, str]:
        _, cluster, name, _ = arn.split("/")
        return {"clusterName": cluster, "nodegroupName": name}

    def identify(self, described: Json) -> Live:
        name, status = f"{described['clusterName']}/{described['nodegroupName']}", described["status"]
        busy = status in ("CREATING", "UPDATING")
        groups = (group["name"] for group in described.get("resources", {}).get("autoScalingGroups", ()))
        return Live(described["nodegroupArn"], {}, names=(name, *groups), busy=busy, deleting=status == "DELETING")

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        clusters = map(self.cluster_of, EksCluster().find(aws, vpc))
        return [found["nodegroupArn"] for cluster in clusters for found in nodegroups_of(aws, cluster)]

    def adopt(self, live: Live) -> Baseline:
        """EKS adds the nodes' access entry when it will, so that is no drift. Once there, it must stay."""
        return super().adopt(replace(live, others=live.others - {ref for ref in live.others if access.is_entry(ref)}))

    def members(self, aws: Aws, cluster: Footprint) -> Iterable[str]:
        return [nodegroup["nodegroupArn"] for nodegroup in cluster.nodegroups]


KIND = Nodegroup()
