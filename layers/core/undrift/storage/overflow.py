"""Values too large for their item. DynamoDB refuses an item above 400 KB, and AWS's quotas allow more drift than that.

Such a value is stored in pages first, and its item then points to them. Pages never change, and no two values share
one, so whoever holds a pointer reads a whole value. A guarded resource's record is thus at most a baseline, a status
and an inbox of 100 KB each, with room for the rest.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from botocore.exceptions import BotoCoreError, ClientError

from undrift.aws.clients import Aws, Json, is_transient

OVERFLOW = "overflow"
MAX_INLINE = 100_000
PAGE = 300_000
LINGER = 3600  # Pages outlive their pointer by this, for a reader who has just fetched it.

ItemKey = tuple[str, str]


def _place(item: Json) -> ItemKey:
    return item["pk"]["S"], item["sk"]["S"]


def _is_pointer(value: Json) -> bool:
    return OVERFLOW in value.get("M", ())


def _keys(pointer: Json) -> list[Json]:
    return [{"pk": {"S": OVERFLOW}, "sk": name} for name in pointer["M"][OVERFLOW]["L"]]


class Overflow:
    def __init__(self, aws: Aws, table: str) -> None:
        self.aws, self.table = aws, table
        self._pointers: dict[ItemKey, Json] = {}  # By attribute, as this process last saw them.

    def note(self, item: Json) -> Json:
        """The item's pointers. The write that replaces them lets their pages expire."""
        if pointers := {name: value for name, value in item.items() if _is_pointer(value)}:
            self._pointers[_place(item)] = pointers
        return pointers

    def read(self, item: Json) -> Json:
        """The item with its values in place. One whose pages are gone keeps its pointer, and fails to unpack."""
        if not (pointers := self.note(item)):
            return item
        whole = dict(item)
        for name, pointer in pointers.items():
            pages = [self._call("GetItem", Key=key, ConsistentRead=True).get("Item") for key in _keys(pointer)]
            if all(pages):
                whole[name] = {"B": b"".join(page["page"]["B"] for page in pages if page)}
        return whole

    @contextmanager
    def writing(self, request: Json) -> Iterator[Json]:
        """A write's parameters, with a pointer for each large value. An update must set `name` from `:name`."""
        field = "Item" if "Item" in request else "ExpressionAttributeValues"
        values, place = request.get(field, {}), _place(request.get("Key") or request["Item"])
        large = {name: value["B"] for name, value in values.items() if len(value.get("B", b"")) > MAX_INLINE}
        new = {name: self._store(data, values.get("expires")) for name, data in large.items()}
        try:
            yield request | {field: values | new} if new else request
        except ClientError as error:
            # botocore's retry of a write that landed is refused too, and so is no proof that the pages are unused.
            if not is_transient(error) and not error.response.get("ResponseMetadata", {}).get("RetryAttempts"):
                self._retire(list(new.values()))
            raise
        old = self._pointers.pop(place, {})
        kept = {name: old[name] for name in old if "UpdateExpression" in request and f":{name}" not in values}
        # botocore's retry of a write that landed finds that write's own pointers.
        self._retire([pointer for name, pointer in old.items() if name not in kept and pointer not in new.values()])
        if pointers := kept | {name.removeprefix(":"): pointer for name, pointer in new.items()}:
            self._pointers[place] = pointers

    def _store(self, data: bytes, expires: Json | None) -> Json:
        name, starts = os.urandom(12).hex(), range(0, len(data), PAGE)
        pointer = {"M": {OVERFLOW: {"L": [{"S": f"{name}/{start}"} for start in starts]}}}
        for key, start in zip(_keys(pointer), starts, strict=True):
            page = {"page": {"B": data[start : start + PAGE]}} | ({"expires": expires} if expires else {})
            self._call("PutItem", Item=key | page)
        return pointer

    def _retire(self, pointers: list[Json]) -> None:
        for key in (key for pointer in pointers for key in _keys(pointer)):
            soon = {":soon": {"N": str(int(self.aws.clock.now()) + LINGER)}}
            with suppress(BotoCoreError, ClientError):  # A page that stays costs only its storage.
                self._call(
                    "UpdateItem", Key=key, UpdateExpression="SET expires = :soon", ExpressionAttributeValues=soon
                )

    def _call(self, operation: str, **params: object) -> Json:
        return self.aws.call("dynamodb", operation, TableName=self.table, **params)
