"""Whether the stack's alarms can reach its topics. CloudWatch tells nobody when they cannot."""

import json
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from botocore.exceptions import ClientError

from undrift.alerts.phrases import count
from undrift.aws.clients import Json, error_code
from undrift.model.resource import DENIED
from undrift_cli.health.channels import WIRING
from undrift_cli.health.verdict import Health, aws_command, overall, restore
from undrift_cli.invocation import Deployed

CLOUDWATCH = "cloudwatch.amazonaws.com"
KEY_USES = ("kms:Decrypt", "kms:GenerateDataKey")


def check(cli: Deployed) -> Health:
    if "AlarmNames" not in cli.outputs:
        return Health("not checked in a stack of this version")
    names = cli.outputs["AlarmNames"].split(",")
    described = cli.aws.pages("cloudwatch", "DescribeAlarms", "MetricAlarms", AlarmNames=names)
    found = {alarm["AlarmName"]: alarm for alarm in described}
    topics = [cli.outputs[name] for name in WIRING if name in cli.outputs]
    faults = [fault for name in names for fault in _alarm_faults(cli, name, found.get(name), topics)]
    attributes = {topic: each for topic in topics if (each := _attributes(cli, topic))}
    for topic, each in attributes.items():
        if not _admits(each.get("Policy", "{}"), "sns:Publish"):
            faults.append(Health(f"the policy of {topic} does not admit CloudWatch", restore(cli)))
    keys = [_key(cli, key) for key in {each.get("KmsMasterKeyId") for each in attributes.values()} if key]
    notes = [f"{count(len(names), 'alarm')} armed", *(key.detail for key in keys)]
    # What makes one fire fails another check for as long as it lasts.
    if firing := [name for name, alarm in found.items() if alarm.get("StateValue") == "ALARM"]:
        notes.append(f"firing: {', '.join(firing)}")
    return overall([*faults, *keys], "; ".join(notes))


def _alarm_faults(cli: Deployed, name: str, alarm: Json | None, topics: list[str]) -> Iterator[Health]:
    if alarm is None:
        yield Health(f"{name} does not exist", restore(cli))
    elif not set(topics) <= set(alarm.get("AlarmActions", ())):
        yield Health(f"{name} no longer tells every topic", restore(cli))
    elif cli.outputs["AlarmTopicArn"] not in alarm.get("OKActions", ()):
        yield Health(f"{name} no longer says when it clears", restore(cli))
    elif not alarm["ActionsEnabled"]:
        cure = aws_command(cli, "cloudwatch", "enable-alarm-actions", "--alarm-names", name)
        yield Health(f"{name} is silenced", cure)
    else:
        yield from _failed_actions(cli, name, topics)


def _failed_actions(cli: Deployed, name: str, topics: list[str]) -> Iterator[Health]:
    """An entry reads `Failed to execute action ARN` or `Successfully executed action ARN`, and may go on."""
    query = {"AlarmName": name, "HistoryItemType": "Action", "ScanBy": "TimestampDescending"}
    history = cli.aws.pages("cloudwatch", "DescribeAlarmHistory", "AlarmHistoryItems", **query)
    summaries = [item.get("HistorySummary", "") for item in history]
    for topic in topics:
        if next((summary for summary in summaries if topic in summary), "").startswith("Failed"):
            test = ("--alarm-name", name, "--state-value", "ALARM", "--state-reason", "A test")
            again = aws_command(cli, "cloudwatch", "set-alarm-state", *test)
            cure = f"The alarm's history says why. Mend that, and fire it by hand while it is clear:\n{again}"
            yield Health(f"{name} last failed to tell {topic}", cure)


def _attributes(cli: Deployed, topic: str) -> Json:
    try:
        return dict(cli.aws.call("sns", "GetTopicAttributes", TopicArn=topic)["Attributes"])
    except ClientError as error:
        if error_code(error) != "NotFound":  # The check of subscribers reports a deleted topic.
            raise
        return {}


def _key(cli: Deployed, key: str) -> Health:
    if key.endswith("alias/aws/sns"):
        return Health("a topic is under the aws/sns key, which CloudWatch cannot use", restore(cli))
    try:
        described = cli.aws.call("kms", "DescribeKey", KeyId=key)["KeyMetadata"]
        if (state := described["KeyState"]) != "Enabled":
            verbs = ("cancel-key-deletion", "enable-key") if state == "PendingDeletion" else ("enable-key",)
            cure = "\n".join(aws_command(cli, "kms", verb, "--key-id", described["Arn"]) for verb in verbs)
            return Health(f"the key {key} is {state}, so its topics take no alert or alarm", cure)
        policy = cli.aws.call("kms", "GetKeyPolicy", KeyId=described["Arn"], PolicyName="default")["Policy"]
    except ClientError as error:
        if not error_code(error).startswith(DENIED):  # No permission lets another account read a key's policy.
            raise
        return Health(f"you may not read the key {key}, so it is not checked")
    if not all(_admits(policy, use) for use in KEY_USES):
        cure = f"In that policy, allow kms:Decrypt and kms:GenerateDataKey* to {CLOUDWATCH}."
        return Health(f"the policy of the key {key} does not admit CloudWatch", cure)
    return Health("the topics' key admits them")


def _admits(policy: str, action: str) -> bool:
    """Conditions get the benefit of the doubt. One that does stop an alarm shows in its history."""
    effects = set()
    for statement in _listed(json.loads(policy).get("Statement", [])):
        principal = statement.get("Principal", {})
        named = [one for some in principal.values() for one in _listed(some)] if principal != "*" else ["*"]
        covered = any(fnmatchcase(action.lower(), one.lower()) for one in _listed(statement.get("Action", [])))
        if (
            covered
            and {"*", CLOUDWATCH} & {*named}
            and not (statement["Effect"] == "Deny" and "Condition" in statement)
        ):
            effects.add(statement["Effect"])
    return effects == {"Allow"}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
