"""Impact from a real edit to the published alert."""

from undrift.alerts.findings import told
from undrift.controller.compare import compare
from undrift.model.incident import Reason, State

EVERYTHING = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}


def drift(box, resource):
    (found,) = compare(box.aws(), [box.runtime().store.get(resource)])
    return [item.ref for item in found.drift]


def latest(box, resource):
    return next(box.runtime().history.list([resource]))


def test_a_console_edit_is_repaired_first_and_its_alert_opens_with_the_cut(box, adopt, tcp_only):
    adopt()
    tcp_only()
    box.calls.clear()
    box.drain()

    (alert,) = box.alerts
    assert alert["severity"] == "critical"
    cut, by, _, entry = alert.email.splitlines()[:4]
    assert (
        cut == "No longer broken: Cluster DNS (UDP 53) for demo was cut across us-east-1a, us-east-1b and us-east-1c."
    )
    assert (by.endswith(f"network ACL demo-default ({box.estate.acl})."), "~ ingress/100" in entry) == (True, True)
    operations = [call.operation for call in box.calls]
    assert operations.index("ReplaceNetworkAclEntry") < operations.index("ListClusters")
    assert drift(box, box.estate.acl) == []


def test_a_trusted_change_that_cuts_a_path_is_critical_and_not_followed(box, adopt, tcp_only):
    adopt()
    tcp_only("role-atlantis")
    box.advance(600)

    incident = latest(box, box.estate.acl)
    assert (incident.state, incident.reason) == (State.ALERTED, Reason.NOT_FOLLOWED)
    assert [alert["severity"] for alert in box.alerts] == ["critical"]
    assert drift(box, box.estate.acl) == ["ingress/100"]


def test_trusted_narrower_egress_that_keeps_every_path_open_is_followed(box, adopt):
    adopt()
    ec2, group = box.client("ec2", "role-atlantis"), box.estate.node_group
    narrower = [
        {"IpProtocol": protocol, "FromPort": port, "ToPort": port, "IpRanges": [{"CidrIp": cidr}]}
        for protocol, port, cidr in (("udp", 53, "10.0.0.0/16"), ("tcp", 53, "10.0.0.0/16"), ("tcp", 443, "0.0.0.0/0"))
    ]
    ec2.revoke_security_group_egress(GroupId=group, IpPermissions=[EVERYTHING])
    ec2.authorize_security_group_egress(GroupId=group, IpPermissions=narrower)
    box.advance(600)

    assert "egress/all 0.0.0.0/0" not in box.runtime().store.get(group).baseline.items
    assert drift(box, group) == []
    assert box.alerts == []


def test_a_failed_analysis_blocks_neither_the_repair_nor_the_alert(box, adopt, tcp_only):
    adopt()
    box.refuse("ListClusters", "AccessDeniedException")
    tcp_only()
    box.advance(60, sweeps=False)

    assert drift(box, box.estate.acl) == []
    assert latest(box, box.estate.acl).state is State.REVERTED
    assert [alert["severity"] for alert in box.alerts] == ["warning"]


def test_a_subnet_moved_from_the_console_is_put_back_and_its_cut_reported(box, adopt):
    adopt()
    ec2, estate, subnet = box.client("ec2"), box.estate, box.estate.private_subnets[0]
    closed = ec2.create_network_acl(VpcId=estate.vpc)["NetworkAcl"]["NetworkAclId"]
    association = box.runtime().store.get(estate.acl).status.ids[f"subnets/{subnet}"]
    ec2.replace_network_acl_association(AssociationId=association, NetworkAclId=closed)
    box.advance(60, sweeps=False)

    assert drift(box, estate.acl) == []
    assert told(latest(box, estate.acl).impact.findings[0]).endswith(f"by the move of {subnet} from {estate.acl}.")
