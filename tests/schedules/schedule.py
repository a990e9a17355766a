"""One schedule: what callers, operators and the weather can do to a guarded ACL and security group."""

from contextlib import suppress
from itertools import cycle
from math import inf

from botocore.exceptions import ClientError
from greenlet import getcurrent
from msgspec.structs import replace

from tests.schedules import ec2, ending
from tests.schedules.ec2 import ACL, ANYWHERE, GROUP, INSIDE
from tests.schedules.facts import OPERATOR, TRUSTED
from tests.schedules.violation import require
from tests.schedules.world import FAULTS, SWEEP, World
from undrift.model import timers
from undrift.model.resource import Mode, Refused
from undrift.operations import baselines, fix, pauses
from undrift.operations.commit import commit, pausing
from undrift.storage.queue import Recheck
from undrift_sandbox.callers import identity

HTTPS, DNS, SSH, ALL = f"tcp:443 {INSIDE}", f"udp:53 {INSIDE}", f"tcp:22 {ANYWHERE}", f"all {ANYWHERE}"
RDP = f"tcp:3389 {ANYWHERE}"  # An exposure that the baselines have, so that closing it is a protection.
RESOURCES = {
    ACL: {
        "ingress/100": f"allow {HTTPS}",
        "ingress/200": f"allow {DNS}",
        "ingress/400": f"allow {RDP}",
        "egress/100": f"allow {ALL}",
        "tags/team": "a",
    },
    GROUP: {
        f"ingress/{HTTPS}": "api",
        f"ingress/{DNS}": "",
        f"ingress/{RDP}": "",
        f"egress/{ALL}": "",
        "tags/team": "a",
    },
}
PINS = {ACL: "egress/100", GROUP: f"egress/{ALL}"}
PROMPT = (0.5,)


def _arn(caller):
    who = identity(caller)
    return who["sessionContext"]["sessionIssuer"]["arn"] if "sessionContext" in who else who["arn"]


OPERATOR_ARN = _arn(OPERATOR)


class Schedule(World):
    def __init__(self, mode="console", trust=(TRUSTED,), quota=20, history_delay=120):
        super().__init__(RESOURCES, quota, history_delay)
        policy = Mode(mode), [_arn(caller) for caller in trust]
        self.facts.note(f"mode {mode}, trust {trust}, quota {quota}, history after {history_delay} s", f"mode {mode}")

        def pinned(revision):
            revision.new.baseline = replace(revision.new.baseline, pins=(PINS[revision.resource],))
            return revision

        self._revise("adopt", lambda: list(map(pinned, baselines.adopt(self.runtime, list(RESOURCES), *policy))))
        self.deliveries.rule_ids |= self.ec2.state(GROUP).ids.items()
        self.wait(1)

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.close(error)

    def close(self, error=None):
        """Finishes the schedule, unless it has failed. A failure gets the whole story as a note."""
        try:
            if not error:
                self.finish()
        except Exception as failure:
            error = failure
            raise
        finally:
            if isinstance(error, Exception):
                error.add_note("\n".join(self.facts.story))
            self.dismantle()

    def live(self, resource):
        return self.ec2.state(resource).items or {}

    def baseline(self, resource):
        return self.facts.guards[resource].baseline.items

    def wait(self, seconds):
        self.clock.run(seconds)

    # Callers

    def _call(self, caller, operation, params, delays, terse=False):
        fate = "dropped" if not delays else "repeated" if delays[1:] else "late" if delays[0] > 10 else "prompt"
        with suppress(ClientError):
            self.write(caller, operation, params, delays, terse)
            self.facts.note(f"    its event comes after {delays}", f"event {fate}", f"edit by {caller}", operation)

    def put(self, caller, resource, ref, value, delays=PROMPT, terse=False):
        """Gives an item a value, or removes it, with the call that a user would make."""
        there, way = ref in self.live(resource), ec2.section(ref).title()
        if way == "Tags":
            tag = {"Key": ec2.key(ref)} | ({} if value is None else {"Value": value})
            operation = "DeleteTags" if value is None else "CreateTags"
            self._call(caller, operation, {"Resources": [resource], "Tags": [tag]}, delays)
        elif resource == ACL:
            verb = "Delete" if value is None else "Replace" if there else "Create"
            self._call(caller, f"{verb}NetworkAclEntry", {"NetworkAclId": ACL} | ec2.entry_fields(ref, value), delays)
        elif value is not None:
            operation = f"UpdateSecurityGroupRuleDescriptions{way}" if there else f"AuthorizeSecurityGroup{way}"
            self._call(caller, operation, {"GroupId": GROUP, "IpPermissions": [ec2.permission(ref, value)]}, delays)
        elif there:
            params = {"GroupId": GROUP, "SecurityGroupRuleIds": [self.ec2.state(GROUP).ids[ref]]}
            self._call(caller, f"RevokeSecurityGroup{way}", params, delays, terse)

    def move(self, caller, resource, ref, to, delays=PROMPT, then=PROMPT):
        """Modifies a rule in place. An entry is renumbered by two calls, or swapped with the one that is there."""
        value, displaced = self.live(resource).get(ref), self.live(resource).get(to)
        if value is not None and resource == ACL:
            self.put(caller, ACL, to, value, delays)
            self.put(caller, ACL, ref, displaced, then)
        elif value is not None:
            self.modify(caller, {ref: to}, delays)

    def modify(self, caller, forms, delays=PROMPT):
        """Gives each of these rules its new form, in one call."""
        state = self.ec2.state(GROUP)
        rules = [
            {"SecurityGroupRuleId": state.ids[ref], "SecurityGroupRule": ec2.rule_fields(to, state.items[ref])}
            for ref, to in forms.items()
            if ref in state.ids
        ]
        if rules:
            self._call(caller, "ModifySecurityGroupRules", {"GroupId": GROUP, "SecurityGroupRules": rules}, delays)

    def delete(self, caller, resource, delays=PROMPT):
        operation, name = (
            ("DeleteNetworkAcl", "NetworkAclId") if resource == ACL else ("DeleteSecurityGroup", "GroupId")
        )
        self._call(caller, operation, {name: resource}, delays)

    # Weather

    def befall(self, mishap):
        self.mishaps.append(mishap)

    def outage(self, operation, seconds):
        self.outages[operation] = self.clock.now() + seconds

    def lag(self, ages, echo=PROMPT):
        """From now on, reads are this old, in turn, and the events of undrift's own writes come after `echo`."""
        assert max(ages) <= timers.SETTLE
        self.read_ages, self.echo = cycle(ages), echo

    # Operators. They plan on fresh reads, since they see the plan before they agree to it.

    def _command(self, name, job):
        def run():
            getcurrent().careful = True
            try:
                job()
            except Refused as refusal:
                self.facts.note(f"{name} is refused: {refusal}", f"{name} refused")
            except FAULTS:
                self.facts.note(f"{name} breaks off")

        self.facts.note(f"the operator runs {name}", name)
        self.start(name, run, timers.GIVE_UP * 2, operator=True)

    def _revise(self, name, propose):
        self._command(name, lambda: commit(self.runtime, propose(), OPERATOR_ARN))

    def _guards(self, resource):
        return self.runtime.store.guards([resource]).values()

    def pause(self, resource, seconds):
        new = pauses.new_pause(seconds, "outage", OPERATOR_ARN, self.clock.now())
        self._revise("pause", lambda: [pausing(guard, new) for guard in self._guards(resource)])

    def resume(self, resource):
        self._revise("resume", lambda: pauses.resume(self.runtime, self._guards(resource)))

    def accept(self, resource, thought=0):
        """The operator takes `thought` seconds to agree to what was read."""

        def propose():
            revisions = baselines.accept(self.runtime, self._guards(resource))
            self.clock.sleep(thought)
            return revisions

        self._revise("accept", propose)

    def fix(self, resource):
        self._command(
            "fix", lambda: [self._carry_out(j) for j in fix.plan_fix(self.runtime, self._guards(resource))[0]]
        )

    def undo(self, resource):
        """Undoes the latest repair that was announced."""
        told = self.announcements.published
        if repairs := [one["id"] for one in told if one["resource"] == resource and one["state"] == "reverted"]:
            self._command("undo", lambda: self._carry_out(fix.plan_undo(self.runtime, repairs[-1])))

    def _carry_out(self, job):
        worker, facts, started = getcurrent(), self.facts, self.clock.now()
        worker.careful, worker.order = False, job
        facts.counts[f"{job.reason} begun"] += 1
        self._in_hand(job, inf)
        try:
            report = fix.carry_out(self.runtime, job, OPERATOR_ARN)
        finally:
            self._in_hand(job, self.clock.now())
        facts.note(f"{job.reason} ends: {report.ending} {report.left}", f"{job.reason} {report.ending}")
        for change in job.changes:
            done = facts.held(job.resource, change.ref, change.after, started)
            require(done or change.ref in report.left, f"8: {job.reason} leaves {change.ref}, and does not say so")

    def _in_hand(self, job, until):
        times = {(job.resource, change.ref): until for change in job.changes}
        self.promises.rights.released |= times
        if job.reason == "undo":
            self.facts.undone |= times

    def _active_until(self):
        guards = self.facts.guards.values()
        ends = [guard.pause.until for guard in guards if guard.pause] + [guard.lease_until for guard in guards]
        return max(self.calm_since, self.stored_at, *ends)

    def finish(self):
        """Stops the faults, lets every timer run out, and checks how things were left."""
        self.calm()
        self.facts.note("the faults stop", "schedules")
        limit = self.clock.now() + 5 * 3600
        # A whole sweep must pass with nothing to do, and with no lease or pause still running.
        while len(self.clock.agenda) > 1 or self._active_until() > self.clock.now() - SWEEP - timers.DELIVERY:
            require(self.clock.now() < limit, "liveness: undrift never comes to rest")
            self.wait(timers.DELIVERY)
        ending.check(self)

        before = len(self.history), len(self.announcements.published)
        self._command("recheck", lambda: self.runtime.queue.send(map(Recheck, RESOURCES)))
        self.wait(SWEEP)
        require(len(self.history) == before[0], "2: a second pass writes")
        require(len(self.announcements.published) == before[1], "7: unchanged drift is announced again")
