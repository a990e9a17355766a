"""Turning a function into a command. A parameter that is a dataclass stands for all the options in it."""

from dataclasses import is_dataclass
from importlib import import_module
from inspect import Parameter, Signature, getdoc, signature
from keyword import iskeyword
from typing import Any

import typer

from undrift_cli.errors import reported
from undrift_cli.fleet.targets import Fleet

FLEET_COMMANDS = ("status", "check", "doctor", "history")


def load(name: str, summary: str) -> Any:
    identifier = f"{name}_" if iskeyword(name) else name
    function = getattr(import_module(f"undrift_cli.commands.{identifier}"), identifier)
    declared = signature(function).parameters
    groups: dict[str, Any] = {own: each.annotation for own, each in declared.items() if is_dataclass(each.annotation)}
    groups |= {"fleet": Fleet} if name in FLEET_COMMANDS else {}
    members = {own: signature(group).parameters for own, group in groups.items()}

    def command(**values: Any) -> None:
        def built(own: str) -> Any:
            return groups[own](**{each: values.pop(each) for each in members[own]})

        def call() -> Any:
            others = {own: built(own) for own in groups if own != "cli"}
            if (fleet := others.pop("fleet", None)) and fleet.given:
                from undrift_cli.fleet.runner import ask_all

                return ask_all(cli, fleet, name, values, lambda one: function(one, **others, **values))
            return function(cli, **others, **values)

        cli = built("cli")
        raise typer.Exit(reported(call, cli.term))

    # The help lists what is particular to a command before what all of them share.
    shared = [each for group in reversed(members.values()) for each in group.values()]
    flat = [each for own, each in declared.items() if own not in groups] + shared
    vars(command)["__signature__"] = Signature([each.replace(kind=Parameter.KEYWORD_ONLY) for each in flat])
    command.__annotations__ = {each.name: each.annotation for each in flat}
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(name, help=f"{summary}\n\n{getdoc(function) or ''}", short_help=summary)(command)
    return typer.main.get_command(single)
