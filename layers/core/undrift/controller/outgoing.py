"""Getting alerts to every topic: at a pace that people's channels can take, and again to a topic that failed.

SNS switches an e-mail subscription off above ten messages a second, and Slack takes one a second with short bursts.
The two paces together allow seven at once: three critical, the rest of those as one, and three others.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from msgspec import json
from msgspec.structs import replace

from undrift.aws.clients import batches, cause, is_transient
from undrift.controller.runtime import Runtime
from undrift.log import log
from undrift.model.incident import Incident, State
from undrift.settings import MAIN
from undrift.storage.lease import leased
from undrift.storage.outbox import Waiting
from undrift.storage.pace import Pace
from undrift.storage.queue import Flush

CRITICAL = Pace("critical", 3, 8)  # With the queue's own delay, the rest are out within ten seconds.
OTHERS = Pace("others", 3, 3)
# A group is announced once it has been quiet for the first span, or has waited for the second.
BURST = (10, 60)
MOMENT = 2  # For the other findings of one examination, which one cause may have brought.
TEARDOWN = (10, 20)  # Confirming a deletion has taken half of the minute within which it is announced.

FLUSH_LEASE = 110
FLUSH_TIME = 15  # A flush starts no message after this long, so that the last ends within its lease.
MAX_PER_MESSAGE = 500
ENDS_INCIDENTS = (State.ACCEPTED, State.FORGOTTEN, State.IMPORTED)

FIRST_RETRY = 5
OVERDUE = 5 * 60  # From then on a failure raises an alarm whatever its cause, and the waits grow no longer.
GIVE_UP = 24 * 60 * 60  # On a copy. The main topic is never given up on: its alarm may have no other way out.


class Bundle(NamedTuple):
    """What goes in one message."""

    due: float
    members: list[Waiting]

    @property
    def owed(self) -> Collection[str]:
        return self.members[0].refused.keys()

    @property
    def urgent(self) -> bool:
        return bool(self.members[0].send_at) and not self.owed


def send_now(runtime: Runtime, incident: Incident) -> None:
    (failures,) = _publish(runtime, [incident], runtime.settings.topics).values()
    if failures:
        waiting = _to_retry(runtime, Waiting(incident, runtime.clock.now()), failures)
        runtime.outbox.add(waiting)
        runtime.queue.send([Flush()], FIRST_RETRY)


def send_critical(runtime: Runtime, incident: Incident) -> None:
    """At once, unless several have just gone."""
    now = runtime.clock.now()
    room_at = CRITICAL.take_turn(runtime.table, now)
    # A flush may be sending its earlier state, which must not arrive after this one. Flushes run one at a time.
    if room_at or (incident.announced and runtime.outbox.get(incident.id)):
        runtime.outbox.add(Waiting(incident, now, room_at or now))
        runtime.queue.send([Flush()], room_at - now)
    else:
        send_now(runtime, incident)


def send_in_a_moment(runtime: Runtime, incident: Incident) -> None:
    """In one message with whatever else is urgent by then."""
    now = runtime.clock.now()
    runtime.outbox.add(Waiting(incident, now, now + MOMENT))
    runtime.queue.send([Flush()], MOMENT)


def send_with_burst(runtime: Runtime, incident: Incident) -> None:
    runtime.outbox.add(Waiting(incident, runtime.clock.now()))
    flush_soon(runtime)


def flush_soon(runtime: Runtime) -> None:
    runtime.queue.send([Flush()], BURST[0])


def flush(runtime: Runtime) -> bool:
    """Sends what is due in the outbox. False if the main topic keeps failing."""
    now = runtime.clock.now()
    bundles = _bundles(runtime.outbox.waiting())
    # A burst that is due within one quiet span has a flush queued already.
    if later := [one.due for one in bundles if one.due > now + (0 if one.urgent else BURST[0]) and not one.owed]:
        runtime.queue.send([Flush()], min(later) - now)
    if due := [one for one in bundles if one.due <= now]:
        with leased(runtime.table, "flush", now + FLUSH_LEASE) as ours:
            if ours:
                _send_due(runtime, now)
            else:
                runtime.queue.send([Flush()], 1 if due[0].urgent else BURST[0])
        bundles = _bundles(runtime.outbox.waiting())
    # Each flush queues one for the next retry. While something is still due, the flush that comes back for it does.
    if (retries := [one.due for one in bundles if one.owed]) and all(one.due > now for one in bundles):
        _come_back(runtime, min(retries))
    return not any(now >= waiting.queued_at + OVERDUE for one in bundles if MAIN in one.owed for waiting in one.members)


def _send_due(runtime: Runtime, began: float) -> None:
    # The lease's last holder may have sent some of them since they were read.
    for bundle in (one for one in _bundles(runtime.outbox.waiting()) if one.due <= began):
        now = runtime.clock.now()
        if now > began + FLUSH_TIME:
            runtime.queue.send([Flush()])
            break
        if not bundle.urgent and (room_at := OTHERS.take_turn(runtime.table, now)):
            _come_back(runtime, room_at)
            break
        _send(runtime, bundle)


def _come_back(runtime: Runtime, at: float) -> None:
    """Every incident and every sweep brings a flush. Of those that would wait for the same time, only one need."""
    if runtime.outbox.flush_queued_for() != at:
        runtime.queue.send([Flush()], at - runtime.clock.now())
        runtime.outbox.note_flush(at)


def _send(runtime: Runtime, bundle: Bundle) -> None:
    incidents = [waiting.incident for waiting in bundle.members]
    failures = _publish(runtime, incidents, bundle.owed or runtime.settings.topics)
    for waiting in bundle.members:
        again = _to_retry(runtime, waiting, failures[waiting.incident.id])
        if again.refused and MAIN not in again.refused and runtime.clock.now() >= waiting.queued_at + GIVE_UP:
            _bury(runtime, again)
        elif again.refused:
            runtime.outbox.postpone(again)
            continue
        runtime.outbox.remove(waiting.incident)


def _publish(runtime: Runtime, incidents: list[Incident], channels: Collection[str]) -> dict[str, dict[str, Exception]]:
    from undrift.alerts.topic import publish  # A repair should not wait for this import.

    return publish(runtime.aws, runtime.settings, incidents, channels)


def _to_retry(runtime: Runtime, waiting: Waiting, failures: dict[str, Exception]) -> Waiting:
    """Each wait is as long as all those before it, up to five minutes."""
    now = runtime.clock.now()
    waited = now - waiting.queued_at
    for channel, error in failures.items():
        fields = {"incident": waiting.incident.id, "channel": channel, "cause": cause(error)}
        if channel != MAIN and (waited >= OVERDUE or not is_transient(error)):
            log.error("Could not publish to the e-mail or central topic", extra=fields)  # The template alarms on this.
        else:
            log.warning("Will publish again", extra=fields)
    send_at = now + min(max(waited, FIRST_RETRY), OVERDUE)
    return replace(waiting, send_at=send_at, refused={channel: cause(error) for channel, error in failures.items()})


def _bury(runtime: Runtime, waiting: Waiting) -> None:
    letter = json.encode({"incident": waiting.incident.id, "refused": waiting.refused}).decode()
    runtime.aws.call("sqs", "SendMessage", QueueUrl=runtime.settings.dead_letter_queue_url, MessageBody=letter)


def _burst(incident: Incident) -> str:
    return incident.group or incident.operator or (incident.caller.arn if incident.caller else "")


def _bundles(outbox: list[Waiting]) -> list[Bundle]:
    """The urgent first, and retries last. Of those, the one that has been due for longest leads."""
    groups: dict[object, list[Waiting]] = defaultdict(list)
    actions = {one.incident.resource: _burst(one.incident) for one in outbox if one.incident.state in ENDS_INCIDENTS}
    for waiting in outbox:
        incident, burst = waiting.incident, _burst(waiting.incident)
        if incident.state is State.RESOLVED:  # What an operator's action has ended goes out with that action.
            burst = actions.get(incident.resource) or actions.get("") or burst
        # What changed during a pause has a summary of its own. Retries of all pauses share one message.
        groups[(frozenset(waiting.refused), bool(incident.group)) if waiting.send_at else burst].append(waiting)
    bundles = [
        Bundle(_due(part if part[0].send_at else group), part)
        for group in groups.values()
        for part in batches(group, MAX_PER_MESSAGE)
    ]
    return sorted(bundles, key=lambda one: (not one.urgent, bool(one.owed), one.due))


def _due(group: list[Waiting]) -> float:
    if group[0].send_at:
        return min(waiting.send_at for waiting in group)
    quiet, longest = TEARDOWN if any(waiting.incident.state is State.DELETED for waiting in group) else BURST
    times = [waiting.queued_at for waiting in group]
    return min(max(times) + quiet, min(times) + longest)
