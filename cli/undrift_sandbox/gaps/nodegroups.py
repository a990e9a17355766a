"""EKS managed nodegroups, each with a real Auto Scaling group behind it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from botocore import xform_name
from botocore.exceptions import ClientError
from moto.utilities.aws_headers import gen_amzn_requestid_long

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call
from undrift_sandbox.callers import EKS_NODEGROUP
from undrift_sandbox.gaps import access, lifetimes
from undrift_sandbox.gaps.table import EVERY, answers, checks, follows, require
from undrift_sandbox.gaps.updates import INVALID, submit, target_of

IMAGE = "ami-12c6146b"  # One of moto's own.
# The parameters of CreateNodegroup that moto's backend does not take.
SET_AFTERWARDS = ("updateConfig", "nodeRepairConfig", "warmPoolConfig")


def group_name(nodegroup: Any) -> str:
    return str(nodegroup.resources["autoScalingGroups"][0]["name"])


def sizes(scaling: Json) -> Json:
    return {
        "MinSize": scaling["minSize"],
        "MaxSize": scaling["maxSize"],
        "DesiredCapacity": scaling["desiredSize"],
    }


@checks("eks", "CreateNodegroup")
def check_references(account: Account, call: Call) -> None:
    ec2, wanted = account.moto.ec2, call.params.get("launchTemplate", {})
    subnets = {subnet.id for subnet in ec2.describe_subnets()}
    require(subnets.issuperset(call.params["subnets"]), INVALID, "A subnet does not exist.")
    known = any({each.id, each.name} & set(wanted.values()) for each in ec2.launch_templates.values())
    require(known or not wanted, INVALID, "The launch template does not exist.")


@answers("eks", "CreateNodegroup")
def create(account: Account, call: Call) -> Json:
    params = {xform_name(name): value for name, value in call.params.items()}
    later = {name: params.pop(name, None) for name in map(xform_name, SET_AFTERWARDS)}
    version = account.moto.eks.describe_cluster(params["cluster_name"]).version
    nodegroup = account.moto.eks.create_nodegroup(**{"version": version} | params)
    vars(nodegroup).update(later, remote_access=params.get("remote_access"))
    del nodegroup.resources["remoteAccessSecurityGroup"]  # moto makes up an id.
    lifetimes.begin(account, call, nodegroup)
    gen_amzn_requestid_long()  # moto's own answer draws one, and the estate's published ids are the draws after it.
    return {"nodegroup": nodegroup}


@answers("eks", "DeleteNodegroup")
def delete(account: Account, call: Call) -> Json:
    nodegroup = target_of(account, call)
    name = group_name(nodegroup)

    def remove() -> None:
        account.moto.eks.delete_nodegroup(nodegroup.cluster_name, nodegroup.nodegroup_name)
        access.dismiss_nodes(account.moto.eks.describe_cluster(nodegroup.cluster_name), nodegroup.node_role)
        with suppress(ClientError):  # Someone else may have deleted it first.
            client = account.client("autoscaling", EKS_NODEGROUP)
            client.delete_auto_scaling_group(AutoScalingGroupName=name, ForceDelete=True)

    lifetimes.end(account, call, nodegroup, remove)
    return {"nodegroup": nodegroup}


@checks("autoscaling", "CreateAutoScalingGroup")
def keep_existing(account: Account, call: Call) -> None:
    """moto would put the new group in the old one's place."""
    taken = call.params["AutoScalingGroupName"] in account.moto.autoscaling.autoscaling_groups
    require(not taken, "AlreadyExists", "AutoScalingGroup by this name already exists")


@checks("autoscaling", "DescribeAutoScalingGroups")
def check_names(_: Account, call: Call) -> None:
    names, most = call.params.get("AutoScalingGroupNames", ()), call.params.get("MaxRecords", 50)
    require(len(names) <= most <= 100, "ValidationError", "Give at most MaxRecords names, and at most 100.")


@follows("autoscaling", "SetDesiredCapacity", "UpdateAutoScalingGroup")
def note_resize(account: Account, call: Call) -> None:
    account.resized.setdefault(call.params["AutoScalingGroupName"], call.time + account.size_delay)


@checks("eks", EVERY)
def follow_group_size(account: Account, call: Call) -> None:
    """The autoscaler resizes the group directly, and the nodegroup reports that size once EKS has looked."""
    due = {name for name, at in account.resized.items() if at <= call.time}
    account.resized = {name: at for name, at in account.resized.items() if name not in due}
    groups = account.moto.autoscaling.autoscaling_groups
    for cluster in account.moto.eks.clusters.values():
        for nodegroup in cluster.nodegroups.values():
            if (name := group_name(nodegroup)) in due and name in groups:
                nodegroup.scaling_config = nodegroup.scaling_config | {"desiredSize": groups[name].desired_capacity}


@answers("eks", "UpdateNodegroupConfig")
def update(account: Account, call: Call) -> Json:
    scaling, labels, taints = (call.params.get(name, {}) for name in ("scalingConfig", "labels", "taints"))
    settings = {"update_config": "updateConfig", "node_repair_config": "nodeRepairConfig"}

    def prepare(nodegroup: Any) -> tuple[str, Json, Callable[[], None]]:
        new = {attribute: call.params[name] for attribute, name in settings.items() if name in call.params}
        require(scaling or labels or taints or new, INVALID, "No changes were provided.")
        new |= {"labels": _labels(nodegroup.labels, labels), "taints": _taints(nodegroup.taints, taints)}
        _check_scaling(nodegroup.scaling_config | scaling)
        params = {name[0].upper() + name[1:]: size for name, size in scaling.items()} | {
            "LabelsToAdd": labels.get("addOrUpdateLabels"),
            "LabelsToRemove": labels.get("removeLabels"),
            "TaintsToAdd": taints.get("addOrUpdateTaints"),
            "TaintsToRemove": taints.get("removeTaints"),
        }

        def apply() -> None:
            vars(nodegroup).update(new, scaling_config=nodegroup.scaling_config | scaling)
            if scaling and (group := account.moto.autoscaling.autoscaling_groups.get(group_name(nodegroup))):
                group.min_size, group.max_size, _ = sizes(nodegroup.scaling_config).values()
                # Auto Scaling keeps a size that was not sent, and moves it only as far as the new bounds require.
                kept = min(max(group.desired_capacity, group.min_size), group.max_size)
                group.set_desired_capacity(scaling.get("desiredSize", kept))
                nodegroup.scaling_config["desiredSize"] = group.desired_capacity

        return "ConfigUpdate", {name: value for name, value in params.items() if value is not None}, apply

    return submit(account, call, prepare)


def _check_scaling(scaling: Json) -> None:
    low, high, desired = sizes(scaling).values()
    require(low <= desired, INVALID, f"Minimum capacity {low} can't be greater than desired size {desired}")
    require(desired <= high, INVALID, f"Desired capacity {desired} can't be greater than max size {high}")


def _labels(old: Json, change: Json) -> Json:
    added, removed = change.get("addOrUpdateLabels", {}), change.get("removeLabels", [])
    require(added.keys().isdisjoint(removed), INVALID, "A label cannot be both updated and removed.")
    return {key: value for key, value in (old | added).items() if key not in removed}


def _taints(old: list[Json], change: Json) -> list[Json]:
    """A taint is known by its key and effect."""
    present, added, removed = (
        {(taint.get("key"), taint.get("effect")): taint for taint in taints}
        for taints in (old, change.get("addOrUpdateTaints", ()), change.get("removeTaints", ()))
    )
    require(added.keys().isdisjoint(removed), INVALID, "A taint cannot be both updated and removed.")
    return [taint for identity, taint in (present | added).items() if identity not in removed]
