"""The oracles for the gate. This account has no cluster, so a write can only take a protection away.

tests/simulation has the clusters, and with them cut paths and the restores of the mode `protect`.
"""

from itertools import product

from tests.schedules import ec2
from tests.schedules.facts import TRUSTED
from tests.schedules.violation import require

NEEDED_BY_CLUSTERS = ("tcp:443", "udp:53")


def unprotected(resource, items, edits):
    """The packets from outside that these edits would let past a deny that they remove, or past a group."""
    opened = ec2.allowed(resource, ec2.edited(items, edits)) - ec2.allowed(resource, items)
    public = {packet for packet in opened if not packet.inside}
    if resource == ec2.ACL:
        return {packet for packet in public if ec2.first_match(items, packet) in edits}
    return {packet for packet in public if packet.direction == "ingress" and packet.service != "tcp:443"}


def passed(resource, baseline, read, edits, exempt):
    """An automatic plan keeps every protection, unless the mode is `enforce` or the item is exempt."""
    given = {ref: value for ref, value in edits.items() if ref in exempt}
    rest = {ref: value for ref, value in edits.items() if ref not in exempt}
    lost = unprotected(resource, ec2.edited(read, given), rest)
    require(baseline.policy.mode == "enforce" or not lost, f"gate: a revert lets in {sorted(lost)}")


def looked_first(resource, turn, read, edits):
    """Only an answer from EKS shows that no cluster needs the traffic that a plan cuts."""
    cut = ec2.allowed(resource, read) - ec2.allowed(resource, ec2.edited(read, edits))
    needed = sorted(packet for packet in cut if packet.service in NEEDED_BY_CLUSTERS)
    require(not needed or turn.listed_clusters, f"gate: a write cuts {needed}, with no read of the clusters")


def held(facts, guard, read, ref):
    """Reverting the item, with some of the other drift or alone, must really take a protection away."""
    resource, baseline = guard.resource, guard.baseline
    require(baseline.policy.mode != "enforce", f"gate: {ref} is held under enforce")
    require(ref not in baseline.pins, f"gate: the pinned {ref} is held")

    def values(other):
        wanted = {baseline.items.get(other), *(edit.after for edit in facts.by([TRUSTED], resource, other))}
        return wanted - {read.get(ref)} if other == ref else wanted | {read.get(other)}

    edited = {name for (owner, name), edits in facts.edits.items() if owner == resource and edits}
    refs = [other for other in edited if ec2.section(other) == ec2.section(ref) != "tags"]
    plans = (dict(zip(refs, chosen, strict=True)) for chosen in product(*map(values, refs)))
    writes = ({other: value for other, value in plan.items() if value != read.get(other)} for plan in plans)
    require(any(unprotected(resource, read, edits) for edits in writes), f"gate: {ref} is held, and would harm nothing")
