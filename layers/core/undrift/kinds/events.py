"""CloudTrail: reading a record, and asking the history for those whose events were lost."""

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from typing import NamedTuple

from msgspec import json

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import Fields, Request
from undrift.kinds.base import Call, Kind
from undrift.kinds.registry import all_kinds, find_kind
from undrift.model.event import Effect, Event
from undrift.model.incident import Caller
from undrift.model.resource import Refused

MAX_LOOKED_UP = 500  # The history gives 50 records a page, and two pages a second.


class Record(NamedTuple):
    name: str
    caller: Caller
    account: str
    region: str
    failed: bool
    causes: list[Event]  # One for each guardable resource that it changed.
    lost: list[Kind]  # Kinds that it may have changed, without saying which resource.


@cache
def _subscribed() -> dict[tuple[str, str], list[tuple[Kind, Call]]]:
    calls = defaultdict(list)
    for kind in all_kinds():
        for call in kind.calls:
            # Names such as DeleteTags exist in several services.
            calls[f"{call.service}.amazonaws.com", call.name].append((kind, call))
    return dict(calls)


def _caller(record: Fields) -> Caller:
    identity = record["userIdentity"]
    invoked_by = identity["invokedBy"].text
    # "AWS Internal" appears on people's own calls.
    service = invoked_by if invoked_by.endswith((".amazonaws.com", ".amazonaws.com.cn")) else ""
    # Only the issuer names the role with its path. The caller picks the session's name.
    arn = identity["sessionContext"]["sessionIssuer"]["arn"].text or identity["arn"].text
    if service and (identity["type"].text in ("Root", "AWSService") or not arn):
        arn = service
    assumed = identity["type"].text == "AssumedRole"
    return Caller(
        arn or identity["onBehalfOf"]["userId"].text or identity["principalId"].text or "unknown",
        # A stack deployed from the console carries the flag too, but it is a deploy, not an edit.
        console=record["sessionCredentialFromConsole"].text.lower() == "true" and not service,
        session=identity["arn"].text.rpartition("/")[2] if assumed else "",
        address=record["sourceIPAddress"].text,
        agent=record["userAgent"].text[:300],
        invoked_by=service,
    )


def _unwrapped(fields: Fields, wrapper: str) -> Fields:
    return fields[wrapper] or fields


def read_record(data: Json, own_role: str = "") -> Record:
    """Takes a bare record. Raises Refused for anything else."""
    record = Fields(data)
    name, source = record["eventName"].text, record["eventSource"].text
    try:
        at = datetime.fromisoformat(record["eventTime"].text).timestamp()
    except ValueError:
        at = 0
    if not (name and source and at):
        raise Refused("not a CloudTrail record: it needs an eventName, an eventSource and an eventTime")
    caller, region = _caller(record), record["awsRegion"].text
    account = record["recipientAccountId"].text or record["userIdentity"]["accountId"].text
    params = _unwrapped(record["requestParameters"], f"{name}Request")
    # A dry run is logged as an error.
    failed = bool(record["errorCode"].text) or params["dryRun"].text == "true"
    partition = (record["userIdentity"]["arn"].text.split(":")[1:] or [_partition(region)])[0]
    request = Request(params, _unwrapped(record["responseElements"], f"{name}Response"), partition, region, account)

    touched: list[tuple[Call, Effect]] = []
    lost = []
    for kind, call in () if failed else _subscribed().get((source, name), ()):
        effects = list(call.effects(request))
        touched += [(call, t) for t in effects if t.target and (t.among or find_kind(t.target) is kind)]
        # Above 100 KB, CloudTrail drops the parameters whole.
        if not params or params["omitted"] or any(not effect.target for effect in effects):
            lost.append(kind)
    event_id = record["eventID"].text or f"{name}@{at}"
    causes = [
        Event(f"{event_id}#{n}", name, at, caller, call.sections, effect, own=caller.arn == own_role)
        for n, (call, effect) in enumerate(touched)
    ]
    return Record(name, caller, account, region, failed, causes, lost)


def _partition(region: str) -> str:
    return "aws-cn" if region.startswith("cn-") else "aws-us-gov" if region.startswith("us-gov-") else "aws"


class Found(NamedTuple):
    causes: list[Event]
    complete_from: float  # Earlier calls may have been left unread.


def look_up(
    aws: Aws, kind: Kind, resource: str, names: Collection[str], sections: Collection[str], since: float, own_role: str
) -> Found:
    """Calls on one resource, which events may also know by `names`. The history takes one attribute a query."""
    relevant = (call for call in kind.calls if set(call.sections) & set(sections))
    by_name = sorted({call.name for call in relevant if not (kind.indexed and call.indexed)})
    queries = [("ResourceName", resource)] * kind.indexed + [("EventName", name) for name in by_name]
    causes, complete_from = [], since
    for key, value in queries:
        attribute = {"AttributeKey": key, "AttributeValue": value}
        start = datetime.fromtimestamp(since, UTC)
        listed = aws.pages("cloudtrail", "LookupEvents", "Events", LookupAttributes=[attribute], StartTime=start)
        events = list(islice(listed, MAX_LOOKED_UP))  # Newest first.
        if len(events) == MAX_LOOKED_UP:
            complete_from = max(complete_from, events[-1]["EventTime"].timestamp())
        for event in events:
            causes += read_record(json.decode(event["CloudTrailEvent"]), own_role).causes

    def about_it(effect: Effect) -> bool:
        return effect.target == resource or bool(
            effect.among and resource.startswith(effect.among) and effect.target in names
        )

    return Found(sorted((cause for cause in causes if about_it(cause.effect)), key=lambda c: c.at), complete_from)
