"""Network ACLs: numbered entries in each direction, and subnets."""

from collections.abc import Iterator
from typing import ClassVar, Literal, Self

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import Fields, Request
from undrift.kinds.base import Call, Item, Section, Shape, deletion
from undrift.kinds.ec2 import acl_order
from undrift.kinds.ec2.acl_order import Action, Write
from undrift.kinds.ec2.associations import SUBNETS, SubnetHolder, association_calls
from undrift.kinds.ec2.base import TAG_WRITES, ec2_id
from undrift.kinds.tags import EC2_TAG_CALLS, TAGS
from undrift.kinds.values import fields_of, service_from
from undrift.model.event import Effect
from undrift.model.packets import Service, canonical_cidr
from undrift.model.plan import Failure, Plan, Step
from undrift.model.resource import DIRECTIONS, Items, Live, Refused, within

MAX_ENTRIES = 40  # For each direction and address family, with the quota fully raised.


class Entry(Item, frozen=True):
    number: int
    action: Literal["allow", "deny"]
    protocol: str
    cidr: str
    ports: str | None = None
    icmp_type: int | None = None
    icmp_code: int | None = None

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        allows, service, cidr = Action.parse(value)
        return cls(int(key), "allow" if allows else "deny", service.name, cidr, *fields_of(service))

    def text(self) -> tuple[str, str]:
        if not 1 <= self.number <= acl_order.LAST_NUMBER:
            raise Refused(f"entry {self.number}: numbers run from 1 to 32766; AWS owns the final denies above")
        service = service_from(self.protocol, self.ports, self.icmp_type, self.icmp_code)
        cidr = canonical_cidr(self.cidr)
        if service.protocol == 58 and service.low != -1 and ":" not in cidr:
            raise Refused("AWS ignores an ICMPv6 type on an entry with an IPv4 CIDR")
        return str(self.number), str(Action(self.action == "allow", service, cidr))


def actions(items: Items, direction: str) -> dict[int, Action]:
    return {int(number): Action.parse(value) for number, value in within(items, direction).items()}


def _ref(entry: Fields) -> str:
    return f"{'egress' if entry['egress'].text == 'true' else 'ingress'}/{int(entry['ruleNumber'].text)}"


def _value(entry: Fields) -> str:
    """From a described entry, or from a request: the two differ only in case and in one name."""
    protocol = entry["aclProtocol"].text or entry["protocol"].text
    cidr = canonical_cidr(entry["cidrBlock"].text or entry["ipv6CidrBlock"].text)
    probe = Service.of(protocol, 0, 0)
    if probe.ports:
        service = Service.of(protocol, entry["portRange"]["from"].number, entry["portRange"]["to"].number)
    elif probe.protocol == 58 and ":" not in cidr:
        service = Service(58)
    else:
        service = Service.of(protocol, entry["icmpTypeCode"]["type"].number, entry["icmpTypeCode"]["code"].number)
    return str(Action(entry["ruleAction"].text.lower() == "allow", service, cidr))


def _entry_written(request: Request) -> Iterator[Effect]:
    acl = request.params["networkAclId"].text
    try:
        deleted = not request.params["ruleAction"]
        yield Effect(acl, {_ref(request.params): None if deleted else _value(request.params)})
    except ValueError:
        yield Effect(acl, vague=True)


def _subnet_created(request: Request) -> Iterator[Effect]:
    # A new subnet joins its VPC's default ACL, whose name is the VPC's id.
    subnet = request.response["subnet"]["subnetId"].text
    yield Effect(request.params["vpcId"].text, {f"subnets/{subnet}": ""}, among="acl-")


def _ipv6_changed(request: Request) -> Iterator[Effect]:
    # AWS adds or removes IPv6 entries in the default ACL. It is read at once, but no item is named.
    if vpc := request.params["vpcId"].text or request.response["vpcId"].text:
        yield Effect(vpc, among="acl-")


def _step(acl: str, direction: str, write: Write) -> Step:
    params: Json = {"NetworkAclId": acl, "Egress": direction == "egress", "RuleNumber": write.number}
    if write.action:
        allows, service, cidr = write.action
        params |= {"RuleAction": "allow" if allows else "deny", "Protocol": str(service.protocol)}
        params["Ipv6CidrBlock" if ":" in cidr else "CidrBlock"] = cidr
        if service.ports:
            params["PortRange"] = {"From": service.low, "To": service.high}
        elif service.is_icmp:
            params["IcmpTypeCode"] = {"Type": service.low, "Code": service.high}
    restore = _step(acl, direction, write.restore) if write.restore else None
    return Step("ec2", f"{write.verb}NetworkAclEntry", params, (f"{direction}/{write.number}",), restore)


class NetworkAcl(SubnetHolder):
    name = "network ACL"
    pattern, prefix = ec2_id("acl"), "acl-"
    link = "vpcconsole/home?region={region}#NetworkAclDetails:networkAclId={id}"
    noun, id_filter = "NetworkAcl", "network-acl-id"
    sections = (Section("ingress", Entry, Shape.LIST), Section("egress", Entry, Shape.LIST), SUBNETS, TAGS)
    calls = (
        Call("ec2", "CreateNetworkAclEntry", DIRECTIONS, _entry_written),
        Call("ec2", "ReplaceNetworkAclEntry", DIRECTIONS, _entry_written),
        Call("ec2", "DeleteNetworkAclEntry", DIRECTIONS, _entry_written),
        Call("ec2", "CreateSubnet", ("subnets",), _subnet_created, indexed=False),
        Call("ec2", "AssociateVpcCidrBlock", DIRECTIONS, _ipv6_changed),
        Call("ec2", "DisassociateVpcCidrBlock", DIRECTIONS, _ipv6_changed),
        *association_calls(noun, "acl-"),
        *EC2_TAG_CALLS,
        deletion("ec2", "DeleteNetworkAcl", lambda r: r.params["networkAclId"].text),
        Call("ec2", "DeleteVpc", (), lambda r: [Effect(r.params["vpcId"].text, among="acl-")]),
    )
    reads = ("ec2:DescribeNetworkAcls", "ec2:DescribeSubnets")
    writes = (
        "ec2:CreateNetworkAclEntry",
        "ec2:ReplaceNetworkAclEntry",
        "ec2:DeleteNetworkAclEntry",
        "ec2:ReplaceNetworkAclAssociation",
        *TAG_WRITES,
    )
    errors: ClassVar = {
        "NetworkAclEntryAlreadyExists": Failure.CONFLICT,
        "InvalidNetworkAclEntry.NotFound": Failure.CONFLICT,
        "InvalidAssociationID.NotFound": Failure.CONFLICT,
    }

    def parse(self, described: Json) -> Live:
        entries = [Fields(e) for e in described["Entries"] if e["RuleNumber"] <= acl_order.LAST_NUMBER]
        ids = self.associations(described)
        items = {_ref(entry): _value(entry) for entry in entries} | dict.fromkeys(ids, "")
        return self.live(described, items, ids=ids, names=(described["VpcId"],) if described["IsDefault"] else ())

    def validate(self, aws: Aws, live: Live, items: Items) -> None:
        super().validate(aws, live, items)
        for direction in DIRECTIONS:
            families = [action.ipv6 for action in actions(items, direction).values()]
            if max(families.count(True), families.count(False)) > MAX_ENTRIES:
                raise Refused(f"an ACL holds at most {MAX_ENTRIES} entries a direction and family", ref=direction)

    def plan(self, live: Live, target: Items) -> Plan:
        first: list[Step] = []
        last: list[Step] = []
        moves = self.plan_subnets(live, target)
        unfixable = dict(moves.unfixable)
        copies: Items = {}
        for direction in DIRECTIONS:
            have, want = actions(live.items, direction), actions(target, direction)
            reserved = set(map(int, within(live.baseline, direction)))  # No copy may take such an entry's place.
            order = acl_order.safe_order(have, want, live.full, reserved)
            if order is None:
                why = "the ACL's quota or numbering leaves no order of writes that keeps traffic flowing"
                unfixable |= {f"{direction}/{n}": why for n in have | want if have.get(n) != want.get(n)}
                continue
            first += [_step(live.resource, direction, write) for write in order.first]
            last += [_step(live.resource, direction, write) for write in order.last]
            copies |= {f"{direction}/{number}": str(action) for number, action in order.copies.items()}
        steps = first + last + moves.steps  # A subnet comes back to entries that are already right.
        return Plan([steps] if steps else [], unfixable, copies) + super().plan(live, target)

    def cuts(self, live: Items, target: Items, baseline: Items) -> bool:
        return any(
            not acl_order.Agreement(actions(live, d), actions(baseline, d)).allowed_by(actions(target, d))
            for d in DIRECTIONS
        )


KIND = NetworkAcl()
