"""A month's list price for 500 resources and 1,000 changes, from the calls that the functions make."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from bench.edits import edits
from bench.processes import require
from bench.report import Row, Table, verdict
from bench.rig import Metered, Rig
from undrift.aws.clients import Json
from undrift.model import timers
from undrift.model.scope import cluster_scope
from undrift.operations import scopes
from undrift.operations.discovery import discover
from undrift_sandbox import FakeClock
from undrift_sandbox.callers import ACCOUNT
from undrift_sandbox.functions import Function

RESOURCES, CHANGES = 500, 1000
HOURS = 730
CALLERS = ("console", "role-ci", "role-pipeline")  # Reverted, alerted and followed, in equal shares.
# US dollars a unit, in us-east-1, with no free tier.
PRICES = {
    "KMS keys": 1,
    "KMS requests": 0.03 / 1e4,
    "Alarms": 0.10,
    "Custom metrics": 0.30,
    "SQS requests, idle": 0.40 / 1e6,
    "SQS requests": 0.40 / 1e6,
    "Lambda GB-seconds": 0.0000166667,
    "Lambda requests": 0.20 / 1e6,
    "DynamoDB read units": 0.125 / 1e6,
    "DynamoDB write units": 0.625 / 1e6,
    "DynamoDB MB, with backup": (0.25 + 0.20) / 1024,
    "SNS publishes": 0.50 / 1e6,
    "Logs, MB": 0.50 / 1024,
}
LATENCY = {"dynamodb": 0.005, "sqs": 0.02, "sns": 0.02}  # Any other call takes 100 ms.
SLACK_LATENCY = 0.3
MB_A_CORE = 1769  # Lambda shares out CPU by memory.
POLLERS, POLL_SECONDS = 5, 20  # Of an idle queue, by Lambda.
LAMBDA_LOG_BYTES = 400  # Its own lines for an invocation.


def _table_mb(rig: Rig) -> float:
    return float(sum(item.size() for item in rig.table.all_items())) / 2**20


def _usage(rig: Rig, work: Callable[[], object]) -> dict[str, float]:
    """What both functions use while this happens."""
    used: dict[str, float] = dict.fromkeys(PRICES, 0)

    def invoke(function: Function, real: Callable[[Json], Any], event: Json) -> Any:
        cpu, slept = time.thread_time(), rig.clock.now()
        with rig.metered() as calls:
            result = real(event)
        cpu, slept = time.thread_time() - cpu - sum(call.cpu for call in calls), rig.clock.now() - slept
        waited = slept + sum(LATENCY.get(call.service, 0.1) for call in calls)
        waited += SLACK_LATENCY * (function is rig.slack_function)
        megabytes = function.properties["MemorySize"]
        used["Lambda GB-seconds"] += (cpu * max(1, MB_A_CORE / megabytes) + waited) * megabytes / 1024
        used["Lambda requests"] += 1
        used["SQS requests"] += 2 * ("Records" in event and function is rig.reconcile)  # A receive and a delete.
        _count(calls, used)
        return result

    rig.log.clear()
    reconcile, slack = (
        patch.object(function, "invoke", partial(invoke, function, function.invoke))
        for function in (rig.reconcile, rig.slack_function)
    )
    with reconcile, slack:
        work()
    used["Logs, MB"] = (sum(map(len, rig.log)) + LAMBDA_LOG_BYTES * used["Lambda requests"]) / 2**20
    return used


def _count(calls: list[Metered], used: dict[str, float]) -> None:
    for call in calls:
        used["DynamoDB read units"] += call.read_units
        used["DynamoDB write units"] += call.write_units
        used["SQS requests"] += call.service == "sqs"
        used["SNS publishes"] += call.service == "sns"
        used["KMS requests"] += 2 * (call.service == "sns")


def _standing(rig: Rig) -> dict[str, float]:
    """What the stack costs with nothing to do."""
    return {
        "KMS keys": len(rig.template.ids("AWS::KMS::Key")),
        "Alarms": len(rig.template.ids("AWS::CloudWatch::Alarm")),
        "SQS requests, idle": POLLERS * HOURS * 3600 / POLL_SECONDS,
    }


def _metrics(rig: Rig) -> Counter[str]:
    """How many values each was given."""
    lines = (json.loads(line) for line in rig.log if '"_aws"' in line)
    return Counter(metric["Name"] for line in lines for metric in line["_aws"]["CloudWatchMetrics"][0]["Metrics"])


def _change_everything(rig: Rig) -> None:
    for n, caller in enumerate(CALLERS):
        for edit in edits(rig, caller, n):
            edit.make()
            rig.advance(2 * timers.FIGHT_WINDOW, sweeps=False)  # Until its last timer has run out.


def measure(scratch: Path) -> Iterator[Row | Table]:
    with Rig(RESOURCES, FakeClock()) as rig:
        scope, trust = cluster_scope(rig.estate.cluster), [f"arn:aws:iam::{ACCOUNT}:role/pipeline"]
        cluster = list(discover(rig.aws(), scope))
        rig.adopt(cluster + rig.fleet.ids[: RESOURCES - len(cluster)], trust)
        scopes.remember(rig.runtime(), scope, cluster, None, trust)
        rig.advance(300)  # The first sweep builds the clients.
        sweep = _usage(rig, partial(rig.advance, 300))
        swept, stored = _metrics(rig), _table_mb(rig)
        changes = _usage(rig, partial(_change_everything, rig))
        changed = _metrics(rig)
        require(len(rig.slack) >= 2 * len(edits(rig)), "the changes were not announced")

        share = CHANGES / len(CALLERS) / len(edits(rig))
        month = {name: sweep[name] * HOURS * 12 + changes[name] * share for name in PRICES} | _standing(rig)
        # A metric is billed by the hours in which it has a value. At worst, no two values share an hour.
        values = (swept[name] * HOURS * 12 + changed[name] * share for name in swept | changed)
        month["Custom metrics"] = sum(min(1, count / HOURS) for count in values)
        month["DynamoDB MB, with backup"] = (
            stored + (_table_mb(rig) - stored) * share * rig.settings.retention_days / 30
        )
    total = sum(month[name] * price for name, price in PRICES.items())
    targets = (verdict(f"${target:.2f}", total <= target) for target in (2.5, 1.5))
    yield Row(
        "A month of 500 resources and 1,000 changes",
        f"${total:.2f}",
        "Turbot lists $25",
        f"{total / 25:.2f}x",
        *targets,
    )
    rows = [(name, f"{month[name]:,.1f}", f"{month[name] * price:.3f}") for name, price in PRICES.items()]
    yield Table("A month's price", ("Item", "Quantity", "US dollars"), rows)
