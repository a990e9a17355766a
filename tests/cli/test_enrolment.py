"""`GuardClusters`, `Trust` and `Mode`: a deploy is enough."""

import re

import pytest

from tests.cli.test_daily_work import cut_dns
from tests.cli.test_git import redeploy
from tests.engine.scene import TERRAFORM, Scene
from undrift.impact.selection import selects, terms_of
from undrift.operations.trust import check_trust
from undrift.storage.queue import Enrol
from undrift_sandbox import FakeClock, Sandbox
from undrift_sandbox.template import Template

PUBLIC, OPEN_SSH, OPEN_RDP = "settings/endpoint_public_access", "ingress/tcp:22 0.0.0.0/0", "ingress/tcp:3389 0.0.0.0/0"


@pytest.fixture
def box():
    parameters = {"GuardClusters": "demo, absent, tag:env=prod", "Trust": TERRAFORM, "Mode": "enforce"}
    with Sandbox(clock=FakeClock(), parameters=parameters) as sandbox:
        yield sandbox


def sweep(box):
    box.sweep()
    box.advance(20, sweeps=False)


def held(undrift):
    found = undrift("status", "--json").json["held"]
    return {
        (one["resource"], change["item"]) for one in found for change in one["changes"] if one["severity"] == "critical"
    }


def new_cluster(box, name, caller, **more):
    config = {
        "subnetIds": list(box.estate.private_subnets),
        "endpointPublicAccess": False,
        "endpointPrivateAccess": True,
    }
    role = box.client("eks").describe_cluster(name="demo")["cluster"]["roleArn"]
    made = box.client("eks", caller).create_cluster(name=name, roleArn=role, resourcesVpcConfig=config, **more)
    box.drain()
    return made["cluster"]["arn"]


@pytest.mark.parametrize(
    ("parameter", "chosen"),
    [
        ("*", True),
        ("a, web", True),
        ("Web", False),
        ("we*", False),
        ("tag:a=b=c", True),
        ("tag:a=b", False),
        ("", False),
    ],
)
def test_what_is_selected(parameter, chosen):
    assert any(selects(term, "web", {"a": "b=c"}) for term in terms_of(parameter)) is chosen


def test_the_template_takes_only_what_the_function_can_use():
    declared = Template({})._source["Parameters"]
    clusters, trust = (re.compile(declared[name]["AllowedPattern"]) for name in ("GuardClusters", "Trust"))
    arns = f"{TERRAFORM}, arn:aws:iam::*:role/ci-*"

    assert [bool(clusters.fullmatch(typed)) for typed in ("", "*", "a, tag:k=v w", "prod-*", "tag:k", "a,")] == [
        True
    ] * 3 + [False] * 3
    assert trust.fullmatch(arns)
    assert ", ".join(map(check_trust, terms_of(arns))) == arns
    assert not trust.fullmatch("arn:aws:sts::123456789012:assumed-role/ci/me")


def test_the_first_sweep_guards_the_cluster_and_keeps_untrusted_exposures_out(box, undrift, tmp_path):
    scene, estate = Scene(box), box.estate
    scene.authorize(estate.node_group, OPEN_SSH, caller="role-ci")
    scene.authorize(estate.node_group, OPEN_RDP, caller="role-terraform")
    box.advance(200, sweeps=False)
    members = {
        one["resource"] for one in undrift("adopt", "--cluster", "demo", "--dry-run", "--json").json["resources"]
    }
    assert "demo is selected, and not guarded yet" in undrift("doctor").out

    sweep(box)

    guards = box.runtime().store.guards()
    assert guards.keys() == members
    assert {(guard.baseline.policy.mode, guard.baseline.policy.trust) for guard in guards.values()} == {
        ("enforce", (TERRAFORM,))
    }
    assert guards[estate.node_group].baseline.items.keys() & {OPEN_SSH, OPEN_RDP} == {OPEN_RDP}
    kept_out = held(undrift)
    assert {(estate.node_group, OPEN_SSH), (estate.cluster_arn, PUBLIC)} <= kept_out
    (public,) = (one for alert in box.alerts for one in alert["incidents"] if one["resource"] == estate.cluster_arn)
    assert [command["command"].split()[1] for command in public["commands"]] == ["accept"]
    assert sum(one["state"] == "adopted" for alert in box.alerts for one in alert["incidents"]) == 1
    assert "1 of 1 selected cluster guarded; no such cluster here: absent" in undrift("doctor").out

    cut_dns(box, "console")
    box.client("eks").update_cluster_config(
        name="demo", logging={"clusterLogging": [{"types": ["scheduler"], "enabled": True}]}
    )
    box.advance(1000, sweeps=False)
    assert sorted(scene.operations()) == ["ReplaceNetworkAclEntry", "UpdateClusterConfig"]
    assert scene.live(estate.cluster_arn)[PUBLIC] == "true"

    (file := tmp_path / "baselines.yaml").write_text(undrift("export").out)
    redeploy(box)
    assert undrift("import", file, "--yes").status == 0
    sweep(box)
    assert held(undrift) == kept_out

    undrift("fix", "--cluster", "demo", "--yes")
    assert (OPEN_SSH in scene.live(estate.node_group), scene.live(estate.cluster_arn)[PUBLIC]) == (False, "true")
    assert undrift("accept", "demo", "--yes").status == 0
    box.advance(60, sweeps=False)
    assert (undrift("status").status, scene.baseline(estate.cluster_arn).items[PUBLIC]) == (0, "true")


def test_later_clusters_are_guarded_once_active_without_what_the_console_did_to_them(box, undrift):
    scene, eks = Scene(box), box.client("eks")
    box.account.create_seconds = 100
    arn, other = (
        new_cluster(box, "late", "role-ci", tags={"env": "prod", "team": "web"}),
        new_cluster(box, "dev", "role-ci"),
    )
    sweep(box)
    assert box.runtime().scopes.names() == ["cluster/demo"]

    box.advance(100, sweeps=False)
    eks.tag_resource(resourceArn=arn, tags={"team": "intruder"})
    box.drain()
    sweep(box)

    assert box.runtime().scopes.names() == ["cluster/demo", "cluster/late"]
    assert (scene.baseline(arn).items["tags/team"], scene.outcomes(arn)) == ("web", ["held newcomer"])
    assert (scene.operations(), other in box.runtime().store.guards()) == ([], False)


def test_the_cli_has_the_last_word(box, undrift, tmp_path):
    runtime, estate = box.runtime(), box.estate
    undrift("adopt", estate.acl, estate.vpc, "--mode", "alert", "--yes")
    undrift("forget", estate.vpc, "--yes")
    sweep(box)
    assert (runtime.store.get(estate.acl).baseline.policy.mode, runtime.store.get(estate.vpc)) == ("alert", None)

    undrift("forget", "--cluster", "demo", "--yes")
    box.runtime().queue.send([Enrol("demo")])
    sweep(box)
    assert (runtime.store.guards(newcomers=True), runtime.scopes.names()) == ({}, [])

    (file := tmp_path / "baselines.yaml").write_text(undrift("export").out)
    redeploy(box)
    sweep(box)
    assert runtime.scopes.names() == ["cluster/demo"]
    assert undrift("import", file, "--yes").status == 0
    sweep(box)
    assert (runtime.store.guards(newcomers=True), runtime.scopes.names()) == ({}, [])


def test_an_earlier_stacks_file_reverts_no_deploy_that_was_made_in_between(box, undrift, tag, tags_of, tmp_path):
    acl, vpc = box.estate.acl, box.estate.vpc
    sweep(box)
    tag(vpc, "followed", "role-terraform")
    box.advance(70, sweeps=False)
    (file := tmp_path / "baselines.yaml").write_text(undrift("export", acl, vpc).out)
    redeploy(box)
    for resource in (acl, vpc):
        tag(resource, "in between", "role-terraform")
    sweep(box)

    assert undrift("import", file, "--yes").status == 0
    box.advance(1000, sweeps=False)

    baselines = [Scene(box).baseline(resource).items["tags/team"] for resource in (acl, vpc)]
    assert (baselines, tags_of(acl)["team"], tags_of(vpc)["team"]) == (["platform", "followed"], *["in between"] * 2)


def test_an_adoption_that_fails_is_counted_and_finished_by_the_next_sweep(box):
    box.refuse("TransactWriteItems", "AccessDeniedException")
    sweep(box)
    assert (box.runtime().store.guards(), box.runtime().scopes.names()) == ({}, [])
    assert any('"Failures":[1.0]' in line for line in box.log)

    sweep(box)
    assert box.estate.acl in box.runtime().scopes.get("cluster/demo").members


def test_an_earlier_stacks_file_never_reverts_a_later_deploy(box, undrift, tag, tags_of, tmp_path):
    acl, file = box.estate.acl, tmp_path / "baseline.yaml"
    sweep(box)
    file.write_text(undrift("export", acl).out)
    redeploy(box)
    tag(acl, "deploy", "role-terraform")
    sweep(box)
    box.advance(3 * 24 * 3600, sweeps=False)

    assert [undrift(*words, "--yes").status for words in (("import", file), ("accept", acl))] == [0, 0]
    undrift("import", file, "--yes").refused("again")
    box.advance(1000, sweeps=False)
    assert tags_of(acl)["team"] == "deploy"


def test_a_cluster_that_an_operator_has_adopted_keeps_its_mode_for_newcomers(box, undrift):
    assert undrift("adopt", "--vpc", box.estate.vpc, "--mode", "alert", "--yes").status == 0
    sweep(box)

    assert {scope.policy.mode for scope in box.runtime().scopes.all().values()} == {"alert"}


def test_an_export_with_the_scope_of_a_cluster_that_is_gone_can_be_imported(box, undrift, tmp_path):
    (file := tmp_path / "baseline.yaml").write_text(
        "version: 1\nresources: {}\nscopes:\n  cluster/gone: {revision: 2, mode: alert}\n"
    )

    assert undrift("import", file, "--yes").status == 0
    assert box.runtime().scopes.get("cluster/gone").policy.mode == "alert"


def test_an_incidents_id_accepts_no_other_drift(box, undrift, group, tag):
    scene = Scene(box)
    tag(group, "data")
    (tagged,) = scene.incidents(group)
    scene.authorize(group, OPEN_SSH, caller="role-ci")
    box.drain()

    for verb in ("accept", "fix"):
        undrift(verb, tagged.id, "--yes").refused("no part of that incident")
    assert scene.drift(group).keys() == {"tags/team", OPEN_SSH}
