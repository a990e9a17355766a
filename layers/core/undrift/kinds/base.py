"""What a section and a kind declare. The rest of the engine knows nothing else about a resource."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property, partial
from typing import ClassVar, Literal, NamedTuple, Self, TypeVar

from botocore.exceptions import ClientError
from msgspec import Struct
from msgspec.structs import replace

from undrift.aws.clients import Aws, Json, error_code, halving, is_denied
from undrift.aws.fields import LoggedRequest
from undrift.kinds.controllers import is_eks, names_a_cluster
from undrift.model.event import UNSHOWN, Effect
from undrift.model.finding import Code, Culprit, Finding, FindingKind
from undrift.model.incident import Caller, Change
from undrift.model.plan import Failure, Plan, Step
from undrift.model.resource import Baseline, Edits, Items, Live, changed, key_of, section_of, within

T = TypeVar("T")

# A release that guards more starts a new edition. What an earlier one adopted gains nothing until `adopt --extend`.
EDITION = 2


class Item(Struct, frozen=True):
    """One item, with the fields that a baseline file gives it."""

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        """The reverse of `text`. By default the key is the first field, and the value any second one."""
        return cls(*(key, value)[: len(cls.__struct_fields__)])

    def text(self) -> tuple[str, str]:
        """The canonical key and value. Raises Refused for an item that AWS would not take."""
        raise NotImplementedError

    def note(self) -> str:
        return ""


class Shape(Enum):
    """How a baseline file writes a section."""

    LIST = auto()  # A list of items. A lone scalar is the first field.
    MAP = auto()  # The first field maps to the others. A lone scalar or list is the second field.
    ONE = auto()  # One item, or `none`. A lone scalar is the first field.


class WriteReach(Enum):
    """Who writes a section. It is compared, attributed, followed and alerted alike under all three."""

    REVERT = auto()  # The function.
    FIX = auto()  # Only `undrift fix`, with the operator's own rights: no policy of the stack has its writes.
    REPORT = auto()  # Nobody.


class Unmapped(NamedTuple):
    """Why `check --plan` does not read a section out of Terraform's plans."""

    reason: str


class Selector(NamedTuple):
    """For a call that serves many types of resource: the parameter by which its rule picks out a kind's."""

    path: str
    form: Literal["id", "arn", "arn-in-url"]


class Call(NamedTuple):
    """An API call that can change a resource, and how to read its CloudTrail record."""

    service: str  # As in `ec2.amazonaws.com` and `aws.ec2`.
    name: str
    effects: Callable[[LoggedRequest], Iterable[Effect]]
    indexed: bool = True  # False if the record may lack the resource's id, or holds it inside a wrapper.
    selector: Selector | None = None
    unless: Callable[[Caller], bool] | None = None  # Callers who only carry out what another call asked for.
    sections: tuple[str, ...] = ()  # In `Kind.calls`, those that declare it. Empty for a creation or a deletion.


class Reading(NamedTuple):
    """One section's part of a `Live`."""

    items: Items
    ids: Mapping[str, str] = {}
    notes: Mapping[str, str] = {}
    others: frozenset[str] = frozenset()
    details: tuple[object, ...] = ()
    denied: frozenset[str] = frozenset()

    def added_to(self, live: Live) -> Live:
        items, ids, notes = live.items | self.items, {**live.ids, **self.ids}, {**live.notes, **self.notes}
        others, details = live.others | self.others, live.details + self.details
        return replace(
            live, items=items, ids=ids, notes=notes, others=others, details=details, denied=live.denied | self.denied
        )


class Hazard(NamedTuple):
    """Harm that a change to one item does, whatever the network around it looks like."""

    code: str
    kind: FindingKind
    words: str  # Formatted with `key`, `subject`, and `was` or `were` in the tense of the sentence.
    # Given the resource before and its items after; a string is the subject. An exposure goes by the change alone.
    applies: Callable[[Change, Live, Items], bool | str]


class Section(Struct, frozen=True):
    """A part of a resource that is guarded or not as a whole. Its functions are given every section's items."""

    name: str
    item: type[Item]
    shape: Shape
    phrases: tuple[str, str]  # An item in a sentence, and its removal. Formatted with `key` and `resource`.
    terraform: tuple[str, ...] | Unmapped  # The AWS provider's resource types that set its items.
    calls: tuple[Call, ...]

    parse: Callable[[Json], Reading] = lambda described: Reading({})  # From what the kind describes.
    # From calls of its own, made only if the section is asked for. Leaves out only the resources that are gone.
    fetch: Callable[[Aws, Mapping[str, Live]], Mapping[str, Reading]] | None = None
    prepare: Callable[[Aws, Live, Items], Live] = lambda aws, live, target: live  # Reads what else `plan` needs.
    # Pure: the steps from the live items to the target, touching only those that differ. Sections whose writes
    # share a call, or must be ordered together, name the same function, which then runs once for them all.
    plan: Callable[[Live, Items], Plan] = lambda live, target: Plan()
    reach: WriteReach = WriteReach.REVERT
    edition: int = 1

    reads: tuple[str, ...] = ()  # IAM actions, besides the kind's.
    writes: tuple[str, ...] = ()
    unscoped_writes: tuple[str, ...] = ()  # AWS documents these with no resource.
    resize_writes: tuple[str, ...] = ()  # Granted only on the Auto Scaling groups that EKS makes.
    undo_writes: tuple[str, ...] = ()  # Only `undo` makes these, so the function's role lacks them.
    other_arns: tuple[str, ...] = ()  # What else IAM checks its writes against, in the form of `Kind.arn`.

    listed_only: bool = False  # Items that the baseline does not list are never drift.
    exclusive: bool = False  # An item belongs to one resource at a time, as a subnet does.
    trust: tuple[str, ...] = ()  # Callers trusted here with no set-up.
    metadata: bool = False  # Its items carry no traffic, and AWS takes writes to them while an update runs.
    hazards: tuple[Hazard, ...] = ()
    consequences: tuple[Hazard, ...] = ()  # What alerts say of a change, going by it alone. They hold no write.
    shown: Callable[[Change], Change] = lambda change: change  # What people get to see of a change.
    # A controller's items that are guarded against the console all the same. Any program may change them.
    selecting: Callable[[str], bool] = lambda ref: False
    # The same for items that are parts or forms of one thing. Those that AWS gives one id need not say so.
    thing: Callable[[str], str] = lambda ref: ref
    known_by_value: bool = False  # An event may name the resource by one of its items' values.
    known_by_key: bool = False  # Or by one of their keys.
    # AWS's ids for the items that a step has made anew, from its reply, and Terraform's import id for one.
    new_ids: Callable[[Step, Json], Items] = lambda step, reply: {}
    import_id: str = "{id}"  # Formatted with `id`, `key` and `resource`.
    shields: bool = False  # While its item is absent, the resource is open.

    # Each of these answers for the section what the kind's method of that name answers for the resource.
    validate: Callable[[Aws, Live, Items], None] = lambda aws, live, items: None
    inactive: Callable[[Items, Items], Collection[str]] = lambda baseline, live: ()
    obstacle: Callable[[str, str | None, str | None], str] = lambda ref, found, want: ""
    cuts: Callable[[Items, Items, Items], bool] = lambda live, target, baseline: False
    cure: Callable[[str], str] = lambda agent: ""  # What stops the tool with this user agent, if it is known to fight.

    def phrase(self, resource: str, ref: str, gone: bool) -> str:
        present, removed = self.phrases
        return (removed if gone else present).format(key=key_of(ref), resource=resource)


class Footprint(NamedTuple):
    """Where a cluster runs. A kind whose members bring in more subnets or groups adds them."""

    name: str
    described: Json
    vpc: str
    nodegroups: Sequence[Json]
    subnets: set[str]
    groups: set[str]
    balancers: set[str]
    listing: Callable[[str], Mapping[str, Json]]  # The VPC's objects by id, for a noun such as `Subnet`. Read once.


class Update(NamedTuple):
    running: bool
    error: str = ""


class Sent(NamedTuple):
    update: str = ""  # The update that a write started, if it has not taken effect yet.
    ids: Mapping[str, str] = {}


class Kind:
    """Subclass it in a module of this package, and name an instance `KIND` or several `KINDS`."""

    name: str
    pattern: str  # A regular expression, with no capturing group, for the whole resource id.
    prefix = ""  # How all its ids start, if they are not ARNs. A kind with an exclusive section needs one.
    arn: str  # The service of its ARNs and how their last part starts, as in `ec2:subnet/`.
    label = "{id}"  # What a sentence calls one, formatted with `id`, `path` (split at slashes) and `name` (its end).
    link: str  # Console path, formatted with those and `region`.
    sections: tuple[Section, ...]
    deletions: tuple[Call, ...]
    creations: tuple[Call, ...] = ()  # Without them, only a sweep finds a new one.
    vital = False  # A cluster cannot work without it.
    loss = ""  # What its deletion does, in the form of `Hazard.words`.
    carries_paths = False  # Its deletion can block a path, and leave no drift in anything else.
    is_cluster = False
    reusable = False  # Another can be made with the id of one that was deleted.
    foreign = False  # It may be in another account, and is read by its whole ARN.
    edition = 1
    reads: tuple[str, ...]  # IAM actions.
    errors: ClassVar[Mapping[str, Failure]] = {}  # By `Code`, or by `Code:part of the message`.
    batch = 1000  # How many resources a sweep reads between two looks at the clock.
    indexed = True  # Whether CloudTrail's history finds its calls by resource id.
    rank = 0  # `members` is asked in this order, so a kind that adds to the footprint ranks before those that read it.

    def describe(self, aws: Aws, resources: Sequence[str]) -> Iterable[Json]:
        """In bulk. Leaves out only what AWS says is gone; any other failure raises."""
        raise NotImplementedError

    def identify(self, described: Json) -> Live:
        """The resource without its items."""
        raise NotImplementedError

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        """The ids of all resources, or of those in one VPC, that no controller wholly owns."""
        raise NotImplementedError

    def members(self, aws: Aws, cluster: Footprint) -> Iterable[str]:
        """As `find`, for those that a cluster depends on."""
        raise NotImplementedError

    def parse(self, described: Json) -> Live:
        live = self.identify(described)
        for section in self.sections:
            live = section.parse(described).added_to(live)
        return live

    def read(self, aws: Aws, resources: Sequence[str], sections: Collection[str], ids: bool = False) -> dict[str, Live]:
        """At least these sections. Without `ids`, it may leave out `Live.ids` where they cost a call of their own."""
        # A name can be reused. What answers to it is the same resource only if the ARN is.
        wanted = set(resources)
        lives = {live.resource: live for live in self._parsed(aws, resources) if live.resource in wanted}
        for section in self.sections:
            if section.fetch and section.name in sections:
                lives = _with_fetched(section.name, partial(section.fetch, aws), lives)
        return lives

    def _parsed(self, aws: Aws, resources: Sequence[str]) -> list[Live]:
        """Every path rests on the kinds of the first edition, so a denied read of those is a failure."""
        if self.edition == 1:
            return [self.parse(described) for described in self.describe(aws, resources)]
        found, denied = _unless_denied(lambda part: list(self.describe(aws, part)), resources)
        unread = (Live(resource, {}, denied=frozenset(self.section_names)) for resource in denied)
        return [*(self.parse(described) for part in found for described in part), *unread]

    def prepare(self, aws: Aws, live: Live, target: Items) -> Live:
        for section in self.sections:
            live = section.prepare(aws, live, target)
        return live

    def plan(self, live: Live, target: Items) -> Plan:
        """A chain that starts an update comes after those whose writes take effect at once."""
        planners = dict.fromkeys(section.plan for section in self.sections if section.reach is not WriteReach.REPORT)
        plan = sum((planner(live, target) for planner in planners), Plan())
        return replace(plan, chains=sorted(plan.chains, key=lambda chain: chain[0].starts_update))

    def adopt(self, live: Live) -> Baseline:
        """The baseline that `undrift adopt` stores."""
        sections = tuple(name for name in self.section_names if name not in live.denied)
        items = {
            ref: value
            for ref, value in live.items.items()
            if section_of(ref) in sections and (ref not in live.others or self.section(ref).selecting(ref))
        }
        return Baseline(live.resource, sections, items, unread=tuple(sorted(live.denied)))

    def lacking(self, baseline: Baseline) -> list[str]:
        """The sections that an upgrade, or a denied read, has left out of it."""
        later = (section.name for section in self.sections if section.edition > 1 or section.name in baseline.unread)
        return [name for name in later if name not in baseline.sections]

    def validate(self, aws: Aws, live: Live, items: Items) -> None:
        """Raises Refused for a baseline that could never be reached."""
        for section in self.sections:
            section.validate(aws, live, items)

    def inactive(self, baseline: Items, live: Items) -> Collection[str]:
        """Items that mean nothing just now, and are not compared."""
        return [ref for section in self.sections for ref in section.inactive(baseline, live)]

    def obstacle(self, ref: str, found: str | None, want: str | None) -> str:
        """Why no write can turn `found` into `want`; empty if one can."""
        section = self.section(ref)
        why = section.obstacle(ref, found, want)
        if not why and section.reach is WriteReach.REPORT:
            return f"undrift only reports changes to the {section.name} of this {self.name}"
        return why

    def cuts(self, live: Items, target: Items, baseline: Items) -> bool:
        """Whether `target` denies traffic that both `live` and `baseline` allow."""
        return any(section.cuts(live, target, baseline) for section in self.sections)

    def findings(self, changes: Iterable[Change], live: Live, target: Items, *kinds: FindingKind) -> Iterator[Finding]:
        for change in changes:
            hazards = (hazard for hazard in self.section(change.ref).hazards if hazard.kind in kinds)
            yield from self._met(hazards, change, live, target)

    def consequences(self, resource: str, changes: Iterable[Change]) -> Iterator[Finding]:
        for change in changes:
            yield from self._met(self.section(change.ref).consequences, change, Live(resource, {}), {})

    def _met(self, hazards: Iterable[Hazard], change: Change, live: Live, target: Items) -> Iterator[Finding]:
        items, cluster = (Culprit(live.resource, change.ref, change.after is None),), self.cluster_of(live.resource)
        for hazard in hazards:
            if found := hazard.applies(change, live, target):
                yield Finding(hazard.kind, hazard.code, items, cluster, found if isinstance(found, str) else "")

    def losses(self, resource: str) -> tuple[Finding, ...]:
        """What its deletion does."""
        kind = FindingKind.CAPACITY if self.cluster_of(resource) else FindingKind.DEPENDENCY
        lost = Finding(kind if self.vital else FindingKind.RISK, Code.DELETED, (Culprit(resource, "", removed=True),))
        return (lost,) if self.loss else ()

    def serves(self, aws: Aws, resource: str) -> list[str]:
        """For one that is in no VPC: those of the clusters whose paths may rest on it."""
        return []

    def logged_in(self, resource: str) -> str:
        """For a global service, the one Region whose history has its calls."""
        return ""

    def may_join(self, ref: str) -> bool:
        """Whether a write to the item can make the resource a member of a cluster."""
        return self.section(ref).exclusive or names_a_cluster(ref)

    def made_by(self, aws: Aws, effect: Effect) -> list[str]:
        """For a kind whose creation's record gives only a name: the ids that answer to it."""
        return []

    def owned_by(self, baseline: Baseline, caller: Caller) -> bool:
        """Whether the caller is the service or controller that makes and deletes it."""
        return is_eks(caller)

    def cluster_of(self, resource: str) -> str:
        """The name of the cluster that the id itself names, if it names one."""
        return ""

    def send(self, aws: Aws, step: Step, attempt: str) -> Sent:
        """Makes one write.

        `attempt` is the same when a write is repeated after a crash, and differs for each new try.
        """
        reply = aws.call(step.service, step.operation, **step.params)
        return Sent(ids=self.section(step.refs[0]).new_ids(step, reply))

    def progress(self, aws: Aws, resource: str, update: str) -> Update:
        """For kinds whose writes return before they take effect."""
        raise NotImplementedError

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        declaring: dict[Call, list[str]] = defaultdict(list)
        for section in self.sections:
            for call in section.calls:
                declaring[call].append(section.name)
        return (
            *(call._replace(sections=tuple(names)) for call, names in declaring.items()),
            *self.deletions,
            *self.creations,
        )

    @property
    def section_names(self) -> list[str]:
        return [section.name for section in self.sections]

    def section(self, ref: str) -> Section:
        name = section_of(ref)
        return next(section for section in self.sections if section.name == name)


def _unless_denied(read: Callable[[Sequence[str]], T], resources: Sequence[str]) -> tuple[list[T], list[str]]:
    """What could be read, in parts, and the resources that may not be."""
    found: list[T] = []
    denied: list[str] = []
    for part, result in halving(read, resources, is_denied) if resources else ():
        if not isinstance(result, Exception):
            found.append(result)
        elif is_denied(result):
            denied += part
        else:
            raise result
    return found, denied


def _with_fetched(
    section: str, fetch: Callable[[Mapping[str, Live]], Mapping[str, Reading]], lives: dict[str, Live]
) -> dict[str, Live]:
    unread = {resource: live for resource, live in lives.items() if section in live.denied or live.deleting}
    readable = [resource for resource in lives if resource not in unread]
    found, denied = _unless_denied(lambda part: fetch({resource: lives[resource] for resource in part}), readable)
    readings = dict.fromkeys(denied, Reading({}, denied=frozenset([section])))
    readings |= {resource: reading for part in found for resource, reading in part.items()}
    return unread | {resource: reading.added_to(lives[resource]) for resource, reading in readings.items()}


def one_by_one(
    read: Callable[[Aws, Live], Reading], gone: str | None = None
) -> Callable[[Aws, Mapping[str, Live]], dict[str, Reading]]:
    """A `Section.fetch` for a service with no bulk read. `gone` is the error code for a resource that has just gone."""

    def fetch(aws: Aws, lives: Mapping[str, Live]) -> dict[str, Reading]:
        readings = {}
        for resource, live in lives.items():
            try:
                readings[resource] = read(aws, live)
            except ClientError as error:
                if error_code(error) != gone:
                    raise
        return readings

    return fetch


def differing(live: Live, target: Items, *sections: str) -> list[str]:
    return [ref for ref in changed(live.items, target) if section_of(ref) in sections]


def swaps(section: str) -> Callable[[Items, Items, Items], bool]:
    """A `Section.cuts` for members of which nothing is read: any that goes may stand in for one that is missing."""

    def cuts(live: Items, target: Items, baseline: Items) -> bool:
        have, want, base = (within(items, section).keys() for items in (live, target, baseline))
        return bool(have - want and base - want)

    return cuts


def on_removal(code: str, kind: FindingKind, words: str) -> Hazard:
    return Hazard(code, kind, words, lambda change, *_: change.after is None)


def on_writing(code: str, kind: FindingKind, words: str) -> Hazard:
    """For an item that is added or changed."""
    return Hazard(code, kind, words, lambda change, *_: change.after is not None)


def on_any_change(code: str, kind: FindingKind, words: str) -> Hazard:
    return Hazard(code, kind, words, lambda *_: True)


def called(noun: str) -> tuple[str, str]:
    """The usual `Section.phrases`."""
    return f"{noun} {{key}} of {{resource}}", f"the removal of {noun} {{key}} from {{resource}}"


def switched_off(code: str, what: str, ref: str) -> Hazard:
    return Hazard(
        code, FindingKind.RISK, f"{what} {{was}} turned off.", lambda c, *_: c.ref == ref and c.before == "true"
    )


def items_of(section: str, items: Iterable[Item]) -> Items:
    return {f"{section}/{key}": value for key, value in (item.text() for item in items)}


def born(resource: str, initial: Edits, *complete: str) -> Effect:
    """A creation's effect. CloudTrail masks some keys, and a section with such a key is not known in full."""
    shown = {ref: value for ref, value in initial.items() if key_of(ref) != UNSHOWN}
    masked = {section_of(ref) for ref in initial.keys() - shown.keys()}
    return Effect(resource, born=True, initial=shown, complete=tuple(name for name in complete if name not in masked))


def deletion(service: str, name: str, resource: Callable[[LoggedRequest], str]) -> Call:
    return Call(service, name, lambda request: [Effect(resource(request))])
