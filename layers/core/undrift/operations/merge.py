"""Merging a file's edits with the revisions that have been made since it was exported. Pure."""

from collections.abc import Mapping
from typing import NamedTuple

from undrift.model.resource import Baseline, Items, Mode, Policy, section_of


class Piece(NamedTuple):
    """An item with all that belongs to it, or one piece of a policy."""

    value: str = ""
    note: str = ""
    pinned: bool = False


Pieces = dict[str, Piece]  # A section's name has no space, so no item's reference starts as a policy's keys do.


class Conflict(NamedTuple):
    """What both sides have changed, each in its own way. None is absent."""

    about: str
    exported: Piece | None
    in_file: Piece | None
    stored: Piece | None


def policy_pieces(policy: Policy) -> Pieces:
    lists = {"trust": policy.trust, "unlisted": policy.keep, "ignore": policy.ignore}
    listed = {f"{name} {each}": Piece() for name, values in lists.items() for each in values}
    return {"mode": Piece(policy.mode.value)} | listed


def pieces_of(baseline: Baseline) -> Pieces:
    pins = set(baseline.pins)
    items = {ref: Piece(value, baseline.notes.get(ref, ""), ref in pins) for ref, value in baseline.items.items()}
    return policy_pieces(baseline.policy) | {f"section {name}": Piece() for name in baseline.sections} | items


def _listed(pieces: Pieces, name: str) -> tuple[str, ...]:
    return tuple(sorted(key.partition(" ")[2] for key in pieces if key.startswith(f"{name} ")))


def policy_from(pieces: Pieces) -> Policy:
    return Policy(Mode(pieces["mode"].value), *(_listed(pieces, name) for name in ("trust", "unlisted", "ignore")))


def _is_item(key: str) -> bool:
    return "/" in key and " " not in section_of(key)


def baseline_from(resource: str, pieces: Pieces) -> Baseline:
    items = {ref: piece for ref, piece in pieces.items() if _is_item(ref)}
    values: Items = {ref: piece.value for ref, piece in items.items()}
    pins = tuple(sorted(ref for ref, piece in items.items() if piece.pinned))
    notes = {ref: piece.note for ref, piece in items.items() if piece.note}
    return Baseline(resource, _listed(pieces, "section"), values, policy_from(pieces), pins=pins, notes=notes)


def differing(one: Mapping[str, Piece], other: Mapping[str, Piece]) -> list[str]:
    return sorted(key for key in one.keys() | other.keys() if one.get(key) != other.get(key))


def merge(exported: Pieces, in_file: Pieces, stored: Pieces) -> tuple[Pieces, list[Conflict]]:
    """The stored pieces with the file's edits."""
    merged, conflicts = dict(stored), set()
    for key in differing(exported, in_file):
        if stored.get(key) not in (exported.get(key), in_file.get(key)):
            conflicts.add(key)
        elif key in in_file:
            merged[key] = in_file[key]
        else:
            merged.pop(key, None)
    # One side has added an item to a section that the other has stopped guarding.
    conflicts |= {key for key in merged if _is_item(key) and f"section {section_of(key)}" not in merged}
    return merged, [Conflict(key, exported.get(key), in_file.get(key), stored.get(key)) for key in sorted(conflicts)]
