"""Comparing guarded resources with their baselines, in bulk and without writing anything."""

from collections.abc import Callable, Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from undrift.aws.clients import Aws, batches
from undrift.impact.changes import on_the_network
from undrift.kinds.base import Kind, WriteReach
from undrift.kinds.registry import by_kind, kind_of
from undrift.model.incident import Caller, Change
from undrift.model.resource import Baseline, Drift, Live, edited, section_of
from undrift.model.status import Guard
from undrift.policy.deletions import is_gone
from undrift.policy.detect import without_controllers
from undrift.policy.diff import diff, with_trusted
from undrift.policy.newcomers import UNKNOWN

UNREAD = "undrift is not allowed to read it just now"

Progress = Callable[[int], None]  # Told how many more resources are done.


def no_progress(count: int) -> None:
    pass


class Comparison(NamedTuple):
    guard: Guard
    live: Live | None  # None if the resource is gone.
    drift: list[Drift]

    @property
    def denied(self) -> list[str]:
        """The sections that are guarded, or would be, and may not be read."""
        baseline = self.guard.baseline
        return sorted(self.live.denied & {*baseline.sections, *baseline.unread}) if self.live else []


def drift_of(guard: Guard, live: Live, sections: Collection[str]) -> list[Drift]:
    """As `differences`, from what is wanted now."""
    live = _as_last_known(guard, live) if live.denied else live
    found = differences(with_trusted(guard, live.items, sections), live, sections)
    return [replace(drift, obstacle=UNREAD) if section_of(drift.ref) in live.denied else drift for drift in found]


def _as_last_known(guard: Guard, live: Live) -> Live:
    """A section that may not be read shows no new drift, and its old drift does not end."""
    drifted = {ref: item.found for ref, item in guard.status.items.items() if item.drifting}
    known = {ref: v for ref, v in edited(guard.baseline.items, drifted).items() if section_of(ref) in live.denied}
    return replace(live, items={ref: v for ref, v in live.items.items() if section_of(ref) not in live.denied} | known)


def differences(baseline: Baseline, live: Live, sections: Collection[str]) -> list[Drift]:
    """Including what controllers have added."""
    if baseline.items == live.items and not baseline.unknown:
        return []
    kind = kind_of(baseline.resource)
    inactive = kind.inactive(baseline.items, live.items)
    found = diff(baseline, live.items, sections, [section.name for section in kind.sections if section.listed_only])
    found = [drift for drift in found if drift.ref not in inactive and drift.ref not in baseline.unknown]
    unknown = (ref for ref in baseline.unknown if section_of(ref) in sections and not baseline.policy.ignores(ref))
    found += [Drift(ref, None, live.items.get(ref), obstacle=UNKNOWN) for ref in unknown]
    return [_described(kind, baseline.resource, drift) for drift in found]


def _described(kind: Kind, resource: str, drift: Drift) -> Drift:
    section, obstacle = kind.section(drift.ref), drift.obstacle or kind.obstacle(drift.ref, drift.found, drift.want)
    return replace(
        drift,
        obstacle=obstacle,
        metadata=section.metadata,
        exclusive=section.exclusive,
        trusts_anyone=bool(section.trust) or section.selecting(drift.ref),
        selecting=section.selecting(drift.ref),
        fix_only=section.reach is WriteReach.FIX,
        on_paths=bool(on_the_network(resource, [Change(drift.ref, drift.want, drift.found)])),
    )


def trusts(baseline: Baseline, caller: Caller, ref: str = "") -> bool:
    """A console session is never trusted, whatever its role."""
    section = kind_of(baseline.resource).section(ref) if ref else None
    built_in = () if section is None else ("*",) if section.selecting(ref) else section.trust
    return not caller.console and any(_is(caller.arn, pattern) for pattern in (*baseline.policy.trust, *built_in))


def _is(arn: str, pattern: str) -> bool:
    # IAM names are unique in an account whatever their path or letter case, and people leave the path out.
    head, _, path = arn.lower().partition("/")
    return any(fnmatchcase(name, pattern.lower()) for name in (arn.lower(), f"{head}/{path.rpartition('/')[2]}"))


def compare(
    aws: Aws, guards: Iterable[Guard], progress: Progress = no_progress, sweeping: bool = False
) -> Iterator[Comparison]:
    by_id = {guard.resource: guard for guard in guards}

    def guarded_sections(kind: Kind, batch: list[str]) -> set[str]:
        baselines = (by_id[resource].baseline for resource in batch)
        return {section for baseline in baselines for section in (*baseline.sections, *baseline.unread)}

    for batch, lives in _read(aws, by_id, guarded_sections):
        for guard in map(by_id.__getitem__, batch):
            live = lives.get(guard.resource)
            if live is None or is_gone(guard, live):
                yield Comparison(guard, None, [])
                continue
            found = without_controllers(drift_of(guard, live, guard.baseline.sections), live, guard.status)
            # A newcomer is still being set up. Only what is kept out of its baseline is drift to an operator.
            shown = [d for d in found if sweeping or not guard.baseline.arrival or guard.status.item(d.ref).incident]
            yield Comparison(guard, live, shown)
        progress(len(batch))


def read_whole(aws: Aws, resources: Iterable[str], progress: Progress = no_progress) -> dict[str, Live]:
    """Every section of those that exist, with AWS's ids for their items."""
    lives: dict[str, Live] = {}
    for batch, found in _read(aws, resources, lambda kind, _: kind.section_names, ids=True):
        lives |= found
        progress(len(batch))
    return lives


def existing(aws: Aws, resources: Iterable[str], progress: Progress = no_progress) -> set[str]:
    present: set[str] = set()
    for batch, found in _read(aws, resources, lambda kind, _: ()):
        present |= found.keys()
        progress(len(batch))
    return present


def _read(
    aws: Aws, resources: Iterable[str], sections: Callable[[Kind, list[str]], Collection[str]], ids: bool = False
) -> Iterator[tuple[list[str], dict[str, Live]]]:
    """One batch of every kind at a time. AWS limits each operation's rate, which one caller in a row can use up."""

    def read(batch: list[str]) -> tuple[list[str], dict[str, Live]]:
        kind = kind_of(batch[0])
        return batch, kind.read(aws, batch, sections(kind, batch), ids)

    for turn in zip_longest(*(batches(same, kind.batch) for kind, same in by_kind(resources).items())):
        yield from aws.side_by_side(read, list(filter(None, turn)))
