"""The commands that an alert suggests, ready to paste."""

import shlex
from typing import NamedTuple, Self

from undrift.alerts.wording import has_no_earlier_value
from undrift.impact.changes import leads_nowhere
from undrift.kinds.base import WriteReach
from undrift.kinds.registry import find_section
from undrift.model.finding import FindingKind, Severity
from undrift.model.incident import Impact, Incident, Reason, State
from undrift.settings import Settings

DEFAULT_STACK = "undrift"
# undrift would have written these itself, or was asked to.
MEANT_TO_GO = (Reason.IMPORTED, Reason.BRAKE, Reason.READ_ONLY, Reason.AWAITING_QUIET, Reason.FIX_ONLY)


class Command(NamedTuple):
    purpose: str
    line: str


class Deployment(NamedTuple):
    """A deployment. Whoever pastes a command may have another account or Region as their default."""

    account: str
    region: str
    stack: str = DEFAULT_STACK
    partition: str = "aws"

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.account, settings.region, settings.stack_name, settings.partition)

    def command(self, *words: str) -> str:
        stack = () if self.stack == DEFAULT_STACK else ("--stack", self.stack)
        return shlex.join(("undrift", *filter(None, words), "--account", self.account, "--region", self.region, *stack))


def next_commands(incident: Incident, deployment: Deployment) -> list[Command]:
    """At least one, the likeliest to be right first."""
    return _Choices(incident, deployment).in_order()


class _Choices(NamedTuple):
    incident: Incident
    deployment: Deployment

    def on_it(self, purpose: str, verb: str, *options: str) -> Command:
        return Command(purpose, self.deployment.command(verb, self.incident.resource, *options))

    def other(self, purpose: str, *words: str) -> Command:
        return Command(purpose, self.deployment.command(*words))

    @property
    def cut_cluster(self) -> str:
        findings = (self.incident.impact or Impact()).findings
        return next((finding.cluster for finding in findings if finding.kind is FindingKind.CUT), "")

    @property
    def pause(self) -> Command:
        reason = f"incident {self.incident.id}"
        return self.on_it("To stop repairs for an hour", "pause", "--for", "1h", "--reason", reason)

    @property
    def release(self) -> Command:
        return self.other("To start repairs again", "resume", "--all")

    def in_order(self) -> list[Command]:
        incident = self.incident
        match incident.state:
            case State.REVERTED | State.FIXED if incident.reason is not Reason.LEFTOVER:
                return self.repaired()
            case State.FIGHTING:
                look = self.on_it("Stop the other side first. Then, to confirm", "check")
                return [look, self.pause] if incident.impact else [self.pause, look]
            case State.REPAIRING:
                return [self.on_it("Wait for the next alert. To see how it stands now", "check"), self.pause]
            case State.ALERTED | State.HELD:
                return self.left()
            case State.UNFIXABLE | State.FOUND | State.DELETED:
                return self.by_hand()
            case State.REMADE:
                return [self.on_it("To guard it as it is now", "accept")]
            case State.BRAKED:
                return [self.other("First, to see what was repaired", "history", "--since", "1h"), self.release]
            case State.PAUSED if incident.resource:
                return [self.on_it("To end the pause early", "resume")]
            case _:
                return [self.on_it("Nothing needs doing. For the record", "history")]

    def repaired(self) -> list[Command]:
        undo = ("undo", self.incident.id)
        if not self.incident.impact:
            return [self.other("Nothing needs doing. Only if the change was needed, to make it again", *undo)]
        confirm = self.on_it("Nothing needs doing now. To confirm", "check")
        return [confirm, self.other("Only if that harm was meant, to make the change again", *undo)]

    def left(self) -> list[Command]:
        """A change that does no known harm is likelier to be needed than not."""
        incident, reason = self.incident, self.incident.reason
        fix, accept = self.on_it("To restore the baseline", "fix"), self.on_it("To keep the change", "accept")
        if reason is Reason.WOULD_HARM:
            force = ["--force"] if any(harm.outage for harm in incident.harms) else []
            return [accept, self.on_it("To restore the baseline in spite of that harm", "fix", *force)]
        if has_no_earlier_value(incident) or (reason is Reason.NEWCOMER and incident.detail):
            return [self.on_it("If it is meant, or once you have changed it in AWS", "accept")]
        if reason is Reason.NEWCOMER and not incident.caller:  # It was there first, and something may rest on it.
            return [self.on_it("If it is meant", "accept"), self.on_it("If it is not, to take it away", "fix")]
        if reason is Reason.FIGHT:
            return [self.on_it("Once the other side has stopped, to restore the baseline", "fix"), accept]
        console = reason is Reason.MODE and incident.caller is not None and incident.caller.console
        unwanted = reason in MEANT_TO_GO or console or (incident.impact and reason is not Reason.UNDO)
        return [*((fix, accept) if unwanted else (accept, fix)), *([self.release] if reason is Reason.BRAKE else [])]

    def by_hand(self) -> list[Command]:
        """For what undrift cannot mend. Accepting an outage is never the first thing to do."""
        incident = self.incident
        opening = "Mend it" if incident.severity is Severity.CRITICAL else "If it was not meant, mend it"
        mend = f"{opening} in AWS or through your pipeline. Then, to confirm"
        look = (
            self.other(mend, "paths", "--cluster", self.cut_cluster) if self.cut_cluster else self.on_it(mend, "check")
        )
        if incident.state is State.FOUND:
            names = (finding.id for finding in (incident.impact or Impact()).findings)
            return [look, self.other("Only if it is meant", "accept", "--finding", next(names, ""))]
        if incident.state is State.DELETED:
            forget = self.on_it("If it is meant to be gone", "forget")
            remake = self.other("If it was not meant, make it again. To see what else is wrong", "check")
            return [look if self.cut_cluster else remake, forget] if incident.impact else [forget]
        if self.cut_cluster:
            return [look]
        sections = (find_section(incident.resource, change.ref) for change in incident.changes)
        writable = not all(section and section.reach is WriteReach.REPORT for section in sections)
        fix = [self.on_it("To try again once the obstacle is gone", "fix")] if writable else []
        if incident.impact or any(map(leads_nowhere, incident.changes)):
            return [look, *fix, self.on_it("Only if the change is meant", "accept")]
        return [self.on_it("To keep the change", "accept"), *fix]
