"""An alert that the sandbox published, on the terminal."""

from collections.abc import Iterator

from undrift.alerts.message import AlertView
from undrift.alerts.text import layout, notice, worth_telling
from undrift_cli.diffs import SEVERITIES, signed
from undrift_cli.terminal import COMMAND, Line, indented


def alert_lines(alert: AlertView, brief: bool = False) -> Iterator[Line]:
    """`brief` leaves out what only a real incident's reader needs: where the call came from, and the ids."""
    yield [(alert.severity.upper(), SEVERITIES[alert.severity]), " ", (alert.summary, "bold")]
    yield from notice(alert)
    for incident in worth_telling(alert):
        story, changes, more_story, more_changes = layout(incident, alert.summary, 10)
        yield from story
        yield from indented([signed(line)] for line in changes)
        for command in incident.commands[: 1 if brief else None]:
            yield [f"{command.purpose}: ", (command.command, COMMAND)]
        yield from more_story
        yield from indented([signed(line)] for line in more_changes)
        if not brief:
            yield [(" ".join(filter(None, (f"Incident {incident.id}.", incident.origin))), "dim")]
