"""Whether undrift can read this account's own CloudTrail records of the calls that it subscribes to."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from undrift.alerts.phrases import count
from undrift.aws.clients import Aws, Json
from undrift.aws.cloudtrail import history, read_entry
from undrift.aws.fields import HIDDEN
from undrift.kinds.base import Call, Kind
from undrift.kinds.registry import all_kinds, find_kind
from undrift.model.resource import Refused
from undrift_cli.health.redaction import redacted
from undrift_cli.health.verdict import Health
from undrift_cli.invocation import Deployed
from undrift_cli.patterns import deployed_prefixes

DAYS = 90  # All that the history keeps.
PAGE = 50
QUIET = 4 * PAGE  # An account with fewer writes than this needs no query for each call.
CLASSIC = (
    "2012-06-01"  # The API of Classic Load Balancers, which shares its source and some names with the present one.
)
UNTOLD = (*HIDDEN, '"groupName"')  # The record itself leaves items out: it masks them, or gives a peer only by name.
CURE = "Report the samples as a bug. Until then the sweep finds such changes, but may not learn who made them."

Readers = list[tuple[Kind, Call]]


def check(cli: Deployed) -> Health:
    subscribed: dict[tuple[str, str], Readers] = defaultdict(list)
    for kind in all_kinds():
        for call in kind.calls:
            subscribed[f"{call.service}.amazonaws.com", call.name].append((kind, call))
    read: Counter[tuple[str, str]] = Counter()
    faults: dict[tuple[str, str], list[Json]] = defaultdict(list)  # By the call's name, and what is wrong.
    for record in _recent(cli.aws, {name for _, name in subscribed}):
        called = record.get("eventSource", ""), record.get("eventName", "")
        if called in subscribed and not record.get("errorCode") and record.get("apiVersion") != CLASSIC:
            read[called] += 1
            if fault := _fault(cli, record, subscribed[called]):
                faults[called[1], fault].append(record)
    if not faults:
        seen = f"{len(read)} of the {len(subscribed)} subscribed calls"
        return Health(f"{count(read.total(), 'recent record')} read, of {seen}")
    said = (f"{name} {fault} ({count(len(records), 'record')})" for (name, fault), records in faults.items())
    return Health("; ".join(said), CURE, tuple(redacted(records[0]) for records in faults.values()))


def _recent(aws: Aws, names: set[str]) -> Iterator[Json]:
    """The latest page of each call. The history takes one name a query, and two queries a second."""
    since = aws.clock.now() - DAYS * 86400
    writes, _ = history(aws, "ReadOnly", "false", since, QUIET)
    if len(writes) < QUIET:
        yield from writes
    else:
        for name in sorted(names):
            yield from history(aws, "EventName", name, since, PAGE)[0]


def _fault(cli: Deployed, record: Json, readers: Readers) -> str:
    try:
        entry = read_entry(record)
    except Refused:
        return "has no time"
    if entry.caller.arn == "unknown":
        return "names no caller"
    readers = [(kind, call) for kind, call in readers if not (call.unless and call.unless(entry.caller))]
    if not readers or entry.failed or not entry.request.params or entry.request.params["omitted"]:
        return ""  # CloudTrail drops parameters above 100 KB, and a sweep follows such a record.
    try:
        effects = [(kind, call, effect) for kind, call in readers for effect in call.effects(entry.request)]
    except Exception as error:
        return f"cannot be parsed: {type(error).__name__}"
    # The Tagging API reports the resources that it failed on inside a success.
    if any(not effect.target for *_, effect in effects) or not (
        effects or entry.request.response["failedResourcesMap"]
    ):
        return "names no resource"
    guardable = [(kind, call, e) for kind, call, e in effects if e.among or find_kind(e.target) is kind]
    if any(effect.vague for *_, effect in guardable) and not any(sign in json.dumps(record) for sign in UNTOLD):
        return "does not show what it changed"
    if guardable and not any(_passes(cli, record, kind, call) for kind, call, _ in guardable):
        return "would not match the stack's rule"
    return ""


def _passes(cli: Deployed, record: Json, kind: Kind, call: Call) -> bool:
    """A rule lets through a record that lacks the field which it selects by."""
    if not call.selector:
        return True
    values = list(_leaves(record.get("requestParameters"), call.selector.path.split(".")))
    wanted = tuple(deployed_prefixes(kind, call.selector, cli.place))
    return not values or any(str(value).startswith(wanted) for value in values)


def _leaves(value: Any, path: list[str]) -> Iterator[object]:
    if isinstance(value, list):
        yield from (leaf for element in value for leaf in _leaves(element, path))
    elif isinstance(value, dict):
        yield from _leaves(value[path[0]], path[1:]) if path and path[0] in value else ()
    elif not path:
        yield value
