"""`import`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from undrift.alerts.phrases import count, listed
from undrift.controller.compare import Comparison, compare
from undrift.kinds.registry import shown
from undrift.model.incident import Change, State
from undrift.model.resource import Mode, Refused
from undrift.operations.commit import note_action
from undrift.operations.imports import Conflicts, Import, plan_import
from undrift.operations.merge import Conflict, Piece
from undrift_cli import baseline_file
from undrift_cli.diffs import change_line
from undrift_cli.errors import Exit
from undrift_cli.invocation import Writing
from undrift_cli.revisions import changing_scopes, store, warn_of_wildcards
from undrift_cli.terminal import Line, indented
from undrift_cli.which import scope_name

MAX_CONFLICTS = 50
MAX_NAMED = 5


def import_(cli: Writing, file: Annotated[Path, typer.Argument(metavar="FILE", help="As `export` writes it.")]) -> Exit:
    """What it does not list is left alone. Its edits are merged with later revisions, unless they conflict."""
    loaded, runtime = baseline_file.load(file), cli.runtime
    try:
        with cli.term.progress("Reading"):
            plan = plan_import(runtime, loaded.baselines, loaded.scopes, loaded.forgotten)
    except Refused as refusal:
        if isinstance(refusal, Conflicts):
            cli.term.note(*_conflict_lines(loaded, refusal))
        raise Refused(loaded.locate(refusal)) from None
    policies = [one.policy for one in loaded.baselines] + [one.policy for one in loaded.scopes.values()]
    warn_of_wildcards(cli, [arn for policy in policies for arn in policy.trust])
    cli.term.note(*_merge_lines(plan))
    # Where the file and AWS differ, storing it makes drift.
    with cli.term.progress("Comparing", len(plan.revisions)) as advance:
        drifted = [one for one in compare(cli.aws, (r.new for r in plan.revisions if r.new), advance) if one.drift]
    store(
        cli,
        plan.revisions,
        also=[*_drift_lines(drifted), *_coverage_lines(plan)],
        around=_covering(cli, plan),
        idle="the file has no edit that is not stored" if plan.kept else "the stored baselines are the same",
        more={
            "drifted": [one.guard.resource for one in drifted],
            "scopes": list(plan.scopes),
            "forgotten": plan.forgotten,
            "kept": plan.kept,
            "skipped": plan.gone,
        },
    )
    return Exit.FINE


@contextmanager
def _covering(cli: Writing, plan: Import) -> Iterator[None]:
    """The marks come before the scopes, or a sweep could adopt what was forgotten."""
    runtime = cli.runtime

    def change() -> None:
        runtime.scopes.mark_forgotten(plan.forgotten)
        for name, scope in plan.scopes.items():
            runtime.scopes.put(name, scope)

    try:
        with changing_scopes(runtime, plan.scopes, change):
            yield
    except BaseException:
        runtime.scopes.mark_forgotten(plan.forgotten, forgotten=False)
        raise
    if not plan.revisions:
        parts = {"scope": plan.scopes, "forgotten resource": plan.forgotten}
        about = listed([count(len(some), noun) for noun, some in parts.items() if some])
        note_action(runtime, State.IMPORTED, about, cli.operator)


def _some(words: Sequence[str]) -> str:
    return listed(words if len(words) <= MAX_NAMED else [*words[:MAX_NAMED], f"{len(words) - MAX_NAMED} more"])


def _merge_lines(plan: Import) -> Iterator[Line]:
    for name, kept in plan.kept.items():
        yield f"Keeping what later revisions of {name} did to {_some(kept)}."
    for resource in plan.gone:
        yield f"Skipping {resource}, which was deleted and is no longer guarded."
    for resource in plan.readopted:
        yield f"Keeping {resource}, which was adopted again after it was forgotten."
    if plan.kept or plan.gone or plan.readopted:
        yield "The file is behind the table: export it again afterwards."


def _drift_lines(drifted: Sequence[Comparison]) -> Iterator[Line]:
    for guard, drift in ((one.guard, one.drift) for one in drifted):
        mode = guard.baseline.policy.mode
        free = [item for item in drift if item.ref not in guard.owed_holds and not guard.status.item(item.ref).hold]
        if held := len(drift) - len(free):
            yield [(f"{guard.resource} differs in {count(held, 'held item')}, which only `fix` writes.", "yellow")]
        if free:
            automatic = mode is Mode.ENFORCE or (mode is not Mode.ALERT and any(item.pinned for item in free))
            ending = "undrift will write what is enforced or pinned" if automatic else "`fix` writes the baseline"
            yield [(f"{guard.resource} differs from this in {count(len(free), 'item')}: {ending}.", "yellow")]


def _coverage_lines(plan: Import) -> Iterator[Line]:
    for name, scope in plan.scopes.items():
        if scope is None:
            yield f"Sweeps will stop adopting newcomers in {scope_name(name)}."
        else:
            trusting = f", trusting {listed(scope.policy.trust)}" if scope.policy.trust else ""
            yield f"Sweeps will adopt newcomers in {scope_name(name)}, in {scope.policy.mode} mode{trusting}."
    if plan.forgotten:
        yield f"Sweeps will never adopt {_some(plan.forgotten)}."


def _conflict_lines(loaded: baseline_file.BaselineFile, conflicts: Conflicts) -> Iterator[Line]:
    found = [(name, conflict) for name, its in conflicts.found.items() for conflict in its]
    for name, conflict in found[:MAX_CONFLICTS]:
        yield [(loaded.locate(Refused(f"conflict in {name}", name, conflict.about)), "bold")]
        sides = {"in the file": conflict.in_file, "in the table": conflict.stored}
        yield from indented(_side(name, conflict, piece, where) for where, piece in sides.items())
    if len(found) > MAX_CONFLICTS:
        yield f"... and {count(len(found) - MAX_CONFLICTS, 'more conflict')}"


def _side(name: str, conflict: Conflict, piece: Piece | None, where: str) -> Line:
    before, after = (None if one is None else one.value for one in (conflict.exported, piece))
    if before is None and after is None:
        return f"{where}, its section is no longer guarded"
    return change_line(
        shown(name, Change(conflict.about, before, after)), where, "pinned" if piece and piece.pinned else ""
    )
