"""What a drift is said to have cut or exposed. The sandbox holds the repaired network unless a test edits it."""

import subprocess
import sys
from collections import Counter

import pytest

from undrift.alerts.findings import told
from undrift.impact.changes import findings_of, plain_findings
from undrift.model.incident import Change, Impact
from undrift_sandbox.gaps.nodegroups import IMAGE

ALLOW_ALL = "allow all 0.0.0.0/0"
TCP_ONLY = Change("ingress/100", ALLOW_ALL, "allow tcp:0-65535 0.0.0.0/0")
NO_EGRESS = Change("egress/all 0.0.0.0/0", "", None)


def in_words(findings):
    cut, exposed = (tuple(told(one) for one in findings if one.outage is outage) for outage in (True, False))
    return Impact(cut=cut, exposed=exposed)


def impacts_of(aws, drifts):
    return {resource: in_words(findings) for resource, findings in findings_of(aws, drifts).items()}


def impact_of(aws, resource, changes):
    return impacts_of(aws, {resource: changes})[resource]


def added(*refs):
    return [Change(ref, None, "") for ref in refs]


def subjects(impact):
    return [sentence.partition(" for demo")[0] for sentence in impact.cut]


def test_a_tcp_only_entry_is_named_whether_or_not_it_has_been_repaired(box, tcp_only):
    a, b, c = sorted(box.estate.private_subnets)
    sentence = f"Cluster DNS (UDP 53) for demo was cut between {a}, {b} and {c} by entry 100 of {box.estate.acl}."

    assert impact_of(box.aws(), box.estate.acl, [TCP_ONLY]) == Impact(cut=(sentence,))
    tcp_only()
    assert impact_of(box.aws(), box.estate.acl, [TCP_ONLY]) == Impact(cut=(sentence,))


def test_lost_egress_names_each_path_the_worst_first(box):
    impact = impact_of(box.aws(), box.estate.node_group, [NO_EGRESS, *added("egress/tcp:5432 10.0.0.0/16")])

    assert subjects(impact) == [
        "Cluster DNS (UDP 53)",
        "Cluster DNS (TCP 53)",
        "The path from nodes to the API (TCP 443)",
        "The path from nodes to AWS APIs and registries (TCP 443)",
    ]
    assert impact.cut[0].endswith(f"by the removal of egress rule all 0.0.0.0/0 from {box.estate.node_group}.")


def test_narrower_rules_that_keep_every_path_open_cut_nothing(box):
    group = box.estate.node_group
    narrower = added(f"egress/udp:53 {group}", "egress/tcp:53 10.0.0.0/16", "egress/tcp:443 0.0.0.0/0")

    assert impact_of(box.aws(), group, [NO_EGRESS, *narrower]) == Impact()


def test_egress_to_one_partner_does_not_pass_for_a_way_to_the_internet(box):
    group = box.estate.node_group
    narrower = added("egress/all 10.0.0.0/16", "egress/tcp:443 52.1.2.0/24")

    (sentence,) = impact_of(box.aws(), group, [NO_EGRESS, *narrower]).cut

    assert "and the bulk of the internet by the removal of egress rule" in sentence
    assert impact_of(box.aws(), group, [NO_EGRESS, *narrower, *added("egress/tcp:443 52.0.0.0/10")]) == Impact()


def test_a_path_that_was_blocked_already_is_not_reported(box, tcp_only):
    tcp_only()

    impact = impact_of(box.aws(), box.estate.acl, [Change("egress/90", None, "deny udp:53 10.0.0.0/8")])

    assert impact == Impact()


@pytest.mark.parametrize("entry", ["deny all 52.1.2.3/32", "deny tcp:3389 0.0.0.0/0"])
def test_ordinary_hardening_is_no_cut(box, entry):
    assert impact_of(box.aws(), box.estate.acl, [Change("ingress/50", None, entry)]) == Impact()


def test_a_lost_default_route_is_named_even_in_the_nat_gateways_table(box):
    estate = box.estate
    tables = {estate.private_route_table: estate.nat_gateway, estate.public_route_table: estate.internet_gateway}
    for table, target in tables.items():
        (sentence,) = impact_of(box.aws(), table, [Change("routes/0.0.0.0/0", target, None)]).cut
        assert sentence.endswith(f"and the internet by the removal of route 0.0.0.0/0 from {table}.")


def test_a_subnet_move_is_judged_by_its_other_holder_and_not_guessed_without_one(box):
    estate, subnet = box.estate, box.estate.private_subnets[0]
    closed = box.client("ec2").create_network_acl(VpcId=estate.vpc)["NetworkAcl"]["NetworkAclId"]
    ref = f"subnets/{subnet}"

    lost = impact_of(box.aws(), estate.acl, [Change(ref, "", None, closed)])
    gained = impact_of(box.aws(), closed, [Change(ref, None, "")])
    to_main = impact_of(box.aws(), estate.private_route_table, [Change(ref, "", None)])

    assert lost.cut[0].endswith(f"by the move of {subnet} from {estate.acl}.")
    assert gained.cut[0].endswith(f"by the move of {subnet} to {closed}.")
    assert subjects(to_main) == ["The path from nodes to AWS APIs and registries (TCP 443)"]
    assert impact_of(box.aws(), estate.acl, [Change(ref, "", None)]) == Impact()


def test_switching_off_the_private_endpoint_cuts_nodes_that_the_public_one_does_not_admit(box):
    off = Change("settings/endpoint_private_access", "true", "false")
    wide = Change("settings/public_access_cidrs", "203.0.113.0/24", "0.0.0.0/0")

    assert subjects(impact_of(box.aws(), box.estate.cluster_arn, [off])) == ["The path from nodes to the API (TCP 443)"]
    assert impact_of(box.aws(), box.estate.cluster_arn, [off, wide]) == Impact(
        exposed=("The cluster's API endpoint was opened to the whole internet.",)
    )


def test_dropping_a_hybrid_network_cuts_it_and_widening_it_does_not(box):
    ec2, remote = box.client("ec2"), "10.48.126.0/23"
    gateway = ec2.create_transit_gateway()["TransitGateway"]["TransitGatewayId"]
    ec2.create_route(RouteTableId=box.estate.private_route_table, DestinationCidrBlock=remote, TransitGatewayId=gateway)

    def change(to):
        return impact_of(box.aws(), box.estate.cluster_arn, [Change("settings/remote_node_cidrs", remote, to)])

    assert subjects(change("")) == ["The path from the control plane to hybrid kubelets (TCP 10250)"]
    assert change("10.48.0.0/16") == Impact()


@pytest.mark.parametrize(
    ("key", "start"),
    [
        ("tcp:22 0.0.0.0/0", "Port TCP 22 was"),
        ("tcp:22 128.0.0.0/1", "Port TCP 22 was"),
        ("tcp:443 ::/0", "Port TCP 443 was"),
        ("tcp:440-450 0.0.0.0/0", "Ports TCP 440-442 and TCP 444-450 were"),  # 443 was open already.
        ("all ::/0", "Every port was"),
    ],
)
def test_a_rule_that_opens_a_port_to_the_internet(box, key, start):
    group = box.estate.alb_group

    impact = impact_of(box.aws(), group, added(f"ingress/{key}"))

    assert impact == Impact(exposed=(f"{start} opened to the internet by ingress rule {key} of {group}.",))
    assert [call.operation for call in box.calls] == ["DescribeSecurityGroups"]
    assert in_words(plain_findings(group, added(f"ingress/{key}"))).exposed


def test_an_acl_exposes_only_what_a_public_interface_takes(box):
    estate, subnet = box.estate, box.estate.public_subnets[1]
    undenied = [Change("ingress/50", "deny tcp:0-1023 0.0.0.0/0", None)]
    assert impact_of(box.aws(), estate.acl, undenied) == Impact()

    interface = {"DeviceIndex": 0, "SubnetId": subnet, "Groups": [estate.alb_group], "AssociatePublicIpAddress": True}
    box.client("ec2").run_instances(ImageId=IMAGE, MinCount=1, MaxCount=1, NetworkInterfaces=[interface])
    as_function = box.aws(box.reconcile.caller)

    by = f"the removal of ingress entry 50 from {estate.acl}"
    assert impact_of(as_function, estate.acl, undenied).exposed == (
        f"Port TCP 443 was opened to the internet in {subnet} by {by}.",
    )
    assert impact_of(as_function, estate.acl, [Change("ingress/50", "deny all 52.1.2.3/32", None)]) == Impact()


def test_changes_that_cannot_matter_cost_no_call(box):
    estate = box.estate
    harmless = ("ingress/tcp:22 10.0.0.0/8", "ingress/tcp:22 52.1.2.0/24", "ingress/icmp 0.0.0.0/0", "egress/all ::/0")
    drifts = {
        estate.acl: [Change("tags/team", "a", None)],
        estate.nodegroup_arns[0]: [Change("labels/role", "a", "b"), Change("settings/max_size", "6", "9")],
        estate.cluster_arn: [Change("logging/api", "", None)],
        estate.node_group: [Change("egress/all 0.0.0.0/0", "", "reworded"), *added(*harmless)],
    }

    said = {resource: impact for resource, impact in impacts_of(box.aws(), drifts).items() if impact}
    assert said == {estate.cluster_arn: Impact(exposed=("The api log was turned off.",))}
    assert box.calls == []


def test_a_batch_reads_the_vpc_once_and_two_drifts_do_not_hide_each_other(box, tcp_only):
    estate = box.estate
    tcp_only()
    everything = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}
    box.client("ec2").revoke_security_group_egress(GroupId=estate.node_group, IpPermissions=[everything])
    box.calls.clear()

    impacts = impacts_of(
        box.aws(), {estate.acl: [TCP_ONLY], estate.node_group: [NO_EGRESS], estate.alb_group: [NO_EGRESS]}
    )

    assert subjects(impacts[estate.acl])[0] == subjects(impacts[estate.node_group])[0] == "Cluster DNS (UDP 53)"
    assert impacts[estate.alb_group] == Impact()
    calls = Counter(call.operation for call in box.calls)
    assert calls["DescribeSubnets"] == calls["DescribeRouteTables"] == calls["ListClusters"] == 1


def test_a_drift_that_another_makes_up_for_is_no_cut(box):
    estate, ec2 = box.estate, box.client("ec2")
    api = {"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443, "UserIdGroupPairs": [{"GroupId": estate.node_group}]}
    ec2.authorize_security_group_ingress(GroupId=estate.cluster_group, IpPermissions=[api])
    ec2.revoke_security_group_ingress(GroupId=estate.control_plane_group, IpPermissions=[api])
    ref = f"ingress/tcp:443 {estate.node_group}"

    drifts = {estate.control_plane_group: [Change(ref, "", None)], estate.cluster_group: added(ref)}

    assert impacts_of(box.aws(), drifts) == dict.fromkeys(drifts, Impact())


def test_the_way_to_a_repair_does_not_import_the_evaluator():
    code = "import sys, undrift.handlers; sys.exit('undrift.impact.survey' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
