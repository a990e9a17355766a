"""The sandbox's cluster with what some changes need besides, and short ways to read it back with plain clients."""

import json

from undrift_sandbox.callers import ACCOUNT, REGION
from undrift_sandbox.estate import BUILDER, DEPLOYER

ANYWHERE, OFFICE = "0.0.0.0/0", "192.0.2.0/24"
ADMIN = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
APP_ROLE = f"arn:aws:iam::{ACCOUNT}:role/storefront"
VISIBILITY = {"SampledRequestsEnabled": True, "CloudWatchMetricsEnabled": True, "MetricName": "shop"}
OURS = [{"Key": "kubernetes.io/cluster/demo", "Value": "shared"}]
DEPLOYERS = {"clusterName": "demo", "principalArn": DEPLOYER}
WORKERS = {"clusterName": "demo", "nodegroupName": "workers"}


def managed(policy):
    return f"arn:aws:iam::aws:policy/{policy}"


def policy(*principals, action="sts:AssumeRole"):
    statements = [{"Effect": "Allow", "Principal": each, "Action": action, "Resource": "*"} for each in principals]
    if action == "sts:AssumeRole":
        statements = [{name: value for name, value in each.items() if name != "Resource"} for each in statements]
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def inline(action):
    statement = {"Effect": "Allow", "Action": action, "Resource": "*"}
    return {"PolicyName": "own", "PolicyDocument": json.dumps({"Version": "2012-10-17", "Statement": [statement]})}


def tcp(port, peer, description=None, last=None):
    field, name = {"sg-": ("UserIdGroupPairs", "GroupId"), "pl-": ("PrefixListIds", "PrefixListId")}.get(
        peer[:3], ("IpRanges", "CidrIp")
    )
    peers = [{name: peer} | ({"Description": description} if description else {})]
    return [{"IpProtocol": "tcp", "FromPort": port, "ToPort": last or port, field: peers}]


def interface_endpoint(box, service="ecr.api"):
    """With a group of its own that admits the nodes. Returns both."""
    ec2, estate = box.client("ec2", BUILDER), box.estate
    group = ec2.create_security_group(VpcId=estate.vpc, GroupName=service, Description=service)["GroupId"]
    ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=tcp(443, estate.node_group))
    made = ec2.create_vpc_endpoint(
        VpcId=estate.vpc,
        ServiceName=f"com.amazonaws.{REGION}.{service}",
        VpcEndpointType="Interface",
        SubnetIds=estate.private_subnets,
        SecurityGroupIds=[group],
        PrivateDnsEnabled=True,
    )
    return made["VpcEndpoint"]["VpcEndpointId"], group


def gateway_endpoint(box):
    made = box.client("ec2", BUILDER).create_vpc_endpoint(
        VpcId=box.estate.vpc,
        ServiceName=f"com.amazonaws.{REGION}.s3",
        VpcEndpointType="Gateway",
        RouteTableIds=[box.estate.private_route_table],
    )
    return made["VpcEndpoint"]["VpcEndpointId"]


def prefix_list(box, group, port, *cidrs):
    """The group admits its entries on the port."""
    ec2, entries = box.client("ec2", BUILDER), [{"Cidr": cidr} for cidr in cidrs]
    made = ec2.create_managed_prefix_list(PrefixListName="listed", AddressFamily="IPv4", MaxEntries=9, Entries=entries)
    ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=tcp(port, made["PrefixList"]["PrefixListId"]))
    return made["PrefixList"]["PrefixListId"]


def edit_list(ec2, listed, add=(), remove=()):
    (found,) = ec2.describe_managed_prefix_lists(PrefixListIds=[listed])["PrefixLists"]
    entries = {"AddEntries": [{"Cidr": cidr} for cidr in add], "RemoveEntries": [{"Cidr": cidr} for cidr in remove]}
    ec2.modify_managed_prefix_list(PrefixListId=listed, CurrentVersion=found["Version"], **entries)


def cidrs_of(ec2, listed):
    return sorted(entry["Cidr"] for entry in ec2.get_managed_prefix_list_entries(PrefixListId=listed)["Entries"])


def option_set(box, *servers):
    options = [{"Key": "domain-name-servers", "Values": list(servers)}]
    return box.client("ec2", BUILDER).create_dhcp_options(DhcpConfigurations=options)["DhcpOptions"]["DhcpOptionsId"]


def own_balancer(box):
    """One that the cluster uses, and that no controller owns."""
    placement = {"Subnets": box.estate.public_subnets, "SecurityGroups": [box.estate.alb_group]}
    (made,) = box.client("elbv2", BUILDER).create_load_balancer(Name="own", Tags=OURS, **placement)["LoadBalancers"]
    return made["LoadBalancerArn"]


def answer(status):
    return [{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": status, "ContentType": "text/plain"}}]


def listener(box, balancer):
    elb = box.client("elbv2", BUILDER)
    made = elb.create_listener(LoadBalancerArn=balancer, Protocol="HTTP", Port=80, DefaultActions=answer("404"))
    return made["Listeners"][0]["ListenerArn"]


def pod_identity(box):
    names = {"clusterName": "demo", "namespace": "shop", "serviceAccount": "storefront"}
    made = box.client("eks", BUILDER).create_pod_identity_association(**names, roleArn=APP_ROLE)
    return made["association"]["associationId"]


def web_acl(waf, arn):
    *_, name, id = arn.split("/")
    return waf.get_web_acl(Name=name, Id=id, Scope="REGIONAL")


def update_web_acl(waf, arn, default="Allow", rules=()):
    found = web_acl(waf, arn)
    names = {name: found["WebACL"][name] for name in ("Name", "Id")}
    settings = {"DefaultAction": {default: {}}, "Rules": list(rules), "VisibilityConfig": VISIBILITY}
    waf.update_web_acl(**names, Scope="REGIONAL", LockToken=found["LockToken"], **settings)


def blocking(name, *countries):
    statement = {"GeoMatchStatement": {"CountryCodes": list(countries)}}
    return {
        "Name": name,
        "Priority": 1,
        "Statement": statement,
        "Action": {"Block": {}},
        "VisibilityConfig": VISIBILITY,
    }


def writes(box, caller):
    """What the caller has tried to change, other than undrift's own table, queue and topics."""
    theirs = (call for call in box.calls if call.caller == caller and call.service not in ("dynamodb", "sns", "sqs"))
    return [call.operation for call in theirs if not call.operation.startswith(("Describe", "Get", "List", "Lookup"))]


def announced(box):
    """The latest word on each incident, other than an operator's own actions."""
    latest = {incident["id"]: incident for alert in box.alerts for incident in alert["incidents"]}
    return [incident for incident in latest.values() if incident["state"] not in ("adopted", "accepted", "paused")]
