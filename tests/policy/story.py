"""One item of one resource, taken through the pure policy with no AWS, table or clock."""

from itertools import count

from undrift.model.decision import Report, Revert, Wait
from undrift.model.event import UNSHOWN, Effect, Event
from undrift.model.incident import Caller
from undrift.model.resource import Baseline, Live, Mode, Policy, edited
from undrift.model.status import Guard, Pause, Review
from undrift.policy import events, incidents, transitions
from undrift.policy.decide import Situation, decide
from undrift.policy.detect import detect
from undrift.policy.diff import diff

REF, WANTED, START = "rules/a", "wanted", 1_000_000
CALLERS = {
    "console": Caller("role/admin", console=True),
    "trusted": Caller("role/deploy"),
    "other": Caller("role/ci"),
    "undrift": Caller("role/undrift"),
}


class Story:
    """Each step returns the story, so that a table's case is one expression."""

    def __init__(self, mode="console", trust=True, pinned=False, **situation):
        policy = Policy(Mode(mode), ("role/deploy",) if trust else ())
        self.guard = Guard(Baseline("thing", ("rules",), {REF: WANTED}, policy, pins=(REF,) if pinned else ()))
        self.now, self.serial, self.situation = START, count(), situation
        self.read(WANTED).wait(100)

    @property
    def status(self):
        return self.guard.status.items[REF]

    def wait(self, seconds):
        self.now += seconds
        return self

    def hear(self, caller, value, ago=0):
        """An event. With `...` for the value, its record does not show which items it wrote."""
        effect = Effect("thing", vague=True) if value is ... else Effect("thing", {REF: value})
        name, own = str(next(self.serial)), caller == "undrift"
        event = Event(name, "Write", self.now - ago, CALLERS[caller], ("rules",), effect, own=own)
        events.hear(self.guard.status, [event], self.now)
        return self

    def masked(self, caller):
        return self.hear(caller, UNSHOWN)

    def edit(self, caller, value):
        return self.hear(caller, value).read(value)

    def pause(self, seconds):
        self.guard.pause = Pause("pause", self.now + seconds, "outage", "operator")
        return self

    def read(self, value):
        baseline = self.guard.baseline
        self.value, live = value, Live("thing", edited({}, {REF: value}))

        def trusts(caller, ref):
            return caller.arn in baseline.policy.trust

        drift = detect(self.guard, live, ["rules"], diff(baseline, live.items, ["rules"]), trusts, self.now)
        decisions = decide(self.guard, drift, Situation(**self.situation), self.now)
        incidents.record(self.guard, drift, decisions, self.now)
        self.decision = decisions.get(REF)
        return self

    def later(self, seconds):
        return self.wait(seconds).read(self.value)

    def history_has_nothing(self):
        transitions.looked_up(self.guard.status, REF, True, self.now)
        return self.later(0)

    def reviewed(self, objection=""):
        transitions.reviewed(self.guard.status, REF, Review(self.now, objection))
        return self.later(0)

    def repaired(self):
        transitions.journalled(self.guard.status, REF, self.decision, self.now)
        transitions.written(self.guard.status, REF, self.guard.baseline, self.now)
        incidents.close(self.guard, self.now)
        return self.wait(5)

    def fought(self):
        for _ in range(3):
            self.edit("console", "x").repaired()
        return self.edit("console", "x")

    @property
    def blamed(self):
        """Who the item's drift is attributed to, and how well their record shows it."""
        found = self.status.attribution
        if found is None:
            return "nobody"
        name = next(name for name, caller in CALLERS.items() if caller == found.caller)
        return name if found.exact else f"{name}, {'value' if found.shown else 'item'} not shown"

    @property
    def decided(self):
        match self.decision:
            case Revert(to=to):
                return f"revert to {to}"
            case Report(reason=reason):
                return f"report {reason}"
            case Wait(ask=None, until=until):
                return f"wait {until - self.now:g}"
            case Wait(ask=ask):
                return f"ask {ask.name.lower()}"
        return "follow" if self.decision else "in sync"
