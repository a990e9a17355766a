"""The oracles for a deleted resource: a trusted caller's is let go quietly, and anyone else's is reported once."""

from collections import defaultdict

from tests.schedules.facts import TRUSTED
from tests.schedules.violation import require


class Deletions:
    def __init__(self, facts):
        self.facts = facts
        self.misses = defaultdict(list)  # By resource: when a read did not find it.
        self.asked = defaultdict(float)  # By resource: when the history was last asked about it, answered or not.
        self.let_go = set()

    def _is_trusted(self, resource):
        deletion = self.facts.deletions.get(resource)
        return bool(deletion and deletion.caller == TRUSTED and self.facts.guards[resource].baseline.policy.trust)

    def reported(self, resource):
        deletion, misses = self.facts.deletions.get(resource), self.misses[resource]
        require(deletion, "6: a resource that exists is reported deleted")
        require(misses[-1] - misses[0] > 1, "1: a deletion is reported with no second read")
        if deletion.event in self.facts.deliveries.heard:
            require(not self._is_trusted(resource), "trust: a trusted caller's deletion is reported")
        else:
            require(self.asked[resource] > misses[0], "1: a deletion is reported, and the history was not asked")

    def record_removed(self, resource):
        require(self._is_trusted(resource), f"1: {resource} is no longer guarded, and no trusted caller deleted it")
        self.let_go.add(resource)

    def check(self, resource, incidents, told):
        """At the end, by when the history has shown every call."""
        states, still_open = [one.state for one in incidents], [one for one in incidents if one.open]
        if self._is_trusted(resource):
            require(resource in self.let_go, "trust: what a trusted caller deleted is still guarded")
            require(states.count("forgotten") == 1, "trust: a trusted deletion is not recorded exactly once")
            require(not any(told[one.id, "forgotten"] for one in incidents), "trust: a trusted deletion is announced")
            require(not still_open, "7: an incident outlives the guarding of its resource")
        else:
            reports = [one.state for one in still_open], states.count("deleted")
            require(reports == (["deleted"], 1), "1: a deletion is not reported exactly once")
            require(still_open[0].event_id == self.facts.deletions[resource].event, "1: a deletion has no caller")
