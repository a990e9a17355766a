"""The mode and the trusted callers that an operator gives."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from undrift.model.resource import Mode, Policy, Refused

PRINCIPAL = re.compile(r"arn:[a-z*-]+:iam::[0-9*]+:((role|user)/[\w+=,.@/*?-]+|root|\*)", re.ASCII)


def check_trust(arn: str) -> str:
    if ":sts::" in arn:
        raise Refused(f"{arn} is a session, whose name its caller chooses: trust arn:aws:iam::ACCOUNT:role/NAME")
    if not PRINCIPAL.fullmatch(arn):
        raise Refused(f"{arn!r} is not the ARN of a role or user in IAM")
    return arn


def with_policy(policy: Policy, mode: Mode | None, trust: Sequence[str] | None) -> Policy:
    """Trust that is given replaces the list. What is not given stays."""
    trusted = policy.trust if trust is None else tuple(dict.fromkeys(map(check_trust, trust)))
    return replace(policy, mode=mode or policy.mode, trust=trusted)
