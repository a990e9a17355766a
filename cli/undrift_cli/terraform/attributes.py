"""A Terraform resource's values, some of which are unknown until apply, and the plain ways to read items from them."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from hashlib import sha256
from typing import Any

from undrift.model.resource import Items


class UnknownUntilApply(Exception):
    pass


class Guess(str):
    """A key or a value that is not known. It stands for the most that it could let through, so no cut rests on it."""


UNREAD = Guess("?")  # Not even that can be said, so the item is left as it is.
# What a malformed value would say about itself is never shown, as it may be a secret.
UNREADABLE = (UnknownUntilApply, ValueError, TypeError, AttributeError)


class Attributes:
    """A value in a resource, with the part of the plan's `after_unknown` that mirrors it."""

    def __init__(self, known: Any, unknown: Any = None) -> None:
        self.known, self.unknown = known, unknown

    def __getitem__(self, name: str) -> "Attributes":
        unknown = self.unknown.get(name) if isinstance(self.unknown, dict) else self.unknown
        return Attributes(self.known.get(name) if isinstance(self.known, dict) else None, unknown)

    @property
    def value(self) -> Any:
        if self.unknown is True:
            raise UnknownUntilApply
        return self.known

    @property
    def whole(self) -> Any:
        """Raises if any part of it is unknown."""
        if _has_unknown(self.unknown):
            raise UnknownUntilApply
        return self.known

    def __iter__(self) -> Iterator["Attributes"]:
        unknowns = dict(enumerate(self.unknown)) if isinstance(self.unknown, list) else {}
        return (Attributes(each, unknowns.get(index)) for index, each in enumerate(self.value or ()))

    def keys(self) -> list[str]:
        return [*(self.value or ()), *(self.unknown or ())]

    def one_of(self, *names: str) -> Any:
        """Of attributes that exclude each other, the provider marks some that are not set as unknown."""
        given = [self[name].known for name in names]
        return next(filter(None, given), None) or next(filter(None, (self[name].value for name in names)), "")

    def at(self, path: str) -> "Attributes":
        """By a dotted path through blocks that occur at most once."""

        def inside(outer: Attributes, name: str) -> Attributes:
            return (outer if outer.unknown is True else next(iter(outer), Attributes(None)))[name]

        first, *rest = path.split(".")
        return reduce(inside, rest, self[first])


def _has_unknown(mirror: Any) -> bool:
    if isinstance(mirror, dict | list):
        return any(map(_has_unknown, mirror.values() if isinstance(mirror, dict) else mirror))
    return mirror is True


# A section's items by key. It raises only if it cannot tell which items the section has.
Reader = Callable[[Attributes], Items]


def each_of(elements: Iterable[Attributes], reader: Reader) -> Items:
    """An element that cannot be read spoils no other, and a guess never hides what is known."""
    guessed: Items = {}
    known: Items = {}
    for element in elements:
        try:
            found = reader(element)
        except UNREADABLE:
            found = {UNREAD: UNREAD}
        (guessed if any(isinstance(key, Guess) for key in found) else known).update(found)
    return known | {key: value for key, value in guessed.items() if key not in known}


def blocks(name: str, reader: Reader) -> Reader:
    return lambda attributes: each_of(attributes[name], reader)


def members(path: str, new: str = UNREAD) -> Reader:
    """A list of ids or names. `new` stands for one that is not known."""

    def member(one: Attributes) -> Items:
        return {Guess(new): Guess()} if one.unknown is True else {one.value.strip(): ""}

    def read(attributes: Attributes) -> Items:
        return each_of(attributes.at(path), member)

    return read


def single(name: str, new: str = UNREAD) -> Reader:
    def read(attributes: Attributes) -> Items:
        one = attributes[name]
        return {Guess(new): Guess()} if one.unknown is True else {one.value.strip(): ""} if one.value else {}

    return read


def text_of(value: Any) -> str:
    return json.dumps(value) if isinstance(value, bool | int) else str(value)


def digest_of(value: Any) -> str:
    """For a value of which only a change matters. It may be a secret."""
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def value_of(attribute: Attributes, form: Callable[[Any], str] = text_of) -> str | None:
    try:
        return None if attribute.whole in (None, "", []) else form(attribute.whole)
    except UNREADABLE:
        return UNREAD


def values(paths: dict[str, str], form: Callable[[Any], str] = text_of) -> Reader:
    """Each key's value is at its path."""

    def read(attributes: Attributes) -> Items:
        found = {key: value_of(attributes.at(path), form) for key, path in paths.items()}
        return {key: value for key, value in found.items() if value is not None}

    return read


def mapping(*names: str) -> Reader:
    """The first of these maps that has anything."""

    def read(attributes: Attributes) -> Items:
        maps = [attributes[name] for name in names]
        found = next((each for each in maps if each.keys()), maps[0])
        return {key: value_of(found[key]) or "" for key in found.keys()}  # noqa: SIM118 - It is no dict.

    return read
