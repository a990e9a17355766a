"""Posting to a Slack webhook. Its URL is a secret: no log line or exception here carries it."""

import json
import re
from http.client import HTTPException
from ipaddress import ip_address
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from undrift.aws.clients import Aws, Clock, Json

TIMEOUT = 5
MAX_ATTEMPTS = 6
TAKEN = re.compile(r'ok$|\{\s*"ok"\s*:\s*true')  # By an incoming webhook, or by a workflow's.
ERROR_WORD = re.compile(r"[a-z_]{1,40}")  # As in `channel_is_archived`. Any other reply could quote the URL.


class NotPosted(Exception):
    """Lambda tries the invocation twice more."""


class SlackReply(NamedTuple):
    status: int  # Zero for none.
    body: str = ""
    retry_after: str = ""

    @property
    def posted(self) -> bool:
        # A link to a channel answers 200 too, with a page, and so does Slack's Web API, with `"ok": false`.
        return 200 <= self.status < 300 and bool(TAKEN.match(self.body))

    @property
    def fault(self) -> str:
        if not self.status:
            return "Slack could not be reached"
        if self.status < 400:
            return f"Slack answered with HTTP {self.status} and took no message, so the URL is not a webhook's"
        word = f" ({self.body})" if ERROR_WORD.fullmatch(self.body) else ""
        return f"Slack answered with HTTP {self.status}{word}"


class _NoRedirects(HTTPRedirectHandler):
    """Slack redirects an unknown webhook to its documentation, which answers 200."""

    def redirect_request(self, *_: Any) -> None:
        return None


def read_url(aws: Aws, source: str) -> str:
    """From an SSM parameter's name or ARN, or a secret's ARN. It is read each time, so a rotation counts at once."""
    if source.startswith("arn:") and source.split(":")[2] == "secretsmanager":
        url: str = aws.call("secretsmanager", "GetSecretValue", SecretId=source).get("SecretString", "").strip()
    else:
        url = aws.call("ssm", "GetParameter", Name=source, WithDecryption=True)["Parameter"]["Value"].strip()
    if not _is_private(url):
        raise NotPosted("The Slack parameter or secret must hold the webhook's https:// URL and nothing else")
    return url


def _is_private(url: str) -> bool:
    """Whether nobody on the way can read the secret or the alert."""
    try:
        parts = urlsplit(url)
        if parts.scheme == "http":
            return parts.hostname == "localhost" or ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False
    return parts.scheme == "https" and bool(parts.hostname)


def post(url: str, payload: Json, plain: Json, clock: Clock, deadline: float) -> None:
    """`plain` goes in place of a payload that Slack calls invalid: it does not document all its limits."""
    answer = _send_patiently(url, payload, clock, deadline)
    if answer.status in (400, 413):
        answer = _send_patiently(url, plain, clock, deadline)
    if not answer.posted:
        raise NotPosted(answer.fault)


def _send_patiently(url: str, payload: Json, clock: Clock, deadline: float) -> SlackReply:
    for attempt in range(MAX_ATTEMPTS):
        answer = _send(url, payload)
        wait = int(answer.retry_after) if answer.retry_after.isdecimal() else 2**attempt
        may_pass = answer.status in (0, 429) or answer.status >= 500
        if not may_pass or attempt == MAX_ATTEMPTS - 1 or clock.now() + wait + TIMEOUT > deadline:
            break
        clock.sleep(wait)
    return answer


def _send(url: str, payload: Json) -> SlackReply:
    """urllib's exceptions can quote the URL, so they end here."""
    try:
        request = Request(url, json.dumps(payload).encode(), {"Content-Type": "application/json"})
        try:
            reply = build_opener(_NoRedirects).open(request, timeout=TIMEOUT)
        except HTTPError as error:
            reply = error
        with reply:
            body = reply.read(200).decode("utf-8-sig", "replace").strip()
            return SlackReply(reply.status, body, reply.headers.get("Retry-After", "").strip())
    except (OSError, HTTPException, ValueError):
        return SlackReply(0)
