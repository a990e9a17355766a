"""Which live items differ from a baseline."""

from collections.abc import Collection

from undrift.model.resource import Baseline, Drift, Items, changed, section_of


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
