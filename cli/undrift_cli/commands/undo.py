"""`undo`."""

from typing import Annotated

import typer

from undrift.model.resource import Refused
from undrift.operations.fix import Ending, plan_undo
from undrift_cli.errors import Exit
from undrift_cli.invocation import Writing
from undrift_cli.repairs import Force, run_repairs


def undo(
    cli: Writing,
    incident: Annotated[str, typer.Argument(metavar="INCIDENT", help="From an alert or `history`.")],
    force: Force = False,
) -> Exit:
    """It writes with your credentials. The change then stays until someone runs `fix` or `accept`."""
    if not incident.strip():  # DynamoDB takes no empty key.
        raise Refused("say which incident; `undrift history` lists them")
    job = plan_undo(cli.runtime, incident)
    reports = run_repairs(cli, [job], force, "The change is back, and stays until someone runs `fix` or `accept`.", {})
    return Exit.of(job.plan.unfixable or any(report.ending is not Ending.DONE for report in reports))
