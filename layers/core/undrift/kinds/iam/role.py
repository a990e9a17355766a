"""The roles of a cluster and of its nodes. Only `fix` attaches or detaches a policy, and nothing writes the rest."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import (
    Call,
    Hazard,
    Item,
    Reading,
    Section,
    Shape,
    WriteReach,
    called,
    differing,
    on_any_change,
    one_by_one,
)
from undrift.kinds.documents import DOCUMENT, PolicyText, canonical_policy, changed_statements
from undrift.kinds.iam.base import GONE, IamKind, iam_arn
from undrift.kinds.settings import Fact
from undrift.model.event import UNSHOWN, Effect
from undrift.model.finding import FindingKind
from undrift.model.incident import Change
from undrift.model.plan import Plan, Step
from undrift.model.resource import Items, Live, Refused, key_of

TRUST, BOUNDARY = f"trust_policy/{DOCUMENT}", "boundary/policy"
POLICY = re.compile(r"arn:aws[a-z-]*:iam::(\d{12}|aws):policy/\S+", re.ASCII)
# Systems Manager's Quick Setup attaches these to the role of every instance.
QUICK_SETUP = re.compile(
    r".*:aws:policy/(AmazonSSM(ManagedInstanceCore|PatchAssociation)|CloudWatchAgentServerPolicy"
    r"|AWSQuickSetupPatchPolicyBaselineAccess)"
)
CLUSTERS_NEED = re.compile(r".*:aws:policy/(AmazonEKS\w*|AmazonEC2ContainerRegistry\w*)")
EVERYTHING = re.compile(r".*:aws:policy/(AdministratorAccess|IAMFullAccess|PowerUserAccess)")


class AttachedPolicy(Item, frozen=True):
    arn: str

    def text(self) -> tuple[str, str]:
        if not POLICY.fullmatch(self.arn.strip()):
            raise Refused(f"{self.arn!r} is not the ARN of a managed policy")
        return self.arn.strip(), ""


class InlinePolicy(Item, frozen=True):
    name: str
    document: str

    def text(self) -> tuple[str, str]:
        return self.name.strip(), canonical_policy(self.document)


def _name(arn: str) -> str:
    return arn.rpartition("/")[2]


def _call(name: str, wrote: Callable[[LoggedRequest], dict[str, str | None]]) -> Call:
    """A request gives the role's name, in any letter case and without its path."""

    def effects(request: LoggedRequest) -> Iterator[Effect]:
        among = f"arn:{request.partition}:iam::{request.account}:role/"
        yield Effect(request.params["roleName"].text.lower(), wrote(request), opaque=True, among=among)

    return Call("iam", name, effects)


def _read_attached(aws: Aws, live: Live) -> Reading:
    attached = aws.pages("iam", "ListAttachedRolePolicies", "AttachedPolicies", RoleName=_name(live.resource))
    items = {f"attached_policies/{policy['PolicyArn']}": "" for policy in attached}
    return Reading(items, others=frozenset(filter(QUICK_SETUP.fullmatch, items)))


def _read_inline(aws: Aws, live: Live) -> Reading:
    role, items = {"RoleName": _name(live.resource)}, {}
    for name in aws.pages("iam", "ListRolePolicies", "PolicyNames", **role):
        if reply := aws.if_there(GONE, "iam", "GetRolePolicy", **role, PolicyName=name):
            items[f"inline_policies/{name}"] = canonical_policy(reply["PolicyDocument"])
    return Reading(items)


def _plan(live: Live, target: Items) -> Plan:
    """Nothing is detached unless what it may stand in for is attached."""
    steps = [
        Step(
            "iam",
            "AttachRolePolicy" if ref in target else "DetachRolePolicy",
            {"RoleName": _name(live.resource), "PolicyArn": key_of(ref)},
            (ref,),
        )
        for ref in sorted(differing(live, target, "attached_policies"), key=lambda ref: ref not in target)
    ]
    return Plan([steps] if steps else [])


def _needed(change: Change, *_: object) -> bool | str:
    return change.after is None and bool(CLUSTERS_NEED.fullmatch(change.ref)) and _name(change.ref)


def _all_powerful(change: Change, *_: object) -> bool | str:
    return change.after is not None and bool(EVERYTHING.fullmatch(change.ref)) and _name(change.ref)


def _any_other(change: Change, *_: object) -> bool | str:
    verb = "lost" if change.after is None else "gained"
    return not (_needed(change) or _all_powerful(change)) and f"{verb} {_name(change.ref)}"


UNEQUIPPED = Hazard(
    "needed-policy",
    FindingKind.DEPENDENCY,
    "The role {was} stripped of {subject}, which EKS and nodes need to join, pull images or assign addresses.",
    _needed,
)
OTHER_RIGHTS = on_any_change("other-rights", FindingKind.RISK, "What the role may do {was} changed.")
_section = partial(Section, terraform=("aws_iam_role",), reach=WriteReach.REPORT)
SECTIONS = (
    _section(
        "attached_policies",
        AttachedPolicy,
        Shape.LIST,
        called("policy"),
        terraform=("aws_iam_role", "aws_iam_role_policy_attachment"),
        calls=(
            _call("AttachRolePolicy", lambda r: {f"attached_policies/{r.params['policyArn'].text}": ""}),
            _call("DetachRolePolicy", lambda r: {f"attached_policies/{r.params['policyArn'].text}": None}),
        ),
        fetch=one_by_one(_read_attached, GONE),
        plan=_plan,
        reach=WriteReach.FIX,
        reads=("iam:ListAttachedRolePolicies",),
        hazards=(UNEQUIPPED,),
        consequences=(
            UNEQUIPPED,
            Hazard(
                "account-admin",
                FindingKind.EXPOSURE,
                "Whatever can use the role, such as a pod that reaches its node's credentials, {was} given {subject}.",
                _all_powerful,
            ),
            Hazard("other-policy", FindingKind.RISK, "What the role may do {was} changed: it {subject}.", _any_other),
        ),
    ),
    _section(
        "inline_policies",
        InlinePolicy,
        Shape.MAP,
        called("inline policy"),
        terraform=("aws_iam_role", "aws_iam_role_policy"),
        calls=(
            _call("PutRolePolicy", lambda r: {f"inline_policies/{r.params['policyName'].text}": UNSHOWN}),
            _call("DeleteRolePolicy", lambda r: {f"inline_policies/{r.params['policyName'].text}": None}),
        ),
        fetch=one_by_one(_read_inline, GONE),
        reads=("iam:ListRolePolicies", "iam:GetRolePolicy"),
        shown=changed_statements,
        consequences=(OTHER_RIGHTS,),
    ),
    _section(
        "trust_policy",
        PolicyText,
        Shape.ONE,
        ("the trust policy of {resource}",) * 2,
        calls=(_call("UpdateAssumeRolePolicy", lambda r: {TRUST: UNSHOWN}),),
        parse=lambda role: Reading({TRUST: canonical_policy(role["AssumeRolePolicyDocument"])}),
        shown=changed_statements,
        consequences=(
            on_any_change(
                "other-trust",
                FindingKind.DEPENDENCY,
                "Who may assume the role {was} changed, which can shut out EKS or its nodes, or let in a stranger.",
            ),
        ),
    ),
    _section(
        "boundary",
        Fact,
        Shape.MAP,
        called("the permissions boundary"),
        calls=(
            _call("PutRolePermissionsBoundary", lambda r: {BOUNDARY: r.params["permissionsBoundary"].text}),
            _call("DeleteRolePermissionsBoundary", lambda r: {BOUNDARY: None}),
        ),
        parse=lambda role: Reading(
            {BOUNDARY: arn} if (arn := role.get("PermissionsBoundary", {}).get("PermissionsBoundaryArn")) else {}
        ),
        consequences=(OTHER_RIGHTS,),
    ),
)


class IamRole(IamKind):
    name = "IAM role"
    pattern, arn, label = iam_arn(r"role/[!-~]+"), "iam:role/", "{name}"
    link = "iam/home#/roles/details/{name}"
    sections = SECTIONS
    deletions = (_call("DeleteRole", lambda request: {}),)
    reads = ("iam:GetRole",)
    loss = "The control plane or the nodes that used it {were} left with no rights. A new role of its name is not it."

    def describe(self, aws: Aws, resources: Sequence[str]) -> Iterable[Json]:
        replies = (aws.if_there(GONE, "iam", "GetRole", RoleName=_name(arn)) for arn in resources)
        return [reply["Role"] for reply in replies if reply]

    def identify(self, described: Json) -> Live:
        names = (described["RoleName"].lower(),)
        return Live(described["Arn"], {}, names=names, born=described["CreateDate"].timestamp())

    def named_by(self, cluster: Json, nodegroups: Iterable[Json]) -> Iterable[str | None]:
        automatic = cluster.get("computeConfig", {}).get("nodeRoleArn")
        return [cluster["roleArn"], automatic, *(nodegroup["nodeRole"] for nodegroup in nodegroups)]


KIND = IamRole()
