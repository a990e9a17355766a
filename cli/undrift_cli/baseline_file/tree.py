"""YAML as mappings, lists and text that know their lines. No scalar is interpreted: `no` and `1.10` stay as typed.

The tree is built from libyaml's events, so that a limit is met before the input that breaks it is expanded.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import yaml

MAX_BYTES = 50_000_000  # For the file, and for what its aliases stand for.
MAX_DEPTH = 20
# Each takes far more memory than it does bytes. An export of 50 MB has fewer of them than this.
MAX_BRACKETS = 2_000_000
MAX_ENTRIES = 6_000_000
PLAIN_TAGS = (None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "map", "seq")))
# What to say when a line that is not YAML looks like this.
HINTS = {
    rb"^ *\t": "indent with spaces, not tabs",
    rb"^```": "remove the Markdown fence",
    rb"[ \[][:*]": "put quotes around a value that starts with : or *",
}
# `{peer: ::/0}` is valid YAML 1.2, but libyaml lets no plain value inside brackets start with a colon.
# While it parses, a Unicode noncharacter that the file lacks stands in for that colon.
IPV6_START = re.compile(rb"(?<=[ \t\[,]):(?=:[0-9a-fA-F/])")
NONCHARACTERS = [chr(code) for code in range(0xFDD0, 0xFDF0)]
ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\.")  # A surrogate pair, or any other.


class Fault(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


class Map(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[str, int]


class Seq(list[Any]):
    __slots__ = ("lines",)
    lines: list[int]


def parse(data: bytes) -> Any:
    """The file's one document. A key with nothing after it has the value None."""
    if data.count(b"[") + data.count(b"{") > MAX_BRACKETS or data.count(b",") + data.count(b"\n") > MAX_ENTRIES:
        raise Fault(1, f"more than {MAX_BRACKETS:,} brackets, or {MAX_ENTRIES:,} lines and commas; split it")
    data, colon = _without_surrogates(data), ":"
    if IPV6_START.search(data):
        escaped = {chr(int(code, 16)) for code in re.findall(rb"(?i)\\u(?:0000)?(fd[de][0-9a-f])", data)}
        colon = next((c for c in NONCHARACTERS if c not in escaped and c.encode() not in data), ":")
        data = IPV6_START.sub(colon.encode(), data)
    try:
        return _Builder(yaml.CBaseLoader(data), colon).document()
    except yaml.reader.ReaderError as error:
        raise Fault(_line_at(data, error.position), f"{error.reason}; save the file as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        begun = error.context_mark.line + 1 if error.context_mark else line
        context = f", {error.context} that begins on line {begun}" if begun != line else ""
        text = b"".join(data.splitlines()[line - 1 : line])
        hint = next((f"; {hint}" for sign, hint in HINTS.items() if re.search(sign, text)), "")
        if (space := data.find("\N{NO-BREAK SPACE}".encode())) >= 0 and not hint:
            hint = f"; line {_line_at(data, space)} has a no-break space"
        raise Fault(line, f"not valid YAML: {error.problem}{context}{hint}") from None


def _without_surrogates(data: bytes) -> bytes:
    """JSON escapes a character above U+FFFF as a pair, as `jq -a` and Python do. YAML has no such escape."""

    def joined(escape: re.Match[str]) -> str:
        if len(escape[0]) == 2:
            return escape[0]
        character = json.loads(f'"{escape[0]}"')
        return f"\\U{ord(character):08x}"

    with suppress(ValueError, RecursionError, msgspec.DecodeError):
        text = data.decode(json.detect_encoding(data))
        if "\\ud" in text or "\\uD" in text:
            msgspec.json.decode(text, type=msgspec.Raw)  # In YAML that is not JSON, a backslash may be only that.
            return ESCAPE.sub(joined, text).encode()
    return data


@dataclass
class _Builder:
    parser: Any
    colon: str
    size: int = 0  # Of everything so far, with aliases written out.
    aliased: int = 0

    def __post_init__(self) -> None:
        self.anchors: dict[str, tuple[Any, int]] = {}

    def document(self) -> Any:
        found = None
        while not isinstance(event := self.parser.get_event(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.node(self.parser.get_event(), 0)
                if found is not None and value is not None:
                    raise Fault(_line(event), "a second document begins here; a baseline file holds one")
                found = found if value is None else value
        return found

    def node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event)
        if event.tag not in PLAIN_TAGS:
            raise Fault(_line(event), f"the YAML tag {event.tag!r} means nothing here; put text in quotes")
        value: str | Seq | Map | None
        before = self.size
        self.size += 4
        if isinstance(event, yaml.ScalarEvent):
            self.size += len(event.value)
            value = event.value.replace(self.colon, ":") if event.value or event.style else None
        elif depth >= MAX_DEPTH:
            raise Fault(_line(event), f"nested more than {MAX_DEPTH} levels deep")
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(depth + 1)
        else:
            value = self.mapping(depth + 1, event.flow_style)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - before
        return value

    def alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:  # Also an alias inside its own anchor.
            raise Fault(_line(event), f"*{event.anchor} names no earlier anchor; put quotes around a pattern")
        value, size = self.anchors[event.anchor]
        self.size += size
        self.aliased += size
        if self.aliased > MAX_BYTES:
            raise Fault(_line(event), f"aliases expand to more than {MAX_BYTES // 1_000_000} MB")
        return value

    def sequence(self, depth: int) -> Seq:
        found = Seq()
        found.lines = []
        while not isinstance(event := self.parser.get_event(), yaml.SequenceEndEvent):
            found.lines.append(_line(event))
            found.append(self.node(event, depth))
        return found

    def mapping(self, depth: int, braced: bool) -> Map:
        found = Map()
        found.lines = {}
        merged: list[Map] = []
        while not isinstance(event := self.parser.get_event(), yaml.MappingEndEvent):
            line, key = _line(event), self.node(event, depth)
            value = self.node(self.parser.get_event(), depth)
            if not isinstance(key, str):
                raise Fault(line, "a key must be text")
            if key in found:
                raise Fault(line, f"{key!r} is already on line {found.lines[key]}")
            if value is None and braced:  # `{team:core}` and `{team: a, b}` are both valid YAML, and both mistakes.
                raise Fault(line, f"{key!r} has no value; put a space after a colon, and quotes around a comma")
            if key == "<<" and not getattr(event, "style", None):
                merged += _to_merge(value, line)
            else:
                found[key], found.lines[key] = value, line
        for other in merged:
            for key in (key for key in other if key not in found):
                found[key], found.lines[key] = other[key], other.lines[key]
        return found


def _to_merge(value: Any, line: int) -> list[Map]:
    maps = value if isinstance(value, list) else [value]
    if not all(isinstance(one, Map) for one in maps):
        raise Fault(line, "<< takes a mapping, or a list of mappings")
    return maps


def _line(event: Any) -> int:
    line: int = event.start_mark.line
    return line + 1


def _line_at(data: bytes, offset: int) -> int:
    return data.count(b"\n", 0, offset) + 1
