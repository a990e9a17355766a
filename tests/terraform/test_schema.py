"""The names by which undrift reads plans, against the schema that the AWS provider itself gives."""

import json
import os
import subprocess
from pathlib import Path
from shutil import which

import pytest

from tests.terraform.workspace import NEEDS_TERRAFORM, PREFIX
from undrift_cli.terraform import wiring
from undrift_cli.terraform.attributes import Attributes
from undrift_cli.terraform.effects import TARGETS
from undrift_cli.terraform.resources import NOT_JUDGED, NOT_JUDGED_PREFIXES, TYPES

pytestmark = NEEDS_TERRAFORM

# Values that let a reader go on to the end. Any other string is `x`.
SAMPLES = {
    **dict.fromkeys(("protocol", "ip_protocol"), "tcp"),
    **dict.fromkeys(("cidr_block", "destination_cidr_block", "cidr"), "10.0.0.0/16"),
    "nat_gateway_id": "nat-0123456789abcdef0",
    "arn": "arn:aws:x/y",
}
VARIANTS = ({"type": "ingress", "egress": False}, {"type": "egress", "egress": True, "protocol": "icmp"})


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    """Each type's attributes and blocks by name. One that has members of its own is a list of them."""
    folder, prefix = tmp_path_factory.mktemp("schema"), Path(PREFIX).resolve()
    (folder / "main.tf").write_text('provider "aws" {}')
    environment = os.environ | {"TF_CLI_CONFIG_FILE": os.devnull, "CHECKPOINT_DISABLE": "1"}
    for words in (["init", f"-plugin-dir={prefix / 'plugins'}"], ["providers", "schema", "-json"]):
        command = [which("terraform", path=prefix / "bin") or "terraform", *words]
        printed = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True).stdout
    (provider,) = json.loads(printed)["provider_schemas"].values()
    return {name: found["block"] for name, found in provider["resource_schemas"].items()}


def sample(block, given, depth=0):
    def of_type(name, type):
        match type:
            case ["set" | "list", ["object", members]]:
                return [{inner: of_type(inner, its) for inner, its in members.items()}]
            case ["set" | "list", _]:
                return []
            case ["map", _]:
                return {}
        return given.get(name, {"string": "x", "number": 1, "bool": False}.get(str(type)))

    attributes = {name: of_type(name, found.get("type")) for name, found in block.get("attributes", {}).items()}
    blocks = block.get("block_types", {}).items() if depth < 3 else ()
    return attributes | {name: [sample(found["block"], given, depth + 1)] for name, found in blocks}


@pytest.mark.parametrize("type", TYPES)
def test_every_name_that_a_reader_asks_for_is_the_providers(schema, monkeypatch, type):
    asked, missing, real = set(), set(), Attributes.__getitem__

    def watched(self, name):
        (asked if name in self.known else missing).add(name)
        return real(self, name)

    monkeypatch.setattr(Attributes, "__getitem__", watched)
    for variant in VARIANTS:
        resource = Attributes(sample(schema[type], SAMPLES | variant))
        TYPES[type].resource(resource)
        for reader in TYPES[type].sections.values():
            reader(resource)

    assert (missing, asked >= set(TYPES[type].owner.split())) == (set(), True)


def settable(block):
    return {name for name, found in block["attributes"].items() if found.get("optional") or found.get("required")}


def test_routes_and_rules_have_no_destination_target_or_peer_that_is_not_read(schema):
    inline = schema["aws_route_table"]["attributes"]["route"]["type"][1][1].keys()
    common = {"id", "region", "description", "from_port", "to_port", "security_group_id", "tags"}

    assert settable(schema["aws_route"]) - common == {"route_table_id", *wiring.DESTINATIONS, *wiring.TARGETS}
    assert inline == {*wiring.INLINE_DESTINATIONS, *wiring.TARGETS}
    for direction in ("ingress", "egress"):
        assert settable(schema[f"aws_vpc_security_group_{direction}_rule"]) - common == {"ip_protocol", *wiring.PEERS}
        peers = schema["aws_security_group"]["attributes"][direction]["type"][1][1].keys() - common
        assert peers == {"protocol", "self", "security_groups", *wiring.PEER_LISTS}
    older = {"type", "protocol", "self", "source_security_group_id", *wiring.PEER_LISTS}
    assert settable(schema["aws_security_group_rule"]) - common == older


def test_the_lists_of_route_targets_and_of_what_is_not_judged_name_what_exists(schema):
    named = [*TARGETS.items(), *((type, name) for type, names in NOT_JUDGED.items() for name in names)]
    prefixes = [prefix for prefix in NOT_JUDGED_PREFIXES if prefix.startswith("aws_")]

    assert [
        (t, name) for t, name in named if name not in schema[t]["attributes"] | schema[t].get("block_types", {})
    ] == []
    assert [prefix for prefix in prefixes if not any(type.startswith(prefix) for type in schema)] == []
