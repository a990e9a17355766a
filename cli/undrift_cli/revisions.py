"""Showing proposed revisions, asking, and storing them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from undrift.alerts.phrases import count
from undrift.aws.clients import Json
from undrift.controller.runtime import Runtime
from undrift.kinds.registry import kind_of, shown
from undrift.model.incident import Change, State
from undrift.model.resource import Baseline, changed
from undrift.operations.commit import Revision, commit
from undrift_cli.diffs import change_data, change_line, title
from undrift_cli.invocation import Writing
from undrift_cli.terminal import Line, indented

MAX_PAUSES_LISTED = 5  # A pause changes no baseline, so there is nothing to review in a long list.


def store(
    cli: Writing,
    revisions: Sequence[Revision],
    *,
    idle: str,
    also: Sequence[Line] = (),
    around: AbstractContextManager[None] | None = None,
    more: Json | None = None,
) -> bool:
    """`idle` says why there may be nothing to do, and `also` what `around` writes. True if it wrote."""
    written = bool(revisions or also) and cli.approve(_plan(revisions, also))
    if written:
        operator = cli.operator
        with around or nullcontext(), cli.term.progress("Storing", len(revisions)) as advance:
            commit(cli.runtime, revisions, operator, advance)
    ending: Line = "Dry run: nothing was written." if revisions or also else f"Nothing to do: {idle}."
    if written:
        ending = [
            (f"{revisions[0].state.title()} {count(len(revisions), 'resource')}." if revisions else "Done.", "green")
        ]
    data = cli.where | {"written": written, "resources": [_data(revision) for revision in revisions]}
    cli.term.result(data | (more or {}), [ending])
    return written


@contextmanager
def changing_scopes(runtime: Runtime, names: Collection[str], change: Callable[[], None]) -> Iterator[None]:
    """Scopes are not in a commit's transactions. They change first, and are put back if it fails."""
    earlier = {name: runtime.scopes.get(name) for name in names}
    try:
        change()
        yield
    except BaseException:
        for name, scope in earlier.items():
            runtime.scopes.put(name, scope)
        raise


def warn_of_wildcards(cli: Writing, arns: Sequence[str]) -> None:
    for arn in sorted({arn for arn in arns if "*" in arn or "?" in arn}):
        cli.term.warn(f"{arn} has a wildcard: anyone who can create a matching role or user can change baselines.")


def _settings(baseline: Baseline) -> dict[str, str]:
    """All of a baseline but its items, in a form that can be compared like them."""
    policy = baseline.policy
    lists = {
        "trust": policy.trust,
        "keep unlisted": policy.keep,
        "ignore": policy.ignore,
        "pin": baseline.pins,
        "guard section": baseline.sections,
    }
    listed = {f"{name} {value}": "" for name, values in lists.items() for value in values}
    return {"mode": policy.mode.value} | listed | {f"account of {ref}": note for ref, note in baseline.notes.items()}


def _policy_changes(revision: Revision) -> list[Change]:
    if not (revision.old and revision.new) or revision.first:
        return []
    old, new = _settings(revision.old.baseline), _settings(revision.new.baseline)
    return [Change(name, old.get(name), new.get(name)) for name in changed(old, new)]


def _changes(revision: Revision) -> list[Change]:
    return [shown(revision.resource, change) for change in revision.changes]


def _plan(revisions: Sequence[Revision], also: Sequence[Line]) -> Iterator[Line]:
    yield ""
    if len(revisions) > MAX_PAUSES_LISTED and revisions[0].state in (State.PAUSED, State.RESUMED):
        kinds = Counter(kind_of(revision.resource).name for revision in revisions)
        yield f"{count(len(revisions), 'resource')}: {', '.join(count(n, kind) for kind, n in kinds.most_common())}."
    else:
        yield from (line for revision in revisions for line in _lines(revision))
    yield ""
    # A revision's detail is its policy, or its pause. Most share one.
    details = Counter(revision.detail for revision in revisions if revision.detail)
    yield from (f"For {count(number, 'resource')}: {detail}" for detail, number in details.items())
    yield from also


def _lines(revision: Revision) -> Iterator[Line]:
    baseline, sign = revision.guard.baseline, "-" if not revision.new else "+" if revision.first else "~"
    facts = [baseline.items.get("tags/Name", ""), count(len(baseline.items), "item") * (sign != "~")]
    facts += [f"pins {', '.join(baseline.pins)}"] if baseline.pins and sign == "+" else []
    yield title(sign, revision.resource, ", ".join(filter(None, facts)))
    # The items of a resource that is adopted or forgotten are only what it has now.
    items = [] if revision.state in (State.ADOPTED, State.FORGOTTEN) else _changes(revision)
    yield from indented(map(change_line, [*_policy_changes(revision), *items]), "    ")


def _data(revision: Revision) -> Json:
    return {
        "resource": revision.resource,
        "action": revision.state,
        "revision": revision.new.baseline.revision if revision.new else None,
        "detail": revision.detail,
        "changes": change_data(_changes(revision)),
        "policy_changes": change_data(_policy_changes(revision)),
    }
