"""Keeping a record's events within a number of bytes. What is shed is as if lost: CloudTrail's history has it."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from undrift.aws.clients import Json
from undrift.model.event import UNSHOWN, Effect, Event
from undrift.storage.table import pack

MAX_EVENT = 32_000
MAX_INBOX = 100_000
MAX_HEARD = 64_000  # In a status, which every repair reads and writes.


def pack_event(event: Event) -> Json:
    """One that is too large loses its values, and then its items, as when CloudTrail masks or drops them."""
    if len((packed := pack(event))["B"]) <= MAX_EVENT:
        return packed
    effect = event.effect
    masked = replace(effect, wrote={ref: value and UNSHOWN for ref, value in effect.wrote.items()})
    if len((packed := pack(replace(event, effect=masked)))["B"]) <= MAX_EVENT:
        return packed
    return pack(replace(event, effect=Effect(effect.target, vague=True, update=effect.update, among=effect.among)))


def shed(events: Sequence[Event], most: int) -> list[Event]:
    """Whoever takes the most room loses an event first, so that one caller's flood cannot hide another's edit."""
    held: dict[str, list[tuple[int, int]]] = defaultdict(list)  # Each caller's positions and sizes.
    room: dict[str, int] = defaultdict(int)
    for position, event in enumerate(events):
        size = len(pack(event)["B"])
        held[event.caller.identity].append((position, size))
        room[event.caller.identity] += size
    for own in held.values():  # The last to go is the latest of those that are smallest, to within a factor of four.
        own.sort(key=lambda one: (one[1].bit_length() // 2, -events[one[0]].at, -one[0]))
    while sum(room.values()) > most:
        caller = max(room, key=room.__getitem__)
        room[caller] -= held[caller].pop()[1]
    return [events[position] for position, _ in sorted(one for own in held.values() for one in own)]
