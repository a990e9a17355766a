"""Rules about the engine's source that the import contracts cannot state."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest

import undrift
from undrift.kinds.registry import all_kinds

ENGINE = Path(undrift.__file__).parent
SOURCES = {str(path.relative_to(ENGINE)): path.read_text() for path in sorted(ENGINE.rglob("*.py"))}
OUTSIDE = [name for name in SOURCES if not name.startswith(("kinds/", "impact/"))]

# The modules of kinds/ that are about no one kind.
NEUTRAL = {f"undrift.kinds.{module}" for module in ("base", "controllers", "events", "registry")}
SECTIONS = "|".join(sorted({name for kind in all_kinds() for name in kind.section_names}))
NAMES = "|".join(kind.name for kind in all_kinds())
PREFIXES = "|".join(kind.prefix for kind in all_kinds() if kind.prefix)
# aws/ pages through EC2's listings for every kind, and every caller has an IAM ARN, so those names give none away.
SERVICES = "|".join(sorted({kind.arn.partition(":")[0] for kind in all_kinds()} - {"ec2", "iam"}))
NAMING = re.compile(rf"^({SECTIONS})(/|$)|\b({NAMES})s?\b|(?<![\w-])({PREFIXES})|(^|:)({SERVICES})(:|$)")


def leaks(source):
    """The imports of one kind's modules, and the strings that name a kind, a section or an id prefix."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    found = []
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            modules = (".".join(f"{package}{alias.name}".split(".")[:3]) for alias in node.names)
            found += [module for module in modules if module.startswith("undrift.kinds.") and module not in NEUTRAL]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
            found += [node.value] if NAMING.search(node.value) else []
    return found


@pytest.mark.parametrize("module", OUTSIDE)
def test_only_kinds_and_impact_name_a_kind_a_section_or_an_id_prefix(module):
    assert leaks(SOURCES[module]) == []


@pytest.mark.parametrize(
    ("source", "leaked"),
    [
        ("from undrift.kinds.eks import cluster", ["undrift.kinds.eks"]),
        ("from undrift.kinds import registry, tags", ["undrift.kinds.tags"]),
        ("import undrift.kinds.ec2.acl", ["undrift.kinds.ec2"]),
        ("section_of(ref) != 'tags'", ["tags"]),
        ("ref = f'web_acl/{key}'", ["web_acl/"]),
        ("resource.startswith('sg-')", ["sg-"]),
        ("arn.split(':')[2] == 'eks'", ["eks"]),
        ("say('The load balancer is open.')", ["The load balancer is open."]),
        ("'''Such as a subnet, or sg-0a1b.'''\nfrom undrift.kinds.base import Kind", []),
        ('say("Make that service\'s settings match.")', []),
    ],
)
def test_what_counts_as_naming_one(source, leaked):
    assert leaks(source) == leaked


def test_a_types_name_means_one_thing():
    modules = defaultdict(list)
    for module, source in SOURCES.items():
        for name in re.findall(r"^(?:class )?([A-Z][a-z]\w*)(?:[(:]| = )", source, re.MULTILINE):
            modules[name].append(module)
    assert {name: found for name, found in modules.items() if len(found) > 1} == {}
