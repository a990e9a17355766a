"""A guarded resource: items, baselines and drift.

An item is a line of text under a reference, `section/key`, such as `ingress/100` or `tags/team`.
Each kind gives its items one canonical spelling, so comparing two states is comparing strings.
"""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import TypeVar

from msgspec import Struct, json
from msgspec.structs import replace

from undrift.model.incident import Reason

T = TypeVar("T")
Items = dict[str, str]
# Items to set. None stands for an absent item, here and everywhere else.
Edits = Mapping[str, str | None]

DENIED = ("AccessDenied", "UnauthorizedOperation", "AuthorizationError")  # How a denied call's error code starts.


class Refused(ValueError):
    """A request that undrift cannot honour. The message is for the user."""

    def __init__(self, message: str, resource: str = "", ref: str = "") -> None:
        super().__init__(message)
        self.resource = resource
        self.ref = ref


def section_of(ref: str) -> str:
    return ref.partition("/")[0]


def key_of(ref: str) -> str:
    return ref.partition("/")[2]


def within(items: Items, section: str) -> dict[str, str]:
    """One section's values, by key."""
    prefix = f"{section}/"
    return {ref[len(prefix) :]: value for ref, value in items.items() if ref.startswith(prefix)}


def edited(items: Items, edits: Edits) -> Items:
    return {ref: value for ref, value in {**items, **edits}.items() if value is not None}


def changed(before: Items, after: Items) -> list[str]:
    return sorted({ref for ref, _ in before.items() ^ after.items()})


class Mode(StrEnum):
    ALERT = "alert"
    CONSOLE = "console"
    PROTECT = "protect"
    ENFORCE = "enforce"


class Policy(Struct, frozen=True, omit_defaults=True):
    mode: Mode = Mode.CONSOLE  # What a stored policy means by leaving it out. A new adoption gets `NEW_POLICY`.
    trust: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()  # Sections with `unlisted: keep`.
    ignore: tuple[str, ...] = ()  # Shell patterns over references.

    def ignores(self, ref: str) -> bool:
        return any(fnmatchcase(ref, pattern) for pattern in self.ignore)


NEW_POLICY = Policy(Mode.PROTECT)


class Arrival(Struct, frozen=True, omit_defaults=True):
    """Of a newcomer, which is watched and never written. Its baseline is provisional."""

    read_at: float = 0  # When it was first read.
    missed_at: float = 0  # When an earlier read, being stale, did not find it.
    scope: str = ""  # The adopted cluster or VPC that it has been found in.
    set_aside: dict[str, str | None] = {}  # What that read showed of the items that are not taken from it.
    unknown: tuple[str, ...] = ()  # Those of them with no known value to go back to. Each is drift, whatever it holds.


class Earlier(Struct, frozen=True, omit_defaults=True):
    """What a revision had where the next one differs from it. A policy, pins or sections that stayed are None."""

    revision: int
    items: dict[str, str | None] = {}
    notes: dict[str, str | None] = {}
    policy: Policy | None = None
    pins: tuple[str, ...] | None = None
    sections: tuple[str, ...] | None = None


# Every pass reads and writes the record that holds them.
MAX_EARLIER = 100
MAX_EARLIER_BYTES = 20_000


class Baseline(Struct, frozen=True, omit_defaults=True):
    """A resource's desired items and its policy."""

    resource: str
    sections: tuple[str, ...]
    items: Items
    policy: Policy = Policy()
    revision: int = 0
    pins: tuple[str, ...] = ()
    notes: Items = {}  # What a write needs but a comparison ignores, such as a peer's account.
    vpc: str = ""
    names: tuple[str, ...] = ()  # What events call the resource in place of its id.
    born: float = 0  # As in `Live`.
    unread: tuple[str, ...] = ()  # Sections that it lacks because reading them was denied.
    arrival: Arrival | None = None
    # The first and last of the latest revisions that only handed exclusive items over to other baselines.
    handed_over: tuple[int, int] = (0, 0)
    imported_at: float = 0
    unapplied: dict[str, str | None] = {}  # The live values that this import asked to change.
    held: dict[str, Reason] = {}  # The drift that the revision `held_at` came with. The next pass holds it.
    held_at: int = 0
    enrolled_at: float = 0  # When `GuardClusters` adopted it, until an import replaces what that stored.
    unvouched: tuple[str, ...] = ()  # As `Arrival.unknown`, of a resource that is guarded in all else.
    earlier: tuple[Earlier, ...] = ()  # The latest revisions, oldest first, so that `import` can merge.

    @property
    def unknown(self) -> tuple[str, ...]:
        return self.arrival.unknown if self.arrival else self.unvouched

    def taking(self, edits: Edits, notes: Items) -> "Baseline":
        """The next revision, with these live values. An item that goes loses its pin."""
        items = edited(self.items, edits)
        taken = replace(
            self,
            items=items,
            unvouched=tuple(ref for ref in self.unvouched if ref not in edits),
            pins=tuple(ref for ref in self.pins if ref in items),
            notes={ref: note for ref, note in (self.notes | notes).items() if ref in items},
        )
        return taken.succeeding(self)

    def succeeding(self, old: "Baseline") -> "Baseline":
        """As the revision after `old`. A newcomer's are provisional, and no file has one."""
        step = Earlier(
            old.revision,
            {ref: old.items.get(ref) for ref in changed(old.items, self.items)},
            {ref: old.notes.get(ref) for ref in changed(old.notes, self.notes)},
            None if old.policy == self.policy else old.policy,
            None if old.pins == self.pins else old.pins,
            None if old.sections == self.sections else old.sections,
        )
        earlier = () if old.arrival else (*old.earlier, step)[-MAX_EARLIER:]
        while len(json.encode(earlier)) > MAX_EARLIER_BYTES:
            earlier = earlier[1:]
        return replace(self, revision=old.revision + 1, earlier=earlier)

    def at(self, revision: int) -> "Baseline | None":
        """Its items and policy as they were then. None if that is no longer known."""
        then = self
        for step in reversed(self.earlier):
            if then.revision <= revision or step.revision != then.revision - 1:
                break
            then = Baseline(
                self.resource,
                then.sections if step.sections is None else step.sections,
                edited(then.items, step.items),
                step.policy or then.policy,
                step.revision,
                then.pins if step.pins is None else step.pins,
                edited(then.notes, step.notes),
            )
        return then if then.revision == revision else None

    def handing_over(self, refs: Iterable[str]) -> "Baseline":
        """The next revision, without exclusive items that a follow has taken into another baseline."""
        first, last = self.handed_over
        run = (first if first and last == self.revision else self.revision + 1, self.revision + 1)
        return replace(self.taking(dict.fromkeys(refs), {}), handed_over=run)


class Live(Struct, frozen=True):
    """One finished read of a resource."""

    resource: str
    items: Items
    vpc: str = ""
    names: tuple[str, ...] = ()
    ids: Items = {}  # AWS's own id for an item: a rule id, an association id.
    notes: Items = {}
    others: frozenset[str] = frozenset()  # Items that look like a controller's.
    details: tuple[object, ...] = ()  # What a section needs beside the items, each of a type that it defines.
    denied: frozenset[str] = frozenset()  # Sections that may not be read. Nothing is known of their items.
    busy: bool = False  # An update is running, so the items may be about to change.
    deleting: bool = False
    born: float = 0  # When it was made, if another could later be made with the same id.
    owner: str = ""  # Its account, where that can be another's, as in a shared VPC.
    earlier_ids: Items = {}  # For a plan: the ids that earlier reads showed, of items that may be missing now.
    full: bool = False  # An add has just hit a quota.
    baseline: Items = {}  # For a plan whose target is only a part of the way back.

    def allowed(self, policy: Policy, account: str) -> Policy:
        """Only its owner can change it, so any other account only alerts."""
        return policy if self.owner in ("", account) else replace(policy, mode=Mode.ALERT)

    def detail(self, type_: type[T]) -> T:
        """The one of this type, or else that type's defaults."""
        found = [detail for detail in self.details if isinstance(detail, type_)]
        return found[-1] if found else type_()


class Drift(Struct, frozen=True):
    """An item that is missing, extra or changed."""

    ref: str
    want: str | None
    found: str | None
    pinned: bool = False
    obstacle: str = ""  # Why no write can repair it.
    imported_at: float = 0  # If it has the value that an import at that time asked to change.
    # What its kind says of it.
    metadata: bool = False
    exclusive: bool = False
    trusts_anyone: bool = False
    selecting: bool = False
    fix_only: bool = False
    on_paths: bool = False  # A cluster's path could rest on it.

    @property
    def brake(self) -> str:
        """Which brake counts its repair: its section's own, or the one that the other sections share."""
        return section_of(self.ref) if self.metadata else ""
