"""`accept`, `forget`, `pause` and `resume`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated

import typer

from undrift.controller.compare import compare
from undrift.operations import baselines, pauses, scopes
from undrift_cli.durations import seconds_in
from undrift_cli.errors import Exit
from undrift_cli.invocation import Writing
from undrift_cli.revisions import changing_scopes, store
from undrift_cli.which import Which, scope_name, unguarded


def accept(cli: Writing, which: Which) -> Exit:
    """The resources themselves are not touched."""
    guards = which.required().guards(cli)
    with cli.term.progress("Reading", len(guards)) as advance:
        found = list(compare(cli.aws, guards.values(), advance))
    deleted = [one.guard.resource for one in found if one.live is None]
    for resource in deleted:
        cli.term.note(cli.suggest(f"{resource} was deleted. If it is meant to be gone", "forget", resource))
    revisions = baselines.accept(cli.runtime, [one.guard for one in found if one.drift])
    written = store(cli, revisions, idle="there is no drift to accept", more={"deleted": deleted})
    return Exit.of(deleted or (revisions and not written))


def forget(cli: Writing, which: Which) -> Exit:
    """The resources themselves are not touched. What another guarded cluster shares is spared."""
    runtime, scope = cli.runtime, which.required().scope(cli)
    release = scopes.Release(which.guards(cli), {}, []) if which.ids else scopes.release(runtime, scope)
    if scope and not any(release):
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
    store(cli, pauses.pause(cli.runtime, guards.values(), seconds, reason, cli.operator), idle="nothing is guarded")
    return Exit.FINE


def resume(cli: Writing, which: Which) -> Exit:
    """What changed during the pause stays. Only `--all` releases the brake."""
    guards = which.required().guards(cli)
    braked = cli.runtime.brake.notice() is not None
    if braked and not which.everything:
        cli.term.note(cli.suggest("The brake is on. To release it", "resume", "--all"))
    release = braked and which.everything
    store(
        cli,
        pauses.resume(cli.runtime, guards.values()),
        also=["The brake is released, and what it held back is repaired."] if release else [],
        around=_releasing_brake(cli) if release else None,
        idle="nothing is paused",
        more={"releases_brake": release},
    )
    return Exit.FINE


@contextmanager
def _releasing_brake(cli: Writing) -> Iterator[None]:
    yield
    pauses.release_brake(cli.runtime, cli.operator)
