"""What is done about one drifted item. Each case's name is its reason."""

import pytest

from tests.policy.story import Story

REVERT = "revert to wanted"
TABLE = {
    "console": {"alert": "report alert-mode", "console": REVERT, "protect": REVERT, "enforce": REVERT},
    "trusted": {"alert": "follow", "console": "follow", "protect": "follow", "enforce": "follow"},
    "other": {
        "alert": "report alert-mode",
        "console": "report other-caller",
        "protect": "report other-caller",
        "enforce": REVERT,
    },
    "nobody": {
        "alert": "report alert-mode",
        "console": "report no-cause",
        "protect": "report no-cause",
        "enforce": REVERT,
    },
}


@pytest.mark.parametrize(("caller", "mode"), [(caller, mode) for caller, row in TABLE.items() for mode in row])
def test_the_table(caller, mode):
    story = Story(mode)
    if caller == "nobody":
        story.read("x").wait(900).history_has_nothing()
    else:
        story.edit(caller, "x").wait(60).reviewed()

    assert story.decided == TABLE[caller][mode]


CASES = {
    "the history is asked before drift with no cause is reported": (lambda: Story().read("x"), "ask history"),
    "beside other events, its own is probably on the way": (lambda: Story().hear("other", "y").read("x"), "wait 60"),
    "where someone is trusted, the history gets its 15 minutes": (
        lambda: Story("enforce").read("x").history_has_nothing(),
        "report awaiting-history",
    ),
    "where nobody is, the caller cannot matter": (
        lambda: Story("enforce", trust=False).read("x").history_has_nothing(),
        REVERT,
    ),
    "a trusted change is reviewed at first sight": (lambda: Story().edit("trusted", "x"), "ask review"),
    "and followed only after a quiet minute": (lambda: Story().edit("trusted", "x").reviewed(), "wait 60"),
    "and reviewed again before that": (lambda: Story().edit("trusted", "x").reviewed().later(60), "ask review"),
    "an objection keeps it out of the baseline": (
        lambda: Story().edit("trusted", "x").wait(60).reviewed("It cuts a path."),
        "report not-followed",
    ),
    "a trusted value that its record masks is neither followed nor undone": (
        lambda: Story("enforce").masked("trusted").read("x"),
        "report other-caller",
    ),
    "a console edit on top of a trusted change goes back to that change": (
        lambda: Story().edit("trusted", "new").wait(5).edit("console", "x"),
        "revert to new",
    ),
    "on top of another caller's drift, the baseline may be out of date": (
        lambda: Story().edit("other", "y").wait(5).edit("console", "x"),
        "report stale-baseline",
    ),
    "a pinned item comes back whoever removed it": (lambda: Story(pinned=True).edit("trusted", None), REVERT),
    "but a trusted caller may change it": (lambda: Story(pinned=True).edit("trusted", "x"), "ask review"),
    "alert mode writes no pinned item either": (
        lambda: Story("alert", pinned=True).edit("other", None),
        "report alert-mode",
    ),
    "nothing is decided during a pause": (lambda: Story().pause(300).edit("console", "x"), "wait 300"),
    "what changed during it is held": (lambda: Story().pause(300).edit("console", "x").later(300), "report pause"),
    "and a hold has no timer": (
        lambda: Story().pause(300).edit("console", "x").later(300).later(86400),
        "report pause",
    ),
    "what changes after it is judged as usual": (lambda: Story().pause(300).wait(301).edit("console", "x"), REVERT),
    "a fourth repair would be a fight": (lambda: Story().fought(), "report fight"),
    "a pinned item is slowed, and never given up": (lambda: Story(pinned=True).fought(), "wait 55"),
    "the old value just after a repair is probably a stale read": (
        lambda: Story().edit("console", "x").repaired().read("x"),
        "wait 25",
    ),
    "a running update may be about to change it": (lambda: Story(busy=True).edit("console", "x"), "wait 15"),
}


@pytest.mark.parametrize(("play", "expected"), CASES.values(), ids=CASES)
def test_deciding(play, expected):
    assert play().decided == expected
