"""The DynamoDB table: its keys, its stored format and its calls. docs/architecture.md has the layout."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from botocore.exceptions import ClientError
from msgspec import json

from undrift.aws.clients import Aws, Json, batches, error_code
from undrift.model.resource import Refused
from undrift.storage.overflow import Overflow

T = TypeVar("T")

FORMAT = 2
STATE = "state"  # The partition of what a deployment has only one of.
CONFLICTS = {"TransactionConflictException", "TransactionConflict"}
# The last two are from a cancelled transaction's reasons.
THROTTLES = {
    "ThrottlingException",
    "ProvisionedThroughputExceededException",
    "ThrottlingError",
    "ProvisionedThroughputExceeded",
}
WAITS = (0.05, 0.2, 0.5, 1)
# All baselines share one partition, which takes 1,000 write units a second. A large import outruns that.
THROTTLED_WAITS = (*WAITS, 2, 4, 8, 15)


class NewerFormat(Refused):
    pass


class ConditionFailed(Exception):
    """`item` is what the table held, if the write asked for it and there was one."""

    def __init__(self, item: Json | None = None) -> None:
        self.item = item


def pack(value: object) -> Json:
    # Compressed, a group with a thousand rules fits one item, and a write costs by the kilobyte.
    return {"B": zlib.compress(json.encode(value), 1)}


def unpack(attribute: Json, shape: type[T]) -> T:
    return json.decode(zlib.decompress(attribute["B"]), type=shape)


def text(value: str) -> Json:
    return {"S": value}


def number(value: float) -> Json:
    return {"N": repr(value)}


def number_in(item: Json, name: str) -> float:
    return float(item[name]["N"]) if name in item else 0


def key(partition: str, name: str) -> Json:
    return {"pk": text(partition), "sk": text(name)}


def row(partition: str, name: str, body: object, **more: Json) -> Json:
    return key(partition, name) | {"format_version": number(FORMAT), "body": pack(body)} | more


def checked(item: Json) -> Json:
    if (found := number_in(item, "format_version")) > FORMAT:
        name = item["sk"]["S"]
        raise NewerFormat(f"{name} is stored in format {found:g}, and this undrift reads up to {FORMAT}: upgrade it")
    return item


def expressions(update: str = "", condition: str = "", **values: Json) -> Json:
    """The expression parameters of a write. Each value is named `:name` in them."""
    params = {
        "UpdateExpression": update,
        "ConditionExpression": condition,
        "ExpressionAttributeValues": {f":{name}": value for name, value in values.items()},
    }
    return {name: value for name, value in params.items() if value}


def _codes(error: ClientError) -> list[str]:
    """A cancelled transaction has one for each of its actions."""
    return [reason.get("Code") for reason in error.response.get("CancellationReasons", ())] or [error_code(error)]


def is_busy(error: Exception) -> bool:
    """Whether a write failed only because others were writing too."""
    codes = _codes(error) if isinstance(error, ClientError) else []
    return not (CONFLICTS | THROTTLES).isdisjoint(codes) and "ConditionalCheckFailed" not in codes


class Table:
    def __init__(self, aws: Aws, name: str) -> None:
        self.aws, self.name, self.overflow = aws, name, Overflow(aws, name)

    def write(self, operation: str, **params: Any) -> Json:
        """One PutItem, UpdateItem or DeleteItem. Returns the attributes that it asked for, and only new ones whole."""
        if "ConditionExpression" in params:
            params["ReturnValuesOnConditionCheckFailure"] = "ALL_OLD"
        try:
            with self.overflow.writing(params) as request:
                item: Json = self._send(operation, WAITS, TableName=self.name, **request).get("Attributes", {})
                if params.get("ReturnValues") == "ALL_OLD":
                    self.overflow.note(item)  # Another process may have written it, unseen by this one.
                    return item
        except ClientError as error:
            if error_code(error) != "ConditionalCheckFailedException":
                raise
            old = error.response.get("Item")
            raise ConditionFailed(old and self.overflow.read(checked(old))) from None
        return self.overflow.read(item)

    def transact(self, actions: list[Json]) -> None:
        """At most 100 actions and 4 MB. Raises ConditionFailed with the key of the first action that failed."""
        try:
            with ExitStack() as stack:
                named = [
                    {verb: {"TableName": self.name, **stack.enter_context(self.overflow.writing(body))}}
                    for action in actions
                    for verb, body in action.items()
                ]
                self._send("TransactWriteItems", THROTTLED_WAITS, TransactItems=named)
        except ClientError as error:
            if "ConditionalCheckFailed" not in (codes := _codes(error)):
                raise
            (body,) = actions[codes.index("ConditionalCheckFailed")].values()
            raise ConditionFailed(body.get("Key") or body["Item"]) from None

    def _send(self, operation: str, waits: Sequence[float], **params: Any) -> Json:
        """botocore retries neither a write that meets a transaction, nor a transaction that is cancelled."""
        for wait in waits:
            try:
                return self.aws.call("dynamodb", operation, **params)
            except ClientError as error:
                # A conflict that outlasts the short waits is for the caller to work round.
                if not is_busy(error) or (wait > WAITS[-1] and THROTTLES.isdisjoint(_codes(error))):
                    raise
                self.aws.clock.sleep(wait)
        return self.aws.call("dynamodb", operation, **params)

    def get(self, partition: str, name: str) -> Json | None:
        reply = self.aws.call("dynamodb", "GetItem", TableName=self.name, Key=key(partition, name), ConsistentRead=True)
        return self.overflow.read(checked(reply["Item"])) if "Item" in reply else None

    def get_many(self, partition: str, names: Iterable[str]) -> Iterator[Json]:
        """A call takes 100 keys, and may succeed while leaving some of them for the next."""
        for batch in batches(sorted(names), 100):
            asked = {self.name: {"Keys": [key(partition, name) for name in batch], "ConsistentRead": True}}
            while asked:
                reply = self.aws.call("dynamodb", "BatchGetItem", RequestItems=asked)
                yield from map(self.overflow.read, reply["Responses"].get(self.name, ()))
                if asked := reply.get("UnprocessedKeys", {}):
                    self.aws.clock.sleep(0.2)

    def query(
        self, partition: str, names: str = "", where: str = "", *, reverse: bool = False, **values: Json
    ) -> Iterator[Json]:
        """A partition's items, unchecked. `names` is a condition on `sk`, and `where` a filter."""
        params = expressions("", "", pk=text(partition), **values) | ({"FilterExpression": where} if where else {})
        items = self.aws.pages(
            "dynamodb",
            "Query",
            "Items",
            TableName=self.name,
            KeyConditionExpression=f"pk = :pk AND {names}" if names else "pk = :pk",
            ConsistentRead=True,
            ScanIndexForward=not reverse,
            **params,
        )
        return map(self.overflow.read, items)

    def load(self, partition: str, name: str, shape: type[T]) -> T | None:
        item = self.get(partition, name)
        return unpack(item["body"], shape) if item else None

    def bodies(self, partition: str, shape: type[T]) -> dict[str, T]:
        return {item["sk"]["S"]: unpack(checked(item)["body"], shape) for item in self.query(partition)}

    def save(self, partition: str, name: str, body: object, **more: Json) -> None:
        self.put(row(partition, name, body, **more))

    def put(self, item: Json) -> None:
        known = expressions("", "attribute_not_exists(pk) OR format_version <= :format", format=number(FORMAT))
        self.write("PutItem", Item=item, ReturnValues="ALL_OLD", **known)

    def delete(self, partition: str, name: str) -> Json:
        """Returns the item that was there, or an empty one."""
        return self.write("DeleteItem", Key=key(partition, name), ReturnValues="ALL_OLD")
