"""The processes under measurement. Their CPU time and memory are read from outside, through Linux."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from undrift.aws.clients import Json

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("BENCH_BUILD", ROOT / ".aws-sam" / "build"))
PEERS = ROOT / ".venv-bench"
PYTHON = PEERS / "bin" / "python"  # For every handler.
UNDRIFT = ROOT / ".venv" / "bin" / "undrift"


class Invalid(Exception):
    """A side did not do the job, so its figures mean nothing."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise Invalid(what)


class Code(NamedTuple):
    handler: str
    folders: Sequence[Path]  # The import path. The first is the working directory.
    environment: Mapping[str, str]


class Function:
    """One execution environment. Like Lambda's, it cannot write bytecode."""

    def __init__(self, code: Code) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [PYTHON, "-SBP", Path(__file__).with_name("host.py"), code.handler],
            cwd=code.folders[0],
            env={**code.environment, "PYTHONPATH": os.pathsep.join(map(str, code.folders))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()
        self._log.close()

    def invoke(self, event: Json, timeout: float = 240) -> None:
        assert self._process.stdin
        assert self._process.stdout
        print(json.dumps([event, timeout]), file=self._process.stdin, flush=True)
        if not self._process.stdout.readline():
            self._log.seek(0)
            raise Invalid(f"the handler failed:\n{self._log.read().decode()[-3000:]}")

    def cpu(self) -> float:
        """Seconds since it started, in all its threads. The clock's id is clock_getcpuclockid's."""
        return time.clock_gettime(~self._process.pid << 3 | 2)

    def peak_mib(self) -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self._process.pid}/status").read_text())[0]) / 1024


class Run(NamedTuple):
    wall: float
    cpu: float
    output: str


def run(command: Sequence[str | Path], environment: Mapping[str, str], status: int = 0, cwd: Path = ROOT) -> Run:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=errors
        )
        _, ending, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(ending)
        out.seek(0)
        errors.seek(0)
        output, said = out.read(), errors.read()
    require(process.returncode == status, f"{command[:3]} exited {process.returncode}: {output[-1000:]}{said[-2000:]}")
    return Run(wall, usage.ru_utime + usage.ru_stime, output if status != 2 else said)
