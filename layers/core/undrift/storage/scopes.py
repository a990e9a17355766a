"""Adopted clusters and VPCs, and the resources that were forgotten on purpose."""

from collections.abc import Iterable
from typing import NamedTuple

from undrift.aws.clients import Json, batches
from undrift.model.scope import Scope
from undrift.storage.table import ConditionFailed, Table, expressions, key, row, unpack

SCOPES = "scope"
FORGOTTEN = "forgotten"


class Version(NamedTuple):
    """A scope as it was read."""

    name: str
    scope: Scope
    stored: Json


class Scopes:
    def __init__(self, table: Table) -> None:
        self.table = table

    def all(self) -> dict[str, Scope]:
        return self.table.bodies(SCOPES, Scope)

    def names(self) -> list[str]:
        return [item["sk"]["S"] for item in self.table.query(SCOPES)]

    def get(self, name: str) -> Scope | None:
        return self.table.load(SCOPES, name, Scope)

    def put(self, name: str, scope: Scope | None) -> None:
        if scope is None:
            self.table.delete(SCOPES, name)
        else:
            self.table.save(SCOPES, name, scope)

    def add(self, name: str, scope: Scope) -> bool:
        """False if someone else was first."""
        try:
            self.table.write("PutItem", Item=row(SCOPES, name, scope), **expressions("", "attribute_not_exists(pk)"))
        except ConditionFailed:
            return False
        return True

    def version(self, name: str) -> Version | None:
        item = self.table.get(SCOPES, name)
        return Version(name, unpack(item["body"], Scope), item["body"]) if item else None

    def replace(self, old: Version, scope: Scope) -> Version | None:
        """None if someone has changed or forgotten it since."""
        new = row(SCOPES, old.name, scope)
        try:
            self.table.write("PutItem", Item=new, **expressions("", "body = :old", old=old.stored))
        except ConditionFailed:
            return None
        return Version(old.name, scope, new["body"])

    def forgotten(self) -> dict[str, int]:
        """Each one's last revision."""
        return self.table.bodies(FORGOTTEN, int)

    def was_forgotten(self, resource: str) -> bool:
        return self.table.get(FORGOTTEN, resource) is not None

    def mark_forgotten(self, resources: Iterable[str], forgotten: bool = True) -> None:
        """For those that this table has never guarded. A transaction takes 100 actions."""
        for batch in batches(resources, 100):
            self.table.transact(
                [
                    {"Put": {"Item": row(FORGOTTEN, one, 0)}} if forgotten else {"Delete": {"Key": key(FORGOTTEN, one)}}
                    for one in batch
                ]
            )
