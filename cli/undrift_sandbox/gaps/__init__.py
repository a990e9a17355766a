"""Where moto is lenient, wrong or silent about something that undrift meets: one module a subject."""

from undrift_sandbox.gaps import (
    acls,
    alarms,
    audit,
    balancers,
    ec2,
    eks,
    groups,
    interfaces,
    launches,
    lifetimes,
    messaging,
    nodegroups,
    routes,
    tags,
    transactions,
)
from undrift_sandbox.gaps.table import after, before

__all__ = [
    "acls",
    "after",
    "alarms",
    "audit",
    "balancers",
    "before",
    "ec2",
    "eks",
    "groups",
    "interfaces",
    "launches",
    "lifetimes",
    "messaging",
    "nodegroups",
    "routes",
    "tags",
    "transactions",
]
