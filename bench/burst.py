"""1,000 console edits to 100 guarded groups in one simulated minute, delivered by four workers at once."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from bench.report import Row, verdict
from bench.rig import Rig
from undrift.controller.compare import compare
from undrift.model import timers
from undrift.model.incident import Reason, State
from undrift_sandbox import FakeClock

GROUPS, EDITS, SECONDS, WORKERS = 100, 1000, 60, 4
PEER = "198.51.100.0/24"


def _edit(rig: Rig, edits: list[tuple[str, int]]) -> None:
    """undrift's own calls come back as events too."""
    with ThreadPoolExecutor(WORKERS) as workers:
        for second in range(SECONDS):
            for group, port in edits[second::SECONDS]:
                rule = {"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "CidrIp": PEER}
                rig.client("ec2").authorize_security_group_ingress(GroupId=group, **rule)
            events = rig.events[:]
            rig.events.clear()
            list(workers.map(rig.deliver, events))
            rig.clock.sleep(1)


def measure(scratch: Path) -> Iterator[Row]:
    with Rig(clock=FakeClock()) as rig:
        create = rig.client("ec2", "role-ci").create_security_group
        groups = [create(GroupName=f"g{n}", Description="g", VpcId=rig.estate.vpc)["GroupId"] for n in range(GROUPS)]
        rig.adopt(groups)
        rig.sweep()  # Loads the function.
        random = Random(0)
        edits = [(groups[n % GROUPS], 1000 + n) for n in range(EDITS)]
        random.shuffle(edits)
        _edit(rig, edits)
        rig.advance(timers.DELIVERY, sweeps=False)  # No sweep makes up for a lost event.

        runtime = rig.runtime()
        found = compare(runtime.aws, runtime.store.guards().values())
        left = {(one.guard.resource, item.ref) for one in found for item in one.drift}
        fates = {}
        for incident in runtime.history.list():
            for change in incident.changes if incident.caller and incident.caller.console else ():
                edit = incident.resource, change.ref
                if incident.state is State.REVERTED and edit not in left:
                    fates[edit] = "repaired"
                elif incident.open and incident.reason is Reason.BRAKE and edit in left:
                    fates[edit] = "held by the brake"
    counts = Counter(fates.get((group, f"ingress/tcp:{port} {PEER}"), "lost") for group, port in edits)
    ours = ", ".join(f"{counts[fate]} {fate}" for fate in ("repaired", "held by the brake"))
    met = not counts["lost"]
    yield Row(
        "1,000 events in a minute on 100 resources", ours, "", f"{counts['lost']} lost", verdict("none lost", met)
    )
