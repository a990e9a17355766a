"""The operator, who runs the real CLI in this process and never gives `--force`."""

from io import StringIO
from math import inf
from typing import NamedTuple

from rich.console import Console

from tests.simulation.record import FIX, UNDO, Command
from tests.simulation.state import short
from tests.simulation.workers import Worker
from undrift_cli.invocation import Host
from undrift_cli.main import run
from undrift_cli.terminal import Terminal

WRITING = ("adopt", "accept", "fix", "undo", "pause", "resume")


class Result(NamedTuple):
    status: int
    data: object
    said: str


class Screen(Terminal):
    def __init__(self):
        super().__init__(as_json=True)
        self.out = self.err = Console(file=StringIO(), force_terminal=False)
        self.data, self.errors = None, []

    def write(self, console, lines):
        list(lines)  # Nobody reads them, but a fault in making them must show.

    def error(self, message):
        self.errors.append(message)

    def result(self, data, lines):
        self.data = data


class OnCall:
    def __init__(self, world):
        self.world, self.record = world, world.record

    def run(self, command, *words):
        """Call it from a strand of the story, which waits until the command has ended."""
        world, screen = self.world, Screen()
        # The command keeps its own account of what it has read, and runs in the strand that typed it.
        worker = Worker(world, command, None, "operator", command if command in (FIX, UNDO) else "operator")
        self.record.note(f"operator: {command} {' '.join(map(short, words))}")
        options = ["--json", "--yes"] if command in WRITING else ["--json"]
        status = run([command, *words, *options], Host(worker.aws(), screen))
        said = " ".join(screen.errors)
        self.record.note(f"operator: {command} exits with {status} {said}".strip())
        self.record.count(f"{command} exits with {status}")
        if status == 2 and worker.wrote:
            self.record.find("refusal", f"{command} exited with 2 after it had written: {said}")
        if status == 2 and command not in (FIX, UNDO, "accept", "resume"):
            self.record.find("pause" if command == "pause" else "crash", f"{command} failed: {said}")
        return Result(status, screen.data, said)

    def _which(self, resource):
        return [resource] if resource else ["--cluster", self.world.layout.estate.cluster]

    def _revise(self, command, resource, *words, seconds=0):
        started = self.world.clock.now()
        self.record.running.append(running := Command(command, resource, started, inf))
        result = self.run(command, *self._which(resource), *words)
        self.record.running.remove(running)
        if result.status != 2:
            also = tuple(each["resource"] for each in result.data["resources"]) if command == "accept" else ()
            self.record.commands.append(Command(command, resource, started, self.world.clock.now(), seconds, also))
            self.world.stirred_at = self.world.clock.now()

    def fix(self, resource=None):
        self.run(FIX, *self._which(resource))

    def undo(self, incident):
        self.run(UNDO, incident)

    def accept(self, resource=None):
        self._revise("accept", resource)

    def pause(self, seconds, resource=None):
        self._revise("pause", resource, "--for", f"{seconds}s", "--reason", "an incident", seconds=seconds)

    def resume(self, resource=None):
        self._revise("resume", resource)
