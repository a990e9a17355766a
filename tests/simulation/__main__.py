"""`python -m tests.simulation`: many stories, shared among the cores, or one story told in full."""

import argparse
import os
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from multiprocessing import get_context

import tests.conftest  # noqa: F401 - It makes an environment that cannot reach AWS.
from tests.simulation import layouts, tally
from tests.simulation.explore import ORACLES, replay, survey

SHARD = 50


def run(pool, count, seed, lives, layout):
    seeds = range(seed, seed + count, SHARD)
    sizes = [min(SHARD, seed + count - first) for first in seeds]
    counts, failed, started = Counter(), Counter(), time.monotonic()
    for more, found in pool.map(survey, sizes, seeds, repeat(lives), repeat(layout)):
        counts += more
        failed.update(finding.oracle for _, finding in found)
        for own, finding in found:
            print(f"story {own}: {finding}")
        print(f"{counts['stories']:,} stories so far", flush=True)

    for name in sorted(counts.keys() - tally.ROWS):
        print(f"{counts[name]:9,}  {name}")
    print("\nIncidents:")
    for name in tally.ROWS:
        print(f"{counts[name]:9,}  {name}")
    print("\nStories in which:")
    for name, meaning in ORACLES.items():
        print(f"{failed[name]:9,}  {meaning} ({name})")
    excused = sum(number for name, number in counts.items() if " excused by " in name)
    print(f"\n{count:,} stories in {time.monotonic() - started:.0f} s: {failed.total()} violations, {excused} excused")
    if failed:
        print("`--replay SEED` tells one story.")
        return True
    expected = lives and not layout and count >= tally.ENOUGH_FOR_RARE
    if expected and (missed := tally.missed(counts, tally.COMMON + tally.RARE)):
        return f"These never happened: {', '.join(missed)}"
    return False


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seed", type=int, default=0, help="of the first story; each next one adds 1")
    parser.add_argument("--replay", type=int, metavar="SEED", help="tell this story: every write, command and alert")
    parser.add_argument("--calls", action="store_true", help="with --replay, show every other call too")
    parser.add_argument(
        "--no-lives", dest="lives", action="store_false", help="leave out creating, replacing and deleting"
    )
    parser.add_argument("--layout", choices=layouts.NAMES, help="play every story on this one")
    options = parser.parse_args()

    os.environ["PYTHONHASHSEED"] = "0"  # For the pool. The order of a set can decide the order of the engine's calls.
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        if options.replay is None:
            failure = run(pool, options.count, options.seed, options.lives, options.layout)
        else:
            failure = pool.submit(replay, options.replay, options.calls, options.lives, options.layout).result()
    raise SystemExit(failure or 0)


if __name__ == "__main__":
    main()
