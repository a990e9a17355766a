"""`history`."""

from collections.abc import Iterator
from typing import Annotated

import typer
from msgspec import to_builtins

from undrift.alerts.message import view
from undrift.alerts.phrases import count, moment
from undrift.model.incident import Incident
from undrift_cli.aliases import incident_named
from undrift_cli.diffs import incident_lines
from undrift_cli.durations import seconds_in
from undrift_cli.errors import Exit
from undrift_cli.invocation import Deployed
from undrift_cli.terminal import Line
from undrift_cli.which import Which, unguarded, was_guarded

MAX_CHANGES = 10


def history(
    cli: Deployed, which: Which, since: Annotated[str, typer.Option(metavar="SPAN", help="How far back.")] = "7d"
) -> Exit:
    """Newest first: drift, repairs, follows and operators' actions. A forgotten resource can be named by its id."""
    seconds, runtime = seconds_in(since, "--since"), cli.runtime
    named = filter(None, (incident_named(cli, typed) for typed in which.ids or ()))
    start = max(min([runtime.clock.now() - seconds, *(incident.seen_at for incident in named)]), 0)
    resources = _named(cli, which) if which.ids else list(which.guards(cli)) if which.scope(cli) else None
    with cli.term.progress("Reading"):
        incidents = list(runtime.history.list(resources, start))
    data = [to_builtins(view(incident, cli.place)) for incident in incidents] if cli.as_json else []
    cli.term.result(data, _lines(cli, incidents, start))
    return Exit.FINE


def _named(cli: Deployed, which: Which) -> list[str]:
    """An empty history for a mistyped id would read as good news."""
    resources = which.resources(cli)
    for resource in sorted(resources - cli.runtime.store.guards(resources).keys()):
        if not was_guarded(cli, resource):
            raise unguarded(cli, resource)
    return resources


def _lines(cli: Deployed, incidents: list[Incident], start: float) -> Iterator[Line]:
    for incident in incidents:
        yield from incident_lines(incident, cli.place, MAX_CHANGES if incident.call or incident.open else 3)
        yield ""
    yield f"{count(len(incidents), 'incident')} since {moment(start)}."
