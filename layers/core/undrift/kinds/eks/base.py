"""What EKS clusters and nodegroups share: tags, and updates that take minutes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import ClassVar
from urllib.parse import unquote

from botocore.exceptions import ClientError
from msgspec.structs import replace

from undrift.aws.clients import Aws, Json, error_code
from undrift.aws.fields import LoggedRequest
from undrift.kinds import tags
from undrift.kinds.base import Kind, Reading, Section, Selector, Sent, Update, one_by_one
from undrift.model.plan import Failure, Step
from undrift.model.resource import Items, Live, Refused, within

NOT_FOUND = "ResourceNotFoundException"
UNWILLING = ("InvalidRequestException", "ResourceInUseException")

TAGGING = tags.Tagging(
    "eks",
    "TagResource",
    lambda arn, added: {"resourceArn": arn, "tags": added},
    "UntagResource",
    lambda arn, keys: {"resourceArn": arn, "tagKeys": keys},
)


def _arn(request: LoggedRequest) -> list[str]:
    # The ARN is part of the URL, and may be logged percent-encoded.
    return [unquote(request.params["resourceArn"].text)]


def _validate_tags(aws: Aws, live: Live, items: Items) -> None:
    tags.check_count(aws, live, items)
    for key, value in within(items, "tags").items():
        if tags.reserved(value) and live.items.get(f"tags/{key}") != value:
            raise Refused("EKS reserves aws: at the start of a tag's value too", ref=f"tags/{key}")


def eks_tags(*terraform: str) -> Section:
    return replace(
        tags.TAGS,
        terraform=terraform,
        calls=tags.tag_calls(
            "eks",
            Selector("resourceArn", "arn-in-url"),
            TagResource=lambda request: tags.tagged(_arn(request), tags.added_map(request.params["tags"])),
            UntagResource=lambda request: tags.tagged(_arn(request), tags.removed(request.params["tagKeys"])),
        ),
        parse=lambda found: tags.tag_reading(tags.tag_items(found.get("tags"))),
        plan=TAGGING.plan,
        writes=("eks:TagResource", "eks:UntagResource"),
        validate=_validate_tags,
    )


def eks_arn(path: str) -> str:
    return rf"arn:aws[a-z-]*:eks:[a-z0-9-]+:\d{{12}}:{path}"


def cluster_names(aws: Aws) -> Iterator[str]:
    return aws.pages("eks", "ListClusters", "clusters")


def described(aws: Aws, noun: str, **names: str) -> Json | None:
    reply = aws.if_there(NOT_FOUND, "eks", f"Describe{noun}", **names)
    return dict(reply[noun[0].lower() + noun[1:]]) if reply else None


def clusters_of(aws: Aws) -> Iterator[Json]:
    return filter(None, (described(aws, "Cluster", name=name) for name in cluster_names(aws)))


def nodegroups_of(aws: Aws, cluster: str) -> Iterator[Json]:
    for name in aws.pages("eks", "ListNodegroups", "nodegroups", clusterName=cluster):
        if found := described(aws, "Nodegroup", clusterName=cluster, nodegroupName=name):
            yield found


def inside(
    section: str, read: Callable[[Aws, Live], Reading]
) -> Callable[[Aws, Mapping[str, Live]], dict[str, Reading]]:
    """A `Section.fetch` for what a cluster holds. One that is being made, or is on an Outpost, may refuse to say."""

    def read_if_it_will_say(aws: Aws, live: Live) -> Reading:
        try:
            return read(aws, live)
        except ClientError as error:
            if error_code(error) not in UNWILLING:
                raise
            return Reading({}, denied=frozenset([section]))

    return one_by_one(read_if_it_will_say, NOT_FOUND)


def name_in(resource: str) -> str:
    """The cluster's, in its own ARN or a nodegroup's."""
    return resource.split("/")[1]


def cluster_called(request: LoggedRequest) -> str:
    """The ARN. A record has the name as the URL does, and some have it as the SDK does."""
    name = request.params["clusterName"].text or request.params["name"].text
    return request.arn("eks", f"cluster/{name}") if name else ""


def nodegroup_called(request: LoggedRequest) -> str:
    # A nodegroup's ARN ends in an id that requests do not have.
    cluster, name = request.params["clusterName"].text or request.params["name"].text, request.params["nodegroupName"]
    return f"{cluster}/{name.text}" if name else ""


class EksKind(Kind):
    noun: str
    batch = 100  # One call each.
    indexed, vital = False, True
    loss = "Its nodes, and the pods on them, {were} lost with it."
    errors: ClassVar = {
        # One update at a time, even while the status is ACTIVE.
        "ResourceInUseException": Failure.RETRYABLE,
        # Only the message tells an update that would change nothing from an invalid one.
        "InvalidParameterException:already at the desired configuration": Failure.CONFLICT,
        "InvalidParameterException:No changes needed": Failure.CONFLICT,
        "ResourceContention": Failure.RETRYABLE,  # Auto Scaling's.
        "ScalingActivityInProgress": Failure.RETRYABLE,
    }

    def names(self, arn: str) -> dict[str, str]:
        """The parameters that name the resource in its Describe and Update calls."""
        raise NotImplementedError

    def describe(self, aws: Aws, resources: Sequence[str]) -> Iterable[Json]:
        return (found for arn in resources if (found := described(aws, self.noun, **self.names(arn))))

    def cluster_of(self, resource: str) -> str:
        return name_in(resource)

    def send(self, aws: Aws, step: Step, attempt: str) -> Sent:
        if not step.starts_update:
            return super().send(aws, step, attempt)
        # botocore would invent a new token on each call, and a retry after a crash would be a second update.
        token = sha256(f"{attempt} {step.params}".encode()).hexdigest()
        return Sent(aws.call("eks", step.operation, **step.params, clientRequestToken=token)["update"]["id"])

    def progress(self, aws: Aws, resource: str, update: str) -> Update:
        names = self.names(resource)
        names = {"name": names.pop("clusterName"), **names} if "clusterName" in names else names
        found = described(aws, "Update", updateId=update, **names)
        if found is None:
            return Update(running=False, error=f"EKS does not know update {update}")
        if found["status"] in ("Failed", "Cancelled"):
            errors = "; ".join(error.get("errorMessage", "") for error in found.get("errors", ()))
            return Update(running=False, error=f"update {update}: {errors or found['status']}")
        return Update(running=found["status"] != "Successful")
