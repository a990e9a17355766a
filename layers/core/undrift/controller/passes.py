"""One pass over a leased resource: read, detect, decide, plan, gate, journal, apply, announce."""

from contextlib import closing
from functools import partial

from msgspec.structs import replace

from undrift.controller import lifecycle
from undrift.controller.announce import announce_brake, announce_news, file_news
from undrift.controller.apply import apply, follow_updates, plan_edits
from undrift.controller.compare import drift_of, trusts
from undrift.controller.follow import review, taken_from
from undrift.controller.gate import Forecast
from undrift.controller.lookups import ask_history
from undrift.controller.runtime import Runtime
from undrift.impact.changes import exposing
from undrift.kinds.registry import kind_of
from undrift.log import log
from undrift.model import timers
from undrift.model.decision import Decision, Follow, Objection, Question, Report, Request, Revert, Wait
from undrift.model.incident import Incident, Reason
from undrift.model.plan import Plan
from undrift.model.resource import Drift, Edits, Live, Mode, edited, section_of
from undrift.model.status import Guard
from undrift.policy import events, incidents, requests, transitions
from undrift.policy.attribution import claim_unread
from undrift.policy.decide import Situation, decide
from undrift.policy.deletions import is_gone, is_remade
from undrift.policy.detect import detect, explain
from undrift.policy.due import next_due
from undrift.policy.gate import Unjudged, judge, reconsider
from undrift.storage.queue import MAX_DELAY, Recheck

WRITE_MARGIN = 5  # No write starts this close to the deadline.


class Pass:
    def __init__(self, runtime: Runtime, guard: Guard, deadline: float, request: Request | None, whole: bool) -> None:
        self.runtime, self.guard, self.deadline = runtime, guard, deadline
        self.kind, self.status, self.now = kind_of(guard.resource), guard.status, runtime.clock.now()
        self.sections = self._sections(whole)
        self.situation = Situation(request=request)
        self.reverts: dict[str, Revert] = {}
        self.forecast = Forecast(runtime, guard, deadline, requested=request is not None)
        self.brakes: dict[str, Incident | None] = {}  # Each one that has been asked, with its notice if it is on.
        self.asked: set[Question] = set()
        self.handed_over: list[tuple[Guard, Guard]] = []
        self.leaving = False  # The resource is to be let go.
        self.repairs = self.failures = 0

    def _sections(self, whole: bool) -> set[str]:
        """An event needs only the sections that it names, and those with something going on."""
        baseline, status = self.guard.baseline, self.status
        if whole or baseline.arrival or status.missing_since or status.revision != baseline.revision:
            return set(baseline.sections)
        recent = (event for event in status.events if not event.done_at or self.now < event.settles_at)
        named = {section for event in (*self.guard.inbox, *recent) for section in event.sections}
        return set(baseline.sections) & (named | {section_of(ref) for ref in status.items})

    def run(self) -> bool:
        """True if another pass should follow at once."""
        runtime, guard, status, stored = self.runtime, self.guard, self.status, self.guard.baseline
        events.hear(status, guard.inbox, self.now)
        guard.inbox = []
        updating = follow_updates(runtime.aws, guard, self.now)
        live = self.kind.read(runtime.aws, [guard.resource], self.sections, ids=True).get(guard.resource)
        with closing(self.forecast):
            plan = Plan()
            if live and not is_remade(guard, live):
                status.born = live.born
            if live is None or is_gone(guard, live):
                self.leaving = lifecycle.note_gone(runtime, guard, live, self.now)
            else:
                self._learn(busy=updating or live.busy)
                plan = self._choose(live)
            incidents.close(guard, self.now)
            status.revision, status.passed_at = guard.baseline.revision, self.now
            # An incident is stored before it is announced, so that a crash repeats it under the same id.
            revised = guard.baseline != stored
            if plan.chains or revised or any(not incident.filed for incident in status.incidents.values()):
                runtime.store.save(guard, revised=revised, writing=bool(plan.chains), others=self.handed_over)
            if plan.chains:
                self._apply(plan)
        self._announce()
        self.leaving &= not status.incidents  # It stays until its last word is out.
        return not self.leaving and self._wake()

    def _learn(self, **facts: object) -> None:
        self.situation = replace(self.situation, **facts)

    def _choose(self, live: Live) -> Plan:
        """Decides on every drifted item, and notes the outcome in the status. Returns what to write."""
        guard = self.guard
        if guard.baseline.arrival:
            lifecycle.watch(self.runtime, guard, live, self.now)
            self._learn(exposing=frozenset(exposing(guard.resource, live.items)))
        trusted = partial(trusts, guard.baseline)
        drifts = self._with_unread(live, self._detect(live))
        if request := self.situation.request:
            request, drifts = requests.take(request, guard, live, drifts, self.now)
            live = replace(live, notes=live.notes | {ref: c.note for ref, c in request.changes.items() if c.note})
        self._learn(request=request, cuts=partial(self._cuts, live))
        while True:  # Whatever is learnt on the way calls for deciding again.
            reconsider(self.status, self._thing)
            decisions = decide(guard, drifts, self.situation, self.now)
            self.reverts = {ref: decision for ref, decision in decisions.items() if isinstance(decision, Revert)}
            if self.reverts:
                if cleared := self._clear(live, drifts):
                    return self._record(drifts, decisions, *cleared)
            elif self._inquire(live, drifts, decisions):
                events.resolve_ids(guard, live, self.sections, self.now)
                drifts = self._with_unread(live, explain(guard, drifts, trusted, self.now))
            else:
                plan = self._record(drifts, decisions, live, Plan())
                if guard.baseline.arrival and not request:
                    self.leaving = lifecycle.admit(self.runtime, guard, live, drifts, self.now)
                    if not guard.baseline.arrival:  # Only a deleted resource's baseline can still have any of these.
                        gained = [d.ref for d in drifts if d.exclusive and d.ref in guard.baseline.items]
                        self.handed_over = taken_from(self.runtime, guard, gained)
                return plan

    def _detect(self, live: Live) -> list[Drift]:
        guard, trusted = self.guard, partial(trusts, self.guard.baseline)
        return detect(guard, live, self.sections, drift_of(guard, live, self.sections), trusted, self.now)

    def _with_unread(self, live: Live, drifts: list[Drift]) -> list[Drift]:
        """A trusted change that only events tell of changes what is wanted, and so what has drifted."""
        guard, trusted = self.guard, partial(trusts, self.guard.baseline)
        # A move's record names no subnet. Only a newcomer has read one without knowing whether to trust its caller.
        legible = {name for name in self.sections if guard.baseline.arrival or not self.kind.section(name).exclusive}
        return self._detect(live) if claim_unread(guard, live, legible, trusted, self.now) else drifts

    def _thing(self, ref: str) -> str:
        return self.status.ids.get(ref) or self.kind.section(ref).thing(ref)

    def _cuts(self, live: Live, edits: Edits) -> bool:
        return self.kind.cuts(live.items, edited(live.items, edits), edited(self.guard.coming(), edits))

    @property
    def _automatic(self) -> bool:
        return not any(revert.operator for revert in self.reverts.values())

    def _clear(self, live: Live, drifts: list[Drift]) -> tuple[Live, Plan] | None:
        """Plans the reverts, and takes the plan past the gate and the brake. None if any item is stopped."""
        edits = {ref: revert.to for ref, revert in self.reverts.items()}
        full = any(self.status.items[ref].retry.full for ref in edits)
        try:
            with self.forecast.reading():
                live, plan = plan_edits(self.runtime.aws, self.guard, replace(live, full=full), edits)
        except Unjudged as why:
            unplanned = [drift.ref for drift in drifts if drift.ref in edits and not drift.metadata] or list(edits)
            self._object(dict.fromkeys(unplanned, Objection(unjudged=str(why))))
            return None
        left_out = edits.keys() - {ref for step in plan.steps for ref in step.refs}
        stuck = {self._thing(ref): plan.unfixable.get(ref, "no write can change it") for ref in sorted(left_out)}
        for ref in edits:  # Half of one thing's revert would leave a state that nobody chose.
            if self._thing(ref) in stuck:
                transitions.unplannable(self.status, ref, plan.unfixable.get(ref, stuck[self._thing(ref)]))
        self.forecast.about(live, edits)
        stopped = left_out or self._meets_gate() or self._meets_brake(drifts)
        return None if stopped else (live, plan)

    def _object(self, objections: dict[str, Objection]) -> None:
        for ref in objections:
            transitions.objected(self.status, ref, self.now)
        self._learn(objections=self.situation.objections | objections)

    def _exempt(self) -> set[str]:
        """Pinned items, and undrift's own leftovers, are repaired whatever they protect and whatever the brake says."""
        leftovers = (ref for ref, revert in self.reverts.items() if revert.reason is Reason.LEFTOVER)
        return {*self.guard.baseline.pins, *leftovers}

    def _meets_gate(self) -> bool:
        if self.situation.request and self.situation.request.force:
            return False
        insisted = not self._automatic or self.guard.baseline.policy.mode is Mode.ENFORCE
        objections = judge(
            self.forecast.changes, self.reverts if insisted else self._exempt(), self.forecast, self._thing
        )
        if not objections and self._automatic:
            recent = [ref for ref in self.reverts if self.now < self.status.items[ref].since + timers.MENDING]
            waiting = {self._thing(ref): why for ref, why in self.forecast.half_done_fixes(recent).items()}
            objections = {
                ref: Objection(unjudged=why) for ref in self.reverts if (why := waiting.get(self._thing(ref)))
            }
        self._object(objections)
        return bool(objections)

    def _meets_brake(self, drifts: list[Drift]) -> bool:
        """Each brake counts a pass once, and only one that really writes of its own accord."""
        if not self._automatic or self.runtime.settings.read_only:
            return False
        counted = self.reverts.keys() - self._exempt()
        for name in {drift.brake for drift in drifts if drift.ref in counted} - self.brakes.keys():
            refs = {drift.ref for drift in drifts if drift.ref in counted and drift.brake == name}
            if all(self.status.items[ref].retry.braked for ref in refs):
                self.brakes[name] = next((one for one in self.runtime.brake.notices() if one.section == name), None)
            else:
                self.brakes[name] = self.runtime.brake.admit(self.guard.resource, name, self.now)
        refs = {drift.ref for drift in drifts if drift.ref in counted and self.brakes[drift.brake]}
        stopped = refs - self.forecast.urgent(refs) if refs else set()
        self._learn(braked=self.situation.braked | stopped)
        return bool(stopped)

    def _inquire(self, live: Live, drifts: list[Drift], decisions: dict[str, Decision]) -> bool:
        """Answers one kind of question that has not been put in this pass. False if there is none."""
        questions = {ref: decision.ask for ref, decision in decisions.items() if isinstance(decision, Report | Wait)}
        question = next((q for q in Question if q in questions.values() and q not in self.asked), None)
        if question is None:
            return False
        self.asked.add(question)
        asking = [drift for drift in drifts if questions.get(drift.ref) is question]
        if question is Question.HISTORY:
            ask_history(self.runtime, self.guard, asking, self.now)
            self.asked.discard(Question.CUT)  # Who made a cut decides whether it is restored.
            self._learn(restores={}, busy=follow_updates(self.runtime.aws, self.guard, self.now) or self.situation.busy)
        elif question is Question.REVIEW:
            review(self.forecast, live, asking, self.now)
        else:
            self._ask_about_cut(asking)
        return True

    def _ask_about_cut(self, drifts: list[Drift]) -> None:
        from undrift.controller.restore import answer_cut, most_telling  # Most repairs need not wait for this import.

        try:
            with self.forecast.reading():
                answers = [answer_cut(each.around, self.guard, drifts, self.now) for each in self.forecast.everywhere()]
            self._learn(restores={d.ref: most_telling(answer[d.ref] for answer in answers) for d in drifts})
        except Unjudged as why:
            self._object({drift.ref: Objection(unjudged=str(why)) for drift in drifts})

    def _record(self, drifts: list[Drift], decisions: dict[str, Decision], live: Live, plan: Plan) -> Plan:
        guard, status = self.guard, self.status
        rehearsal = self.runtime.settings.read_only and self._automatic
        if rehearsal:
            decisions |= dict.fromkeys(self.reverts, Report(Reason.READ_ONLY))
        if self.situation.request:
            decisions = requests.refuse(self.situation.request, status, decisions, self.now)
        incidents.record(guard, drifts, decisions, self.now)
        incidents.describe(status, self.reverts, plan, live.notes)
        if follows := {drift.ref: drift.found for drift in drifts if isinstance(decisions[drift.ref], Follow)}:
            guard.baseline = guard.baseline.taking(follows, live.notes)
            gained = [drift.ref for drift in drifts if drift.exclusive and follows.get(drift.ref) is not None]
            self.handed_over = taken_from(self.runtime, guard, gained)
            for ref in follows:
                transitions.settled(status, ref)
            transitions.rebased(status, self.now)
        if rehearsal:
            return Plan()
        now = self.runtime.clock.now()
        for ref, revert in self.reverts.items():
            transitions.journalled(status, ref, revert, now)
        for ref, value in plan.copies.items():
            transitions.copied(status, ref, value, now)
        return plan

    def _apply(self, plan: Plan) -> None:
        ours = self.status.incidents.values()
        repairs, failures = sum(i.repairs for i in ours), sum(i.failures for i in ours)
        apply(self.runtime.aws, self.guard, plan, self.deadline - WRITE_MARGIN)
        self.repairs = sum(i.repairs for i in ours) - repairs
        self.failures = sum(i.failures for i in ours) - failures
        incidents.close(self.guard, self.runtime.clock.now())

    def _announce(self) -> None:
        """A failure here must not lose the record of what was just written. `next_due` has it tried again."""
        try:
            file_news(self.runtime, self.guard)
            for notice in filter(None, self.brakes.values()):
                announce_brake(self.runtime, notice)
            announce_news(self.runtime, self.status, self.runtime.clock.now())
        except Exception:
            log.exception("Could not announce", extra={"resource": self.guard.resource})
            self.failures += 1

    def _wake(self) -> bool:
        """Queues one recheck, for the earliest timer, unless one is queued for before then."""
        status, now = self.status, self.runtime.clock.now()
        # A write that failed for good is announced by the next pass; one that hit a quota is planned again.
        failed = (item.retry for item in map(status.item, self.reverts) if item.write)
        if not status.updates and any(retry.error or (retry.full and retry.at <= now) for retry in failed):
            return True
        if (due := next_due(self.guard)) is None:
            status.wake_at = 0
        elif not now < status.wake_at <= due:
            status.wake_at = min(max(due, now + 1), now + MAX_DELAY)
            try:
                self.runtime.queue.send([Recheck(self.guard.resource)], status.wake_at - now)
            except Exception:  # Or the next pass would file the repair as unfinished, and `undo` would refuse it.
                status.wake_at = 0
                self.runtime.store.keep(self.guard)
                raise
        return False
