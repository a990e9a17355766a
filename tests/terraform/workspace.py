"""Real Terraform and the real CLI, as other processes beside a sandbox.

Opt in by setting TERRAFORM_PREFIX to a directory that holds the AWS provider under plugins/, as conda-forge's
`terraform-provider-aws` package installs it. `terraform` itself is taken from its bin/, or else from the PATH.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

PREFIX = os.environ.get("TERRAFORM_PREFIX")
NEEDS_TERRAFORM = pytest.mark.skipif(not PREFIX, reason="needs Terraform: run `make test-terraform`")
CALLER, PIPELINE = "role-atlantis", "arn:aws:iam::123456789012:role/atlantis"
TICK = 0.1
EKS_STEP = 10  # Of the sandbox's seconds a tick, while Terraform only waits for EKS.
IDLE = 2  # Real seconds with no write, after which it is taken to be waiting.
LONGEST = 15 * 60  # In real seconds, for one command.


class Workspace:
    def __init__(self, box, folder, configuration):
        self.box, self.folder, self.variables = box, folder, {}
        self.on_write = lambda: None  # Called soon after anyone has written to the account.
        prefix = Path(PREFIX).resolve()
        self._terraform = shutil.which("terraform", path=prefix / "bin") or "terraform"
        shutil.copytree(Path(__file__).with_name(configuration), folder, dirs_exist_ok=True)
        self.terraform("init", f"-plugin-dir={prefix / 'plugins'}")

    def undrift(self, *arguments):
        return self._run("operator", [Path(sys.executable).with_name("undrift"), *arguments], subprocess.Popen.wait)

    def terraform(self, *arguments):
        """The sandbox's clock stands still, and nothing is delivered."""
        return self._run(CALLER, [self._terraform, *arguments], subprocess.Popen.wait)

    def apply(self, *options, **variables):
        """undrift runs meanwhile. A variable keeps its value in later commands."""
        self.variables |= variables
        command = [self._terraform, "apply", "-auto-approve", "-no-color", *options, *self._variables()]
        self._run(CALLER, command, self._keep_time)

    def planned(self):
        """The addresses of the resources that an apply would change."""
        self.terraform("plan", "-out=plan.bin", "-no-color", *self._variables())
        changes = json.loads(self.terraform("show", "-json", "plan.bin"))["resource_changes"]
        return [each["address"] for each in changes if each["change"]["actions"] != ["no-op"]]

    def ids(self):
        return json.loads(self.terraform("output", "-json", "ids"))

    def writes_by_undrift(self):
        history, function = self.box.account.history, self.box.reconcile.caller
        return [record["eventName"] for record in history if record["userIdentity"]["accessKeyId"] == function]

    def _variables(self):
        return [f"-var={name}={value}" for name, value in self.variables.items()]

    def _run(self, caller, command, wait):
        environment = self.box.environment(caller) | {"TF_CLI_CONFIG_FILE": os.devnull}
        out, err = self.folder / "stdout", self.folder / "stderr"
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=stdout, stderr=stderr)
            try:
                wait(process, LONGEST)
            finally:
                process.terminate()
                process.wait()
        assert process.returncode == 0, out.read_text() + err.read_text()
        return out.read_text()

    def _keep_time(self, process, timeout):
        """The sandbox's clock keeps pace with the real one, but hurries through the minutes that EKS takes."""
        account, seen = self.box.account, 0
        started = written = time.monotonic()
        while process.poll() is None:
            if time.monotonic() > started + timeout:
                raise subprocess.TimeoutExpired(process.args, timeout)
            time.sleep(TICK)
            if len(account.history) > seen:
                seen, written = len(account.history), time.monotonic()
                self.on_write()
            waits = account.pending or any(update.ends > self.box.clock.now() for update in account.updates)
            self.box.advance(EKS_STEP if waits and time.monotonic() > written + IDLE else TICK)
