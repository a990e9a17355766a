"""Reading the parameters of a CloudTrail record, whose shape differs from call to call."""

from typing import Any, NamedTuple

from undrift.model.event import UNSHOWN

HIDDEN = ("HIDDEN_DUE_TO_SECURITY_REASONS", "***")


def _storable(text: str) -> str:
    """JSON can hold half a surrogate pair, and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class Fields:
    """Older EC2 calls use camel case and wrap lists in `items`. Newer ones use Pascal case, wrap everything
    in `<Action>Request`, collapse a list of one to its element and retype strings. This hides all that."""

    def __init__(self, data: Any) -> None:
        self.data = data
        self._by_name: dict[str, Any] | None = None

    def __bool__(self) -> bool:
        return self.data not in (None, {}, [])

    def __getitem__(self, name: str) -> "Fields":
        if not isinstance(self.data, dict):
            return Fields(None)
        if self._by_name is None:
            self._by_name = {key.lower(): value for key, value in reversed(self.data.items())}
        return Fields(self._by_name.get(name.lower()))

    def each(self) -> list["Fields"]:
        inner = self["items"] or self["item"] or self
        if not inner or inner.data in ({"items": []}, {"item": []}):
            return []
        return [Fields(element) for element in (inner.data if isinstance(inner.data, list) else [inner.data])]

    def pairs(self) -> list[tuple[str, "Fields"]]:
        """A mapping whose keys are the user's, and so keep their case."""
        mapping = self.data if isinstance(self.data, dict) else {}
        return [(_storable(key), Fields(value)) for key, value in mapping.items()]

    @property
    def text(self) -> str:
        """Empty unless it is a scalar."""
        if isinstance(self.data, bool):
            return str(self.data).lower()
        return "" if self.data is None or isinstance(self.data, dict | list) else _storable(str(self.data))

    @property
    def value(self) -> str:
        """As `text`, for a user's value that CloudTrail may have masked."""
        return UNSHOWN if self.text in HIDDEN else self.text

    @property
    def number(self) -> str | None:
        return self.text or None


class LoggedRequest(NamedTuple):
    params: Fields
    response: Fields
    partition: str
    region: str
    account: str
    principal: str = ""  # The role or user that called.

    def arn(self, service: str, path: str) -> str:
        return f"arn:{self.partition}:{service}:{self.region}:{self.account}:{path}"
