"""The options that commands share, and what they lead to. Each class adds to the one before it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import typer
from botocore.exceptions import ClientError
from msgspec import ValidationError

from undrift.alerts.commands import DEFAULT_STACK, Deployment
from undrift.aws.clients import Aws, Json, error_code
from undrift.controller.runtime import Runtime
from undrift.model.resource import Refused
from undrift.settings import Settings
from undrift_cli.terminal import COMMAND, Line, Terminal

FORMAT_1_STACKS = "0.1."


class Host(NamedTuple):
    """For a program that runs commands in an account of its own, as the demo does."""

    aws: Aws
    terminal: Terminal | None = None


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

    @cached_property
    def aws(self) -> Aws:
        if self.host:
            return self.host.aws
        import boto3  # A third of a second that `--help` and completion do without.

        from undrift.app import connect

        # The aws CLI puts AWS_REGION first, and boto3 does not read it.
        region = (self.region or os.environ.get("AWS_REGION", "")).strip().lower()
        session = boto3.Session(profile_name=self.profile, region_name=region or None)
        if not session.region_name:
            raise Refused("no Region is set: give --region, or set AWS_REGION")
        aws = connect(session)
        try:
            aws.client("sts")
        except ValueError as error:  # A malformed endpoint or Region.
            raise Refused(str(error)) from None
        return aws

    @property
    def region_name(self) -> str:
        return str(self.aws.client("eks").meta.region_name)  # STS may be the global endpoint.

    @cached_property
    def identity(self) -> Json:
        return self.aws.call("sts", "GetCallerIdentity")

    @property
    def operator(self) -> str:
        return str(self.identity["Arn"])


@dataclass(kw_only=True)
class Deployed(Online):
    stack: Annotated[str, typer.Option(metavar="NAME", help="The deployment's CloudFormation stack.")] = DEFAULT_STACK

    @cached_property
    def described_stack(self) -> Json:
        try:
            stack: Json = self.aws.call("cloudformation", "DescribeStacks", StackName=self.stack)["Stacks"][0]
        except ClientError as error:
            if error_code(error) != "ValidationError":
                raise
            where = f"account {self.identity['Account']}, {self.region_name}"
            raise Refused(
                f"there is no stack {self.stack!r} in {where}: deploy it, or give --stack or --region"
            ) from None
        return stack

    @cached_property
    def outputs(self) -> dict[str, str]:
        return {each["OutputKey"]: each.get("OutputValue", "") for each in self.described_stack.get("Outputs", ())}

    @cached_property
    def runtime(self) -> Runtime:
        try:
            return Runtime(self.aws, Settings.from_outputs(self.outputs))
        except ValidationError:
            state = self.described_stack["StackStatus"]
            raise Refused(f"stack {self.stack!r} is not undrift's, or is not ready: its status is {state}") from None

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
                f"stack {self.stack!r} is at {self.outputs['Version']}, and could not read what this CLI writes:"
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
