"""The oracles for what an operator asks: `fix`, `undo` and `accept`."""

from collections import defaultdict
from typing import NamedTuple

from tests.schedules import trust
from tests.schedules.violation import require


class Span(NamedTuple):
    """From an `accept`'s read to its commit, or from a write's journal entry to its call."""

    start: float
    end: float
    refs: set


class Operators:
    def __init__(self, facts):
        self.facts = facts
        self.accepts, self.writes = defaultdict(list), defaultdict(list)  # By resource.

    def ordered(self, order, ref, value, turn):
        (change,) = (change for change in order.changes if change.ref == ref)
        require(value in (change.after, change.before), f"2: {order.reason} writes what its plan did not show")
        owed = trust.standing(self.facts, turn.journal.baseline, order.resource, ref, turn.journalled_at)
        # At a quota, a plan may take an item away and then put it back.
        if order.reason == "fix" and owed and value == change.after and ref not in turn.written:
            require(value in [edit.after for edit in owed], f"trust: fix takes back the trusted change to {ref}")

    def accepted(self, resource, read_at, refs):
        self.accepts[resource].append(Span(read_at, self.facts.clock.now(), refs))
        self._kept_apart(self.accepts[resource][-1:], self.writes[resource])

    def writing(self, resource, journalled_at, refs):
        self.writes[resource].append(Span(journalled_at, self.facts.clock.now(), refs))
        self._kept_apart(self.accepts[resource], self.writes[resource][-1:])

    def _kept_apart(self, accepts, writes):
        for accept in accepts:
            for write in writes:
                require(not accept.start < write.start < accept.end, "accept: a write was journalled since it read")
                under_way = write.start < accept.start < write.end
                require(not (under_way and accept.refs & write.refs), "accept: it takes what is being reverted")
