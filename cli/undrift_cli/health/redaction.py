"""A CloudTrail record that is fit to publish: its shape, with nothing that says whose it is.

Text is replaced unless it is known to be AWS's own, so a field that nobody foresaw gives nothing away.
"""

import re
from typing import Any
from urllib.parse import quote, unquote

from undrift.aws.clients import Json
from undrift.aws.fields import HIDDEN

REDACTED = "redacted"
ACCOUNT = "123456789012"
MAX_ELEMENTS = 3
KEPT = ("eventVersion", "eventSource", "eventName", "apiVersion", "awsRegion", "sessionCredentialFromConsole")
RESHAPED = ("recipientAccountId", "userIdentity", "requestParameters", "responseElements")
USERS_KEYS = re.compile(r"(tags|labels|map)$", re.IGNORECASE)  # Mappings whose keys are the user's text.
TAG_FIELDS = {
    *("addorupdatelabels", "item", "items", "key", "propagateatlaunch", "removelabels", "resourceid", "resourcetype"),
    "value",
}
USERS_TEXT = re.compile(r"(key|keys|value|name|description|token|labels|tags)$", re.IGNORECASE)
FIELD = re.compile(r"_?[A-Za-z][A-Za-z0-9]{0,63}")
ID = re.compile(
    r"(acl|aclassoc|eigw|eni|i|igw|nat|pcx|pl|rtb|rtbassoc|sg|sgr|subnet|tgw|vgw|vpc|vpce)-([0-9a-f]{8,17})"
)
ARN = re.compile(r"arn:(aws[a-z-]*):([a-z0-9-]+):([a-z0-9-]*):(\d{12}|):(.*)", re.DOTALL)
ARN_WORDS = {
    *("app", "assumed-role", "autoScalingGroup", "autoScalingGroupName", "cluster", "gwy", "loadbalancer", "net"),
    *("network-acl", "nodegroup", "regional", "role", "root", "route-table", "security-group", "subnet", "user", "vpc"),
    "webacl",
}
AWS_WORDS = {
    *("", "true", "false", "allow", "deny", "tcp", "udp", "icmp", "icmpv6", "all", "-1", "0.0.0.0/0", "::/0", *HIDDEN),
    *("AssumedRole", "AWSAccount", "AWSService", "FederatedUser", "IAMUser", "IdentityCenterUser", "Role", "Root"),
    *("AWS Internal", "auto-scaling-group"),
}
SERVICE = re.compile(r"[a-z0-9-]+\.amazonaws\.com(\.cn)?")


def redacted(record: Json) -> Json:
    kept = {name: record[name] for name in KEPT if name in record}
    when = {"eventTime": re.sub(r"T[\d:]+", "T00:00:00", str(record["eventTime"]))} if "eventTime" in record else {}
    return kept | when | {name: _value(record[name], name) for name in RESHAPED if name in record}


def _value(value: Any, field: str) -> Any:
    if isinstance(value, list):
        return [_value(element, field) for element in value[:MAX_ELEMENTS]]
    if isinstance(value, dict):
        shown = {}
        for n, (name, inner) in enumerate(value.items()):
            if _is_field(name, field):
                shown[name] = _value(inner, field if name.lower() in ("items", "item") else name)
            elif n < MAX_ELEMENTS:
                shown[f"key{n}"] = _value(inner, "tags")
        return shown
    if isinstance(value, str):
        return _text(value, field)
    # CloudTrail retypes a tag's value, so a number can be the user's too. Ports and sizes are below this.
    if isinstance(value, bool) or value is None or (abs(value) <= 65535 and not USERS_TEXT.search(field)):
        return value
    return 0


def _is_field(name: str, parent: str) -> bool:
    return name.lower() in TAG_FIELDS if USERS_KEYS.search(parent) else bool(FIELD.fullmatch(name))


def _text(text: str, field: str) -> str:
    if text in AWS_WORDS or (field == "invokedBy" and SERVICE.fullmatch(text)):
        return text
    if USERS_TEXT.search(field):
        return REDACTED
    if found := ID.fullmatch(text):
        return f"{found[1]}-{'0' * len(found[2])}"
    if found := ARN.fullmatch(unquote(text)):
        path = re.sub(r"[^/:]+", lambda part: part[0] if part[0] in ARN_WORDS else _text(part[0], ""), found[5])
        arn = f"arn:{found[1]}:{found[2]}:{found[3]}:{found[4] and ACCOUNT}:{path}"
        return arn if "%" not in text else quote(arn, safe=":" if text.startswith("arn:") else "")
    if re.fullmatch(r"[\d.]+/\d+", text):
        return "192.0.2.0/24"
    if re.fullmatch(r"[\da-f:]+/\d+", text):
        return "2001:db8::/32"
    if text.isdecimal():
        return text if len(text) <= 5 else ACCOUNT
    return REDACTED
