"""The sandbox with a generated fleet in it, a meter on every call, and an endpoint for other processes."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple, Self

from botocore.awsrequest import AWSRequest
from moto.dynamodb.comparisons import get_filter_expression
from moto.dynamodb.models.dynamo_type import DynamoType
from msgspec import json

from bench.fleet import Fleet
from bench.processes import BUILD, UNDRIFT, Code, Run, run
from bench.wire import Request, serving
from undrift.aws.clients import Clock, Json
from undrift.operations import baselines
from undrift.operations.commit import commit
from undrift.storage.outbox import OUTBOX
from undrift_sandbox import Sandbox, clients

PAGE_BYTES = 2**20


class Metered(NamedTuple):
    request: Request
    service: str
    operation: str
    at: float
    cpu: float  # The sandbox's own.
    read_units: float
    write_units: float


class Rig(Sandbox):
    def __init__(self, fleet: int = 0, clock: Clock | None = None, estate: bool = True) -> None:
        super().__init__(clock=clock, estate=estate)
        self.fleet = Fleet(fleet)
        self._meter: list[Metered] | None = None

    def __enter__(self) -> Self:
        super().__enter__()
        self.endpoint = self._cleanup.enter_context(serving(self.answer))
        return self

    @property
    def table(self) -> Any:
        return self.account.moto.dynamodb.get_table(self.settings.table_name)

    def environment(self, caller: str = "operator") -> dict[str, str]:
        return clients.environment(self.endpoint.url, caller)

    def undrift(self, *arguments: str | Path, status: int = 0) -> Run:
        return run([UNDRIFT, *arguments], self.environment(), status)

    def adopt(self, resources: Collection[str], trust: Sequence[str] | None = None) -> None:
        """As set-up. Its notice is dropped, and so are the events of what came before."""
        runtime = self.runtime()
        commit(runtime, baselines.adopt(runtime, resources, trust=trust), "operator")
        for item in list(runtime.table.query(OUTBOX)):
            runtime.table.delete(OUTBOX, item["sk"]["S"])
        self.messages.clear()
        self.events.clear()

    @property
    def built(self) -> Code:
        """The handler and the layer, as `sam build` left them, with the template's variables."""
        properties = self.reconcile.properties
        variables = {name: str(value) for name, value in properties["Variables"].items()}
        folders = [BUILD / "ReconcileFunction", BUILD / "CoreLayer" / "python"]
        return Code(properties["Handler"], folders, self.environment(self.reconcile.caller) | variables)

    @contextmanager
    def metered(self) -> Iterator[list[Metered]]:
        self._meter = []
        try:
            yield self._meter
        finally:
            self._meter = None

    def _answer(self, request: Any) -> clients.Reply:
        """For clients in this process."""
        headers = {name.title(): v.decode() if isinstance(v, bytes) else v for name, v in request.headers.items()}
        body = request.body or b""
        return self.answer(
            Request(request.method, request.url, headers, body.encode() if isinstance(body, str) else body)
        )

    def answer(self, request: Request) -> clients.Reply:
        at, cpu = self.clock.now(), time.thread_time()
        service, operation = request.service, request.operation
        read = written = 0.0
        if service == "ec2":
            reply = self.fleet.answer(request, self._emulate)
        elif operation == "Query" or (service == "dynamodb" and self._meter is not None):
            reply, read, written = self._table_call(request, json.decode(request.body))
        else:
            reply = self._emulate(request)
        if self._meter is not None:
            self._meter.append(Metered(request, service, operation, at, time.thread_time() - cpu, read, written))
        return reply

    def _emulate(self, request: Request) -> clients.Reply:
        return super()._answer(AWSRequest(request.method, request.url, request.headers, request.body).prepare())

    def _table_call(self, request: Request, params: Json) -> tuple[clients.Reply, float, float]:
        """With the units that DynamoDB would bill: one for 4 KB read consistently, or for 1 KB written."""
        price = 1 if params.get("ConsistentRead") else 0.5
        if request.operation == "Query":
            page, size = self._query(params)
            return (200, {}, json.encode(page)), _units(size, 4096) * price, 0
        actions = [body for action in params.get("TransactItems", ()) for body in action.values()]
        keys = [action.get("Key") or action["Item"] for action in actions or [params]]
        before = list(map(self._size, keys))
        reply = self._emulate(request)
        if request.operation == "GetItem":
            return reply, _units(before[0], 4096) * price, 0
        units = sum(_units(max(sizes), 1024) for sizes in zip(before, map(self._size, keys), strict=True))
        return reply, 0, units * (2 if actions else 1)

    def _size(self, key: Json) -> int:
        item = self.table.items.get(DynamoType(key["pk"]), {}).get(DynamoType(key["sk"]))
        return item.size() if item else 0

    def _query(self, params: Json) -> tuple[Json, int]:
        """One page, and the bytes read for it. moto would copy every item in the table for each page."""
        values, names = params["ExpressionAttributeValues"], params.get("ExpressionAttributeNames")
        in_range, wanted = (
            get_filter_expression(params.get(name), names, values)
            for name in ("KeyConditionExpression", "FilterExpression")
        )
        with self.account.moto.mounted():
            partition = {key.value: item for key, item in self.table.items.get(DynamoType(values[":pk"]), {}).items()}
            order = sorted(partition, reverse=not params.get("ScanIndexForward", True))
            if start := params.get("ExclusiveStartKey"):
                order = order[order.index(start["sk"]["S"]) + 1 :]
            page: Json = {"Items": []}
            size = 0
            for count, item in enumerate(filter(in_range.expr, map(partition.__getitem__, order)), 1):
                size += item.size()
                attributes = item.to_json()["Attributes"]
                if wanted.expr(item):
                    page["Items"].append(attributes)
                if size >= PAGE_BYTES or count == params.get("Limit"):
                    page["LastEvaluatedKey"] = {name: attributes[name] for name in ("pk", "sk")}
                    break
            return page, size


def _units(size: int, unit: int) -> int:
    return max(1, ceil(size / unit))
