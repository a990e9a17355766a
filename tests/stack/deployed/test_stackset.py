"""What `make stackset` wrote: the template for StackSets, and the zip files that it names."""

import json
import subprocess
import time
import zipfile

import pytest

from tests.stack.deployed.emulator import Stack, eventually
from undrift_sandbox import triggers
from undrift_sandbox.callers import REGION
from undrift_sandbox.template import ROOT

FOLDER = ROOT / "dist" / "stackset"

# Imports the handlers with nothing but the standard library and the layer, and prints what had to be compiled.
COLD_START = """
import importlib.machinery, json, runpy, sys
layer, *handlers = sys.argv[1:]
sys.path.insert(0, layer)
compiled, loader = [], importlib.machinery.SourceFileLoader
original = loader.source_to_code
loader.source_to_code = lambda self, data, path, **more: compiled.append(path) or original(self, data, path, **more)
for handler in handlers:
    runpy.run_path(handler)
import aws_lambda_powertools.utilities.batch, undrift.alerts.topic, undrift.operations.scopes
print(json.dumps([path for path in compiled if path.startswith(layer)]))
"""


@pytest.fixture(scope="module")
def body():
    return (FOLDER / "template.json").read_text()


def test_it_has_no_transform_and_needs_no_url(body):
    assert "Transform" not in json.loads(body)
    assert "AWS::Serverless" not in body
    assert len(body.encode()) <= 51_200
    assert REGION not in body


def test_no_parameter_is_frozen_at_its_default(body):
    template = json.loads(body)
    used = json.dumps([template["Resources"], template["Conditions"]])
    assert [
        name for name in template["Parameters"] if f'"Ref": "{name}"' not in used and f"${{{name}}}" not in used
    ] == []


def test_it_deploys_with_every_option_and_sweeps(emulator, body):
    s3, bucket = emulator.client("s3"), f"fleet-{REGION}"
    s3.create_bucket(Bucket=bucket)
    for path in FOLDER.glob("code/*.zip"):
        s3.put_object(Bucket=bucket, Key=f"code/{path.name}", Body=path.read_bytes())
    everything = json.dumps(
        {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    )
    boundary = emulator.client("iam").create_policy(PolicyName="boundary", PolicyDocument=everything)["Policy"]["Arn"]
    parameters = {
        "CodeBucketPrefix": "fleet",
        "AlertEmail": "on-call@example.com",
        "CentralTopicArn": emulator.client("sns").create_topic(Name="central")["TopicArn"],
        "CreateDashboard": "true",
        "PermissionsBoundary": boundary,
        "SlackWebhook": "undrift-slack",
    }
    cloudformation = emulator.client("cloudformation")
    cloudformation.create_stack(
        StackName="fleet",
        TemplateBody=body,
        Capabilities=["CAPABILITY_IAM"],
        Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
    )
    eventually(lambda: "PROGRESS" not in cloudformation.describe_stacks(StackName="fleet")["Stacks"][0]["StackStatus"])
    events = cloudformation.describe_stack_events(StackName="fleet")["StackEvents"]
    assert [event["ResourceStatusReason"] for event in events if "FAILED" in event["ResourceStatus"]] == []

    reply = Stack(emulator, "fleet").invoke(triggers.scheduled("", time.time()), "RequestResponse")
    assert "FunctionError" not in reply, reply["Payload"].read()


def test_the_zipped_layer_is_complete_and_its_bytecode_is_still_valid(tmp_path):
    (archive,) = FOLDER.glob("code/CoreLayer-*.zip")
    with zipfile.ZipFile(archive) as zipped:
        zipped.extractall(tmp_path)
    assert not {"boto3", "pydantic"} & {path.name for path in (tmp_path / "python").iterdir()}
    python = [ROOT / ".venv-sam/bin/python", "-I", "-S", "-B", "-c", COLD_START]
    started = subprocess.run([*python, tmp_path / "python", *ROOT.glob("functions/*/app.py")], capture_output=True)
    assert started.returncode == 0, started.stderr.decode()
    assert json.loads(started.stdout) == []


def test_every_property_exists_in_the_regions_that_get_features_last():
    regions = ["us-gov-west-1", "cn-north-1", "mx-central-1", "ap-southeast-6"]
    lint = [ROOT / ".venv-sam/bin/cfn-lint", "--template", FOLDER / "template.json", "--regions", *regions]
    linted = subprocess.run(lint, capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout
