"""What a trusted caller creates is guarded in time, what it deletes is let go, and any other deletion is alerted."""

from tests.simulation import lives
from tests.simulation.baseline import DELIVERY, FOLLOWED, HISTORY, explained_by
from tests.simulation.exports import LAG
from tests.simulation.record import TRUSTED
from tests.simulation.state import holder, section, short
from tests.simulation.world import SWEEP
from undrift_sandbox.callers import EKS_NODEGROUP

TWO_MINUTES = 120
PROMPT = 10  # An event that arrives within this is no reason for delay.


def _is_prompt(write):
    return all(event.heard_at <= write.asked_at + PROMPT for event in (write.event, *write.event.caused))


def guarded_by(record, resource, made):
    """When a trusted caller's creation must have been guarded. None unless that caller made it a member for good."""
    own = [w for w in record.writes if w.time >= made.time and any(i.resource == resource for i in w.changes)]
    turns = [w for w in record.writes if lives.is_member(w.before, resource) != lives.is_member(w.after, resource)]
    adopted = lives.adoption(record, resource)
    own, turns = ([w for w in each if not adopted or w.time < adopted.time] for each in (own, turns))
    if made.actor != TRUSTED or len(turns) != 1 or turns[0].actor != TRUSTED:
        return None
    calls = [write for write in own if write.actor == TRUSTED] + turns
    # It waits for `accept` unless the deletion of its namesake is known to be trusted.
    calls += [write for other, write in lives.deleted(record) if other != resource and short(other) == short(resource)]
    # EKS says nothing settled about a resource while it is creating or updating it.
    busy = [end for target, start, end in record.eks_work if target == resource and start < (adopted or made).time + 1]
    busy += [end for target, _, end in record.eks_work if target == resource and not adopted]
    last = max([*(write.time for write in calls), *busy])
    # An edit that no read has been without, and whose event is not there, is known only to the history.
    first_seen = min((at for at, each in record.sightings if each == resource), default=made.time)
    unseen = [write for write in own if write.actor != TRUSTED and write.time < first_seen]
    if all(map(_is_prompt, (*calls, *unseen))):
        return last + TWO_MINUTES
    return max([last, *map(explained_by, calls)]) + SWEEP + HISTORY + FOLLOWED


def _let_go_by(record, resource, write):
    """A holder of subnets stays until its successors' baselines have them. None while one is still to take any."""
    holding = [
        e.time for e in record.exports if any(i.resource == resource and i.section == "subnets" for i in e.items)
    ]
    later = [export.time for export in record.exports if holding and export.time > holding[-1]]
    longest = _heard_by(write) + 2 * HISTORY
    state, held = record.states(longest, longest)[0], [e.items for e in record.exports if e.time <= longest][-1]
    if any(holder(state, resource[:4], subnet) for subnet in section(held, resource, "subnets")):
        return later[0] + SWEEP + TWO_MINUTES if later else None
    handed = min(later[0] + TWO_MINUTES, longest) if later else longest if holding else 0
    return max(_heard_by(write), handed)


def _heard_by(write):
    if write.event.heard_at < write.time + SWEEP + HISTORY:
        return max(write.event.heard_at, write.time) + TWO_MINUTES
    return write.time + SWEEP + HISTORY + FOLLOWED


class Timeliness:
    def __init__(self, record):
        self.record = record

    def _deletions(self):
        """Of resources that were guarded at the time, each with whether the caller may delete it."""
        for resource, write in lives.deleted(self.record):
            earlier = [export for export in self.record.exports if export.time <= write.time]
            if resource in earlier[-1].resources:
                yield resource, write, write.actor in (TRUSTED, EKS_NODEGROUP)

    def deadlines(self):
        """Of what has yet to happen. A story goes on until they have passed."""
        record, guarded = self.record, self.record.exports[-1].resources
        times = [guarded_by(record, r, made) for r, made in lives.created(record) if not lives.adoption(record, r)]
        times += [_let_go_by(record, r, write) for r, write, may in self._deletions() if may and r in guarded]
        return [time + LAG for time in times if time]

    def judge(self, history):
        """At rest."""
        for resource, made in lives.created(self.record):
            self._judge_creation(resource, made)
        for resource, write, may in self._deletions():
            if may:
                self._judge_release(resource, write, history)
            else:
                self._judge_alert(resource, write)

    def _judge_creation(self, resource, made):
        record = self.record
        if not (due := guarded_by(record, resource, made)):
            return
        adopted = lives.adoption(record, resource)
        record.count("trusted creation judged")
        if not adopted or adopted.time > due + LAG:
            late = f"{adopted.time - due:.0f} s late" if adopted else "never"
            record.find("creation", f"{short(resource)}, which a trusted caller made, was guarded {late}")

    def _announced(self, resource):
        return [
            a
            for a in self.record.announcements
            if (a.incident["resource"], a.incident["state"]) == (resource, "deleted")
        ]

    def _judge_release(self, resource, write, history):
        record, named = self.record, f"{short(resource)}, which {write.actor} deleted,"
        freed = [
            export.time for export in record.exports if export.time > write.time and resource not in export.resources
        ]
        record.count("trusted deletion judged")
        if not (due := _let_go_by(record, resource, write)):
            return
        if not freed or freed[0] > due + LAG:
            late = f"{freed[0] - due:.0f} s late" if freed else "never"
            record.find("deletion", f"{named} was let go {late}")
        elif not any((each["resource"], each["state"]) == (resource, "forgotten") for each in history):
            record.find("deletion", f"{named} was let go with no record in the history")
        if _is_prompt(write) and self._announced(resource):
            record.find("deletion", f"{named} was alerted as deleted")

    def _judge_alert(self, resource, write):
        record, named = self.record, f"{short(resource)}, which {write.actor} deleted,"
        alerts = self._announced(resource)
        record.count("untrusted deletion judged")
        if any(each.name == "accept" and each.covers(resource) and each.ended > write.time for each in record.commands):
            return
        if not alerts or resource not in record.exports[-1].resources:
            record.find("deletion", f"{named} was {'let go' if alerts else 'never alerted'}")
        elif _is_prompt(write) and (
            alerts[0].time > write.event.heard_at + DELIVERY or not alerts[0].incident["caller"]
        ):
            record.find("deletion", f"{named} was not alerted with its caller within a minute of the event")
