"""`pause`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from undrift.model.status import Pause
from undrift.operations import pauses
from undrift.operations.commit import extend_pauses, pausing
from undrift_cli.durations import seconds_in
from undrift_cli.errors import Exit
from undrift_cli.invocation import Writing
from undrift_cli.revisions import store
from undrift_cli.which import Which


def pause(
    cli: Writing,
    which: Which,
    duration: Annotated[str, typer.Option("--for", metavar="SPAN", help="Such as 30m or 2h; at most 7d.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="For the alert and the history.")],
) -> Exit:
    """What changes meanwhile is listed when the pause ends, and stays until someone runs `fix` or `accept`."""
    seconds, guards = seconds_in(duration, "--for"), which.required().guards(cli)
    new, scope = pauses.new_pause(seconds, reason, cli.operator, cli.runtime.clock.now()), which.pause_scope(cli)
    store(
        cli,
        [pausing(guard, new) for guard in guards.values()],
        idle="nothing is guarded",
        also=["Whatever undrift starts to guard there meanwhile is paused too."] if scope else [],
        around=_pausing_scope(cli, scope, new) if scope else None,
    )
    return Exit.FINE


@contextmanager
def _pausing_scope(cli: Writing, scope: str, new: Pause) -> Iterator[None]:
    cli.runtime.pauses.start(scope, new)
    yield
    extend_pauses(cli.runtime)
