"""Network ACLs."""

from typing import Any

from moto.ec2.models.network_acls import NetworkAclEntry

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call
from undrift_sandbox.gaps.ec2 import INVALID, canonical_cidr, check_ports, protocol_number
from undrift_sandbox.gaps.table import answers, checks, follows, require


@answers("ec2", "CreateNetworkAclEntry", "ReplaceNetworkAclEntry", "DeleteNetworkAclEntry")
def write_entry(account: Account, call: Call) -> Json:
    acl = account.moto.ec2.get_network_acl(call.params["NetworkAclId"])
    number, egress = call.params["RuleNumber"], call.params["Egress"]
    require(1 <= number <= 32766, INVALID, f"Invalid value '{number}' for ruleNumber.")
    entries = [entry for entry in acl.entries if (entry.rule_number, entry.egress) != (number, egress)]
    exists = len(entries) < len(acl.entries)
    named = f"The network acl entry identified by {number}"
    if call.operation == "CreateNetworkAclEntry":
        require(not exists, "NetworkAclEntryAlreadyExists", f"{named} already exists.")
    else:
        require(exists, "InvalidNetworkAclEntry.NotFound", f"{named} does not exist.")
    if call.operation != "DeleteNetworkAclEntry":
        new = _entry(acl, call.params)
        # The quota is for each direction and IP family, and leaves out the final deny.
        alike = [e for e in entries if e.egress == egress and bool(e.cidr_block) == bool(new.cidr_block)]
        room = exists or sum(entry.rule_number <= 32766 for entry in alike) < account.acl_quota
        require(room, "NetworkAclEntryLimitExceeded", "The maximum number of entries has been reached.")
        entries.append(new)
    _store(acl, entries)
    return {}


@checks("ec2", "ReplaceNetworkAclAssociation")
def check_association(account: Account, call: Call) -> None:
    ec2, association = account.moto.ec2, call.params["AssociationId"]
    new = ec2.get_network_acl(call.params["NetworkAclId"])
    old = [acl for acl in ec2.network_acls.values() if association in acl._associations]
    require(old, "InvalidAssociationID.NotFound", f"The association ID '{association}' does not exist")
    require(old[0].vpc_id == new.vpc_id, INVALID, "The network ACL and the subnet belong to different networks")


@checks("ec2", "DescribeNetworkAcls")
def check_ids(account: Account, call: Call) -> None:
    for acl in account.moto.ec2.network_acls.values():
        acl.network_acl_id = acl.id  # moto looks up the `network-acl-id` filter as an attribute.
    for id in call.params.get("NetworkAclIds", ()):
        account.moto.ec2.get_network_acl(id)


@answers("ec2", "CreateNetworkAcl")
def create(account: Account, call: Call) -> Json:
    """The reply lists the final denies."""
    acl = account.moto.ec2.create_network_acl(call.params["VpcId"])
    for specification in call.params.get("TagSpecifications", ()):
        acl.add_tags({tag["Key"]: tag.get("Value", "") for tag in specification["Tags"]})
    add_fixed_entries(account, call)
    return {"NetworkAcl": acl}


@follows("ec2", "CreateVpc", "AssociateVpcCidrBlock")
def add_fixed_entries(account: Account, call: Call) -> None:
    """Every ACL ends in a deny for each IP family. With IPv6, the default one also gains an allow."""
    ec2 = account.moto.ec2
    vpc = ec2.get_vpc(call.params.get("VpcId") or call.reply["Vpc"]["VpcId"])
    for acl in [acl for acl in ec2.network_acls.values() if acl.vpc_id == vpc.id]:
        numbers = {entry.rule_number for entry in acl.entries}
        wanted = [(32767, "deny", "CidrBlock", "0.0.0.0/0")]
        if vpc.get_cidr_block_association_set(ipv6=True) and 32768 not in numbers:
            wanted += [(32768, "deny", "Ipv6CidrBlock", "::/0")]
            wanted += [(101, "allow", "Ipv6CidrBlock", "::/0")] if acl.default else []
        added = [
            _entry(acl, {"RuleNumber": number, "RuleAction": action, key: cidr, "Egress": egress})
            for number, action, key, cidr in wanted
            for egress in (True, False)
            if number not in numbers
        ]
        _store(acl, acl.entries + added)


def _store(acl: Any, entries: list[Any]) -> None:
    acl.network_acl_entries = sorted(entries, key=lambda entry: (not entry.egress, entry.rule_number))


def _entry(acl: Any, params: Json) -> Any:
    ipv4, ipv6 = params.get("CidrBlock"), params.get("Ipv6CidrBlock")
    require(bool(ipv4) != bool(ipv6), "InvalidParameterCombination", "Give one of cidrBlock and ipv6CidrBlock.")
    action = params["RuleAction"].lower()
    require(action in ("allow", "deny"), INVALID, f"Invalid value '{action}' for ruleAction.")
    protocol = protocol_number(params.get("Protocol", "-1"))
    ports, icmp = {}, {}
    if protocol in ("6", "17"):
        ports = params.get("PortRange", {})
        check_ports(ports.get("From"), ports.get("To"))
    elif protocol == "1" or (protocol == "58" and ipv6):
        icmp = params.get("IcmpTypeCode", {})
        require(icmp.keys() == {"Type", "Code"}, "MissingParameter", "ICMP needs a type and a code.")
    return NetworkAclEntry(
        acl.ec2_backend,
        acl.id,
        params["RuleNumber"],
        protocol,
        action,
        params["Egress"],
        cidr_block=ipv4 and canonical_cidr(ipv4, ipv6=False),  # type: ignore[arg-type]
        ipv6_cidr_block=ipv6 and canonical_cidr(ipv6, ipv6=True),
        icmp_code=icmp.get("Code"),
        icmp_type=icmp.get("Type"),
        port_range_from=ports.get("From"),
        port_range_to=ports.get("To"),
    )
