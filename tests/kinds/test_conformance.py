"""What holds for every section of every kind, and for the kind that docs/adding-a-kind.md adds."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace

from tests.kinds.cases import CASES
from undrift.aws.clients import Aws
from undrift.kinds.base import Shape, Unmapped, WriteReach
from undrift.kinds.ec2.vpc import VPC
from undrift.kinds.events import read_record
from undrift.kinds.registry import all_kinds, kind_of
from undrift.model.incident import Change
from undrift.model.resource import changed, key_of, section_of, within
from undrift_cli.baseline_file import load
from undrift_cli.demo.stage import Delivering
from undrift_cli.invocation import Host
from undrift_cli.main import run
from undrift_cli.terraform.resources import TYPES
from undrift_sandbox.template import ROOT

SECTIONS = [(kind, section) for kind in all_kinds() for section in kind.sections]
every_section = pytest.mark.parametrize(
    ("kind", "section"), SECTIONS, ids=[f"{kind.name}-{section.name}" for kind, section in SECTIONS]
)
# How a console edit ends.
ENDINGS = {WriteReach.REVERT: "reverted", WriteReach.FIX: "alerted", WriteReach.REPORT: "unfixable"}


@pytest.fixture
def conform(box, tmp_path, capsys):
    """Plays a section's case from adoption to the second pass, with no sweep to make up for a lost event."""

    def undrift(*words, status=0):
        capsys.readouterr()
        ended = run([str(word) for word in words], Host(Aws(box.aws().client, Delivering(box))))
        out, err = capsys.readouterr()
        assert ended == status, out + err
        return out

    def exported(path):
        path.write_text(undrift("export"))
        return {baseline.resource: replace(baseline, revision=0) for baseline in load(path).baselines}

    def writes(kind):
        ours = (call for call in box.calls if call.caller == box.reconcile.caller)
        return [call for call in ours if call.operation in {declared.name for declared in kind.calls}]

    def play(kind, section):
        assert (kind.name, section.name) in CASES, "Add a case to tests/kinds/cases.py"
        case = CASES[kind.name, section.name](box)
        resource = next(case)
        assert kind_of(resource) is kind

        def read():
            return kind.read(box.aws(), [resource], kind.section_names, ids=True)[resource]

        box.advance(60, sweeps=False)
        undrift("adopt", "--cluster", box.estate.cluster, "--yes")
        file = tmp_path / "adopted.yaml"
        adopted = exported(file)
        assert resource in adopted, "`--cluster` does not find it"
        assert resource in kind.find(box.aws(), box.estate.vpc), "`--vpc` does not find it"
        assert resource in kind.find(box.aws(), None), "`--all` does not find it"
        baseline, before = adopted[resource], read().items
        assert within(baseline.items, section.name), "The case leaves the section empty"
        assert baseline.items == kind.adopt(read()).items, "`export` loses something"

        undrift("forget", resource, "--yes")
        file.write_text(re.sub(r" +revision: \d+\n", "", file.read_text()))  # Forgetting has made it stale.
        undrift("import", file, "--yes")
        assert exported(tmp_path / "imported.yaml") == adopted
        box.advance(60, sweeps=False)
        box.calls.clear()

        assert next(case, None) is None
        delivered = [cause for event in box.events for cause in read_record(event["detail"]).causes]
        assert any(section.name in cause.sections for cause in delivered), "No rule delivers it: `make generate`"
        box.advance(240, sweeps=False)

        (incident,) = (each for each in json.loads(undrift("history", resource, "--json")) if each["console"])
        assert incident["state"] == ENDINGS[section.reach]
        assert {section_of(change["item"]) for change in incident["changes"]} == {section.name}
        assert incident["id"] in json.dumps(box.alerts)
        for change in (Change(each["item"], each["before"], each["after"]) for each in incident["changes"]):
            assert (resource if section.shape is Shape.ONE else key_of(change.ref)) in section.phrase(
                resource, change.ref, change.after is None
            )
        if section.reach is WriteReach.REVERT:
            assert read().items == before
        else:
            assert (writes(kind), changed(read().items, before)) == ([], [c["item"] for c in incident["changes"]])
        undrift("check", resource, status=0 if section.reach is WriteReach.REVERT else 1)

        if section.reach is WriteReach.FIX:
            undrift("fix", resource, "--yes", "--force")
            assert (writes(kind), read().items) == ([], before)

        box.calls.clear()
        box.advance(600)
        assert writes(kind) == []
        assert kind.plan(kind.prepare(box.aws(), read(), before), before).steps == []
        return incident

    return play


@every_section
def test_a_section_is_found_exported_heard_and_dealt_with_once(conform, kind, section):
    assert conform(kind, section)["kind"] == kind.name


def test_a_section_that_is_only_reported_is_never_written_and_says_why(conform, monkeypatch):
    reported = replace(VPC.section("tags"), reach=WriteReach.REPORT)
    monkeypatch.setattr(VPC, "sections", (*VPC.sections[:-1], reported))
    assert "undrift only reports changes to the tags of this VPC" in conform(VPC, reported)["detail"]


def test_every_case_has_its_section():
    assert CASES.keys() == {(kind.name, section.name) for kind, section in SECTIONS}


@every_section
def test_a_section_is_read_out_of_terraform_or_says_why_not(kind, section):
    if isinstance(section.terraform, Unmapped):
        assert section.terraform.reason
    else:
        assert section.terraform
        unread = [name for name in section.terraform if name not in TYPES or section.name not in TYPES[name].sections]
        assert unread == [], "Add a reader to cli/undrift_cli/terraform/resources.py"


def test_every_terraform_reader_has_its_section():
    mapped = (section for _, section in SECTIONS if not isinstance(section.terraform, Unmapped))
    declared = {(name, section.name) for section in mapped for name in section.terraform}
    assert {(name, section) for name, type in TYPES.items() for section in type.sections} <= declared


def test_the_guides_example_conforms_with_only_the_files_that_the_guide_names(tmp_path):
    """In a copy of the repository, as a contributor would follow it."""
    blocks = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", (ROOT / "docs/adding-a-kind.md").read_text(), re.DOTALL))
    module, cases = blocks
    for folder in ("cli", "docs", "functions", "layers", "scripts", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for name in ("pyproject.toml", "template.yaml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / module).write_text(blocks[module])
    (tmp_path / cases).write_text(f"{(ROOT / cases).read_text()}\n\n{blocks[cases]}")

    def python(*words):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(str(tmp_path / p) for p in ("layers/core", "cli"))}
        done = subprocess.run([sys.executable, "-m", *words], cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return done.stdout.decode()

    python("scripts.generate")
    chosen = "NAT or test_every_case or test_every_terraform or test_repairs_are_granted or test_the_role_has_exactly"
    passed = python("pytest", "tests/kinds/test_conformance.py", "tests/test_iam.py", "-rp", "-k", chosen)
    assert "test_a_section_is_found_exported_heard_and_dealt_with_once[NAT gateway-tags]" in passed
