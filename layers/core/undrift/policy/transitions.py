"""Taking a read, and the events heard so far, into a resource's memory. Changes nothing but that memory."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from undrift.model import timers
from undrift.model.event import Event
from undrift.model.incident import Caller, Reason, State
from undrift.model.resource import Baseline, Drift, Live, section_of
from undrift.model.status import ItemStatus, ResourceStatus
from undrift.policy.attribution import current, find_blame, last_words, still_vouched

MAX_EVENTS = 500  # With the baseline, a resource's memory must fit one 400 KB table item.

Trusts = Callable[[Caller, str], bool]


def hear(memory: ResourceStatus, causes: Iterable[Event], now: float) -> None:
    """Events repeat, and the history repeats them again."""
    known = {cause.id for cause in memory.causes}
    for cause in causes:
        if cause.id not in known:
            known.add(cause.id)
            cause.heard_at, cause.done_at = now, 0 if cause.effect.update else cause.at
            memory.causes.append(cause)


def unexplained_by_controllers(drift: list[Drift], live: Live, memory: ResourceStatus) -> list[Drift]:
    """Drops what controllers add. The built-in patterns never hide an item added from the console."""

    def hidden(item: Drift) -> bool:
        if item.want is not None or not (item.ref in live.others or item.ref in memory.others):
            return False
        track = memory.tracks.get(item.ref) or ItemStatus(clean_at=memory.read_at.get(section_of(item.ref), 0))
        if track.drifting and item.ref not in memory.others:
            return False
        # A console edit to what a controller added earlier is for that controller to repair.
        return not any(
            cause.caller.console and cause.wrote(item.ref) is not None and _added(cause, item.ref, memory)
            for cause in last_words(current(memory.causes, item.ref, track), item.ref)
        )

    return [item for item in drift if not hidden(item)]


def _added(cause: Event, ref: str, memory: ResourceStatus) -> bool:
    """Writing a tag does not say whether it was there before. Only an earlier read does."""
    return cause.effect.creates or ref not in memory.others


class Observation:
    """One read of some sections, against one baseline."""

    def __init__(
        self,
        memory: ResourceStatus,
        baseline: Baseline,
        live: Live,
        sections: Collection[str],
        trusts: Trusts,
        now: float,
    ) -> None:
        self.memory, self.baseline, self.live = memory, baseline, live
        self.sections, self.trusts, self.now = sections, trusts, now

    def take(self, differences: list[Drift]) -> list[Drift]:
        """Brings every track up to date, and returns the differences that count as drift."""
        memory = self.memory
        self.resolve_ids()
        for cause in memory.causes:
            cause.seen = self.has_seen(cause)
        for ref, track in memory.tracks.items():
            if self.was_written(ref, track):
                finish(memory, ref, self.baseline, self.now)
        drift = unexplained_by_controllers(differences, self.live, memory)
        drifted = {item.ref for item in drift}
        hidden = {item.ref for item in differences} - drifted
        memory.others = {ref for ref in memory.others if not self.was_read(ref)} | hidden

        for item in drift:
            self.drifting(item)
        for ref in memory.tracks.keys() - drifted:
            self.clean(ref, memory.tracks[ref])
        self.blame(drift)
        memory.read_at |= dict.fromkeys(self.sections, self.now)
        memory.revision, memory.missing_since = self.baseline.revision, 0
        memory.causes = [cause for cause in memory.causes if self.still_matters(cause)][-MAX_EVENTS:]
        return drift

    def has_seen(self, cause: Event) -> bool:
        """Whether another read would show no more of what the call did."""
        unguarded = bool(cause.sections) and set(cause.sections).isdisjoint(self.baseline.sections)
        return unguarded or (bool(cause.done_at) and (self.now >= cause.settles_at or cause.shows_in(self.live.items)))

    def was_written(self, ref: str, track: ItemStatus) -> bool:
        """Whether a journalled write took effect, though its pass crashed or got no reply."""
        write = track.writing
        if not write or self.updating(ref) or self.live.items.get(ref) != write.value:
            return False
        # A stale read shows the same value, from before the drift. So it takes time, or the write's own event.
        return self.now >= write.at + timers.SETTLE or any(
            cause.own and cause.names(ref) and cause.at >= int(write.at) and cause.id not in write.after
            for cause in self.memory.causes
        )

    def updating(self, ref: str) -> bool:
        return any(ref in refs for refs in self.memory.updates.values())

    def still_matters(self, cause: Event) -> bool:
        # Deleting a cluster can take longer than other causes are kept.
        running = not cause.done_at or (self.live.deleting and not cause.sections)
        return running or max(cause.heard_at, cause.done_at) > self.now - timers.HISTORY

    def was_read(self, ref: str) -> bool:
        return section_of(ref) in self.sections

    def resolve_ids(self) -> None:
        """An id outlives its item for as long as an event about it matters: while the item is wanted back."""
        memory = self.memory
        for ids, rekeyed_at in ((memory.ids, memory.rekeyed_at), (self.live.ids, {})):
            if any(len(cause.known_ids) < len(cause.effect.by_id) for cause in memory.causes):
                refs: dict[str, list[str]] = defaultdict(list)
                for ref, item_id in ids.items():
                    refs[item_id].append(ref)
                for cause in memory.causes:
                    cause.resolve(refs, rekeyed_at)
        wanted = self.baseline.items.keys() | memory.tracks.keys() | memory.others
        kept = {ref: item_id for ref, item_id in memory.ids.items() if ref in wanted or not self.was_read(ref)}
        memory.ids, in_use = kept | self.live.ids, set(self.live.ids.values())
        rekeyed = (ref for ref, item_id in kept.items() if item_id in in_use and ref not in self.live.ids)
        earlier = {ref: at for ref, at in memory.rekeyed_at.items() if ref in kept and ref not in self.live.ids}
        memory.rekeyed_at = dict.fromkeys(rekeyed, self.now) | earlier

    def drifting(self, item: Drift) -> None:
        track = self.memory.tracks.setdefault(item.ref, ItemStatus())
        revised = self.memory.revision != self.baseline.revision
        if track.drifting and revised and track.found == item.want != item.found:
            self.end(track, accepted=True)  # And it has been changed again before a pass saw that.
        if not track.drifting:
            track.clean_at = self.memory.read_at.get(section_of(item.ref), 0)
        if not track.drifting or track.found != item.found:
            track.found, track.drifting, track.since = item.found, True, self.now
            track.asked_at = track.answered_at = track.vetted_at = 0
            track.objection = ""
            start_afresh(track)
        elif revised:
            start_afresh(track)
            if track.vouched:  # A follow must not undo the revision on the strength of a read from before it.
                track.since = self.now
        track.gone_at = 0
        track.repairs = [at for at in track.repairs if at > self.now - timers.FIGHT_WINDOW]
        track.fighting = len(track.repairs) >= timers.FIGHT_REPAIRS or (track.fighting and bool(track.repairs))

    def clean(self, ref: str, track: ItemStatus) -> None:
        if track.drifting and not self.updating(ref):
            track.gone_at = track.gone_at or self.now
            accepted = self.live.items.get(ref) == track.found or not self.was_read(ref)
            if accepted or self.is_gone(ref, track):
                self.end(track, accepted)
        if not track.drifting and self.now >= track.since + timers.SETTLE:
            track.copy = None
        if not track.drifting and self.now >= track.forget_at:
            del self.memory.tracks[ref]

    def end(self, track: ItemStatus, accepted: bool) -> None:
        if incident := self.memory.incidents.get(track.incident):
            incident.detail = "The baseline or its policy now allows it." if accepted else "It was changed back."
        settle(track)

    def is_gone(self, ref: str, track: ItemStatus) -> bool:
        """One clean read may be stale. Ending an incident takes a second, or a later event that agrees."""
        if not track.incident or self.now >= track.gone_at + timers.SETTLE:
            return True
        drifted_at = track.blame.at if track.blame and track.blame.shown else int(track.since)
        last = last_words(current(self.memory.causes, ref, track), ref)
        agrees = any(cause.wrote(ref) == self.live.items.get(ref) and cause.at >= drifted_at for cause in last)
        return agrees and not track.writing

    def blame(self, drift: list[Drift]) -> None:
        """Also called when the history has added causes."""
        self.resolve_ids()
        naming: dict[str, list[Event]] = defaultdict(list)
        broad = []
        for cause in self.memory.causes:
            if cause.effect.cleared or cause.effect.vague or cause.effect.by_id:
                broad.append(cause)
            else:
                for ref in cause.effect.wrote:
                    naming[ref].append(cause)
        for item in drift:
            self.blame_one(item, naming[item.ref] + broad)

    def blame_one(self, item: Drift, causes: list[Event]) -> None:
        ref, track = item.ref, self.memory.tracks[item.ref]
        causes = current(causes, ref, track)

        def trusts(caller: Caller) -> bool:
            return self.trusts(caller, ref)

        if track.vouched and not still_vouched(track.vouched, causes, ref, trusts):
            track.vouched = None
        blame = track.blame = find_blame(causes, ref, track, self.baseline.items, trusts)
        touched_at = max((cause.done_at for cause in causes if cause.names(ref)), default=0)
        if not blame and touched_at > max(track.touched_at, track.since - 1):
            # The value has come back since that call, and the history needs its full time to show by whom.
            track.since, track.asked_at, track.answered_at = self.now, 0, 0
        track.touched_at = max(track.touched_at, touched_at)
        if blame and blame.trusted and blame.exact and not (item.pinned and item.found is None):
            track.vouched = None if track.objection else blame


def start_afresh(track: ItemStatus) -> None:
    track.attempts, track.failing_since, track.retry_at, track.full, track.stuck = 0, 0, 0, False, ""


def settle(track: ItemStatus) -> None:
    """The item no longer drifts. Only a fight's incident outlives that."""
    track.drifting, track.gone_at, track.hold = False, 0, Reason.NONE
    track.blame = track.vouched = track.reported = track.writing = None
    if not track.fighting:
        track.incident = ""
    start_afresh(track)


def finish(memory: ResourceStatus, ref: str, baseline: Baseline, now: float) -> None:
    """A journalled write has taken effect."""
    track = memory.tracks[ref]
    if track.writing is None:
        return
    value, track.overwritten_at, track.repaired_at = track.writing.value, track.writing.at, now
    for cause in memory.causes:
        if cause.id in track.writing.after:
            cause.spent.add(ref)
    incident = memory.incidents.get(track.incident)
    if incident and incident.state in (State.REPAIRING, State.FIGHTING):
        incident.repairs, incident.filed = incident.repairs + 1, False
        if not incident.operator and incident.reason is not Reason.LEFTOVER:
            track.repairs.append(now)
    track.copy = None
    if value == baseline.items.get(ref):
        settle(track)
        return
    # What was written still differs from the baseline: a trusted caller's value, or one put back by `undo`.
    track.found, track.drifting, track.since, track.writing = value, True, now, None
    track.blame, track.reported, track.gone_at = track.vouched, None, 0
    if track.hold is not Reason.UNDO and not track.fighting:
        track.incident = ""
    start_afresh(track)
