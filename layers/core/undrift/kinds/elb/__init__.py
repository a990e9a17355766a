"""Load balancers and their web ACLs."""
