"""What launches a nodegroup's nodes: its Auto Scaling group, and that group's launch template."""

from collections.abc import Callable
from typing import Any

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call
from undrift_sandbox.callers import EKS_NODEGROUP
from undrift_sandbox.gaps.nodegroups import IMAGE, group_name, sizes
from undrift_sandbox.gaps.table import answers, follows, require
from undrift_sandbox.gaps.updates import INVALID, submit, target_of


@follows("eks", "CreateNodegroup")
def create_group(account: Account, call: Call) -> None:
    nodegroup = target_of(account, call)
    cluster, name = nodegroup.cluster_name, group_name(nodegroup)
    if template := nodegroup.launch_template:
        template["version"] = str(_version_of(account, template).number)
    tags = {
        "eks:cluster-name": cluster,
        "eks:nodegroup-name": nodegroup.nodegroup_name,
        "k8s.io/cluster-autoscaler/enabled": "true",
        f"k8s.io/cluster-autoscaler/{cluster}": "owned",
        f"kubernetes.io/cluster/{cluster}": "owned",
    }
    account.client("autoscaling", EKS_NODEGROUP).create_auto_scaling_group(
        AutoScalingGroupName=name,
        LaunchTemplate=_specification(account, nodegroup, name),
        VPCZoneIdentifier=",".join(nodegroup.subnets),
        Tags=[{"Key": key, "Value": value, "PropagateAtLaunch": True} for key, value in tags.items()],
        **sizes(nodegroup.scaling_config),
    )


@answers("eks", "UpdateNodegroupVersion")
def roll(account: Account, call: Call) -> Json:
    """EKS replaces the nodes a few at a time. Here they are all replaced as the update ends."""

    def prepare(nodegroup: Any) -> tuple[str, Json, Callable[[], None]]:
        old, wanted = nodegroup.launch_template, call.params.get("launchTemplate", {})
        same = old and all(wanted[key] == old[key] for key in ("id", "name") if key in wanted)
        require(same or not wanted, INVALID, "A nodegroup cannot change to another launch template.")
        template = old and old | {"version": str(_version_of(account, old | wanted).number)}
        version = call.params.get("version", nodegroup.version)

        def apply() -> None:
            nodegroup.launch_template, nodegroup.version = template, version
            if group := account.moto.autoscaling.autoscaling_groups.get(name := group_name(nodegroup)):
                account.client("autoscaling", EKS_NODEGROUP).update_auto_scaling_group(
                    AutoScalingGroupName=name, LaunchTemplate=_specification(account, nodegroup, name)
                )
                for size in (0, group.desired_capacity):
                    group.set_desired_capacity(size)

        params = {"Version": version} | ({"LaunchTemplateVersion": template["version"]} if template else {})
        return "VersionUpdate", params, apply

    return submit(account, call, prepare)


def _version_of(account: Account, template: Json) -> Any:
    return account.moto.ec2.launch_templates[template["id"]].get_version(template.get("version", "$Default"))


def _specification(account: Account, nodegroup: Any, name: str) -> Json:
    """The nodegroup's own template if that names an image. Otherwise EKS writes one, and fills in what is missing."""
    given = nodegroup.launch_template
    data = _version_of(account, given).data if given else {}
    if "ImageId" in data:
        return {"LaunchTemplateId": given["id"], "Version": given["version"]}
    network = account.moto.eks.describe_cluster(nodegroup.cluster_name).resources_vpc_config
    groups = data.get("SecurityGroupIds") or [network["clusterSecurityGroupId"]]
    whole = {"ImageId": IMAGE, "InstanceType": nodegroup.instance_types[0], "SecurityGroupIds": groups}
    ec2 = account.client("ec2", EKS_NODEGROUP)
    if name in account.moto.ec2.launch_template_name_to_ids:
        reply = ec2.create_launch_template_version(LaunchTemplateName=name, LaunchTemplateData=whole)
        made = reply["LaunchTemplateVersion"]
        return {"LaunchTemplateId": made["LaunchTemplateId"], "Version": str(made["VersionNumber"])}
    made = ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=whole)["LaunchTemplate"]
    return {"LaunchTemplateId": made["LaunchTemplateId"], "Version": "1"}
