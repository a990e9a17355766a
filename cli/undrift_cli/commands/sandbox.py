"""`sandbox`, which serves an AWS account of its own."""

import json
import shlex
import threading
from contextlib import ExitStack, suppress
from typing import Annotated

import typer
from msgspec import ValidationError, convert

from undrift.alerts.message import AlertView
from undrift.aws.clients import Json
from undrift.model.resource import Refused
from undrift_cli.announcements import alert_lines
from undrift_cli.errors import Exit
from undrift_cli.extras import require_sandbox
from undrift_cli.invocation import Offline
from undrift_cli.terminal import COMMAND, Line, Terminal, columns, indented

VARIABLES = ("AWS_ENDPOINT_URL", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


def sandbox(
    cli: Offline,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 4566,
    layout: Annotated[
        str, typer.Option(metavar="NAME", help="The cluster's network, such as eksctl or private.")
    ] = "demo",
) -> Exit:
    """It holds the stack and a cluster named demo, and prints alerts as they come: with --json, one a line."""
    require_sandbox()
    term, stopped = cli.term, threading.Event()

    def on_alert(published: Json) -> None:
        try:
            _show_alert(term, published)
        except BrokenPipeError:
            stopped.set()

    with suppress(KeyboardInterrupt), ExitStack() as running:
        with term.progress("Starting the sandbox"):
            from undrift_sandbox import Sandbox

            try:
                box = running.enter_context(Sandbox(port, on_alert=on_alert, layout=layout))
            except OSError as error:
                raise Refused(f"cannot listen on port {port}: {error.strerror}. Give another with --port") from None
            box.serve()
        environment = {name: box.environment()[name] for name in VARIABLES}
        if cli.as_json:
            print(json.dumps({"url": box.url, "environment": environment, "estate": vars(box.estate)}), flush=True)
        term.say(*_welcome(box.url, environment, box.estate.acl))
        while not stopped.wait(0.1):
            while box.slack:
                box.slack.pop(0)
                term.say([("The Slack function posted it to the sandbox's own webhook.", "dim")])
        raise BrokenPipeError
    return Exit.FINE


def _show_alert(term: Terminal, published: Json) -> None:
    if term.as_json:
        print(json.dumps(published), flush=True)
        return
    try:
        term.say("", *alert_lines(convert(published, AlertView)))
    except ValidationError:  # Anyone may publish to the topic.
        term.say("", json.dumps(published))


def _welcome(url: str, environment: dict[str, str], acl: str) -> list[Line]:
    def commands(*lines: str) -> list[Line]:
        return ["", *indented([(line, COMMAND)] for line in lines), ""]

    callers = {"console": "a console session", "role-NAME": "the IAM role NAME", "anything else": "an IAM user"}
    tcp_only = "--ingress --rule-number 100 --protocol tcp --port-range From=0,To=65535 --cidr-block 0.0.0.0/0"
    return [
        ["The sandbox is ready at ", (url, "bold"), ". Point another terminal at it:"],
        *commands(
            "unset AWS_PROFILE AWS_DEFAULT_PROFILE AWS_SESSION_TOKEN $(env | grep -o '^AWS_ENDPOINT_URL_[A-Z0-9_]*')",
            shlex.join(["export", *(f"{name}={value}" for name, value in environment.items())]),
        ),
        "The access key id says who is calling:",
        "",
        *indented(columns([[(key, "bold"), meaning] for key, meaning in callers.items()])),
        "",
        "Nothing is guarded yet. Adopt the cluster, then break its DNS from the console:",
        *commands(
            "undrift adopt --cluster demo --yes",
            f"AWS_ACCESS_KEY_ID=console aws ec2 replace-network-acl-entry --network-acl-id {acl} {tcp_only}"
            " --rule-action allow",
        ),
        "Alerts appear here. Ctrl-C stops it, and nothing is kept.",
    ]
