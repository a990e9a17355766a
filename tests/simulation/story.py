"""One story: a seed picks the account, the mode, the weather and the plot, and the oracles judge what comes of it."""

from collections import defaultdict
from functools import cache, partial
from math import inf
from random import Random

from tests.simulation import edits, episodes, layouts, lifecycles
from tests.simulation.associations import Associations
from tests.simulation.baseline import DELIVERY, Baseline
from tests.simulation.exports import Exporter
from tests.simulation.intrusions import Intrusions
from tests.simulation.liveness import Liveness, reported_by
from tests.simulation.oncall import OnCall
from tests.simulation.record import START, TRUSTED
from tests.simulation.safety import Safety, judge_pauses
from tests.simulation.stage import Stage
from tests.simulation.timeliness import Timeliness
from tests.simulation.weather import Weather
from tests.simulation.world import SWEEP, World
from undrift_sandbox.callers import ACCOUNT

MODES = {"protect": 5, "console": 2, "enforce": 2}
EPISODES = episodes.EPISODES | lifecycles.EPISODES
RACE_EVERY = 5  # Not left to chance, so that any short run shows whether two reverts can race.
WATCH = 30  # Between looks at what is overdue.
ADOPTED = 2 * SWEEP  # How long before the story.
LONGEST = 2 * 3600  # For the plot, and again for undrift to come to rest after it.
TRUST = f"arn:aws:iam::{ACCOUNT}:role/{TRUSTED.removeprefix('role-')}"


@cache
def adopted(layout, mode):
    """The table after `adopt`, which stories only copy, and the resources that it took. `protect` is the default."""
    results, words = [], ["--cluster", layout.estate.cluster, "--trust", TRUST]
    words += [] if mode == "protect" else ["--mode", mode]
    with World(layout, Weather(0, fair=True), 0, START - ADOPTED) as world:
        world.start("adopt", lambda: results.append(OnCall(world).run("adopt", *words)))
        world.clock.run(ADOPTED)
    assert not world.record.findings, world.record.findings
    assert not world.pending, "undrift was still busy long after the adoption"
    return world.cloud.table.partitions, {each["resource"] for each in results[0].data["resources"]}


class Story:
    """Each strand of the plot is a function of a stage, with the second at which it begins."""

    def __init__(self, seed, layout, mode, weather, plot):
        self.seed, self.layout, self.mode, self.weather, self.plot = seed, layouts.layout(layout), mode, weather, plot

    @classmethod
    def of(cls, seed, lives=True, layout=None):
        """A `layout` takes the place of the one that the seed picks, and leaves the plot as it is."""
        chance = Random(f"plot {seed}")
        (mode,) = chance.choices(list(MODES), list(MODES.values()))
        weights, number = episodes.EPISODES, chance.choice((1, 1, 2, 3))
        chosen = chance.choices(list(weights), list(weights.values()), k=number)
        if seed % RACE_EVERY == 0:
            chosen[0] = episodes.work_around_twice
        if seed % 2 and lives:
            weights = lifecycles.EPISODES
            chosen += chance.choices(list(weights), list(weights.values()), k=chance.choice((1, 2)))
        chosen = list(dict.fromkeys(chosen))
        picked = "crowded" if episodes.trip_the_brake in chosen else chance.choice(("plain", "plain", "tight"))
        layout = f"{layout}+{picked}" if layout and picked == "crowded" != layout else layout or picked
        # In a short span, edits land between undrift's reads and its writes. In a long one, they pile up.
        span = chance.choice((15, 120, 300))
        plot = [(chance.uniform(0, span / 2), episode) for episode in chosen]
        plot += [(chance.uniform(0, span), edits.edit) for _ in range(chance.randint(1, 6))]
        plot += [(chance.uniform(0, span), edits.run_a_controller) for _ in range(chance.choice((0, 1, 1, 2)))]
        plot += [(chance.uniform(5, span + 120), edits.operate) for _ in range(chance.choice((0, 0, 1, 1, 2)))]
        return cls(seed, layout, mode, Weather(seed), plot)

    def adoption(self):
        return adopted(self.layout, self.mode)

    def play(self):
        """Returns the record, with whatever the oracles found in it."""
        partitions, guarded = self.adoption()
        with World(self.layout, self.weather, self.seed, START, partitions) as world:
            record = world.record
            record.note(f"story {self.seed}: the {self.layout.name} layout, mode {self.mode}, {self.weather}")
            record.counts.update(["stories", f"mode {self.mode}", f"layout {self.layout.name}"])
            baseline, timeliness = Baseline(record, self.layout), Timeliness(record)
            intrusions, associations = Intrusions(record, self.weather), Associations(record)
            exporter = _watch_baselines(world, intrusions, associations)
            world.judge = Safety(record, baseline, self.mode).judge
            for number, (at, strand) in enumerate(self.plot):
                stage = Stage(world, Random(f"strand {self.seed} {number}"), guarded)
                world.start("a strand", partial(_begin, strand, stage, at))
            _play_out(world)
            _come_to_rest(world, guarded, lambda: [*timeliness.deadlines(), *associations.overdue().values()])
            exporter.take()
            check, history = (_ask(world, command) for command in ("check", "history"))
            judge_pauses(record)
            intrusions.judge_reversals()
            associations.judge_strays()
            timeliness.judge(history or ())
            Liveness(record, baseline, self.mode, self.weather.update_seconds).judge(reported_by(check))
            _tally_holds(record, [*(announced.incident for announced in record.announcements), *(history or ())])
        return record


def _watch_baselines(world, intrusions, associations):
    exporter = Exporter(world)
    exporter.judge = lambda export: (intrusions.judge(export), associations.judge(export))
    exporter.take()
    world.stored = exporter.written

    def tick():
        associations.judge_waits()
        world.clock.later(WATCH, tick)

    tick()
    return exporter


def _begin(strand, stage, at):
    stage.wait(at, at)
    if strand in EPISODES:
        stage.world.record.note(f"episode: {strand.__name__}")
        stage.world.record.count(f"episode {strand.__name__}")
    strand(stage)


def _run_until(world, done, failure):
    deadline = world.clock.now() + LONGEST
    while not done():
        if world.clock.now() > deadline:
            return world.record.find("rest", failure)
        world.clock.run(5)
    return None


def _play_out(world):
    _run_until(world, lambda: not world.strands, "an operator's command never ended")


def _ask(world, command):
    results = []
    world.start(command, lambda: results.append(OnCall(world).run(command)))
    _play_out(world)
    return results[0].data if results else None  # A command that fails, or never ends, is a finding already.


def _paused_until(world, guarded):
    return max((end for resource in guarded for _, end in world.record.possible_pauses(resource)), default=0)


def _come_to_rest(world, guarded, deadlines):
    """Until nothing is on its way, and a sweep that began well after the last change has led to nothing."""
    if _paused_until(world, guarded) > world.clock.now() + SWEEP:  # What changed in a pause is listed when it ends.
        world.start("resume", OnCall(world).resume)
        _play_out(world)
    paused_until = _paused_until(world, guarded)

    def at_rest():
        swept = world.swept_at > max(world.stirred_at, paused_until) + DELIVERY
        idle = swept and not world.pending and not world.workers
        return idle and not any(world.clock.now() < due + WATCH < inf for due in deadlines())

    _run_until(world, at_rest, "undrift was still busy two hours after the story")


def _tally_holds(record, incidents):
    """By incident, which may be announced several times and held by both rows."""
    rows, reasons = defaultdict(set), defaultdict(set)
    for incident in incidents:
        rows[incident["id"]] |= {harm["row"] for harm in incident.get("harms") or ()}
        if incident["state"] == "held":
            reasons[incident["id"]].add(incident["reason"])
    record.counts.update(f"held by the {row} row" for own in rows.values() for row in own)
    record.counts.update(f"held: {reason}" for own in reasons.values() for reason in own)
