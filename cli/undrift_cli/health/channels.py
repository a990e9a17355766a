"""Whether alerts reach anyone."""

import json
from collections import Counter
from collections.abc import Iterator

from botocore.exceptions import ClientError

from undrift.alerts.phrases import count, span
from undrift.aws.clients import Json, error_code
from undrift.controller.outgoing import OVERDUE
from undrift.settings import CENTRAL
from undrift.storage.receipts import receipt
from undrift_cli.health.verdict import Health, aws_command, overall, restore
from undrift_cli.invocation import Deployed

SLACK_CURE = "Put a working webhook's URL where `SlackWebhook` points, and try it with `undrift doctor --canary`."
NOT_SENDING = "Read the function's log, and check that its trigger on the recheck queue is enabled."
# The outputs that name a topic, and the subscriber that the stack gave it.
WIRING = {"TopicArn": "SlackFunctionArn", "EmailTopicArn": "AlertEmail", "AlarmTopicArn": "RelayFunctionArn"}


def subscribers(cli: Deployed) -> Health:
    faults: list[Health] = []
    protocols: list[str] = []
    for name, subscriber in WIRING.items():
        if not (topic := cli.outputs.get(name)):
            continue
        if (listed := _subscriptions(cli, topic)) is None:
            faults.append(Health(f"the topic {topic} has been deleted", restore(cli)))
            continue
        faults += _lapsed(cli, topic, listed, cli.outputs.get(subscriber))
        faults += _filtered(cli, listed, cli.outputs.get(subscriber))
        if name != "AlarmTopicArn":  # Its subscriber is only the relay.
            protocols += [each["Protocol"] for each in listed if _confirmed(each)]
    central = cli.runtime.settings.central_topic_arn
    if not (faults or protocols or central):
        return Health("none, so nobody gets alerts", _subscribe(cli, cli.outputs["TopicArn"], "ADDRESS"))
    here = f"{len(protocols)} confirmed ({', '.join(sorted(set(protocols)))})" if protocols else "none here"
    return overall(faults, f"{here}; also {central}, whose subscribers only its owner can list" if central else here)


def _subscriptions(cli: Deployed, topic: str) -> list[Json] | None:
    try:
        return list(cli.aws.pages("sns", "ListSubscriptionsByTopic", "Subscriptions", TopicArn=topic))
    except ClientError as error:
        if error_code(error) != "NotFound":
            raise
        return None


def _confirmed(subscription: Json) -> bool:
    """One that is pending, switched off or unsubscribed has a word in place of its ARN."""
    return str(subscription["SubscriptionArn"]).startswith("arn:")


def _lapsed(cli: Deployed, topic: str, listed: list[Json], ours: str | None) -> Iterator[Health]:
    live = {each["Endpoint"] for each in listed if _confirmed(each)}
    pending = {
        each["Endpoint"]: each["Protocol"]
        for each in listed
        if "Pending" in each["SubscriptionArn"] and not _confirmed(each)
    }
    for endpoint in sorted(pending.keys() - live):
        if pending[endpoint].startswith("email"):
            again = _subscribe(cli, topic, endpoint, pending[endpoint])
            cure = f"Open the link in SNS's message. To have that sent again:\n{again}"
            yield Health(f"{endpoint} has not confirmed, or SNS has switched it off", cure)
        else:  # Such an endpoint may hold a secret.
            yield Health(f"a subscriber by {pending[endpoint]} has not confirmed", f"Have it confirm, on {topic}.")
    if ours and ours not in live | pending.keys():
        cure = restore(cli) if ours.startswith("arn:") else _subscribe(cli, topic, ours)
        yield Health(f"{ours} is no longer subscribed", cure)


def _filtered(cli: Deployed, listed: list[Json], ours: str | None) -> Iterator[Health]:
    for arn in (each["SubscriptionArn"] for each in listed if each["Endpoint"] == ours and _confirmed(each)):
        attributes = cli.aws.call("sns", "GetSubscriptionAttributes", SubscriptionArn=arn)["Attributes"]
        if json.loads(attributes.get("FilterPolicy") or "{}"):
            unfiltered = ("--subscription-arn", arn, "--attribute-name", "FilterPolicy", "--attribute-value", "{}")
            cure = aws_command(cli, "sns", "set-subscription-attributes", *unfiltered)
            yield Health(f"a filter keeps messages from {ours}", cure)


def _subscribe(cli: Deployed, topic: str, address: str, protocol: str = "email") -> str:
    return aws_command(
        cli, "sns", "subscribe", "--topic-arn", topic, "--protocol", protocol, f"--notification-endpoint={address}"
    )


def topic_cure(cli: Deployed, channel: str) -> str:
    topic = cli.runtime.settings.topics.get(channel, channel)
    if channel == CENTRAL:
        return f"Check that {topic} exists, and that its policy and its key admit account {cli.place.account}."
    return f"Check that {topic} exists, that its key is enabled, and that no boundary or SCP denies it to the function."


def delivery(cli: Deployed) -> Health:
    """What the functions have noted of alerts that did not get through."""
    waiting, now = cli.runtime.outbox.waiting(), cli.aws.clock.now()
    refused = Counter(failure for one in waiting for failure in one.refused.items())
    faults = [
        Health(f"the {channel} topic has not taken {count(number, 'alert')} ({why})", topic_cure(cli, channel))
        for (channel, why), number in refused.items()
    ]
    if untried := [one for one in waiting if not one.refused and now > one.queued_at + 2 * OVERDUE]:
        oldest = span(now - min(one.queued_at for one in untried))
        faults.append(Health(f"{count(len(untried), 'alert')} unsent, for up to {oldest}", NOT_SENDING))
    if "SlackFunctionArn" in cli.outputs and (latest := receipt(cli.runtime.table)) and latest.error:
        faults.append(Health(f"the last post, {span(max(now - latest.at, 0))} ago, failed: {latest.error}", SLACK_CURE))
    return overall(faults, "no alert is stuck")
