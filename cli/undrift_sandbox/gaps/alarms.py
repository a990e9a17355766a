"""CloudWatch: an alarm that changes state runs its actions. Nothing evaluates one, so only SetAlarmState does that."""

import json

from undrift_sandbox.account import Account, Call
from undrift_sandbox.callers import ACCOUNT
from undrift_sandbox.clock import timestamp
from undrift_sandbox.gaps.table import checks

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
        if topic in account.moto.sns.topics:
            message = {"Subject": f'{state}: "{alarm.name}"', "Message": json.dumps(notification)}
            account.client("sns", CLOUDWATCH).publish(TopicArn=topic, **message)
