"""The recheck queue: every timer is a delayed message that names what to look at."""

from collections.abc import Iterable
from math import ceil

from msgspec import Struct, json

from undrift.aws.clients import Aws, batches

MAX_DELAY = 900  # SQS's limit. A longer wait takes several messages.


class Recheck(Struct, frozen=True, tag="recheck", omit_defaults=True):
    resource: str
    failures: int = 0


class Sweep(Struct, frozen=True, tag="sweep", omit_defaults=True):
    """The rest of a sweep that ran out of time, or a sweep of some kinds."""

    after: str = ""
    kinds: tuple[str, ...] = ()


class Flush(Struct, frozen=True, tag="flush"):
    """Announce what is due in the outbox."""


class Cover(Struct, frozen=True, tag="cover"):
    """Look for newcomers in one adopted cluster or VPC."""

    scope: str


class ExtendPauses(Struct, frozen=True, tag="extend-pauses"):
    """Pause what has joined a paused cluster or VPC."""


class Reopen(Struct, frozen=True, tag="reopen"):
    """See whether drift that was left in this VPC has since become the reason for a cut."""

    vpc: str


class Locate(Struct, frozen=True, tag="locate"):
    """Find out which adopted cluster or VPC a new resource has joined, if any."""

    resource: str


class Examine(Struct, frozen=True, tag="examine", omit_defaults=True):
    """Look for blocked paths and health issues in one guarded cluster, or with none in each."""

    cluster: str = ""


class Enrol(Struct, frozen=True, tag="enrol", omit_defaults=True):
    """Adopt this cluster if the stack's parameters select it. With no name, find those that they do."""

    cluster: str = ""


class Ping(Struct, frozen=True, tag="ping"):
    """Each sweep sends one, to learn whether the queue is being read."""


Message = Recheck | Sweep | Flush | Cover | ExtendPauses | Reopen | Locate | Examine | Enrol | Ping


def decode(body: str) -> Message:
    message: Message = json.decode(body, type=Message)
    return message


class Queue:
    def __init__(self, aws: Aws, url: str) -> None:
        self.aws, self.url = aws, url

    def send(self, messages: Iterable[Message], delay: float = 0) -> None:
        seconds = min(max(ceil(delay), 0), MAX_DELAY)
        for batch in batches(messages, 10):
            entries = [
                {"Id": str(n), "MessageBody": json.encode(message).decode(), "DelaySeconds": seconds}
                for n, message in enumerate(batch)
            ]
            # A batch can partly fail inside a success.
            if failed := self.aws.call("sqs", "SendMessageBatch", QueueUrl=self.url, Entries=entries).get("Failed"):
                raise OSError(f"SQS refused {len(failed)} messages: {failed[0]['Code']}")
