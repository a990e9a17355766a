"""`forget`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from undrift.controller.runtime import Runtime
from undrift.operations import baselines, scopes
from undrift_cli.errors import Exit
from undrift_cli.invocation import Writing
from undrift_cli.revisions import changing_scopes, store
from undrift_cli.which import Which, scope_name, unguarded, was_guarded


def forget(cli: Writing, which: Which) -> Exit:
    """The resources themselves are not touched. What another guarded cluster shares is spared."""
    runtime, scope = cli.runtime, which.required().scope(cli)
    release = scopes.Release(which.guards(cli, or_let_go=True), {}, []) if which.ids else scopes.release(runtime, scope)
    if scope and not any(release) and not was_guarded(cli, scope):
        raise unguarded(cli, scope_name(scope))
    for resource, cluster in release.spared.items():
        cli.term.note(f"Sparing {resource}: cluster {cluster} shares it.")
    store(
        cli,
        baselines.forget(release.guards.values()),
        idle="nothing is guarded but what is shared" if release.spared else "nothing is guarded",
        also=[f"Sweeps will stop adopting newcomers in {scope_name(name)}." for name in release.scopes],
        around=_ending_scopes(runtime, release.scopes),
        more={"spared": release.spared},
    )
    return Exit.FINE


@contextmanager
def _ending_scopes(runtime: Runtime, names: list[str]) -> Iterator[None]:
    """Until a cluster is marked as forgotten, `GuardClusters` may give it a scope again."""
    with changing_scopes(runtime, names, partial(scopes.drop, runtime, names)):
        yield
    if runtime.settings.guard_clusters:
        scopes.drop(runtime, names)
