"""Posting one notification to Slack, and leaving word of how that went for `doctor`."""

from botocore.exceptions import BotoCoreError, ClientError

from undrift.alerts import slack, webhook
from undrift.alerts.commands import Deployment
from undrift.aws.clients import Json, cause
from undrift.controller.runtime import Runtime
from undrift.log import log
from undrift.model.incident import State
from undrift.storage.receipts import Receipt, save_receipt


def post_to_slack(runtime: Runtime, source: str, notification: Json, deadline: float) -> None:
    """`source` is where the webhook's URL is kept. Raises unless Slack took the message."""
    post = slack.post_for(notification.get("Subject"), notification["Message"], Deployment.of(runtime.settings))
    if post is None:
        return
    try:
        webhook.post(webhook.read_url(runtime.aws, source), post.payload, post.plain, runtime.clock, deadline)
    except webhook.NotPosted as error:
        _note(runtime, post, str(error))
        raise
    except (BotoCoreError, ClientError) as error:
        _note(runtime, post, f"The webhook's URL could not be read from {source}: {cause(error)}")
        raise
    _note(runtime, post, "")


def _note(runtime: Runtime, post: slack.Post, error: str) -> None:
    tests = [incident.id for incident in post.incidents if incident.state is State.TESTED]
    try:
        save_receipt(runtime.table, Receipt(runtime.clock.now(), error), tests)
    except (BotoCoreError, ClientError):  # Raising would have Lambda post the message again.
        log.warning("Could not store the receipt", exc_info=True)
