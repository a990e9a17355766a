"""EKS clusters."""

from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Network, ip_network
from itertools import combinations, pairwise
from typing import Any

from botocore import xform_name
from botocore.exceptions import ClientError

from undrift.aws.clients import Json
from undrift_sandbox import trail
from undrift_sandbox.account import Account, Call, Refusal
from undrift_sandbox.callers import EKS
from undrift_sandbox.gaps import lifetimes
from undrift_sandbox.gaps.groups import admit_itself
from undrift_sandbox.gaps.table import answers, follows, require
from undrift_sandbox.gaps.updates import INVALID, is_updating, submit

LOG_TYPES = ("api", "audit", "authenticator", "controllerManager", "scheduler")
AUTHENTICATION_MODES = ("CONFIG_MAP", "API_AND_CONFIG_MAP", "API")
PRIVATE = [IPv4Network(cidr) for cidr in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10")]
DEFAULTS: Json = {
    "accessConfig": {"authenticationMode": "CONFIG_MAP"},
    "deletionProtection": False,
    "kubernetesNetworkConfig": {"serviceIpv4Cidr": "172.20.0.0/16", "ipFamily": "ipv4"},
    "logging": {},
    "upgradePolicy": {"supportType": "EXTENDED"},
}
# The type of update that each parameter asks for. `resourcesVpcConfig` holds three types.
UPDATE_TYPES = {
    "endpointPublicAccess": "EndpointAccessUpdate",
    "endpointPrivateAccess": "EndpointAccessUpdate",
    "publicAccessCidrs": "EndpointAccessUpdate",
    "subnetIds": "VpcConfigUpdate",
    "securityGroupIds": "VpcConfigUpdate",
    "controlPlaneEgressMode": "ControlPlaneEgressUpdate",
    "accessConfig": "AccessConfigUpdate",
    "computeConfig": "AutoModeUpdate",
    "controlPlaneScalingConfig": "ControlPlaneScalingConfigUpdate",
    "deletionProtection": "DeletionProtectionUpdate",
    "kubernetesNetworkConfig": "AutoModeUpdate",
    "logging": "LoggingUpdate",
    "remoteNetworkConfig": "RemoteNetworkConfigUpdate",
    "storageConfig": "AutoModeUpdate",
    "upgradePolicy": "UpgradePolicyUpdate",
    "zonalShiftConfig": "ZonalShiftConfigUpdate",
}
PARAMETER_NAMES = {
    "accessConfig": "AuthenticationMode",
    "logging": "ClusterLogging",
    "securityGroupIds": "SecurityGroups",
    "subnetIds": "Subnets",
}


@answers("eks", "CreateCluster")
def create(account: Account, call: Call) -> Json:
    ec2, params, name = account.moto.ec2, call.params, call.params["name"]
    network = params["resourcesVpcConfig"]
    require(network.get("subnetIds"), INVALID, "The subnet IDs are required.")
    vpc = ec2.get_subnet(network["subnetIds"][0]).vpc_id
    endpoint = {
        "endpointPublicAccess": True,
        "endpointPrivateAccess": False,
        "publicAccessCidrs": ["0.0.0.0/0"],
    }
    cluster = account.moto.eks.create_cluster(
        name,
        params["roleArn"],
        endpoint | {"securityGroupIds": [], "vpcId": vpc} | network,
        version=params.get("version", "1.33"),
        tags=params.get("tags"),
        encryption_config=params.get("encryptionConfig"),
    )
    cluster.kubernetes_network_config = cluster.logging = None
    for settings in (DEFAULTS, params):
        vars(cluster).update(_merged(cluster, {k: v for k, v in settings.items() if k in UPDATE_TYPES}))

    group_name = f"eks-cluster-sg-{name}-{vpc[-9:]}"
    tags = {"Name": group_name, "aws:eks:cluster-name": name, f"kubernetes.io/cluster/{name}": "owned"}
    group = ec2.create_security_group(group_name, "EKS created security group", vpc, tags, force=True)
    admit_itself(group)
    cluster.resources_vpc_config["clusterSecurityGroupId"] = group.id
    lifetimes.begin(account, call, cluster)
    return {"cluster": cluster}


@follows("eks", "CreateCluster")
def log_group(account: Account, call: Call) -> None:
    """The group has an `aws:` tag, which no client may ask for, so `create` made it and only its record is left."""
    network = call.reply["cluster"]["resourcesVpcConfig"]
    group = account.moto.ec2.get_security_group_from_id(network["clusterSecurityGroupId"])
    tags = [{"Key": key, "Value": value} for key, value in account.moto.ec2.tags[group.id].items()]
    params = {
        "GroupName": group.name,
        "Description": group.description,
        "VpcId": group.vpc_id,
        "TagSpecifications": [{"ResourceType": "security-group", "Tags": tags}],
    }
    reply = {"GroupId": group.id, "SecurityGroupArn": group.arn, "Tags": tags}
    account.calls.append(Call(EKS, "ec2", "CreateSecurityGroup", params, call.time, reply=reply))
    trail.log(account, account.calls[-1])


@answers("eks", "DeleteCluster")
def delete(account: Account, call: Call) -> Json:
    cluster = account.moto.eks.describe_cluster(call.params["name"])
    require(not cluster.deletion_protection, "InvalidRequestException", "Deletion protection is enabled.")
    require(not cluster.nodegroups, "ResourceInUseException", "Cluster has nodegroups attached")
    require(not is_updating(account, cluster), "ResourceInUseException", "The cluster has an update in progress.")

    def remove() -> None:
        del account.moto.eks.clusters[cluster.name]
        with suppress(ClientError):  # EKS leaves behind a group that another group's rule names.
            group = cluster.resources_vpc_config["clusterSecurityGroupId"]
            account.client("ec2", EKS).delete_security_group(GroupId=group)

    lifetimes.end(account, call, cluster, remove)
    return {"cluster": cluster}


@answers("eks", "UpdateClusterConfig")
def update(account: Account, call: Call) -> Json:
    changes = {k: v for k, v in call.params.items() if k not in ("name", "clientRequestToken")}
    asked = {k: v for k, v in changes.items() if k != "resourcesVpcConfig"} | changes.get("resourcesVpcConfig", {})

    def prepare(cluster: Any) -> tuple[str, Json, Callable[[], None]]:
        types = {UPDATE_TYPES.get(name, "ControlPlaneComponentConfigUpdate") for name in asked}
        require(types, INVALID, "The type for cluster update was not provided.")
        require(len(types) == 1, INVALID, "Only one type of update can be allowed.")
        (type,), new = types, _merged(cluster, changes)
        if all(getattr(cluster, name, None) == value for name, value in new.items()):
            _refuse_no_change(type)
        if type in CHECKS:
            CHECKS[type](account, cluster, new)
        params = {PARAMETER_NAMES.get(k, k[0].upper() + k[1:]): value for k, value in asked.items()}
        return type, params, lambda: vars(cluster).update(new)

    return submit(account, call, prepare)


def _refuse_no_change(type: str) -> None:
    """The code is that of any bad parameter: only the message tells them apart."""
    if type == "LoggingUpdate":
        raise Refusal(INVALID, "No changes needed for the logging config provided")
    raise Refusal(INVALID, "Cluster is already at the desired configuration")


def _merged(cluster: Any, changes: Json) -> Json:
    """The attributes that change, by moto's names. Whatever a request leaves out stays as it is."""
    merged = {}
    for name, change in changes.items():
        old = getattr(cluster, xform_name(name), None) or {}
        if name == "logging":
            new = _logging(old, change)
        elif name == "remoteNetworkConfig":
            new = {kind: networks for kind, networks in (old | change).items() if networks} or None
        else:
            new = old | change if isinstance(change, dict) else change
        merged[xform_name(name)] = new
    return merged


def _logging(old: Json, change: Json) -> Any:
    enabled = dict.fromkeys(LOG_TYPES, False)
    for setup in (*old.get("clusterLogging", ()), *change.get("clusterLogging", ())):
        enabled |= dict.fromkeys(setup.get("types", ()), setup.get("enabled", False))
    require(len(enabled) == len(LOG_TYPES), INVALID, "Unknown log type.")
    setups = [{"types": [t for t in LOG_TYPES if enabled[t] == on], "enabled": on} for on in (True, False)]
    return {"clusterLogging": [setup for setup in setups if setup["types"]]}


def _networks(cidrs: list[str]) -> list[Any]:
    try:
        return [ip_network(cidr) for cidr in cidrs]
    except ValueError as error:
        raise Refusal(INVALID, f"Invalid CIDR: {error}") from None


def _check_endpoint(_: Account, cluster: Any, new: Json) -> None:
    old, wanted = cluster.resources_vpc_config, new["resources_vpc_config"]
    public, private = wanted["endpointPublicAccess"], wanted["endpointPrivateAccess"]
    require(public or private, INVALID, "Private and public endpoint access cannot both be false.")
    require(len(_networks(wanted["publicAccessCidrs"])) <= 40, INVALID, "At most 40 public CIDRs are allowed.")
    if not public:  # The CIDRs of a closed endpoint stay listed, and cannot be changed.
        wanted["publicAccessCidrs"] = old["publicAccessCidrs"]
    wanted["publicAccessCidrs"] = wanted["publicAccessCidrs"] or ["0.0.0.0/0"]
    same_cidrs = set(wanted["publicAccessCidrs"]) == set(old["publicAccessCidrs"])
    if same_cidrs and (public, private) == (old["endpointPublicAccess"], old["endpointPrivateAccess"]):
        _refuse_no_change("EndpointAccessUpdate")


def _check_access(_: Account, cluster: Any, new: Json) -> None:
    step = (cluster.access_config["authenticationMode"], new["access_config"]["authenticationMode"])
    allowed = pairwise(AUTHENTICATION_MODES)
    require(step in allowed, INVALID, "Unsupported authentication mode update from {} to {}".format(*step))


def _check_remote_networks(account: Account, cluster: Any, new: Json) -> None:
    api = cluster.access_config["authenticationMode"] != "CONFIG_MAP"
    require(api, INVALID, "Remote networks need the API or API_AND_CONFIG_MAP authentication mode.")
    remote = []
    for lists in (new["remote_network_config"] or {}).values():
        cidrs = lists[0].get("cidrs", [])
        require(len(lists) == 1 and 1 <= len(cidrs) <= 15, INVALID, "Give one list of 1 to 15 CIDRs.")
        remote += _networks(cidrs)
    for network in remote:
        private = network.version == 4 and any(network.subnet_of(block) for block in PRIVATE)
        require(private, INVALID, f"{network} is not in an RFC 1918 or CGNAT range.")
    vpc = account.moto.ec2.get_vpc(cluster.resources_vpc_config["vpcId"])
    local = _networks([vpc.cidr_block, cluster.kubernetes_network_config["serviceIpv4Cidr"]])
    for one, other in combinations(remote + local, 2):
        require(not one.overlaps(other), INVALID, f"{one} overlaps {other}.")


CHECKS: dict[str, Callable[[Account, Any, Json], None]] = {
    "AccessConfigUpdate": _check_access,
    "EndpointAccessUpdate": _check_endpoint,
    "RemoteNetworkConfigUpdate": _check_remote_networks,
}
