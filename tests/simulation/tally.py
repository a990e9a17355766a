"""What must really have happened in a run, or else its passing would prove little."""

from tests.simulation.layouts import LAYOUTS
from tests.simulation.record import CONSOLE, FIX, FUNCTION, TRUSTED, UNDO, UNTRUSTED
from tests.simulation.story import EPISODES, MODES
from undrift_sandbox.estate import AUTOSCALER, KARPENTER, LOAD_BALANCER_CONTROLLER

ROWS = ["held by the outage row", "held by the protection row"]
COMMON = [
    *(f"mode {mode}" for mode in MODES),
    *(f"write by {actor}" for actor in (CONSOLE, TRUSTED, UNTRUSTED, FUNCTION, AUTOSCALER)),
    *(f"event {fate}" for fate in ("prompt", "late", "repeated", "lost")),
    *("two workers at once", "stale read", "episode work_around_twice"),
    *ROWS,
]
RARE = [
    *(f"layout {name}" for name in LAYOUTS),
    *(f"episode {episode.__name__}" for episode in EPISODES),
    *(f"write by {actor}" for actor in (FIX, UNDO, KARPENTER, LOAD_BALANCER_CONTROLLER)),
    *("fix exits with 0", "fix exits with 2", "undo exits with 0", "undo exits with 2"),
    *(f"{command} exits with 0" for command in ("accept", "pause", "resume")),
    *(f"held: {reason}" for reason in ("would-harm", "pause", "undo", "fight", "stale-baseline")),
    "protection given up to reopen a path",
]
ENOUGH_FOR_RARE = 1000


def missed(counts, expected):
    return [name for name in expected if not counts[name]]
