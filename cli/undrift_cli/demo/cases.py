"""The seven cases. Each makes its fault with an ordinary AWS client, and reads the outcome back with one."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from undrift.aws.clients import Json
from undrift.model.incident import Reason, State
from undrift_cli.demo.stage import Stage
from undrift_sandbox.estate import DEPLOYER, LOAD_BALANCER_CONTROLLER, LOAD_BALANCER_CONTROLLER_AGENT

PERSON = "Someone in the console"
ANYWHERE = "0.0.0.0/0"
NODE_CIDR, POD_CIDR = "10.48.126.0/23", "10.57.126.0/23"


def _adopt_cluster(stage: Stage) -> None:
    stage.undrift("adopt", "--cluster", stage.estate.cluster, "--yes", last=1)


def nacl(stage: Stage) -> None:
    ec2, acl = stage.box.client("ec2"), stage.estate.acl
    _adopt_cluster(stage)

    stage.tell(PERSON, "tightens the VPC's default network ACL to allow only TCP inbound.")
    entry = {"RuleNumber": 100, "Egress": False, "RuleAction": "allow", "CidrBlock": ANYWHERE}
    ec2.replace_network_acl_entry(NetworkAclId=acl, Protocol="6", PortRange={"From": 0, "To": 65535}, **entry)
    incident = stage.wait_for_alert()

    entries = ec2.describe_network_acls(NetworkAclIds=[acl])["NetworkAcls"][0]["Entries"]
    restored = any((entry | {"Protocol": "-1"}).items() <= each.items() for each in entries)
    in_place = [step.split()[0] for step in incident.steps] == ["ReplaceNetworkAclEntry"]
    stage.expect(restored and in_place, "Entry 100 allows all protocols again. One call replaced it in place.")
    told = "UDP 53" in incident.headline and incident.console
    stage.expect(
        told and stage.box.slack,
        "The alert says what broke and who did it, and has reached the sandbox's Slack webhook.",
    )


def egress(stage: Stage) -> None:
    ec2, group = stage.box.client("ec2", "role-eksctl", "cloudformation.amazonaws.com"), stage.estate.node_group
    _adopt_cluster(stage)

    stage.tell("CloudFormation", "adds two egress rules to the nodes' group, and drops the allow-all rule as it does.")
    peer = [{"GroupId": stage.estate.control_plane_group}]
    added = [{"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "UserIdGroupPairs": peer} for port in (443, 8443)]
    ec2.authorize_security_group_egress(GroupId=group, IpPermissions=added)
    allow_all = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": ANYWHERE}]}
    ec2.revoke_security_group_egress(GroupId=group, IpPermissions=[allow_all])
    stage.wait_for_alert()
    stage.tell("The deploy", "has been quiet for a minute.")
    incident = stage.wait_for_alert()

    rules = ec2.describe_security_groups(GroupIds=[group])["SecurityGroups"][0]["IpPermissionsEgress"]
    stage.expect(any(allow_all.items() <= rule.items() for rule in rules), "The allow-all rule is back.")
    stage.expect({443, 8443} <= {rule.get("FromPort") for rule in rules}, "CloudFormation's two rules are still there.")
    stage.expect(incident.impact, "The alert names the paths that were lost.")


def failover(stage: Stage) -> None:
    ec2, estate = stage.box.client("ec2"), stage.estate
    _adopt_cluster(stage)

    stage.tell("A clean-up script", "deletes the NAT gateway, and the nodes lose their way out.")
    stage.box.client("ec2", "role-janitor").delete_nat_gateway(NatGatewayId=estate.nat_gateway)
    stage.box.advance(60)
    stage.box.alerts.clear()  # An alert has reported the blackhole, which no write can mend.
    stage.tell(PERSON, "makes a new one, and moves the private subnets to a new route table that uses it.")
    address = ec2.allocate_address(Domain="vpc")["AllocationId"]
    gateway = ec2.create_nat_gateway(SubnetId=estate.public_subnets[1], AllocationId=address)["NatGateway"]
    table = ec2.create_route_table(VpcId=estate.vpc)["RouteTable"]["RouteTableId"]
    ec2.create_route(RouteTableId=table, DestinationCidrBlock=ANYWHERE, NatGatewayId=gateway["NatGatewayId"])

    def associations(of: str) -> list[Json]:
        return list(ec2.describe_route_tables(RouteTableIds=[of])["RouteTables"][0]["Associations"])

    for old in associations(estate.private_route_table):
        ec2.replace_route_table_association(AssociationId=old["RouteTableAssociationId"], RouteTableId=table)
    incident = stage.wait_for_alert(2 * 60)

    moved = {association["SubnetId"] for association in associations(table)}
    stage.expect(moved == set(estate.private_subnets), "The subnets are still on the table that works.")
    told = incident.reason == Reason.WOULD_HARM and "would be cut" in incident.outcome
    stage.expect(told and " accept " in incident.commands[0].command, "The alert says why, and offers `accept` first.")
    stage.undrift("fix", estate.private_route_table, "--yes", status=2)


def tags(stage: Stage) -> None:
    eks, nodegroup = stage.box.client("eks"), stage.estate.nodegroup_arns[1]
    before = eks.list_tags_for_resource(resourceArn=nodegroup)["tags"]
    reserved = [key for key in before if key.startswith("aws:")]
    _adopt_cluster(stage)

    carries = f"which also carries {len(reserved)} aws:cloudformation:* tags that nobody may write or remove."
    stage.tell(
        PERSON, f"changes the cost centre of a nodegroup and adds a tag to it. It is an eksctl nodegroup, {carries}"
    )
    eks.tag_resource(resourceArn=nodegroup, tags={"cost-center": "9999", "temporary": "yes"})
    incident = stage.wait_for_alert()

    after = eks.list_tags_for_resource(resourceArn=nodegroup)["tags"]
    stage.expect(after == before and incident.state is State.REVERTED, "The tags are as they were.")
    stored = stage.box.runtime().store.guards([nodegroup])[nodegroup].baseline.items
    written = [call.params for call in stage.box.calls if call.operation in ("TagResource", "UntagResource")]
    untouched = reserved and not any(key in str([stored, written]) for key in reserved)
    stage.expect(untouched, "The aws: tags are not in the baseline, and no call named them.")


def _remote_networks(node_cidr: str) -> Json:
    return {"remoteNodeNetworks": [{"cidrs": [node_cidr]}], "remotePodNetworks": [{"cidrs": [POD_CIDR]}]}


def _replacing_plan(cluster: Json) -> Json:
    """What `terraform show -json` gives with an AWS provider that cannot add remote networks in place."""
    before = {"id": cluster["name"], "name": cluster["name"], "arn": cluster["arn"], "remote_network_config": []}
    remote = {"remote_node_networks": [{"cidrs": [NODE_CIDR]}], "remote_pod_networks": [{"cidrs": [POD_CIDR]}]}
    change = {
        "actions": ["delete", "create"],
        "before": before,
        "after": {"name": cluster["name"], "remote_network_config": [remote]},
        "after_unknown": {"id": True, "arn": True},
        "replace_paths": [["remote_network_config"]],
    }
    resource = {"address": "aws_eks_cluster.this", "mode": "managed", "type": "aws_eks_cluster", "name": "this"}
    return {"format_version": "1.2", "planned_values": {}, "resource_changes": [resource | {"change": change}]}


def hybrid(stage: Stage) -> None:
    eks, name, arn = stage.box.client("eks"), stage.estate.cluster, stage.estate.cluster_arn

    def cluster() -> Any:
        return eks.describe_cluster(name=name)["cluster"]

    original = cluster()
    _adopt_cluster(stage)
    stage.tell("Terraform", "is asked to add hybrid node networks, and plans to replace the live cluster.")
    Path("plan.json").write_text(json.dumps(_replacing_plan(original)), encoding="utf-8")
    stage.undrift("check", "--plan", "plan.json", status=1)

    stage.undrift("export", arn, into="cluster.yaml")
    stage.tell("An operator", "adds the two networks to that file instead.")
    baseline = Path("cluster.yaml").read_text(encoding="utf-8")
    for setting, cidr in (("remote_node_cidrs", NODE_CIDR), ("remote_pod_cidrs", POD_CIDR)):
        baseline = baseline.replace(f"{setting}: []", f"{setting}: [{cidr}]")
    Path("cluster.yaml").write_text(baseline, encoding="utf-8")
    stage.undrift("import", "cluster.yaml", "--yes", last=2)
    stage.undrift("fix", "--cluster", name, "--yes")
    wanted = _remote_networks(NODE_CIDR)
    updated = cluster().get("remoteNetworkConfig") == wanted and cluster()["createdAt"] == original["createdAt"]
    stage.term.say("")
    stage.expect(updated, "The same cluster has the networks now.")

    stage.tell(PERSON, "later changes the node network. undrift waits for that update to end, then starts its own.")
    eks.update_cluster_config(name=name, remoteNetworkConfig=_remote_networks("10.99.0.0/23"))
    incident = stage.wait_for_alert()
    reverted = cluster().get("remoteNetworkConfig") == wanted and incident.state is State.REVERTED
    stage.expect(reverted, f"The node network is {NODE_CIDR} again.")


def waf(stage: Stage) -> None:
    wafv2 = stage.box.client("wafv2", LOAD_BALANCER_CONTROLLER, LOAD_BALANCER_CONTROLLER_AGENT)
    alb = stage.estate.alb
    _adopt_cluster(stage)

    stage.tell("The AWS Load Balancer Controller", "detaches Firewall Manager's web ACL, which `adopt` has pinned.")
    wafv2.disassociate_web_acl(ResourceArn=alb)
    incident = stage.wait_for_alert()

    attached = wafv2.get_web_acl_for_resource(ResourceArn=alb).get("WebACL", {}).get("ARN")
    stage.expect(attached == stage.estate.web_acl, "The web ACL is attached again.")
    told = "was open for" in incident.outcome and incident.advice
    stage.expect(told, "The alert says how long the load balancer was open, and what would stop the controller.")


def access(stage: Stage) -> None:
    eks, arn = stage.box.client("eks"), stage.estate.cluster_arn
    names = {"clusterName": stage.estate.cluster, "principalArn": DEPLOYER}

    def grant() -> Json:
        entry, policies = (
            eks.describe_access_entry(**names)["accessEntry"],
            eks.list_associated_access_policies(**names),
        )
        scopes = {each["policyArn"]: each["accessScope"] for each in policies["associatedAccessPolicies"]}
        return {"groups": entry["kubernetesGroups"], "username": entry["username"], "policies": scopes}

    before = grant()
    _adopt_cluster(stage)

    stage.tell(PERSON, "tidies the cluster's access entries, and deletes the one that the deploy pipeline uses.")
    eks.delete_access_entry(**names)
    incident = stage.wait_for_alert()
    gone = DEPLOYER not in eks.list_access_entries(clusterName=stage.estate.cluster)["accessEntries"]
    told = incident.console and "locked out" in incident.headline
    stage.expect(told and gone, "The alert says who is locked out. The function has no right to grant access.")

    stage.tell("An operator", "reads the grant, and restores it with their own rights. `--yes` alone would not do.")
    stage.undrift("fix", arn, "--yes", "--force")
    stage.term.say("")
    stage.expect(grant() == before, "The entry is back, with its groups and its policy.")


CASES: dict[str, tuple[str, Callable[[Stage], None]]] = {
    "nacl": ("A console edit takes cluster DNS down", nacl),
    "egress": ("A deploy removes a rule that it did not own", egress),
    "failover": ("Reverting a console edit would bring an outage back", failover),
    "tags": ("Tags drift beside ones that AWS reserves", tags),
    "hybrid": ("A small change would replace the cluster", hybrid),
    "waf": ("A controller leaves a load balancer open", waf),
    "access": ("A pipeline is locked out of the cluster", access),
}
