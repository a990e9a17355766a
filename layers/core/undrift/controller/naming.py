"""Finding the names that an incident is told with. It comes after the write, and its failure stops no alert."""

from undrift.aws.clients import FILTER_VALUES, Aws
from undrift.impact.names import baseline_name, has_own_name, ids_in, read_names
from undrift.kinds.registry import find_section
from undrift.log import log
from undrift.model.incident import Impact, Incident, Names, State
from undrift.model.resource import Baseline


def own_names(baseline: Baseline) -> Names:
    """The baseline's name is the one that people know: the drift may be a change of name."""
    name = baseline_name(baseline)
    return Names({baseline.resource: name} if name else {})


def names_for(aws: Aws, incident: Incident, baseline: Baseline) -> Names:
    """A named resource's change to itself alone costs no call, and nor does one that is only followed."""
    own = own_names(baseline)
    findings = (*(incident.impact or Impact()).findings, *incident.harms)
    texts = [text for finding in findings for text in (*finding.places, *(item.resource for item in finding.items))]
    texts += [incident.detail, *(finding.reason for finding in findings)]
    for change in incident.changes:
        if (section := find_section(incident.resource, change.ref)) and not section.metadata:
            texts += [change.ref, change.before or "", change.after or ""]
    wanted = ids_in(texts) - {incident.resource}
    if not own.called and has_own_name(incident.resource) and incident.state is not State.DELETED:
        wanted.add(incident.resource)
    if not wanted or incident.state is State.FOLLOWED:
        return own
    try:
        found = read_names(aws, sorted(wanted)[:FILTER_VALUES])
    except Exception:
        log.warning("Could not read names", exc_info=True, extra={"incident": incident.id})
        return own
    return Names(found.called | own.called, found.zones)
