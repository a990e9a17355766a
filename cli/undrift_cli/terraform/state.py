"""The ids of the resources that Terraform manages."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from undrift_cli.terraform.attributes import Attributes
from undrift_cli.terraform.files import Document, Resource, load
from undrift_cli.terraform.resources import TYPES


def resource_ids(path: Path) -> list[str]:
    """What it manages wholly or has rules in, as far as undrift can guard it. Of a plan, what exists already."""
    found: set[str | None] = set()
    for resource in chain.from_iterable(map(_resources, load(path))):
        if resource.mode == "managed" and (kind := TYPES.get(resource.type)) and kind.adopts:
            # A deposed object has been replaced, and is about to be destroyed.
            objects = [each.attributes or each.attributes_flat for each in resource.instances if not each.deposed]
            objects += [] if resource.deposed_key else [resource.values]
            found.update(kind.resource(Attributes(attributes)) for attributes in objects)
    return sorted(filter(None, found))


def _resources(document: Document) -> Iterator[Resource]:
    yield from document.resources or ()  # A state file lists every module's resources together.
    values = document.prior_state.values if document.prior_state else document.values
    modules = [values.root_module] if values and values.root_module else []
    while modules:
        module = modules.pop()
        yield from module.resources
        modules += module.child_modules
