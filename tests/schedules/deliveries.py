"""What undrift has been told, going by the calls that the world served and never by what the engine stored.

An invocation that dies takes what it knew with it, so a thing counts from the worker's next write to the record.
"""

from collections import defaultdict
from math import inf
from typing import NamedTuple

from tests.schedules.ec2 import State, section


class Sighting(NamedTuple):
    """One section as a pass read it."""

    kept_at: float
    state: State


class Carried:
    """What one worker has learnt about one resource, and has had no chance to store."""

    def __init__(self, deciding=False):
        self.events, self.rule_ids, self.states = set(), set(), {}
        # A pass starts when a write hands the worker the record, and decides on its first read of each section.
        # Other reads only serve an operator's plan or an alert's wording.
        self.deciding = deciding
        self.overtaken = False


class Deliveries:
    def __init__(self, clock):
        self.clock = clock
        self.heard = {}  # When undrift first had each event.
        self.rule_ids = set()  # Each item that undrift has been shown with an id, and that id.
        self.sightings = defaultdict(list)  # By resource and section, oldest first.
        self._carried = defaultdict(Carried)

    def heard_at(self, edit):
        return self.heard.get(edit.event, inf)

    def seen(self, resource, ref):
        return self.sightings[resource, section(ref)]

    def handed(self, worker, resource, events):
        """By EventBridge, or by CloudTrail's history."""
        self._carried[worker, resource].events.update(events)

    def issued(self, worker, resource, ids):
        """The reply to the worker's own write has the ids of the rules that it made."""
        self._carried[worker, resource].rule_ids.update(ids.items())

    def read(self, worker, resource, sections, state):
        carried = self._carried[worker, resource]
        if carried.overtaken:  # The pass starts again from the newer record, and must ask again for what it needs.
            carried = self._carried[worker, resource] = Carried(deciding=True)
        if carried.deciding and state.items is not None:
            carried.states = dict.fromkeys(sections, state) | carried.states

    def refused(self, worker, resource):
        self._carried[worker, resource].overtaken = True

    def updated(self, worker, resource, request):
        """An update of the record has reached the table, whether or not its reply reaches the worker."""
        carried, now = self._carried[worker, resource], self.clock.now()
        self._carried[worker, resource] = Carried(deciding="ReturnValues" in request)
        if not stores(request):
            return
        self.heard = dict.fromkeys(carried.events, now) | self.heard
        self.rule_ids |= carried.rule_ids
        for name, state in carried.states.items():
            self.sightings[resource, name].append(Sighting(now, state))
            self.rule_ids |= {(ref, rule) for ref, rule in state.ids.items() if section(ref) == name}


def stores(request):
    """Giving up a lease only removes attributes."""
    return "SET " in request["UpdateExpression"]
