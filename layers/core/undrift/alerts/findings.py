"""Findings as sentences, about what has happened or about what a write would do."""

from undrift.alerts.phrases import count, listed, sentence
from undrift.kinds.registry import kind_of
from undrift.model.finding import Code, Culprit, Finding, FindingKind
from undrift.model.resource import key_of

MAX_NAMED = 6
EVERY_PORT = ("TCP 0-65535", "UDP 0-65535")
CUTS = {Code.BLOCKED: "cut", Code.NARROWED: "partly cut", Code.DIVERTED: "sent where undrift cannot follow it"}


def told(finding: Finding) -> str:
    return _sentence(finding, "was", "were")


def foretold(finding: Finding) -> str:
    return _sentence(finding, "would be", "would be")


def _some(names: tuple[str, ...], most: int = MAX_NAMED) -> str:
    return listed(names if len(names) <= most else [*names[:most], f"{len(names) - most} more"])


def _phrase(item: Culprit) -> str:
    return kind_of(item.resource).section(item.ref).phrase(item.resource, item.ref, item.removed)


def _sentence(finding: Finding, was: str, were: str) -> str:
    by = _some(tuple(dict.fromkeys(_phrase(item) for item in finding.items if item.ref)), 3)
    places, ports = finding.places, finding.ports
    because = f": {finding.reason}" if finding.reason else ""
    if finding.code == Code.UNHEALTHY:
        part = "".join(f"{place} of " for place in places)
        return sentence(f"EKS reports {finding.subject} for {part}cluster {finding.cluster}{because}")
    if finding.kind is FindingKind.CUT:
        title = finding.subject[0].lower() + finding.subject[1:]
        path = f"the path from {title.replace('control', 'the control')}" if " to " in title else title
        where = f"{'between' if len(places) > 1 else 'within'} {_some(places)}"
        if not finding.items:
            return sentence(f"{path} ({ports[0]}) for {finding.cluster} {was} found blocked {where}{because}")
        return sentence(f"{path} ({ports[0]}) for {finding.cluster} {was} {CUTS[Code(finding.code)]} {where} by {by}")
    if finding.code == Code.OPEN_PORTS:
        subject = (
            f"Port {ports[0]} {was}" if len(ports) == 1 and "-" not in ports[0] else f"Ports {_some(ports)} {were}"
        )
        where = f" in {_some(places)}" if places else ""
        return sentence(
            f"{f'Every port {was}' if ports == EVERY_PORT else subject} opened to the internet{where} by {by}"
        )
    if finding.code == Code.UNDISCOVERABLE:
        return sentence(
            f"The place of {count(int(finding.subject), 'running node')} {was} hidden from their provisioner by {by}"
        )
    (item,) = finding.items
    if finding.code == Code.DELETED:
        return kind_of(item.resource).loss.format(was=was, were=were)
    section = kind_of(item.resource).section(item.ref)
    hazard = next(one for one in (*section.hazards, *section.consequences) if one.code == finding.code)
    return sentence(hazard.words.format(key=key_of(item.ref), subject=finding.subject, was=was, were=were))
