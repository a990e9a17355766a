"""One network ACL and one security group in memory, with every state that they have had.

A state is kept as undrift's users see it, as `section/key` and text, but is spelled here without the engine.
"""

from itertools import count, product
from typing import NamedTuple

from tests.schedules.table import refusal
from undrift_sandbox.callers import ACCOUNT

ACL, GROUP, VPC = "acl-0000000a", "sg-0000000b", "vpc-0000000c"
RESERVED = {"Key": "aws:cloudformation:stack-name", "Value": "network"}
PROTOCOLS = {"all": "-1", "tcp": "6", "udp": "17"}
NAMES = {spelling: name for name, number in PROTOCOLS.items() for spelling in (name, number)}
SERVICES = ("tcp:22", "tcp:443", "tcp:3389", "udp:53", "udp:9")  # Only `all` matches the last.
ANYWHERE, INSIDE = "0.0.0.0/0", "10.0.0.0/8"


class Packet(NamedTuple):
    direction: str
    service: str
    inside: bool


PACKETS = [Packet(*fields) for fields in product(("ingress", "egress"), SERVICES, (True, False))]


class State(NamedTuple):
    since: float
    items: dict | None  # None while the resource does not exist.
    ids: dict  # Of the group's rules.

    def rule(self, rule_id):
        found = [ref for ref, known in self.ids.items() if known == rule_id]
        require(found, "InvalidSecurityGroupRuleId.NotFound")
        return found[0]


def require(condition, code):
    if not condition:
        raise refusal(code)


def section(ref):
    return ref.partition("/")[0]


def key(ref):
    return ref.partition("/")[2]


def edited(items, values):
    return {ref: value for ref, value in (items | values).items() if value is not None}


def _matches(service, cidr, packet):
    return service in ("all", packet.service) and (packet.inside or cidr == ANYWHERE)


def first_match(items, packet):
    """The ACL's entry that decides on the packet, unless that is the final deny."""
    refs = sorted((ref for ref in items if section(ref) == packet.direction), key=lambda ref: int(key(ref)))
    return next((ref for ref in refs if _matches(*items[ref].split()[1:], packet)), None)


def allowed(resource, items):
    """The packets that get through, tried one by one."""
    if resource == ACL:
        return {packet for packet in PACKETS if items.get(first_match(items, packet), "").startswith("allow")}
    rules = [(section(ref), key(ref).split()) for ref in items]
    return {p for p in PACKETS if any(way == p.direction and _matches(*reach, p) for way, reach in rules)}


def entry_fields(ref, value=None):
    fields = {"Egress": section(ref) == "egress", "RuleNumber": int(key(ref))}
    if value is None:
        return fields
    action, service, cidr = value.split()
    protocol, _, port = service.partition(":")
    ports = {"PortRange": {"From": int(port), "To": int(port)}} if port else {}
    return fields | {"RuleAction": action, "Protocol": PROTOCOLS[protocol], "CidrBlock": cidr} | ports


def _service_fields(ref):
    protocol, _, port = key(ref).split()[0].partition(":")
    return {"IpProtocol": protocol, "FromPort": int(port), "ToPort": int(port)} if port else {"IpProtocol": "-1"}


def rule_fields(ref, description):
    return _service_fields(ref) | {"CidrIpv4": ref.split()[1]} | ({"Description": description} if description else {})


def permission(ref, description):
    peer = {"CidrIp": ref.split()[1]} | ({"Description": description} if description else {})
    return _service_fields(ref) | {"IpRanges": [peer]}


def _service(protocol, port):
    return "all" if NAMES[protocol] == "all" else f"{NAMES[protocol]}:{port}"


def _reach(rule):
    return f"{_service(rule['IpProtocol'], rule.get('FromPort'))} {rule['CidrIpv4']}"


def _listed(ref, state):
    where = {"GroupId": GROUP, "GroupOwnerId": ACCOUNT, "IsEgress": section(ref) == "egress"}
    return {"SecurityGroupRuleId": state.ids[ref]} | where | rule_fields(ref, state.items[ref])


def issued(reply):
    """The ids in the reply to an Authorize call."""
    return {
        f"{'egress' if rule['IsEgress'] else 'ingress'}/{_reach(rule)}": rule["SecurityGroupRuleId"]
        for rule in reply["SecurityGroupRules"]
    }


def target(params):
    return params.get("NetworkAclId") or params.get("GroupId") or params["Resources"][0]


class Modification(NamedTuple):
    rule: str
    old: str
    new: str
    description: str


def modifications(params, state):
    found = []
    for change in params.get("SecurityGroupRules", ()):
        old, rule = state.rule(change["SecurityGroupRuleId"]), change["SecurityGroupRule"]
        new = f"{section(old)}/{_reach(rule)}"
        found.append(Modification(change["SecurityGroupRuleId"], old, new, rule.get("Description", "")))
    return found


def edits(operation, params, state):
    """The items that a write names, and what it gives each, if the resource is in this state."""
    if operation.endswith("NetworkAclEntry"):
        ref = f"{'egress' if params['Egress'] else 'ingress'}/{params['RuleNumber']}"
        if operation.startswith("Delete"):
            return {ref: None}
        service = _service(params["Protocol"], params.get("PortRange", {}).get("From"))
        return {ref: f"{params['RuleAction']} {service} {params['CidrBlock']}"}
    if operation.endswith("Tags"):
        require(not any(tag["Key"].startswith("aws:") for tag in params["Tags"]), "InvalidParameterValue")
        return {f"tags/{tag['Key']}": tag.get("Value") for tag in params["Tags"]}
    if operation == "ModifySecurityGroupRules":
        changes = modifications(params, state)
        return {change.old: None for change in changes} | {change.new: change.description for change in changes}
    direction = "egress" if operation.endswith("Egress") else "ingress"
    rules = {
        f"{direction}/{_service(each['IpProtocol'], each.get('FromPort'))} {peer['CidrIp']}": peer.get(
            "Description", ""
        )
        for each in params.get("IpPermissions", ())
        for peer in each["IpRanges"]
    }
    if operation.startswith("Revoke"):
        return dict.fromkeys([*rules, *map(state.rule, params.get("SecurityGroupRuleIds", ()))])
    return rules


class Ec2:
    def __init__(self, clock, resources, quota):
        self.clock, self.quota, self.serial = clock, quota, count()
        self.states = {
            resource: [State(0, None, {}), State(clock.now(), items, self._with_ids(resource, items, {}))]
            for resource, items in resources.items()
        }

    def _with_ids(self, resource, items, ids):
        rules = [ref for ref in items if resource == GROUP and section(ref) != "tags"]
        return {ref: ids.get(ref) or f"sgr-{next(self.serial):08x}" for ref in rules}

    def state(self, resource, age=0):
        return next(state for state in reversed(self.states[resource]) if state.since <= self.clock.now() - age)

    def write(self, operation, params):
        """Returns the reply, and the items that the call named. Refuses what EC2 refuses."""
        resource = target(params)
        old = self.state(resource)
        require(old.items is not None, "InvalidNetworkAclID.NotFound" if resource == ACL else "InvalidGroup.NotFound")
        if operation in ("DeleteNetworkAcl", "DeleteSecurityGroup"):
            self.states[resource].append(State(self.clock.now(), None, {}))
            return {}, {}
        named, ids = edits(operation, params, old), old.ids
        there = [ref in old.items for ref in named]
        if operation == "CreateNetworkAclEntry":
            require(not any(there), "NetworkAclEntryAlreadyExists")
        elif operation.startswith("Authorize"):
            require(not any(there), "InvalidPermission.Duplicate")
        elif operation.startswith("Modify"):
            changes = modifications(params, old)
            rules = [*(old.ids.keys() - {change.old for change in changes}), *(change.new for change in changes)]
            require(len(set(rules)) == len(old.ids), "InvalidPermission.Duplicate")
            ids = ids | {change.new: change.rule for change in changes}
        elif not operation.endswith("Tags"):
            require(all(there), "InvalidNetworkAclEntry.NotFound" if resource == ACL else "InvalidPermission.NotFound")
        items = edited(old.items, named)
        fits = sum(section(ref) == "ingress" for ref in items) <= self.quota
        require(fits, "NetworkAclEntryLimitExceeded" if resource == ACL else "RulesPerSecurityGroupLimitExceeded")
        new = State(self.clock.now(), items, self._with_ids(resource, items, ids))
        self.states[resource].append(new)
        if operation.startswith("Authorize"):
            return {"Return": True, "SecurityGroupRules": [_listed(ref, new) for ref in named]}, named
        if operation.startswith("Revoke"):
            return {"Return": True, "RevokedSecurityGroupRules": [_listed(ref, old) for ref in named]}, named
        return {}, named


def _tags(state):
    return [RESERVED, *({"Key": key(ref), "Value": v} for ref, v in state.items.items() if section(ref) == "tags")]


def _acls(state):
    finals = {"ingress/32767": f"deny all {ANYWHERE}", "egress/32767": f"deny all {ANYWHERE}"}
    entries = [entry_fields(ref, value) for ref, value in (state.items | finals).items() if section(ref) != "tags"]
    return [{"NetworkAclId": ACL, "VpcId": VPC, "IsDefault": False, "Entries": entries, "Tags": _tags(state)}]


def _groups(state):
    rules = {
        field: [permission(ref, value) for ref, value in state.items.items() if section(ref) == direction]
        for direction, field in (("ingress", "IpPermissions"), ("egress", "IpPermissionsEgress"))
    }
    return [{"GroupId": GROUP, "GroupName": "nodes", "VpcId": VPC, "OwnerId": ACCOUNT, "Tags": _tags(state)} | rules]


def _rules(state):
    return [_listed(ref, state) for ref in state.ids]


# Each read: its resource, the sections that a repair takes from it, and the list in its reply.
READS = {
    "DescribeNetworkAcls": (ACL, ("ingress", "egress", "tags"), _acls),
    "DescribeSecurityGroups": (GROUP, ("tags",), _groups),
    "DescribeSecurityGroupRules": (GROUP, ("ingress", "egress"), _rules),
}
