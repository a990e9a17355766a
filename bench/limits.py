"""Input past each stated limit, and how soon it is refused."""

import gzip
from collections.abc import Iterator
from pathlib import Path

from bench.processes import require
from bench.report import Table
from bench.rig import Rig
from undrift.operations.baselines import MAX_ITEMS


def _inputs(group: str) -> Iterator[tuple[str, str, bytes]]:
    start = f"version: 1\nresources:\n  {group}:\n    ingress:"
    levels = ["&a0 [x, x]", *(f"&a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 15))]
    rules = (f"\n      - {{protocol: tcp, ports: {port}, peer: 10.0.0.0/8}}" for port in range(MAX_ITEMS + 1))
    yield "An alias bomb", "import", f"{start} [{', '.join(levels)}]".encode()
    yield "YAML nested 100,000 deep", "import", f"{start} {'[' * 100_000}{']' * 100_000}".encode()
    yield "A baseline file of 200 MB", "import", b"#" * 200_000_000
    yield f"A baseline of {MAX_ITEMS + 1:,} items", "import", (start + "".join(rules)).encode()
    yield "A gzip bomb of 10 GB", "replay", gzip.compress(b" " * 10_000_000) * 1000
    yield "JSON nested 100,000 deep", "replay", b"[" * 100_000 + b"]" * 100_000
    yield "A state nested 100,000 deep", "adopt --terraform", b'{"resources":' + b"[" * 100_000 + b"]" * 100_000 + b"}"


def measure(scratch: Path) -> Iterator[Table]:
    rows, file = [], scratch / "input"
    with Rig() as rig:
        for name, command, content in _inputs(rig.estate.node_group):
            file.write_bytes(content)
            refusal = rig.undrift(*command.split(), file, status=2)
            said = " ".join(refusal.output.replace(str(file), "FILE").split())
            require("Traceback" not in said and "terminal" not in said, f"{name} was not refused clearly: {said}")
            rows.append((name, f"`{command}`", f"{refusal.cpu:.2f} s", said[:120]))
    yield Table("Refusals", ("Input", "Command", "CPU", "Message"), rows)
