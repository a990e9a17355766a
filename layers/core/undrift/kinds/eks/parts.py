"""Kinds that a cluster names in its own description or in a nodegroup's, and that are in no VPC."""

from collections.abc import Iterable, Sequence

from undrift.aws.clients import Aws, Json
from undrift.kinds.base import Footprint, Kind
from undrift.kinds.eks.base import clusters_of, nodegroups_of


class ClusterPart(Kind):
    edition, indexed, batch = 2, False, 20

    def named_by(self, cluster: Json, nodegroups: Iterable[Json]) -> Iterable[str | None]:
        raise NotImplementedError

    def existing(self, aws: Aws, named: Iterable[str | None]) -> Sequence[str]:
        """EKS goes on naming what has been deleted."""
        return list(self.read(aws, sorted(set(filter(None, named))), ()))

    def find(self, aws: Aws, vpc: str | None) -> Iterable[str]:
        clusters = clusters_of(aws)
        inside = (
            c for c in clusters if c.get("roleArn") and vpc in (None, c.get("resourcesVpcConfig", {}).get("vpcId"))
        )
        return self.existing(aws, (name for c in inside for name in self.named_by(c, nodegroups_of(aws, c["name"]))))

    def members(self, aws: Aws, cluster: Footprint) -> Iterable[str]:
        return self.existing(aws, self.named_by(cluster.described, cluster.nodegroups))
