"""The paths that a set of changes cuts, and the fewest changes that reopen them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from undrift.impact.evaluate import Answer, Verdict
from undrift.impact.network import INTERNET, Changes, Cluster, Network
from undrift.impact.paths import Leg, Path, answers
from undrift.kinds.ec2 import group
from undrift.kinds.registry import kind_of
from undrift.model.finding import Code, Culprit, Finding, FindingKind
from undrift.model.incident import Change
from undrift.model.resource import Items

# With only so many addresses left, such as a partner's, a way to the internet is as good as cut.
FEW_ADDRESSES = 1 << 16
# A write may lose this part of a path's connections: one port or a small public network, but no node of a /24.
NEGLIGIBLE = 0.001

Edit = tuple[str, Change]  # With its resource.
Worsened = tuple[Leg, Answer, Answer]  # Before and after.
Gains = dict[tuple[str, Leg], Answer]  # By cluster and leg.


def cuts(before: Network, after: Network, changes: Changes, also: Network | None = None) -> list[Finding]:
    """A leg is cut if it was not blocked before, and is blocked after and in `also`. Being unknown is no cut."""
    return [
        finding
        for cluster in before.clusters
        for finding in _findings(Code.BLOCKED, cluster, _newly_blocked(before, after, cluster, also), changes)
    ]


def losses(before: Network, after: Network, changes: Changes) -> list[Finding]:
    """As `cuts`, for required paths alone, and counting those that only get worse or can no longer be followed.

    A path that could not be read before counts as one that may work.
    """
    found = []
    for cluster in before.clusters:
        by_code: dict[Code, list[Worsened]] = defaultdict(list)
        later = answers(after, cluster, before.items[cluster.arn])
        for leg, was, now in _paired(answers(before, cluster), later):
            if leg.path.required and now.share < was.share * (1 - NEGLIGIBLE):
                by_code[Code.BLOCKED if _is_cut(leg, now) else Code.NARROWED].append((leg, was, now))
            elif leg.path.required and now.sure < (1 if was.unread and not now.unread else was.sure) * (1 - NEGLIGIBLE):
                by_code[Code.DIVERTED].append((leg, was, now))
        found += [finding for code in Code for finding in _findings(code, cluster, by_code[code], changes)]
    return found


def lasting_cuts(healthy: Network, before: Network, changes: Changes) -> list[Finding]:
    """The required paths that meet these changes, and are blocked before and after them but not when `healthy`."""
    after = before.overlaid(changes, "after")
    found: list[Finding] = []
    for cluster in before.clusters:
        never, blocked, still = (
            _blocked(each, cluster, before.items[cluster.arn]) for each in (healthy, before, after)
        )
        legs = _paired({leg: was for leg, was in blocked.items() if leg not in never}, still)
        met = [(leg, was, now) for leg, was, now in legs if leg.path.required and was.used != now.used]
        found += _findings(Code.BLOCKED, cluster, met, changes)
    return found


def any_blocked(network: Network, among: Callable[[Path], bool] = lambda path: path.required) -> bool:
    found = (pair for cluster in network.clusters for pair in answers(network, cluster).items())
    return any(among(leg.path) and _is_cut(leg, answer) for leg, answer in found)


def reopened(network: Network, edits: Iterable[Edit]) -> Gains:
    """The required legs that are blocked, and would not be after these edits, with their answers then."""
    after = network.overlaid(by_resource(edits), "after")
    return {
        (cluster.arn, leg): answer
        for cluster in network.clusters
        for leg, answer, _ in _newly_blocked(after, network, cluster)
        if leg.path.required
    }


def revived(network: Network, edits: Sequence[Edit]) -> Gains:
    """As `reopened`, with the legs that lose most of their connections for want of these edits."""
    after = network.overlaid(by_resource(edits), "after")
    return reopened(network, edits) | {
        (cluster.arn, leg): now
        for cluster in network.clusters
        for leg, was, now in _paired(answers(network, cluster), answers(after, cluster, network.items[cluster.arn]))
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
        if gains(network, rest).keys() >= goal.keys():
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
    ends: dict[Path, set[str]] = defaultdict(set)
    blamed: dict[Path, set[tuple[str, str]]] = defaultdict(set)
    for leg, was, now in worsened:
        bulk = code is Code.BLOCKED and now.servers
        ends[leg.path] |= {leg.client.name, f"the bulk of {leg.server.name}" if bulk else leg.server.name}
        # A TCP-only entry no longer matches DNS, and the final deny does. The entry is what changed.
        blamed[leg.path] |= {item[:2] for item in was.used ^ now.used} & culprits.keys()
    for path in (path for path in Path if path in ends):
        items, places = tuple(culprits[item] for item in sorted(blamed[path] or culprits)), tuple(sorted(ends[path]))
        yield Finding(FindingKind.CUT, code, items, cluster.name, path.title, (path.port,), places, path.required)


def _paired(earlier: Mapping[Leg, Answer], later: Mapping[Leg, Answer]) -> Iterator[Worsened]:
    # When the private endpoint is switched, the same nodes reach the API at another place. The best way counts.
    ranked = sorted(earlier.items(), key=lambda pair: (pair[1].sure, pair[1].share))
    by_client = {(leg.path, leg.client.place): answer for leg, answer in ranked}
    for leg, now in later.items():
        if was := earlier.get(leg) or by_client.get((leg.path, leg.client.place)):
            yield leg, was, now


def _blocked(network: Network, cluster: Cluster, wanted: Items) -> dict[Leg, Answer]:
    return {leg: answer for leg, answer in answers(network, cluster, wanted).items() if _is_cut(leg, answer)}


def _newly_blocked(
    before: Network, after: Network, cluster: Cluster, also: Network | None = None
) -> Iterator[Worsened]:
    blocked = _blocked(after, cluster, before.items[cluster.arn])
    if blocked and also:
        still = _blocked(also, cluster, before.items[cluster.arn])
        blocked = {leg: answer for leg, answer in blocked.items() if leg in still}
    earlier = answers(before, cluster) if blocked else {}
    # A path through a transit gateway can be cut. Of one whose earlier state is not known, nothing is claimed.
    passable = {leg: was for leg, was in earlier.items() if not was.unread and not _is_cut(leg, was)}
    return _paired(passable, {leg: now for leg, now in blocked.items() if leg in passable or leg not in earlier})


def _is_cut(leg: Leg, answer: Answer) -> bool:
    narrowed = leg.server.name == INTERNET and 0 < answer.servers <= FEW_ADDRESSES
    return narrowed or answer.verdict is Verdict.BLOCKED
