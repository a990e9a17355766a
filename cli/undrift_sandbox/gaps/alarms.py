"""CloudWatch: an alarm that changes state runs its actions. Nothing evaluates one, so only SetAlarmState does that."""

import json

from botocore.exceptions import ClientError

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call
from undrift_sandbox.callers import ACCOUNT
from undrift_sandbox.clock import timestamp
from undrift_sandbox.gaps.table import answers, checks

CLOUDWATCH = "cloudwatch"  # As a caller.


@checks("cloudwatch", "SetAlarmState")
def run_actions(account: Account, call: Call) -> None:
    alarm, state = account.moto.cloudwatch.alarms.get(call.params["AlarmName"]), call.params["StateValue"]
    if not alarm or alarm.state_value == state or not alarm.actions_enabled:
        return
    notification = {
        "AlarmName": alarm.name,
        "AlarmDescription": alarm.description,
        "AWSAccountId": ACCOUNT,
        "NewStateValue": state,
        "NewStateReason": call.params["StateReason"],
        "StateChangeTime": timestamp(call.time),
        "AlarmArn": alarm.alarm_arn,
        "OldStateValue": alarm.state_value,
    }
    for topic in {"ALARM": alarm.alarm_actions, "OK": alarm.ok_actions}.get(state) or ():
        message = {"Subject": f'{state}: "{alarm.name}"', "Message": json.dumps(notification)}
        try:
            account.client("sns", CLOUDWATCH).publish(TopicArn=topic, **message)
            summary = f"Successfully executed action {topic}"
        except ClientError:
            summary = f"Failed to execute action {topic}"
        account.alarm_actions.append({"AlarmName": alarm.name, "HistoryItemType": "Action", "HistorySummary": summary})


@answers("cloudwatch", "DescribeAlarmHistory")
def list_actions(account: Account, call: Call) -> Json:
    """Only one alarm's actions, the newest first."""
    name = call.params.get("AlarmName")
    return {"AlarmHistoryItems": [item for item in reversed(account.alarm_actions) if item["AlarmName"] == name]}
