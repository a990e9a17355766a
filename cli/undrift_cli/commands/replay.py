"""`replay`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from undrift.aws.clients import Json
from undrift.kinds.events import Record
from undrift_cli.errors import Exit
from undrift_cli.invocation import Offline
from undrift_cli.records import read_records
from undrift_cli.terminal import Line, indented


def replay(cli: Offline, file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON, gzipped or not.")]) -> Exit:
    """Takes EventBridge envelopes, bare records, a CloudTrail log file or `aws cloudtrail lookup-events` output."""
    records = read_records(file)
    cli.term.result([_data(record) for record in records], _lines(records))
    return Exit.FINE


def _resources(record: Record) -> list[str]:
    return list(dict.fromkeys(cause.effect.target for cause in record.causes))


def _data(record: Record) -> Json:
    return {
        "event_name": record.name,
        "caller": record.caller.arn,
        "console": record.caller.console,
        "resources": _resources(record),
        "failed": record.failed,
    }


def _lines(records: list[Record]) -> Iterator[Line]:
    for record in records:
        yield [(record.name, "bold"), f" by {record.caller.arn}", (" (console)" * record.caller.console, "yellow")]
        sweeps = [f"names no resource, so every {kind.name} is checked" for kind in record.lost]
        nothing = "failed, so it changed nothing" if record.failed else "changes nothing that undrift guards"
        yield from indented(_resources(record) + sweeps or [[(nothing, "dim")]])
    if not records:
        yield "The file has no records."
