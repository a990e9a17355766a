"""What really happened in a story: who changed what, what the operator asked for, and what was announced."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from tests.simulation.state import Item, is_same

START = 1_800_000_000.25

# Who can write. The foreign ones are also the sandbox's callers.
CONSOLE, TRUSTED, UNTRUSTED = "console", "role-terraform", "role-ci"
FUNCTION, FIX, UNDO = "undrift", "fix", "undo"
PEOPLE_AND_PIPELINES = (CONSOLE, TRUSTED, UNTRUSTED)
UNDRIFT = (FUNCTION, FIX, UNDO)


@dataclass
class Event:
    """One call's event."""

    envelope: dict | None
    heard_at: float = inf  # When the function had had its first chance to store it.
    caused: list = field(default_factory=list)  # The events of the calls that AWS made because of this one.


@dataclass
class Write:
    """A call that succeeded. An EKS update takes effect well after it was asked for."""

    actor: str
    operation: str
    params: dict
    asked_at: float
    time: float
    event: Event
    before: dict
    after: dict
    changes: dict
    named: set  # Its changes, and the items that it set to the value that they already had.
    worker: object = None  # If it is undrift's.


class Command(NamedTuple):
    """An `accept`, `pause` or `resume` that succeeded. It took effect at some moment while it ran."""

    name: str
    resource: str | None  # None is the whole cluster.
    started: float
    ended: float
    seconds: float = 0  # Of a pause.
    also: tuple = ()  # What an `accept` said that it revised, such as the new ACL of a subnet that left.

    def covers(self, resource):
        return self.resource in (None, resource) or resource in self.also


class Announcement(NamedTuple):
    time: float
    incident: dict

    @property
    def items(self):
        return [Item(self.incident["resource"], change["item"]) for change in self.incident["changes"]]


class Finding(NamedTuple):
    oracle: str
    text: str

    def __str__(self):
        return f"{self.oracle}: {self.text}"


class Record:
    def __init__(self, clock, state, history_delay):
        self.history_delay = history_delay
        self.clock, self.first, self.state = clock, state, state
        self.writes, self.commands, self.announcements = [], [], []
        self.running = []  # Commands that have not ended yet.
        self.exports = []  # Each one that differed from the one before.
        self.sightings = []  # When a reply to the function first showed a resource that the story made, and which.
        self.eks_work = []  # Each creation and update: of which ARN, from when and until when.
        self.findings, self.lines, self.counts = [], [], Counter()

    def note(self, text, detail=False):
        self.lines.append((self.clock.now() - START, text, detail))

    def count(self, name):
        self.counts[name] += 1

    def find(self, oracle, text):
        """Kept, not raised: raised inside a call, the engine would take it for a failure of AWS's."""
        if (finding := Finding(oracle, text)) not in self.findings:
            self.findings.append(finding)
            self.note(f"VIOLATION {oracle}: {text}")

    def transcript(self, details=False):
        return "\n".join(f"{at:9.2f}  {text}" for at, text, detail in self.lines if details or not detail)

    def writes_to(self, item):
        return [write for write in self.writes if item in write.named]

    def is_alerted(self, item):
        return any(is_same(item, each) for each in self.alerted())

    def alerted(self):
        """The items that an open alert names."""
        latest = {announced.incident["id"]: announced for announced in self.announcements}
        return {item for each in latest.values() if each.incident["status"] == "open" for item in each.items}

    def states(self, start, end):
        """Every state that the account was in at some moment of that span."""
        earlier = [write.after for write in self.writes if write.time <= start]
        return [earlier[-1] if earlier else self.first] + [w.after for w in self.writes if start < w.time <= end]

    def _pauses(self, resource):
        """Each pause of the resource, with the resumes that may have come after it."""
        own = [command for command in self.commands if command.covers(resource)]
        for pause in (command for command in own if command.name == "pause"):
            yield pause, [resume for resume in own if resume.name == "resume" and resume.ended >= pause.started]

    def sure_pauses(self, resource):
        """The spans throughout which the resource was paused, however concurrent commands fell."""
        return [
            (pause.ended, min([pause.started + pause.seconds, *(resume.started for resume in resumes)]))
            for pause, resumes in self._pauses(resource)
        ]

    def possible_pauses(self, resource):
        """The spans outside which it was not. Resuming one resource need not end the whole cluster's pause of it."""
        spans = []
        for pause, resumes in self._pauses(resource):
            ends = [each.ended for each in resumes if each.started > pause.ended and each.covers(pause.resource)]
            spans.append((pause.started, min([pause.ended + pause.seconds, *ends])))
        return spans
