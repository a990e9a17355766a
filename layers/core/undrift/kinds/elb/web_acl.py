"""The WAFv2 web ACL of a load balancer. A baseline leaves it unguarded, requires none, or names one."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Self

from botocore.exceptions import ClientError

from undrift.aws.clients import Aws, error_code
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import Call, Hazard, Item, Reading, Section, Shape
from undrift.kinds.controllers import BALANCER_CONTROLLER
from undrift.model.event import UNSHOWN, Effect
from undrift.model.finding import FindingKind
from undrift.model.plan import Plan, Step
from undrift.model.resource import Items, Live, Refused

ATTACHED = "web_acl/attached"
FIREWALL_MANAGER = "arn:*:iam::*:role/aws-service-role/fms.amazonaws.com/AWSServiceRoleForFMS"
ABSENT = "WAFNonexistentItemException"
ELB = "elasticloadbalancing"
# From this release of the controller on, an Ingress with no web ACL annotation keeps the web ACL that it has.
KEEPS_WEB_ACLS = (2, 8, 2)


class WebAcl(Item, frozen=True):
    arn: str

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        return cls(value)

    def text(self) -> tuple[str, str]:
        if not re.fullmatch(r"arn:aws[a-z-]*:wafv2:[a-z0-9-]+:\d{12}:regional/webacl/[\w-]+/[\w-]+", self.arn.strip()):
            raise Refused(f"{self.arn!r} is neither none nor the ARN of a regional WAFv2 web ACL")
        return "attached", self.arn.strip()


def takes_one(balancer: str) -> bool:
    return "/app/" in balancer


def _associated(request: LoggedRequest) -> Iterator[Effect]:
    yield Effect(request.params["resourceArn"].text, {ATTACHED: request.params["webACLArn"].text or UNSHOWN})


def _fetch(aws: Aws, balancers: Collection[str]) -> dict[str, Reading]:
    acls = attached(aws, [arn for arn in balancers if takes_one(arn)])
    return {arn: Reading({ATTACHED: acls[arn]} if arn in acls else {}) for arn in balancers}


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


def _plan(live: Live, target: Items) -> Plan:
    want = target.get(ATTACHED)
    if want == live.items.get(ATTACHED):
        return Plan()
    params = {"ResourceArn": live.resource}
    if want is None:
        return Plan([[Step("wafv2", "DisassociateWebACL", params, (ATTACHED,))]])
    # Associating replaces any other ACL. Detaching first would leave the load balancer open.
    return Plan([[Step("wafv2", "AssociateWebACL", params | {"WebACLArn": want}, (ATTACHED,))]])


def _validate(aws: Aws, live: Live, items: Items) -> None:
    if ATTACHED in items and not takes_one(live.resource):
        raise Refused("only an Application Load Balancer takes a web ACL", ref=ATTACHED)
    if ATTACHED in items and items[ATTACHED].split(":")[3:5] != live.resource.split(":")[3:5]:
        raise Refused("a web ACL must be in its load balancer's account and Region", ref=ATTACHED)


DETACHED = Hazard(
    "unshielded",
    FindingKind.EXPOSURE,
    "The load balancer's web ACL {was} detached, leaving it open.",
    lambda change, *_: change.after is None,
)


def _cure(agent: str) -> str:
    if not (match := BALANCER_CONTROLLER.search(agent)):
        return ""
    annotate = "set alb.ingress.kubernetes.io/wafv2-acl-arn on the Ingress to this web ACL"
    disable = "run the controller with --enable-wafv2=false"
    if match[1] and tuple(map(int, match[1].lstrip("vV").split("."))) >= KEEPS_WEB_ACLS:
        return f"It was told to: {annotate}, remove that annotation, or {disable}."
    fixed = ".".join(map(str, KEEPS_WEB_ACLS))
    return f"Before v{fixed} it detaches web ACLs that it did not attach. Upgrade it, {annotate}, or {disable}."


WEB_ACL = Section(
    "web_acl",
    WebAcl,
    Shape.ONE,
    ("the web ACL of {resource}", "the removal of the web ACL from {resource}"),
    terraform=("aws_wafv2_web_acl_association",),
    calls=(
        Call("wafv2", "AssociateWebACL", _associated),
        Call("wafv2", "DisassociateWebACL", lambda r: [Effect(r.params["resourceArn"].text, {ATTACHED: None})]),
    ),
    fetch=_fetch,
    plan=_plan,
    # WAF calls the load balancer with its caller's permissions.
    reads=(
        *(f"wafv2:{name}" for name in ("GetWebACLForResource", "GetWebACL", "ListWebACLs", "ListResourcesForWebACL")),
        *(f"{ELB}:{name}" for name in ("GetLoadBalancerWebACL", "DescribeWebACLAssociation")),
    ),
    writes=("wafv2:AssociateWebACL", f"{ELB}:CreateWebACLAssociation", f"{ELB}:DeleteWebACLAssociation"),
    unscoped_writes=("wafv2:DisassociateWebACL", f"{ELB}:SetWebAcl"),
    other_arns=("wafv2:regional/webacl/",),
    trust=(FIREWALL_MANAGER,),
    shields=True,
    validate=_validate,
    hazards=(DETACHED,),
    cure=_cure,
)
