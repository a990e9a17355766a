"""Every command, and each kind's repair, with 10, 1,000 and 10,000 resources guarded beside the cluster."""

import json
from collections.abc import Iterator
from pathlib import Path

from bench.edits import Edit, edits
from bench.processes import ROOT, Function, Run, require
from bench.report import Table
from bench.rig import Rig
from undrift.controller.compare import compare
from undrift.storage.sweeps import last_sweep

SIZES = (10, 1000, 10_000)


def repaired(rig: Rig, function: Function, edit: Edit) -> str:
    """The whole invocation that repairs it, with the analysis and the alert."""
    rig.events.clear()
    edit.make()
    event, cpu = rig.events.pop(), function.cpu()
    with rig.metered() as calls:
        function.invoke(event)
    cpu = function.cpu() - cpu
    (found,) = compare(rig.aws(), rig.runtime().store.guards([edit.resource]).values())
    require(not found.drift, f"the edit to the {edit.name} was not repaired")
    units = sum(call.read_units + call.write_units for call in calls)
    return f"{cpu * 1000:.0f} ms, {len(calls)} calls, {units:.0f} units"


def _repairs(rig: Rig) -> dict[str, str]:
    rig.account.update_seconds = 0
    with Function(rig.built) as function:
        for edit in edits(rig, n=1):  # Builds every client.
            repaired(rig, function, edit)
        return {edit.name: repaired(rig, function, edit) for edit in edits(rig, n=2)}


def _files(rig: Rig, scratch: Path, size: int) -> dict[str, Path]:
    """A state, a plan and a CloudTrail log, each with an entry for every resource."""
    types = {"vpc": "vpc", "subnet": "subnet", "sg": "security_group", "acl": "network_acl", "rtb": "route_table"}
    managed = [
        ({"mode": "managed", "type": f"aws_{types[each.partition('-')[0]]}", "name": f"r{n}"}, {"id": each})
        for n, each in enumerate(rig.fleet.ids)
    ]
    state = [named | {"instances": [{"attributes": values}]} for named, values in managed]
    changes = [
        named
        | {"address": f"{named['type']}.{named['name']}"}
        | {"change": {"actions": ["update"], "before": values | {"tags": {}}, "after": values | {"tags": {"a": "b"}}}}
        for named, values in managed
    ]
    record = json.loads((ROOT / "events" / "security-group.json").read_text())["detail"]
    contents = {
        "state": {"version": 4, "terraform_version": "1.11.4", "resources": state},
        "plan": {"format_version": "1.2", "planned_values": {}, "resource_changes": changes},
        "log": {"Records": [record] * size},
    }
    for name, content in contents.items():
        (scratch / name).write_text(json.dumps(content))
    return {name: scratch / name for name in contents}


def _commands(rig: Rig, scratch: Path, size: int) -> Iterator[tuple[str, Run]]:
    files, group, undrift = _files(rig, scratch, size), edits(rig)[0].resource, rig.undrift
    yield "adopt --terraform", undrift("adopt", "--terraform", files["state"], "--yes")
    yield "adopt --cluster", undrift("adopt", "--cluster", rig.estate.cluster, "--yes")
    require(len(rig.runtime().store.guards()) > size, "not everything was adopted")
    yield "status", undrift("status")
    yield "check --plan", undrift("check", "--plan", files["plan"])
    yield "paths", undrift("paths", "--cluster", rig.estate.cluster)
    yield "replay", undrift("replay", files["log"])
    yield "export", (exported := undrift("export"))
    (scratch / "baselines.yaml").write_text(exported.output.replace("production", "staging"))
    yield "import, all changed", undrift("import", scratch / "baselines.yaml", "--yes")
    yield "check, all drifted", undrift("check", status=1)
    yield "accept --all", undrift("accept", "--all", "--yes")
    yield "check", undrift("check")
    edits(rig, "role-ci")[0].make()
    yield "fix --all, one drifted", undrift("fix", "--all", "--yes")
    yield "history", undrift("history")
    yield "history ID", (listed := undrift("history", group, "--json"))
    yield "undo", undrift("undo", json.loads(listed.output)[0]["id"], "--yes")
    undrift("fix", group, "--yes")


def _last_commands(rig: Rig) -> Iterator[tuple[str, Run]]:
    yield "doctor", rig.undrift("doctor", status=int(not last_sweep(rig.runtime().table)))
    yield "pause --all", rig.undrift("pause", "--all", "--for", "1h", "--reason", "measuring", "--yes")
    yield "resume --all", rig.undrift("resume", "--all", "--yes")
    yield "forget --all", rig.undrift("forget", "--all", "--yes")


def measure(scratch: Path) -> Iterator[Table]:
    commands, repairs = [], []
    for size in SIZES:
        with Rig(size) as rig:
            runs = dict(_commands(rig, scratch, size))
            repairs.append(_repairs(rig))
            commands.append(runs | dict(_last_commands(rig)))
    sizes = [f"{size:,}" for size in SIZES]
    rows = [[f"`{name}`", *(f"{runs[name].cpu:.2f}" for runs in commands)] for name in commands[0]]
    yield Table("Commands: seconds of CPU", ["Command", *sizes], rows)
    rows = [[name, *(cells[name] for cells in repairs)] for name in repairs[0]]
    yield Table("Repairs: CPU, calls and DynamoDB units", ["Kind", *sizes], rows)
