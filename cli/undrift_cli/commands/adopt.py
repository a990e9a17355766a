"""`adopt`."""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from botocore.exceptions import BotoCoreError, ClientError

from undrift.alerts.phrases import count
from undrift.aws.clients import Json
from undrift.controller.compare import existing
from undrift.model.resource import NEW_POLICY, Mode, Refused
from undrift.model.scope import Scope
from undrift.operations import baselines, scopes
from undrift.operations.commit import Revision
from undrift.operations.discovery import discover
from undrift.operations.trust import check_trust, with_policy
from undrift_cli import trails, writers
from undrift_cli.errors import Exit, explain
from undrift_cli.invocation import Writing
from undrift_cli.revisions import changing_scopes, store, warn_of_wildcards
from undrift_cli.terminal import COMMAND, Line, Span, columns, indented
from undrift_cli.terraform import resource_ids
from undrift_cli.which import FORMS, Which, scope_name


def adopt(
    cli: Writing,
    which: Which,
    terraform: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the ids from a state file or `terraform show -json`.")
    ] = None,
    mode: Annotated[
        Mode | None,
        typer.Option(
            case_sensitive=False,
            help="Revert nothing; console edits; those and anyone's cuts (the default); or all but trusted changes.",
        ),
    ] = None,
    trust: Annotated[
        list[str] | None,
        typer.Option(metavar="ARN", help="A role or user whose changes enter the baseline. Repeat it for each."),
    ] = None,
) -> Exit:
    """Of a resource that is already guarded, only the policy changes, and `--trust` replaces its list."""
    if which.given == bool(terraform):
        raise Refused(f"give either --terraform FILE, or {FORMS}")
    trust = [check_trust(arn.strip()) for arn in trust] if trust else None
    runtime, scope = cli.runtime, which.scope(cli)
    resources = _from_terraform(cli, terraform) if terraform else _chosen(cli, which)
    known = runtime.scopes.all().get(scope) if scope else None
    with cli.term.progress("Reading", len(resources)) as advance:
        revisions = baselines.adopt(runtime, resources, mode, trust, advance, known.policy if known else None)
    resources = _worth_guarding(cli, resources, revisions, bool(scope))
    _warn_of_reverts(cli, revisions)
    warn_of_wildcards(cli, trust or ())
    _warn_of_no_trail(cli)
    suggested = _suggest_trust(cli, revisions)
    also, around = [], None
    if scope:
        also = _coverage(scope, known, resources, mode, trust)
        around = changing_scopes(runtime, [scope], partial(scopes.remember, runtime, scope, resources, mode, trust))
    idle = "already guarded under this policy" if resources else "there is nothing here that undrift guards"
    store(cli, revisions, idle=idle, also=also, around=around, more={"recent_writers": suggested})
    return Exit.FINE


def _chosen(cli: Writing, which: Which) -> list[str]:
    if which.ids:
        return which.resources(cli)
    with cli.term.progress("Finding resources"):
        return discover(cli.aws, which.scope(cli))


def _from_terraform(cli: Writing, file: Path) -> list[str]:
    """A state can span Regions, and outlive its resources."""
    named = resource_ids(file)
    with cli.term.progress("Finding resources", len(named)) as advance:
        present = existing(cli.aws, named, advance)
    here = f"account {cli.place.account}, {cli.place.region}"
    if not present:
        raise Refused(f"{file} names nothing that undrift guards{f' and that exists in {here}' if named else ''}")
    for resource in named:
        if resource not in present:
            cli.term.warn(f"skipping {resource}, which does not exist in {here}.")
    return [resource for resource in named if resource in present]


def _worth_guarding(cli: Writing, resources: list[str], revisions: Sequence[Revision], covered: bool) -> list[str]:
    unrevised = set(resources) - {revision.resource for revision in revisions}
    empty = unrevised - cli.runtime.store.guards(unrevised).keys()
    for resource in sorted(empty):
        later = "A sweep adopts it once it has." if covered else "Adopt it again once it has."
        cli.term.warn(f"skipping {resource}, which has nothing to guard that a controller does not manage. {later}")
    return [resource for resource in resources if resource not in empty]


def _warn_of_reverts(cli: Writing, revisions: Sequence[Revision]) -> None:
    modes = list(Mode)
    for old, new in ((revision.old, revision.new) for revision in revisions if not revision.first):
        if old and new and modes.index(new.baseline.policy.mode) > modes.index(old.baseline.policy.mode):
            left = sorted(ref for ref, item in old.status.items.items() if item.drifting and not item.hold)
            if left:
                cli.term.warn(
                    f"{old.resource} has drift that this mode may now revert ({count(len(left), 'item')}, such as"
                    f" {left[0]}). To keep it, `accept` it first."
                )


def _coverage(
    scope: str, known: Scope | None, resources: list[str], mode: Mode | None, trust: list[str] | None
) -> list[Line]:
    """Empty if the scope is remembered just so already."""
    policy = with_policy(known.policy if known else NEW_POLICY, mode, trust)
    if known and known.policy == policy and set(resources) <= set(known.members):
        return []
    return [f"Sweeps will adopt newcomers in {scope_name(scope)}, in {policy.mode} mode."]


def _warn_of_no_trail(cli: Writing) -> None:
    try:
        if not trails.logging_trail(cli.aws):
            cli.term.warn(f"{trails.NO_TRAIL}. {trails.CURE}")
    except (ClientError, BotoCoreError) as error:
        cli.term.warn(f"could not check that a CloudTrail trail is logging: {explain(error)}")


def _suggest_trust(cli: Writing, revisions: Sequence[Revision]) -> list[Json]:
    guards = [revision.new for revision in revisions if revision.new and revision.first]
    if not guards:
        return []
    try:
        with cli.term.progress("Asking CloudTrail who writes to them"):
            found = writers.recent_writers(cli.runtime, guards)
    except (ClientError, BotoCoreError) as error:
        cli.term.warn(f"could not ask CloudTrail who writes to these resources: {explain(error)}")
        return []
    if found:
        rows: list[list[Span]] = [
            [(shlex.join(["--trust", writer.arn]), COMMAND), count(writer.calls, "call"), (writer.name, "dim")]
            for writer in found
        ]
        cli.term.note(
            "These wrote to the resources lately. Trust the ones that deploy them, so that baselines follow:",
            *indented(columns(rows)),
            "",
        )
    return [{"arn": writer.arn, "calls": writer.calls} for writer in found]
