"""What alerts call a resource besides its id: its name, or the id of an incident on it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from undrift.aws.clients import Aws
from undrift.impact.names import baseline_name, has_own_name, label_of, read_names
from undrift.kinds.eks.base import described
from undrift.kinds.registry import kind_of
from undrift.model.incident import Incident
from undrift.model.resource import Refused
from undrift_cli.invocation import Deployed

INCIDENT = re.compile(r"[0-9]{8}-[0-9]{6}-[0-9a-f]{1,40}")
NODEGROUP = re.compile(r"([0-9A-Za-z][\w-]{0,99})/([0-9A-Za-z][\w-]{0,99})", re.ASCII)
# A name is anyone's to write, so one that looks like an id is never taken for a name.
ID = re.compile(r"arn:.*|[a-z]+-[0-9a-f]{8,17}", re.IGNORECASE | re.DOTALL)


def incident_named(cli: Deployed, typed: str) -> Incident | None:
    """None if that is not the form of an incident's id."""
    if not INCIDENT.fullmatch(word := typed.strip().rstrip(",.").lower()):
        return None
    if not (incident := cli.runtime.history.get(word)):
        raise Refused(f"there is no incident {typed!r} in {cli.here}; `undrift history` lists them")
    return incident


def check_only_theirs(cli: Deployed, typed: Iterable[str], drifted: Iterable[tuple[str, str]]) -> None:
    """An incident's id stands for its changes, and `accept` and `fix` take all of a resource's drift."""
    named = [incident for word in typed if (incident := incident_named(cli, word))]
    told = {(incident.resource, change.ref) for incident in named if incident.open for change in incident.changes}
    for resource, ref in drifted:
        if (resource, ref) not in told and any(incident.resource == resource for incident in named):
            raise Refused(
                f"{ref} of {resource} is no part of that incident; give the resource's id to take all its drift"
            )


class Aliases:
    def __init__(self, cli: Deployed) -> None:
        self.cli = cli

    def resolve(self, typed: str) -> str | None:
        """None for what is, or is meant to be, an id or an ARN."""
        word = typed.strip().rstrip(",")
        if incident := incident_named(self.cli, word):
            if not incident.resource:
                raise Refused(f"incident {incident.id} is about no one resource: give --cluster, --vpc or --all")
            return incident.resource
        if not word or ID.fullmatch(word):
            return None
        found = self._guarded.get(word) or _live_nodegroup(self.cli.aws, word) or self._forgotten.get(word)
        if not found:
            raise Refused(f"{word!r} is not the id, ARN or name of anything that undrift guards in {self.cli.here}")
        if len(found) > 1:
            raise Refused(f"{word!r} is the name of {len(found)} resources: give one of {', '.join(sorted(found))}")
        if kind_of(found[0]).cluster_of(found[0]) == word:
            self.cli.term.note(f"That is the cluster's own settings. `--cluster {word}` is all that it depends on.")
        return found[0]

    @cached_property
    def _guarded(self) -> dict[str, list[str]]:
        """By the name in its baseline, so that retagging one resource cannot turn a command on another."""
        found = defaultdict(list)
        for resource, guard in self.cli.runtime.store.guards(newcomers=True).items():
            if not guard.baseline.arrival or guard.baseline.arrival.scope:
                found[baseline_name(guard.baseline)].append(resource)
        # Alerts call an untagged group, list or endpoint by its own name.
        for resource, name in read_names(self.cli.aws, filter(has_own_name, found.pop("", []))).called.items():
            found[name].append(resource)
        return found

    @cached_property
    def _forgotten(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for resource in self.cli.runtime.scopes.forgotten():
            found[label_of(resource)].append(resource)
        return found


def _live_nodegroup(aws: Aws, word: str) -> list[str]:
    """`adopt` takes one that is not guarded yet."""
    match = NODEGROUP.fullmatch(word)
    found = described(aws, "Nodegroup", clusterName=match[1], nodegroupName=match[2]) if match else None
    return [found["nodegroupArn"]] if found else []
