"""The resource kinds. Each module that names a `KIND`, or several `KINDS`, is found on its own.

A repair imports only the kinds that it meets. `make generate` writes which module has which ids and calls.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from urllib.parse import quote

from undrift import kinds
from undrift.aws.clients import Json
from undrift.kinds.base import Kind, Section
from undrift.model.incident import Change
from undrift.model.resource import Refused, section_of

INDEX = Path(__file__).with_name("index.json")
CONSOLES = {"aws-cn": "console.amazonaws.cn", "aws-us-gov": "console.amazonaws-us-gov.com"}


def _kinds_in(module: str) -> list[Kind]:
    names = vars(import_module(module))
    return [kind for kind in names.get("KINDS", [names.get("KIND")]) if kind]


@cache
def all_kinds() -> tuple[Kind, ...]:
    modules = walk_packages(kinds.__path__, f"{kinds.__name__}.")
    return tuple(kind for module in modules for kind in _kinds_in(module.name))


def index() -> Json:
    """What `INDEX` must hold."""
    return {
        kind.name: {
            "module": type(kind).__module__,
            "pattern": kind.pattern,
            "calls": " ".join(sorted({f"{call.service}:{call.name}" for call in kind.calls})),
        }
        for kind in all_kinds()
    }


@cache
def _indexed() -> Json:
    return dict(json.loads(INDEX.read_bytes()))


@cache
def _named(name: str) -> Kind:
    return next(kind for kind in _kinds_in(_indexed()[name]["module"]) if kind.name == name)


@cache
def _patterns() -> tuple[re.Pattern[str], list[str]]:
    return re.compile("|".join(f"({entry['pattern']})" for entry in _indexed().values()), re.ASCII), list(_indexed())


def kinds_hearing(service: str, call: str) -> list[Kind]:
    return [_named(name) for name, entry in _indexed().items() if f"{service}:{call}" in entry["calls"].split()]


def find_kind(resource: str) -> Kind | None:
    patterns, names = _patterns()
    match = patterns.fullmatch(resource)
    return _named(names[match.lastindex - 1]) if match and match.lastindex else None


def kind_of(resource: str) -> Kind:
    kind = find_kind(resource)
    if kind is None:
        names = ", ".join(sorted(_indexed()))
        raise Refused(f"{resource!r} is not the id or ARN of anything that undrift guards ({names})", resource)
    return kind


def find_section(resource: str, ref: str) -> Section | None:
    """None unless the resource is of a kind that has the item's section."""
    kind = find_kind(resource)
    return kind.section(ref) if kind and section_of(ref) in kind.section_names else None


def shown(resource: str, change: Change) -> Change:
    """What alerts and commands say of a change: of a document, only the parts that differ."""
    section = find_section(resource, change.ref)
    return section.shown(change) if section else change


def by_kind(resources: Iterable[str]) -> dict[Kind, list[str]]:
    groups: dict[Kind, list[str]] = defaultdict(list)
    for resource in resources:
        groups[kind_of(resource)].append(resource)
    return groups


def console_link(resource: str, partition: str, region: str) -> str:
    path = [quote(part, safe="") for part in resource.split("/")]
    link = kind_of(resource).link.format(id=quote(resource, safe=":/"), path=path, name=path[-1], region=region)
    return f"https://{CONSOLES.get(partition, f'{region}.console.aws.amazon.com')}/{link}"
