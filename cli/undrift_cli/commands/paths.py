"""`paths`."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from msgspec import to_builtins

from undrift.alerts.phrases import count, sentence
from undrift.impact.evaluate import Verdict
from undrift.impact.paths import Row
from undrift.impact.survey import cluster_paths
from undrift_cli.errors import Exit
from undrift_cli.invocation import Online
from undrift_cli.terminal import Line, Span, columns
from undrift_cli.which import cluster_name

STYLES = {Verdict.OPEN: "green", Verdict.BLOCKED: "bold red", Verdict.UNKNOWN: "yellow"}


def paths(cli: Online, cluster: Annotated[str, typer.Option(metavar="NAME", help="The EKS cluster.")]) -> Exit:
    """Needs read access and no deployment. Exits 1 if a path that every cluster needs is blocked."""
    with cli.term.progress("Reading the network"):
        rows = cluster_paths(cli.aws, cluster_name(cli, cluster))
    blocked = sum(row.required and row.verdict is Verdict.BLOCKED for row in rows)
    cli.term.result(to_builtins(rows), _lines(rows, blocked))
    return Exit.of(blocked)


def _ends(places: Sequence[str]) -> str:
    several_subnets = len(places) > 1 and all(place.startswith("subnet-") for place in places)
    return count(len(places), "subnet") if several_subnets else ", ".join(places)


def _cells(row: Row) -> list[Span]:
    cells = (row.path, row.service + "*" * (not row.required), _ends(row.sources), _ends(row.destinations))
    style = "none" if row.required else "dim"
    return [(row.verdict, STYLES[row.verdict] if row.required else style), *((cell, style) for cell in cells)]


def _lines(rows: Sequence[Row], blocked: int) -> Iterator[Line]:
    header: list[Span] = [(name, "bold") for name in ("STATE", "PATH", "SERVICE", "FROM", "TO")]
    heading, *table = columns([header, *map(_cells, rows)])
    yield heading
    for row, line in zip(rows, table, strict=True):
        yield line
        if row.reason:
            yield [(f"         {sentence(row.reason)}", "none" if row.required else "dim")]
        if row.reason and row.required:
            yield [(f"         From {', '.join(row.sources)} to {', '.join(row.destinations)}.", "dim")]
    yield ""
    if not all(row.required for row in rows):
        yield [("* Only some clusters use this port.", "dim")]
    if blocked:
        yield [(f"{count(blocked, 'required path')} blocked.", "bold red")]
    elif any(row.required and row.verdict is Verdict.UNKNOWN for row in rows):
        yield [("No required path is known to be blocked, but some are unknown.", "yellow")]
    else:
        yield [("Every required path is open.", "green")]
