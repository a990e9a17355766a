import pytest

from tests.engine.scene import CONSOLE, TERRAFORM
from undrift.kinds.eks.cluster import AUTHENTICATION, NODES, PODS, PUBLIC, PUBLIC_CIDRS, ClusterSetting
from undrift.model.resource import Mode, Refused

HYBRID = {NODES: "10.48.126.0/23", PODS: "10.57.126.0/23"}
NO_AUDIT = {"logging": {"clusterLogging": [{"types": ["audit"], "enabled": False}]}}


@pytest.fixture
def cluster(scene):
    return scene.adopt(scene.estate.cluster_arn)


@pytest.fixture
def nodegroup(scene):
    return scene.adopt(scene.estate.nodegroup_arns[0])


def update(scene, caller="console", **config):
    scene.box.client("eks", caller).update_cluster_config(name="demo", **config)


def update_nodegroup(scene, caller="console", **config):
    scene.box.client("eks", caller).update_nodegroup_config(clusterName="demo", nodegroupName="system", **config)


def finish_unheard(scene):
    scene.box.clock.sleep(scene.box.account.update_seconds + 1)


def scaling(scene):
    described = scene.box.client("eks").describe_nodegroup(clusterName="demo", nodegroupName="system")
    return described["nodegroup"]["scalingConfig"]


def test_hybrid_networks_are_added_to_the_same_cluster_and_then_guarded(scene, cluster):
    created = scene.box.client("eks").describe_cluster(name="demo")["cluster"]["createdAt"]
    scene.rewrite(cluster, HYBRID)
    assert scene.fix(cluster).ending == "done"
    assert scene.live(cluster).items() >= HYBRID.items()
    assert scene.box.client("eks").describe_cluster(name="demo")["cluster"]["createdAt"] == created

    update(scene, remoteNetworkConfig={"remoteNodeNetworks": [{"cidrs": ["10.99.0.0/24"]}]})
    scene.box.drain()
    assert scene.writes() == []
    scene.box.advance(120)
    assert (scene.drift(cluster), scene.outcomes()) == ({}, ["fixed fix", "reverted"])


def test_hybrid_networks_added_in_the_console_are_removed(scene, cluster):
    update(scene, remoteNetworkConfig={"remoteNodeNetworks": [{"cidrs": ["10.99.0.0/24"]}]})
    scene.box.advance(120)

    assert (scene.live(cluster)[NODES], scene.outcomes()) == ("", ["reverted"])


def test_a_cause_outlasts_a_long_update(scene, cluster):
    scene.box.account.update_seconds = 1500
    update(scene, **NO_AUDIT)
    scene.box.advance(3600)

    (incident,) = scene.incidents()
    assert (scene.drift(cluster), incident.state, incident.caller.arn) == ({}, "reverted", CONSOLE)


def test_three_kinds_of_drift_converge_one_update_at_a_time(scene, cluster):
    for config in (
        NO_AUDIT,
        {"resourcesVpcConfig": {"publicAccessCidrs": ["0.0.0.0/0"]}},
        {"upgradePolicy": {"supportType": "STANDARD"}},
    ):
        update(scene, **config)
        finish_unheard(scene)
    scene.box.advance(300)

    assert scene.drift(cluster) == {}
    assert [(write.error, len(write.params)) for write in scene.writes()] == [(None, 3)] * 3  # Name, token, one type.
    assert set(scene.outcomes()) == {"reverted"}
    assert "critical" in {incident.severity for incident in scene.incidents()}


def test_fix_sees_several_updates_through(scene, cluster):
    scene.rewrite(cluster, HYBRID | {"logging/scheduler": "", "settings/upgrade_policy": "STANDARD"})

    assert scene.fix(cluster).ending == "done"
    scene.box.advance(600)
    unrouted = ["found"] * 3  # The estate has no route to these networks, so the three hybrid paths are blocked.
    assert (scene.drift(cluster), scene.outcomes(), scene.writes()) == ({}, ["fixed fix", *unrouted], [])


def test_a_failed_update_is_reported_and_not_retried_until_asked(scene, cluster):
    update(scene, **NO_AUDIT)
    scene.box.fail_next_update()
    scene.box.advance(1800)
    assert (scene.outcomes(), len(scene.writes())) == (["unfixable unfixable"], 1)

    assert scene.fix(cluster).ending == "done"
    assert scene.drift(cluster) == {}


def test_a_console_update_that_fails_is_no_cause(scene, cluster):
    scene.box.fail_next_update()
    update(scene, **NO_AUDIT)
    scene.box.advance(20)
    update(scene, "role-ci", **NO_AUDIT)
    scene.lose_events()
    scene.box.advance(1800)

    assert (scene.writes(), scene.outcomes()) == ([], ["alerted other-caller"])


def test_a_busy_cluster_is_waited_for_under_one_request_token(scene, cluster):
    update(scene, **NO_AUDIT)
    scene.box.refuse("UpdateClusterConfig", "ResourceInUseException", times=2)
    scene.box.advance(300)

    assert (scene.drift(cluster), scene.outcomes()) == ({}, ["reverted"])
    assert len({write.params["clientRequestToken"] for write in scene.writes()}) == 1


def test_public_cidrs_are_neither_compared_nor_sent_while_public_access_is_off(scene, cluster):
    scene.rewrite(cluster, {PUBLIC: "false", PUBLIC_CIDRS: ""})
    scene.fix(cluster)
    update(scene, resourcesVpcConfig={"endpointPublicAccess": True, "publicAccessCidrs": ["0.0.0.0/0"]})
    scene.box.advance(600)

    assert scene.drift(cluster) == {}
    (write,) = scene.writes()
    assert write.params["resourcesVpcConfig"] == {"endpointPublicAccess": False, "endpointPrivateAccess": True}
    assert scene.incidents()[-1].severity == "critical"


def test_an_update_that_finds_nothing_to_change_is_not_a_failure(scene, cluster):
    def repair_first(**_):
        if not scene.writes():
            update(scene, "role-ci", logging={"clusterLogging": [{"types": ["audit"], "enabled": True}]})
            finish_unheard(scene)

    update(scene, **NO_AUDIT)
    eks = scene.box.aws(scene.box.reconcile.caller).client("eks")
    eks.meta.events.register("before-parameter-build.eks.UpdateClusterConfig", repair_first)
    scene.box.advance(600)

    assert [write.error for write in scene.writes()] == ["InvalidParameterException"]
    assert scene.drift(cluster) == {}
    assert not any(incident.open for incident in scene.incidents())


def test_the_authentication_mode_is_reported_as_unfixable(scene, cluster):
    scene.rewrite(cluster, {AUTHENTICATION: "API_AND_CONFIG_MAP"}, policy={"mode": Mode.ENFORCE})
    scene.box.advance(600)

    assert (scene.writes(), scene.outcomes()) == ([], ["unfixable unfixable"])
    assert scene.fix(cluster).ending == "failed"


def test_a_trusted_update_is_followed(scene):
    cluster = scene.adopt(scene.estate.cluster_arn, trust=[TERRAFORM])
    update(scene, "role-terraform", **NO_AUDIT)
    scene.box.advance(300)

    assert ("logging/audit" not in scene.baseline(cluster).items, scene.outcomes()) == (True, ["followed"])


@pytest.mark.parametrize(
    ("edits", "why"),
    [
        ({NODES: "10.48.0.0/16", PODS: "10.48.1.0/24"}, "overlap"),
        ({NODES: "10.0.5.0/24"}, "the VPC"),
        ({NODES: "8.8.8.0/24"}, "not a private"),
        ({NODES: "fd00::/64"}, "not a private"),
        ({NODES: " ".join(f"10.48.{n}.0/24" for n in range(16))}, "at most 15"),
        ({PUBLIC: "false", "settings/endpoint_private_access": "false"}, "both be off"),
    ],
)
def test_a_baseline_that_eks_would_refuse_is_refused(scene, cluster, edits, why):
    with pytest.raises(Refused, match=why):
        scene.rewrite(cluster, edits)
    assert scene.baseline(cluster).revision == 1


@pytest.mark.parametrize("name", ["role_arn", "serviceIpv4Cidr", "vpc_id"])
def test_an_immutable_field_is_refused(name):
    with pytest.raises(Refused, match="never replaces"):
        ClusterSetting(name, "x").text()


def test_bounds_labels_and_taints_are_reverted(scene, nodegroup):
    taint = {"key": "CriticalAddonsOnly", "value": "true"}
    update_nodegroup(
        scene,
        scalingConfig={"maxSize": 5},
        labels={"addOrUpdateLabels": {"mine": "yes"}, "removeLabels": ["role"]},
        taints={"addOrUpdateTaints": [taint | {"key": "other", "effect": "NO_EXECUTE"}]},
    )
    scene.box.advance(120)
    update_nodegroup(scene, taints={"removeTaints": [taint | {"effect": "NO_SCHEDULE"}]})
    scene.box.advance(120)

    assert (scene.drift(nodegroup), scene.outcomes()) == ({}, ["reverted", "reverted"])
    assert "desiredSize" not in scene.writes()[0].params["scalingConfig"]


def test_the_current_size_is_never_drift(scene):
    scene.adopt(scene.estate.nodegroup_arns[0], mode=Mode.ENFORCE)
    update_nodegroup(scene, scalingConfig={"minSize": 2, "maxSize": 6, "desiredSize": 5})
    scene.box.advance(600)

    assert (scaling(scene)["desiredSize"], scene.incidents()) == (5, [])


def test_the_current_size_is_clamped_into_restored_bounds(scene, nodegroup):
    update_nodegroup(scene, scalingConfig={"minSize": 1, "desiredSize": 1})
    scene.box.advance(120)

    assert scaling(scene) == {"minSize": 2, "maxSize": 6, "desiredSize": 2}


def test_each_repair_in_a_fight_is_a_new_update(scene, cluster):
    scene.rewrite(cluster, pins=("logging/audit",))
    for _ in range(6):
        update(scene, **NO_AUDIT)
        scene.box.advance(90)
        assert scene.drift(cluster) == {}


def test_an_endpoint_is_not_reopened_to_someone_elses_cidrs(scene, cluster):
    update(scene, "role-ci", resourcesVpcConfig={"publicAccessCidrs": ["0.0.0.0/0"]})
    scene.box.advance(120)
    update(scene, resourcesVpcConfig={"endpointPublicAccess": False})
    scene.box.advance(600)
    assert (scene.writes(), scene.outcomes()) == ([], ["alerted other-caller", "unfixable unfixable"])

    assert (scene.fix(cluster).ending, scene.drift(cluster)) == ("done", {})
