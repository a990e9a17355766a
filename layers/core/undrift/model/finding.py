"""What a change does to a cluster, as data. Only `alerts` and the CLI make sentences of it. Stored in incidents."""

from collections.abc import Iterable
from enum import StrEnum
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"


class FindingKind(StrEnum):
    CUT = "cut-path"
    CAPACITY = "lost-capacity"
    DEPENDENCY = "broken-dependency"
    EXPOSURE = "exposure"
    RISK = "risky-change"


BREAKAGES = (FindingKind.CAPACITY, FindingKind.DEPENDENCY)  # The outages that need no path to be traced.


class Code(StrEnum):
    """A section declares the others, which need only its own items."""

    BLOCKED = "blocked"
    NARROWED = "narrowed"  # Some of the path's connections no longer work.
    DIVERTED = "diverted"  # They go where undrift cannot see whether they work.
    OPEN_PORTS = "open-ports"
    DELETED = "deleted"
    UNHEALTHY = "unhealthy"  # EKS reports an issue, whose code is the subject.
    UNDISCOVERABLE = "undiscoverable"  # Running nodes lose a tag by which their place was chosen.


class Culprit(Struct, frozen=True, order=True, omit_defaults=True):
    resource: str
    ref: str
    removed: bool = False


class Finding(Struct, frozen=True, omit_defaults=True):
    kind: FindingKind
    code: str
    items: tuple[Culprit, ...]
    cluster: str = ""
    subject: str = ""  # Such as a path's name, or a count of nodes.
    ports: tuple[str, ...] = ()  # As in `TCP 443`.
    places: tuple[str, ...] = ()
    required: bool = True  # False for a path that only some clusters use.
    reason: str = ""  # What blocks a path, or what EKS says of an issue.

    @property
    def id(self) -> str:
        """The same whenever the same thing is wrong. A path is the same path whichever items cut it."""
        about: object = [(item.resource, item.ref) for item in self.items]
        if self.kind is FindingKind.CUT:
            about = (self.subject, self.ports)
        elif self.code == Code.UNHEALTHY:
            about = (self.subject, self.places)
        return f"{self.code}-{crc32(repr((self.cluster, about)).encode()):08x}"

    @property
    def outage(self) -> bool:
        return self.kind is FindingKind.CUT or self.kind in BREAKAGES

    @property
    def severity(self) -> Severity:
        return Severity.WARNING if self.kind is FindingKind.RISK else Severity.CRITICAL


def merged(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """One for each id, with the items and places of them all."""
    by_id: dict[str, Finding] = {}
    for finding in findings:
        first = by_id.get(finding.id, finding)
        items, places = sorted({*first.items, *finding.items}), sorted({*first.places, *finding.places})
        by_id[finding.id] = replace(first, items=tuple(items), places=tuple(places))
    return tuple(by_id.values())
