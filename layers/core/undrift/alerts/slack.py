"""Whatever arrives on the topic, as a Slack message. Pure."""

from contextlib import suppress

from msgspec import DecodeError, Struct, field, json

from undrift.alerts import text
from undrift.alerts.message import AlertView, IncidentView
from undrift.alerts.phrases import printable
from undrift.aws.clients import Json
from undrift.model.finding import Severity
from undrift.model.incident import State

# Slack takes 50 blocks, 3,000 characters in a text object, and 40,000 in all.
MAX_CHARACTERS = 2900
MAX_IN_ALL = 30_000
MAX_INCIDENTS = 20
ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
ICONS = {Severity.CRITICAL: ":rotating_light:", Severity.WARNING: ":warning:", Severity.INFO: ":information_source:"}
ENDED = ":white_check_mark:"


class Alarm(Struct, kw_only=True):
    """A CloudWatch alarm's notification."""

    name: str = field(name="AlarmName")
    arn: str = field(default="", name="AlarmArn")
    description: str | None = field(default=None, name="AlarmDescription")
    state: str = field(name="NewStateValue")
    reason: str = field(default="", name="NewStateReason")


def payload(subject: str | None, message: str) -> Json | None:
    """None for the later parts of a split alert: the first has the summary, and more than Slack can show."""
    with suppress(DecodeError, RecursionError):
        alert = json.decode(message, type=AlertView)
        return _alert(alert) if alert.part == 1 else None
    with suppress(DecodeError, RecursionError):
        return _alarm(json.decode(message, type=Alarm))
    title = printable(subject or "A message on undrift's topic")
    return _message(title, [_section(escape(title)), _section(_code(message.splitlines()))])


def escape(words: str, most: int = MAX_CHARACTERS) -> str:
    """Without `<`, text cannot be a mention or a link. It is never cut inside an escape."""
    # Slack has no escape for a backtick, and three would begin or end a code block.
    escaped = words.translate(ESCAPES).replace("``", "\N{MODIFIER LETTER GRAVE ACCENT}" * 2)
    if len(escaped) <= most:
        return escaped
    kept = escaped[: most - 3]
    return f"{kept[: kept.rindex('&')] if kept.rfind('&') > kept.rfind(';') else kept}..."


def _code(lines: list[str], most: int = MAX_CHARACTERS) -> str:
    shown = "\n".join(map(printable, lines))
    return f"```\n{escape(shown, most)}\n```"


def _markup(markup: str) -> Json:
    return {"type": "mrkdwn", "text": markup, "verbatim": True}  # Or Slack turns bare @here and URLs into links.


def _section(markup: str) -> Json:
    return {"type": "section", "text": _markup(markup)}


def _context(markup: str) -> Json:
    return {"type": "context", "elements": [_markup(markup)]}


def _message(fallback: str, blocks: list[Json]) -> Json:
    inert = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
    return {"text": escape(fallback), "blocks": blocks, **inert}


def _alert(alert: AlertView) -> Json:
    over = all(incident.state in (State.RESOLVED, State.FOLLOWED) for incident in alert.incidents)
    blocks = [_section(f"{ENDED if over else ICONS[alert.severity]} *{escape(alert.summary)}*")]
    room, shown = MAX_IN_ALL, 0
    for incident in alert.incidents[:MAX_INCIDENTS]:
        more = _in_full(incident, alert.summary) if alert.total == 1 else _in_brief(incident)
        room -= len(str(more))
        if room < 0:
            break
        blocks += more
        shown += 1
    if shown < alert.total:
        blocks.append(_section(f"{alert.total - shown} more:\n{_code([alert.deployment.command('history')])}"))
    return _message(alert.summary, [*blocks, _context(escape(text.footer(alert)))])


def _in_full(incident: IncidentView, told: str) -> list[Json]:
    story, changes = text.story(incident, told), text.change_lines(incident, 15)
    parts = (story and escape("\n".join(story)), changes and _code(changes), _commands(incident))
    return [*(_section(part) for part in parts if part), _trace(incident)]


def _in_brief(incident: IncidentView) -> list[Json]:
    changes = text.change_lines(incident, 5)
    parts = (escape(" ".join(text.story(incident, "")), 1100), changes and _code(changes, 600), _commands(incident))
    return [_section("\n".join(part for part in parts if part)), _trace(incident)]


def _commands(incident: IncidentView) -> str:
    """Each in a block of its own, so that it can be copied whole."""
    lines: list[str] = []
    for one in incident.commands:
        lines.append(f"{escape(one.purpose)}:\n{_code([one.command])}")
        if sum(map(len, lines)) > 1200:  # A command that is cut short is worse than none.
            lines.pop()
    return "\n".join(lines)


def _trace(incident: IncidentView) -> Json:
    link = incident.link and f"<{escape(incident.link, 1500)}|Open in the AWS console>"
    parts = (escape(incident.origin or "", 1000), f"Incident {escape(incident.id, 100)}", link)
    return _context(" \N{MIDDLE DOT} ".join(filter(None, parts)))


def _alarm(alarm: Alarm) -> Json:
    """The stack's alarms describe the fault, and end with `Run:` and a command."""
    fault, _, command = (alarm.description or "").partition("Run: ")
    name = printable(alarm.name)
    icon, title = {
        "ALARM": (ICONS[Severity.CRITICAL], printable(fault.strip()) or f"Alarm {name} is firing."),
        "OK": (ENDED, f"Alarm {name} is clear."),
    }.get(alarm.state, (ICONS[Severity.WARNING], f"Alarm {name} has no data."))
    blocks = [_section(f"{icon} *{escape(title)}*")]
    if command and alarm.state == "ALARM":
        blocks.append(_section(f"To find the fault:\n{_code([command.strip()])}"))
    arn = alarm.arn.split(":")
    where = f"Account {arn[4]}, {arn[3]}. " if len(arn) > 5 else ""
    return _message(title, [*blocks, _context(escape(printable(f"{where}Alarm {name}. {alarm.reason}")))])
