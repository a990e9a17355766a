"""What a resource kind provides. The loop knows nothing else about it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import ClassVar, NamedTuple, Self

from msgspec import Struct

from undrift.aws.clients import Aws
from undrift.aws.fields import Request
from undrift.model.event import Effect
from undrift.model.incident import Change
from undrift.model.plan import Failure, Plan, Step
from undrift.model.resource import Baseline, Items, Live, section_of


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


class Section(NamedTuple):
    name: str
    item: type[Item]
    shape: Shape
    listed_only: bool = False  # Items that the baseline does not list are never drift.
    exclusive: bool = False  # An item belongs to one resource at a time, as a subnet does.
    trust: tuple[str, ...] = ()  # Callers trusted here with no set-up.
    metadata: bool = False  # Its items carry no traffic, and AWS takes writes to them while an update runs.


class Call(NamedTuple):
    """An API call that can change a kind, and how to read its CloudTrail record."""

    service: str  # As in `ec2.amazonaws.com` and `aws.ec2`.
    name: str
    sections: tuple[str, ...]  # Empty for a call that deletes the resource.
    effects: Callable[[Request], Iterable[Effect]]
    indexed: bool = True  # False if the record may lack the resource's id, or holds it inside a wrapper.


class Update(NamedTuple):
    running: bool
    error: str = ""


class Kind:
    """Subclass it in a module of this package, and name an instance `KIND` or several `KINDS`."""

    name: str
    pattern: str  # A regular expression, with no capturing group, for the whole resource id.
    prefix = ""  # How all its ids start. A kind with an exclusive section needs one.
    link: str  # Console path, formatted with `id`, `path` (the id split at slashes) and `region`.
    sections: tuple[Section, ...]
    calls: tuple[Call, ...]
    reads: tuple[str, ...]  # IAM actions.
    writes: tuple[str, ...]
    errors: ClassVar[Mapping[str, Failure]] = {}  # By `Code`, or by `Code:part of the message`.
    batch = 1000  # How many resources a sweep reads between two looks at the clock.
    indexed = True  # Whether CloudTrail's history finds its calls by resource id.

    def read(self, aws: Aws, resources: Sequence[str], sections: Collection[str], ids: bool = False) -> dict[str, Live]:
        """At least these sections. Leaves out only what AWS says is gone; any other failure raises.

        Without `ids`, it may leave out `Live.ids` where they cost a call of their own.
        """
        raise NotImplementedError

    def plan(self, live: Live, target: Items) -> Plan:
        """Pure. The steps from the live items to the target, touching only those that differ."""
        raise NotImplementedError

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        """The ids of all resources, or of those in one VPC, that no controller wholly owns."""
        raise NotImplementedError

    def prepare(self, aws: Aws, live: Live, target: Items) -> Live:
        """Reads whatever else `plan` needs for this target, into `facts` and `notes`."""
        return live

    def adopt(self, live: Live) -> Baseline:
        """The baseline that `undrift adopt` stores."""
        items = {ref: value for ref, value in live.items.items() if ref not in live.others}
        return Baseline(live.resource, tuple(self.section_names), items)

    def validate(self, aws: Aws, live: Live, items: Items) -> None:
        """Raises Refused for a baseline that could never be reached."""

    def inactive(self, baseline: Items, live: Items) -> Collection[str]:
        """Items that mean nothing just now, and are not compared."""
        return ()

    def obstacle(self, ref: str, found: str | None, want: str | None) -> str:
        """Why no write can turn `found` into `want`; empty if one can."""
        return ""

    def cuts(self, live: Items, target: Items, baseline: Items) -> bool:
        """Whether `target` denies traffic that both `live` and `baseline` allow."""
        return False

    def exposure(self, change: Change) -> str:
        """A sentence, if this change is critical whatever the network around it looks like."""
        return ""

    def cluster_of(self, resource: str) -> str:
        """The name of the cluster that the id itself names, if it names one."""
        return ""

    def send(self, aws: Aws, step: Step, attempt: str) -> str:
        """Makes one write. Returns the id of the update that it started, if it has not taken effect yet.

        `attempt` is the same when a write is repeated after a crash, and differs for each new try.
        """
        aws.call(step.service, step.operation, **step.params)
        return ""

    def progress(self, aws: Aws, resource: str, update: str) -> Update:
        """For kinds whose writes return before they take effect."""
        raise NotImplementedError

    @property
    def section_names(self) -> list[str]:
        return [section.name for section in self.sections]

    def section(self, ref: str) -> Section:
        name = section_of(ref)
        return next(section for section in self.sections if section.name == name)


def items_of(section: str, items: Iterable[Item]) -> Items:
    return {f"{section}/{key}": value for key, value in (item.text() for item in items)}


def deletion(service: str, name: str, resource: Callable[[Request], str]) -> Call:
    return Call(service, name, (), lambda request: [Effect(resource(request))])
