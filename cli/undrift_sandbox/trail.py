"""CloudTrail and EventBridge: each write is recorded, and queued for the function if a rule matches."""

from copy import deepcopy
from typing import Any
from uuid import uuid4

from undrift.aws.clients import Json
from undrift_sandbox import callers, shapes
from undrift_sandbox.account import Account, Call
from undrift_sandbox.callers import ACCOUNT, REGION
from undrift_sandbox.clock import timestamp
from undrift_sandbox.patterns import matches

SOURCES = {
    "autoscaling": "autoscaling",
    "ec2": "ec2",
    "eks": "eks",
    "elbv2": "elasticloadbalancing",
    "iam": "iam",
    "kms": "kms",
    "resourcegroupstaggingapi": "tagging",
    "wafv2": "wafv2",
}


def is_logged(call: Call) -> bool:
    return call.service in SOURCES and not call.operation.startswith(("Describe", "Get", "List"))


def log(account: Account, call: Call) -> None:
    entry = record(call)
    account.history.append(entry)  # Event history needs no trail; EventBridge does.
    event = envelope(f"aws.{SOURCES[call.service]}", "AWS API Call via CloudTrail", call.time, deepcopy(entry))
    logging = any(trail.status.is_logging for trail in account.moto.cloudtrail.trails.values())
    if logging and any(matches(pattern, event) for pattern in patterns(account)):
        account.events.append(event)


def patterns(account: Account) -> list[Json]:
    found = (rule.event_pattern.get_pattern() for rule in enabled_rules(account))
    return [pattern for pattern in found if pattern]


def enabled_rules(account: Account) -> list[Any]:
    rules = account.moto.events.event_buses["default"].rules.values()
    return [rule for rule in rules if rule.state != "DISABLED"]


def envelope(source: str, detail_type: str, time: float, detail: Json) -> Json:
    return {
        "version": "0",
        "id": str(uuid4()),
        "detail-type": detail_type,
        "source": source,
        "account": ACCOUNT,
        "time": timestamp(time),
        "region": REGION,
        "resources": [],
        "detail": detail,
    }


def record(call: Call) -> Json:
    request_id = str(uuid4())
    failure = {}
    if call.error:
        prefix = "Client." if call.service == "ec2" else ""
        failure = {"errorCode": prefix + call.error, "errorMessage": call.reply["Error"].get("Message", "")}
    return {
        "eventVersion": "1.11",
        **callers.origin(call.caller, call.user_agent),
        "eventTime": timestamp(call.time),
        "eventSource": f"{SOURCES[call.service]}.amazonaws.com",
        "eventName": call.operation,
        "awsRegion": REGION,
        **failure,
        "requestParameters": shapes.request_parameters(call),
        "responseElements": None if call.error else shapes.response_elements(call, request_id),
        "requestID": request_id,
        "eventID": str(uuid4()),
        "readOnly": False,
        "eventType": "AwsApiCall",
        "managementEvent": True,
        "recipientAccountId": ACCOUNT,
        "eventCategory": "Management",
    }
