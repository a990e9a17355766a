"""The quick budget, and the harness itself. `python -m tests.simulation` plays 2,000 stories."""

import pickle
import re

import pytest

from tests.simulation import replies, tally
from tests.simulation.explore import explore
from tests.simulation.story import Story

INCIDENT_ID = r"\d{8}-\d{6}-\w+"  # It has a serial number that runs on from one story to the next.


def test_random_stories_satisfy_every_oracle():
    counts = explore(25, seed=0)

    assert tally.missed(counts, tally.COMMON) == []


def test_a_seed_plays_the_same_story_call_by_call():
    seed = next(seed for seed in range(100) if (weather := Story.of(seed).weather).stale and weather.rough)

    first, second = (re.sub(INCIDENT_ID, "", Story.of(seed).play().transcript(details=True)) for _ in range(2))

    assert first == second
    assert "misses the last" in first


@pytest.mark.parametrize("seed", [0, 1])
def test_a_kept_reply_is_what_the_account_would_say(monkeypatch, seed):
    read, compared = replies.Replies.read, []

    def checked(self, service, operation, params, since):
        reply, true_until = read(self, service, operation, params, since)
        if true_until is None:
            compared.append((operation, reply, pickle.loads(replies.ask(self._cloud, service, operation, params))))
        return reply, true_until

    monkeypatch.setattr(replies.Replies, "read", checked)
    Story.of(seed).play()

    assert len(compared) > 50
    assert [operation for operation, kept, fresh in compared if kept != fresh] == []
