"""When each resource was made, joined the cluster, was guarded and was deleted."""

from tests.simulation.state import DISCOVERY, Item, named, section

EXISTS = "fact/exists"


def _turn(record, resource, value):
    item = Item(resource, EXISTS)
    return next((write for write in record.writes_to(item) if write.changes[item][1] == value), None)


def creation(record, resource):
    """The write that made it. None if it is older than the story."""
    return _turn(record, resource, "")


def deletion(record, resource):
    return _turn(record, resource, None)


def created(record):
    return [(resource, write) for write in record.writes for resource in _turned(write, "")]


def deleted(record):
    return [(resource, write) for write in record.writes for resource in _turned(write, None)]


def _turned(write, value):
    return [item.resource for item, (_, new) in write.changes.items() if item.name == EXISTS and new == value]


def adoption(record, resource):
    """The first export that has it, or None."""
    return next((export for export in record.exports if resource in export.resources), None)


def is_member(state, resource):
    """Of the cluster, as docs/clusters.md has it, for the kinds that stories make."""
    if Item(resource, EXISTS) not in state:
        return False
    if resource.startswith(("acl-", "rtb-")):
        return any(is_member(state, subnet) for subnet in section(state, resource, "subnets"))
    (cluster,) = (arn.rpartition("/")[2] for arn in named(state, "fact/control_plane"))
    tagged = Item(resource, f"tags/kubernetes.io/cluster/{cluster}") in state
    return tagged or ":nodegroup/" in resource or state.get(Item(resource, f"tags/{DISCOVERY}")) == cluster
