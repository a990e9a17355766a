import pytest

INVALID = "InvalidParameterException"
LOGS = {"logging": {"clusterLogging": [{"types": ["scheduler"], "enabled": True}]}}
CLOSED = {"resourcesVpcConfig": {"endpointPublicAccess": False}}
WORKERS = {"clusterName": "demo", "nodegroupName": "workers"}


def remote(**lists):
    return {"remoteNetworkConfig": {name: [{"cidrs": cidrs}] if cidrs else [] for name, cidrs in lists.items()}}


@pytest.fixture
def eks(box):
    return box.client("eks")


@pytest.fixture
def update(box, eks):
    """Runs a cluster update to its end, and returns the cluster."""

    def run(change):
        eks.update_cluster_config(name="demo", **change)
        box.clock.sleep(5)
        return cluster(eks)

    return run


def cluster(eks):
    return eks.describe_cluster(name="demo")["cluster"]


def status(eks, reply):
    return eks.describe_update(name="demo", updateId=reply["update"]["id"])["update"]["status"]


def test_an_update_takes_time_and_shows_old_values_meanwhile(box, eks):
    before = cluster(eks)
    reply = eks.update_cluster_config(name="demo", **CLOSED)
    assert cluster(eks) == before

    box.clock.sleep(4)
    assert (status(eks, reply), cluster(eks)) == ("InProgress", before | {"status": "UPDATING"})

    box.clock.sleep(1)
    closed = before["resourcesVpcConfig"] | {"endpointPublicAccess": False}
    assert (status(eks, reply), cluster(eks)) == ("Successful", before | {"resourcesVpcConfig": closed})
    assert eks.list_updates(name="demo")["updateIds"] == [reply["update"]["id"]]


def test_a_failed_update_changes_nothing(box, eks, update):
    before = cluster(eks)
    box.fail_next_update()
    reply = eks.update_cluster_config(name="demo", **LOGS)
    box.clock.sleep(5)
    assert (status(eks, reply), cluster(eks)) == ("Failed", before)
    assert update(LOGS) != before


def test_a_second_update_is_refused_even_while_the_cluster_reads_active(eks, refused):
    eks.update_cluster_config(name="demo", **LOGS)
    assert cluster(eks)["status"] == "ACTIVE"
    assert refused(eks.update_cluster_config, name="demo", **CLOSED) == "ResourceInUseException"


def test_a_repeated_token_returns_the_same_update(eks):
    first, second = (eks.update_cluster_config(name="demo", clientRequestToken="t", **LOGS) for _ in range(2))
    assert first["update"] == second["update"]


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(LOGS | CLOSED, id="two types"),
        pytest.param({"resourcesVpcConfig": {"endpointPublicAccess": False, "securityGroupIds": []}}, id="echo"),
        pytest.param({}, id="no type"),
        pytest.param({"resourcesVpcConfig": {"endpointPublicAccess": True}}, id="endpoint no-op"),
        pytest.param({"logging": {"clusterLogging": [{"types": ["api"], "enabled": True}]}}, id="logging no-op"),
        pytest.param({"deletionProtection": False}, id="protection no-op"),
        pytest.param(
            {"resourcesVpcConfig": {"endpointPublicAccess": False, "endpointPrivateAccess": False}}, id="shut"
        ),
        pytest.param({"accessConfig": {"authenticationMode": "API_AND_CONFIG_MAP"}}, id="one-way"),
        pytest.param(remote(remoteNodeNetworks=["8.8.8.0/24"]), id="not private"),
        pytest.param(remote(remoteNodeNetworks=["10.0.8.0/24"]), id="overlaps the VPC"),
        pytest.param(remote(remoteNodeNetworks=["10.1.0.0/16"], remotePodNetworks=["10.1.2.0/24"]), id="overlap"),
        pytest.param(remote(remoteNodeNetworks=[f"10.1.{n}.0/24" for n in range(16)]), id="too many"),
    ],
)
def test_what_eks_refuses(eks, refused, change):
    assert refused(eks.update_cluster_config, name="demo", **change) == INVALID
    assert eks.list_updates(name="demo")["updateIds"] == []


def test_an_omitted_remote_list_stays_and_two_empty_ones_remove_the_block(update):
    nodes, pods = ["10.48.126.0/23"], ["10.57.126.0/23"]
    update(remote(remoteNodeNetworks=nodes))
    both = remote(remoteNodeNetworks=nodes, remotePodNetworks=pods)
    assert update(remote(remotePodNetworks=pods)).items() >= both.items()
    assert "remoteNetworkConfig" not in update(remote(remoteNodeNetworks=[], remotePodNetworks=[]))


def test_log_types_are_switched_independently(update):
    assert update(LOGS)["logging"]["clusterLogging"] == [
        {"types": ["api", "audit", "scheduler"], "enabled": True},
        {"types": ["authenticator", "controllerManager"], "enabled": False},
    ]


@pytest.mark.parametrize("change", [{"deletionProtection": True}, {"upgradePolicy": {"supportType": "STANDARD"}}])
def test_settings_that_moto_ignores_are_kept(update, change):
    assert update(change).items() >= change.items()


def test_a_nodegroup_update_merges_and_resizes_the_scaling_group(box, eks, refused):
    taint = {"key": "gpu", "value": "true", "effect": "NO_SCHEDULE"}
    eks.update_nodegroup_config(
        **WORKERS,
        scalingConfig={"maxSize": 9},
        labels={"addOrUpdateLabels": {"tier": "web"}, "removeLabels": ["role"]},
        taints={"addOrUpdateTaints": [taint]},
    )
    assert eks.describe_nodegroup(**WORKERS)["nodegroup"]["labels"] == {"role": "workers"}
    assert refused(eks.update_nodegroup_config, **WORKERS, scalingConfig={"maxSize": 8}) == "ResourceInUseException"

    box.clock.sleep(5)
    nodegroup = eks.describe_nodegroup(**WORKERS)["nodegroup"]
    assert nodegroup["scalingConfig"] == {"minSize": 2, "maxSize": 9, "desiredSize": 3}
    assert (nodegroup["labels"], nodegroup["taints"]) == ({"tier": "web"}, [taint])
    groups = box.client("autoscaling").describe_auto_scaling_groups(AutoScalingGroupNames=box.estate.scaling_groups[1:])
    assert groups["AutoScalingGroups"][0]["MaxSize"] == 9


def test_the_minimum_cannot_pass_the_size_that_the_autoscaler_chose(box, eks, refused):
    assert refused(eks.update_nodegroup_config, **WORKERS, scalingConfig={"minSize": 4}) == INVALID
    box.client("autoscaling").set_desired_capacity(AutoScalingGroupName=box.estate.scaling_groups[1], DesiredCapacity=5)
    assert eks.update_nodegroup_config(**WORKERS, scalingConfig={"minSize": 4})["update"]["status"] == "InProgress"


def test_a_nodegroup_can_report_the_autoscalers_size_late(box, eks):
    box.account.size_delay = 60
    box.client("autoscaling").set_desired_capacity(AutoScalingGroupName=box.estate.scaling_groups[1], DesiredCapacity=5)
    assert eks.describe_nodegroup(**WORKERS)["nodegroup"]["scalingConfig"]["desiredSize"] == 3

    box.clock.sleep(60)
    assert eks.describe_nodegroup(**WORKERS)["nodegroup"]["scalingConfig"]["desiredSize"] == 5


@pytest.mark.parametrize(
    ("update", "size"),
    [
        ({"labels": {"addOrUpdateLabels": {"tier": "web"}}}, 6),
        ({"scalingConfig": {"maxSize": 9}}, 6),
        ({"scalingConfig": {"maxSize": 4}}, 4),
        ({"scalingConfig": {"desiredSize": 3}}, 3),
    ],
)
def test_an_update_starts_from_the_groups_size_and_not_the_reported_one(box, eks, update, size):
    box.account.size_delay, groups, name = 60, box.client("autoscaling"), box.estate.scaling_groups[1]
    groups.set_desired_capacity(AutoScalingGroupName=name, DesiredCapacity=6)

    eks.update_nodegroup_config(**WORKERS, **update)
    box.clock.sleep(5)

    (group,) = groups.describe_auto_scaling_groups(AutoScalingGroupNames=[name])["AutoScalingGroups"]
    assert (group["DesiredCapacity"], len(group["Instances"])) == (size, size)


def test_nodegroups_come_and_go_with_their_scaling_groups(box, eks):
    role = "arn:aws:iam::123456789012:role/nodes"
    new = {"clusterName": "demo", "nodegroupName": "new", "subnets": box.estate.private_subnets}
    (created,) = eks.create_nodegroup(**new, nodeRole=role)["nodegroup"]["resources"]["autoScalingGroups"]
    eks.delete_nodegroup(**WORKERS)
    box.clock.sleep(5)
    groups = box.client("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]
    assert {group["AutoScalingGroupName"] for group in groups} == {
        box.estate.scaling_groups[0],
        created["name"],
    }


@pytest.mark.parametrize("unknown", [{"subnets": ["subnet-00000000"]}, {"launchTemplate": {"name": "missing"}}])
def test_a_nodegroup_needs_real_subnets_and_a_real_template(box, eks, refused, unknown):
    new = {"clusterName": "demo", "nodegroupName": "new", "subnets": box.estate.private_subnets} | unknown
    assert refused(eks.create_nodegroup, **new, nodeRole="arn:aws:iam::123456789012:role/nodes") == INVALID
