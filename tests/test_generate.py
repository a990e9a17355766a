"""`make generate`: what it writes from the declarations, and what it refuses."""

import json

import pytest
from msgspec.structs import replace

from scripts import generate
from undrift.kinds.base import WriteReach
from undrift.kinds.elb.load_balancer import KIND as BALANCER
from undrift_sandbox.template import Template

SOURCE = generate.TEMPLATE.read_text()


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """Stands in for template.yaml."""
    path = tmp_path / "template.yaml"
    path.write_text(SOURCE)
    monkeypatch.setattr(generate, "TEMPLATE", path)
    schema = tmp_path / generate.SCHEMA.name
    schema.write_text(generate.SCHEMA.read_text())
    monkeypatch.setattr(generate, "SCHEMA", schema)
    index = tmp_path / generate.INDEX.name
    index.write_text(generate.INDEX.read_text())
    monkeypatch.setattr(generate, "INDEX", index)
    return path


def with_web_acl(monkeypatch, **fields):
    web_acl, *others = BALANCER.sections
    monkeypatch.setattr(BALANCER, "sections", (replace(web_acl, **fields), *others))


def test_the_committed_template_is_current_and_fits():
    assert generate.filled(SOURCE) == SOURCE, "make generate"
    assert generate.oversized(SOURCE) == []
    assert json.loads(generate.INDEX.read_text()) == generate.index(), "make generate"


def test_a_stale_template_fails_the_check_and_is_rewritten_without_it(copy):
    edited = SOURCE.replace("        - ec2:CreateRoute\n", "")
    copy.write_text(edited)

    with pytest.raises(SystemExit, match=r"Stale: template\.yaml\. Run `make generate`"):
        generate.main(check=True)
    assert copy.read_text() == edited

    generate.main(check=False)
    assert copy.read_text() == SOURCE


def test_a_part_that_has_lost_its_comments_is_not_skipped():
    with pytest.raises(SystemExit, match="mark TagRule"):
        generate.filled(SOURCE.replace("# make generate: TagRule", ""))


def test_a_policy_that_would_be_too_large_is_refused_and_not_written(copy, monkeypatch):
    with_web_acl(monkeypatch, writes=tuple(f"wafv2:SomeLongActionName{n}" for n in range(100)))
    with pytest.raises(SystemExit, match=r"OnCallPolicy would have \d+ characters, and holds 6144"):
        generate.main(check=False)
    assert copy.read_text() == SOURCE


def test_a_pattern_that_would_be_too_large_is_refused(monkeypatch):
    more = (BALANCER.calls[0]._replace(name=f"SomeLongCallName{n}") for n in range(100))
    monkeypatch.setattr(BALANCER, "calls", (*BALANCER.calls, *more))
    (problem,) = generate.oversized(generate.filled(SOURCE))
    assert problem.startswith("ClusterRule would have")


@pytest.mark.parametrize("reach", [WriteReach.FIX, WriteReach.REPORT])
def test_no_policy_has_the_writes_of_a_section_that_the_function_does_not_revert(monkeypatch, reach):
    with_web_acl(monkeypatch, reach=reach)
    template = Template({}, generate.filled(SOURCE))
    for id in ("ReconcileRole", "OnCallPolicy"):
        granted = str(template.properties(id))
        assert "wafv2:GetWebACLForResource" in granted
        assert not any(word in granted for word in ("ssociateWebACL", "SetWebAcl", "regional/webacl"))
