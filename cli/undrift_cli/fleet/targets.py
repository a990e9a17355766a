"""Which deployments a command is put to, and a connection to each."""

import threading
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Any, NamedTuple

import typer

from undrift.aws.clients import Aws
from undrift.model.resource import Refused
from undrift_cli.invocation import Online, chosen_region, connected

MAX_DEPLOYMENTS = 2000


class Target(NamedTuple):
    """None stands for what the command would use alone."""

    profile: str | None
    region: str | None


@dataclass(kw_only=True)
class Fleet:
    profiles: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="Ask each of these profiles, separated by commas. Shell patterns work."),
    ] = None
    regions: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Ask in each of these Regions, separated by commas.")
    ] = None

    @property
    def given(self) -> bool:
        return bool(self.profiles or self.regions)

    def targets(self, cli: Online, known: list[str]) -> list[Target]:
        """`known` has the profiles that the user's files define."""
        for name, one, many in (("profile", cli.profile, self.profiles), ("region", cli.region, self.regions)):
            if one and many:
                raise Refused(f"give either --{name} or --{name}s")
        typed = _split("--profiles", self.profiles)
        profiles = dict.fromkeys(name for pattern in typed for name in _matching(pattern, known)) or [cli.profile]
        regions = dict.fromkeys(map(chosen_region, _split("--regions", self.regions))) or [chosen_region(cli.region)]
        if len(profiles) * len(regions) > MAX_DEPLOYMENTS:
            raise Refused(f"that is {len(profiles) * len(regions):,} deployments; the limit is {MAX_DEPLOYMENTS:,}")
        return [Target(profile, region) for profile in profiles for region in regions]


def _split(option: str, lists: list[str] | None) -> list[str]:
    words = [word.strip() for typed in lists or () for word in typed.split(",") if word.strip()]
    if lists and not words:
        raise Refused(f"{option} names nothing")
    return words


def _matching(pattern: str, known: list[str]) -> list[str]:
    """A plain name that is not known gets its failing row. A pattern that matches nothing would get none."""
    if pattern in known or not any(sign in pattern for sign in "*?["):
        return [pattern]
    if not (found := sorted(name for name in known if fnmatchcase(name, pattern))):
        raise Refused(f"--profiles {pattern!r} matches no profile; `aws configure list-profiles` lists them")
    return found


class _InRegion(NamedTuple):
    """A profile's session, which signs in once for all of its Regions and is not thread-safe."""

    session: Any
    region_name: str | None
    lock: threading.Lock

    def client(self, service: str, **more: Any) -> Any:
        with self.lock:
            return self.session.create_client(service, **({"region_name": self.region_name} | more))


class Sessions:
    def __init__(self) -> None:
        from botocore.loaders import create_loader  # `--help` and completion do without these.
        from botocore.session import Session

        self._new, self._loader, self._config = Session, create_loader(), Session().full_config["profiles"]
        self._sessions: dict[str | None, tuple[Any, threading.Lock]] = {}
        self._lock = threading.Lock()

    @property
    def profiles(self) -> list[str]:
        return list(self._config)

    def connect(self, target: Target) -> Aws:
        with self._lock:
            if target.profile not in self._sessions:
                self._sessions[target.profile] = self._open(target.profile), threading.Lock()
            session, lock = self._sessions[target.profile]
        return connected(_InRegion(session, target.region or session.get_config_variable("region"), lock))

    def _open(self, profile: str | None) -> Any:
        session = self._new(profile=profile)
        # Each would otherwise parse its own copy of every service's model, and EC2's alone takes tens of megabytes.
        session.register_component("data_loader", self._loader)
        if "mfa_serial" in self._config.get(profile, ()) and (credentials := session.get_credentials()):
            credentials.get_frozen_credentials()  # It asks for a code on the terminal, so only one may at a time.
        return session
