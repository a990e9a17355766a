"""What `paths` and `check` print for people, and for a pull request."""

import json
import re

from markdown_it import MarkdownIt

from tests.paths.plans import planned
from undrift.impact.evaluate import Verdict
from undrift.impact.network import Part
from undrift.impact.paths import Pair, Row
from undrift_cli.diagram import flowchart
from undrift_cli.formats import MAX_COMMENT, comment, prose

HOSTILE = '``` <img src=x> @all #1 [a](b) www.example.com *x* "] --> z|\n# y'


def markup_in(text):
    """Every kind of element that a CommonMark parser finds, and the text that is outside code."""
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    tokens = [token for block in blocks for token in (block.children or [block])]
    return {t.type.removesuffix("_open").removesuffix("_close") for t in tokens}, "".join(
        t.content for t in tokens if t.type == "text"
    )


def test_a_path_has_one_row_with_its_worst_verdict_and_the_pairs_that_differ(box, undrift, tcp_only):
    a, b, c = sorted(box.estate.private_subnets)
    tcp_only()

    lines = undrift("paths", "--cluster", "demo").out.splitlines()

    (row,) = (number for number, line in enumerate(lines) if "UDP 53" in line)
    assert lines[row].startswith("blocked  Cluster DNS")
    assert [line.strip() for line in lines[row + 2 : row + 5]] == [
        f"From {a} to {b}, {c}.",
        f"From {b} to {a}, {c}.",
        f"From {c} to {a}, {b}.",
    ]
    assert lines[-1] == "1 required path blocked."


def test_the_drawing_has_each_blocked_leg_with_its_cause(box, undrift, tcp_only):
    tcp_only()

    ran = undrift("paths", "--cluster", "demo", "--format", "mermaid")

    assert (ran.status, ran.out.splitlines()[:2]) == (1, ["```mermaid", "flowchart LR"])
    names = dict(re.findall(r'(n\d+)\["(subnet-\w+)"\]', ran.out))
    legs = re.findall(rf"(n\d+) ==>\|.*UDP 53.*{box.estate.acl}.*\| (n\d+)", ran.out)
    subnets = box.estate.private_subnets
    assert {(names[a], names[b]) for a, b in legs} == {(a, b) for a in subnets for b in subnets if a != b}
    assert undrift("paths", "--cluster", "demo", "--format", "mermaid", "--json").refused("only one")


def test_text_stays_text_in_a_drawing():
    pair = Pair(HOSTILE, HOSTILE + "2", Part.NODES, Part.OUTSIDE)
    lines = list(flowchart(HOSTILE, [Row(HOSTILE, "TCP 1", Verdict.BLOCKED, (), (), HOSTILE, True, (pair,))]))

    labels = [label for line in lines for label in re.findall(r'"(.*?)"', line)]
    assert len(labels) == 5
    assert all(re.fullmatch(r"([\w ,./'-]|#\d+;|<br>)*", label) for label in labels)
    assert not any("img" in re.sub(r'".*?"', "", line) for line in lines)


def test_drift_as_markdown_has_the_cut_and_keeps_a_tag_as_text(box, undrift, adopt, tcp_only):
    adopt()
    assert undrift("check", "--format", "markdown").out.startswith("### undrift: No drift in ")
    tcp_only("role-ci")
    box.client("ec2", "role-ci").create_tags(Resources=[box.estate.acl], Tags=[{"Key": "team", "Value": HOSTILE}])

    ran = undrift("check", "--format", "markdown")

    elements, text = markup_in(ran.out)
    assert (ran.status, "Cluster DNS (UDP 53) for demo was cut" in text) == (1, True)
    assert elements <= {"heading", "paragraph", "text", "code_inline", "strong", "bullet_list", "list_item", "fence"}
    assert "@all" in ran.out
    assert "@all" not in text


def test_a_plan_as_markdown(box, undrift, tmp_path):
    def check(*changes):
        (tmp_path / "plan").write_text(json.dumps({"format_version": "1.2", "resource_changes": changes}))
        ran = undrift("check", "--plan", tmp_path / "plan", "--format", "markdown")
        return ran.status, markup_in(ran.out)[1]

    status, text = check(planned("aws_nat_gateway", {"id": box.estate.nat_gateway}, None))
    assert (status, "Do not apply this plan" in text, "would be cut" in text) == (1, True, True)
    status, text = check(planned("aws_networkfirewall_firewall", None, {"name": "edge"}))
    assert (status, "not judged" in text, "cuts no path" in text) == (0, True, False)
    assert "cuts no path" in check()[1]


def test_a_sentence_shows_what_it_quotes_as_it_is():
    blocks = MarkdownIt("commonmark").parse(prose(f"Key {HOSTILE} was removed."))

    assert [block.type for block in blocks] == ["paragraph_open", "inline", "paragraph_close"]
    assert {token.type for token in blocks[1].children} == {"text", "code_inline"}
    assert "".join(token.content for token in blocks[1].children) == f"Key {HOSTILE} was removed.".replace("\n", "\\n")


def test_a_comment_fits_and_counts_what_it_leaves_out():
    text = comment("Drift", ["x" * 1000] * 100)

    assert len(text) < MAX_COMMENT + 100
    assert f"{100 - text.count('x' * 1000)} more did not fit" in text
