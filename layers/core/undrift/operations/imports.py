"""What a baseline file asks of a table that has moved on since its export, or that has never seen it."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from undrift.controller.compare import existing
from undrift.controller.runtime import Runtime
from undrift.kinds.registry import kind_of
from undrift.model.incident import State
from undrift.model.resource import Baseline, Refused
from undrift.model.scope import Scope, cluster_scope
from undrift.model.status import Guard
from undrift.operations.baselines import forget, import_baselines, is_from_elsewhere
from undrift.operations.commit import Revision
from undrift.operations.discovery import discover
from undrift.operations.merge import (
    Conflict,
    Pieces,
    baseline_from,
    differing,
    merge,
    pieces_of,
    policy_from,
    policy_pieces,
)


class Conflicts(Refused):
    def __init__(self, found: Mapping[str, Sequence[Conflict]]) -> None:
        name, (first, *_) = next(iter(found.items()))
        why = f"the file is stale: it and a later revision both change {first.about}. Export again, and redo that edit"
        super().__init__(why, name, first.about)
        self.found = found


class Import(NamedTuple):
    revisions: list[Revision]
    scopes: dict[str, Scope | None]  # Those that change. None ends one.
    forgotten: list[str]  # Not guarded, and not yet marked as forgotten.
    kept: dict[str, list[str]]  # By resource or scope: what later revisions changed, and the file leaves alone.
    gone: list[str]  # Deleted and let go since the export.
    readopted: list[str]  # Listed as forgotten, and adopted again since.


class _Merger:
    def __init__(self) -> None:
        self.kept: dict[str, list[str]] = {}
        self.conflicts: dict[str, list[Conflict]] = {}

    def merged(self, name: str, revision: int, exported: Pieces | None, in_file: Pieces, stored: Pieces) -> Pieces:
        if exported is None:
            why = f"revision {revision} is stale, and is not one that the table remembers. Export it again"
            raise Refused(why, name, "revision")
        pieces, conflicts = merge(exported, in_file, stored)
        if conflicts:
            self.conflicts[name] = conflicts
        elif kept := differing(in_file, pieces):
            self.kept[name] = kept
        return pieces


def plan_import(
    runtime: Runtime, baselines: Sequence[Baseline], scopes: Mapping[str, Scope], forgotten: Collection[str]
) -> Import:
    """Only reads. A revision of zero means that the file wins."""
    guards, merger = runtime.store.guards([*(baseline.resource for baseline in baselines), *forgotten]), _Merger()
    gone = _let_go(runtime, [one.resource for one in baselines if one.revision and one.resource not in guards])
    merged = [_baseline(one, guards.get(one.resource), merger) for one in baselines if one.resource not in gone]
    stored = runtime.scopes.all()
    wanted = {name: _scope(runtime, name, scope, stored.get(name), merger) for name, scope in scopes.items()}
    if merger.conflicts:
        raise Conflicts(merger.conflicts)

    # The table keeps the mark of a resource that is adopted again, so one without it has not been forgotten here.
    marked = runtime.scopes.forgotten() if forgotten else {}
    leaving = [guards[resource] for resource in forgotten if resource in guards and resource not in marked]
    clusters = (guard.resource for guard in leaving if kind_of(guard.resource).is_cluster)
    ended = {cluster_scope(kind_of(arn).cluster_of(arn)) for arn in clusters} & stored.keys() - scopes.keys()
    known = {*(baseline.resource for baseline in merged), *forgotten}
    changed: dict[str, Scope | None] = {
        name: scope if name in stored else _with_members(runtime, name, scope, known, bool(scopes[name].revision))
        for name, scope in wanted.items()
        if scope != stored.get(name)
    }
    return Import(
        [*import_baselines(runtime, merged), *forget(leaving)],
        changed | dict.fromkeys(sorted(ended)),
        [resource for resource in forgotten if resource not in guards and resource not in marked],
        merger.kept,
        sorted(gone),
        [resource for resource in forgotten if resource in guards and resource in marked],
    )


def _let_go(runtime: Runtime, unguarded: Collection[str]) -> set[str]:
    """Only the history tells these from a file that is meant for another account, or from a mistyped id."""
    missing = set(unguarded) - existing(runtime.aws, unguarded)
    return {one.resource for one in runtime.history.list(missing) if one.state is State.FORGOTTEN} if missing else set()


def _baseline(in_file: Baseline, guard: Guard | None, merger: _Merger) -> Baseline:
    if not guard or in_file.revision in (0, guard.baseline.revision) or is_from_elsewhere(in_file, guard):
        return in_file
    stored, ours = guard.baseline, pieces_of(in_file)
    if ours == pieces_of(stored):
        return in_file
    exported = stored.at(in_file.revision)
    pieces = merger.merged(
        stored.resource, in_file.revision, pieces_of(exported) if exported else None, ours, pieces_of(stored)
    )
    return replace(baseline_from(stored.resource, pieces), revision=stored.revision, held=in_file.held)


def _scope(runtime: Runtime, name: str, in_file: Scope, stored: Scope | None, merger: _Merger) -> Scope:
    if stored is None:
        return replace(in_file, revision=in_file.revision or 1)
    ours, theirs = policy_pieces(in_file.policy), policy_pieces(stored.policy)
    # `GuardClusters` may have been quicker than the import of an earlier stack's file.
    later = bool(runtime.settings.guard_clusters) and in_file.revision > stored.revision
    if ours != theirs and in_file.revision not in (0, stored.revision) and not later:
        exported = stored.earlier.get(in_file.revision)
        ours = merger.merged(name, in_file.revision, policy_pieces(exported) if exported else None, ours, theirs)
    new = stored if ours == theirs else stored.under(policy_from(ours))
    return replace(new, revision=in_file.revision, earlier={}) if later else new


def _with_members(runtime: Runtime, name: str, scope: Scope, known: set[str], exported: bool) -> Scope:
    """The others are its newcomers. A scope outlives its cluster, so an export may have one."""
    try:
        return replace(scope, members=tuple(sorted(known.intersection(discover(runtime.aws, name, scope.edition)))))
    except Refused as refusal:
        if exported:
            return scope
        raise Refused(str(refusal), name) from None
