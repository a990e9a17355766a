"""Finding a cluster's or a VPC's resources, and keeping them covered."""

import pytest

from undrift.controller.compare import compare
from undrift.kinds.registry import kind_of
from undrift.model.incident import State
from undrift.model.resource import Mode, Refused
from undrift.model.scope import cluster_scope
from undrift.operations import baselines, newcomers, scopes
from undrift.operations.commit import commit
from undrift.operations.discovery import discover
from undrift_sandbox.estate import attach_managed_web_acl, run_controllers

DEMO = "cluster/demo"
ROLE = "arn:aws:iam::123456789012:role/any"


def like(expected, resources):
    """Those of the kinds that a test spells out. The conformance test covers any other kind."""
    kinds = set(map(kind_of, expected))
    return {resource for resource in resources if kind_of(resource) in kinds}


def new_group(box, name="extra"):
    tags = [{"ResourceType": "security-group", "Tags": [{"Key": "karpenter.sh/discovery", "Value": "demo"}]}]
    ec2 = box.client("ec2", "role-ci")
    return ec2.create_security_group(VpcId=box.estate.vpc, GroupName=name, Description=name, TagSpecifications=tags)[
        "GroupId"
    ]


def new_balancer(box, name, kind="application", cluster="demo"):
    tags = [{"Key": "elbv2.k8s.aws/cluster", "Value": cluster}]
    created = box.client("elbv2").create_load_balancer(
        Name=name, Type=kind, Subnets=box.estate.public_subnets, Tags=tags
    )
    return created["LoadBalancers"][0]["LoadBalancerArn"]


def new_cluster(box, name="twin"):
    config = {"subnetIds": box.estate.private_subnets[:2]}
    return box.client("eks").create_cluster(name=name, roleArn=ROLE, resourcesVpcConfig=config)["cluster"]["arn"]


def sweeps(box, *waits):
    """One sweep after each wait."""
    for seconds in waits:
        box.advance(seconds, sweeps=False)
        box.sweep()
        box.advance(30, sweeps=False)


def guarded(box):
    return box.runtime().store.guards()


def forget(box, scope):
    runtime = box.runtime()
    release = scopes.release(runtime, scope)
    scopes.drop(runtime, release.scopes)
    commit(runtime, baselines.forget(release.guards.values()), "operator")
    return release


def test_a_cluster_is_its_parts_and_not_what_a_controller_owns(box, monkeypatch):
    e = box.estate
    run_controllers(box)
    foreign, nlb = new_balancer(box, "foreign", cluster="other"), e.alb.replace("/app/", "/net/")
    monkeypatch.setattr("moto.elbv2.models.make_arn_for_load_balancer", lambda **_: nlb)  # moto's all say /app/.
    assert new_balancer(box, "nlb", "network") == nlb
    parts = {
        *(e.cluster_arn, e.vpc, e.acl, e.private_route_table, e.public_route_table, e.alb),
        *(e.cluster_group, e.control_plane_group, e.node_group, e.alb_group),
        *(*e.private_subnets, *e.public_subnets, *e.nodegroup_arns, *e.scaling_group_arns),
    }

    assert like(parts, discover(box.aws(), cluster_scope(e.cluster))) - {e.default_group} == parts
    assert like(parts, discover(box.aws(), e.vpc)) == parts | {e.default_group, e.main_route_table, foreign}
    everything = set(discover(box.aws(), None))
    assert everything > parts
    assert nlb not in everything


def test_an_untagged_nat_subnet_and_a_karpenter_subnet_belong_to_the_cluster(box):
    ec2, e = box.client("ec2"), box.estate
    ec2.delete_tags(Resources=e.public_subnets)
    box.client("elbv2").delete_load_balancer(LoadBalancerArn=e.alb)
    spare = ec2.create_subnet(VpcId=e.vpc, CidrBlock="10.0.50.0/24")["Subnet"]["SubnetId"]
    ec2.create_tags(Resources=[spare], Tags=[{"Key": "karpenter.sh/discovery", "Value": "demo"}])

    found = set(discover(box.aws(), DEMO))

    assert {spare, e.main_route_table, e.public_route_table} < found
    assert found & set(e.public_subnets) == {e.public_subnets[0]}


@pytest.mark.parametrize("scope", ["cluster/absent", "vpc-0123456789abcdef0", "*", ""])
def test_an_unknown_scope_is_refused(box, scope):
    with pytest.raises(Refused, match="there is no"):
        discover(box.aws(), scope)
    with pytest.raises(Refused, match="there is no"):
        scopes.select(box.runtime(), scope)


def test_controllers_cause_no_drift_and_a_quiet_scope_costs_no_write(box, adopt):
    found = adopt()
    run_controllers(box)
    sweeps(box, 300, 3700)

    assert box.alerts == []
    assert sorted(guarded(box)) == found
    assert [one.drift for one in compare(box.aws(), guarded(box).values()) if one.drift] == []

    box.calls.clear()
    newcomers.cover(box.runtime(), DEMO)
    assert [call.operation for call in box.calls if call.service == "dynamodb"] == ["GetItem", "BatchGetItem"]


def test_newcomers_are_adopted_after_an_hour_under_the_same_policy_with_one_notice(box, adopt):
    before = adopt(mode=Mode.ENFORCE)
    eks = box.client("eks", "role-ci")
    created = eks.create_nodegroup(
        clusterName="demo", nodegroupName="next", nodeRole=ROLE, subnets=box.estate.private_subnets
    )
    alb = new_balancer(box, "k8s-new")
    attach_managed_web_acl(box, alb, "new")
    sweeps(box, 0, 120)
    (made_by_eks,) = guarded(box).keys() - set(before)
    sweeps(box, 0)
    box.calls.clear()
    box.alerts.clear()
    sweeps(box, 3200)
    assert (guarded(box).keys(), ":autoScalingGroup:" in made_by_eks) == ({*before, made_by_eks}, True)
    assert "scope" not in [call.params["Item"]["pk"]["S"] for call in box.calls if call.operation == "PutItem"]

    sweeps(box, 300, 300)

    new = {resource: guard.baseline for resource, guard in guarded(box).items() if resource not in before}
    assert sorted(resource.split(":")[2] for resource in new) == ["autoscaling", "eks", "elasticloadbalancing", "wafv2"]
    assert {baseline.policy for baseline in new.values()} == {guarded(box)[box.estate.acl].baseline.policy}
    assert new[alb].pins == ("web_acl/attached",)
    (record,) = box.runtime().history.list([created["nodegroup"]["nodegroupArn"]])
    assert (record.state, record.caller.arn) == (State.ADOPTED, box.settings.role_arn)
    assert len(box.alerts) == 1
    assert box.runtime().scopes.all()[DEMO].waiting == {}


def test_a_change_starts_the_hour_again(box, adopt):
    adopt(box.estate.vpc)
    group = new_group(box)
    sweeps(box, 0, 3000)
    box.client("ec2", "role-ci").create_tags(Resources=[group], Tags=[{"Key": "stage", "Value": "two"}])

    sweeps(box, 3300)
    assert group not in guarded(box)

    sweeps(box, 600)
    assert guarded(box)[group].baseline.items["tags/stage"] == "two"


def test_a_controllers_alb_waits_for_its_web_acl(box, adopt):
    adopt()
    alb = new_balancer(box, "k8s-bare")
    sweeps(box, 0, 3700)
    assert alb not in guarded(box)

    attach_managed_web_acl(box, alb, "late")
    sweeps(box, 0, 3700)
    assert guarded(box)[alb].baseline.sections == ("web_acl",)


def test_what_was_forgotten_stays_forgotten_in_every_scope(box, adopt):
    adopt()
    runtime, group = box.runtime(), new_group(box)
    commit(runtime, baselines.adopt(runtime, [group]), "operator")
    commit(runtime, baselines.forget(runtime.store.guards([group, box.estate.acl]).values()), "operator")

    sweeps(box, 0, 3700, 300)

    assert guarded(box).keys().isdisjoint([group, box.estate.acl])


def move_every_subnet(box):
    ec2 = box.client("ec2", "role-someone")
    acl = ec2.create_network_acl(VpcId=box.estate.vpc)["NetworkAcl"]["NetworkAclId"]
    for association in box.runtime().store.get(box.estate.acl).status.ids.values():
        ec2.replace_network_acl_association(AssociationId=association, NetworkAclId=acl)
    return acl


def test_a_refused_newcomer_stops_no_other(box, adopt):
    adopt()
    rival, group = move_every_subnet(box), new_group(box)

    sweeps(box, 0, 3700)

    assert group in guarded(box)
    assert rival not in guarded(box)  # The old ACL's baseline still claims its subnets.


def test_a_scope_selects_members_that_drifted_out_or_were_deleted(box, adopt):
    found = adopt()
    move_every_subnet(box)
    assert box.estate.acl not in discover(box.aws(), DEMO)
    assert sorted(scopes.select(box.runtime(), DEMO)) == found

    for name in box.estate.nodegroups:
        box.client("eks").delete_nodegroup(clusterName="demo", nodegroupName=name)
    box.advance(10, sweeps=False)
    box.client("eks").delete_cluster(name="demo")
    sweeps(box, 0)

    deleted_by_eks = {*box.estate.scaling_group_arns, box.estate.cluster_group}
    assert scopes.select(box.runtime(), DEMO).keys() == set(found) - deleted_by_eks
    forget(box, DEMO)
    assert guarded(box) == box.runtime().scopes.all() == {}


@pytest.mark.parametrize("by_name", [True, False])
def test_forgetting_a_cluster_spares_what_another_guarded_one_shares(box, adopt, by_name):
    e, twin, runtime = box.estate, new_cluster(box), box.runtime()
    adopt()
    if by_name:
        adopt("cluster/twin")
    else:
        commit(runtime, baselines.adopt(runtime, [twin]), "operator")

    release = forget(box, DEMO)
    sweeps(box, 0, 3700)

    shared = {e.vpc, e.acl, e.private_route_table, e.public_route_table, *e.private_subnets[:2], e.public_subnets[0]}
    unshared = {e.cluster_arn, e.node_group, e.alb, *e.nodegroup_arns, *e.scaling_group_arns}
    assert (like(shared | unshared, release.spared), set(release.spared.values())) == (shared, {"twin"})
    assert guarded(box).keys() >= {twin, *shared}
    assert guarded(box).keys().isdisjoint([e.cluster_arn, e.node_group, e.private_subnets[2], *e.nodegroup_arns])
    assert list(runtime.scopes.all()) == ["cluster/twin"] * by_name


@pytest.mark.parametrize("everything", [True, False])
def test_forgetting_a_vpc_or_everything_ends_the_coverage_of_its_clusters(box, adopt, everything):
    adopt()
    adopt(box.estate.vpc)

    forget(box, None if everything else box.estate.vpc)
    new_group(box)
    sweeps(box, 0, 3700)

    assert guarded(box) == box.runtime().scopes.all() == {}


def test_a_scope_that_is_dropped_during_a_cover_stays_dropped(box, adopt):
    adopt()
    group = new_group(box)
    sweeps(box, 0)
    events = box.aws(box.reconcile.caller).client("eks").meta.events
    events.register("provide-client-params.eks.ListNodegroups", lambda **_: scopes.drop(box.runtime(), [DEMO]))

    sweeps(box, 300, 3700)

    assert group not in guarded(box)
    assert box.runtime().scopes.all() == {}
