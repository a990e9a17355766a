"""The subnets of a network ACL or route table. A subnet is moved back only by the one that lost it."""

import re
from collections.abc import Callable, Iterator, Mapping, Set
from typing import NamedTuple

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import Call, Item, Reading, Section, Shape
from undrift.kinds.ec2.vpc import SUBNET, VPC
from undrift.model.event import ById, Effect
from undrift.model.plan import Plan, Step
from undrift.model.resource import Items, Live, Refused, changed, key_of, section_of, within


class Member(Item, frozen=True):
    """A subnet. A main route table also has its VPC, which stands for the subnets with no table of their own."""

    subnet: str

    def text(self) -> tuple[str, str]:
        subnet = self.subnet.strip().lower()
        if not re.fullmatch(f"{SUBNET.pattern}|{VPC.pattern}", subnet):
            raise Refused(f"{self.subnet!r} is not a subnet id")
        return subnet, ""


class Unassociated(NamedTuple):
    """Subnets that have no association of their own, and so use the main route table."""

    subnets: Set[str] = frozenset()


class Holders(NamedTuple):
    """Where the subnets that are to come back are now, as described, by item."""

    described: Mapping[str, Json] = {}


class Associations(NamedTuple):
    """The subnets section of one kind of holder."""

    holder: str  # In words.
    noun: str  # As in `Replace<noun>Association`.
    prefix: str
    has_main: bool = False

    def section(self, plan: Callable[[Live, Items], Plan], terraform: tuple[str, ...], *calls: Call) -> Section:
        """`plan` is the holder's, which calls `moves` last: a subnet comes back to a holder that is already right."""
        replacing = Call("ec2", f"Replace{self.noun}Association", self._moved, indexed=False)
        return Section(
            "subnets",
            Member,
            Shape.LIST,
            ("the move of {key} to {resource}", "the move of {key} from {resource}"),
            terraform,
            (*calls, replacing, Call("ec2", "DeleteSubnet", self._deleted, indexed=False)),
            parse=self._parse,
            prepare=self._prepare,
            plan=plan,
            reads=SUBNET.reads,
            writes=(f"ec2:{replacing.name}", *(["ec2:AssociateRouteTable"] if self.has_main else [])),
            undo_writes=("ec2:DisassociateRouteTable",) if self.has_main else (),
            other_arns=(SUBNET.arn,),
            exclusive=True,
            new_ids=self._new_ids,
            import_id="{key}/{resource}" if self.has_main else "{id}",
            validate=self._validate,
            obstacle=self._obstacle,
        )

    def _moved(self, request: LoggedRequest) -> Iterator[Effect]:
        # The request names neither the subnet nor its old holder: only the old association.
        old, new = request.params["associationId"].text, request.response["newAssociationId"].text
        yield Effect(old, by_id=(ById(old, None),), among=self.prefix)
        yield Effect(request.params[f"{self.noun}Id"].text, by_id=(ById(new, ""),))

    def _deleted(self, request: LoggedRequest) -> Iterator[Effect]:
        subnet = request.params["subnetId"].text
        yield Effect(subnet, {f"subnets/{subnet}": None}, among=self.prefix)

    def _parse(self, described: Json) -> Reading:
        """A route table also lists gateways, and associations that have ended."""
        ids = {
            f"subnets/{association.get('SubnetId') or described['VpcId']}": association[f"{self.noun}AssociationId"]
            for association in described.get("Associations", ())
            if (association.get("SubnetId") or association.get("Main"))
            and association.get("AssociationState", {}).get("State", "associated") in ("associated", "associating")
        }
        return Reading(dict.fromkeys(ids, ""), ids)

    def _obstacle(self, ref: str, found: str | None, want: str | None) -> str:
        return f"only the {self.holder} that lost {key_of(ref)} can take it back" if want is None else ""

    def _validate(self, aws: Aws, live: Live, items: Items) -> None:
        absent = within(items, "subnets").keys() - within(live.items, "subnets").keys()
        for vpc in (member for member in absent if member.startswith(VPC.prefix)):
            if vpc != live.vpc or not self.has_main:
                raise Refused(f"only a route table in {vpc} can be its main one", ref=f"subnets/{vpc}")
        for subnet in SUBNET.read(aws, sorted(absent), ()).values():
            if subnet.vpc != live.vpc:
                raise Refused(f"{subnet.resource} is in another VPC", ref=f"subnets/{subnet.resource}")

    def _prepare(self, aws: Aws, live: Live, target: Items) -> Live:
        """Moving a subnet takes its current association id. Its current holder is noted for `undo`."""
        lost = sorted(within(target, "subnets").keys() - within(live.items, "subnets").keys())
        ids, holders = {}, {}
        by, values = ("vpc-id", [live.vpc]) if live.vpc in lost else ("association.subnet-id", lost)
        for other in aws.describe(f"Describe{self.noun}s", f"{self.noun}s", by, values):
            for ref, association in self._parse(other).ids.items():
                if key_of(ref) in lost:
                    ids[ref], holders[ref] = association, other
        existing = SUBNET.read(aws, [subnet for subnet in lost if f"subnets/{subnet}" not in ids], ())
        notes = {ref: holder[f"{self.noun}Id"] for ref, holder in holders.items()}
        return Reading({}, ids, notes, details=(Unassociated(set(existing)), Holders(holders))).added_to(live)

    def _new_ids(self, step: Step, reply: Json) -> Items:
        """Terraform cannot import the association that makes a table the main one."""
        made = reply.get("NewAssociationId") or reply.get("AssociationId")
        return {ref: made for ref in step.refs if made and not key_of(ref).startswith(VPC.prefix)}

    def moves(self, live: Live, target: Items) -> Plan:
        steps, unfixable = [], {}
        for ref in changed(live.items, target):
            if section_of(ref) == "subnets":
                if step := self._move(live, ref, live.resource if ref in target else live.notes.get(ref, "")):
                    steps.append(step)
                else:
                    unfixable[ref] = f"{key_of(ref)} no longer exists, or has nowhere to go"
        return Plan([steps] if steps else [], unfixable)

    def _move(self, live: Live, ref: str, holder: str) -> Step | None:
        if self.has_main and key_of(ref) in live.detail(Unassociated).subnets:
            return Step("ec2", "AssociateRouteTable", {"RouteTableId": holder, "SubnetId": key_of(ref)}, (ref,))
        if self.has_main and not holder:
            return Step("ec2", "DisassociateRouteTable", {"AssociationId": live.ids[ref]}, (ref,))
        if not holder or ref not in live.ids:
            return None
        params = {"AssociationId": live.ids[ref], f"{self.noun}Id": holder}
        return Step("ec2", f"Replace{self.noun}Association", params, (ref,))
