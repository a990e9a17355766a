"""The sandbox as tests, the demo and `undrift sandbox` see it."""

import os
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cache, partial
from typing import Any, Self
from unittest.mock import patch

from botocore.config import Config

from undrift.app import connect
from undrift.aws.clients import Aws, Clock, Json
from undrift.controller.runtime import Runtime
from undrift.model.resource import Refused
from undrift.settings import Settings
from undrift_sandbox import clients, gateway
from undrift_sandbox.account import Account, Alert, Message
from undrift_sandbox.backends import Backends, repeatable_ids
from undrift_sandbox.callers import CONSOLE
from undrift_sandbox.deploy import WEBHOOK_PARAMETER, deploy, start_trail
from undrift_sandbox.estate import BUILDER, Estate, build
from undrift_sandbox.functions import Function
from undrift_sandbox.gaps import addons, lifetimes, tags
from undrift_sandbox.layouts import LAYOUTS, rebuild
from undrift_sandbox.pump import Pump
from undrift_sandbox.server import SLACK_PATH, Server
from undrift_sandbox.template import Template

WARM = ("autoscaling", "dynamodb", "ec2", "eks", "elbv2", "sns", "sqs", "wafv2")

_SNAPSHOTS: dict[object, tuple[bytes, Estate | None]] = {}
_CLIENT_LOCK = threading.RLock()  # Sessions are shared, and are not thread-safe.


class Sandbox:
    """Use it as a context manager. `parameters` are the stack's, such as `{"ReadOnly": "true"}`.

    Nothing is delivered until `drain`, `advance` or `serve`. The first two raise what a handler raises;
    after `serve`, leaving the `with` block does.
    """

    def __init__(
        self,
        port: int = 0,
        clock: Clock | None = None,
        estate: bool = True,
        on_alert: Callable[[Alert], object] | None = None,
        parameters: Mapping[str, str] | None = None,
        layout: str = "demo",
    ) -> None:
        if layout not in LAYOUTS:
            raise Refused(f"there is no layout {layout!r}: the sandbox has {', '.join(LAYOUTS)}")
        self._layout = layout
        self.clock = clock or Clock()
        self.slack: list[Json] = []
        self.log: deque[str] = deque(maxlen=10_000)  # The functions' log lines and metrics.
        self._port, self._with_estate, self._on_alert = port, estate, on_alert
        self._parameters = {"SlackWebhook": WEBHOOK_PARAMETER, **(parameters or {})}
        self.template = Template(self._parameters)
        self._clients = cache(self._new_client)
        self._aws = cache(self._new_aws)
        self._runtimes = cache(self._new_runtime)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            server = Server(self._port, self._answer, self.slack.append)
            cleanup.callback(server.close)
            self.url = server.url
            cleanup.enter_context(clients.confined(self.url))
            cleanup.enter_context(patch("botocore.endpoint.time", self.clock))  # Retries sleep on our clock.
            self._open_account()
            self._install_functions()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._cleanup.close()
        if self._pump.errors and not failure:
            raise self._pump.errors[0]

    # Ways in.

    def client(self, service: str, caller: str = CONSOLE, user_agent: str | None = None) -> Any:
        """A boto3 client that never retries."""
        return self._clients(service, caller, user_agent)

    def aws(self, caller: str = "operator") -> Aws:
        return self._aws(caller)

    def runtime(self, caller: str = "operator") -> Runtime:
        return self._runtimes(caller)

    def environment(self, caller: str = "operator") -> dict[str, str]:
        return clients.environment(self.url, caller)

    @property
    def estate(self) -> Estate:
        if not self._estate:
            raise AttributeError("This sandbox was started with estate=False.")
        return self._estate

    # Delivery.

    def deliver(self, event: Json) -> Any:
        """Invokes the reconcile function with any event, and returns its result. `events` is left alone."""
        return self._pump.deliver(event)

    def receive(self, message: Message) -> None:
        """Delivers a message that was taken from `messages`, due or not."""
        self._pump.receive(message)

    def drain(self) -> None:
        """Delivers events, due messages and alerts until none is left."""
        self._pump.drain()

    def advance(self, seconds: float, sweeps: bool = True) -> None:
        """Lets time pass, stopping at each timer and, unless told not to, at each sweep."""
        self._pump.advance(seconds, sweeps)

    def sweep(self) -> Any:
        return self._pump.sweep()

    def serve(self) -> None:
        """Delivers in the background from now on. Returns once the functions are warm."""
        for service in WARM:
            self.aws(self.reconcile.caller).client(service)
        self.slack_function.load()
        self.sweep()
        stop = threading.Event()
        thread = threading.Thread(target=self._pump.run, args=(stop,), daemon=True)
        thread.start()
        self._cleanup.callback(thread.join)
        self._cleanup.callback(stop.set)

    # Things that only AWS can do.

    def refuse(self, operation: str, code: str, times: int = 1) -> None:
        """The next calls of this operation fail with this error code, whoever makes them."""
        self.account.refusals[operation].extend([code] * times)

    def fail_next_update(self) -> None:
        """The next EKS update is accepted, and ends as Failed."""
        self.account.failing_updates += 1

    def set_health(self, cluster: str, issues: dict[str, str], part: str = "") -> None:
        """EKS reports these messages, by their codes, for the cluster or for its nodegroup or add-on `part`."""
        with self.account.moto.mounted():
            addons.set_health(self.account, cluster, part, issues)

    def seed_tags(self, resource: str, values: dict[str, str]) -> None:
        """Tags an EC2 id or an ARN with no event and no check: `aws:` keys too."""
        with self.account.moto.mounted():
            tags.seed(self.account, resource, values)

    def _open_account(self) -> None:
        key = (self._with_estate, self._layout, frozenset(self._parameters.items()))
        if key not in _SNAPSHOTS:
            self.account = Account(self.clock, Backends(), self.client)
            start_trail(partial(self.client, caller=BUILDER))
            deploy(partial(self.client, caller=BUILDER), self.template)
            with repeatable_ids():
                estate = rebuild(self, build(self), self._layout) if self._with_estate else None
            _SNAPSHOTS[key] = self.account.moto.snapshot(), estate
        snapshot, self._estate = _SNAPSHOTS[key]
        account = self.account = Account(self.clock, Backends(snapshot), self.client, self.template.outputs())
        lifetimes.date_estate(account)
        webhook = {"Name": WEBHOOK_PARAMETER, "Value": self.url + SLACK_PATH, "Type": "SecureString"}
        self.client("ssm", BUILDER).put_parameter(**webhook)
        account.calls.clear()
        self.settings = Settings.from_outputs(account.outputs)
        self.events, self.messages = account.events, account.messages
        self.alerts, self.calls = account.alerts, account.calls

    def _install_functions(self) -> None:
        function = partial(Function, self.template, clock=self.clock, log=self.log)
        self.reconcile: Function = function(
            "ReconcileFunction", default_runtime=lambda: self.runtime(self.reconcile.caller)
        )
        self.slack_function: Function = function(
            "SlackFunction", default_runtime=lambda: self.runtime(self.slack_function.caller)
        )
        self.relay: Function = function("RelayFunction", default_runtime=lambda: self.runtime(self.relay.caller))
        # The reconcile function's settings come with its runtime. The rest is read from the environment.
        variables = self.reconcile.properties["Variables"].items()
        powertools = {name: value for name, value in variables if name.startswith("POWERTOOLS_")}
        os.environ.update(self.slack_function.properties["Variables"] | powertools)
        subscribers = (self.slack_function, self.relay)
        self._pump = Pump(self.account, self.template, self.reconcile, subscribers, self.log, self._on_alert)

    def _answer(self, request: Any) -> clients.Reply:
        return gateway.answer(self.account, request)

    def _new_client(self, service: str, caller: str, user_agent: str | None) -> Any:
        config = Config(retries={"total_max_attempts": 1})
        with _CLIENT_LOCK:
            client = clients.session(caller).client(service, endpoint_url=self.url, config=config)
        return clients.short_circuit(client, self._answer, user_agent)

    def _new_aws(self, caller: str) -> Aws:
        wired = connect(clients.session(caller), self.clock, self.url)

        def client(service: str) -> Any:
            with _CLIENT_LOCK:
                return clients.short_circuit(wired.client(service), self._answer)

        return Aws(client, self.clock)

    def _new_runtime(self, caller: str) -> Runtime:
        return Runtime(self.aws(caller), self.settings)
