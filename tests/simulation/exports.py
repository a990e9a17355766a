"""The baselines as `undrift export --json` gives them, taken throughout a story and in the terms of `state`."""

import json
from typing import NamedTuple

from tests.simulation.oncall import Screen
from tests.simulation.state import EVERY_PORT, Entry, Item, Route, Rule, changes, short, shown
from tests.simulation.workers import Worker
from undrift_cli.invocation import Host
from undrift_cli.main import run

LAG = 10  # The longest that a change to the table goes unexported.
MAPS = ("tags", "labels", "attributes")
SETS = ("subnets", "logging", "security_groups")
WORDS = {"true": True, "false": False}


class Export(NamedTuple):
    time: float
    resources: frozenset
    items: dict


class Onlooker(Worker):
    """Its calls take no time and draw no dice, so an export is of one moment, and leaves the story as it was."""

    def call(self, service, operation, params):
        return self.world.cloud.call("operator", service, operation, params)


class FileScreen(Screen):
    def file(self, text):
        self.data = json.loads(text)


class Exporter:
    """`judge(export)` is called with each export that differs from the one before."""

    def __init__(self, world):
        self.world, self.record, self._due = world, world.record, False
        self.judge, self._stored = lambda export: None, None

    def written(self, request):
        """A subnet must be in one ACL's baseline at every moment, so a write that names an ACL is looked at at once."""
        if "acl-" in repr(request):
            self.take()
        elif not self._due:
            self._due = True
            self.world.clock.later(LAG, self.take)

    def take(self):
        screen, record, self._due = FileScreen(), self.record, False
        # An export takes as long as a pass, and most writes to the table leave every baseline's bytes as they were.
        stored = [item.get("baseline") for item in self.world.cloud.table.partitions["guard"].values()]
        if stored == self._stored:
            return
        self._stored = stored
        status = run(["export", "--json"], Host(Onlooker(self.world, "export", None).aws(), screen))
        assert status == 0, screen.errors
        found = screen.data["resources"]
        items = {Item(id, name): value for id, baseline in found.items() for name, value in _items(id, baseline)}
        export = Export(self.world.clock.now(), frozenset(found), items)
        if record.exports and export[1:] == record.exports[-1][1:]:
            return
        if record.exports:
            self._tell(record.exports[-1], export)
        record.exports.append(export)
        self.judge(export)

    def _tell(self, old, new):
        for resource in sorted(old.resources ^ new.resources):
            self.record.note(f"export: {short(resource)} is {'guarded' if resource in new.resources else 'let go'}")
        for item, (was, now) in changes(old.items, new.items).items():
            if item.resource in new.resources:
                self.record.note(f"export:     {item}: {shown(was)} -> {shown(now)}")


def _items(resource, baseline):
    for direction in ("ingress", "egress"):
        for each in baseline.get(direction, ()):
            if resource.startswith("acl-"):
                yield f"{direction}/{each['number']}", Entry(each["action"], *_service(each), each["cidr"])
            else:
                rule = Rule(*_service(each), each["peer"], each.get("description", ""))
                yield f"{direction}/{rule.key}", rule
    for each in baseline.get("routes", ()):
        yield f"routes/{each['destination']}", Route(each["target"], each.get("blackhole", False))
    yield from ((f"taints/{t['key']}:{t['effect']}", t.get("value", "")) for t in baseline.get("taints", ()))
    yield from ((f"settings/{key}", _setting(value)) for key, value in baseline.get("settings", {}).items())
    yield from ((f"{name}/{key}", "") for name in SETS for key in baseline.get(name, ()))
    for name in MAPS:
        for key, value in baseline.get(name, {}).items():
            yield f"{name}/{key}", value["value"] if isinstance(value, dict) else value
    if (web_acl := baseline.get("web_acl", "none")) != "none":
        yield "web_acl/attached", web_acl["arn"] if isinstance(web_acl, dict) else web_acl


def _service(rule):
    low, _, high = rule.get("ports", "").partition("-")
    return (rule["protocol"], int(low), int(high or low)) if low else (rule["protocol"], *EVERY_PORT)


def _setting(value):
    if isinstance(value, list):
        return tuple(sorted(value))
    return int(value) if value.isdecimal() else WORDS.get(value, value)
