"""What a Terraform plan would break, before it is applied."""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from undrift.alerts.findings import foretold
from undrift.aws.clients import Aws
from undrift.controller.compare import read_whole
from undrift.impact.changes import NETWORK_SECTIONS, on_the_network
from undrift.impact.drifts import planned_cuts
from undrift.kinds.ec2.route_table import route_value
from undrift.model.incident import Change
from undrift.model.resource import Refused, key_of, section_of, within
from undrift.model.status import Guard
from undrift_cli.terraform.effects import DEFAULTS, Effects
from undrift_cli.terraform.files import Difference, ResourceChange, load
from undrift_cli.terraform.resources import TYPES, Attributes

REMOTE = "remote_network_config"


class PlanFault(StrEnum):
    REPLACES_CLUSTER = "replaces-cluster"
    DELETES_CLUSTER = "deletes-cluster"
    CUTS_PATH = "cuts-path"
    REMOVES_PIN = "removes-pin"
    UNKNOWN = "unknown"


class PlanFinding(Struct, frozen=True):
    resource: str
    kind: PlanFault
    message: str
    advice: str = ""

    @property
    def blocks(self) -> bool:
        return self.kind is not PlanFault.UNKNOWN


def check_plan(aws: Aws, path: Path, guards: Mapping[str, Guard]) -> list[PlanFinding]:
    """The worst first. Paths are those of every cluster near a change, guarded or not."""
    document = load(path)
    if document.planned_values is None and document.resource_changes is None:
        raise Refused(
            f"{path} is a state, not a plan: run `terraform plan -out FILE`, then `terraform show -json FILE`"
        )
    if document.errored:
        raise Refused(f"{path} is a plan that failed, and does not list all of its changes")
    changes = [change for change in document.resource_changes or () if change.mode == "managed"]
    taken_over = list(filter(None, (_taken_over(change, guards) for change in changes)))
    effects = Effects(changes, {resource: live.items for resource, live in read_whole(aws, taken_over).items()})
    findings = [*_clusters(changes, guards), *_pins(effects, guards), *_paths(aws, effects, guards)]
    return sorted(findings, key=lambda finding: list(PlanFault).index(finding.kind))


def _taken_over(planned: ResourceChange, guards: Mapping[str, Guard]) -> str | None:
    change = planned.change
    if not planned.type.startswith(DEFAULTS) or planned.type not in TYPES or "create" not in change.actions:
        return None
    if planned.type == "aws_default_security_group" and change.after:  # The plan names only its VPC.
        named = ((guard.resource, guard.baseline.vpc) for guard in guards.values() if "default" in guard.baseline.names)
        change.after["id"] = next((r for r, vpc in named if r[:3] == "sg-" and vpc == change.after.get("vpc_id")), None)
    return TYPES[planned.type].resource(Attributes(change.after, change.after_unknown))


def _clusters(changes: Sequence[ResourceChange], guards: Mapping[str, Guard]) -> Iterator[PlanFinding]:
    for planned in changes:
        change = planned.change
        if planned.type == "aws_eks_cluster" and "delete" in change.actions:
            arn = TYPES[planned.type].resource(Attributes(change.before))
            if arn and arn in guards:
                name = arn.partition("/")[2]
                if "create" in change.actions:
                    message = f"Cluster {name} would be replaced, and lose everything that runs in it."
                    yield PlanFinding(arn, PlanFault.REPLACES_CLUSTER, message, _in_place(name, change))
                else:
                    yield PlanFinding(arn, PlanFault.DELETES_CLUSTER, f"Cluster {name} would be deleted.")


def _in_place(name: str, change: Difference) -> str:
    forcing = [steps[0] for steps in change.replace_paths if steps]
    was, will = (Attributes(side)[REMOTE].known or None for side in (change.before, change.after))
    if REMOTE not in forcing and (forcing or was == will):  # Before Terraform 0.15.1, a plan did not say why.
        return ""
    advice = (
        f"EKS can change {REMOTE} in place. Upgrade the AWS provider, or make the change first and plan again:"
        " set remote_node_cidrs and remote_pod_cidrs in the cluster's baseline, then run `undrift import` and"
        f" `undrift fix --cluster {name}`."
    )
    return advice + " Other attributes force the replacement too." * any(first != REMOTE for first in forcing)


def _pins(effects: Effects, guards: Mapping[str, Guard]) -> Iterator[PlanFinding]:
    for resource, guard in guards.items():
        for ref in guard.baseline.pins:
            if resource in effects.deleted:
                yield PlanFinding(resource, PlanFault.REMOVES_PIN, f"{resource} would be destroyed, with pinned {ref}.")
            elif (resource, section_of(ref)) in effects.unknown:
                message = f"Whether {resource} keeps pinned {ref} is unknown until apply."
                yield PlanFinding(resource, PlanFault.UNKNOWN, message)
            elif effects.edits.get(resource, {}).get(ref, "") is None:
                advice = "undrift would put it back. To let it go, first import a baseline that does not pin it."
                yield PlanFinding(
                    resource, PlanFault.REMOVES_PIN, f"Pinned {ref} would be removed from {resource}.", advice
                )


def _paths(aws: Aws, effects: Effects, guards: Mapping[str, Guard]) -> Iterator[PlanFinding]:
    def unknown(resource: str, why: str) -> PlanFinding:
        return PlanFinding(resource, PlanFault.UNKNOWN, f"{why}, so its effect on paths is unknown.")

    for resource, section in sorted(effects.unknown):
        if section in (*NETWORK_SECTIONS, "settings"):
            yield unknown(resource, f"A change to the {section} of {resource} has values that are unknown until apply")
    for subnet, prefix in sorted(effects.rehomed):
        if TYPES["aws_subnet"].resource(Attributes({"id": subnet})):
            holder = "network ACL" if prefix == "acl-" else "route table"
            yield unknown(subnet, f"{subnet} would move to a {holder} that does not exist yet")
    for resource in sorted(effects.deleted & guards.keys()):
        if resource.startswith(("sg-", "subnet-", "vpc-")):
            yield unknown(resource, f"{resource} would be destroyed, and what takes its place does not show")

    planned = _known_changes(effects, guards)
    lives = read_whole(aws, planned)
    for resource in sorted(planned.keys() - lives.keys()):
        yield unknown(resource, f"{resource} does not exist in this account and Region")
    for cut in planned_cuts(aws, {resource: planned[resource] for resource in lives}):
        yield PlanFinding(cut.items[0].resource, PlanFault.CUTS_PATH, foretold(cut))


def _known_changes(effects: Effects, guards: Mapping[str, Guard]) -> dict[str, list[Change]]:
    edits = dict(effects.edits)
    for resource, guard in guards.items() if effects.gateways else ():
        routes = within(guard.baseline.items, "routes")
        dead = {
            f"routes/{key}": route_value(to, blackhole=True) for key, to in routes.items() if to in effects.gateways
        }
        edits[resource] = {**dead, **edits.get(resource, {})}

    def known(resource: str, ref: str) -> bool:
        if resource in effects.deleted and section_of(ref) != "subnets":
            return False
        return (resource, section_of(ref)) not in effects.unknown and (key_of(ref), resource[:4]) not in effects.rehomed

    planned = {}
    for resource, its in edits.items():
        # What a change replaces comes from the live network, so `before` only tells a removal from the rest.
        changes = [Change(ref, "" if to is None else None, to) for ref, to in its.items() if known(resource, ref)]
        if changes := on_the_network(resource, changes):
            planned[resource] = changes
    return planned
