"""Every change to an item's status. Nothing else assigns one; docs/architecture.md draws the phases."""

from typing import Any

from msgspec.structs import replace

from undrift.model import timers
from undrift.model.decision import Decision, Report, Request, Revert, Wait
from undrift.model.incident import HOLDS, Caller, Reason, State
from undrift.model.plan import Failure
from undrift.model.resource import DENIED, Baseline, section_of
from undrift.model.status import (
    Attribution,
    Hold,
    ItemStatus,
    Lookup,
    Phase,
    RequestStatus,
    ResourceStatus,
    Retry,
    Review,
    Write,
)

MAX_CONFLICTS = 8
NOBODY = Caller("")


def _set(status: ResourceStatus, ref: str, **fields: Any) -> ItemStatus:
    item = status.items[ref] = replace(status.item(ref), **fields)
    return item


def _reopen(status: ResourceStatus, ref: str, **fields: Any) -> None:
    """Earlier failures no longer count. A journalled write and a hold still do."""
    item = _set(status, ref, **{"retry": Retry(), **fields})
    _set(status, ref, phase=Phase.WRITING if item.write else Phase.HELD if item.hold else Phase.DRIFTED)


# What a read shows.


def drifted(status: ResourceStatus, ref: str, found: str | None, revised: bool, now: float) -> None:
    """A read differs from the baseline, which may have been `revised` since the last pass."""
    item = status.item(ref)
    if not item.drifting:
        _set(status, ref, clean_at=status.read_at.get(section_of(ref), 0))
    if not item.drifting or item.found != found:
        # The gate judged one value. The other holds are about the item, whatever it is changed to.
        hold = None if item.hold and item.hold.reason is Reason.WOULD_HARM else item.hold
        _reopen(status, ref, found=found, since=now, lookup=Lookup(), review=Review(), hold=hold)
    elif revised:
        # A follow must not undo the revision on the strength of a read from before it, so its minute starts again.
        _reopen(status, ref, since=now if item.trusted else item.since)
    recent = tuple(at for at in item.repairs.recent if at > now - timers.FIGHT_WINDOW)
    # A fight starts with enough repairs in the window, and lasts until none is left in it.
    fighting = len(recent) >= timers.FIGHT_REPAIRS or (item.repairs.fighting and bool(recent))
    _set(status, ref, gone_at=0, repairs=replace(item.repairs, recent=recent, fighting=fighting))


def vanished(status: ResourceStatus, ref: str, now: float) -> None:
    """A read no longer shows the drift. It may be stale, so the phase stays until `settled`."""
    _set(status, ref, gone_at=status.items[ref].gone_at or now)


def settled(status: ResourceStatus, ref: str) -> None:
    """The item matches its baseline. It leaves its incident, unless that is a fight's, which spans many drifts."""
    item = status.items[ref]
    _set(status, ref, phase=Phase.IN_SYNC, gone_at=0, due_at=0, hold=None, write=None, retry=Retry())
    _set(status, ref, attribution=None, trusted=None, reported=None)
    _set(status, ref, incident=item.incident if item.repairs.fighting else "")


def aged(status: ResourceStatus, ref: str, now: float) -> None:
    """Time has passed for an item that is in sync. A copy that a settled read does not show was never made."""
    item = status.items[ref]
    if now >= item.forget_at:
        del status.items[ref]
    elif now >= item.since + timers.SETTLE:
        _set(status, ref, copy=None)


def disowned(status: ResourceStatus, ref: str, found: str | None, by: Attribution | None, now: float) -> None:
    """A newcomer's item is taken out of what it was first seen to hold, and so has drifted all along."""
    _reopen(status, ref, found=found, since=now, attribution=by, hold=Hold(Reason.NEWCOMER))


def handed_down(status: ResourceStatus, ref: str, reason: Reason) -> None:
    """The drift is older than its baseline, which came with a hold for it."""
    _reopen(status, ref, hold=status.items[ref].hold or Hold(reason))


def deleted(status: ResourceStatus) -> None:
    status.items.clear()


# What is learnt about it.


def overwritten(status: ResourceStatus, ref: str, trusted: Attribution, found: str | None, now: float) -> None:
    """A trusted change was undone before any read could show it, so the reads since then were not clean after all."""
    _reopen(status, ref, found=found, since=now, clean_at=trusted.at, lookup=Lookup(), review=Review(), trusted=trusted)


def distrusted(status: ResourceStatus, ref: str) -> None:
    _set(status, ref, trusted=None)


def attributed(
    status: ResourceStatus, ref: str, found: Attribution | None, followable: bool, named_at: float, now: float
) -> None:
    item = status.items[ref]
    if not found and named_at > max(item.named_at, item.since - 1):
        # A later call left another value, so this one has come back since then. The history needs its full time
        # to show who brought it back.
        _set(status, ref, since=now, lookup=Lookup())
    _set(status, ref, attribution=found, named_at=max(item.named_at, named_at))
    if followable:
        _set(status, ref, trusted=None if item.review.objection else found)


def looked_up(status: ResourceStatus, ref: str, answered: bool, now: float) -> None:
    _set(status, ref, lookup=Lookup(now, now if answered else status.items[ref].lookup.answered_at))


def reviewed(status: ResourceStatus, ref: str, review: Review) -> None:
    _set(status, ref, review=review)


# What is decided.


def decided(status: ResourceStatus, ref: str, decision: Decision, now: float) -> None:
    item = _set(status, ref, due_at=decision.until if isinstance(decision, Report | Wait) else 0)
    if not isinstance(decision, Report):
        return
    hold = item.hold or (Hold(decision.reason) if decision.reason in HOLDS else None)
    phase = Phase.HELD if hold else Phase.STUCK if item.retry.error else Phase.REPORTED
    # An import's own difference is nobody's change, so a later caller has overwritten nobody.
    unknown = None if decision.reason is Reason.IMPORTED else Attribution(NOBODY, "", "", now, item.found)
    _set(status, ref, phase=phase, hold=hold, write=None, reported=item.attribution or unknown)
    if decision.reason is Reason.BRAKE:
        _set(status, ref, retry=replace(item.retry, braked=True))


def filed(status: ResourceStatus, ref: str, incident: str) -> None:
    _set(status, ref, incident=incident)


def objected(status: ResourceStatus, ref: str, now: float) -> None:
    retry = status.items[ref].retry
    _set(status, ref, retry=replace(retry, objected_at=retry.objected_at or now))


def reconsidered(status: ResourceStatus, ref: str) -> None:
    """The gate judged the item without another form of the same thing, which has drifted since."""
    _reopen(status, ref, hold=None)


def unplannable(status: ResourceStatus, ref: str, why: str) -> None:
    _set(status, ref, phase=Phase.STUCK, retry=replace(status.items[ref].retry, error=why))


def rebased(status: ResourceStatus, now: float) -> None:
    """A follow has changed the baseline, so what could not be planned against the old one is planned again."""
    for ref, item in status.items.items():
        if item.drifting and item.retry.error and not item.retry.attempts:
            _reopen(status, ref, due_at=now + timers.SOON)


# What is written.


def journalled(status: ResourceStatus, ref: str, decision: Revert, now: float) -> None:
    answered = tuple(event.id for event in status.events if event.names(ref) or not event.effect.wrote)
    write, retry = Write(decision.to, now, answered, bool(decision.operator)), status.items[ref].retry
    _set(status, ref, phase=Phase.WRITING, write=write, retry=replace(retry, objected_at=0))


def copied(status: ResourceStatus, ref: str, value: str | None, now: float) -> None:
    """A temporary item may exist from now on. `since` keeps it known until a read of it has settled."""
    _set(status, ref, copy=value, since=now)


def written(status: ResourceStatus, ref: str, baseline: Baseline, now: float, *, slow: bool = False) -> None:
    """The journalled write has taken effect. A `slow` one, an update, overwrote calls made while it ran too."""
    item = status.items[ref]
    if item.write is None:  # A temporary copy is deleted. Until reads settle, one may still show it.
        _set(status, ref, copy=None, repairs=replace(item.repairs, finished_at=now))
        return
    for event in status.events:
        if event.id in item.write.after:
            event.spent.add(ref)
    repairs = replace(item.repairs, journalled_at=now if slow else item.write.at, finished_at=now)
    incident = status.incidents.get(item.incident)
    if incident and incident.state in (State.REPAIRING, State.FIGHTING):
        incident.repairs, incident.filed = incident.repairs + 1, False
        if not incident.operator and incident.reason is not Reason.LEFTOVER:
            cut_by = (incident.caller or NOBODY).arn if incident.reason is Reason.RESTORE else None
            repairs = replace(repairs, recent=(*repairs.recent, now), cut_by=cut_by)
    _set(status, ref, repairs=repairs, copy=None)
    if item.progress and item.progress.value == item.write.value:
        request_ended(status, ref)
    if item.write.value == baseline.items.get(ref):
        settled(status, ref)
        return
    # What was written still differs from the baseline: a trusted caller's value, or one put back by `undo`.
    _reopen(status, ref, found=item.write.value, since=now, gone_at=0, write=None)
    stays = item.repairs.fighting or (item.hold and item.hold.reason is Reason.UNDO)
    _set(status, ref, attribution=item.trusted, reported=None, incident=item.incident if stays else "")


def failed(status: ResourceStatus, ref: str, failure: Failure, error: str, now: float) -> None:
    item = status.items[ref]
    if item.write is None:
        return
    _set(status, ref, write=replace(item.write, refused=failure is not Failure.RETRYABLE))
    retry = replace(item.retry, attempts=item.retry.attempts + 1, since=item.retry.since or now)
    conflict = failure is Failure.CONFLICT and retry.attempts < MAX_CONFLICTS
    if failure is Failure.QUOTA and not retry.full:
        _set(status, ref, retry=replace(retry, full=True))
    elif conflict or (failure is Failure.RETRYABLE and now < retry.since + timers.GIVE_UP):
        _set(status, ref, retry=replace(retry, at=now + timers.backoff(now - retry.since)))
    else:
        _set(status, ref, phase=Phase.STUCK, retry=replace(retry, error=error))
        if item.write.requested:
            _request_failed(status, ref, error, now)


def room_made(status: ResourceStatus) -> None:
    """Any write may have removed an item, and so made room for one that a quota had stopped."""
    for ref, item in status.items.items():
        if item.retry.full and item.retry.error:
            _reopen(status, ref)


# What an operator asks for.


def requested(status: ResourceStatus, ref: str, request: Request, now: float) -> None:
    """A request starts afresh, whatever earlier writes have failed."""
    item = _set(status, ref, progress=RequestStatus(request.id, request.changes[ref].after))
    if item.drifting:
        _reopen(status, ref)
    else:
        _set(status, ref, since=now)


def undoing(status: ResourceStatus, ref: str, request: Request, now: float) -> None:
    """The item is held before `undo` writes it, so that no crash in between leaves it to be reverted again."""
    item = status.items[ref]
    _reopen(status, ref, retry=item.retry, hold=Hold(Reason.UNDO, request.operator), attribution=None, trusted=None)
    _set(status, ref, found=request.changes[ref].after, since=now, gone_at=0)


def request_refused(status: ResourceStatus, ref: str, why: str) -> None:
    """No write was made, so what `undo` held in advance has not drifted."""
    request_ended(status, ref, why)
    item = status.items[ref]
    if item.hold and item.hold.reason is Reason.UNDO and item.progress and item.progress.value == item.found:
        settled(status, ref)


def request_ended(status: ResourceStatus, ref: str, error: str = "") -> None:
    progress = status.items[ref].progress
    if progress and not progress.ended:
        _set(status, ref, progress=replace(progress, ended=True, error=error))


def _request_failed(status: ResourceStatus, ref: str, error: str, now: float) -> None:
    request_refused(status, ref, error)
    if status.items[ref].drifting and any(code in error for code in DENIED):
        # That the operator may not write it says nothing of the function's role, which decides afresh.
        _reopen(status, ref, retry=Retry(at=now + timers.SOON))
