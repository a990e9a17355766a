"""An alert that the sandbox published, on the terminal."""

from collections.abc import Iterator

from undrift.alerts.message import AlertView
from undrift.alerts.text import change_lines, story
from undrift_cli.diffs import SEVERITIES, signed
from undrift_cli.terminal import COMMAND, Line, indented


def alert_lines(alert: AlertView, brief: bool = False) -> Iterator[Line]:
    """`brief` leaves out what only a real incident's reader needs: where the call came from, and the ids."""
    yield [(alert.severity.upper(), SEVERITIES[alert.severity]), " ", (alert.summary, "bold")]
    for incident in alert.incidents:
        yield from story(incident, alert.summary)
        yield from indented([signed(line)] for line in change_lines(incident, 10))
        for command in incident.commands[: 1 if brief else None]:
            yield [f"{command.purpose}: ", (command.command, COMMAND)]
        if not brief:
            yield [(" ".join(filter(None, (f"Incident {incident.id}.", incident.origin))), "dim")]
