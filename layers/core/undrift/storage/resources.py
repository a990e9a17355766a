"""Guarded resources in the table: each one's baseline, status, pause, inbox and lease."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from undrift.aws.clients import Json
from undrift.kinds.registry import kind_of
from undrift.model.event import Event
from undrift.model.resource import Baseline, key_of, section_of, within
from undrift.model.status import Guard, Pause, ResourceStatus
from undrift.storage import lease
from undrift.storage.migrations import status_from_format_1
from undrift.storage.pauses import NO_LONGER
from undrift.storage.shedding import MAX_HEARD, MAX_INBOX, pack_event, shed
from undrift.storage.table import (
    FORMAT,
    ConditionFailed,
    Table,
    checked,
    expressions,
    key,
    number,
    number_in,
    pack,
    text,
    unpack,
)

GUARDS = "guard"
KNOWN = "format_version <= :format"  # Also false for a resource that has no record.
NOTHING: Json = {"L": []}


class Moved(Exception):
    """An event, a pause or a revision has come since the record was read."""

    def __init__(self, guard: Guard) -> None:
        self.guard = guard


class LeaseLost(Exception):
    """The lease ran out, or the resource was forgotten."""


def decode(item: Json) -> Guard:
    baseline = unpack(checked(item)["baseline"], Baseline)
    if "standing" in item:  # DynamoDB reserves the word "status".
        status = unpack(item["standing"], ResourceStatus)
    else:
        status = status_from_format_1(unpack(item["recollection"], dict[str, Any]))
    return Guard(
        baseline,
        status,
        unpack(item["break_glass"], Pause) if "break_glass" in item else None,
        [unpack(event, Event) for event in item["inbox"]["L"]],
        int(number_in(item, "seq")),
        item.get("holder", {}).get("S", ""),
        number_in(item, "lease_until"),
        int(number_in(item, "writes")),
    )


def _exclusive(resource: str, refs: Iterable[str]) -> list[str]:
    sections = {section.name for section in kind_of(resource).sections if section.exclusive}
    return [ref for ref in refs if section_of(ref) in sections] if sections else []


def claims(baseline: Baseline) -> list[str]:
    """The items that no other baseline of its kind may have."""
    return _exclusive(baseline.resource, baseline.items)


def other_names(guard: Guard) -> list[str]:
    """What an event may say in place of the resource's id: its name, an item's key, id or value."""
    baseline, status, kind = guard.baseline, guard.status, kind_of(guard.resource)
    ids = [*status.ids.items(), *((ref, old) for old, (ref, _) in status.displaced_ids.items())]
    exclusive = set(_exclusive(guard.resource, (ref for ref, _ in ids)))
    values = (within(baseline.items, section.name).values() for section in kind.sections if section.known_by_value)
    keys = (within(baseline.items, section.name) for section in kind.sections if section.known_by_key)
    held = [item_id for ref, item_id in ids if ref in exclusive]
    return sorted({*baseline.names, *held, *map(key_of, [*exclusive, *claims(baseline)]), *chain(*values, *keys)})


def _standing(status: ResourceStatus) -> Json:
    if len((packed := pack(status))["B"]) <= MAX_HEARD or len(pack(status.events)["B"]) <= MAX_HEARD:
        return packed
    status.events = shed(status.events, MAX_HEARD)
    return pack(status)


def _attributes(guard: Guard, *, baseline: bool = False, status: bool = False) -> dict[str, Json]:
    values = {"format_version": number(FORMAT), "known_as": {"L": list(map(text, other_names(guard)))}}
    if baseline:
        values |= {"baseline": pack(guard.baseline), "revision": number(guard.baseline.revision)}
    if status:
        values["standing"] = _standing(guard.status)
    return values


def _assign(values: Collection[str]) -> str:
    return "SET " + ", ".join(f"{name} = :{name}" for name in values)


class Store:
    def __init__(self, table: Table) -> None:
        self.table = table

    def get(self, resource: str) -> Guard | None:
        item = self.table.get(GUARDS, resource)
        return decode(item) if item else None

    def records(self, after: str = "") -> Iterator[tuple[str, Json]]:
        """Undecoded, so that one which cannot be read stops no other. Their order keeps each kind together."""
        items = self.table.query(GUARDS, "sk > :after", after=text(after)) if after else self.table.query(GUARDS)
        return ((item["sk"]["S"], item) for item in items)

    def guards(self, resources: Collection[str] | None = None, newcomers: bool = False) -> dict[str, Guard]:
        """Those of these resources that are guarded, or all."""
        if resources is not None and len(resources) <= 10:
            found: Iterable[Guard] = filter(None, map(self.get, resources))
        else:
            wanted = None if resources is None else set(resources)
            found = (decode(item) for resource, item in self.records() if wanted is None or resource in wanted)
        return {guard.resource: guard for guard in found if newcomers or not guard.baseline.arrival}

    def several(self, resources: Iterable[str]) -> dict[str, Guard]:
        """As `guards`, in one round trip for each hundred."""
        return {guard.resource: guard for guard in map(decode, self.table.get_many(GUARDS, resources))}

    def starting_with(self, prefix: str, known_as: str = "") -> list[Guard]:
        where, name = ("contains(known_as, :name)", {"name": text(known_as)}) if known_as else ("", {})
        found = self.table.query(GUARDS, "begins_with(sk, :prefix)", where, reverse=False, prefix=text(prefix), **name)
        return list(map(decode, found))

    def lease(self, resource: str, events: Sequence[Event], holder: str, deadline: float) -> Guard | None:
        """One write drops an unguarded id, stores the events, takes a free lease and returns the record.

        The record's `holder` says who has the lease. If it is another, they will see the sequence move.
        """
        also = ", inbox = list_append(inbox, :events) ADD seq :one"
        values = {
            "events": {"L": list(map(pack_event, events))},
            "one": number(1 if events else 0),
            "format": number(FORMAT),
        }
        try:
            item = lease.take(self.table, key(GUARDS, resource), holder, deadline, also, KNOWN, **values)
        except ConditionFailed:
            return None
        guard = decode(item)
        if sum(len(event["B"]) for event in item["inbox"]["L"]) > MAX_INBOX:
            guard.inbox = shed(guard.inbox, MAX_INBOX)
            inbox, sequence = {"L": list(map(pack, guard.inbox))}, number(guard.sequence)
            with suppress(ConditionFailed):  # Whoever has added to it since does this too.
                params = expressions("SET inbox = :inbox", "seq = :seq", inbox=inbox, seq=sequence)
                self.table.write("UpdateItem", Key=key(GUARDS, resource), **params)
        return guard

    def post(self, resource: str, event: Event) -> None:
        """Leaves an event for the next pass."""
        values = {"events": {"L": [pack(event)]}, "one": number(1), "format": number(FORMAT)}
        with suppress(ConditionFailed):
            params = expressions("SET inbox = list_append(inbox, :events) ADD seq :one", KNOWN, **values)
            self.table.write("UpdateItem", Key=key(GUARDS, resource), **params)

    def change(self, old: Guard | None, new: Guard | None) -> bool:
        """One record, with no audit. False if someone else was first."""
        ((verb, params),) = action(old, new).items()
        try:
            self.table.write(f"{verb}Item", **params)
        except ConditionFailed:
            return False
        return True

    def save(
        self,
        guard: Guard,
        *,
        revised: bool = False,
        writing: bool = False,
        release: bool = False,
        others: Sequence[tuple[Guard, Guard]] = (),
    ) -> None:
        """The journal write: stores the status, which has taken in the inbox, unless something has moved.

        `others` are records, before and after, whose baselines must change in the same transaction.
        """
        values = _attributes(guard, baseline=revised, status=True) | {"inbox": NOTHING}
        values |= {"writes": number(guard.writes + 1)} if writing else {}
        update = _assign(values) + " REMOVE recollection" + (", holder, lease_until" if release else "")
        values |= {"holder": text(guard.holder), "seq": number(guard.sequence)}
        params = {
            "Key": key(GUARDS, guard.resource),
            **expressions(update, "holder = :holder AND seq = :seq", **values),
        }
        try:
            if others:
                self.table.transact([{"Update": params}, *(action(old, new) for old, new in others)])
            else:
                self.table.write("UpdateItem", **params)
        except ConditionFailed as failure:
            stored = self.table.get(GUARDS, guard.resource) if others else failure.item
            if stored and (newer := decode(stored)).holder == guard.holder:
                raise Moved(newer) from None
            raise LeaseLost from None
        guard.writes += writing

    def remove(self, guard: Guard) -> None:
        """By the lease's holder. Unlike `forget`, it leaves no mark: a namesake may be adopted."""
        with suppress(ConditionFailed):
            params = expressions("", "holder = :holder", holder=text(guard.holder))
            self.table.write("DeleteItem", Key=key(GUARDS, guard.resource), **params)

    def keep(self, guard: Guard) -> Guard:
        """Stores the status whatever has come since, and returns the record as it is now."""
        values = {"standing": _standing(guard.status), "format_version": number(FORMAT)}
        update = _assign(values) + " REMOVE recollection"
        params = expressions(update, "holder = :holder", holder=text(guard.holder), **values)
        try:
            item = self.table.write("UpdateItem", Key=key(GUARDS, guard.resource), ReturnValues="ALL_NEW", **params)
        except ConditionFailed:
            raise LeaseLost from None
        return decode(item)

    def release(self, guard: Guard) -> None:
        lease.release(self.table, key(GUARDS, guard.resource), guard.holder)


def _pause_attributes(pause: Pause | None) -> dict[str, Json]:
    return {"break_glass": pack(pause), "paused_until": number(pause.until)} if pause else {}


def action(old: Guard | None, new: Guard | None) -> Json:
    """The transaction action that changes a record's baseline or its pause, or makes or deletes the record.

    It leaves an existing status to the lease's holder, and raises the sequence for that holder to see.
    """
    if old is None:
        assert new is not None
        item = key(GUARDS, new.resource) | _attributes(new, baseline=True, status=True)
        item |= {"inbox": NOTHING, "seq": number(0)} | _pause_attributes(new.pause)
        return {"Put": {"Item": item, **expressions("", "attribute_not_exists(pk)")}}
    if new and new.pause and new.baseline == old.baseline:
        # A pause does not depend on the baseline. Only a longer one, stored since the record was read, stops it.
        values = _pause_attributes(new.pause) | {"format_version": number(FORMAT)}
        condition, known = f"({NO_LONGER})", max(new.pause.until, old.pause.until if old.pause else 0)
    else:
        values = _attributes(new, baseline=True) if new else {}
        condition, known = "revision = :known", old.baseline.revision
    condition, expected = f"{condition} AND {KNOWN}", {"known": number(known), "format": number(FORMAT)}
    if old.fenced:
        condition += " AND (attribute_not_exists(writes) OR writes = :writes)"
        expected["writes"] = number(old.writes)
    if new is None:
        return {"Delete": {"Key": key(GUARDS, old.resource), **expressions("", condition, **expected)}}
    params = expressions(_assign(values) + " ADD seq :one", condition, one=number(1), **expected, **values)
    return {"Update": {"Key": key(GUARDS, old.resource), **params}}
