"""Publishing alerts to SNS."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from msgspec.structs import replace

from undrift.alerts import text
from undrift.alerts.commands import Deployment
from undrift.alerts.message import AlertView, IncidentView, as_json, compose
from undrift.aws.clients import Aws, Json
from undrift.model.incident import Incident
from undrift.settings import EMAIL, Settings

# SNS takes 256 KiB. The rest is room for the summary, the subject and the attributes.
MAX_BYTES = 240_000
# How many changes each incident shows. A message that is too large loses detail before it is split.
DETAIL = (50, 5)
ATTRIBUTES = ("source", "severity", "state", "account", "region", "stack")
EMAIL_SPACING = 0.5  # Seconds between the parts of one alert. SNS drops an address that gets ten in a second.


def publish(
    aws: Aws, settings: Settings, incidents: Sequence[Incident], channels: Collection[str]
) -> dict[str, dict[str, Exception]]:
    """For each incident's id, the channels that did not take it. No channel's failure keeps it from another.

    SNS drops the attributes of a message that has a form for each protocol, so e-mail has a topic of its own.
    """
    topics = {channel: arn for channel, arn in settings.topics.items() if channel in channels}
    failed: dict[str, Exception] = {}
    failures: dict[str, dict[str, Exception]] = {}
    for alert in _parts(incidents, Deployment.of(settings)):
        if alert.part > 1 and EMAIL in topics:
            aws.clock.sleep(EMAIL_SPACING)
        attributes = {name: str(getattr(alert, name)) for name in ATTRIBUTES}
        for channel in [channel for channel in topics if channel not in failed]:
            try:
                message = text.body(alert) if channel == EMAIL else as_json(alert)
                send(aws, topics[channel], text.subject(alert), message, attributes)
            except (BotoCoreError, ClientError) as error:
                failed[channel] = error
        failures |= {incident.id: dict(failed) for incident in alert.incidents}
    return failures


def send(aws: Aws, topic: str, subject: str, message: str, attributes: Mapping[str, str]) -> None:
    events = aws.client("sns").meta.events
    events.register("before-endpoint-resolution.sns", _go_to_topic, unique_id="undrift-topic-region")
    typed = {name: {"DataType": "String", "StringValue": value} for name, value in attributes.items()}
    aws.call("sns", "Publish", TopicArn=topic, Subject=subject, Message=message, MessageAttributes=typed)


def _go_to_topic(builtins: Json, params: Json, context: Json, **_: Any) -> None:
    """SNS takes a Publish only in the topic's own Region, and signed for that Region."""
    if "TopicArn" in params:
        region = params["TopicArn"].split(":")[3]
        builtins["AWS::Region"], context["signing"] = region, {"region": region}


def _parts(incidents: Sequence[Incident], deployment: Deployment) -> list[AlertView]:
    for most in DETAIL:
        alert = compose(incidents, deployment, most)
        shares = _shares(alert.incidents)
        if len(shares) == 1 and _weight(shares[0][0]) <= MAX_BYTES:
            break
    return [replace(alert, part=number, parts=len(shares), incidents=share) for number, share in enumerate(shares, 1)]


def _shares(incidents: list[IncidentView]) -> list[list[IncidentView]]:
    shares: list[list[IncidentView]] = []
    room = 0
    for incident in incidents:
        weight = _weight(incident)
        if weight > room:
            shares.append([])
            room = MAX_BYTES
        shares[-1].append(incident)
        room -= weight
    return shares


def _weight(incident: IncidentView) -> int:
    forms = (as_json(incident), text.incident_text(incident))
    return max(len(form.encode()) for form in forms) + len(text.DIVIDER)
