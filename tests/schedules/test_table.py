"""The table in memory answers as moto's does, for every call that the engine makes in some busy schedules."""

from botocore import xform_name
from botocore.exceptions import ClientError

from tests.schedules.ec2 import ACL, GROUP
from tests.schedules.facts import CONSOLE, TRUSTED
from tests.schedules.schedule import Schedule
from tests.schedules.table import Table
from tests.schedules.workers import Mishap
from undrift.storage.table import key


def outcome(call):
    try:
        reply = call()
    except ClientError as error:
        return error.response["Error"]["Code"], error.response.get("Item")
    return None, {name: reply[name] for name in ("Item", "Items", "Attributes", "Responses") if reply.get(name)}


def test_it_agrees_with_moto(bare, monkeypatch):
    calls, serve = [], Schedule.serve

    def recording(schedule, worker, operation, params):
        if hasattr(Table, operation):
            calls.append((operation, params))
        return serve(schedule, worker, operation, params)

    monkeypatch.setattr(Schedule, "serve", recording)
    with Schedule() as schedule:
        schedule.move(CONSOLE, ACL, "ingress/100", "ingress/200")
        schedule.put(TRUSTED, GROUP, "tags/team", "b")
        schedule.wait(2)
        schedule.befall(Mishap("kill after", only="Describe"))
        schedule.put(CONSOLE, ACL, "tags/team", "b")
        schedule.pause(GROUP, 100)
        schedule.wait(1)
    wanted = {"Keys": [key("guard", name) for name in (ACL, "acl-0000000f")], "ConsistentRead": True}
    calls.append(("BatchGetItem", {"RequestItems": {bare.settings.table_name: wanted}}))

    ours, motos, refusals = Table(), bare.client("dynamodb", "admin"), 0
    for operation, params in calls:
        expected = outcome(lambda: getattr(motos, xform_name(operation))(**params))  # noqa: B023
        assert outcome(lambda: getattr(ours, operation)(params)) == expected, params  # noqa: B023
        refusals += expected[0] is not None
    assert refusals
    assert {operation for operation, _ in calls} == {name for name in vars(Table) if name[0].isupper()}
