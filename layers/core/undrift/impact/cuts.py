"""The paths that a set of changes cuts, in words."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from undrift.impact.evaluate import Answer, Verdict
from undrift.impact.network import INTERNET, Changes, Cluster, Network
from undrift.impact.paths import Leg, Path, answers
from undrift.kinds.registry import kind_of
from undrift.model.incident import Change
from undrift.model.resource import Items

MAX_NAMED = 6
# With only so many addresses left, such as a partner's, a way to the internet is as good as cut.
FEW_ADDRESSES = 1 << 16


class Cut(NamedTuple):
    rank: int  # The worst has the lowest.
    resource: str
    sentence: str


def listed(names: Iterable[str], most: int = MAX_NAMED) -> str:
    all_names = list(dict.fromkeys(names))
    shown = all_names if len(all_names) <= most else [*all_names[:most], f"{len(all_names) - most} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def named(resource: str, change: Change) -> str:
    return kind_of(resource).section(change.ref).phrase(resource, change)


def cuts(
    before: Network, after: Network, changes: Changes, tense: str = "was", also: Network | None = None
) -> list[Cut]:
    """A leg is cut if it was not blocked before, and is blocked after and in `also`. Being unknown is no cut."""
    by_item = {(resource, change.ref): change for resource, its in changes.items() for change in its}
    found = []
    for cluster in before.clusters:
        ends: dict[Path, set[str]] = defaultdict(set)
        culprits: dict[Path, set[tuple[str, str]]] = defaultdict(set)
        for leg, was, now in _newly_blocked(before, after, also, cluster):
            ends[leg.path] |= {leg.client.name, f"the bulk of {leg.server.name}" if now.servers else leg.server.name}
            # A TCP-only entry no longer matches DNS, and the final deny does. The entry is what changed.
            culprits[leg.path] |= {item[:2] for item in was.used ^ now.used} & by_item.keys()
        for path, names in ends.items():
            blamed = sorted(culprits[path] or by_item)
            where = f"{'between' if len(names) > 1 else 'within'} {listed(sorted(names))}"
            by = listed((named(item[0], by_item[item]) for item in blamed), 3)
            sentence = f"{path.subject} ({path.port}) for {cluster.name} {tense} cut {where} by {by}."
            found.append(Cut(list(Path).index(path), blamed[0][0], sentence))
    return sorted(found)


def _blocked(network: Network, cluster: Cluster, wanted: Items) -> dict[Leg, Answer]:
    found = answers(network, cluster, wanted)
    return {leg: answer for leg, answer in found.items() if not answer.unread and _is_cut(leg, answer)}


def _newly_blocked(
    before: Network, after: Network, also: Network | None, cluster: Cluster
) -> Iterator[tuple[Leg, Answer, Answer]]:
    blocked = _blocked(after, cluster, before.items[cluster.arn])
    if blocked and also:
        still = _blocked(also, cluster, before.items[cluster.arn])
        blocked = {leg: answer for leg, answer in blocked.items() if leg in still}
    earlier = answers(before, cluster) if blocked else {}
    # A path through a transit gateway can be cut. Of one whose earlier state is not known, nothing is claimed.
    passable = {leg: answer for leg, answer in earlier.items() if not answer.unread and not _is_cut(leg, answer)}
    # When the private endpoint is switched, the same nodes reach the API at another place.
    by_client = {(leg.path, leg.client.place): answer for leg, answer in passable.items()}
    for leg, now in blocked.items():
        if was := passable.get(leg) if leg in earlier else by_client.get((leg.path, leg.client.place)):
            yield leg, was, now


def _is_cut(leg: Leg, answer: Answer) -> bool:
    narrowed = leg.server.name == INTERNET and 0 < answer.servers <= FEW_ADDRESSES
    return narrowed or answer.verdict is Verdict.BLOCKED
