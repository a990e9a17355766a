"""The options that commands share, and what they lead to. Each class adds to the one before it."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import typer
from msgspec import ValidationError

from undrift.alerts.commands import Deployment
from undrift.aws.clients import Aws, Json
from undrift.controller.runtime import Runtime
from undrift.model.resource import Refused
from undrift.settings import Settings
from undrift_cli.stacks import find_stack
from undrift_cli.terminal import COMMAND, Line, Terminal

FORMAT_1_STACKS = "0.1."


class Host(NamedTuple):
    """For a program that runs commands in an account of its own, as the demo does."""

    aws: Aws
    terminal: Terminal | None = None


def chosen_region(typed: str | None) -> str | None:
    """The aws CLI puts AWS_REGION first, and boto3 does not read it."""
    return (typed or os.environ.get("AWS_REGION", "")).strip().lower() or None


def connected(session: Any) -> Aws:
    from undrift.app import connect

    if not session.region_name:
        raise Refused("no Region is set: give --region, or set AWS_REGION")
    aws = connect(session)
    try:
        aws.client("sts")
    except ValueError as error:  # A malformed endpoint or Region.
        raise Refused(str(error)) from None
    return aws


@dataclass(kw_only=True)
class Offline:
    context: typer.Context
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")] = False

    @property
    def host(self) -> Host | None:
        host: Host | None = self.context.obj
        return host

    @cached_property
    def term(self) -> Terminal:
        return (self.host and self.host.terminal) or Terminal(self.as_json)


@dataclass(kw_only=True)
class Online(Offline):
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="The AWS profile.")] = None
    region: Annotated[str | None, typer.Option(metavar="NAME", help="The AWS Region.")] = None
    account: Annotated[str | None, typer.Option(metavar="ID", help="Refuse to act in any other AWS account.")] = None

    @cached_property
    def _unchecked(self) -> Aws:
        if self.host:
            return self.host.aws
        import boto3  # A third of a second that `--help` and completion do without.

        return connected(boto3.Session(profile_name=self.profile, region_name=chosen_region(self.region)))

    @cached_property
    def aws(self) -> Aws:
        if self.account is not None:
            wanted = self.account.strip().replace("-", "")  # The console shows it in groups of four.
            if not re.fullmatch("[0-9]{12}", wanted):
                raise Refused(f"--account {self.account!r} is not the 12 digits of an AWS account")
            if (actual := self.identity["Account"]) != wanted:
                raise Refused(f"your credentials are for account {actual}, not {wanted}: give that one's --profile")
        return self._unchecked

    @property
    def region_name(self) -> str:
        return str(self._unchecked.client("eks").meta.region_name)  # STS may be the global endpoint.

    @cached_property
    def identity(self) -> Json:
        return self._unchecked.call("sts", "GetCallerIdentity")

    @property
    def operator(self) -> str:
        return str(self.identity["Arn"])

    @property
    def here(self) -> str:
        return f"account {self.identity['Account']}, {self.region_name}"


@dataclass(kw_only=True)
class Deployed(Online):
    stack: Annotated[
        str | None, typer.Option(metavar="NAME", help="The deployment's stack, if the Region has several.")
    ] = None

    @cached_property
    def described_stack(self) -> Json:
        return find_stack(self.aws, self.stack, lambda: self.here)

    @cached_property
    def outputs(self) -> dict[str, str]:
        return {each["OutputKey"]: each.get("OutputValue", "") for each in self.described_stack.get("Outputs", ())}

    @cached_property
    def runtime(self) -> Runtime:
        try:
            return Runtime(self.aws, Settings.from_outputs(self.outputs))
        except ValidationError:
            name, state = self.described_stack["StackName"], self.described_stack["StackStatus"]
            raise Refused(f"stack {name!r} is not undrift's, or is not ready: its status is {state}") from None

    @cached_property
    def place(self) -> Deployment:
        return Deployment.of(self.runtime.settings)

    @property
    def where(self) -> Json:
        return {"account": self.place.account, "region": self.place.region, "stack": self.place.stack}

    @property
    def heading(self) -> Line:
        account, region, stack = ((value, "bold") for value in self.where.values())
        return ["Account ", account, ", Region ", region, ", stack ", stack]

    def suggest(self, purpose: str, *words: str) -> Line:
        """A command that reaches this same deployment."""
        profile = ("--profile", self.profile) if self.profile else ()
        return [f"{purpose}: ", (self.place.command(*words, *profile), COMMAND)]


@dataclass(kw_only=True)
class Writing(Deployed):
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before writing.")] = False
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and write nothing.")] = False

    def approve(self, plan: Iterable[Line]) -> bool:
        """Shows where and what. False for a dry run; raises Refused unless the operator agrees."""
        if not self.dry_run and self.outputs.get("Version", "").startswith(FORMAT_1_STACKS):
            raise Refused(
                f"stack {self.place.stack!r} is at {self.outputs['Version']}, and could not read what this CLI writes:"
                " deploy this version first, or use a CLI of that one"
            )
        term, asking = self.term, not (self.yes or self.dry_run)
        # Whoever is asked must see the plan, even with stdout in a file.
        show = term.note if asking and term.interactive and not term.out.is_terminal else term.say
        show(self.heading, *plan)
        if asking and not term.interactive:
            raise Refused("there is no terminal to ask on, so nothing was written: give --yes, or --dry-run")
        if asking and not term.ask("Go ahead?"):
            raise Refused("cancelled: nothing was written")
        return not self.dry_run
