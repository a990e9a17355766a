"""No console edit enters a baseline without `accept`."""

from tests.simulation import harms, lives
from tests.simulation.baseline import DELIVERY
from tests.simulation.exports import LAG
from tests.simulation.record import CONSOLE, FIX, TRUSTED, UNDO, UNDRIFT
from tests.simulation.state import ANYWHERE, Rule, changes, edited, is_same, short, shown
from tests.simulation.weather import STALE

HOUR = 3600


class Intrusions:
    def __init__(self, record, weather):
        self.record, self.stale = record, STALE if weather.stale else 0

    def judge(self, export):
        """Each value as it enters a baseline, and each absence from a resource's first one."""
        if len(self.record.exports) == 1:
            return
        before = self.record.exports[-2]
        new = export.resources - before.resources
        entered = {item for item in changes(before.items, export.items) if item.resource in export.resources}
        entered |= {item for write in self.record.writes for item in write.changes if item.resource in new}
        for item in sorted(each for each in entered if each.section != "fact"):
            self._judge_value(item, export.items.get(item), item.resource in new)
        for resource in sorted(new):
            made = lives.creation(self.record, resource)
            if made and made.actor == CONSOLE and ":autoScalingGroup:" not in resource:
                if not self._accepts(resource) and export.time < made.time + HOUR:
                    self.record.find(
                        "intrusion", f"{short(resource)}, made in the console, was adopted within the hour"
                    )
                self.record.count("a console's resource adopted")

    def _accepts(self, resource):
        """Those that have ended, and any that is running. Accepting a subnet's move accepts its new holder."""
        moves = (
            w for w in self.record.writes if any(i.resource == resource and i.section == "subnets" for i in w.changes)
        )
        both = {resource, *(item.resource for write in moves for item in write.changes if item.section == "subnets")}
        commands = (*self.record.commands, *self.record.running)
        return [command for command in commands if command.name == "accept" and any(map(command.covers, both))]

    def _was_accepted(self, item, value):
        spans = ((each.started - self.stale, each.ended) for each in self._accepts(item.resource))
        return any(state.get(item) == value for span in spans for state in self.record.states(*span))

    def _judge_value(self, item, value, first):
        record, made = self.record, lives.creation(self.record, item.resource)
        writes = [write for write in record.writes_to(item) if write.actor not in UNDRIFT]
        edits = [w for w in writes if w.actor == CONSOLE and item in w.changes and w.after.get(item) == value]
        if not edits or self._was_accepted(item, value) or self._is_left_out(item, value, edits[-1], first):
            return
        # A pipeline may have written the same value, before or after.
        others = [write for write in writes if write.actor == TRUSTED or (first and write.actor != CONSOLE)]
        if any(write.after.get(item) == value for write in others):
            return
        if first and made and made.actor == CONSOLE and not is_exposure(item, value):
            return
        if first and value is None and not any(item in state for state in (record.first, *(w.after for w in others))):
            return  # The console took away only what the console had added.
        if first and self._was_unknowable(item, edits[-1]):
            record.count("intrusion excused by an edit before the first read, not yet heard of")
            return
        record.find(
            "intrusion", f"the baseline has {item} as the console's {edits[-1].operation} left it: {shown(value)}"
        )

    def _is_left_out(self, item, value, edit, first):
        """An absence is no console edit if the subnet is gone, or the item is one that no baseline lists."""
        if value is not None:
            return False
        if lives.deletion(self.record, item.resource):  # The deletion is what is reported.
            return True
        gone = item.section == "subnets" and lives.deletion(self.record, item.key)
        # A subnet that leaves by a trusted move is absent from its old baseline, whoever else had moved it before.
        passed = item.section == "subnets" and self._moved_by_trusted(item)
        # A newcomer does not take a subnet that another baseline has.
        kept = first and any(each.name == item.name for each in self.record.exports[-1].items if each != item)
        # A first baseline cannot have a subnet that no longer exists, whoever deleted it.
        return bool((gone and (first or gone.actor == TRUSTED)) or passed or (item.section == "subnets" and kept))

    def _moved_by_trusted(self, item):
        """Or accepted where it went."""
        alike = [
            i for i in self.record.exports[-1].items if i.name == item.name and i.resource[:4] == item.resource[:4]
        ]
        trusted = (w for each in alike for w in self.record.writes_to(each) if w.actor == TRUSTED and each in w.after)
        return any(trusted) or any(self._was_accepted(each, "") for each in alike)

    def _was_unknowable(self, item, edit):
        """Neither the edit's event nor the history could tell of it, and nothing had shown what it overwrote."""
        record, now = self.record, self.record.clock.now() - LAG

        def is_unheard(write):
            return write.event.heard_at > now and now < write.time + record.history_delay

        read = [at for at, resource in record.sightings if resource == item.resource and at < edit.time]
        earlier = [write for write in record.writes_to(item) if write.time < edit.time]
        undone = len(earlier) == 1 and earlier[0].before.get(item) == edit.after.get(item) and is_unheard(earlier[0])
        return is_unheard(edit) and (not read or undone)

    def judge_reversals(self):
        """At rest. The console put back the value that a trusted caller had just changed: the baseline has it already.

        That must be reverted or alerted, provided that undrift had had the time to read the trusted value.
        """
        record, export = self.record, self.record.exports[-1]
        for item in sorted({item for write in record.writes if write.actor == CONSOLE for item in write.changes}):
            writes = [write for write in record.writes_to(item) if write.actor not in UNDRIFT]
            if [write.actor for write in writes[-2:]] != [TRUSTED, CONSOLE] or item.section == "fact":
                continue
            trusted, edit = writes[-2:]
            # A move's record names no subnet, so only a read can show it, and nothing unheard of is read.
            made = item.section == "subnets" and lives.creation(record, item.resource)
            heard_at = max(trusted.event.heard_at, made.event.heard_at if made else 0)
            value, seen = edit.after.get(item), heard_at + self.stale + DELIVERY / 6 < edit.asked_at
            if not seen or item not in trusted.changes or trusted.after.get(item) == value or self._cut(trusted):
                continue
            guarded = item.resource in export.resources and not lives.deletion(record, item.resource)
            if item.section == "subnets" and lives.deletion(record, item.key):  # The deletion is what is reported.
                continue
            if not guarded or self._accepts(item.resource) or (item.section == "web_acl" and item not in trusted.after):
                continue
            born = lives.creation(record, item.resource)
            if born and born.actor == CONSOLE and edit.time < lives.adoption(record, item.resource).time:
                continue  # Whoever makes a resource may set it up.
            later = (write for write in record.writes if write.actor in (FIX, UNDO) and write.time > edit.time)
            if any(is_same(item, each) for write in later for each in write.changes):  # An operator has had their say.
                continue
            record.count("console edit on a trusted change that had been read")
            if export.items.get(item) == value == record.state.get(item) and not record.is_alerted(item):
                record.find("intrusion", f"the console undid the trusted change to {item}, and nothing came of it")

    def _cut(self, write):
        """A change that cuts a path is not followed, so the old value is still the right one."""
        adopted = self.record.first
        trusted = (w.changes for w in self.record.writes if w.actor == TRUSTED and w.time <= write.time)
        deployed = edited(adopted, {item: new for each in trusted for item, (_, new) in each.items()})
        alone = edited(deployed, {item: old for item, (old, _) in write.changes.items()})
        steps = ((write.before, write.after), (alone, deployed))
        return any(harms.outages(*step) or harms.doubtful_outages(*step) for step in steps)


def is_exposure(item, value):
    if not isinstance(value, Rule) or item.section != "ingress" or value.peer != ANYWHERE:
        return False
    return value.low != value.high or (value.protocol, value.low) not in harms.WEB
