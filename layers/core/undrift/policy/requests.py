"""Which changes of a `fix` or an `undo` are still to be written, going by the latest read."""

from msgspec.structs import replace

from undrift.model import timers
from undrift.model.decision import Decision, Report, Request, Wait
from undrift.model.incident import Change, Reason
from undrift.model.resource import Drift, Items, Live, Refused
from undrift.model.status import Guard, ItemStatus, RequestStatus, ResourceStatus
from undrift.policy import transitions
from undrift.policy.events import ids_settle_at

HARMFUL = "as the cluster is now, it would cause an outage; `--force` writes it anyway"
FOLLOWING = "a trusted caller changed it, and the baseline is about to follow"


def is_being_followed(item: ItemStatus, found: str | None) -> bool:
    return item.trusted is not None and item.trusted.value == found and not item.review.objection


def take(request: Request, guard: Guard, live: Live, drifts: list[Drift], now: float) -> tuple[Request, list[Drift]]:
    """The request with only those changes, and the drift with the items that `undo` is about to make drift."""
    status, undo = guard.status, request.reason is Reason.UNDO
    by_ref = {drift.ref: drift for drift in drifts}
    left = {}
    for ref, change in request.changes.items():
        as_shown = live.items.get(ref) == change.before
        if not _progress(request, status, ref):
            if undo and not as_shown:
                raise Refused(f"{ref} has changed since that incident, so it cannot be undone", guard.resource)
            transitions.requested(status, ref, request, now)
        if (why := _ending(request, change, status, live, by_ref.get(ref), now)) is not None:
            transitions.request_ended(status, ref, why)
        if as_shown and ref not in ended(request, status, [ref]) and now >= ids_settle_at(status, ref):
            left[ref] = change
            if undo:
                transitions.undoing(status, ref, request, now)
                by_ref[ref] = Drift(ref, guard.baseline.items.get(ref), change.after)
    return replace(request, changes=left), list(by_ref.values())


def refuse(request: Request, status: ResourceStatus, decisions: dict[str, Decision], now: float) -> dict[str, Decision]:
    """Ends the request for each item that it cannot write. What is to become of that drift is the function's to say."""
    refused = {ref: decision for ref in request.changes if isinstance(decision := decisions.get(ref), Report)}
    for ref, report in refused.items():
        transitions.request_refused(status, ref, report.detail or HARMFUL)
    return decisions | dict.fromkeys(refused, Wait(now + timers.SOON))


def ended(request: Request, status: ResourceStatus, refs: list[str]) -> Items:
    """Those of these items that the request is done with, each with why it was left, if it was."""
    if status.missing_since:
        return dict.fromkeys(refs, "the resource no longer exists")
    progress = {ref: _progress(request, status, ref) for ref in refs}
    return {ref: its.error for ref, its in progress.items() if its and its.ended}


def _progress(request: Request, status: ResourceStatus, ref: str) -> RequestStatus | None:
    progress = status.item(ref).progress
    return progress if progress and progress.request == request.id else None


def _ending(
    request: Request, change: Change, status: ResourceStatus, live: Live, drift: Drift | None, now: float
) -> str | None:
    """Why the change will not be written. Empty if it need not be, and None if it may still have to be."""
    found = live.items.get(change.ref)
    if found == change.after:
        # Someone else may have seen to it. But until reads have settled, this one may be from before the drift.
        return "" if now >= request.made_at + timers.SETTLE and not status.items[change.ref].write else None
    if found != change.before:
        return "it changed again after the plan was shown"
    if request.reason is Reason.FIX and is_being_followed(status.items[change.ref], found):
        return FOLLOWING
    if request.reason is Reason.FIX and (drift is None or drift.want != change.after):
        return "its baseline changed after the plan was shown"
    return None
