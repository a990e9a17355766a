"""Writing baselines for Git: one item a line, in an order that never changes."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import FieldInfo

from undrift.aws.clients import Json
from undrift.kinds.base import Item, Section, Shape
from undrift.kinds.registry import kind_of
from undrift.model.resource import Baseline, within
from undrift_cli.baseline_file.forms import NONE, VERSION, fields

# Text that every YAML parser takes for text, inside braces too: words, ids, IPv4 CIDRs and port ranges.
BARE = re.compile(r"[A-Za-z](?:[\w ./@=+-]*[\w./@=+-])?|\d+(?:\.\d+){3}/\d+|\d+-\d+", re.ASCII)
LOOKS_TYPED = re.compile(r"y|n|yes|no|on|off|true|false|null", re.IGNORECASE)
# Values that come back as they were, even from a tool that takes them for numbers or booleans.
SURVIVES = re.compile(r"0|[1-9][0-9]{0,8}|true|false")
# Fields that read best in this order, before any others.
LEADING = ("number", "action", "protocol", "ports", "icmp_type", "icmp_code")


def document(baselines: Iterable[Baseline]) -> Json:
    """What `dump` writes, as plain data."""
    ordered = sorted(baselines, key=lambda baseline: baseline.resource)
    return {"version": VERSION, "resources": {baseline.resource: _resource(baseline) for baseline in ordered}}


def dump(baselines: Iterable[Baseline]) -> str:
    resources = document(baselines)["resources"]
    lines = [f"version: {VERSION}", "resources:" if resources else "resources: {}"]
    for resource, body in resources.items():
        lines.append(f"  {_text(resource)}:")
        sections = {section.name: section.shape for section in kind_of(resource).sections}
        for key, value in body.items():
            if value and sections.get(key) is Shape.LIST:
                lines += [f"    {key}:", *(f"      - {_inline(item)}" for item in value)]
            elif value and sections.get(key) is Shape.MAP:
                lines += [f"    {key}:", *(f"      {_text(name)}: {_inline(item)}" for name, item in value.items())]
            else:
                lines.append(f"    {key}: {_inline(value)}")
    return "\n".join([*lines, ""])


def _resource(baseline: Baseline) -> Json:
    policy = baseline.policy
    given = {"trust": list(policy.trust), "unlisted": dict.fromkeys(policy.keep, "keep"), "ignore": list(policy.ignore)}
    guarded = [section for section in kind_of(baseline.resource).sections if section.name in baseline.sections]
    return {
        "revision": baseline.revision,
        "mode": policy.mode.value,
        **{key: value for key, value in given.items() if value},
        **{section.name: _section(baseline, section) for section in guarded},
    }


def _section(baseline: Baseline, section: Section) -> Any:
    values, pins = within(baseline.items, section.name), set(baseline.pins)
    declared, keyed = fields(section.item), section.shape is Shape.MAP
    written = []
    for key in sorted(values, key=_natural):
        ref = f"{section.name}/{key}"
        item = section.item.parse(key, values[key], baseline.notes.get(ref, ""))
        written.append((getattr(item, declared[0].name), _item(item, declared[keyed:], ref in pins)))
    if keyed:
        return dict(written)
    items = [item for _, item in written]
    return items if section.shape is Shape.LIST else next(iter(items), NONE)


def _item(item: Item, declared: Sequence[FieldInfo], pinned: bool) -> Any:
    """The fields that are not at their default, or the first one's value if it is alone."""
    lone = declared[0].name
    given = {f.name: value for f in declared if (value := getattr(item, f.name)) != f.default or f.name == lone}
    given = {name: given[name] for name in LEADING if name in given} | given | ({"pinned": True} if pinned else {})
    return given if len(given) > 1 else given[lone]


def _natural(key: str) -> tuple[list[Any], str]:
    """Entry 90 comes before entry 100, and port 80 before port 443."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", key))], key


def _inline(value: Any) -> str:
    if isinstance(value, str):
        return value if SURVIVES.fullmatch(value) else _text(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_inline(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return str(value).lower()


def _text(text: str) -> str:
    if BARE.fullmatch(text) and not LOOKS_TYPED.fullmatch(text):
        return text
    # YAML has Python's escapes. It takes every character above U+FFFF as it is.
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() or c > "\uffff" else ascii(c)[1:-1] for c in escaped) + '"'
