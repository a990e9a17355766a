"""Who made a change, in words, and what would stop them making it again.

A caller chooses its user agent, so these names are for reading. No decision rests on them.
"""

from typing import NamedTuple

from undrift.alerts.phrases import printable
from undrift.kinds.controllers import BALANCER_CONTROLLER
from undrift.kinds.registry import find_section
from undrift.model.incident import Caller, Incident

TRUST = "or add its role to `trust` in the baseline"


class Opponent(NamedTuple):
    name: str
    cure: str


CLUSTER_API = Opponent("Cluster API", f"Make its manifests match the baseline, pause the Cluster object, {TRUST}.")
CONTROLLER_CURE = f"Make its configuration match the baseline, {TRUST}."
# By a piece of the user agent. The first match wins: Crossplane and Pulumi have Terraform's provider inside.
TOOLS = {
    "crossplane": Opponent("Crossplane", CONTROLLER_CURE),
    "pulumi": Opponent("Pulumi", f"Make its program match the baseline, {TRUST}."),
    "opentofu": Opponent("OpenTofu", f"Make its code match the baseline, {TRUST}."),
    "terraform": Opponent("Terraform", f"Make its code match the baseline, {TRUST}."),
    "eksctl": Opponent("eksctl", f"Make its config file match the baseline, {TRUST}."),
    "cloudformation.amazonaws.com": Opponent("CloudFormation", f"Make the template match the baseline, {TRUST}."),
    "cluster.x-k8s.io": CLUSTER_API,
    "cluster-api": CLUSTER_API,
    "karpenter": Opponent("Karpenter", CONTROLLER_CURE),
    "aws-controllers-k8s": Opponent("an ACK controller", CONTROLLER_CURE),
    "k8s": Opponent("a Kubernetes controller", CONTROLLER_CURE),
    "kubernetes": Opponent("a Kubernetes controller", CONTROLLER_CURE),
}
PERSON = Opponent("a person", "Talk to them: they may be fixing an outage, and not know why their change vanishes.")


def _tool(caller: Caller) -> Opponent | None:
    if caller.console:
        return None
    signature = f"{caller.agent} {caller.invoked_by}".lower()
    if match := BALANCER_CONTROLLER.search(signature):
        name = f"the AWS Load Balancer Controller {match[1] or ''}".strip()
        return Opponent(name, f"Set the value in the Ingress or Service, `ignore` the item, {TRUST}.")
    return next((tool for piece, tool in TOOLS.items() if piece in signature), None)


def known_cure(incident: Incident) -> str:
    """Empty unless the caller's tool is known to keep rewriting one of the changed sections."""
    if incident.caller is None or incident.caller.console:
        return ""
    sections = filter(None, (find_section(incident.resource, change.ref) for change in incident.changes))
    return next(filter(None, (section.cure(incident.caller.agent) for section in sections)), "")


def opponent(incident: Incident) -> Opponent:
    caller = incident.caller
    if caller is None:
        return Opponent("an unknown caller", "Look for the resource's id in CloudTrail to find out who it is.")
    if tool := _tool(caller):
        return Opponent(tool.name, known_cure(incident) or tool.cure)
    if caller.invoked_by:
        return Opponent(printable(caller.invoked_by), f"Make that service's settings match the baseline, {TRUST}.")
    if caller.console or "/AWSReservedSSO_" in caller.arn:
        return PERSON
    if "aws-cli/" in caller.agent:
        return Opponent("a person or script using the aws CLI", f"Ask its owner to stop, {TRUST}.")
    return Opponent("a controller or script", CONTROLLER_CURE)


def is_balancer_controller(caller: Caller | None) -> bool:
    return caller is not None and not caller.console and bool(BALANCER_CONTROLLER.search(caller.agent))


def short_name(arn: str) -> str:
    """`role Admin`, `user deploy`, `the root user`; anything else as it is."""
    kind, _, path = arn.rpartition(":")[2].partition("/")
    if kind == "assumed-role":
        return printable(f"role {path.partition('/')[0]}")
    if kind in ("role", "user"):
        return printable(f"{kind} {path.rpartition('/')[2]}")
    return "the root user" if kind == "root" else printable(arn)


def who(caller: Caller | None) -> str:
    """As in `role Admin in the console` or `Terraform as role atlantis`."""
    if caller is None:
        return "an unknown caller"
    name = short_name(caller.arn)
    if caller.console:
        # Single sign-on puts the person's name in the session.
        named = caller.session and caller.session != "console"
        return f"{name} ({printable(caller.session)}) in the console" if named else f"{name} in the console"
    tool = _tool(caller)
    return f"{tool.name} as {name}" if tool else name
