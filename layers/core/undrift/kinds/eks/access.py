"""Who may use a cluster: its access entries and their policies. Writing them grants access, so only `fix` does.

EKS makes the entry of a managed nodegroup's role, and removes it with the last such nodegroup, perhaps with no event.
That entry is therefore an item of each nodegroup that needs it, and no concern of the cluster's.
"""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self
from urllib.parse import unquote

from botocore.exceptions import ClientError

from undrift.aws.clients import Aws, Json, error_code
from undrift.aws.fields import Fields, LoggedRequest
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
    items_of,
    on_removal,
    on_writing,
    one_by_one,
)
from undrift.kinds.documents import canonical
from undrift.kinds.eks.base import NOT_FOUND, cluster_called, described, inside, name_in, nodegroups_of
from undrift.kinds.values import one_of
from undrift.model.event import UNSHOWN, Effect
from undrift.model.finding import FindingKind
from undrift.model.incident import Change
from undrift.model.plan import Plan, Step
from undrift.model.resource import Items, Live, Refused, key_of, section_of, within

STANDARD, FARGATE, MANAGED = "STANDARD", "FARGATE_LINUX", ("EC2_LINUX", "EC2_WINDOWS")
TYPES = (STANDARD, FARGATE, *MANAGED, "EC2", "HYBRID_LINUX", "HYPERPOD_LINUX")
PRINCIPAL = re.compile(r"arn:aws[a-z-]*:(iam|sts)::\d{12}:\S+", re.ASCII)
POLICY = re.compile(r"arn:aws[a-z-]*:eks::aws:cluster-access-policy/[\w-]+", re.ASCII)
SERVICE_ROLE = ":role/aws-service-role/"  # Only AWS can give one an entry.
EKS_ITSELF = "arn:*:iam::*:role/aws-service-role/eks*.amazonaws.com/*"
NO_ENTRIES = "InvalidRequestException"  # The cluster authenticates by `aws-auth` alone.
CLUSTER_WIDE = "cluster"
ADMINISTRATOR = "AmazonEKSClusterAdminPolicy"


def _principal(text: str) -> str:
    if not PRINCIPAL.fullmatch(text.strip()):
        raise Refused(f"{text!r} is not the ARN of an IAM role or user")
    return text.strip()


def _words(given: str | list[str]) -> list[str]:
    return sorted(set(given.split() if isinstance(given, str) else given))


def default_username(principal: str) -> str:
    head, is_role, path = principal.partition(":role/")
    session = f"{head.replace(':iam:', ':sts:')}:assumed-role/{path.rpartition('/')[2]}/{{{{SessionName}}}}"
    return session if is_role else principal


class AccessEntry(Item, frozen=True):
    principal: str
    type: str = STANDARD
    username: str = ""
    groups: str | list[str] = ""

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        type_, _, more = value.partition(" ")
        return cls(key, type_, **json.loads(more or "{}"))

    @classmethod
    def of(cls, entry: Fields) -> Self:
        groups = [group.text for group in entry["kubernetesGroups"].each()]
        return cls(entry["principalArn"].text, entry["type"].text or STANDARD, entry["username"].text, groups)

    def text(self) -> tuple[str, str]:
        """EKS chooses a node's user and groups, and refuses to be told them."""
        principal, type_ = _principal(self.principal), self.type.strip().upper()
        username = "" if self.username == default_username(principal) else self.username
        more = {name: value for name, value in (("username", username), ("groups", _words(self.groups))) if value}
        return principal, f"{type_} {canonical(more)}" if more and type_ == STANDARD else type_

    def params(self) -> Json:
        """An update keeps what it is not given, so the defaults are spelt out."""
        if self.type != STANDARD:
            return {}
        return {"username": self.username or default_username(self.principal), "kubernetesGroups": _words(self.groups)}


class AccessPolicy(Item, frozen=True):
    principal: str
    policy: str
    namespaces: str | list[str] = ""

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        principal, policy = key.split()
        return cls(principal, policy, value.split()[1:] or "")

    @classmethod
    def of(cls, principal: str, association: Fields) -> Self:
        namespaces = [each.text for each in association["accessScope"]["namespaces"].each()]
        return cls(principal, association["policyArn"].text, namespaces)

    def text(self) -> tuple[str, str]:
        if not POLICY.fullmatch(self.policy.strip()):
            raise Refused(f"{self.policy!r} is not the ARN of an EKS access policy")
        namespaces = _words(self.namespaces)
        scope = " ".join(["namespaces", *namespaces]) if namespaces else CLUSTER_WIDE
        return f"{_principal(self.principal)} {self.policy.strip()}", scope

    def params(self) -> Json:
        scope = {"type": "namespace", "namespaces": self.namespaces} if self.namespaces else {"type": CLUSTER_WIDE}
        return {"policyArn": self.policy, "accessScope": scope}


def is_entry(ref: str) -> bool:
    return section_of(ref) == "access"


# Reading.


def _principals(aws: Aws, cluster: str) -> list[str]:
    try:
        listed = list(aws.pages("eks", "ListAccessEntries", "accessEntries", clusterName=cluster))
    except ClientError as error:
        if error_code(error) != NO_ENTRIES:
            raise
        return []
    return [principal for principal in listed if SERVICE_ROLE not in principal]


def _entries(aws: Aws, cluster: str, principals: list[str]) -> list[AccessEntry]:
    found = (described(aws, "AccessEntry", clusterName=cluster, principalArn=each) for each in principals)
    return [AccessEntry.of(Fields(entry)) for entry in found if entry]


def _fargate_roles(aws: Aws, cluster: str) -> set[str]:
    names = aws.pages("eks", "ListFargateProfiles", "fargateProfileNames", clusterName=cluster)
    found = (described(aws, "FargateProfile", clusterName=cluster, fargateProfileName=name) for name in names)
    return {profile["podExecutionRoleArn"] for profile in found if profile}


def _read_entries(aws: Aws, live: Live) -> Reading:
    """An entry's type alone does not make it EKS's: anyone could make their own role a node."""
    cluster = name_in(live.resource)
    entries = _entries(aws, cluster, _principals(aws, cluster))
    nodes, pods = ({entry.principal for entry in entries if entry.type in types} for types in (MANAGED, [FARGATE]))
    theirs = nodes & {each["nodeRole"] for each in nodegroups_of(aws, cluster)} if nodes else set()
    theirs |= pods & _fargate_roles(aws, cluster) if pods else set()
    return Reading(items_of("access", entries), others=frozenset(f"access/{role}" for role in theirs))


def _read_policies(aws: Aws, live: Live) -> Reading:
    cluster, policies = name_in(live.resource), []
    for principal in _principals(aws, cluster):
        names = {"clusterName": cluster, "principalArn": principal}
        try:
            listed = list(aws.pages("eks", "ListAssociatedAccessPolicies", "associatedAccessPolicies", **names))
        except ClientError as error:
            if error_code(error) != NOT_FOUND:  # The entry has just gone.
                raise
        else:
            policies += [AccessPolicy.of(principal, Fields(each)) for each in listed]
    return Reading(items_of("access_policies", policies))


class NodeRole(NamedTuple):
    arn: str = ""


def _read_nodes_entry(aws: Aws, live: Live) -> Reading:
    try:
        items = items_of("access", _entries(aws, name_in(live.resource), [live.detail(NodeRole).arn]))
    except ClientError as error:
        if error_code(error) != NO_ENTRIES:
            raise
        items = {}
    return Reading(items, others=frozenset(items))


# Records. What stood in the URL is percent-encoded.


def _subject(request: LoggedRequest) -> str:
    return unquote(request.params["principalArn"].text)


def _entry_written(request: LoggedRequest) -> Iterator[Effect]:
    reply = request.response["accessEntry"]
    value = AccessEntry.of(reply).text()[1] if reply["principalArn"] else UNSHOWN
    yield Effect(cluster_called(request), {f"access/{_subject(request)}": value}, opaque=True)


def _entry_deleted(request: LoggedRequest) -> Iterator[Effect]:
    principal = _subject(request)
    yield Effect(cluster_called(request), {f"access/{principal}": None}, cleared=(f"access_policies/{principal} ",))


def _associated(request: LoggedRequest) -> Iterator[Effect]:
    wrote = items_of("access_policies", [AccessPolicy.of(_subject(request), request.params)])
    yield Effect(cluster_called(request), {**wrote})


def _disassociated(request: LoggedRequest) -> Iterator[Effect]:
    policy = unquote(request.params["policyArn"].text)
    yield Effect(cluster_called(request), {f"access_policies/{_subject(request)} {policy}": None})


def _cluster_created(request: LoggedRequest) -> Iterator[Effect]:
    """EKS makes its creator an administrator some time before the cluster is ready, with no call of its own."""
    wanted = request.params["accessConfig"]["bootstrapClusterCreatorAdminPermissions"].text != "false"
    policy = f"arn:{request.partition}:eks::aws:cluster-access-policy/{ADMINISTRATOR}"
    wrote = {f"access/{request.principal}": STANDARD, f"access_policies/{request.principal} {policy}": CLUSTER_WIDE}
    yield Effect(cluster_called(request), {**wrote} if wanted else {}, slow=wanted)


def _for_nodegroups(call: Call) -> Call:
    def effects(request: LoggedRequest) -> Iterator[Effect]:
        for effect in call.effects(request):
            among = request.arn("eks", f"nodegroup/{name_in(effect.target)}/")
            yield Effect(_subject(request), effect.wrote, opaque=True, among=among)

    return call._replace(effects=effects)


# Writing.


def _chain(live: Live, target: Items, principal: str, refs: list[str]) -> list[Step]:
    """One principal's steps. Its entry comes before its policies, which go with it when it is deleted."""
    entry, names = f"access/{principal}", {"clusterName": name_in(live.resource), "principalArn": principal}
    have, want = (AccessEntry.parse(principal, its[entry]) if entry in its else None for its in (live.items, target))
    policies = [ref for ref in refs if ref != entry]
    if have and not want:
        return [Step("eks", "DeleteAccessEntry", names, tuple(refs))]
    steps = []
    if want and not have:
        given = {
            name: value for name, value in want.params().items() if value and (name != "username" or want.username)
        }
        steps.append(Step("eks", "CreateAccessEntry", names | {"type": want.type} | given, (entry,)))
    elif want and entry in refs:
        steps.append(Step("eks", "UpdateAccessEntry", names | want.params(), (entry,)))
    for ref in sorted(policies, key=lambda ref: ref not in target):
        policy = AccessPolicy.parse(key_of(ref), target.get(ref, ""))
        if ref in target:
            steps.append(Step("eks", "AssociateAccessPolicy", names | policy.params(), (ref,)))
        else:
            steps.append(Step("eks", "DisassociateAccessPolicy", names | {"policyArn": policy.policy}, (ref,)))
    return steps


def _plan(live: Live, target: Items) -> Plan:
    by_principal: dict[str, list[str]] = {}
    unfixable = {}
    for ref in differing(live, target, "access", "access_policies"):
        if why := _obstacle(ref, live.items.get(ref), target.get(ref)):
            unfixable[ref] = why
        else:
            by_principal.setdefault(key_of(ref).split()[0], []).append(ref)
    # Access is given back before any is taken away, which may be the operator's own.
    ordered = sorted(by_principal.items(), key=lambda pair: not any(ref in target for ref in pair[1]))
    return Plan([_chain(live, target, principal, refs) for principal, refs in ordered], unfixable)


def _obstacle(ref: str, found: str | None, want: str | None) -> str:
    retyped = is_entry(ref) and found and want and found.split()[0] != want.split()[0]
    return "an entry's type cannot be changed: delete the entry, and then `fix` makes it again" if retyped else ""


def _validate(aws: Aws, live: Live, items: Items) -> None:
    for principal, value in within(items, "access").items():
        if live.items.get(f"access/{principal}") != value:
            one_of(*TYPES)(value.split()[0] if value else "")


def _makes_admin(change: Change, *_: object) -> bool | str:
    principal, policy = key_of(change.ref).split()
    return change.after == CLUSTER_WIDE and policy.endswith(f"/{ADMINISTRATOR}") and principal


def _policy_words(change: Change) -> str:
    principal, policy = key_of(change.ref).split()
    return f"{policy.rpartition('/')[2]} for {principal}"


ENTRY_CALLS = (
    Call("eks", "CreateAccessEntry", _entry_written),
    Call("eks", "UpdateAccessEntry", _entry_written),
    DELETE := Call("eks", "DeleteAccessEntry", _entry_deleted),
)
BOOTSTRAP = Call("eks", "CreateCluster", _cluster_created)
NODES_LOCKED_OUT = Hazard(
    "nodes-locked-out",
    FindingKind.DEPENDENCY,
    "Nodes with the role {key} {were} locked out of the cluster.",
    lambda change, *_: change.after is None and not str(change.before).startswith(STANDARD),
)
_section = partial(
    Section,
    shape=Shape.LIST,
    plan=_plan,
    reach=WriteReach.FIX,
    edition=2,
    trust=(EKS_ITSELF,),
    metadata=True,
)
_entries_section = partial(
    _section,
    "access",
    AccessEntry,
    phrases=called("the access entry"),
    terraform=("aws_eks_access_entry",),
    validate=_validate,
    obstacle=_obstacle,
    hazards=(NODES_LOCKED_OUT,),
)
ENTRIES = _entries_section(
    calls=(*ENTRY_CALLS, BOOTSTRAP),
    fetch=inside("access", _read_entries),
    reads=tuple(
        f"eks:{name}"
        for name in ("ListAccessEntries", "DescribeAccessEntry", "ListFargateProfiles", "DescribeFargateProfile")
    ),
    consequences=(
        on_removal("locked-out", FindingKind.DEPENDENCY, "{key} {was} locked out of the cluster."),
        on_writing("let-in", FindingKind.RISK, "{key} {was} given other access to the cluster."),
    ),
)
OF_NODES = _entries_section(
    calls=tuple(map(_for_nodegroups, ENTRY_CALLS)),
    parse=lambda found: Reading({}, details=(NodeRole(found["nodeRole"]),)),
    fetch=one_by_one(_read_nodes_entry),
    reads=("eks:DescribeAccessEntry",),
    known_by_key=True,
    consequences=(NODES_LOCKED_OUT,),
)
POLICIES = _section(
    "access_policies",
    AccessPolicy,
    phrases=called("access policy"),
    terraform=("aws_eks_access_policy_association",),
    calls=(
        Call("eks", "AssociateAccessPolicy", _associated),
        Call("eks", "DisassociateAccessPolicy", _disassociated),
        DELETE,
        BOOTSTRAP,
    ),
    fetch=inside("access_policies", _read_policies),
    reads=("eks:ListAccessEntries", "eks:ListAssociatedAccessPolicies"),
    consequences=(
        Hazard(
            "cluster-admin", FindingKind.EXPOSURE, "{subject} {was} made an administrator of the cluster.", _makes_admin
        ),
        Hazard(
            "more-access",
            FindingKind.RISK,
            "{subject} {was} granted, or given another scope.",
            lambda change, *_: change.after is not None and not _makes_admin(change) and _policy_words(change),
        ),
        Hazard(
            "less-access",
            FindingKind.RISK,
            "{subject} {was} taken away.",
            lambda change, *_: change.after is None and _policy_words(change),
        ),
    ),
)
