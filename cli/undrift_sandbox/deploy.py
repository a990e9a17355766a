"""Puts the template's resources in place. moto's CloudFormation cannot: it has no SAM transform."""

import json
from collections.abc import Callable
from typing import Any

from moto.s3.models import s3_backends

from undrift_sandbox.callers import ACCOUNT, REGION
from undrift_sandbox.template import Template

TRAIL = "management-events"
WEBHOOK_PARAMETER = "/undrift/slack-webhook"

Clients = Callable[[str], Any]


def deploy(client: Clients, template: Template) -> None:
    table = template.properties("Table")
    schema = {name: table[name] for name in ("KeySchema", "AttributeDefinitions", "BillingMode")}
    client("dynamodb").create_table(TableName=template.name("Table"), **schema)

    for id in template.ids("AWS::SQS::Queue"):
        client("sqs").create_queue(QueueName=template.name(id))

    for id in template.ids("AWS::SNS::Topic"):
        client("sns").create_topic(Name=template.name(id))
    for id in template.ids("AWS::SNS::Subscription"):
        subscription = template.properties(id)
        client("sns").subscribe(**{name: subscription[name] for name in ("TopicArn", "Protocol", "Endpoint")})

    for id in template.ids("AWS::CloudWatch::Alarm"):
        client("cloudwatch").put_metric_alarm(AlarmName=template.name(id), **template.properties(id))

    for id in template.ids("AWS::Events::Rule"):
        rule = template.properties(id)
        if "EventPattern" in rule:
            trigger = {"EventPattern": json.dumps(rule["EventPattern"])}
        else:
            trigger = {"ScheduleExpression": rule["ScheduleExpression"]}
        client("events").put_rule(Name=template.name(id), State=rule.get("State", "ENABLED"), **trigger)
        targets = [{"Id": target["Id"], "Arn": target["Arn"]} for target in rule["Targets"]]
        client("events").put_targets(Rule=template.name(id), Targets=targets)


def start_trail(client: Clients) -> None:
    """The stack needs a trail, but does not make one."""
    s3 = s3_backends[ACCOUNT]["aws"]  # Shared by all sandboxes. moto only checks that the bucket exists.
    if TRAIL not in s3.buckets:
        s3.create_bucket(TRAIL, REGION)
    cloudtrail = client("cloudtrail")
    cloudtrail.create_trail(Name=TRAIL, S3BucketName=TRAIL, IsMultiRegionTrail=True)
    everything = {"ReadWriteType": "All", "IncludeManagementEvents": True, "DataResources": []}
    cloudtrail.put_event_selectors(TrailName=TRAIL, EventSelectors=[everything])
    cloudtrail.start_logging(Name=TRAIL)
