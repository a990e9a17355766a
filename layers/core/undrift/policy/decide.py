"""What to do about each drifted item. docs/deciding.md is this module in words."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from undrift.model import timers
from undrift.model.decision import Decision, Follow, Objection, Question, Report, Request, Restore, Revert, Wait
from undrift.model.incident import Reason
from undrift.model.resource import Arrival, Drift, Edits, Mode, section_of
from undrift.model.status import Guard, ItemStatus
from undrift.policy.newcomers import WAITS, is_kept_out


class Situation(Struct, frozen=True):
    """What bears on a decision besides the resource's record."""

    busy: bool = False  # An update is running.
    exposing: frozenset[str] = frozenset()  # Of a newcomer: the items that open it to the internet.
    braked: frozenset[str] = frozenset()  # The items that a brake stops.
    objections: dict[str, Objection] = {}  # The gate's.
    restores: dict[str, Restore] = {}
    request: Request | None = None  # With the changes that are still to be written.
    # Whether making only these edits would cut traffic that the live state and the baseline both allow.
    cuts: Callable[[Edits], bool] = lambda edits: False


def decide(guard: Guard, drifts: Sequence[Drift], situation: Situation, now: float) -> dict[str, Decision]:
    items = guard.status.items
    if request := situation.request:
        return {drift.ref: _as_requested(request, drift, items[drift.ref], situation, now) for drift in drifts}
    heard_at = max((event.heard_at for event in guard.status.events if not event.own), default=0)
    decisions = {d.ref: _Case(guard, d, items[d.ref], situation, heard_at, now).decide() for d in drifts}
    decisions |= _after_stale_read(guard, drifts, decisions, now)
    edits = {ref: decision.to for ref, decision in decisions.items() if isinstance(decision, Revert)}
    if not edits or len(edits) == len(decisions) or not situation.cuts(edits):
        return decisions

    # The rest may be the other half of the same change, such as an entry renumbered by two calls.
    arrived = max(items[ref].since for ref in decisions) + timers.DELIVERY
    for drift in drifts:
        if drift.ref not in edits or drift.pinned or drift.metadata:
            continue
        # Putting back a missing item is harmless unless it is a deny, so each is tried alone.
        if drift.found is not None or situation.cuts({drift.ref: drift.want}):
            decisions[drift.ref] = Wait(arrived) if now < arrived else Report(Reason.PARTIAL)
    return decisions


def _may_be_stale(item: ItemStatus, now: float) -> bool:
    """Until reads settle after a repair, drift that no new call explains may be the state from before it."""
    return not item.attribution and not item.hold and now < item.repairs.finished_at + timers.SETTLE


def _after_stale_read(
    guard: Guard, drifts: Sequence[Drift], decisions: dict[str, Decision], now: float
) -> dict[str, Decision]:
    """A plan's safe order rests on the section's other items, so none is made from a read that lacks a repair."""
    items = guard.status.items
    stale = {section_of(d.ref) for d in drifts if not d.metadata and _may_be_stale(items[d.ref], now)}
    reverts = (ref for ref, decision in decisions.items() if isinstance(decision, Revert))
    return {ref: Wait(now + timers.SOON) for ref in reverts if section_of(ref) in stale}


def _as_requested(request: Request, drift: Drift, item: ItemStatus, situation: Situation, now: float) -> Decision:
    """An operator overrides the mode, pauses and holds, but not the gate. Other drift is left to the function."""
    if drift.ref not in request.changes:
        return Wait(now + timers.SETTLE)
    if why := drift.obstacle or item.retry.error:
        return Report(Reason.UNFIXABLE, why)
    if situation.busy or now < item.retry.at:
        return Wait(max(now + timers.POLL, item.retry.at))
    if objection := situation.objections.get(drift.ref):
        return _objected(objection, item, now)
    return Revert(request.changes[drift.ref].after, request.reason, request.operator)


def _objected(objection: Objection, item: ItemStatus, now: float) -> Decision:
    since = item.retry.objected_at or now
    again = now + timers.backoff(now - since)
    if (objection.unjudged or objection.may_pass) and now < since + timers.GRACE:
        return Wait(min(again, since + timers.GRACE))
    if objection.unjudged:
        return Report(Reason.PENDING, objection.unjudged, again)
    return Report(Reason.WOULD_HARM, harms=objection.harms)


class _Case(Struct):
    """One item's drift, with all that bears on it."""

    guard: Guard
    drift: Drift
    item: ItemStatus
    situation: Situation
    heard_at: float  # When the resource's latest event arrived.
    now: float

    def decide(self) -> Decision:
        item, by, pause = self.item, self.item.attribution, self.guard.pause
        if arrival := self.guard.baseline.arrival:
            return self.newcomer(arrival)
        if self.situation.busy and not self.drift.metadata:
            return Wait(self.now + timers.POLL)
        if _may_be_stale(item, self.now):
            return Wait(item.repairs.finished_at + timers.SETTLE)
        if by and by.trusted and by.exact and not self.pin_removed and not self.undone:
            return self.follow()
        if pause and self.now < pause.until:
            return Wait(pause.until)
        if item.hold:
            return self.report(item.hold.reason)
        if self.leftover:
            return self.revert(Reason.LEFTOVER)
        return self.await_cause() or self.by_mode()

    @property
    def pin_removed(self) -> bool:
        return self.drift.pinned and self.drift.found is None

    @property
    def undone(self) -> bool:
        """`undo` writes with the operator's credentials. It is held, even if those are trusted."""
        hold, by = self.item.hold, self.item.attribution
        if hold is None or hold.reason is not Reason.UNDO or by is None or by.at > self.item.repairs.finished_at:
            return False
        return hold.by == by.caller.arn or hold.by.endswith(f"/{by.caller.session}")

    @property
    def leftover(self) -> bool:
        return self.item.copy is not None and self.item.copy == self.drift.found

    @property
    def explained(self) -> bool:
        return self.item.attribution is not None and self.item.attribution.shown

    def follow(self) -> Decision:
        item, review = self.item, self.item.review
        due = max(item.since, item.named_at) + timers.FOLLOW
        # Checked at first sight, so that a cut is announced at once, and again at the end of a deploy.
        stale = review.at < self.now and (self.now >= due or bool(review.objection))
        ask = Question.REVIEW if stale or not review.at else None
        if review.objection:
            return Report(Reason.NOT_FOLLOWED, review.objection, due if self.now < due else 0, ask)
        if ask:
            return Wait(self.now + timers.backoff(self.now - item.since), ask)
        if self.now < due:
            return Wait(due)
        if not review.handing_over:
            return Follow()
        if self.now < item.since + timers.HAND_OVER:
            return Wait(item.since + timers.HAND_OVER)
        return Report(Reason.NOT_FOLLOWED, "It has gone to a resource whose baseline has not taken it.")

    def newcomer(self, arrival: Arrival) -> Decision:
        """Nothing is written or followed, and nothing is said of a resource that may be no concern of undrift's."""
        item, exposes = self.item, self.drift.ref in self.situation.exposing
        if arrival.scope and (item.hold or is_kept_out(self.guard, item, exposes)):
            return Report(Reason.NEWCOMER, WAITS if self.drift.ref in self.guard.baseline.unknown else "")
        return Wait(self.now + timers.DELIVERY if arrival.scope and exposes and not item.attribution else 0)

    def await_cause(self) -> Decision | None:
        """Gives an event time to arrive, then asks CloudTrail's history once before anything is decided."""
        item = self.item
        if self.explained or item.lookup.asked_at:
            return None
        # Where other events have just come, this item's is probably on its way.
        if self.heard_at > item.since - timers.DELIVERY and self.now < item.since + timers.DELIVERY:
            return Wait(item.since + timers.DELIVERY)
        return Wait(self.now + timers.SOON, Question.HISTORY)

    def by_mode(self) -> Decision:
        item, by, policy = self.item, self.item.attribution, self.guard.baseline.policy
        console = by is not None and by.caller.console
        # A trusted caller's change that its record does not show is not followed, and not undone either.
        trusted = by is not None and by.trusted and not self.pin_removed
        wanted = policy.mode is not Mode.ALERT and not trusted
        wanted = wanted and (console or self.drift.pinned or policy.mode is Mode.ENFORCE)

        if self.made_during_pause and (wanted or not self.already_reported):
            return self.report(Reason.PAUSE if self.dated else Reason.UNKNOWN, insist=not self.dated)
        if why := self.drift.obstacle or item.retry.error:
            return self.report(Reason.UNFIXABLE, why)
        if not wanted and not by and self.drift.imported_at and item.clean_at <= self.drift.imported_at:
            return Report(Reason.IMPORTED)
        if self.drift.fix_only:
            return self.report(Reason.FIX_ONLY)
        restorable = self.drift.on_paths and self.drift.want is not None and not self.made_during_pause
        if not wanted and policy.mode is Mode.PROTECT and restorable and not trusted:
            return self.protect()
        if not wanted:
            known = Reason.CALLER if by else Reason.UNKNOWN
            return self.report(Reason.MODE if policy.mode is Mode.ALERT else known)
        if (policy.trust or self.drift.trusts_anyone) and not self.history_settled and not self.pin_removed:
            return self.report(Reason.AWAITING_HISTORY, insist=True)
        return self.hold() or self.revert(Reason.NONE)

    def protect(self) -> Decision:
        """Another caller's change stays, unless it is why a required path is blocked."""
        item, by, repairs = self.item, self.item.attribution, self.item.repairs
        if objection := self.situation.objections.get(self.drift.ref):
            return _objected(objection, item, self.now)
        restore = self.situation.restores.get(self.drift.ref)
        if restore is None:
            return Wait(self.now + timers.SOON, Question.CUT)
        if not restore.needed:
            report = self.report(Reason.CALLER if by else Reason.UNKNOWN, restore.meant)
            return replace(report, until=min(filter(None, (report.until, restore.at)), default=0))
        if not self.history_settled:  # Whether a cut may be meant depends on who made it.
            return self.report(Reason.AWAITING_HISTORY, insist=True)
        if repairs.cut_by == (by.caller.arn if by else "") and item.since < repairs.finished_at + timers.SECOND_CUT:
            return Report(Reason.FIGHT, "The same caller has cut the path a second time.")
        if self.now < restore.at:
            return Report(Reason.AWAITING_QUIET, until=restore.at)
        return self.hold() or self.revert(Reason.RESTORE)

    @property
    def history_settled(self) -> bool:
        return self.explained or self.item.lookup.answered_at >= self.item.since + timers.HISTORY

    @property
    def made_during_pause(self) -> bool:
        pause, by = self.guard.pause, self.item.attribution
        if pause is None:
            return False
        if by and by.shown:
            return by.at < pause.until
        return self.item.clean_at < pause.until + timers.SETTLE

    @property
    def dated(self) -> bool:
        """A hold is final, so drift that was first seen well after a pause waits for the history to date it."""
        pause = self.guard.pause
        return self.history_settled or pause is None or self.item.since < pause.until + timers.SETTLE + timers.DELIVERY

    @property
    def already_reported(self) -> bool:
        return self.item.reported is not None and self.item.reported.value == self.drift.found

    def report(self, reason: Reason, detail: str = "", insist: bool = False) -> Report:
        """Keeps asking the history for a missing cause. The last question is repeated for an hour if it gets no
        answer; with `insist`, for ever."""
        since, lookup = self.item.since, self.item.lookup
        final = since + timers.HISTORY
        due = next((since + after for after in timers.LOOKUPS if since + after > lookup.asked_at), None)
        if due is None and lookup.answered_at < final and (insist or self.now < final + timers.GIVE_UP):
            due = final
        if self.explained or due is None:
            return Report(reason, detail)
        if self.now < due:
            return Report(reason, detail, due)
        return Report(reason, detail, self.now + timers.backoff(self.now - due), Question.HISTORY)

    def hold(self) -> Decision | None:
        item, by, repairs = self.item, self.item.attribution, self.item.repairs
        if self.drift.pinned:  # Pinned items never give way.
            paced = repairs.fighting and self.now < repairs.finished_at + timers.FIGHT_PACE
            return Wait(repairs.finished_at + timers.FIGHT_PACE) if paced else None
        if repairs.fighting:
            return Report(
                Reason.FIGHT, f"It was repaired {timers.FIGHT_REPAIRS} times in {timers.FIGHT_WINDOW // 60} minutes."
            )
        if by and by.replaces:
            return Report(Reason.STALE)
        if item.reported is None or item.reported.caller.identity == (by.caller.identity if by else ""):
            return None
        # A late event that explains what was reported as having no cause is no second caller.
        explains = by and not item.reported.caller.arn and self.already_reported and by.at <= item.since
        return None if explains else Report(Reason.STALE)

    def revert(self, reason: Reason) -> Decision:
        item = self.item
        if self.guard.baseline.policy.mode is Mode.ALERT:
            return Report(Reason.MODE)
        if item.retry.error:
            return Report(Reason.UNFIXABLE, item.retry.error)
        if objection := self.situation.objections.get(self.drift.ref):
            return _objected(objection, item, self.now)
        if self.drift.ref in self.situation.braked:
            return Report(Reason.BRAKE)
        if self.now < item.retry.at:
            return Wait(item.retry.at)
        return Revert(self.drift.want, reason)
