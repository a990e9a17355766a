import shlex

import pytest

from tests.alerts.fit import lines_before_commands
from undrift.alerts import text, wording
from undrift.alerts.callers import opponent, who
from undrift.alerts.commands import Deployment, next_commands
from undrift.alerts.message import compose, view
from undrift.alerts.phrases import span
from undrift.model.finding import Code, Finding, FindingKind
from undrift.model.incident import ALLOWED, CHANGED_BACK, HOLDS, Caller, Change, Impact, Reason, State

PLACE = Deployment("123456789012", "eu-west-1")
ROLE = "arn:aws:iam::123456789012:role/ops/ci"
BALANCER = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:loadbalancer/app/shop/50dc6c495c0c9188"
DETACHED = {"resource": BALANCER, "changes": [Change("web_acl/attached", "arn:acl", None)]}
DNS = "Cluster DNS over UDP 53 was cut."


def test_a_revert_reads_as_a_whole(incident):
    assert (
        text.body(compose([incident()], PLACE))
        == """\
Reverted: a change to egress of security group sg-0a1b2c3d4e5f60718.
Role Admin in the console made it.
undrift reverted it. The drift lasted 4 s.
    - egress/all 0.0.0.0/0

Nothing needs doing. Only if the change was needed, to make it again:
    undrift undo 20270115-120000-0000000000000 --account 123456789012 --region eu-west-1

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
    assert not any(words.startswith("The change dates") for words in said)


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
    broken, exposed, by, did = text.body(alert).splitlines()[:4]
    assert (broken, exposed) == (f"No longer broken: {DNS}", "Port 22 was opened.")
    assert (by.startswith("Role Admin in the console changed"), did.startswith("undrift reverted")) == (True, True)
    assert text.subject(alert) == f"[undrift] {broken}"
    assert compose([incident(number=1), cut], PLACE).summary.startswith(f"{broken} 2 changes")


@pytest.mark.parametrize(
    ("detail", "standing"),
    [(CHANGED_BACK, "Ended, and no longer broken"), (ALLOWED, "Accepted, not repaired"), ("It moved on.", "Ended")],
)
def test_the_end_of_an_outage_does_not_read_like_a_new_one_nor_its_acceptance_like_a_repair(incident, detail, standing):
    opened = compose([incident(State.ALERTED, impact=Impact(cut=(DNS,)))], PLACE)
    ended = compose([incident(State.RESOLVED, impact=Impact(cut=(DNS,)), detail=detail)], PLACE)
    assert (opened.summary, ended.summary) == (f"Still broken: {DNS}", f"{standing}: {DNS}")
    assert (opened.state, ended.state) == ("open", "resolved")
    assert opened.dedup_key == ended.dedup_key == incident().id


CUT = Impact((Finding(FindingKind.CUT, Code.BLOCKED, (), "demo", "Cluster DNS", ("UDP 53",), ("subnet-0a1b2c3d",)),))
OPEN = Impact(exposed=("The web ACL was detached.",))
BLACKHOLE = {"resource": "rtb-0a1b2c3d", "changes": [Change("routes/0.0.0.0/0", "nat-1", "nat-1 (blackhole)")]}
COMMANDS = {
    "a harmless revert may have been needed": (State.REVERTED, {}, ["undo"]),
    "undoing a reverted cut brings it back": (State.REVERTED, {"impact": CUT}, ["check", "undo"]),
    "and so for a web ACL": (State.REVERTED, {"impact": OPEN, **DETACHED}, ["check", "undo"]),
    "a cut that was left should go": (State.ALERTED, {"impact": CUT, "reason": Reason.CALLER}, ["fix", "accept"]),
    "a deploy that harms nothing should stay": (State.ALERTED, {"reason": Reason.CALLER}, ["accept", "fix"]),
    "so should an emergency's change": (State.HELD, {"reason": Reason.PAUSE}, ["accept", "fix"]),
    "an import is meant to be written": (State.ALERTED, {"reason": Reason.IMPORTED}, ["fix", "accept"]),
    "accepting a blackhole mends nothing": (State.UNFIXABLE, {"impact": CUT, **BLACKHOLE}, ["paths"]),
    "even if no path uses it": (State.UNFIXABLE, BLACKHOLE, ["check", "fix", "accept"]),
    "a lost dependency is not to be forgotten first": (State.DELETED, {"impact": OPEN}, ["check", "forget"]),
}


@pytest.mark.parametrize("case", COMMANDS)
def test_the_likeliest_command_comes_first(incident, case):
    state, fields, verbs = COMMANDS[case]
    assert [line.split()[1] for _, line in next_commands(incident(state, **fields), PLACE)] == verbs


def test_what_does_not_fit_before_the_commands_comes_after_them(incident):
    changes = [Change(f"tags/key-{n}", "a" * 150, "b") for n in range(40)]
    said = tuple(f"Harm {n} {'was done ' * 12}." for n in range(9))
    email = text.body(compose([incident(changes=changes, impact=Impact(exposed=said))], PLACE))

    assert lines_before_commands(email) <= 12
    assert all(email.count(words) == 1 for words in (*said, *map(wording.change_line, changes)))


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
    assert wording.headline(detached) == "Reverted: a change to web_acl of load balancer app/shop."
    assert wording.cause(detached) == f"The AWS Load Balancer Controller {version} as role ci made it."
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
    _, fix = next_commands(incident(State.ALERTED, resource=odd), PLACE._replace(stack="guard"))
    assert shlex.split(fix.line) == [
        "undrift",
        "fix",
        odd,
        *("--account", PLACE.account, "--region", "eu-west-1", "--stack", "guard"),
    ]
