"""Tags: `aws:` keys are read-only and do not count towards the limit, in every service."""

from collections.abc import Collection, Iterable
from typing import Any

from botocore.exceptions import ClientError
from moto.ec2.models.core import TaggedEC2Resource

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call
from undrift_sandbox.gaps.table import answers, checks, require

LIMIT = 50


def is_reserved(text: str) -> bool:
    return text.lower().startswith("aws:")


def _refuse_reserved(texts: Iterable[str], code: str) -> None:
    require(not any(map(is_reserved, texts)), code, "Tag keys starting with 'aws:' are reserved for internal use")


def _check_room(present: Iterable[str], added: Collection[str], code: str) -> None:
    total = sum(not is_reserved(key) for key in {*present, *added})
    require(total <= LIMIT, code, f"A resource can have at most {LIMIT} tags.")


def _pairs(call: Call) -> dict[str, Any]:
    return {tag["Key"]: tag.get("Value") for tag in call.params.get("Tags", ())}


def _own_tags(resource: Any) -> list[Json]:
    tags = resource.ec2_backend.tags.get(resource.id, {})
    return [{"key": key, "value": value} for key, value in tags.items()]


# moto scans every tag in the account for each resource that it describes.
TaggedEC2Resource.get_tags = _own_tags  # type: ignore[method-assign,assignment]


@answers("ec2", "CreateTags", "DeleteTags")
def write_ec2(account: Account, call: Call) -> Json:
    ec2, ids, tags = account.moto.ec2, call.params["Resources"], _pairs(call)
    _refuse_reserved(tags, "InvalidParameterValue")
    for id in ids:
        if id.startswith("acl-"):
            ec2.get_network_acl(id)
    ec2.do_resources_exist(ids)
    if call.operation == "DeleteTags":
        # With no tags given, EC2 deletes all that it may.
        ec2.delete_tags(ids, tags or {key: None for id in ids for key in ec2.tags[id] if not is_reserved(key)})
        return {}
    for id in ids:
        _check_room(ec2.tags[id], tags, "TagLimitExceeded")
    for id in ids:
        ec2.tags[id] |= {key: value or "" for key, value in tags.items()}
    return {}


@answers("eks", "TagResource", "UntagResource", "ListTagsForResource")
def write_eks(account: Account, call: Call) -> Json:
    resource = _eks_resource(account, call.params["resourceArn"])
    added, removed = call.params.get("tags", {}), call.params.get("tagKeys", [])
    if call.operation != "ListTagsForResource":
        require(1 <= len(added or removed) <= LIMIT, "BadRequestException", f"Give 1 to {LIMIT} tags.")
    _refuse_reserved([*added, *added.values(), *removed], "BadRequestException")
    _check_room(resource.tags, added, "BadRequestException")
    resource.tags = {key: value for key, value in (resource.tags | added).items() if key not in removed}
    return {"tags": resource.tags}


def _eks_resource(account: Account, arn: str) -> Any:
    clusters = account.moto.eks.clusters.values()
    found = [each for cluster in clusters for each in (cluster, *cluster.nodegroups.values()) if each.arn == arn]
    require(found, "NotFoundException", "Resource was not found")
    return found[0]


@checks("autoscaling", "CreateOrUpdateTags", "DeleteTags")
def check_scaling_group(account: Account, call: Call) -> None:
    _refuse_reserved(_pairs(call), "ValidationError")
    for tag in call.params["Tags"]:
        group = account.moto.autoscaling.autoscaling_groups.get(tag.get("ResourceId"))
        require(group, "ValidationError", f"AutoScalingGroup name not found - {tag.get('ResourceId')}")
        if call.operation == "CreateOrUpdateTags":
            require("PropagateAtLaunch" in tag, "ValidationError", "Incomplete tag: PropagateAtLaunch is needed.")
            _check_room([each["Key"] for each in group.tags], _pairs(call), "LimitExceeded")
            tag.setdefault("Value", "")


@checks("elbv2", "RemoveTags", "DescribeTags")
def check_balancer(account: Account, call: Call) -> None:
    _refuse_reserved(call.params.get("TagKeys", ()), "ValidationError")
    require(len(call.params["ResourceArns"]) <= 20, "ValidationError", "Give at most 20 resources.")
    for arn in call.params["ResourceArns"]:
        account.moto.elbv2._get_resource_by_arn(arn)


@answers("elbv2", "AddTags")
def tag_balancer(account: Account, call: Call) -> Json:
    """moto stops at ten tags."""
    check_balancer(account, call)
    _refuse_reserved(_pairs(call), "ValidationError")
    tagger = account.moto.elbv2.tagging_service
    for arn in call.params["ResourceArns"]:
        _check_room(tagger.get_tag_dict_for_resource(arn), _pairs(call), "TooManyTags")
        tagger.tag_resource(arn, call.params["Tags"])
    return {}


@answers("resourcegroupstaggingapi", "TagResources", "UntagResources")
def pass_to_owner(account: Account, call: Call) -> Json:
    """The Tagging API calls each resource's own service, which logs an event of its own."""
    failed = {}
    for arn in call.params["ResourceARNList"]:
        try:
            _tag_natively(account, call, arn)
        except ClientError as error:
            failed[arn] = {
                "StatusCode": 400,
                "ErrorCode": "InvalidParameterException",
                "ErrorMessage": str(error),
            }
    return {"FailedResourcesMap": failed}


def _tag_natively(account: Account, call: Call, arn: str) -> None:
    tags, keys = call.params.get("Tags", {}), call.params.get("TagKeys", [])
    listed = [{"Key": key, "Value": value} for key, value in tags.items()] or [{"Key": key} for key in keys]
    service = arn.split(":")[2].replace("elasticloadbalancing", "elbv2")
    require(service in ("ec2", "eks", "elbv2"), "InvalidParameterException", f"The sandbox cannot tag {arn}.")
    client = account.client(service, call.caller)
    match service, bool(tags):
        case "ec2", adding:
            (client.create_tags if adding else client.delete_tags)(Resources=[arn.split("/")[-1]], Tags=listed)
        case "eks", True:
            client.tag_resource(resourceArn=arn, tags=tags)
        case "eks", False:
            client.untag_resource(resourceArn=arn, tagKeys=keys)
        case "elbv2", True:
            client.add_tags(ResourceArns=[arn], Tags=listed)
        case "elbv2", False:
            client.remove_tags(ResourceArns=[arn], TagKeys=keys)


def seed(account: Account, resource: str, tags: dict[str, str]) -> None:
    """Sets tags as AWS itself would: any key, and no event. `resource` is an EC2 id or an ARN."""
    listed = [{"Key": key, "Value": value} for key, value in tags.items()]
    match resource.split(":")[2:3]:
        case ["eks"]:
            _eks_resource(account, resource).tags |= tags
        case ["elasticloadbalancing"]:
            account.moto.elbv2.tagging_service.tag_resource(resource, listed)
        case ["autoscaling"]:
            group = {"ResourceId": resource.split("/")[-1], "ResourceType": "auto-scaling-group"}
            account.moto.autoscaling.create_or_update_tags([t | group | {"PropagateAtLaunch": True} for t in listed])
        case _:
            account.moto.ec2.tags[resource] |= tags
