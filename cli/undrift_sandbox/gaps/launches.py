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


@follows("ec2", "CreateLaunchTemplate")
def keep_tags_apart(account: Account, call: Call) -> None:
    """moto puts a template's own tags among those that it gives to what it launches."""
    data = account.moto.ec2.get_launch_template_by_name(call.params["LaunchTemplateName"]).default_version().data
    if specifications := data.get("TagSpecifications"):
        data["TagSpecifications"] = [each for each in specifications if each["ResourceType"] != "launch-template"]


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
    """The nodegroup's template, or else one of EKS's own with what that leaves out.

    moto gives an instance the groups of a template's default version, whichever was asked for, so only that will do.
    """
    given, ec2 = nodegroup.launch_template, account.moto.ec2
    version = given and _version_of(account, given)
    if version and "ImageId" in version.data and version is version.template.default_version():
        return {"LaunchTemplateId": given["id"], "Version": given["version"]}
    network = account.moto.eks.describe_cluster(nodegroup.cluster_name).resources_vpc_config
    groups = (version and version.data.get("SecurityGroupIds")) or [network["clusterSecurityGroupId"]]
    data = {"ImageId": IMAGE, "InstanceType": nodegroup.instance_types[0], "SecurityGroupIds": groups}
    client = account.client("ec2", EKS_NODEGROUP)
    exists = name in ec2.launch_template_name_to_ids
    create = client.create_launch_template_version if exists else client.create_launch_template
    create(LaunchTemplateName=name, LaunchTemplateData=data)
    own = ec2.get_launch_template_by_name(name)
    own.default_version_number = own.latest_version_number
    return {"LaunchTemplateId": own.id, "Version": str(own.latest_version_number)}
