"""`doctor`."""

import json
from collections.abc import Iterator
from typing import Annotated

import typer
from botocore.exceptions import BotoCoreError, ClientError

from undrift.alerts.phrases import span
from undrift.aws.clients import is_transient
from undrift.model.incident import Change
from undrift_cli import canary as bird
from undrift_cli.diffs import change_line, title
from undrift_cli.errors import Exit
from undrift_cli.health import Health, examine, unchecked
from undrift_cli.invocation import Writing
from undrift_cli.probe import follow_test_alert
from undrift_cli.terminal import COMMAND, Line, columns, indented

SKIPPED = Health("skipped: the change needs an adopted resource whose tags are guarded, with no pause or open incident")


def doctor(
    cli: Writing,
    canary: Annotated[
        bool,
        typer.Option("--canary", help="Also time a real change's round trip, and follow a test alert to each channel."),
    ] = False,
) -> Exit:
    """The trail, the rules, the last sweep, every way an alert leaves, and this account's CloudTrail records.

    Only `--canary` writes.
    """
    where, seconds, tried = cli.where, None, {}
    # These come first, since a test alert that gets through clears the note of an earlier post that did not.
    if canary and _approved(cli, planned := bird.plan_canary(cli.runtime)):
        try:
            with cli.term.progress("Sending a test alert"):
                tried = follow_test_alert(cli) | {"canary": SKIPPED}
            if planned:
                with cli.term.progress("Waiting for the function"):
                    flight = bird.fly(cli.runtime, planned)
                tried["canary"], seconds = _judged(flight, planned), flight.seconds
        except (BotoCoreError, ClientError) as error:
            if not is_transient(error):
                raise
            tried["canary"] = unchecked(cli, error)
    with cli.term.progress("Checking"):
        checks = dict(examine(cli)) | tried
    listed = [
        {"name": name, "ok": one.ok, "detail": one.detail, "cure": one.cure or None, "samples": one.samples}
        for name, one in checks.items()
    ]
    healthy = all(one.ok for one in checks.values())
    data = where | {"ok": healthy, "checks": listed, "canary_seconds": seconds and round(seconds, 2)}
    cli.term.result(data, [*([] if canary else [cli.heading]), "", *_lines(checks)])
    return Exit.of(not healthy)


def _approved(cli: Writing, canary: bird.Canary | None) -> bool:
    test = "Every subscriber gets a test alert."
    if not canary:
        return cli.approve(["", test])
    tag = change_line(Change(canary.ref, None, bird.VALUE), "removed again afterwards; subscribers may get an alert")
    return cli.approve(["", title("~", canary.resource), *indented([tag], "    "), "", test])


def _judged(flight: bird.Flight, canary: bird.Canary) -> Health:
    if flight.seconds is None:
        cure = "Check the trail and the rules, and read the function's log."
        return Health(f"the function had not heard of the tag after {span(bird.PATIENCE)}", cure)
    took = f"{flight.seconds:.1f} s from the change until the function had handled its event"
    if not flight.settled:
        return Health(f"{took}, but its incident has not ended", f"Run `undrift check {canary.resource}`.")
    return Health(took)


def _lines(checks: dict[str, Health]) -> Iterator[Line]:
    marks = {True: ("ok", "green"), False: ("FAIL", "bold red")}
    table = columns([[marks[one.ok], (name, "bold"), one.detail] for name, one in checks.items()])
    for line, one in zip(table, checks.values(), strict=True):
        yield line
        for step in one.cure.splitlines():
            yield ["      ", (step, COMMAND)]
        for sample in one.samples:
            yield ["      ", (json.dumps(sample), "dim")]
