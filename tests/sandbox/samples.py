"""Writes events/*.json from real calls to the sandbox: `python -m tests.sandbox.samples`."""

import json
from pathlib import Path

from undrift.operations.baselines import adopt
from undrift.operations.commit import commit
from undrift_sandbox import FakeClock, Sandbox, triggers
from undrift_sandbox.estate import LOAD_BALANCER_CONTROLLER, LOAD_BALANCER_CONTROLLER_AGENT

DIRECTORY = Path(__file__).parents[2] / "events"
CNI_POLICY = "arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy"
NEW_YEAR = 1798761600


def edits(box):
    """Each sample's name, and the call behind it."""
    estate = box.estate
    ec2, eks, elb = (box.client(service) for service in ("ec2", "eks", "elbv2"))
    controller = box.client("wafv2", LOAD_BALANCER_CONTROLLER, LOAD_BALANCER_CONTROLLER_AGENT)
    team = {"Key": "team", "Value": "unknown"}
    smtp = {"IpProtocol": "tcp", "FromPort": 25, "ToPort": 25, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}
    group = {"ResourceId": estate.scaling_groups[0], "ResourceType": "auto-scaling-group"}
    return {
        "network-acl": lambda: ec2.replace_network_acl_entry(
            NetworkAclId=estate.acl,
            Egress=False,
            RuleNumber=100,
            RuleAction="allow",
            Protocol="6",
            PortRange={"From": 0, "To": 65535},
            CidrBlock="0.0.0.0/0",
        ),
        "security-group": lambda: ec2.authorize_security_group_egress(GroupId=estate.node_group, IpPermissions=[smtp]),
        "route-table": lambda: ec2.delete_route(
            RouteTableId=estate.private_route_table, DestinationCidrBlock="0.0.0.0/0"
        ),
        "ec2-tags": lambda: ec2.create_tags(Resources=[estate.private_subnets[0]], Tags=[team]),
        "eks-cluster": lambda: eks.update_cluster_config(
            name=estate.cluster, resourcesVpcConfig={"publicAccessCidrs": ["0.0.0.0/0"]}
        ),
        "eks-nodegroup": lambda: eks.update_nodegroup_config(
            clusterName=estate.cluster, nodegroupName=estate.nodegroups[1], scalingConfig={"maxSize": 4}
        ),
        "eks-tags": lambda: eks.tag_resource(resourceArn=estate.nodegroup_arns[0], tags={"team": "unknown"}),
        "auto-scaling-tags": lambda: box.client("autoscaling").create_or_update_tags(
            Tags=[team | group | {"PropagateAtLaunch": True}]
        ),
        "load-balancer": lambda: elb.modify_load_balancer_attributes(
            LoadBalancerArn=estate.alb, Attributes=[{"Key": "waf.fail_open.enabled", "Value": "true"}]
        ),
        "tagging-api": lambda: box.client("resourcegroupstaggingapi").tag_resources(
            ResourceARNList=[estate.cluster_arn], Tags={"team": "unknown"}
        ),
        "iam-role": lambda: box.client("iam").detach_role_policy(RoleName="demo-nodes", PolicyArn=CNI_POLICY),
        "kms-key": lambda: box.client("kms").disable_key(KeyId=estate.key),
        "web-acl": lambda: controller.disassociate_web_acl(ResourceArn=estate.alb),
    }


def guard(box):
    """Adopts what the samples edit."""
    estate, runtime = box.estate, box.runtime()
    # A load balancer's attributes are guarded only if no controller owns it.
    owned = ["elbv2.k8s.aws/cluster", "ingress.k8s.aws/stack", "ingress.k8s.aws/resource"]
    box.client("elbv2", "operator").remove_tags(ResourceArns=[estate.alb], TagKeys=owned)
    network = [estate.acl, estate.node_group, estate.private_route_table, estate.private_subnets[0]]
    resources = [*network, estate.cluster_arn, *estate.nodegroup_arns, estate.scaling_group_arns[0], estate.alb]
    resources += [estate.node_role, estate.key]
    commit(runtime, adopt(runtime, resources), "arn:aws:iam::123456789012:user/operator")


def generate(box):
    guard(box)
    box.advance(60)
    samples = {}
    for name, edit in edits(box).items():
        edit()
        samples[name] = box.events[-1]

    box.alerts.clear()
    box.deliver(samples["network-acl"])
    now, recheck = box.clock.now(), next(each for each in box.messages if box.estate.acl in each.body)
    recheck.receives = 1
    samples["recheck"] = triggers.queued(box.template.arn("RecheckQueue"), recheck, recheck.due)
    samples["schedule"] = triggers.scheduled(box.template.arn("SweepRule"), now)
    box.events.clear()
    box.advance(30)
    samples["alert"] = triggers.published(box.alerts[0], now)
    return samples


if __name__ == "__main__":
    with Sandbox(clock=FakeClock(NEW_YEAR)) as sandbox:
        for name, event in generate(sandbox).items():
            (DIRECTORY / f"{name}.json").write_text(json.dumps(event, indent=2) + "\n")
