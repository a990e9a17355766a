"""Tags, written once for every kind. Each service has its own calls for the same two writes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

from undrift.aws.clients import Aws, Json, batches
from undrift.aws.fields import HIDDEN, Fields, LoggedRequest
from undrift.kinds.base import Call, Hazard, Item, Reading, Section, Selector, Shape, called
from undrift.kinds.controllers import AUTOSCALER_KEYS, CLUSTER_KEYS, CONTROLLER_KEYS, KARPENTER, selects
from undrift.model.event import UNSHOWN, Effect
from undrift.model.finding import FindingKind
from undrift.model.plan import Plan, Step
from undrift.model.resource import Items, Live, Refused, within

MAX_TAGS = 50


def reserved(text: str) -> bool:
    # EKS reserves the prefix in any letter case.
    return text[:4].lower() == "aws:"


class Tag(Item, frozen=True):
    key: str
    value: str = ""

    def text(self) -> tuple[str, str]:
        if reserved(self.key):
            raise Refused(f"tag {self.key!r} is reserved by AWS: nobody can write or remove an aws: tag")
        if not 1 <= len(self.key) <= 128 or len(self.value) > 256:
            raise Refused("a tag's key has 1 to 128 characters, and its value at most 256")
        return self.key, self.value


def tag_items(tags: Mapping[str, str] | Iterable[Json] | None) -> Items:
    pairs = tags.items() if isinstance(tags, Mapping) else ((t["Key"], t.get("Value", "")) for t in tags or ())
    return {f"tags/{key}": value for key, value in pairs if not reserved(key)}


def tag_reading(items: Items) -> Reading:
    return Reading(items, others=frozenset(filter(CONTROLLER_KEYS.match, items)))


def check_count(aws: Aws, live: Live, items: Items) -> None:
    if (count := len(within(items, "tags"))) > MAX_TAGS:
        raise Refused(f"{count} tags, but a resource holds at most {MAX_TAGS}", ref="tags")


def _untagged(code: str, who: str, keys: Callable[[str], object]) -> Hazard:
    words = f"Tag {{key}} {{was}} removed or changed, and {who} by it."
    return Hazard(
        code, FindingKind.RISK, words, lambda change, *_: change.before is not None and bool(keys(change.ref))
    )


UNSELECTED = (
    _untagged("no-balancers", "load balancers are placed", lambda ref: ref.startswith("tags/kubernetes.io/role/")),
    _untagged("no-new-nodes", "Karpenter places new nodes", lambda ref: ref == f"tags/{KARPENTER}"),
    _untagged("not-scaled", "Cluster Autoscaler finds the groups to scale", AUTOSCALER_KEYS.fullmatch),
    _untagged("not-selected", "the cluster's controllers find their resources", CLUSTER_KEYS.fullmatch),
)
# Each service completes it with its own read, plan, calls and actions, and each kind with its Terraform types.
TAGS = Section(
    "tags",
    Tag,
    Shape.MAP,
    called("tag"),
    terraform=(),
    calls=(),
    validate=check_count,
    metadata=True,
    consequences=UNSELECTED,
    selecting=selects,
)


class Tagging(NamedTuple):
    """One service's two writes."""

    service: str
    add: str
    add_params: Callable[[str, dict[str, str]], Json]
    remove: str
    remove_params: Callable[[str, list[str]], Json]

    def plan(self, live: Live, target: Items) -> Plan:
        have, want = within(live.items, "tags"), within(target, "tags")
        adds = [
            Step(self.service, self.add, self.add_params(live.resource, {k: want[k] for k in keys}), _refs(keys))
            for keys in batches((key for key in sorted(want) if have.get(key) != want[key]), MAX_TAGS)
        ]
        # No keys means no step: EC2's DeleteTags with an empty list deletes every tag.
        removals = [
            Step(self.service, self.remove, self.remove_params(live.resource, keys), _refs(keys))
            for keys in batches(sorted(have.keys() - want.keys()), MAX_TAGS)
        ]
        steps = removals + adds if len(have | want) > MAX_TAGS else adds + removals
        return Plan([steps] if steps else [])


def _refs(keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"tags/{key}" for key in keys)


def tag_list(tags: Mapping[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def tagged(resources: Iterable[str], wrote: Mapping[str, str | None], **more: Any) -> Iterator[Effect]:
    """The effects of a tag call. CloudTrail masks some services' keys, and then shows no item."""
    shown = {f"tags/{key}": value for key, value in wrote.items() if key != UNSHOWN and not reserved(key)}
    vague = UNSHOWN in wrote or not (wrote or more.get("cleared"))
    return (Effect(resource, shown, vague=vague, **more) for resource in resources)


def initial_tags(tags: Mapping[str, str | None]) -> dict[str, str | None]:
    return {f"tags/{UNSHOWN if key in HIDDEN else key}": value for key, value in tags.items() if not reserved(key)}


def added(tags: Fields) -> dict[str, str | None]:
    """From a list of keys and values."""
    return {tag["key"].value or UNSHOWN: tag["value"].value for tag in tags.each()}


def added_map(tags: Fields) -> dict[str, str | None]:
    return {key: value.value for key, value in tags.pairs()}


def removed(keys: Fields) -> dict[str, str | None]:
    return {key.value or key["key"].value or UNSHOWN: None for key in keys.each()}


def _arns(request: LoggedRequest) -> Iterator[str]:
    # The Tagging API reports the resources that it failed on inside a success.
    failed = {arn for arn, _ in request.response["failedResourcesMap"].pairs()}
    for arn in (unquote(arn.text) for arn in request.params["resourceARNList"].each()):
        if arn not in failed:
            yield arn.rpartition("/")[2] if arn.split(":")[2:3] == ["ec2"] else arn


def tag_calls(
    service: str,
    selector: Selector,
    **effects: Callable[[LoggedRequest], Iterable[Effect]],
) -> tuple[Call, ...]:
    """A service's own calls, by name, and the Tagging API's."""
    listed = Selector("resourceARNList", "arn")
    return (
        *(Call(service, name, read, selector=selector) for name, read in effects.items()),
        Call("tagging", "TagResources", lambda r: tagged(_arns(r), added_map(r.params["tags"])), selector=listed),
        Call("tagging", "UntagResources", lambda r: tagged(_arns(r), removed(r.params["tagKeys"])), selector=listed),
    )
