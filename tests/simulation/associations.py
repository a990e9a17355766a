"""At every moment, each subnet of the cluster is in exactly one ACL's baseline."""

from tests.simulation import lives
from tests.simulation.baseline import FOLLOWED, explained_by
from tests.simulation.record import TRUSTED
from tests.simulation.state import Item, holder, named
from tests.simulation.timeliness import guarded_by


class Associations:
    def __init__(self, record):
        self.record = record

    def judge(self, export):
        record = self.record
        for subnet in self._subnets():
            holders = _holders(export, subnet)
            if len(holders) > 1:
                record.find("subnet", f"{subnet} is in the baselines of {' and '.join(holders)}")
            elif not holders and any(_holders(earlier, subnet) for earlier in record.exports[-2:-1]):
                record.find("subnet", f"{subnet} has left its ACL's baseline, and is in no other")
            elif holders and len(record.exports) > 1 and not _holders(record.exports[-2], subnet):
                self._judge_entry(Item(holders[0], f"subnets/{subnet}"))

    def _judge_entry(self, item):
        """A subnet that an untrusted caller made is drift, until a trusted one moves it or it is accepted."""
        record = self.record
        commands = (*record.commands, *record.running)
        accepted = any(each.name == "accept" and each.covers(item.resource) for each in commands)
        vouched = any(write.actor == TRUSTED and item in write.after for write in record.writes_to(item))
        own = item.resource not in record.exports[-2].resources  # A newcomer's first baseline has what it holds.
        record.count("a new subnet entered a baseline")
        if not (accepted or vouched or own):
            record.find("subnet", f"{item} entered the baseline, though no trusted caller put it there")

    def _subnets(self):
        state = self.record.state
        return [subnet for subnet in named(state, "fact/cidr") if lives.is_member(state, subnet)]

    def overdue(self):
        """When each new subnet that is in no baseline must be in one, if a trusted caller made it and last moved it."""
        record, times = self.record, {}
        for subnet in (each for each in self._subnets() if not _holders(record.exports[-1], each)):
            made, acl = lives.creation(record, subnet), holder(record.state, "acl-", subnet)
            moves = record.writes_to(Item(acl, f"subnets/{subnet}"))
            if made and made.actor == moves[-1].actor == TRUSTED:
                start = explained_by(moves[-1])
                if acl not in record.exports[-1].resources:  # Unless a trusted caller made it, it waits its hour.
                    born = lives.creation(record, acl)
                    start = max(start, (born and guarded_by(record, acl, born)) or float("inf"))
                times[subnet] = start + FOLLOWED
        return times

    def judge_waits(self):
        """Called as time passes."""
        for subnet, due in self.overdue().items():
            if due < self.record.clock.now():
                self.record.find("subnet", f"{subnet}, which a trusted caller made, is still in no ACL's baseline")

    def judge_strays(self):
        """At rest, a subnet that is in no baseline is reported as drift, unless its ACL is a newcomer too."""
        record, export = self.record, self.record.exports[-1]
        for subnet in (each for each in self._subnets() if not _holders(export, each)):
            acl = holder(record.state, "acl-", subnet)
            record.count("a subnet left in no baseline")
            if acl in export.resources and Item(acl, f"subnets/{subnet}") not in record.alerted():
                record.find("subnet", f"{subnet} is in no ACL's baseline, and no open alert says so")


def _holders(export, subnet):
    return sorted(acl for acl in named(export.items, f"subnets/{subnet}") if acl.startswith("acl-"))
