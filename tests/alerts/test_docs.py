import json
import re
import shlex
from pathlib import Path

import pytest
from moto.sns.utils import FilterPolicyMatcher
from typer.main import get_command

from undrift.alerts.commands import Deployment, next_commands
from undrift.alerts.message import as_json, compose
from undrift.model.incident import Impact, Names, Reason, State
from undrift_cli.main import app

PAGE = (Path(__file__).parents[2] / "docs" / "alerts.md").read_text()
PLACE = Deployment("123456789012", "us-east-1")


def example(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def test_the_example_is_what_is_sent(incident):
    names = Names({incident().resource: "prod-nodes"})
    reverted = incident(steps=["AuthorizeSecurityGroupEgress egress/all 0.0.0.0/0"], repairs=1, names=names)
    assert json.loads(example("json")) == json.loads(as_json(compose([reverted], PLACE)))


def test_every_state_and_reason_is_listed():
    assert [word for word in (*State, *Reason) if word and f"`{word}`" not in PAGE] == []


def test_a_page_is_resolved_by_a_group_that_holds_its_incident(incident):
    names = {}
    exec(example("python"), names)

    def actions(*incidents):
        events = names["pagerduty_events"](json.loads(as_json(compose(incidents, PLACE))), "key")
        return [(event["event_action"], event["dedup_key"]) for event in events]

    cut, name = Impact(cut=("DNS was cut.",)), incident().id
    assert actions(incident(State.HELD, impact=cut)) == [("trigger", name)]
    assert actions(incident(State.FIXED, impact=cut), incident(State.ALERTED, 1)) == [("resolve", name)]


@pytest.mark.parametrize("state", State)
def test_the_cli_takes_every_suggested_command(incident, state):
    cli = get_command(app)
    for _, line in next_commands(incident(state, repairs=1, reason=Reason.BRAKE), PLACE._replace(stack="guard")):
        verb, command, words = cli.resolve_command(cli.make_context("undrift", ["history"]), shlex.split(line)[1:])
        options = command.make_context(verb, words).params
        assert (options["region"], options["stack"]) == ("us-east-1", "guard")


def test_the_filter_and_the_pager_both_let_an_alarm_through(incident):
    alarm = {"AlarmName": "undrift-SweepAlarm", "AWSAccountId": "123456789012", "NewStateValue": "ALARM"}
    cut = Impact(cut=("DNS was cut.",))
    alerts = [as_json(compose([one], PLACE)) for one in (incident(State.HELD, impact=cut), incident(State.HELD))]
    # SNS takes `$or` in either scope. moto takes it only on attributes.
    branches = [FilterPolicyMatcher(one, "MessageBody") for one in json.loads(re.search(r'\{"\$or".*', PAGE)[0])["$or"]]
    passed = [any(one.matches(None, message) for one in branches) for message in (json.dumps(alarm), *alerts)]
    assert passed == [True, True, False]

    names = {}
    exec(example("python"), names)
    events = [next(names["pagerduty_events"](alarm | {"NewStateValue": state}, "key")) for state in ("ALARM", "OK")]
    assert [event["event_action"] for event in events] == ["trigger", "resolve"]
