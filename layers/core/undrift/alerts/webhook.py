"""Posting to a Slack webhook. Its URL is a secret: no log line or exception here carries it."""

import json
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from undrift.aws.clients import Aws, Clock, Json

TIMEOUT = 5
MAX_ATTEMPTS = 6


class NotPosted(Exception):
    """Lambda tries the invocation twice more."""


def read_url(aws: Aws, source: str) -> str:
    """From an SSM parameter's name or ARN, or a secret's ARN. It is read each time, so a rotation counts at once."""
    if source.startswith("arn:") and source.split(":")[2] == "secretsmanager":
        url: str = aws.call("secretsmanager", "GetSecretValue", SecretId=source).get("SecretString", "").strip()
    else:
        url = aws.call("ssm", "GetParameter", Name=source, WithDecryption=True)["Parameter"]["Value"].strip()
    if not url.startswith(("https://", "http://")):
        raise NotPosted("The Slack parameter or secret must hold the webhook's URL and nothing else")
    return url


def post(url: str, payload: Json, clock: Clock, deadline: float) -> None:
    for attempt in range(MAX_ATTEMPTS):
        status, retry_after = _send(url, payload)
        if 200 <= status < 300:
            return
        wait = int(retry_after) if retry_after.isdecimal() else 2**attempt
        may_pass = status in (0, 429) or status >= 500
        if not may_pass or attempt == MAX_ATTEMPTS - 1 or clock.now() + wait + TIMEOUT > deadline:
            break
        clock.sleep(wait)
    raise NotPosted(f"Slack answered with HTTP {status}" if status else "Slack could not be reached")


def _send(url: str, payload: Json) -> tuple[int, str]:
    """The status, 0 for no answer, and Retry-After. urllib's exceptions can quote the URL, so they end here."""
    try:
        request = Request(url, json.dumps(payload).encode(), {"Content-Type": "application/json"})
        with urlopen(request, timeout=TIMEOUT) as reply:
            return reply.status, ""
    except HTTPError as error:
        with error:
            return error.code, error.headers.get("Retry-After", "").strip()
    except (OSError, HTTPException, ValueError):
        return 0, ""
