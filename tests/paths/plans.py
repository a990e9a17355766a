"""Changes in the shape that Terraform 1.11 and version 6 of the AWS provider print."""

SECRET = "hunter2-s3cret"
ALL = {"protocol": "-1", "from_port": 0, "to_port": 0}
REPLACE = ["delete", "create"]


def planned(kind, before, after, unknown=None, actions=None, **more):
    actions = actions or ["update" if before and after else "create" if after else "delete"]
    change = {"actions": actions, "before": before, "after": after, "after_unknown": unknown or {}, **more}
    return {"address": f'module.m.{kind}.x["{SECRET}"]', "mode": "managed", "type": kind, "change": change}
