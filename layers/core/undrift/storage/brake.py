"""The brake: one table item that counts automatic repairs across the deployment."""

from contextlib import suppress

from undrift.aws.clients import Json
from undrift.model import timers
from undrift.model.incident import Incident, State, new_id
from undrift.storage.table import FORMAT, STATE, ConditionFailed, Table, expressions, key, number, pack, unpack

KEY = key(STATE, "brake")


class Brake:
    def __init__(self, table: Table) -> None:
        self.table = table

    def admit(self, resource: str, now: float) -> Incident | None:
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
        while True:
            try:
                self.table.write("UpdateItem", Key=KEY, ExpressionAttributeNames={"#resource": resource}, **count)
                return None
            except ConditionFailed as failure:
                if failure.item and "engaged" in failure.item:
                    return unpack(failure.item["engaged"], Incident)
                self._make_room(failure.item, now)

    def _make_room(self, item: Json | None, now: float) -> None:
        """Drops repairs that have left the window; with none to drop, engages. Either yields to a rival write."""
        counted = item["recent"]["M"] if item else {}
        recent = {name: at for name, at in counted.items() if float(at["N"]) > now - timers.BRAKE_WINDOW}
        new = KEY | {"format_version": number(FORMAT), "recent": {"M": recent}}
        if len(recent) >= timers.BRAKE_RESOURCES:
            minutes = timers.BRAKE_WINDOW // 60
            detail = f"{len(recent)} resources were repaired in {minutes} minutes. Only pinned items are repaired now."
            new["engaged"] = pack(Incident(new_id(now), "", State.BRAKED, now, detail=detail))
        unchanged = expressions("", "attribute_not_exists(engaged) AND recent = :old", old={"M": counted})
        with suppress(ConditionFailed):
            self.table.write(
                "PutItem", Item=new, **(unchanged if item else expressions("", "attribute_not_exists(pk)"))
            )

    def notice(self) -> Incident | None:
        item = self.table.get(STATE, "brake")
        return unpack(item["engaged"], Incident) if item and "engaged" in item else None

    def replace_notice(self, old: Incident, new: Incident) -> bool:
        """False if someone else has changed it first."""
        try:
            change = expressions("SET engaged = :new", "engaged = :old", old=pack(old), new=pack(new))
            self.table.write("UpdateItem", Key=KEY, **change)
        except ConditionFailed:
            return False
        return True

    def release(self) -> None:
        self.table.put(KEY | {"format_version": number(FORMAT), "recent": {"M": {}}})
