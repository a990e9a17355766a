import pytest

from tests.engine.scene import CI
from undrift.kinds.tags import Tag
from undrift.model.resource import Refused, within

EC2 = ["vpc", "acl", "node_group", "private_route_table"]


@pytest.mark.parametrize("name", [*EC2, "subnet"])
def test_ec2_tags_are_restored_and_removed(scene, name):
    resource = scene.adopt(scene.estate.private_subnets[0] if name == "subnet" else getattr(scene.estate, name))
    scene.tag(resource, "team", "mine")
    scene.tag(resource, "Name", None)
    scene.tag(resource, "temporary", "")
    scene.box.drain()

    assert scene.live(resource).items() >= scene.baseline(resource).items.items()
    assert scene.drift(resource) == {}


def test_deleting_every_tag_with_one_bare_call_is_reverted(scene):
    vpc = scene.adopt(scene.estate.vpc)
    scene.ec2().delete_tags(Resources=[vpc])
    scene.box.drain()

    assert within(scene.live(vpc), "tags") == {"Name": "demo-vpc", "team": "platform"}


@pytest.mark.parametrize("which", ["cluster", "nodegroup"])
def test_eks_tags_are_repaired_and_reserved_ones_never_touched(scene, which):
    arn = scene.adopt(scene.estate.cluster_arn if which == "cluster" else scene.estate.nodegroup_arns[0])
    scene.box.seed_tags(arn, {"aws:cloudformation:stack-name": "other", "AWS:odd": "case"})
    scene.box.client("eks").tag_resource(resourceArn=arn, tags={"team": "mine", "extra": "1"})
    scene.box.advance(600)

    assert scene.drift(arn) == {}
    stored, sent = within(scene.baseline(arn).items, "tags"), [list(w.params.values())[1:] for w in scene.writes()]
    assert "aws:" not in repr([stored, sent]).lower()
    assert "aws:cloudformation:stack-name" in scene.box.client("eks").list_tags_for_resource(resourceArn=arn)["tags"]
    assert scene.outcomes() == ["reverted"]


@pytest.mark.parametrize("key", ["aws:cloudformation:stack-name", "AWS:anything"])
def test_a_baseline_cannot_hold_a_reserved_tag(key):
    with pytest.raises(Refused, match="reserved"):
        Tag(key, "x").text()


def test_a_scaling_groups_tag_comes_back_with_its_flag(scene):
    def tag(key, propagate):
        name = scene.estate.scaling_groups[0]
        return {"ResourceId": name, "ResourceType": "auto-scaling-group", "Key": key, "PropagateAtLaunch": propagate}

    scaling = scene.box.client("autoscaling")
    scaling.create_or_update_tags(Tags=[tag("team", True) | {"Value": "platform"}])
    arn = scene.adopt(scene.estate.scaling_group_arns[0])
    scaling.create_or_update_tags(
        Tags=[tag("team", False) | {"Value": "platform"}, tag("extra", True) | {"Value": "1"}]
    )
    scene.box.drain()

    assert (scene.live(arn)["tags/team"], scene.drift(arn)) == ("platform (propagated)", {})


def test_a_console_edit_to_a_controllers_tag_never_deletes_it(scene):
    group = scene.adopt(scene.estate.node_group)
    scene.tag(group, "kubernetes.io/cluster/demo", "owned", "role-karpenter")
    scene.box.drain()
    scene.tag(group, "kubernetes.io/cluster/demo", "shared")
    scene.box.advance(600)

    assert "tags/kubernetes.io/cluster/demo" in scene.live(group)


def test_the_discovery_tag_is_guarded(scene):
    group = scene.adopt(scene.estate.node_group)
    scene.tag(group, "karpenter.sh/discovery", None)
    scene.box.drain()

    assert scene.live(group)["tags/karpenter.sh/discovery"] == "demo"


def test_at_fifty_tags_the_extra_one_goes_first(scene):
    vpc = scene.estate.vpc
    scene.ec2().create_tags(Resources=[vpc], Tags=[{"Key": f"k{n}", "Value": "v"} for n in range(48)])
    scene.adopt(vpc)
    scene.tag(vpc, "k0", None)
    scene.tag(vpc, "extra", "v")
    scene.box.advance(120)

    assert scene.drift(vpc) == {}


def test_the_tagging_api_is_heard(scene):
    vpc = scene.adopt(scene.estate.vpc)
    arn = f"arn:aws:ec2:us-east-1:123456789012:vpc/{vpc}"
    scene.box.client("resourcegroupstaggingapi", "role-ci").tag_resources(ResourceARNList=[arn], Tags={"team": "ci"})
    scene.box.events[:] = [event for event in scene.box.events if event["source"] == "aws.tagging"]
    scene.box.drain()

    assert [(incident.caller.arn, incident.call) for incident in scene.incidents()] == [(CI, "TagResources")]


def test_ignore_patterns_hide_items_from_every_caller(scene):
    vpc = scene.adopt(scene.estate.vpc)
    scene.rewrite(vpc, policy={"ignore": ("tags/cost-*",)})
    scene.tag(vpc, "cost-center", "7")
    scene.box.advance(600)

    assert (scene.live(vpc)["tags/cost-center"], scene.incidents()) == ("7", [])


@pytest.mark.parametrize("marked", [True, False], ids=["marked as the console's", "unmarked"])
@pytest.mark.parametrize("order", [1, -1], ids=["passed on first", "its own first"])
def test_tag_editors_edit_is_the_consoles_whichever_event_comes_first(scene, order, marked):
    box, vpc = scene.box, scene.adopt(scene.estate.vpc)
    arn = f"arn:aws:ec2:us-east-1:123456789012:vpc/{vpc}"
    box.client("resourcegroupstaggingapi").tag_resources(ResourceARNList=[arn], Tags={"team": "mine"})
    passed_on, own = box.events
    passed_on["detail"]["userIdentity"]["invokedBy"] = "tagging.amazonaws.com"
    if not marked:
        del passed_on["detail"]["sessionCredentialFromConsole"]
    scene.lose_events()
    for event in [passed_on, own][::order]:
        box.deliver(event)
        box.advance(15)

    assert (scene.outcomes(), scene.drift(vpc), len(box.alerts)) == (["reverted"], {}, 1)
