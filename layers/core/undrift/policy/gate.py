"""The one check between a plan and the journal: which writes would leave the cluster worse off.

Its first row is outages, which nothing excuses. Its second is protections and headroom that the drift added.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

from undrift.model import timers
from undrift.model.decision import Objection
from undrift.model.event import UNSHOWN
from undrift.model.finding import Finding, FindingKind
from undrift.model.incident import Change, Reason
from undrift.model.status import Guard, ResourceStatus
from undrift.policy import transitions


class Unjudged(Exception):
    """What a write would do cannot be told just now. The message says why."""


class Foresight(Protocol):
    """What writing some of one resource's items would do. Each method may raise Unjudged."""

    def outages(self, refs: Collection[str]) -> Sequence[Finding]: ...

    def lost_protections(self, refs: Collection[str], given: Collection[str]) -> Sequence[Finding]:
        """By writing `refs`, once `given` have been written."""

    def needed(self, refs: Sequence[str]) -> set[str]:
        """The fewest that reopen what they all would. The earlier an item comes, the sooner it is done without."""

    def may_be_needed(self, refs: Collection[str]) -> bool:
        """Whether a required path is blocked, and they are of a sort that could reopen one."""


def judge(
    changes: Mapping[str, Change], exempt: Collection[str], foresight: Foresight, thing: Callable[[str], str]
) -> dict[str, Objection]:
    """The items that may not be written. `exempt` ones may take a protection away.

    The whole plan is tried first. If it fails, items are admitted cumulatively, additions first and then by key,
    so that of two items which each make the other needless, one stays. Items that belong to one `thing`, as a rule's
    old and new form do, go or stay together: half of that revert would leave a state that nobody chose.
    """
    things: dict[str, list[str]] = defaultdict(list)
    for ref in sorted(changes, key=lambda ref: (changes[ref].before is not None, ref)):
        things[thing(ref)].append(ref)
    admitted: list[str] = []
    objections: dict[str, Objection] = {}

    def admit(some: list[list[str]]) -> None:
        refs = [ref for together in some for ref in together]
        objection = _objection([*admitted, *refs], exempt, foresight)
        if objection is None:
            admitted.extend(refs)
        elif len(some) == 1:
            objections.update(dict.fromkeys(refs, objection))
        else:  # By halves, so that a few harmful items among many take few trials.
            admit(some[: len(some) // 2])
            admit(some[len(some) // 2 :])

    admit(list(things.values()))
    return objections


def _objection(refs: list[str], exempt: Collection[str], foresight: Foresight) -> Objection | None:
    try:
        if outages := foresight.outages(refs):
            return Objection(tuple(outages), may_pass=all(found.kind is FindingKind.CUT for found in outages))
        excused = {ref for ref in refs if ref in exempt}
        if lost := foresight.lost_protections(set(refs) - excused, excused):
            suspects = {item.ref for found in lost for item in found.items}
            excused |= foresight.needed(sorted(refs, key=lambda ref: ref not in suspects))
            if lost := foresight.lost_protections(set(refs) - excused, excused):
                # A stale read of what else blocks a path can make this write look needless.
                return Objection(tuple(lost), may_pass=foresight.may_be_needed(refs))
    except Unjudged as why:
        return Objection(unjudged=str(why))
    return None


def reconsider(status: ResourceStatus, thing: Callable[[str], str]) -> None:
    """Ends the gate's hold on part of a thing when another part has a new edit, so that both are judged together."""
    held = [ref for ref, item in status.items.items() if item.hold and item.hold.reason is Reason.WOULD_HARM]
    edited = {
        thing(ref)
        for ref, item in status.items.items()
        if held and item.drifting and not item.hold and item.attribution and item.attribution != item.reported
    }
    for ref in held:
        if thing(ref) in edited:
            transitions.reconsidered(status, ref)


def journalled(guard: Guard, now: float) -> list[Change]:
    return [Change(ref, None, item.write.value) for ref, item in guard.status.items.items() if item.write]


def unexplained(guard: Guard, now: float) -> list[Change]:
    """Drift whose caller CloudTrail's history may yet name."""
    items = guard.status.items.items()
    waiting = ((ref, i) for ref, i in items if i.drifting and not i.attribution and now < i.since + timers.HISTORY)
    return [Change(ref, guard.wanted(ref), item.found) for ref, item in waiting]


def lately(guard: Guard, now: float) -> list[Change]:
    """What a read of the resource may not show yet: running updates, and the latest calls, reads and repairs."""
    status = guard.status
    calls = [event for event in status.events if not event.done_at or now < event.settles_at] + guard.inbox
    values = [
        (event.at, ref, value)
        for event in calls
        for ref, value in (event.resolved | event.effect.wrote).items()
        if value != UNSHOWN and ref not in event.spent
    ]
    for ref, item in status.items.items():
        if (at := max(item.since, item.repairs.finished_at)) > now - timers.SETTLE:
            # Just after a repair, drift that no new call explains is a stale read's.
            repaired = item.repairs.finished_at > now - timers.SETTLE and not (item.attribution or item.hold)
            # Drift that has vanished with no repair counts too: the read that lacked it may have been the stale one.
            stands = not repaired and (item.drifting or not (item.progress or item.copy))
            # A call is dated to the whole second, so one of the same second may have come after this.
            values.append((int(at) - 0.5, ref, item.found if stands else guard.wanted(ref)))
    latest = {ref: value for _, ref, value in sorted(values, key=lambda value: value[0])}
    return [Change(ref, None, value) for ref, value in latest.items()]
