"""The sandbox's cluster, with short ways to edit it and to ask what undrift made of that."""

from msgspec.structs import replace

from undrift.controller.compare import compare, read_whole
from undrift.kinds.ec2.rules import Reach
from undrift.model.incident import State
from undrift.model.resource import edited
from undrift.operations import baselines, fix
from undrift.operations.commit import commit, pausing
from undrift.operations.pauses import new_pause

OPERATOR = "arn:aws:iam::123456789012:user/operator"
CONSOLE = "arn:aws:iam::123456789012:role/Admin"
CI = "arn:aws:iam::123456789012:role/ci"
TERRAFORM = "arn:aws:iam::123456789012:role/terraform"
AUDITS = {State.ADOPTED, State.IMPORTED, State.ACCEPTED, State.PAUSED, State.RESUMED, State.FORGOTTEN}
READS = ("Describe", "Get", "List", "Lookup")
SSH = "ingress/tcp:22 192.0.2.0/24"


class Scene:
    def __init__(self, box):
        self.box, self.estate, self.runtime = box, box.estate, box.runtime()

    def store(self, revisions):
        commit(self.runtime, revisions, OPERATOR)

    def adopt(self, *resources, mode=None, trust=None):
        """Then lets the announcement go out, so that a test sees only its own alerts and calls."""
        self.store(baselines.adopt(self.runtime, resources, mode, trust))
        self.hush()
        return resources[0]

    def rewrite(self, resource, edits=None, *, policy=None, **fields):
        old = self.baseline(resource)
        new = replace(old, items=edited(old.items, edits or {}), policy=replace(old.policy, **policy or {}), **fields)
        self.store(baselines.import_baselines(self.runtime, [new]))
        self.hush()

    def pausing(self, *resources, seconds):
        pause = new_pause(seconds, "outage", OPERATOR, self.box.clock.now())
        return [pausing(guard, pause) for guard in self.guards(*resources)]

    def hush(self):
        self.box.advance(11, sweeps=False)
        for heard in (self.box.alerts, self.box.slack, self.box.calls):
            heard.clear()

    def guards(self, *resources):
        return list(self.runtime.store.guards(resources).values())

    def baseline(self, resource):
        return self.runtime.store.get(resource).baseline

    def live(self, resource):
        return read_whole(self.runtime.aws, [resource])[resource].items

    def drift(self, resource):
        (found,) = compare(self.runtime.aws, self.guards(resource))
        return {item.ref: item.found for item in found.drift}

    def incidents(self, resource=None):
        """Oldest first, without the operators' own actions."""
        listed = self.runtime.history.list(resource and [resource])
        return sorted(
            (i for i in listed if i.state not in AUDITS), key=lambda incident: (incident.seen_at, incident.id)
        )

    def outcomes(self, resource=None):
        return [f"{incident.state} {incident.reason}".strip() for incident in self.incidents(resource)]

    def writes(self):
        """The function's calls that change, or try to change, a guarded resource."""
        ours = (call for call in self.box.calls if call.caller == self.box.reconcile.caller)
        guarded = (call for call in ours if call.service in ("ec2", "eks", "elbv2", "wafv2", "autoscaling"))
        return [call for call in guarded if not call.operation.startswith(READS)]

    def operations(self):
        return [call.operation for call in self.writes()]

    def fix(self, resource, force=False):
        (job,), *_ = fix.plan_fix(self.runtime, self.guards(resource))
        return fix.carry_out(self.runtime, job, OPERATOR, force)

    def undo(self, incident, force=False):
        return fix.carry_out(self.runtime, fix.plan_undo(self.runtime, incident.id), OPERATOR, force)

    def lose_events(self):
        self.box.events.clear()

    # Edits, by the console unless told otherwise.

    def ec2(self, caller="console"):
        return self.box.client("ec2", caller)

    def tag(self, resource, key, value, caller="console"):
        if value is None:
            self.ec2(caller).delete_tags(Resources=[resource], Tags=[{"Key": key}])
        else:
            self.ec2(caller).create_tags(Resources=[resource], Tags=[{"Key": key, "Value": value}])

    def authorize(self, group, ref=SSH, description="", caller="console"):
        direction, _, key = ref.partition("/")
        call = getattr(self.ec2(caller), f"authorize_security_group_{direction}")
        call(GroupId=group, IpPermissions=[Reach.parse(key).permission(description, "")])

    def rule_id(self, group, ref):
        return read_whole(self.runtime.aws, [group])[group].ids[ref]

    def revoke(self, group, ref, caller="console"):
        call = getattr(self.ec2(caller), f"revoke_security_group_{ref.partition('/')[0]}")
        call(GroupId=group, SecurityGroupRuleIds=[self.rule_id(group, ref)])

    def modify(self, group, ref, caller="console", **rule):
        update = {"SecurityGroupRuleId": self.rule_id(group, ref), "SecurityGroupRule": rule}
        self.ec2(caller).modify_security_group_rules(GroupId=group, SecurityGroupRules=[update])

    def entry(self, verb, acl, number, action="allow", protocol="-1", cidr="0.0.0.0/0", caller="console", **more):
        params = {"NetworkAclId": acl, "RuleNumber": number, "Egress": False}
        if verb != "delete":
            params |= {
                "RuleAction": action,
                "Protocol": protocol,
                "Ipv6CidrBlock" if ":" in cidr else "CidrBlock": cidr,
            }
            params |= {"PortRange": {"From": 0, "To": 65535}} if protocol in ("6", "17") else {}
        getattr(self.ec2(caller), f"{verb}_network_acl_entry")(**params | more)
