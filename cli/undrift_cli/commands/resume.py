"""`resume`."""

from collections.abc import Iterator
from contextlib import contextmanager

from undrift.alerts.names import resource_name
from undrift.controller.naming import own_names
from undrift.kinds.registry import shown
from undrift.model.incident import Change
from undrift.model.status import Guard, Pause
from undrift.operations import pauses
from undrift.operations.commit import end_pauses
from undrift_cli.diffs import change_line
from undrift_cli.errors import Exit
from undrift_cli.invocation import Writing
from undrift_cli.revisions import store
from undrift_cli.terminal import Line, indented
from undrift_cli.which import Which

MAX_SHOWN = 10


def resume(cli: Writing, which: Which) -> Exit:
    """What changed during the pause stays. Only `--all` releases the brake."""
    guards, scope = which.required().guards(cli, newcomers=True), which.pause_scope(cli)
    braked = bool(cli.runtime.brake.notices())
    if braked and not which.everything:
        cli.term.note(cli.suggest("The brake is on. To release it", "resume", "--all"))
    release, wide = braked and which.everything, pauses.paused_within(cli.runtime, scope, guards) if scope else {}
    also: list[Line] = ["What undrift starts to guard there is no longer paused."] if wide else []
    revisions = pauses.resume(cli.runtime, guards.values())
    also += _staying(cli, [revision.guard for revision in revisions])
    store(
        cli,
        revisions,
        also=[*also, "The brake is released, and what it held back is repaired."] if release else also,
        around=_resuming_scopes(cli, wide, release),
        idle="nothing is paused",
        more={"releases_brake": release},
    )
    return Exit.FINE


def _staying(cli: Writing, guards: list[Guard]) -> Iterator[Line]:
    """As far as the function has seen it. The alert that ends the pause has it all."""
    changes = [
        (guard, Change(ref, guard.baseline.items.get(ref), item.found))
        for guard in guards
        for ref, item in guard.status.items.items()
        if item.drifting and guard.pause and item.since >= guard.pause.since and not item.trusted
    ]
    if changes:
        yield "This was changed during the pause, and stays until `accept` or `fix`:"
    for guard, change in changes[:MAX_SHOWN]:
        name = resource_name(guard.resource, own_names(guard.baseline))
        yield from indented([change_line(shown(guard.resource, change), name)])
    if len(changes) > MAX_SHOWN:
        yield cli.suggest(f"For the other {len(changes) - MAX_SHOWN}", "check")


@contextmanager
def _resuming_scopes(cli: Writing, wide: dict[str, Pause], release_brake: bool) -> Iterator[None]:
    for scope, its_pause in wide.items():
        cli.runtime.pauses.end(scope, its_pause)
    yield
    end_pauses(cli.runtime, wide.values(), cli.operator)
    if release_brake:
        pauses.release_brake(cli.runtime, cli.operator)
