"""Whose call is behind a drifted value."""

import pytest

from tests.policy.story import WANTED, Story

CASES = {
    "the call that left the value": (lambda s: s.edit("console", "x"), "console"),
    "a removal is a value too": (lambda s: s.edit("other", None), "other"),
    "with no event, nobody is guessed at": (lambda s: s.read("x"), "nobody"),
    "the later of two calls": (lambda s: s.hear("console", "x").wait(5).edit("other", "x"), "other"),
    "by the calls' order, not their events'": (
        lambda s: s.hear("other", "x").hear("console", "x", ago=5).read("x"),
        "other",
    ),
    "a latest call that left another value means that the read is stale": (
        lambda s: s.hear("console", "x").wait(5).hear("other", "y").read("x"),
        "nobody",
    ),
    "in one second, the caller whose value was read": (
        lambda s: s.hear("console", "x").hear("other", "y").read("x"),
        "console",
    ),
    "in one second and with one value, a program before the console": (
        lambda s: s.hear("console", "x").hear("other", "x").read("x"),
        "other",
    ),
    "and a trusted program before another": (lambda s: s.hear("other", "x").hear("trusted", "x").read("x"), "trusted"),
    "undrift's own call is no cause": (lambda s: s.edit("undrift", "x"), "nobody"),
    "a masked value may be any": (lambda s: s.masked("console").read("x"), "console, value not shown"),
    "but not a removal": (lambda s: s.masked("console").read(None), "nobody"),
    "a record without items explains drift seen within a minute": (
        lambda s: s.hear("console", ...).wait(50).read("x"),
        "console, item not shown",
    ),
    "and none seen later": (lambda s: s.hear("console", ...).wait(70).read("x"), "nobody"),
    "a call that was repaired does not explain the same value again": (
        lambda s: s.edit("console", "x").repaired().wait(60).read("x"),
        "nobody",
    ),
    "nor does one whose value a settled read has shown gone": (
        lambda s: s.hear("console", "x").wait(40).read(WANTED).wait(40).read("x"),
        "nobody",
    ),
    "a finding outlives its event": (lambda s: s.edit("other", "x").later(3600).later(1), "other"),
    "a late event explains what had no cause": (
        lambda s: s.read("x").wait(200).hear("other", "x", 201).later(0),
        "other",
    ),
    "a trusted value stays trusted when the console writes it again": (
        lambda s: s.edit("trusted", "x").wait(5).edit("console", "x"),
        "trusted",
    ),
}


@pytest.mark.parametrize(("play", "expected"), CASES.values(), ids=CASES)
def test_attribution(play, expected):
    assert play(Story()).blamed == expected
