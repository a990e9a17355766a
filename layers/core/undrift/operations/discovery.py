"""What `--cluster`, `--vpc` and `--all` stand for, as AWS has it now."""

from undrift.aws.clients import Aws
from undrift.impact.survey import footprint, named_cluster, named_vpc, vpc_of
from undrift.kinds.registry import all_kinds
from undrift.model.scope import cluster_in


def discover(aws: Aws, scope: str | None) -> list[str]:
    """The resources of a cluster, of a VPC, or with None of the Region. Raises Refused if there is no such scope."""
    if scope is not None and (name := cluster_in(scope)) is not None:
        cluster, in_order = footprint(aws, name), sorted(all_kinds(), key=lambda kind: kind.rank)
        return sorted({resource for kind in in_order for resource in kind.members(aws, cluster)})
    vpc = None if scope is None else named_vpc(aws, scope)
    return sorted({resource for kind in all_kinds() for resource in kind.find(aws, vpc)})


def vpc_of_scope(aws: Aws, scope: str) -> str:
    name = cluster_in(scope)
    return scope if name is None else vpc_of(named_cluster(aws, name))
