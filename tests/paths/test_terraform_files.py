"""Ids from Terraform's files, and what is said of a file that cannot be read."""

import json

import pytest

from undrift.model.resource import Refused
from undrift_cli.terraform import files, resource_ids

SECRET = "hunter2-s3cret"
CLUSTER = "arn:aws-cn:eks:cn-north-1:111122223333:cluster/prod"
OBJECTS = [
    ("managed", "aws_vpc", {"id": "vpc-0000000a", "arn": "arn:aws:ec2:us-east-1:111122223333:vpc/vpc-0000000a"}),
    ("managed", "aws_eks_cluster", {"id": "prod", "arn": CLUSTER, "certificate_authority": [{"data": SECRET}]}),
    ("managed", "aws_default_network_acl", {"id": "acl-0000000a"}),
    ("managed", "aws_security_group_rule", {"id": "sgrule-1", "security_group_id": "sg-0000000a"}),
    ("managed", "aws_ec2_tag", {"id": "subnet-0000000b,a", "resource_id": "subnet-0000000b"}),
    ("managed", "aws_db_instance", {"id": "sg-0000000b", "password": SECRET}),
    ("managed", "aws_subnet", {"id": SECRET}),
    ("data", "aws_subnet", {"id": "subnet-0000000c"}),
]
IDS = ["acl-0000000a", CLUSTER, "sg-0000000a", "vpc-0000000a"]

SHOWN = [{"mode": mode, "type": kind, "values": values} for mode, kind, values in OBJECTS]
MODULES = {"root_module": {"resources": SHOWN[:1], "child_modules": [{"child_modules": [{"resources": SHOWN[1:]}]}]}}
DEPOSED = {"deposed": "00000001", "attributes": {"id": "vpc-0000000d"}}
STATE = {
    "version": 4,
    "outputs": {"password": {"value": SECRET}},
    "resources": [
        {"module": "module.é", "mode": mode, "type": kind, "instances": [{"attributes": values}, DEPOSED]}
        for mode, kind, values in OBJECTS
    ],
}
DOCUMENTS = {
    "state": STATE,
    "shown state": {"format_version": "1.0", "values": MODULES},
    "shown plan": {"format_version": "1.2", "prior_state": {"values": MODULES}, "planned_values": {"root_module": {}}},
}


@pytest.fixture
def ids_in(tmp_path):
    def read(data):
        (tmp_path / "file").write_bytes(data)
        return resource_ids(tmp_path / "file")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", DOCUMENTS)
def test_managed_ids_come_from_every_form_and_encoding(ids_in, form, encoding):
    text = json.dumps(DOCUMENTS[form], indent=2, ensure_ascii=False).replace("\n", "\r\n")

    assert ids_in(text.encode(encoding)) == IDS


@pytest.mark.parametrize("text", ['{"format_version": "1.0"}', '{"version": 4, "resources": []}'])
def test_an_empty_state_has_no_ids(ids_in, text):
    assert ids_in(text.encode()) == []


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (f'{{"a":\n "{SECRET}" x}}'.encode(), "line 2, column 19: not JSON"),
        (b"PK\x03\x04\x14\x00\xff\xfe" + SECRET.encode(), "terraform show -json"),
        (b"", "not JSON"),
        (json.dumps([SECRET]).encode(), "not in a format of Terraform's"),
        (json.dumps({"version": 4, "resources": [{"mode": {SECRET: 1}}]}).encode(), "not in a format"),
        (json.dumps({"version": 3, "modules": [SECRET]}).encode(), "version 4"),
        (json.dumps({"format_version": SECRET}).encode(), "format 0 or 1"),
        (b"[" * 300 + b"]" * 300, "limit of 200 levels"),
        (b"[" * 100_000, "limit of 200 levels"),
    ],
    ids=range(9),
)
def test_a_refusal_says_why_and_quotes_nothing(ids_in, data, says):
    with pytest.raises(Refused, match=says) as refusal:
        ids_in(data)

    assert SECRET not in str(refusal.value)


def test_a_missing_or_oversized_file_is_refused(ids_in, tmp_path, monkeypatch):
    with pytest.raises(Refused, match="No such file"):
        resource_ids(tmp_path / "absent")
    monkeypatch.setattr(files, "MAX_BYTES", 1 << 20)
    with pytest.raises(Refused, match="limit of 1 MiB"):
        ids_in(b" " * (1 << 20) + b"{}")
