"""Reading what an earlier format stored. A record is written in the present one by its next pass."""

from msgspec import convert

from undrift.aws.clients import Json
from undrift.model.incident import Reason
from undrift.model.status import Phase, ResourceStatus

RENAMED = {"blame": "attribution", "touched_at": "named_at", "vouched": "trusted", "writing": "write"}
GROUPED = {
    "retry": {"attempts": "attempts", "failing_since": "since", "retry_at": "at", "full": "full", "stuck": "error"},
    "repairs": {
        "overwritten_at": "journalled_at",
        "repaired_at": "finished_at",
        "repairs": "recent",
        "fighting": "fighting",
    },
    "lookup": {"asked_at": "asked_at", "answered_at": "answered_at"},
    "review": {"vetted_at": "at", "objection": "objection"},
}
PHASES = {"writing": Phase.WRITING, "hold": Phase.HELD, "stuck": Phase.STUCK, "reported": Phase.REPORTED}


def status_from_format_1(old: Json) -> ResourceStatus:
    items = {ref: _item(track, old.get("wake_at", 0)) for ref, track in old.get("tracks", {}).items()}
    for item in items.values():
        item["retry"]["braked"] = old.get("incidents", {}).get(item.get("incident"), {}).get("reason") == Reason.BRAKE
    passed_at = max([old.get("missing_since", 0), *old.get("read_at", {}).values()])
    return convert(old | {"events": old.get("causes", []), "items": items, "passed_at": passed_at}, ResourceStatus)


def _item(track: Json, wake_at: float) -> Json:
    item = {RENAMED.get(name, name): value for name, value in track.items()}
    for group, names in GROUPED.items():
        item[group] = {new: track[name] for name, new in names.items() if name in track}
    item["hold"] = {"reason": track["hold"], "by": track.get("undone_by", "")} if track.get("hold") else None
    if track.get("drifting"):
        item["phase"] = next((phase for name, phase in PHASES.items() if track.get(name)), Phase.DRIFTED)
        item["due_at"] = wake_at
    return item
