"""Lambda's part: loads a real handler, gives it a context, and keeps its output off the terminal."""

import importlib.util
import logging
from collections import deque
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from aws_lambda_powertools.logging.formatter import BasePowertoolsFormatter
from aws_lambda_powertools.metrics.provider.cloudwatch_emf import cloudwatch

from undrift.aws.clients import Clock, Json
from undrift_sandbox.template import ROOT, Template

_OUTPUT: ContextVar[deque[str]] = ContextVar("output")


class _Capture:
    """A stream that leads to the log of whichever function is running."""

    def write(self, text: str) -> None:
        _OUTPUT.get(deque()).append(text.rstrip())

    def flush(self) -> None:
        """Nothing is buffered."""


_CAPTURE = _Capture()


def _print_metrics(line: str) -> None:
    (_CAPTURE.write if _OUTPUT.get(None) is not None else print)(line)


# Powertools prints its metrics. Redirecting stdout would swallow other threads' output too.
vars(cloudwatch)["print"] = _print_metrics


def _capture_logs() -> None:
    for logger in list(logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):
            if isinstance(handler.formatter, BasePowertoolsFormatter):
                handler.stream = _CAPTURE


@dataclass
class Context:
    function_name: str
    invoked_function_arn: str
    memory_limit_in_mb: int
    clock: Clock
    deadline: float
    function_version: str = "$LATEST"
    aws_request_id: str = field(default_factory=lambda: str(uuid4()))

    def get_remaining_time_in_millis(self) -> int:
        return max(int((self.deadline - self.clock.now()) * 1000), 0)


class Function:
    """One function of the template. `wiring` replaces the names by which its module reaches AWS."""

    def __init__(self, template: Template, id: str, clock: Clock, log: deque[str], **wiring: Any) -> None:
        self.name, self.arn = template.name(id), template.arn(id)
        self.properties = template.function(id)
        self.caller = "role-" + self.properties["Role"].rpartition("/")[2]
        self._clock, self._log, self._wiring = clock, log, wiring
        self.handler: Any = None

    def load(self) -> None:
        """A cold start: the module is run afresh."""
        file, name = self.properties["Handler"].split(".")
        path = ROOT / self.properties["CodeUri"] / f"{file}.py"
        spec = importlib.util.spec_from_file_location(self.name, path)
        if not spec or not spec.loader:
            raise ImportError(f"{path} is not a module.")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        vars(module).update(self._wiring)
        _capture_logs()
        self.handler = getattr(module, name)

    def invoke(self, event: Json) -> Any:
        deadline = self._clock.now() + self.properties.get("Timeout", 3)
        context = Context(self.name, self.arn, self.properties.get("MemorySize", 128), self._clock, deadline)
        token = _OUTPUT.set(self._log)
        try:
            if not self.handler:
                self.load()
            return self.handler(event, context)
        finally:
            _OUTPUT.reset(token)
