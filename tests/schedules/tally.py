"""What must really have happened in a run, or else its passing would prove little."""

COMMON = [
    *(f"mode {mode}" for mode in ("alert", "console", "protect", "enforce")),
    *(f"edit by {caller}" for caller in ("console", "role-deploy", "role-ci")),
    *(f"event {fate}" for fate in ("prompt", "late", "repeated", "dropped")),
    *("kill before", "kill after", "throttle", "outage", "lose reply", "send twice", "stall before", "stall after"),
    *("stale read", "two workers at once", "history asked", "edit by a rule id that was read"),
    *("revert", "follow", "copy made", "step checked for cuts", "alerted other-caller", "alerted no-cause"),
    *("held pause", "held fight", "held undo", "fix wrote", "undo wrote", "accept", "resume"),
]
RARE = [
    *("held stale-baseline", "held would-cut-traffic", "alerted awaiting-history", "fighting fight", "deleted"),
    *("leftover deleted", "undo refused", "unfixable unfixable", "edit by an unknown rule id"),
    *("two callers confusable", "held would-harm", "alerted pending", "announcement repeated"),
    *("rule restored in place", "revert to a trusted change", "accept refused", "forgotten"),
]
EXPECTED = COMMON + RARE

CALLS = [
    *("UpdateItem", "PutItem", "DeleteItem", "Query", "SendMessageBatch", "Publish", "LookupEvents"),
    *("DescribeNetworkAcls", "DescribeSecurityGroups", "DescribeSecurityGroupRules", "CreateTags", "DeleteTags"),
    *("CreateNetworkAclEntry", "ReplaceNetworkAclEntry", "DeleteNetworkAclEntry"),
    *("AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress", "UpdateSecurityGroupRuleDescriptionsIngress"),
    "ModifySecurityGroupRules",
]
KILLS = [f"kill {side} {call}" for side in ("before", "after") for call in CALLS]


def missed(counts, expected):
    return [name for name in expected if not counts[name]]
