"""The edits and questions that the stories share."""

from undrift_sandbox.estate import BUILDER

ANYWHERE, OPEN_SSH, ALLOW_ALL = "0.0.0.0/0", "ingress/tcp:22 0.0.0.0/0", "egress/all 0.0.0.0/0"


HALVES = ("0.0.0.0/1", "128.0.0.0/1")


TCP_ONLY = "allow tcp:0-65535 0.0.0.0/0"


def held(scene):
    """The latest word on each incident that the gate holds."""
    told = {incident["id"]: incident for alert in scene.box.alerts for incident in alert["incidents"]}
    return [one for one in told.values() if (one["state"], one["reason"]) == ("held", "would-harm")]


def rows(scene):
    return sorted({(harm["row"], harm["kind"]) for incident in held(scene) for harm in incident["harms"]})


def scale(scene, name="workers", caller="console", **update):
    scene.box.client("eks", caller).update_nodegroup_config(clusterName="demo", nodegroupName=name, **update)


def nodes(scene):
    named = {"AutoScalingGroupNames": [scene.estate.scaling_groups[1]]}
    return scene.box.client("autoscaling").describe_auto_scaling_groups(**named)["AutoScalingGroups"][0][
        "DesiredCapacity"
    ]


def replace_nat(scene):
    ec2 = scene.ec2()
    ec2.delete_nat_gateway(NatGatewayId=scene.estate.nat_gateway)
    address = ec2.allocate_address(Domain="vpc")["AllocationId"]
    made = ec2.create_nat_gateway(SubnetId=scene.estate.public_subnets[1], AllocationId=address)
    return made["NatGateway"]["NatGatewayId"]


def work_around_the_api(scene):
    """A trusted role revokes nodes-to-API on one group, and the console allows it on the other."""
    estate = scene.estate
    rule = f"ingress/tcp:443 {estate.node_group}"
    scene.revoke(estate.control_plane_group, rule, "role-terraform")
    scene.box.advance(5)
    scene.authorize(estate.cluster_group, rule)
    return rule


def log_everything(scene):
    config = {"clusterLogging": [{"types": ["scheduler"], "enabled": True}]}
    scene.box.client("eks").update_cluster_config(name="demo", logging=config)


def switch_public_endpoint_off(scene):
    scene.box.client("eks").update_cluster_config(name="demo", resourcesVpcConfig={"endpointPublicAccess": False})


PROTECTIVE = {
    "closes SSH": lambda s: s.revoke(s.estate.node_group, OPEN_SSH),
    "denies an address": lambda s: s.entry("create", s.estate.acl, 50, "deny", cidr="203.0.113.9/32"),
    "protects from deletion": lambda s: s.box.client("eks").update_cluster_config(name="demo", deletionProtection=True),
    "adds a log type": log_everything,
    "closes the public endpoint": switch_public_endpoint_off,
}


ORDINARY = {
    "removes public HTTPS": lambda s: s.revoke(s.estate.alb_group, "ingress/tcp:443 0.0.0.0/0"),
    "opens SSH": lambda s: s.authorize(s.estate.node_group, OPEN_SSH),
    "removes the nodes' egress": lambda s: s.revoke(s.estate.node_group, ALLOW_ALL),
    "adds egress that allow-all covers": lambda s: s.authorize(s.estate.node_group, "egress/tcp:443 10.0.0.0/8"),
    "deletes the default route": lambda s: s.ec2().delete_route(
        RouteTableId=s.estate.private_route_table, DestinationCidrBlock=ANYWHERE
    ),
    "changes a tag": lambda s: s.tag(s.estate.vpc, "team", "mine"),
}


def many_groups(scene, undrift, count=30):
    def create(n):
        return scene.ec2(BUILDER).create_security_group(VpcId=scene.estate.vpc, GroupName=f"g{n}", Description="g")

    groups = [create(n)["GroupId"] for n in range(count)]
    assert undrift("adopt", *groups, "--yes").status == 0
    return groups


def until(undrift, resource):
    return {pause["resource"]: pause["until"] for pause in undrift("status", "--json").json["pauses"]}.get(resource)


def pause(undrift, span, *which):
    assert undrift("pause", *which, "--for", span, "--reason", "outage", "--yes").status == 0
