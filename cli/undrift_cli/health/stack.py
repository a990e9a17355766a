"""The trail, the last sweep, the two queues and the version."""

from undrift import __version__
from undrift.alerts.phrases import count, listed, span
from undrift.storage.sweeps import LastSweep, last_sweep, queue_unread_for
from undrift_cli import trails
from undrift_cli.health.channels import NOT_SENDING
from undrift_cli.health.verdict import Health, aws_command
from undrift_cli.invocation import Deployed

STALE_SWEEP = 15 * 60  # Three missed in a row.
MAX_NAMED = 5
LETTERS = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]


def trail(cli: Deployed) -> Health:
    name = trails.logging_trail(cli.aws)
    return Health(f"{name} logs write events in {cli.place.region}") if name else Health(trails.NO_TRAIL, trails.CURE)


def sweep(cli: Deployed) -> Health:
    return sweep_health(last_sweep(cli.runtime.table), cli.aws.clock.now())


def sweep_health(sweep: LastSweep | None, now: float) -> Health:
    if sweep is None:
        return Health("none has finished yet", "Wait five minutes after deploying; then read the function's log.")
    detail = f"{span(max(now - sweep.ended_at, 0))} ago, of {count(sweep.checked, 'resource')}"
    if now - sweep.ended_at > STALE_SWEEP:
        return Health(f"{detail}; one is due every five minutes", "Check the rules, and read the function's log.")
    if sweep.failed:
        return Health(
            f"{detail}; {sweep.failed} could not be read", "Look for `Could not sweep` in the function's log."
        )
    return Health(detail)


def reads(cli: Deployed) -> Health:
    return denied_reads(last_sweep(cli.runtime.table))


def denied_reads(sweep: LastSweep | None) -> Health:
    if not sweep or not sweep.denied:
        return Health("the last sweep was denied none")
    named = [f"{listed(sections)} of {resource}" for resource, sections in sweep.denied.items()]
    more = f"; and {len(named) - MAX_NAMED} more" if len(named) > MAX_NAMED else ""
    cure = "Let the function's role read them, in the service control policy, boundary or key policy that denies it."
    return Health(f"the function may not read {'; '.join(named[:MAX_NAMED])}{more}", cure)


def rechecks(cli: Deployed) -> Health:
    # This raises if the queue has been deleted.
    cli.aws.call("sqs", "GetQueueAttributes", QueueUrl=cli.outputs["QueueUrl"], AttributeNames=["QueueArn"])
    if unread := queue_unread_for(cli.runtime.table, cli.aws.clock.now()):
        return Health(f"the function has not read its queue for {span(unread)}", NOT_SENDING)
    return Health("no sweep's message is late")


def dead_letters(cli: Deployed) -> Health:
    url = cli.outputs["DeadLetterQueueUrl"]
    attributes = cli.aws.call("sqs", "GetQueueAttributes", QueueUrl=url, AttributeNames=LETTERS)["Attributes"]
    if number := sum(int(attributes.get(name, 0)) for name in LETTERS):
        read, purge = (aws_command(cli, "sqs", verb, "--queue-url", url) for verb in ("receive-message", "purge-queue"))
        return Health(f"undrift gave up on {count(number, 'message')}; mend the cause, then purge", f"{read}\n{purge}")
    return Health("none")


def version(cli: Deployed) -> Health:
    if (deployed := cli.outputs.get("Version", "unknown")) == __version__:
        return Health(f"{deployed}, in the CLI and the stack")
    cure = f"Install undrift {deployed}, or deploy {__version__}."
    return Health(f"the CLI is {__version__}, and the stack is {deployed}", cure)
