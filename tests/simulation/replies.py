"""Replies to reads, kept until a write could change them. An older one that is still kept serves as a stale read."""

import pickle
from bisect import bisect_right
from collections import defaultdict

# The topic of each read that is frequent. Any other read is of the topic "other", which every write changes.
TOPICS = {
    "DescribeSecurityGroups": "groups",
    "DescribeSecurityGroupRules": "groups",
    "DescribeNetworkAcls": "acls",
    "DescribeRouteTables": "tables",
    "DescribeSubnets": "subnets",
    "DescribeNatGateways": "nats",
    "DescribeVpcs": "vpcs",
    "DescribeVpcEndpoints": "vpcs",
    "DescribeLaunchTemplateVersions": "vpcs",
    "DescribeInstances": "instances",
    "DescribeNetworkInterfaces": "instances",
    "DescribeAutoScalingGroups": "scaling",
    "ListClusters": "cluster",
    "DescribeCluster": "cluster",
    "ListNodegroups": "nodegroups",
    "DescribeNodegroup": "nodegroups",
    "DescribeLoadBalancers": "balancers",
    "DescribeLoadBalancerAttributes": "balancers",
    "GetWebACLForResource": "balancers",
    "ListWebACLs": "balancers",
    "ListResourcesForWebACL": "balancers",
}
EVERYTHING = ("other", *dict.fromkeys(TOPICS.values()))
# The topic that shows a resource, by a part of its id.
SHOWN_BY = {
    ":cluster/": "cluster",
    ":nodegroup/": "nodegroups",
    ":autoScalingGroup:": "scaling",
    ":loadbalancer/": "balancers",
    "sg-": "groups",
    "acl-": "acls",
    "rtb-": "tables",
    "subnet-": "subnets",
    "nat-": "nats",
    "vpc-": "vpcs",
    "i-": "instances",
}
# What a write changes besides the resources whose items differ after it, by a part of its name. Ids of rules and
# associations, free addresses and an update's status are in replies, but not among the items.
ALSO_CHANGES = {
    "SecurityGroup": ("groups",),
    "NetworkAcl": ("acls",),
    "Route": ("tables",),
    "NatGateway": ("nats", "instances", "subnets"),
    "Address": (),
    "Tag": (),
    "WebACL": (),
    "LoadBalancerAttributes": (),
    "UpdateClusterConfig": ("cluster",),
    "UpdateNodegroupConfig": ("nodegroups",),
    "SetDesiredCapacity": ("nodegroups",),
    "RunInstances": (),
}


def topic_of_read(service, operation):
    return "balancers" if service == "elbv2" else TOPICS.get(operation, "other")


def topic_of(resource):
    return next(topic for part, topic in SHOWN_BY.items() if part in resource)


def topics_changed(operation, items):
    """A write that is not known here changes everything, so a new kind is slow before it is wrong."""
    also = next((topics for part, topics in ALSO_CHANGES.items() if part in operation), EVERYTHING)
    topics = {"other", *also, *(topic_of(item.resource) for item in items)}
    if any(item.name in ("fact/instance", "settings/min_size", "settings/max_size") for item in items):
        topics.add("scaling")
    if any(item.name == "fact/instance" for item in items):
        topics.add("subnets")
    return topics


class Replies:
    """`untouched` answers for the account as it was before the story, and stories share its replies.

    Whether a stale reply is to be had depends on this story alone, or a seed would not replay.
    """

    def __init__(self, cloud, untouched):
        self._cloud, self._untouched = cloud, untouched
        self._changed_at = defaultdict(list)
        self._kept = {}

    def changed(self, topics, now):
        for topic in topics:
            self._changed_at[topic].append(now)

    def read(self, service, operation, params, since):
        """The oldest reply that was true at some moment after `since`, and when it ceased to be, if it has."""
        key, times = (service, operation, repr(params)), self._changed_at[topic_of_read(service, operation)]
        version = bisect_right(times, since)
        while 0 < version < len(times) and (key, version) not in self._kept:
            version += 1
        if version == 0:
            reply = self._untouched(key, service, operation, params)
        elif (reply := self._kept.get((key, version))) is None:
            reply = self._kept[key, version] = ask(self._cloud, service, operation, params)
        return pickle.loads(reply), times[version] if version < len(times) else None


def ask(cloud, service, operation, params):
    """Pickled, so that each reader gets a copy of its own."""
    reply = cloud.call("reader", service, operation, params)
    return pickle.dumps({name: value for name, value in reply.items() if name != "ResponseMetadata"})
