"""A load balancer's attributes. Only those that its baseline lists are guarded."""

import re
from collections.abc import Collection, Iterator

from undrift.aws.clients import Aws, batches
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import Call, Item, Reading, Section, Shape, called, switched_off
from undrift.kinds.elb.web_acl import ELB
from undrift.kinds.tags import added, tag_list
from undrift.kinds.values import switch
from undrift.model.event import Effect
from undrift.model.plan import Plan, Step
from undrift.model.resource import Items, Live, Refused, changed, key_of, section_of

BATCH = 20  # Attributes in a write.
# What `adopt` lists. A baseline may list any other attribute too.
SECURITY_ATTRIBUTES = re.compile(
    r"attributes/(deletion_protection\.|(access|connection)_logs\.s3\.|waf\.fail_open\.|ipv6\.deny_all_igw_traffic"
    r"|routing\.http\.(desync_mitigation_mode|drop_invalid_header_fields\.|xff_header_processing\.))"
)


class Attribute(Item, frozen=True):
    key: str
    value: str = ""

    def text(self) -> tuple[str, str]:
        key = self.key.strip().lower()
        if not key.endswith((".enabled", "deny_all_igw_traffic")):
            return key, self.value
        return key, switch(self.value)


def worth_listing(ref: str, items: Items) -> bool:
    """A log's bucket and prefix mean nothing while it is off."""
    log, dot, _ = ref.rpartition(".s3.")
    idle = bool(dot) and not ref.endswith(".enabled") and items.get(f"{log}.s3.enabled") != "true"
    return bool(SECURITY_ATTRIBUTES.match(ref)) and not idle


def _modified(request: LoggedRequest) -> Iterator[Effect]:
    # A Classic load balancer's call has the same source and name, and no ARN.
    if not request.params["loadBalancerName"]:
        pairs = added(request.params["attributes"])
        yield Effect(
            request.params["loadBalancerArn"].text, {f"attributes/{key}": value for key, value in pairs.items()}
        )


def _fetch(aws: Aws, arns: Collection[str]) -> dict[str, Reading]:
    listed = {arn: aws.call("elbv2", "DescribeLoadBalancerAttributes", LoadBalancerArn=arn) for arn in arns}
    return {
        arn: Reading({f"attributes/{pair['Key']}": pair.get("Value", "") for pair in reply["Attributes"]})
        for arn, reply in listed.items()
    }


def _plan(live: Live, target: Items) -> Plan:
    chains = []
    for refs in batches((ref for ref in changed(live.items, target) if section_of(ref) == "attributes"), BATCH):
        params = {"LoadBalancerArn": live.resource, "Attributes": tag_list({key_of(ref): target[ref] for ref in refs})}
        chains.append([Step("elbv2", "ModifyLoadBalancerAttributes", params, tuple(refs))])
    return Plan(chains)


def _validate(aws: Aws, live: Live, items: Items) -> None:
    for ref in items:
        if section_of(ref) == "attributes" and ref not in live.items:
            raise Refused(f"this load balancer has no attribute {key_of(ref)!r}", ref=ref)


def _obstacle(ref: str, found: str | None, want: str | None) -> str:
    # One bad pair would fail the other attributes' repair too.
    return "ELB does not take an empty bucket name" if ref.endswith(".s3.bucket") and want == "" else ""


ATTRIBUTES = Section(
    "attributes",
    Attribute,
    Shape.MAP,
    called("attribute"),
    terraform=("aws_lb", "aws_alb"),
    calls=(Call(ELB, "ModifyLoadBalancerAttributes", _modified),),
    fetch=_fetch,
    plan=_plan,
    reads=(f"{ELB}:DescribeLoadBalancerAttributes",),
    writes=(f"{ELB}:ModifyLoadBalancerAttributes",),
    listed_only=True,
    validate=_validate,
    obstacle=_obstacle,
    hazards=(
        switched_off("deletable", "Deletion protection", "attributes/deletion_protection.enabled"),
        switched_off("no-access-log", "The access log", "attributes/access_logs.s3.enabled"),
        switched_off("no-connection-log", "The connection log", "attributes/connection_logs.s3.enabled"),
    ),
)
