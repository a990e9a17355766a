"""Markdown and Mermaid, for a pull request's comment. Other people's text stays text in both."""

import re
from collections.abc import Iterable
from itertools import groupby

from undrift.alerts.phrases import printable
from undrift.model.resource import Refused
from undrift_cli.terminal import Terminal

MAX_COMMENT = 60_000  # GitHub refuses a comment of more than 65,536 characters.


def require_one_format(term: Terminal, other: bool) -> None:
    if other and term.as_json:
        raise Refused("--format and --json each choose the output: give only one")


def code(text: str) -> str:
    """A code span. Nothing in one is markup, HTML, a link, a mention or an issue's number."""
    fence = "`" * (_longest_run(text) + 1)
    return f"{fence} {printable(text)} {fence}" if "`" in text else f"`{printable(text)}`"


def fenced(language: str, lines: Iterable[str]) -> str:
    body = "\n".join(map(printable, lines))
    fence = "`" * max(3, _longest_run(body) + 1)
    return f"{fence}{language}\n{body}\n{fence}"


def prose(text: str) -> str:
    """A sentence of undrift's own, which may quote anyone's words: any that could be more than text becomes code."""
    words = groupby(printable(text).split(" "), lambda word: bool(PLAIN.fullmatch(word)) and not LINKED.search(word))
    return " ".join(" ".join(run) if plain else code(" ".join(run)) for plain, run in words)


PLAIN = re.compile(r"\(?[A-Za-z0-9]+(['./-][A-Za-z0-9]+)*\)?[,.:;]?|")
LINKED = re.compile(r"www\.|\bgh-\d", re.IGNORECASE)  # GitHub makes links of these.


def comment(heading: str, sections: Iterable[str], ending: str = "") -> str:
    """Sections that would make it too long are counted instead."""
    kept, room, left_out = [], MAX_COMMENT, 0
    for section in sections:
        if len(section) < room:
            kept.append(section)
            room -= len(section) + 2
        else:
            left_out += 1
    more = f"{left_out} more did not fit in a comment." if left_out else ""
    return "\n\n".join(filter(None, (f"### {heading}", *kept, more, ending))) + "\n"


def label(*lines: str) -> str:
    """A quoted Mermaid label. Mermaid reads `#35;` as a character, and any other punctuation may be its syntax."""
    escaped = (re.sub(r"[^A-Za-z0-9 ,./'-]", lambda found: f"#{ord(found[0])};", printable(line)) for line in lines)
    return f'"{"<br>".join(escaped)}"'


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
