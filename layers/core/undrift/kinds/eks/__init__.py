"""EKS clusters and managed nodegroups."""
