"""The resource kinds. Each module that names a `KIND`, or several `KINDS`, is found on its own."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from pkgutil import walk_packages
from urllib.parse import quote

from undrift import kinds
from undrift.kinds.base import Kind, Section
from undrift.model.resource import Refused, section_of

CONSOLES = {"aws-cn": "console.amazonaws.cn", "aws-us-gov": "console.amazonaws-us-gov.com"}


@cache
def all_kinds() -> tuple[Kind, ...]:
    modules = [vars(import_module(module.name)) for module in walk_packages(kinds.__path__, f"{kinds.__name__}.")]
    return tuple(kind for names in modules for kind in names.get("KINDS", [names.get("KIND")]) if kind)


@cache
def _patterns() -> re.Pattern[str]:
    return re.compile("|".join(f"({kind.pattern})" for kind in all_kinds()), re.ASCII)


def find_kind(resource: str) -> Kind | None:
    match = _patterns().fullmatch(resource)
    return all_kinds()[match.lastindex - 1] if match and match.lastindex else None


def kind_of(resource: str) -> Kind:
    kind = find_kind(resource)
    if kind is None:
        names = ", ".join(sorted(kind.name for kind in all_kinds()))
        raise Refused(f"{resource!r} is not the id or ARN of anything that undrift guards ({names})", resource)
    return kind


def find_section(resource: str, ref: str) -> Section | None:
    """None unless the resource is of a kind that has the item's section."""
    kind = find_kind(resource)
    return kind.section(ref) if kind and section_of(ref) in kind.section_names else None


def by_kind(resources: Iterable[str]) -> dict[Kind, list[str]]:
    groups: dict[Kind, list[str]] = defaultdict(list)
    for resource in resources:
        groups[kind_of(resource)].append(resource)
    return groups


def console_link(resource: str, partition: str, region: str) -> str:
    path = [quote(part, safe="") for part in resource.split("/")]
    link = kind_of(resource).link.format(id=quote(resource, safe=":/"), path=path, region=region)
    return f"https://{CONSOLES.get(partition, f'{region}.console.aws.amazon.com')}/{link}"
