"""The commands that an alert suggests, ready to paste."""

import shlex
from typing import NamedTuple, Self

from undrift.kinds.base import WriteReach
from undrift.kinds.registry import find_section
from undrift.model.incident import Impact, Incident, Reason, State
from undrift.settings import Settings

DEFAULT_STACK = "undrift"


class Command(NamedTuple):
    purpose: str
    line: str


class Deployment(NamedTuple):
    """A deployment. Whoever pastes a command may have another Region as their default."""

    account: str
    region: str
    stack: str = DEFAULT_STACK
    partition: str = "aws"

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.account, settings.region, settings.stack_name, settings.partition)

    def command(self, *words: str) -> str:
        stack = () if self.stack == DEFAULT_STACK else ("--stack", self.stack)
        return shlex.join(("undrift", *filter(None, words), "--region", self.region, *stack))


def _by_hand(incident: Incident, deployment: Deployment, accept: Command) -> list[Command]:
    """For what undrift cannot mend. Accepting an outage is never the first thing to do."""
    findings = (incident.impact or Impact()).findings
    check = Command("Once it is mended in AWS, to see how it stands", deployment.command("check", incident.resource))
    if incident.state is State.FOUND:
        return [check, *(Command("If it is meant", deployment.command("accept", "--finding", f.id)) for f in findings)]
    sections = (find_section(incident.resource, change.ref) for change in incident.changes)
    if all(section and section.reach is WriteReach.REPORT for section in sections):
        return [check, accept]
    fix = Command("To try again once the obstacle is gone", deployment.command("fix", incident.resource))
    return [check, fix, accept] if any(finding.outage for finding in findings) else [accept, fix]


def next_commands(incident: Incident, deployment: Deployment) -> list[Command]:
    """At least one, the likeliest first."""

    def command(purpose: str, verb: str, *options: str) -> Command:
        return Command(purpose, deployment.command(verb, incident.resource, *options))

    undo = Command("If the change was needed, put it back", deployment.command("undo", incident.id))
    pause = command("To stop repairs for an hour", "pause", "--for", "1h", "--reason", f"incident {incident.id}")
    fix = command("To restore the baseline", "fix")
    accept = command("To keep the change", "accept")
    check = command("To see how it stands now", "check")
    release = Command("To start repairs again", deployment.command("resume", "--all"))
    match incident.state:
        case State.REVERTED | State.FIXED if incident.reason is not Reason.LEFTOVER:
            return [undo]
        case State.FIGHTING:
            return [pause, undo] if incident.repairs else [pause]
        case State.REPAIRING:
            return [check, pause]
        case State.HELD if incident.reason is Reason.WOULD_HARM:
            force = ["--force"] if any(harm.outage for harm in incident.harms) else []
            return [accept, command("To restore the baseline anyway", "fix", *force)]
        case State.ALERTED | State.HELD:
            return [fix, accept, release] if incident.reason is Reason.BRAKE else [fix, accept]
        case State.UNFIXABLE | State.FOUND:
            return _by_hand(incident, deployment, accept)
        case State.DELETED:
            return [command("If it is meant to be gone", "forget")]
        case State.REMADE:
            return [command("To guard it as it is now", "accept")]
        case State.BRAKED:
            return [Command("To see what was repaired", deployment.command("history", "--since", "1h")), release]
        case State.PAUSED if incident.resource:
            return [command("To end the pause early", "resume")]
        case _:
            return [command("For the record", "history")]
