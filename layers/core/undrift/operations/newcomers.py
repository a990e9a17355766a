"""Keeping an adopted cluster or VPC covered as its resources come and go."""

from collections.abc import Collection, Sequence
from functools import partial
from hashlib import sha256

from msgspec import json
from msgspec.structs import replace

from undrift.aws.clients import halving, is_transient
from undrift.controller.compare import read_whole
from undrift.controller.runtime import Runtime
from undrift.kinds.registry import kind_of
from undrift.log import log
from undrift.model.resource import Live, Policy, Refused
from undrift.model.scope import Newcomer
from undrift.operations.baselines import adopt_as_read
from undrift.operations.commit import Revision, commit
from undrift.operations.discovery import discover

# A new resource is still being set up for a while. Adopted too soon, the rest of that would be drift.
SETTLED = 3600


def cover(runtime: Runtime, name: str) -> None:
    """Notes a scope's newcomers, and adopts those that have settled. If nothing is new, nothing is written."""
    version = runtime.scopes.version(name)
    if version is None:
        return
    scope = version.scope
    try:
        found = set(discover(runtime.aws, name))
    except Exception as error:
        if not isinstance(error, Refused) and not is_transient(error):
            raise
        # A cluster may be made again under its name, and the next sweep asks again.
        log.info("Could not look for newcomers", extra={"scope": name, "reason": str(error)})
        return
    strangers = found - set(scope.members)
    if not strangers and not scope.waiting:
        return
    taken = runtime.store.guards(strangers).keys() | (strangers & runtime.scopes.forgotten().keys())
    lives, now = _read(runtime, strangers - taken), runtime.clock.now()
    waiting = {}
    for resource, live in lives.items():
        if fingerprint := _fingerprint(live):
            earlier = scope.waiting.get(resource)
            waiting[resource] = (
                earlier if earlier and earlier.fingerprint == fingerprint else Newcomer(fingerprint, now)
            )
    settled = [lives[resource] for resource, newcomer in waiting.items() if now - newcomer.since >= SETTLED]
    revisions = _adoptions(runtime, settled, scope.policy, name)

    members = {*scope.members, *taken}
    if taken:  # A member that has left is kept only while it is guarded.
        members = (members & found) | runtime.store.guards(members - found).keys()
    new = replace(scope, members=tuple(sorted(members)), waiting=waiting)
    if new != scope or revisions:
        version = runtime.scopes.replace(version, new)  # Unless someone has forgotten it or changed its policy.
    if version and revisions and _committed(runtime, revisions):
        adopted = {revision.resource for revision in revisions}
        waiting = {resource: newcomer for resource, newcomer in waiting.items() if resource not in adopted}
        runtime.scopes.replace(version, replace(new, members=tuple(sorted(members | adopted)), waiting=waiting))


def _read(runtime: Runtime, resources: Collection[str]) -> dict[str, Live]:
    """One broken newcomer stops no other."""
    lives: dict[str, Live] = {}
    for part, found in halving(partial(read_whole, runtime.aws), sorted(resources), lambda e: not is_transient(e)):
        if isinstance(found, Exception):
            log.warning("Could not read a newcomer", exc_info=found, extra={"resource": part[0]})
        else:
            lives |= found
    return lives


def _fingerprint(live: Live) -> str:
    """Empty while it is changing, or has nothing to guard, as when a controller manages all of it."""
    baseline = kind_of(live.resource).adopt(live)
    if live.busy or live.deleting or not baseline.sections:
        return ""
    return sha256(json.encode(baseline, order="sorted")).hexdigest()[:16]


def _adoptions(runtime: Runtime, lives: Sequence[Live], policy: Policy, scope: str) -> list[Revision]:
    revisions = []
    for live in lives:
        try:
            revisions += adopt_as_read(runtime, [live], policy)
        except Refused as refusal:  # Such as one with an exclusive item that another baseline still claims.
            log.warning("Could not adopt a newcomer", extra={"resource": live.resource, "reason": str(refusal)})
    where = scope.replace("/", " ")
    return [
        replace(revision, detail=f"New in {where}, and unchanged for an hour. {revision.detail}")
        for revision in revisions
    ]


def _committed(runtime: Runtime, revisions: Sequence[Revision]) -> bool:
    try:
        commit(runtime, revisions, runtime.settings.role_arn)
    except Refused as refusal:  # Another scope or an operator adopted one first. The next sweep takes the rest.
        log.info("Newcomers were adopted meanwhile", extra={"reason": str(refusal)})
        return False
    return True
