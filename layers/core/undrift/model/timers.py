"""Every span of time that a decision depends on, in seconds, with the counts that go with them."""

SOON = 3
SETTLE = 30  # EC2's reads are eventually consistent: one may show a state this old.
DELIVERY = 60  # An event normally arrives within this.
FOLLOW = 60
CONFIRM = SETTLE  # Between the two reads that must both miss a resource before it counts as deleted.
HISTORY = 15 * 60  # CloudTrail's history normally shows a call within this.
LOOKUPS = (0, 5 * 60, HISTORY)  # When it is asked, after drift with no cause is first seen.

FIGHT_REPAIRS = 3
FIGHT_WINDOW = 15 * 60
FIGHT_PACE = 60

GRACE = 60  # For other repairs to make a write safe, or for the gate's read to succeed.
MENDING = 10 * 60  # For the next step of a fix, while a path is blocked with or without the first.
QUIET = 60  # A caller who has written nothing for this long has finished.
MAX_QUIET = 10 * 60  # The longest that a cut waits for that.
TEARDOWN = 60 * 60  # A caller who deleted something this lately may mean the cut.
SECOND_CUT = 24 * 60 * 60  # So may one who makes it again this soon.

HAND_OVER = 30 * 60  # For a baseline to take an item over, even a newcomer's that has had to wait for the history.
SETTLED = 60 * 60  # A newcomer that nobody trusted made is still being set up for a while.
UNTOUCHED = 15  # One that is read this soon after it was made has had no edit whose event could be missed.

BRAKE_RESOURCES = 25
BRAKE_WINDOW = 5 * 60

SLOW = 5 * 60  # For a call that takes minutes to show, such as a gateway's deletion.
POLL = 15  # Between looks at a running update.
GIVE_UP = 60 * 60  # On a write that AWS keeps asking to have retried, and on a history that does not answer.


def backoff(waited: float) -> float:
    """The longer something has taken, the less often it is asked about."""
    return min(max(SOON, waited), 60)
