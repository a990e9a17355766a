"""`adopt`."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from botocore.exceptions import BotoCoreError, ClientError

from undrift.alerts.phrases import count, listed
from undrift.aws.clients import Json
from undrift.controller.compare import existing, read_whole
from undrift.kinds.base import EDITION
from undrift.model.resource import NEW_POLICY, Mode, Refused
from undrift.model.scope import Scope
from undrift.operations import baselines, scopes
from undrift.operations.commit import Revision
from undrift.operations.discovery import discover
from undrift.operations.extend import extended, later_members, outdated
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
    extend: Annotated[
        bool,
        typer.Option(
            "--extend", help="Also add the sections and kinds that they lack. Alone, for all that is guarded."
        ),
    ] = False,
) -> Exit:
    """Of a resource that is already guarded, only the policy changes, and `--trust` replaces its list."""
    if extend and not (which.given or terraform or mode or trust):
        return _extend_all(cli)
    if which.given == bool(terraform):
        raise Refused(f"give either --terraform FILE, or {FORMS}")
    trust = [check_trust(arn.strip()) for arn in trust] if trust else None
    runtime, scope = cli.runtime, which.scope(cli)
    known = runtime.scopes.all().get(scope) if scope else None
    edition = known.edition if known and not extend else EDITION
    resources = _from_terraform(cli, terraform) if terraform else _chosen(cli, which, edition)
    with cli.term.progress("Reading", len(resources)) as advance:
        revisions = baselines.adopt(runtime, resources, mode, trust, advance, known.policy if known else None)
        revisions = extended(runtime, runtime.store.guards(resources), revisions) if extend else revisions
    resources = _worth_guarding(cli, resources, revisions, bool(scope))
    _warn_of_denials(cli, revisions)
    _warn_of_reverts(cli, revisions)
    warn_of_wildcards(cli, trust or ())
    _warn_of_no_trail(cli)
    suggested = _suggest_trust(cli, revisions)
    also, around = [], None
    if scope:
        also = _coverage(scope, known, edition, resources, mode, trust)
        remember = partial(scopes.remember, runtime, scope, resources, mode, trust, extend)
        around = changing_scopes(runtime, [scope], remember)
    idle = "already guarded under this policy" if resources else "there is nothing here that undrift guards"
    store(cli, revisions, idle=idle, also=also, around=around, more={"recent_writers": suggested})
    return Exit.FINE


def _extend_all(cli: Writing) -> Exit:
    """It adopts no newcomer, and nothing that was forgotten."""
    runtime, known, members = cli.runtime, cli.runtime.scopes.all(), {}
    with cli.term.progress("Reading"):
        revisions = extended(runtime, runtime.store.guards())
        for name in outdated(known):
            with suppress(Refused):  # Its cluster or VPC is gone.
                members[name] = later_members(runtime, name, known[name])
        for name, resources in members.items():
            taken = {revision.resource for revision in revisions}
            new = [resource for resource in resources if resource not in taken]
            revisions += baselines.adopt(runtime, new, inherited=known[name].policy)
    guarded = {revision.resource for revision in revisions}

    def remember() -> None:
        for name, resources in members.items():
            scopes.remember(runtime, name, guarded.intersection(resources), None, None, extend=True)

    _warn_of_denials(cli, revisions)
    also: list[Line] = [f"Sweeps will adopt newcomers of every kind in {scope_name(name)}." for name in members]
    store(cli, revisions, idle="nothing is lacking", also=also, around=changing_scopes(runtime, members, remember))
    return Exit.FINE


def _warn_of_denials(cli: Writing, revisions: Sequence[Revision]) -> None:
    for baseline in (revision.new.baseline for revision in revisions if revision.new):
        if baseline.unread:
            cli.term.warn(
                f"not allowed to read {listed(baseline.unread)} of {baseline.resource}, which stays unguarded."
            )


def _chosen(cli: Writing, which: Which, edition: int) -> list[str]:
    if which.ids:
        return which.resources(cli)
    with cli.term.progress("Finding resources"):
        return discover(cli.aws, which.scope(cli), edition)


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
    denied = {resource for resource, live in read_whole(cli.aws, empty).items() if live.denied}
    for resource in sorted(denied):
        cli.term.warn(f"skipping {resource}, which you are not allowed to read.")
    for resource in sorted(empty - denied):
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
    scope: str, known: Scope | None, edition: int, resources: list[str], mode: Mode | None, trust: list[str] | None
) -> list[Line]:
    """Empty if the scope is remembered just so already."""
    policy = with_policy(known.policy if known else NEW_POLICY, mode, trust)
    if known and (known.policy, known.edition) == (policy, edition) and set(resources) <= set(known.members):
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
