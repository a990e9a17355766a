"""Runs the cases, and says how each ended."""

from collections.abc import Sequence
from contextlib import ExitStack, chdir
from tempfile import TemporaryDirectory

from msgspec import to_builtins

from undrift.alerts.phrases import count
from undrift.aws.clients import Json
from undrift_cli.demo.cases import CASES
from undrift_cli.demo.stage import DELIVERY, Stage, Unexpected
from undrift_cli.terminal import COMMAND, Terminal
from undrift_sandbox import FakeClock, Sandbox


def perform(term: Terminal, names: Sequence[str]) -> list[Json]:
    term.say(
        "An emulated AWS account holds an EKS cluster named demo, with undrift's real functions behind it.",
        [(f"Its clock is simulated, and gives each CloudTrail event {DELIVERY} s to arrive.", "dim")],
    )
    with TemporaryDirectory() as folder, chdir(folder):
        results = [_play(term, name) for name in names]
    if failed := [result["case"] for result in results if not result["ok"]]:
        term.say("", [(f"Did not end as it should: {', '.join(failed)}.", "bold red")])
    else:
        ending = f"{count(len(results), 'case')} ended as expected."
        term.say("", [(ending, "bold green"), " To try your own edits: ", ("undrift sandbox", COMMAND)])
    return results


def _play(term: Terminal, name: str) -> Json:
    title, script = CASES[name]
    term.say("", [(f" {name} ", "bold reverse"), (f" {title}", "bold")])
    failure = None
    with ExitStack() as running:
        with term.progress("Building the account"):
            stage = Stage(running.enter_context(Sandbox(clock=FakeClock())), term)
        try:
            script(stage)
        except Unexpected as error:
            failure = str(error)
            stage.show([[(f"✗ {failure}", "bold red")]])
    alerts = to_builtins(stage.alerts)
    return {"case": name, "ok": failure is None, "failure": failure, "checks": stage.checks, "alerts": alerts}
