"""The event patterns of the stack's rules, from the calls that the kinds declare.

`make generate` writes them into the template, and `doctor` compares the deployed rules with them.
"""

import json
import re
from collections import defaultdict
from typing import Any

from undrift.alerts.commands import Deployment
from undrift.aws.clients import Json
from undrift.kinds.base import Call, Kind, Selector
from undrift.kinds.registry import all_kinds


def template_arn(short: str, account: str = "${AWS::AccountId}") -> str:
    service, _, path = short.partition(":")
    return f"arn:${{AWS::Partition}}:{service}:${{AWS::Region}}:{account}:{path}"


def _prefixes(kind: Kind, selector: Selector) -> list[str]:
    if selector.form == "id":
        return [kind.prefix]
    if selector.form == "arn":
        return [template_arn(kind.arn)]
    # An ARN in a URL may be logged percent-encoded, wholly or only in its slashes.
    plain = template_arn(kind.arn).removesuffix("/")
    return [plain, re.sub("(?<!:):(?!:)", "%3A", plain)]


def _pattern(calls: list[tuple[Kind, Call]]) -> Json:
    names: dict[tuple[str, str], set[str]] = defaultdict(set)  # By service, and the parameter that selects.
    prefixes: dict[tuple[str, str], set[str]] = defaultdict(set)
    for kind, call in calls:
        key = call.service, call.selector.path if call.selector else ""
        names[key].add(call.name)
        if call.selector:
            prefixes[key].update(_prefixes(kind, call.selector))
    choices = []
    for service, path in sorted(names):
        choice: Json = {"eventSource": [f"{service}.amazonaws.com"], "eventName": sorted(names[service, path])}
        if path:
            # `exists: false` lets a record through when CloudTrail has dropped its parameters, as it does above 100 KB.
            wanted: Any = [*({"prefix": prefix} for prefix in sorted(prefixes[service, path])), {"exists": False}]
            for field in reversed(path.split(".")):
                wanted = {field: wanted}
            choice["requestParameters"] = wanted
        choices.append(choice)
    either = {"$or": choices} if len(choices) > 1 else choices[0]  # `$or` takes two choices or more.
    sources = sorted({f"aws.{service}" for service, _ in names})
    return {"source": sources, "detail": {"errorCode": [{"exists": False}], **either}}


def _rule_of(call: Call) -> str:
    if call.service == "tagging":
        return "TaggingApiRule"
    if call.selector:
        return "TagRule"
    return "ChangeRule" if call.service == "ec2" else "ClusterRule"


def template_patterns() -> Json:
    """By the rule's logical id, less the fields that all share."""
    by_rule = defaultdict(list)
    for kind in all_kinds():
        for call in kind.calls:
            by_rule[_rule_of(call)].append((kind, call))
    return {rule: _pattern(calls) for rule, calls in by_rule.items()}


def _resolved(text: str, place: Deployment) -> str:
    for name, value in (("Partition", place.partition), ("Region", place.region), ("AccountId", place.account)):
        text = text.replace(f"${{AWS::{name}}}", value)
    return text


def deployed_prefixes(kind: Kind, selector: Selector, place: Deployment) -> list[str]:
    return [_resolved(prefix, place) for prefix in _prefixes(kind, selector)]


def deployed_patterns(place: Deployment) -> dict[str, Json]:
    shared = {"account": [place.account], "region": [place.region], "detail-type": ["AWS API Call via CloudTrail"]}
    return {rule: shared | json.loads(_resolved(json.dumps(own), place)) for rule, own in template_patterns().items()}
