"""The brake: table items that count automatic repairs across the deployment.

A section of metadata has an item of its own, named by `section`. All other sections share the one with no name.
"""

from contextlib import suppress

from undrift.aws.clients import Json
from undrift.model import timers
from undrift.model.incident import Incident, State, new_id
from undrift.storage.table import FORMAT, STATE, ConditionFailed, Table, expressions, key, number, pack, text, unpack

BRAKE = "brake"


def _key(section: str) -> Json:
    return key(STATE, f"{BRAKE}/{section}" if section else BRAKE)


class Brake:
    def __init__(self, table: Table) -> None:
        self.table = table

    def admit(self, resource: str, section: str, now: float) -> Incident | None:
        """Counts a repair that is about to be made. If it may not be, returns the brake's notice.

        One conditional write both asks and counts, so that concurrent repairs cannot overshoot.
        """
        room = "attribute_not_exists(engaged) AND (size(recent) < :most OR attribute_exists(recent.#resource))"
        count = expressions(
            "SET recent.#resource = :now",
            f"attribute_exists(recent) AND {room}",
            now=number(now),
            most=number(timers.BRAKE_RESOURCES),
        )
        count["ExpressionAttributeNames"] = {"#resource": resource}
        while True:
            try:
                self.table.write("UpdateItem", Key=_key(section), **count)
                return None
            except ConditionFailed as failure:
                if failure.item and "engaged" in failure.item:
                    return unpack(failure.item["engaged"], Incident)
                self._make_room(failure.item, section, now)

    def _make_room(self, item: Json | None, section: str, now: float) -> None:
        """Drops repairs that have left the window; with none to drop, engages. Either yields to a rival write."""
        counted = item["recent"]["M"] if item else {}
        recent = {name: at for name, at in counted.items() if float(at["N"]) > now - timers.BRAKE_WINDOW}
        new = _key(section) | {"format_version": number(FORMAT), "recent": {"M": recent}}
        if len(recent) >= timers.BRAKE_RESOURCES:
            detail = f"{len(recent)} resources were repaired in {timers.BRAKE_WINDOW // 60} minutes."
            new["engaged"] = pack(Incident(new_id(now), "", State.BRAKED, now, detail=detail, section=section))
        unchanged = expressions("", "attribute_not_exists(engaged) AND recent = :old", old={"M": counted})
        with suppress(ConditionFailed):
            self.table.write(
                "PutItem", Item=new, **(unchanged if item else expressions("", "attribute_not_exists(pk)"))
            )

    def notices(self) -> list[Incident]:
        items = self.table.query(STATE, "begins_with(sk, :brake)", brake=text(BRAKE))
        return [unpack(item["engaged"], Incident) for item in items if "engaged" in item]

    def replace_notice(self, old: Incident, new: Incident) -> bool:
        """False if someone else has changed it first."""
        try:
            change = expressions("SET engaged = :new", "engaged = :old", old=pack(old), new=pack(new))
            self.table.write("UpdateItem", Key=_key(old.section), **change)
        except ConditionFailed:
            return False
        return True

    def release(self, section: str) -> None:
        self.table.put(_key(section) | {"format_version": number(FORMAT), "recent": {"M": {}}})
