"""Who has written to some resources lately, by CloudTrail's history: the candidates for `--trust`."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from undrift.alerts.callers import is_balancer_controller, who
from undrift.controller.compare import trusts
from undrift.controller.runtime import Runtime
from undrift.kinds.events import read_record
from undrift.kinds.registry import kind_of
from undrift.model.event import Event
from undrift.model.incident import Caller
from undrift.model.status import Guard
from undrift.storage.resources import other_names

DAYS = 30
BUDGET = 4  # Seconds. The history answers two queries a second for the whole account.
EVERY_WRITE = ("ReadOnly", "false")


class Writer(NamedTuple):
    arn: str
    name: str  # In words, with its tool.
    calls: int


def recent_writers(runtime: Runtime, guards: Sequence[Guard]) -> list[Writer]:
    """The busiest first, from as much of the history as the budget allows.

    Leaves out console sessions, AWS's own services, controllers' additions and whoever is already trusted.
    """
    clock = runtime.clock
    deadline, since = clock.now() + BUDGET, datetime.fromtimestamp(clock.now() - DAYS * 86400, UTC)
    known: dict[str, list[Guard]] = defaultdict(list)  # By whatever an event may call them.
    for guard in guards:
        for name in (guard.resource, *other_names(guard)):
            known[name].append(guard)
    callers: dict[str, Caller] = {}  # By event, as queries overlap.
    for key, value in _queries(guards):
        if clock.now() >= deadline:
            break
        attributes = [{"AttributeKey": key, "AttributeValue": value}]
        page = runtime.aws.call("cloudtrail", "LookupEvents", LookupAttributes=attributes, StartTime=since)
        for event in page.get("Events", ()):
            for cause in read_record(json.loads(event["CloudTrailEvent"]), runtime.settings.role_arn).causes:
                if any(_is_candidate(cause, guard) for guard in known.get(cause.effect.target, ())):
                    callers[event["EventId"]] = cause.caller
        if (key, value) == EVERY_WRITE and not page.get("NextToken"):
            break
    names = {caller.arn: who(caller) for caller in callers.values()}
    calls = Counter(caller.arn for caller in callers.values())
    return [Writer(arn, names[arn], number) for arn, number in calls.most_common()]


def _queries(guards: Sequence[Guard]) -> Iterator[tuple[str, str]]:
    """In a quiet account, one page has every write. Otherwise the largest resources are asked about first."""
    yield EVERY_WRITE
    ranked = sorted(guards, key=_size, reverse=True)
    yield from (("ResourceName", guard.resource) for guard in ranked if kind_of(guard.resource).indexed)
    unindexed = {kind for guard in guards if not (kind := kind_of(guard.resource)).indexed}
    yield from sorted({("EventName", call.name) for kind in unindexed for call in kind.calls if call.sections})


def _size(guard: Guard) -> int:
    """In rules, entries and routes, which is what pipelines write. Every subnet has attributes, written or not."""
    kind = kind_of(guard.resource)
    items = (ref for ref in guard.baseline.items if not ref.startswith("tags/"))
    return sum(max(kind.edition, kind.section(ref).edition) == 1 for ref in items)


def _is_candidate(cause: Event, guard: Guard) -> bool:
    caller, wrote = cause.caller, cause.effect.wrote
    if not guard.resource.startswith(cause.effect.among or cause.effect.target):
        return False  # Tagging a subnet is no write to the ACL that has it.
    program = caller.arn.startswith("arn:") and not caller.console and ":role/aws-service-role/" not in caller.arn
    controller = is_balancer_controller(caller) or (bool(wrote) and wrote.keys() <= guard.status.others)
    return program and not (cause.own or controller or trusts(guard.baseline, caller))
