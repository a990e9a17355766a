"""The one executor: sends a plan's steps, and says how each chain ended."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from botocore.exceptions import BotoCoreError, ClientError

from undrift.aws.clients import Aws, error_code, is_transient
from undrift.kinds.base import Kind, Trouble
from undrift.model.plan import Step


class Result(NamedTuple):
    """How one chain went. Its other items were not reached."""

    done: list[str]
    left: list[str]
    update: str = ""  # The update that is now writing `running`.
    running: tuple[str, ...] = ()
    trouble: Trouble | None = None
    error: str = ""


def classify(kind: Kind, error: Exception) -> Trouble:
    code = error_code(error)
    for pattern, trouble in kind.errors.items():
        name, _, phrase = pattern.partition(":")
        if name == code and phrase.lower() in str(error).lower():
            return trouble
    if is_transient(error):
        return Trouble.LATER
    return Trouble.FULL if code.endswith(("LimitExceeded", "TooManyTags")) else Trouble.FINAL


def _stopped_at(chain: list[Step], n: int) -> tuple[list[str], list[str]]:
    """The items that are done, and those that this step or a later one still names."""
    left = list(dict.fromkeys(ref for later in chain[n:] for ref in later.refs))
    return list({ref for earlier in chain[:n] for ref in earlier.refs} - set(left)), left


def run_chain(aws: Aws, kind: Kind, chain: list[Step], attempt: Callable[[Step], str], deadline: float) -> Result:
    """Stops at the first failure, and after a step that starts an update. `attempt` names this try at a step."""
    for n, step in enumerate(chain):
        if aws.clock.now() >= deadline:
            return Result(*_stopped_at(chain, n), trouble=Trouble.LATER, error="time ran out")
        params = step.params
        if step.starts_update:
            # botocore would invent a new token on each call, and a retry after a crash would be a second update.
            params = params | {"clientRequestToken": sha256(f"{attempt(step)} {params}".encode()).hexdigest()}
        try:
            reply = aws.call(step.service, step.operation, **params)
        except (ClientError, BotoCoreError) as error:
            done, left = _stopped_at(chain, n)
            if step.restore:
                with suppress(ClientError, BotoCoreError):
                    aws.call(step.restore.service, step.restore.operation, **step.restore.params)
                done = [ref for ref in done if ref not in step.restore.refs]
                left += step.restore.refs
            said = error.response.get("Error", {}).get("Message") if isinstance(error, ClientError) else error
            why = f"{step.operation} failed: {error_code(error) or type(error).__name__}: {said}"
            return Result(done, left, trouble=classify(kind, error), error=why[:600])
        if step.starts_update:
            done, left = _stopped_at(chain, n)
            return Result(done, [ref for ref in left if ref not in step.refs], reply["update"]["id"], step.refs)
    return Result(*_stopped_at(chain, len(chain)))
