"""Open incidents for `status`: those with one cause together, the worst first, in as much detail as a screen takes."""

from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len

from undrift.alerts import wording
from undrift.alerts.callers import who
from undrift.alerts.commands import Deployment, next_commands
from undrift.alerts.message import worst_first
from undrift.alerts.phrases import count
from undrift.model.incident import Impact, Incident, State
from undrift_cli.diffs import SEVERITIES, incident_lines
from undrift_cli.terminal import COMMAND, Line, indented, spans

MAX_CHANGES = 10

Group = list[Incident]


def by_cause(incidents: Sequence[Incident]) -> list[Group]:
    """One caller's, that did the same sort of harm and were left for the same reason. An outage leads its severity."""
    groups: dict[object, Group] = {}
    for incident in worst_first(incidents):
        harm = frozenset((finding.code, finding.cluster) for finding in (incident.impact or Impact()).findings)
        caller = incident.caller and incident.caller.identity
        alone = incident.state is State.BRAKED and incident.id
        groups.setdefault((incident.state, incident.reason, caller, harm, alone), []).append(incident)
    return list(groups.values())


def height(lines: Iterable[Line], width: int) -> int:
    texts = ("".join(span if isinstance(span, str) else span[0] for span in spans(line)) for line in lines)
    return sum(max(1, -(-cell_len(text) // width)) for text in texts)


def in_full(incidents: Iterable[Incident], place: Deployment) -> Iterator[Line]:
    for incident in incidents:
        yield ""
        yield from incident_lines(incident, place, MAX_CHANGES)


def fitted(groups: Sequence[Group], place: Deployment, rest: Line, room: int, width: int) -> list[Line]:
    """Each group gets a line if it can. Then the worst gain detail while there is room. `rest` says where all is."""
    whole = list(in_full((group[0] for group in groups), place)) if len(groups) < room else []
    if whole and all(len(group) == 1 for group in groups) and height(whole, width) <= room:
        return whole
    room -= 1 + height([rest], width)
    shown: list[list[Line]] = []
    for group in groups:
        lines = _brief(group, place) if not shown else [_headline(group)]
        if shown and height(lines, width) > room - 1:
            break
        shown.append(lines)
        room -= height(lines, width)
    left = sum(map(len, groups[len(shown) :]))
    for n, group in enumerate(groups[: len(shown)] if not left else ()):
        lines = _brief(group, place)
        if (more := height(lines, width) - height(shown[n], width)) > room:
            break
        shown[n], room = lines, room - more
    ending = [f"... and {count(left, 'more incident')}"] if left else []
    return ["", *(line for lines in shown for line in lines), *ending, rest] if groups else []


def _headline(group: Group) -> Line:
    first = group[0]
    alike = f" And {len(group) - 1} more like it, by {who(first.caller)}." if len(group) > 1 else ""
    return [(first.severity.upper(), SEVERITIES[first.severity]), " ", wording.headline(first), (alike, "bold")]


def _brief(group: Group, place: Deployment) -> list[Line]:
    first = group[0]
    purpose, command = next_commands(first, place)[0]
    said = " ".join(filter(None, (wording.cause(first), wording.outcome(first))))
    return [_headline(group), *indented([said, [f"{purpose}: ", (command, COMMAND)]])]
