"""A sweep of 10,000 EC2 resources with no drift, by the built function; and one that runs short of time."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from bench.processes import Function, require
from bench.report import Row, Table, verdict
from bench.rig import Metered, Rig
from undrift.aws.clients import Json
from undrift.controller.sweep import HAND_ON_MARGIN
from undrift.storage.sweeps import last_sweep
from undrift_sandbox import FakeClock, triggers

RESOURCES = 10_000
BALANCERS = 300
# Burst, and refill a second. Each operation has a bucket of its own.
EC2_DESCRIBES, WAF_LOOKUPS = (100, 20), (1, 1)


def scheduled(rig: Rig) -> Json:
    return triggers.scheduled("schedule", rig.clock.now())


def _checked(rig: Rig) -> int:
    last = last_sweep(rig.runtime().table)
    return last.checked - last.failed if last else 0


def _within(calls: Iterable[Metered], burst: int, refill: int) -> bool:
    """Whether a token bucket would have let them all through."""
    full_at: dict[str, float] = defaultdict(float)
    for call in calls:
        full_at[call.operation] = max(full_at[call.operation], call.at) + 1 / refill
        if full_at[call.operation] - call.at > burst / refill + 1e-3:
            return False
    return True


def _hurried(rig: Rig, function: Function) -> list[str]:
    """Each invocation starts with little more time than it keeps in hand."""
    rig.runtime().table.delete("state", "sweep")
    event, invocations = scheduled(rig), 0
    with rig.metered() as calls:
        while not _checked(rig):
            rig.messages.clear()
            function.invoke(event, timeout=HAND_ON_MARGIN + 1)
            invocations += 1
            for message in rig.messages:
                if json.loads(message.body)["type"] == "sweep":
                    event = triggers.queued("queue", message, rig.clock.now())
            require(invocations < 200, "the sweep did not get on")
    require(invocations > 1 and _checked(rig) == RESOURCES, "the sweep did not hand on, or lost count")
    ec2 = [call for call in calls if call.service == "ec2"]
    rate = verdict("EC2's rate", _within(ec2, *EC2_DESCRIBES))
    return [f"{RESOURCES:,} EC2 resources, 1 s an invocation", str(invocations), f"{len(ec2)} to EC2", rate]


def _balancers() -> list[str]:
    """WAF's worst case, on a simulated clock: every load balancer has a web ACL of its own."""
    with Rig(clock=FakeClock()) as rig:
        elb, waf, arns = rig.client("elbv2", "role-ci"), rig.client("wafv2", "role-ci"), []
        visibility = {"SampledRequestsEnabled": False, "CloudWatchMetricsEnabled": False, "MetricName": "acl"}
        for n in range(BALANCERS):
            (made,) = elb.create_load_balancer(Name=f"lb{n}", Subnets=rig.estate.public_subnets)["LoadBalancers"]
            acl = waf.create_web_acl(
                Name=f"acl{n}", Scope="REGIONAL", DefaultAction={"Allow": {}}, VisibilityConfig=visibility
            )
            waf.associate_web_acl(WebACLArn=acl["Summary"]["ARN"], ResourceArn=made["LoadBalancerArn"])
            arns.append(made["LoadBalancerArn"])
        rig.adopt(arns)
        with rig.metered() as calls:
            rig.sweep()
            handed_on = sum(json.loads(message.body)["type"] == "sweep" for message in rig.messages)
            rig.drain()
        require(handed_on and _checked(rig) == BALANCERS, "the sweep did not hand on, or lost count")
    lookups = [call for call in calls if call.operation in ("GetWebACLForResource", "ListResourcesForWebACL")]
    rate = verdict("WAF's rate", _within(lookups, *WAF_LOOKUPS))
    invocations = sum(call.operation == "SendMessageBatch" for call in calls)  # The ping stands for the first.
    return [f"{BALANCERS} load balancers, a web ACL each", str(invocations), f"{len(lookups)} to WAF", rate]


def measure(scratch: Path) -> Iterator[Row | Table]:
    with Rig(RESOURCES) as rig:
        rig.adopt(rig.fleet.ids)
        with Function(rig.built) as function:
            with rig.metered() as calls:
                function.invoke(scheduled(rig))
            cpu, memory = function.cpu(), function.peak_mib()
            queued = [json.loads(message.body)["type"] for message in rig.messages]
            require(_checked(rig) == RESOURCES and queued == ["ping"], "the sweep missed resources, or saw drift")
            hurried = _hurried(rig, function)
    ec2, writes = sum(call.service == "ec2" for call in calls), sum(call.write_units > 0 for call in calls)
    yield Row(
        "Sweep of 10,000 EC2 resources",
        f"{ec2} EC2 calls, {writes} writes, {memory:.0f} MiB",
        "",
        f"{cpu:.1f} s of CPU",
        verdict("150 calls, no write each, 512 MiB, 60 s", ec2 <= 150 and writes <= 2 and memory <= 512 and cpu <= 60),
        verdict("15 s", cpu <= 15),
    )
    yield Table("Sweeps that hand on", ("Sweep", "Invocations", "Calls", "Kept within"), [hurried, _balancers()])
