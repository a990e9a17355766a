"""A cluster's key. Disabling one can be an emergency measure, so only `fix` enables it again."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, Self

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
    differing,
    on_any_change,
    one_by_one,
)
from undrift.kinds.documents import DOCUMENT, PolicyText, canonical_policy, changed_statements
from undrift.kinds.eks.parts import ClusterPart
from undrift.model.event import UNSHOWN, Effect
from undrift.model.finding import FindingKind
from undrift.model.plan import Failure, Plan, Step
from undrift.model.resource import Items, Live, Refused

STATE, POLICY = "key_state/state", f"key_policy/{DOCUMENT}"
ENABLED, DISABLED, PENDING = "Enabled", "Disabled", "PendingDeletion"
GONE = "NotFoundException"
# A multi-Region key waits for its replicas to go first, and is `Updating` while its primary Region changes.
ALIKE = {"PendingReplicaDeletion": PENDING, "Updating": ENABLED}


class KeyState(Item, frozen=True):
    state: str

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        return cls(value)

    def text(self) -> tuple[str, str]:
        typed = self.state.strip()
        if not typed.isalpha():
            raise Refused(f"{self.state!r} is not the state of a key, such as {ENABLED}")
        return "state", next((known for known in (ENABLED, DISABLED, PENDING) if known.lower() == typed.lower()), typed)


def _call(name: str, ref: str, value: str) -> Call:
    def effects(request: LoggedRequest) -> list[Effect]:
        key = request.params["keyId"].text
        return [Effect(key if ":" in key or not key else request.arn("kms", f"key/{key}"), {ref: value}, opaque=True)]

    return Call("kms", name, effects)


def _obstacle(ref: str, found: str | None, want: str | None) -> str:
    if want != ENABLED and (found, want) != (PENDING, DISABLED):
        return "undrift never disables a key, or schedules its deletion"
    return "" if found in (DISABLED, PENDING) else f"a key cannot be enabled while it is {found}"


def _plan(live: Live, target: Items) -> Plan:
    """Cancelling a deletion leaves the key disabled."""
    if not differing(live, target, "key_state"):
        return Plan()
    if why := _obstacle(STATE, live.items[STATE], target[STATE]):
        return Plan(unfixable={STATE: why})
    needed = {"CancelKeyDeletion": live.items[STATE] == PENDING, "EnableKey": target[STATE] == ENABLED}
    return Plan([[Step("kms", name, {"KeyId": live.resource}, (STATE,)) for name in needed if needed[name]]])


def _read_policy(aws: Aws, live: Live) -> Reading:
    reply = aws.call("kms", "GetKeyPolicy", KeyId=live.resource, PolicyName="default")
    return Reading({POLICY: canonical_policy(reply["Policy"])})


SECTIONS = (
    Section(
        "key_state",
        KeyState,
        Shape.ONE,
        ("the state of {resource}",) * 2,
        ("aws_kms_key",),
        calls=(
            _call("EnableKey", STATE, ENABLED),
            _call("DisableKey", STATE, DISABLED),
            _call("ScheduleKeyDeletion", STATE, PENDING),
            _call("CancelKeyDeletion", STATE, DISABLED),
        ),
        parse=lambda key: Reading({STATE: ALIKE.get(state := str(key["KeyState"]), state)}),
        plan=_plan,
        reach=WriteReach.FIX,
        listed_only=True,
        obstacle=_obstacle,
        consequences=(
            Hazard(
                "key-unusable",
                FindingKind.DEPENDENCY,
                "The key {was} made unusable. Its clusters are degraded now, and lost for good if it is deleted.",
                lambda change, *_: change.after != ENABLED,
            ),
        ),
    ),
    Section(
        "key_policy",
        PolicyText,
        Shape.ONE,
        ("the policy of {resource}",) * 2,
        ("aws_kms_key", "aws_kms_key_policy"),
        calls=(_call("PutKeyPolicy", POLICY, UNSHOWN),),
        fetch=one_by_one(_read_policy, GONE),
        reach=WriteReach.REPORT,
        reads=("kms:GetKeyPolicy",),
        shown=changed_statements,
        consequences=(on_any_change("key-policy", FindingKind.RISK, "Who may use or delete the key {was} changed."),),
    ),
)


class KmsKey(ClusterPart):
    name = "KMS key"
    pattern, arn, label = r"arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[\w-]+", "kms:key/", "{name}"
    link = "kms/home?region={region}#/kms/keys/{name}"
    sections = SECTIONS
    deletions = ()  # KMS deletes a key itself, days after the call that scheduled it.
    reads = ("kms:DescribeKey",)
    errors: ClassVar = {"KMSInvalidStateException": Failure.CONFLICT}
    loss = "The clusters whose secrets it encrypted {were} lost for good."
    vital = foreign = True

    def describe(self, aws: Aws, resources: Sequence[str]) -> Iterable[Json]:
        replies = (aws.if_there(GONE, "kms", "DescribeKey", KeyId=arn) for arn in resources)
        return [reply["KeyMetadata"] for reply in replies if reply]

    def identify(self, described: Json) -> Live:
        return Live(described["Arn"], {})

    def named_by(self, cluster: Json, nodegroups: Iterable[Json]) -> Iterable[str | None]:
        return [config.get("provider", {}).get("keyArn") for config in cluster.get("encryptionConfig", ())]

    def existing(self, aws: Aws, named: Iterable[str | None]) -> Sequence[str]:
        """A cluster may name its key by an alias, which only a read turns into the key's own ARN."""
        arns = set(filter(None, named))
        aliases = sorted(arn for arn in arns if ":alias/" in arn)
        return super().existing(aws, [*arns - set(aliases), *(key["Arn"] for key in self.describe(aws, aliases))])


KIND = KmsKey()
