"""The recheck queue runs on the sandbox's clock, and what is published to a topic is kept."""

import hashlib
import json
from uuid import uuid4

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Alert, Call, Message
from undrift_sandbox.gaps.table import answers, checks, follows, require


@answers("sqs", "SendMessage", "SendMessageBatch")
def delay(account: Account, call: Call) -> Json | None:
    if call.params["QueueUrl"] != account.outputs.get("QueueUrl"):
        return None
    if call.operation == "SendMessage":
        return _enqueue(account, call.time, call.params)
    entries = call.params["Entries"]
    require(len(entries) <= 10, "TooManyEntriesInBatchRequest", "A batch holds at most 10 entries.")
    return {
        "Successful": [_enqueue(account, call.time, each) | {"Id": each["Id"]} for each in entries],
        "Failed": [],
    }


def _enqueue(account: Account, now: float, entry: Json) -> Json:
    seconds, body = entry.get("DelaySeconds", 0), entry["MessageBody"]
    require(0 <= seconds <= 900, "InvalidParameterValue", "DelaySeconds must be from 0 to 900.")
    message = Message(now + seconds, body, now, entry.get("MessageAttributes", {}))
    account.messages.append(message)
    digest = hashlib.md5(body.encode(), usedforsecurity=False).hexdigest()
    return {"MessageId": message.id, "MD5OfMessageBody": digest}


@checks("sns", "Publish")
def check_subject(_: Account, call: Call) -> None:
    subject = call.params.get("Subject", "none")
    require(0 < len(subject) < 100 and subject.isprintable(), "InvalidParameter", "Invalid parameter: Subject")


@answers("sns", "Publish")
def publish(account: Account, call: Call) -> Json | None:
    for subscription in account.moto.sns.subscriptions.values():
        if subscription.protocol == "lambda":  # The sandbox runs the functions; moto does not know them.
            subscription.publish = lambda *_, **__: None
    elsewhere = call.params.get("TopicArn", "") == account.outputs.get("CentralTopicArn")
    return {"MessageId": str(uuid4())} if elsewhere else None


@follows("sns", "Publish")
def keep_alert(account: Account, call: Call) -> None:
    params = call.params
    topic, message = params.get("TopicArn", ""), params["Message"]
    attributes = params.get("MessageAttributes", {})
    if topic == account.outputs.get("EmailTopicArn"):  # The same alert again, as text.
        return
    if "MessageStructure" in params:  # SNS delivers no attributes with such a message.
        message, attributes = json.loads(message)["default"], {}
    try:
        alert = Alert(json.loads(message))
    except (ValueError, TypeError):  # Anyone may publish, and need not send JSON.
        alert = Alert(text=message)
    alert.topic, alert.subject, alert.message = topic, params.get("Subject", ""), message
    alert.attributes = {name: value.get("StringValue") for name, value in attributes.items()}
    if topic != account.outputs.get("AlarmTopicArn"):  # Only the relay hears that one.
        account.alerts.append(alert)
    account.notifications.append(alert)
