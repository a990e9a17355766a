"""What is no drift, what is kept out of alerts, what may not be read, and what an upgrade leaves unguarded."""

import json
import subprocess
import sys

import pytest
from botocore.session import get_session
from msgspec.structs import replace

from tests.catalogue import rows
from tests.catalogue import scenery as s
from tests.catalogue.scenery import ANYWHERE, announced, writes
from tests.engine.scene import TERRAFORM, Scene
from undrift import app
from undrift.kinds.ec2.controller_rules import BINDING, looks_like_a_controllers
from undrift.kinds.registry import kind_of
from undrift.model.resource import section_of
from undrift.storage.queue import Examine, Sweep
from undrift_sandbox import gaps
from undrift_sandbox.account import Refusal
from undrift_sandbox.callers import ACCOUNT, EKS_NODEGROUP, FIREWALL_MANAGER
from undrift_sandbox.estate import AUTOSCALER, run_controllers
from undrift_sandbox.gaps.access import kept
from undrift_sandbox.template import ROOT


def test_a_day_of_what_eks_and_the_controllers_do_raises_nothing(box, world, undrift):
    workers, pipeline = {"AutoScalingGroupName": world.scaling_groups[1]}, world.by("role-terraform")
    batch = {"clusterName": "demo", "nodegroupName": "batch"}
    placement = {"subnets": world.private_subnets, "launchTemplate": {"id": world.launch_templates[0]}}
    cluster = box.account.moto.eks.clusters["demo"]
    own_role = f"arn:aws:iam::{ACCOUNT}:role/aws-service-role/eks.amazonaws.com/AWSServiceRoleForAmazonEKS"
    shield = s.blocking("ShieldMitigationRuleGroup_1", "AQ") | {"Priority": 10_000_000}
    day = [
        lambda: run_controllers(box),
        lambda: world.by(EKS_NODEGROUP).asg.update_auto_scaling_group(**workers, MaxSize=12, DesiredCapacity=9),
        lambda: world.by(EKS_NODEGROUP).asg.update_auto_scaling_group(**workers, MaxSize=6, DesiredCapacity=3),
        lambda: world.by(AUTOSCALER).asg.update_auto_scaling_group(**workers, DesiredCapacity=2),
        lambda: pipeline.eks.create_nodegroup(**batch, nodeRole=s.APP_ROLE, **placement),
        lambda: pipeline.eks.delete_nodegroup(**batch),
        lambda: kept(cluster, "entries").update({own_role: {"principalArn": own_role, "type": "STANDARD"}}),
        lambda: kept(cluster, "associations").update({"a-1": {"associationId": "a-1", "ownerArn": "an add-on"}}),
        lambda: setattr(cluster, "platformVersion", "eks.99"),
        lambda: world.by("role-quick-setup").iam.attach_role_policy(
            **rows.NODES, PolicyArn=s.managed("AmazonSSMManagedInstanceCore")
        ),
        lambda: s.update_web_acl(world.by("role-shield").waf, world.web_acl, rules=[shield]),
        lambda: s.update_web_acl(world.by(FIREWALL_MANAGER).waf, world.web_acl, rules=[s.blocking("policy", "AQ")]),
    ]
    for step in day:
        step()
        box.advance(200, sweeps=False)
        box.sweep()
        box.advance(2 * 3600 - 200, sweeps=False)

    assert (announced(box), writes(box, box.reconcile.caller)) == ([], [])
    assert (undrift("check").status, undrift("status").status) == (0, 0)


def test_the_entry_that_eks_gives_a_clusters_creator_is_no_drift(box, world, undrift):
    undrift("adopt", "--vpc", world.vpc, "--trust", TERRAFORM, "--yes")
    box.account.create_seconds = 400
    made = world.by("role-terraform").eks.create_cluster(
        name="second",
        roleArn=world.cluster_role,
        resourcesVpcConfig={
            "subnetIds": world.private_subnets,
            "endpointPublicAccess": False,
            "endpointPrivateAccess": True,
        },
        accessConfig={"authenticationMode": "API"},
    )
    box.advance(700, sweeps=False)
    assert announced(box) == []
    assert Scene(box).baseline(made["cluster"]["arn"]).items[f"access_policies/{TERRAFORM} {s.ADMIN}"] == "cluster"


@pytest.mark.parametrize(
    ("rule", "description", "hidden"),
    [
        ("tcp:8080-8443 sg-0a1b2c3d", BINDING, True),
        ("tcp:0-65535 sg-0a1b2c3d", BINDING, True),
        ("udp:53-8080 10.0.0.0/16", BINDING, True),
        ("tcp:8443 0.0.0.0/0", BINDING, True),
        ("tcp:31000-32000 ::/0", BINDING, False),
        ("tcp:31080 0.0.0.0/0", "kubernetes.io/rule/nlb/client=a1", True),
        ("icmp:3:4 0.0.0.0/0", "kubernetes.io/rule/nlb/mtu", True),
        ("tcp:0-65535 0.0.0.0/0", BINDING, False),
        ("tcp:0-65535 0.0.0.0/1", BINDING, False),
        ("tcp:0-65535 198.51.100.7/32", BINDING, False),
        ("tcp:0-65535 ::/0", BINDING, False),
        ("tcp:0-65535 2001:db8::1/128", BINDING, False),
        ("tcp:0-65535 pl-0a1b2c3d", BINDING, False),
        ("tcp:22 0.0.0.0/0", BINDING, False),
        ("all 10.0.0.0/16", BINDING, False),
        ("tcp:5432 0.0.0.0/0", "kubernetes.io/rule/nlb/client=a1", False),
        ("tcp:0-65535 10.0.0.0/16", "kubernetes.io/rule/nlb/health=a1", False),
        ("all 0.0.0.0/0", "Allows EFA traffic", False),
    ],
)
def test_a_rule_is_a_controllers_only_if_its_shape_is_too(rule, description, hidden):
    assert looks_like_a_controllers("sg-11111111", f"ingress/{rule}", description) == hidden


def test_a_copied_description_does_not_hide_every_port(box, world):
    rule = s.tcp(0, ANYWHERE, BINDING, 65535)
    world.by("role-ci").ec2.authorize_security_group_ingress(GroupId=world.node_group, IpPermissions=rule)
    box.advance(5, sweeps=False)
    assert "TCP 0-65535 were opened to the internet" in announced(box)[0]["headline"]


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('{"replicaCount": 2, "env": {"TOKEN": "hunter2"}}', "env.TOKEN"),
        ("replicaCount: 2\nenv:\n  hunter2: hunter2\n", "env"),
        ('{env: "a\nhunter2: b"}', "(the whole text)"),
    ],
)
def test_an_addons_values_are_nowhere_to_be_seen(box, world, undrift, text, key):
    world.eks.update_addon(clusterName="demo", addonName="coredns", configurationValues=text)
    box.advance(60, sweeps=False)
    (change,) = announced(box)[0]["changes"]
    assert f"{key} (new value)" in change["after"]

    arn = world.cluster_arn
    shown = [undrift(*words).out for words in (["check", arn], ["check", arn, "--json"], ["accept", arn, "--yes"])]
    box.advance(30, sweeps=False)
    shown += [
        undrift("history", "--json").out,
        undrift("history", arn).out,
        json.dumps([box.alerts, box.slack, *box.log]),
    ]
    digests = json.loads(Scene(box).baseline(arn).items["addons/coredns/configuration"]).values()
    assert box.slack
    assert not any(secret in each for each in shown for secret in ("hunter2", *digests))
    assert "hunter2" not in undrift("export", arn).out + repr(box.runtime().store.get(arn))


def test_an_alert_has_only_the_statements_that_changed_and_their_order_is_no_change(box, world):
    kept_one, stranger = {"Service": "ec2.amazonaws.com"}, {"AWS": "111122223333"}
    world.iam.update_assume_role_policy(**rows.NODES, PolicyDocument=s.policy({"Service": ["ec2.amazonaws.com"]}))
    box.advance(60, sweeps=False)
    assert box.alerts == []

    world.iam.update_assume_role_policy(**rows.NODES, PolicyDocument=s.policy(stranger, kept_one))
    box.advance(30, sweeps=False)
    (change,) = announced(box)[0]["changes"]
    assert (change["before"], json.loads(change["after"])["Principal"]) == ("", stranger)


@pytest.fixture
def deny(monkeypatch):
    """Calls that are denied to everyone, as by a service control policy."""
    denied, before = set(), gaps.before

    def checked(account, call):
        if call.operation in denied:
            raise Refusal("AccessDeniedException" if call.service in ("eks", "kms") else "AccessDenied", "Denied.")
        return before(account, call)

    monkeypatch.setattr(gaps, "before", checked)
    return denied


def test_a_denied_read_is_reported_and_stops_nothing_else(box, world, undrift, deny):
    deny |= {"ListAccessEntries", "DescribeKey", "ListAddons", "ListAttachedRolePolicies"}
    rows.ROWS[19].make(world)
    box.advance(370)

    assert [each["state"] for each in announced(box)] == ["reverted"]
    assert not any("Failures" in line for line in box.log)
    status = undrift("status", "--json")
    assert (status.status, status.json["last_sweep"]["failed"]) == (0, 0)
    assert status.json["denied"] == {
        world.cluster_arn: ["access", "access_policies", "addons"],
        world.cluster_role: ["attached_policies"],
        world.node_role: ["attached_policies"],
        world.key: ["key_policy", "key_state"],
    }
    (reads,) = (check for check in undrift("doctor", "--json").json["checks"] if check["name"] == "reads")
    assert (reads["ok"], reads["detail"].count(world.key)) == (False, 1)
    assert undrift("check").status == 0

    deny.clear()
    box.sweep()
    assert undrift("status", "--json").json["denied"] == {}


def test_paths_that_may_not_be_read_are_a_failure_and_end_no_finding(box, world, undrift, deny):
    world.ec2.delete_nat_gateway(NatGatewayId=world.nat_gateway)
    box.sweep()
    box.drain()
    deny.add("DescribeNatGateways")
    box.runtime().queue.send([Examine()])
    box.drain()
    assert len(box.runtime().sightings.all()) == 1
    assert any("Failures" in line for line in box.log)
    assert undrift("check", world.cluster_arn).status == 1


def test_drift_does_not_end_because_its_section_can_no_longer_be_read(box, world, undrift, deny):
    rows.ROWS[30].make(world)
    box.advance(5, sweeps=False)
    deny.add("ListAttachedRolePolicies")
    box.advance(370)
    assert [each["status"] for each in announced(box)] == ["open"]
    assert undrift("fix", world.node_role, "--yes", "--force").status == 1
    assert writes(box, "operator") == []


def test_adopt_leaves_out_what_it_may_not_read_and_extend_adds_it_later(box, world, undrift, deny):
    undrift("forget", "--all", "--yes")
    deny |= {"ListAddons", "DescribeKey"}
    adopted = undrift("adopt", "--cluster", "demo", "--yes")
    assert (adopted.status, "addons of" in adopted.err, f"skipping {world.key}" in adopted.err) == (0, True, True)
    box.sweep()
    assert undrift("status", "--json").json["denied"][world.cluster_arn] == ["addons"]

    deny.clear()
    assert undrift("adopt", "--cluster", "demo", "--extend", "--yes").status == 0
    assert Scene(box).baseline(world.cluster_arn).items["addons/vpc-cni/version"]
    assert undrift("check", world.key).status == 0


@pytest.fixture
def older(box):
    """Takes out of the table what the first edition lacked. Returns the baselines as they were."""
    runtime = box.runtime()
    guards = runtime.store.guards()
    for resource, guard in guards.items():
        kind = kind_of(resource)
        sections = tuple(name for name in guard.baseline.sections if kind.section(name).edition == 1)
        items = guard.baseline.items.items()
        old = {ref: v for ref, v in items if section_of(ref) in sections and not kind.section(ref).selecting(ref)}
        baseline = replace(guard.baseline, sections=sections, items=old, names=guard.baseline.names[:1], revision=2)
        runtime.store.change(guard, replace(guard, baseline=baseline) if kind.edition == 1 else None)
    scope = runtime.scopes.get("cluster/demo")
    runtime.scopes.put("cluster/demo", replace(scope, members=tuple(runtime.store.guards()), edition=1))
    return {resource: guard.baseline for resource, guard in guards.items()}


@pytest.mark.parametrize("which", [[], ["--cluster", "demo"]])
def test_an_upgrade_adds_nothing_and_extend_adds_it_all_without_accepting_drift(box, world, undrift, older, which):
    def summary(baseline):
        return set(baseline.sections), baseline.items, baseline.names, baseline.policy

    before = box.runtime().store.guards().keys()
    Scene(box).tag(world.vpc, "team", "nobody", "role-ci")
    box.advance(310)
    assert undrift("adopt", "--cluster", "demo", "--yes").status == 0
    assert box.runtime().store.guards(newcomers=True).keys() == before
    assert "An upgrade adds none: `undrift adopt --extend` does" in undrift("status").out

    assert undrift("adopt", *which, "--extend", "--yes").status == 0
    stored = box.runtime().store.guards()
    assert {r: summary(guard.baseline) for r, guard in stored.items()} == {r: summary(b) for r, b in older.items()}
    assert stored[world.key].baseline.policy.trust == (TERRAFORM,)
    assert undrift("status", "--json").json["extendable"] == {"resources": {}, "scopes": []}
    assert "Nothing to do" in undrift("adopt", *which, "--extend", "--yes").out


def test_outside_iams_region_a_sweep_finds_the_drift_and_that_regions_history_names_the_caller(box, world, monkeypatch):
    runtime, asked = box.runtime(box.reconcile.caller), []
    client = runtime.aws.client
    monkeypatch.setattr(type(runtime.settings), "region", "eu-west-1")
    monkeypatch.setattr(runtime.aws, "client", lambda name: asked.append(name) or client(name))
    rows.ROWS[30].make(world)
    box.events.clear()
    box.clock.sleep(200)
    runtime.queue.send([Sweep()])
    box.advance(30, sweeps=False)

    assert (announced(box)[0]["call"], announced(box)[0]["console"]) == ("DetachRolePolicy", True)
    assert {name for name in asked if "cloudtrail" in name} == {"cloudtrail@us-east-1"}
    made = app._client(get_session().create_client, "cloudtrail@cn-north-1")
    assert made.meta.region_name == "cn-north-1"


def test_the_way_to_a_groups_repair_imports_no_kind_or_section_of_the_second_edition():
    code = f"""
import json, sys, undrift.handlers
from undrift.kinds.events import read_record
record = read_record(json.load(open({str(ROOT / "events/security-group.json")!r}))["detail"])
print(len(record.causes), *sys.modules)"""
    causes, *modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    later = ("iam", "kms", "documents", "access", "addons", "pod_identity", "versions", "firewall", "listeners")
    later += ("endpoint", "prefix_list", "launch_template", "resolution", "subnet_attributes")
    assert causes == "1"
    assert [name for name in modules if name.startswith("undrift.kinds.") and name.endswith(later)] == []
