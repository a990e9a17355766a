"""The web ACLs in front of guarded load balancers: their default action and rules.

They are only reported. An update replaces every field, and people add rules in the console during an attack.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import (
    Call,
    Footprint,
    Hazard,
    Kind,
    Reading,
    Section,
    Shape,
    WriteReach,
    called,
    deletion,
    on_removal,
    on_writing,
)
from undrift.kinds.documents import canonical, changed_fields, digest
from undrift.kinds.elb import load_balancer
from undrift.kinds.elb.web_acl import ABSENT, FIREWALL_MANAGER, attached, takes_one
from undrift.kinds.settings import Fact
from undrift.model.event import UNSHOWN, Effect
from undrift.model.finding import FindingKind
from undrift.model.incident import Caller, Change
from undrift.model.resource import Baseline, Live

DEFAULT = "default_action/action"
SHIELDS = "ShieldMitigationRuleGroup"  # Shield adds and removes it. Firewall Manager's groups are in other fields.


def _verb(action: Json) -> str:
    return "".join(action).lower()


def _parse_rules(acl: Json) -> Reading:
    """A statement can be very long, and can hold a secret header, so only its digest is kept."""
    items = {}
    for rule in (rule for rule in acl.get("Rules", ()) if not rule["Name"].startswith(SHIELDS)):
        action = _verb(rule.get("Action") or rule.get("OverrideAction") or {})
        statement = digest(rule.get("Statement"), acl["ARN"])
        items[f"acl_rules/{rule['Name']}"] = canonical(
            {"priority": rule["Priority"], "action": action, "statement": statement}
        )
    return Reading(items)


def _without_digest(change: Change) -> Change:
    """Its salt is the ARN, which an alert gives, so a weak secret could be guessed from it."""

    def hidden(text: str | None, word: str) -> str | None:
        return text and re.sub(r'(statement"?[=:] ?"?)[0-9a-f]+', rf"\1({word} value)", text)

    shown = changed_fields(change)
    return replace(shown, before=hidden(shown.before, "old"), after=hidden(shown.after, "new"))


def _acl(request: LoggedRequest) -> str:
    name, scope = request.params["name"].text, "global" if request.params["scope"].text == "CLOUDFRONT" else "regional"
    return name and request.arn("wafv2", f"{scope}/webacl/{name}/{request.params['id'].text}")


def _updated(request: LoggedRequest) -> Iterator[Effect]:
    refs = [DEFAULT, *(f"acl_rules/{rule['name'].text}" for rule in request.params["rules"].each())]
    yield Effect(_acl(request), dict.fromkeys(refs, UNSHOWN), cleared=("acl_rules",), opaque=True)


def _defaults_to(verb: str, code: str, kind: FindingKind, done: str) -> Hazard:
    words = f"Every request that no rule of the web ACL matches {{was}} {done}."
    return Hazard(code, kind, words, lambda change, *_: change.after == verb)


_section = partial(
    Section,
    item=Fact,
    shape=Shape.MAP,
    terraform=("aws_wafv2_web_acl",),
    calls=(Call("wafv2", "UpdateWebACL", _updated),),
    reach=WriteReach.REPORT,
    trust=(FIREWALL_MANAGER,),
)
SECTIONS = (
    _section(
        "default_action",
        phrases=called("the default"),
        parse=lambda acl: Reading({DEFAULT: _verb(acl["DefaultAction"])}),
        consequences=(
            _defaults_to("allow", "all-allowed", FindingKind.EXPOSURE, "let in"),
            _defaults_to("block", "all-blocked", FindingKind.DEPENDENCY, "blocked"),
        ),
    ),
    _section(
        "acl_rules",
        phrases=called("rule"),
        parse=_parse_rules,
        shown=_without_digest,
        consequences=(
            on_removal("rule-removed", FindingKind.RISK, "Requests {were} no longer put to rule {key}."),
            on_writing("rule-changed", FindingKind.RISK, "What rule {key} lets in or blocks {was} changed."),
        ),
    ),
)


def _in_front_of(aws: Aws, balancers: Iterable[str]) -> set[str]:
    return set(attached(aws, sorted(filter(takes_one, balancers))).values())


class Firewall(Kind):
    name = "WAF web ACL"
    pattern = r"arn:aws[a-z-]*:wafv2:[a-z0-9-]+:\d{12}:regional/webacl/[\w-]+/[\w-]+"
    arn, label = "wafv2:regional/webacl/", "{path[2]}"
    link = "wafv2/homev2/web-acl/{path[2]}/{path[3]}/overview?region={region}"
    sections = SECTIONS
    deletions = (deletion("wafv2", "DeleteWebACL", _acl),)
    reads = ("wafv2:GetWebACL",)
    edition, indexed, rank, batch = 2, False, 3, 100

    def describe(self, aws: Aws, resources: Sequence[str]) -> Iterable[Json]:
        for *_, name, acl in (arn.split("/") for arn in resources):
            if reply := aws.if_there(ABSENT, "wafv2", "GetWebACL", Name=name, Id=acl, Scope="REGIONAL"):
                yield reply["WebACL"]

    def identify(self, described: Json) -> Live:
        return Live(described["ARN"], {})

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        return _in_front_of(aws, load_balancer.KIND.find(aws, vpc))

    def members(self, aws: Aws, cluster: Footprint) -> Iterable[str]:
        return _in_front_of(aws, cluster.balancers)

    def owned_by(self, baseline: Baseline, caller: Caller) -> bool:
        return ":role/aws-service-role/fms.amazonaws.com/" in caller.arn


KIND = Firewall()
