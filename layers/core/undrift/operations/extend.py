"""`adopt --extend`: guarding the sections and kinds that an earlier adoption lacks."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from undrift.controller.compare import read_whole
from undrift.controller.runtime import Runtime
from undrift.kinds.base import EDITION
from undrift.kinds.registry import kind_of
from undrift.model.incident import State
from undrift.model.resource import Baseline, Live, section_of
from undrift.model.scope import Scope
from undrift.model.status import Guard
from undrift.operations.baselines import checked
from undrift.operations.commit import Revision
from undrift.operations.discovery import discover
from undrift.policy.deletions import is_gone


def lacking(guards: Iterable[Guard]) -> dict[str, list[str]]:
    """By resource. It reads nothing."""
    found = {guard.resource: kind_of(guard.resource).lacking(guard.baseline) for guard in guards}
    return {resource: sections for resource, sections in found.items() if sections}


def outdated(scopes: Mapping[str, Scope]) -> list[str]:
    return [name for name, scope in scopes.items() if scope.edition < EDITION]


def later_members(runtime: Runtime, name: str, scope: Scope) -> list[str]:
    """Those of the kinds that the scope does not cover yet, unless someone has forgotten them."""
    found = (resource for resource in discover(runtime.aws, name) if kind_of(resource).edition > scope.edition)
    return [resource for resource in found if not runtime.scopes.was_forgotten(resource)]


def extended(runtime: Runtime, guards: Mapping[str, Guard], revisions: Sequence[Revision] = ()) -> list[Revision]:
    """These revisions, with the sections that the guarded resources lack, as they are now."""
    by_resource = {revision.resource: revision for revision in revisions}
    for resource, live in read_whole(runtime.aws, guards).items():
        old, revision = guards[resource], by_resource.get(resource)
        baseline = revision.new.baseline if revision and revision.new else old.baseline
        if not is_gone(old, live) and (new := _with_the_rest(old, baseline, live)) != baseline:
            added = ", ".join(name for name in new.sections if name not in baseline.sections)
            detail = " ".join(filter(None, (revision.detail if revision else "", added and f"Also guards {added}.")))
            guard = replace(old, baseline=new.succeeding(old.baseline))
            by_resource[resource] = Revision(revision.old if revision else old, guard, State.ADOPTED, detail)
    return checked(runtime, list(by_resource.values()))


def _with_the_rest(guard: Guard, baseline: Baseline, live: Live) -> Baseline:
    """A section that it has gains only the controllers' selecting tags, so that no drift is accepted unasked."""
    kind = kind_of(baseline.resource)
    whole = kind.adopt(live)
    added = [name for name in whole.sections if name not in baseline.sections]

    def is_taken(ref: str) -> bool:
        selecting = section_of(ref) in baseline.sections and kind.section(ref).selecting(ref)
        unlisted = ref not in baseline.items and not guard.status.item(ref).drifting
        return section_of(ref) in added or (selecting and unlisted)

    items = {ref: value for ref, value in whole.items.items() if is_taken(ref)}
    pins = (ref for ref in whole.pins if ref in items and not baseline.policy.ignores(ref))
    return replace(
        baseline,
        sections=(*baseline.sections, *added),
        items=baseline.items | items,
        pins=(*baseline.pins, *pins),
        notes=baseline.notes | {ref: note for ref, note in live.notes.items() if ref in items},
        names=live.names or baseline.names,
        unread=tuple(name for name in whole.unread if name not in baseline.sections),
    )
