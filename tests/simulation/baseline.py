"""What each item ought to be, worked out from the adopted state, trusted writes and `accept`, and never from the table.

A resource that joins during the story starts from its first export, which `intrusions` has judged.

Whether a trusted write was followed, or which value an `accept` read, can turn on a race. So an item has a set of
values that its baseline may have, and it is drift only if it has none of them.
"""

from typing import NamedTuple

from tests.simulation import lives
from tests.simulation.harms import doubtful_outages, outages
from tests.simulation.record import PEOPLE_AND_PIPELINES, TRUSTED, UNDRIFT
from tests.simulation.state import Route, edited
from tests.simulation.weather import STALE
from tests.simulation.world import SWEEP

DELIVERY = 60  # An event normally arrives within this.
HISTORY = 15 * 60  # Drift with no event has its cause from CloudTrail's history within this.
CONTROLLERS_TAGS = ("eks:", "k8s.io/cluster-autoscaler/", "kubernetes.io/cluster/")
FOLLOWED = 3 * 60  # A trusted write that cuts nothing is followed a minute after the last call on its item.


class Past(NamedTuple):
    values: tuple  # Those that the baseline may have now, oldest first. None is absent.
    run: list  # The writes to the item since undrift last had time to see it as its baseline has it.


def explained_by(write):
    """When undrift has had every chance to learn who made a write."""
    return min(max(write.event.heard_at, write.time), write.time + SWEEP + HISTORY)


class Baseline:
    def __init__(self, record, layout):
        self.record, self.layout = record, layout

    def guards(self, item):
        if item.section == "fact" or not lives.adoption(self.record, item.resource):
            return False
        if lives.deletion(self.record, item.resource) or (
            item.section == "subnets" and lives.deletion(self.record, item.key)
        ):
            return False  # The deletion is what is reported.
        if item.section == "tags" and item.key.startswith(CONTROLLERS_TAGS):
            return False
        if self.record.state.get(item) == Route("local"):
            return False
        if item.resource == self.layout.estate.alb:  # A controller's ALB, of which only the web ACL is guarded.
            return item.section == "web_acl"
        return all(write.actor in (*PEOPLE_AND_PIPELINES, *UNDRIFT) for write in self.record.writes_to(item))

    def pinned(self, item):
        """`adopt` pins a web ACL. Accepting its removal takes the pin away with it."""
        return item.section == "web_acl" and None not in self.past(item).values and not self._ever_accepted(item)

    def _ever_accepted(self, item):
        return any(command.name == "accept" and command.covers(item.resource) for command in self.record.commands)

    def drift(self):
        """Each guarded item that has no value that its baseline may have, with its past."""
        record = self.record
        touched = sorted({item for write in record.writes for item in write.changes})
        pasts = {item: self.past(item) for item in touched if self.guards(item)}
        return {item: past for item, past in pasts.items() if record.state.get(item) not in past.values}

    def past(self, item):
        record, writes = self.record, self.record.writes_to(item)
        accepts = [c for c in record.commands if c.name == "accept" and c.covers(item.resource)]
        adopted = lives.adoption(record, item.resource)
        start = record.first if adopted is record.exports[0] else adopted.items
        values, run = [start.get(item)], []
        for write, until in zip(writes, [*(w.time for w in writes[1:]), record.clock.now()], strict=False):
            value = write.after.get(item)
            superseded = until < adopted.time and adopted is not record.exports[0]
            if superseded and write.actor == TRUSTED:
                values = [*values, value]
            elif write.actor == TRUSTED and not (item.section == "web_acl" and value is None):
                values = [value] if self._surely_followed(write, item, until) else [*values, value]
            for accept in accepts:
                if write.time + STALE < accept.started and accept.ended < until:
                    values = [value]
                elif write.time < accept.ended and accept.started < until + STALE:
                    values = [*values, value]
            seen = min(max(write.event.heard_at, write.time), write.time + SWEEP) + STALE + DELIVERY < until
            settled = (value in values and write.actor in UNDRIFT) or (set(values) == {value} and seen)
            run = [] if settled else [*run, write]
        if item.section == "subnets" and self._passed_on(item):
            values = [*values, None]
        return Past(tuple(dict.fromkeys(values)), run)

    def _passed_on(self, item):
        """Whether a trusted caller has moved the subnet to another holder, or an operator has accepted it there."""
        for write in self.record.writes:
            for each in write.named:
                rival = each.name == item.name and each != item and each.resource[:4] == item.resource[:4]
                if rival and each in write.after and (write.actor == TRUSTED or self._ever_accepted(each)):
                    return True
        return False

    def _surely_followed(self, write, item, until):
        """It stood for long enough, and cut nothing on the live cluster or on the adopted one.

        A rule, entry, route or association is never sure: a cut by any other part of the same deploy holds it back.
        """
        if until < explained_by(write) + FOLLOWED or item.section in ("subnets", "routes", "ingress", "egress"):
            return False
        adopted = self.record.first
        alone = edited(adopted, {each: new for each, (_, new) in write.changes.items()})
        steps = ((write.before, write.after), (adopted, alone))
        return item.section != "settings" or not any(outages(*step) or doubtful_outages(*step) for step in steps)
