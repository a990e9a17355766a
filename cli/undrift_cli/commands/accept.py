"""`accept`."""

from typing import Annotated

import typer

from undrift.controller.compare import compare
from undrift.model.resource import Refused
from undrift.operations import baselines, findings
from undrift_cli.aliases import check_only_theirs
from undrift_cli.diffs import finding_data, finding_line
from undrift_cli.errors import Exit
from undrift_cli.invocation import Writing
from undrift_cli.revisions import store
from undrift_cli.which import Which


def accept(
    cli: Writing,
    which: Which,
    finding: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Accept this blocked path or health issue instead, until it ends."),
    ] = None,
) -> Exit:
    """The resources themselves are not touched."""
    if finding:
        return _accept_findings(cli, which, finding)
    guards = which.required().guards(cli)
    with cli.term.progress("Reading", len(guards)) as advance:
        found = list(compare(cli.aws, guards.values(), advance))
    check_only_theirs(cli, which.ids or (), ((one.guard.resource, d.ref) for one in found for d in one.drift))
    revisions = baselines.accept(
        cli.runtime, [g for g, live, drift in found if drift or not live or g.baseline.arrival]
    )
    deleted = sorted({one.guard.resource for one in found if one.live is None} - {one.resource for one in revisions})
    for resource in deleted:
        cli.term.note(cli.suggest(f"{resource} was deleted. If it is meant to be gone", "forget", resource))
    written = store(cli, revisions, idle="there is no drift to accept", more={"deleted": deleted})
    return Exit.of(deleted or (revisions and not written))


def _accept_findings(cli: Writing, which: Which, names: list[str]) -> Exit:
    if which.given:
        raise Refused("a finding's id names its cluster: give --finding alone")
    with cli.term.progress("Reading"):
        found = [findings.named(cli.runtime, name) for name in dict.fromkeys(name.strip().lower() for name in names)]
    new = [sighting for sighting in found if not sighting.accepted_by]
    warning = "While it lasts it is not alerted, and nothing is restored to reopen such a path."
    written = bool(new) and cli.approve(["", *map(finding_line, new), "", warning])
    for sighting in new if written else ():
        findings.accept(cli.runtime, sighting, cli.operator)
        sighting.accepted_by = cli.operator
    ending = "Accepted." if written else "Dry run: nothing was written." if new else "Nothing to do: accepted already."
    cli.term.result(cli.where | {"written": written, "findings": list(map(finding_data, found))}, [ending])
    return Exit.of(new and not written)
