"""The oracles for deciding: what undrift may follow, and what it may revert without being asked.

Promise 5 has one limit: two callers who change one item within the delivery delay can be confused.
`Rights._confusable` and the end of `Rights._restores` are all that is excused on that ground.
"""

from collections import defaultdict

from tests.schedules import trust
from tests.schedules.ec2 import section
from tests.schedules.facts import CONSOLE, FOREIGN, OPERATOR, TRUSTED, UNDRIFT
from tests.schedules.violation import require
from undrift.model import timers

MAX_STALL = 21


class Rights:
    def __init__(self, facts):
        self.facts = facts
        self.reports = defaultdict(list)  # By resource and item: when, and in which state and for which value.
        self.repairs = defaultdict(list)  # By resource and item: when, and by which worker.
        self.followed = defaultdict(float)  # When the trusted edit was made that the baseline last took.
        self.released = defaultdict(float)  # When `fix` last took each item in hand.

    def reported(self, incident):
        for change in incident.changes:
            self.reports[incident.resource, change.ref].append((self.facts.clock.now(), incident, change.after))

    def follow(self, guard, ref, value, read_at):
        """The value is the trusted caller's last word, so no other caller's edit is ever followed."""
        facts, resource = self.facts, guard.resource
        trusted = facts.by([TRUSTED], resource, ref) if guard.baseline.policy.trust else []
        source = next((edit for edit in reversed(trusted) if edit.after == value), None)
        require(source, f"follow: no trusted caller gave {ref} the value {value!r}")
        require(value is not None or ref not in guard.baseline.pins, f"follow: the pinned {ref} is let go")
        later = [e for e in facts.by(FOREIGN, resource, ref) if e.at > source.at and e.after != value]
        last = facts.by(FOREIGN, resource, ref)[-1]
        if later and last.after == value:  # Someone else has put the value back.
            newer = [edit for edit in later if edit.caller == TRUSTED and facts.heard_at(edit) < read_at]
            newer = [edit for edit in newer if int(edit.at) > int(source.at)]
            newer = [edit for edit in newer if edit.after is not None or ref not in guard.baseline.pins]
            require(not newer, f"follow: {last.caller}'s edit of {ref} is taken for an earlier, trusted one")
        require(facts.held(resource, ref, value, read_at - timers.SETTLE), f"follow: {ref} was not read as {value!r}")
        self.followed[resource, ref] = source.at

    def revert(self, worker, resource, ref, value, turn, leftover):
        facts, baseline = self.facts, turn.journal.baseline
        require(baseline.policy.mode != "alert", f"mode: {ref} is written in alert mode")
        require(not facts.paused(resource, turn.journalled_at), f"pause: {ref} is written during a pause")
        edits, found = facts.edits[resource, ref], turn.found(ref)
        suspects = [edit for edit in edits if edit.after == found and edit.at < turn.journalled_at]
        verdicts = [self._objection(resource, ref, edit, turn, leftover) for edit in suspects]
        decreed = facts.decreed[resource, ref] > max((edit.at for edit in suspects), default=0)
        if not (decreed and self._restores_anyones(baseline, ref)):
            require("" in verdicts, verdicts[-1] if verdicts else f"2: nobody gave {ref} the value {found!r}")
        self._respects_holds(resource, ref, turn)
        self._respects_alerts(resource, ref, turn)
        self._restores(resource, ref, value, turn)
        if not leftover:  # A fight is with another caller. Deleting undrift's own copy is no part of one.
            self._ends_fights(resource, ref, baseline)
            self.repairs[resource, ref].append((facts.clock.now(), worker))

    def _respects_alerts(self, resource, ref, turn):
        """An item with alerted drift from one caller is held when another changes it: the baseline may be stale."""
        facts, baseline = self.facts, turn.journal.baseline
        for at, incident, value in self.reports[resource, ref]:
            if (incident.state, incident.reason) == ("alerted", "other-caller") and not incident.caller.console:
                moved_on = self._moved_on(resource, ref, at, baseline) or facts.by([TRUSTED], resource, ref)
                require(moved_on or value == turn.found(ref), f"held: {ref} is reverted past another caller's drift")

    def _moved_on(self, resource, ref, at, baseline):
        """Whether the drift that was reported then has gone away, or an operator has dealt with it."""
        facts = self.facts
        # The read behind the report may have been stale, and its worker may then have stalled.
        gone = facts.held(resource, ref, baseline.items.get(ref), at - timers.SETTLE - MAX_STALL)
        return gone or max(facts.decreed[resource, ref], self.released[resource, ref]) > at

    def _restores_anyones(self, baseline, ref):
        return baseline.policy.mode == "enforce" or ref in baseline.pins

    def _objection(self, resource, ref, edit, turn, leftover):
        """Why this edit is no ground for the write; empty if it is one."""
        facts, baseline = self.facts, turn.journal.baseline
        if edit.caller == OPERATOR and not leftover and not self._restores_anyones(baseline, ref):
            return f"held: what an operator wrote to {ref} is reverted"
        if edit.caller == TRUSTED and baseline.policy.trust:
            superseded = facts.decreed[resource, ref] > edit.at
            if not superseded and not (ref in baseline.pins and edit.after is None):
                return f"trust: the trusted change to {ref} is reverted"
        if edit.caller != CONSOLE and not leftover and not self._restores_anyones(baseline, ref):
            return f"mode: {edit.caller}'s change to {ref} is reverted"
        if edit.caller in FOREIGN and facts.paused(resource, edit.at):
            return f"held: the change to {ref} was made during a pause"
        for later in facts.by([*FOREIGN, OPERATOR], resource, ref):
            overwritten = later.at > edit.at and later.caller != edit.caller and not later.implied
            if overwritten and not self._confusable(resource, ref, edit, later, turn):
                return f"5: {later.caller}'s change to {ref} is overwritten, for an earlier one by {edit.caller}"
        return ""

    def _confusable(self, resource, ref, edit, later, turn):
        """Whether a later edit of the same item, by another caller, could not be told from this one.

        Either CloudTrail gives both the same second. Or, when undrift journalled, it had no event that showed
        the later edit, and that edit came
        - after the state that undrift read (EC2 has no conditional writes), or
        - within a minute of the first, or while the first was unrepaired and its own event still on the way, or
        - left the same value again, and no event or read had shown undrift another in between.
        """
        facts = self.facts
        unheard = facts.heard_at(later) > turn.journalled_at or not later.shown
        unread = later.at > turn.states[section(ref)].since
        between = [other for other in facts.edits[resource, ref] if edit.at < other.at <= later.at]
        overtook = later.at < facts.heard_at(edit) and all(other.caller != UNDRIFT for other in between)
        close = later.at - edit.at <= timers.DELIVERY or overtook
        reads = (state for _, state in facts.deliveries.seen(resource, ref) if edit.at < state.since < later.at)
        heard = (other for other in between if other.caller == UNDRIFT or facts.heard_at(other) <= turn.journalled_at)
        shown = {later.after, *(other.after for other in heard), *(state.items.get(ref) for state in reads)}
        invisible = shown == {edit.after}
        excused = int(later.at) == int(edit.at) or (unheard and (unread or close or invisible))
        facts.counts["two callers confusable"] += excused
        return excused

    def _restores(self, resource, ref, value, turn):
        """An edit on top of a trusted change is taken back to that change, and not past it."""
        facts, baseline = self.facts, turn.journal.baseline
        pending = [e for e in trust.changes(facts, baseline, resource, ref) if e.at > self.followed[resource, ref]]
        require(value in {baseline.items.get(ref), *(e.after for e in pending)}, f"2: nobody wants {ref} as {value!r}")
        if owed := trust.standing(facts, baseline, resource, ref, turn.journalled_at):
            require(value in [edit.after for edit in owed], f"trust: reverting {ref} loses a change that was read")
            facts.counts["revert to a trusted change"] += value != baseline.items.get(ref)
        known = [edit for edit in pending if facts.heard_at(edit) < turn.journalled_at and edit.shown]
        if known and value not in [edit.after for edit in pending if edit.at >= known[-1].at]:
            since = [edit for edit in facts.edits[resource, ref] if edit.at > known[-1].at]
            confused = since[0].at <= max(known[-1].at + timers.DELIVERY + 1, facts.heard_at(known[-1]))
            # Someone may have put the baseline's value back before any read. Then this write loses nothing.
            lost = any(edit.caller == OPERATOR or edit.after == baseline.items.get(ref) for edit in since[:-1])
            require(confused or lost or ref in baseline.pins, f"trust: reverting {ref} loses a trusted change")

    def _respects_holds(self, resource, ref, turn):
        baseline = turn.journal.baseline
        for at, incident, value in self.reports[resource, ref]:
            # The gate's hold is of the value that it judged. `gate.passed` judges the write of any other.
            if incident.state == "held" and (incident.reason != "would-harm" or value == turn.found(ref)):
                require(
                    self._moved_on(resource, ref, at, baseline), f"held: {ref} is written, though {incident.reason}"
                )

    def _ends_fights(self, resource, ref, baseline):
        facts = self.facts
        window = facts.clock.now() - timers.FIGHT_WINDOW + 60
        repairs = [at for at, worker in self.repairs[resource, ref] if at > window and not worker.troubled]
        if len(repairs) >= timers.FIGHT_REPAIRS:
            require(ref in baseline.pins, f"held: {ref} is repaired a fourth time in a fight")
            require(
                facts.clock.now() - repairs[-1] > timers.FIGHT_PACE - MAX_STALL,
                f"held: the pinned {ref} is not paced",
            )
