"""The subnets of a network ACL or route table. A subnet is moved back only by the one that lost it."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import Call, Item, Section, Shape
from undrift.kinds.ec2.base import Ec2Kind, Subnet, Vpc
from undrift.model.event import ById, Effect
from undrift.model.plan import Plan, Step
from undrift.model.resource import Items, Live, Refused, changed, key_of, section_of, within


class Member(Item, frozen=True):
    """A subnet. A main route table also has its VPC, which stands for the subnets with no table of their own."""

    subnet: str

    def text(self) -> tuple[str, str]:
        subnet = self.subnet.strip().lower()
        if not re.fullmatch(f"{Subnet.pattern}|{Vpc.pattern}", subnet):
            raise Refused(f"{self.subnet!r} is not a subnet id")
        return subnet, ""


SUBNETS = Section("subnets", Member, Shape.LIST, exclusive=True)


def association_calls(noun: str, prefix: str) -> tuple[Call, ...]:
    def moved(request: LoggedRequest) -> Iterator[Effect]:
        # The request names neither the subnet nor its old holder: only the old association.
        old, new = request.params["associationId"].text, request.response["newAssociationId"].text
        yield Effect(old, by_id=(ById(old, None),), among=prefix)
        yield Effect(request.params[f"{noun}Id"].text, by_id=(ById(new, ""),))

    def deleted(request: LoggedRequest) -> Iterator[Effect]:
        subnet = request.params["subnetId"].text
        yield Effect(subnet, {f"subnets/{subnet}": None}, among=prefix)

    return (
        Call("ec2", f"Replace{noun}Association", ("subnets",), moved, indexed=False),
        Call("ec2", "DeleteSubnet", ("subnets",), deleted, indexed=False),
    )


class SubnetHolder(Ec2Kind):
    has_main = False

    def associations(self, described: Json) -> Items:
        """Association ids by item. A route table also lists gateways, and associations that have ended."""
        return {
            f"subnets/{association.get('SubnetId') or described['VpcId']}": association[f"{self.noun}AssociationId"]
            for association in described.get("Associations", ())
            if (association.get("SubnetId") or association.get("Main"))
            and association.get("AssociationState", {}).get("State", "associated") in ("associated", "associating")
        }

    def obstacle(self, ref: str, found: str | None, want: str | None) -> str:
        if section_of(ref) == "subnets" and want is None:
            return f"only the {self.name} that lost {key_of(ref)} can take it back"
        return ""

    def validate(self, aws: Aws, live: Live, items: Items) -> None:
        super().validate(aws, live, items)
        absent = within(items, "subnets").keys() - within(live.items, "subnets").keys()
        for vpc in (member for member in absent if member.startswith("vpc-")):
            if vpc != live.vpc or not self.has_main:
                raise Refused(f"only a route table in {vpc} can be its main one", ref=f"subnets/{vpc}")
        for subnet in Subnet().read(aws, sorted(absent), ()).values():
            if subnet.vpc != live.vpc:
                raise Refused(f"{subnet.resource} is in another VPC", ref=f"subnets/{subnet.resource}")

    def prepare(self, aws: Aws, live: Live, target: Items) -> Live:
        """Moving a subnet takes its current association id. Its current holder is noted for `undo`."""
        lost = sorted(within(target, "subnets").keys() - within(live.items, "subnets").keys())
        ids, holders = dict(live.ids), {}
        by, values = ("vpc-id", [live.vpc]) if live.vpc in lost else ("association.subnet-id", lost)
        for other in self.describe(aws, by, values):
            for ref, association in self.associations(other).items():
                if key_of(ref) in lost:
                    ids[ref], holders[ref] = association, other[f"{self.noun}Id"]
        existing = Subnet().read(aws, [subnet for subnet in lost if f"subnets/{subnet}" not in ids], ())
        facts = {**live.facts, "unassociated": set(existing)}
        return replace(live, ids=ids, notes=live.notes | holders, facts=facts)

    def plan_subnets(self, live: Live, target: Items) -> Plan:
        steps, unfixable = [], {}
        for ref in changed(live.items, target):
            if section_of(ref) == "subnets":
                if step := self.move(live, ref, live.resource if ref in target else live.notes.get(ref, "")):
                    steps.append(step)
                else:
                    unfixable[ref] = f"{key_of(ref)} no longer exists, or has nowhere to go"
        return Plan([steps] if steps else [], unfixable)

    def move(self, live: Live, ref: str, holder: str) -> Step | None:
        if not holder or ref not in live.ids:
            return None
        params = {"AssociationId": live.ids[ref], f"{self.noun}Id": holder}
        return Step("ec2", f"Replace{self.noun}Association", params, (ref,))
