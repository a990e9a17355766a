"""Findings as sentences, about what has happened or about what a write would do."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from undrift.alerts.names import with_names, zones_for
from undrift.alerts.phrases import count, listed, sentence
from undrift.kinds.registry import kind_of
from undrift.model.finding import Code, Culprit, Finding, FindingKind
from undrift.model.incident import Names
from undrift.model.resource import key_of

MAX_NAMED = 6
EVERY_PORT = ("TCP 0-65535", "UDP 0-65535")
CUTS = {Code.BLOCKED: "cut", Code.NARROWED: "partly cut", Code.DIVERTED: "sent where undrift cannot follow it"}
BULK = "the bulk of "


class Tense(NamedTuple):
    was: str
    were: str


PAST, FORETOLD = Tense("was", "were"), Tense("would be", "would be")


def told(finding: Finding) -> str:
    return effects([finding])[0]


def foretold(finding: Finding) -> str:
    return effects([finding], tense=FORETOLD)[0]


def effects(
    findings: Iterable[Finding], names: Names | None = None, shown: Collection[str] = (), tense: Tense = PAST
) -> list[str]:
    """One sentence for those of each sort. It names the items to blame, unless they are all that is `shown` anyway."""
    sorts: dict[object, list[Finding]] = defaultdict(list)
    for finding in findings:
        alone = finding.code == Code.UNHEALTHY and finding.id
        sorts[finding.kind, finding.code, finding.cluster, finding.reason, alone].append(finding)
    names = names or Names()
    return [sentence(with_names(_words(alike, names, shown, tense), names)) for alike in sorts.values()]


def _some(names: Sequence[str], most: int = MAX_NAMED) -> str:
    return listed(names if len(names) <= most else [*names[:most], f"{len(names) - most} more"])


def _phrase(item: Culprit) -> str:
    return kind_of(item.resource).section(item.ref).phrase(item.resource, item.ref, item.removed)


def _by(alike: Sequence[Finding], shown: Collection[str]) -> str:
    items = [item for finding in alike for item in finding.items if item.ref]
    if not items or {item.ref for item in items} == set(shown):
        return ""
    return f" by {_some(list(dict.fromkeys(map(_phrase, items))), 2 if shown else 3)}"


def _words(alike: Sequence[Finding], names: Names, shown: Collection[str], tense: Tense) -> str:
    first, (was, were), by = alike[0], tense, _by(alike, shown)
    because = f": {first.reason}" if first.reason else ""
    places = zones_for((place for finding in alike for place in finding.places), names)
    if first.code == Code.UNHEALTHY:
        part = "".join(f"{place} of " for place in first.places)
        return f"EKS reports {first.subject} for {part}cluster {first.cluster}{because}"
    if first.kind is FindingKind.CUT:
        verb = f"{was} {CUTS[Code(first.code)] if first.items else 'found blocked'} {_where(places, names)}{by}"
        return _paths(alike, verb) + because
    if first.code == Code.OPEN_PORTS:
        ports = tuple(dict.fromkeys(port for finding in alike for port in finding.ports))
        subject = (
            f"Port {ports[0]} {was}" if len(ports) == 1 and "-" not in ports[0] else f"Ports {_some(ports)} {were}"
        )
        where = f" in {_some(places)}" if places else ""
        return f"{f'Every port {was}' if ports == EVERY_PORT else subject} opened to the internet{where}{by}"
    if first.code == Code.UNDISCOVERABLE:
        nodes = count(max(int(finding.subject) for finding in alike), "running node")
        return f"The place of {nodes} {was} hidden from their provisioner{by}"
    return _hazards(alike, tense)


def _where(places: Sequence[str], names: Names) -> str:
    """Where zones are known they are enough: a path's own name says what is at its other end."""
    if not (zones := [place for place in places if place in names.zones.values()]):
        return f"{'between' if len(places) > 1 else 'within'} {_some(places)}"
    bulk = "".join(f", to {place}" for place in places if place.startswith(BULK))
    return f"{'across' if len(zones) > 1 else 'in'} {listed(zones)}{bulk}"


def _paths(alike: Sequence[Finding], verb: str) -> str:
    ports: dict[str, list[str]] = defaultdict(list)
    for finding in alike:
        title = finding.subject
        ports[title[0].lower() + title[1:] if " to " in title else title] += finding.ports
    paths = [f"{title} ({_ports(its)})" for title, its in ports.items()]
    if len(paths) > 1:
        return f"traffic of cluster {alike[0].cluster} {verb}: {listed(paths)}"
    path = f"the path from {paths[0].replace('control', 'the control')}" if " to " in min(ports) else paths[0]
    return f"{path} for {alike[0].cluster} {verb}"


def _ports(ports: Sequence[str], most: int = 3) -> str:
    ports = list(dict.fromkeys(ports))
    return ", ".join(ports[:most]) + (f" and {len(ports) - most} more" if len(ports) > most else "")


def _hazards(alike: Sequence[Finding], tense: Tense) -> str:
    def words(finding: Finding) -> str:
        (item,) = finding.items
        if finding.code == Code.DELETED:
            return kind_of(item.resource).loss.format(**tense._asdict())
        section = kind_of(item.resource).section(item.ref)
        hazard = next(one for one in (*section.hazards, *section.consequences) if one.code == finding.code)
        return hazard.words.format(key=key_of(item.ref), subject=finding.subject, **tense._asdict())

    first = words(alike[0])
    others = [key_of(finding.items[0].ref) for finding in alike[1:] if words(finding) != first]
    return f"{first.rstrip('.')} (likewise {_some(others, 3)})" if others else first
