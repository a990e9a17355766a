"""A cluster's paths as a Mermaid flowchart."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from undrift.alerts.phrases import count, sentence
from undrift.impact.evaluate import Verdict
from undrift.impact.network import Part
from undrift.impact.paths import Pair, Row
from undrift_cli.formats import label

# Each verdict's arrow and colour.
LOOKS = {Verdict.OPEN: ("-->", "#2da44e"), Verdict.UNKNOWN: ("-.->", "#bf8700"), Verdict.BLOCKED: ("==>", "#cf222e")}
UNUSED = ("-.->", "#8c959f")  # An optional path that is not open, as on many a healthy cluster.
MAX_LEGS = 100  # Drawn one by one. Mermaid refuses 500 edges, and 50,000 characters.

Box = tuple[Part, str]  # A part of the cluster with one of its subnets, or with none for all of them.


class Edge(NamedTuple):
    source: Box
    destination: Box
    verdict: Verdict
    reason: str
    look: tuple[str, str]


def flowchart(cluster: str, rows: Sequence[Row]) -> Iterator[str]:
    """A blocked leg is drawn from subnet to subnet. The others are drawn once, between the parts that make them."""
    few = sum(len(row.pairs) for row in rows if _in_detail(row)) <= MAX_LEGS
    edges: dict[Edge, dict[str, None]] = defaultdict(dict)
    for row in rows:
        for pair in row.pairs:
            source, destination = _ends(pair) if few and _in_detail(row) else map(_whole, _ends(pair))
            look = LOOKS[row.verdict] if row.required or row.verdict is Verdict.OPEN else UNUSED
            edges[Edge(source, destination, row.verdict, row.reason, look)][_name(row)] = None
    places = {end for row in rows for pair in row.pairs for end in _ends(pair)}
    ids = {box: f"n{number}" for number, box in enumerate(sorted(places | set(map(_whole, places))))}

    yield "flowchart LR"
    yield f"  subgraph vpc[{label(f'Cluster {cluster}')}]"
    for part in (part for part in Part if part is not Part.OUTSIDE and (part, "") in ids):
        yield f"    subgraph {ids[part, '']}[{label(sentence(part).removesuffix('.'))}]"
        yield from (f"      {ids[box]}[{label(box[1])}]" for box in sorted(places) if box[0] is part)
        yield "    end"
    for number, reason in enumerate(dict.fromkeys(row.reason for row in rows if not row.pairs)):
        yield f"    note{number}[{label('Unknown', sentence(reason))}]"
    yield "  end"
    yield from (f"  {ids[box]}([{label(box[1])}])" for box in sorted(places) if box[0] is Part.OUTSIDE)
    for number, (edge, names) in enumerate(edges.items()):
        text = label(*([edge.verdict.capitalize()] if edge.reason else []), *_few(list(names)), *_cause(edge))
        yield f"  {ids[edge.source]} {edge.look[0]}|{text}| {ids[edge.destination]}"
        yield f"  linkStyle {number} stroke:{edge.look[1]}"


def _in_detail(row: Row) -> bool:
    return row.required and row.verdict is Verdict.BLOCKED


def _ends(pair: Pair) -> tuple[Box, Box]:
    return (pair.source_part, pair.source), (pair.destination_part, pair.destination)


def _whole(box: Box) -> Box:
    return box if box[0] is Part.OUTSIDE else (box[0], "")


def _name(row: Row) -> str:
    return f"{row.path}, {row.service}{'' if row.required else ', optional'}"


def _few(names: list[str], most: int = 6) -> list[str]:
    return names if len(names) <= most else [*names[: most - 1], f"and {count(len(names) - most + 1, 'other')}"]


def _cause(edge: Edge) -> list[str]:
    return [sentence(edge.reason)] if edge.reason else []
