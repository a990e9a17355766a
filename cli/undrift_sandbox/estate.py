"""A cluster named `demo`, as eksctl and the usual controllers would leave it."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from undrift.aws.clients import Json
from undrift_sandbox.callers import ACCOUNT, EKS, EKS_NODEGROUP, FIREWALL_MANAGER, REGION
from undrift_sandbox.gaps.nodegroups import IMAGE

if TYPE_CHECKING:
    from undrift_sandbox.sandbox import Sandbox

CLUSTER = "demo"
BUILDER = "role-provisioner"
ZONES = [REGION + letter for letter in "abc"]

LOAD_BALANCER_CONTROLLER = "role-aws-load-balancer-controller"
LOAD_BALANCER_CONTROLLER_AGENT = "elbv2.k8s.aws/v2.8.1 aws-sdk-go/1.50.8 (go1.22.3; linux; amd64)"
AUTOSCALER = "role-cluster-autoscaler"
KARPENTER = "role-karpenter"

CLUSTER_ROLE, NODE_ROLE, DEPLOYER = (f"arn:aws:iam::{ACCOUNT}:role/demo-{n}" for n in ("cluster", "nodes", "deployer"))
ROLES = {
    CLUSTER_ROLE: ("eks", ["AmazonEKSClusterPolicy"]),
    NODE_ROLE: ("ec2", ["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryPullOnly"]),
}
ADDONS = {
    "coredns": {"addonVersion": "v1.12.1-eksbuild.2", "configurationValues": '{"replicaCount": 2}'},
    "vpc-cni": {"addonVersion": "v1.19.5-eksbuild.1"},
}


@dataclass(frozen=True)
class Network:
    vpc: str  # 10.0.0.0/16
    private_subnets: tuple[str, ...]  # One a zone, for the nodes and the control plane.
    public_subnets: tuple[str, ...]
    internet_gateway: str
    nat_gateway: str
    private_route_table: str
    public_route_table: str
    main_route_table: str  # No subnet uses it.
    acl: str  # The default ACL, which every subnet uses.
    default_group: str
    control_plane_group: str  # The cluster's additional group.
    node_group: str  # The nodes' security group, from their launch template.
    alb_group: str


@dataclass(frozen=True)
class Estate(Network):
    """The ids of everything in it. Nodegroups, their ARNs and their Auto Scaling groups share one order."""

    cluster: str
    cluster_arn: str
    cluster_group: str  # The security group that EKS made.
    nodegroups: tuple[str, ...]
    nodegroup_arns: tuple[str, ...]
    scaling_groups: tuple[str, ...]
    scaling_group_arns: tuple[str, ...]
    alb: str
    web_acl: str  # Firewall Manager's.
    cluster_role: str
    node_role: str
    oidc_provider: str
    key: str  # It encrypts the cluster's secrets.
    dhcp_options: str
    launch_templates: tuple[str, ...]


def build(box: "Sandbox") -> Estate:
    network = _network(box.client("ec2", BUILDER))
    cluster = box.client("eks", BUILDER).create_cluster(
        name=CLUSTER,
        roleArn=CLUSTER_ROLE,
        resourcesVpcConfig={
            "subnetIds": network.private_subnets,
            "securityGroupIds": [network.control_plane_group],
            "endpointPrivateAccess": True,
            "endpointPublicAccess": True,
            "publicAccessCidrs": ["203.0.113.0/24"],
        },
        accessConfig={"authenticationMode": "API", "bootstrapClusterCreatorAdminPermissions": False},
        logging={"clusterLogging": [{"types": ["api", "audit"], "enabled": True}]},
        tags={"team": "platform", "environment": "production"},
    )["cluster"]
    cluster_group = cluster["resourcesVpcConfig"]["clusterSecurityGroupId"]
    nodegroups = [_nodegroup(box, network, name) for name in ("system", "workers")]
    names = [nodegroup["resources"]["autoScalingGroups"][0]["name"] for nodegroup in nodegroups]
    groups = box.client("autoscaling", BUILDER).describe_auto_scaling_groups()["AutoScalingGroups"]
    arns = {group["AutoScalingGroupName"]: group["AutoScalingGroupARN"] for group in groups}
    alb = _load_balancer(box, network)
    web_acl = attach_managed_web_acl(box, alb, "FMManagedWebACLV2-baseline-1767225600000")
    # Ids are drawn in order, and those above are published. Whatever is added comes last.
    provider, key = _identities(box, cluster)
    _furnish(box.client("eks", BUILDER))
    return Estate(
        **vars(network),
        cluster=CLUSTER,
        cluster_arn=cluster["arn"],
        cluster_group=cluster_group,
        nodegroups=tuple(nodegroup["nodegroupName"] for nodegroup in nodegroups),
        nodegroup_arns=tuple(nodegroup["nodegroupArn"] for nodegroup in nodegroups),
        scaling_groups=tuple(names),
        scaling_group_arns=tuple(arns[name] for name in names),
        alb=alb,
        web_acl=web_acl,
        cluster_role=CLUSTER_ROLE,
        node_role=NODE_ROLE,
        oidc_provider=provider,
        key=key,
        dhcp_options=_resolution(box.client("ec2", BUILDER), network.vpc),
        launch_templates=tuple(nodegroup["launchTemplate"]["id"] for nodegroup in nodegroups),
    )


def _identities(box: "Sandbox", cluster: Json) -> tuple[str, str]:
    """The two roles. Returns the OIDC provider and the key."""
    iam = box.client("iam", BUILDER)
    for arn, (service, policies) in ROLES.items():
        name, principal = arn.rpartition("/")[2], {"Service": f"{service}.amazonaws.com"}
        statement = {"Effect": "Allow", "Principal": principal, "Action": "sts:AssumeRole"}
        trust = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)
        for policy in policies:
            iam.attach_role_policy(RoleName=name, PolicyArn=f"arn:aws:iam::aws:policy/{policy}")
    issuer = cluster["identity"]["oidc"]["issuer"]
    provider = iam.create_open_id_connect_provider(Url=issuer, ClientIDList=["sts.amazonaws.com"], ThumbprintList=[])
    key = box.client("kms", BUILDER).create_key(Description="Secrets of demo")["KeyMetadata"]["Arn"]
    box.account.moto.eks.clusters[CLUSTER].encryption_config = [{"resources": ["secrets"], "provider": {"keyArn": key}}]
    return provider["OpenIDConnectProviderArn"], key


def _furnish(eks: Any) -> None:
    """Add-ons, and a pipeline's access. EKS has made the nodes' entry."""
    for name, settings in ADDONS.items():
        eks.create_addon(clusterName=CLUSTER, addonName=name, **settings)
    names = {"clusterName": CLUSTER, "principalArn": DEPLOYER}
    eks.create_access_entry(**names, kubernetesGroups=["deployers"])
    policy = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSEditPolicy"
    eks.associate_access_policy(**names, policyArn=policy, accessScope={"type": "namespace", "namespaces": ["shop"]})


def _resolution(ec2: Any, vpc: str) -> str:
    ec2.modify_vpc_attribute(VpcId=vpc, EnableDnsHostnames={"Value": True})
    options = {"domain-name": "ec2.internal", "domain-name-servers": "AmazonProvidedDNS"}
    made = ec2.create_dhcp_options(DhcpConfigurations=[{"Key": k, "Values": [v]} for k, v in options.items()])
    ec2.associate_dhcp_options(VpcId=vpc, DhcpOptionsId=made["DhcpOptions"]["DhcpOptionsId"])
    return str(made["DhcpOptions"]["DhcpOptionsId"])


def _tags(tags: dict[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def _named(type: str, name: str, more: dict[str, str] | None = None) -> Json:
    tags = {"Name": f"{CLUSTER}-{name}", "team": "platform"} | (more or {})
    return {"TagSpecifications": [{"ResourceType": type, "Tags": _tags(tags)}]}


def _rule(protocol: str, low: int, high: int, peer: str, description: str) -> Json:
    listed, field = ("UserIdGroupPairs", "GroupId") if peer.startswith("sg-") else ("IpRanges", "CidrIp")
    peers = [{field: peer, "Description": description}]
    return {"IpProtocol": protocol, "FromPort": low, "ToPort": high, listed: peers}


def _network(ec2: Any) -> Network:
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16", **_named("vpc", "vpc"))["Vpc"]["VpcId"]
    own = {"Filters": [{"Name": "vpc-id", "Values": [vpc]}]}
    acl = ec2.describe_network_acls(**own)["NetworkAcls"][0]["NetworkAclId"]
    main = ec2.describe_route_tables(**own)["RouteTables"][0]["RouteTableId"]
    default_group = ec2.describe_security_groups(**own)["SecurityGroups"][0]["GroupId"]
    ec2.create_tags(Resources=[acl], Tags=_tags({"Name": f"{CLUSTER}-default", "team": "platform"}))

    gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc)
    public, public_table = _tier(ec2, vpc, "public", 100, {"kubernetes.io/role/elb": "1"}, GatewayId=gateway)
    address = ec2.allocate_address(Domain="vpc")["AllocationId"]
    nat = ec2.create_nat_gateway(SubnetId=public[0], AllocationId=address)["NatGateway"]["NatGatewayId"]
    discovery = {"kubernetes.io/role/internal-elb": "1", "karpenter.sh/discovery": CLUSTER}
    private, private_table = _tier(ec2, vpc, "private", 0, discovery, NatGatewayId=nat)
    tables = (private_table, public_table, main)
    return Network(vpc, private, public, gateway, nat, *tables, acl, default_group, *_groups(ec2, vpc))


def _tier(ec2: Any, vpc: str, name: str, first: int, tags: Json, **target: str) -> tuple[tuple[str, ...], str]:
    """A subnet in each zone, and their route table."""
    table = ec2.create_route_table(VpcId=vpc, **_named("route-table", name))["RouteTable"]["RouteTableId"]
    ec2.create_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", **target)
    subnets = []
    for number, zone in enumerate(ZONES, first + 1):
        named = _named("subnet", f"{name}-{zone[-1]}", tags | {f"kubernetes.io/cluster/{CLUSTER}": "shared"})
        subnet = ec2.create_subnet(VpcId=vpc, CidrBlock=f"10.0.{number}.0/24", AvailabilityZone=zone, **named)
        subnets.append(subnet["Subnet"]["SubnetId"])
        ec2.associate_route_table(RouteTableId=table, SubnetId=subnets[-1])
    return tuple(subnets), table


def _groups(ec2: Any, vpc: str) -> tuple[str, str, str]:
    def create(name: str, tags: Json | None = None) -> str:
        named = {"GroupName": f"{CLUSTER}-{name}", **_named("security-group", name, tags)}
        return str(ec2.create_security_group(VpcId=vpc, Description=name, **named)["GroupId"])

    control, nodes, alb = (
        create("control-plane"),
        create("nodes", {"karpenter.sh/discovery": CLUSTER}),
        create("alb"),
    )
    ingress = {
        control: [_rule("tcp", 443, 443, nodes, "API from nodes")],
        nodes: [
            _rule("-1", -1, -1, nodes, "Node to node"),
            _rule("tcp", 10250, 10250, control, "Kubelet from the control plane"),
            _rule("tcp", 443, 443, control, "Webhooks from the control plane"),
        ],
        alb: [_rule("tcp", 443, 443, "0.0.0.0/0", "HTTPS from anywhere")],
    }
    for group, rules in ingress.items():
        ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=rules)
    return control, nodes, alb


def _nodegroup(box: "Sandbox", network: Network, name: str) -> Json:
    stack, eks = f"eksctl-{CLUSTER}-nodegroup-{name}", box.client("eks", BUILDER)
    data = {"ImageId": IMAGE, "InstanceType": "m5.large", "SecurityGroupIds": [network.node_group]}
    box.client("ec2", BUILDER).create_launch_template(LaunchTemplateName=stack, LaunchTemplateData=data)
    created: Json = eks.create_nodegroup(
        clusterName=CLUSTER,
        nodegroupName=name,
        nodeRole=NODE_ROLE,
        subnets=network.private_subnets,
        launchTemplate={"name": stack, "version": "1"},
        scalingConfig={"minSize": 2, "maxSize": 6, "desiredSize": 3},
        labels={"role": name},
        taints=[{"key": "CriticalAddonsOnly", "value": "true", "effect": "NO_SCHEDULE"}] * (name == "system"),
        tags={"team": "platform", "cost-center": "1042", "alpha.eksctl.io/nodegroup-name": name},
    )["nodegroup"]
    reserved = {
        "aws:cloudformation:stack-name": stack,
        "aws:cloudformation:stack-id": f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/{stack}/1",
        "aws:cloudformation:logical-id": "ManagedNodeGroup",
    }
    box.seed_tags(created["nodegroupArn"], reserved)
    return created


def _load_balancer(box: "Sandbox", network: Network) -> str:
    tags = {
        "elbv2.k8s.aws/cluster": CLUSTER,
        "ingress.k8s.aws/stack": "shop/storefront",
        "ingress.k8s.aws/resource": "LoadBalancer",
    }
    created = box.client("elbv2", LOAD_BALANCER_CONTROLLER).create_load_balancer(
        Name="k8s-shop-storefront",
        Type="application",
        Subnets=network.public_subnets,
        SecurityGroups=[network.alb_group],
        Tags=_tags(tags),
    )
    return str(created["LoadBalancers"][0]["LoadBalancerArn"])


def attach_managed_web_acl(box: "Sandbox", alb: str, name: str) -> str:
    """Firewall Manager makes a web ACL, and puts it in front of the load balancer."""
    waf = box.client("wafv2", FIREWALL_MANAGER)
    visibility = {"SampledRequestsEnabled": True, "CloudWatchMetricsEnabled": True, "MetricName": "baseline"}
    created = waf.create_web_acl(Name=name, Scope="REGIONAL", DefaultAction={"Allow": {}}, VisibilityConfig=visibility)
    waf.associate_web_acl(WebACLArn=created["Summary"]["ARN"], ResourceArn=alb)
    return str(created["Summary"]["ARN"])


def run_controllers(box: "Sandbox") -> None:
    """EKS and the cluster's controllers add their usual rules and tags. None of it is drift. Call it once."""
    estate = box.estate
    eks = box.client("ec2", EKS)
    efa = _rule("-1", -1, -1, estate.cluster_group, "Allows EFA traffic, which is not matched by CIDR rules.")
    eks.authorize_security_group_egress(GroupId=estate.cluster_group, IpPermissions=[efa])

    balancers = box.client("ec2", LOAD_BALANCER_CONTROLLER, LOAD_BALANCER_CONTROLLER_AGENT)
    owned = _tags({"elbv2.k8s.aws/cluster": CLUSTER, "elbv2.k8s.aws/resource": "backend-sg"})
    backend = balancers.create_security_group(
        VpcId=estate.vpc,
        GroupName=f"k8s-traffic-{CLUSTER}-5f3a9c1d7e",
        Description="[k8s] Shared Backend SecurityGroup for LoadBalancer",
        TagSpecifications=[{"ResourceType": "security-group", "Tags": owned}],
    )["GroupId"]
    targets = _rule("tcp", 8080, 8443, backend, "elbv2.k8s.aws/targetGroupBinding=shared")
    balancers.authorize_security_group_ingress(GroupId=estate.node_group, IpPermissions=[targets])
    elb = box.client("elbv2", LOAD_BALANCER_CONTROLLER, LOAD_BALANCER_CONTROLLER_AGENT)
    elb.add_tags(ResourceArns=[estate.alb], Tags=_tags({"ingress.k8s.aws/stack": "shop/storefront-v2"}))

    health = _rule("tcp", 31080, 31080, "10.0.0.0/16", "kubernetes.io/rule/nlb/health=a1b2c3d4e5f6")
    eks.authorize_security_group_ingress(GroupId=estate.node_group, IpPermissions=[health])

    workers = estate.scaling_groups[1]
    hint = {"Key": "k8s.io/cluster-autoscaler/node-template/label/role", "Value": "workers"}
    box.client("autoscaling", EKS_NODEGROUP).create_or_update_tags(
        Tags=[hint | {"ResourceId": workers, "ResourceType": "auto-scaling-group", "PropagateAtLaunch": True}]
    )
    box.client("autoscaling", AUTOSCALER).set_desired_capacity(AutoScalingGroupName=workers, DesiredCapacity=5)

    karpenter = box.client("ec2", KARPENTER)
    placement = {"SubnetId": estate.private_subnets[0], "SecurityGroupIds": [estate.node_group]}
    (node,) = karpenter.run_instances(ImageId=IMAGE, MinCount=1, MaxCount=1, **placement)["Instances"]
    claim = {"karpenter.sh/nodepool": "default", "eks:eks-cluster-name": CLUSTER, "Name": "default-x7k2p"}
    karpenter.create_tags(Resources=[node["InstanceId"]], Tags=_tags(claim))
