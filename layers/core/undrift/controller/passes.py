"""One pass over a leased resource: read, diff, decide, plan, journal, apply, announce."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from undrift.controller import repair
from undrift.controller.announce import announce_brake, settle_accounts
from undrift.controller.compare import differences, trusts
from undrift.controller.lookups import ask_history, vet
from undrift.controller.runtime import Runtime
from undrift.kinds.registry import kind_of
from undrift.log import log
from undrift.model import timers
from undrift.model.incident import Incident, Reason, State
from undrift.model.plan import Plan
from undrift.model.resource import Drift, Edits, Live, edited, section_of
from undrift.model.status import Guard
from undrift.policy import incidents
from undrift.policy.decide import Alert, Follow, Question, Revert, Situation, Verdict, Wait, decide
from undrift.policy.requests import Order
from undrift.policy.transitions import Observation, hear, settle
from undrift.storage.queue import MAX_DELAY, Recheck

WRITE_MARGIN = 5  # No write starts this close to the deadline.


class Pass:
    def __init__(self, runtime: Runtime, guard: Guard, deadline: float, order: Order | None, whole: bool) -> None:
        self.runtime, self.guard, self.deadline, self.order = runtime, guard, deadline, order
        self.kind, self.memory, self.now = kind_of(guard.resource), guard.memory, runtime.clock.now()
        self.sections = self._sections(whole)
        self.verdicts: dict[str, Verdict] = {}
        self.brake: Incident | None = None
        self.admitted = order is not None or runtime.settings.read_only  # Neither counts towards the brake.
        self.asked: set[Question] = set()
        self.busy = self.revised = False
        self.repairs = self.failures = 0

    def _sections(self, whole: bool) -> set[str]:
        """An event needs only the sections that it names, and those with something going on."""
        guarded = set(self.guard.baseline.sections)
        if whole or self.memory.missing_since or self.memory.revision != self.guard.baseline.revision:
            return guarded
        recent = (c for c in self.memory.causes if not c.done_at or self.now < c.settles_at)
        named = {section for cause in (*self.guard.inbox, *recent) for section in cause.sections}
        return guarded & (named | {section_of(ref) for ref in self.memory.tracks})

    def run(self) -> bool:
        """True if another pass should follow at once."""
        runtime, guard = self.runtime, self.guard
        hear(self.memory, guard.inbox, self.now)
        self.busy = repair.follow_updates(runtime.aws, guard, self.now)
        live = self.kind.read(runtime.aws, [guard.resource], self.sections, ids=True).get(guard.resource)
        plan = Plan()
        if live is None:
            incidents.note_missing(guard, self.now)
        else:
            self.busy |= live.busy or live.deleting
            plan = self._choose(live)
        incidents.close(guard, self.now)

        # An incident is stored before it is announced, so that a crash repeats it under the same id.
        if plan.chains or self.revised or any(not incident.filed for incident in self.memory.incidents.values()):
            runtime.store.save(guard, revised=self.revised)
        if plan.chains:
            self._apply(plan)
        return self._wake(announced=self._announce())

    def _choose(self, live: Live) -> Plan:
        """Decides on every drifted item, and notes the outcome in the memory. Returns what to write."""
        guard = self.guard
        seen = Observation(self.memory, guard.baseline, live, self.sections, partial(trusts, guard.baseline), self.now)
        drift = seen.take(differences(guard.baseline, live, self.sections))
        if self.order:
            drift = self.order.take(guard, live, drift, self.now)
            live = replace(live, notes=live.notes | self.order.notes)
        while True:  # Whatever is learnt on the way calls for deciding again.
            self.verdicts = self._decide(drift, live)
            if edits := self._edits():
                full = any(self.memory.tracks[ref].full for ref in edits)
                prepared, plan = repair.plan_edits(self.runtime.aws, guard.baseline, replace(live, full=full), edits)
                if not self._set_aside(plan, edits) and not self._meets_brake(edits):
                    return self._record(drift, prepared, plan, edits)
            elif self._inquire(drift):
                seen.blame(drift)
            else:
                return self._record(drift, live, Plan(), {})

    def _edits(self) -> Edits:
        return {ref: verdict.to for ref, verdict in self.verdicts.items() if isinstance(verdict, Revert)}

    def _meets_brake(self, edits: Edits) -> bool:
        """The brake is asked once a pass, and never for pinned items."""
        if self.admitted or edits.keys() <= set(self.guard.baseline.pins):
            return False
        self.admitted, self.brake = True, self.runtime.brake.admit(self.guard.resource, self.now)
        return self.brake is not None

    def _decide(self, drift: list[Drift], live: Live) -> dict[str, Verdict]:
        if self.order:
            return self.order.verdicts(drift, self.memory, self.busy, self.now)
        baseline, refs = self.guard.baseline, [item.ref for item in drift]
        vetted = (ref for ref in refs if self.memory.tracks[ref].vetted_at)
        vouched = {ref: blame.value for ref in vetted if (blame := self.memory.tracks[ref].vouched)}

        def cuts(edits: Edits) -> bool:
            return self.kind.cuts(live.items, edited(live.items, edits), edited(baseline.items, vouched))

        situation = Situation(
            baseline.policy,
            self.guard.pause,
            busy=self.busy,
            deleting=live.deleting,
            braked=self.brake is not None,
            trusted_for=frozenset(ref for ref in refs if self.kind.section(ref).trust),
            exclusive=frozenset(ref for ref in refs if self.kind.section(ref).exclusive),
            cuts=cuts,
        )
        return decide(drift, situation, self.memory, self.now)

    def _inquire(self, drift: list[Drift]) -> bool:
        """Answers one kind of question that has not been put in this pass. False if there is none."""
        for question, answer in ((Question.HISTORY, ask_history), (Question.REVIEW, vet)):
            asking = [d for d in drift if getattr(self.verdicts[d.ref], "ask", None) is question]
            if asking and question not in self.asked:
                self.asked.add(question)
                answer(self.runtime, self.guard, asking, self.now)
                self.busy |= repair.follow_updates(self.runtime.aws, self.guard, self.now)
                return True
        return False

    def _set_aside(self, plan: Plan, edits: Edits) -> bool:
        """Marks the items that the plan cannot write. Without them, the others must be decided again."""
        planned = {ref for step in plan.steps for ref in step.refs}
        left_out = {ref: plan.unfixable.get(ref, "no write can change it") for ref in edits if ref not in planned}
        for ref, why in left_out.items():
            self.memory.tracks[ref].stuck = why
        return bool(left_out)

    def _record(self, drift: list[Drift], live: Live, plan: Plan, edits: Edits) -> Plan:
        guard = self.guard
        rehearsal = self.runtime.settings.read_only and not self.order
        if rehearsal:
            self.verdicts |= dict.fromkeys(edits, Alert(Reason.READ_ONLY))
        incidents.record(guard, drift, self.verdicts, self.now)
        if self.order:
            self.order.sign(self.memory, edits)
        repair.describe(guard, live, plan, edits)
        if follows := {item.ref: item.found for item in drift if isinstance(self.verdicts[item.ref], Follow)}:
            self._follow(follows, live)
        if rehearsal:
            return Plan()
        repair.journal(guard, plan, edits, self.runtime.clock.now())
        return plan

    def _follow(self, follows: Edits, live: Live) -> None:
        self.guard.baseline = self.guard.baseline.taking(follows, live.notes)
        self.memory.revision, self.revised = self.guard.baseline.revision, True
        for ref in follows:
            settle(self.memory.tracks[ref])

    def _apply(self, plan: Plan) -> None:
        ours = self.memory.incidents.values()
        repairs, failures = sum(i.repairs for i in ours), sum(i.failures for i in ours)
        repair.apply(self.runtime.aws, self.guard, plan, self.deadline - WRITE_MARGIN)
        if self.order:
            self.order.note_sent(self._edits(), self.memory, self.now, self.runtime.clock.now())
        self.repairs = sum(i.repairs for i in ours) - repairs
        self.failures = sum(i.failures for i in ours) - failures
        incidents.close(self.guard, self.runtime.clock.now())

    def _announce(self) -> bool:
        """A failure here must not lose the record of what was just written."""
        try:
            if self.brake:
                announce_brake(self.runtime, self.brake)
            settle_accounts(self.runtime, self.memory, self.runtime.clock.now())
        except Exception:
            log.exception("Could not announce", extra={"resource": self.guard.resource})
            self.failures += 1
            return False
        return True

    def _wake(self, announced: bool) -> bool:
        """Queues one recheck, for the earliest timer, unless one is queued for before then."""
        memory, now = self.memory, self.runtime.clock.now()
        due = [*self._timers(), *([] if announced else [now + timers.SETTLE])]
        # A write that failed for good is announced by the next pass; one that hit a quota is planned again.
        failed = (memory.tracks[ref] for ref in self._edits())
        if any(track.writing and (track.stuck or (track.full and track.retry_at <= now)) for track in failed):
            return not memory.updates
        if not due:
            memory.wake_at = 0
        elif not now < memory.wake_at <= min(due):
            memory.wake_at = min(max(min(due), now + 1), now + MAX_DELAY)
            self.runtime.queue.send([Recheck(self.guard.resource)], memory.wake_at - now)
        return False

    def _timers(self) -> Iterator[float]:
        memory, now = self.memory, self.now
        yield from (v.until for v in self.verdicts.values() if isinstance(v, Alert | Wait) and v.until)
        if memory.updates or (self.busy and any(not cause.done_at for cause in memory.causes)):
            started = min((c.heard_at for c in memory.causes if not c.done_at), default=now)
            yield now + min(timers.POLL, timers.backoff((now - started) / 2))
        later = [memory.missing_since + timers.CONFIRM]
        for track in memory.tracks.values():
            later += [track.repaired_at + timers.SETTLE, track.gone_at + timers.SETTLE, track.retry_at]
            later += [track.since + timers.SETTLE] if track.copy else []
            later += [track.forget_at] if track.incident and not track.drifting else []
        # A read straight after an event may not show what the call did.
        for cause in memory.causes:
            if cause.done_at and not cause.own and not cause.seen:
                later += [max(cause.heard_at, cause.done_at) + timers.SOON, cause.settles_at]
        if self.guard.pause and self.guard.pause.until < now + MAX_DELAY:
            later.append(self.guard.pause.until + timers.SETTLE)
        yield from (at for at in later if at > now)
        if any(i.state is State.REPAIRING and not i.announced for i in memory.incidents.values()):
            yield now + timers.DELIVERY
