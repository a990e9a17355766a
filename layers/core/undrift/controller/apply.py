"""The one executor: sends a plan's steps, and says how each chain ended."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from botocore.exceptions import BotoCoreError, ClientError

from undrift.aws.clients import Aws, error_code, is_transient
from undrift.kinds.base import Failure, Kind
from undrift.model.plan import Step


class Result(NamedTuple):
    """How one chain went. Its other items were not reached."""

    done: list[str]
    left: list[str]
    update: str = ""  # The update that is now writing `running`.
    running: tuple[str, ...] = ()
    trouble: Failure | None = None
    error: str = ""


def classify(kind: Kind, error: Exception) -> Failure:
    code = error_code(error)
    for pattern, trouble in kind.errors.items():
        name, _, phrase = pattern.partition(":")
        if name == code and phrase.lower() in str(error).lower():
            return trouble
    if is_transient(error):
        return Failure.RETRYABLE
    return Failure.QUOTA if code.endswith(("LimitExceeded", "TooManyTags")) else Failure.TERMINAL


def _stopped_at(chain: list[Step], n: int) -> tuple[list[str], list[str]]:
    """The items that are done, and those that this step or a later one still names."""
    left = list(dict.fromkeys(ref for later in chain[n:] for ref in later.refs))
    return list({ref for earlier in chain[:n] for ref in earlier.refs} - set(left)), left


def run_chain(aws: Aws, kind: Kind, chain: list[Step], attempt: Callable[[Step], str], deadline: float) -> Result:
    """Stops at the first failure, and after a step that starts an update. `attempt` names this try at a step."""
    for n, step in enumerate(chain):
        if aws.clock.now() >= deadline:
            return Result(*_stopped_at(chain, n), trouble=Failure.RETRYABLE, error="time ran out")
        try:
            update = kind.send(aws, step, attempt(step))
        except (ClientError, BotoCoreError) as error:
            done, left = _stopped_at(chain, n)
            if step.restore:
                with suppress(ClientError, BotoCoreError):
                    kind.send(aws, step.restore, attempt(step))
                done = [ref for ref in done if ref not in step.restore.refs]
                left += step.restore.refs
            said = error.response.get("Error", {}).get("Message") if isinstance(error, ClientError) else error
            why = f"{step.operation} failed: {error_code(error) or type(error).__name__}: {said}"
            return Result(done, left, trouble=classify(kind, error), error=why[:600])
        if update:
            done, left = _stopped_at(chain, n)
            return Result(done, [ref for ref in left if ref not in step.refs], update, step.refs)
    return Result(*_stopped_at(chain, len(chain)))
