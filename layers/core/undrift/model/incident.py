"""The incident: the one record of a drift, or of a change to a baseline. Stored; see docs/architecture.md."""

from datetime import UTC, datetime
from enum import StrEnum
from itertools import count
from secrets import token_hex

from msgspec import Struct

from undrift.model.finding import Finding, Severity

_SERIAL = count()


class Caller(Struct, frozen=True, omit_defaults=True):
    """Who made a call. AWS vouches for `arn` and `console`; the caller chooses `session` and `agent`."""

    arn: str  # A role (never its session), a user, or a service's name.
    console: bool = False
    session: str = ""
    address: str = ""
    agent: str = ""
    invoked_by: str = ""
    automation: bool = False  # It runs in a service by which automated containment arrives.

    @property
    def identity(self) -> str:
        return f"{self.arn} (console)" if self.console else self.arn


class State(StrEnum):
    # Open
    REPAIRING = "repairing"  # Journalled, and being written, retried or waited for.
    FIGHTING = "fighting"  # A pinned item keeps drifting, and is repaired once a minute.
    ALERTED = "alerted"
    HELD = "held"
    UNFIXABLE = "unfixable"
    DELETED = "deleted"
    REMADE = "remade"  # It has the name of one whose deletion was not trusted, and waits for `accept`.
    FOUND = "found"  # A sweep's finding about a cluster, which no open incident has told of.
    BRAKED = "braked"  # The brake's own notice, which has no resource.
    # Ended
    REVERTED = "reverted"
    FIXED = "fixed"  # By `undrift fix`.
    RESOLVED = "resolved"  # Ended by someone else; `detail` says how.
    FOLLOWED = "followed"
    # An operator's action, or a sweep's adoption of a newcomer.
    ADOPTED = "adopted"
    IMPORTED = "imported"
    ACCEPTED = "accepted"
    PAUSED = "paused"
    RESUMED = "resumed"
    FORGOTTEN = "forgotten"
    TESTED = "tested"  # A test alert, which has no resource.


OPEN = frozenset(
    {
        State.REPAIRING,
        State.FIGHTING,
        State.ALERTED,
        State.HELD,
        State.UNFIXABLE,
        State.DELETED,
        State.REMADE,
        State.FOUND,
        State.BRAKED,
    }
)


class Reason(StrEnum):
    """Why drift was left in place, or why it was written without a cause."""

    NONE = ""
    # Alerted
    MODE = "alert-mode"
    CALLER = "other-caller"
    UNKNOWN = "no-cause"
    IMPORTED = "imported"  # The baseline changed, and the resource did not.
    AWAITING_HISTORY = "awaiting-history"  # Reverted after 15 minutes, unless a trusted call shows up.
    AWAITING_QUIET = "awaiting-quiet"  # It cuts a path, and comes back once its caller has finished.
    PENDING = "pending"  # The gate has not been able to judge the write.
    NOT_FOLLOWED = "not-followed"  # A trusted change; `detail` has the objection.
    FIX_ONLY = "fix-only"  # The function's role may not write it.
    BRAKE = "brake"
    READ_ONLY = "read-only"  # `steps` has what would have been done.
    # Held
    PAUSE = "pause"
    UNDO = "undo"
    FIGHT = "fight"
    STALE = "stale-baseline"
    PARTIAL = "would-cut-traffic"
    WOULD_HARM = "would-harm"  # `harms` has what the write would have done.
    NEWCOMER = "newcomer"  # Kept out of the first baseline.
    # Unfixable; `detail` says why.
    UNFIXABLE = "unfixable"
    # Written
    LEFTOVER = "leftover-copy"
    RESTORE = "restore-cut"
    FIX = "fix"


HOLDS = frozenset(
    {Reason.PAUSE, Reason.UNDO, Reason.FIGHT, Reason.STALE, Reason.PARTIAL, Reason.WOULD_HARM, Reason.NEWCOMER}
)


# The details of ended incidents that say how the resource stands.
NO_LONGER_FOUND = "It is no longer found."
CHANGED_BACK = "It was changed back."
ALLOWED = "The baseline or its policy now allows it."


class Change(Struct, frozen=True, omit_defaults=True):
    """One item, `before` as in the baseline and `after` as it was changed to. None is absent."""

    ref: str
    before: str | None
    after: str | None
    note: str = ""  # What `undo` needs to write `after` again.
    new_id: str = ""  # AWS's id for the item, if its repair had to make it anew.

    @property
    def reverse(self) -> "Change":
        return Change(self.ref, self.after, self.before, self.note)


class Impact(Struct, frozen=True, omit_defaults=True):
    """What a drift broke or exposed, the worst first."""

    findings: tuple[Finding, ...] = ()
    # Format 1 stored sentences in their place.
    cut: tuple[str, ...] = ()
    exposed: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.findings or self.cut or self.exposed)

    @property
    def critical(self) -> bool:
        return bool(self.cut or self.exposed) or any(one.severity is Severity.CRITICAL for one in self.findings)


class Names(Struct, frozen=True, omit_defaults=True):
    """For telling of ids, by id. No decision rests on them."""

    called: dict[str, str] = {}
    zones: dict[str, str] = {}


class Incident(Struct, omit_defaults=True):
    id: str
    resource: str  # Empty for the brake, and for the summary of an action on many resources.
    state: State
    seen_at: float
    reason: Reason = Reason.NONE
    detail: str = ""  # A sentence. It may quote AWS or an operator.
    changes: list[Change] = []
    caller: Caller | None = None
    call: str = ""  # The API call that caused it.
    event_id: str = ""
    changed_at: float | None = None  # When that call was made.
    ended_at: float | None = None
    operator: str = ""  # Who ran `fix` or `undo`.
    steps: list[str] = []
    repairs: int = 0
    failures: int = 0
    impact: Impact | None = None  # None until it has been analysed.
    harms: tuple[Finding, ...] = ()
    group: str = ""  # Announced in one message with others of its group; by default, of its caller.
    announced: State | None = None  # The state in which it was last announced.
    section: str = ""  # Of a brake's notice: the one section that it stops. Empty for the brake of all the others.
    names: Names | None = None  # None until they have been looked up.
    about: str = ""  # In words, for an action on many resources or on none.
    filed: bool = False  # Whether the history has this version.

    @property
    def open(self) -> bool:
        return self.state in OPEN

    @property
    def severity(self) -> Severity:
        if (self.impact and self.impact.critical) or self.state is State.BRAKED:
            return Severity.CRITICAL
        drifted = self.open or self.state in (State.REVERTED, State.FIXED, State.RESOLVED)
        return Severity.WARNING if drifted else Severity.INFO

    @property
    def lasted(self) -> float | None:
        """Seconds from the change, or else from its discovery, to its end."""
        if self.ended_at is None:
            return None
        return max(0.0, self.ended_at - (self.changed_at or self.seen_at))

    def move(self, state: State, now: float, reason: Reason | None = None, detail: str = "") -> None:
        self.state, self.detail, self.filed = state, detail, False
        self.reason = self.reason if reason is None else reason
        self.ended_at = None if self.open else now


def id_floor(at: float) -> str:
    """Ids sort by time: every incident since `at` has an id above this."""
    return datetime.fromtimestamp(int(at), UTC).strftime("%Y%m%d-%H%M%S")


def new_id(now: float) -> str:
    """The time, a serial number that orders one process's ids within a millisecond, and a random part."""
    return f"{id_floor(now)}-{int(now % 1 * 1000):03}{next(_SERIAL) % 0x10000:04x}{token_hex(3)}"
