"""Storing revisions with their audit records: all of them, or none."""

from collections.abc import Iterator, Sequence

from msgspec import Struct, json
from msgspec.structs import replace

from undrift.aws.clients import Json
from undrift.controller.announce import announce, flush_soon, outbox_row
from undrift.controller.compare import Progress, no_progress
from undrift.controller.runtime import Runtime
from undrift.log import log
from undrift.model.incident import Caller, Change, Incident, State, new_id
from undrift.model.resource import Refused, changed
from undrift.model.status import Guard
from undrift.storage.queue import Recheck
from undrift.storage.resources import transition
from undrift.storage.scopes import FORGOTTEN
from undrift.storage.table import ConditionFailed, row

MAX_ANNOUNCED_SINGLY = 20
# A transaction takes 100 actions and 4 MB.
MAX_ACTIONS = 100
MAX_BYTES = 3_000_000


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


class _Unit(Struct):
    """What must be stored together for one resource."""

    revision: Revision | None
    rows: list[Json]

    @property
    def actions(self) -> list[Json]:
        change = [transition(self.revision.old, self.revision.new)] if self.revision else []
        return change + [{"Put": {"Item": item}} for item in self.rows]

    @property
    def reversal(self) -> list[Json]:
        change = [transition(self.revision.new, self.revision.old)] if self.revision else []
        return change + [{"Delete": {"Key": {"pk": item["pk"], "sk": item["sk"]}}} for item in self.rows]


def commit(runtime: Runtime, revisions: Sequence[Revision], operator: str, progress: Progress = no_progress) -> None:
    """Work that does not fit one transaction takes several. If one fails, those before it are reversed."""
    if not revisions:
        return
    now = runtime.clock.now()
    revisions = [_ending_pause(revision, now) for revision in revisions]
    stored: list[list[_Unit]] = []
    try:
        for units, actions in _transactions(_units(runtime, revisions, operator, now)):
            runtime.table.transact(actions)
            stored.append(units)
            progress(sum(unit.revision is not None for unit in units))
    except (Exception, KeyboardInterrupt) as error:
        for units in reversed(stored):
            runtime.table.transact([action for unit in units for action in unit.reversal])
        if isinstance(error, ConditionFailed) and error.item:
            raise Refused(
                f"{error.item['sk']['S']} was changed by someone else meanwhile; nothing was stored"
            ) from None
        raise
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


def _units(runtime: Runtime, revisions: Sequence[Revision], operator: str, now: float) -> Iterator[_Unit]:
    def audit(resource: str, state: State, detail: str, changes: list[Change]) -> Incident:
        caller = Caller(operator)
        return Incident(new_id(now), resource, state, now, detail=detail, changes=changes, caller=caller, ended_at=now)

    singly = len(revisions) <= MAX_ANNOUNCED_SINGLY
    if not singly:
        first = revisions[0]
        names = ", ".join(revision.resource for revision in revisions[:5])
        alike = first.detail if all(revision.detail == first.detail for revision in revisions) else ""
        summary = audit("", first.state, f"{len(revisions)} resources: {names} and more. {alike}".strip(), [])
        yield _Unit(None, [outbox_row(summary, now)])
    for revision in revisions:
        incident = audit(revision.resource, revision.state, revision.detail, revision.changes)
        if revision.state is State.RESUMED and revision.old and revision.old.pause:
            incident.group = revision.old.pause.id
        rows = [runtime.history.row(incident), *([outbox_row(incident, now)] if singly else [])]
        if revision.old and not revision.new:
            rows.append(row(FORGOTTEN, revision.resource, revision.old.baseline.revision))
        yield _Unit(revision, rows)


def _transactions(units: Iterator[_Unit]) -> Iterator[tuple[list[_Unit], list[Json]]]:
    batch: list[_Unit] = []
    actions: list[Json] = []
    size = 0
    for unit in units:
        more = unit.actions
        # DynamoDB counts the whole item that an update touches, not only what is sent.
        weight = len(json.encode(more)) + len(json.encode(unit.revision.old if unit.revision else None)) // 2
        if batch and (len(actions) + len(more) > MAX_ACTIONS or size + weight > MAX_BYTES):
            yield batch, actions
            batch, actions, size = [], [], 0
        batch.append(unit)
        actions += more
        size += weight
    yield batch, actions


def _follow_up(runtime: Runtime, revisions: Sequence[Revision]) -> None:
    """Has the function look at what the revisions settle or release. A sweep would too, later."""
    now = runtime.clock.now()
    for revision in revisions:
        for incident in revision.old.memory.incidents.values() if revision.old and not revision.new else ():
            if incident.open:
                incident.move(State.RESOLVED, now, detail="The resource is no longer guarded.")
            runtime.history.file(incident)
            if incident.announced is not incident.state:
                announce(runtime, incident)
    kept = [revision for revision in revisions if revision.old and revision.new]
    runtime.queue.send(Recheck(r.resource) for r in kept if r.new and (r.new.memory.tracks or r.state is State.RESUMED))
    flush_soon(runtime)
