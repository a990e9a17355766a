"""The receiving ends: a Slack webhook, the topics' subscribers, and CloudWatch evaluating the template's alarms."""

import json
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

from botocore.exceptions import ClientError

from undrift.alerts.webhook import NotPosted
from undrift_sandbox.deploy import WEBHOOK_PARAMETER

SECRET_PATH = "/services/not-for-logs"
CENTRAL = "arn:aws:sns:eu-north-1:111122223333:central"
EVERY_CHANNEL = {"AlertEmail": "on-call@example.com", "CentralTopicArn": CENTRAL}
CENTRAL_ONLY = {"SlackWebhook": "", "CentralTopicArn": CENTRAL}
PERIOD = 300


class _Slack(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.answer(*self.server.replies.pop(0) if self.server.replies else (200, ""))

    def do_GET(self):
        """Where a redirect leads."""
        self.answer(200, "")

    def answer(self, status, retry_after, body="ok"):
        if status:
            self.send_response_only(status)
            self.send_header("Retry-After", retry_after)
            self.send_header("Location", "/documentation")
            self.end_headers()
            self.wfile.write(body.encode())


class Webhook(HTTPServer):
    """Answers with `replies` (a status, a Retry-After and perhaps a body), and then with 200. Status 0 hangs up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Slack)
        self.replies, self.bodies = [], []
        self.url = f"http://127.0.0.1:{self.server_port}{SECRET_PATH}"

    def stand_in(self, box):
        box.client("ssm").put_parameter(Name=WEBHOOK_PARAMETER, Value=self.url, Type="SecureString", Overwrite=True)


def break_topic(box, channel, code):
    """The functions' calls on that topic fail, until what this returns is called."""
    broken = {box.settings.topics[channel]}

    def refuse(params, **_):
        if params["TopicArn"] in broken:
            raise ClientError({"Error": {"Code": code}}, "Publish")

    for function in (box.reconcile, box.relay):
        box.aws(function.caller).client("sns").meta.events.register("before-parameter-build.sns.Publish", refuse)
    return broken.clear


def published(box, channel):
    """The calls that reached a topic."""
    publishes = (call for call in box.calls if call.operation == "Publish" and not call.error)
    return [call for call in publishes if call.params["TopicArn"] == box.settings.topics[channel]]


def alarms_on(box, channel):
    """Each notification there, as the alarm's logical id and its state."""
    found = (json.loads(text) for call in published(box, channel) if "AlarmName" in (text := call.params["Message"]))
    return [(each["AlarmName"].removeprefix("undrift-"), each["NewStateValue"]) for each in found]


def dead_letters(box):
    url = box.account.outputs["DeadLetterQueueUrl"]
    found = box.client("sqs").receive_message(QueueUrl=url, MaxNumberOfMessages=10, VisibilityTimeout=0)
    return [json.loads(each["Body"]) for each in found.get("Messages", ())]


class CloudWatch:
    """Evaluates each alarm as the template defines it, from the moment at which the stack was made."""

    def __init__(self, box):
        self.box, self.periods = box, []
        self.alarms = {id: box.template.properties(id) for id in box.template.ids("AWS::CloudWatch::Alarm")}
        for id in self.alarms:
            self._set(id, "INSUFFICIENT_DATA")
        self._evaluate()

    def watch(self, minutes, sweeps=True):
        for _ in range(minutes * 60 // PERIOD):
            self.box.advance(PERIOD, sweeps)
            self.periods.append(self._measure())
            self._evaluate()

    def _measure(self):
        box, values = self.box, Counter()
        for line in map(json.loads, box.log):
            for metric in line["_aws"]["CloudWatchMetrics"][0]["Metrics"] if "_aws" in line else ():
                values[metric["Name"]] += sum(line[metric["Name"]])
        for counter in map(box.template.properties, box.template.ids("AWS::Logs::MetricFilter")):
            (metric,) = counter["MetricTransformations"]
            values[metric["MetricName"]] = sum(counter["FilterPattern"].strip('"') in line for line in box.log)
        values["ApproximateNumberOfMessagesVisible"] = len(dead_letters(box))
        box.log.clear()
        return values

    def _evaluate(self):
        for id, alarm in self.alarms.items():
            warm_up = alarm.get("WarmUpConfiguration", {}).get("WarmUpPeriodDurationInMinutes", 0)
            if len(self.periods) * PERIOD < warm_up * 60:
                continue
            # With no value, each of these alarms behaves as it does with a zero.
            window = self.periods[-alarm["EvaluationPeriods"] * alarm["Period"] // PERIOD :]
            reached = sum(values[alarm["MetricName"]] for values in window) >= alarm["Threshold"]
            self._set(id, "ALARM" if reached != (alarm["ComparisonOperator"] == "LessThanThreshold") else "OK")
        with suppress(NotPosted):  # A broken Slack cannot be told of itself.
            self.box.drain()
        self.box.drain()

    def _set(self, id, state):
        name = self.box.template.name(id)
        self.box.client("cloudwatch").set_alarm_state(AlarmName=name, StateValue=state, StateReason="Evaluated")
