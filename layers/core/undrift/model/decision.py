"""What can be decided about a drifted item, and what an operator can ask for."""

from enum import Enum, auto

from msgspec import Struct

from undrift.model.finding import Finding
from undrift.model.incident import Change, Reason


class Question(Enum):
    """What the loop should find out, when it has no repair to send first."""

    HISTORY = auto()  # Who made this change?
    REVIEW = auto()  # Is there a reason not to follow it?
    CUT = auto()  # Is it why a required path is blocked?


class Revert(Struct, frozen=True):
    to: str | None
    reason: Reason = Reason.NONE
    operator: str = ""  # Who asked for it. Empty if it is automatic.


class Follow(Struct, frozen=True):
    pass


class Report(Struct, frozen=True):
    reason: Reason
    detail: str = ""
    until: float = 0  # When to decide again, if ever.
    ask: Question | None = None
    harms: tuple[Finding, ...] = ()


class Wait(Struct, frozen=True):
    until: float  # Zero if only something else can end the wait.
    ask: Question | None = None


Decision = Revert | Follow | Report | Wait


class Objection(Struct, frozen=True):
    """Why the gate does not let a write through."""

    harms: tuple[Finding, ...] = ()
    may_pass: bool = False  # Another repair could make the write safe.
    unjudged: str = ""  # Why the gate cannot tell.


class Restore(Struct, frozen=True):
    """The answer to `Question.CUT`."""

    needed: bool = False
    at: float = 0  # When its caller will have been quiet for long enough. If it is not needed, when to ask again.
    meant: str = ""  # Why the cut is left, though it is this item's.


class Request(Struct, frozen=True):
    """A `fix` or an `undo`. It is never stored: only the operator's own process may carry it out."""

    id: str
    operator: str
    reason: Reason
    # What each item held when the operator agreed to the plan (`before`), and what it should hold.
    changes: dict[str, Change]
    made_at: float
    force: bool = False
