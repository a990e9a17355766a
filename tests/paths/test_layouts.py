"""Every layout of the sandbox: that it is healthy, and that three judges agree on what each of its parts is for."""

import json

import pytest

from tests.paths.plans import planned
from tests.simulation import packets, state
from tests.simulation.packets import OR_BY_PROXY, Fate
from undrift.alerts.findings import foretold
from undrift.impact.changes import findings_of
from undrift.kinds.ec2.rules import Reach
from undrift.kinds.registry import kind_of
from undrift.model.incident import Change
from undrift.model.resource import Refused, section_of
from undrift_cli.terraform import check_plan
from undrift_sandbox import Sandbox
from undrift_sandbox.layouts import LAYOUTS

every_layout = pytest.mark.parametrize("layout", LAYOUTS)

OUT_OF_SIGHT = ("transit-gateway", "proxy")
WEBHOOK_PORTS = (4443, 6443, 8443, 9443, 10251)
AWS = "nodes to AWS APIs and registries (TCP 443)"
# The oracle's paths, in the words of an alert.
NAMES = {
    "DNS over UDP": "Cluster DNS (UDP 53)",
    "DNS over TCP": "Cluster DNS (TCP 53)",
    "the kubelet": "the control plane to kubelets (TCP 10250)",
    "a webhook": "the control plane to webhooks (TCP 443)",
    "the API's Service": "nodes to the API (TCP 443)",
    packets.API: "nodes to the API (TCP 443)",
    **dict.fromkeys((packets.AWS, "S3", "a VPC endpoint"), AWS),
    "IPv6": "pods to the IPv6 internet (TCP 443)",
    **{f"port {port}": f"the control plane to webhooks (TCP {port})" for port in WEBHOOK_PORTS},
}


@every_layout
def test_it_is_healthy_and_adopted_with_no_drift(box, undrift, layout):
    rows = undrift("paths", "--cluster", "demo", "--json")
    unknown = {row["path"] for row in rows.json if row["required"] and row["verdict"] != "open"}

    assert (rows.status, unknown) == (0, {"Nodes to AWS APIs and registries"} if layout in OUT_OF_SIGHT else set())
    assert undrift("adopt", "--cluster", "demo", "--yes").status == 0
    assert undrift("check", "--cluster", "demo").status == 0


def test_an_unknown_layout_is_refused():
    with pytest.raises(Refused, match="the sandbox has demo, eksctl"):
        Sandbox(layout="eks")


def rules(ec2, vpc):
    """Each thing that can be removed: its resource and item, the plan and the call that do so, and the way back."""
    groups = [group["GroupId"] for group in ec2.describe_security_groups(**vpc)["SecurityGroups"]]
    for rule in ec2.describe_security_group_rules(Filters=[{"Name": "group-id", "Values": groups}])[
        "SecurityGroupRules"
    ]:
        direction, group = "egress" if rule["IsEgress"] else "ingress", rule["GroupId"]
        peers = {
            "cidr_ipv4": rule.get("CidrIpv4"),
            "cidr_ipv6": rule.get("CidrIpv6"),
            "referenced_security_group_id": rule.get("ReferencedGroupInfo", {}).get("GroupId"),
        }
        ports = {"ip_protocol": rule["IpProtocol"], "from_port": rule["FromPort"], "to_port": rule["ToPort"]}
        service = "all" if rule["IpProtocol"] == "-1" else "{ip_protocol}:{from_port}-{to_port}".format(**ports)
        reach = Reach.parse(f"{service} {next(filter(None, peers.values()))}")
        call = {"GroupId": group, "IpPermissions": [reach.permission(rule.get("Description", ""), "")]}
        plan = planned(f"aws_vpc_security_group_{direction}_rule", {"security_group_id": group} | ports | peers, None)
        undo = (f"authorize_security_group_{direction}", call)
        yield group, f"{direction}/{reach}", plan, (f"revoke_security_group_{direction}", call), undo


def entries(ec2, vpc):
    for acl in ec2.describe_network_acls(**vpc)["NetworkAcls"]:
        for entry in (entry for entry in acl["Entries"] if entry["RuleNumber"] < 32767):
            name, number, egress = acl["NetworkAclId"], entry["RuleNumber"], entry["Egress"]
            values = {"network_acl_id": name, "rule_number": number, "egress": egress, "protocol": entry["Protocol"]}
            values |= {"cidr_block": entry.get("CidrBlock"), "ipv6_cidr_block": entry.get("Ipv6CidrBlock")}
            plan = planned("aws_network_acl_rule", values | {"rule_action": entry["RuleAction"]}, None)
            remove = ("delete_network_acl_entry", {"NetworkAclId": name, "RuleNumber": number, "Egress": egress})
            undo = ("create_network_acl_entry", {"NetworkAclId": name, **entry})
            yield name, f"{'egress' if egress else 'ingress'}/{number}", plan, remove, undo


def routes(ec2, vpc):
    targets = {
        "GatewayId": "gateway_id",
        "NatGatewayId": "nat_gateway_id",
        "TransitGatewayId": "transit_gateway_id",
        "EgressOnlyInternetGatewayId": "egress_only_gateway_id",
    }
    destinations = {
        "DestinationCidrBlock": "destination_cidr_block",
        "DestinationIpv6CidrBlock": "destination_ipv6_cidr_block",
    }
    for table in ec2.describe_route_tables(**vpc)["RouteTables"]:
        for route in (
            route for route in table["Routes"] if not route.get("GatewayId", "").startswith(("local", "vpce-"))
        ):
            name, (to,), (by,) = table["RouteTableId"], route.keys() & destinations, route.keys() & targets
            values = {"route_table_id": name, destinations[to]: route[to], targets[by]: route[by]}
            call = {"RouteTableId": name, to: route[to]}
            undo = ("create_route", call | {by: route[by]})
            yield name, f"routes/{route[to]}", planned("aws_route", values, None), ("delete_route", call), undo


class Judges:
    def __init__(self, box, folder):
        self.box, self.file = box, folder / "plan.json"
        self.calls = {state.Item(box.estate.cluster_arn, "fact/calls"): ("sts",)} if self.endpoints() else {}
        rules = self.network().rules[box.estate.node_group, "ingress"]
        self.ports = {8443, 9443} | ({rule.low for rule in rules if rule.low == rule.high} & {*WEBHOOK_PORTS})
        self.healthy = self.dropped()

    def endpoints(self):
        found = self.box.client("ec2").describe_vpc_endpoints()["VpcEndpoints"]
        return [each for each in found if each["State"] == "available"]

    def network(self):
        with self.box.account.moto.mounted():
            return packets.network(state.read(self.box.account.moto, self.box.estate.vpc, "demo") | self.calls)

    def dropped(self):
        network = self.network()
        flows = network.flows() | network.optional_flows(self.ports)
        return {flow for flow, fates in flows.items() if set(fates) == {Fate.DROPPED}}

    def by_packets(self):
        flows = self.dropped() - self.healthy
        return {NAMES.get(flow.path.removesuffix(OR_BY_PROXY)) or NAMES[flow.destination] for flow in flows}

    def by_plan(self, change):
        self.file.write_text(json.dumps({"format_version": "1.2", "resource_changes": [change]}))
        return [found.message for found in check_plan(self.box.aws(), self.file, {}) if found.kind == "cuts-path"]


def named(sentences):
    """Of the paths that the oracle follows."""
    return {name for name in NAMES.values() for sentence in sentences if f"{name} for demo" in sentence}


@every_layout
def test_removing_any_one_thing_cuts_the_same_paths_live_in_a_plan_and_packet_by_packet(box, tmp_path, layout):
    ec2, vpc = box.client("ec2"), {"Filters": [{"Name": "vpc-id", "Values": [box.estate.vpc]}]}
    judges, cutting = Judges(box, tmp_path), set()
    for resource, ref, plan, (remove, removal), (restore, restoration) in [
        thing for things in (rules, entries, routes) for thing in things(ec2, vpc)
    ]:
        value = kind_of(resource).read(box.aws(), [resource], ["tags"])[resource].items[ref]
        from_plan = judges.by_plan(plan)
        getattr(ec2, remove)(**removal)
        found = findings_of(box.aws(), {resource: [Change(ref, value, None)]})[resource]

        assert [foretold(one) for one in found if one.kind == "cut-path"] == from_plan, (resource, ref)
        assert named(from_plan) == judges.by_packets(), (resource, ref)
        getattr(ec2, restore)(**restoration)
        cutting |= {(resource[:2], section_of(ref))} if from_plan else set()

    assert cutting >= {("sg", "ingress"), ("sg", "egress"), ("ac", "ingress"), ("ac", "egress")}
    assert (("rt", "routes") in cutting) == (layout != "private")


@pytest.mark.parametrize("layout", ["private"])
@pytest.mark.parametrize("service", ["ec2", "ecr.api", "ecr.dkr", "sts", "s3"])
def test_so_does_removing_any_one_endpoint(box, undrift, tmp_path, layout, service):
    judges = Judges(box, tmp_path)
    (endpoint,) = (each["VpcEndpointId"] for each in judges.endpoints() if each["ServiceName"].endswith(f".{service}"))
    assert undrift("adopt", "--cluster", "demo", "--yes").status == 0
    from_plan = judges.by_plan(planned("aws_vpc_endpoint", {"id": endpoint}, None))

    box.client("ec2").delete_vpc_endpoints(VpcEndpointIds=[endpoint])
    found = undrift("check", "--cluster", "demo", "--json").json["findings"]

    assert named(from_plan) == judges.by_packets() == {AWS}
    assert [AWS in finding["message"] for finding in found] == [True], found
