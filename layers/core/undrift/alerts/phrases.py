"""Small pieces of English, and making other people's text safe to show."""

import re
import time
from collections.abc import Sequence


def printable(text: str) -> str:
    """Spells out line breaks, terminal escapes and direction marks, so that text cannot pose as more lines."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def sentence(text: str) -> str:
    """Only a plain first word gets a capital: an id, an ARN, a host name or undrift's own must stay as it is."""
    text = clip(printable(text.strip()), 1000)
    if re.match(r"[a-z']+[,:;.]?( |$)", text) and not text.startswith("undrift"):
        text = text[0].upper() + text[1:]
    return text + ("" if text.endswith((".", "!", "?")) or not text else ".")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def span(seconds: float) -> str:
    """The two largest units, as in `3 min 5 s`."""
    left = round(seconds)
    parts: list[str] = []
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        number, left = divmod(left, size)
        if number or parts:
            parts.append(f"{number} {unit}" if number else "")
    return " ".join(filter(None, parts[:2])) or "under 1 s"


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(at))
