"""The account around the real handler: it serves calls, and delivers events and messages, badly on request."""

import json
import logging
from collections import Counter, defaultdict, deque
from contextlib import ExitStack, suppress
from functools import cache, partial
from itertools import count, cycle
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

from botocore.exceptions import BotoCoreError, ClientError
from greenlet import getcurrent

from tests.schedules import ec2
from tests.schedules.deliveries import stores
from tests.schedules.facts import OPERATOR, UNDRIFT, Facts
from tests.schedules.promises import Promises
from tests.schedules.table import Table
from tests.schedules.workers import OUTAGE, Client, Killed, Timeline, Worker
from undrift.aws.clients import Aws
from undrift.controller.runtime import Runtime
from undrift.settings import Settings
from undrift_sandbox import trail, triggers
from undrift_sandbox.account import Call, Message
from undrift_sandbox.functions import Function
from undrift_sandbox.template import Template

START = 1_800_000_000.25
SWEEP = 300
EVENT_RETRIES = (60, 120)  # Lambda's, after a failed asynchronous invocation.
FAULTS = (Killed, ClientError, BotoCoreError)
LOGGERS = [logging.getLogger(name) for name in ("undrift", "undrift.engine")]


@cache
def _stack():
    """The settings, the queue and the real handler, all from the template. Workers share them."""
    template, clock = Template({}), SimpleNamespace(now=lambda: getcurrent().world.clock.now())
    runtime = {"default_runtime": lambda: getcurrent().world.runtime}
    function = Function(template, "ReconcileFunction", clock, deque(maxlen=1), **runtime)
    return Settings.from_outputs(template.outputs()), template.properties("RecheckQueue"), function


class Logged(NamedTuple):
    """One call in CloudTrail's history."""

    at: float
    resource: str
    record: dict

    def has(self, AttributeKey, AttributeValue):
        call = self.record["eventName"]
        if AttributeKey == "EventName":
            return call == AttributeValue
        return self.resource == AttributeValue and call != "ModifySecurityGroupRules"  # Which lists no resource.

    def listed(self):
        return {"EventId": self.record["eventID"], "CloudTrailEvent": json.dumps(self.record)}


class World:
    def __init__(self, resources, quota, history_delay):
        settings, self.queue, self.function = _stack()
        self.clock, self.table = Timeline(START), Table()
        self.ec2 = ec2.Ec2(self.clock, resources, quota)
        self.runtime = Runtime(Aws(lambda service: Client(), self.clock), settings)
        self.facts = Facts(self.clock, self.ec2)
        self.promises = Promises(self.facts)
        self.deliveries, self.announcements = self.facts.deliveries, self.promises.announcements
        self.history, self.history_delay = {}, history_delay
        self.workers, self.serial, self.stored_at = [], count(), 0
        self.calm()
        self.clock.later(SWEEP, self._sweep)
        self._patches = ExitStack()
        # Incidents' ids decide the order of some calls, so they must be the same on every replay.
        self._patches.enter_context(patch("undrift.model.incident.token_hex", lambda _: f"{next(self.serial):06x}"))
        for logger in LOGGERS:
            self._patches.enter_context(patch.object(logger, "filters", [self._logged]))

    def calm(self):
        self.mishaps, self.outages, self.read_ages, self.echo = [], Counter(), cycle([0]), (0.5,)
        self.calm_since = self.clock.now()

    def dismantle(self):
        for worker in list(self.workers):
            worker.killed = True
            with suppress(Exception):
                worker.throw(Killed)
        self._patches.close()

    def _logged(self, record):
        """The engine survives many errors by logging them. Only those that were provoked are acceptable."""
        if record.exc_info and not isinstance(record.exc_info[1], FAULTS):
            self.clock.main.throw(record.exc_info[1])
        return False

    # Delivery

    def start(self, name, job, timeout, operator=False):
        Worker(self, name, job, timeout, operator).switch()

    def _invoke(self, name, event, on_failure, about=None):
        def job():
            if about:
                self.deliveries.handed(getcurrent(), about, [name])
            try:
                reply = self.function.invoke(event)
            except Exception as error:
                # Powertools raises its own error when every message of a batch has failed. Each was logged.
                if not isinstance(error, FAULTS) and "Records" not in event:
                    raise
                return on_failure()
            except Killed:
                return on_failure()
            return on_failure() if reply and reply["batchItemFailures"] else None

        self.start(name, job, self.function.properties["Timeout"])

    def _deliver(self, event, resource=None, retries=EVENT_RETRIES):
        def retry():
            if retries:
                self.clock.later(retries[0], partial(self._deliver, event, resource, retries[1:]))

        self._invoke(event["detail"].get("eventID", "sweep"), event, retry, resource)

    def _receive(self, message):
        def retry():
            if message.receives < self.queue["RedrivePolicy"]["maxReceiveCount"]:
                self.clock.later(self.queue["VisibilityTimeout"], partial(self._receive, message))

        message.receives += 1
        self._invoke(json.loads(message.body)["type"], triggers.queued("", message, self.clock.now()), retry)

    def _sweep(self):
        self.clock.later(SWEEP, self._sweep)
        self._deliver(triggers.scheduled("", self.clock.now()))

    def write(self, caller, operation, params, delays, terse=False):
        """An EC2 write by anyone. Its event arrives once after each delay. A terse one lacks the reply's rules."""
        now, name = self.clock.tick(), f"event-{len(self.history)}"
        resource = ec2.target(params)
        before = self.ec2.state(resource)
        reply, named = self.ec2.write(operation, params)
        by_id = dict.fromkeys(named) if terse else {one.old: one.new for one in ec2.modifications(params, before)}
        self.facts.wrote(caller, name, resource, before, named, by_id)
        key = self.function.caller if caller == UNDRIFT else caller
        record = trail.record(Call(key, "ec2", operation, params, now, reply={} if terse else reply))
        self.history[name] = Logged(now, resource, record | {"eventID": name})
        event = trail.envelope("aws.ec2", "AWS API Call via CloudTrail", now, self.history[name].record)
        for delay in delays:
            self.clock.later(delay, partial(self._deliver, event, resource))
        return reply

    # Calls

    def calling(self, operation, params):
        """Before the call sets out, whatever becomes of it."""
        for wanted in params["LookupAttributes"] if operation == "LookupEvents" else ():
            self.promises.deletions.asked[wanted["AttributeValue"]] = self.clock.now()

    def mishap_for(self, operation):
        kind = "throttle" if self.clock.now() < self.outages[operation] else ""
        for n, mishap in enumerate(self.mishaps):
            if operation.startswith(mishap.only):
                self.mishaps[n] = mishap._replace(skip=mishap.skip - 1)
                kind = mishap.kind if mishap.skip == 0 else kind
        self.mishaps = [mishap for mishap in self.mishaps if mishap.skip >= 0]
        if kind == "outage":
            self.outages[operation] = self.clock.now() + OUTAGE
        if kind:
            self.facts.note(f"{getcurrent().name}: {kind} {operation}", kind, f"{kind} {operation}")
        return kind

    def failed(self, worker):
        """One of the worker's calls has failed, or the worker has died."""
        self.announcements.failed(worker)

    def answered(self, worker, operation, reply):
        """The reply has reached the worker."""
        if operation == "ListClusters":
            self.promises.listed_clusters(worker)
        if operation.startswith("Authorize"):
            self.deliveries.issued(worker, ec2.GROUP, ec2.issued(reply))
        for event in reply["Events"] if operation == "LookupEvents" else ():
            self.deliveries.handed(worker, self.history[event["EventId"]].resource, [event["EventId"]])

    def serve(self, worker, operation, params):
        self.clock.tick()
        try:
            if hasattr(self.table, operation):
                return self._table_call(worker, operation, params)
            if operation in ec2.READS:
                return self._describe(worker, operation, params)
            if operation.startswith(("Describe", "List")):
                return defaultdict(list)  # The account holds nothing else for an alert's analysis to find.
            return getattr(self, operation, partial(self._repair, operation))(worker, params)
        except ClientError:
            raise
        except Exception as error:
            self.clock.main.throw(error)  # Past the engine, which would take it for a failed call.

    def _table_call(self, worker, operation, params):
        guards = self.table.partitions["guard"]
        before, place = dict(guards), params.get("Key") or params.get("Item")
        partition, name = (place["pk"]["S"], place["sk"]["S"]) if place else ("", "")
        try:
            reply = getattr(self.table, operation)(params)
        except ClientError:
            if (operation, partition) == ("UpdateItem", "guard"):
                self.deliveries.refused(worker, name)
            raise
        else:
            self._landed(worker, operation, partition, name, params)
            if name.startswith("gate/") and "Attributes" in reply:
                worker.locked_out = reply["Attributes"]["holder"] != params["ExpressionAttributeValues"][":holder"]
            return reply
        finally:
            for resource, item in guards.items():
                if item is not before.get(resource):
                    self.stored_at = self.clock.now()
                    self.promises.stored(worker, item)
            if operation == "UpdateItem" and name in guards:
                self.promises.turned(worker, name)

    def _landed(self, worker, operation, partition, name, params):
        match operation, partition:
            case "UpdateItem", "guard":
                self.deliveries.updated(worker, name, params)
                if stores(params):
                    self.announcements.noted(worker)
            case "DeleteItem", "guard":
                self.facts.note(f"{worker.name}: stops guarding {name}")
                self.promises.deletions.record_removed(name)
            case "PutItem", "outbox":
                self.announcements.passing_on(worker, name, params["Item"]["stage"]["S"])
            case "DeleteItem", "outbox":
                self.announcements.noted(worker, name)

    def _describe(self, worker, operation, params):
        resource, sections, listing = ec2.READS[operation]
        name = operation.removeprefix("Describe")
        if operation == "DescribeSecurityGroupRules" and "NextToken" not in params:
            return {name: [], "NextToken": "more"}  # EC2 may send an empty page before the last.
        state = self.ec2.state(resource, 0 if worker.careful else next(self.read_ages))
        self.promises.read(worker, resource, sections, state)
        self.deliveries.read(worker, resource, sections, state)
        wanted = params["Filters"][0]["Values"]
        return {name: listing(state) if state.items is not None and {resource, ec2.VPC} & set(wanted) else []}

    def _repair(self, operation, worker, params):
        change = self.promises.writing(worker, operation, params)
        try:
            reply = self.write(OPERATOR if worker.operator else UNDRIFT, operation, params, self.echo)
        except ClientError as error:
            self.facts.note(f"{worker.name}: {operation} is refused", error.response["Error"]["Code"])
            raise
        self.promises.written(worker, change)
        return reply

    def LookupEvents(self, worker, params):
        since, until = params["StartTime"].timestamp(), self.clock.now() - self.history_delay
        (wanted,) = params["LookupAttributes"]
        found = [one for one in self.history.values() if since <= one.at <= until and one.has(**wanted)]
        self.facts.note(f"{worker.name}: the history has {len(found)} calls", "history asked")
        return {"Events": [one.listed() for one in reversed(found)]}

    def SendMessageBatch(self, worker, params):
        for entry in params["Entries"]:
            assert 0 <= entry["DelaySeconds"] <= 900
            message = Message(0, entry["MessageBody"], self.clock.now(), id="message")
            self.clock.later(entry["DelaySeconds"], partial(self._receive, message))
        return {}

    def Publish(self, worker, params):
        ours = params["TopicArn"] == self.runtime.settings.topic_arn
        for incident in json.loads(params["Message"])["incidents"] if ours else ():
            self.announcements.publish(worker, incident)
        return {}
