"""Writes what follows from the kinds' declarations: their index, parts of template.yaml, and the files' schema.

With `--check` it writes nothing, and fails if a file is stale.
"""

import json
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator

import yaml

from undrift.aws import cloudtrail
from undrift.aws.clients import Json
from undrift.impact import survey
from undrift.kinds.base import WriteReach
from undrift.kinds.registry import INDEX, all_kinds, index
from undrift_cli.baseline_file import json_schema
from undrift_cli.patterns import template_arn, template_patterns
from undrift_sandbox.callers import REGION
from undrift_sandbox.template import ROOT, Template

TEMPLATE, SCHEMA = ROOT / "template.yaml", ROOT / "docs" / "baseline.schema.json"
GENERATED = re.compile(r"^( *)# make generate: (\w+)\n.*?^ *# end\n", re.MULTILINE | re.DOTALL)

MAX_PATTERN = 2048
MAX_POLICY = {"AWS::IAM::ManagedPolicy": 6144, "AWS::IAM::Role": 10_240}
# Every option that adds to a policy.
OPTIONS = {
    "AlertEmail": "on-call@example.com",
    "CentralTopicArn": "arn:aws:sns:eu-west-1:111122223333:central",
    "SlackWebhook": "/undrift/slack-webhook",
}


class _Dumper(yaml.SafeDumper):
    """Indents lists, and writes text that holds `${…}` as `!Sub`."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("!Sub", text) if "${" in text else self.represent_str(text)


_Dumper.add_representer(str, _Dumper.represent_text)


def _granted(arns: Iterable[str]) -> list[str]:
    # In a shared VPC, an EC2 resource's ARN names the account that owns it.
    return [f"{template_arn(arn, '*') if arn.startswith('ec2:') else template_arn(arn)}*" for arn in sorted(set(arns))]


def _iam() -> Json:
    sections = [(kind, section) for kind in all_kinds() for section in kind.sections]
    written = [(kind, section) for kind, section in sections if section.reach is WriteReach.REVERT]
    reads = {action for kind, section in sections for action in (*kind.reads, *section.reads)}
    return {
        "Actions": {
            "Read": sorted({*reads, *cloudtrail.READS, *survey.READS}),
            "Repair": sorted({action for _, section in written for action in section.writes}),
            "RepairUnscoped": sorted({action for _, section in written for action in section.unscoped_writes}),
            "Resize": sorted({action for _, section in written for action in section.resize_writes}),
            "Undo": sorted({action for _, section in written for action in section.undo_writes}),
        },
        "RepairResources": _granted(arn for kind, section in written for arn in (kind.arn, *section.other_arns)),
        "UndoResources": _granted(
            arn for kind, section in written if section.undo_writes for arn in (kind.arn, *section.other_arns)
        ),
    }


def filled(template: str) -> str:
    """The template, with each part between `# make generate: NAME` and `# end` written afresh."""
    parts = _iam() | template_patterns()
    if unplaced := parts.keys() - {match[2] for match in GENERATED.finditer(template)}:
        raise SystemExit(f"template.yaml has lost the comments that mark {', '.join(sorted(unplaced))}.")

    def part(match: re.Match[str]) -> str:
        body = yaml.dump(parts[match[2]], Dumper=_Dumper, sort_keys=False, width=200)
        return textwrap.indent(f"# make generate: {match[2]}\n{body}# end\n", match[1])

    return GENERATED.sub(part, template)


def _longest(text: str) -> int:
    """Its length in the partition and Region with the longest names, and in a StackSet's stack."""
    text = re.sub(r"(arn(?::|%3A))aws", r"\1aws-us-gov", text.replace(REGION, "ap-southeast-10"))
    # That stack has a UUID in its name, and CloudFormation adds a suffix to each resource's.
    return len(re.sub(r"(?<=[:/])undrift", f"StackSet-undrift-{'u' * 36}-{'s' * 13}", text))


def _sizes(template: Template) -> Iterator[tuple[str, int, int]]:
    for id in template.ids("AWS::Events::Rule"):
        yield id, _longest(json.dumps(template.properties(id).get("EventPattern"))), MAX_PATTERN
    for type, limit in MAX_POLICY.items():
        for id in template.ids(type):
            properties = template.properties(id)
            documents = [each["PolicyDocument"] for each in properties.get("Policies", [properties])]
            # IAM does not count white space.
            yield id, sum(_longest(json.dumps(each, separators=(",", ":"))) for each in documents), limit


def oversized(template: str) -> list[str]:
    """A sentence for each pattern or policy that AWS could refuse."""
    sizes = _sizes(Template(OPTIONS, template))
    return [
        f"{id} would have {size} characters, and holds {most}: split it." for id, size, most in sizes if size > most
    ]


def main(check: bool) -> None:
    template = filled(TEMPLATE.read_text(encoding="utf-8"))
    if problems := oversized(template):
        raise SystemExit("\n".join(problems))
    files = {TEMPLATE: template, SCHEMA: json.dumps(json_schema(), indent=2) + "\n"}
    files[INDEX] = json.dumps(index(), indent=2) + "\n"
    stale = [path for path, text in files.items() if path.read_text(encoding="utf-8") != text]
    if check and stale:
        raise SystemExit(f"Stale: {', '.join(path.name for path in stale)}. Run `make generate`.")
    for path in stale:
        path.write_text(files[path], encoding="utf-8")


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["--check"]):
        raise SystemExit("usage: python -m scripts.generate [--check]")
    main(check="--check" in sys.argv)
