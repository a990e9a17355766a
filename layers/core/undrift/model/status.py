"""What is remembered about a guarded resource between passes. Stored; docs/architecture.md draws the phases."""

from enum import StrEnum

from msgspec import Struct, field

from undrift.model import timers
from undrift.model.event import Event
from undrift.model.incident import Caller, Incident, Reason, State
from undrift.model.resource import Baseline, Items, edited


class Phase(StrEnum):
    IN_SYNC = "in-sync"  # Remembered for a while after drift, so that a fight or a stale read is recognised.
    DRIFTED = "drifted"  # Undecided: it waits for its event, an update, a pause to end or its turn to be followed.
    REPORTED = "reported"  # Left in place and announced. Each pass decides on it again.
    HELD = "held"  # Left in place until someone runs `fix` or `accept`.
    WRITING = "writing"  # A write is journalled, and has not been seen to take effect.
    STUCK = "stuck"  # No write can be planned, or one has failed for good.


class Attribution(Struct, frozen=True, omit_defaults=True):
    """The call behind one item's drift."""

    caller: Caller
    call: str
    event_id: str
    at: float
    value: str | None  # What the item held when this was concluded.
    shown: bool = True  # Whether the record names the item.
    exact: bool = True  # Whether it shows this very value too.
    trusted: bool = False
    replaces: bool = False  # The same call displaced something that the baseline does not have.


class Write(Struct, frozen=True, omit_defaults=True):
    """An entry in the journal."""

    value: str | None
    at: float
    after: tuple[str, ...] = ()  # The events that it answers. They explain nothing once it is done.
    requested: bool = False  # An operator makes it, with their own credentials.
    refused: bool = False  # AWS has answered that it did not make it.


class Retry(Struct, frozen=True, omit_defaults=True):
    """How writing the present value has fared."""

    attempts: int = 0
    since: float = 0
    at: float = 0
    full: bool = False  # An add has hit a quota.
    error: str = ""  # Why no further attempt is made.
    objected_at: float = 0  # When the gate first would not let it through.
    braked: bool = False  # The brake has stopped it, so its repair after the release is not counted again.


class Repairs(Struct, frozen=True, omit_defaults=True):
    """The writes that have taken effect."""

    journalled_at: float = 0  # Of the last one. It overwrote every earlier call, so those explain nothing.
    finished_at: float = 0
    recent: tuple[float, ...] = ()  # Automatic ones, within the window of a fight.
    fighting: bool = False
    cut_by: str | None = None  # If the last one restored a cut, whose it was.


class Lookup(Struct, frozen=True, omit_defaults=True):
    """When CloudTrail's history was last asked who wrote the present value, and when it last answered."""

    asked_at: float = 0
    answered_at: float = 0


class Review(Struct, frozen=True, omit_defaults=True):
    """When a trusted change was last checked, and any reason not to follow it."""

    at: float = 0
    objection: str = ""
    handing_over: bool = False  # The item has gone to another resource, whose follow will take it from this baseline.


class Hold(Struct, frozen=True, omit_defaults=True):
    reason: Reason
    by: str = ""  # The operator who ran `undo`.


class RequestStatus(Struct, frozen=True, omit_defaults=True):
    """How far the latest `fix` or `undo` has got with the item."""

    request: str
    value: str | None
    ended: bool = False
    error: str = ""  # Why it ended without that value in place.


class ItemStatus(Struct, frozen=True, omit_defaults=True):
    """One item that drifts, or did so lately. Only `policy.transitions` makes or replaces one."""

    phase: Phase = Phase.IN_SYNC
    found: str | None = None
    since: float = 0  # When a read first showed this value.
    clean_at: float = 0  # When one last showed no drift.
    gone_at: float = 0  # When one stopped showing the drift. That may have been a stale read.
    due_at: float = 0  # When the latest decision is to be made again.
    incident: str = ""

    attribution: Attribution | None = None
    named_at: float = 0  # When the latest call that named it took effect, whoever made that call.
    trusted: Attribution | None = None  # A trusted change that has been read, and is not yet in the baseline.
    reported: Attribution | None = None  # Who an alert has named for it. Its caller is empty if none was known.
    lookup: Lookup = Lookup()
    review: Review = Review()
    hold: Hold | None = None  # It outlasts an operator's write that does not finish.

    write: Write | None = None
    retry: Retry = Retry()
    repairs: Repairs = Repairs()
    progress: RequestStatus | None = None
    copy: str | None = None  # undrift's own temporary item, while it may exist.

    @property
    def drifting(self) -> bool:
        return self.phase is not Phase.IN_SYNC

    @property
    def forget_at(self) -> float:
        """An item that is in sync is remembered for as long as its last repair can count towards a fight."""
        window = timers.FIGHT_WINDOW if self.repairs.cut_by is None or self.incident else timers.SECOND_CUT
        return max(self.repairs.finished_at, self.since) + window


NEVER_DRIFTED = ItemStatus()


class ResourceStatus(Struct, omit_defaults=True):
    revision: int = 0  # Of the baseline that the last pass compared with.
    passed_at: float = 0  # When that pass began.
    held_at: int = 0  # The latest `Baseline.held_at` whose holds the items have been given.
    wake_at: float = 0  # When the recheck that it queued arrives.
    read_at: dict[str, float] = {}  # By section.
    events: list[Event] = []
    items: dict[str, ItemStatus] = {}
    incidents: dict[str, Incident] = {}  # Those that are open, or not yet announced.
    ids: Items = {}  # AWS's ids for items, from earlier reads.
    rekeyed_at: dict[str, float] = {}  # For those of them whose id a read has since shown on another item.
    displaced_ids: dict[str, tuple[str, float]] = {}  # Those that a read, perhaps a stale one, has replaced, and when.
    others: set[str] = set()  # Unlisted items that are taken to be a controller's.
    updates: dict[str, list[str]] = {}  # undrift's own running updates, with their items.
    failed_updates: int = 0  # Part of the request token: the same one would return the failed update again.
    missing_since: float = 0
    born: float = 0  # For a baseline that does not say.
    adopt_at: float = 0  # When a newcomer, or a deleted resource whose items wait for one, is next looked at.
    creator: Attribution | None = None  # Of a newcomer.
    succeeds: str = ""  # The deleted resource whose name it has.
    doubted_at: float = 0  # By when it must have had a call that has not been heard of.
    lookup: Lookup = Lookup()  # For the resource as a whole: who made it, or who deleted it.

    def item(self, ref: str) -> ItemStatus:
        return self.items.get(ref, NEVER_DRIFTED)

    def incident(self, state: State) -> Incident | None:
        return next((incident for incident in self.incidents.values() if incident.state is state), None)


class Pause(Struct, frozen=True, omit_defaults=True):
    id: str  # What changes during one pause is announced together.
    until: float
    reason: str
    by: str
    since: float = 0
    resumed: bool = False  # `resume` has brought its end forward to `until`.


class Guard(Struct):
    """A resource's record in the table."""

    baseline: Baseline
    status: ResourceStatus = field(default_factory=ResourceStatus)
    pause: Pause | None = None
    inbox: list[Event] = []  # Events that no pass has taken into the status yet.
    sequence: int = 0  # Raised by every event, pause and revision.
    holder: str = ""
    lease_until: float = 0
    writes: int = 0  # How many times the journal has been written.
    fenced: bool = False  # A revision of it fails if the journal has been written since.

    @property
    def resource(self) -> str:
        return self.baseline.resource

    @property
    def overruled(self) -> bool:
        """Whether an operator has revised the baseline since the last pass. That is the later word on every item."""
        first, last = self.baseline.handed_over
        only_handed_over = first - 1 <= self.status.revision and last == self.baseline.revision
        return self.status.revision != self.baseline.revision and not only_handed_over and not self.baseline.arrival

    def wanted(self, ref: str) -> str | None:
        """A trusted change that the baseline is about to follow is not lost to an edit on top of it."""
        trusted = self.status.item(ref).trusted
        return trusted.value if trusted else self.baseline.items.get(ref)

    def coming(self) -> Items:
        """The baseline's items once the trusted changes that have passed their review are followed."""
        items = self.status.items.items()
        return edited(self.baseline.items, {ref: i.trusted.value for ref, i in items if i.trusted and i.review.at})

    def intended(self, ref: str) -> str | None:
        """As `wanted`, with a trusted change that is not followed too: undrift never reverts one."""
        item = self.status.item(ref)
        return item.found if item.attribution and item.attribution.trusted else self.wanted(ref)

    @property
    def owed_holds(self) -> dict[str, Reason]:
        """Those that came with a revision, until a pass has read their items."""
        return self.baseline.held if self.status.held_at < self.baseline.held_at else {}

    def paused(self, now: float) -> bool:
        return self.pause is not None and now < self.pause.until
