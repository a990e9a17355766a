"""An item's phases, and that one module owns them."""

import ast
from pathlib import Path

import pytest

import undrift
from tests.policy.story import REF, WANTED, Story
from undrift.model.plan import Failure
from undrift.policy import transitions
from undrift.policy.due import next_due

ENGINE = Path(undrift.__file__).parent


def writing():
    story = Story().edit("console", "x")
    transitions.journalled(story.guard.status, REF, story.decision, story.now)
    return story


def failing(failure, times=1):
    story = writing()
    for _ in range(times):
        transitions.failed(story.guard.status, REF, failure, "no", story.now)
    return story


PHASES = {
    "undecided drift": (lambda: Story().read("x"), "drifted"),
    "drift that is left": (lambda: Story().edit("other", "x"), "reported"),
    "a new value is undecided again": (lambda: Story().edit("other", "x").wait(5).read("y"), "drifted"),
    "one clean read may be stale": (lambda: Story().edit("other", "x").wait(5).read(WANTED), "reported"),
    "a second one is not": (lambda: Story().edit("other", "x").wait(5).read(WANTED).later(30), "in-sync"),
    "a hold": (lambda: Story().fought(), "held"),
    "outlasts a new value": (lambda: Story().fought().wait(5).read("y"), "held"),
    "a journalled write": (writing, "writing"),
    "that succeeds": (lambda: Story().edit("console", "x").repaired(), "in-sync"),
    "or is seen to have, after a crash": (lambda: writing().wait(30).read(WANTED), "in-sync"),
    "or is to be retried": (lambda: failing(Failure.RETRYABLE), "writing"),
    "or is refused": (lambda: failing(Failure.TERMINAL), "stuck"),
    "a quota allows one more plan": (lambda: failing(Failure.QUOTA), "writing"),
    "and no third": (lambda: failing(Failure.QUOTA, 2), "stuck"),
    "conflicts do not go on for ever": (lambda: failing(Failure.CONFLICT, transitions.MAX_CONFLICTS), "stuck"),
    "a stuck item stays so once it is reported": (lambda: failing(Failure.TERMINAL).later(1), "stuck"),
}


@pytest.mark.parametrize(("play", "expected"), PHASES.values(), ids=PHASES)
def test_phases(play, expected):
    assert play().status.phase == expected


DUE = {
    "drift that has been dealt with needs no pass": (lambda: Story().edit("other", "x"), None),
    "a decision to wait sets a timer": (lambda: Story().edit("trusted", "x").reviewed(), 60),
    "a write that may have been lost is looked for": (writing, 30),
    "the end of a pause needs a settled read": (lambda: Story().pause(3600), 3630),
    "and only one": (lambda: Story().pause(3600).later(3630), None),
}


@pytest.mark.parametrize(("play", "expected"), DUE.values(), ids=DUE)
def test_when_a_resource_is_next_due(play, expected):
    story = play()
    story.guard.status.passed_at = story.now
    for incident in story.guard.status.incidents.values():
        incident.filed, incident.announced = True, incident.state

    assert next_due(story.guard) == (expected and story.now + expected)


def changes_items(node):
    """An item's status is frozen, so only a change to a resource's `items` can alter one."""
    if isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
        return ast.unparse(node.value if isinstance(node, ast.Subscript) else node).endswith("status.items")
    mutators = tuple(f"status.items.{name}" for name in ("clear", "pop", "setdefault", "update"))
    return isinstance(node, ast.Call) and ast.unparse(node.func).endswith(mutators)


def test_an_items_status_is_assigned_in_one_module():
    owners = {
        path.name for path in ENGINE.rglob("*.py") if any(map(changes_items, ast.walk(ast.parse(path.read_text()))))
    }

    assert owners == {"transitions.py"}
