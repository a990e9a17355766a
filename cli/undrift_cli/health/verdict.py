"""What a check finds, and the cures that several checks share."""

import shlex
from collections.abc import Iterable
from typing import NamedTuple

from undrift.aws.clients import Json
from undrift_cli.invocation import Deployed


class Health(NamedTuple):
    detail: str
    cure: str = ""  # A line for each step.
    samples: tuple[Json, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.cure


def overall(found: Iterable[Health], otherwise: str) -> Health:
    """The faults among these as one, or a pass that says `otherwise`."""
    faults = [one for one in found if not one.ok]
    cures = dict.fromkeys(line for fault in faults for line in fault.cure.splitlines())
    samples = tuple(sample for fault in faults for sample in fault.samples)
    return Health("; ".join(fault.detail for fault in faults) or otherwise, "\n".join(cures), samples)


def aws_command(cli: Deployed, *words: str) -> str:
    profile = ("--profile", cli.profile) if cli.profile else ()
    return shlex.join(("aws", *words, "--region", cli.place.region, *profile))


def restore(cli: Deployed) -> str:
    """A plain deploy compares templates, and so does not notice what was changed behind CloudFormation's back."""
    names = ("--stack-name", cli.place.stack, "--change-set-name", "restore")
    kept = [
        f"ParameterKey={one['ParameterKey']},UsePreviousValue=true" for one in cli.described_stack.get("Parameters", ())
    ]
    how = ("--deployment-mode", "REVERT_DRIFT", "--use-previous-template", "--capabilities", "CAPABILITY_IAM")
    steps = (
        ("create-change-set", *names, *how, *(["--parameters", *kept] if kept else [])),
        ("wait", "change-set-create-complete", *names),
        ("execute-change-set", *names),
    )
    return "\n".join(aws_command(cli, "cloudformation", *step) for step in steps)
