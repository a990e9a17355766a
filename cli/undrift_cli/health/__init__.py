"""The doctor's checks. Each only reads, and a failure says what would cure it."""

from collections.abc import Callable, Iterator

from botocore.exceptions import BotoCoreError, ClientError
from botocore.parsers import ResponseParserError

from undrift.aws.clients import error_code, is_transient
from undrift.model.resource import Refused
from undrift_cli.errors import explain
from undrift_cli.health import alarms, channels, clusters, records, rules, stack
from undrift_cli.health.stack import denied_reads, sweep_health
from undrift_cli.health.verdict import Health, restore
from undrift_cli.invocation import Deployed

__all__ = ["Health", "denied_reads", "examine", "sweep_health", "unchecked"]

MISSING = ("NotFound", "NonExistent", "DoesNotExist")
CHECKS: dict[str, Callable[[Deployed], Health]] = {
    "trail": stack.trail,
    "rules": rules.check,
    "sweep": stack.sweep,
    "reads": stack.reads,
    "clusters": clusters.check,
    "rechecks": stack.rechecks,
    "dead letters": stack.dead_letters,
    "subscribers": channels.subscribers,
    "delivery": channels.delivery,
    "alarms": alarms.check,
    "version": stack.version,
    "records": records.check,
}


def examine(cli: Deployed) -> Iterator[tuple[str, Health]]:
    for name, check in CHECKS.items():
        try:
            yield name, check(cli)
        # One failed call should not hide the other answers.
        except (BotoCoreError, ClientError, ResponseParserError, Refused) as error:
            yield name, unchecked(cli, error)


def unchecked(cli: Deployed, error: Exception) -> Health:
    if any(word in error_code(error) for word in MISSING):
        cure = restore(cli)
    elif isinstance(error, ClientError) and not is_transient(error):
        cure = "Use credentials with the stack's viewer policy."
    else:
        cure = "Run it again."
    return Health(f"could not check: {explain(error)}", cure)
