"""Delivery: hands events, due messages, sweeps and alerts to the functions, as AWS would."""

import json
import logging
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from undrift.aws.clients import Json
from undrift_sandbox import trail, triggers
from undrift_sandbox.account import Account, Alert, Message
from undrift_sandbox.functions import Function
from undrift_sandbox.gaps import lifetimes
from undrift_sandbox.template import Template

POLL_SECONDS = 0.02
# More deliveries than this without a pause means that the function is triggering itself.
RUNAWAY = 20_000


class HandlerError(Exception):
    """A handler reported a failed message, or never came to rest."""


class Pump:
    def __init__(
        self,
        account: Account,
        template: Template,
        reconcile: Function,
        subscribers: tuple[Function, ...],
        log: deque[str],
        on_alert: Callable[[Alert], object] | None,
    ) -> None:
        self._account, self._clock, self._log = account, account.clock, log
        self._reconcile, self._subscribers, self._on_alert = reconcile, subscribers, on_alert
        self._queue, self._queue_arn = template.properties("RecheckQueue"), template.arn("RecheckQueue")
        self._schedule = next(rule for rule in trail.enabled_rules(account) if rule.scheduled_expression)
        self._interval = 60 * int(re.findall(r"rate\((\d+) minute", self._schedule.scheduled_expression)[0])
        self._next_sweep = self._clock.now() + self._interval
        self._lock = threading.Lock()
        self.errors: list[Exception] = []

    def deliver(self, event: Json) -> Any:
        result = self._reconcile.invoke(deepcopy(event))
        self._notify()
        return result

    def sweep(self) -> Any:
        return self.deliver(triggers.scheduled(self._schedule.arn, self._clock.now()))

    def receive(self, message: Message) -> None:
        """A message that fails comes back after the visibility timeout, and at last is a dead letter."""
        message.receives += 1
        try:
            reply = self.deliver(triggers.queued(self._queue_arn, message, self._clock.now()))
            if reply and reply.get("batchItemFailures"):
                raise HandlerError(f"Failed on {message.body}. The log ends: {list(self._log)[-3:]}")
        except BaseException:
            if message.receives < self._queue["RedrivePolicy"]["maxReceiveCount"]:
                message.due = self._clock.now() + self._queue["VisibilityTimeout"]
                self._account.messages.append(message)
            else:
                self._bury(message.body)
            raise

    def drain(self) -> None:
        for _ in range(RUNAWAY):
            if not self._step():
                return
        raise HandlerError(f"The function was still busy after {RUNAWAY} deliveries.")

    def advance(self, seconds: float, sweeps: bool) -> None:
        end = self._clock.now() + seconds
        while True:
            self.drain()
            if self._sweep_if_due(sweeps):
                continue
            if self._clock.now() >= end:
                return
            timers = [message.due for message in self._account.messages] + [due for due, _ in self._account.pending]
            wake = min(end, self._next_sweep, *timers)
            self._clock.sleep(max(wake - self._clock.now(), 0))

    def run(self, stop: threading.Event) -> None:
        """Keeps delivering in real time. A failure is logged and kept, and delivery goes on."""
        while not stop.wait(POLL_SECONDS):
            try:
                while not stop.is_set() and self._step():
                    pass
                self._sweep_if_due(True)
            except Exception as error:
                logging.getLogger(__name__).exception("A handler failed")
                self.errors.append(error)

    def _step(self) -> bool:
        account = self._account
        lifetimes.finish_due(account)
        self._notify()
        with self._lock:
            event = account.events.pop(0) if account.events else None
            due = [] if event else [each for each in account.messages if each.due <= self._clock.now()]
            if message := min(due, key=lambda each: each.due, default=None):
                account.messages.remove(message)
        if event:
            with self._dead_letter(event):
                self.deliver(event)
        elif message:
            self.receive(message)
        return bool(event or message)

    def _sweep_if_due(self, wanted: bool) -> bool:
        if self._clock.now() < self._next_sweep:
            return False
        self._next_sweep += self._interval * ((self._clock.now() - self._next_sweep) // self._interval + 1)
        if wanted and self._schedule.state != "DISABLED":
            self.sweep()
        return True

    def _notify(self) -> None:
        while True:
            with self._lock:
                if not self._account.notifications:
                    return
                alert = self._account.notifications.pop(0)
            if alert.topic == self._account.outputs["TopicArn"] and self._on_alert:
                self._on_alert(alert)
            subscribed = {(each.topic.arn, each.endpoint) for each in self._account.moto.sns.subscriptions.values()}
            for function in (each for each in self._subscribers if (alert.topic, each.arn) in subscribed):
                with self._dead_letter(event := triggers.published(alert, self._clock.now())):
                    function.invoke(event)

    @contextmanager
    def _dead_letter(self, event: Json) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._bury(json.dumps(event))
            raise

    def _bury(self, body: str) -> None:
        url = self._account.outputs["DeadLetterQueueUrl"]
        self._account.client("sqs", "lambda").send_message(QueueUrl=url, MessageBody=body)
