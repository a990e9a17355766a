import json
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from msgspec.structs import replace

from undrift.alerts import slack, webhook
from undrift.alerts.commands import Deployment
from undrift.alerts.message import as_json, compose
from undrift.model.incident import Caller, Change, Impact, Reason, State
from undrift_sandbox import FakeClock

PLACE = Deployment("123456789012", "eu-west-1")
MARKUP = "<!channel> <@U1> <https://example.com|here> ``` & @here"
SECRET_PATH = "/services/not-for-logs"


def posted(*incidents):
    return slack.payload("", as_json(compose(incidents, PLACE)))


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


@pytest.mark.parametrize("many", [1, 2, 100])
def test_a_message_fits_slacks_limits(incident, many):
    fields = {"changes": [Change(f"tags/{n}", "&" * 256, "<" * 256) for n in range(20)], "detail": "&" * 5000}
    payload = posted(*(incident(State.HELD, n, reason=Reason.FIGHT, **fields) for n in range(many)))
    assert len(payload["blocks"]) <= 50
    assert all(0 < len(part["text"]) <= 3000 for part in texts(payload))
    assert len(json.dumps(payload)) < 40_000
    assert shown(payload).count("&") == shown(payload).count("&amp;") + shown(payload).count("t;")
    assert "undrift fix sg-0a1b2c3d4e5f60718 --region eu-west-1" in shown(payload)


def test_a_burst_has_an_undo_for_each_revert_and_counts_what_it_leaves_out(incident):
    words = shown(posted(*(incident(number=n) for n in range(25))))
    assert words.count("undrift undo ") == 20
    assert "5 more:\n```\nundrift history --region eu-west-1\n```" in words


def test_a_split_alert_is_posted_once(incident):
    second = replace(compose([incident()], PLACE), part=2, parts=2)
    assert slack.payload("", as_json(second)) is None


def test_alarms():
    alarm = {
        "AlarmName": "guard-MissedSweep",
        "AlarmArn": "arn:aws:cloudwatch:eu-west-1:123456789012:alarm:guard-MissedSweep",
        "AlarmDescription": "No sweep has finished for 15 minutes. Run: undrift doctor --stack guard",
        "NewStateValue": "ALARM",
        "NewStateReason": "Threshold Crossed: 0 < 1",
        "Trigger": {},
    }
    firing = slack.payload("ALARM", json.dumps(alarm))
    assert firing["text"] == "No sweep has finished for 15 minutes."
    assert "```\nundrift doctor --stack guard\n```" in shown(firing)
    assert "Account 123456789012, eu-west-1. Alarm guard-MissedSweep. Threshold Crossed: 0 &lt; 1" in shown(firing)
    over = slack.payload("OK", json.dumps(alarm | {"NewStateValue": "OK", "AlarmDescription": None}))
    assert over["text"] == "Alarm guard-MissedSweep is clear."
    assert "doctor" not in shown(over)


@pytest.mark.parametrize("message", ["a test <!here>", '{"version": 2, "summary": "<!here>"}', '["<!here>"]'])
def test_anything_else_on_the_topic_is_shown_as_text(message):
    assert message.replace("<!here>", "&lt;!here&gt;") in shown(slack.payload(None, message))


@pytest.fixture
def server():
    """Answers with `replies`, a status and a Retry-After each, and then with 200. Status 0 hangs up."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            status, retry_after = server.replies.pop(0) if server.replies else (200, "")
            if status:
                self.send_response_only(status)
                self.send_header("Retry-After", retry_after)
                self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.bodies = [], []
        server.url = f"http://127.0.0.1:{server.server_port}{SECRET_PATH}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("replies", "waited"),
    [([], 0), ([(429, "7")], 7), ([(429, "soon")], 1), ([(500, ""), (0, ""), (503, "")], 1 + 2 + 4)],
)
def test_a_post_is_retried(server, replies, waited):
    clock, server.replies = FakeClock(), list(replies)
    start = clock.now()
    webhook.post(server.url, {"text": "x"}, clock, start + 60)
    assert server.bodies == [{"text": "x"}] * (len(replies) + 1)
    assert clock.now() - start == pytest.approx(waited, abs=0.1)


@pytest.mark.parametrize(
    ("replies", "suffix", "posts", "cause"),
    [
        ([(404, "")], "", 1, "HTTP 404"),
        ([(429, "600")], "", 1, "HTTP 429"),
        ([(500, "")] * 9, "", 6, "HTTP 500"),
        ([], " mistyped", 0, "could not be reached"),
    ],
)
def test_a_failure_is_raised_without_the_url(server, replies, suffix, posts, cause):
    clock, server.replies = FakeClock(), list(replies)
    with pytest.raises(webhook.NotPosted, match=cause) as failure:
        webhook.post(server.url + suffix, {}, clock, clock.now() + 60)
    assert len(server.bodies) == posts
    assert SECRET_PATH not in "".join(traceback.format_exception(failure.value))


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
