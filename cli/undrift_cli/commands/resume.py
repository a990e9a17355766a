"""`resume`."""

from collections.abc import Iterator
from contextlib import contextmanager

from undrift.model.status import Pause
from undrift.operations import pauses
from undrift.operations.commit import end_pauses
from undrift_cli.errors import Exit
from undrift_cli.invocation import Writing
from undrift_cli.revisions import store
from undrift_cli.which import Which


def resume(cli: Writing, which: Which) -> Exit:
    """What changed during the pause stays. Only `--all` releases the brake."""
    guards, scope = which.required().guards(cli, newcomers=True), which.pause_scope(cli)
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


@contextmanager
def _resuming_scopes(cli: Writing, wide: dict[str, Pause], release_brake: bool) -> Iterator[None]:
    for scope, its_pause in wide.items():
        cli.runtime.pauses.end(scope, its_pause)
    yield
    end_pauses(cli.runtime, wide.values(), cli.operator)
    if release_brake:
        pauses.release_brake(cli.runtime, cli.operator)
