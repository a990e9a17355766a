"""The one door to AWS and to the time. Clients are built on first use: each one costs a cold start."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

from botocore import xform_name
from botocore.exceptions import ClientError, ConnectionError, HTTPClientError

from undrift.model.resource import DENIED

T = TypeVar("T")
R = TypeVar("R")
Json = dict[str, Any]

# EC2 takes at most 200 filter values in a call.
FILTER_VALUES = 200
# These leave out what a service manages, such as Auto Mode's nodes, unless they are asked for it.
HIDES_MANAGED = ("DescribeInstances", "DescribeNetworkInterfaces")

# Seconds between calls. These rates are fixed for an account and Region, and cannot be raised.
SPACING = {
    "AssociateWebACL": 2.0,
    "DisassociateWebACL": 2.0,
    "GetWebACLForResource": 1.0,
    "ListResourcesForWebACL": 1.0,
    "LookupEvents": 0.5,
}

TRANSIENT = ("Throttl", "RequestLimitExceeded", "TooManyRequests", "ThroughputExceeded", "Unavailable", "Internal")


def in_region(service: str, region: str) -> str:
    """The name of a client for another Region than the session's. With no Region, it is the service's own name."""
    return f"{service}@{region}" if region else service


def service_and_region(client: str) -> tuple[str, str]:
    service, _, region = client.partition("@")
    return service, region


class Clock:
    """Wall time in epoch seconds."""

    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class Aws:
    """One account and Region. Operations go by their API names, as IAM and CloudTrail spell them."""

    def __init__(self, connect: Callable[[str], Any], clock: Clock, threads: int = 1) -> None:
        self.clock, self._threads = clock, threads
        self._connect = connect
        self._clients: dict[str, Any] = {}
        self._free_at: dict[str, float] = {}
        self._lock = threading.Lock()  # A boto3 session is not thread-safe; its clients are.

    def client(self, service: str) -> Any:
        with self._lock:
            if service not in self._clients:
                self._clients[service] = self._connect(service)
            return self._clients[service]

    def call(self, service: str, operation: str, /, **params: Any) -> Json:
        self._pace(operation)
        reply: Json = getattr(self.client(service), xform_name(operation))(**params)
        return reply

    def pages(self, service: str, operation: str, key: str, /, **params: Any) -> Iterator[Any]:
        """Every element of `key` on every page."""
        self._pace(operation)
        for page in self.client(service).get_paginator(xform_name(operation)).paginate(**params):
            yield from page.get(key, ())
            if page.get("NextToken"):
                self._pace(operation)

    def if_there(self, missing: str, service: str, operation: str, /, **params: Any) -> Json | None:
        """As `call`, but None if the error's code is `missing`."""
        try:
            return self.call(service, operation, **params)
        except ClientError as error:
            if error_code(error) != missing:
                raise
            return None

    def describe(self, operation: str, key: str, by: str, values: Iterable[str]) -> Iterator[Json]:
        """EC2 objects by filter. Unlike a list of ids, a filter does not fail when one is missing."""
        size = 100 if operation in ("DescribeManagedPrefixLists", "DescribeRouteTables") else 1000
        name = "Filter" if operation == "DescribeNatGateways" else "Filters"
        more = {"IncludeManagedResources": True} if operation in HIDES_MANAGED else {}
        for batch in batches(values, FILTER_VALUES):
            filters = {name: [{"Name": by, "Values": batch}]}
            yield from self.pages("ec2", operation, key, **filters, MaxResults=size, **more)

    def side_by_side(self, read: Callable[[T], R], jobs: Sequence[T]) -> list[R]:
        """For reads that do not share a rate limit. Raises if any fails."""
        return side_by_side(read, jobs, self._threads)

    def _pace(self, operation: str) -> None:
        if operation in SPACING:
            with self._lock:
                now = self.clock.now()
                start = max(now, self._free_at.get(operation, 0))
                self._free_at[operation] = start + SPACING[operation]
            if start > now:
                self.clock.sleep(start - now)


def side_by_side(read: Callable[[T], R], jobs: Sequence[T], threads: int) -> list[R]:
    if min(threads, len(jobs)) <= 1:
        return list(map(read, jobs))
    from concurrent.futures import Future

    # multiprocessing's pool needs /dev/shm, which Lambda lacks. Ctrl-C would wait for an executor's threads.
    futures: list[Future[R]] = [Future() for _ in jobs]
    waiting = deque(zip(jobs, futures, strict=True))

    def work() -> None:
        with suppress(IndexError):
            while True:
                job, future = waiting.popleft()
                try:
                    future.set_result(read(job))
                except BaseException as error:
                    future.set_exception(error)

    for _ in range(min(threads, len(jobs))):
        threading.Thread(target=work, daemon=True).start()
    try:
        return [future.result() for future in futures]
    finally:
        waiting.clear()


def batches(values: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(values)
    while batch := list(islice(remaining, size)):
        yield batch


def halving(
    job: Callable[[Sequence[T]], R], batch: Sequence[T], ones_fault: Callable[[Exception], bool]
) -> Iterator[tuple[Sequence[T], R | Exception]]:
    """Each part of the batch with its result or error. A part is split while one member may be why it fails."""
    try:
        yield batch, job(batch)
    except Exception as error:
        if len(batch) == 1 or not ones_fault(error):
            yield batch, error
        else:
            yield from halving(job, batch[: len(batch) // 2], ones_fault)
            yield from halving(job, batch[len(batch) // 2 :], ones_fault)


def error_code(error: Exception) -> str:
    return str(error.response.get("Error", {}).get("Code", "")) if isinstance(error, ClientError) else ""


def cause(error: Exception) -> str:
    """A word for the fault, which stays the same for as long as the fault does."""
    return error_code(error) or type(error).__name__


def is_denied(error: Exception) -> bool:
    return error_code(error).startswith(DENIED)


def is_transient(error: Exception) -> bool:
    """Throttling, a fault on AWS's side, or no answer. botocore has already retried it a few times."""
    if not isinstance(error, ClientError):
        return isinstance(error, ConnectionError | HTTPClientError)
    status: int = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return status >= 500 or any(word in error_code(error) for word in TRANSIENT)
