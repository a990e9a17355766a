"""What a plan does to the paths of every cluster in the Region."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from undrift.aws.clients import Aws, Json
from undrift.impact.changes import on_the_network
from undrift.impact.cuts import cuts, losses
from undrift.impact.network import GROUPS, SUBNETS, TABLES, Cluster, Network
from undrift.impact.paths import MAX_PLACES, answers
from undrift.impact.survey import Survey, all_clusters, vpc_of
from undrift.kinds.ec2.endpoint import PRIVATE_DNS
from undrift.kinds.ec2.route_table import route_value
from undrift.model.finding import Finding
from undrift.model.incident import Change
from undrift.model.resource import Items, key_of, section_of, within
from undrift_cli.terraform.attributes import UNREAD, Guess
from undrift_cli.terraform.effects import Effects, NewEndpoint
from undrift_cli.terraform.resources import NEW_GROUP, NEW_SUBNET


class Traffic(NamedTuple):
    cut: list[Finding]
    worsened: list[Finding]  # Partly cut, or sent out of sight.
    new: list[str]  # The ids that stand for new endpoints,
    guessed: list[str]  # and those of them whose place is not known.
    unread: list[str]  # The clusters that it changes something near, and whose paths are not all known.


def traffic(aws: Aws, effects: Effects) -> Traffic:
    """Each VPC is read once, and all of the plan's changes are laid over it together."""
    by_vpc: dict[str, list[Json]] = defaultdict(list)
    for cluster in all_clusters(aws):
        if vpc_of(cluster) and cluster["arn"] not in effects.deleted and cluster["status"] != "DELETING":
            by_vpc[vpc_of(cluster)].append(cluster)
    new = {f"vpce-{number:017x}": endpoint for number, endpoint in enumerate(effects.endpoints)}
    found = Traffic([], [], list(new), [], [])
    for vpc, clusters in by_vpc.items():
        survey = Survey(aws, vpc, leaving=effects.deleted)
        before = survey.with_balancers(survey.network(clusters))
        planned = {resource: on_the_network(resource, _judged(effects, resource)) for resource in effects.changes}
        for name, endpoint in ((name, endpoint) for name, endpoint in new.items() if endpoint.vpc == vpc):
            described = {"VpcEndpointId": name, "ServiceName": endpoint.service, "VpcEndpointType": endpoint.type}
            endpoints = before.endpoints | {name: survey.endpoint(described)}
            before = replace(before, items=before.items | {name: {}}, endpoints=endpoints)
            planned[name] = [Change(ref, None, value) for ref, value in _items_of(endpoint, before).items()]
            found.guessed.extend([name] if any(isinstance(c.after, Guess) for c in planned[name]) else [])
        before = survey.with_references(before, [change.ref for its in planned.values() for change in its])
        changes = {
            resource: _changes(effects, before, resource, planned.get(resource, [])) for resource in before.items
        }
        if changes := {resource: its for resource, its in changes.items() if its}:
            after = _unsure(effects, before.overlaid(changes, "after"))
            cut = cuts(before, after, changes, opened=True)
            known = {(each.cluster, each.subject, each.ports) for each in cut}
            found.cut.extend(cut)
            found.unread.extend(cluster.arn for cluster in before.clusters if _is_unread(before, cluster))
            found.worsened.extend(
                f for f in losses(before, after, changes) if (f.cluster, f.subject, f.ports) not in known
            )
    return found


def _is_unread(network: Network, cluster: Cluster) -> bool:
    unread = (answer.unread for leg, answer in answers(network, cluster).items() if leg.path.required)
    return not 0 < len(cluster.places) <= MAX_PLACES or any(unread)


def _judged(effects: Effects, resource: str) -> Iterator[Change]:
    """A section that could gain anything loses nothing for certain, and is left as it is."""
    for change in effects.changes[resource].values():
        if change.before != change.after and (resource, section_of(change.ref)) not in effects.unread:
            yield change


def _items_of(endpoint: NewEndpoint, network: Network) -> Items:
    """Where its own resource does not say, separate associations may put it anywhere."""
    private = (endpoint.sections["dns"] or {}).get(key_of(PRIVATE_DNS), "false")
    if endpoint.type == "Gateway":
        items, anywhere = {}, {TABLES: sorted(set(network.table_of.values()))}
    else:
        items = {PRIVATE_DNS: Guess("true") if private is UNREAD else private}
        anywhere = {GROUPS: [NEW_GROUP], SUBNETS: [NEW_SUBNET]}
    for section, widest in anywhere.items():
        given = endpoint.sections[section]
        if given is None or UNREAD in given or (private is UNREAD and section != TABLES):
            given = dict.fromkeys(widest, Guess())
        items |= {f"{section}/{key}": value for key, value in given.items()}
    return items


def _changes(effects: Effects, network: Network, resource: str, planned: list[Change]) -> list[Change]:
    items = network.items[resource]
    if resource in effects.deleted and resource.startswith(("sg-", "vpce-")):
        # EC2 deletes a group only once nothing is in it, and Terraform revokes its rules before it tries.
        return on_the_network(resource, (Change(ref, value, None) for ref, value in items.items()))
    if resource in effects.deleted:
        planned = [change for change in planned if section_of(change.ref) == SUBNETS]
    lost = effects.lost_targets(network.vpc)
    dead = ((f"routes/{key}", to) for key, to in within(items, "routes").items() if to in lost)
    by_ref = {ref: Change(ref, to, route_value(to, blackhole=True)) for ref, to in dead}
    # A subnet that leaves an ACL for no other goes to the default one.
    note = network.default_acl if resource.startswith("acl-") else ""
    for change in planned:  # To the network, a guess is a value like any other.
        by_ref[change.ref] = Change(
            change.ref, change.before, None if change.after is None else str(change.after), note
        )
    return list(by_ref.values())


def _unsure(effects: Effects, network: Network) -> Network:
    """What is taken out of a network is unknown to its paths."""
    acl_of, table_of = (
        holders | {subnet: "" for subnet, to in effects.rehomed if to == prefix}
        for holders, prefix in ((network.acl_of, "acl-"), (network.table_of, "rtb-"))
    )
    items = {
        name: its for name, its in network.items.items() if not (name.startswith("pl-") and name in effects.deleted)
    }
    return replace(network, items=items, acl_of=acl_of, table_of=table_of)
