"""The calls that change a security group, and what their CloudTrail records say."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from undrift.aws.fields import Fields, LoggedRequest
from undrift.kinds.base import Call
from undrift.kinds.ec2.rules import Reach, canonical_peer
from undrift.model.event import ById, Effect
from undrift.model.packets import Service

PEER_FIELDS = ("cidrIp", "cidrIpv4", "cidrIpv6", "prefixListId", "referencedGroupId")


def _key(rule: Fields, peer: str) -> str:
    service = Service.of(rule["ipProtocol"].text, rule["fromPort"].number, rule["toPort"].number)
    return str(Reach(service, canonical_peer(peer)))


def _flat(rule: Fields) -> tuple[str, str]:
    """A rule with its one peer beside its ports."""
    peers = [rule[name].text for name in PEER_FIELDS] + [rule["referencedGroupInfo"]["groupId"].text]
    return _key(rule, next(filter(None, peers), "")), rule["description"].value


def _nested(permissions: Fields) -> Iterator[tuple[str, str]]:
    for permission in permissions.each():
        for field in ("ipRanges", "ipv6Ranges", "prefixListIds", "groups"):
            for peer in permission[field].each():
                name = next(filter(None, (peer[name].text for name in (*PEER_FIELDS, "groupId"))), "")
                yield _key(permission, name), peer["description"].value


def _requested(request: LoggedRequest) -> dict[str, str]:
    """Raises ValueError where the record does not show a rule, as when a peer group goes by its name."""
    rules = dict(_nested(request.params["ipPermissions"]))
    return rules | dict([_flat(request.params)] if request.params["ipProtocol"] else [])


def _effect(request: LoggedRequest, listed: list[Fields], **effect: Any) -> Effect:
    group = request.params["groupId"].text or next((rule["groupId"].text for rule in listed), "")
    # In a default VPC, a call may give only the group's name.
    return Effect(group or request.params["groupName"].text, among="" if group else "sg-", **effect)


def _authorized(direction: str, request: LoggedRequest) -> Iterator[Effect]:
    listed = request.response["securityGroupRuleSet"].each()
    try:
        rules = dict(map(_flat, listed)) or _requested(request)
        ids = {f"{direction}/{_flat(rule)[0]}": made for rule in listed if (made := rule["securityGroupRuleId"].text)}
    except ValueError:
        rules, ids = {}, {}
    wrote = {f"{direction}/{key}": description for key, description in rules.items()}
    yield _effect(request, listed, wrote=wrote, vague=not wrote, creates=True, ids=ids)


def _revoked(direction: str, request: LoggedRequest) -> Iterator[Effect]:
    listed = request.response["revokedSecurityGroupRuleSet"].each()
    ids = [rule.text or rule["securityGroupRuleId"].text for rule in request.params["securityGroupRuleIds"].each()]
    try:
        # In a default VPC, revoking an absent rule succeeds, and the reply lists it as unknown.
        unknown = dict(_nested(request.response["unknownIpPermissionSet"]))
        keys = list(dict(map(_flat, listed)) or _requested(request).keys() - unknown.keys())
        vague = not (keys or ids or unknown)
    except ValueError:
        keys, vague = [], not ids
    by_id = () if listed and keys else tuple(ById(rule, None) for rule in ids)
    yield _effect(request, listed, wrote={f"{direction}/{key}": None for key in keys}, by_id=by_id, vague=vague)


def _described(direction: str, request: LoggedRequest) -> Iterator[Effect]:
    listed = request.params["securityGroupRuleDescriptions"] or request.params["securityGroupRuleDescription"]
    by_id = tuple(ById(rule["securityGroupRuleId"].text, rule["description"].value) for rule in listed.each())
    try:
        wrote = {f"{direction}/{key}": description for key, description in _requested(request).items()}
    except ValueError:
        wrote = {}
    yield _effect(request, [], wrote=wrote, by_id=by_id, vague=not (wrote or by_id))


def _modified(request: LoggedRequest) -> Iterator[Effect]:
    # The record does not give the direction: the rule's id does.
    by_id = []
    try:
        for update in (request.params["securityGroupRule"] or request.params["securityGroupRules"]).each():
            key, description = _flat(update["securityGroupRule"])
            by_id.append(ById(update["securityGroupRuleId"].text, description, key))
    except ValueError:
        by_id = []
    yield _effect(request, [], by_id=tuple(by_id), vague=not by_id)


def rule_calls(direction: str) -> tuple[Call, ...]:
    return (
        Call("ec2", f"AuthorizeSecurityGroup{direction.title()}", partial(_authorized, direction)),
        Call("ec2", f"RevokeSecurityGroup{direction.title()}", partial(_revoked, direction)),
        Call("ec2", f"UpdateSecurityGroupRuleDescriptions{direction.title()}", partial(_described, direction)),
        Call("ec2", "ModifySecurityGroupRules", _modified, indexed=False),
    )


DELETION = Call("ec2", "DeleteSecurityGroup", lambda request: [_effect(request, [])])
