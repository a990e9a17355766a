"""The oracles that watch every read, write and announcement as it happens. `ending` has those for the end."""

from collections import defaultdict
from itertools import product
from typing import NamedTuple

from tests.schedules import ec2, gate, trust
from tests.schedules.announcements import Announcements
from tests.schedules.deletions import Deletions
from tests.schedules.facts import FOREIGN, TRUSTED
from tests.schedules.operators import Operators
from tests.schedules.rights import Rights
from tests.schedules.violation import require
from undrift.model import timers
from undrift.storage import resources

WRITES = {
    *(f"{verb}NetworkAclEntry" for verb in ("Create", "Replace", "Delete")),
    *(f"{verb}SecurityGroup{way}" for verb in ("Authorize", "Revoke") for way in ("Ingress", "Egress")),
    *(f"UpdateSecurityGroupRuleDescriptions{way}" for way in ("Ingress", "Egress")),
    *("ModifySecurityGroupRules", "CreateTags", "DeleteTags"),
}


class Turn:
    """What one worker read of one resource between two writes to its record, and what it then wrote."""

    def __init__(self):
        self.states = {}  # By section.
        self.read_at = self.journalled_at = 0
        self.journal = None
        self.listed_clusters = False
        self.written = set()

    def found(self, ref):
        return self.states[ec2.section(ref)].items.get(ref)


class Write(NamedTuple):
    resource: str
    turn: Turn
    values: dict  # What it is meant to give each item, going by the worker's read.
    before: ec2.State


class Promises:
    def __init__(self, facts):
        self.facts, self.rights = facts, Rights(facts)
        self.reading, self.acting = defaultdict(Turn), defaultdict(Turn)  # By worker and resource.
        self.last_write = {}  # By resource: when, and by which worker.
        self.incidents = {}  # Every one that has been stored.
        self.announcements, self.deletions, self.operators = Announcements(facts), Deletions(facts), Operators(facts)
        self.copies = defaultdict(set)  # By resource and item: the values of undrift's temporary entries.

    def read(self, worker, resource, sections, state):
        facts, turn = self.facts, self.reading[worker, resource]
        turn.read_at = turn.read_at or facts.clock.now()
        turn.states = dict.fromkeys(sections, state._replace(items=state.items or {})) | turn.states
        stale = state is not facts.ec2.state(resource)
        version = f"as of {max(state.since - facts.start, -1):.3f}, stale" if stale else "fresh"
        facts.note(f"{worker.name}: reads {resource} {'/'.join(sections)}, {version}", *["stale read"] * stale)
        if state.items is None:
            self.deletions.misses[resource].append(facts.clock.now())

    def listed_clusters(self, worker):
        for resource in self.facts.guards:
            self.reading[worker, resource].listed_clusters = True

    def turned(self, worker, resource):
        """A worker's writes can rest only on what it read before its latest write to the record."""
        turn, repeated = self.reading.pop((worker, resource), Turn()), self.acting[worker, resource]
        # botocore may send that write twice, with nothing in between.
        turn = self.acting[worker, resource] = turn if turn.states or repeated.written else repeated
        turn.journal, turn.journalled_at = self.facts.guards[resource], self.facts.clock.now()

    def stored(self, worker, item):
        facts, new = self.facts, resources.decode(item)
        resource, old = new.resource, facts.guards.get(new.resource)
        facts.guards[resource] = new
        if old and old.holder and old.holder == new.holder and len(new.inbox) > len(old.inbox):
            facts.note(f"{worker.name}: finds the lease taken", "two workers at once")
        if new.pause:
            facts.pause(resource, new.pause)
        require(not any(ref.startswith("tags/aws:") for ref in new.baseline.items), "8: an aws: tag is stored")
        was = old.baseline.items if old else {}
        changed = {ref for ref, _ in was.items() ^ new.baseline.items.items()}
        if worker.operator and old and old.baseline.revision != new.baseline.revision:
            facts.note(f"{worker.name}: revises {resource} {sorted(changed)}")
            facts.accepted[resource] = facts.clock.now()
            self.operators.accepted(resource, self.reading[worker, resource].read_at, changed)
        for ref in sorted(changed):
            if worker.operator:
                facts.decreed[resource, ref] = facts.clock.now()
                facts.decreed_on[resource, ref] = self.reading[worker, resource].read_at
            else:
                facts.note(f"{worker.name}: follows {resource} {ref} to {new.baseline.items.get(ref)!r}", "follow")
                self.rights.follow(old, ref, new.baseline.items.get(ref), self.reading[worker, resource].read_at)
        for incident in new.status.incidents.values():
            self._recorded(worker, incident)

    def _recorded(self, worker, incident):
        facts, known = self.facts, self.incidents.get(incident.id)
        self.incidents[incident.id] = incident
        if known and (known.state, known.reason) == (incident.state, incident.reason):
            return
        self.announcements.entered[incident.id, incident.state] += not known or known.state != incident.state
        outcome = f"{incident.state} {incident.reason}".strip()
        values = {change.ref: change.after for change in incident.changes}
        facts.note(f"{worker.name}: incident {incident.id[-3:]} {values} is {outcome}", outcome)
        self._is_news(incident)
        if outcome == "held would-harm":
            self._would_harm(worker, incident)
        self.rights.reported(incident)
        if outcome == "alerted pending":
            blind = worker.troubled or worker.locked_out
            require(blind, f"gate: {incident.id[-3:]} is pending, though nothing kept the gate from reading")
        if incident.state == "deleted":
            self.deletions.reported(incident.resource)

    def _would_harm(self, worker, incident):
        resource = incident.resource
        turn = self.reading[worker, resource]
        for change in incident.changes:
            _, earlier, value = (self.rights.reports[resource, change.ref] or [(0, None, None)])[-1]
            # A hold outlasts the drift around it, and its incident may be split later.
            if not earlier or (earlier.state, earlier.reason, value) != ("held", "would-harm", change.after):
                read = turn.states[ec2.section(change.ref)].items
                gate.held(self.facts, self.facts.guards[resource], read, change.ref)

    def _is_news(self, incident):
        """Drift that nobody has touched, and that no read can have missed, gets no second incident of one kind."""
        facts, resource = self.facts, incident.resource
        if incident.state not in ("alerted", "held") or not incident.changes:
            return
        for change in incident.changes:
            at, earlier, _ = (self.rights.reports[resource, change.ref] or [(0, None, None)])[-1]
            if not earlier or earlier.id == incident.id or earlier.state != incident.state:
                return
            if earlier.reason != incident.reason and incident.state == "held":
                return
            if facts.ec2.state(resource).since > at - timers.SETTLE or facts.decreed[resource, change.ref] > at:
                return
        require(False, f"7: unchanged drift gets a second incident, {incident.id[-3:]}")

    def writing(self, worker, operation, params):
        """Before a write reaches EC2, whether or not it then succeeds."""
        require(operation in WRITES, f"1: {operation} is no call that undrift may make")
        facts, resource = self.facts, ec2.target(params)
        turn, guard = self.acting[worker, resource], facts.guards[resource]
        require(turn.states, "4: a write does not follow a read and then a journal entry")
        at, writer = self.last_write.get(resource, (0, worker))
        require(writer is worker or at < turn.read_at, "lease: two workers write to one resource at once")
        self.last_write[resource] = (facts.clock.now(), worker)

        values = ec2.edits(operation, params, turn.states.get("ingress") or turn.states.get("egress"))
        journalled = {
            (change.ref, change.after)
            for incident in guard.status.incidents.values()
            if incident.state in ("repairing", "fighting")
            for change in incident.changes
        }
        for ref, value in values.items():
            if self._is_copy(resource, turn, ref, value):
                item = guard.status.items.get(ref)
                require(item and item.copy, f"4: the copy {ref} is not in the journal")
                self.copies[resource, ref] |= {value} - {None}
            elif worker.order and worker.order.reason == "undo":
                (change,) = (change for change in worker.order.changes if change.ref == ref)
                require(turn.found(ref) == change.before, f"4: {ref} is undone, though it has changed since")
                require((ref, change.after) in journalled, f"4: {ref} is not in the journal")
            else:
                require((ref, turn.found(ref)) in journalled, f"4, 5: no stored incident has what {ref} held")
                baseline = turn.journal.baseline
                wanted = {baseline.items.get(ref), *(e.after for e in trust.changes(facts, baseline, resource, ref))}
                require(wanted - {turn.found(ref)}, f"2: {ref} did not differ when it was read")
        self.operators.writing(resource, turn.journalled_at, set(values))
        if operation.startswith("Authorize") and not (worker.order and worker.order.reason == "undo"):
            self._keeps_rule_ids(turn, values)
        facts.counts["rule restored in place"] += operation.startswith("Modify")
        return Write(resource, turn, values, facts.ec2.state(resource))

    def _keeps_rule_ids(self, turn, added):
        """A rule that was edited in place is not made anew while the same plan takes its edited form away."""
        read, intended = turn.states["ingress"], _intended(turn)
        going = {rule for ref, rule in read.ids.items() if intended.get(ref, "") is None}
        for ref in added.keys() - read.ids.keys():
            earlier = (state for state in reversed(self.facts.ec2.states[ec2.GROUP]) if state.since <= read.since)
            rule = next((state.ids[ref] for state in earlier if ref in state.ids), None)
            known = (ref, rule) in self.facts.deliveries.rule_ids
            forms = {form for form, its in self.facts.deliveries.rule_ids if its == rule and form in intended}
            # Of two forms that one rule has had, only one can have it back.
            alone = sum(intended[form] is not None for form in forms) == 1
            require(not (known and alone and rule in going), f"in place: {ref} is restored under a new id")

    def _is_copy(self, resource, turn, ref, value):
        """An entry that was read elsewhere, at a number that was free and is not wanted; or its deletion."""
        if resource != ec2.ACL or ec2.section(ref) == "tags" or turn.found(ref) is not None:
            return False
        if value is None:
            return ref in turn.written
        return ref not in _intended(turn) and value in turn.states["ingress"].items.values()

    def written(self, worker, write):
        facts, (resource, turn, values, before) = self.facts, write
        after = facts.ec2.state(resource)
        for ref, value in values.items():
            leftover = value is None and turn.found(ref) in self.copies[resource, ref]
            if self._is_copy(resource, turn, ref, value):
                facts.counts["copy made" if value else "copy deleted"] += 1
            elif worker.order:
                facts.counts[f"{worker.order.reason} wrote"] += 1
                self.operators.ordered(worker.order, ref, value, turn)
            elif before.items != after.items and ref not in turn.written:
                facts.counts["leftover deleted" if leftover else "revert"] += 1
                self.rights.revert(worker, resource, ref, value, turn, leftover)
            turn.written.add(ref)
        if any(ec2.section(ref) != "tags" for ref in values):
            self._keeps_traffic(worker, resource, turn, before.items, after.items)
            self._passed_the_gate(worker, resource, turn)

    def _passed_the_gate(self, worker, resource, turn):
        read, baseline = turn.states["ingress"].items, turn.journal.baseline
        edits = {ref: value for ref, value in _intended(turn).items() if ec2.section(ref) != "tags"}
        gate.looked_first(resource, turn, read, edits)
        if not worker.order:
            leftovers = {ref for ref in edits if read.get(ref) in self.copies[resource, ref]}
            gate.passed(resource, baseline, read, edits, {*baseline.pins, *leftovers})

    def _keeps_traffic(self, worker, resource, turn, before, after):
        facts, read = self.facts, turn.states["ingress"]
        others = (e for (name, _), edits in facts.edits.items() if name == resource for e in edits)
        if any(edit.at > read.since and edit.caller in FOREIGN for edit in others):
            return
        cut = ec2.allowed(resource, before) - ec2.allowed(resource, after)
        intended, baseline = _intended(turn), turn.journal.baseline
        started = next(s for s in reversed(facts.ec2.states[resource]) if s.since < turn.journalled_at).items
        cut &= ec2.allowed(resource, started) & ec2.allowed(resource, ec2.edited(started, intended))
        facts.counts["step checked for cuts"] += 1
        require(not cut, f"3: a step cuts {sorted(cut)}, which the states before and after both allow")

        if not worker.order and not set(baseline.pins) & intended.keys():
            # The baseline may be about to take any trusted change, so only what it allows either way counts.
            refs = [ref for name, ref in facts.edits if name == resource and facts.by([TRUSTED], resource, ref)]
            options = [{baseline.items.get(r), *(e.after for e in facts.by([TRUSTED], resource, r))} for r in refs]
            lost = ec2.allowed(resource, read.items) - ec2.allowed(resource, ec2.edited(read.items, intended))
            for values in product(*options) if lost else ():
                lost &= ec2.allowed(resource, ec2.edited(baseline.items, dict(zip(refs, values, strict=True))))
            require(not lost, f"held: reverting only some items cuts {sorted(lost)}")


def _intended(turn):
    """What the journal entry says that this turn's items are to become."""
    writing = {ref: item.write for ref, item in turn.journal.status.items.items() if item.write}
    latest = max((write.at for write in writing.values()), default=0)
    return {ref: write.value for ref, write in writing.items() if write.at == latest}
