"""Network ACLs: numbered entries in each direction, and subnets."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, Literal, Self

from msgspec.structs import replace

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import Fields, LoggedRequest
from undrift.kinds.base import Call, Footprint, Hazard, Item, Reading, Section, Shape, deletion
from undrift.kinds.ec2 import acl_order
from undrift.kinds.ec2.acl_order import Action, EntryWrite
from undrift.kinds.ec2.associations import Associations, Holders
from undrift.kinds.ec2.base import DIRECTIONS, Ec2Kind, ec2_creation, ec2_id, ec2_tags
from undrift.kinds.values import fields_of, service_from
from undrift.model.event import Effect
from undrift.model.finding import FindingKind
from undrift.model.incident import Change
from undrift.model.packets import Box, Service, Traffic, canonical_cidr, minus
from undrift.model.plan import Failure, Plan, Step
from undrift.model.resource import Items, Live, Refused, key_of, section_of, within

MAX_ENTRIES = 40  # For each direction and address family, with the quota fully raised.
PRIVATE = ("10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")
TERRAFORM = ("aws_network_acl", "aws_default_network_acl")
SUBNETS = Associations("network ACL", "NetworkAcl", "acl-")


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


def _entry_written(request: LoggedRequest) -> Iterator[Effect]:
    acl = request.params["networkAclId"].text
    try:
        deleted = not request.params["ruleAction"]
        yield Effect(acl, {_ref(request.params): None if deleted else _value(request.params)})
    except ValueError:
        yield Effect(acl, vague=True)


def _subnet_created(request: LoggedRequest) -> Iterator[Effect]:
    # A new subnet joins its VPC's default ACL, whose name is the VPC's id.
    subnet = request.response["subnet"]["subnetId"].text
    yield Effect(request.params["vpcId"].text, {f"subnets/{subnet}": ""}, among="acl-")


def _ipv6_changed(request: LoggedRequest) -> Iterator[Effect]:
    # AWS adds or removes IPv6 entries in the default ACL. It is read at once, but no item is named.
    if vpc := request.params["vpcId"].text or request.response["vpcId"].text:
        yield Effect(vpc, among="acl-")


def _step(acl: str, direction: str, write: EntryWrite) -> Step:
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


def _plan(live: Live, target: Items) -> Plan:
    """One chain: both directions' adds, then their deletes, then the subnets."""
    first: list[Step] = []
    last: list[Step] = []
    moves = SUBNETS.moves(live, target)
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
    steps = first + last + moves.steps
    return Plan([steps] if steps else [], unfixable, copies)


def lifted(change: Change, live: Items, target: Items) -> Traffic:
    """The packets that the entry denies now, and that the target allows."""
    direction = section_of(change.ref)
    if not change.before or Action.parse(change.before).allows:
        return []
    earlier = (action.box for number, action in actions(live, direction).items() if number < int(key_of(change.ref)))
    return acl_order.split(actions(target, direction), minus([Action.parse(change.before).box], earlier))[0]


def _is_public(traffic: Traffic) -> bool:
    return bool(minus(traffic, (Box.of(cidr, Service(-1)) for cidr in PRIVATE)))


def _lifts_public_deny(change: Change, live: Live, target: Items) -> bool:
    return _is_public(lifted(change, live.items, target))


def _leaves_public_deny(change: Change, live: Live, target: Items) -> bool:
    holder = live.detail(Holders).described.get(change.ref)
    items = KIND.parse(holder).items if holder else {}
    entries = (Change(ref, value, None) for ref, value in items.items() if section_of(ref) in DIRECTIONS)
    return any(_is_public(lifted(entry, items, target)) for entry in entries)


LEAVES_DENY = Hazard(
    "leaves-deny",
    FindingKind.RISK,
    "The subnet {key} {was} moved from behind a deny of public addresses.",
    _leaves_public_deny,
)


def _entries(direction: str) -> Section:
    def parse(described: Json) -> Reading:
        own = (e for e in described["Entries"] if e["Egress"] == (direction == "egress"))
        entries = (Fields(entry) for entry in own if entry["RuleNumber"] <= acl_order.LAST_NUMBER)
        return Reading({_ref(entry): _value(entry) for entry in entries})

    def validate(aws: Aws, live: Live, items: Items) -> None:
        families = [action.ipv6 for action in actions(items, direction).values()]
        if max(families.count(True), families.count(False)) > MAX_ENTRIES:
            raise Refused(f"an ACL holds at most {MAX_ENTRIES} entries a direction and family", ref=direction)

    def cuts(live: Items, target: Items, baseline: Items) -> bool:
        have, want, base = (actions(items, direction) for items in (live, target, baseline))
        return not acl_order.Agreement(have, base).allowed_by(want)

    writes = [f"{verb}NetworkAclEntry" for verb in ("Create", "Replace", "Delete")]
    return Section(
        direction,
        Entry,
        Shape.LIST,
        ("entry {key} of {resource}", f"the removal of {direction} entry {{key}} from {{resource}}"),
        terraform=(*TERRAFORM, "aws_network_acl_rule"),
        calls=(
            *(Call("ec2", name, _entry_written) for name in writes),
            *(Call("ec2", f"{verb}VpcCidrBlock", _ipv6_changed) for verb in ("Associate", "Disassociate")),
        ),
        parse=parse,
        plan=_plan,
        writes=tuple(f"ec2:{name}" for name in writes),
        validate=validate,
        cuts=cuts,
        hazards=(
            Hazard(
                "lifts-deny",
                FindingKind.RISK,
                "Entry {key}'s deny of public addresses {was} lifted.",
                _lifts_public_deny,
            ),
        ),
    )


class NetworkAcl(Ec2Kind):
    name = SUBNETS.holder
    pattern, prefix, arn = ec2_id("acl"), "acl-", "ec2:network-acl/"
    link = "vpcconsole/home?region={region}#NetworkAclDetails:networkAclId={id}"
    noun, id_filter = "NetworkAcl", "network-acl-id"
    sections = (
        *map(_entries, DIRECTIONS),
        replace(
            SUBNETS.section(
                _plan,
                (*TERRAFORM, "aws_network_acl_association"),
                Call("ec2", "CreateSubnet", _subnet_created, indexed=False),
            ),
            hazards=(LEAVES_DENY,),
        ),
        ec2_tags(*TERRAFORM),
    )
    creations = (ec2_creation("CreateNetworkAcl", lambda reply: reply["networkAcl"]["networkAclId"], {}, *DIRECTIONS),)
    deletions = (
        deletion("ec2", "DeleteNetworkAcl", lambda r: r.params["networkAclId"].text),
        Call("ec2", "DeleteVpc", lambda r: [Effect(r.params["vpcId"].text, among="acl-")]),
    )
    reads = ("ec2:DescribeNetworkAcls",)
    errors: ClassVar = {
        "NetworkAclEntryAlreadyExists": Failure.CONFLICT,
        "InvalidNetworkAclEntry.NotFound": Failure.CONFLICT,
        "InvalidAssociationID.NotFound": Failure.CONFLICT,
    }

    def identify(self, described: Json) -> Live:
        vpc = described["VpcId"]
        return Live(described["NetworkAclId"], {}, vpc, names=(vpc,) if described["IsDefault"] else ())

    def members(self, aws: Aws, cluster: Footprint) -> Iterable[str]:
        acls = map(self.parse, cluster.listing(self.noun).values())
        return [acl.resource for acl in acls if cluster.subnets & within(acl.items, "subnets").keys()]


KIND = NetworkAcl()
