"""Installed as a user would install it, in a new environment, and run outside the checkout."""

import os
import subprocess
import sys

import pytest

import undrift
from undrift_sandbox.template import ROOT

UV = [sys.executable, "-m", "uv", "--quiet"]
PINS = ["--constraint", ROOT / "requirements.txt"]


class Home:
    def __init__(self, folder):
        self.folder, self.python = folder, folder / "venv/bin/python"
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)

    def install(self, requirement):
        pip = [self.python, "-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check"]
        done = subprocess.run([*pip, *PINS, requirement], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]

    def undrift(self, *words, **variables):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
        command = [self.folder / "venv/bin/undrift", *words]
        return subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)

    def runs_the_demo(self):
        done = self.undrift("demo")
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr
        return all(case in done.stdout for case in ("nacl", "egress", "failover", "tags", "hybrid", "waf"))


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def test_the_wheel_works_alone_and_runs_the_demo_with_its_extra(home):
    subprocess.run([*UV, "build", "--python", sys.executable, "--out-dir", home.folder, ROOT], check=True)
    (wheel,) = home.folder.glob("*.whl")  # Made from the source archive, so that is complete too.

    home.install(wheel)
    assert undrift.__version__ in home.undrift("--version").stdout
    completion = {"_UNDRIFT_COMPLETE": "complete_bash", "COMP_WORDS": "undrift hi", "COMP_CWORD": "1"}
    assert home.undrift(**completion).stdout.split() == ["history"]
    assert home.undrift("replay", min(ROOT.glob("events/*acl*.json"))).returncode == 0
    assert list(home.folder.glob("venv/lib/*/site-packages/undrift-*.dist-info/licenses/LICENSE"))
    bare = home.undrift("demo")
    assert (bare.returncode, "[sandbox]" in bare.stderr, "Traceback" in bare.stderr) == (2, True, False)

    home.install(f"{wheel}[sandbox]")
    assert home.runs_the_demo()


def test_the_last_commit_installs_from_a_git_url_and_runs_the_demo(home):
    home.install(f"undrift[sandbox] @ git+file://localhost{ROOT}")  # Older pips want a host.
    assert home.runs_the_demo()
