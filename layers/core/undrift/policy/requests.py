"""An operator's `fix` or `undo`: verdicts given in place of `decide`'s, for the same loop to carry out."""

from collections.abc import Collection, Iterable

from msgspec import Struct

from undrift.model import timers
from undrift.model.incident import Caller, Change, Reason
from undrift.model.resource import DENIED, Drift, Edits, Items, Live, Refused
from undrift.model.status import Guard, ItemStatus, ResourceStatus
from undrift.policy.decide import Alert, Revert, Verdict, Wait
from undrift.policy.transitions import settle, start_afresh


class Order(Struct):
    operator: str
    reason: Reason  # FIX or UNDO.
    # What each item held when the operator agreed to the plan (`before`), and what it should hold.
    changes: dict[str, Change]
    notes: Items = {}
    started: float = 0
    sent: dict[str, float] = {}  # When each item's write was last journalled.
    done: set[str] = set()
    left: Items = {}  # Why others will not be written.
    ordered: set[str] = set()  # The items that the latest read shows as still to write.

    @property
    def unsettled(self) -> set[str]:
        return self.changes.keys() - self.done - self.left.keys()

    def take(self, guard: Guard, live: Live, drift: list[Drift], now: float) -> list[Drift]:
        """Adds the items that `undo` is about to make drift. An item that has changed since is left alone."""
        self.started, tracks = self.started or now, guard.memory.tracks
        self.review(guard.memory)
        moved = sorted(ref for ref in self.unsettled if live.items.get(ref) != self.changes[ref].before)
        if moved and self.reason is Reason.UNDO and not self.sent:
            raise Refused(f"{moved[0]} has changed since that incident, so it cannot be undone", guard.resource)
        wanted = {item.ref: item.want for item in drift}
        for ref in self.unsettled:
            self._check(self.changes[ref], live, wanted, tracks.get(ref), now)
        self.ordered = self.unsettled - set(moved)

        if self.reason is Reason.UNDO:
            drift = [item for item in drift if item.ref not in self.ordered]
            for ref in sorted(self.ordered):
                track, after = tracks.setdefault(ref, ItemStatus()), self.changes[ref].after
                track.found, track.drifting, track.since, track.hold = after, True, now, Reason.UNDO
                track.blame, track.vouched, track.gone_at, track.undone_by = None, None, 0, self.operator
                drift.append(Drift(ref, guard.baseline.items.get(ref), after))
        for ref in self.ordered - self.sent.keys():
            start_afresh(tracks[ref])
        return drift

    def _check(self, change: Change, live: Live, wanted: Edits, track: ItemStatus | None, now: float) -> None:
        ref, found = change.ref, live.items.get(change.ref)
        if live.deleting:
            self.left[ref] = "the resource is being deleted"
        elif found == change.after:
            # Someone else may have seen to it. Or the read is from before the drift, until reads have settled.
            if now >= self.started + timers.SETTLE and not (track and track.writing):
                self.done.add(ref)
        elif found != change.before:
            self.left[ref] = "it changed again after the plan was shown"
        elif self.reason is Reason.FIX and (ref not in wanted or wanted[ref] != change.after):
            self.left[ref] = "its baseline changed after the plan was shown"

    def review(self, memory: ResourceStatus) -> None:
        """Notes which of the writes that were sent have finished, or have failed for good."""
        for ref in self.unsettled & self.sent.keys() & memory.tracks.keys():
            track = memory.tracks[ref]
            if track.stuck:
                self.left[ref] = track.stuck
            elif not track.writing and track.repaired_at >= self.sent[ref]:
                self.done.add(ref)

    def note_sent(self, refs: Collection[str], memory: ResourceStatus, journalled_at: float, now: float) -> None:
        """That the operator may not write an item says nothing of the function's role, which decides afresh."""
        self.sent |= dict.fromkeys(refs, journalled_at)
        self.review(memory)
        for track in (memory.tracks[ref] for ref in refs):
            if track.stuck and self.reason is Reason.UNDO:
                settle(track)  # Nothing was put back, so there is nothing to hold.
            elif any(code in track.stuck for code in DENIED):
                start_afresh(track)
                track.retry_at = now + timers.SOON

    def verdicts(self, drift: list[Drift], memory: ResourceStatus, busy: bool, now: float) -> dict[str, Verdict]:
        """Other drift is left for the function, which writes under its own role."""

        def verdict(item: Drift) -> Verdict:
            track = memory.tracks[item.ref]
            if item.ref not in self.ordered:
                return Wait(now + timers.SETTLE)
            if why := item.obstacle or track.stuck:
                return Alert(Reason.UNFIXABLE, why)
            if busy or now < track.retry_at:
                return Wait(max(now + timers.POLL, track.retry_at))
            return Revert(self.changes[item.ref].after, self.reason)

        verdicts = {item.ref: verdict(item) for item in drift}
        self.left |= {ref: verdict.detail for ref, verdict in verdicts.items() if isinstance(verdict, Alert)}
        return verdicts

    def sign(self, memory: ResourceStatus, refs: Iterable[str]) -> None:
        for incident in (memory.incidents[memory.tracks[ref].incident] for ref in refs):
            incident.operator = self.operator
            if self.reason is Reason.UNDO:
                incident.caller = Caller(self.operator)

    def pending(self, memory: ResourceStatus) -> bool:
        """Whether an item is still being written, or waits for its turn."""
        self.review(memory)
        return bool(self.unsettled) and not memory.missing_since

    def failures(self, memory: ResourceStatus) -> Items:
        """Why each item that the order could not write was left."""
        return dict.fromkeys(self.changes, "the resource no longer exists") if memory.missing_since else self.left
