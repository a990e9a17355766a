"""The quick budget, and the harness itself. `python -m tests.simulation` plays 2,000 stories."""

import re
import subprocess
import sys

import pytest

from tests.simulation import replies, tally
from tests.simulation.explore import explore
from tests.simulation.story import Story
from tests.simulation.weather import Weather

INCIDENT_ID = r"\d{8}-\d{6}-\w+"  # It has a serial number that runs on from one story to the next.


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(101121, id="a stale read hides a subnet's table, and the old one leads to a transit gateway"),
        pytest.param(101415, id="a stale read makes a deny look like all that blocks a path"),
        pytest.param(101361, id="two NAT gateways of one table route to each other"),
        pytest.param(101325, id="nodes with no public address are routed to the internet gateway"),
        pytest.param(101050, id="one table loses two subnets in two ways"),
        pytest.param(101772, id="a route keeps half of the internet from an open port"),
        pytest.param(300679, id="a second read of the nodes is staler than the first"),
        pytest.param(300301, id="a new group is read before its default rule can be"),
        pytest.param(300603, id="a subnet that is still a newcomer moves to a new ACL"),
        pytest.param(300059, id="the event of the entry that keeps a path open is lost"),
        pytest.param(100665, id="stale reads go on showing a deleted table"),
        pytest.param(100717, id="a newcomer with a held item leaves the cluster"),
        pytest.param(310479, id="a stale read lacks the NAT gateway that a workaround leads to"),
        pytest.param(310835, id="a stale read of a new ACL makes the revert that reopens a path look needless"),
        pytest.param(310424, id="an endpoint cannot be put back until a trusted change has been followed"),
        pytest.param(310611, id="a nodegroup is made again before its trusted deletion is heard of"),
        pytest.param(310187, id="a new subnet is followed while a cut on its ACL is undecided"),
        pytest.param(310045, id="the console edits a rule that was made in the second of the first read"),
        pytest.param(320271, id="an edit with a lost event is first seen minutes after a pause"),
        pytest.param(320143, id="the console edits a rule in the second in which it was made"),
        pytest.param(400150, id="a stale read hides the drift that makes two workarounds needed"),
        pytest.param(33055, id="a newcomer is paused while its cluster is resumed"),
    ],
)
def test_a_story_that_takes_rare_timing(seed):
    assert explore(1, seed)["stories"] == 1


def test_a_stale_read_of_one_deny_does_not_make_the_other_look_needless_to_revert():
    assert Story.of(200586, lives=False).play().findings == []


def test_random_stories_satisfy_every_oracle():
    counts = explore(20, seed=0)

    assert tally.missed(counts, tally.COMMON) == []


@pytest.mark.parametrize(("seed", "layout"), [(2124, "transit-gateway"), (2055, "auto-mode"), (2064, "ipv6")])
def test_a_story_keeps_its_plot_on_another_layout(seed, layout):
    story = Story.of(seed, layout=layout)

    assert (story.layout.name, story.plot) == (layout, Story.of(seed).plot)
    assert story.play().findings == []


def test_another_process_replays_a_seed_call_by_call(request):
    seed = next(seed for seed in range(100) if (weather := Weather(seed)).stale and weather.rough)
    command = [sys.executable, "-m", "tests.simulation", "--replay", str(seed), "--calls"]

    played = Story.of(seed).play().transcript(details=True)
    replayed = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True).stdout

    assert re.sub(INCIDENT_ID, "", replayed) == re.sub(INCIDENT_ID, "", played) + "\n"
    assert "misses the last" in played


def test_a_kept_reply_is_what_the_account_would_say(monkeypatch):
    story, read, compared = Story.of(1), replies.Replies.read, []
    story.adoption()

    def checked(self, service, operation, params, since):
        reply, true_until = read(self, service, operation, params, since)
        if true_until is None:
            fresh = self._cloud.call_through_botocore("reader", service, operation, params)
            del fresh["ResponseMetadata"]
            compared.append((operation, reply, fresh))
        return reply, true_until

    monkeypatch.setattr(replies.Replies, "read", checked)
    story.play()

    assert len(compared) > 50
    assert [operation for operation, kept, fresh in compared if kept != fresh] == []
