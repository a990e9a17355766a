"""The doctor's checks. Each only reads, and a failure says what would cure it."""

from collections.abc import Callable, Iterator

from botocore.exceptions import ClientError

from undrift.aws.clients import error_code, is_transient
from undrift_cli.errors import explain
from undrift_cli.health import channels, records, rules, stack
from undrift_cli.health.stack import sweep_health
from undrift_cli.health.verdict import Health, restore
from undrift_cli.invocation import Deployed

__all__ = ["Health", "examine", "sweep_health"]

MISSING = ("NotFound", "NonExistent", "DoesNotExist")
CHECKS: dict[str, Callable[[Deployed], Health]] = {
    "trail": stack.trail,
    "rules": rules.check,
    "sweep": stack.sweep,
    "dead letters": stack.dead_letters,
    "subscribers": channels.subscribers,
    "delivery": channels.delivery,
    "alarms": channels.alarms,
    "version": stack.version,
    "records": records.check,
}


def examine(cli: Deployed) -> Iterator[tuple[str, Health]]:
    for name, check in CHECKS.items():
        try:
            yield name, check(cli)
        except ClientError as error:  # One failed call should not hide the other answers.
            yield name, Health(f"could not check: {explain(error)}", _cure(cli, error))


def _cure(cli: Deployed, error: ClientError) -> str:
    if any(word in error_code(error) for word in MISSING):
        return restore(cli)
    return "Run it again." if is_transient(error) else "Use credentials with the stack's viewer policy."
