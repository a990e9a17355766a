"""Passes the stack's alarms on. It is apart from the reconcile function, whose failure they report."""

from aws_lambda_powertools import Logger
from aws_lambda_powertools.utilities.typing import LambdaContext

from undrift.alerts.relay import relay
from undrift.app import default_runtime
from undrift.aws.clients import Json

logger = Logger(service="undrift")


@logger.inject_lambda_context
def handler(event: Json, context: LambdaContext) -> None:
    runtime = default_runtime()
    deadline = runtime.clock.now() + context.get_remaining_time_in_millis() / 1000
    for record in event["Records"]:
        relay(runtime.aws, runtime.settings, record["Sns"]["Message"], deadline)
