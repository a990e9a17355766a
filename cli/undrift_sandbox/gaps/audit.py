"""What AWS can say about the account itself: the caller, the stack and the event history."""

import json
import re
from datetime import UTC, datetime

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call
from undrift_sandbox.callers import ACCOUNT, REGION, identity
from undrift_sandbox.clock import moment
from undrift_sandbox.gaps.table import answers, require
from undrift_sandbox.template import description

PAGE = 50
# CloudTrail indexes an event under each id and ARN in it, and under the names of clusters and groups.
RESOURCE = re.compile(r'"((?:[a-z]+-[0-9a-f]{8,}|arn:[^"]+))"|"(?:name|resourceId)": "([^"]+)"')


@answers("sts", "GetCallerIdentity")
def caller_identity(_: Account, call: Call) -> Json:
    who = identity(call.caller)
    return {"Account": ACCOUNT, "Arn": who["arn"], "UserId": who["principalId"]}


@answers("cloudformation", "DescribeStacks")
def describe_stack(account: Account, call: Call) -> Json:
    name = account.outputs["StackName"]
    id = f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/{name}/00000000-0000-4000-8000-000000000000"
    asked = call.params.get("StackName", name)
    require(asked in (name, id), "ValidationError", f"Stack with id {asked} does not exist")
    outputs = [{"OutputKey": key, "OutputValue": value} for key, value in account.outputs.items()]
    stack = {"StackId": id, "StackName": name, "StackStatus": "CREATE_COMPLETE", "Outputs": outputs}
    return {"Stacks": [stack | {"CreationTime": moment(account.opened)}]}


@answers("cloudformation", "ListStacks")
def list_stacks(account: Account, call: Call) -> Json:
    ours = {"StackName": account.outputs["StackName"], "TemplateDescription": description()}
    listed = (
        {"StackStatus": "CREATE_COMPLETE", "CreationTime": moment(account.opened)} | one
        for one in (ours, *account.other_stacks)
    )
    wanted = call.params.get("StackStatusFilter")
    return {"StackSummaries": [stack for stack in listed if not wanted or stack["StackStatus"] in wanted]}


@answers("cloudtrail", "LookupEvents")
def lookup_events(account: Account, call: Call) -> Json:
    """Newest first. The token is the position of the next record, so new ones do not shift the pages."""
    params = call.params
    attributes, size = params.get("LookupAttributes", []), params.get("MaxResults", PAGE)
    require(len(attributes) <= 1, "InvalidLookupAttributesException", "Give at most one lookup attribute.")
    require(size <= PAGE, "InvalidMaxResultsException", f"MaxResults must be at most {PAGE}.")
    start, end = (
        params.get(n, d).replace(tzinfo=UTC) for n, d in [("StartTime", datetime.min), ("EndTime", datetime.max)]
    )
    require(start <= end, "InvalidTimeRangeException", "The start time is after the end time.")
    end = min(end, moment(call.time - account.history_delay))
    found: list[Json] = []
    for position in range(int(params.get("NextToken", len(account.history) - 1)), -1, -1):
        record = account.history[position]
        if not start <= datetime.fromisoformat(record["eventTime"]) <= end:
            continue
        event = _event(record)
        if all(each["AttributeValue"] in _indexed(event, each["AttributeKey"]) for each in attributes):
            if len(found) == size:
                return {"Events": found, "NextToken": str(position)}
            found.append(event)
    return {"Events": found}


def _event(record: Json) -> Json:
    named = RESOURCE.findall(json.dumps([record["requestParameters"], record["responseElements"]]))
    return {
        "EventId": record["eventID"],
        "EventName": record["eventName"],
        "EventSource": record["eventSource"],
        "EventTime": datetime.fromisoformat(record["eventTime"]),
        "ReadOnly": "false",
        "AccessKeyId": record["userIdentity"]["accessKeyId"],
        "Username": record["userIdentity"]["arn"].rpartition("/")[2],
        "Resources": [{"ResourceName": name} for name in dict.fromkeys(id or name for id, name in named)],
        "CloudTrailEvent": json.dumps(record),
    }


def _indexed(event: Json, key: str) -> list[str | None]:
    return [each["ResourceName"] for each in event["Resources"]] if key == "ResourceName" else [event.get(key)]
