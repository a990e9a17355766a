"""When things were made, and EKS's creations and deletions, which take time."""

from collections.abc import Callable
from typing import Any

from undrift_sandbox.account import Account, Call
from undrift_sandbox.clock import moment
from undrift_sandbox.gaps.table import EVERY, checks, follows

ESTATE_AGE = 24 * 60 * 60
TICK = 0.001  # The precision of `createdAt`.


def begin(account: Account, call: Call, made: Any) -> None:
    """Dates a new cluster or nodegroup. A cluster keeps its ARN when it is made again, so its date must differ."""
    born = account.births[made.arn] = max(call.time, account.births.get(made.arn, 0) + TICK)
    made.created_at = made.modified_at = moment(born)
    if account.create_seconds:
        made.status = "CREATING"
        account.pending.append((call.time + account.create_seconds, lambda: _activate(made)))


def _activate(made: Any) -> None:
    if made.status == "CREATING":
        made.status = "ACTIVE"


def end(account: Account, call: Call, target: Any, remove: Callable[[], None]) -> None:
    """Starts to delete a cluster or nodegroup. Asking again changes nothing."""
    if target.status == "DELETING":
        return
    target.status = "DELETING"
    for update in account.updates:
        if update.target is target and update.described["status"] == "InProgress":
            update.described["status"] = "Cancelled"
    account.pending.append((call.time + account.update_seconds, remove))


def finish_due(account: Account) -> None:
    """A step leaves the list before it runs, since it makes calls that come back here."""
    with account.moto.mounted():
        while due := [step for step in account.pending if step[0] <= account.clock.now()]:
            account.pending.remove(due[0])
            due[0][1]()


@checks("autoscaling", EVERY)
@checks("ec2", EVERY)
@checks("eks", EVERY)
def catch_up(account: Account, _: Call) -> None:
    finish_due(account)


@follows("autoscaling", "CreateAutoScalingGroup")
def date_group(account: Account, call: Call) -> None:
    account.moto.autoscaling.autoscaling_groups[call.params["AutoScalingGroupName"]].created_time = moment(call.time)


@follows("elbv2", "CreateLoadBalancer")
def date_balancer(account: Account, call: Call) -> None:
    (created,) = call.reply["LoadBalancers"]
    account.moto.elbv2.load_balancers[created["LoadBalancerArn"]].created_time = moment(call.time)


def date_estate(account: Account) -> None:
    """The estate comes from a snapshot that was built on another sandbox's clock."""
    built = moment(account.opened - ESTATE_AGE)
    for cluster in account.moto.eks.clusters.values():
        for each in (cluster, *cluster.nodegroups.values()):
            each.created_at = each.modified_at = built
    for each in (*account.moto.autoscaling.autoscaling_groups.values(), *account.moto.elbv2.load_balancers.values()):
        each.created_time = built
