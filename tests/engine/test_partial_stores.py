"""Work that takes several transactions, when DynamoDB does not answer or throttles it."""

import pytest
from botocore.exceptions import ClientError, ReadTimeoutError

from undrift.model.resource import Baseline, Refused
from undrift.operations import baselines
from undrift.operations import commit as committing
from undrift.operations.commit import commit
from undrift.storage import revisions

OPERATOR = "arn:aws:iam::123456789012:user/operator"
THROTTLED = ClientError({"Error": {"Code": "ThrottlingException"}}, "TransactWriteItems")
DENIED = ClientError({"Error": {"Code": "AccessDeniedException"}}, "TransactWriteItems")
SILENCE = ReadTimeoutError(endpoint_url="")


class Importer:
    """Imports three VPCs, one a transaction."""

    def __init__(self, box):
        self.runtime, ec2 = box.runtime(), box.client("ec2")
        self.vpcs = [ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"] for _ in range(3)]
        self.before, self.after, self.sent, self.reads_fail = {}, {}, 0, False
        events = self.runtime.aws.client("dynamodb").meta.events
        events.register("before-parameter-build.dynamodb.TransactWriteItems", self._sending)
        events.register("after-call.dynamodb.TransactWriteItems", lambda **_: self._fail(self.after))
        events.register("before-parameter-build.dynamodb.GetItem", self._reading)

    def _sending(self, **_):
        self.sent += 1
        self._fail(self.before)

    def _fail(self, errors):
        if self.sent in errors:
            raise errors[self.sent]

    def _reading(self, **_):
        if self.reads_fail and self.sent:
            raise SILENCE

    def run(self):
        wanted = [Baseline(vpc, ("tags",), {}) for vpc in self.vpcs]
        commit(self.runtime, baselines.import_baselines(self.runtime, wanted), OPERATOR)

    def stored(self):
        self.reads_fail = False
        guards = self.runtime.store.guards()
        assert {one.resource for one in self.runtime.history.list()} == guards.keys()
        return [vpc for vpc in self.vpcs if vpc in guards]


@pytest.fixture
def job(bare, monkeypatch):
    monkeypatch.setattr(revisions, "MAX_ACTIONS", 3)
    return Importer(bare)


def test_a_lost_reply_does_not_stop_it(job):
    job.after = {2: SILENCE}
    job.run()

    assert job.stored() == job.vpcs


def test_it_waits_out_a_throttled_partition(job):
    job.before = dict.fromkeys(range(2, 10), THROTTLED)
    job.run()

    assert job.stored() == job.vpcs


@pytest.mark.parametrize(
    ("before", "after", "raised"),
    [
        ({3: SILENCE}, {}, ReadTimeoutError),
        ({}, {2: KeyboardInterrupt()}, KeyboardInterrupt),
        ({3: DENIED}, {4: SILENCE}, ClientError),
        ({3: DENIED} | dict.fromkeys(range(4, 10), THROTTLED), {}, ClientError),
    ],
    ids=["lost request", "interrupted before the reply", "lost reply to a reversal", "throttled reversal"],
)
def test_a_failure_stores_nothing(job, before, after, raised):
    job.before, job.after = before, after
    with pytest.raises(raised):
        job.run()

    assert job.stored() == []


@pytest.mark.parametrize("singly", [20, 2], ids=["one by one", "in a summary"])
def test_it_is_announced_only_once_all_of_it_is_stored(bare, job, monkeypatch, singly):
    def slowly(**_):
        bare.clock.sleep(15)
        bare.sweep()

    monkeypatch.setattr(committing, "MAX_ANNOUNCED_SINGLY", singly)
    job.runtime.aws.client("dynamodb").meta.events.register("after-call.dynamodb.TransactWriteItems", slowly)
    job.before = {3: DENIED}
    with pytest.raises(ClientError):
        job.run()
    assert (job.stored(), bare.alerts) == ([], [])

    job.run()
    bare.advance(15)
    assert [alert["total"] for alert in bare.alerts] == [3 if singly == 20 else 1]


@pytest.mark.parametrize("reads_fail", [False, True])
def test_what_cannot_be_reversed_is_named_and_a_rerun_finishes_it(job, reads_fail):
    job.before, job.reads_fail = dict.fromkeys(range(3, 99), THROTTLED), reads_fail
    with pytest.raises(Refused, match="run the same command again") as refusal:
        job.run()

    first, second, third = job.vpcs
    exact, unsure = f"Stored (2): {first}, {second}.", f"Stored (1): {first}. Perhaps stored (2): {second}, {third}."
    assert f"{unsure if reads_fail else exact} Nothing else" in str(refusal.value)
    assert job.stored() == [first, second]

    job.before = {}
    job.run()
    assert job.stored() == job.vpcs
