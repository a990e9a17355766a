"""Whatever arrives on the topic, as a Slack message. Pure.

Anyone with `sns:Publish` in the account can write to the topic. So the only commands shown are undrift's, and the only
links lead to the AWS console.
"""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from json import dumps
from typing import NamedTuple

from msgspec import DecodeError, json

from undrift.alerts import text
from undrift.alerts.alarms import Alarm
from undrift.alerts.commands import Deployment
from undrift.alerts.message import AlertView, IncidentView
from undrift.alerts.phrases import printable
from undrift.alerts.wording import AUDITS
from undrift.aws.clients import Json
from undrift.kinds.registry import CONSOLES
from undrift.model.finding import Severity
from undrift.model.incident import State

# Slack takes 50 blocks, and 3,000 characters in a text object. It documents 40,000 in all, but has refused 11,341.
MAX_IN_ALL = 10_000  # Of the JSON as it is sent, where a character outside ASCII takes six or twelve.
TEXT_SIZES = (2900, 1200, 400, 100)  # Of one text: the first at which the message fits.
MAX_SUMMARY = 300
MAX_COMMANDS = 1200
MAX_INCIDENTS = 20
ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
ICONS = {Severity.CRITICAL: ":rotating_light:", Severity.WARNING: ":warning:", Severity.INFO: ":information_source:"}
ENDED = ":white_check_mark:"
INERT = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
HOSTS = "|".join([r"[a-z0-9-]+\.console\.aws\.amazon\.com", *map(re.escape, CONSOLES.values())])
CONSOLE_LINK = re.compile(rf"https://({HOSTS})/[!-{{}}~]{{1,1000}}")  # With no space or bar, which would end it.


class Post(NamedTuple):
    payload: Json
    plain: Json  # The summary alone.
    incidents: list[IncidentView]


def post_for(subject: str | None, message: str, here: Deployment) -> Post | None:
    """None for the later parts of a split alert: the first has the summary, and more than Slack can show."""
    with suppress(DecodeError, RecursionError):
        alert = json.decode(message, type=AlertView)
        return _alert(alert, here) if alert.part == 1 else None
    with suppress(DecodeError, RecursionError):
        return _alarm(json.decode(message, type=Alarm), here)
    title = printable(subject or "A message on undrift's topic")
    quoted = "\n".join(f"| {printable(line)}" for line in message[: TEXT_SIZES[0]].splitlines())
    note = _context("undrift did not write this. Someone else published it to the topic.")
    payload = _fitted(title, lambda most: [_section(escape(f"{title}\n{quoted}", most)), note])
    return Post(payload, _plain(title), [])


def escape(words: str, most: int) -> str:
    """Without `<`, text cannot be a mention or a link. It is never cut inside an escape."""
    # Slack has no escape for a backtick, and three would begin or end a code block.
    escaped = words.translate(ESCAPES).replace("``", "\N{MODIFIER LETTER GRAVE ACCENT}" * 2)
    if len(escaped) <= most:
        return escaped
    kept = escaped[: most - 3]
    return f"{kept[: kept.rindex('&')] if kept.rfind('&') > kept.rfind(';') else kept}..."


def _code(lines: list[str], most: int = TEXT_SIZES[0]) -> str:
    shown = "\n".join(map(printable, lines))
    return f"```\n{escape(shown, most)}\n```"


def _markup(markup: str) -> Json:
    return {"type": "mrkdwn", "text": markup, "verbatim": True}  # Or Slack turns bare @here and URLs into links.


def _section(markup: str) -> Json:
    return {"type": "section", "text": _markup(markup)}


def _context(markup: str) -> Json:
    return {"type": "context", "elements": [_markup(markup)]}


def _plain(summary: str, more: str = "") -> Json:
    return {"text": " ".join(filter(None, (escape(summary, MAX_SUMMARY), escape(more, MAX_COMMANDS)))), **INERT}


def _fits(payload: Json) -> bool:
    return len(dumps(payload)) <= MAX_IN_ALL


def _fitted(summary: str, blocks: Callable[[int], list[Json]]) -> Json:
    candidates = (_plain(summary) | {"blocks": blocks(most)} for most in TEXT_SIZES)
    return next(filter(_fits, candidates), _plain(summary))


def _alert(alert: AlertView, here: Deployment) -> Post:
    states = {incident.state for incident in alert.incidents} - AUDITS.keys()
    over = bool(states) and states <= {State.RESOLVED, State.FOLLOWED}
    icon, history = ENDED if over else ICONS[alert.severity], here.command("history")

    incidents, opening = text.worth_telling(alert), text.notice(alert)
    total = alert.total - len(alert.incidents) + len(incidents)

    def blocks(most: int, shown: int = 1) -> list[Json]:
        made = [_section(f"{icon} *{escape(alert.summary, most)}*")]
        made += [_section(escape("\n".join(opening), most))] if opening else []
        for incident in incidents[:shown]:
            made += _in_full(incident, alert.summary, most) if total == 1 else _in_brief(incident, alert.summary, most)
        if shown < total:
            made.append(_section(f"{total - shown} more:\n{_code([history])}"))
        elif not total:
            made.append(_section(f"For the record:\n{_code([history])}"))
        return [*made, _context(escape(text.footer(alert), MAX_SUMMARY))]

    counts = range(min(len(incidents), MAX_INCIDENTS), 1, -1)
    several = (_plain(alert.summary) | {"blocks": blocks(TEXT_SIZES[1], shown)} for shown in counts)
    payload = next(filter(_fits, several), None) or _fitted(alert.summary, blocks)
    return Post(payload, _plain(alert.summary, f"Slack refused the details. Run: {history}"), alert.incidents)


def _in_full(incident: IncidentView, told: str, most: int) -> list[Json]:
    story, changes, more_story, more_changes = text.layout(incident, told, 15)
    parts = (
        story and escape("\n".join(story), most),
        changes and _code(changes, most),
        _commands(incident),
        more_story and escape("\n".join(more_story), most),
        more_changes and _code(more_changes, most),
    )
    return [*(_section(part) for part in parts if part), _trace(incident, most)]


def _in_brief(incident: IncidentView, told: str, most: int) -> list[Json]:
    laid = text.layout(incident, told, 5)
    story, changes = " ".join(laid.story + laid.more_story), laid.changes + laid.more_changes
    parts = (escape(story, min(most, 1100)), changes and _code(changes, min(most, 600)), _commands(incident))
    return [_section("\n".join(part for part in parts if part)), _trace(incident, most)]


def _commands(incident: IncidentView) -> str:
    """Each in a block of its own, so that it can be copied whole."""
    lines: list[str] = []
    for one in (one for one in incident.commands if _is_ours(one.command)):
        lines.append(f"{escape(one.purpose, 100)}:\n{_code([one.command])}")
        if sum(map(len, lines)) > MAX_COMMANDS:  # A command that is cut short is worse than none.
            lines.pop()
    return "\n".join(lines)


def _is_ours(command: str) -> bool:
    """Whether a shell would run undrift and nothing else, with every word quoted as `Deployment.command` quotes it."""
    try:
        words = shlex.split(command)
    except ValueError:
        return False
    return words[:1] == ["undrift"] and shlex.join(words) == command


def _trace(incident: IncidentView, most: int) -> Json:
    link = CONSOLE_LINK.fullmatch(incident.link or "")
    parts = (
        escape(incident.origin or "", min(most, 1000)),
        f"Incident {escape(incident.id, 100)}",
        link and f"<{escape(link[0], 1500)}|Open in the AWS console>",
    )
    return _context(" \N{MIDDLE DOT} ".join(filter(None, parts)))


def _alarm(alarm: Alarm, here: Deployment) -> Post:
    icon = {"ALARM": ICONS[Severity.CRITICAL], "OK": ENDED}.get(alarm.state, ICONS[Severity.WARNING])
    command = here.command(alarm.meaning.verb) if alarm.meaning and alarm.firing else ""
    where = printable(f"Account {here.account}, {here.region}. Alarm {alarm.name}. {alarm.reason}")

    def blocks(most: int) -> list[Json]:
        advice = [_section(f"To find the fault:\n{_code([command])}")] if command else []
        return [_section(f"{icon} *{escape(alarm.headline, most)}*"), *advice, _context(escape(where, most))]

    return Post(_fitted(alarm.headline, blocks), _plain(alarm.headline, command and f"Run: {command}"), [])
