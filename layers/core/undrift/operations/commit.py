"""Storing revisions with their audit records."""

from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from undrift.alerts.phrases import listed, moment
from undrift.controller.announce import announce
from undrift.controller.compare import Progress, no_progress
from undrift.controller.naming import own_names
from undrift.controller.outgoing import flush_soon
from undrift.controller.runtime import Runtime
from undrift.kinds.registry import kind_of
from undrift.log import log
from undrift.model.incident import Caller, Change, Incident, State, new_id
from undrift.model.resource import Refused, changed
from undrift.model.status import Guard, Pause
from undrift.operations.scopes import owed_pauses
from undrift.storage.outbox import outbox_row
from undrift.storage.queue import Recheck
from undrift.storage.revisions import Unit, store_all, store_each

MAX_ANNOUNCED_SINGLY = 20
MAX_NAMED_CLUSTERS = 3


class Revision(Struct):
    """One resource's record before and after. None is unguarded."""

    old: Guard | None
    new: Guard | None
    state: State
    detail: str = ""

    @property
    def guard(self) -> Guard:
        guard = self.new or self.old
        assert guard is not None
        return guard

    @property
    def resource(self) -> str:
        return self.guard.resource

    @property
    def first(self) -> bool:
        """Whether it starts to guard the resource."""
        return (
            self.state is not State.PAUSED
            and self.state is not State.RESUMED
            and (self.old is None or bool(self.old.baseline.arrival))
        )

    @property
    def changes(self) -> list[Change]:
        old, new = (guard.baseline.items if guard else {} for guard in (self.old, self.new))
        return [Change(ref, old.get(ref), new.get(ref)) for ref in changed(old, new)]


def commit(runtime: Runtime, revisions: Sequence[Revision], operator: str, progress: Progress = no_progress) -> None:
    """The revisions are all of one sort. Changes to baselines are stored together, or not at all."""
    if not revisions:
        return
    now = runtime.clock.now()
    if revisions[0].state is State.PAUSED:
        store_each(runtime.table, _units(runtime, revisions, operator, now), progress)
    elif revisions[0].state is State.RESUMED:
        _resume(runtime, revisions, operator, progress)
    else:
        _revise(runtime, revisions, operator, progress)
    try:
        _follow_up(runtime, revisions)
    except Exception:  # The revisions are stored, so this is no failure of theirs.
        log.warning("Could not prompt the function; the next sweep will", exc_info=True)


def _newly_guarded(revisions: Sequence[Revision]) -> dict[str, Guard]:
    return {revision.resource: revision.new for revision in revisions if revision.new and revision.first}


def _revise(runtime: Runtime, revisions: Sequence[Revision], operator: str, progress: Progress) -> None:
    """What joins a paused cluster or VPC is paused from its first moment."""
    if joining := _newly_guarded(revisions):
        for guard, pause in owed_pauses(runtime, {r.resource: joining[r.resource] for r in revisions if not r.old}):
            guard.pause = pause
    store_all(runtime.table, _units(runtime, revisions, operator, runtime.clock.now(), whole=True), progress)


def _resume(runtime: Runtime, revisions: Sequence[Revision], operator: str, progress: Progress) -> None:
    now = runtime.clock.now()
    end = int(now) + 1  # Event times are whole seconds, so a pause ends on one.
    ending = [
        replace(revision, new=replace(guard, pause=replace(guard.pause, until=end, resumed=True)))
        for revision in revisions
        if (guard := revision.old) and guard.pause
    ]
    overtaken = store_each(runtime.table, _units(runtime, ending, operator, now), progress)
    runtime.clock.sleep(max(0, end + 0.001 - runtime.clock.now()))  # So that the next edit falls outside it.
    if stay := [unit.old.resource for unit in overtaken if unit.old]:
        raise Refused(f"{stay[0]} was paused again or forgotten meanwhile, and was left so; {len(stay)} in all")


def pausing(guard: Guard, pause: Pause) -> Revision:
    """Someone else may be relying on a longer pause. Only `resume` ends that."""
    longer = guard.pause if guard.pause and guard.pause.until > pause.until else pause
    return Revision(guard, replace(guard, pause=longer), State.PAUSED, f"Until {moment(longer.until)}: {pause.reason}")


def extend_pauses(runtime: Runtime, guards: dict[str, Guard] | None = None) -> None:
    """`pause` stores its scope and then lists resources; an adoption stores resources and then lists paused scopes.

    Both end here, so whichever of two that race is later sees the other.
    """
    owed = owed_pauses(runtime, guards)
    for operator in {pause.by for _, pause in owed}:
        commit(runtime, [pausing(guard, pause) for guard, pause in owed if pause.by == operator], operator)
    if owed:  # `resume` likewise ends its scope's pause and then lists resources.
        longest = max((pause.until for pause in runtime.pauses.running().values()), default=0)
        end_pauses(runtime, [pause for _, pause in owed if pause.until > longest], runtime.settings.role_arn)


def end_pauses(runtime: Runtime, ended: Collection[Pause], operator: str) -> None:
    """Ends them for whatever they have been extended to."""
    ids, now = {pause.id for pause in ended}, runtime.clock.now()
    guards = runtime.store.guards(newcomers=True).values() if ids else ()
    left = [guard for guard in guards if guard.pause and guard.pause.id in ids and guard.paused(now)]
    commit(runtime, [Revision(guard, guard, State.RESUMED) for guard in left], operator)


def _units(
    runtime: Runtime, revisions: Sequence[Revision], operator: str, now: float, *, whole: bool = False
) -> Iterator[Unit]:
    """What is stored `whole` may be reversed until its last unit is in, so that one carries every announcement."""

    def audit(resource: str, state: State, detail: str, changes: list[Change]) -> Incident:
        caller = Caller(operator)
        return Incident(new_id(now), resource, state, now, detail=detail, changes=changes, caller=caller, ended_at=now)

    singly, news = len(revisions) <= MAX_ANNOUNCED_SINGLY, []
    if not singly:
        first = revisions[0]
        alike = first.detail if all(revision.detail == first.detail for revision in revisions) else ""
        summary = audit("", first.state, alike, [])
        summary.about, summary.group = _extent(revisions), _ended_pause(first)
        news.append(outbox_row(summary, now))
        if not whole:
            yield Unit([news.pop()])
    for revision in revisions:
        incident = audit(revision.resource, revision.state, revision.detail, revision.changes)
        incident.group, incident.names = _ended_pause(revision), own_names(revision.guard.baseline)
        rows = [runtime.history.row(incident)]
        if singly:
            news.append(outbox_row(incident, now))
        if not whole or revision is revisions[-1]:
            rows, news = rows + news, []
        yield Unit(rows, revision.old, revision.new)


def _ended_pause(revision: Revision) -> str:
    """Its end is announced in one message with what it held."""
    pause = revision.old.pause if revision.old and revision.state is State.RESUMED else None
    return pause.id if pause else ""


def _extent(revisions: Sequence[Revision]) -> str:
    clusters = sorted({name for one in revisions if (name := kind_of(one.resource).cluster_of(one.resource))})
    if len(clusters) > MAX_NAMED_CLUSTERS:
        return f"{len(revisions)} resources, with {len(clusters)} clusters among them"
    among = f", with {'cluster' if len(clusters) == 1 else 'clusters'} {listed(clusters)} among them"
    return f"{len(revisions)} resources{among if clusters else ''}"


def note_action(runtime: Runtime, state: State, about: str, operator: str) -> None:
    """For an operator's action that revises no baseline."""
    now = runtime.clock.now()
    incident = Incident(new_id(now), "", state, now, caller=Caller(operator), ended_at=now, about=about)
    runtime.history.file(incident)
    announce(runtime, incident)


def _follow_up(runtime: Runtime, revisions: Sequence[Revision]) -> None:
    """Has the function look at what the revisions settle or release. A sweep would too, later."""
    if joined := _newly_guarded(revisions):
        extend_pauses(runtime, joined)
    now = runtime.clock.now()
    forgotten = [revision.old for revision in revisions if revision.old and not revision.new]
    ending = [incident for guard in forgotten for incident in guard.status.incidents.values()]
    for incident in ending:
        if incident.open:
            incident.move(State.RESOLVED, now, detail="The resource is no longer guarded.")
        runtime.history.file(incident)
    for incident in ending:
        if incident.announced is not incident.state:
            announce(runtime, incident)
    kept = [revision.new for revision in revisions if revision.old and revision.new]
    resumed = revisions[0].state is State.RESUMED
    due = {guard.resource for guard in kept if guard.status.items or guard.status.incidents or resumed}
    due |= {revision.resource for revision in revisions if revision.new and revision.new.owed_holds}
    runtime.queue.send(map(Recheck, sorted(due)))
    flush_soon(runtime)
