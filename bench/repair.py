"""One repair, by undrift, Cloud Custodian and a bare handler: a rogue egress rule is revoked."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from bench.processes import PEERS, Code, Function, require
from bench.report import Row, at_most, verdict
from bench.rig import Rig
from bench.wire import Request, Tape
from undrift.aws.clients import Json
from undrift_sandbox.callers import ACCOUNT
from undrift_sandbox.clients import Reply
from undrift_sandbox.clock import timestamp

COLD_STARTS, WARM_EVENTS, DELAYED_EVENTS = 15, 100, 20
REPAIR = "RevokeSecurityGroupEgress"
ROGUE = {"IpProtocol": "tcp", "FromPort": 25, "ToPort": 25, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}
DELAYS = {"ec2": 0.1, "dynamodb": 0.005}
EVENT = {"source": "ec2.amazonaws.com", "event": "AuthorizeSecurityGroupEgress", "ids": "requestParameters.groupId"}
POLICY = {
    "name": "revoke-rogue-egress",
    "resource": "aws.security-group",
    "mode": {"type": "cloudtrail", "role": f"arn:aws:iam::{ACCOUNT}:role/custodian", "events": [EVENT]},
    "filters": [{"type": "egress", "FromPort": 25, "Cidr": {"value": "0.0.0.0/0"}}],
    "actions": [{"type": "remove-permissions", "egress": "matched"}],
}


class Sample(NamedTuple):
    cpu: float  # Until the repair call arrives.
    wall: float  # Until it is answered.


class Side:
    """A handler, and the replies that it got while it really repaired the sandbox."""

    def __init__(self, rig: Rig, code: Code, group: str) -> None:
        self.rig, self.code = rig, code
        before = _rules(rig, group)
        self.event = add_rogue_rule(rig, group)
        self.tape = Tape(rig.answer, lambda request: request.operation)
        rig.endpoint.answer = self.tape.record
        with rig.metered() as calls, Function(code) as function:
            function.invoke(self.event)
        require(_rules(rig, group) == before, f"{code.handler} did not revoke the rogue rule, and only that")
        (self.repair,) = (call.request.body for call in calls if call.operation == REPAIR)
        self.round_trips = [call.operation for call in calls].index(REPAIR)

    def sample(self, function: Function, cold: bool = False) -> Sample:
        repairs: list[tuple[bytes, Sample]] = []

        def answer(request: Request) -> Reply:
            if request.operation == REPAIR:
                answered = time.perf_counter() + self.rig.endpoint.delay(request)
                repairs.append((request.body, Sample(function.cpu() - cpu, answered - started)))
            return self.tape.play(request)

        self.rig.endpoint.answer = answer
        self.event["detail"]["eventTime"] = timestamp(time.time())
        cpu, started = 0 if cold else function.cpu(), time.perf_counter()
        function.invoke(self.event)
        require([body for body, _ in repairs] == [self.repair], f"{self.code.handler} did not send its repair")
        require(not self.tape.missed, f"{self.code.handler} left the recording: {self.tape.missed}")
        return repairs[0][1]

    def cold(self) -> tuple[float, float]:
        with Function(self.code) as function:
            return self.sample(function, cold=True).cpu, function.peak_mib()


def _rules(rig: Rig, group: str) -> Any:
    return rig.client("ec2").describe_security_groups(GroupIds=[group])["SecurityGroups"]


def add_rogue_rule(rig: Rig, group: str, caller: str = "console") -> Json:
    """Returns its event."""
    rig.client("ec2", caller).authorize_security_group_egress(GroupId=group, IpPermissions=[ROGUE])
    return rig.events.pop()


def _peers(rig: Rig, scratch: Path) -> tuple[Code, Code]:
    """Custodian's files are those that `custodian run` would deploy. Its account id saves it a call."""
    packages, environment = next(PEERS.glob("lib/*/site-packages")), rig.environment("role-custodian")
    config = {"execution-options": {"account_id": ACCOUNT}, "policies": [POLICY]}
    (scratch / "config.json").write_text(json.dumps(config))
    return (
        Code("c7n.handler.dispatch_event", [scratch, packages], environment),
        Code("floor.handler", [Path(__file__).parent, packages], environment),
    )


def _warm(sides: list[Side], events: int) -> list[Sample]:
    """The sides take turns, so that whatever else the machine does falls on all alike."""
    with ExitStack() as stack:
        functions = [stack.enter_context(Function(side.code)) for side in sides]
        turns = [list(map(Side.sample, sides, functions)) for _ in range(2 + events)][2:]
    return [
        Sample(*(1000 * median(each) for each in zip(*samples, strict=True))) for samples in zip(*turns, strict=True)
    ]


def _unguarded(rig: Rig) -> Row:
    event = add_rogue_rule(rig, rig.estate.alb_group, "role-ci")
    with rig.metered() as calls, Function(rig.built) as function:
        function.invoke(event)
    made = ", ".join(f"{call.service} {call.operation}" for call in calls)
    met = [call.service for call in calls] == ["dynamodb"] * 2
    return Row(
        "A program's event on an unguarded resource",
        made,
        "",
        f"{len(calls)} calls",
        verdict("two DynamoDB calls", met),
    )


def measure(scratch: Path) -> Iterator[Row]:
    with Rig() as rig:
        group = rig.estate.node_group
        rig.adopt([group])
        unguarded = _unguarded(rig)
        rig.runtime().brake.release("")  # Its table item is there from a deployment's first repair on.
        ours, custodian, floor = (Side(rig, code, group) for code in (rig.built, *_peers(rig, scratch)))
        require(ours.round_trips == 4, "undrift did not lease, read, ask the brake and journal before its repair")

        starts = [(*ours.cold(), *custodian.cold()) for _ in range(COLD_STARTS)]
        cpu, memory, peer_cpu, peer_memory = map(median, zip(*starts, strict=True))
        yield at_most("Cold: CPU to the repair call", cpu * 1000, peer_cpu * 1000, "ms", "Custodian", 0.75, 0.5)

        warm, peer = _warm([ours, custodian], WARM_EVENTS)
        yield at_most("Warm: CPU to the repair call", warm.cpu, peer.cpu, "ms", "Custodian", 0.5, 0.25)

        rig.endpoint.delay = lambda request: DELAYS.get(request.service, 0)
        warm, peer, least = _warm([ours, custodian, floor], DELAYED_EVENTS)
        name = f"Custodian {peer.wall:.1f} ms; floor"
        yield at_most("Warm: wall time to the repair", warm.wall, least.wall, "ms", name, 1.15, 1.07)
        yield at_most("Peak memory, one repair", memory, peer_memory, "MiB", "Custodian", 1, 0.75)
        yield unguarded
