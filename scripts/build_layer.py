"""Builds the Lambda layer into the given folder. `sam build` runs it, with the Python that Lambda will use."""

import compileall
import py_compile
import shutil
import subprocess
import sys
from pathlib import Path

from scripts.service_models import cut_models, operations_in

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "layers" / "core"
# Lambda's python3.13 runs on Amazon Linux 2023, whatever this machine is.
PLATFORMS = ("manylinux_2_28_x86_64", "manylinux2014_x86_64")


def install_dependencies(target: Path) -> None:
    platforms = [f"--platform={platform}" for platform in PLATFORMS]
    options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--no-compile", "--only-binary=:all:"]
    pins = SOURCE / "requirements.txt"
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *platforms, "-r", pins, "-t", target], check=True)
    shutil.rmtree(target / "bin", ignore_errors=True)


def compile_bytecode(target: Path) -> None:
    # Lambda cannot write bytecode, and zipping changes the times by which Python would usually check it.
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    if not compileall.compile_dir(target, ddir="/opt/python", force=True, quiet=1, invalidation_mode=unchecked):
        raise SystemExit("The layer holds a module that does not compile.")


def build(target: Path) -> None:
    install_dependencies(target)
    shutil.copytree(SOURCE / "undrift", target / "undrift", ignore=shutil.ignore_patterns("__pycache__"))
    sys.path.insert(0, str(target))  # The layer's own botocore reads its models.
    cut_models(target / "botocore" / "data", operations_in((ROOT / "template.yaml").read_text(encoding="utf-8")))
    compile_bytecode(target)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
