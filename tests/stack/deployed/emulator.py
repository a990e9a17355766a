"""ministack, and a stack on it."""

import json
import os
import subprocess
import time
from functools import cache

from botocore.exceptions import EndpointConnectionError

from undrift.aws.clients import Aws, Clock
from undrift.controller.runtime import Runtime
from undrift.settings import Settings
from undrift_sandbox import clients
from undrift_sandbox.callers import CONSOLE
from undrift_sandbox.template import ROOT

OWN = ("cloudformation", "cloudwatch", "dynamodb", "events", "iam", "lambda", "logs", "s3", "sns", "sqs", "ssm")


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.2)
    return result


class Emulator:
    def __init__(self, url, watched):
        self.url, self.watched = url, watched
        self.client = cache(self._client)

    def _client(self, service):
        if service in OWN:
            return clients.session("test").client(service, endpoint_url=self.url)
        return self.watched.client(service, "operator")

    def is_up(self):
        try:
            return self.client("sqs").list_queues()
        except EndpointConnectionError:
            return False

    def sam(self, *arguments):
        environment = clients.environment(self.url, "test") | {"SAM_CLI_POLL_DELAY": "0.5"}
        command = [ROOT / ".venv-sam/bin/sam", *arguments]
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, os.linesep.join([done.stdout[-5000:], done.stderr[-2000:]])

    def deploy(self, name, **parameters):
        overrides = [f"{key}={value}" for key, value in parameters.items()]
        options = ["--parameter-overrides", *overrides] if overrides else []
        self.sam("deploy", "--stack-name", name, "--no-confirm-changeset", *options)
        return Stack(self, name)


class Stack:
    def __init__(self, emulator, name):
        self.client, self.watched = emulator.client, emulator.watched
        (described,) = self.client("cloudformation").describe_stacks(StackName=name)["Stacks"]
        self.status = described["StackStatus"]
        self.outputs = {each["OutputKey"]: each["OutputValue"] for each in described.get("Outputs", ())}
        self.runtime = Runtime(Aws(self.client, Clock()), Settings.from_outputs(self.outputs))
        self.role = self.outputs["RoleArn"].rpartition("/")[2]
        self._allow_batches()

    def _allow_batches(self):
        """AWS checks SendMessageBatch as sqs:SendMessage. ministack asks for an action that IAM does not have."""
        iam = self.client("iam")
        policy = iam.get_role_policy(RoleName=self.role, PolicyName="observe")["PolicyDocument"]
        sending = [each for each in policy["Statement"] if "sqs:SendMessage" in each["Action"]]
        batches = policy | {"Statement": [each | {"Action": "sqs:SendMessageBatch"} for each in sending]}
        iam.put_role_policy(RoleName=self.role, PolicyName="ministack", PolicyDocument=json.dumps(batches))

    def invoke(self, event, how="Event"):
        name, payload = self.outputs["FunctionName"], json.dumps(event)
        return self.client("lambda").invoke(FunctionName=name, InvocationType=how, Payload=payload)

    def forward_console_events(self):
        """EventBridge's part. ministack, like AWS, lets nobody else put an `aws.` event on the bus."""
        events = self.client("events")
        rules = [events.describe_rule(Name=name) for name in self.outputs["RuleNames"].split(",")]
        made = [event for event in self.watched.events if event["detail"]["userIdentity"]["accessKeyId"] == CONSOLE]
        self.watched.events.clear()
        for event in made:
            (rule,) = (
                rule
                for rule in rules
                if rule.get("EventPattern")
                and events.test_event_pattern(EventPattern=rule["EventPattern"], Event=json.dumps(event))["Result"]
            )
            (target,) = events.list_targets_by_rule(Rule=rule["Name"])["Targets"]
            assert target["Arn"].endswith(self.outputs["FunctionName"])
            self.invoke(event)

    def dead_letters(self):
        url = self.outputs["DeadLetterQueueUrl"]
        messages = self.client("sqs").receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", ())
        for message in messages:
            self.client("sqs").delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
        return [json.loads(message["Body"]) for message in messages]
