"""The paths that a set of changes cuts, and the fewest changes that reopen them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from undrift.impact.evaluate import Answer, Verdict
from undrift.impact.legs import Leg, Needs, Path, needs_of, port_of
from undrift.impact.network import Changes, Cluster, Network, Part
from undrift.impact.paths import NEGLIGIBLE, answers
from undrift.kinds.ec2 import group
from undrift.kinds.registry import kind_of
from undrift.model.finding import Code, Culprit, Finding, FindingKind
from undrift.model.incident import Change
from undrift.model.packets import Service

ROUNDING = 1e-12
DOWN, OUT_OF_SIGHT, UP = range(3)  # How a leg stands.

Edit = tuple[str, Change]  # With its resource.
Worsened = tuple[Leg, Answer, Answer]  # Before and after.
Gains = dict[tuple[str, Leg], Answer]  # By cluster and leg.


def cuts(
    before: Network, after: Network, changes: Changes, also: Network | None = None, opened: bool = False
) -> list[Finding]:
    """The legs that are cut in `after` and in `also`. With `opened`, on the ports that `before` opens to the control
    plane too.
    """
    found: list[Finding] = []
    for cluster in before.clusters:
        needs = needs_of(before, cluster, opened)
        cut = list(_newly_cut(before, after, cluster, needs))
        if cut and also:
            still = _paired(answers(also, cluster, needs), {leg: was for leg, was, _ in cut})
            kept = {leg for leg, there, was in still if _is_cut(was, there)}
            cut = [each for each in cut if each[0] in kept]
        found += _findings(Code.BLOCKED, cluster, cut, changes)
    return found


def losses(before: Network, after: Network, changes: Changes) -> list[Finding]:
    """As `cuts`, for required paths alone, and counting those that only get worse or can no longer be followed.

    A path that could not be read before counts as one that may work.
    """
    found = []
    for cluster in before.clusters:
        by_code: dict[Code, list[Worsened]] = defaultdict(list)
        for leg, was, now in _compared(before, after, cluster):
            if leg.path.required and (code := _loss(was, now)):
                by_code[code].append((leg, was, now))
        found += [finding for code in Code for finding in _findings(code, cluster, by_code[code], changes)]
    return found


def _loss(was: Answer, now: Answer) -> Code | None:
    if now.share < was.share * (1 - NEGLIGIBLE):
        return Code.BLOCKED if now.down else Code.NARROWED
    if now.down and now.detour < was.detour * (1 - ROUNDING):  # A proxy may be at any one address.
        return Code.NARROWED if now.detour else Code.BLOCKED
    if now.sure < (1 if was.unread and not now.unread else was.sure) * (1 - NEGLIGIBLE):
        return Code.DIVERTED
    return None


def lasting_cuts(healthy: Network, before: Network, changes: Changes) -> list[Finding]:
    """The required paths that meet these changes, and are cut before and after them but not when `healthy`."""
    after = before.overlaid(changes, "after")
    found: list[Finding] = []
    for cluster in before.clusters:
        needs = needs_of(before, cluster)
        down = {leg: was for leg, was in answers(before, cluster).items() if leg.path.required and was.down}
        best = {leg: _rank(well) for leg, well, _ in _paired(answers(healthy, cluster, needs), down)}
        cut = {leg: was for leg, was in down.items() if _rank(was) < best.get(leg, UP)}
        met = [
            (leg, was, now)
            for leg, now, was in _paired(answers(after, cluster, needs), cut)
            if _rank(now) < best.get(leg, UP) and was.used != now.used
        ]
        found += _findings(Code.BLOCKED, cluster, met, changes)
    return found


def any_blocked(network: Network, among: Callable[[Leg], bool] = lambda leg: leg.path.required) -> bool:
    """As far as undrift can see, so also where a proxy may serve the leg."""
    found = (pair for cluster in network.clusters for pair in answers(network, cluster).items())
    return any(among(leg) and answer.down for leg, answer in found)


def reopened(network: Network, edits: Iterable[Edit]) -> Gains:
    """The required legs that are cut for want of these edits, with their answers after them."""
    after = network.overlaid(by_resource(edits), "after")
    return {
        (cluster.arn, leg): answer
        for cluster in network.clusters
        for leg, answer, _ in _newly_cut(after, network, cluster, needs_of(after, cluster))
        if leg.path.required
    }


def revived(network: Network, edits: Sequence[Edit]) -> Gains:
    """As `reopened`, with the legs that lose most of their connections for want of these edits."""
    after = network.overlaid(by_resource(edits), "after")
    return reopened(network, edits) | {
        (cluster.arn, leg): now
        for cluster in network.clusters
        for leg, was, now in _compared(network, after, cluster)
        if leg.path.required and not now.unread and 0 < was.share < now.share / 2
    }


def fewest(
    network: Network, edits: Sequence[Edit], gains: Callable[[Network, Sequence[Edit]], Gains] = reopened
) -> list[Edit]:
    """Edits that reopen what they all would, and none of which can be spared. Earlier ones are spared first."""
    if not edits or not (goal := gains(network, edits)):
        return []
    # A rule only ever allows, so one that no reopened connection uses plays no part.
    used = {item[:2] for answer in goal.values() for item in answer.used}
    kept = [(r, change) for r, change in edits if (r, change.ref) in used or kind_of(r) is not group.KIND]
    for edit in list(kept):
        rest = [other for other in kept if other != edit]
        got = gains(network, rest)
        # A way to where a proxy may be is no substitute for one that is seen to work.
        if all(key in got and _rank(got[key]) >= _rank(answer) for key, answer in goal.items()):
            kept = rest
    return kept


def by_resource(edits: Iterable[Edit]) -> dict[str, list[Change]]:
    changes = defaultdict(list)
    for resource, change in edits:
        changes[resource].append(change)
    return changes


def _findings(code: Code, cluster: Cluster, worsened: Iterable[Worsened], changes: Changes) -> Iterator[Finding]:
    """One for each path, the worst to lose first."""
    culprits = {(r, c.ref): Culprit(r, c.ref, c.after is None) for r, its in changes.items() for c in its}
    ends: dict[tuple[Path, Service], set[str]] = defaultdict(set)
    blamed: dict[tuple[Path, Service], set[tuple[str, str]]] = defaultdict(set)
    for leg, was, now in worsened:
        key, bulk = (leg.path, leg.service), code is Code.BLOCKED and now.pinhole
        ends[key] |= {leg.client.name, f"the bulk of {leg.server.name}" if bulk else leg.server.name}
        # A TCP-only entry no longer matches DNS, and the final deny does. The entry is what changed.
        blamed[key] |= {item[:2] for item in was.used ^ now.used} & culprits.keys()
    for key in sorted(ends, key=lambda key: (list(Path).index(key[0]), key[1])):
        (path, service), places = key, tuple(sorted(ends[key]))
        items = tuple(culprits[item] for item in sorted(blamed[key] or culprits))
        yield Finding(
            FindingKind.CUT, code, items, cluster.name, path.title, (port_of(service),), places, path.required
        )


def _paired(earlier: Mapping[Leg, Answer], later: Mapping[Leg, Answer]) -> Iterator[Worsened]:
    """A change can move the end of a leg that is not a node's: to other groups, another subnet or another endpoint.

    Then the leg is compared with the one to the same subnet, or else with the best that had its purpose.
    """
    alike: dict[object, Answer] = {}
    if later.keys() - earlier.keys():
        for leg, answer in sorted(earlier.items(), key=lambda pair: (pair[1].sure, pair[1].share, pair[1].detour)):
            alike |= dict.fromkeys(_purposes(leg), answer)
    for leg, now in later.items():
        if was := earlier.get(leg) or next((alike[key] for key in _purposes(leg) if key in alike), None):
            yield leg, was, now


def _purposes(leg: Leg) -> tuple[object, object]:
    fixed, moving = (leg.server, leg.client) if leg.client.part is Part.CONTROL_PLANE else (leg.client, leg.server)
    purpose = (leg.path, leg.service, leg.use, leg.translated, fixed.place or fixed.name)
    return (purpose, moving.name), purpose


def _compared(before: Network, after: Network, cluster: Cluster) -> Iterator[Worsened]:
    return _paired(answers(before, cluster), answers(after, cluster, needs_of(before, cluster)))


def _newly_cut(before: Network, after: Network, cluster: Cluster, needs: Needs) -> Iterator[Worsened]:
    down = {leg: now for leg, now in answers(after, cluster, needs).items() if now.down}
    return (each for each in _paired(answers(before, cluster, needs) if down else {}, down) if _is_cut(*each[1:]))


def _rank(answer: Answer) -> int:
    return UP if not answer.down else OUT_OF_SIGHT if answer.detour else DOWN


def _is_cut(was: Answer, now: Answer) -> bool:
    """A path through a transit gateway can be cut, and so can one that only a proxy could serve.

    Of one whose earlier state is not known, nothing is claimed.
    """
    return not was.unread and was.verdict is not Verdict.BLOCKED and _rank(now) < _rank(was)
