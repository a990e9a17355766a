"""Publishing alerts to SNS."""

from collections.abc import Callable, Sequence
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from msgspec.structs import replace

from undrift.alerts import text
from undrift.alerts.commands import Deployment
from undrift.alerts.message import AlertView, IncidentView, as_json, compose
from undrift.aws.clients import Aws, Json, is_transient
from undrift.log import log
from undrift.model.incident import Incident
from undrift.settings import Settings

# SNS takes 256 KiB. The rest is room for the summary, the subject and the attributes.
MAX_BYTES = 240_000
# How many changes each incident shows. A message that is too large loses detail before it is split.
DETAIL = (50, 5)
ATTRIBUTES = ("source", "severity", "state", "account", "region", "stack")


def publish(aws: Aws, settings: Settings, incidents: Sequence[Incident]) -> None:
    """Raises if they should be announced again.

    SNS drops the attributes of a message that has a form for each protocol, so e-mail has a topic of its own.
    """
    if not incidents:
        return
    parts = _parts(incidents, Deployment.of(settings))
    events = aws.client("sns").meta.events
    events.register("before-endpoint-resolution.sns", _go_to_topic, unique_id="undrift-topic-region")
    _send(aws, settings.topic_arn, parts, as_json)
    # Raising repeats the alert for everyone, so a topic that may stay broken is only logged.
    try:
        _send(aws, settings.email_topic_arn, parts, text.body)
    except (BotoCoreError, ClientError) as error:
        if is_transient(error):
            raise
        log.exception("Could not publish to the e-mail topic", extra={"incident": incidents[0].id})
    try:
        _send(aws, settings.central_topic_arn, parts, as_json)
    except (BotoCoreError, ClientError):
        log.exception("Could not publish to the central topic", extra={"incident": incidents[0].id})


def _send(aws: Aws, topic: str, parts: list[AlertView], render: Callable[[AlertView], str]) -> None:
    if not topic:
        return
    for alert in parts:
        attributes = {name: {"DataType": "String", "StringValue": str(getattr(alert, name))} for name in ATTRIBUTES}
        message = {"Subject": text.subject(alert), "Message": render(alert), "MessageAttributes": attributes}
        aws.call("sns", "Publish", TopicArn=topic, **message)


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
