"""Writing baselines for Git: one item a line, in an order that never changes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import FieldInfo

from undrift.alerts.names import names_in
from undrift.aws.clients import Json
from undrift.kinds.base import EDITION, Item, Section, Shape
from undrift.kinds.registry import kind_of
from undrift.model.resource import Baseline, within
from undrift.model.scope import Scope
from undrift_cli.baseline_file.forms import NONE, VERSION, fields

# Text that every YAML parser takes for text, inside braces too: words, ids, IPv4 CIDRs and port ranges.
BARE = re.compile(r"[A-Za-z](?:[\w ./@=+-]*[\w./@=+-])?|\d+(?:\.\d+){3}/\d+|\d+-\d+", re.ASCII)
LOOKS_TYPED = re.compile(r"y|n|yes|no|on|off|true|false|null", re.IGNORECASE)
# Values that come back as they were, even from a tool that takes them for numbers or booleans.
SURVIVES = re.compile(r"0|[1-9][0-9]{0,8}|true|false")
# Fields that read best in this order, before any others.
LEADING = ("number", "action", "protocol", "ports", "icmp_type", "icmp_code")


def document(
    baselines: Iterable[Baseline], scopes: Mapping[str, Scope] | None = None, forgotten: Iterable[str] = ()
) -> Json:
    """What `dump` writes, as plain data."""
    ordered = sorted(baselines, key=lambda baseline: baseline.resource)
    more = {
        "scopes": {name: _scope(scope) for name, scope in sorted((scopes or {}).items())},
        "forgotten": sorted(forgotten),
    }
    resources = {baseline.resource: _resource(baseline) for baseline in ordered}
    return {"version": VERSION, **{key: value for key, value in more.items() if value}, "resources": resources}


def dump(
    baselines: Iterable[Baseline],
    scopes: Mapping[str, Scope] | None = None,
    forgotten: Iterable[str] = (),
    names: dict[str, str] | None = None,
) -> str:
    """`names` become comments beside their ids."""

    def remarked(line: str, about: str) -> str:
        said = names_in([about], names) if names else ""
        return f"{line}  # {said}" if said else line

    whole, lines = document(baselines, scopes, forgotten), [f"version: {VERSION}"]
    if "scopes" in whole:
        lines += [
            "scopes:",
            *(remarked(f"  {_text(name)}: {_inline(its)}", name) for name, its in whole["scopes"].items()),
        ]
    if "forgotten" in whole:
        lines += ["forgotten:", *(remarked(f"  - {_text(resource)}", resource) for resource in whole["forgotten"])]
    lines.append("resources:" if whole["resources"] else "resources: {}")
    for resource, body in whole["resources"].items():
        lines.append(remarked(f"  {_text(resource)}:", resource))
        lines += (remarked(line, line) for line in _body(resource, body))
    return "\n".join([*lines, ""])


def _body(resource: str, body: Json) -> Iterator[str]:
    shapes = {section.name: section.shape for section in kind_of(resource).sections} | {"held": Shape.MAP}
    for key, value in body.items():
        if value and shapes.get(key) is Shape.LIST:
            yield from (f"    {key}:", *(f"      - {_inline(item)}" for item in value))
        elif value and shapes.get(key) is Shape.MAP:
            yield from (f"    {key}:", *(f"      {_text(name)}: {_inline(item)}" for name, item in value.items()))
        else:
            yield f"    {key}: {_inline(value)}"


def _scope(scope: Scope) -> Json:
    given = {"trust": list(scope.policy.trust), "edition": scope.edition if scope.edition < EDITION else None}
    return {"revision": scope.revision, "mode": scope.policy.mode.value} | {k: v for k, v in given.items() if v}


def _resource(baseline: Baseline) -> Json:
    policy = baseline.policy
    given = {
        "trust": list(policy.trust),
        "unlisted": dict.fromkeys(policy.keep, "keep"),
        "ignore": list(policy.ignore),
        "held": {ref: reason.value for ref, reason in sorted(baseline.held.items())},
    }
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
