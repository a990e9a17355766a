"""What is wrong with a cluster as it stands, whatever caused it: blocked required paths, and EKS's health issues."""

from collections.abc import Iterator
from typing import NamedTuple

from botocore.exceptions import ClientError

from undrift.aws.clients import Aws, Json, error_code, is_denied
from undrift.impact.evaluate import Verdict
from undrift.impact.legs import Leg, port_of
from undrift.impact.paths import table
from undrift.impact.survey import Survey, vpc_of
from undrift.kinds.eks.addons import addons_of
from undrift.kinds.eks.base import UNWILLING, described, name_in
from undrift.model.finding import Code, Finding, FindingKind, merged

PATHS, NODEGROUP, ADDON = "paths", "nodegroup", "add-on"
MAX_REASON = 300
NOT_RUNNING = ("CREATING", "PENDING", "DELETING")


class Examination(NamedTuple):
    findings: tuple[Finding, ...] = ()
    denied: tuple[str, ...] = ()  # The parts that may not be read.

    @property
    def blind(self) -> bool:
        """Only the paths count: every other part is a section, whose denied read is reported as such."""
        return PATHS in self.denied

    def may_hide(self, finding: Finding) -> bool:
        if finding.kind is FindingKind.CUT:
            return self.blind
        return any(place.startswith(self.denied) for place in finding.places)


def examine(aws: Aws, arn: str) -> Examination:
    name = name_in(arn)
    found = described(aws, "Cluster", name=name)
    if not found or found["status"] in NOT_RUNNING:
        return Examination()
    survey = Survey(aws, vpc_of(found))
    parts = {PATHS: _blocked(survey, found), NODEGROUP: _of_nodegroups(survey, name), ADDON: _of_addons(aws, name)}
    findings, denied = list(_issues(name, "", found)), []
    for what, part in parts.items():
        try:
            findings += part
        except ClientError as error:
            if not is_denied(error) and error_code(error) not in UNWILLING:
                raise
            denied.append(what)
    return Examination(merged(sorted(findings, key=lambda one: one.kind is not FindingKind.CUT)), tuple(denied))


def blocked_id(cluster: str, leg: Leg) -> str:
    """Of the finding that this leg is blocked, in the cluster with this ARN."""
    return Finding(FindingKind.CUT, Code.BLOCKED, (), name_in(cluster), leg.path.title, (port_of(leg.service),)).id


def _blocked(survey: Survey, cluster: Json) -> Iterator[Finding]:
    if not survey.vpc:  # A cluster that is only registered with EKS.
        return
    name, network = cluster["name"], survey.with_references(survey.network([cluster]))
    for row in table(network, network.clusters[0]):
        if row.required and row.verdict is Verdict.BLOCKED:
            places = tuple(sorted({*row.sources, *row.destinations}))
            yield Finding(FindingKind.CUT, Code.BLOCKED, (), name, row.path, (row.service,), places, reason=row.reason)


def _of_nodegroups(survey: Survey, cluster: str) -> Iterator[Finding]:
    for nodegroup in survey.nodegroups(cluster):
        yield from _issues(cluster, f"{NODEGROUP} {nodegroup['nodegroupName']}", nodegroup)


def _of_addons(aws: Aws, cluster: str) -> Iterator[Finding]:
    """An add-on's message can quote its configuration."""
    for addon in addons_of(aws, cluster):
        yield from _issues(cluster, f"{ADDON} {addon['addonName']}", addon, quoted=False)


def _issues(cluster: str, part: str, found: Json, quoted: bool = True) -> Iterator[Finding]:
    for issue in found.get("health", {}).get("issues", ()) if found["status"] not in NOT_RUNNING else ():
        reason, places = issue.get("message", "")[:MAX_REASON] if quoted else "", (part,) if part else ()
        code = issue.get("code", "Unknown")
        yield Finding(FindingKind.DEPENDENCY, Code.UNHEALTHY, (), cluster, code, places=places, reason=reason)
