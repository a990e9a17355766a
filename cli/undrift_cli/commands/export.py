"""`export`."""

import json

from undrift_cli import baseline_file
from undrift_cli.errors import Exit
from undrift_cli.invocation import Deployed
from undrift_cli.which import Which


def export(cli: Deployed, which: Which) -> Exit:
    """All of them, unless told which. `import` takes the output back."""
    baselines = [guard.baseline for _, guard in sorted(which.guards(cli).items()) if not guard.baseline.arrival]
    cli.term.file(_json(baseline_file.document(baselines)) if cli.as_json else baseline_file.dump(baselines))
    return Exit.FINE


def _json(document: object) -> str:
    """JSON that is YAML too. What is unprintable is escaped, unless that takes a surrogate pair, which YAML lacks."""
    text = json.dumps(document, indent=2, ensure_ascii=False)
    return "".join(c if c.isprintable() or c == "\n" or c > "\uffff" else json.dumps(c)[1:-1] for c in text) + "\n"
