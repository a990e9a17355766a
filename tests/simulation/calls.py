"""What a write asks for, read from its parameters: a call can name an item and leave its value as it was."""

from tests.simulation.state import Item, named

ENDPOINT = ("endpoint_public_access", "endpoint_private_access", "public_access_cidrs")
BOUNDS = {"minSize": "min_size", "maxSize": "max_size"}


def items_named(operation, params, state):
    """Only for the calls that AWS accepts when they change nothing. The last caller to name an item is its cause."""
    return {Item(resource, name) for resource, name in _named(operation, params, state)}


def _named(operation, params, state):
    match operation, params:
        case "ReplaceNetworkAclEntry", {"NetworkAclId": acl, "Egress": egress, "RuleNumber": number}:
            return [(acl, f"{'egress' if egress else 'ingress'}/{number}")]
        case "ReplaceRoute", {"RouteTableId": table, "DestinationCidrBlock": destination}:
            return [(table, f"routes/{destination}")]
        case "ReplaceRouteTableAssociation", {"RouteTableId": table, "SubnetId": subnet} if subnet:
            return [(table, f"subnets/{subnet}")]
        case "UpdateClusterConfig", _:
            return [(arn, name) for arn in named(state, "fact/control_plane") for name in _of_cluster(params)]
        case "UpdateNodegroupConfig", {"nodegroupName": nodegroup}:
            arns = (arn for arn in named(state, "fact/launches") if arn.split("/")[2] == nodegroup)
            return [(arn, name) for arn in arns for name in _of_nodegroup(params)]
        case "AssociateWebACL" | "DisassociateWebACL", {"ResourceArn": arn}:
            return [(arn, "web_acl/attached")]
        case "SetSecurityGroups", {"LoadBalancerArn": arn}:
            groups = (resource for resource in named(state, "fact/exists") if resource.startswith("sg-"))
            return [(arn, f"security_groups/{group}") for group in groups]
        case "ModifyLoadBalancerAttributes", {"LoadBalancerArn": arn, "Attributes": attributes}:
            return [(arn, f"attributes/{attribute['Key']}") for attribute in attributes]
    return _tags(params, state) if "agResource" in operation or operation.endswith("Tags") else []


def _of_cluster(params):
    setups = params.get("logging", {}).get("clusterLogging", ())
    names = [f"logging/{log}" for setup in setups for log in setup["types"]]
    return names + [f"settings/{key}" for key in ENDPOINT if "resourcesVpcConfig" in params]


def _of_nodegroup(params):
    names = [f"settings/{key}" for field, key in BOUNDS.items() if field in params.get("scalingConfig", {})]
    names += [f"labels/{key}" for keys in params.get("labels", {}).values() for key in keys]
    taints = (taint for listed in params.get("taints", {}).values() for taint in listed)
    return names + [f"taints/{taint['key']}:{taint['effect']}" for taint in taints]


def _tags(params, state):
    tags = params.get("Tags", ())
    keys = [tag["Key"] for tag in tags] or params.get("tags") or params.get("tagKeys") or params["TagKeys"]
    groups = {f"/{tag['ResourceId']}" for tag in tags if "ResourceId" in tag}
    resources = params.get("Resources") or params.get("ResourceArns") or [params.get("resourceArn")]
    if groups:
        resources = {item.resource for item in state if item.resource.endswith(tuple(groups))}
    return [(resource, f"tags/{key}") for resource in resources for key in keys]
