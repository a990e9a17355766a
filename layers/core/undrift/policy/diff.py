"""Which live items differ from a baseline."""

from collections.abc import Collection

from msgspec.structs import replace

from undrift.model.resource import Baseline, Drift, Items, changed, edited, section_of
from undrift.model.status import Guard


def diff(baseline: Baseline, live: Items, sections: Collection[str], open_ended: Collection[str] = ()) -> list[Drift]:
    """Compares the guarded sections among `sections`. Anyone may add items to one that is `open_ended`."""
    compared = set(baseline.sections) & set(sections)
    lenient = {*open_ended, *baseline.policy.keep}
    pins = set(baseline.pins)
    unapplied = {ref: baseline.imported_at for ref, value in baseline.unapplied.items() if live.get(ref) == value}
    return [
        Drift(ref, baseline.items.get(ref), live.get(ref), ref in pins, imported_at=unapplied.get(ref, 0))
        for ref in changed(baseline.items, live)
        if section_of(ref) in compared
        and (ref in baseline.items or section_of(ref) not in lenient)
        and not baseline.policy.ignores(ref)
    ]


def with_trusted(guard: Guard, live: Items, sections: Collection[str]) -> Baseline:
    """The baseline with each trusted change that has since been overwritten, even with the baseline's own value.

    An operator's revision is the later word, so it ends the claim of a change that no read shows any more.
    """
    baseline, status = guard.baseline, guard.status
    overwritten = {
        ref: item.trusted.value
        for ref, item in status.items.items()
        if not guard.overruled and item.trusted and section_of(ref) in sections and live.get(ref) != item.trusted.value
    }
    return replace(baseline, items=edited(baseline.items, overwritten)) if overwritten else baseline
