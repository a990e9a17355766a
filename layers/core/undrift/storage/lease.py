"""A lease on one table item: its `holder` has it until `lease_until`, which must outlast that worker."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from botocore.exceptions import BotoCoreError, ClientError

from undrift.aws.clients import Json
from undrift.storage.table import STATE, ConditionFailed, Table, expressions, key, number, number_in, text

MARGIN = 10  # Beyond the worker's deadline, for a call that is still on its way.
TAKE = "SET holder = if_not_exists(holder, :holder), lease_until = if_not_exists(lease_until, :until)"
SEIZE = "SET holder = :holder, lease_until = :until"


def new_holder() -> str:
    return os.urandom(8).hex()


def take(table: Table, place: Json, holder: str, deadline: float, also: str = "", only: str = "", **more: Json) -> Json:
    """One write takes a free lease, `also` updates the item whoever has it, and returns the item.

    Repeating it is harmless, so a retry after a lost reply does not take the worker's own lease for a rival's.
    """
    lease = {"holder": text(holder), "until": number(deadline + MARGIN)}
    params = expressions(TAKE + also, only, **lease, **more)
    item = table.write("UpdateItem", Key=place, ReturnValues="ALL_NEW", **params)
    if item["holder"] != text(holder) and number_in(item, "lease_until") <= table.aws.clock.now():
        with suppress(ConditionFailed):
            params = expressions(SEIZE, "holder = :dead OR holder = :holder", dead=item["holder"], **lease)
            return table.write("UpdateItem", Key=place, ReturnValues="ALL_NEW", **params)
    return item


def release(table: Table, place: Json, holder: str) -> None:
    with suppress(ConditionFailed):
        params = expressions("REMOVE holder, lease_until", "holder = :holder", holder=text(holder))
        table.write("UpdateItem", Key=place, **params)


@contextmanager
def leased(table: Table, name: str, deadline: float) -> Iterator[bool]:
    """A lease on an item that holds nothing else. False if another worker has it."""
    place, holder, ours = key(STATE, name), new_holder(), True  # A take whose reply is lost may have succeeded.
    try:
        ours = take(table, place, holder, deadline)["holder"] == text(holder)
        yield ours
    finally:
        if ours:
            with suppress(BotoCoreError, ClientError):  # It runs out by itself, and the work under it is done.
                release(table, place, holder)
