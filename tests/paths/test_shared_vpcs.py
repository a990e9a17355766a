"""A cluster in subnets that another account shares with this one."""

import pytest

from tests.engine.scene import Scene
from undrift.impact.survey import cluster_paths
from undrift_sandbox.estate import BUILDER

OWNER = "999988887777"


@pytest.fixture
def shared(box):
    """A participant sees the owner's VPC, subnets, ACLs and tables, and not its NAT gateways."""

    def as_the_owners(parsed, **_):
        for noun in ("Vpcs", "Subnets", "NetworkAcls", "RouteTables"):
            for found in parsed.get(noun, ()):
                found["OwnerId"] = OWNER
        parsed.get("NatGateways", []).clear()

    for caller in ("operator", box.reconcile.caller):
        box.aws(caller).client("ec2").meta.events.register("after-call.ec2", as_the_owners)
    return Scene(box)


def modes(scene, *resources):
    return [scene.baseline(resource).policy.mode for resource in resources]


def test_what_the_owner_has_is_only_alerted_on_and_adopt_says_why(box, undrift, shared, tcp_only):
    e = box.estate
    ran = undrift("adopt", "--cluster", "demo", "--yes")
    assert f"Account {OWNER} owns it, and only its owner can change it." in ran.out
    assert modes(shared, e.vpc, e.acl, e.private_route_table, e.node_group) == ["alert", "alert", "alert", "protect"]

    assert undrift("adopt", "--cluster", "demo", "--mode", "enforce", "--yes").status == 0
    assert modes(shared, e.acl, e.node_group) == ["alert", "enforce"]

    shared.hush()
    tcp_only()
    box.advance(60, sweeps=False)
    assert (shared.operations(), list(shared.drift(e.acl))) == ([], ["ingress/100"])


def test_so_is_a_newcomer_of_the_owners(box, adopt, shared):
    adopt()
    tags = [{"ResourceType": "subnet", "Tags": [{"Key": "kubernetes.io/cluster/demo", "Value": "shared"}]}]
    made = shared.ec2("role-atlantis").create_subnet(
        VpcId=box.estate.vpc, CidrBlock="10.0.9.0/24", TagSpecifications=tags
    )
    box.advance(200, sweeps=False)

    baseline = shared.baseline(made["Subnet"]["SubnetId"])
    assert (baseline.arrival, baseline.policy.mode) == (None, "alert")


def test_the_way_out_is_unknown_and_the_participants_own_groups_are_still_repaired(box, adopt, shared):
    def way_out():
        return {row.verdict for row in cluster_paths(box.aws(), "demo") if row.path.startswith("Nodes to AWS")}

    adopt()
    assert way_out() == {"unknown"}

    shared.authorize(box.estate.control_plane_group, "ingress/tcp:443 192.0.2.0/24")
    box.advance(60, sweeps=False)
    assert shared.drift(box.estate.control_plane_group) == {}

    shared.ec2(BUILDER).delete_route(RouteTableId=box.estate.private_route_table, DestinationCidrBlock="0.0.0.0/0")
    assert way_out() == {"unknown"}
