"""The clusters that the stack's parameter `GuardClusters` selects: names, `tag:KEY=VALUE` or `*`."""

from collections.abc import Collection, Iterator, Mapping

from undrift.aws.clients import Aws, Json
from undrift.kinds.eks.base import cluster_names, described

ALL, TAG = "*", "tag:"


def terms_of(parameter: str) -> list[str]:
    return [term.strip() for term in parameter.split(",") if term.strip()]


def selects(term: str, name: str, tags: Mapping[str, str]) -> bool:
    """A key or a value may itself have an equals sign."""
    return term in (ALL, name) or any(term == f"{TAG}{key}={value}" for key, value in tags.items())


def selected(aws: Aws, parameter: str, among: Collection[str] = (), without: Collection[str] = ()) -> Iterator[Json]:
    """Described. A cluster that is only registered with EKS has no network to guard."""
    terms = terms_of(parameter)
    by_tag = any(term.startswith(TAG) for term in terms)
    for name in among or cluster_names(aws):
        if name in without or not (by_tag or name in terms or ALL in terms):
            continue
        found = described(aws, "Cluster", name=name)
        placed = found and found.get("resourcesVpcConfig", {}).get("vpcId")
        if found and placed and any(selects(term, name, found.get("tags", {})) for term in terms):
            yield found
