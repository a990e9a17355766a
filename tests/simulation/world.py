"""The account around the real handler: it serves calls, records what they change, and delivers events and messages."""

import json
import random
from contextlib import ExitStack, redirect_stderr
from functools import cache, partial
from io import StringIO
from unittest.mock import patch

from botocore.exceptions import ClientError
from moto.moto_api._internal import mock_random

from tests.schedules.workers import Timeline
from tests.simulation import state
from tests.simulation.calls import items_named
from tests.simulation.cloud import SHORT_CUTS, Cloud
from tests.simulation.record import (
    FIX,
    FUNCTION,
    PEOPLE_AND_PIPELINES,
    UNDO,
    UNDRIFT,
    Announcement,
    Event,
    Record,
    Write,
)
from tests.simulation.replies import Replies, topic_of_read, topics_changed
from tests.simulation.workers import OUTPUTS, TEMPLATE, Read, Worker, function
from tests.stack.iam import Policy, asks_of
from undrift_sandbox import triggers
from undrift_sandbox.account import Call
from undrift_sandbox.callers import EKS_NODEGROUP
from undrift_sandbox.gaps.updates import STATUS_LAG

SWEEP = 300
READS = ("Describe", "Get", "List")
TABLE_READS = ("Get", "BatchGet", "Query")

_role_allows = cache(Policy(TEMPLATE, "ReconcileRole").allows)


class World:
    """`judge(write)` is called after each write of undrift's, and `stored(request)` after each to its table."""

    def __init__(self, layout, weather, seed, start, partitions=None):
        self.layout, self.weather, self.seed = layout, weather, seed
        self.clock = Timeline(start)
        self.cloud = Cloud(layout.snapshot, OUTPUTS, self.clock, partitions)
        self.account = self.cloud.account
        self.account.update_seconds, self.account.size_delay = weather.update_seconds, weather.size_delay
        self.account.create_seconds = weather.create_seconds
        self.replies = Replies(self.cloud, layout.untouched)
        self.record = Record(self.clock, self._read_state(), self.account.history_delay)
        self.judge = self.stored = lambda _: None
        self._unseen = set()  # What the story has made, and no reply to the function has shown.
        self.workers, self.over = [], False
        self.pending = 0  # Events, messages and updates that are on their way.
        self.swept_at = self.stirred_at = start
        self._invocations, self._entropy = 0, random.Random(seed)
        self.clock.later(weather.first_sweep, self._sweep)

    def __enter__(self):
        self._stderr, self._patches = StringIO(), ExitStack()
        self._patches.enter_context(redirect_stderr(self._stderr))
        # Ids and jitter can decide the order of calls, so they must be the same on every replay.
        self._patches.enter_context(patch("os.urandom", self._entropy.randbytes))
        self._patches.callback(random.setstate, random.getstate())
        self._patches.callback(mock_random.seed)
        random.seed(self.seed)
        return self

    def __exit__(self, *_):
        self.over = True
        for worker in list(self.workers):
            worker.throw()
        self._patches.close()
        if printed := self._stderr.getvalue():  # The CLI prints a traceback, and exits as for any other error.
            self.record.find("crash", printed)

    def start(self, name, job, **who):
        Worker(self, name, job, **who).switch()

    @property
    def strands(self):
        return [worker for worker in self.workers if worker.actor != FUNCTION]

    def later(self, seconds, action):
        def arrive():
            self.pending -= 1
            action()

        self.pending += 1
        self.clock.later(seconds, arrive)

    # Delivery

    def _invoke(self, trigger, payload, event=None):
        """No call is made to fail here, so the function has no reason to, or to log an exception of its own."""
        handler, log = function()

        def job():
            try:
                handler.invoke(payload)
            except Exception as error:
                self.record.find("crash", f"{name} raised {error!r}")
            if event:
                event.heard_at = min(event.heard_at, self.clock.now())
            while log:
                if '"exception_name"' in (line := log.popleft()):
                    self.record.find("crash", f"the function logged {json.loads(line)['exception']}")

        self._invocations += 1
        name = f"worker {self._invocations}"
        self.record.note(f"{name} starts, for {trigger}", detail=True)
        if any(worker.actor == FUNCTION for worker in self.workers):
            self.record.count("two workers at once")
        self.start(name, job, caller=handler.caller, actor=FUNCTION, event=event)

    def _sweep(self):
        self.swept_at = self.clock.now()
        self.clock.later(SWEEP, self._sweep)
        self._invoke("the sweep", triggers.scheduled("", self.clock.now()))

    def _receive(self, message):
        message.receives += 1
        self._invoke(message.body, triggers.queued("", message, self.clock.now()))

    def _dispatch(self, actor, operation, arrival=None):
        """Sends the last call's event on its way, with any that it caused, and says how they will fare."""
        own, told = Event(None), ""
        while self.account.events:
            event = Event(self.account.events.pop(0))
            if event.envelope["detail"]["eventName"] == operation:
                own = event
            else:
                own.caused.append(event)
            fate, delays = self.weather.delivery()
            if arrival:
                fate, delays = "timed", [max(arrival - self.clock.now(), 0.5)]
            self.record.count(f"event {fate}")
            told += f"; {'its event' if event is own else 'another'} is {fate}" + "".join(
                f", +{delay:.1f} s" for delay in delays
            )
            trigger = f"{actor}'s {event.envelope['detail']['eventName']}"
            for delay in delays:
                self.later(delay, partial(self._invoke, trigger, event.envelope, event))
        return own, told

    def _collect(self):
        now = self.clock.now()
        while self.account.messages:
            message = self.account.messages.pop(0)
            self.later(message.due - now + self.weather.travel(), partial(self._receive, message))
        while self.account.notifications:
            for incident in self.account.notifications.pop(0)["incidents"]:
                self.record.announcements.append(announced := Announcement(now, incident))
                about = ", ".join(map(str, announced.items)) or state.short(incident["resource"])
                self.record.note(f"alert: {incident['state']} ({incident['reason'] or 'no reason'}): {about}")
                if incident["state"] not in ("reverted", "adopted") and incident["detail"]:
                    self.record.note(f"    because: {incident['detail']}")

    # Calls

    def serve(self, worker, service, operation, params):
        """A call by the function or by the CLI."""
        now = self.clock.tick()
        if worker.event:
            worker.event.heard_at = min(worker.event.heard_at, now)
        try:
            if worker.actor == FUNCTION:
                self._check_rights(Call(worker.caller, service, operation, params, now))
            if service == "dynamodb" or operation in SHORT_CUTS:
                self.record.note(f"{worker.name}: {operation}", detail=True)
                reply = self.cloud.call(worker.caller, service, operation, params)
                self._collect()
                if service == "dynamodb" and not operation.startswith(TABLE_READS):
                    self.stored(params)
                return reply
            if operation.startswith(READS):
                return self._describe(worker, service, operation, params)
            return self.write(worker.actor, worker.caller, service, operation, params, worker)
        except ClientError:
            raise
        except Exception as error:
            self.clock.main.throw(error)  # Past the engine, which would take it for a failed call.

    def _check_rights(self, call):
        for ask in asks_of(call):
            if not _role_allows(ask):
                self.record.find("iam", f"template.yaml does not allow {ask.action} on {ask.resource}")

    def _describe(self, worker, service, operation, params):
        now = self.clock.now()
        reply, true_until = self.look(service, operation, params, self.weather.age(service))
        worker.reads.append(Read(now, true_until, topic_of_read(service, operation), params))
        if worker.actor == FUNCTION and self._unseen:
            shown = {resource for resource in self._unseen if repr(resource) in repr(reply)}
            self.record.sightings += [(now, resource) for resource in shown]
            self._unseen -= shown
        if true_until:
            self.record.count("stale read")
            self.record.note(f"{worker.name}: {operation} misses the last {now - true_until:.1f} s")
        else:
            self.record.note(f"{worker.name}: {operation}", detail=True)
        return reply

    def look(self, service, operation, params, age=0):
        return self.replies.read(service, operation, params, self.clock.now() - age)

    def write(self, actor, caller, service, operation, params, worker=None, arrival=None):
        """A write by anyone. `arrival` is when its event comes, whatever the weather."""
        now, name = self.clock.tick(), worker.name if worker else actor
        mock_random.seed(self._entropy.getrandbits(64))
        updates, pending = len(self.account.updates), list(self.account.pending)
        try:
            reply = self.cloud.call(caller, service, operation, params)
        except ClientError as error:
            self._dispatch(actor, operation, arrival)
            self.record.note(f"{name}: {operation} is refused: {error.response['Error']['Code']}")
            raise
        event, told = self._dispatch(actor, operation, arrival)
        self.record.note(f"{name}: {operation}{told}")
        self.record.count(f"write by {actor}")
        if worker:
            worker.wrote = True
        if operation == "ReplaceRouteTableAssociation":  # The request names only the association.
            table = self.account.moto.ec2.route_tables[params["RouteTableId"]]
            params = params | {"SubnetId": table._associations.get(reply["NewAssociationId"])}
        begun = self.account.updates[updates:]
        self._observe("EKS" if begun else actor, operation, params, now, event, worker)
        for update in begun:
            self._at(now + STATUS_LAG, partial(self._observe, "EKS", operation, params, now, event))
            self._at(update.ends, partial(self._observe, actor, operation, params, now, event, worker))
            self.record.eks_work.append((update.target.arn, now, update.ends))
        for due, _ in (step for step in self.account.pending if step not in pending):
            self._at(due, partial(self._observe_eks, due))
            if operation == "CreateNodegroup":
                self.record.eks_work.append((reply["nodegroup"]["nodegroupArn"], now, due))
        if operation == "SetDesiredCapacity":
            self._at(now + self.account.size_delay, partial(self._observe, "EKS", operation, params, now, event))
        return reply

    def _at(self, time, observe):
        """EKS gets on by itself. What changes then is put down to whoever asked for it."""

        def progress():
            mock_random.seed(self._entropy.getrandbits(64))
            self.cloud.catch_up(max(time, self.clock.tick()))
            observe()

        self.later(time - self.clock.now(), progress)

    def _observe_eks(self, time):
        """A nodegroup has become active, or has gone with its Auto Scaling group."""
        event, told = self._dispatch(EKS_NODEGROUP, "DeleteAutoScalingGroup")
        self.record.note(f"EKS has finished with a nodegroup{told}")
        self._observe(EKS_NODEGROUP, "DeleteAutoScalingGroup", {}, time, event)

    def _read_state(self):
        with self.account.moto.mounted():
            return state.read(self.account.moto, self.layout.estate.vpc, self.layout.estate.cluster)

    def _observe(self, actor, operation, params, asked_at, event, worker=None):
        record, now = self.record, self.clock.now()
        before, after = record.state, self._read_state()
        changes = state.changes(before, after)
        self.replies.changed(topics_changed(operation, changes), now)
        named = set(changes)
        if actor in (*PEOPLE_AND_PIPELINES, FIX, UNDO):  # The function's own calls are no cause.
            named |= items_named(operation, params, after)
        if not named:
            return
        record.state, self.stirred_at = after, now
        write = Write(actor, operation, params, asked_at, now, event, before, after, changes, named, worker)
        record.writes.append(write)
        self._unseen |= {
            item.resource for item, (old, _) in changes.items() if item.name == "fact/exists" and old is None
        }
        if now > asked_at:
            record.note(f"{actor}'s {operation} takes effect")
        for item, (old, new) in changes.items():
            record.note(f"    {item}: {state.shown(old)} -> {state.shown(new)}", detail=item.name == "fact/instance")
        if actor in UNDRIFT:
            self.judge(write)
