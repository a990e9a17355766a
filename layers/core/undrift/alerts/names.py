"""Resources by their names, and subnets by their zones."""

import re
from collections.abc import Iterable

from undrift.alerts.phrases import clip, listed, printable
from undrift.impact.names import EC2_ID, ids_in, label_of
from undrift.kinds.registry import find_kind
from undrift.model.incident import Names

MAX_NAME = 48
PLAIN = re.compile(r"[\w][\w.:/@+=-]*", re.ASCII)
RUN = re.compile(rf"{EC2_ID.pattern}(?:(?:, | and ){EC2_ID.pattern})*", re.ASCII)


def quoted(name: str) -> str:
    """A name comes from a tag. One that could pass for more of the sentence goes in quotes that it cannot end."""
    name = clip(printable(name), MAX_NAME)
    return name if PLAIN.fullmatch(name) and not EC2_ID.fullmatch(name) else '"' + name.replace('"', "'") + '"'


def resource_name(resource: str, names: Names | None = None, with_id: bool = True) -> str:
    """As in `security group demo-nodes (sg-0a1b)`. An ARN is cut down to its names."""
    kind, label = find_kind(resource), printable(label_of(resource))
    if kind is None:
        return label or "many resources"
    name = names.called.get(resource) if names and label == resource else None
    if not name:
        return f"{kind.name} {label}"
    return f"{kind.name} {quoted(name)} ({resource})" if with_id else f"{kind.name} {quoted(name)}"


def zones_for(places: Iterable[str], names: Names) -> tuple[str, ...]:
    """Zones first. A place whose zone is not known stays as it is."""
    places = list(places)
    zones = sorted({names.zones[place] for place in places if place in names.zones})
    return (*zones, *sorted({place for place in places if place not in names.zones}))


def with_names(text: str, names: Names) -> str:
    """A list of ids becomes their zones, and any other id gets its name."""

    def named(run: re.Match[str]) -> str:
        ids = EC2_ID.findall(run[0])
        if len(ids) > 1 and all(id in names.zones for id in ids):
            return listed(zones_for(ids, names))
        return EC2_ID.sub(
            lambda id: f"{quoted(names.called[id[0]])} ({id[0]})" if id[0] in names.called else id[0], run[0]
        )

    return RUN.sub(named, text)


def names_in(texts: Iterable[str | None], called: dict[str, str]) -> str:
    return ", ".join(quoted(called[id]) for id in sorted(ids_in(texts)) if id in called)
