"""Running one command on each deployment, side by side, and printing a row for each."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from io import StringIO

from msgspec import Struct, to_builtins
from rich.console import Console

from undrift.alerts.phrases import count
from undrift.aws.clients import side_by_side
from undrift.model.resource import Refused
from undrift_cli.errors import Exit, explain
from undrift_cli.fleet.summaries import SUMMARIES, Grade, Summary
from undrift_cli.fleet.targets import Fleet, Sessions, Target
from undrift_cli.invocation import Deployed, Host
from undrift_cli.terminal import COMMAND, Line, Span, Terminal, columns

THREADS = 20  # Deployments share no rate limit. This bounds the sockets and the memory.
# The options that write, or that are about one deployment, with their defaults.
ALONE = {"canary": False, "plan": None, "format": "text"}
STYLES = {Grade.ERROR: "bold red", Grade.CRITICAL: "bold red", Grade.WARNING: "bold yellow", Grade.OK: "green"}


class Row(Struct, kw_only=True):
    """As `--json` prints it."""

    profile: str | None
    account: str | None = None
    region: str | None
    stack: str | None = None
    state: Grade = Grade.ERROR
    ok: bool = False  # Whether the command, run alone, would exit with 0.
    summary: str = ""
    error: str | None = None
    warnings: list[str] = []
    result: object = None


class Kept(Terminal):
    """Keeps one deployment's result and warnings."""

    def __init__(self) -> None:
        self.as_json = True
        self.data: object = None
        self.out = self.err = Console(file=StringIO(), force_terminal=False)
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def result(self, data: object, lines: Iterable[Line]) -> None:
        self.data = data


def ask_all(
    cli: Deployed, fleet: Fleet, name: str, options: Mapping[str, object], command: Callable[[Deployed], Exit]
) -> Exit:
    """Exits as the worst of them would alone."""
    for option, default in ALONE.items():
        if options.get(option, default) != default:
            raise Refused(f"--{option} is for one deployment: leave out --profiles and --regions")
    sessions = Sessions()
    targets = fleet.targets(cli, sessions.profiles)

    with cli.term.progress("Asking", len(targets)) as advance:

        def ask(target: Target) -> Row:
            row = _ask(cli, sessions, target, name, command)
            advance(1)
            return row

        rows = side_by_side(ask, targets, THREADS)
    rows.sort(key=lambda row: list(Grade).index(row.state))
    cli.term.result(to_builtins(rows), _lines(name, rows, cli.stack))
    return Exit.ERROR if any(row.error for row in rows) else Exit.of(not all(row.ok for row in rows))


def _ask(cli: Deployed, sessions: Sessions, target: Target, name: str, command: Callable[[Deployed], Exit]) -> Row:
    row, kept, context = Row(profile=target.profile, region=target.region), Kept(), copy(cli.context)
    try:
        context.obj = Host(sessions.connect(target), kept)
        one = replace(cli, context=context, as_json=True, profile=target.profile, region=target.region)
        row.region = one.region_name
        row.account = one.identity["Account"]
        row.stack = one.place.stack
        ok = command(one) is Exit.FINE
        summary = SUMMARIES[name](kept.data, one.aws.clock.now())
    except Exception as error:  # Whatever it is, the other deployments' rows are still wanted.
        row.summary = row.error = explain(error) or type(error).__name__
        return row
    if summary.grade is Grade.OK and (kept.warnings or not ok):
        summary = Summary(Grade.WARNING, "; ".join([summary.words, *kept.warnings]))
    row.state, row.summary = summary
    row.ok, row.warnings, row.result = ok, kept.warnings, kept.data
    return row


def _lines(name: str, rows: list[Row], stack: str | None) -> Iterator[Line]:
    def cells(row: Row) -> list[Span]:
        return [(row.state, STYLES[row.state]), row.profile or "-", row.account or "-", row.region or "-", row.summary]

    header: list[Span] = [(title, "bold") for title in ("STATE", "PROFILE", "ACCOUNT", "REGION", name.upper())]
    yield from columns([header, *map(cells, rows)])
    tally = ", ".join(f"{number} {state}" for state, number in Counter(row.state for row in rows).items())
    yield ""
    yield f"{count(len(rows), 'deployment')}: {tally}."
    if worst := next((row for row in rows if row.state in (Grade.CRITICAL, Grade.WARNING)), None):
        place = {"--profile": worst.profile, "--region": worst.region, "--stack": stack}
        words = [word for option, value in place.items() if value for word in (option, value)]
        yield ["To see one in full: ", (shlex.join(["undrift", name, *words]), COMMAND)]
