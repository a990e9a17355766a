"""EKS updates: they take time, show the old values meanwhile, come one at a time, and can fail."""

import json
from collections.abc import Callable
from typing import Any
from uuid import uuid4

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call, Update
from undrift_sandbox.clock import moment
from undrift_sandbox.gaps.table import EVERY, answers, checks, require

INVALID = "InvalidParameterException"
STATUS_LAG = 1  # Seconds for which a resource still reads ACTIVE after an update has begun.


def target_of(account: Account, call: Call) -> Any:
    eks, cluster = account.moto.eks, call.params.get("clusterName") or call.params["name"]
    nodegroup = call.params.get("nodegroupName")
    return eks.describe_nodegroup(cluster, nodegroup) if nodegroup else eks.describe_cluster(cluster)


def is_updating(account: Account, target: Any) -> bool:
    return any(each.target is target and each.described["status"] == "InProgress" for each in account.updates)


def submit(account: Account, call: Call, prepare: Callable[[Any], tuple[str, Json, Callable[[], None]]]) -> Json:
    """`prepare(target)` checks the request, and gives the update's type, parameters and effect."""
    target, token = target_of(account, call), call.params.get("clientRequestToken")
    own = [update for update in account.updates if update.target is target]
    if repeated := [update for update in own if token and update.token == token]:
        return {"update": repeated[0].described}
    busy = target.status != "ACTIVE" or is_updating(account, target)
    require(not busy, "ResourceInUseException", "Cannot update because another operation is in progress.")
    type, params, apply = prepare(target)
    described = {
        "id": str(uuid4()),
        "status": "InProgress",
        "type": type,
        "params": [{"type": k, "value": v if isinstance(v, str) else json.dumps(v)} for k, v in params.items()],
        "createdAt": moment(call.time),
        "errors": [],
    }
    fails = account.failing_updates > 0
    account.failing_updates -= fails
    account.updates.append(Update(target, token, call.time + account.update_seconds, fails, apply, described))
    return {"update": described}


@checks("eks", EVERY)
@checks("autoscaling", EVERY)
def make_progress(account: Account, call: Call) -> None:
    for update in account.updates:
        described, target = update.described, update.target
        if described["status"] != "InProgress":
            continue
        if call.time >= update.ends:
            target.status = "ACTIVE"  # Also after a failure.
            described["status"] = "Failed" if update.fails else "Successful"
            if update.fails:
                described["errors"] = [{"errorCode": "Unknown", "errorMessage": "The update was made to fail."}]
            else:
                update.apply()
        elif call.time >= described["createdAt"].timestamp() + STATUS_LAG:
            target.status = "UPDATING"


@answers("eks", "DescribeUpdate", "ListUpdates")
def describe(account: Account, call: Call) -> Json:
    target = target_of(account, call)
    own = {update.described["id"]: update.described for update in account.updates if update.target is target}
    if call.operation == "ListUpdates":
        return {"updateIds": list(own)}
    id = call.params["updateId"]
    require(id in own, "ResourceNotFoundException", f"No update found for ID: {id}")
    return {"update": own[id]}
