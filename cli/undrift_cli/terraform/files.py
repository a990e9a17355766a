"""Reading a state file, or what `terraform show -json` prints for a state or a plan."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, ValidationError, convert

from undrift.aws.clients import Json
from undrift.model.resource import Refused

MAX_BYTES = 256 * 1024 * 1024
MAX_DEPTH = 200  # Of objects and arrays. A module takes two levels.
NEXT = re.compile(r"[^\s\ufeff]")  # Files that were joined may each have had a byte order mark.

HOW = "give a state file, or what `terraform show -json` prints"


class Instance(Struct):
    attributes: Json | None = None
    attributes_flat: Json | None = None  # Until the first apply after an upgrade from Terraform 0.11.
    deposed: str = ""


class Resource(Struct):
    """A state file has `instances`, and `show -json` has `values`."""

    mode: str
    type: str
    instances: list[Instance] = []
    values: Json | None = None
    deposed_key: str = ""


class Module(Struct):
    resources: list[Resource] = []
    child_modules: "list[Module]" = []


class Values(Struct):
    root_module: Module | None = None


class Shown(Struct):
    values: Values | None = None


class Difference(Struct):
    actions: list[str]
    before: Json | None = None
    after: Json | None = None
    after_unknown: Any = None
    replace_paths: list[list[Any]] = []


class ResourceChange(Struct):
    mode: str
    type: str
    change: Difference
    deposed: str = ""


class Document(Struct):
    version: int | None = None  # Of a state file.
    resources: list[Resource] | None = None
    format_version: str | None = None  # Of `show -json`.
    values: Values | None = None
    prior_state: Shown | None = None
    planned_values: Values | None = None
    resource_changes: list[ResourceChange] | None = None
    deferred_changes: list[Any] = []
    errored: bool = False


def load(path: Path) -> list[Document]:
    """One document, or several in a row, as Terragrunt prints them for a stack."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise Refused(f"{path} is above the limit of {MAX_BYTES >> 20} MiB")
    try:
        # UTF-8 or UTF-16, with or without a byte order mark.
        documents = [convert(parsed, Document) for parsed in _values(data.decode(json.detect_encoding(data)))]
    except RecursionError:
        raise Refused(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels") from None
    except json.JSONDecodeError as error:
        raise Refused(f"{path}, line {error.lineno}, column {error.colno}: not JSON; {HOW}") from None
    except ValidationError:
        raise Refused(f"{path} is not in a format of Terraform's; {HOW}") from None
    except ValueError:
        raise Refused(f"{path} is not JSON; {HOW}") from None
    for document in documents:
        is_state = document.version == 4 and document.resources is not None
        if not is_state and not (document.format_version or "").startswith(("0.", "1.")):
            raise Refused(
                f"{path} is neither a state file of version 4, nor in format 0 or 1 of `terraform show -json`"
            )
    return documents


def _values(text: str) -> Iterator[object]:
    decoder, start = json.JSONDecoder(), NEXT.search(text)
    while True:
        parsed, end = decoder.raw_decode(text, start.start() if start else 0)
        _check_depth(parsed)
        yield parsed
        if not (start := NEXT.search(text, end)):
            return


def _check_depth(parsed: object) -> None:
    level = [parsed]
    for _ in range(MAX_DEPTH + 1):
        nested = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [child for children in nested for child in children]):
            return
    raise RecursionError
