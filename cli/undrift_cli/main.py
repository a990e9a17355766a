"""The entry point. Only the command that was typed is imported, so `undrift --help` costs little more than Typer."""

import gc
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from undrift import __version__

# Each command's line in the help. It has a module and a function of its name in `undrift_cli.commands`.
COMMANDS = {
    "adopt": "Guard resources as they are now.",
    "export": "Print baselines as YAML.",
    "import": "Store the baselines in a YAML file.",
    "check": "Show drift, or what a Terraform plan would break.",
    "fix": "Repair drift now.",
    "accept": "Take the drift into the baseline.",
    "forget": "Stop guarding resources.",
    "pause": "Stop reverting for a while.",
    "resume": "End a pause, or release the brake.",
    "history": "Show who changed what.",
    "undo": "Put a reverted change back, and hold it.",
    "paths": "Show which of a cluster's network paths are open.",
    "status": "Show what is guarded, and what needs attention.",
    "doctor": "Check that the installation works.",
    "replay": "Show how CloudTrail records are read, offline.",
    "demo": "Watch seven faults being dealt with in an embedded account.",
    "sandbox": "Serve that account as a local AWS endpoint.",
}


class Commands(TyperGroup):
    """Lists placeholders, and loads a command once it is named."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name, summary in COMMANDS.items():
            self.add_command(TyperCommand(name, short_help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            from undrift_cli.loading import load

            self.add_command(load(args[0], COMMANDS[args[0]]))
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=Commands, no_args_is_help=True, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"undrift {__version__}")
        raise typer.Exit


@app.callback(epilog="Exit status: 0 fine, 1 drift or another finding remains, 2 error. Start with `undrift demo`.")
def undrift(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Guard the AWS resources that an EKS cluster depends on: revert console edits, and report other drift."""


def run(arguments: Sequence[str], host: object = None) -> int:
    """Runs one command line, and returns its exit status. An `invocation.Host` takes the place of AWS."""
    try:
        typer.main.get_command(app).main(arguments, "undrift", obj=host)
    except SystemExit as ending:
        return int(ending.code or 0)
    return 0


def main() -> None:
    gc.set_threshold(50_000)  # Looking for cycles among parsed replies took a tenth of a command's time.
    # However it is asked to stop, a command gets to roll back or clean up, as after Ctrl-C.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    sys.exit(run(sys.argv[1:]))
