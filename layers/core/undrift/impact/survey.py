"""Reading a VPC and its clusters into a `Network`. It needs read access only, and no deployment."""

import re
from collections.abc import Collection, Sequence
from functools import cache, cached_property

from botocore.exceptions import ClientError
from msgspec.structs import replace

from undrift.aws.clients import Aws, Json, error_code, is_denied, is_transient
from undrift.aws.fields import Fields
from undrift.impact.legs import NEEDED_SERVICES, OTHER_SERVICES
from undrift.impact.network import (
    ENTRIES,
    GATEWAY_ENDPOINT,
    GROUPS,
    Balancer,
    Cluster,
    Endpoint,
    Nat,
    Network,
    Place,
)
from undrift.impact.paths import Row, table
from undrift.impact.placement import Placement, group_ids, place_of
from undrift.kinds.base import Footprint
from undrift.kinds.controllers import tagged_for
from undrift.kinds.ec2 import acl, endpoint, group, route_table
from undrift.kinds.ec2.resolution import AMAZON, DNS, NO_OPTIONS, OPTIONS, SUPPORT
from undrift.kinds.ec2.route_table import route_of, route_value
from undrift.kinds.ec2.vpc import VPC
from undrift.kinds.eks import cluster
from undrift.kinds.eks.base import cluster_names, described
from undrift.kinds.elb import load_balancer
from undrift.kinds.tags import tag_items
from undrift.model.packets import Service, canonical_cidr
from undrift.model.resource import Items, Refused, within

NAMES_LIST = re.compile(r"(?:routes/|(?:in|e)gress/\S+ |)(pl-\w+)")
NAMES_GROUP = re.compile(rf"(?:{GROUPS}|{load_balancer.SECURITY_GROUPS.name})/(sg-\w+)")
BALANCER_SUBNETS = ("tags/kubernetes.io/role/elb", "tags/kubernetes.io/role/internal-elb")
# A listener's protocols that are not TCP alone.
LISTENS_ON = {"UDP": (17,), "QUIC": (17,), "TCP_UDP": (6, 17), "TCP_QUIC": (6, 17)}
SERVING = ("available", "pending")  # An endpoint is pending while it is being changed.
# IAM actions, besides the kinds' own reads.
READS = (
    "ec2:DescribeDhcpOptions",
    "ec2:DescribeInstances",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:DescribeManagedPrefixLists",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeVpcEndpoints",
    "ec2:GetManagedPrefixListEntries",
    "eks:DescribeFargateProfile",
    "eks:ListFargateProfiles",
    "elasticloadbalancing:DescribeListeners",
)


def cluster_paths(aws: Aws, name: str) -> list[Row]:
    found = named_cluster(aws, name)
    survey = Survey(aws, vpc_of(found))
    network = survey.with_references(survey.with_balancers(survey.network([found])))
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
    """The subnets and groups that a cluster's paths rest on, and those that are tagged for it."""
    found = named_cluster(aws, name)
    survey, config = Survey(aws, vpc_of(found)), found["resourcesVpcConfig"]
    layout = survey.cluster(found)
    subnets = {key for key, each in survey.subnets.items() if _offered_to(name, tag_items(each.get("Tags")))}
    groups = {key for key, each in survey.groups.items() if tagged_for(name, tag_items(each.get("Tags")))}
    subnets |= {*config["subnetIds"], *(place.subnet for place in layout.places)} & survey.subnets.keys()
    groups.update(layout.own_groups, config.get("securityGroupIds", ()), *(place.groups for place in layout.places))
    for serving in (each for each in survey.endpoints.values() if each["State"].lower() in SERVING):
        subnets.update(serving.get("SubnetIds", ()))
        groups.update(group_ids(serving))
    return Footprint(name, found, survey.vpc, survey.nodegroups(name), subnets, groups, set(), survey.listing)


def _offered_to(name: str, subnet_tags: Items) -> bool:
    """A load balancer controller takes any subnet that has a role, unless its tags name only other clusters."""
    claimed = any(ref.startswith("tags/kubernetes.io/cluster/") for ref in subnet_tags)
    return tagged_for(name, subnet_tags) or (not claimed and any(ref in subnet_tags for ref in BALANCER_SUBNETS))


def all_clusters(aws: Aws) -> list[Json]:
    return [found for name in cluster_names(aws) if (found := described(aws, "Cluster", name=name))]


def vpc_of(found: Json) -> str:
    return str(found.get("resourcesVpcConfig", {}).get("vpcId", ""))


class Survey:
    """One VPC. Each of its listings is read at most once.

    `leaving` has the nodegroups, Auto Scaling groups and security groups that are about to be deleted.
    """

    def __init__(self, aws: Aws, vpc: str, leaving: Collection[str] = ()) -> None:
        self.aws, self.vpc, self.leaving = aws, vpc, leaving
        self._group = cache(lambda name: group.KIND.parse(self.groups[name]).items)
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
            self.vpc,
            default_acl=next((name for name, found in self.acls.items() if found["IsDefault"]), ""),
            main_table=main,
            implied={name: implied for name, (implied, _) in routes.items()},
            propagated={name: propagated for name, (_, propagated) in routes.items()},
        )

    @cached_property
    def endpoints(self) -> dict[str, Json]:
        """Those for the services that nodes call. One that has just been deleted still shows that they called it."""
        return {
            name: found
            for name, found in self.listing("VpcEndpoint").items()
            if found["State"].lower() in (*SERVING, "deleting", "deleted")
            and service_of(found["ServiceName"]) in NEEDED_SERVICES + OTHER_SERVICES
        }

    def network(self, clusters: Sequence[Json]) -> Network:
        """With these described clusters, and only their nodes' and pods' groups so far."""
        if not clusters:
            return self.plain
        layouts = tuple(map(self.cluster, clusters))
        items = self.plain.items | {found["arn"]: cluster.KIND.parse(found).items for found in clusters}
        for name, found in self.endpoints.items():
            items[name] = endpoint.KIND.parse(found).items if found["State"].lower() in SERVING else {}
        items |= self._rules({name for its in layouts for place in its.places for name in place.groups})
        items |= self._rules({name for its in layouts for name in its.own_groups})
        items |= {name: live.items for name, live in VPC.read(self.aws, [self.vpc], [DNS.name]).items()}
        owners, own = {subnet["OwnerId"] for subnet in self.subnets.values()}, items.get(self.vpc, {})
        return replace(
            self.plain,
            items=items,
            nats=self.nats,
            endpoints={name: self.endpoint(found) for name, found in self.endpoints.items()},
            clusters=layouts,
            shared=any(owners - {layout.arn.split(":")[4]} for layout in layouts),
            no_resolver=own.get(SUPPORT) == "false" and self._names_no_resolver(own[OPTIONS]),
        )

    def endpoint(self, found: Json) -> Endpoint:
        service = service_of(found["ServiceName"])
        if found.get("DnsOptions", {}).get("PrivateDnsOnlyForInboundResolverEndpoint"):
            return Endpoint("")  # Inside the VPC, S3's name does not lead to it.
        if found.get("VpcEndpointType", "Gateway") != "Gateway":
            return Endpoint(service)
        routes = (route for table in self.tables.values() for route in table["Routes"])
        lists = [r.get("DestinationPrefixListId") for r in routes if r.get("GatewayId") == found["VpcEndpointId"]]
        if not any(lists):  # It is in no table now, and a change may put it in one.
            named = [{"Name": "prefix-list-name", "Values": [found["ServiceName"]]}]
            listed = self.aws.pages("ec2", "DescribeManagedPrefixLists", "PrefixLists", Filters=named)
            lists = [each["PrefixListId"] for each in listed]
        return Endpoint(service, next(filter(None, lists), ""))

    def _names_no_resolver(self, options: str) -> bool:
        """With no DHCP options at all, instances ask the VPC's resolver too. A shared VPC's may not be listed."""
        if options == NO_OPTIONS:
            return True
        sets = list(self.aws.describe("DescribeDhcpOptions", "DhcpOptions", "dhcp-options-id", [options]))
        given = (each for found in sets for each in found["DhcpConfigurations"])
        servers = {v["Value"] for each in given if each["Key"] == "domain-name-servers" for v in each["Values"]}
        return bool(sets) and servers <= set(AMAZON)

    def with_balancers(self, network: Network) -> Network:
        """Those that are tagged for a cluster and face the internet. They are left out if they may not be read."""
        items, clusters = dict(network.items), []
        try:
            listed = load_balancer.with_tags(self.aws, self.vpc)
            for layout in network.clusters:
                own = [found for found, tags in listed if tagged_for(layout.name, tags)]
                public = [found for found in own if found.get("Scheme") != "internal"]
                items |= {found["LoadBalancerArn"]: load_balancer.KIND.parse(found).items for found in public}
                clusters.append(layout._replace(balancers=tuple(map(self._balancer, public))))
        except ClientError as error:
            if not is_denied(error):
                raise
            return network
        return replace(network, items=items, clusters=tuple(clusters))

    def _balancer(self, found: Json) -> Balancer:
        arn, subnets = found["LoadBalancerArn"], sorted(zone["SubnetId"] for zone in found["AvailabilityZones"])
        try:
            listeners = list(self.aws.pages("elbv2", "DescribeListeners", "Listeners", LoadBalancerArn=arn))
        except ClientError as error:
            if error_code(error) != "LoadBalancerNotFound":
                raise
            listeners = []
        services = {
            Service(p, one["Port"], one["Port"]) for one in listeners for p in LISTENS_ON.get(one["Protocol"], (6,))
        }
        ipv6 = found.get("IpAddressType") == "dualstack-without-public-ipv4"
        return Balancer(arn, tuple(subnets), tuple(sorted(services)), ipv6)

    def with_references(self, network: Network, refs: Collection[str] = ()) -> Network:
        """The groups and prefix lists that it names, and those that these items, which will be laid over it, do."""

        def named(pattern: re.Pattern[str], *sources: Items) -> set[str]:
            every_ref = (*refs, *(ref for items in sources for ref in items))
            return {match[1] for ref in every_ref if (match := pattern.fullmatch(ref))} - network.items.keys()

        items = network.items | self._rules(named(NAMES_GROUP, *network.items.values()))
        gateways = {each.prefix_list: "" for each in network.endpoints.values()}
        names = sorted(named(NAMES_LIST, *items.values(), *network.implied.values(), gateways))
        lists = {name: entries for name in names if (entries := self._prefix_list(name)) is not None}
        return replace(network, items=items | lists)

    def _rules(self, names: Collection[str]) -> dict[str, Items]:
        return {name: self._group(name) for name in sorted(names) if name in self.groups}

    def _read_prefix_list(self, name: str) -> Items | None:
        try:
            entries = self.aws.pages("ec2", "GetManagedPrefixListEntries", "Entries", PrefixListId=name)
            return {f"{ENTRIES}/{canonical_cidr(entry['Cidr'])}": entry.get("Description", "") for entry in entries}
        except ClientError as error:  # Deleted, or no longer shared: the answers that need it are unknown.
            if is_transient(error):
                raise
            return None

    def public_interfaces(self, subnets: Collection[str]) -> set[tuple[Place, bool]]:
        """The places in these subnets that have a public address, each with whether it is IPv6."""
        found = set()
        for interface in self.aws.describe("DescribeNetworkInterfaces", "NetworkInterfaces", "subnet-id", subnets):
            public = {False: interface.get("Association", {}).get("PublicIp"), True: interface.get("Ipv6Addresses")}
            found |= {(place_of(interface), ipv6) for ipv6 in public if public[ipv6]}
        return found

    def nodegroups(self, name: str) -> list[Json]:
        if name not in self._nodegroups:
            listed = self.aws.pages("eks", "ListNodegroups", "nodegroups", clusterName=name)
            found = (described(self.aws, "Nodegroup", clusterName=name, nodegroupName=each) for each in listed)
            self._nodegroups[name] = list(filter(None, found))
        return self._nodegroups[name]

    def cluster(self, found: Json) -> Cluster:
        groups = {name: each for name, each in self.groups.items() if name not in self.leaving}
        return Placement(self.aws, found, self.subnets, groups).cluster(self.nodegroups(found["name"]), self.leaving)


def service_of(name: str) -> str:
    """`ecr.api` from `com.amazonaws.eu-west-1.ecr.api`. In China, some names start with `cn.`."""
    return re.sub(r"^(cn\.)?com\.amazonaws\.[^.]+\.", "", name)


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
