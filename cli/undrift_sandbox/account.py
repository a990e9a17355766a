"""What a sandbox remembers, and one API call made against it."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from moto.core.exceptions import ServiceException
from msgspec import convert

from undrift.alerts import message, text
from undrift.aws.clients import Clock, Json
from undrift_sandbox.backends import Backends


class Refusal(ServiceException):
    """An AWS error: `Refusal(code, message)`."""


class Alert(Json):
    """A published alert: its JSON form, with the other forms as attributes."""

    topic: str
    subject: str
    attributes: dict[str, str]
    message: str  # As published.

    @property
    def email(self) -> str:
        ours = self.get("source") == "undrift"
        return text.body(convert(self, message.AlertView)) if ours else self.message


@dataclass
class Message:
    """A message on the recheck queue."""

    due: float
    body: str
    sent: float
    attributes: Json = field(default_factory=dict)
    receives: int = 0
    id: str = field(default_factory=lambda: str(uuid4()))


@dataclass
class Update:
    """An EKS update. Its changes show only once it has ended."""

    target: Any
    token: str | None
    ends: float
    fails: bool
    apply: Callable[[], None]
    described: Json


@dataclass
class Call:
    """One API call. `service` is boto3's name for it, and `error` the AWS error code, if any."""

    caller: str
    service: str
    operation: str
    params: Json
    time: float
    user_agent: str = ""
    error: str | None = None
    reply: Json = field(default_factory=dict, repr=False)  # Kept for errors, and for writes that are logged.


@dataclass
class Account:
    clock: Clock
    moto: Backends
    client: Callable[[str, str], Any]  # By service and caller, for a service that calls another.
    outputs: dict[str, str] = field(default_factory=dict)
    other_stacks: list[Json] = field(default_factory=list)  # As `ListStacks` gives them.
    calls: list[Call] = field(default_factory=list)
    refusals: dict[str, deque[str]] = field(default_factory=lambda: defaultdict(deque))
    history: list[Json] = field(default_factory=list)  # CloudTrail records, oldest first.
    events: list[Json] = field(default_factory=list)  # Matched by a rule, and not yet delivered.
    messages: list[Message] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    notifications: list[Alert] = field(default_factory=list)  # Published, and not yet delivered.
    alarm_actions: list[Json] = field(default_factory=list)  # CloudWatch's history of them, oldest first.
    updates: list[Update] = field(default_factory=list)
    failing_updates: int = 0
    update_seconds: float = 5  # For which an EKS update runs, and a cluster or nodegroup is DELETING.
    create_seconds: float = 0  # For which a new one is CREATING.
    pending: list[tuple[float, Callable[[], None]]] = field(default_factory=list)  # What EKS will do, and when.
    births: dict[str, float] = field(default_factory=dict)  # The latest `createdAt` of each EKS ARN.
    resized: dict[str, float] = field(default_factory=dict)  # Auto Scaling groups, and when EKS will notice.
    size_delay: float = 0  # For which a nodegroup still reports the size that its group had before.
    history_delay: float = 120  # AWS says that events show in about five minutes; most take two.
    acl_quota: int = 20
    group_quota: int = 60

    def __post_init__(self) -> None:
        self.opened = self.clock.now()
