"""Healthy clusters of the shapes that the EKS and VPC guides describe. Each is the cluster `demo`, rebuilt."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from ipaddress import IPv6Network
from typing import TYPE_CHECKING, Any

from undrift.aws.clients import Json
from undrift_sandbox.callers import ACCOUNT, REGION
from undrift_sandbox.estate import BUILDER, ZONES, Estate
from undrift_sandbox.gaps.nodegroups import IMAGE

if TYPE_CHECKING:
    from undrift_sandbox.sandbox import Sandbox

ANYWHERE, ANYWHERE_IPV6, VPC_RANGE, COMPANY = "0.0.0.0/0", "::/0", "10.0.0.0/16", "10.0.0.0/8"
DISCOVERY = "karpenter.sh/discovery"
ALL = ("-1", -1, -1)


def _tcp(low: int, high: int | None = None) -> tuple[str, int, int]:
    return "tcp", low, high or low


def _permission(service: tuple[str, int, int], peer: str) -> Json:
    listed, field = ("Ipv6Ranges", "CidrIpv6") if ":" in peer else ("IpRanges", "CidrIp")
    if peer.startswith("sg-"):
        listed, field = "UserIdGroupPairs", "GroupId"
    return {"IpProtocol": service[0], "FromPort": service[1], "ToPort": service[2], listed: [{field: peer}]}


def _tags(tags: dict[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


class Site:
    """The estate while it is being rebuilt."""

    def __init__(self, box: "Sandbox", estate: Estate) -> None:
        self.box, self.estate = box, estate
        self.ec2, self.eks = box.client("ec2", BUILDER), box.client("eks", BUILDER)

    def allow(self, group: str, direction: str, peer: str, *services: tuple[str, int, int]) -> None:
        permissions = [_permission(service, peer) for service in services]
        getattr(self.ec2, f"authorize_security_group_{direction}")(GroupId=group, IpPermissions=permissions)

    def clear(self, group: str, direction: str) -> None:
        rules = self.ec2.describe_security_group_rules(Filters=[{"Name": "group-id", "Values": [group]}])
        ids = [
            r["SecurityGroupRuleId"] for r in rules["SecurityGroupRules"] if r["IsEgress"] == (direction == "egress")
        ]
        getattr(self.ec2, f"revoke_security_group_{direction}")(GroupId=group, SecurityGroupRuleIds=ids)

    def group(self, name: str) -> str:
        named = {"GroupName": f"{self.estate.cluster}-{name}", "Description": name}
        return str(self.ec2.create_security_group(VpcId=self.estate.vpc, **named)["GroupId"])

    def tier(self, blocks: Sequence[str]) -> tuple[list[str], str]:
        """Untagged subnets, one a zone, with a table that has only the local routes."""
        vpc = self.estate.vpc
        table = self.ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
        made = (
            self.ec2.create_subnet(VpcId=vpc, CidrBlock=b, AvailabilityZone=z)
            for b, z in zip(blocks, ZONES, strict=False)
        )
        subnets = [each["Subnet"]["SubnetId"] for each in made]
        for subnet in subnets:
            self.ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)
        return subnets, table

    def untag(self, key: str, *resources: str) -> None:
        self.ec2.delete_tags(Resources=resources, Tags=[{"Key": key}])

    def configure(self, **config: object) -> None:
        self.eks.update_cluster_config(name=self.estate.cluster, resourcesVpcConfig=config)

    def drop_nat(self) -> None:
        self.ec2.delete_route(RouteTableId=self.estate.private_route_table, DestinationCidrBlock=ANYWHERE)
        self.ec2.delete_nat_gateway(NatGatewayId=self.estate.nat_gateway)
        self.estate = replace(self.estate, nat_gateway="")

    def route_to_transit_gateway(self, destination: str) -> None:
        estate, gateway = self.estate, self.ec2.create_transit_gateway()["TransitGateway"]["TransitGatewayId"]
        place = {"VpcId": estate.vpc, "SubnetIds": estate.private_subnets}
        self.ec2.create_transit_gateway_vpc_attachment(TransitGatewayId=gateway, **place)
        route = {"DestinationCidrBlock": destination, "TransitGatewayId": gateway}
        self.ec2.create_route(RouteTableId=estate.private_route_table, **route)

    def drop_nodegroups(self) -> list[Json]:
        """Returns them as they were."""
        estate, dropped = self.estate, []
        for name in estate.nodegroups:
            dropped.append(self.eks.delete_nodegroup(clusterName=estate.cluster, nodegroupName=name)["nodegroup"])
        self.eks.list_nodegroups(clusterName=estate.cluster)  # The sandbox's EKS gets on only when it is called.
        self.untag(DISCOVERY, estate.node_group, *estate.private_subnets)
        self.estate = replace(estate, nodegroups=(), nodegroup_arns=(), scaling_groups=(), scaling_group_arns=())
        return dropped

    def remake_nodegroups(self, subnets: Sequence[str]) -> None:
        """With no launch template, so that their nodes get the cluster's own group."""
        kept = ("clusterName", "nodegroupName", "nodeRole", "scalingConfig", "labels", "taints")
        made = [
            self.eks.create_nodegroup(subnets=subnets, **{key: old[key] for key in kept if old.get(key)})["nodegroup"]
            for old in self.drop_nodegroups()
        ]
        names = tuple(each["resources"]["autoScalingGroups"][0]["name"] for each in made)
        groups = self.box.account.moto.autoscaling.autoscaling_groups
        self.estate = replace(
            self.estate,
            nodegroups=tuple(each["nodegroupName"] for each in made),
            nodegroup_arns=tuple(each["nodegroupArn"] for each in made),
            scaling_groups=names,
            scaling_group_arns=tuple(groups[name].arn for name in names),
        )

    def use_cluster_group_alone(self) -> None:
        """The nodes' group stays, unused, and the control plane's additional one loses the rule that names it."""
        self.clear(self.estate.control_plane_group, "ingress")
        self.clear(self.estate.node_group, "ingress")
        self.estate = replace(self.estate, node_group=self.estate.cluster_group)

    def node(self, subnet: str, group: str, tags: dict[str, str]) -> Any:
        """moto's own object, which can be given what no call sets."""
        tagged = [{"ResourceType": "instance", "Tags": _tags(tags)}]
        place = {"SubnetId": subnet, "SecurityGroupIds": [group], "TagSpecifications": tagged}
        (made,) = self.ec2.run_instances(ImageId=IMAGE, MinCount=1, MaxCount=1, **place)["Instances"]
        return self.box.account.moto.ec2.get_instance(made["InstanceId"])

    def interface(self, subnet: str, group: str, description: str, tags: dict[str, str]) -> Any:
        tagged = [{"ResourceType": "network-interface", "Tags": _tags(tags)}]
        made = self.ec2.create_network_interface(
            SubnetId=subnet, Groups=[group], Description=description, TagSpecifications=tagged
        )
        return self.box.account.moto.ec2.enis[made["NetworkInterface"]["NetworkInterfaceId"]]


def public_only(site: Site) -> None:
    """EKS's default: the API has a public endpoint, open to all, and no private one."""
    site.configure(endpointPublicAccess=True, endpointPrivateAccess=False, publicAccessCidrs=[ANYWHERE])


def eksctl(site: Site) -> None:
    """`eksctl create cluster`: a public endpoint, and nodes in the public subnets with the cluster's own group."""
    estate = site.estate
    every_subnet = (*estate.public_subnets, *estate.private_subnets)
    public_only(site)
    site.configure(subnetIds=every_subnet)
    site.untag(f"kubernetes.io/cluster/{estate.cluster}", *every_subnet)
    for subnet in estate.public_subnets:
        site.ec2.modify_subnet_attribute(SubnetId=subnet, MapPublicIpOnLaunch={"Value": True})
    site.remake_nodegroups(estate.public_subnets)
    site.use_cluster_group_alone()
    shared = site.group("shared-nodes")  # For unmanaged nodes, of which there are none yet.
    for group, peer in ((shared, shared), (shared, estate.cluster_group), (estate.cluster_group, shared)):
        site.allow(group, "ingress", peer, ALL)


def terraform_modules(site: Site) -> None:
    """terraform-aws-modules: a rule for each port, and the control plane in subnets with no way out."""
    estate = site.estate
    nodes, control = estate.node_group, estate.control_plane_group
    site.configure(subnetIds=site.tier(["10.0.51.0/24", "10.0.52.0/24"])[0])
    site.untag(f"kubernetes.io/cluster/{estate.cluster}", *estate.public_subnets)
    site.clear(control, "egress")
    site.clear(nodes, "ingress")
    site.allow(nodes, "ingress", nodes, _tcp(53), ("udp", 53, 53), _tcp(1025, 65535))
    site.allow(nodes, "ingress", control, *map(_tcp, (443, 4443, 6443, 8443, 9443, 10250, 10251)))


def private(site: Site) -> None:
    """No way to the internet: a private API endpoint, and VPC endpoints behind a group of their own."""
    estate, prefix = site.estate, f"com.amazonaws.{REGION}"
    site.configure(endpointPublicAccess=False, endpointPrivateAccess=True)
    site.drop_nat()
    group, (subnets, _) = site.group("endpoints"), site.tier(["10.0.61.0/24", "10.0.62.0/24"])
    site.allow(group, "ingress", VPC_RANGE, _tcp(443))
    interface = {"VpcEndpointType": "Interface", "SubnetIds": subnets, "SecurityGroupIds": [group]}
    for service in ("ec2", "ecr.api", "ecr.dkr", "sts"):
        site.ec2.create_vpc_endpoint(
            VpcId=estate.vpc, ServiceName=f"{prefix}.{service}", PrivateDnsEnabled=True, **interface
        )
    gateway = {"VpcEndpointType": "Gateway", "PrivateDnsEnabled": False, "RouteTableIds": [estate.private_route_table]}
    site.ec2.create_vpc_endpoint(VpcId=estate.vpc, ServiceName=f"{prefix}.s3", **gateway)


def transit_gateway(site: Site) -> None:
    """Central egress: the default route leads to a transit gateway."""
    site.drop_nat()
    site.route_to_transit_gateway(ANYWHERE)


def proxy(site: Site) -> None:
    """No default route and no endpoints: nodes use a proxy in the company's network, behind a transit gateway."""
    site.configure(endpointPublicAccess=False, endpointPrivateAccess=True)
    site.drop_nat()
    site.route_to_transit_gateway(COMPANY)
    site.clear(site.estate.node_group, "egress")
    site.allow(site.estate.node_group, "egress", site.estate.node_group, ALL)
    site.allow(site.estate.node_group, "egress", site.estate.control_plane_group, _tcp(443))
    site.allow(site.estate.node_group, "egress", "10.200.0.0/16", _tcp(3128))


def auto_mode(site: Site) -> None:
    """EKS Auto Mode: no nodegroup, and two nodes that EC2 hides, with the cluster's own group."""
    estate, on = site.estate, {"enabled": True}
    role = site.drop_nodegroups()[0]["nodeRole"]
    site.use_cluster_group_alone()
    site.eks.update_cluster_config(
        name=estate.cluster,
        computeConfig=on | {"nodePools": ["general-purpose", "system"], "nodeRoleArn": role},
        kubernetesNetworkConfig={"elasticLoadBalancing": on},
        storageConfig={"blockStorage": on},
    )
    tags = {"eks:eks-cluster-name": estate.cluster, "eks:kubernetes-node-pool-name": "general-purpose"}
    for subnet in estate.private_subnets[:2]:
        site.node(subnet, estate.cluster_group, tags).operator = {"Managed": True, "Principal": "eks.amazonaws.com"}


def ipv6(site: Site) -> None:
    """Pods have IPv6 addresses, in dual-stack subnets, and leave by an egress-only internet gateway."""
    estate, ec2 = site.estate, site.ec2
    association = ec2.associate_vpc_cidr_block(VpcId=estate.vpc, AmazonProvidedIpv6CidrBlock=True)
    block = IPv6Network(association["Ipv6CidrBlockAssociation"]["Ipv6CidrBlock"])
    for subnet, cidr in zip(
        (*estate.private_subnets, *estate.public_subnets), block.subnets(new_prefix=64), strict=False
    ):
        ec2.associate_subnet_cidr_block(SubnetId=subnet, Ipv6CidrBlock=str(cidr))
    gateway = ec2.create_egress_only_internet_gateway(VpcId=estate.vpc)["EgressOnlyInternetGateway"]
    default = {"DestinationIpv6CidrBlock": ANYWHERE_IPV6}
    out = {"EgressOnlyInternetGatewayId": gateway["EgressOnlyInternetGatewayId"]}
    ec2.create_route(RouteTableId=estate.private_route_table, **default, **out)
    ec2.create_route(RouteTableId=estate.public_route_table, GatewayId=estate.internet_gateway, **default)
    # No call changes a cluster's address family.
    cluster = site.box.account.moto.eks.clusters[estate.cluster]
    cluster.kubernetes_network_config = {"ipFamily": "ipv6", "serviceIpv6Cidr": "fd30:1c53:5f8a::/108"}


def fargate(site: Site) -> None:
    """No EC2 node: every pod, CoreDNS's too, runs on Fargate with the cluster's own group."""
    estate = site.estate
    site.drop_nodegroups()
    site.use_cluster_group_alone()
    site.eks.create_fargate_profile(
        clusterName=estate.cluster,
        fargateProfileName="default",
        podExecutionRoleArn=f"arn:aws:iam::{ACCOUNT}:role/{estate.cluster}-pods",
        subnets=estate.private_subnets,
        selectors=[{"namespace": "default"}, {"namespace": "kube-system"}],
    )


def pod_subnets(site: Site) -> None:
    """Custom networking: pods have subnets and a group apart from the nodes', and one has a group of its own."""
    estate = site.estate
    nodes, control, pods, own = (
        estate.node_group,
        estate.control_plane_group,
        site.group("pods"),
        site.group("payments"),
    )
    site.ec2.associate_vpc_cidr_block(VpcId=estate.vpc, CidrBlock="100.64.0.0/16")
    subnets, _ = site.tier(["100.64.0.0/19", "100.64.32.0/19"])
    for group, peer in ((pods, pods), (pods, nodes), (nodes, pods)):
        site.allow(group, "ingress", peer, ALL)
    site.allow(pods, "ingress", control, _tcp(443))
    site.allow(control, "ingress", pods, _tcp(443))
    for group in (nodes, pods):
        site.allow(group, "ingress", own, _tcp(53), ("udp", 53, 53))
    for subnet, apart in zip(estate.private_subnets, subnets, strict=False):
        node = site.node(subnet, nodes, {f"kubernetes.io/cluster/{estate.cluster}": "owned"})
        of_node = {"node.k8s.amazonaws.com/instance_id": node.id}
        trunk = site.interface(apart, pods, "aws-k8s-trunk-eni", of_node)
        trunk.interface_type = "trunk"
        for index, each in enumerate((site.interface(apart, pods, f"aws-K8S-{node.id}", of_node), trunk), 1):
            site.ec2.attach_network_interface(NetworkInterfaceId=each.id, InstanceId=node.id, DeviceIndex=index)
    branch = site.interface(apart, own, "aws-k8s-branch-eni", {"vpcresources.k8s.aws/trunk-eni-id": trunk.id})
    branch.interface_type = "branch"


LAYOUTS: dict[str, Callable[[Site], None]] = {
    "demo": lambda site: None,
    "eksctl": eksctl,
    "terraform-modules": terraform_modules,
    "private": private,
    "public-only": public_only,
    "transit-gateway": transit_gateway,
    "proxy": proxy,
    "auto-mode": auto_mode,
    "ipv6": ipv6,
    "fargate": fargate,
    "pod-subnets": pod_subnets,
}


def rebuild(box: "Sandbox", estate: Estate, layout: str) -> Estate:
    """For an account that is only being built: it makes EKS's updates take no time."""
    site, box.account.update_seconds = Site(box, estate), 0
    LAYOUTS[layout](site)
    site.eks.describe_cluster(name=estate.cluster)
    return site.estate
