"""The versions of a cluster and of a nodegroup. Going back replaces nodes, or cannot be done, so they are reported."""

from collections.abc import Iterator
from functools import partial

from undrift.aws.clients import Json
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import Call, Hazard, Reading, Section, Shape, WriteReach, called
from undrift.kinds.eks.base import cluster_called, nodegroup_called
from undrift.kinds.settings import Fact
from undrift.model.event import UNSHOWN, Effect
from undrift.model.finding import FindingKind

KUBERNETES, RELEASE, TEMPLATE = "versions/kubernetes", "versions/release", "versions/launch_template"


def _parse(found: Json) -> Reading:
    template = found.get("launchTemplate", {}).get("version")
    versions = {KUBERNETES: found.get("version"), RELEASE: found.get("releaseVersion"), TEMPLATE: template}
    return Reading({ref: version for ref, version in versions.items() if version})


def _upgraded(request: LoggedRequest) -> Iterator[Effect]:
    update = request.response["update"]["id"].text
    yield Effect(cluster_called(request), {KUBERNETES: request.params["version"].text}, update=update)


def _rolled(request: LoggedRequest) -> Iterator[Effect]:
    """What the request leaves out moves to the latest."""
    wrote: dict[str, str | None] = dict.fromkeys((KUBERNETES, RELEASE, TEMPLATE), UNSHOWN)
    update, among = request.response["update"]["id"].text, request.arn("eks", "nodegroup/")
    yield Effect(nodegroup_called(request), wrote, opaque=True, update=update, among=among)


def _moved(words: str) -> tuple[Hazard]:
    return (Hazard("other-version", FindingKind.RISK, words, lambda c, *_: f"from {c.before} to {c.after}"),)


_section = partial(
    Section,
    "versions",
    Fact,
    Shape.MAP,
    called("version"),
    parse=_parse,
    reach=WriteReach.REPORT,
    edition=2,
    listed_only=True,
)
OF_CLUSTER = _section(
    terraform=("aws_eks_cluster",),
    calls=(Call("eks", "UpdateClusterVersion", _upgraded),),
    consequences=_moved("Kubernetes {was} moved {subject}, which can break workloads, add-ons and older nodes."),
)
OF_NODEGROUP = _section(
    terraform=("aws_eks_node_group",),
    calls=(Call("eks", "UpdateNodegroupVersion", _rolled),),
    consequences=_moved("Every node {was} replaced, to take its {key} version {subject}."),
)
