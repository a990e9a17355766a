"""The state machine: hypothesis chooses who does what and when, and what goes wrong."""

import gc
import sys
import traceback
from collections import Counter
from itertools import permutations, product
from unittest.mock import patch

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.internal.conjecture import providers
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from hypothesis.strategies import booleans, none, sampled_from

from tests.schedules.ec2 import ACL, GROUP, INSIDE
from tests.schedules.facts import CONSOLE, OTHER, TRUSTED
from tests.schedules.promises import WRITES
from tests.schedules.schedule import ALL, DNS, HTTPS, PINS, PROMPT, RDP, SSH, Schedule
from tests.schedules.tally import CALLS
from tests.schedules.workers import MISHAPS, STALLS, Mishap

# Few items and values, so that callers meet. undrift puts its copy of entry 100 at 99.
ENTRIES = ["ingress/100", "ingress/200", "ingress/99", "ingress/300"]
ACTIONS = [f"allow {HTTPS}", f"allow {DNS}", f"deny {HTTPS}", f"allow {ALL}", f"deny all {INSIDE}", None]
ACTIONS += [f"deny {RDP}", f"deny {ALL}"]
RULES = [f"ingress/{reach}" for reach in (HTTPS, DNS, SSH, RDP, f"all {INSIDE}")]
TAGS = dict.fromkeys(("tags/team", "tags/extra"), ("a", "b", "c", None))
VALUES = {
    ACL: dict.fromkeys(ENTRIES, ACTIONS) | TAGS | {PINS[ACL]: (None, f"allow {ALL}", f"allow {HTTPS}")},
    GROUP: dict.fromkeys([*RULES, PINS[GROUP]], (None, "", "api", None)) | TAGS,
}
ITEMS = [(resource, ref) for resource, values in VALUES.items() for ref in values]
MOVES = {ACL: list(permutations(ENTRIES, 2)), GROUP: list(permutations(RULES, 2))}

callers = sampled_from([CONSOLE, CONSOLE, CONSOLE, TRUSTED, TRUSTED, OTHER])
# When an event arrives: promptly, never, late enough to be overtaken, or more than once.
REPEATS = [(0.5, 0.5), (0.5, 0.53), (0.5, 0.57), (0.5, 45), (4, 1000)]
fates = sampled_from([PROMPT] * 6 + [(0,), (), (), (), (4,), (25,), (55,), (200,), (1200,), *REPEATS])
# Hundredths of a second fall between the calls of one pass.
gaps = sampled_from([2, 2, 0, 0.02, 0.52, 0.55, 0.58, 5, 12, 12, 35, 35, 70, 70, 130, 400, 1000])
# How old successive reads are.
lags = sampled_from([(0,), (0,), (0,), (2,), (30,), (0, 30), (30, 0, 0), (0, 0, 10), (10, 29, 0, 1)])
choices = sampled_from(range(24))
aims = [("", skip) for skip in range(14)]
aims += product(["Describe", "Update", "Put", "Send", "Create", "Replace", "Delete", "List"], range(3))
aims += [(call, 0) for call in CALLS]
mishaps = sampled_from([Mishap(kind, skip, only) for kind in (*MISHAPS[:2], *MISHAPS) for only, skip in aims])


class Machine(RuleBasedStateMachine):
    def __init__(self, counts):
        super().__init__()
        self.counts, self.schedule = counts, None

    @initialize(
        mode=sampled_from(["console", "protect", "console", "protect", "enforce", "enforce", "alert"]),
        trust=sampled_from([[TRUSTED]] * 3 + [[]]),
        quota=sampled_from([20, 20, 20, 4]),
        history_delay=sampled_from([120, 0, 600, 880]),
        item=sampled_from(ITEMS),
        ages=lags,
        gap=sampled_from([40, 0, 280]),
    )
    def adopt(self, item, ages, gap, **options):
        self.resource, self.ref = item
        self.schedule = Schedule(**options)
        self.schedule.lag(ages)
        self.schedule.wait(gap)

    def _put(self, caller, choice, fate, terse=False):
        values = VALUES[self.resource][self.ref]
        self.schedule.put(caller, self.resource, self.ref, values[choice % len(values)], fate, terse)

    @rule(caller=callers, choice=choices, fate=fates, terse=booleans(), gap=gaps)
    def edit(self, caller, choice, fate, terse, gap):
        self._put(caller, choice, fate, terse)
        self.schedule.wait(gap)

    @rule(caller=callers, item=choices, choice=choices, fate=fates, gap=gaps)
    def edit_another_item(self, caller, item, choice, fate, gap):
        refs = list(VALUES[self.resource])
        self.ref = refs[item % len(refs)]
        self.edit(caller, choice, fate, False, gap)

    @rule(mishap=mishaps, choice=choices, gap=gaps)
    def edit_into_trouble(self, mishap, choice, gap):
        self.schedule.befall(mishap)
        self.edit(CONSOLE, choice, PROMPT, False, gap)

    @rule(caller=callers, choice=choices, gap=sampled_from([2, 20, 40, 100]))
    def insist(self, caller, choice, gap):
        for _ in range(4):
            self.edit(caller, choice, PROMPT, False, gap)

    @rule(caller=callers, choice=choices, fate=fates, then=fates, gap=gaps)
    def move(self, caller, choice, fate, then, gap):
        ref, self.ref = MOVES[self.resource][choice % len(MOVES[self.resource])]
        self.schedule.move(caller, self.resource, ref, self.ref, fate, then)
        self.schedule.wait(gap)

    @rule(caller=callers, fate=fates, gap=gaps)
    def modify_two_rules(self, caller, fate, gap):
        self.resource, self.ref = GROUP, RULES[2]
        self.schedule.modify(caller, {RULES[0]: RULES[2], RULES[1]: RULES[4]}, fate)
        self.schedule.wait(gap)

    @rule(choice=choices, delay=gaps, caller=callers, fate=fates, fix=booleans(), gap=gaps)
    def take_back_a_deploy(self, choice, delay, caller, fate, fix, gap):
        before = self.schedule.live(self.resource).get(self.ref)
        self.edit(TRUSTED, choice, PROMPT, False, delay)
        if fix:
            self.operate("fix", 2)
        self.schedule.put(caller, self.resource, self.ref, before, fate)
        self.schedule.wait(gap)

    @rule(choice=choices, stall=booleans(), delay=sampled_from([0, 0.52, 2]), thought=gaps, gap=gaps)
    def accept_in_a_race(self, choice, stall, delay, thought, gap):
        if stall:
            self.schedule.befall(Mishap("stall before", only=tuple(WRITES)))
        self.edit(CONSOLE, choice, PROMPT, False, delay)
        self.schedule.accept(self.resource, thought)
        self.schedule.wait(gap)

    @rule(mishap=mishaps, gap=gaps)
    def swap_into_trouble(self, mishap, gap):
        self.schedule.befall(mishap)
        self.move(CONSOLE, 0 if self.resource == ACL else 2, PROMPT, PROMPT, gap)

    @rule(choice=choices, stall=sampled_from(list(STALLS)), caller=callers, gap=gaps)
    def overtake(self, choice, stall, caller, gap):
        """A worker stalls at its write, while its event comes again and the item is edited once more."""
        self.schedule.befall(Mishap(stall, only=tuple(WRITES)))
        self.edit(CONSOLE, choice, (0.5, 1.5), False, 2)
        self.edit(caller, choice + 1, PROMPT, False, gap)

    @rule(choice=choices, seconds=sampled_from([20, 100, 200]), gap=gaps)
    def edit_while_eks_is_down(self, choice, seconds, gap):
        self.schedule.outage("ListClusters", seconds)
        self.move(CONSOLE, choice, PROMPT, PROMPT, gap)

    @rule(mishap=mishaps)
    def trouble(self, mishap):
        self.schedule.befall(mishap)

    @rule(ages=lags, echo=fates)
    def weather(self, ages, echo):
        self.schedule.lag(ages, echo)

    @rule(command=sampled_from(["pause", "pause", "resume", "accept", "fix", "fix", "undo", "undo"]), gap=gaps)
    def operate(self, command, gap):
        getattr(self.schedule, command)(self.resource, *[300] * (command == "pause"))
        self.schedule.wait(gap)

    @rule(choice=choices, mishap=none() | mishaps, delay=gaps, gap=gaps)
    def regret(self, choice, mishap, delay, gap):
        self.edit(CONSOLE, choice, PROMPT, False, 12 + delay)
        if mishap:
            self.schedule.befall(mishap)
        self.operate("undo", gap)

    @rule(choice=choices, caller=callers, fate=fates, item=sampled_from(ITEMS))
    def turn_away(self, choice, caller, fate, item):
        """Now and then, the resource is deleted first."""
        if choice >= 20:
            self.schedule.delete(caller, self.resource, fate)
        self.resource, self.ref = item

    def teardown(self):
        if self.schedule:
            self.schedule.close(sys.exception())
            self.counts += self.schedule.facts.counts


def explore(schedules, start, shrink=True):
    """Runs that many schedules, and returns how often each thing happened in them."""
    counts = Counter()
    phases = [Phase.generate, Phase.shrink] if shrink else [Phase.generate]
    options = settings(
        max_examples=schedules,
        stateful_step_count=10,
        phases=phases,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    # Hypothesis also draws numbers that it finds in the source, so any edit to the engine would change every seed.
    with patch.object(providers, "_get_local_constants", providers.Constants):
        providers.CONSTANTS_CACHE.cache.clear()
        run_state_machine_as_test(seed(start)(lambda: Machine(counts)), settings=options)
    return counts


def shard(size, seed, shrink):
    """As `explore`, in a process that does nothing else. A failure is printed and counted."""
    gc.freeze()  # The collector would keep walking through moto, which only shapes the events here.
    try:
        return explore(size, seed, shrink)
    except Exception:
        traceback.print_exc()
        print(f"To shrink it: python -m tests.schedules --seed {seed} --count {size} --shrink", flush=True)
        return Counter(violations=1)
