"""Which trusted changes undrift owes something to, while they wait to be followed."""

from math import inf

from tests.schedules.facts import TRUSTED


def changes(facts, baseline, resource, ref):
    """The trusted edits of an item since an operator last set its baseline. A pinned item's removal is none."""
    edits = facts.by([TRUSTED], resource, ref) if baseline.policy.trust else []
    edits = [edit for edit in edits if edit.at > facts.decreed_on[resource, ref]]
    return [edit for edit in edits if edit.after is not None or ref not in baseline.pins]


def was_read(facts, resource, ref, edit, by=inf):
    """Whether a pass read the edit's value while this was plainly the latest call that it knew of."""
    rivals = [e for e in facts.edits[resource, ref] if int(e.at) >= int(edit.at) and e is not edit]
    known_from, known_until = facts.heard_at(edit), min(map(facts.heard_at, rivals), default=inf)
    overwritten_at = min((e.at for e in rivals if e.at > edit.at and e.after != edit.after), default=inf)
    return edit.shown and any(
        known_from <= kept_at < known_until and kept_at <= by and edit.at <= state.since < overwritten_at
        for kept_at, state in facts.deliveries.seen(resource, ref)
    )


def standing(facts, baseline, resource, ref, by=inf):
    """The latest trusted change that undrift has read, and every one since. The item is to go back to one of them.

    A later trusted call replaces it once its event has come. An operator has the last word: `accept` ends
    the claim, and so does `undo` of the item.
    """
    edits = changes(facts, baseline, resource, ref)
    read = [edit for edit in edits if was_read(facts, resource, ref, edit, by)]
    if not read or max(facts.accepted[resource], facts.undone[resource, ref]) > read[-1].at:
        return []
    # Within one second, CloudTrail does not say which call was later.
    later = [edit for edit in edits if int(edit.at) >= int(read[-1].at)]
    replaced = any(
        edit.after != read[-1].after and facts.heard_at(edit) <= min(by, facts.clock.now()) for edit in later
    )
    return [] if replaced else later
