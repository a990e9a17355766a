"""What a case is played on: a sandbox, the real commands, and a narrator."""

import re
import shlex
from collections.abc import Iterable, Iterator
from io import StringIO
from pathlib import Path

from msgspec import convert
from rich.console import Console

from undrift.alerts.message import SEVERITIES, AlertView, IncidentView
from undrift.aws.clients import Aws, Clock
from undrift_cli.announcements import alert_lines
from undrift_cli.invocation import Host
from undrift_cli.main import run
from undrift_cli.terminal import COMMAND, Line, Span, Terminal, indented, spans
from undrift_sandbox import Sandbox

WIDEST = 110
DELIVERY = 3  # Seconds that an event is made to take.
UNTIL_QUIET = 45  # Long enough for an update to end, and for a burst of alerts to be sent.


class Unexpected(Exception):
    """A case did not end as it should."""


class Delivering(Clock):
    """The sandbox's fake clock, with the functions at work while a command waits."""

    def __init__(self, box: Sandbox) -> None:
        self.box = box

    def now(self) -> float:
        return self.box.clock.now()

    def sleep(self, seconds: float) -> None:
        self.box.advance(seconds)


class Recorder(Terminal):
    """Keeps what a command prints, for the stage to show."""

    def __init__(self) -> None:
        super().__init__()
        self.out = self.err = Console(file=StringIO(), force_terminal=False)
        self.lines: list[Line] = []
        self.content = ""

    def write(self, console: Console, lines: Iterable[Line]) -> None:
        self.lines += lines

    def file(self, text: str) -> None:
        self.content = text


class Stage:
    def __init__(self, box: Sandbox, term: Terminal) -> None:
        self.box, self.estate, self.term = box, box.estate, term
        self.checks: list[str] = []
        self.alerts: list[AlertView] = []
        self._aws = Aws(box.aws().client, Delivering(box))

    def show(self, lines: Iterable[Line], margin: Span = "") -> None:
        width = min(self.term.out.width, WIDEST) - 6
        self.term.say(*indented(indented((part for line in lines for part in wrapped(line, width)), margin)))

    def tell(self, actor: str, deed: str) -> None:
        self.term.say("")
        self.show([[(actor, "bold magenta"), f" {deed}"]])

    def undrift(self, *words: str, status: int = 0, last: int | None = None, into: str = "") -> None:
        """Runs a command, and shows what it printed, or only the `last` lines."""
        recorder = Recorder()
        ended = run(words, Host(self._aws, recorder))
        printed = [line for line in recorder.lines if line]
        self.term.say("")
        typed = shlex.join(["undrift", *words]) + (f" > {into}" if into else "")
        self.show([[("$ ", "dim"), (typed, f"bold {COMMAND}")]])
        self.show(printed[-last:] if last and ended == status else printed, "  ")
        if ended != status:
            raise Unexpected(f"`undrift {words[0]}` exited with {ended}, not {status}")
        self.box.advance(UNTIL_QUIET)
        self.box.alerts.clear()  # An operator's own action is announced too.
        if into:
            Path(into).write_text(recorder.content, encoding="utf-8")

    def wait_for_alert(self, seconds: float = UNTIL_QUIET) -> IncidentView:
        """Lets undrift get on with it, shows the last of its gravest alerts, and returns the incident in that."""
        self.box.clock.sleep(DELIVERY)
        self.box.advance(seconds)
        if not self.box.alerts:
            raise Unexpected("no alert was published")
        new = convert(self.box.alerts, list[AlertView])
        shown = max(reversed(new), key=lambda alert: SEVERITIES.index(alert.severity))
        self.alerts += new
        self.box.alerts.clear()
        self.term.say("")
        self.show(alert_lines(shown, brief=True), ("┃ ", "blue"))
        self.term.say("")
        return shown.incidents[0]

    def expect(self, held: object, claim: str) -> None:
        if not held:
            raise Unexpected(f"not true: {claim}")
        self.checks.append(claim)
        self.show([[("✓ ", "bold green"), claim]])


def wrapped(line: Line, width: int) -> Iterator[Line]:
    """Breaks between words, keeping the line's indent. A command moves to a line of its own, and is not broken."""
    styled = [(span, "none") if isinstance(span, str) else span for span in spans(line)]
    whole = "".join(text for text, _ in styled)
    indent = " " * (len(whole) - len(whole.lstrip(" +-~$✓✗")))
    row: list[tuple[str, str]] = []
    used = 0
    for text, style in styled:
        for word in [text] if style.endswith(COMMAND) else re.findall(r"(?:`[^`]*`|\S)+\s*|\s+", text):
            if used > len(indent) and used + len(word.rstrip()) > width:
                yield [*row[:-1], (row[-1][0].rstrip(), row[-1][1])]
                row, used = [(indent, "none")], len(indent)
            row.append((word, style))
            used += len(word)
    yield [*row]
