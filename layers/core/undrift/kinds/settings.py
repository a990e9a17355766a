"""Items that are a name and a value."""

from collections.abc import Callable, Collection, Mapping
from typing import ClassVar, Self

from undrift.kinds.base import Item
from undrift.model.resource import Refused

SETTING_PHRASES = ("the change to {key}", "the change to {key}")


class Setting(Item, frozen=True):
    """A named value. A subclass gives each name the function that makes its value canonical."""

    readers: ClassVar[Mapping[str, Callable[[str], str]]] = {}
    immutable: ClassVar[Collection[str]] = ()

    name: str
    value: str | list[str]

    @classmethod
    def parse(cls, key: str, value: str, note: str = "") -> Self:
        return cls(key, value.split() if key.endswith("_cidrs") else value)

    def text(self) -> tuple[str, str]:
        plain = self.name.replace("_", "").replace("-", "").lower()
        if plain in (name.replace("_", "") for name in self.immutable):
            raise Refused(f"{self.name} cannot be changed in place, and undrift never replaces a resource")
        name = next((name for name in self.readers if name.replace("_", "") == plain), None)
        if name is None:
            raise Refused(f"unknown setting {self.name!r}; the settings are {', '.join(self.readers)}")
        return name, self.readers[name](self.value if isinstance(self.value, str) else " ".join(self.value))


class Fact(Item, frozen=True):
    """Of a section that nobody writes, and whose values are therefore taken as they are read."""

    name: str
    value: str = ""

    def text(self) -> tuple[str, str]:
        if not self.name.strip():
            raise Refused("an item needs a name")
        return self.name.strip(), self.value
