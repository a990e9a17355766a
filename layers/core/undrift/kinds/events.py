"""What CloudTrail's records say about guarded resources, by the calls that the kinds declare."""

from collections.abc import Collection
from typing import NamedTuple

from undrift.aws.clients import Aws, Json
from undrift.aws.cloudtrail import history, read_entry
from undrift.kinds.base import Call, Kind
from undrift.kinds.registry import find_kind, kinds_hearing
from undrift.log import log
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


def _subscribed(source: str, name: str) -> list[tuple[Kind, Call]]:
    """Names such as DeleteTags exist in several services."""
    service = source.removesuffix(".amazonaws.com")
    calls = ((kind, call) for kind in kinds_hearing(service, name) for call in kind.calls)
    return [(kind, call) for kind, call in calls if (f"{call.service}.amazonaws.com", call.name) == (source, name)]


def read_record(data: Json, own_role: str = "") -> Record:
    """Takes a bare record. Raises Refused for anything else."""
    event_id, source, name, at, caller, failed, request = read_entry(data)
    record = Record(name, caller, request.account, request.region, failed, [], [])
    own = caller.arn == own_role
    if failed:
        return record
    for kind, call in _subscribed(source, name):
        if call.unless and call.unless(caller):
            continue
        try:
            effects = list(call.effects(request))
        except Exception:  # A shape that nobody foresaw must not hide the change, nor the records after it.
            log.warning("Could not read a record", exc_info=True, extra={"call": name, "event": event_id})
            effects = [Effect("")]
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
    region: str = "",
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
        records, read_from = history(aws, key, value, since, region=region)
        complete_from = max(complete_from, read_from)
        causes += [cause for record in records for cause in read_record(record, own_role).causes]

    def about_it(effect: Effect) -> bool:
        return effect.target == resource or bool(
            effect.among and resource.startswith(effect.among) and effect.target in names
        )

    return Found(sorted((cause for cause in causes if about_it(cause.effect)), key=lambda c: c.at), complete_from)
