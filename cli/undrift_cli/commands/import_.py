"""`import`."""

from pathlib import Path
from typing import Annotated

import typer

from undrift.alerts.phrases import count
from undrift.controller.compare import compare
from undrift.model.resource import Mode, Refused
from undrift.operations import baselines
from undrift_cli import baseline_file
from undrift_cli.errors import Exit
from undrift_cli.invocation import Writing
from undrift_cli.revisions import store, warn_of_wildcards
from undrift_cli.terminal import Line


def import_(cli: Writing, file: Annotated[Path, typer.Argument(metavar="FILE", help="As `export` writes it.")]) -> Exit:
    """Resources that it does not list are left alone. A stale `revision` is refused."""
    loaded, runtime = baseline_file.load(file), cli.runtime
    try:
        with cli.term.progress("Reading"):
            revisions = baselines.import_baselines(runtime, loaded.baselines)
    except Refused as refusal:
        raise Refused(loaded.locate(refusal)) from None
    warn_of_wildcards(cli, [arn for baseline in loaded.baselines for arn in baseline.policy.trust])
    # Where the file and AWS differ, storing it makes drift.
    with cli.term.progress("Comparing", len(revisions)) as advance:
        drifted = [one for one in compare(cli.aws, (r.new for r in revisions if r.new), advance) if one.drift]
    also: list[Line] = []
    for guard, _, drift in drifted:
        mode = guard.baseline.policy.mode
        automatic = mode is Mode.ENFORCE or (mode is not Mode.ALERT and any(item.pinned for item in drift))
        ending = "undrift will write what is enforced or pinned" if automatic else "`fix` writes the baseline"
        also.append([(f"{guard.resource} differs from this in {count(len(drift), 'item')}: {ending}.", "yellow")])
    more = {"drifted": [one.guard.resource for one in drifted]}
    store(cli, revisions, also=also, idle="the stored baselines are the same", more=more)
    return Exit.FINE
