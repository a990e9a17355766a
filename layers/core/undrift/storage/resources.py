"""Guarded resources in the table: their baselines, their memories and the lease on each."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from undrift.aws.clients import Json
from undrift.kinds.registry import kind_of
from undrift.model.event import Event
from undrift.model.resource import Baseline, key_of, section_of
from undrift.model.status import Guard, Pause, ResourceStatus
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
    """A cause, a pause or a revision has come since the record was read."""

    def __init__(self, guard: Guard) -> None:
        self.guard = guard


class LeaseLost(Exception):
    """The lease ran out, or the resource was forgotten."""


def decode(item: Json) -> Guard:
    return Guard(
        unpack(checked(item)["baseline"], Baseline),
        unpack(item["recollection"], ResourceStatus),
        unpack(item["break_glass"], Pause) if "break_glass" in item else None,
        [unpack(cause, Event) for cause in item["inbox"]["L"]],
        int(number_in(item, "seq")),
        item.get("holder", {}).get("S", ""),
        number_in(item, "lease_until"),
    )


def _exclusive(resource: str, refs: Iterable[str]) -> list[str]:
    sections = {section.name for section in kind_of(resource).sections if section.exclusive}
    return [ref for ref in refs if section_of(ref) in sections] if sections else []


def claims(baseline: Baseline) -> list[str]:
    """The items that no other baseline of its kind may have."""
    return _exclusive(baseline.resource, baseline.items)


def other_names(baseline: Baseline, ids: dict[str, str]) -> list[str]:
    """What an event may say in place of the resource's id: its name, a subnet's id or an association's."""
    held = {ref: ids[ref] for ref in _exclusive(baseline.resource, ids)}
    return sorted({*baseline.names, *held.values(), *map(key_of, [*held, *claims(baseline)])})


def _texts(values: list[str]) -> Json:
    return {"L": [text(value) for value in values]}


def _baseline_values(guard: Guard) -> dict[str, Json]:
    baseline = guard.baseline
    return {
        "baseline": pack(baseline),
        "revision": number(baseline.revision),
        "known_as": _texts(other_names(baseline, guard.memory.ids)),
    }


def _assign(values: Collection[str]) -> str:
    return "SET " + ", ".join(f"{name} = :{name}" for name in values)


class Store:
    def __init__(self, table: Table) -> None:
        self.table = table

    def get(self, resource: str) -> Guard | None:
        item = self.table.get(GUARDS, resource)
        return decode(item) if item else None

    def items(self, after: str = "") -> Iterator[Json]:
        """Undecoded records in the order of their ids, which keeps each kind together."""
        return self.table.query(GUARDS, "sk > :after", after=text(after)) if after else self.table.query(GUARDS)

    def guards(self, resources: Collection[str] | None = None) -> dict[str, Guard]:
        """Those of these resources that are guarded, or all."""
        if resources is not None and len(resources) <= 10:
            return {guard.resource: guard for guard in filter(None, map(self.get, resources))}
        wanted = None if resources is None else set(resources)
        return {item["sk"]["S"]: decode(item) for item in self.items() if wanted is None or item["sk"]["S"] in wanted}

    def known_as(self, name: str, among: str) -> list[Guard]:
        return [decode(item) for item in self._starting_with(among, "contains(known_as, :name)", name=text(name))]

    def alike(self, resource: str) -> list[Guard]:
        """Every guarded resource of an EC2 id's kind."""
        return [decode(item) for item in self._starting_with(resource.partition("-")[0] + "-")]

    def _starting_with(self, prefix: str, where: str = "", **values: Json) -> Iterator[Json]:
        values["prefix"] = text(prefix)
        return self.table.query(GUARDS, "begins_with(sk, :prefix)", where, reverse=False, **values)

    def lease(self, resource: str, causes: Sequence[Event], holder: str, now: float, until: float) -> Guard | None:
        """One write drops an unguarded id, stores the causes, takes a free lease and returns the record.

        The record's `holder` says who has the lease. If it is another, they will see the sequence move.
        """
        update = (
            "SET inbox = list_append(inbox, :causes), holder = if_not_exists(holder, :holder),"
            " lease_until = if_not_exists(lease_until, :until) ADD seq :one"
        )
        lease = {"holder": text(holder), "until": number(until)}
        news = {"causes": {"L": [pack(cause) for cause in causes]}, "one": number(1 if causes else 0)}
        try:
            guard = self._update(resource, update, KNOWN, format=number(FORMAT), **lease, **news)
        except ConditionFailed:
            return None
        if guard.holder != holder and guard.lease_until <= now:
            with suppress(ConditionFailed):
                take = "SET holder = :holder, lease_until = :until"
                return self._update(resource, take, "holder = :dead", dead=text(guard.holder), **lease)
        return guard

    def save(self, guard: Guard, *, revised: bool = False, release: bool = False) -> None:
        """The journal write: stores the memory, which has taken in the inbox, unless something has moved."""
        values = {"recollection": pack(guard.memory), "inbox": NOTHING}
        values["known_as"] = _texts(other_names(guard.baseline, guard.memory.ids))
        values |= _baseline_values(guard) if revised else {}
        update = _assign(values) + (" REMOVE holder, lease_until" if release else "")
        values |= {"holder": text(guard.holder), "seq": number(guard.sequence)}
        try:
            params = expressions(update, "holder = :holder AND seq = :seq", **values)
            self.table.write("UpdateItem", Key=key(GUARDS, guard.resource), **params)
        except ConditionFailed as failure:
            if failure.item and (newer := decode(failure.item)).holder == guard.holder:
                raise Moved(newer) from None
            raise LeaseLost from None

    def keep(self, guard: Guard) -> Guard:
        """Stores the memory whatever has come since, and returns the record as it is now."""
        try:
            values = {"recollection": pack(guard.memory), "holder": text(guard.holder)}
            return self._update(guard.resource, "SET recollection = :recollection", "holder = :holder", **values)
        except ConditionFailed:
            raise LeaseLost from None

    def release(self, guard: Guard) -> None:
        with suppress(ConditionFailed):
            self._update(guard.resource, "REMOVE holder, lease_until", "holder = :holder", holder=text(guard.holder))

    def _update(self, resource: str, update: str, condition: str, **values: Json) -> Guard:
        params = expressions(update, condition, **values)
        return decode(self.table.write("UpdateItem", Key=key(GUARDS, resource), ReturnValues="ALL_NEW", **params))


def transition(old: Guard | None, new: Guard | None) -> Json:
    """The transaction action that turns one record into another, if its baseline is still the same.

    It leaves an existing memory to the lease's holder, and raises the sequence for that holder to see.
    """
    if old is None:
        assert new is not None
        fresh = {"recollection": pack(new.memory), "inbox": NOTHING, "seq": number(0), "format_version": number(FORMAT)}
        pause = {"break_glass": pack(new.pause)} if new.pause else {}
        item = key(GUARDS, new.resource) | _baseline_values(new) | fresh | pause
        return {"Put": {"Item": item, **expressions("", "attribute_not_exists(pk)")}}
    same = f"revision = :old AND {KNOWN}"
    expected = {"old": number(old.baseline.revision), "format": number(FORMAT)}
    if new is None:
        return {"Delete": {"Key": key(GUARDS, old.resource), **expressions("", same, **expected)}}
    values = _baseline_values(new) if new.baseline != old.baseline else {}
    values |= {"break_glass": pack(new.pause)} if new.pause and new.pause != old.pause else {}
    clauses = [_assign(values)] * bool(values) + ["ADD seq :one"]
    clauses += ["REMOVE break_glass"] if old.pause and not new.pause else []
    params = expressions(" ".join(clauses), same, one=number(1), **expected, **values)
    return {"Update": {"Key": key(GUARDS, old.resource), **params}}
