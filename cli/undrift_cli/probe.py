"""A test alert, sent by the function under its own role, and followed to each channel."""

from collections.abc import Callable

from undrift.alerts.phrases import span
from undrift.model.incident import Caller, Incident, State, new_id
from undrift.storage.outbox import Waiting
from undrift.storage.queue import Flush
from undrift.storage.receipts import receipt
from undrift_cli.health import Health
from undrift_cli.health.channels import NOT_SENDING, SLACK_CURE, topic_cure
from undrift_cli.invocation import Deployed

PATIENCE = 30  # For the topics. It leaves a throttled one time for two more tries.
SLACK_PATIENCE = 70  # The Slack function's timeout, and a little more.
POLL = 0.5


def follow_test_alert(cli: Deployed) -> dict[str, Health]:
    """A check for each channel."""
    runtime, now = cli.runtime, cli.aws.clock.now()
    detail = "It needs no answer."
    test = Incident(new_id(now), "", State.TESTED, now, detail=detail, caller=Caller(cli.operator), ended_at=now)
    runtime.history.file(test)
    try:
        runtime.outbox.add(Waiting(test, now, send_at=now))
        runtime.queue.send([Flush()])
        _wait(cli, lambda: not runtime.outbox.get(test.id), PATIENCE)
        unsent = runtime.outbox.get(test.id)
    finally:
        runtime.outbox.remove(test)  # Or a broken topic would be tried for a day.
    if unsent and not unsent.refused:
        return {"test alert": Health(f"the function had not sent it after {span(PATIENCE)}", NOT_SENDING)}
    refused, checks = unsent.refused if unsent else {}, {}
    for channel in runtime.settings.topics:
        taken = Health(f"SNS took {test.id} for this topic's subscribers")
        failure = Health(f"SNS refused it: {refused.get(channel)}", topic_cure(cli, channel))
        checks[f"{channel} topic"] = failure if channel in refused else taken
    if "SlackFunctionArn" in cli.outputs and checks["main topic"].ok:
        checks["Slack"] = _slack(cli, test.id)
    return checks


def _slack(cli: Deployed, incident_id: str) -> Health:
    table = cli.runtime.table
    _wait(cli, lambda: receipt(table, incident_id), SLACK_PATIENCE)
    if not (posted := receipt(table, incident_id)):
        cure = "Check the subscribers, and read the Slack function's log."
        return Health(f"the Slack function had not posted it after {span(SLACK_PATIENCE)}", cure)
    return Health(posted.error, SLACK_CURE) if posted.error else Health("Slack took it")


def _wait(cli: Deployed, until: Callable[[], object], patience: float) -> None:
    clock, end = cli.aws.clock, cli.aws.clock.now() + patience
    while not until() and clock.now() < end:
        clock.sleep(POLL)
