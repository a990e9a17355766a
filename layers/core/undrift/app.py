"""Where a session, the settings and the clock come from."""

import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from botocore.config import Config
from botocore.session import get_session

from undrift.aws.clients import Aws, Clock, service_and_region
from undrift.controller.runtime import Runtime
from undrift.settings import Settings

# With botocore's 60-second timeouts, one silent connection would use up a function's time and its lease.
CONFIG = Config(
    retries={"mode": "standard", "total_max_attempts": 4},
    connect_timeout=3,
    read_timeout=20,
    tcp_keepalive=True,
    user_agent_extra="undrift",
)
# Topics are tried in turn, and the outbox or the relay tries again. A silent one holds up the next by 11 s at most.
SNS_CONFIG = CONFIG.merge(
    Config(retries={"mode": "standard", "total_max_attempts": 2}, connect_timeout=2, read_timeout=3)
)
THREADS = 10  # As many as a client keeps connections.


def _client(create: Callable[..., Any], name: str, **more: Any) -> Any:
    service, region = service_and_region(name)
    more |= {"region_name": region} if region else {}
    return create(service, config=SNS_CONFIG if service == "sns" else CONFIG, **more)


def connect(session: Any, clock: Clock | None = None, endpoint_url: str | None = None) -> Aws:
    """Takes a boto3 session."""
    return Aws(partial(_client, session.client, endpoint_url=endpoint_url), clock or Clock(), THREADS)


@cache
def default_runtime() -> Runtime:
    # boto3 would hand out these same clients, after importing its S3 transfer manager and multiprocessing.
    aws = Aws(partial(_client, get_session().create_client), Clock())
    return Runtime(aws, Settings.from_environment(os.environ))
