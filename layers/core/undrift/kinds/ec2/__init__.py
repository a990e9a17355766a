"""VPCs, subnets, network ACLs, route tables and security groups."""
