"""EKS access entries, their policies, and pod identity associations. moto has none of them."""

from typing import Any
from urllib.parse import unquote
from uuid import NAMESPACE_URL, uuid5

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call
from undrift_sandbox.callers import identity
from undrift_sandbox.clock import moment
from undrift_sandbox.gaps.table import answers, follows, require
from undrift_sandbox.gaps.updates import INVALID, target_of

MISSING, TAKEN = "ResourceNotFoundException", "ResourceInUseException"
NODE = {"username": "system:node:{{EC2PrivateDNSName}}", "kubernetesGroups": ["system:nodes"]}
ADMINISTRATOR = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
RESERVED = ("system:", "eks:", "aws:", "amazon:", "iam:")


def kept(cluster: Any, name: str) -> dict[str, Any]:
    """On moto's cluster, so that it is in a snapshot and goes with the cluster."""
    store: dict[str, Any] = vars(cluster).setdefault(f"kept_{name}", {})
    return store


def cluster_of(account: Account, call: Call) -> Any:
    return account.moto.eks.describe_cluster(call.params["clusterName"])


def part_arn(cluster: Any, type: str, name: str, time: float) -> str:
    """Its random end is not drawn from moto, whose draws give the estate its published ids."""
    return f"{cluster.arn.replace(':cluster/', f':{type}/')}/{name}/{uuid5(NAMESPACE_URL, f'{name} {time}')}"


def _entries(account: Account, call: Call) -> dict[str, Json]:
    cluster = cluster_of(account, call)
    uses_api = cluster.access_config["authenticationMode"] != "CONFIG_MAP"
    require(uses_api, "InvalidRequestException", "The cluster's authentication mode must be API or API_AND_CONFIG_MAP.")
    return kept(cluster, "entries")


def _entry(account: Account, call: Call) -> Json:
    entry = _entries(account, call).get(unquote(call.params["principalArn"]), {})
    require(entry, MISSING, "The specified principalArn could not be found.")
    return entry


def _names(params: Json) -> Json:
    given = {name: params[name] for name in NODE if name in params}
    reserved = any(
        name.startswith(RESERVED) for name in (given.get("username", ""), *given.get("kubernetesGroups", ()))
    )
    require(not reserved, INVALID, "A user or group name starts with a reserved prefix.")
    return given


def _new_entry(cluster: Any, principal: str, type: str, time: float) -> Json:
    _, _, _, _, number, path = principal.split(":", 5)
    session = f"arn:aws:sts::{number}:assumed-role/{path.rpartition('/')[2]}/{{{{SessionName}}}}"
    standard = {"username": session if path.startswith("role/") else principal, "kubernetesGroups": []}
    return {
        "clusterName": cluster.name,
        "principalArn": principal,
        "accessEntryArn": part_arn(cluster, "access-entry", path, time),
        "createdAt": moment(time),
        "type": type,
        "policies": {},
    } | (standard if type == "STANDARD" else NODE)


@answers("eks", "CreateAccessEntry")
def create_entry(account: Account, call: Call) -> Json:
    entries, principal, type = _entries(account, call), call.params["principalArn"], call.params.get("type", "STANDARD")
    require(principal.count(":") == 5 and "/aws-service-role/" not in principal, INVALID, "The principal is not valid.")
    require(principal not in entries, TAKEN, "The specified access entry resource is already in use on this cluster.")
    require(type == "STANDARD" or not _names(call.params), INVALID, f"An entry of type {type} takes no user or groups.")
    entries[principal] = _new_entry(cluster_of(account, call), principal, type, call.time) | _names(call.params)
    return {"accessEntry": entries[principal]}


@answers("eks", "DescribeAccessEntry", "UpdateAccessEntry")
def update_entry(account: Account, call: Call) -> Json:
    entry = _entry(account, call)
    entry |= _names(call.params)
    return {"accessEntry": entry}


@answers("eks", "DeleteAccessEntry")
def delete_entry(account: Account, call: Call) -> Json:
    del _entries(account, call)[_entry(account, call)["principalArn"]]
    return {}


@answers("eks", "ListAccessEntries")
def list_entries(account: Account, call: Call) -> Json:
    return {"accessEntries": sorted(_entries(account, call))}


@answers("eks", "AssociateAccessPolicy")
def associate(account: Account, call: Call) -> Json:
    entry, scope = _entry(account, call), call.params["accessScope"]
    require(entry["type"] in ("STANDARD", "EC2"), INVALID, "This type of access entry takes no policy.")
    require(bool(scope.get("namespaces")) == (scope["type"] == "namespace"), INVALID, "The scope is not valid.")
    policy = {"policyArn": call.params["policyArn"], "accessScope": {"namespaces": [], **scope}}
    entry["policies"][policy["policyArn"]] = policy
    return {"associatedAccessPolicy": policy}


@answers("eks", "DisassociateAccessPolicy")
def disassociate(account: Account, call: Call) -> Json:
    policy = _entry(account, call)["policies"].pop(unquote(call.params["policyArn"]), None)
    require(policy, MISSING, "The specified policyArn is not associated.")
    return {}


@answers("eks", "ListAssociatedAccessPolicies")
def list_policies(account: Account, call: Call) -> Json:
    return {"associatedAccessPolicies": list(_entry(account, call)["policies"].values())}


@follows("eks", "CreateCluster")
def admit_creator(account: Account, call: Call) -> None:
    """Once the cluster is ready, and with no record."""
    cluster, config = account.moto.eks.describe_cluster(call.params["name"]), call.params.get("accessConfig", {})
    who = identity(call.caller)
    creator = who["sessionContext"]["sessionIssuer"]["arn"] if "sessionContext" in who else who["arn"]
    entry = _new_entry(cluster, creator, "STANDARD", call.time)
    entry["policies"][ADMINISTRATOR] = {"policyArn": ADMINISTRATOR, "accessScope": {"type": "cluster"}}
    if config.get("bootstrapClusterCreatorAdminPermissions", True):
        account.pending.append(
            (call.time + account.create_seconds, lambda: kept(cluster, "entries").update({creator: entry}))
        )


@follows("eks", "CreateNodegroup")
def admit_nodes(account: Account, call: Call) -> None:
    """EKS does this with no call that CloudTrail is known to record."""
    cluster, role = cluster_of(account, call), target_of(account, call).node_role
    if cluster.access_config["authenticationMode"] != "CONFIG_MAP":
        kept(cluster, "entries").setdefault(role, _new_entry(cluster, role, "EC2_LINUX", call.time))


def dismiss_nodes(cluster: Any, role: str) -> None:
    if all(nodegroup.node_role != role for nodegroup in cluster.nodegroups.values()):
        kept(cluster, "entries").pop(role, None)


@answers("eks", "CreatePodIdentityAssociation")
def create_association(account: Account, call: Call) -> Json:
    cluster, pods = cluster_of(account, call), "{namespace}/{serviceAccount}".format(**call.params)
    associations = kept(cluster, "associations")
    require(all(each["pods"] != pods for each in associations.values()), TAKEN, "Association already exists.")
    id = f"a-{uuid5(NAMESPACE_URL, f'{pods} {call.time}').hex[:17]}"
    arn = f"{cluster.arn.replace(':cluster/', ':podidentityassociation/')}/{id}"
    associations[id] = call.params | {"pods": pods, "associationId": id, "associationArn": arn}
    return {"association": associations[id]}


@answers("eks", *(f"{verb}PodIdentityAssociation" for verb in ("Describe", "Update", "Delete")))
def change_association(account: Account, call: Call) -> Json:
    associations, id = kept(cluster_of(account, call), "associations"), call.params["associationId"]
    require(id in associations, MISSING, "Association not found.")
    associations[id] |= call.params
    return {"association": associations.pop(id) if call.operation.startswith("Delete") else associations[id]}


@answers("eks", "ListPodIdentityAssociations")
def list_associations(account: Account, call: Call) -> Json:
    return {"associations": list(kept(cluster_of(account, call), "associations").values())}
