"""Spans of time as people type them."""

import re

from undrift.model.resource import Refused

UNITS = {
    "s sec secs second seconds": 1,
    "m min mins minute minutes": 60,
    "h hr hrs hour hours": 3600,
    "d day days": 86400,
    "w week weeks": 7 * 86400,
}
SECONDS = {name: seconds for names, seconds in UNITS.items() for name in names.split()}
PART = re.compile(r"\s*([0-9]{1,9}(?:\.[0-9]+)?)\s*([a-z]+)\s*")


def seconds_in(text: str, option: str) -> float:
    """A bare number is refused: nobody can tell whether `--for 30` meant minutes or seconds."""
    parts = PART.findall(text.lower())
    if not parts or PART.sub("", text.lower()) or any(unit not in SECONDS for _, unit in parts):
        raise Refused(f"{option} {text!r} is not a span of time such as 30m, 1h30m or 7d")
    total = sum(float(number) * SECONDS[unit] for number, unit in parts)
    if not total:
        raise Refused(f"{option} must be longer than zero")
    return total
