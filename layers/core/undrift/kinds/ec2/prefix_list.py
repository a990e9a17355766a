"""The account's own prefix lists that a rule or a route names: their entries."""

from collections.abc import Iterable, Iterator, Sequence
from ipaddress import ip_network
from typing import ClassVar, NamedTuple

from undrift.aws.clients import Aws, Json, batches
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import (
    Call,
    Footprint,
    Hazard,
    Item,
    Kind,
    Reading,
    Section,
    Shape,
    called,
    deletion,
    differing,
    items_of,
    on_removal,
    one_by_one,
    swaps,
)
from undrift.kinds.ec2.base import ec2_id
from undrift.kinds.eks.base import clusters_of
from undrift.model.event import Effect
from undrift.model.finding import FindingKind
from undrift.model.incident import Change
from undrift.model.packets import canonical_cidr
from undrift.model.plan import Failure, Plan, Step
from undrift.model.resource import Items, Live, Refused, key_of

BATCH = 100  # Entries that one call adds, and that it removes.


class ListEntry(Item, frozen=True):
    cidr: str
    description: str = ""

    def text(self) -> tuple[str, str]:
        if len(self.description) > 255:
            raise Refused("an entry's description has at most 255 characters")
        return canonical_cidr(self.cidr), self.description


class ListVersion(NamedTuple):
    number: int = 0


def _read_entries(aws: Aws, live: Live) -> Reading:
    """After the version, so that a write which is planned from newer entries than that is refused."""
    entries = aws.pages("ec2", "GetManagedPrefixListEntries", "Entries", PrefixListId=live.resource)
    return Reading(items_of("entries", (ListEntry(each["Cidr"], each.get("Description", "")) for each in entries)))


def _list(request: LoggedRequest) -> str:
    return request.params["prefixListId"].text


def _modified(request: LoggedRequest) -> Iterator[Effect]:
    removed, added = (request.params[name].each() for name in ("removeEntry", "addEntry"))
    wrote: dict[str, str | None] = {f"entries/{canonical_cidr(entry['cidr'].text)}": None for entry in removed}
    wrote |= {f"entries/{canonical_cidr(entry['cidr'].text)}": entry["description"].value for entry in added}
    yield Effect(_list(request), wrote)


def _obstacle(ref: str, found: str | None, want: str | None) -> str:
    return "" if None in (found, want) else "EC2 changes a description only by removing its entry for a while"


def _plan(live: Live, target: Items) -> Plan:
    """Each call is one new version. Nothing is removed before the call that makes the last addition."""
    refs = differing(live, target, "entries")
    adds = list(batches((ref for ref in refs if ref not in live.items), BATCH)) or [[]]
    removals = list(batches((ref for ref in refs if ref not in target), BATCH)) or [[]]
    calls = [*((part, []) for part in adds[:-1]), (adds[-1], removals[0]), *(([], part) for part in removals[1:])]
    steps = []
    for version, (added, removed) in enumerate(calls, live.detail(ListVersion).number):
        lists = {
            "AddEntries": [
                {"Cidr": key_of(ref)} | ({"Description": target[ref]} if target[ref] else {}) for ref in added
            ],
            "RemoveEntries": [{"Cidr": key_of(ref)} for ref in removed],
        }
        if given := {name: entries for name, entries in lists.items() if entries}:
            params = {"PrefixListId": live.resource, "CurrentVersion": version, **given}
            steps.append(Step("ec2", "ModifyManagedPrefixList", params, (*added, *removed)))
    unfixable = {ref: why for ref in refs if (why := _obstacle(ref, live.items.get(ref), target.get(ref)))}
    return Plan([steps] if steps else [], unfixable)


def _adds_the_internet(change: Change, *_: object) -> bool:
    """A /8 of public addresses, or an IPv6 /16, as for a rule."""
    block = ip_network(key_of(change.ref))
    wide = block.prefixlen <= (8 if block.version == 4 else 16)
    return change.before is None and wide and (block.prefixlen < 7 or not block.is_private)


WIDENED = "Every rule and route that names the list {was} extended to {key}."
ENTRIES = Section(
    "entries",
    ListEntry,
    Shape.LIST,
    called("entry"),
    terraform=("aws_ec2_managed_prefix_list", "aws_ec2_managed_prefix_list_entry"),
    calls=(
        Call("ec2", "ModifyManagedPrefixList", _modified),
        Call("ec2", "RestoreManagedPrefixListVersion", lambda request: [Effect(_list(request), vague=True)]),
    ),
    fetch=one_by_one(_read_entries, "InvalidPrefixListID.NotFound"),
    plan=_plan,
    reads=("ec2:GetManagedPrefixListEntries",),
    writes=("ec2:ModifyManagedPrefixList",),
    obstacle=_obstacle,
    cuts=swaps("entries"),
    hazards=(Hazard("list-opened", FindingKind.EXPOSURE, WIDENED, _adds_the_internet),),
    consequences=(
        Hazard("list-widened", FindingKind.RISK, WIDENED, lambda c, *_: c.before is None and not _adds_the_internet(c)),
        on_removal(
            "list-narrowed", FindingKind.RISK, "{key} {was} dropped from every rule and route that names the list."
        ),
    ),
)


def _named_by(groups: Iterable[Json], tables: Iterable[Json]) -> Iterator[tuple[str, str]]:
    """Each list, with the owner of what names it. A gateway endpoint's route names one of AWS's."""
    for group in groups:
        for rule in (*group.get("IpPermissions", ()), *group.get("IpPermissionsEgress", ())):
            yield from ((each["PrefixListId"], group["OwnerId"]) for each in rule.get("PrefixListIds", ()))
    for table in tables:
        routes = (route for route in table["Routes"] if not route.get("GatewayId", "").startswith("vpce-"))
        yield from (
            (r["DestinationPrefixListId"], table["OwnerId"]) for r in routes if r.get("DestinationPrefixListId")
        )


def _groups_and_tables(aws: Aws, vpc: str) -> list[Iterable[Json]]:
    return [aws.describe(f"Describe{noun}", noun, "vpc-id", [vpc]) for noun in ("SecurityGroups", "RouteTables")]


class PrefixList(Kind):
    name = "prefix list"
    pattern, prefix, arn = ec2_id("pl"), "pl-", "ec2:prefix-list/"
    link = "vpcconsole/home?region={region}#PrefixListDetails:prefixListId={id}"
    sections = (ENTRIES,)
    deletions = (deletion("ec2", "DeleteManagedPrefixList", _list),)
    reads = ("ec2:DescribeManagedPrefixLists",)
    errors: ClassVar = {"PrefixListVersionMismatch": Failure.CONFLICT, "IncorrectState": Failure.RETRYABLE}
    edition, indexed, rank, batch = 2, False, 3, 100

    def describe(self, aws: Aws, resources: Sequence[str]) -> Iterable[Json]:
        listed = aws.describe("DescribeManagedPrefixLists", "PrefixLists", "prefix-list-id", resources)
        return (found for found in listed if found.get("State") != "delete-complete")

    def identify(self, described: Json) -> Live:
        state, version = described.get("State", ""), ListVersion(described.get("Version", 0))
        busy, deleting = state.endswith("-in-progress"), state == "delete-in-progress"
        return Live(described["PrefixListId"], {}, details=(version,), busy=busy, deleting=deleting)

    def _own(self, aws: Aws, groups: Iterable[Json], tables: Iterable[Json]) -> list[str]:
        """IPAM keeps rewriting those that it feeds."""
        named = set(_named_by(groups, tables))
        lists = self.describe(aws, sorted({name for name, _ in named}))
        fixed = (found for found in lists if not found.get("IpamPrefixListResolverSyncEnabled"))
        return [found["PrefixListId"] for found in fixed if (found["PrefixListId"], found["OwnerId"]) in named]

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        return self._own(aws, *_groups_and_tables(aws, vpc or "*"))

    def serves(self, aws: Aws, resource: str) -> list[str]:
        vpcs = {found.get("resourcesVpcConfig", {}).get("vpcId", "") for found in clusters_of(aws)} - {""}
        return [vpc for vpc in sorted(vpcs) if resource in dict(_named_by(*_groups_and_tables(aws, vpc)))]

    def members(self, aws: Aws, cluster: Footprint) -> Iterable[str]:
        groups = (found for name, found in cluster.listing("SecurityGroup").items() if name in cluster.groups)
        tables = (
            table
            for table in cluster.listing("RouteTable").values()
            if any(each.get("Main") or each.get("SubnetId") in cluster.subnets for each in table["Associations"])
        )
        return self._own(aws, groups, tables)


KIND = PrefixList()
