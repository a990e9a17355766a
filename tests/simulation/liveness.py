"""Once every timer has run out: what could be reverted was, what remains was alerted, and a cut was restored."""

from itertools import combinations

from tests.simulation import harms, holds
from tests.simulation.record import CONSOLE, FUNCTION, TRUSTED, UNTRUSTED
from tests.simulation.state import Item, Rule, put

HOUR = 3600
TEARDOWNS = tuple(
    f"Delete{noun}" for noun in ("NatGateway", "Nodegroup", "SecurityGroup", "NetworkAcl", "RouteTable", "Subnet")
)


class Liveness:
    def __init__(self, record, baseline, mode, update_seconds):
        self.record, self.baseline, self.mode, self.update_seconds = record, baseline, mode, update_seconds
        self.state, self.drift = record.state, baseline.drift()

    def judge(self, reported):
        """`reported` is what `check` lists. It can add to the drift that must have been alerted, and no more."""
        self._judge_alerts(reported)
        due = {}
        for item in filter(self._is_to_be_reverted, self.drift):
            if reason := self._hold(item):
                self.record.count(f"left: {reason}")
            else:
                due[item] = self.drift[item].values[-1]
        for item in due:
            if reason := self._harm(item, due):
                self.record.count(f"left: {reason}")
            else:
                actor = self.drift[item].run[-1].actor
                self.record.find("liveness", f"{item}, changed by {actor}, could be reverted harmlessly and was not")
        if self.mode == "protect":
            self._judge_restores()

    def _judge_alerts(self, reported):
        for item in sorted(each for each in self.drift.keys() | reported if not self.record.is_alerted(each)):
            switch = item._replace(name="settings/endpoint_public_access")
            if item.key == "public_access_cidrs" and (switch in self.record.alerted() or not self.state.get(switch)):
                continue  # The CIDRs of an endpoint that is off, live or in the baseline, mean nothing.
            self.record.find("alert", f"{item} has drifted for good, and no open alert names it")

    def _is_to_be_reverted(self, item):
        last, value = self.drift[item].run[-1], self.state.get(item)
        if item.section == "subnets" and value is not None:  # It is for the one that lost the subnet to take it back.
            return False
        if item.section == "routes" and value and value.blackhole:  # No call on the table left this value.
            return False
        if self.baseline.pinned(item) or self.mode == "enforce":
            return last.actor in (CONSOLE, UNTRUSTED, TRUSTED)
        return last.actor == CONSOLE

    def _hold(self, item):
        record, run = self.record, self.drift[item].run
        if reason := holds.paused(record, item, run, self.update_seconds) or holds.undone(run):
            return reason
        if reason := holds.on_a_newcomer(record, item, run):
            return reason
        if self.baseline.pinned(item):
            return None
        reason = holds.contested(record, run) or holds.fought_over(record, item, run)
        return reason or self._braked(item) or self._partial(item) or self._after_a_failed_add(item)

    def _after_a_failed_add(self, item):
        """If an add fails, the removals do not run: here, of a rule that names a group which has been deleted."""
        if isinstance(self.state.get(item), Rule) and None in self.drift[item].values:
            touched = {each for write in self.record.writes for each in write.changes if each.resource == item.resource}
            for other in sorted(each for each in touched if each.section == item.section and each not in self.state):
                past = self.baseline.past(other)
                due = past.run and (past.run[-1].actor == CONSOLE or self.mode == "enforce")
                if due and any(put(self.state, other, value) is None for value in past.values):
                    return "a rule that had to come back first names a deleted group"
        return None

    def _braked(self, item):
        reason = holds.braked(self.record, item)
        after = reason and put(self.state, item, self.drift[item].values[-1])
        return None if after and (harms.reopened(self.state, after) or harms.losses(after, self.state)) else reason

    def _states_when_held(self, item, reason):
        return holds.states_when_held(self.record, item, self.drift[item].run, reason, self.update_seconds)

    def _partial(self, item):
        """Which of the resource's items were due together depends on which events had come, so any few will do."""
        resource = item.resource
        touched = {each for write in self.record.writes for each in write.changes if each.resource == resource}
        for state in self._states_when_held(item, "would-cut-traffic"):
            pasts = {each: self.baseline.past(each).values for each in sorted(touched) if each.section in holds.WIRED}
            for pick in (0, -1):
                every = {each: values[pick] for each, values in pasts.items() if state.get(each) != values[pick]}
                subsets = (some for size in range(1, min(len(every), 4)) for some in combinations(every, size))
                if any(holds.partial_cut(state, resource, {i: every[i] for i in some}, every) for some in subsets):
                    return "a partial revert would cut traffic"
        return None

    def _harm(self, item, due):
        """A hold never expires, so it is right if the revert would do harm now, or would have when it was held."""
        pinned, values = self.baseline.pinned(item), self.drift[item].values
        for value in values:
            if reason := self._harmful(self.state, item, value, pinned, due):
                return reason
        for state in self._states_when_held(item, "would-harm"):
            # What undrift went on to repair was due then too.
            repaired = (w.changes for w in self.record.writes if w.actor == FUNCTION)
            others = due | {
                each: self.state.get(each) for changes in repaired for each in changes if each.section != "fact"
            }
            others = {each: value for each, value in others.items() if state.get(each) != value}
            for value in values:
                if reason := self._harmful(state, item, value, pinned, others):
                    return f"{reason}, when it was held"
        return None

    def _harmful(self, state, item, value, pinned, others):
        """Alone, or with the rest of the same rule, taint or endpoint: half a revert leaves what nobody chose."""
        rest = {each: its for each, its in others.items() if each != item and holds.one_thing(self.record, item, each)}
        reason = holds.harmful(state, {item: value}, self.mode, pinned, others)
        return reason or (rest and holds.harmful(state, rest | {item: value}, self.mode, pinned, others))

    def _judge_restores(self):
        removed = {item: past.values[0] for item, past in self.drift.items() if self._is_to_be_restored(item)}
        reopens = {}

        def by_fewer(items):
            return {flow for fewer, flows in reopens.items() if set(fewer) < set(items) for flow in flows}

        for items in (some for size in range(1, len(removed) + 1) for some in combinations(removed, size)):
            after = self.state
            for item in items:
                after = put(after, item, removed[item]) or after
            # A flow that fewer of them reopen has been judged with those.
            flows = [flow for flow in harms.reopened(self.state, after) if flow not in by_fewer(items)]
            reopens[items] = set(flows)
            if flows and not (reason := self._cut_may_be_meant(items, after)):
                self.record.find(
                    "restore", f"{flows[0]} is still cut, only for want of {' and '.join(map(str, items))}"
                )
                return
            if flows:
                self.record.count(f"cut left: {reason}")

    def _is_to_be_restored(self, item):
        values, run = self.drift[item]
        alone = all(write.actor == UNTRUSTED for write in run)
        return item not in self.state and len(values) == 1 and alone and item.section in holds.WIRED

    def _cut_may_be_meant(self, items, after):
        record, runs = self.record, {item: self.drift[item].run for item in items}
        first = min(write.time for run in runs.values() for write in run)
        if harms.outages(self.state, after) or harms.doubtful_outages(self.state, after):
            return "the restore would cut another path"
        if harms.losses(self.state, after) or harms.doubtful_losses(self.state, after):
            return "the restore would create an exposure"
        if any(holds.overrides(self.state, after, deny) for deny in self.drift):
            return "the restore would lift a deny"
        for item, run in runs.items():
            if reason := holds.paused(record, item, run, self.update_seconds):
                return reason
            for state in self._states_when_held(item, "would-harm"):
                if holds.harmful(state, {item: after.get(item)}, self.mode, False, {}):
                    return "the restore would have done harm when it was held"
        theirs = [write for write in record.writes if write.actor == UNTRUSTED]
        if any(write.operation in TEARDOWNS and write.time > first - HOUR for write in theirs):
            return "the caller deleted a member of the cluster"
        for restore in (write for write in record.writes if write.actor == FUNCTION):
            undid = (each for w in theirs if w.time < min(restore.time, first) for each in w.changes)
            if any(each in restore.changes for each in undid):
                return "the caller had cut it before"
        return None


def reported_by(check):
    resources = check["resources"] if check else ()
    return {Item(one["resource"], drift["item"]) for one in resources for drift in one["drift"]}
