"""A command's result for one deployment, in a few words. Each function takes what the command gives `--json`."""

from collections.abc import Callable, Iterable
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from undrift.alerts.phrases import count, span
from undrift.aws.clients import Json
from undrift_cli.health.stack import STALE_SWEEP


class Grade(StrEnum):
    """The worst first. Nothing is known of a deployment that could not be asked."""

    ERROR = "error"
    CRITICAL = "critical"
    WARNING = "warning"
    OK = "ok"


class Summary(NamedTuple):
    grade: Grade
    words: str


def _worst(parts: Iterable[Summary], otherwise: str) -> Summary:
    ranked = sorted(parts, key=lambda part: list(Grade).index(part.grade))
    return (
        Summary(ranked[0].grade, "; ".join(part.words for part in ranked)) if ranked else Summary(Grade.OK, otherwise)
    )


def _of_incidents(incidents: list[Json], noun: str) -> Summary:
    grades = {"critical": Grade.CRITICAL, "warning": Grade.WARNING, "info": Grade.OK}
    worst = min(incidents, key=lambda one: list(grades).index(one["severity"]))
    return Summary(grades[worst["severity"]], f"{count(len(incidents), noun)}. {worst['headline'].rstrip('.')}")


def _of_findings(data: Json) -> list[Summary]:
    found = [finding for finding in data.get("findings", ()) if not finding["accepted"]]
    return [Summary(Grade.CRITICAL, count(len(found), "finding"))] if found else []


def status(data: Json, now: float) -> Summary:
    """A deployment that has stopped sweeping has no incidents to show, so that is said too."""
    parts, sweep = _of_findings(data), data["last_sweep"]
    if data["brake"]:
        parts.append(Summary(Grade.CRITICAL, "the brake is on"))
    if not data["resources"]:
        parts.append(Summary(Grade.WARNING, "nothing is guarded"))
    if not sweep:
        parts.append(Summary(Grade.WARNING, "no sweep has finished"))
    elif (age := now - datetime.fromisoformat(sweep["ended_at"]).timestamp()) > STALE_SWEEP:
        parts.append(Summary(Grade.WARNING, f"no sweep for {span(age)}"))
    elif sweep["failed"]:
        parts.append(Summary(Grade.WARNING, f"the last sweep could not read {count(sweep['failed'], 'resource')}"))
    if data.get("denied"):
        parts.append(Summary(Grade.WARNING, f"reads of {count(len(data['denied']), 'resource')} are denied"))
    if data["pauses"]:
        parts.append(Summary(Grade.WARNING, f"{count(len(data['pauses']), 'resource')} paused"))
    if incidents := [*data["fights"], *data["open"], *data["held"]]:
        parts.append(_of_incidents(incidents, "open incident"))
    return _worst(
        parts, f"{count(len(data['resources']), 'resource')} guarded{', read-only' if data['read_only'] else ''}"
    )


def check(data: Json, now: float) -> Summary:
    parts, drifted = _of_findings(data), data["resources"]
    if not data["checked"]:
        parts.append(Summary(Grade.WARNING, "nothing is guarded"))
    if data.get("denied"):
        parts.append(Summary(Grade.WARNING, f"reads of {count(len(data['denied']), 'resource')} are denied"))
    if drifted:
        harm = [said for key in ("cut", "exposed") for one in drifted for said in one["impact"][key]]
        words = ". ".join([f"drift in {len(drifted)} of {count(data['checked'], 'resource')}", *harm[:1]])
        parts.append(Summary(Grade.CRITICAL if harm else Grade.WARNING, words.rstrip(".")))
    return _worst(parts, f"no drift in {count(data['checked'], 'resource')}")


def doctor(data: Json, now: float) -> Summary:
    """A stack that only waits for its upgrade still guards."""
    failed = (
        Summary(Grade.WARNING if one["name"] == "version" else Grade.CRITICAL, f"{one['name']}: {one['detail']}")
        for one in data["checks"]
        if not one["ok"]
    )
    return _worst(failed, f"{count(len(data['checks']), 'check')} passed")


def history(data: list[Json], now: float) -> Summary:
    return _of_incidents(data, "incident") if data else Summary(Grade.OK, "no incidents")


SUMMARIES: dict[str, Callable[[Any, float], Summary]] = {
    "status": status,
    "check": check,
    "doctor": doctor,
    "history": history,
}
