"""Whether the clusters that the stack's parameter `GuardClusters` selects are guarded."""

from undrift.alerts.phrases import count
from undrift.impact.selection import ALL, TAG, selected, terms_of
from undrift.model.scope import cluster_scope
from undrift_cli.health.verdict import Health, overall
from undrift_cli.invocation import Deployed

WAIT = "The next sweep adopts it. If it does not, look for `Could not adopt` in the function's log."


def check(cli: Deployed) -> Health:
    """A fleet shares one parameter, so a name with no cluster in this account and Region is only noted."""
    runtime, parameter = cli.runtime, cli.runtime.settings.guard_clusters
    if not parameter:
        return Health("the stack selects none, so only `undrift adopt` guards one")
    found, scopes = list(selected(cli.aws, parameter)), runtime.scopes.names()
    left = [cluster for cluster in found if cluster_scope(cluster["name"]) not in scopes]
    forgotten = [cluster["name"] for cluster in left if runtime.scopes.was_forgotten(cluster["arn"])]
    late = [cluster["name"] for cluster in left if cluster["status"] == "ACTIVE" and cluster["name"] not in forgotten]
    names = {term for term in terms_of(parameter) if term != ALL and not term.startswith(TAG)}
    notes = {"forgotten": forgotten, "no such cluster here": sorted(names - {cluster["name"] for cluster in found})}
    said = [f"{len(found) - len(left)} of {count(len(found), 'selected cluster')} guarded"]
    said += [f"{label}: {', '.join(some)}" for label, some in notes.items() if some]
    return overall((Health(f"{name} is selected, and not guarded yet", WAIT) for name in late), "; ".join(said))
