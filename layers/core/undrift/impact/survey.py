"""Reading a VPC and its clusters into a `Network`. It needs read access only, and no deployment."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property

from botocore.exceptions import ClientError
from msgspec.structs import replace

from undrift.aws.clients import Aws, Json, error_code, is_transient
from undrift.aws.fields import Fields
from undrift.impact.network import GATEWAY_ENDPOINT, Cluster, Nat, Network, Place
from undrift.impact.paths import Row, table
from undrift.kinds.base import Footprint
from undrift.kinds.controllers import KARPENTER, tagged_for
from undrift.kinds.ec2 import acl, group, route_table
from undrift.kinds.ec2.route_table import route_of, route_value
from undrift.kinds.ec2.vpc import VPC
from undrift.kinds.eks import cluster
from undrift.kinds.eks.base import cluster_names, described
from undrift.kinds.tags import tag_items
from undrift.model.packets import canonical_cidr
from undrift.model.resource import Items, Refused, within

NAMES_LIST = re.compile(r"(?:routes/|(?:in|e)gress/\S+ |)(pl-\w+)")
# IAM actions, besides the kinds' own reads.
READS = (
    "ec2:DescribeInstances",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeVpcEndpoints",
    "ec2:GetManagedPrefixListEntries",
)


def cluster_paths(aws: Aws, name: str) -> list[Row]:
    found = named_cluster(aws, name)
    survey = Survey(aws, vpc_of(found))
    network = survey.with_prefix_lists(survey.network([found]))
    return table(network, network.clusters[0])


def named_cluster(aws: Aws, name: str) -> Json:
    # The name becomes part of a URL.
    found = described(aws, "Cluster", name=name) if re.fullmatch(r"[0-9A-Za-z][\w-]{0,99}", name, re.ASCII) else None
    if not found or not vpc_of(found):
        raise Refused(f"there is no EKS cluster named {name!r} in this account and Region")
    return found


def named_vpc(aws: Aws, vpc: str) -> str:
    if not (re.fullmatch(VPC.pattern, vpc) and VPC.read(aws, [vpc], ())):
        raise Refused(f"there is no VPC {vpc!r} in this account and Region")
    return vpc


def footprint(aws: Aws, name: str) -> Footprint:
    """The subnets and groups of a cluster's control plane and nodes, and those that are tagged for it."""
    found = named_cluster(aws, name)
    survey = Survey(aws, vpc_of(found))
    layout = survey.cluster(found)
    subnets, groups = (
        {key for key, each in listing.items() if tagged_for(name, tag_items(each.get("Tags")))}
        for listing in (survey.subnets, survey.groups)
    )
    for place in layout.control_plane + layout.nodes:
        subnets.add(place.subnet)
        groups.update(place.groups)
    nodegroups = [nodegroup["nodegroupArn"] for nodegroup in survey.nodegroups(name)]
    return Footprint(name, found["arn"], survey.vpc, nodegroups, subnets, groups, survey.listing)


def all_clusters(aws: Aws) -> list[Json]:
    return [found for name in cluster_names(aws) if (found := described(aws, "Cluster", name=name))]


def vpc_of(found: Json) -> str:
    return str(found.get("resourcesVpcConfig", {}).get("vpcId", ""))


def tag(found: Json, key: str) -> str | None:
    return next((pair.get("Value", "") for pair in found.get("Tags", ()) if pair["Key"] == key), None)


def _place(subnet: str, groups: Iterable[str], public: bool = False) -> Place:
    return Place(subnet, tuple(sorted(set(groups))), public)


def _group_ids(found: Json, field: str = "Groups") -> list[str]:
    return [member["GroupId"] for member in found.get(field, ())]


class Survey:
    """One VPC. Each of its listings is read at most once."""

    def __init__(self, aws: Aws, vpc: str) -> None:
        self.aws, self.vpc = aws, vpc
        self._nodegroups: dict[str, list[Json]] = {}
        self.listing, self._prefix_list = cache(self._listing), cache(self._read_prefix_list)

    def _listing(self, noun: str) -> dict[str, Json]:
        found = self.aws.describe(f"Describe{noun}s", f"{noun}s", "vpc-id", [self.vpc])
        return {each["GroupId" if noun == "SecurityGroup" else f"{noun}Id"]: each for each in found}

    @cached_property
    def subnets(self) -> dict[str, Json]:
        return self.listing("Subnet")

    @cached_property
    def groups(self) -> dict[str, Json]:
        return self.listing("SecurityGroup")

    @cached_property
    def acls(self) -> dict[str, Json]:
        return self.listing("NetworkAcl")

    @cached_property
    def tables(self) -> dict[str, Json]:
        return self.listing("RouteTable")

    @cached_property
    def nats(self) -> dict[str, Nat]:
        return {
            name: Nat(
                nat.get("SubnetId", ""),
                tuple(address["PublicIp"] for address in nat.get("NatGatewayAddresses", ()) if address.get("PublicIp")),
                nat.get("RouteTableId", ""),
            )
            for name, nat in self.listing("NatGateway").items()
            if nat["State"] == "available"
        }

    @cached_property
    def plain(self) -> Network:
        """Subnets, ACLs and routes."""
        items = {name: acl.KIND.parse(found).items for name, found in self.acls.items()}
        acl_of = {subnet: name for name in self.acls for subnet in within(items[name], "subnets")}
        items |= {name: route_table.KIND.parse(found).items for name, found in self.tables.items()}
        main = next((name for name, t in self.tables.items() if any(a.get("Main") for a in t["Associations"])), "")
        own_table = {subnet: name for name in self.tables for subnet in within(items[name], "subnets")}
        routes = {name: _other_routes(found, items[name]) for name, found in self.tables.items()}
        return Network(
            items,
            {name: _cidrs(subnet) for name, subnet in self.subnets.items()},
            acl_of,
            dict.fromkeys(self.subnets, main) | own_table,
            default_acl=next((name for name, found in self.acls.items() if found["IsDefault"]), ""),
            main_table=main,
            implied={name: implied for name, (implied, _) in routes.items()},
            propagated={name: propagated for name, (_, propagated) in routes.items()},
        )

    def network(self, clusters: Sequence[Json]) -> Network:
        """With these described clusters, and no prefix list yet."""
        layouts = tuple(map(self.cluster, clusters))
        listing = self.listing("VpcEndpoint").values() if clusters else ()
        endpoints = [endpoint for endpoint in listing if endpoint["State"].lower() == "available"]
        interfaces = {
            _service(endpoint): tuple(_place(subnet, _group_ids(endpoint)) for subnet in endpoint["SubnetIds"])
            for endpoint in endpoints
            if endpoint.get("PrivateDnsEnabled") and endpoint.get("VpcEndpointType") == "Interface"
        }
        places = [place for layout in layouts for place in layout.control_plane + layout.nodes]
        places += [place for its in interfaces.values() for place in its]
        items = self.plain.items | self.rules(places) | {c["arn"]: cluster.KIND.parse(c).items for c in clusters}

        s3 = {endpoint["VpcEndpointId"] for endpoint in endpoints if _service(endpoint) == "s3"}
        routes = (route for found in self.tables.values() for route in found["Routes"])
        s3_lists = {r.get("DestinationPrefixListId", "") for r in routes if r.get("GatewayId") in s3} - {""}
        return replace(
            self.plain,
            items=items,
            nats=self.nats if clusters else {},
            endpoints=interfaces,
            s3_lists=tuple(sorted(s3_lists)),
            clusters=layouts,
        )

    def with_prefix_lists(self, network: Network, refs: Collection[str] = ()) -> Network:
        """Those that it names, and those that these items, which will be laid over it, do."""
        every_ref = [*refs, *(ref for its in (*network.items.values(), *network.implied.values()) for ref in its)]
        names = {match[1] for ref in every_ref if (match := NAMES_LIST.fullmatch(ref))}
        lists = {name: self._prefix_list(name) for name in sorted(names)}
        return replace(network, prefix_lists={name: cidrs for name, cidrs in lists.items() if cidrs is not None})

    def rules(self, places: Iterable[Place]) -> dict[str, Items]:
        names = {name for place in places for name in place.groups}
        return {name: group.KIND.parse(self.groups[name]).items for name in names if name in self.groups}

    def _read_prefix_list(self, name: str) -> tuple[str, ...] | None:
        try:
            entries = self.aws.pages("ec2", "GetManagedPrefixListEntries", "Entries", PrefixListId=name)
            return tuple(canonical_cidr(entry["Cidr"]) for entry in entries)
        except ClientError as error:  # Deleted, or no longer shared: the answers that need it are unknown.
            if is_transient(error):
                raise
            return None

    def public_interfaces(self, subnets: Collection[str]) -> set[tuple[Place, bool]]:
        """The places in these subnets that have a public address, each with whether it is IPv6."""
        found = set()
        for interface in self.aws.describe("DescribeNetworkInterfaces", "NetworkInterfaces", "subnet-id", subnets):
            public = {False: interface.get("Association", {}).get("PublicIp"), True: interface.get("Ipv6Addresses")}
            found |= {(_place(interface["SubnetId"], _group_ids(interface)), ipv6) for ipv6 in public if public[ipv6]}
        return found

    def nodegroups(self, name: str) -> list[Json]:
        if name not in self._nodegroups:
            listed = self.aws.pages("eks", "ListNodegroups", "nodegroups", clusterName=name)
            found = (described(self.aws, "Nodegroup", clusterName=name, nodegroupName=each) for each in listed)
            self._nodegroups[name] = list(filter(None, found))
        return self._nodegroups[name]

    def cluster(self, found: Json) -> Cluster:
        name, config = found["name"], found["resourcesVpcConfig"]
        own = [config["clusterSecurityGroupId"]] if config.get("clusterSecurityGroupId") else []
        control = {_place(subnet, own + config.get("securityGroupIds", [])) for subnet in config["subnetIds"]}
        nodes = set(self._running(name))
        for nodegroup in self.nodegroups(name):
            nodes.update(self._launching(nodegroup, own))
        # Karpenter's tags say where its nodes will be. Where there are nodes already, those are the better witness.
        if groups := [key for key, each in self.groups.items() if tag(each, KARPENTER) == name]:
            empty = self.subnets.keys() - {place.subnet for place in nodes}
            tagged = (subnet for subnet in empty if tag(self.subnets[subnet], KARPENTER) == name)
            nodes.update(_place(subnet, groups, self._gives_public_addresses(subnet)) for subnet in tagged)
        ipv6 = found.get("kubernetesNetworkConfig", {}).get("ipFamily") == "ipv6"
        # EKS goes on listing a subnet that has been deleted.
        control_plane, hosts = (tuple(sorted(p for p in its if p.subnet in self.subnets)) for its in (control, nodes))
        return Cluster(found["arn"], control_plane, hosts, ipv6)

    def _gives_public_addresses(self, subnet: str) -> bool:
        return bool(self.subnets.get(subnet, {}).get("MapPublicIpOnLaunch"))

    def _running(self, name: str) -> Iterator[Place]:
        """Managed, self-managed and Karpenter nodes all carry the cluster's tag."""
        for reservation in self.aws.describe(
            "DescribeInstances", "Reservations", "tag-key", [f"kubernetes.io/cluster/{name}"]
        ):
            for node in reservation["Instances"]:
                if node["State"]["Name"] == "running" and node.get("SubnetId") in self.subnets:
                    yield _place(node["SubnetId"], _group_ids(node, "SecurityGroups"), "PublicIpAddress" in node)

    def _launching(self, nodegroup: Json, cluster_group: list[str]) -> Iterator[Place]:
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
        groups = primary.get("Groups") or data.get("SecurityGroupIds") or [*cluster_group, *filter(None, [remote])]
        for subnet in nodegroup["subnets"]:
            yield _place(subnet, groups, primary.get("AssociatePublicIpAddress", self._gives_public_addresses(subnet)))


def _service(endpoint: Json) -> str:
    """`ecr.api` from `com.amazonaws.eu-west-1.ecr.api`. In China, some names start with `cn.`."""
    return re.sub(r"^(cn\.)?com\.amazonaws\.[^.]+\.", "", endpoint["ServiceName"])


def _cidrs(subnet: Json) -> tuple[str, ...]:
    blocks = subnet.get("Ipv6CidrBlockAssociationSet", ())
    ipv6 = [block["Ipv6CidrBlock"] for block in blocks if block["Ipv6CidrBlockState"]["State"] == "associated"]
    return tuple(canonical_cidr(cidr) for cidr in (subnet.get("CidrBlock"), *ipv6) if cidr)


def _other_routes(found: Json, items: Items) -> tuple[Items, Items]:
    """The routes that are not items: those that AWS implies, and those that a gateway propagates."""
    implied: Items = {}
    propagated: Items = {}
    for route in found["Routes"]:
        destination, target = route_of(Fields(route))
        if destination.startswith("pl-") and target.startswith("vpce-"):
            target = GATEWAY_ENDPOINT
        target = route_value(target, route.get("State") == "blackhole")
        if route.get("Origin") in ("EnableVgwRoutePropagation", "Advertisement"):
            propagated |= {destination: target} if route.get("State") != "filtered" else {}
        elif f"routes/{destination}" not in items:
            implied[destination] = target
    return implied, propagated
