"""template.yaml, with its intrinsic functions worked out for the sandbox's account."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from undrift.aws.clients import Json
from undrift_sandbox.callers import ACCOUNT, REGION

STACK = "undrift"

_PACKAGE = Path(__file__).parent
# A wheel carries the template and the handlers with it; a checkout has them at its root.
ROOT = _PACKAGE / "stack" if (_PACKAGE / "stack").is_dir() else _PACKAGE.parents[1]

PSEUDO = {
    "AWS::AccountId": ACCOUNT,
    "AWS::NoValue": None,
    "AWS::Partition": "aws",
    "AWS::Region": REGION,
    "AWS::StackName": STACK,
    "AWS::URLSuffix": "amazonaws.com",
}
ARNS = {
    "AWS::CloudWatch::Alarm": "cloudwatch:{}:alarm:",
    "AWS::DynamoDB::Table": "dynamodb:{}:table/",
    "AWS::Events::Rule": "events:{}:rule/",
    "AWS::IAM::Role": f"iam::{ACCOUNT}:role/",
    "AWS::IAM::ManagedPolicy": f"iam::{ACCOUNT}:policy/",
    "AWS::KMS::Key": "kms:{}:key/",
    "AWS::Logs::LogGroup": "logs:{}:log-group:",
    "AWS::Serverless::Function": "lambda:{}:function:",
    "AWS::SNS::Topic": "sns:{}:",
    "AWS::SQS::Queue": "sqs:{}:",
}


class _ShortForms(yaml.SafeLoader):
    """Reads `!Sub x` as `{"Fn::Sub": x}`."""

    def intrinsic(self, name: str, node: Any) -> Json:
        value: Any
        if isinstance(node, yaml.MappingNode):
            value = self.construct_mapping(node, deep=True)
        elif isinstance(node, yaml.SequenceNode):
            value = self.construct_sequence(node, deep=True)
        else:
            value = self.construct_scalar(node)
        return {name if name in ("Ref", "Condition") else f"Fn::{name}": value}


_ShortForms.add_multi_constructor("!", _ShortForms.intrinsic)


@cache
def _parsed(text: str) -> Any:
    return yaml.load(text, _ShortForms)


def description() -> str:
    return str(_parsed((ROOT / "template.yaml").read_text(encoding="utf-8"))["Description"])


class Template:
    def __init__(self, parameters: Mapping[str, str], text: str | None = None) -> None:
        """`text` stands in for the file's."""
        self._source = _parsed(text or (ROOT / "template.yaml").read_text(encoding="utf-8"))
        declared = self._source.get("Parameters", {})
        if unknown := parameters.keys() - declared.keys():
            raise ValueError(f"template.yaml has no parameter {', '.join(sorted(unknown))}")
        defaults = {name: str(each.get("Default", "")) for name, each in declared.items()}
        self._values = PSEUDO | defaults | dict(parameters)

    def ids(self, type: str) -> list[str]:
        """The logical ids of the resources of one type that these parameters deploy."""
        resources = self._source["Resources"].items()
        return [id for id, resource in resources if resource["Type"] == type and self._exists(resource)]

    def properties(self, id: str) -> Json:
        return dict(self.resolve(self._source["Resources"][id].get("Properties", {})))

    def function(self, id: str) -> Json:
        """A function's properties, over the template's globals."""
        shared, own = self.resolve(self._source.get("Globals", {}).get("Function", {})), self.properties(id)
        first, second = (each.get("Environment", {}).get("Variables", {}) for each in (shared, own))
        return {**shared, **own, "Variables": {name: str(value) for name, value in (first | second).items()}}

    def outputs(self) -> dict[str, str]:
        declared = self._source["Outputs"].items()
        return {name: str(self.resolve(each["Value"])) for name, each in declared if self._exists(each)}

    def name(self, id: str) -> str:
        resource = self._source["Resources"][id]
        properties = resource.get("Properties", {})
        given = properties.get(resource["Type"].rpartition("::")[2] + "Name") or properties.get("Name")
        return str(self.resolve(given) or f"{STACK}-{id}")

    def arn(self, id: str) -> str:
        prefix = ARNS.get(self._source["Resources"][id]["Type"], "other:{}:")
        return "arn:aws:" + prefix.format(f"{REGION}:{ACCOUNT}") + self.name(id)

    def resolve(self, node: Any) -> Any:
        if isinstance(node, list):
            pairs = ((raw, self.resolve(raw)) for raw in node)
            return [value for raw, value in pairs if value is not None or raw is None]
        if not isinstance(node, dict):
            return node
        if len(node) == 1:
            ((name, argument),) = node.items()
            if name.startswith("Fn::") or (name in ("Ref", "Condition") and isinstance(argument, str)):
                return self._intrinsic(name.removeprefix("Fn::"), argument)
        return {key: value for key, raw in node.items() if (value := self.resolve(raw)) is not None}

    def _exists(self, declared: Json) -> bool:
        return "Condition" not in declared or bool(self._intrinsic("Condition", declared["Condition"]))

    def _intrinsic(self, name: str, argument: Any) -> Any:
        if name == "If":
            return self.resolve(argument[1 if self._intrinsic("Condition", argument[0]) else 2])
        functions: Json = {
            "And": all,
            "Condition": lambda condition: self.resolve(self._source["Conditions"][condition]),
            "Equals": lambda pair: str(pair[0]) == str(pair[1]),
            "FindInMap": lambda keys: self._source["Mappings"][keys[0]][keys[1]][keys[2]],
            "GetAtt": lambda path: self._look_up(path if isinstance(path, str) else ".".join(path)),
            "Join": lambda pair: pair[0].join(pair[1]),
            "Not": lambda one: not one[0],
            "Or": any,
            "Ref": self._look_up,
            "Select": lambda pair: pair[1][int(pair[0])],
            "Split": lambda pair: pair[1].split(pair[0]),
            "Sub": lambda sub: self._substitute(sub, {}) if isinstance(sub, str) else self._substitute(*sub),
        }
        return functions[name](self.resolve(argument))

    def _substitute(self, text: str, values: Json) -> str:
        return re.sub(r"\$\{([^!}]+)}", lambda m: str(values[m[1]] if m[1] in values else self._look_up(m[1])), text)

    def _look_up(self, reference: str) -> Any:
        if reference in self._values:
            return self._values[reference]
        id, _, attribute = reference.partition(".")
        match self._source["Resources"][id]["Type"], attribute:
            case "AWS::SQS::Queue", "" | "QueueUrl":
                return f"https://sqs.{REGION}.amazonaws.com/{ACCOUNT}/{self.name(id)}"
            case (_, "Arn" | "TopicArn") | ("AWS::SNS::Topic" | "AWS::IAM::ManagedPolicy", ""):
                return self.arn(id)
        return self.name(id)
