"""`undrift` runs a command line against the sandbox, whose functions keep working while the command waits."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

import pytest

from undrift.aws.clients import Aws
from undrift_cli.demo.stage import Delivering
from undrift_cli.invocation import Host
from undrift_cli.main import run


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refused(self, *phrases):
        """One clear line, and nothing else to trip over."""
        *_, last = self.err.splitlines()
        assert (self.status, last[:7]) == (2, "Error: "), self
        assert "Traceback" not in self.err
        assert all(phrase in last for phrase in phrases), last
        return True


@pytest.fixture
def command(capsys):
    """With no host, as from a shell: the environment says where AWS is."""

    def call(*words, host=None):
        capsys.readouterr()
        status = run([str(word) for word in words], host)
        return Ran(status, *capsys.readouterr())

    return call


@pytest.fixture
def undrift(box, command):
    return lambda *words, caller="operator": command(*words, host=Host(Aws(box.aws(caller).client, Delivering(box))))


@pytest.fixture
def spawn():
    """Starts the real program. Whatever still runs when the test ends is killed."""
    started = []

    def start(*words, env=None, **more):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | more
        line = [sys.executable, "-m", "undrift_cli", *map(str, words)]
        started.append(subprocess.Popen(line, env=env or os.environ, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def tag(box):
    """Sets a tag on an EC2 resource, and lets the functions deal with it."""

    def put(resource, value, caller="role-ci", key="team"):
        box.clock.sleep(2)
        box.client("ec2", caller).create_tags(Resources=[resource], Tags=[{"Key": key, "Value": value}])
        box.drain()

    return put


@pytest.fixture
def tags_of(box):
    def read(resource):
        found = box.client("ec2").describe_tags(Filters=[{"Name": "resource-id", "Values": [resource]}])["Tags"]
        return {tag["Key"]: tag["Value"] for tag in found}

    return read


@pytest.fixture
def group(box, undrift):
    """A guarded security group, tagged team=platform."""
    assert undrift("adopt", box.estate.alb_group, "--yes").status == 0
    return box.estate.alb_group
