"""The account at one moment, as a flat map from items to values, read straight from moto's objects.

Items are named as alerts name them, so that the two can be matched. The section `fact` holds what no baseline
has but the oracles need, such as where nodes run. A state is never changed once it has been read.
"""

from typing import NamedTuple

PROTOCOLS = {"-1": "all", "1": "icmp", "6": "tcp", "17": "udp"}
EVERY_PORT = (0, 65535)
ANYWHERE = "0.0.0.0/0"
DISCOVERY = "karpenter.sh/discovery"


class Item(NamedTuple):
    resource: str
    name: str

    @property
    def section(self):
        return self.name.partition("/")[0]

    @property
    def key(self):
        return self.name.partition("/")[2]

    def __str__(self):
        return f"{self.name} of {short(self.resource)}"


class Rule(NamedTuple):
    protocol: str
    low: int
    high: int
    peer: str  # A CIDR, or a group's id.
    description: str = ""

    @property
    def key(self):
        return f"{_service(self)} {self.peer}"

    def __str__(self):
        return f"{self.key} {self.description}".strip()


class Entry(NamedTuple):
    action: str
    protocol: str
    low: int
    high: int
    cidr: str

    def __str__(self):
        return f"{self.action} {_service(self)} {self.cidr}"


class Route(NamedTuple):
    target: str
    blackhole: bool = False

    def __str__(self):
        return f"{self.target} (blackhole)" if self.blackhole else self.target


class Nat(NamedTuple):
    subnet: str
    public_address: str


class Placement(NamedTuple):
    """Where a control plane or a nodegroup puts its interfaces."""

    subnets: tuple
    groups: tuple


class Instance(NamedTuple):
    subnet: str
    groups: tuple
    public_address: str | None = None
    node: bool = False
    karpenter: bool = False
    auto_mode: bool = False
    pods: tuple = ()  # The subnet and groups of each interface that the CNI has added,
    branches: tuple = ()  # and of each that carries one pod with its own groups.


class Endpoint(NamedTuple):
    """An interface endpoint has subnets and groups, and a gateway endpoint tables and the service's CIDRs."""

    service: str
    subnets: tuple = ()
    groups: tuple = ()
    private_dns: bool = False
    tables: tuple = ()
    cidrs: tuple = ()


class Profile(NamedTuple):
    """Of Fargate."""

    subnets: tuple
    namespaces: tuple


def _service(rule):
    if rule.protocol not in ("tcp", "udp"):
        return rule.protocol
    return f"{rule.protocol}:{rule.low}" if rule.low == rule.high else f"{rule.protocol}:{rule.low}-{rule.high}"


def short(resource):
    """An EC2 id, or the type and name in an ARN."""
    return "/".join(resource.rpartition(":")[2].split("/")[:3])


def shown(value):
    return "absent" if value is None else "present" if value == "" else value


def section(state, resource, name):
    """One section of one resource, by key."""
    prefix = f"{name}/"
    return {i.key: value for i, value in state.items() if i.resource == resource and i.name.startswith(prefix)}


def named(state, name):
    """The value of this item on every resource that has it."""
    return {item.resource: value for item, value in state.items() if item.name == name}


def holder(state, prefix, subnet):
    """The ACL or route table that the subnet is explicitly associated with, or None."""
    return next((resource for resource in named(state, f"subnets/{subnet}") if resource.startswith(prefix)), None)


def changes(before, after):
    """The old and the new value of each item that differs. None is absent."""
    differing = {item for item, _ in before.items() ^ after.items()}
    return {item: (before.get(item), after.get(item)) for item in sorted(differing)}


def edited(state, values):
    return {item: value for item, value in (state | values).items() if value is not None}


def put(state, item, value):
    """The state after one item is written, with what AWS does besides. None if AWS would refuse the write."""
    values = {item: value}
    if item.section == "subnets" and value is not None:
        old = holder(state, item.resource[:4], item.key)
        values = ({Item(old, item.name): None} if old else {}) | values
    if item.name in ("settings/min_size", "settings/max_size"):
        bounds = section(state, item.resource, "settings") | {item.key: value}
        if bounds["min_size"] > bounds["max_size"]:
            return None
        for size in (Item(item.resource, "fact/nodes"), Item(item.resource, "fact/reported_nodes")):
            values[size] = min(max(state[size], bounds["min_size"]), bounds["max_size"])
    after = edited(state, values)
    needed = item.key if item.section == "subnets" else value.peer if isinstance(value, Rule) else ""
    if value is not None and needed.startswith(("subnet-", "sg-")) and Item(needed, "fact/exists") not in state:
        return None
    if item.section == "routes" and value and value.target.startswith("nat-"):
        return after if Item(value.target, "fact/nat") in state else None
    if item.name == "settings/public_access_cidrs":
        return after if state[Item(item.resource, "settings/endpoint_public_access")] else None
    if item.name.startswith("settings/endpoint_"):
        settings = section(after, item.resource, "settings")
        return after if settings["endpoint_public_access"] or settings["endpoint_private_access"] else None
    return after


def read(moto, vpc, cluster):
    readers = (_groups, _acls, _tables, _subnets, _balancers, _endpoints)
    found = [each for reader in readers for each in reader(moto, vpc)]
    found += _cluster(moto, moto.eks.clusters[cluster])
    found += _instances(moto, vpc, cluster)
    own = moto.ec2.vpcs[vpc]
    found += [(vpc, "fact/dns_support", own.enable_dns_support), (vpc, "fact/dns_hostnames", own.enable_dns_hostnames)]
    found += _tags(vpc, moto.ec2.tags.get(vpc, {}))
    return {Item(resource, name): value for resource, name, value in found}


def _tags(resource, tags):
    return [(resource, f"tags/{key}", value) for key, value in tags.items()]


def _ports(protocol, low, high):
    return (int(low), int(high)) if protocol in ("tcp", "udp") else EVERY_PORT


def _groups(moto, vpc):
    for group in moto.ec2.groups[vpc].values():
        yield group.id, "fact/exists", ""
        yield from _tags(group.id, moto.ec2.tags.get(group.id, {}))
        for direction, rules in (("ingress", group.ingress_rules), ("egress", group.egress_rules)):
            for found in rules:
                protocol = PROTOCOLS.get(found.ip_protocol, found.ip_protocol)
                peer = found.source_group.get("GroupId") or found.ip_range.get("CidrIp") or found.ip_range["CidrIpv6"]
                ports = _ports(protocol, found.from_port, found.to_port)
                rule = Rule(protocol, *ports, peer, found.ip_range.get("Description") or "")
                yield group.id, f"{direction}/{rule.key}", rule


def _acls(moto, vpc):
    for acl in (acl for acl in moto.ec2.network_acls.values() if acl.vpc_id == vpc):
        yield acl.id, "fact/exists", ""
        yield from _tags(acl.id, moto.ec2.tags.get(acl.id, {}))
        yield from ((acl.id, f"subnets/{each.subnet_id}", "") for each in acl._associations.values())
        for found in (entry for entry in acl.entries if entry.rule_number < 32767):
            protocol = PROTOCOLS[found.protocol]
            ports = _ports(protocol, found.port_range_from, found.port_range_to)
            name = f"{'egress' if found.egress else 'ingress'}/{found.rule_number}"
            yield acl.id, name, Entry(found.rule_action, protocol, *ports, found.cidr_block or found.ipv6_cidr_block)


def _tables(moto, vpc):
    for table in (table for table in moto.ec2.route_tables.values() if table.vpc_id == vpc):
        yield table.id, "fact/exists", ""
        yield from _tags(table.id, moto.ec2.tags.get(table.id, {}))
        yield from ((table.id, f"subnets/{subnet}", "") for subnet in table._associations.values())
        if table.main_association_id:
            yield table.id, "fact/main", ""
        for found in table._routes.values():
            # A gateway endpoint's route has a prefix list instead, and is among that endpoint's facts.
            if destination := found.destination_cidr_block or found.destination_ipv6_cidr_block:
                route = Route("local") if found.local else Route(found.target, found.state == "blackhole")
                yield table.id, f"routes/{destination}", route


def _subnets(moto, vpc):
    for subnet in (subnet for zone in moto.ec2.subnets.values() for subnet in zone.values() if subnet.vpc_id == vpc):
        yield subnet.id, "fact/exists", ""
        yield subnet.id, "fact/cidr", subnet.cidr_block
        for block in subnet.ipv6_cidr_block_associations.values():
            yield subnet.id, "fact/cidr6", block["ipv6CidrBlock"]
        if subnet.map_public_ip_on_launch:
            yield subnet.id, "fact/public", ""
        yield from _tags(subnet.id, moto.ec2.tags.get(subnet.id, {}))
    for nat in moto.ec2.nat_gateways.values():
        if nat.vpc_id == vpc and nat.state == "available":
            yield nat.id, "fact/nat", Nat(nat.subnet_id, nat.address_set[0]["publicIp"])


def _instances(moto, vpc, cluster):
    for found in moto.ec2.all_instances():
        if found.state == "running" and found.vpc_id == vpc:
            tags, groups = moto.ec2.tags.get(found.id, {}), tuple(sorted(g.id for g in found.security_groups))
            auto_mode = tags.get("eks:eks-cluster-name") == cluster and hasattr(found, "operator")
            roles = (
                auto_mode or f"kubernetes.io/cluster/{cluster}" in tags,
                "karpenter.sh/nodepool" in tags,
                auto_mode,
            )
            more = _pod_interfaces(moto, [each for index, each in found.nics.items() if index])
            yield found.id, "fact/instance", Instance(found.subnet_id, groups, found.public_ip, *roles, *more)


def _pod_interfaces(moto, attached):
    trunks = {each.id for each in attached if each.interface_type == "trunk"}
    branches = (each for each in moto.ec2.enis.values() if trunks & set(moto.ec2.tags.get(each.id, {}).values()))
    return [
        tuple((each.subnet.id, tuple(sorted(group.id for group in each.group_set))) for each in interfaces)
        for interfaces in ((each for each in attached if each.id not in trunks), branches if trunks else ())
    ]


def _endpoints(moto, vpc):
    for found in moto.ec2.vpc_end_points.values():
        if found.vpc_id == vpc and found.state == "available":
            listed = moto.ec2.managed_prefix_lists.get(found.destination_prefix_list_id)
            places = (
                tuple(found.subnet_ids or ()),
                tuple(found.security_group_ids),
                bool(found.private_dns_enabled) and not listed,
            )
            routes = (tuple(found.route_table_ids or ()), tuple(e["Cidr"] for e in listed.entries[1]) if listed else ())
            yield found.id, "fact/endpoint", Endpoint(found.service_name.split(".", 3)[3], *places, *routes)


def _cluster(moto, cluster):
    arn, network = cluster.arn, cluster.resources_vpc_config
    groups = tuple(sorted((network["clusterSecurityGroupId"], *network["securityGroupIds"])))
    yield arn, "fact/control_plane", Placement(tuple(network["subnetIds"]), groups)
    yield arn, "fact/ipv6", cluster.kubernetes_network_config["ipFamily"] == "ipv6"
    if getattr(cluster, "compute_config", {}).get("enabled"):
        yield arn, "fact/auto_mode", Placement(tuple(network["subnetIds"]), (network["clusterSecurityGroupId"],))
    for profile in cluster.fargate_profiles.values():
        namespaces = tuple(selector["namespace"] for selector in profile.selectors)
        yield profile.fargate_profile_arn, "fact/fargate", Profile(tuple(profile.subnets), namespaces)
    yield arn, "fact/own_group", network["clusterSecurityGroupId"]
    yield arn, "settings/endpoint_public_access", network["endpointPublicAccess"]
    yield arn, "settings/endpoint_private_access", network["endpointPrivateAccess"]
    yield arn, "settings/public_access_cidrs", tuple(sorted(network["publicAccessCidrs"]))
    yield arn, "settings/deletion_protection", cluster.deletion_protection
    for setup in cluster.logging["clusterLogging"]:
        if setup["enabled"]:
            yield from ((arn, f"logging/{log}", "") for log in setup["types"])
    yield from _tags(arn, cluster.tags)
    for nodegroup in cluster.nodegroups.values():
        yield from _nodegroup(moto, nodegroup, network["clusterSecurityGroupId"])


def _nodegroup(moto, nodegroup, cluster_group):
    arn, groups = nodegroup.arn, [cluster_group]
    if template := nodegroup.launch_template:  # EKS adds the cluster's group only if the template names none.
        groups = moto.ec2.launch_templates[template["id"]].get_version(template["version"]).data["SecurityGroupIds"]
    scaling = moto.autoscaling.autoscaling_groups[nodegroup.resources["autoScalingGroups"][0]["name"]]
    if nodegroup.status != "DELETING":
        yield arn, "fact/exists", ""
    yield scaling.arn, "fact/exists", ""
    yield arn, "fact/launches", Placement(tuple(nodegroup.subnets), tuple(sorted(groups)))
    yield arn, "fact/nodes", scaling.desired_capacity
    yield arn, "fact/reported_nodes", nodegroup.scaling_config["desiredSize"]
    yield arn, "settings/min_size", nodegroup.scaling_config["minSize"]
    yield arn, "settings/max_size", nodegroup.scaling_config["maxSize"]
    yield from ((arn, f"labels/{key}", value) for key, value in nodegroup.labels.items())
    yield from ((arn, f"taints/{t['key']}:{t['effect']}", t.get("value", "")) for t in nodegroup.taints)
    yield from _tags(arn, nodegroup.tags)
    yield from _tags(scaling.arn, {tag["Key"]: tag["Value"] for tag in scaling.tags})


def _balancers(moto, vpc):
    for arn, balancer in moto.elbv2.load_balancers.items():
        if balancer.vpc_id == vpc:
            yield from ((arn, f"security_groups/{group}", "") for group in balancer.security_groups)
            yield from ((arn, f"attributes/{key}", value) for key, value in balancer.attrs.items())
            yield from _tags(arn, moto.elbv2.tagging_service.get_tag_dict_for_resource(arn))
            if web_acl := moto.wafv2.get_web_acl_for_resource(arn):
                yield arn, "web_acl/attached", web_acl.arn


def is_same(item, other):
    """A subnet's move is one edit, to the two ACLs or the two tables alike."""
    if item.section != "subnets":
        return item == other
    return (item.resource[:4], item.name) == (other.resource[:4], other.name)
