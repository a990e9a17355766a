"""Workers that take turns in simulated time, and the only place where the simulation touches the engine's wiring."""

from collections import deque
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple

from botocore.hooks import HierarchicalEmitter
from greenlet import GreenletExit, getcurrent, greenlet

from undrift.aws.clients import Aws
from undrift.controller.runtime import Runtime
from undrift.settings import Settings
from undrift_sandbox.callers import REGION
from undrift_sandbox.functions import Function
from undrift_sandbox.template import Template

TEMPLATE = Template({})
OUTPUTS = TEMPLATE.outputs()
SETTINGS = Settings.from_outputs(OUTPUTS)


class Read(NamedTuple):
    time: float
    true_until: float | None  # Of a stale reply: when the first write that it does not show was made.
    topic: str
    params: dict


class Worker(greenlet):
    """One invocation of the function, one command of the operator's, or one strand of the story."""

    def __init__(self, world, name, job, caller="", actor="", event=None):
        super().__init__(parent=world.clock.main)
        self.world, self.name, self.job = world, name, job
        self.caller, self.actor, self.event = caller, actor, event
        self.started, self.reads, self.wrote = world.clock.now(), [], False

    def run(self):
        self.world.workers.append(self)
        try:
            self.job()
        finally:
            self.world.workers.remove(self)

    def aws(self):
        """With one thread, and with nothing kept from an earlier invocation, as after a cold start."""
        return Aws(lambda service: Client(self, service), self.world.clock)

    def call(self, service, operation, params):
        """Gives way to the others while the request travels, and again while the reply does."""
        world = self.world
        if world.over:
            raise GreenletExit
        world.clock.sleep(world.weather.travel())
        try:
            return world.serve(self, service, operation, params)
        finally:
            world.clock.sleep(world.weather.travel())


class Client:
    """Stands in for a boto3 client. The sandbox answers in one page, except from CloudTrail's history."""

    meta = SimpleNamespace(events=HierarchicalEmitter(), region_name=REGION)

    def __init__(self, worker, service):
        self._worker, self._service = worker, service

    def __getattr__(self, method):
        return lambda **params: self._worker.call(self._service, _operation(method), params)

    def get_paginator(self, method):
        def paginate(**params):
            page = getattr(self, method)(**params)
            yield page
            while token := page.get("NextToken"):
                page = getattr(self, method)(**params, NextToken=token)
                yield page

        return SimpleNamespace(paginate=paginate)


@cache
def _operation(method):
    return method.title().replace("_", "").replace("WebAcl", "WebACL").replace("OpenId", "OpenID")


@cache
def function():
    """The real handler, as the template deploys it, and its log."""
    clock, log = SimpleNamespace(now=lambda: getcurrent().world.clock.now()), deque()
    wiring = {"default_runtime": lambda: Runtime(getcurrent().aws(), SETTINGS)}
    return Function(TEMPLATE, "ReconcileFunction", clock, log, **wiring), log
