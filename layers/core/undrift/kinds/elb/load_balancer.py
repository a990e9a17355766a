"""Application, network and gateway load balancers: the web ACL, security groups and listed attributes."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import ClassVar

from botocore.exceptions import ClientError

from undrift.aws.clients import Aws, Json, batches, error_code
from undrift.aws.fields import Request
from undrift.kinds.base import Call, Item, Kind, Section, Shape, deletion
from undrift.kinds.ec2.base import ec2_id
from undrift.kinds.elb import web_acl
from undrift.kinds.elb.web_acl import ATTACHED, WEB_ACL
from undrift.kinds.tags import (
    TAGGING_API_CALLS,
    TAGS,
    Tagging,
    added,
    check_count,
    controller_owned,
    controller_tags,
    removed,
    tag_items,
    tag_list,
    tagged,
)
from undrift.kinds.values import switch
from undrift.model.event import Effect
from undrift.model.incident import Change
from undrift.model.plan import Failure, Plan, Step
from undrift.model.resource import Baseline, Items, Live, Refused, changed, key_of, section_of, within

ELB = "elasticloadbalancing"
BATCH = 20  # ARNs in a describe call, and attributes in a write.
# An NLB's setting that is written with its groups. It defaults to `on`, which can cut PrivateLink traffic.
PRIVATE_LINK = "EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic"

# What `adopt` lists. A baseline may list any other attribute too.
SECURITY_ATTRIBUTES = re.compile(
    r"attributes/(deletion_protection\.|(access|connection)_logs\.s3\.|waf\.fail_open\.|ipv6\.deny_all_igw_traffic"
    r"|routing\.http\.(desync_mitigation_mode|drop_invalid_header_fields\.|xff_header_processing\.))"
)

TAGGING = Tagging(
    "elbv2",
    "AddTags",
    lambda arn, tags: {"ResourceArns": [arn], "Tags": tag_list(tags)},
    "RemoveTags",
    lambda arn, keys: {"ResourceArns": [arn], "TagKeys": keys},
)


class Group(Item, frozen=True):
    id: str

    def text(self) -> tuple[str, str]:
        if not re.fullmatch(ec2_id("sg"), group := self.id.strip().lower()):
            raise Refused(f"{self.id!r} is not a security group id")
        return group, ""


class Attribute(Item, frozen=True):
    key: str
    value: str = ""

    def text(self) -> tuple[str, str]:
        key = self.key.strip().lower()
        if not key.endswith((".enabled", "deny_all_igw_traffic")):
            return key, self.value
        return key, switch(self.value)


def _worth_listing(ref: str, items: Items) -> bool:
    """A log's bucket and prefix mean nothing while it is off."""
    log, dot, _ = ref.rpartition(".s3.")
    idle = bool(dot) and not ref.endswith(".enabled") and items.get(f"{log}.s3.enabled") != "true"
    return bool(SECURITY_ATTRIBUTES.match(ref)) and not idle


def _arn(request: Request) -> str:
    return request.params["loadBalancerArn"].text


def _arns(request: Request) -> list[str]:
    return [arn.text for arn in request.params["resourceArns"].each()]


def _groups_set(request: Request) -> Iterator[Effect]:
    groups: dict[str, str | None] = {f"security_groups/{g.text}": "" for g in request.params["securityGroups"].each()}
    yield Effect(_arn(request), groups, cleared=("security_groups",))


def _attributes_set(request: Request) -> Iterator[Effect]:
    # A Classic load balancer's call has the same source and name, and no ARN.
    if not request.params["loadBalancerName"]:
        pairs = added(request.params["attributes"])
        yield Effect(_arn(request), {f"attributes/{key}": value for key, value in pairs.items()})


def _described(aws: Aws, operation: str, key: str, field: str, arns: Sequence[str]) -> Iterator[Json]:
    """One missing ARN fails the whole call, so a batch that fails is split."""
    for batch in batches(arns, BATCH):
        try:
            yield from aws.call("elbv2", operation, **{field: batch})[key]
        except ClientError as error:
            if error_code(error) != "LoadBalancerNotFound":
                raise
            for half in batches(batch, (len(batch) + 1) // 2) if len(batch) > 1 else ():
                yield from _described(aws, operation, key, field, half)


def balancer_tags(aws: Aws, arns: Sequence[str]) -> dict[str, Items]:
    described = _described(aws, "DescribeTags", "TagDescriptions", "ResourceArns", arns)
    return {tags["ResourceArn"]: tag_items(tags.get("Tags")) for tags in described}


class LoadBalancer(Kind):
    name = "load balancer"
    pattern = rf"arn:aws[a-z-]*:{ELB}:[a-z0-9-]+:\d{{12}}:loadbalancer/(?:app|net|gwy)/[\w-]+/\w+"
    link = "ec2/home?region={region}#LoadBalancer:loadBalancerArn={id}"
    sections = (
        WEB_ACL,
        Section("security_groups", Group, Shape.LIST),
        Section("attributes", Attribute, Shape.MAP, listed_only=True),
        TAGS,
    )
    calls = (
        *web_acl.CALLS,
        Call(ELB, "SetSecurityGroups", ("security_groups",), _groups_set),
        Call(ELB, "ModifyLoadBalancerAttributes", ("attributes",), _attributes_set),
        Call(ELB, "AddTags", ("tags",), lambda r: tagged(_arns(r), added(r.params["tags"]))),
        Call(ELB, "RemoveTags", ("tags",), lambda r: tagged(_arns(r), removed(r.params["tagKeys"]))),
        *TAGGING_API_CALLS,
        deletion(ELB, "DeleteLoadBalancer", _arn),
    )
    reads = (
        *web_acl.READS,
        *(f"{ELB}:Describe{n}" for n in ("LoadBalancers", "LoadBalancerAttributes", "Tags")),
    )
    writes = (
        *web_acl.WRITES,
        *(f"{ELB}:{name}" for name in ("SetSecurityGroups", "ModifyLoadBalancerAttributes", "AddTags", "RemoveTags")),
    )
    errors: ClassVar = {
        # A new web ACL or load balancer takes seconds to minutes to reach WAF.
        "WAFUnavailableEntityException": Failure.RETRYABLE,
        web_acl.ABSENT: Failure.RETRYABLE,
    }
    batch = 100  # WAF answers one lookup a second.
    indexed = False

    def read(self, aws: Aws, resources: Sequence[str], sections: Collection[str], ids: bool = False) -> dict[str, Live]:
        described = _described(aws, "DescribeLoadBalancers", "LoadBalancers", "LoadBalancerArns", resources)
        found = {balancer["LoadBalancerArn"]: balancer for balancer in described}
        tags = balancer_tags(aws, list(found)) if "tags" in sections else {arn: {} for arn in found}
        acls = web_acl.attached(aws, [arn for arn in tags if "/app/" in arn and "web_acl" in sections])
        lives = {}
        for arn in tags:
            items = tags[arn] | {f"security_groups/{group}": "" for group in found[arn].get("SecurityGroups", ())}
            if arn in acls:
                items[ATTACHED] = acls[arn]
            if "attributes" in sections:
                attributes = aws.call("elbv2", "DescribeLoadBalancerAttributes", LoadBalancerArn=arn)["Attributes"]
                items |= {f"attributes/{pair['Key']}": pair.get("Value", "") for pair in attributes}
            facts = {PRIVATE_LINK: found[arn][PRIVATE_LINK]} if found[arn].get(PRIVATE_LINK) else {}
            lives[arn] = Live(arn, items, found[arn].get("VpcId", ""), others=controller_tags(tags[arn]), facts=facts)
        return lives

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        balancers = aws.pages("elbv2", "DescribeLoadBalancers", "LoadBalancers", PageSize=400)
        return [balancer["LoadBalancerArn"] for balancer in balancers if vpc in (None, balancer.get("VpcId"))]

    def adopt(self, live: Live) -> Baseline:
        """A controller keeps rewriting all but the web ACL. Having no web ACL is not worth enforcing."""
        pins = (ATTACHED,) if ATTACHED in live.items else ()
        sections: tuple[str, ...] = ("web_acl",) if pins else ()
        if not controller_owned(live.items):
            sections += ("security_groups", "attributes", "tags")
        items = {
            ref: value
            for ref, value in super().adopt(live).items.items()
            if section_of(ref) in sections and (section_of(ref) != "attributes" or _worth_listing(ref, live.items))
        }
        return Baseline(live.resource, sections, items, pins=pins)

    def validate(self, aws: Aws, live: Live, items: Items) -> None:
        check_count(items)
        if ATTACHED in items and "/app/" not in live.resource:
            raise Refused("only an Application Load Balancer takes a web ACL", ref=ATTACHED)
        if ATTACHED in items and items[ATTACHED].split(":")[3:5] != live.resource.split(":")[3:5]:
            raise Refused("a web ACL must be in its load balancer's account and Region", ref=ATTACHED)
        for ref in items:
            if section_of(ref) == "attributes" and ref not in live.items:
                raise Refused(f"this load balancer has no attribute {key_of(ref)!r}", ref=ref)

    def plan(self, live: Live, target: Items) -> Plan:
        differing = changed(live.items, target)
        plan = web_acl.plan(live, target)
        arn = {"LoadBalancerArn": live.resource}
        if refs := tuple(ref for ref in differing if section_of(ref) == "security_groups"):
            if groups := sorted(within(target, "security_groups")):  # The call replaces the whole set.
                params = arn | {"SecurityGroups": groups} | live.facts
                plan += Plan([[Step("elbv2", "SetSecurityGroups", params, refs)]])
            else:
                plan += Plan(unfixable=dict.fromkeys(refs, "a load balancer cannot lose its last security group"))
        for batch in batches((ref for ref in differing if section_of(ref) == "attributes"), BATCH):
            attributes = {"Attributes": tag_list({key_of(ref): target[ref] for ref in batch})}
            plan += Plan([[Step("elbv2", "ModifyLoadBalancerAttributes", arn | attributes, tuple(batch))]])
        return plan + TAGGING.plan(live, target)

    def obstacle(self, ref: str, found: str | None, want: str | None) -> str:
        # One bad pair would fail the other attributes' repair too.
        empty = section_of(ref) == "attributes" and ref.endswith(".s3.bucket") and want == ""
        return "ELB does not take an empty bucket name" if empty else ""

    def cuts(self, live: Items, target: Items, baseline: Items) -> bool:
        """The groups' rules are not read: any group that goes may stand in for one that is still missing."""
        have, want, base = (within(items, "security_groups").keys() for items in (live, target, baseline))
        return bool(have - want and base - want)

    def exposure(self, change: Change) -> str:
        detached = change.ref == ATTACHED and change.after is None
        return "The load balancer's web ACL was detached, leaving it open." if detached else ""


KIND = LoadBalancer()
