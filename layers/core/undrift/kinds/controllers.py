"""How a cluster's controllers mark what they write, own or use."""

import re

from undrift.model.incident import Caller
from undrift.model.resource import Items

CONTROLLER_KEYS = re.compile(
    r"tags/(kubernetes\.io/(cluster/|service-name$)|eks:|k8s\.io/cluster-autoscaler/|karpenter\.k8s\.aws/"
    r"|karpenter\.sh/(?!discovery$)|(elbv2|ingress|service)\.k8s\.aws/|(ingress|service)\.eks\.amazonaws\.com/"
    r"|alpha\.eksctl\.io/|eksctl\.cluster\.k8s\.io/|sigs\.k8s\.io/cluster-api-provider-aws/)"
)
# Those of them by which a controller picks a resource that it did not make, or does not keep tagged.
CLUSTER_KEYS = re.compile(r"tags/kubernetes\.io/cluster/.+")
AUTOSCALER_KEYS = re.compile(r"tags/k8s\.io/cluster-autoscaler/[^/]+")
# A resource with one of these tags was made by a controller, which keeps rewriting it.
OWNER_KEYS = (
    "elbv2.k8s.aws/cluster",
    "kubernetes.io/service-name",
    "ingress.eks.amazonaws.com/stack",
    "service.eks.amazonaws.com/stack",
)
KARPENTER = "karpenter.sh/discovery"
# Tags whose value is a cluster's name.
NAMING_KEYS = (KARPENTER, "elbv2.k8s.aws/cluster", "eks:eks-cluster-name", "eks:cluster-name")
# The AWS Load Balancer Controller's user agent, with its version.
BALANCER_CONTROLLER = re.compile(r"elbv2\.k8s\.aws(?:/(v?\d{1,4}\.\d{1,4}\.\d{1,4}))?", re.ASCII | re.IGNORECASE)


def controller_owned(tags: Items) -> bool:
    return any(f"tags/{key}" in tags for key in OWNER_KEYS)


def selects(ref: str) -> bool:
    return bool(CLUSTER_KEYS.fullmatch(ref) or AUTOSCALER_KEYS.fullmatch(ref))


def tagged_for(cluster: str, tags: Items) -> bool:
    return f"tags/kubernetes.io/cluster/{cluster}" in tags or cluster in (tags.get(f"tags/{k}") for k in NAMING_KEYS)


def names_a_cluster(ref: str) -> bool:
    return ref.startswith("tags/kubernetes.io/cluster/") or ref in (f"tags/{key}" for key in NAMING_KEYS)


def is_eks(caller: Caller) -> bool:
    """EKS makes and deletes a cluster's own security group, and a nodegroup's Auto Scaling group. Only AWS can make
    a role under this path."""
    return bool(re.search(r":role/aws-service-role/eks(-nodegroup)?\.amazonaws\.com/", caller.arn))
