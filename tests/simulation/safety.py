"""Around every write of undrift's: it made nothing worse, unless nothing could have told it so."""

import re
from functools import partial

from tests.simulation import harms
from tests.simulation.holds import WIRED
from tests.simulation.record import FUNCTION, TRUSTED, UNDRIFT, UNTRUSTED
from tests.simulation.replies import topic_of
from tests.simulation.state import changes, edited, put

# A read older than this at the time of the write excuses nothing: undrift should have read again.
FRESH = 30
# The ids by which a read can be narrowed to some of a topic's resources.
NARROWED_BY = {
    "groups": r"sg-\w+",
    "acls": r"(?:acl|subnet)-[0-9a-f]{8,}",
    "tables": r"(?:rtb|subnet)-[0-9a-f]{8,}",
    "nats": r"nat-[0-9a-f]{8,}",
    "subnets": r"subnet-[0-9a-f]{8,}",
}


class Safety:
    def __init__(self, record, baseline, mode):
        self.record, self.baseline, self.mode = record, baseline, mode

    def judge(self, write):
        self.record.count("write judged")
        rows = {"outage": harms.outages}
        if write.actor == FUNCTION and self.mode != "enforce":
            rows["protection"] = partial(self._needless_losses, write)
            rows["overreach"] = partial(self._overreaches, write)
        for row, harm in rows.items():
            if found := harm(write.before, write.after):
                self._excuse_or_report(write, row, harm, found)

    def _needless_losses(self, write, before, after):
        found = harms.losses(before, after)
        if found:
            others = {item: past.values[-1] for item, past in self.baseline.drift().items()}
            if any(harms.revives(*step) for step in harms.with_others(before, after, others)):
                self.record.count("protection given up to reopen a path")
                return []
            # Until its event comes, a trusted change looks like drift that may yet be reverted.
            unheard = [w for w in self.record.writes if w.actor == TRUSTED and w.event.heard_at > write.worker.started]
            others |= {item: old for w in unheard for item, (old, _) in w.changes.items() if item.section in WIRED}
            if unheard and any(harms.revives(*step) for step in harms.with_others(before, after, others)):
                self.record.count("protection excused by a trusted change not yet heard of")
                return []
        return found

    def _overreaches(self, write, before, after):
        """An untrusted deploy's rules, entries and routes stay, but for those that `protect` needs to reopen a path."""
        written, found = changes(before, after), []
        for item, (_, new) in written.items():
            actors = {each.actor for each in self.record.writes_to(item)} - set(UNDRIFT)
            if actors != {UNTRUSTED} or item.section not in WIRED or self._undoes_its_own(item, write):
                continue
            # A rule that is restored in place leaves as another arrives, and that one is judged.
            if new is None and write.operation == "ModifySecurityGroupRules":
                continue
            others = {each: past.values[-1] for each, past in self.baseline.drift().items()}
            others |= {each: value for each, (_, value) in written.items()}
            steps = harms.with_others(before, put(before, item, new) or before, others)
            if self.mode == "protect" and new is not None and any(harms.revives(*step) for step in steps):
                self.record.count("an untrusted cut restored")
            else:
                found.append(f"{item}, which only an untrusted deploy had changed, is put back and reopens nothing")
        return found

    def _undoes_its_own(self, item, write):
        """As when it removes the temporary copy of an ACL's entry, from a number that the deploy had freed."""
        earlier = [each for each in self.record.writes_to(item) if each is not write]
        return earlier[-1].actor in UNDRIFT

    def _excuse_or_report(self, write, row, harm, found):
        """The write is judged again, on the account as its worker could have known it."""
        hidden = [(other, why) for other in self.record.writes if (why := unknowable(other, write))]
        known = write.before
        for other, _ in reversed(hidden):
            known = edited(known, {item: old for item, (old, new) in other.changes.items() if known.get(item) == new})
        if hidden and not harm(known, _after(known, write)):
            excuse = "a stale read" if any(why == "stale" for _, why in hidden) else "a write after its read"
            self.record.count(f"{row} excused by {excuse}")
            self.record.note(f"excused by {excuse}: {found[0]}")
        else:
            more = f", and {len(found) - 1} more" if found[1:] else ""
            self.record.find(row, f"after {write.operation} by {write.actor}, {found[0]}{more}")


def _after(known, write):
    """What the write would have done to that state."""
    values = {item: new for item, (_, new) in write.changes.items()}
    sends_size = "desiredSize" in write.params.get("scalingConfig", {})
    for item in [item for item in values if item.name == "fact/nodes" and not sends_size]:
        # The size was not sent, so it moves only if the new maximum is below it.
        values[item] = min(known[item], write.after[item._replace(name="settings/max_size")])
    return edited(known, values)


def unknowable(other, write):
    """Why the worker that made `write` could not have known of `other`, if it could not.

    It must have read what `other` changed: not looking is no excuse. undrift's own writes are in its journal.
    """
    if other.actor in UNDRIFT or other is write:
        return None
    worker = write.worker
    reads = [read for read in worker.reads if read.time <= write.asked_at and _would_show(read, other)]
    if not reads or reads[-1].time < write.asked_at - FRESH:
        return None
    if other.time > reads[-1].time:
        return "late"
    if any(read.time > other.time and (read.true_until is None or read.true_until > other.time) for read in reads):
        return None
    told = other.event is worker.event or other.event.heard_at < worker.started
    return None if told else "stale"


def _would_show(read, other):
    return any(_shows(read, item) for item in other.changes if item.name != "fact/reported_nodes")


def _shows(read, item):
    if item.name == "fact/nodes":  # EKS reports a nodegroup's size late, so reading that is not looking.
        return read.topic in ("scaling", "instances")
    if read.topic != topic_of(item.resource):
        return False
    if name := read.params.get("nodegroupName"):
        return f"/{name}/" in item.resource
    asked = read.topic in NARROWED_BY and re.findall(NARROWED_BY[read.topic], repr(read.params))
    return not asked or item.resource in asked or (item.section == "subnets" and item.key in asked)


def judge_pauses(record):
    """Nothing is written automatically during a pause. A worker that began before it may be past asking."""
    for write in (write for write in record.writes if write.actor == FUNCTION):
        resources = {item.resource for item in write.changes if item.section != "fact"}
        spans = [record.sure_pauses(resource) for resource in resources]
        if spans and all(any(a < write.worker.started and write.asked_at < b for a, b in own) for own in spans):
            record.find("pause", f"{write.operation} changed {next(iter(write.changes))} during a pause")
