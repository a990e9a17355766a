"""EKS add-ons, version updates and health issues. moto has none of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call, Update
from undrift_sandbox.clock import moment
from undrift_sandbox.gaps.access import MISSING, TAKEN, cluster_of, kept, part_arn
from undrift_sandbox.gaps.table import answers, require
from undrift_sandbox.gaps.updates import INVALID, is_updating, submit

SETTINGS = ("addonVersion", "serviceAccountRoleArn", "configurationValues")


@dataclass
class Addon:
    fields: Json
    status: str = "ACTIVE"
    health: Json = field(default_factory=lambda: {"issues": []})

    @property
    def reply(self) -> Json:
        return {"addon": self.fields | {"status": self.status, "health": self.health}}


def _addon(account: Account, call: Call) -> Addon:
    addons: dict[str, Addon] = kept(cluster_of(account, call), "addons")
    require(call.params["addonName"] in addons, MISSING, f"No addon: {call.params['addonName']} found in cluster")
    return addons[call.params["addonName"]]


def _settings(call: Call) -> Json:
    return {name: call.params[name] for name in SETTINGS if name in call.params}


@answers("eks", "CreateAddon")
def create(account: Account, call: Call) -> Json:
    cluster, name = cluster_of(account, call), call.params["addonName"]
    require(name not in kept(cluster, "addons"), TAKEN, "Addon already exists.")
    names = {"addonName": name, "clusterName": cluster.name, "addonArn": part_arn(cluster, "addon", name, call.time)}
    kept(cluster, "addons")[name] = addon = Addon(names | {"addonVersion": "v1.0.0-eksbuild.1"} | _settings(call))
    return addon.reply


@answers("eks", "DescribeAddon")
def describe(account: Account, call: Call) -> Json:
    return _addon(account, call).reply


@answers("eks", "ListAddons")
def list_addons(account: Account, call: Call) -> Json:
    return {"addons": sorted(kept(cluster_of(account, call), "addons"))}


@answers("eks", "UpdateAddon")
def update(account: Account, call: Call) -> Json:
    addon, settings = _addon(account, call), _settings(call)
    require(not is_updating(account, addon), TAKEN, "The addon has an update in progress.")
    described = {"id": str(uuid4()), "status": "InProgress", "type": "AddonUpdate", "createdAt": moment(call.time)}
    ends = call.time + account.update_seconds
    account.updates.append(Update(addon, None, ends, False, lambda: addon.fields.update(settings), described))
    return {"update": described}


@answers("eks", "DeleteAddon")
def delete(account: Account, call: Call) -> Json:
    addon = _addon(account, call)
    addon.status = "DELETING"
    del kept(cluster_of(account, call), "addons")[call.params["addonName"]]
    return addon.reply


@answers("eks", "UpdateClusterVersion")
def upgrade(account: Account, call: Call) -> Json:
    version = call.params["version"]

    def prepare(cluster: Any) -> tuple[str, Json, Callable[[], None]]:
        major, minor = cluster.version.split(".")
        require(version == f"{major}.{int(minor) + 1}", INVALID, "Unsupported Kubernetes minor version update")
        return "VersionUpdate", {"Version": version}, lambda: setattr(cluster, "version", version)

    return submit(account, call, prepare)


def set_health(account: Account, cluster: str, part: str, issues: dict[str, str]) -> None:
    found = account.moto.eks.describe_cluster(cluster)
    target = (found.nodegroups.get(part) or kept(found, "addons")[part]) if part else found
    target.health = {"issues": [{"code": code, "message": message} for code, message in issues.items()]}
