"""Simulated time, and workers that take turns in it: each gives way just before and just after a call."""

import heapq
from itertools import count
from types import SimpleNamespace
from typing import NamedTuple

from botocore.exceptions import ReadTimeoutError
from botocore.hooks import HierarchicalEmitter
from greenlet import getcurrent, greenlet

from tests.schedules.table import refusal
from undrift.aws.clients import Clock

TRAVEL = 0.005  # Of a request, and again of its reply.


class Killed(BaseException):
    """Lambda has stopped the worker. Whatever runs on the way out can no longer reach AWS."""


class Mishap(NamedTuple):
    """What befalls a coming call."""

    kind: str
    skip: int = 0  # How many calls go well first.
    only: str | tuple = ""  # Counts only the calls whose names start like this.


STALLS = {"stall before": ("before", 20), "stall after": ("after", 20), "lag before": ("before", 2)}
MISHAPS = ("kill before", "kill after", "throttle", "outage", "lose reply", "send twice", *STALLS)
OUTAGE = 40


class Timeline(Clock):
    def __init__(self, start):
        self.time, self.agenda, self.order = start, [], count()
        self.horizon, self.main = start, getcurrent()

    def now(self):
        return self.time

    def tick(self):
        """No two things happen at the very same time."""
        self.time += 1e-5
        return self.time

    def later(self, seconds, action):
        heapq.heappush(self.agenda, (self.time + seconds, next(self.order), action))

    def sleep(self, seconds):
        if self.time + seconds < min(self.horizon, self.agenda[0][0] if self.agenda else self.horizon):
            self.time += seconds
        else:
            self.later(seconds, getcurrent().switch)
            self.main.switch()

    def run(self, seconds):
        self.horizon = self.time + seconds
        while self.agenda and self.agenda[0][0] <= self.horizon:
            at, _, action = heapq.heappop(self.agenda)
            self.time = max(self.time, at)
            action()
        self.time = max(self.time, self.horizon)


class Worker(greenlet):
    """One invocation of the function, or one command of an operator's."""

    def __init__(self, world, name, job, timeout, operator=False):
        super().__init__(parent=world.clock.main)
        self.world, self.name, self.job, self.operator = world, name, job, operator
        self.deadline = world.clock.now() + timeout
        self.killed = self.troubled = self.resending = False
        self.locked_out = False  # It has found the VPC's lease with another worker.
        self.careful = False  # Its reads are fresh, and nothing befalls its calls.
        self.order = None  # The `fix` or `undo` that it is carrying out.

    def run(self):
        self.world.workers.append(self)
        try:
            self.job()
        finally:
            self.world.workers.remove(self)
            self.world = self.job = None  # Some dead greenlets are never collected, and each would keep its world.

    def call(self, operation, params):
        self.world.calling(operation, params)
        try:
            reply = self._call(operation, params)
        except (Killed, ReadTimeoutError):
            self.world.failed(self)
            raise
        self.world.answered(self, operation, reply)
        return reply

    def _call(self, operation, params):
        world = self.world
        mishap = "" if self.killed or self.careful else world.mishap_for(operation)
        self.troubled |= bool(mishap) and mishap not in STALLS
        self._boundary("before", mishap)
        if mishap in ("throttle", "outage"):
            world.failed(self)
            raise refusal("Throttling")
        if mishap == "deny":  # Only on purpose: it is not among MISHAPS.
            raise refusal("UnauthorizedOperation")
        try:
            reply = world.serve(self, operation, params)
            # botocore's own retry, after a reply that was lost. For a read, that is no different from one call.
            if mishap == "send twice" and not operation.startswith("Describe"):
                self.resending = True
                reply = world.serve(self, operation, params)
        finally:
            self.resending = False
            self._boundary("after", mishap)
        if mishap == "lose reply":
            raise ReadTimeoutError(endpoint_url="memory")
        return reply

    def _boundary(self, side, mishap):
        if not self.killed:
            stalled, seconds = STALLS.get(mishap, ("", 0))
            self.world.clock.sleep(seconds if stalled == side else TRAVEL)
        self.killed |= mishap == f"kill {side}" or self.world.clock.now() >= self.deadline
        if self.killed:
            self.troubled = True
            raise Killed


class Client:
    """Stands in for any boto3 client, on behalf of whichever worker is running."""

    meta = SimpleNamespace(events=HierarchicalEmitter())

    def __getattr__(self, method):
        return lambda **params: getcurrent().call(_operation(method), params)

    def get_paginator(self, method):
        return Paginator(_operation(method))


class Paginator(NamedTuple):
    operation: str

    def paginate(self, **params):
        page = getcurrent().call(self.operation, params)
        yield page
        while token := page.get("NextToken"):
            page = getcurrent().call(self.operation, params | {"NextToken": token})
            yield page


def _operation(method):
    return method.title().replace("_", "")
