"""`accept`."""

from undrift.controller.compare import compare
from undrift.operations import baselines
from undrift_cli.errors import Exit
from undrift_cli.invocation import Writing
from undrift_cli.revisions import store
from undrift_cli.which import Which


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
