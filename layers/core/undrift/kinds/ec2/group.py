"""Security groups: rules in each direction."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from undrift.aws.clients import Aws, Json
from undrift.kinds.base import Footprint, Hazard, Reading, Section, Shape, called
from undrift.kinds.controllers import CLUSTER_KEYS, controller_owned
from undrift.kinds.ec2.base import DIRECTIONS, Ec2Kind, ec2_creation, ec2_id, ec2_tags
from undrift.kinds.ec2.controller_rules import looks_like_a_controllers
from undrift.kinds.ec2.group_calls import DELETION, rule_calls
from undrift.kinds.ec2.rules import Listed, Reach, Rule, from_listing, from_permissions, missed, would_cut
from undrift.kinds.tags import UNSELECTED, tag_items, tag_reading
from undrift.model.finding import FindingKind
from undrift.model.plan import Failure, Plan, Step
from undrift.model.resource import Items, Live, section_of, within

CLASSIC_BALANCER = "k8s-elb-"
TERRAFORM = ("aws_security_group", "aws_default_security_group")


def _reach(keys: Iterable[str]) -> list[Reach]:
    return [Reach.parse(key) for key in keys]


def _spare(removals: list[str], adds: list[str], have: Items) -> list[str] | None:
    """Unwanted rules that can go before the adds, one for each; None if there are too few.

    The quota counts IPv4 and IPv6 rules apart, and a reference counts towards both.
    """
    candidates, needed = {key: Reach.parse(key) for key in removals}, _reach(adds)
    wanted = _reach(have.keys() - candidates.keys())
    # Most can go whatever else does. The others can only while further unwanted rules stand in for them.
    delicate = set(missed(candidates.values(), needed, wanted))
    kept, gone = {*wanted, *candidates.values()}, set[Reach]()
    spare: list[str] = []
    for add in needed:
        frees = (k for k, r in list(candidates.items()) if not r.is_cidr or not add.is_cidr or r.ipv6 == add.ipv6)
        for key in frees:
            rule = candidates.pop(key)  # If it cannot go now, it cannot once more have gone.
            at_stake = delicate & (gone | {rule}) if delicate else ()
            if not at_stake or not would_cut(at_stake, needed, list(kept - {rule})):
                spare.append(key)
                gone.add(rule)
                kept.remove(rule)
                break
        else:
            return None
    return spare


def _write(live: Live, verb: str, direction: str, keys: list[str], descriptions: Items) -> list[Step]:
    refs = tuple(f"{direction}/{key}" for key in keys)
    permissions = [
        Reach.parse(key).permission(descriptions[key], live.notes.get(ref, ""))
        for key, ref in zip(keys, refs, strict=True)
    ]
    params = {"GroupId": live.resource, "IpPermissions": permissions}
    return [Step("ec2", verb + direction.title(), params, refs)] if keys else []


def _revoke(live: Live, direction: str, keys: list[str]) -> list[Step]:
    refs = tuple(f"{direction}/{key}" for key in keys)
    params = {"GroupId": live.resource, "SecurityGroupRuleIds": [live.ids[ref] for ref in refs]}
    return [Step("ec2", f"RevokeSecurityGroup{direction.title()}", params, refs)] if keys else []


def _edited_in_place(live: Live, direction: str, adds: list[str], removals: list[str]) -> dict[str, str]:
    """Each missing rule whose id an unwanted one has now, with that one."""
    by_id = {live.ids.get(f"{direction}/{key}"): key for key in removals}
    earlier = {key: live.earlier_ids.get(f"{direction}/{key}", "") for key in adds}
    # Of two forms that one rule has had, only one can have it back.
    return {key: by_id.pop(rule_id) for key, rule_id in earlier.items() if rule_id in by_id}


def _modify(live: Live, direction: str, pairs: dict[str, str], descriptions: Items) -> list[Step]:
    """A rule that is changed in place keeps its tags, and the id by which Terraform knows it."""
    rules = [
        {
            "SecurityGroupRuleId": live.ids[f"{direction}/{now}"],
            "SecurityGroupRule": Reach.parse(key).request(descriptions[key]),
        }
        for key, now in pairs.items()
    ]
    refs = tuple(f"{direction}/{key}" for pair in pairs.items() for key in pair)
    return (
        [Step("ec2", "ModifySecurityGroupRules", {"GroupId": live.resource, "SecurityGroupRules": rules}, refs)]
        if rules
        else []
    )


def _new_ids(step: Step, reply: Json) -> Items:
    made = reply.get("SecurityGroupRules", ())
    return {f"{section_of(step.refs[0])}/{from_listing(rule).key}": rule["SecurityGroupRuleId"] for rule in made}


def _plan(live: Live, target: Items) -> Plan:
    """Add in both directions, then revoke by id: revoking by properties can succeed without removing anything."""
    first: list[Step] = []
    last: list[Step] = []
    unfixable: Items = {}
    for direction in DIRECTIONS:
        have, want = within(live.items, direction), within(target, direction)
        adds, removals = sorted(want.keys() - have.keys()), sorted(have.keys() - want.keys())
        pairs = _edited_in_place(live, direction, adds, removals)
        adds, removals = sorted(set(adds) - pairs.keys()), sorted(set(removals) - set(pairs.values()))
        spare = _spare(removals, adds, have) if live.full and adds else []
        if spare is None:
            why = "the group is full, and no unwanted rule can go first without cutting traffic"
            unfixable |= {f"{direction}/{key}": why for key in (*adds, *removals, *pairs, *pairs.values())}
            continue
        first += _revoke(live, direction, spare)
        restore = _write(live, "AuthorizeSecurityGroup", direction, spare, have)
        for step in _write(live, "AuthorizeSecurityGroup", direction, adds, want):
            first.append(replace(step, restore=next(iter(restore), None)))
        reworded = sorted(key for key in want.keys() & have.keys() if want[key] != have[key])
        first += _write(live, "UpdateSecurityGroupRuleDescriptions", direction, reworded, want)
        # It takes the present form away too, so it waits with the removals until every add has succeeded.
        last += _modify(live, direction, pairs, want)
        last += _revoke(live, direction, sorted(set(removals) - set(spare)))
    return Plan([first + last] if first or last else [], unfixable)


def _reading(rules: dict[str, Listed], owner: str) -> Reading:
    # Restoring a reference to another account's group takes that account's id.
    notes = {ref: rule.account for ref, rule in rules.items() if rule.account not in ("", owner)}
    return Reading({ref: rule.description for ref, rule in rules.items()}, notes=notes)


def _with_listing(live: Live, listing: list[Json]) -> Live:
    """The listing's rules, with their ids, in place of the described ones."""
    rules, ids = {}, {}
    for described in listing:
        rule = from_listing(described)
        ref = f"{'egress' if described['IsEgress'] else 'ingress'}/{rule.key}"
        rules[ref], ids[ref] = rule, described["SecurityGroupRuleId"]
    rest = {ref: value for ref, value in live.items.items() if section_of(ref) not in DIRECTIONS}
    reading = _reading(rules, listing[0].get("GroupOwnerId", "") if listing else "")
    return reading.added_to(replace(live, items=rest, ids=ids, notes={}))


def _rules(direction: str, field: str) -> Section:
    def parse(described: Json) -> Reading:
        rules = {f"{direction}/{rule.key}": rule for rule in from_permissions(described.get(field, ()))}
        return _reading(rules, described.get("OwnerId", ""))

    def cuts(live: Items, target: Items, baseline: Items) -> bool:
        have, want, base = (within(items, direction).keys() for items in (live, target, baseline))
        return bool(have - want and base - want) and would_cut(_reach(have - want), _reach(base - want), _reach(want))

    verbs = ("AuthorizeSecurityGroup", "RevokeSecurityGroup", "UpdateSecurityGroupRuleDescriptions")
    return Section(
        direction,
        Rule,
        Shape.LIST,
        called(f"{direction} rule"),
        terraform=(*TERRAFORM, "aws_security_group_rule", f"aws_vpc_security_group_{direction}_rule"),
        calls=rule_calls(direction),
        parse=parse,
        plan=_plan,
        reads=("ec2:DescribeSecurityGroupRules",),
        writes=(*(f"ec2:{verb}{direction.title()}" for verb in verbs), "ec2:ModifySecurityGroupRules"),
        new_ids=_new_ids,
        other_arns=("ec2:security-group-rule/", "ec2:prefix-list/"),
        cuts=cuts,
    )


def _tags(described: Json) -> Reading:
    reading = tag_reading(tag_items(described.get("Tags")))
    made_by_eks = any(tag["Key"] == "aws:eks:cluster-name" for tag in described.get("Tags", ()))
    return reading._replace(others=reading.others | {"tags/Name"}) if made_by_eks else reading


class TaggedBeside(NamedTuple):
    """The tags of the other groups that this group's instances are in."""

    refs: frozenset[str] = frozenset()


def _prepare_tags(aws: Aws, live: Live, target: Items) -> Live:
    if not any(map(CLUSTER_KEYS.fullmatch, target.keys() - live.items.keys())):
        return live
    reservations = aws.describe("DescribeInstances", "Reservations", "instance.group-id", [live.resource])
    instances = (instance for each in reservations for instance in each["Instances"])
    beside = {group["GroupId"] for instance in instances for group in instance.get("SecurityGroups", ())}
    tags = (tag_items(group.get("Tags")) for group in KIND.describe(aws, sorted(beside - {live.resource})))
    return Reading({}, details=(TaggedBeside(frozenset(ref for its in tags for ref in its)),)).added_to(live)


TAGGED_TWICE = Hazard(
    "tagged-twice",
    FindingKind.DEPENDENCY,
    "Tag {key} {was} on two groups of one node, which stops its load balancers' targets from being registered.",
    lambda c, live, _: (
        c.before is None and bool(CLUSTER_KEYS.fullmatch(c.ref)) and c.ref in live.detail(TaggedBeside).refs
    ),
)
TAGGED_TOO = Hazard(
    "tagged-too",
    FindingKind.RISK,
    "Tag {key} {was} added. A node with two such groups has no load balancer targets registered.",
    lambda change, *_: change.before is None and bool(CLUSTER_KEYS.fullmatch(change.ref)),
)
OWN_TAGS = replace(
    ec2_tags(*TERRAFORM),
    parse=_tags,
    prepare=_prepare_tags,
    reads=("ec2:DescribeInstances",),
    hazards=(TAGGED_TWICE,),
    consequences=(*UNSELECTED, TAGGED_TOO),
)


def _guardable(groups: Iterable[Json]) -> Iterable[str]:
    for group in groups:
        if not group["GroupName"].startswith(CLASSIC_BALANCER) and not controller_owned(tag_items(group.get("Tags"))):
            yield group["GroupId"]


class SecurityGroup(Ec2Kind):
    name = "security group"
    pattern, prefix, arn = ec2_id("sg"), "sg-", "ec2:security-group/"
    link = "ec2/home?region={region}#SecurityGroup:groupId={id}"
    noun, id_filter = "SecurityGroup", "group-id"
    sections = (
        _rules("ingress", "IpPermissions"),
        _rules("egress", "IpPermissionsEgress"),
        OWN_TAGS,
    )
    # In a VPC with IPv6 it has a second egress rule, which the record does not show.
    creations = (
        ec2_creation("CreateSecurityGroup", lambda reply: reply["groupId"], {"egress/all 0.0.0.0/0": ""}, "ingress"),
    )
    deletions = (DELETION,)
    reads = ("ec2:DescribeSecurityGroups",)
    errors: ClassVar = {
        "InvalidPermission.Duplicate": Failure.CONFLICT,
        "InvalidPermission.NotFound": Failure.CONFLICT,
        "InvalidSecurityGroupRuleId.NotFound": Failure.CONFLICT,
    }

    def __init__(self) -> None:
        self._is_classic_balancer: dict[str, bool] = {}  # A group's name never changes.

    def identify(self, described: Json) -> Live:
        return Live(described["GroupId"], {}, described.get("VpcId", ""), (described["GroupName"],))

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        return _guardable(self.matching(aws, "vpc-id", [vpc or "*"]))

    def members(self, aws: Aws, cluster: Footprint) -> Iterable[str]:
        return _guardable(found for group, found in cluster.listing(self.noun).items() if group in cluster.groups)

    def read(self, aws: Aws, resources: Sequence[str], sections: Collection[str], ids: bool = False) -> dict[str, Live]:
        """Only the rule listing has ids, and only the group has tags: most reads need one of the two."""
        listed = ids and any(direction in sections for direction in DIRECTIONS)
        rules: dict[str, list[Json]] = defaultdict(list)
        if listed:
            for rule in aws.describe("DescribeSecurityGroupRules", "SecurityGroupRules", "group-id", resources):
                rules[rule["GroupId"]].append(rule)
        # An empty rule list does not prove that the group exists.
        only_rules = set(rules) if set(sections) <= set(DIRECTIONS) else set()
        lives = super().read(aws, [group for group in resources if group not in only_rules], sections)
        lives |= {group: Live(group, {}) for group in only_rules}
        if listed:
            lives = {group: _with_listing(live, rules[group]) for group, live in lives.items()}
        return self._mark_others(aws, lives, "ingress" in sections)

    def _mark_others(self, aws: Aws, lives: dict[str, Live], ingress: bool) -> dict[str, Live]:
        # A Classic load balancer's rule has no description: only its peer's name gives it away.
        bare = {
            group: {
                ref: peer
                for ref, description in live.items.items()
                if ingress and not description and ref.startswith("ingress/all sg-")
                if (peer := ref.rpartition(" ")[2]) != group
            }
            for group, live in lives.items()
        }
        known = self._is_classic_balancer
        known |= {group: live.names[0].startswith(CLASSIC_BALANCER) for group, live in lives.items() if live.names}
        unknown = sorted({peer for peers in bare.values() for peer in peers.values()} - known.keys())
        for found in self.describe(aws, unknown):
            known[found["GroupId"]] = found["GroupName"].startswith(CLASSIC_BALANCER)
        for group, live in lives.items():
            others = {ref for ref, text in live.items.items() if looks_like_a_controllers(group, ref, text)}
            others |= {ref for ref, peer in bare[group].items() if known.get(peer)}
            if others:
                lives[group] = replace(live, others=live.others | others)
        return lives


KIND = SecurityGroup()
