"""Pauses on a whole cluster, a VPC or everything. They are kept so that what joins later is paused too."""

from contextlib import suppress
from math import ceil

from undrift.aws.clients import Json
from undrift.model.status import Pause
from undrift.storage.table import ConditionFailed, Table, expressions, key, number, row

PAUSES = "pause"
NO_LONGER = "attribute_not_exists(paused_until) OR paused_until <= :known"


def _unless_longer(pause: Pause) -> Json:
    return expressions("", NO_LONGER, known=number(pause.until))


class Pauses:
    def __init__(self, table: Table) -> None:
        self.table = table

    def running(self) -> dict[str, Pause]:
        """By scope."""
        now = self.table.aws.clock.now()
        return {scope: pause for scope, pause in self.table.bodies(PAUSES, Pause).items() if now < pause.until}

    def start(self, scope: str, pause: Pause) -> None:
        item = row(PAUSES, scope, pause, paused_until=number(pause.until), expires=number(ceil(pause.until)))
        with suppress(ConditionFailed):
            self.table.write("PutItem", Item=item, **_unless_longer(pause))

    def end(self, scope: str, pause: Pause) -> None:
        with suppress(ConditionFailed):
            self.table.write("DeleteItem", Key=key(PAUSES, scope), **_unless_longer(pause))
