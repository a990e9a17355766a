"""Events: what a call said about a resource's items. They say who wrote, never what to write."""

from msgspec import Struct, field

from undrift.model import timers
from undrift.model.incident import Caller
from undrift.model.resource import Items, section_of

# The value of an item that a call names without showing what it wrote. No AWS text holds a NUL.
UNSHOWN = "\0"


class ById(Struct, frozen=True, omit_defaults=True):
    """A write to an item that the call names only by AWS's id for it."""

    id: str
    value: str | None
    key: str = ""  # The item's new key, if the call changed that too.


class Effect(Struct, frozen=True, omit_defaults=True):
    """One call's effect on one resource."""

    target: str  # The resource's id, or another name for it if `among` is set.
    wrote: dict[str, str | None] = {}
    by_id: tuple[ById, ...] = ()
    cleared: tuple[str, ...] = ()  # Sections, or the starts of references, whose other items the call removed.
    opaque: bool = False  # No record spells out these values, so an UNSHOWN one stands for whatever is read.
    slow: bool = False  # It may take minutes to show, and has no update to follow.
    vague: bool = False  # It wrote items that the record does not show.
    creates: bool = False  # The call fails if its items already exist.
    ids: dict[str, str] = {}  # AWS's ids for the items that it made.
    update: str = ""  # The update that the call started.
    born: bool = False  # It made the resource.
    initial: dict[str, str | None] = {}  # What it made the resource with, as far as the record shows.
    complete: tuple[str, ...] = ()  # The sections that had no other items then.
    orphans: tuple[str, str] | None = None  # It removed what items point to: their value before, and after.
    among: str = ""  # The start of the ids of the resources that `target` may name.


class Event(Struct, omit_defaults=True):
    id: str
    call: str
    at: float  # CloudTrail's time, in whole seconds.
    caller: Caller
    sections: tuple[str, ...]
    effect: Effect = field(name="touch")
    own: bool = False  # undrift's own call: it supersedes earlier calls, and is never the cause of drift.
    heard_at: float = 0
    done_at: float = 0  # When it took effect: `at`, or the end of its update. Zero until then.
    resolved: dict[str, str | None] = {}  # `effect.by_id`, as far as those ids are known.
    known_ids: set[str] = set()
    seen: bool = False  # Whether the latest read showed everything that it wrote, or was too late to miss it.
    spent: set[str] = set()  # Items that have been repaired or followed since.

    @property
    def deletes(self) -> bool:
        return not self.sections and not self.effect.born

    @property
    def settles_at(self) -> float:
        """From then on, a read that does not show the call's effect proves that it has gone."""
        return max(self.heard_at, self.done_at + 1) + timers.SETTLE  # Event times are cut down to whole seconds.

    def resolve(self, refs_by_id: dict[str, list[str]], rekeyed_at: dict[str, float]) -> None:
        """A modified rule keeps its id. A later call on it says nothing about what it used to be."""
        for write in self.effect.by_id:
            refs = [ref for ref in refs_by_id.get(write.id, ()) if self.at <= rekeyed_at.get(ref, self.at)]
            if refs and write.id not in self.known_ids:
                self.known_ids.add(write.id)
                self.resolved |= dict.fromkeys(refs, None if write.key else write.value)
                if write.key:
                    self.resolved[f"{section_of(refs[0])}/{write.key}"] = write.value

    def names(self, ref: str) -> bool:
        cleared = (ref.startswith(part if "/" in part else f"{part}/") for part in self.effect.cleared)
        return ref in self.effect.wrote or ref in self.resolved or any(cleared)

    def wrote(self, ref: str) -> str | None:
        return self.effect.wrote[ref] if ref in self.effect.wrote else self.resolved.get(ref)

    def left(self, ref: str, found: str | None) -> bool:
        """Whether the record vouches for this value of an item that it names."""
        return self.wrote(ref) == found or (self.effect.opaque and self.wrote(ref) == UNSHOWN)

    def might_explain(self, ref: str, found: str | None) -> bool:
        """Whether a part of the call that the record does not show could have left the item like this."""
        if section_of(ref) not in self.sections:
            return False
        if self.effect.vague:
            return found is not None or not self.effect.creates
        unknown = (write for write in self.effect.by_id if write.id not in self.known_ids)
        return any(write.key or (write.value is None) == (found is None) for write in unknown)

    def shows_in(self, items: Items) -> bool:
        """Whether a read already has everything that the call wrote."""
        if (
            not self.sections
            or self.effect.vague
            or self.effect.cleared
            or len(self.known_ids) < len(self.effect.by_id)
        ):
            return False
        if self.effect.orphans and not self.resolved:
            return False
        refs = (self.effect.wrote.keys() | self.resolved.keys()) - self.spent
        return all(items.get(ref) == self.wrote(ref) for ref in refs)
