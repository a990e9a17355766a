"""The reconcile function. CloudTrail events, the schedule and the recheck queue all come here."""

from typing import Any

from aws_lambda_powertools import Logger, Metrics
from aws_lambda_powertools.metrics import MetricUnit
from aws_lambda_powertools.utilities.typing import LambdaContext

from undrift.app import default_runtime
from undrift.handlers import Counts, on_event, on_message
from undrift.storage import queue

logger = Logger(service="undrift")
metrics = Metrics(namespace="undrift", service="undrift")


@logger.inject_lambda_context
def handler(event: dict[str, Any], context: LambdaContext) -> Any:
    runtime = default_runtime()
    deadline = runtime.clock.now() + context.get_remaining_time_in_millis() / 1000

    def publish(counts: Counts) -> None:
        if happened := +counts:
            metrics.add_dimension("stack", runtime.settings.stack_name)
            for name, count in happened.items():
                metrics.add_metric(name, MetricUnit.Count, count)
            metrics.flush_metrics()

    if "Records" not in event:
        return publish(on_event(runtime, event, deadline))

    # Imported here, so that a cold start for an event does not pay for it.
    from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response

    def process(record: Any) -> None:
        try:
            publish(on_message(runtime, queue.decode(record.body), deadline))
        except Exception:
            logger.exception("Could not process a message")
            raise

    return process_partial_response(event, process, BatchProcessor(EventType.SQS), context)
