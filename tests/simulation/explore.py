"""Plays the stories of a range of seeds."""

import gc
from collections import Counter
from contextlib import contextmanager

from tests.simulation.story import Story

ORACLES = {
    "outage": "a write cut a required path, removed a node or evicted pods",
    "protection": "an automatic write took away a protection or headroom",
    "overreach": "undrift took back more of an untrusted deploy than a path needed",
    "intrusion": "a console edit entered a baseline with no `accept`",
    "subnet": "a subnet of the cluster was not in exactly one ACL's baseline",
    "creation": "a trusted caller's creation was not guarded in time",
    "deletion": "a trusted deletion was not let go in time, or another was not alerted",
    "pause": "something was written during a pause, or a pause was refused",
    "refusal": "a command that exited with 2 had written",
    "liveness": "an edit that could be reverted harmlessly was not",
    "restore": "a path that an untrusted caller's removal had cut stayed cut",
    "alert": "lasting drift has no open alert",
    "rest": "undrift's timers never ran out",
    "iam": "the function made a call that its role does not allow",
    "crash": "the function or the CLI met an exception of its own",
}


class Violation(AssertionError):
    """Its message starts with the name of the oracle."""

    def __init__(self, seed, finding, transcript):
        replay = f"python -m tests.simulation --replay {seed}"
        super().__init__(f"{finding}\n\n{transcript}\n\nTo play it again: {replay}")


@contextmanager
def _collecting_seldom():
    """Looking for cycles among moto's objects at the usual rate takes a tenth of a story's time."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000, 20, 50)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def records(count, seed, lives=True, layout=None):
    with _collecting_seldom():
        for own in range(seed, seed + count):
            yield own, Story.of(own, lives, layout).play()


def explore(count, seed, oracles=ORACLES):
    """Plays `count` stories from that seed on, and returns their tally. Raises at the first that fails an oracle."""
    counts = Counter()
    for own, record in records(count, seed):
        for finding in record.findings:
            if finding.oracle in oracles:
                raise Violation(own, finding, record.transcript())
        counts += record.counts
    return counts


def survey(count, seed, lives=True, layout=None):
    """The same stories, to the end: their tally, and each oracle's first finding in each story, with its seed."""
    counts, found = Counter(), []
    for own, record in records(count, seed, lives, layout):
        counts += record.counts
        found += {finding.oracle: (own, finding) for finding in reversed(record.findings)}.values()
    return counts, found


def replay(seed, every_call, lives, layout=None):
    """Prints one story, and says whether it failed."""
    record = Story.of(seed, lives, layout).play()
    print(record.transcript(details=every_call), flush=True)
    return bool(record.findings)
