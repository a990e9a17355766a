"""Storing revisions with their audit records: all of them, or none."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from undrift.controller.announce import announce, flush_soon
from undrift.controller.compare import Progress, no_progress
from undrift.controller.runtime import Runtime
from undrift.log import log
from undrift.model.incident import Caller, Change, Incident, State, new_id
from undrift.model.resource import changed
from undrift.model.status import Guard
from undrift.storage.outbox import outbox_row
from undrift.storage.queue import Recheck
from undrift.storage.revisions import Unit, store_all

MAX_ANNOUNCED_SINGLY = 20


class Revision(Struct):
    """One resource's record before and after. None is unguarded."""

    old: Guard | None
    new: Guard | None
    state: State
    detail: str = ""

    @property
    def resource(self) -> str:
        guard = self.new or self.old
        assert guard is not None
        return guard.resource

    @property
    def changes(self) -> list[Change]:
        old, new = (guard.baseline.items if guard else {} for guard in (self.old, self.new))
        return [Change(ref, old.get(ref), new.get(ref)) for ref in changed(old, new)]


def commit(runtime: Runtime, revisions: Sequence[Revision], operator: str, progress: Progress = no_progress) -> None:
    if not revisions:
        return
    now = runtime.clock.now()
    revisions = [_ending_pause(revision, now) for revision in revisions]
    store_all(runtime.table, _units(runtime, revisions, operator, now), progress)
    if any(revision.state is State.RESUMED for revision in revisions):
        runtime.clock.sleep(max(0, int(now) + 1.001 - runtime.clock.now()))  # So that the next edit falls outside it.
    try:
        _follow_up(runtime, revisions)
    except Exception:  # The revisions are stored, so this is no failure of theirs.
        log.warning("Could not prompt the function; the next sweep will", exc_info=True)


def _ending_pause(revision: Revision, now: float) -> Revision:
    if revision.state is not State.RESUMED or not revision.old or not revision.old.pause:
        return revision
    # Event times are whole seconds, so a pause ends on one.
    return replace(revision, new=replace(revision.old, pause=replace(revision.old.pause, until=int(now) + 1)))


def _units(runtime: Runtime, revisions: Sequence[Revision], operator: str, now: float) -> Iterator[Unit]:
    def audit(resource: str, state: State, detail: str, changes: list[Change]) -> Incident:
        caller = Caller(operator)
        return Incident(new_id(now), resource, state, now, detail=detail, changes=changes, caller=caller, ended_at=now)

    singly = len(revisions) <= MAX_ANNOUNCED_SINGLY
    if not singly:
        first = revisions[0]
        names = ", ".join(revision.resource for revision in revisions[:5])
        alike = first.detail if all(revision.detail == first.detail for revision in revisions) else ""
        summary = audit("", first.state, f"{len(revisions)} resources: {names} and more. {alike}".strip(), [])
        yield Unit([outbox_row(summary, now)])
    for revision in revisions:
        incident = audit(revision.resource, revision.state, revision.detail, revision.changes)
        if revision.state is State.RESUMED and revision.old and revision.old.pause:
            incident.group = revision.old.pause.id
        rows = [runtime.history.row(incident), *([outbox_row(incident, now)] if singly else [])]
        yield Unit(rows, revision.old, revision.new)


def _follow_up(runtime: Runtime, revisions: Sequence[Revision]) -> None:
    """Has the function look at what the revisions settle or release. A sweep would too, later."""
    now = runtime.clock.now()
    forgotten = [revision.old for revision in revisions if revision.old and not revision.new]
    for incident in (incident for guard in forgotten for incident in guard.status.incidents.values()):
        if incident.open:
            incident.move(State.RESOLVED, now, detail="The resource is no longer guarded.")
        runtime.history.file(incident)
        if incident.announced is not incident.state:
            announce(runtime, incident)
    kept = [revision.new for revision in revisions if revision.old and revision.new]
    runtime.queue.send(
        Recheck(guard.resource) for guard in kept if guard.status.items or revisions[0].state is State.RESUMED
    )
    flush_soon(runtime)
