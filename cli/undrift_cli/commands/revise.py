"""`accept`, `forget`, `pause` and `resume`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated

import typer

from undrift.controller.compare import compare
from undrift.model.scope import EVERYTHING
from undrift.model.status import Pause
from undrift.operations import baselines, pauses, scopes
from undrift.operations.commit import extend_pauses, pausing
from undrift_cli.durations import seconds_in
from undrift_cli.errors import Exit
from undrift_cli.invocation import Writing
from undrift_cli.revisions import changing_scopes, store
from undrift_cli.which import Which, scope_name, unguarded, was_guarded


def accept(cli: Writing, which: Which) -> Exit:
    """The resources themselves are not touched."""
    guards = which.required().guards(cli)
    with cli.term.progress("Reading", len(guards)) as advance:
        found = list(compare(cli.aws, guards.values(), advance))
    revisions = baselines.accept(
        cli.runtime, [g for g, live, drift in found if drift or not live or g.baseline.arrival]
    )
    deleted = sorted({one.guard.resource for one in found if one.live is None} - {one.resource for one in revisions})
    for resource in deleted:
        cli.term.note(cli.suggest(f"{resource} was deleted. If it is meant to be gone", "forget", resource))
    written = store(cli, revisions, idle="there is no drift to accept", more={"deleted": deleted})
    return Exit.of(deleted or (revisions and not written))


def forget(cli: Writing, which: Which) -> Exit:
    """The resources themselves are not touched. What another guarded cluster shares is spared."""
    runtime, scope = cli.runtime, which.required().scope(cli)
    release = scopes.Release(which.guards(cli, or_let_go=True), {}, []) if which.ids else scopes.release(runtime, scope)
    if scope and not any(release) and not was_guarded(cli, scope):
        raise unguarded(cli, scope_name(scope))
    for resource, cluster in release.spared.items():
        cli.term.note(f"Sparing {resource}: cluster {cluster} shares it.")
    store(
        cli,
        baselines.forget(release.guards.values()),
        idle="nothing is guarded but what is shared" if release.spared else "nothing is guarded",
        also=[f"Sweeps will stop adopting newcomers in {scope_name(name)}." for name in release.scopes],
        around=changing_scopes(runtime, release.scopes, partial(scopes.drop, runtime, release.scopes)),
        more={"spared": release.spared},
    )
    return Exit.FINE


def pause(
    cli: Writing,
    which: Which,
    duration: Annotated[str, typer.Option("--for", metavar="SPAN", help="Such as 30m or 2h; at most 7d.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="For the alert and the history.")],
) -> Exit:
    """What changes meanwhile is listed when the pause ends, and stays until someone runs `fix` or `accept`."""
    seconds, guards = seconds_in(duration, "--for"), which.required().guards(cli)
    new, scope = pauses.new_pause(seconds, reason, cli.operator, cli.runtime.clock.now()), _wide(cli, which)
    store(
        cli,
        [pausing(guard, new) for guard in guards.values()],
        idle="nothing is guarded",
        also=["Whatever undrift starts to guard there meanwhile is paused too."] if scope else [],
        around=_pausing_scope(cli, scope, new) if scope else None,
    )
    return Exit.FINE


def resume(cli: Writing, which: Which) -> Exit:
    """What changed during the pause stays. Only `--all` releases the brake."""
    guards, scope = which.required().guards(cli), _wide(cli, which)
    braked = bool(cli.runtime.brake.notices())
    if braked and not which.everything:
        cli.term.note(cli.suggest("The brake is on. To release it", "resume", "--all"))
    release, wide = braked and which.everything, pauses.paused_within(cli.runtime, scope, guards) if scope else {}
    also = ["What undrift starts to guard there is no longer paused."] if wide else []
    store(
        cli,
        pauses.resume(cli.runtime, guards.values()),
        also=[*also, "The brake is released, and what it held back is repaired."] if release else also,
        around=_resuming_scopes(cli, wide, release),
        idle="nothing is paused",
        more={"releases_brake": release},
    )
    return Exit.FINE


def _wide(cli: Writing, which: Which) -> str | None:
    return EVERYTHING if which.everything else which.scope(cli)


@contextmanager
def _pausing_scope(cli: Writing, scope: str, new: Pause) -> Iterator[None]:
    cli.runtime.pauses.start(scope, new)
    yield
    extend_pauses(cli.runtime)


@contextmanager
def _resuming_scopes(cli: Writing, wide: dict[str, Pause], release_brake: bool) -> Iterator[None]:
    for scope, its_pause in wide.items():
        cli.runtime.pauses.end(scope, its_pause)
    yield
    if release_brake:
        pauses.release_brake(cli.runtime, cli.operator)
