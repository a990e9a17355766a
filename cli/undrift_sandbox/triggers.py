"""The events with which the schedule, SQS and SNS invoke a function."""

import hashlib
from uuid import uuid4

from undrift.aws.clients import Json
from undrift_sandbox.account import Alert, Message
from undrift_sandbox.callers import ACCOUNT, REGION
from undrift_sandbox.clock import timestamp
from undrift_sandbox.trail import envelope


def scheduled(rule_arn: str, now: float) -> Json:
    return envelope("aws.events", "Scheduled Event", now, {}) | {"resources": [rule_arn]}


def queued(queue_arn: str, message: Message, now: float) -> Json:
    record = {
        "messageId": message.id,
        "receiptHandle": uuid4().hex,
        "body": message.body,
        "attributes": {
            "ApproximateReceiveCount": str(message.receives),
            "SentTimestamp": str(int(message.sent * 1000)),
            "SenderId": ACCOUNT,
            "ApproximateFirstReceiveTimestamp": str(int(now * 1000)),
        },
        "messageAttributes": {
            name: {"stringValue": value.get("StringValue"), "dataType": value["DataType"]}
            for name, value in message.attributes.items()
        },
        "md5OfBody": hashlib.md5(message.body.encode(), usedforsecurity=False).hexdigest(),
        "eventSource": "aws:sqs",
        "eventSourceARN": queue_arn,
        "awsRegion": REGION,
    }
    return {"Records": [record]}


def published(alert: Alert, now: float) -> Json:
    notification = {
        "Type": "Notification",
        "MessageId": str(uuid4()),
        "TopicArn": alert.topic,
        "Subject": alert.subject or None,
        "Message": alert.message,
        "Timestamp": timestamp(now).replace("Z", ".000Z"),
        "MessageAttributes": {name: {"Type": "String", "Value": v} for name, v in alert.attributes.items()},
    }
    subscription = {
        "EventSource": "aws:sns",
        "EventVersion": "1.0",
        "EventSubscriptionArn": f"{alert.topic}:slack",
    }
    return {"Records": [subscription | {"Sns": notification}]}
