import json
import re
import traceback
from contextlib import suppress

import pytest
from msgspec.structs import replace

from tests.alerts.channels import SECRET_PATH
from undrift.alerts import slack, webhook
from undrift.alerts.commands import Deployment
from undrift.alerts.message import as_json, compose
from undrift.model.incident import Caller, Change, Impact, Reason, State
from undrift_sandbox import FakeClock

PLACE = Deployment("123456789012", "eu-west-1")
MARKUP = "<!channel> <@U1> <https://example.com|here> ``` & @here"


def posted(*incidents):
    return slack.post_for("", as_json(compose(incidents, PLACE)), PLACE).payload


def texts(payload):
    return [part for block in payload["blocks"] for part in block.get("elements") or [block["text"]]]


def shown(payload):
    return "\n".join(part["text"] for part in texts(payload))


@pytest.mark.parametrize("many", [1, 2])
def test_other_peoples_text_stays_text(incident, many):
    fields = {
        "resource": f"arn:aws:autoscaling:eu-west-1:123456789012:autoScalingGroup:1:autoScalingGroupName/{MARKUP[:16]}",
        "changes": [Change(f"tags/{MARKUP}", MARKUP, None)],
        "caller": Caller(MARKUP, True, MARKUP, MARKUP, MARKUP),
        "detail": MARKUP,
        "impact": Impact(cut=(MARKUP,)),
    }
    payload = posted(*(incident(State.UNFIXABLE, n, **fields) for n in range(many)))
    words = payload["text"] + shown(payload)
    assert "&lt;!channel&gt;" in payload["text"]
    assert words.count("<") == words.count("<https://eu-west-1.console.aws.amazon.com/") == many
    assert all(part["verbatim"] for part in texts(payload))
    # Only undrift's own fences, each on a line of its own, open and close a block.
    assert all(line == "```" for line in shown(payload).splitlines() if "```" in line)


@pytest.mark.parametrize("filler", ["&", "x", "é", "😀"])
@pytest.mark.parametrize("many", [1, 2, 100])
def test_a_message_fits_slacks_limits(incident, many, filler):
    changes = [Change(f"tags/{n}", filler * 256, "<" * 256) for n in range(20)]
    fields = {"changes": changes, "detail": filler * 5000, "caller": Caller(filler * 2000, agent=filler * 300)}
    payload = posted(*(incident(State.HELD, n, reason=Reason.FIGHT, **fields) for n in range(many)))
    assert len(payload["blocks"]) <= 50
    assert all(0 < len(part["text"]) <= 3000 for part in texts(payload))
    assert len(json.dumps(payload)) <= 10_000
    assert shown(payload).count("&") == shown(payload).count("&amp;") + shown(payload).count("t;")
    assert "undrift fix sg-0a1b2c3d4e5f60718 --account 123456789012 --region eu-west-1" in shown(payload)


def test_a_burst_has_an_undo_for_each_revert_and_counts_what_it_leaves_out(incident):
    words = shown(posted(*(incident(number=n) for n in range(25))))
    assert (undos := words.count("undrift undo ")) >= 10
    assert f"{25 - undos} more:\n```\nundrift history --account 123456789012 --region eu-west-1\n```" in words


def test_a_split_alert_is_posted_once(incident):
    second = replace(compose([incident()], PLACE), part=2, parts=2)
    assert slack.post_for("", as_json(second), PLACE) is None


@pytest.mark.parametrize(
    ("name", "title", "command"),
    [
        (
            "guard-SweepAlarm-Ab12",
            "undrift has not finished a sweep",
            "undrift doctor --account 123456789012 --region eu-west-1",
        ),
        (
            "guard-CopyFailureAlarm-Ab12",
            "undrift could not copy",
            "undrift doctor --account 123456789012 --region eu-west-1",
        ),
        ("<!here>", "Alarm &lt;!here&gt; is firing.", None),
    ],
)
def test_an_alarms_words_and_command_never_come_from_its_description(name, title, command):
    alarm = {"AlarmName": name, "AlarmDescription": "Wrong. Run: echo wrong", "NewStateValue": "ALARM"}
    payload, plain, _ = slack.post_for("ALARM", json.dumps(alarm), PLACE)

    assert payload["text"].startswith(title)
    assert "rong" not in json.dumps([payload, plain])
    assert re.findall("```\n(.*)\n```", shown(payload)) == ([command] if command else [])


@pytest.mark.parametrize("command", ["echo hi", "undrift fix; echo hi", "undrift $(echo hi)", "undrift\necho hi", "'"])
def test_an_alert_that_someone_else_published_offers_no_other_command_or_link(incident, command):
    alert = compose([incident()], PLACE)
    alert.incidents[0].commands[0].command = command
    alert.incidents[0].link = "https://eu-west-1.console.aws.amazon.com.example.com/"
    words = shown(slack.post_for("", as_json(alert), PLACE).payload)

    assert [part for part in ("echo", "make it again", "example.com") if part in words] == []


@pytest.mark.parametrize("message", ["a test <!here>", '{"version": 2, "summary": "<!here>"}', '["<!here>"]'])
def test_anything_else_on_the_topic_is_shown_as_text(message):
    assert message.replace("<!here>", "&lt;!here&gt;") in shown(slack.post_for(None, message, PLACE).payload)


@pytest.mark.parametrize(
    ("replies", "waited"),
    [([], 0), ([(429, "7")], 7), ([(429, "soon")], 1), ([(500, ""), (0, ""), (503, "")], 1 + 2 + 4)],
)
def test_a_post_is_retried(server, replies, waited):
    clock, server.replies = FakeClock(), list(replies)
    start = clock.now()
    webhook.post(server.url, {"text": "x"}, {}, clock, start + 60)
    assert server.bodies == [{"text": "x"}] * (len(replies) + 1)
    assert clock.now() - start == pytest.approx(waited, abs=0.1)


@pytest.mark.parametrize(
    ("replies", "suffix", "posts", "cause"),
    [
        ([(404, "", "no_service")], "", 1, r"HTTP 404 \(no_service\)"),
        ([(403, "", f"Cannot POST {SECRET_PATH}")], "", 1, "HTTP 403$"),
        ([(400, "")] * 2, "", 2, "HTTP 400"),
        *(([(status, "")], "", 1, "not a webhook's") for status in (301, 302, 303, 307, 308)),
        *(([(200, "", body)], "", 1, "not a webhook's") for body in ("<!DOCTYPE html>", '{"ok":false}', "okay", "")),
        ([(429, "600")], "", 1, "HTTP 429"),
        ([(500, "")] * 9, "", 6, "HTTP 500"),
        ([], " mistyped", 0, "could not be reached"),
    ],
)
def test_a_failure_is_raised_without_the_url(server, replies, suffix, posts, cause):
    clock, server.replies = FakeClock(), list(replies)
    with pytest.raises(webhook.NotPosted, match=cause) as failure:
        webhook.post(server.url + suffix, {}, {}, clock, clock.now() + 60)
    assert len(server.bodies) == posts
    assert SECRET_PATH not in "".join(traceback.format_exception(failure.value))


def test_a_workflows_ok_is_a_delivery(server):
    clock, server.replies = FakeClock(), [(200, "", '{"ok":true}')]
    webhook.post(server.url, {}, {}, clock, clock.now() + 60)
    assert server.bodies == [{}]


def test_the_url_comes_from_a_parameter_or_a_secret(bare):
    url = bare.url + SECRET_PATH
    bare.client("ssm").put_parameter(Name="/hook", Value=f"{url}\n", Type="SecureString")
    secrets = bare.client("secretsmanager")
    plain = secrets.create_secret(Name="plain", SecretString=url)["ARN"]
    wrapped = secrets.create_secret(Name="wrapped", SecretString=json.dumps({"url": url}))["ARN"]

    assert webhook.read_url(bare.aws(), "/hook") == webhook.read_url(bare.aws(), plain) == url
    with pytest.raises(webhook.NotPosted, match="URL and nothing else") as failure:
        webhook.read_url(bare.aws(), wrapped)
    assert SECRET_PATH not in str(failure.value)


def test_only_https_and_loopback_are_accepted(bare):
    def accepted(url):
        bare.client("ssm").put_parameter(Name="/hook", Value=url, Type="SecureString", Overwrite=True)
        with suppress(webhook.NotPosted):
            return webhook.read_url(bare.aws(), "/hook")

    good = ["https://hooks.example.com/a", "http://127.0.0.1:1/a", "http://localhost/a", "http://[::1]/a"]
    bad = ["http://hooks.example.com/a", "http://127.0.0.1.example.com/a", "http://127.0.0.1@example.com/", "http://["]
    assert list(filter(accepted, [*good, *bad, "ftp://127.0.0.1/a", "https:///a"])) == good
