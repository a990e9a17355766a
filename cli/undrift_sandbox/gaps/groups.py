"""Security group rules. They stay in moto's groups, but are read and written here, whole calls at a time."""

import re
from collections import Counter
from typing import Any, NamedTuple

from moto.ec2.models.security_groups import SecurityGroupRule

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call
from undrift_sandbox.callers import ACCOUNT, REGION
from undrift_sandbox.gaps.ec2 import INVALID, PROTOCOL_NUMBERS, canonical_cidr, check_ports, protocol_number
from undrift_sandbox.gaps.table import answers, checks, follows, require

DESCRIPTION = re.compile(r"[a-zA-Z0-9. _\-:/()#,@\[\]+=&;{}!$*]{0,255}")
PROTOCOL_NAMES = {number: name for name, number in PROTOCOL_NUMBERS.items() if name != "all"}
# Each type of peer: its field and its list in a permission, and its field in a single rule.
PEERS = {
    "CidrIp": ("IpRanges", "CidrIpv4"),
    "CidrIpv6": ("Ipv6Ranges", "CidrIpv6"),
    "GroupId": ("UserIdGroupPairs", "ReferencedGroupId"),
    "PrefixListId": ("PrefixListIds", "PrefixListId"),
}


class Match(NamedTuple):
    """A rule's identity. The description is no part of it."""

    protocol: str
    low: int
    high: int
    type: str
    peer: str


@answers("ec2", "AuthorizeSecurityGroupIngress", "AuthorizeSecurityGroupEgress")
def authorize(account: Account, call: Call) -> Json:
    group, rules = _target(account, call)
    egress = call.operation.endswith("Egress")
    added = [_rule(group, match, details, egress) for match, details in _permissions(call.params)]
    require(added, "MissingParameter", "The request must contain the parameter ipPermissions")
    _check_whole(account, rules + added)
    rules.extend(added)
    for specification in call.params.get("TagSpecifications", ()):
        tags = {tag["Key"]: tag["Value"] for tag in specification["Tags"]}
        account.moto.ec2.create_tags([rule.id for rule in added], tags)
    return {"Return": True, "SecurityGroupRules": [_described(rule) for rule in added]}


@answers("ec2", "RevokeSecurityGroupIngress", "RevokeSecurityGroupEgress")
def revoke(account: Account, call: Call) -> Json:
    _, rules = _target(account, call)
    gone = [_by_id(rules, id) for id in call.params.get("SecurityGroupRuleIds", ())]
    gone += [_by_match(rules, match) for match, _ in _permissions(call.params)]
    require(gone, "MissingParameter", "Either 'ipPermissions' or 'securityGroupRuleIds' should be provided.")
    ids = {rule.id for rule in gone}
    rules[:] = [rule for rule in rules if rule.id not in ids]
    return {"Return": True, "RevokedSecurityGroupRules": [_described(rule) for rule in gone]}


@answers("ec2", "UpdateSecurityGroupRuleDescriptionsIngress", "UpdateSecurityGroupRuleDescriptionsEgress")
def redescribe(account: Account, call: Call) -> Json:
    _, rules = _target(account, call)
    by_id = call.params.get("SecurityGroupRuleDescriptions", ())
    changes = [(_by_id(rules, each["SecurityGroupRuleId"]), _description(each)) for each in by_id]
    changes += [(_by_match(rules, match), _description(each)) for match, each in _permissions(call.params)]
    for rule, description in changes:
        rule.ip_range["Description"] = description
    return {"Return": True}


@answers("ec2", "ModifySecurityGroupRules")
def modify(account: Account, call: Call) -> Json:
    group, _ = _target(account, call)
    changes, changed = call.params.get("SecurityGroupRules"), {}
    require(changes, "MissingParameter", "The request must contain the parameter securityGroupRules")
    for change in changes or ():
        old = _by_id(group.ingress_rules + group.egress_rules, change["SecurityGroupRuleId"])
        require(old.id not in changed, INVALID, f"The rule '{old.id}' must not appear multiple times.")
        changed[old.id] = _modified(group, old, change.get("SecurityGroupRule", {}))
    both = [[changed.get(r.id, r) for r in rules] for rules in (group.ingress_rules, group.egress_rules)]
    for rules in both:
        _check_whole(account, rules)
    group.ingress_rules, group.egress_rules = both
    return {"Return": True}


def _modified(group: Any, old: Any, wanted: Json) -> Any:
    """The request is the whole rule, so a description that it leaves out is lost. Tags hang on the id, and stay."""
    peers = [(type, wanted[field]) for type, (_, field) in PEERS.items() if field in wanted]
    require(len(peers) == 1, "InvalidParameterCombination", "A rule has exactly one peer.")
    require(peers[0][0] == _match_of(old).type, INVALID, f"Invalid rule type for rule '{old.id}'.")
    match = _match(wanted, *peers[0])
    ports = {wanted.get("FromPort", -1), wanted.get("ToPort", -1)}
    require(match.protocol != "-1" or ports == {-1}, INVALID, "You may not specify all protocols and specific ports.")
    owner = old.source_group if match.peer == _match_of(old).peer else {}  # The request cannot name an account.
    rule = _rule(group, match, owner | wanted, old.is_egress)
    rule.id = old.id
    return rule


@answers("ec2", "DescribeSecurityGroupRules")
def describe_rules(account: Account, call: Call) -> Json:
    ids = call.params.get("SecurityGroupRuleIds", [])
    rules = account.moto.ec2.describe_security_group_rules(ids, _filters(call))
    return {"SecurityGroupRules": [_described(rule) for rule in rules]}


@answers("ec2", "DescribeSecurityGroups")
def describe_groups(account: Account, call: Call) -> Json:
    ids, names = call.params.get("GroupIds"), call.params.get("GroupNames")
    return {
        "SecurityGroups": [
            {
                "GroupId": group.id,
                "GroupName": group.name,
                "Description": group.description,
                "VpcId": group.vpc_id,
                "OwnerId": ACCOUNT,
                "SecurityGroupArn": group.arn,
                "Tags": group.get_tags() or None,
                "IpPermissions": _nested(group.ingress_rules),
                "IpPermissionsEgress": _nested(group.egress_rules),
            }
            for group in account.moto.ec2.describe_security_groups(ids, names, _filters(call))
        ]
    }


@checks("ec2", "DeleteSecurityGroup")
def keep_referenced(account: Account, call: Call) -> None:
    group, _ = _target(account, call)
    id = group.id
    require(group.name != "default", "CannotDelete", f'the specified group: "{id}" cannot be deleted by a user')
    for rule in account.moto.ec2.describe_security_group_rules([], {}):
        used = rule.group_id != id and _match_of(rule).peer == id
        require(not used, "DependencyViolation", f"resource {id} has a dependent object")


@follows("ec2", "CreateVpc")
def open_default_group(account: Account, call: Call) -> None:
    admit_itself(account.moto.ec2.get_security_group_from_name("default", call.reply["Vpc"]["VpcId"]))


@follows("ec2", "AssociateVpcCidrBlock")
def open_ipv6_egress(account: Account, call: Call) -> None:
    """A group whose egress is still the default gains the same for IPv6."""
    if "Ipv6CidrBlockAssociation" in call.reply:
        for group in account.moto.ec2.groups[call.params["VpcId"]].values():
            if [_match_of(rule) for rule in group.egress_rules] == [Match("-1", -1, -1, "CidrIp", "0.0.0.0/0")]:
                group.egress_rules.append(_rule(group, Match("-1", -1, -1, "CidrIpv6", "::/0"), {}, egress=True))


def admit_itself(group: Any) -> None:
    group.ingress_rules.append(_rule(group, Match("-1", -1, -1, "GroupId", group.id), {}, egress=False))


def _filters(call: Call) -> Json:
    return {each["Name"]: each.get("Values", []) for each in call.params.get("Filters", ())}


def _target(account: Account, call: Call) -> tuple[Any, list[Any]]:
    name = call.params.get("GroupId") or call.params.get("GroupName")
    group = account.moto.ec2.get_security_group_by_name_or_id(name)
    require(group, "InvalidGroup.NotFound", f"The security group '{name}' does not exist")
    return group, group.egress_rules if call.operation.endswith("Egress") else group.ingress_rules


def _permissions(params: Json) -> list[tuple[Match, Json]]:
    """One match for each peer, with the object that holds its description."""
    flat = [params | {"IpRanges": [params]}] if "CidrIp" in params else []
    return [
        (_match(permission, type, peer.get(type, "")), peer)
        for permission in params.get("IpPermissions", flat)
        for type, (listed, _) in PEERS.items()
        for peer in permission.get(listed, ())
    ]


def _match(permission: Json, type: str, peer: str) -> Match:
    number = protocol_number(permission.get("IpProtocol", ""))
    protocol = PROTOCOL_NAMES.get(number, number)
    low, high = -1, -1
    if protocol in ("tcp", "udp"):
        check_ports(permission.get("FromPort"), permission.get("ToPort"))
        low, high = permission["FromPort"], permission["ToPort"]
    elif protocol in ("icmp", "icmpv6"):
        low, high = permission.get("FromPort", -1), permission.get("ToPort", -1)
        require(low != -1 or high == -1, INVALID, "All ICMP types means all ICMP codes.")
    if type.startswith("Cidr"):
        peer = canonical_cidr(peer, ipv6=type == "CidrIpv6")
    return Match(protocol, low, high, type, peer)


def _description(details: Json) -> str | None:
    text: str = details.get("Description", "")
    require(DESCRIPTION.fullmatch(text), INVALID, "Invalid rule description.")
    return text or None


def _rule(group: Any, match: Match, details: Json, egress: bool) -> Any:
    ec2, peer = group.ec2_backend, {match.type: match.peer}
    rule: Any = SecurityGroupRule(ec2, match.protocol, group.id, str(match.low), str(match.high), None)
    rule.is_egress = egress
    # moto reads any rule's description from `ip_range`.
    rule.ip_range = {"Description": _description(details)}
    if match.type == "GroupId":
        owner = details.get("UserId", ACCOUNT)
        known = owner != ACCOUNT or ec2.get_security_group_from_id(match.peer)
        require(known, "InvalidGroup.NotFound", f"The security group '{match.peer}' does not exist")
        rule.source_group = peer | {"UserId": owner}
    elif match.type == "PrefixListId":
        known = _prefix_list(ec2, match.peer)
        require(known, "InvalidPrefixListID.NotFound", f"The prefix list ID '{match.peer}' does not exist")
        rule.prefix_list_id = match.peer
    else:
        rule.ip_range |= peer
    return rule


def _prefix_list(ec2: Any, id: str) -> Any:
    found = ec2.managed_prefix_lists.get(id)
    return found if found and not found.state.startswith("delete") else None


def _match_of(rule: Any) -> Match:
    fields = rule.ip_range | rule.source_group | {"PrefixListId": rule.prefix_list_id}
    type = next(type for type in PEERS if fields.get(type))
    low, high = (-1 if port is None else port for port in (rule.from_port, rule.to_port))
    return Match(rule.ip_protocol, low, high, type, fields[type])


def _by_id(rules: list[Any], id: str) -> Any:
    found = [rule for rule in rules if rule.id == id]
    require(found, "InvalidSecurityGroupRuleId.NotFound", f"The security group rule ID '{id}' does not exist")
    return found[0]


def _by_match(rules: list[Any], match: Match) -> Any:
    found = [rule for rule in rules if _match_of(rule) == match]
    require(found, "InvalidPermission.NotFound", "The specified rule does not exist in this security group.")
    return found[0]


def _check_whole(account: Account, rules: list[Any]) -> None:
    """One direction's rules, as they would be after the call."""
    matches = [_match_of(rule) for rule in rules]
    require(len(set(matches)) == len(matches), "InvalidPermission.Duplicate", "The rule already exists")
    # The quota is for each IP family. A group counts in both, and a prefix list at its maximum size.
    used: Counter[str] = Counter()
    for match in matches:
        if listed := _prefix_list(account.moto.ec2, match.peer):
            used["CidrIpv6" if listed.address_family == "IPv6" else "CidrIp"] += int(listed.max_entries or 1)
        else:
            used.update(["CidrIp", "CidrIpv6"] if match.type == "GroupId" else [match.type])
    fits = max(used.values(), default=0) <= account.group_quota
    require(fits, "RulesPerSecurityGroupLimitExceeded", "The maximum number of rules has been reached.")


def _described(rule: Any) -> Json:
    match = _match_of(rule)
    return {
        "SecurityGroupRuleId": rule.id,
        "SecurityGroupRuleArn": f"arn:aws:ec2:{REGION}:{ACCOUNT}:security-group-rule/{rule.id}",
        "GroupId": rule.group_id,
        "GroupOwnerId": ACCOUNT,
        "IsEgress": rule.is_egress,
        "IpProtocol": match.protocol,
        "FromPort": match.low,
        "ToPort": match.high,
        PEERS[match.type][1]: match.peer,
        "ReferencedGroupInfo": rule.source_group or None,
        "Description": rule.description,
        "Tags": [{"Key": key, "Value": value} for key, value in rule.ec2_backend.tags.get(rule.id, {}).items()],
    }


def _nested(rules: list[Any]) -> list[Json]:
    permissions: dict[object, Json] = {}
    for rule in rules:
        match = _match_of(rule)
        ports = {"FromPort": match.low, "ToPort": match.high} if match.protocol in PROTOCOL_NUMBERS else {}
        empty: Json = {listed: [] for listed, _ in PEERS.values()}
        permission = permissions.setdefault(match[:3], {"IpProtocol": match.protocol, **ports, **empty})
        peer = {match.type: match.peer, "Description": rule.description} | rule.source_group
        permission[PEERS[match.type][0]].append(peer)
    return list(permissions.values())
