"""How a VPC's instances resolve names: its two DNS attributes, and its DHCP option set."""

import re
from collections.abc import Iterator, Mapping
from typing import ClassVar, NamedTuple, Self

from undrift.aws.clients import Aws
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import (
    Call,
    Hazard,
    Item,
    Reading,
    Section,
    Shape,
    differing,
    on_any_change,
    one_by_one,
)
from undrift.kinds.ec2.base import ec2_id
from undrift.kinds.settings import Setting
from undrift.kinds.values import switch
from undrift.model.event import Effect
from undrift.model.finding import FindingKind
from undrift.model.incident import Change
from undrift.model.plan import Plan, Step
from undrift.model.resource import Items, Live, Refused

SUPPORT, HOSTNAMES = "dns/support", "dns/hostnames"
SWITCHES = {SUPPORT: "EnableDnsSupport", HOSTNAMES: "EnableDnsHostnames"}
OPTIONS = "dhcp/options"
NO_OPTIONS = "default"
AMAZON = ("AmazonProvidedDNS",)


class DnsSwitch(Setting, frozen=True):
    readers: ClassVar = {"support": switch, "hostnames": switch}


def _read_switches(aws: Aws, live: Live) -> Reading:
    """EC2 reads and writes one attribute a call."""
    items = {}
    for ref, name in SWITCHES.items():
        reply = aws.call("ec2", "DescribeVpcAttribute", VpcId=live.resource, Attribute=f"e{name[1:]}")
        items[ref] = str(reply[name]["Value"]).lower()
    return Reading(items)


def _switched(request: LoggedRequest) -> Iterator[Effect]:
    given = {ref: request.params[name]["value"].text for ref, name in SWITCHES.items()}
    yield Effect(request.params["vpcId"].text, {ref: value for ref, value in given.items() if value})


def _plan_switches(live: Live, target: Items) -> Plan:
    """Host names can be on only while support is."""
    refs = sorted(differing(live, target, "dns"), reverse=target.get(SUPPORT) == "true")
    params = {ref: {"VpcId": live.resource, SWITCHES[ref]: {"Value": target[ref] == "true"}} for ref in refs}
    return Plan([[Step("ec2", "ModifyVpcAttribute", params[ref], (ref,)) for ref in refs]] if refs else [])


DNS_OFF = Hazard(
    "dns-off",
    FindingKind.DEPENDENCY,
    "The VPC's DNS {key} {was} turned off, which nodes need to register and to resolve private endpoints.",
    lambda change, *_: change.after == "false",
)
DNS = Section(
    "dns",
    DnsSwitch,
    Shape.MAP,
    ("the change to DNS {key} of {resource}",) * 2,
    terraform=("aws_vpc", "aws_default_vpc"),
    calls=(Call("ec2", "ModifyVpcAttribute", _switched),),
    fetch=one_by_one(_read_switches, "InvalidVpcID.NotFound"),
    plan=_plan_switches,
    edition=2,
    reads=("ec2:DescribeVpcAttribute",),
    writes=("ec2:ModifyVpcAttribute",),
    listed_only=True,
    hazards=(DNS_OFF,),
    consequences=(DNS_OFF,),
)


class OptionSet(Item, frozen=True):
    id: str

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        return cls(value)

    def text(self) -> tuple[str, str]:
        if not re.fullmatch(f"{ec2_id('dopt')}|{NO_OPTIONS}", found := self.id.strip().lower()):
            raise Refused(f"{self.id!r} is neither {NO_OPTIONS} nor the id of a DHCP option set")
        return "options", found


class NameServers(NamedTuple):
    by_set: Mapping[str, tuple[str, ...]] = {}  # Of the sets that exist.
    resolver: bool = False  # Whether the VPC's own is on.
    named: frozenset[str] = frozenset()  # The sets that give a domain name.


def _prepare_options(aws: Aws, live: Live, target: Items) -> Live:
    if not differing(live, target, "dhcp"):
        return live
    by_set, named = {}, set()
    for found in aws.describe(
        "DescribeDhcpOptions", "DhcpOptions", "dhcp-options-id", {live.items[OPTIONS], target[OPTIONS]}
    ):
        options = {option["Key"]: option["Values"] for option in found.get("DhcpConfigurations", ())}
        by_set[found["DhcpOptionsId"]] = tuple(server["Value"] for server in options.get("domain-name-servers", ()))
        named |= {found["DhcpOptionsId"]} if options.get("domain-name") else set()
    resolver = (live.items.get(SUPPORT) or _read_switches(aws, live).items[SUPPORT]) == "true"
    return Reading({}, details=(NameServers(by_set, resolver, frozenset(named)),)).added_to(live)


def _plan_options(live: Live, target: Items) -> Plan:
    if not differing(live, target, "dhcp"):
        return Plan()
    if target[OPTIONS] not in (NO_OPTIONS, *live.detail(NameServers).by_set):
        return Plan(unfixable={OPTIONS: f"{target[OPTIONS]} has been deleted"})
    params = {"VpcId": live.resource, "DhcpOptionsId": target[OPTIONS]}
    return Plan([[Step("ec2", "AssociateDhcpOptions", params, (OPTIONS,))]])


def _to_unseen_servers(change: Change, live: Live, target: Items) -> bool:
    """The change may have been made because those servers had stopped answering."""
    servers = live.detail(NameServers)
    now, then = (servers.by_set.get(str(name), ()) for name in (change.before, change.after))
    resolver = target[SUPPORT] == "true" if SUPPORT in target else servers.resolver
    return then != now and not (then[:1] == AMAZON and resolver)


def _drops_domain(change: Change, live: Live, target: Items) -> bool:
    named = live.detail(NameServers).named
    return change.before in named and change.after not in named


DHCP = Section(
    "dhcp",
    OptionSet,
    Shape.ONE,
    ("the change to the DHCP options of {resource}",) * 2,
    terraform=("aws_vpc_dhcp_options_association",),
    calls=(
        Call(
            "ec2",
            "AssociateDhcpOptions",
            lambda r: [Effect(r.params["vpcId"].text, {OPTIONS: r.params["dhcpOptionsId"].text})],
        ),
    ),
    parse=lambda described: Reading({OPTIONS: described.get("DhcpOptionsId") or NO_OPTIONS}),
    prepare=_prepare_options,
    plan=_plan_options,
    edition=2,
    reads=("ec2:DescribeDhcpOptions",),
    writes=("ec2:AssociateDhcpOptions",),
    other_arns=("ec2:dhcp-options/",),
    listed_only=True,
    hazards=(
        Hazard(
            "unseen-name-servers",
            FindingKind.DEPENDENCY,
            "Nodes {were} sent to name servers that undrift cannot see to be working.",
            _to_unseen_servers,
        ),
        Hazard(
            "no-domain-name",
            FindingKind.DEPENDENCY,
            "Nodes {were} left without the domain name that they register under.",
            _drops_domain,
        ),
    ),
    consequences=(
        on_any_change(
            "other-dhcp",
            FindingKind.RISK,
            "New nodes {were} given other DHCP options, which can stop them joining. Running ones follow within hours.",
        ),
    ),
)
