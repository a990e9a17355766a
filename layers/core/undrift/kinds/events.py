"""What CloudTrail's records say about guarded resources, by the calls that the kinds declare."""

from collections import defaultdict
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from undrift.aws.clients import Aws, Json
from undrift.aws.cloudtrail import history, read_entry
from undrift.kinds.base import Call, Kind
from undrift.kinds.registry import all_kinds, find_kind
from undrift.model.event import Effect, Event
from undrift.model.incident import Caller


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


def read_record(data: Json, own_role: str = "") -> Record:
    """Takes a bare record. Raises Refused for anything else."""
    event_id, source, name, at, caller, failed, request = read_entry(data)
    record = Record(name, caller, request.account, request.region, failed, [], [])
    own = caller.arn == own_role
    if failed:
        return record
    for kind, call in _subscribed().get((source, name), ()):
        effects = list(call.effects(request))
        for effect in effects:
            if effect.target and (effect.among or find_kind(effect.target) is kind):
                numbered = f"{event_id}#{len(record.causes)}"
                record.causes.append(Event(numbered, name, at, caller, call.sections, effect, own=own))
        # Above 100 KB, CloudTrail drops the parameters whole.
        if not request.params or request.params["omitted"] or any(not effect.target for effect in effects):
            record.lost.append(kind)
    return record


class Found(NamedTuple):
    causes: list[Event]
    complete_from: float  # Earlier calls may have been left unread.


def look_up(
    aws: Aws,
    kind: Kind,
    resource: str,
    names: Collection[str],
    sections: Collection[str],
    since: float,
    own_role: str,
    whole: bool = False,
) -> Found:
    """Calls on one resource, which events may also know by `names`; if `whole`, its creation and deletion too.

    The history takes one attribute a query.
    """
    relevant = (call for call in kind.calls if set(call.sections) & set(sections) or (whole and not call.sections))
    queries = sorted({("EventName", call.name) for call in relevant if not (kind.indexed and call.indexed)})
    if kind.indexed:
        queries.insert(0, ("ResourceName", resource))
    causes, complete_from = [], since
    for key, value in queries:
        records, read_from = history(aws, key, value, since)
        complete_from = max(complete_from, read_from)
        causes += [cause for record in records for cause in read_record(record, own_role).causes]

    def about_it(effect: Effect) -> bool:
        return effect.target == resource or bool(
            effect.among and resource.startswith(effect.among) and effect.target in names
        )

    return Found(sorted((cause for cause in causes if about_it(cause.effect)), key=lambda c: c.at), complete_from)
