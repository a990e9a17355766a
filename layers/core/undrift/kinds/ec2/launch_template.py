"""The launch templates of managed nodegroups. A version never changes, and the nodegroup says which one it uses."""

from collections.abc import Iterable, Iterator, Sequence

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import Call, Reading, Section, Shape, WriteReach, called, deletion, on_any_change
from undrift.kinds.ec2.base import ec2_id
from undrift.kinds.eks.parts import ClusterPart
from undrift.kinds.settings import Fact
from undrift.model.event import UNSHOWN, Effect
from undrift.model.finding import FindingKind
from undrift.model.resource import Live

DEFAULT = "versions/default"


def _template(request: LoggedRequest) -> str:
    """A request may give only the name."""
    return request.params["launchTemplateId"].text or request.response["launchTemplate"]["launchTemplateId"].text


def _modified(request: LoggedRequest) -> Iterator[Effect]:
    yield Effect(_template(request), {DEFAULT: UNSHOWN}, opaque=True)


VERSIONS = Section(
    "versions",
    Fact,
    Shape.MAP,
    called("version"),
    terraform=("aws_launch_template",),
    calls=(Call("ec2", "ModifyLaunchTemplate", _modified),),
    parse=lambda found: Reading({DEFAULT: str(found["DefaultVersionNumber"])}),
    reach=WriteReach.REPORT,
    listed_only=True,
    consequences=(
        on_any_change("other-default", FindingKind.RISK, "What launches the default version {was} given another one."),
    ),
)


class LaunchTemplate(ClusterPart):
    name = "launch template"
    pattern, prefix, arn = ec2_id("lt"), "lt-", "ec2:launch-template/"
    link = "ec2/home?region={region}#LaunchTemplateDetails:launchTemplateId={id}"
    sections = (VERSIONS,)
    deletions = (deletion("ec2", "DeleteLaunchTemplate", _template),)
    reads = ("ec2:DescribeLaunchTemplates",)
    loss = "A nodegroup that was made from it can no longer be updated, and must be made again."

    def describe(self, aws: Aws, resources: Sequence[str]) -> Iterable[Json]:
        """This call has no filter by id, and one missing id fails it."""
        for template in resources:
            missing = "InvalidLaunchTemplateId.NotFound"
            if reply := aws.if_there(missing, "ec2", "DescribeLaunchTemplates", LaunchTemplateIds=[template]):
                yield from reply["LaunchTemplates"]

    def identify(self, described: Json) -> Live:
        return Live(described["LaunchTemplateId"], {})

    def named_by(self, cluster: Json, nodegroups: Iterable[Json]) -> Iterable[str | None]:
        return (nodegroup.get("launchTemplate", {}).get("id") for nodegroup in nodegroups)


KIND = LaunchTemplate()
