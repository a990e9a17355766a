"""The WAFv2 web ACL of a load balancer. A baseline leaves it unguarded, requires none, or names one."""

import re
from collections.abc import Iterator, Sequence
from typing import Self

from botocore.exceptions import ClientError

from undrift.aws.clients import Aws, error_code
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import Call, Item, Section, Shape
from undrift.model.event import UNSHOWN, Effect
from undrift.model.plan import Plan, Step
from undrift.model.resource import Items, Live, Refused

ATTACHED = "web_acl/attached"
FIREWALL_MANAGER = "arn:*:iam::*:role/aws-service-role/fms.amazonaws.com/AWSServiceRoleForFMS"
ABSENT = "WAFNonexistentItemException"


class WebAcl(Item, frozen=True):
    arn: str

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        return cls(value)

    def text(self) -> tuple[str, str]:
        if not re.fullmatch(r"arn:aws[a-z-]*:wafv2:[a-z0-9-]+:\d{12}:regional/webacl/[\w-]+/[\w-]+", self.arn.strip()):
            raise Refused(f"{self.arn!r} is neither none nor the ARN of a regional WAFv2 web ACL")
        return "attached", self.arn.strip()


WEB_ACL = Section("web_acl", WebAcl, Shape.ONE, trust=(FIREWALL_MANAGER,))


def _associated(request: LoggedRequest) -> Iterator[Effect]:
    yield Effect(request.params["resourceArn"].text, {ATTACHED: request.params["webACLArn"].text or UNSHOWN})


CALLS = (
    Call("wafv2", "AssociateWebACL", ("web_acl",), _associated),
    Call(
        "wafv2",
        "DisassociateWebACL",
        ("web_acl",),
        lambda r: [Effect(r.params["resourceArn"].text, {ATTACHED: None})],
    ),
)
READS = (
    *(f"wafv2:{name}" for name in ("GetWebACLForResource", "GetWebACL", "ListWebACLs", "ListResourcesForWebACL")),
    "elasticloadbalancing:GetLoadBalancerWebACL",
    "elasticloadbalancing:DescribeWebACLAssociation",
)
WRITES = (
    "wafv2:AssociateWebACL",
    "wafv2:DisassociateWebACL",
    *(f"elasticloadbalancing:{name}" for name in ("SetWebAcl", "CreateWebACLAssociation", "DeleteWebACLAssociation")),
)


def attached(aws: Aws, balancers: Sequence[str]) -> dict[str, str]:
    """Web ACLs by load balancer. Either lookup is held to one call a second, so the shorter list is walked."""
    acls = list(_web_acls(aws)) if len(balancers) > 1 else []
    if len(balancers) > 1 and len(acls) <= len(balancers):
        return {balancer: acl for acl in acls for balancer in _protected_by(aws, acl)}
    found = {}
    for balancer in balancers:
        try:
            if acl := aws.call("wafv2", "GetWebACLForResource", ResourceArn=balancer).get("WebACL"):
                found[balancer] = acl["ARN"]
        except ClientError as error:
            # The caller has just seen the load balancer, so it is the ACL that does not exist.
            if error_code(error) != ABSENT:
                raise
    return found


def _web_acls(aws: Aws) -> Iterator[str]:
    # botocore has no paginator for this call, and the last page with ACLs still has a marker.
    after: dict[str, str] = {}
    while acls := (page := aws.call("wafv2", "ListWebACLs", Scope="REGIONAL", Limit=100, **after)).get("WebACLs"):
        yield from (acl["ARN"] for acl in acls)
        if not page.get("NextMarker"):
            return
        after = {"NextMarker": page["NextMarker"]}


def _protected_by(aws: Aws, acl: str) -> list[str]:
    try:
        reply = aws.call("wafv2", "ListResourcesForWebACL", WebACLArn=acl, ResourceType="APPLICATION_LOAD_BALANCER")
    except ClientError as error:
        if error_code(error) != ABSENT:
            raise
        return []
    return list(reply.get("ResourceArns", ()))


def plan(live: Live, target: Items) -> Plan:
    want = target.get(ATTACHED)
    if want == live.items.get(ATTACHED):
        return Plan()
    params = {"ResourceArn": live.resource}
    if want is None:
        return Plan([[Step("wafv2", "DisassociateWebACL", params, (ATTACHED,))]])
    # Associating replaces any other ACL. Detaching first would leave the load balancer open.
    return Plan([[Step("wafv2", "AssociateWebACL", params | {"WebACLArn": want}, (ATTACHED,))]])
