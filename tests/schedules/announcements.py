"""The oracle for promise 7: each incident is announced, and again only after a fault that could cause that repeat.

A worker passes an announcement on, to the outbox or the topic, and then notes that it has. Only a fault of that
worker, between the two, can leave the next one to pass it on again.
"""

from collections import Counter, defaultdict

from tests.schedules.violation import require


class Announcements:
    def __init__(self, facts):
        self.facts = facts
        self.published = []
        # Each by an incident's id and state.
        self.entered, self.told, self.excused = Counter(), Counter(), Counter()
        self._unnoted = defaultdict(set)  # By worker.

    def passing_on(self, worker, incident, state):
        """The call has reached AWS."""
        self._unnoted[worker].add((incident, state))

    def publish(self, worker, incident):
        name = incident["id"], incident["state"]
        self.facts.note(f"{worker.name}: announces {name[0][-3:]} as {name[1]}", "announcement")
        self.facts.counts["announcement repeated"] += self.told[name] >= max(self.entered[name], 1)
        self.published.append(incident)
        self.told[name] += 1
        self.excused[name] += name in self._unnoted[worker] and worker.resending
        self.passing_on(worker, *name)

    def noted(self, worker, incident=None):
        """The worker has taken one incident out of the outbox, or else has stored its resource's record."""
        self._unnoted[worker] = {name for name in self._unnoted[worker] if incident not in (None, name[0])}

    def failed(self, worker):
        self.excused.update(self._unnoted.pop(worker, ()))

    def check(self, history):
        for incident in history:
            # A follow is only recorded, unless it ends an incident that was announced. So is a trusted deletion.
            if incident.state not in ("followed", "forgotten") or any(name == incident.id for name, _ in self.told):
                require(self.told[incident.id, incident.state], f"7: {incident.id[-3:]} is not announced")
        for name, times in self.told.items():
            allowed = max(self.entered[name], 1) + self.excused[name]
            require(times <= allowed, f"7: {name[0][-3:]} is announced again as {name[1]}, and no fault explains it")
