"""What is remembered about a guarded resource between passes. Stored; see docs/architecture.md."""

from msgspec import Struct, field

from undrift.model import timers
from undrift.model.event import Event
from undrift.model.incident import Caller, Incident, Reason
from undrift.model.resource import Baseline, Items


class Attribution(Struct, frozen=True, omit_defaults=True):
    """The cause of one item's drift."""

    caller: Caller
    call: str
    event_id: str
    at: float
    value: str | None  # What the item held when this was concluded.
    shown: bool = True  # Whether the record names the item.
    exact: bool = True  # Whether it shows this very value too.
    trusted: bool = False
    replaces: bool = False  # The same call displaced something that the baseline does not have.


class Write(Struct, frozen=True):
    """A journalled write that has not been seen to finish."""

    value: str | None
    at: float
    after: list[str] = []  # The events that it answers. They explain nothing once it is done.


class ItemStatus(Struct, omit_defaults=True):
    """One item that drifts, or did so lately."""

    found: str | None = None
    drifting: bool = False
    since: float = 0  # When a read first showed this value.
    clean_at: float = 0  # When one last showed no drift.
    gone_at: float = 0  # When one stopped showing it. That may have been a stale read.
    blame: Attribution | None = None
    touched_at: float = 0  # The latest call that named it, by anyone.
    vouched: Attribution | None = None  # A trusted change that has been read, and is not yet in the baseline.
    incident: str = ""
    reported: Attribution | None = None  # Who an alert has named for it. Its caller is empty if none was known.
    hold: Reason = Reason.NONE
    undone_by: str = ""  # The operator, while the hold is `undo`'s.

    writing: Write | None = None
    overwritten_at: float = 0  # When the last write that finished was journalled. Earlier calls explain nothing.
    repaired_at: float = 0  # When it was known to have finished.
    repairs: list[float] = []  # Automatic ones, within the window of a fight.
    fighting: bool = False
    attempts: int = 0
    failing_since: float = 0
    retry_at: float = 0
    full: bool = False
    stuck: str = ""  # Why it cannot be repaired.
    copy: str | None = None  # undrift's own temporary item, while it may exist.

    asked_at: float = 0  # When CloudTrail's history was last asked for its cause,
    answered_at: float = 0  # and when it last answered.
    vetted_at: float = 0  # When a trusted change was last checked for objections.
    objection: str = ""

    @property
    def forget_at(self) -> float:
        """Unless it drifts again."""
        return max(self.repaired_at, self.since) + timers.FIGHT_WINDOW


class ResourceStatus(Struct, omit_defaults=True):
    revision: int = 0  # Of the baseline that the last pass compared with.
    read_at: dict[str, float] = {}  # By section.
    causes: list[Event] = []
    tracks: dict[str, ItemStatus] = {}
    incidents: dict[str, Incident] = {}  # Those that are open, or not yet announced.
    ids: Items = {}  # AWS's ids for items, from earlier reads.
    rekeyed_at: dict[str, float] = {}  # For those of them whose id a read has since shown on another item.
    others: set[str] = set()  # Unlisted items that are taken to be a controller's.
    updates: dict[str, list[str]] = {}  # undrift's own running updates, with their items.
    failed_updates: int = 0  # Part of the request token: the same one would return the failed update again.
    missing_since: float = 0
    wake_at: float = 0  # When the next pass is due. A recheck is queued for then.


class Pause(Struct, frozen=True):
    id: str  # What changes during one pause is announced together.
    until: float
    reason: str
    by: str


class Guard(Struct):
    """A resource's record in the table."""

    baseline: Baseline
    memory: ResourceStatus = field(default_factory=ResourceStatus)
    pause: Pause | None = None
    inbox: list[Event] = []  # Causes that no pass has taken into the memory yet.
    sequence: int = 0  # Raised by every cause, pause and revision.
    holder: str = ""
    lease_until: float = 0

    @property
    def resource(self) -> str:
        return self.baseline.resource

    def paused(self, now: float) -> bool:
        return self.pause is not None and now < self.pause.until
