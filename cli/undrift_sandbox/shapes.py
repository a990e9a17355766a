"""How CloudTrail writes a call's parameters and reply. It follows neither the SDK nor the wire format."""

from datetime import datetime
from typing import Any
from urllib.parse import quote

from moto.core.utils import get_service_model

from undrift.aws.clients import Json
from undrift_sandbox.account import Call
from undrift_sandbox.clock import moment

# Newer EC2 calls are logged as their query string, wrapped in `<Action>Request`.
WRAPPED = (
    "ModifySecurityGroupRules",
    "NatGateway",
    "TransitGateway",
    "PrefixList",
    "Endpoint",
    "Template",
    "EgressOnly",
)

# Older EC2 calls keep the names of a long-retired API.
EC2_NAMES = {
    "Resources": "resourcesSet",
    "Tags": "tagSet",
    "TagSpecifications": "tagSpecificationSet",
    "UserIdGroupPairs": "groups",
    "Protocol": "aclProtocol",
    "InstanceIds": "instancesSet",
}
# The same, for a member of one shape only: by the shape's name and the member's.
EC2_OWN_NAMES = {
    ("CreateSecurityGroupRequest", "Description"): "groupDescription",
    ("NetworkAcl", "IsDefault"): "isDefault",
    ("NetworkAclEntry", "Protocol"): "aclProtocol",
}
# Members that are logged as `{}` when they were not sent.
EC2_ALWAYS = {
    *("IpPermissions", "UserIdGroupPairs", "IpRanges", "Ipv6Ranges", "PrefixListIds"),
    *("IcmpTypeCode", "PortRange"),
}


def request_parameters(call: Call) -> Json:
    shape = get_service_model(call.service).operation_model(call.operation).input_shape
    if call.service != "ec2":
        logged: Json = _camel(call.params, shape)
        for name in logged.keys() & {"resourceArn", "principalArn", "policyArn"} if call.service == "eks" else ():
            if shape.members[name].serialization.get("location") == "uri":
                logged[name] = quote(logged[name], safe="")  # As it stood in the URL.
        return logged
    if _is_wrapped(call):
        return {f"{call.operation}Request": _query(call.params, shape)}
    return dict(_items(call.params, shape, request=True))


def response_elements(call: Call, request_id: str) -> Json | None:
    shape = get_service_model(call.service).operation_model(call.operation).output_shape
    if call.service != "ec2":
        return _as_first_answered(call, _camel(call.reply, shape)) or None
    reply = _items(call.reply, shape, request=False) if call.reply else {"return": True}
    if call.operation == "CreateSecurityGroup":
        reply = {"return": True} | reply
    if _is_wrapped(call):
        namespace = {"xmlns": "http://ec2.amazonaws.com/doc/2016-11-15/"}
        return {f"{call.operation}Response": {**namespace, "requestId": request_id, **reply}}
    return {"requestId": request_id} | {"_return" if k == "return" else k: v for k, v in reply.items()}


def _as_first_answered(call: Call, reply: Json) -> Json:
    """AWS answers a creation before it has made the parts, so the record names none of them."""
    match call.service, call.operation:
        case "eks", "CreateCluster":
            cluster = reply["cluster"]
            del cluster["resourcesVpcConfig"]["clusterSecurityGroupId"], cluster["endpoint"], cluster["identity"]
            cluster |= {"status": "CREATING", "certificateAuthority": {}}
        case "eks", "CreateNodegroup":
            del reply["nodegroup"]["resources"]
            reply["nodegroup"]["status"] = "CREATING"
        case "elbv2", "CreateLoadBalancer":
            at = moment(call.time)
            reply["loadBalancers"][0]["createdTime"] = f"{at:%b} {at.day}, {at:%Y} {at.hour % 12 or 12}:{at:%M:%S %p}"
    return reply


def _is_wrapped(call: Call) -> bool:
    return any(part in call.operation for part in WRAPPED)


def _lower(name: str) -> str:
    return name[0].lower() + name[1:]


def _scalar(value: Any) -> Any:
    if isinstance(value, bytes):
        return "HIDDEN_DUE_TO_SECURITY_REASONS"
    return value.timestamp() if isinstance(value, datetime) else value


def _camel(value: Any, shape: Any) -> Any:
    """Every service but EC2: the wire's names, with a small first letter."""
    if isinstance(value, list):
        return [_camel(element, shape.member) for element in value]
    if isinstance(value, dict) and value and shape.type_name == "structure":
        members = {name: member for name, member in shape.members.items() if name in value}
        return {_lower(m.serialization.get("name", name)): _camel(value[name], m) for name, m in members.items()}
    return _scalar(value)


def _items(value: Json, shape: Any, *, request: bool) -> Json:
    """Older EC2 calls: each list is wrapped in `items`, and holds only objects."""
    logged: Json = {}
    for name, member in shape.members.items():
        key = EC2_NAMES.get(name, _lower(name)) if request else member.serialization.get("name", _lower(name))
        key = EC2_OWN_NAMES.get((shape.name, name), key)
        if name not in value:
            logged |= {key: {}} if request and name in EC2_ALWAYS else {}
        elif member.type_name == "list":
            scalar = "resourceId" if name == "Resources" else _lower(name).removesuffix("s")
            elements = [
                _items(each, member.member, request=request) if isinstance(each, dict) else {scalar: each}
                for each in value[name]
            ]
            if shape.name == "TagSpecification":
                logged["tags"] = elements
            else:
                logged[key] = {"items": elements} if elements else {}
        elif member.type_name == "structure":
            logged[key] = _items(value[name], member, request=request)
        else:
            logged[key] = _scalar(value[name])
    return logged


def _query(value: Any, shape: Any) -> Any:
    """Newer EC2 calls: elements are numbered by `tag`, and a list of one collapses."""
    if isinstance(value, list):
        elements = [_query(element, shape.member) for element in value]
        tagged = [(e if isinstance(e, dict) else {"content": e}) | {"tag": n} for n, e in enumerate(elements, 1)]
        return tagged[0] if len(tagged) == 1 else tagged
    if isinstance(value, dict):
        names = {name: shape.members[name].serialization.get("name", name) for name in value}
        return {key[0].upper() + key[1:]: _query(value[n], shape.members[n]) for n, key in names.items()}
    return _scalar(value)
