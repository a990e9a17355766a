"""VPC endpoints, prefix lists, and the attributes of VPCs and subnets."""

from undrift_sandbox.account import Account, Call
from undrift_sandbox.gaps.table import checks, follows, require


@checks("ec2", "DescribeVpcEndpoints")
def filter_by_id(account: Account, call: Call) -> None:
    """moto lacks this filter, and fails on an id that is missing."""
    for each in call.params.get("Filters", ()):
        if each["Name"] == "vpc-endpoint-id":
            known = [id for id in each["Values"] if id in account.moto.ec2.vpc_end_points]
            call.params["VpcEndpointIds"] = known
            each |= {"Name": "vpc-id", "Values": ["*" if known else "none"]}


@follows("ec2", "ModifyVpcEndpoint")
def finish_modifying(account: Account, call: Call) -> None:
    """moto ignores private DNS, and leaves a gateway's routes as they were."""
    ec2, params = account.moto.ec2, call.params
    endpoint = ec2.vpc_end_points[params["VpcEndpointId"]]
    endpoint.private_dns_enabled = params.get("PrivateDnsEnabled", endpoint.private_dns_enabled)
    if listed := endpoint.destination_prefix_list_id:
        for table in params.get("RemoveRouteTableIds", ()):
            ec2.delete_route(table, None, destination_prefix_list_id=listed)
        for table in params.get("AddRouteTableIds", ()):
            ec2.create_route(table, None, gateway_id=endpoint.id, destination_prefix_list_id=listed)


@follows("ec2", "DeleteRouteTable")
def leave_endpoints(account: Account, call: Call) -> None:
    for endpoint in account.moto.ec2.vpc_end_points.values():
        endpoint.route_table_ids = [id for id in endpoint.route_table_ids if id != call.params["RouteTableId"]]


@checks("ec2", "ModifyManagedPrefixList")
def check_version(account: Account, call: Call) -> None:
    params = call.params
    found = account.moto.ec2.managed_prefix_lists.get(params["PrefixListId"])
    require(found, "InvalidPrefixListID.NotFound", f"The prefix list ID '{params['PrefixListId']}' does not exist")
    added, removed = ({entry["Cidr"] for entry in params.get(name, ())} for name in ("AddEntries", "RemoveEntries"))
    if added or removed:
        require(params.get("CurrentVersion") == found.version, "PrefixListVersionMismatch", "The version is stale.")
        require(added.isdisjoint(removed), "InvalidParameterValue", "A CIDR cannot be both added and removed.")
        size = len({entry["Cidr"] for entry in found.entries.get(found.version, ())} - removed | added)
        require(size <= int(found.max_entries), "PrefixListMaxEntriesExceeded", "The list would have too many entries.")
    params.setdefault("PrefixListName", found.prefix_list_name)


@checks("ec2", "ModifySubnetAttribute", "ModifyVpcAttribute")
def one_attribute(_: Account, call: Call) -> None:
    given = call.params.keys() - {"SubnetId", "VpcId"}
    require(len(given) == 1, "InvalidParameterCombination", "Only one attribute can be modified at a time.")
