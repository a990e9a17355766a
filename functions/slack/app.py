"""Posts what arrives on the topic to Slack."""

import os

from aws_lambda_powertools import Logger
from aws_lambda_powertools.utilities.typing import LambdaContext

from undrift.app import default_runtime
from undrift.aws.clients import Json
from undrift.controller.posting import post_to_slack

logger = Logger(service="undrift")


@logger.inject_lambda_context
def handler(event: Json, context: LambdaContext) -> None:
    runtime = default_runtime()
    deadline = runtime.clock.now() + context.get_remaining_time_in_millis() / 1000
    for record in event["Records"]:
        post_to_slack(runtime, os.environ["UNDRIFT_SLACK_WEBHOOK"], record["Sns"], deadline)
