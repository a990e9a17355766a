"""VPC endpoints. One call changes their settings and their policy alike, so the function's role may not make it."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import ClassVar

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import (
    Call,
    Footprint,
    Hazard,
    Reading,
    Section,
    Shape,
    WriteReach,
    born,
    called,
    differing,
    on_any_change,
    on_removal,
)
from undrift.kinds.documents import DOCUMENT, PolicyText, canonical_policy, changed_statements
from undrift.kinds.ec2.base import Ec2Id, Ec2Kind, Group, SubnetId, contents, ec2_id
from undrift.kinds.settings import Setting
from undrift.kinds.tags import tag_items
from undrift.kinds.values import switch
from undrift.model.event import UNSHOWN, Effect
from undrift.model.finding import FindingKind
from undrift.model.plan import Failure, Plan, Step
from undrift.model.resource import Items, Live, key_of, section_of

TERRAFORM = "aws_vpc_endpoint"
PRIVATE_DNS, POLICY = "dns/private", f"endpoint_policy/{DOCUMENT}"
NOUNS = {"groups": "SecurityGroupId", "subnets": "SubnetId", "tables": "RouteTableId"}  # As in `Add<noun>s`.
# What the EKS guide lists for a cluster with no way to the internet.
CLUSTERS_USE = (
    *(".autoscaling", ".ec2", ".ecr.api", ".ecr.dkr", ".eks", ".eks-auth"),
    *(".elasticloadbalancing", ".logs", ".s3", ".sts", ".xray"),
)


class TableId(Ec2Id, frozen=True):
    prefix, noun = "rtb", "route table"


class EndpointDns(Setting, frozen=True):
    readers: ClassVar = {"private": switch}


def _modified(request: LoggedRequest) -> Iterator[Effect]:
    params = request.params
    wrote: dict[str, str | None] = {}
    for section, noun in NOUNS.items():
        wrote |= {f"{section}/{member}": None for member in contents(params[f"Remove{noun}"])}
        wrote |= {f"{section}/{member}": "" for member in contents(params[f"Add{noun}"])}
    if params["privateDnsEnabled"]:
        wrote[PRIVATE_DNS] = params["privateDnsEnabled"].text
    if params["policyDocument"] or params["resetPolicy"].text == "true":
        wrote[POLICY] = UNSHOWN
    yield Effect(params["vpcEndpointId"].text, wrote, opaque=True, slow=bool(wrote))


def _table_deleted(request: LoggedRequest) -> Iterator[Effect]:
    table = request.params["routeTableId"].text
    yield Effect(table, {f"tables/{table}": None}, among="vpce-")


def _deleted(request: LoggedRequest) -> Iterator[Effect]:
    failed = {each["resourceId"].text for each in request.response["unsuccessful"].each()}
    return (Effect(endpoint) for endpoint in contents(request.params["vpcEndpointId"]) if endpoint not in failed)


def _plan(live: Live, target: Items) -> Plan:
    """One call, so that what stands in for a group or a subnet goes only as that comes back."""
    refs, params = differing(live, target, *NOUNS, "dns"), Json(VpcEndpointId=live.resource)
    for ref in refs:
        if ref == PRIVATE_DNS:
            params["PrivateDnsEnabled"] = target[ref] == "true"
        else:
            verb = "Add" if ref in target else "Remove"
            params.setdefault(f"{verb}{NOUNS[section_of(ref)]}s", []).append(key_of(ref))
    return Plan([[Step("ec2", MODIFY.name, params, tuple(refs))]] if refs else [])


def _listing(section: str, members: Iterable[str]) -> Reading:
    return Reading({f"{section}/{member}": "" for member in members})


def _parse_dns(found: Json) -> Reading:
    named = found.get("VpcEndpointType") == "Interface"
    return Reading({PRIVATE_DNS: str(bool(found.get("PrivateDnsEnabled"))).lower()} if named else {})


MODIFY = Call("ec2", "ModifyVpcEndpoint", _modified)
UNREACHED = on_removal(
    "endpoint-unreached", FindingKind.RISK, "The endpoint {was} taken off {key}. Nodes that reached it so cannot now."
)
_section = partial(
    Section,
    calls=(MODIFY,),
    plan=_plan,
    reach=WriteReach.FIX,
    consequences=(UNREACHED,),
)
SECTIONS = (
    _section(
        "groups",
        Group,
        Shape.LIST,
        called("security group"),
        terraform=(TERRAFORM, "aws_vpc_endpoint_security_group_association"),
        parse=lambda found: _listing("groups", (group["GroupId"] for group in found.get("Groups", ()))),
    ),
    _section(
        "subnets",
        SubnetId,
        Shape.LIST,
        called("subnet"),
        terraform=(TERRAFORM, "aws_vpc_endpoint_subnet_association"),
        parse=lambda found: _listing("subnets", found.get("SubnetIds", ())),
    ),
    _section(
        "tables",
        TableId,
        Shape.LIST,
        called("route table"),
        terraform=(TERRAFORM, "aws_vpc_endpoint_route_table_association"),
        calls=(MODIFY, Call("ec2", "DeleteRouteTable", _table_deleted)),
        parse=lambda found: _listing("tables", found.get("RouteTableIds", ())),
        known_by_key=True,
    ),
    _section(
        "dns",
        EndpointDns,
        Shape.MAP,
        ("the change to {key} DNS of {resource}",) * 2,
        terraform=(TERRAFORM, "aws_vpc_endpoint_private_dns"),
        parse=_parse_dns,
        listed_only=True,
        consequences=(
            Hazard(
                "endpoint-unnamed",
                FindingKind.RISK,
                "The endpoint's private DNS {was} turned off, so nodes look for its service on the internet.",
                lambda change, *_: change.after == "false",
            ),
        ),
    ),
    Section(
        "endpoint_policy",
        PolicyText,
        Shape.ONE,
        ("the policy of {resource}", "the removal of the policy of {resource}"),
        terraform=(TERRAFORM, "aws_vpc_endpoint_policy"),
        calls=(MODIFY,),
        parse=lambda found: Reading({POLICY: canonical_policy(text)} if (text := found.get("PolicyDocument")) else {}),
        reach=WriteReach.REPORT,
        shown=changed_statements,
        consequences=(
            on_any_change(
                "endpoint-policy",
                FindingKind.RISK,
                "What may be done through the endpoint {was} changed, which can refuse nodes or let data out.",
            ),
        ),
    ),
)


def _guardable(endpoints: Iterable[Json]) -> list[Json]:
    """AWS's services manage some themselves. GuardDuty's is not marked as such."""
    usable = (each for each in endpoints if not each.get("RequesterManaged") and "delet" not in each["State"].lower())
    return [each for each in usable if "tags/GuardDutyManaged" not in tag_items(each.get("Tags"))]


class VpcEndpoint(Ec2Kind):
    name = "VPC endpoint"
    pattern, prefix, arn = ec2_id("vpce"), "vpce-", "ec2:vpc-endpoint/"
    link = "vpcconsole/home?region={region}#EndpointDetails:vpcEndpointId={id}"
    noun, id_filter = "VpcEndpoint", "vpc-endpoint-id"
    sections = SECTIONS
    creations = (
        Call("ec2", "CreateVpcEndpoint", lambda r: [born(r.response["vpcEndpoint"]["vpcEndpointId"].text, {})]),
    )
    deletions = (Call("ec2", "DeleteVpcEndpoints", _deleted),)
    reads = ("ec2:DescribeVpcEndpoints",)
    errors: ClassVar = {"InvalidState": Failure.RETRYABLE}
    loss = "Nodes with no other way to the endpoint's service {were} cut off from it."
    edition, indexed, vital, carries_paths = 2, False, True, True

    def matching(self, aws: Aws, by: str, values: Iterable[str]) -> Iterable[Json]:
        # EC2 goes on listing a deleted one for a while.
        return (found for found in super().matching(aws, by, values) if found["State"].lower() != "deleted")

    def identify(self, described: Json) -> Live:
        state = described["State"].lower()
        return Live(
            described["VpcEndpointId"], {}, described["VpcId"], busy=state == "pending", deleting=state == "deleting"
        )

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        return [found["VpcEndpointId"] for found in _guardable(self.matching(aws, "vpc-id", [vpc or "*"]))]

    def members(self, aws: Aws, cluster: Footprint) -> Iterable[str]:
        used = [
            each
            for each in _guardable(cluster.listing(self.noun).values())
            if each["ServiceName"].endswith(CLUSTERS_USE)
        ]
        return [each["VpcEndpointId"] for each in used]


KIND = VpcEndpoint()
