"""The stack's alarms, in undrift's own words. Whoever can edit an alarm writes its description, so that is not used."""

from typing import NamedTuple

from msgspec import Struct, field

from undrift.alerts.phrases import printable


class Meaning(NamedTuple):
    fault: str
    ended: str
    verb: str  # Of the command that finds the cause.


# By logical id, which CloudFormation puts in each alarm's name.
MEANINGS = {
    "SweepAlarm": Meaning(
        "undrift has not finished a sweep for 20 minutes, so drift may go unnoticed.",
        "undrift is finishing its sweeps again.",
        "doctor",
    ),
    "FailureAlarm": Meaning(
        "undrift keeps failing to read or repair a guarded resource, or to publish an alert.",
        "undrift's failures have stopped.",
        "status",
    ),
    "DeadLetterAlarm": Meaning(
        "undrift gave up on an event, a recheck or a message. It is in the dead-letter queue.",
        "undrift's dead-letter queue is empty again.",
        "doctor",
    ),
    "CopyFailureAlarm": Meaning(
        "undrift could not copy an alert to the central or e-mail topic.",
        "undrift's copies of alerts have stopped failing.",
        "doctor",
    ),
}


class Alarm(Struct, kw_only=True):
    """A CloudWatch alarm's notification."""

    name: str = field(name="AlarmName")
    state: str = field(name="NewStateValue")
    earlier_state: str = field(default="", name="OldStateValue")
    reason: str = field(default="", name="NewStateReason")

    @property
    def firing(self) -> bool:
        return self.state == "ALARM"

    @property
    def meaning(self) -> Meaning | None:
        return next((MEANINGS[part] for part in reversed(self.name.split("-")) if part in MEANINGS), None)

    @property
    def headline(self) -> str:
        if self.meaning and self.state in ("ALARM", "OK"):
            return self.meaning.fault if self.firing else self.meaning.ended
        standing = {"ALARM": "is firing", "OK": "is clear"}.get(self.state, "has no data")
        return f"Alarm {printable(self.name)} {standing}."
