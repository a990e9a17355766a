"""The doctor's checks. Each only reads, and a failure says what would cure it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from botocore.exceptions import ClientError

from undrift import __version__
from undrift.alerts.phrases import count, span
from undrift.aws.clients import error_code
from undrift.storage.sweeps import LastSweep, last_sweep
from undrift_cli import trails
from undrift_cli.errors import explain
from undrift_cli.invocation import Deployed

STALE_SWEEP = 15 * 60  # Three missed in a row.


class Health(NamedTuple):
    detail: str
    cure: str = ""

    @property
    def ok(self) -> bool:
        return not self.cure


def examine(cli: Deployed) -> Iterator[tuple[str, Health]]:
    for name, check in CHECKS.items():
        try:
            yield name, check(cli)
        except ClientError as error:  # One denied call should not hide the other answers.
            yield name, Health(f"could not check: {explain(error)}", "Use credentials with the stack's viewer policy.")


def _trail(cli: Deployed) -> Health:
    name = trails.logging_trail(cli.aws)
    return Health(f"{name} logs write events in {cli.place.region}") if name else Health(trails.NO_TRAIL, trails.CURE)


def _rules(cli: Deployed) -> Health:
    names = cli.outputs["RuleNames"].split(",")
    faults = [fault for name in names if (fault := _rule_fault(cli, name))]
    if not faults:
        return Health(f"{count(len(names), 'rule')} enabled")
    return Health("; ".join(fault.detail for fault in faults), "; ".join(dict.fromkeys(f.cure for f in faults)))


def _rule_fault(cli: Deployed, name: str) -> Health | None:
    # CloudFormation does not notice a resource that was changed behind its back, so a plain deploy cures nothing.
    recreate = "Delete the stack and deploy it again. Run `undrift export` first, and `undrift import` after."
    try:
        state = cli.aws.call("events", "DescribeRule", Name=name)["State"]
    except ClientError as error:
        if error_code(error) != "ResourceNotFoundException":
            raise
        return Health(f"{name} does not exist", recreate)
    if state == "DISABLED":
        return Health(f"{name} is disabled", f"aws events enable-rule --name {name} --region {cli.place.region}")
    targets = cli.aws.pages("events", "ListTargetsByRule", "Targets", Rule=name)
    if not any(cli.outputs["FunctionName"] in target["Arn"].split(":") for target in targets):
        return Health(f"{name} does not invoke the function", recreate)
    return None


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


def _dead_letters(cli: Deployed) -> Health:
    url, counts = (
        cli.outputs["DeadLetterQueueUrl"],
        ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"],
    )
    attributes = cli.aws.call("sqs", "GetQueueAttributes", QueueUrl=url, AttributeNames=counts)["Attributes"]
    if number := sum(int(attributes.get(name, 0)) for name in counts):
        cure = f"Find the errors in the function's log, then: aws sqs purge-queue --queue-url {url}"
        return Health(f"{count(number, 'event')} could not be handled", f"{cure} --region {cli.place.region}")
    return Health("none")


def _subscribers(cli: Deployed) -> Health:
    settings = cli.runtime.settings
    listed = list(cli.aws.pages("sns", "ListSubscriptionsByTopic", "Subscriptions", TopicArn=settings.topic_arn))
    # Until it is confirmed, a subscription has a word in place of its ARN.
    if protocols := [each["Protocol"] for each in listed if each["SubscriptionArn"].startswith("arn:")]:
        return Health(f"{len(protocols)} confirmed ({', '.join(sorted(set(protocols)))})")
    if settings.central_topic_arn:
        return Health(f"none here; alerts go to {settings.central_topic_arn}, whose subscribers were not checked")
    if listed:
        return Health(
            "none has confirmed, so nobody gets alerts", "Open the link in the confirmation message from SNS."
        )
    subscribe = f"aws sns subscribe --topic-arn {settings.topic_arn} --protocol email --notification-endpoint ADDRESS"
    return Health("none, so nobody gets alerts", f"{subscribe} --region {settings.region}")


def _version(cli: Deployed) -> Health:
    if (deployed := cli.outputs.get("Version", "unknown")) == __version__:
        return Health(f"{deployed}, in the CLI and the stack")
    cure = f"Install undrift {deployed}, or deploy {__version__}."
    return Health(f"the CLI is {__version__}, and the stack is {deployed}", cure)


CHECKS: dict[str, Callable[[Deployed], Health]] = {
    "trail": _trail,
    "rules": _rules,
    "sweep": lambda cli: sweep_health(last_sweep(cli.runtime.table), cli.aws.clock.now()),
    "dead letters": _dead_letters,
    "subscribers": _subscribers,
    "version": _version,
}
