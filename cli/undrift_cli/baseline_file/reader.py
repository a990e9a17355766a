"""Reading a baseline file. Whatever is refused is refused with its line."""

import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from undrift.kinds.base import Item, Kind, Section, Shape
from undrift.kinds.registry import all_kinds, find_kind, kind_of
from undrift.model.incident import Reason
from undrift.model.resource import Baseline, Items, Policy, Refused, section_of
from undrift.model.scope import Scope, cluster_scope
from undrift.operations.trust import check_trust
from undrift_cli.baseline_file import tree
from undrift_cli.baseline_file.forms import (
    VERSION,
    FileForm,
    Form,
    PolicyForm,
    ScopeForm,
    fields,
    fold,
    resource_form,
    unknown,
)
from undrift_cli.baseline_file.tree import Fault, Map, Seq

F = TypeVar("F", bound=Form)
MAX_PATTERN = 300
MAX_CAUSE = 500
MAX_SCOPES = 1000
MAX_FORGOTTEN = 100_000
MAX_HELD = 2500
SCOPE = "scope "  # A VPC can be both a scope and a resource.
EXPECTED = {
    "model_type": "expected keys with values",
    "dict_type": "expected keys with values, or {} for none",
    "list_type": "expected a list, or [] for none",
    "string_type": "expected one value",
    "int_parsing": "expected a whole number",
    "bool_parsing": "expected true or false",
    "missing": "this is required",
}


class BaselineFile(NamedTuple):
    path: Path
    baselines: list[Baseline]
    lines: dict[str, dict[str, int]]  # By resource or scope, then by item, section, "revision", or "" for the whole.
    scopes: dict[str, Scope]
    forgotten: list[str]

    def locate(self, refusal: Refused) -> str:
        """A refusal of one of these baselines, as `file:line: cause`."""
        lines = self.lines.get(refusal.resource) or self.lines.get(f"{SCOPE}{refusal.resource}", {})
        line = lines.get(refusal.ref) or lines.get(section_of(refusal.ref)) or lines.get("")
        return f"{self.path}:{line}: {refusal}" if line else f"{self.path}: {refusal}"


class _Spot(NamedTuple):
    """A place in the tree."""

    value: Any
    line: int

    def at(self, *path: str | int) -> "_Spot":
        """As far down the path as the file goes. Keys match as the forms match them."""
        value, line = self
        for step in path:
            if isinstance(value, Seq) and isinstance(step, int):
                value, line = value[step], value.lines[step]
            elif isinstance(value, Map) and isinstance(step, str):
                key = step if step in value else next((key for key in value if fold(key) == fold(step)), None)
                if key is None:
                    return _Spot(None, line)
                value, line = value[key], value.lines[key]
        return _Spot(value, line)


def load(path: Path) -> BaselineFile:
    try:
        with path.open("rb") as file:
            data = file.read(tree.MAX_BYTES + 1)
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}") from None
    if len(data) > tree.MAX_BYTES:
        raise Refused(f"{path}: larger than {tree.MAX_BYTES // 1_000_000} MB; split it")
    try:
        return _file(path, _Spot(tree.parse(data), 1))
    except Fault as fault:
        raise Refused(f"{path}:{fault.line}: {str(fault)[:MAX_CAUSE]}") from None


def _file(path: Path, root: _Spot) -> BaselineFile:
    if not isinstance(root.value, Map):
        raise Fault(1, "this is not a baseline file, which has `version: 1` and `resources`")
    version = root.at("version")  # First, since a newer file may have keys that this release does not know.
    if isinstance(version.value, str) and version.value.isdecimal() and float(version.value) > VERSION:
        raise Fault(version.line, f"version {version.value} needs a newer undrift; this one reads version {VERSION}")
    for key in [key for key in root.value if key.lower().startswith("x-")]:  # A place for anchors.
        del root.value[key]
    form = _validated(FileForm, root)
    every_section = sorted({name for kind in all_kinds() for name in kind.section_names})
    defaults = _policy(form.defaults, root.at("defaults"), every_section, Policy())
    inherited = {kind: _narrowed(defaults, kind.section_names) for kind in all_kinds()}
    found, resources = BaselineFile(path, [], {}, {}, []), root.at("resources")
    for typed in form.resources:
        spot, resource = resources.at(typed), _resource_id(typed)
        if resource in found.lines:
            raise Fault(spot.line, f"{resource} is already on line {found.lines[resource]['']}")
        try:
            kind = kind_of(resource)
        except Refused as refusal:
            raise Fault(spot.line, str(refusal)) from None
        baseline, found.lines[resource] = _baseline(resource, kind, spot, inherited[kind])
        found.baselines.append(baseline)
    _read_scopes(found, form, root.at("scopes"), defaults)
    _read_forgotten(found, form, root.at("forgotten"))
    return found


def _read_scopes(found: BaselineFile, form: FileForm, where: _Spot, defaults: Policy) -> None:
    if len(form.scopes) > MAX_SCOPES:
        raise Fault(where.line, f"more than {MAX_SCOPES:,} scopes; split the file")
    for typed, given in form.scopes.items():
        spot = where.at(typed)
        if match := re.fullmatch(
            r"(?:arn:\S+:)?cluster/([0-9a-z][\w-]{0,99})", typed.strip(), re.ASCII | re.IGNORECASE
        ):
            name = cluster_scope(match[1])
        elif not re.fullmatch(r"vpc-[0-9a-f]{8,17}", name := typed.strip().lower()):
            raise Fault(spot.line, f"{typed!r} is not a scope: write cluster/NAME, or a VPC's id")
        if name in found.scopes:
            raise Fault(spot.line, f"{name} is already on line {found.lines[SCOPE + name]['']}")
        policy = _policy(given, spot, (), Policy(defaults.mode, defaults.trust))
        found.scopes[name] = Scope(policy, edition=given.edition, revision=given.revision)
        found.lines[SCOPE + name] = {"": spot.line}


def _read_forgotten(found: BaselineFile, form: FileForm, where: _Spot) -> None:
    if len(form.forgotten) > MAX_FORGOTTEN:
        raise Fault(where.line, f"more than {MAX_FORGOTTEN:,} forgotten resources; split the file")
    resources = [_resource_id(typed) for typed in form.forgotten]
    for number, resource in enumerate(resources):
        try:
            kind_of(resource)
        except Refused as refusal:
            raise Fault(where.at(number).line, str(refusal)) from None
        if resource in found.lines:
            guarded = found.lines[resource][""]
            raise Fault(where.at(number).line, f"{resource} is forgotten here, and has a baseline on line {guarded}")
    found.forgotten.extend(dict.fromkeys(resources))


def _resource_id(typed: str) -> str:
    """Letter case matters only in the names that end an ARN."""
    parts = (typed := typed.strip()).split(":", 5)
    return typed if find_kind(typed) else ":".join([*(part.lower() for part in parts[:5]), *parts[5:]])


def _validated(form: type[F], spot: _Spot) -> F:
    try:
        return form.model_validate(spot.value)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
    if first["type"] == "key":
        raise Fault(spot.at(*first["loc"], first["ctx"]["key"]).line, first["ctx"]["cause"])
    name = ".".join(step for step in first["loc"] if isinstance(step, str) and step != "str")
    cause = EXPECTED.get(first["type"], first["msg"].replace("Input should be", "expected"))
    given = f", not {first['input']!r}" if isinstance(first["input"], str) else ""
    raise Fault(spot.at(*first["loc"]).line, f"{name}: {cause}{given}" if name else f"{cause}{given}")


def _baseline(resource: str, kind: Kind, spot: _Spot, defaults: Policy) -> tuple[Baseline, dict[str, int]]:
    form = _validated(resource_form(kind), spot)
    sections = [section for section in kind.sections if section.name in form.model_fields_set]
    lines = {"": spot.line, "revision": spot.at("revision").line}
    items: Items = {}
    notes: Items = {}
    pins = []
    for section in sections:
        where = spot.at(section.name)
        lines[section.name] = where.line
        for item, pinned, line in _items(section, getattr(form, section.name), where):
            try:
                key, value = item.text()
            except Refused as refusal:
                raise Fault(line, str(refusal)) from None
            if (ref := f"{section.name}/{key}") in items:
                raise Fault(line, f"{ref!r} is already on line {lines[ref]}")
            items[ref], lines[ref] = value, line
            if note := item.note():
                notes[ref] = note
            if pinned:
                pins.append(ref)
    policy = _policy(form, spot, kind.section_names, defaults)
    names = tuple(section.name for section in sections)
    held = _held(form.held, spot.at("held"), kind.section_names)
    return Baseline(resource, names, items, policy, form.revision, tuple(sorted(pins)), notes, held=held), lines


def _held(given: dict[str, Any], spot: _Spot, sections: Collection[str]) -> dict[str, Reason]:
    if len(given) > MAX_HELD:
        raise Fault(spot.line, f"more than {MAX_HELD:,} held items")
    held = {}
    for typed, reason in given.items():
        head, _, key = typed.partition("/")
        try:
            if not key:
                raise Refused(f"{typed!r} is not an item: write section/key, as `undrift check` prints it")
            held[f"{_section(head, sections)}/{key}"] = Reason(reason)
        except Refused as refusal:
            raise Fault(spot.at(typed).line, str(refusal)) from None
    return held


def _items(section: Section, given: Any, spot: _Spot) -> Iterator[tuple[Item, bool, int]]:
    """Each item, whether it is pinned, and its line."""
    entries: Iterable[tuple[Any, Any]]
    if section.shape is Shape.MAP:
        entries = given.items()
    else:
        entries = enumerate(given) if section.shape is Shape.LIST else [(None, given)] * (given is not None)
    for step, form in entries:
        values = vars(form) | ({fields(section.item)[0].name: step} if section.shape is Shape.MAP else {})
        pinned = values.pop("pinned")
        yield section.item(**values), pinned, spot.line if step is None else spot.value.lines[step]


def _policy(form: PolicyForm | ScopeForm, spot: _Spot, sections: Collection[str], defaults: Policy) -> Policy:
    def checked(name: str, check: Any, otherwise: tuple[str, ...]) -> tuple[str, ...]:
        if name not in form.model_fields_set:
            return otherwise
        found = []
        for number, text in enumerate(getattr(form, name)):
            try:
                found.append(check(text))
            except Refused as refusal:
                raise Fault(spot.at(name, text if name == "unlisted" else number).line, str(refusal)) from None
        return tuple(dict.fromkeys(found))

    return Policy(
        form.mode if "mode" in form.model_fields_set else defaults.mode,
        checked("trust", lambda arn: check_trust(arn.strip()), defaults.trust),
        checked("unlisted", lambda name: _section(name, sections), defaults.keep),
        checked("ignore", lambda pattern: _pattern(pattern, sections), defaults.ignore),
    )


def _section(typed: str, sections: Collection[str]) -> str:
    for name in sections:
        if fold(name) == fold(typed):
            return name
    raise Refused(unknown("section", typed, sections))


def _pattern(typed: str, sections: Collection[str]) -> str:
    if len(typed) > MAX_PATTERN:
        raise Refused(f"an ignore pattern has at most {MAX_PATTERN} characters")
    head, slash, key = typed.partition("/")
    pattern = next((name for name in sections if fold(name) == fold(head)), head) + slash + key
    if not _can_match(pattern, sections):
        raise Refused(
            f"the pattern {typed!r} can match nothing: it is matched against section/key, as in tags/team-*,"
            f" and the sections are {', '.join(sections)}"
        )
    return pattern


def _can_match(pattern: str, sections: Collection[str]) -> bool:
    """Whether some `section/key` matches. A star takes the rest of the section's name, and the slash."""
    head, slash, key = pattern.partition("/")
    if slash and not key:
        return False
    start = head.partition("*")[0] + "*" if "*" in head else head
    return bool(slash or "*" in head) and any(fnmatchcase(name, start) for name in sections)


def _narrowed(policy: Policy, sections: Collection[str]) -> Policy:
    """The defaults, as far as they concern a kind with these sections."""
    keep = tuple(name for name in policy.keep if name in sections)
    return Policy(policy.mode, policy.trust, keep, tuple(one for one in policy.ignore if _can_match(one, sections)))
