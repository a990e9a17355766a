"""Ordering the writes to one direction of an ACL so that none cuts traffic. AWS takes one entry a call."""

from collections.abc import Set
from typing import Literal, NamedTuple

from undrift.model.packets import EVERYTHING, Box, Service, Traffic, common, first_match

LAST_NUMBER = 32766  # 32767 and 32768 are AWS's final denies.


class Action(NamedTuple):
    """An entry without its number."""

    allows: bool
    service: Service
    cidr: str

    @classmethod
    def parse(cls, text: str) -> "Action":
        action, service, cidr = text.split()
        return cls(action == "allow", Service.parse(service), cidr)

    @property
    def ipv6(self) -> bool:
        return ":" in self.cidr

    @property
    def box(self) -> Box:
        return Box.of(self.cidr, self.service)

    def __str__(self) -> str:
        return f"{'allow' if self.allows else 'deny'} {self.service} {self.cidr}"


Entries = dict[int, Action]


class EntryWrite(NamedTuple):
    verb: Literal["Create", "Replace", "Delete"]
    number: int
    action: Action | None = None
    restore: "EntryWrite | None" = None


class EntryOrder(NamedTuple):
    first: list[EntryWrite]
    last: list[EntryWrite]  # Deletes, which wait until the other direction's adds have succeeded too.
    copies: Entries


def split(entries: Entries, traffic: Traffic) -> tuple[Traffic, Traffic]:
    """What the entries allow of this traffic, and what they deny."""
    return first_match(((a.allows, a.box) for _, a in sorted(entries.items())), traffic)


class Agreement:
    """The traffic that two states both allow, and that both deny."""

    def __init__(self, one: Entries, other: Entries) -> None:
        allowed, denied = split(one, [EVERYTHING])
        self.allowed, self.denied = split(other, allowed)[0], split(other, denied)[1]

    def allowed_by(self, entries: Entries) -> bool:
        return not split(entries, self.allowed)[1]

    def survives(self, live: Entries, order: EntryOrder, denials: bool) -> bool:
        """Whether it holds after every write. Each can change only what its old or its new entry matches."""
        for write in order.first + order.last:
            touched = [action.box for action in (live.get(write.number), write.action) if action]
            live = _after(live, write)
            if split(live, common(self.allowed, touched))[1]:
                return False
            if denials and split(live, common(self.denied, touched))[0]:
                return False
        return True


def safe_order(live: Entries, target: Entries, full: bool, reserved: Set[int] = frozenset()) -> EntryOrder | None:
    """None if there is no safe way. With `full`, the ACL has no room for one more entry. Copies avoid `reserved`."""
    plain = _order(live, target, {})
    writes = plain.first + plain.last
    if len(writes) <= 1 and not full:
        return plain
    agreement = Agreement(live, target)
    if full:
        return _one_at_a_time(live, writes, agreement, room=_size(live))
    if agreement.survives(live, plain, denials=True):
        return plain
    copies = _copies(live, target, reserved)
    if not agreement.survives(live, _order(live, target, copies), denials=False):
        return _one_at_a_time(live, writes, agreement, room=len(live) + len(target))
    for number in list(copies):
        fewer = {n: action for n, action in copies.items() if n != number}
        if agreement.survives(live, _order(live, target, fewer), denials=True):
            copies = fewer
    return _order(live, target, copies)


def _order(live: Entries, target: Entries, copies: Entries) -> EntryOrder:
    """Copy, write upwards, delete downwards.

    On the way up, every live entry is still there, in order, and so is a prefix of the target. On the way
    down, the whole target is there, and a prefix of the live entries. Either way, the first entry that a
    packet matches is its first match in one of the two.
    """
    first = [EntryWrite("Create", number, action) for number, action in copies.items()]
    first += [
        EntryWrite("Replace" if number in live else "Create", number, action)
        for number, action in sorted(target.items())
        if live.get(number) != action
    ]
    last = [EntryWrite("Delete", number) for number in sorted((live | copies).keys() - target.keys(), reverse=True)]
    return EntryOrder(first, last, copies)


def _copies(live: Entries, target: Entries, reserved: Set[int]) -> Entries:
    """A copy of each entry that will be replaced, as near as possible, and on the same side of all others."""
    copies: Entries = {}
    for number in sorted(n for n in live.keys() & target.keys() if live[n] != target[n]):
        taken = (live | copies).keys()
        below = max((n for n in taken if n < number), default=0)
        above = min((n for n in taken if n > number), default=LAST_NUMBER + 1)
        for gap in (range(number - 1, below, -1), range(number + 1, above)):
            if free := next((n for n in gap if n not in target and n not in reserved), None):
                copies[free] = live[number]
                break
    return copies


def _one_at_a_time(live: Entries, writes: list[EntryWrite], agreement: Agreement, room: int) -> EntryOrder | None:
    """Without copies: takes any write that is safe now and fits. A create that fails undoes the delete before it."""
    state, left = live, list(writes)
    done: list[EntryWrite] = []
    restore = None
    while left:
        outcomes = ((write, _after(state, write)) for write in left)
        safe = (write for write, after in outcomes if _size(after) <= room and agreement.allowed_by(after))
        if (write := next(safe, None)) is None:
            return None
        left.remove(write)
        done.append(write._replace(restore=restore) if write.action else write)
        restore = None if write.action else EntryWrite("Create", write.number, state[write.number])
        state = _after(state, write)
    return EntryOrder(done, [], {})


def _size(entries: Entries) -> int:
    """The quota counts each address family apart."""
    ipv6 = sum(action.ipv6 for action in entries.values())
    return max(ipv6, len(entries) - ipv6)


def _after(entries: Entries, write: EntryWrite) -> Entries:
    rest = {number: action for number, action in entries.items() if number != write.number}
    return rest | {write.number: write.action} if write.action else rest
