"""What a Terraform plan would break, before it is applied."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from undrift.alerts.findings import foretold
from undrift.aws.clients import Aws
from undrift.controller.compare import read_whole
from undrift.impact.changes import on_the_network, plain_findings
from undrift.impact.possible import after
from undrift.impact.survey import all_clusters
from undrift.kinds.ec2 import subnet_attributes
from undrift.kinds.eks.base import nodegroups_of
from undrift.kinds.eks.parts import ClusterPart
from undrift.kinds.iam import provider
from undrift.kinds.kms.key import STATE
from undrift.kinds.registry import find_kind, find_section, kind_of
from undrift.model.finding import BREAKAGES, Finding, FindingKind, merged
from undrift.model.incident import Change
from undrift.model.resource import Live, Refused, section_of
from undrift.model.status import Guard
from undrift_cli.terraform.attributes import Attributes
from undrift_cli.terraform.effects import DEFAULTS, Effects
from undrift_cli.terraform.files import Difference, ResourceChange, load
from undrift_cli.terraform.resources import TYPES
from undrift_cli.terraform.traffic import traffic

REMOTE = "remote_network_config"
NEW_ENDPOINT = "a new VPC endpoint"
IN_USE = (
    "What runs now is still in {0}, and loses its rules before Terraform can delete it."
    " Add the new group and move everything to it in one apply, and remove {0} in a later one."
)


class PlanFault(StrEnum):
    """The worst first."""

    REPLACES_CLUSTER = "replaces-cluster"
    DELETES_CLUSTER = "deletes-cluster"
    REPLACES_NODEGROUP = "replaces-nodegroup"
    BREAKS_DEPENDENCY = "breaks-dependency"
    CUTS_PATH = "cuts-path"
    REMOVES_PIN = "removes-pin"
    EXPOSES = "exposes"
    RISKY = "risky"
    UNKNOWN = "unknown"


class PlanFinding(Struct, frozen=True):
    resource: str
    kind: PlanFault
    message: str
    advice: str = ""

    @property
    def blocks(self) -> bool:
        """The others are often what a plan is for."""
        return self.kind not in (PlanFault.EXPOSES, PlanFault.RISKY, PlanFault.UNKNOWN)


def check_plan(aws: Aws, path: Path, guards: Mapping[str, Guard]) -> list[PlanFinding]:
    """The worst first. Paths are those of every cluster in the Region, guarded or not."""
    documents = load(path)
    if any(document.planned_values is None and document.resource_changes is None for document in documents):
        raise Refused(
            f"{path} is a state, not a plan: run `terraform plan -out FILE`, then `terraform show -json FILE`"
        )
    if any(document.errored for document in documents):
        raise Refused(f"{path} is a plan that failed, and does not list all of its changes")
    changes = [change for each in documents for change in each.resource_changes or () if change.mode == "managed"]
    taken_over = list(filter(None, (_taken_over(change, guards) for change in changes)))
    present = {resource: live.items for resource, live in read_whole(aws, taken_over).items()}
    effects = Effects(changes, present, guards)
    wired = [resource for resource, its in effects.changes.items() if on_the_network(resource, its.values())]
    wired += [resource for resource in effects.deleted if resource.startswith(("sg-", "vpce-"))]
    lives = read_whole(aws, sorted({*wired, *(effects.changes.keys() & guards.keys())}))
    findings = [*_clusters(changes, guards), *_nodegroups(changes, guards), *_dependencies(aws, effects, guards)]
    findings += _pins(effects, guards)
    told = {finding.resource for finding in findings if finding.blocks}
    findings += _consequences(aws, effects, guards, lives, told)
    if wired or effects.deleted or effects.endpoints or effects.loses_targets:
        findings += _paths(aws, effects)
    findings += _not_judged(effects, guards, sorted(set(wired) - lives.keys()))
    if any(document.deferred_changes for document in documents):
        findings.append(PlanFinding("the plan", PlanFault.UNKNOWN, "Terraform has left some changes to a later plan."))
    worst: dict[tuple[str, str], PlanFinding] = {}
    for finding in sorted(findings, key=lambda finding: list(PlanFault).index(finding.kind)):
        worst.setdefault((finding.resource, finding.message), finding)
    return list(worst.values())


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


def _nodegroups(changes: Sequence[ResourceChange], guards: Mapping[str, Guard]) -> Iterator[PlanFinding]:
    for planned in (each for each in changes if each.type == "aws_eks_node_group"):
        arn = TYPES[planned.type].resource(Attributes(planned.change.before))
        if arn and arn in guards and planned.change.actions == ["delete", "create"]:
            message = f"Nodegroup {arn.split('/')[2]} would lose all of its nodes before it got new ones."
            advice = "Give it a node_group_name_prefix, and set create_before_destroy."
            yield PlanFinding(arn, PlanFault.REPLACES_NODEGROUP, message, advice)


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


def _dependencies(aws: Aws, effects: Effects, guards: Mapping[str, Guard]) -> Iterator[PlanFinding]:
    """A role, key or OIDC provider that goes, or a key that is disabled, while something that stays still uses it."""
    parts = {r: kind for r in guards if isinstance(kind := kind_of(r), ClusterPart) and kind.vital}
    harms = [(resource, harm) for resource, kind in parts.items() for harm in _fatal(effects, resource, kind)]
    for cluster in all_clusters(aws) if harms else ():
        staying = [each for each in nodegroups_of(aws, cluster["name"]) if each["nodegroupArn"] not in effects.deleted]
        for resource, harm in harms:
            if cluster["arn"] not in effects.deleted and resource in parts[resource].named_by(cluster, staying):
                yield PlanFinding(resource, PlanFault.BREAKS_DEPENDENCY, foretold(harm))


def _fatal(effects: Effects, resource: str, kind: ClusterPart) -> Sequence[Finding]:
    if resource not in effects.deleted:
        return [harm for harm in kind.consequences(resource, effects.known(resource)) if harm.items[0].ref == STATE]
    # Roles trust a provider by its ARN, so one that is made again is as good as the first.
    return () if resource in effects.replaced and kind is provider.KIND else kind.losses(resource)


def _pins(effects: Effects, guards: Mapping[str, Guard]) -> Iterator[PlanFinding]:
    for resource, guard in guards.items():
        for ref in guard.baseline.pins:
            change = effects.changes.get(resource, {}).get(ref)
            removed = change is not None and change.after is None
            if resource in effects.deleted:
                yield PlanFinding(resource, PlanFault.REMOVES_PIN, f"{resource} would be destroyed, with pinned {ref}.")
            elif (resource, section_of(ref)) in effects.unread or (removed and effects.is_unknown(resource, ref)):
                message = f"Whether {resource} keeps pinned {ref} is unknown until apply."
                yield PlanFinding(resource, PlanFault.UNKNOWN, message)
            elif removed:
                advice = "undrift would put it back. To let it go, first import a baseline that does not pin it."
                yield PlanFinding(
                    resource, PlanFault.REMOVES_PIN, f"Pinned {ref} would be removed from {resource}.", advice
                )


def _paths(aws: Aws, effects: Effects) -> Iterator[PlanFinding]:
    found = traffic(aws, effects)

    def told(finding: Finding, fault: PlanFault) -> PlanFinding:
        resource, message = finding.items[0].resource, foretold(finding)
        for placeholder in found.new:
            message = message.replace(placeholder, NEW_ENDPOINT)
        groups = (item.resource for item in finding.items if item.resource.startswith("sg-"))
        advice = next((IN_USE.format(group) for group in groups if group in effects.deleted), "")
        return PlanFinding(NEW_ENDPOINT if resource in found.new else resource, fault, message, advice)

    yield from (told(cut, PlanFault.CUTS_PATH) for cut in found.cut)
    for arn in found.unread:
        message = f"Not all paths of cluster {arn.partition('/')[2]} can be traced, so the plan may cut one of those."
        yield PlanFinding(arn, PlanFault.UNKNOWN, message)
    if found.guessed:
        message = "Where a new VPC endpoint would be is unknown until apply, so its effect is not judged."
        yield PlanFinding(NEW_ENDPOINT, PlanFault.UNKNOWN, message)
    for loss in found.worsened:  # One that an unknown value explains is reported with that value.
        if not any(
            effects.is_unknown(item.resource, item.ref) or item.resource in found.guessed for item in loss.items
        ):
            yield told(loss, PlanFault.UNKNOWN)


def _consequences(
    aws: Aws, effects: Effects, guards: Mapping[str, Guard], lives: Mapping[str, Live], told: Collection[str]
) -> Iterator[PlanFinding]:
    """What an alert would say of each change to a guarded resource, and what the gate would.

    `told` are the resources whose deletion has a finding already. So has a pin's removal.
    """
    for resource, guard in guards.items():
        kind, pins, found = kind_of(resource), guard.baseline.pins, []
        changes = [change for change in effects.known(resource) if change.after is not None or change.ref not in pins]
        if resource in effects.deleted:
            found = [] if resource in told else list(kind.losses(resource))
        elif changes and (live := lives.get(resource)):
            target = after(live, changes)
            found += plain_findings(resource, changes)
            found += kind.findings(changes, kind.prepare(aws, live, target), target, *BREAKAGES, FindingKind.RISK)
        for finding in merged(found):
            fault = PlanFault.EXPOSES if finding.kind is FindingKind.EXPOSURE else PlanFault.RISKY
            if finding.code == "nodes-stranded" and finding.items[0].ref == subnet_attributes.PUBLIC:
                fault = PlanFault.BREAKS_DEPENDENCY  # Its nodes' only way out is the internet gateway.
            yield PlanFinding(resource, fault, foretold(finding))


def _not_judged(effects: Effects, guards: Mapping[str, Guard], missing: Sequence[str]) -> Iterator[PlanFinding]:
    def unknown(resource: str, why: str) -> PlanFinding:
        return PlanFinding(resource, PlanFault.UNKNOWN, f"{why}, so its effect is not judged.")

    for resource, ref in sorted(effects.unknown):
        section = find_section(resource, ref)
        wired = on_the_network(resource, [Change(ref, None, "")])
        if section and section.name != "tags" and resource not in effects.deleted and (wired or resource in guards):
            what = f"The new value of {ref}" if "/" in ref else f"An item in the {ref}"
            yield unknown(resource, f"{what} of {resource} is unknown until apply")
    for subnet, prefix in sorted(effects.rehomed):
        if find_kind(subnet):
            holder = "network ACL" if prefix == "acl-" else "route table"
            yield unknown(subnet, f"{subnet} would move to a {holder} that does not exist yet")
    for resource in sorted(effects.deleted):
        if resource.startswith(("subnet-", "vpc-", "pl-")) or (resource.startswith("sg-") and resource in guards):
            yield unknown(resource, f"{resource} would be destroyed, and what takes its place does not show")
    for resource in missing:
        yield unknown(resource, f"{resource} does not exist in this account and Region")
    for type in sorted(effects.not_judged):
        yield unknown(type, f"undrift cannot trace this change to a resource of type {type}")
