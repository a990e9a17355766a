"""What the sandbox's layouts need of instances, their interfaces and dual-stack subnets."""

from typing import Any

from moto.ec2.models.elastic_network_interfaces import NetworkInterface
from moto.ec2.models.subnets import Subnet

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call
from undrift_sandbox.gaps.table import answers


@answers("ec2", "DescribeInstances")
def hide_managed_instances(account: Account, call: Call) -> Json | None:
    """EC2 lists the instances that a service manages, as Auto Mode's are, only to a caller that asks for them."""
    ec2 = account.moto.ec2
    if call.params.get("IncludeManagedResources") or not any(map(_is_managed, ec2.all_instances())):
        return None
    filters = {each["Name"]: each["Values"] for each in call.params.get("Filters", ())}
    ids = call.params.get("InstanceIds")
    found = ec2.get_reservations_by_instance_ids(ids, filters) if ids else ec2.describe_instances(filters)
    return {"Reservations": [each for each in found if not any(map(_is_managed, each.instances))]}


def _is_managed(instance: Any) -> bool:
    return bool(getattr(instance, "operator", {}).get("Managed"))


def _ipv6_blocks(subnet: Any) -> list[Json]:
    """moto nests each block's state one level too deep."""
    blocks = subnet.ipv6_cidr_block_associations.values()
    return [block for block in blocks if block["ipv6CidrBlockState"]["State"] == "associated"]


def _groups(interface: Any) -> list[Any]:
    """An instance's groups are its first interface's. moto gives them to the others too."""
    first = interface.instance and not interface.device_index
    return list(dict.fromkeys([*interface._group_set, *(interface.instance.security_groups if first else ())]))


NetworkInterface.group_set = property(_groups)  # type: ignore[assignment,method-assign]
Subnet.ipv6_cidr_block_association_set = property(_ipv6_blocks)  # type: ignore[assignment,method-assign]
