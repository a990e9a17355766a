"""The roles that a cluster gives to service accounts. Writing one passes a role, so they are only reported."""

from collections.abc import Iterator
from functools import partial

from undrift.aws.clients import Aws
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import (
    Call,
    Reading,
    Section,
    Shape,
    WriteReach,
    called,
    on_removal,
    on_writing,
)
from undrift.kinds.documents import canonical, changed_fields, digest
from undrift.kinds.eks.base import NOT_FOUND, cluster_called, inside, name_in
from undrift.kinds.settings import Fact
from undrift.model.event import UNSHOWN, ById, Effect
from undrift.model.finding import FindingKind
from undrift.model.resource import Live

FIELDS = ("roleArn", "targetRoleArn", "disableSessionTags")


def _read(aws: Aws, live: Live) -> Reading:
    """One with an owner is an add-on's."""
    cluster, items, ids = {"clusterName": name_in(live.resource)}, {}, {}
    for listed in aws.pages("eks", "ListPodIdentityAssociations", "associations", **cluster):
        names = cluster | {"associationId": listed["associationId"]}
        if not listed.get("ownerArn") and (
            reply := aws.if_there(NOT_FOUND, "eks", "DescribePodIdentityAssociation", **names)
        ):
            found, ref = reply["association"], f"pod_identity/{listed['namespace']}/{listed['serviceAccount']}"
            policy = {"policy": digest(found["policy"], "")} if found.get("policy") else {}
            items[ref] = canonical({name: found[name] for name in FIELDS if found.get(name)} | policy)
            ids[ref] = listed["associationId"]
    return Reading(items, ids)


def _written(value: str | None, request: LoggedRequest) -> Iterator[Effect]:
    named = request.params if request.params["namespace"] else request.response["association"]
    if named["namespace"]:
        ref = f"pod_identity/{named['namespace'].text}/{named['serviceAccount'].text}"
        yield Effect(cluster_called(request), {ref: value}, opaque=True)
    else:
        yield Effect(cluster_called(request), by_id=(ById(request.params["associationId"].text, value),), opaque=True)


POD_IDENTITY = Section(
    "pod_identity",
    Fact,
    Shape.MAP,
    called("the pod identity"),
    terraform=("aws_eks_pod_identity_association",),
    calls=tuple(
        Call("eks", f"{verb}PodIdentityAssociation", partial(_written, value))
        for verb, value in (("Create", UNSHOWN), ("Update", UNSHOWN), ("Delete", None))
    ),
    fetch=inside("pod_identity", _read),
    reach=WriteReach.REPORT,
    edition=2,
    reads=("eks:ListPodIdentityAssociations", "eks:DescribePodIdentityAssociation"),
    metadata=True,
    shown=changed_fields,
    consequences=(
        on_removal(
            "role-lost", FindingKind.DEPENDENCY, "The pods of service account {key} {were} left without their role."
        ),
        on_writing("role-given", FindingKind.RISK, "The pods of service account {key} {were} given other rights."),
    ),
)
