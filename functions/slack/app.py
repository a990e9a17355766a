"""Posts what arrives on the topic to Slack."""

import os

from aws_lambda_powertools.utilities.typing import LambdaContext

from undrift.alerts import slack, webhook
from undrift.app import default_aws
from undrift.aws.clients import Json


def handler(event: Json, context: LambdaContext) -> None:
    aws = default_aws()
    deadline = aws.clock.now() + context.get_remaining_time_in_millis() / 1000
    for record in event["Records"]:
        if payload := slack.payload(record["Sns"].get("Subject"), record["Sns"]["Message"]):
            webhook.post(webhook.read_url(aws, os.environ["UNDRIFT_SLACK_WEBHOOK"]), payload, aws.clock, deadline)
