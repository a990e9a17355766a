"""Whether the stack's EventBridge rules still bring the function what they were deployed to, and only that."""

import json
from collections.abc import Iterator
from typing import Any

from botocore.exceptions import ClientError

from undrift import __version__
from undrift.alerts.phrases import count
from undrift.aws.clients import Json, error_code
from undrift_cli.health.verdict import Health, aws_command, overall, restore
from undrift_cli.invocation import Deployed
from undrift_cli.patterns import deployed_patterns

RULES = (
    "ChangeRule",
    "TagRule",
    "TaggingApiRule",
    "SweepRule",
    "ClusterRule",
)  # In the order of the output `RuleNames`.
SCHEDULE = "rate(5 minutes)"
REWRITES = {"Input", "InputPath", "InputTransformer"}


def check(cli: Deployed) -> Health:
    names, patterns = cli.outputs["RuleNames"].split(","), deployed_patterns(cli.place)
    faults = (fault for id, name in zip(RULES, names, strict=False) for fault in _faults(cli, name, patterns.get(id)))
    return overall(faults, f"{count(len(names), 'rule')} enabled")


def _faults(cli: Deployed, name: str, pattern: Json | None) -> Iterator[Health]:
    try:
        rule = cli.aws.call("events", "DescribeRule", Name=name)
    except ClientError as error:
        if error_code(error) != "ResourceNotFoundException":
            raise
        yield Health(f"{name} does not exist", restore(cli))
        return
    if rule["State"] == "DISABLED":
        yield Health(f"{name} is disabled", aws_command(cli, "events", "enable-rule", "--name", name))
    found = _unordered(json.loads(rule.get("EventPattern") or "null")), rule.get("ScheduleExpression") or None
    # Another version subscribes to other calls, and has a check of its own.
    if cli.outputs.get("Version") == __version__ and found != (_unordered(pattern), None if pattern else SCHEDULE):
        trigger = ("--event-pattern", _compact(pattern)) if pattern else ("--schedule-expression", SCHEDULE)
        cure = aws_command(cli, "events", "put-rule", "--name", name, *trigger)
        yield Health(f"{name} has another {'pattern' if pattern else 'schedule'} than it was deployed with", cure)
    targets = cli.aws.pages("events", "ListTargetsByRule", "Targets", Rule=name)
    ours = [target for target in targets if cli.outputs["FunctionName"] in target["Arn"].split(":")]
    if not ours:
        yield Health(f"{name} does not invoke the function", restore(cli))
    for target in (target for target in ours if REWRITES & target.keys()):
        plain = _compact([{field: value for field, value in target.items() if field not in REWRITES}])
        cure = aws_command(cli, "events", "put-targets", "--rule", name, "--targets", plain)
        yield Health(f"{name} gives the function an input of its own in place of the event", cure)


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _unordered(pattern: Any) -> Any:
    """CloudFormation may store a boolean as text, and the order of a pattern's choices means nothing."""
    if isinstance(pattern, dict):
        return frozenset((name, _unordered(value)) for name, value in pattern.items())
    if isinstance(pattern, list):
        return frozenset(map(_unordered, pattern))
    return str(pattern).lower() if isinstance(pattern, bool) else pattern
