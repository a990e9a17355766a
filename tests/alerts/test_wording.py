import shlex

import pytest

from undrift.alerts import text, wording
from undrift.alerts.callers import opponent, who
from undrift.alerts.commands import Deployment, next_commands
from undrift.alerts.message import compose, view
from undrift.alerts.phrases import span
from undrift.model.incident import HOLDS, Caller, Change, Impact, Reason, State

PLACE = Deployment("123456789012", "eu-west-1")
ROLE = "arn:aws:iam::123456789012:role/ops/ci"
BALANCER = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:loadbalancer/app/shop/50dc6c495c0c9188"
DETACHED = {"resource": BALANCER, "changes": [Change("web_acl/attached", "arn:acl", None)]}
DNS = "Cluster DNS over UDP 53 was cut."


def test_a_revert_reads_as_a_whole(incident):
    assert (
        text.body(compose([incident()], PLACE))
        == """\
Role Admin in the console changed egress of security group sg-0a1b2c3d4e5f60718.

undrift reverted it. The drift lasted 4 s.

    - egress/all 0.0.0.0/0

If the change was needed, put it back:
    undrift undo 20270115-120000-0000000000000 --region eu-west-1

RevokeSecurityGroupEgress by arn:aws:iam::123456789012:role/Admin, session console, from 203.0.113.10, \
at 2027-01-15 12:00:00 UTC
https://eu-west-1.console.aws.amazon.com/ec2/home?region=eu-west-1#SecurityGroup:groupId=sg-0a1b2c3d4e5f60718
Incident 20270115-120000-0000000000000

Account 123456789012, eu-west-1, stack undrift. Severity: warning.
"""
    )


@pytest.mark.parametrize("state", State)
def test_every_state_says_what_happened_what_was_done_and_what_to_type(incident, state):
    for fields in ({}, {"caller": None, "changed_at": None}, {"resource": "", "changes": [], "detail": "why"}):
        shown = view(incident(state, **fields), PLACE)
        assert shown.headline.endswith(".")
        assert shown.outcome.endswith(".")
        assert shown.commands[0].command.endswith(" --region eu-west-1")
        assert "None" not in text.incident_text(shown)


def test_each_reason_for_leaving_drift_has_its_own_words(incident):
    reasons = set(Reason) - {Reason.NONE, Reason.UNFIXABLE, Reason.LEFTOVER, Reason.RESTORE, Reason.FIX}
    said = {wording.outcome(incident(State.HELD if r in HOLDS else State.ALERTED, reason=r)) for r in reasons}
    assert len(said) == len(reasons)
    assert not any(words.startswith("It began") for words in said)


@pytest.mark.parametrize(
    ("change", "line"),
    [
        (Change("subnets/subnet-1", None, ""), "+ subnets/subnet-1"),
        (Change("tags/team", "web", None), "- tags/team: web"),
        (Change("tags/team", "", "web"), "~ tags/team: (empty) -> web"),
        (Change("tags/a\nb", None, "\x1b[2J\u202e"), r"+ tags/a\nb: \x1b[2J\u202e"),
    ],
)
def test_a_change_is_one_line(change, line):
    assert wording.change_line(change) == line


@pytest.mark.parametrize(("seconds", "words"), [(0.2, "under 1 s"), (59.7, "1 min"), (185, "3 min 5 s"), (3605, "1 h")])
def test_spans(seconds, words):
    assert span(seconds) == words


def test_an_impact_opens_the_alert_and_the_rest_follow(incident):
    cut = incident(impact=Impact(cut=(DNS,), exposed=("Port 22 was opened.",)))
    alert = compose([cut], PLACE)
    assert alert.summary.startswith(f"{DNS} Role Admin in the console changed")
    assert text.subject(alert).startswith(f"[undrift] {DNS}")
    assert "Port 22 was opened." in text.body(alert)
    assert compose([incident(number=1), cut], PLACE).summary.startswith(f"{DNS} Changed by role Admin")


def test_the_end_of_an_outage_does_not_read_like_a_new_one(incident):
    opened, ended = (compose([incident(s, impact=Impact(cut=(DNS,)))], PLACE) for s in (State.ALERTED, State.RESOLVED))
    assert ended.summary == f"Ended: {opened.summary}"
    assert (opened.state, ended.state) == ("open", "resolved")
    assert opened.dedup_key == ended.dedup_key == incident().id


@pytest.mark.parametrize(
    ("caller", "name", "cure"),
    [
        (Caller(ROLE, agent="APN/1.0 HashiCorp/1.0 Terraform/1.13.5 terraform-provider-aws/6"), "Terraform", "code"),
        (Caller(ROLE, agent="Terraform/1.5.5 crossplane-provider-aws/v1"), "Crossplane", "configuration"),
        (Caller(ROLE, agent="aws-sdk-go-v2/1.30 eksctl/0.190.0"), "eksctl", "config file"),
        (Caller(ROLE, invoked_by="cloudformation.amazonaws.com"), "CloudFormation", "template"),
        (Caller(ROLE, agent="aws.cluster.x-k8s.io/v2.6.1 aws-sdk-go/1.51"), "Cluster API", "manifests"),
        (Caller(ROLE, agent="elbv2.k8s.aws/v2.9.0"), "the AWS Load Balancer Controller v2.9.0", "Ingress"),
        (Caller(ROLE, agent="aws-sdk-go/1.51"), "a controller or script", "`trust`"),
        (Caller(ROLE, console=True, agent="Terraform"), "a person", "Talk to them"),
        (None, "an unknown caller", "CloudTrail"),
    ],
)
def test_a_fight_names_the_opponent_and_the_cure(incident, caller, name, cure):
    advice = wording.advice(incident(State.HELD, reason=Reason.FIGHT, caller=caller))
    assert advice.startswith(f"This is a fight with {name}. ")
    assert cure in advice


@pytest.mark.parametrize(("version", "upgrade"), [("v2.8.1", True), ("v2.8.2", False), ("v2.13.0", False)])
def test_a_detached_web_acl_names_the_controllers_version_and_the_cure(incident, version, upgrade):
    detached = incident(caller=Caller(ROLE, agent=f"elbv2.k8s.aws/{version} aws-sdk-go/1.50.8"), **DETACHED)
    assert wording.headline(detached) == (
        f"The AWS Load Balancer Controller {version} as role ci changed web_acl of load balancer app/shop."
    )
    assert "wafv2-acl-arn" in wording.advice(detached)
    assert ("Upgrade it" in opponent(detached).cure) is upgrade


def test_how_long_a_load_balancer_was_open(incident):
    assert wording.outcome(incident(**DETACHED)).endswith("The load balancer was open for 4 s.")
    assert "open since 2027-01-15 12:00:00 UTC." in wording.outcome(incident(State.REPAIRING, **DETACHED))
    assert "1 s after it was noticed, and an unknown time" in wording.outcome(incident(changed_at=None, **DETACHED))
    assert "open" not in wording.outcome(incident(State.FIGHTING, reason=Reason.FIGHT, **DETACHED))


def test_read_only_says_what_it_would_have_done(incident):
    left = incident(State.ALERTED, reason=Reason.READ_ONLY, steps=["AuthorizeSecurityGroupEgress egress/all ::/0"])
    assert "would have called AuthorizeSecurityGroupEgress egress/all ::/0." in wording.outcome(left)


@pytest.mark.parametrize(
    ("states", "reason", "summary"),
    [
        (
            [State.REVERTED, State.REVERTED, State.ALERTED],
            Reason.NONE,
            "3 changes to 3 resources by role Admin in the console: 2 reverted and 1 left in place.",
        ),
        ([State.DELETED] * 3, Reason.NONE, "Teardown: role Admin in the console deleted 3 resources."),
        ([State.ADOPTED] * 2, Reason.NONE, "Role Admin in the console adopted 2 resources."),
        ([State.RESOLVED] * 2, Reason.NONE, "Ended: 2 incidents on 2 resources."),
        (
            [State.HELD, State.HELD, State.RESUMED],
            Reason.PAUSE,
            "A pause has ended. During it, role Admin in the console changed 2 items of 2 resources."
            " Nothing was reverted.",
        ),
    ],
)
def test_several_incidents_have_one_summary(incident, states, reason, summary):
    incidents = [incident(state, n, resource=f"sg-{n:08}", reason=reason) for n, state in enumerate(states)]
    alert = compose(incidents, PLACE)
    assert alert.summary == summary
    assert alert.dedup_key == compose(incidents[::-1], PLACE).dedup_key
    assert {one.dedup_key for one in alert.incidents} == {one.id for one in incidents}


@pytest.mark.parametrize(
    ("caller", "words"),
    [
        (Caller(ROLE, True, "on-call@example.com"), "role ci (on-call@example.com) in the console"),
        (Caller("arn:aws:sts::123456789012:assumed-role/ci/run-7"), "role ci"),
        (Caller("arn:aws:iam::123456789012:root"), "the root user"),
        (Caller("eks.amazonaws.com"), "eks.amazonaws.com"),
    ],
)
def test_who(caller, words):
    assert who(caller) == words


def test_commands_are_quoted_and_say_where(incident):
    odd = "arn:aws:autoscaling:eu-west-1:123456789012:autoScalingGroup:1:autoScalingGroupName/it's $HOME; blue"
    fix, _ = next_commands(incident(State.ALERTED, resource=odd), PLACE._replace(stack="guard"))
    assert shlex.split(fix.line) == ["undrift", "fix", odd, "--region", "eu-west-1", "--stack", "guard"]
