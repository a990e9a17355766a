import gzip
import json

import pytest

from undrift_cli import records

GROUP = "sg-0a1b2c3d4e5f60718"
ROLE = "arn:aws:iam::111122223333:role/Admin"
RECORD = {
    "eventName": "CreateTags",
    "eventSource": "ec2.amazonaws.com",
    "eventTime": "2026-05-04T09:00:00Z",
    "sessionCredentialFromConsole": "true",
    "userIdentity": {"type": "AssumedRole", "sessionContext": {"sessionIssuer": {"arn": ROLE}}},
    "requestParameters": {
        "resourcesSet": {"items": [{"resourceId": GROUP}, {"resourceId": "i-0a1b2c3d4e5f60718"}]},
        "tagSet": {"items": [{"key": "team", "value": "other"}]},
    },
}
READ = {"event_name": "CreateTags", "caller": ROLE, "console": True, "resources": [GROUP], "failed": False}
ONE, LOG = json.dumps(RECORD, indent=1), json.dumps({"Records": [RECORD, RECORD]})


@pytest.fixture
def replay(command, tmp_path):
    def read(content, *options):
        (file := tmp_path / "records").write_bytes(content if isinstance(content, bytes) else content.encode())
        return command("replay", file, *options)

    return read


FORMS = {
    "bare": (ONE, 1),
    "envelope": (json.dumps({"detail-type": "AWS API Call via CloudTrail", "detail": RECORD}), 1),
    "log": (LOG, 2),
    "empty log": ('{"Records": []}', 0),
    "gzipped log": (gzip.compress(LOG.encode()), 2),
    "joined gzipped logs": (gzip.compress(LOG.encode()) * 2, 4),
    "list": (json.dumps([RECORD, {"detail": RECORD}]), 2),
    "lines": (f"{json.dumps(RECORD)}\r\n\r\n" * 3, 3),
    "lookup-events": (json.dumps({"Events": [{"EventName": "CreateTags", "CloudTrailEvent": ONE}]}), 1),
    "byte order mark": (ONE.encode("utf-8-sig"), 1),
    "PowerShell redirection": (ONE.encode("utf-16"), 1),
}


@pytest.mark.parametrize(("content", "number"), FORMS.values(), ids=FORMS)
def test_every_wrapping_reads_alike(replay, content, number):
    assert replay(content, "--json").json == [READ] * number


def test_failed_and_unguardable_calls_have_no_resources(replay):
    text = json.dumps([RECORD | {"errorCode": "Client.UnauthorizedOperation"}, RECORD | {"eventName": "RunInstances"}])

    assert [(each["failed"], each["resources"]) for each in replay(text, "--json").json] == [(True, []), (False, [])]
    assert replay(text).out.splitlines()[:2] == [f"CreateTags by {ROLE} (console)", "  failed, so it changed nothing"]


def test_a_record_in_an_unforeseen_shape_or_encoding_is_still_read(replay, monkeypatch):
    assert replay(json.dumps(RECORD | {"userAgent": "half a pair \ud83d"}), "--json").json == [READ]

    monkeypatch.setattr("undrift.kinds.ec2.base.added", lambda tags: {}["unforeseen"])
    assert "so every security group is checked" in replay(ONE).out


def test_running_out_of_memory_is_a_refusal(replay, monkeypatch):
    monkeypatch.setattr(records, "_documents", lambda text: bytearray(2**62))

    assert replay(ONE).refused("not enough memory")


FAULTS = {
    "records:1: not JSON": "",
    "records:3: not JSON": '{\n"Records":\n[,]}',
    "record 2: not a CloudTrail record": json.dumps([RECORD, 5]),
    "record 1: not a CloudTrail record": '{"detail-type": "Scheduled Event", "detail": {}}',
    "damaged gzip": gzip.compress(LOG.encode())[:-20],
    "nested too deeply": "[" * 100_000,
    "limit of 2,000,000 brackets": gzip.compress(b"[" + b"[]," * 2_100_000 + b"[]]", 1),
    "4,000,000 commas": gzip.compress(b"[" + b"0," * 4_100_000 + b"0]", 1),
    "not UTF-8": b'{"a": "\xe9"}',
    "limit of 64 MiB": gzip.compress(b" " * 2**20) * (100 * records.MAX_BYTES // 2**20),
}


@pytest.mark.parametrize(("phrase", "content"), FAULTS.items(), ids=FAULTS)
def test_a_bad_file_is_refused_whole(replay, phrase, content):
    ran = replay(content, "--json")

    assert ran.refused(phrase)
    assert ran.out == ""


def test_a_missing_file_is_named(command, tmp_path):
    assert command("replay", tmp_path / "missing.json").refused("missing.json", "No such file")
