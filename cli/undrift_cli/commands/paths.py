"""`paths`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Annotated

import typer
from msgspec import to_builtins

from undrift.alerts.phrases import count, sentence
from undrift.impact.evaluate import Verdict
from undrift.impact.paths import Row
from undrift.impact.survey import cluster_paths
from undrift_cli.diagram import flowchart
from undrift_cli.errors import Exit
from undrift_cli.formats import fenced, require_one_format
from undrift_cli.invocation import Online
from undrift_cli.terminal import Line, Span, columns, indented
from undrift_cli.which import cluster_name

STYLES = {Verdict.BLOCKED: "bold red", Verdict.UNKNOWN: "yellow", Verdict.OPEN: "green"}  # The worst first.


class Format(StrEnum):
    TEXT = "text"
    MERMAID = "mermaid"


def paths(
    cli: Online,
    cluster: Annotated[str, typer.Option(metavar="NAME", help="The EKS cluster.")],
    format: Annotated[Format, typer.Option(help="mermaid draws it, as a Markdown code block.")] = Format.TEXT,
) -> Exit:
    """Needs read access and no deployment. Exits 1 if a path that every cluster needs is blocked."""
    require_one_format(cli.term, format is not Format.TEXT)
    with cli.term.progress("Reading the network"):
        rows = cluster_paths(cli.aws, name := cluster_name(cli, cluster))
    by_path: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        by_path[row.path, row.service].append(row)
    each = [sorted(its, key=lambda row: list(STYLES).index(row.verdict)) for its in by_path.values()]
    blocked = sum(worst.required and worst.verdict is Verdict.BLOCKED for worst, *_ in each)
    if format is Format.MERMAID:
        cli.term.file(fenced("mermaid", flowchart(name, rows)) + "\n")
    else:
        cli.term.result(to_builtins(rows), _lines(each, blocked))
    return Exit.of(blocked)


def _ends(names: Iterable[str]) -> str:
    places = sorted(set(names))
    subnets = [place for place in places if "subnet-" in place]
    if len(subnets) < 2:
        return ", ".join(places)
    return ", ".join([count(len({place.split()[-1] for place in subnets}), "subnet"), *sorted({*places} - {*subnets})])


def _cells(rows: Sequence[Row]) -> list[Span]:
    worst = rows[0]
    sources = _ends(name for row in rows for name in row.sources)
    destinations = _ends(name for row in rows for name in row.destinations)
    cells = (worst.path, worst.service + ("" if worst.required else "*"), sources, destinations)
    style = "none" if worst.required else "dim"
    return [(worst.verdict, STYLES[worst.verdict] if worst.required else style), *((cell, style) for cell in cells)]


def _beneath(rows: Sequence[Row]) -> Iterator[Line]:
    """Why it is not open, and where, unless that is everywhere."""
    for row in (row for row in rows if row.reason):
        mark = "" if row.verdict is rows[0].verdict else f"Also {row.verdict}: "
        yield [(sentence(mark + row.reason), "none" if row.required else "dim")]
        if len(rows) > 1:
            yield from indented([(pairs, "dim")] for pairs in _pairs(row))


def _pairs(row: Row) -> Iterator[str]:
    reached: dict[str, dict[str, None]] = defaultdict(dict)
    for pair in row.pairs:
        reached[pair.source][pair.destination] = None
    sources: dict[str, list[str]] = defaultdict(list)
    for source, destinations in reached.items():
        sources[", ".join(destinations)].append(source)
    return (f"From {', '.join(its)} to {destinations}." for destinations, its in sources.items())


def _lines(each: Sequence[Sequence[Row]], blocked: int) -> Iterator[Line]:
    header: list[Span] = [(name, "bold") for name in ("STATE", "PATH", "SERVICE", "FROM", "TO")]
    heading, *table = columns([header, *map(_cells, each)])
    yield heading
    for rows, line in zip(each, table, strict=True):
        yield line
        yield from indented(_beneath(rows), " " * 9)
    yield ""
    if not all(worst.required for worst, *_ in each):
        yield [("* Only some clusters use this path.", "dim")]
    if blocked:
        yield [(f"{count(blocked, 'required path')} blocked.", "bold red")]
    elif any(worst.required and worst.verdict is Verdict.UNKNOWN for worst, *_ in each):
        yield [("No required path is known to be blocked, but some are unknown.", "yellow")]
    else:
        yield [("Every required path is open.", "green")]
