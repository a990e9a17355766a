"""Passing the stack's alarms on where CloudWatch cannot.

An alarm publishes only in its own Region, and an organisation's topic does not admit it. It also announces `OK` when
it is created, with nothing having been wrong.
"""

from botocore.exceptions import BotoCoreError, ClientError
from msgspec import json

from undrift.alerts import text, topic
from undrift.alerts.alarms import Alarm
from undrift.aws.clients import Aws, cause, is_transient
from undrift.log import log
from undrift.settings import CENTRAL, EMAIL, Settings

WAITS = (2, 5, 15, 30, 60, 60)
LAST_CALL = 40  # Seconds that three topics take if none answers, with botocore's retries.


def relay(aws: Aws, settings: Settings, message: str, deadline: float) -> None:
    """A copy that fails is retried here, and then is a dead letter: Lambda's own retry would repeat the others."""
    alarm = json.decode(message, type=Alarm)
    if alarm.firing:  # The alarm has told the stack's own topics itself, so that they do not depend on this code.
        owed = [channel for channel in settings.topics if channel == CENTRAL]
    else:
        owed = list(settings.topics) if alarm.earlier_state == "ALARM" else []
    failures: dict[str, Exception] = {}
    for wait in (0, *WAITS):
        if not owed or (wait and aws.clock.now() + wait + LAST_CALL > deadline):
            break
        aws.clock.sleep(wait)
        for channel in owed:
            try:
                _send(aws, settings, channel, alarm, message)
                failures.pop(channel, None)
            except (BotoCoreError, ClientError) as error:
                failures[channel] = error
        owed = [channel for channel, error in failures.items() if is_transient(error)]
    if refused := {channel: cause(error) for channel, error in failures.items()}:
        log.error("Could not relay an alarm", extra={"alarm": alarm.name, "refused": refused})
        letter = json.encode({"alarm": json.decode(message), "refused": refused}).decode()
        aws.call("sqs", "SendMessage", QueueUrl=settings.dead_letter_queue_url, MessageBody=letter)


def _send(aws: Aws, settings: Settings, channel: str, alarm: Alarm, message: str) -> None:
    attributes = {
        "source": "undrift-alarm",
        "severity": "critical",
        "state": "open" if alarm.firing else "resolved",
        "account": settings.account,
        "region": settings.region,
        "stack": settings.stack_name,
    }
    if channel == EMAIL:
        message = f"{alarm.headline}\n\nAccount {settings.account}, {settings.region}. Alarm {alarm.name}.\n"
    topic.send(aws, settings.topics[channel], text.titled(alarm.headline), message, attributes)
