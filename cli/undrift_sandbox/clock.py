"""Time that passes only on request."""

import threading
import time
from datetime import UTC, datetime

from undrift.aws.clients import Clock


class FakeClock(Clock):
    """Starts at the present whole second. Sleeping moves it on, and takes no time."""

    def __init__(self, start: float | None = None) -> None:
        self._now = float(int(time.time())) if start is None else start
        self._lock = threading.Lock()

    def now(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        with self._lock:
            self._now += max(seconds, 0)


def moment(epoch: float) -> datetime:
    return datetime.fromtimestamp(epoch, UTC)


def timestamp(epoch: float) -> str:
    """As CloudTrail and EventBridge write it: to the second."""
    return moment(epoch).strftime("%Y-%m-%dT%H:%M:%SZ")
