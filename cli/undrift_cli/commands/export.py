"""`export`."""

import json
from collections.abc import Iterable, Sequence

from botocore.exceptions import BotoCoreError, ClientError

from undrift.impact.names import baseline_name, has_own_name, ids_in, read_names
from undrift.model.resource import Baseline
from undrift.operations.exports import Coverage, coverage, with_holds
from undrift_cli import baseline_file
from undrift_cli.errors import Exit, explain
from undrift_cli.invocation import Deployed
from undrift_cli.which import Which


def export(cli: Deployed, which: Which) -> Exit:
    """All of them, unless told which, with scopes, holds and what was forgotten. `import` takes the output back."""
    guards, now = which.guards(cli), cli.runtime.clock.now()
    baselines = [with_holds(guard, now) for guard in guards.values() if not guard.baseline.arrival]
    scopes, forgotten = Coverage({}, []) if which.ids else coverage(cli.runtime, which.scope(cli), guards)
    if cli.as_json:
        cli.term.file(_json(baseline_file.document(baselines, scopes, forgotten)))
    else:
        cli.term.file(baseline_file.dump(baselines, scopes, forgotten, _names(cli, baselines, [*scopes, *forgotten])))
    return Exit.FINE


def _names(cli: Deployed, baselines: Sequence[Baseline], others: Iterable[str]) -> dict[str, str]:
    """A baseline's own comes first, so that drift in a name does not change the file."""
    known = {baseline.resource: name for baseline in baselines if (name := baseline_name(baseline))}
    wanted = ids_in([*others, *(text for baseline in baselines for item in baseline.items.items() for text in item)])
    wanted |= {baseline.resource for baseline in baselines if has_own_name(baseline.resource)}
    try:
        return read_names(cli.aws, wanted - known.keys()).called | known
    except (BotoCoreError, ClientError) as error:
        cli.term.warn(f"some names are missing from the comments: {explain(error)}")
        return known


def _json(document: object) -> str:
    """JSON that is YAML too. What is unprintable is escaped, unless that takes a surrogate pair, which YAML lacks."""
    text = json.dumps(document, indent=2, ensure_ascii=False)
    return "".join(c if c.isprintable() or c == "\n" or c > "\uffff" else json.dumps(c)[1:-1] for c in text) + "\n"
