"""What to do about each drifted item. Pure: docs/deciding.md is this module in words."""

from collections.abc import Callable, Sequence
from enum import Enum, auto

from msgspec import Struct

from undrift.model import timers
from undrift.model.incident import Reason
from undrift.model.resource import Drift, Edits, Mode, Policy
from undrift.model.status import ItemStatus, Pause, ResourceStatus


class Question(Enum):
    """What the loop should find out, when it has no repair to send first."""

    HISTORY = auto()  # Who made this change?
    REVIEW = auto()  # Is there a reason not to follow it?


class Revert(Struct, frozen=True):
    to: str | None
    reason: Reason = Reason.NONE


class Follow(Struct, frozen=True):
    pass


class Alert(Struct, frozen=True):
    reason: Reason
    detail: str = ""
    until: float | None = None  # When to decide again.
    ask: Question | None = None


class Wait(Struct, frozen=True):
    until: float
    ask: Question | None = None


Verdict = Revert | Follow | Alert | Wait


class Situation(Struct, frozen=True):
    """What bears on a decision besides the baseline's policy and the resource's memory."""

    policy: Policy
    pause: Pause | None = None
    busy: bool = False  # An update is running.
    deleting: bool = False
    braked: bool = False
    trusted_for: frozenset[str] = frozenset()  # Items whose section trusts someone with no set-up.
    exclusive: frozenset[str] = frozenset()  # Items that another baseline may have to let go of first.
    # Whether making only these edits would cut traffic that the live state and the baseline both allow.
    cuts: Callable[[Edits], bool] = lambda edits: False


def decide(drift: Sequence[Drift], situation: Situation, memory: ResourceStatus, now: float) -> dict[str, Verdict]:
    heard_at = max((cause.heard_at for cause in memory.causes if not cause.own), default=0)
    verdicts = {item.ref: _Item(item, memory.tracks[item.ref], situation, heard_at, now).verdict() for item in drift}
    edits = {ref: verdict.to for ref, verdict in verdicts.items() if isinstance(verdict, Revert)}
    if not edits or len(edits) == len(verdicts) or not situation.cuts(edits):
        return verdicts

    # The rest may be the other half of the same change, such as an entry renumbered by two calls.
    arrived = max(memory.tracks[ref].since for ref in verdicts) + timers.DELIVERY
    for item in drift:
        if item.ref not in edits or item.pinned or item.ref.startswith("tags/"):
            continue
        # Putting back a missing item is harmless unless it is a deny, so each is tried alone.
        if item.found is not None or situation.cuts({item.ref: item.want}):
            verdicts[item.ref] = Wait(arrived) if now < arrived else Alert(Reason.PARTIAL)
    return verdicts


class _Item(Struct):
    drift: Drift
    track: ItemStatus
    situation: Situation
    heard_at: float  # When the resource's latest event arrived.
    now: float

    def verdict(self) -> Verdict:
        track, blame = self.track, self.track.blame
        if self.situation.deleting:
            return Wait(self.now + timers.DELIVERY)
        if self.situation.busy and not self.drift.ref.startswith("tags/"):  # Tagging works during an update.
            return Wait(self.now + timers.POLL)
        if not blame and self.now < track.repaired_at + timers.SETTLE and not track.hold:
            return Wait(track.repaired_at + timers.SETTLE)  # Probably a read from before the repair.
        if blame and blame.trusted and blame.exact and not self.pin_removed and not self.undone:
            return self.follow()
        if (pause := self.situation.pause) and self.now < pause.until:
            return Wait(pause.until)
        if track.hold:
            return self.alert(track.hold)
        if self.leftover:
            return self.revert(Reason.LEFTOVER)
        return self.await_cause() or self.by_table()

    @property
    def pin_removed(self) -> bool:
        return self.drift.pinned and self.drift.found is None

    @property
    def undone(self) -> bool:
        """`undo` writes with the operator's credentials. It is held, even if those are trusted."""
        track, blame = self.track, self.track.blame
        if track.hold is not Reason.UNDO or blame is None or blame.at > track.repaired_at:
            return False
        return track.undone_by == blame.caller.arn or track.undone_by.endswith(f"/{blame.caller.session}")

    @property
    def leftover(self) -> bool:
        return self.track.copy is not None and self.track.copy == self.drift.found

    @property
    def explained(self) -> bool:
        return self.track.blame is not None and self.track.blame.shown

    def follow(self) -> Verdict:
        track = self.track
        # The baseline that loses a subnet follows first.
        turns = 2 if self.drift.ref in self.situation.exclusive and self.drift.want is None else 1
        due = max(track.since, track.touched_at) + turns * timers.FOLLOW
        # Checked at first sight, so that a cut is announced at once, and again at the end of a deploy.
        stale = track.vetted_at < self.now and (self.now >= due or bool(track.objection))
        ask = Question.REVIEW if stale or not track.vetted_at else None
        if track.objection:
            return Alert(Reason.NOT_FOLLOWED, track.objection, due if self.now < due else None, ask)
        if ask:
            return Wait(self.now + timers.backoff(self.now - track.since), ask)
        return Follow() if self.now >= due else Wait(due)

    def await_cause(self) -> Verdict | None:
        """Gives an event time to arrive, then asks CloudTrail's history once before anything is decided."""
        track = self.track
        if self.explained or track.asked_at:
            return None
        # Where other events have just come, this item's is probably on its way.
        if self.heard_at > track.since - timers.DELIVERY and self.now < track.since + timers.DELIVERY:
            return Wait(track.since + timers.DELIVERY)
        return Wait(self.now + timers.SOON, Question.HISTORY)

    def by_table(self) -> Verdict:
        track, blame, policy = self.track, self.track.blame, self.situation.policy
        console = blame is not None and blame.caller.console
        # A trusted caller's change that its record does not show is not followed, and not undone either.
        vouched = blame is not None and blame.trusted and not self.pin_removed
        wanted = policy.mode is not Mode.ALERT and not vouched
        wanted = wanted and (console or self.drift.pinned or policy.mode is Mode.ENFORCE)

        if self.made_during_pause and (wanted or not self.already_reported):
            return self.alert(Reason.PAUSE)
        if why := self.drift.obstacle or track.stuck:
            return self.alert(Reason.UNFIXABLE, why)
        if not wanted and not blame and self.drift.imported_at and track.clean_at <= self.drift.imported_at:
            return Alert(Reason.IMPORTED)
        if not wanted:
            known = Reason.CALLER if blame else Reason.UNKNOWN
            return self.alert(Reason.MODE if policy.mode is Mode.ALERT else known)
        trusts_anyone = bool(policy.trust) or self.drift.ref in self.situation.trusted_for
        history_settled = self.explained or track.answered_at >= track.since + timers.HISTORY
        if trusts_anyone and not history_settled and not self.pin_removed:
            return self.alert(Reason.AWAITING_HISTORY, insist=True)
        return self.hold() or self.revert(Reason.NONE)

    @property
    def made_during_pause(self) -> bool:
        pause, blame = self.situation.pause, self.track.blame
        if pause is None:
            return False
        if blame and blame.shown:
            return blame.at < pause.until
        return self.track.clean_at < pause.until + timers.SETTLE

    @property
    def already_reported(self) -> bool:
        return self.track.reported is not None and self.track.reported.value == self.drift.found

    def alert(self, reason: Reason, detail: str = "", insist: bool = False) -> Alert:
        """Keeps asking the history for a missing cause. The last question is repeated for an hour if it gets no
        answer; with `insist`, for ever."""
        track, final = self.track, self.track.since + timers.HISTORY
        due = next((track.since + after for after in timers.LOOKUPS if track.since + after > track.asked_at), None)
        if due is None and track.answered_at < final and (insist or self.now < final + timers.GIVE_UP):
            due = final
        if self.explained or due is None:
            return Alert(reason, detail)
        if self.now < due:
            return Alert(reason, detail, due)
        return Alert(reason, detail, self.now + timers.backoff(self.now - due), Question.HISTORY)

    def hold(self) -> Verdict | None:
        track, blame = self.track, self.track.blame
        if self.drift.pinned:  # Pinned items never give way.
            paced = track.fighting and self.now < track.repaired_at + timers.FIGHT_PACE
            return Wait(track.repaired_at + timers.FIGHT_PACE) if paced else None
        if track.fighting:
            return Alert(Reason.FIGHT)
        if blame and blame.replaces:
            return Alert(Reason.STALE)
        if track.reported is None:
            return None
        if track.reported.caller.identity == (blame.caller.identity if blame else ""):
            return None
        # A late event that explains what was reported as having no cause is no second caller.
        explains = blame and not track.reported.caller.arn and self.already_reported and blame.at <= track.since
        return None if explains else Alert(Reason.STALE)

    def revert(self, reason: Reason) -> Verdict:
        track = self.track
        if self.situation.policy.mode is Mode.ALERT:
            return Alert(Reason.MODE)
        if track.stuck:
            return Alert(Reason.UNFIXABLE, track.stuck)
        if self.situation.braked and not self.drift.pinned and not self.leftover:
            return Alert(Reason.BRAKE)
        if self.now < track.retry_at:
            return Wait(track.retry_at)
        # A trusted change that the baseline was about to follow is not lost to an edit on top of it.
        return Revert(track.vouched.value if track.vouched else self.drift.want, reason)
