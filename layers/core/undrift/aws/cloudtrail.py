"""CloudTrail: what a record says of any call, and asking the history for records."""

import json
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from undrift.aws.clients import Aws, Json, in_region
from undrift.aws.fields import Fields, LoggedRequest
from undrift.model.incident import Caller
from undrift.model.resource import Refused

READS = ("cloudtrail:LookupEvents",)  # IAM actions.
AUTOMATION = tuple(f"{name}.amazonaws.com" for name in ("config", "lambda", "ssm", "states"))
# Tag Editor's edit is the Tagging API's call, which that passes on to the resource's own service.
FORWARDERS = tuple(f"{name}.amazonaws.com" for name in ("resource-groups", "tag", "tagging"))
MAX_LOOKED_UP = 500  # The history gives 50 records a page, and two pages a second.


class TrailEntry(NamedTuple):
    id: str
    source: str
    name: str
    at: float
    caller: Caller
    failed: bool
    request: LoggedRequest


def _is_automation(record: Fields) -> bool:
    """A user agent proves nothing, but claiming this one only ever makes undrift write less."""
    identity, agent = record["userIdentity"], record["userAgent"].text
    # A function's own calls have no `invokedBy`. Newer records give the issuer, and AWS's SDKs name the runtime.
    in_function = identity["inScopeOf"]["issuerType"].text == "AWS::Lambda::Function" or "exec-env/AWS_Lambda" in agent
    # Systems Manager names the session of a runbook, whose scripts call as any SDK does.
    in_runbook = identity["arn"].text.rpartition("/")[2].startswith("Automation-")
    return in_function or in_runbook or any(name.startswith(AUTOMATION) for name in (identity["invokedBy"].text, agent))


def _caller(record: Fields) -> Caller:
    identity = record["userIdentity"]
    invoked_by = identity["invokedBy"].text
    # "AWS Internal" appears on people's own calls.
    service = invoked_by if invoked_by.endswith((".amazonaws.com", ".amazonaws.com.cn")) else ""
    console = record["sessionCredentialFromConsole"].text.lower() == "true"
    if console and service.startswith(FORWARDERS):
        service = ""
    # Only the issuer names the role with its path. The caller picks the session's name.
    arn = identity["sessionContext"]["sessionIssuer"]["arn"].text or identity["arn"].text
    if service and (identity["type"].text in ("Root", "AWSService") or not arn):
        arn = service
    assumed = identity["type"].text == "AssumedRole"
    return Caller(
        arn or identity["onBehalfOf"]["userId"].text or identity["principalId"].text or "unknown",
        # A stack deployed from the console carries the flag too, but it is a deploy, not an edit.
        console=console and not service,
        session=identity["arn"].text.rpartition("/")[2] if assumed else "",
        address=record["sourceIPAddress"].text,
        agent=record["userAgent"].text[:300],
        invoked_by=service,
        automation=_is_automation(record),
    )


def is_echo(caller: Caller) -> bool:
    """Whether the Tagging API passed the call on without the console's mark. Only its own record can say who called."""
    return caller.invoked_by.startswith(FORWARDERS)


def _partition(arn: str, region: str) -> str:
    if ":" in arn:
        return arn.split(":")[1]
    return "aws-cn" if region.startswith("cn-") else "aws-us-gov" if region.startswith("us-gov-") else "aws"


def read_entry(data: Json) -> TrailEntry:
    """Takes a bare record. Raises Refused for anything else."""
    record = Fields(data)
    name, source = record["eventName"].text, record["eventSource"].text
    try:
        at = datetime.fromisoformat(record["eventTime"].text).timestamp()
    except ValueError:
        at = 0
    if not (name and source and at):
        raise Refused("not a CloudTrail record: it needs an eventName, an eventSource and an eventTime")
    identity, region = record["userIdentity"], record["awsRegion"].text
    params = record["requestParameters"][f"{name}Request"] or record["requestParameters"]
    response = record["responseElements"][f"{name}Response"] or record["responseElements"]
    account = record["recipientAccountId"].text or identity["accountId"].text
    caller = _caller(record)
    request = LoggedRequest(params, response, _partition(identity["arn"].text, region), region, account, caller.arn)
    failed = bool(record["errorCode"].text) or params["dryRun"].text == "true"  # A dry run is logged as an error.
    return TrailEntry(record["eventID"].text or f"{name}@{at}", source, name, at, caller, failed, request)


def history(
    aws: Aws, key: str, value: str, since: float, most: int = MAX_LOOKED_UP, region: str = ""
) -> tuple[list[Json], float]:
    """The records with one attribute, newest first, and the time from which none is left unread."""
    attributes, start = [{"AttributeKey": key, "AttributeValue": value}], datetime.fromtimestamp(since, UTC)
    listed = aws.pages(
        in_region("cloudtrail", region), "LookupEvents", "Events", LookupAttributes=attributes, StartTime=start
    )
    events = list(islice(listed, most))
    complete_from = events[-1]["EventTime"].timestamp() if len(events) == most else since
    # Unlike msgspec, this parser takes half a surrogate pair, which a caller can put in a record.
    return [json.loads(event["CloudTrailEvent"]) for event in events], complete_from
