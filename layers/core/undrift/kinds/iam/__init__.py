"""The roles and the OIDC provider of a cluster."""
