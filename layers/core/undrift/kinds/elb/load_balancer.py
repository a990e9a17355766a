"""Application, network and gateway load balancers: the web ACL, security groups and listed attributes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from undrift.aws.clients import Aws, Json, batches, error_code, halving
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import Call, Footprint, Kind, Reading, Section, Selector, Shape, born, called, deletion, swaps
from undrift.kinds.controllers import BALANCER_CONTROLLER, controller_owned, tagged_for
from undrift.kinds.ec2.base import Group
from undrift.kinds.elb.attributes import ATTRIBUTES, worth_listing
from undrift.kinds.elb.web_acl import ABSENT, ATTACHED, ELB, WEB_ACL, takes_one
from undrift.kinds.tags import TAGS, Tagging, added, removed, tag_calls, tag_items, tag_list, tag_reading, tagged
from undrift.model.event import Effect
from undrift.model.incident import Caller
from undrift.model.plan import Failure, Plan, Step
from undrift.model.resource import Baseline, Items, Live, changed, section_of, within

TERRAFORM = ("aws_lb", "aws_alb")
BATCH = 20  # ARNs in a describe call.
# An NLB's setting that is written with its groups. It defaults to `on`, which can cut PrivateLink traffic.
PRIVATE_LINK = "EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic"

TAGGING = Tagging(
    "elbv2",
    "AddTags",
    lambda arn, tags: {"ResourceArns": [arn], "Tags": tag_list(tags)},
    "RemoveTags",
    lambda arn, keys: {"ResourceArns": [arn], "TagKeys": keys},
)


def _arn(request: LoggedRequest) -> str:
    return request.params["loadBalancerArn"].text


def _arns(request: LoggedRequest) -> list[str]:
    return [arn.text for arn in request.params["resourceArns"].each()]


def _groups_set(request: LoggedRequest) -> Iterator[Effect]:
    groups: dict[str, str | None] = {f"security_groups/{g.text}": "" for g in request.params["securityGroups"].each()}
    yield Effect(_arn(request), groups, cleared=("security_groups",))


def _described(aws: Aws, operation: str, key: str, field: str, arns: Collection[str]) -> Iterator[Json]:
    """One missing ARN fails the whole call, so a batch that fails is split."""

    def missing(error: Exception) -> bool:
        return error_code(error) == "LoadBalancerNotFound"

    for batch in batches(arns, BATCH):
        for _, reply in halving(lambda part: aws.call("elbv2", operation, **{field: part}), batch, missing):
            if not isinstance(reply, Exception):
                yield from reply[key]
            elif not missing(reply):
                raise reply


class PrivateLink(NamedTuple):
    enforced: str = ""


def _parse_groups(described: Json) -> Reading:
    groups = {f"security_groups/{group}": "" for group in described.get("SecurityGroups", ())}
    return Reading(groups, details=(PrivateLink(described.get(PRIVATE_LINK, "")),))


def _plan_groups(live: Live, target: Items) -> Plan:
    refs = tuple(ref for ref in changed(live.items, target) if section_of(ref) == "security_groups")
    groups = sorted(within(target, "security_groups"))  # The call replaces the whole set.
    if not refs or not groups:
        return Plan(unfixable=dict.fromkeys(refs, "a load balancer cannot lose its last security group"))
    params = {"LoadBalancerArn": live.resource, "SecurityGroups": groups}
    if enforced := live.detail(PrivateLink).enforced:
        params[PRIVATE_LINK] = enforced
    return Plan([[Step("elbv2", "SetSecurityGroups", params, refs)]])


SECURITY_GROUPS = Section(
    "security_groups",
    Group,
    Shape.LIST,
    called("security group"),
    terraform=TERRAFORM,
    calls=(Call(ELB, "SetSecurityGroups", _groups_set),),
    parse=_parse_groups,
    plan=_plan_groups,
    reads=("ec2:GetSecurityGroupsForVpc",),  # ELB checks the groups with its caller's rights.
    writes=(f"{ELB}:SetSecurityGroups",),
    cuts=swaps("security_groups"),
)


def _fetch_tags(aws: Aws, arns: Collection[str]) -> dict[str, Reading]:
    described = _described(aws, "DescribeTags", "TagDescriptions", "ResourceArns", arns)
    return {tags["ResourceArn"]: tag_reading(tag_items(tags.get("Tags"))) for tags in described}


BALANCER_TAGS = replace(
    TAGS,
    terraform=TERRAFORM,
    calls=tag_calls(
        ELB,
        Selector("resourceArns", "arn"),
        AddTags=lambda request: tagged(_arns(request), added(request.params["tags"])),
        RemoveTags=lambda request: tagged(_arns(request), removed(request.params["tagKeys"])),
    ),
    fetch=_fetch_tags,
    plan=TAGGING.plan,
    reads=(f"{ELB}:DescribeTags",),
    writes=(f"{ELB}:AddTags", f"{ELB}:RemoveTags"),
)


def with_tags(aws: Aws, vpc: str | None) -> list[tuple[Json, Items]]:
    listed = aws.pages("elbv2", "DescribeLoadBalancers", "LoadBalancers", PageSize=400)
    found = {balancer["LoadBalancerArn"]: balancer for balancer in listed if vpc in (None, balancer.get("VpcId"))}
    return [(found[arn], tags.items) for arn, tags in _fetch_tags(aws, list(found)).items()]


def _guardable(balancers: Iterable[tuple[Json, Items]]) -> list[str]:
    """Of a controller's load balancer only the web ACL is guarded."""
    arns = ((balancer["LoadBalancerArn"], tags) for balancer, tags in balancers)
    return [arn for arn, tags in arns if takes_one(arn) or not controller_owned(tags)]


def _created(request: LoggedRequest) -> list[Effect]:
    return [born(made["loadBalancerArn"].text, {}, "web_acl") for made in request.response["loadBalancers"].each()]


class LoadBalancer(Kind):
    name = "load balancer"
    pattern = rf"arn:aws[a-z-]*:{ELB}:[a-z0-9-]+:\d{{12}}:loadbalancer/(?:app|net|gwy)/[\w-]+/\w+"
    arn, label = f"{ELB}:loadbalancer/", "{path[1]}/{path[2]}"
    link = "ec2/home?region={region}#LoadBalancer:loadBalancerArn={id}"
    creations = (Call(ELB, "CreateLoadBalancer", _created),)
    deletions = (deletion(ELB, "DeleteLoadBalancer", _arn),)
    reads = (f"{ELB}:DescribeLoadBalancers",)
    # A new web ACL or load balancer takes seconds to minutes to reach WAF.
    errors: ClassVar = {"WAFUnavailableEntityException": Failure.RETRYABLE, ABSENT: Failure.RETRYABLE}
    batch = 100  # WAF answers one lookup a second.
    indexed = False

    @cached_property
    def sections(self) -> tuple[Section, ...]:  # type: ignore[override]
        from undrift.kinds.elb.listeners import LISTENERS  # A repair of another kind should not wait for this import.

        return WEB_ACL, SECURITY_GROUPS, ATTRIBUTES, LISTENERS, BALANCER_TAGS

    def describe(self, aws: Aws, resources: Sequence[str]) -> Iterable[Json]:
        return _described(aws, "DescribeLoadBalancers", "LoadBalancers", "LoadBalancerArns", resources)

    def identify(self, described: Json) -> Live:
        return Live(described["LoadBalancerArn"], {}, described.get("VpcId", ""))

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        return _guardable(with_tags(aws, vpc))

    def members(self, aws: Aws, cluster: Footprint) -> Iterable[str]:
        own = [(balancer, tags) for balancer, tags in with_tags(aws, cluster.vpc) if tagged_for(cluster.name, tags)]
        cluster.groups.update(group for balancer, _ in own for group in balancer.get("SecurityGroups", ()))
        cluster.subnets.update(zone["SubnetId"] for balancer, _ in own for zone in balancer["AvailabilityZones"])
        cluster.balancers.update(balancer["LoadBalancerArn"] for balancer, _ in own)
        return _guardable(own)

    def lacking(self, baseline: Baseline) -> list[str]:
        return [] if baseline.sections == ("web_acl",) else super().lacking(baseline)

    def owned_by(self, baseline: Baseline, caller: Caller) -> bool:
        """`adopt` guards only the web ACL of a controller's. Its user agent can spare no other an alert."""
        controller = not caller.console and bool(BALANCER_CONTROLLER.search(caller.agent))
        return controller and baseline.sections == ("web_acl",)

    def adopt(self, live: Live) -> Baseline:
        """A controller keeps rewriting all but the web ACL. Having no web ACL is not worth enforcing."""
        pins = (ATTACHED,) if ATTACHED in live.items else ()
        sections: tuple[str, ...] = ("web_acl",) if pins else ()
        whole = super().adopt(live)
        if not controller_owned(live.items) and "tags" not in live.denied:
            sections += tuple(name for name in whole.sections if name != "web_acl")
        items = {
            ref: value
            for ref, value in whole.items.items()
            if section_of(ref) in sections and (section_of(ref) != "attributes" or worth_listing(ref, live.items))
        }
        return Baseline(live.resource, sections, items, pins=pins, unread=whole.unread)


KIND = LoadBalancer()
