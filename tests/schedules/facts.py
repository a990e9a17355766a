"""What really happened in one schedule. The oracles judge by this, and never by the engine's conclusions."""

from collections import Counter, defaultdict
from math import inf
from typing import NamedTuple

from tests.schedules.deliveries import Deliveries

CONSOLE, TRUSTED, OTHER, OPERATOR, UNDRIFT = "console", "role-deploy", "role-ci", "operator", "undrift"
FOREIGN = (CONSOLE, TRUSTED, OTHER)


class Edit(NamedTuple):
    """What one successful call did to one item."""

    at: float
    caller: str
    event: str
    after: str | None
    shown: bool  # Whether its record names the item, or else a rule id that undrift had read.
    by_id: bool = False  # Its record has only the rule's id.
    implied: bool = False  # The call went by the id of a rule that had been this item, before it was modified.


class Facts:
    def __init__(self, clock, ec2):
        self.clock, self.ec2, self.start = clock, ec2, clock.now()
        self.edits = defaultdict(list)  # By resource and item, oldest first.
        self.deliveries = Deliveries(clock)
        self.guards = {}  # Each resource's record, as the table last had it.
        self.decreed = defaultdict(float)  # When an operator last set each item's baseline.
        self.decreed_on = defaultdict(
            float
        )  # When that operator had read the item. A later deploy may still be followed.
        self.accepted = defaultdict(float)  # When an operator last revised each resource's baseline.
        self.undone = defaultdict(float)  # When `undo` last had each item in hand.
        self.deletions = {}  # By resource.
        self.pauses = defaultdict(dict)  # By resource and id: its start and end.
        self.story, self.counts = [], Counter()

    def note(self, line, *counted):
        self.story.append(f"{self.clock.now() - self.start:9.3f}  {line}")
        self.counts.update(counted)

    def wrote(self, caller, event, resource, before, named, by_id):
        """`by_id` has each rule that the call's record names only by its id: what it was, and what it became."""
        self.note(f"{caller} writes {resource} {named or 'away'} ({event})")
        if self.ec2.state(resource).items is None:
            self.deletions[resource] = Edit(self.clock.now(), caller, event, None, shown=True)
        hidden, earlier = set(), {}
        for old, new in by_id.items():
            rule = before.ids[old]
            forms = {ref for state in self.ec2.states[resource] for ref in state.ids if state.ids[ref] == rule}
            known = {ref for ref in forms if (ref, rule) in self.deliveries.rule_ids}
            hidden |= {old, new} - known - ({new} if known else set())
            earlier |= dict.fromkeys(sorted(forms - before.items.keys() - named.keys()))
            self.counts["edit by a rule id that was read" if known else "edit by an unknown rule id"] += 1
        for ref, value in (earlier | named).items():
            shown = ref in named and ref not in hidden
            edit = Edit(self.clock.now(), caller, event, value, shown, bool(by_id), ref in earlier)
            self.edits[resource, ref].append(edit)

    def heard_at(self, edit):
        return self.deliveries.heard_at(edit)

    def pause(self, resource, pause):
        """A new pause ends the one before it."""
        pauses, now = self.pauses[resource], self.clock.now()
        start, _ = pauses.get(pause.id, (now, None))
        pauses |= {name: (began, min(end, now)) for name, (began, end) in pauses.items()}
        pauses[pause.id] = (start, pause.until)

    def paused(self, resource, at):
        return any(start <= at < end for start, end in self.pauses[resource].values())

    def by(self, callers, resource, ref, until=inf):
        return [edit for edit in self.edits[resource, ref] if edit.caller in callers and edit.at <= until]

    def held(self, resource, ref, value, since):
        """Whether the item has had this value at any time since then."""
        states = self.ec2.states[resource]
        ends = [state.since for state in states[1:]] + [inf]
        return any(end > since and (s.items or {}).get(ref) == value for s, end in zip(states, ends, strict=True))
