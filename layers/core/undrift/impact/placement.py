"""Where a cluster's nodes and pods run, or would be launched."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from botocore.exceptions import ClientError

from undrift.aws.clients import Aws, Json, error_code
from undrift.impact.network import Cluster, Place
from undrift.kinds.controllers import KARPENTER
from undrift.kinds.eks.base import NOT_FOUND

AUTO_MODE_TAG = "eks:eks-cluster-name"
CNI_INTERFACE = "aws-K8S-"  # How the VPC CNI's descriptions start. Those of Multus and EFA carry no cluster traffic.
TRUNK_TAG = "vpcresources.k8s.aws/trunk-eni-id"  # On each branch interface.
COREDNS_LABELS = {"k8s-app": "kube-dns", "eks.amazonaws.com/component": "coredns"}


def group_ids(found: Json, field: str = "Groups") -> list[str]:
    return [member["GroupId"] for member in found.get(field, ())]


def place_of(interface: Json) -> Place:
    return _place(interface["SubnetId"], group_ids(interface))


def _place(subnet: str, groups: Iterable[str], public: bool = False) -> Place:
    return Place(subnet, tuple(sorted(set(groups))), public)


def _tag(found: Json, key: str) -> str | None:
    return next((pair.get("Value", "") for pair in found.get("Tags", ()) if pair["Key"] == key), None)


def _is_auto_mode(node: Json) -> bool:
    return bool(node.get("Operator", {}).get("Managed"))


class Placement:
    """For one described cluster, given its VPC's subnets and groups."""

    def __init__(self, aws: Aws, found: Json, subnets: Mapping[str, Json], groups: Mapping[str, Json]) -> None:
        self.aws, self.found, self.name, self.subnets, self.groups = aws, found, found["name"], subnets, groups
        self.config, self.compute = found["resourcesVpcConfig"], found.get("computeConfig", {})
        self.own_groups = tuple(filter(None, [self.config.get("clusterSecurityGroupId")]))

    def cluster(self, nodegroups: Sequence[Json], leaving: Collection[str]) -> Cluster:
        """Auto Mode runs CoreDNS on each of its nodes. Any other pod asks CoreDNS's pods, wherever they may run."""
        going = [each for each in nodegroups if each["nodegroupArn"] in leaving]
        scaling = {group["name"] for each in going for group in each.get("resources", {}).get("autoScalingGroups", ())}
        scaling |= {arn.partition(":autoScalingGroupName/")[2] for arn in leaving}
        nodegroups = [each for each in nodegroups if each not in going]
        running = [node for node in self._running() if _tag(node, "aws:autoscaling:groupName") not in scaling]
        auto, plain = ([node for node in running if _is_auto_mode(node) is managed] for managed in (True, False))
        nodes = {*map(self._own_place, plain), *(place for each in nodegroups for place in self._launching(each))}
        auto_nodes = set(map(self._own_place, auto))
        nodes |= self._discovered(nodes | auto_nodes)
        idle = self._default_node_class() if not auto and (self.compute.get("nodePools") or not nodes) else set()
        fargate, fargate_dns = self._fargate()
        pods, auto_pods, branches = self._pods(plain), self._pods(auto), self._branches(running)

        def existing(*places: Iterable[Place]) -> tuple[Place, ...]:
            return tuple(sorted({place for its in places for place in its if place.subnet in self.subnets}))

        hosts = existing(nodes, auto_nodes, idle)
        known = {place._replace(public=False) for place in hosts}
        return Cluster(
            self.found["arn"],
            self.own_groups,
            hosts,
            existing(fargate),
            existing((pods | auto_pods) - known),
            existing(branches - known),
            dns_clients=existing(nodes, fargate, (pods | branches) - known),
            dns_servers=existing(nodes, auto_nodes, fargate_dns, (pods | auto_pods) - known),
            ipv6=self.found.get("kubernetesNetworkConfig", {}).get("ipFamily") == "ipv6",
            public_addresses=tuple(sorted(node["PublicIpAddress"] for node in running if "PublicIpAddress" in node)),
        )

    def _running(self) -> Iterator[Json]:
        """Managed, self-managed and Karpenter nodes all carry the cluster's own key."""
        own = f"kubernetes.io/cluster/{self.name}"
        keys = [own, AUTO_MODE_TAG] if self.compute.get("enabled") else [own]
        tagged = [
            node
            for reservation in self.aws.describe("DescribeInstances", "Reservations", "tag-key", keys)
            for node in reservation["Instances"]
            if _tag(node, own) is not None or _tag(node, AUTO_MODE_TAG) == self.name
            if node["State"]["Name"] == "running" and node.get("SubnetId") in self.subnets
        ]
        # Default tags put `shared` on bastions too, so it marks a node only where nothing else does.
        yield from [node for node in tagged if _tag(node, own) != "shared"] or tagged

    def _own_place(self, node: Json) -> Place:
        return _place(node["SubnetId"], group_ids(node, "SecurityGroups"), "PublicIpAddress" in node)

    def _new_place(self, subnet: str, groups: Iterable[str]) -> Place:
        return _place(subnet, groups, bool(self.subnets.get(subnet, {}).get("MapPublicIpOnLaunch")))

    def _launching(self, nodegroup: Json) -> Iterator[Place]:
        """Where a nodegroup would put a node, even if it has none. EKS adds its group only if a template has none."""
        data: Json = {}
        if template := nodegroup.get("launchTemplate"):
            try:
                params = {"LaunchTemplateId": template["id"], "Versions": [template.get("version", "$Default")]}
                versions = self.aws.call("ec2", "DescribeLaunchTemplateVersions", **params)["LaunchTemplateVersions"]
            except ClientError as error:
                if "NotFound" not in error_code(error):
                    raise
                versions = []
            if not versions:  # EKS runs on its own copy of a deleted template. Only running nodes show the groups.
                return
            data = versions[0]["LaunchTemplateData"]
        primary: Json = next((i for i in data.get("NetworkInterfaces", ()) if not i.get("DeviceIndex")), {})
        remote = nodegroup.get("resources", {}).get("remoteAccessSecurityGroup")
        groups = primary.get("Groups") or data.get("SecurityGroupIds") or [*self.own_groups, *filter(None, [remote])]
        for subnet in nodegroup["subnets"]:
            place = self._new_place(subnet, groups)
            yield place._replace(public=primary.get("AssociatePublicIpAddress", place.public))

    def _discovered(self, nodes: set[Place]) -> set[Place]:
        """Karpenter's tags say where its nodes will be. Where there are nodes already, those are the better witness."""
        groups = [key for key, each in self.groups.items() if _tag(each, KARPENTER) == self.name]
        empty = self.subnets.keys() - {place.subnet for place in nodes}
        tagged = (subnet for subnet in empty if _tag(self.subnets[subnet], KARPENTER) == self.name)
        return {self._new_place(subnet, groups) for subnet in tagged} if groups else set()

    def _default_node_class(self) -> set[Place]:
        """Where Auto Mode puts the nodes of its built-in pools."""
        subnets = self.config["subnetIds"] if self.compute.get("enabled") else ()
        return {self._new_place(subnet, self.own_groups) for subnet in subnets}

    def _fargate(self) -> tuple[set[Place], set[Place]]:
        """Every profile's places, and those of the profiles that select CoreDNS. Its pods get the cluster's group."""
        places, for_dns = set(), set()
        for name in self.aws.pages("eks", "ListFargateProfiles", "fargateProfileNames", clusterName=self.name):
            try:
                reply = self.aws.call("eks", "DescribeFargateProfile", clusterName=self.name, fargateProfileName=name)
            except ClientError as error:
                if error_code(error) != NOT_FOUND:
                    raise
                continue
            if (profile := reply["fargateProfile"]).get("status") not in ("DELETING", "CREATE_FAILED"):
                own = {_place(subnet, self.own_groups) for subnet in profile.get("subnets", ())}
                places |= own
                for_dns |= own if any(map(_selects_coredns, profile.get("selectors", ()))) else set()
        return places, for_dns

    def _pods(self, nodes: Iterable[Json]) -> set[Place]:
        return {
            place_of(interface)
            for node in nodes
            for interface in node.get("NetworkInterfaces", ())
            if interface.get("Attachment", {}).get("DeviceIndex") and interface.get("InterfaceType") != "trunk"
            if _is_auto_mode(node) or interface.get("Description", "").startswith(CNI_INTERFACE)
        }

    def _branches(self, nodes: Iterable[Json]) -> set[Place]:
        interfaces = (interface for node in nodes for interface in node.get("NetworkInterfaces", ()))
        trunks = [each["NetworkInterfaceId"] for each in interfaces if each.get("InterfaceType") == "trunk"]
        found = self.aws.describe("DescribeNetworkInterfaces", "NetworkInterfaces", f"tag:{TRUNK_TAG}", trunks)
        return set(map(place_of, found))


def _selects_coredns(selector: Json) -> bool:
    """A selector's namespace, keys and values may have the wildcards `*` and `?`."""
    return fnmatchcase("kube-system", selector.get("namespace", "")) and all(
        any(fnmatchcase(key, keys) and fnmatchcase(value, values) for key, value in COREDNS_LABELS.items())
        for keys, values in selector.get("labels", {}).items()
    )
