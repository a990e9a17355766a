"""What `--cluster`, `--vpc` and `--all` stand for, as AWS has it now."""

from collections.abc import Callable, Iterable

from botocore.exceptions import ClientError

from undrift.aws.clients import Aws, is_denied
from undrift.impact.survey import footprint, named_cluster, named_vpc, vpc_of
from undrift.kinds.base import EDITION, Kind
from undrift.kinds.registry import all_kinds
from undrift.log import log
from undrift.model.scope import cluster_in


def discover(aws: Aws, scope: str | None, edition: int = EDITION) -> list[str]:
    """The resources of a cluster, of a VPC, or with None of the Region. Raises Refused if there is no such scope."""
    if scope is not None and (name := cluster_in(scope)) is not None:
        cluster = footprint(aws, name)
        return _of_each_kind(edition, lambda kind: kind.members(aws, cluster))
    vpc = None if scope is None else named_vpc(aws, scope)
    return _of_each_kind(edition, lambda kind: kind.find(aws, vpc))


def _of_each_kind(edition: int, find: Callable[[Kind], Iterable[str]]) -> list[str]:
    """No other kind's members depend on finding those of a later edition, so a denied read leaves out only them."""
    found: set[str] = set()
    for kind in sorted((kind for kind in all_kinds() if kind.edition <= edition), key=lambda kind: kind.rank):
        try:
            found.update(find(kind))
        except ClientError as error:
            if kind.edition == 1 or not is_denied(error):
                raise
            log.warning("Not allowed to look for a kind", extra={"kind": kind.name, "reason": str(error)})
    return sorted(found)


def vpc_of_scope(aws: Aws, scope: str) -> str:
    name = cluster_in(scope)
    return scope if name is None else vpc_of(named_cluster(aws, name))
