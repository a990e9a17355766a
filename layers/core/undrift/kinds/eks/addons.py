"""A cluster's add-ons. Their configuration can hold secrets, so only a digest of each value is ever kept."""

import json
from collections.abc import Iterator

from msgspec.structs import replace

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import Call, Hazard, Reading, Section, Shape, WriteReach, called
from undrift.kinds.documents import canonical, digest, leaves
from undrift.kinds.eks.base import cluster_called, described, inside, name_in
from undrift.kinds.settings import Fact
from undrift.model.event import UNSHOWN, Effect
from undrift.model.finding import FindingKind
from undrift.model.incident import Change
from undrift.model.resource import Items, Live, key_of

VERSION, CONFIGURATION = "version", "configuration"
# An add-on's items, each with the parameter that sets it.
PARTS = {
    VERSION: "addonVersion",
    "role": "serviceAccountRoleArn",
    "pod_identity": "podIdentityAssociations",
    CONFIGURATION: "configurationValues",
}
WHOLE = "(the whole text)"


def addons_of(aws: Aws, cluster: str) -> Iterator[Json]:
    for name in aws.pages("eks", "ListAddons", "addons", clusterName=cluster):
        found = described(aws, "Addon", clusterName=cluster, addonName=name)
        if found and found["status"] != "DELETING":
            yield found


def _yaml_blocks(text: str) -> dict[str, list[str]]:
    """The lines under each top-level key. The layer has no YAML parser, and a deeper line may be part of a value."""
    blocks: dict[str, list[str]] = {}
    key = WHOLE
    for line in filter(str.strip, text.splitlines()):
        name, colon, rest = line.partition(":")
        # In flow style, or after a quote or bracket that is left open, a value can start a line.
        left_open = any(line.count(quote) % 2 for quote in "\"'") or any(
            line.count(a) > line.count(b) for a, b in ("[]", "{}")
        )
        if line[0] in "{[\"'" or left_open:
            return {WHOLE: [text]}
        if colon and rest[:1] in ("", " ") and name.replace("-", "_").isidentifier():
            key = name
        if not line.startswith(("#", "---")):
            blocks.setdefault(key, []).append(line.rstrip())
    return blocks


def _digests(text: str, salt: str) -> str:
    """The salt is the add-on's ARN, whose random end only those can learn who may read the values anyway."""
    try:
        parsed = json.loads(text)
        values = dict(leaves(parsed)) if isinstance(parsed, dict) else {WHOLE: parsed}
    except (ValueError, RecursionError):
        values = dict(_yaml_blocks(text))
    return canonical({key: digest(value, f"{salt} {key}") for key, value in values.items()}) if values else ""


def _items(addon: Json) -> Items:
    values = {
        VERSION: addon["addonVersion"],
        "role": addon.get("serviceAccountRoleArn", ""),
        "pod_identity": " ".join(sorted(addon.get("podIdentityAssociations", ()))),
        CONFIGURATION: _digests(addon.get("configurationValues", ""), addon["addonArn"]),
    }
    return {f"addons/{addon['addonName']}/{part}": value for part, value in values.items() if value}


def _read(aws: Aws, live: Live) -> Reading:
    addons = addons_of(aws, name_in(live.resource))
    return Reading({ref: value for addon in addons for ref, value in _items(addon).items()})


def _start(request: LoggedRequest) -> str:
    return f"addons/{request.params['addonName'].text}/"


def _created(request: LoggedRequest) -> Iterator[Effect]:
    yield Effect(cluster_called(request), {_start(request) + part: UNSHOWN for part in PARTS}, opaque=True)


def _updated(request: LoggedRequest) -> Iterator[Effect]:
    """Its update is not followed, since the cluster's own repairs would wait for it. A role left out may be cleared."""
    given = (part for part, name in PARTS.items() if part == "role" or request.params[name].data is not None)
    yield Effect(cluster_called(request), {_start(request) + part: UNSHOWN for part in given}, opaque=True, slow=True)


def _keys(text: str | None) -> Json:
    try:
        return dict(json.loads(text or "{}"))
    except (ValueError, TypeError):  # A baseline file may hold anything here.
        return {WHOLE: text}


def _shown(change: Change) -> Change:
    """Not even the digests."""
    if not change.ref.endswith(f"/{CONFIGURATION}"):
        return change
    before, after = _keys(change.before), _keys(change.after)

    def told(own: Json, other: Json, word: str) -> str:
        return ", ".join(f"{key} ({word})" for key in sorted(own) if own[key] != other.get(key))

    was, now = told(before, after, "old value"), told(after, before, "new value")
    return replace(change, before=change.before and was, after=change.after and now)


def _removed(change: Change, *rest: object) -> bool | str:
    name, _, part = key_of(change.ref).partition("/")
    return part == VERSION and change.after is None and name


def _altered(change: Change, *rest: object) -> bool | str:
    name, _, part = key_of(change.ref).partition("/")
    return not _removed(change) and f"{part.replace('_', ' ')} of add-on {name}"


ADDONS = Section(
    "addons",
    Fact,
    Shape.MAP,
    called("add-on item"),
    terraform=("aws_eks_addon",),
    calls=(
        Call("eks", "CreateAddon", _created),
        Call("eks", "UpdateAddon", _updated),
        Call("eks", "DeleteAddon", lambda request: [Effect(cluster_called(request), cleared=(_start(request),))]),
    ),
    fetch=inside("addons", _read),
    reach=WriteReach.REPORT,
    edition=2,
    reads=("eks:ListAddons", "eks:DescribeAddon"),
    metadata=True,
    shown=_shown,
    consequences=(
        Hazard(
            "addon-removed",
            FindingKind.DEPENDENCY,
            "Add-on {subject} {was} removed, and its pods with it unless they were preserved.",
            _removed,
        ),
        Hazard("addon-changed", FindingKind.RISK, "The {subject} {was} changed, which can break its pods.", _altered),
    ),
)
