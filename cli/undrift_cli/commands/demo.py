"""`demo`, which brings an AWS account of its own."""

from enum import StrEnum
from typing import Annotated

import typer

from undrift_cli.errors import Exit
from undrift_cli.extras import require_sandbox
from undrift_cli.invocation import Offline


class Case(StrEnum):
    NACL = "nacl"
    EGRESS = "egress"
    FAILOVER = "failover"
    TAGS = "tags"
    HYBRID = "hybrid"
    WAF = "waf"
    ACCESS = "access"


def demo(
    cli: Offline, case: Annotated[Case | None, typer.Argument(case_sensitive=False, help="Run only this one.")] = None
) -> Exit:
    """Real clients, the real handlers and these same commands, with no AWS account. Exits 1 if a case goes wrong."""
    require_sandbox()
    with cli.term.progress("Loading the sandbox"):
        from undrift_cli.demo.show import perform
    results = perform(cli.term, [case] if case else list(Case))
    cli.term.result(results, [])
    return Exit.of(not all(result["ok"] for result in results))
