"""What only some installations have."""

from importlib.util import find_spec

from undrift.model.resource import Refused


def require_sandbox() -> None:
    if not all(map(find_spec, ("moto", "werkzeug"))):
        raise Refused("this needs the sandbox extra: pip install 'undrift[sandbox]', or '.[sandbox]' in a checkout")
