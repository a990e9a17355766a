"""WHICH: the resources that a command is about."""

import re
from dataclasses import dataclass
from typing import Annotated

import typer

from undrift.kinds.registry import kind_of
from undrift.model.resource import Refused
from undrift.model.scope import EVERYTHING, cluster_scope
from undrift.model.status import Guard
from undrift.operations import scopes
from undrift_cli.aliases import Aliases
from undrift_cli.invocation import Deployed, Online

FORMS = "ids, --vpc ID, --cluster NAME or --all"


@dataclass(kw_only=True)
class Which:
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="ID", help="An id, an ARN, an incident's id, or a name that an alert uses."),
    ] = None
    # Lists, so that a second value is refused instead of silently winning.
    vpc: Annotated[list[str] | None, typer.Option(metavar="ID", help="A VPC and what is in it.")] = None
    cluster: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A cluster and what it depends on.")] = None
    everything: Annotated[bool, typer.Option("--all", help="Everything in the Region.")] = False

    def __post_init__(self) -> None:
        self.vpc = sorted({vpc.strip().lower() for vpc in self.vpc or ()})
        self.cluster = sorted({name.strip() for name in self.cluster or ()})
        forms = bool(self.ids) + len(self.vpc) + len(self.cluster) + self.everything
        if forms > 1:
            raise Refused(f"give only one of {FORMS}")
        self.given = bool(forms)

    def required(self) -> "Which":
        if not self.given:
            raise Refused(f"say which resources: {FORMS}")
        return self

    @property
    def words(self) -> list[str]:
        """The same choice, for a suggested command."""
        return self.ids or (
            ["--vpc", *self.vpc] if self.vpc else ["--cluster", *self.cluster] if self.cluster else ["--all"]
        )

    def pause_scope(self, cli: Online) -> str | None:
        return EVERYTHING if self.everything else self.scope(cli)

    def scope(self, cli: Online) -> str | None:
        if self.vpc and not self.vpc[0].startswith("vpc-"):
            raise Refused(f"--vpc {self.vpc[0]!r} is not a VPC's id")
        return cluster_scope(cluster_name(cli, self.cluster[0])) if self.cluster else min(self.vpc or (), default=None)

    def resources(self, cli: Deployed) -> list[str]:
        """What was typed, as ids, each once."""
        aliases = Aliases(cli)
        return list(dict.fromkeys(aliases.resolve(typed) or _canonical(cli, typed) for typed in self.ids or ()))

    def guards(self, cli: Deployed, or_let_go: bool = False, newcomers: bool = False) -> dict[str, Guard]:
        """Everything that is guarded, if nothing was said. With `or_let_go`, an id that once was is no error."""
        if not self.ids:
            guards = scopes.select(cli.runtime, scope := self.scope(cli), newcomers)
            if scope and not guards:
                raise unguarded(cli, scope_name(scope))
            return guards
        resources = self.resources(cli)
        records = cli.runtime.store.guards(resources, newcomers=True)
        guards = {
            r: guard for r, guard in records.items() if not guard.baseline.arrival or guard.baseline.arrival.scope
        }
        if missing := [r for r in resources if r not in guards and not (or_let_go and was_guarded(cli, r))]:
            raise unguarded(cli, ", ".join(missing))
        return guards


def was_guarded(cli: Deployed, resource: str) -> bool:
    """Tells a resource that has been let go from a mistyped id."""
    return cli.runtime.scopes.was_forgotten(resource) or any(cli.runtime.history.list([resource]))


def unguarded(cli: Deployed, what: str) -> Refused:
    return Refused(f"not guarded in account {cli.place.account}, {cli.place.region}: {what}")


def scope_name(scope: str) -> str:
    return scope.replace("/", " ")


def cluster_name(cli: Online, typed: str) -> str:
    """kubectl shows a cluster's ARN, so that is taken too."""
    name = _canonical(cli, typed).partition(":cluster/")[2] if ":" in typed else typed.strip()
    if not re.fullmatch(r"[0-9A-Za-z][\w-]*", name, re.ASCII):
        raise Refused(f"--cluster {typed!r} is not the name of an EKS cluster")
    return name


def _canonical(cli: Online, typed: str) -> str:
    resource = typed.strip().rstrip(",")
    *head, path = resource.split(":", 5)
    if len(head) < 5:
        kind_of(resource := resource.lower())
        return resource
    _, _, service, region, account = head = [part.lower() for part in head]  # Only the names have a letter case.
    kind = kind_of(resource := path.rpartition("/")[2].lower() if service == "ec2" else ":".join([*head, path]))
    # Most APIs take a name, and would answer for a namesake here.
    is_here = region == ("" if kind.logged_in(resource) else cli.region_name)
    if not is_here or (account != cli.identity["Account"] and not kind.foreign):
        here = f"account {cli.identity['Account']}, {cli.region_name}"
        raise Refused(f"{typed} is not in {here}: give --profile or --region")
    return resource
