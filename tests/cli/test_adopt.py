import io
import json

import pytest

from undrift_cli import writers

ROLE = "arn:aws:iam::123456789012:role/"


def guarded(box):
    return box.runtime().store.guards()


def test_a_cluster_is_guarded_by_name_and_remembered(box, undrift):
    ran = undrift("adopt", "--cluster", "demo", "--yes")

    estate = box.estate
    assert ran.status == 0
    assert ran.out.startswith("Account 123456789012, Region us-east-1, stack undrift\n")
    assert {estate.acl, estate.cluster_arn, estate.alb, *estate.nodegroup_arns} <= guarded(box).keys()
    assert all(resource in ran.out for resource in guarded(box))
    assert undrift("status", "--json").json["scopes"] == [{"scope": "cluster/demo", "newcomers": []}]
    assert undrift("check", "--cluster", "demo").status == 0
    assert "Nothing to do" in undrift("adopt", "--cluster", "demo").out


@pytest.mark.parametrize("form", ["--vpc", "--all"])
def test_a_vpc_or_everything_is_adopted_and_forgotten(box, undrift, form):
    which = [form, box.estate.vpc.upper()] if form == "--vpc" else [form]

    assert undrift("adopt", *which, "--yes").status == 0
    assert {box.estate.vpc, box.estate.acl, *box.estate.scaling_group_arns} <= guarded(box).keys()
    assert undrift("forget", *which, "--yes").status == 0
    assert guarded(box) == {}
    assert undrift("status", "--json").json["scopes"] == []


def test_ids_are_read_as_people_type_them(box, undrift):
    acl, cluster = box.estate.acl, box.estate.cluster_arn
    as_arn = f"arn:aws:ec2:us-east-1:123456789012:network-acl/{acl}"

    ran = undrift(
        "adopt", acl.upper(), f" {acl},", as_arn, cluster.replace("arn:aws:eks", "ARN:AWS:EKS"), "-y", "--json"
    )

    assert [each["resource"] for each in ran.json["resources"]] == [acl, cluster]


def test_a_namesake_in_another_region_is_not_adopted(box, undrift):
    namesake = box.estate.cluster_arn.replace("us-east-1", "eu-west-1")

    assert undrift("adopt", namesake, "--yes").refused("--region")
    assert undrift("adopt", "--cluster", namesake, "--yes").refused("--region")
    assert undrift("paths", "--cluster", namesake).refused("--region")
    assert undrift("paths", "--cluster", box.estate.cluster_arn).status == 0
    assert guarded(box) == {}


def test_adopting_again_changes_the_policy_and_keeps_the_drift(box, undrift, group, tag):
    tag(group, "other")

    ran = undrift("adopt", group, "--mode", "ALERT", "--trust", f"{ROLE}atlantis", "--yes")

    baseline = guarded(box)[group].baseline
    assert (baseline.policy.mode, baseline.policy.trust) == ("alert", (f"{ROLE}atlantis",))
    assert baseline.items["tags/team"] == "platform"
    assert "~ mode: protect -> alert" in ran.out
    assert f"+ trust {ROLE}atlantis" in ran.out


def test_a_dry_run_stores_nothing(box, undrift):
    ran = undrift("adopt", "--cluster", "demo", "--dry-run", "--yes", "--json")

    assert (ran.status, ran.json["written"]) == (0, False)
    assert "Account 123456789012" in ran.err
    assert guarded(box) == {}
    assert undrift("status", "--json").json["scopes"] == []


def test_with_no_terminal_it_needs_yes(box, undrift):
    assert undrift("adopt", box.estate.acl).refused("--yes")
    assert guarded(box) == {}


@pytest.mark.parametrize(("answer", "status"), [("y\n", 0), ("YES\n", 0), ("\n", 2), ("no\n", 2), ("", 2)])
def test_on_a_terminal_it_asks(box, undrift, monkeypatch, answer, status):
    typed = io.StringIO(answer)
    typed.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", typed)

    ran = undrift("adopt", box.estate.acl)

    assert ran.status == status
    assert ran.err.index(box.estate.acl) < ran.err.index("Go ahead?")
    assert bool(guarded(box)) == (status == 0)


def test_recent_writers_are_suggested_but_no_person_or_trusted_role(box, undrift, tag):
    acl = box.estate.acl
    for caller in ("role-atlantis", "role-atlantis", "console", "role-trusted", "role-AWSServiceRoleForAmazonEKS"):
        tag(acl, caller, caller)
    tag(box.estate.vpc, "elsewhere", "role-bystander")
    box.advance(300)

    ran = undrift("adopt", acl, "--trust", f"{ROLE}trusted", "--yes", "--json")

    assert ran.json["recent_writers"] == [{"arn": f"{ROLE}atlantis", "calls": 2}]
    assert f"--trust {ROLE}atlantis" in ran.err


def test_in_a_busy_account_the_history_is_asked_within_its_rate_and_the_budget(box, undrift, tag):
    tag(box.estate.node_group, "x", "role-atlantis")
    for number in range(60):
        tag(box.estate.internet_gateway, str(number), "role-noise")
    box.advance(300)

    ran = undrift("adopt", "--cluster", "demo", "--dry-run", "--json")

    times = [call.time for call in box.calls if call.operation == "LookupEvents"]
    assert [each["arn"] for each in ran.json["recent_writers"]] == [f"{ROLE}atlantis"]
    assert times[-1] - times[0] <= writers.BUDGET
    assert len(times) <= 2 * (times[-1] - times[0]) + 1


def test_warnings_do_not_stop_it(box, undrift):
    box.client("cloudtrail").stop_logging(Name="management-events")
    box.refuse("LookupEvents", "AccessDeniedException")

    ran = undrift("adopt", box.estate.acl, "--trust", f"{ROLE}ci-*", "--yes")

    assert list(guarded(box)) == [box.estate.acl]
    assert all(words in ran.err for words in ("has a wildcard", "no CloudTrail trail is logging", "LookupEvents"))


def test_terraform_state_gives_ids_and_nothing_else(box, undrift, tmp_path):
    instances = [{"attributes": {"id": id, "description": "hunter2"}} for id in (box.estate.alb_group, "sg-0123456789")]
    resource = {"mode": "managed", "type": "aws_security_group", "name": "alb", "instances": instances}
    (state := tmp_path / "terraform.tfstate").write_text(json.dumps({"version": 4, "resources": [resource]}))

    ran = undrift("adopt", "--terraform", state, "--yes")

    assert list(guarded(box)) == [box.estate.alb_group]
    assert "skipping sg-0123456789" in ran.err
    assert "hunter2" not in ran.out + ran.err


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ([], "--terraform"),
        (["ACL", "sg-0123456789abcdef0"], "sg-0123456789abcdef0 does not exist"),
        (["ACL", "i-0123456789abcdef0"], "is not the id or ARN"),
        (["ACL", "--all"], "only one"),
        (["--cluster", "demo", "--cluster", "other"], "only one"),
        (["--cluster", "nope"], "nope"),
        (["--vpc", "vpc-0123456789abcdef0"], "vpc-0123456789abcdef0"),
        (["--vpc", ""], "not a VPC's id"),
        (["--cluster", ""], "cluster"),
        (["ACL", "--trust", "atlantis"], "not the ARN"),
        (["--terraform", "missing.tfstate"], "missing.tfstate"),
    ],
)
def test_a_bad_request_stores_nothing(box, undrift, words, phrase):
    assert undrift("adopt", *(box.estate.acl if word == "ACL" else word for word in words), "--yes").refused(phrase)
    assert guarded(box) == {}


def test_adopting_a_scope_again_gives_its_newcomers_the_scopes_policy(box, undrift):
    vpc = box.estate.vpc
    undrift("adopt", "--vpc", vpc, "--trust", ROLE + "terraform", "--yes")
    group = box.client("ec2").create_security_group(VpcId=vpc, GroupName="new", Description="new")["GroupId"]
    undrift("adopt", "--vpc", vpc, "--mode", "enforce", "--yes")

    policy = guarded(box)[group].baseline.policy
    assert (policy.mode, policy.trust) == ("enforce", (ROLE + "terraform",))


def test_a_controllers_alb_with_no_web_acl_is_left_for_a_sweep_to_adopt(box, undrift):
    waf, alb = box.client("wafv2", "role-ci"), box.estate.alb
    waf.disassociate_web_acl(ResourceArn=alb)
    assert f"skipping {alb}" in undrift("adopt", "--cluster", "demo", "--yes").err

    waf.associate_web_acl(WebACLArn=box.estate.web_acl, ResourceArn=alb)
    box.advance(4200)
    assert guarded(box)[alb].baseline.pins == ("web_acl/attached",)


def test_a_stricter_mode_warns_of_the_drift_that_it_will_revert(box, undrift):
    vpc = box.estate.vpc
    undrift("adopt", vpc, "--yes")
    box.client("ec2", "role-ci").create_tags(Resources=[vpc], Tags=[{"Key": "team", "Value": "ci"}])
    box.drain()

    assert "tags/team" in undrift("adopt", vpc, "--mode", "enforce", "--dry-run").err


def test_an_argument_that_is_not_utf8_is_one_clear_message(box, undrift):
    undrift("adopt", box.estate.vpc, "--yes")

    assert undrift("pause", box.estate.vpc, "--for", "1h", "--reason", "a\udcff", "--yes").refused("UTF-8")
    assert guarded(box)[box.estate.vpc].pause is None
