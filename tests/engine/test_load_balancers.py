import pytest

from tests.engine.scene import TERRAFORM
from undrift.kinds.elb.load_balancer import KIND, PRIVATE_LINK, PrivateLink
from undrift.kinds.elb.web_acl import ATTACHED
from undrift.model.resource import Live, Mode
from undrift_sandbox.estate import LOAD_BALANCER_CONTROLLER, LOAD_BALANCER_CONTROLLER_AGENT, attach_managed_web_acl

FAIL_OPEN = "attributes/waf.fail_open.enabled"


@pytest.fixture
def alb(scene):
    return scene.adopt(scene.estate.alb)


def own_alb(scene, name="own"):
    """One that no controller manages."""
    estate, tags = scene.estate, [{"Key": "team", "Value": "web"}]
    created = scene.box.client("elbv2", "role-ci").create_load_balancer(
        Name=name, Subnets=estate.public_subnets, SecurityGroups=[estate.alb_group], Tags=tags
    )
    return created["LoadBalancers"][0]["LoadBalancerArn"]


def detach(scene, caller=LOAD_BALANCER_CONTROLLER):
    waf = scene.box.client("wafv2", caller, LOAD_BALANCER_CONTROLLER_AGENT)
    waf.disassociate_web_acl(ResourceArn=scene.estate.alb)


def attach_other(scene, alb, caller):
    waf = scene.box.client("wafv2", caller)
    visibility = {"SampledRequestsEnabled": True, "CloudWatchMetricsEnabled": True, "MetricName": "m"}
    made = waf.create_web_acl(Name="lax", Scope="REGIONAL", DefaultAction={"Allow": {}}, VisibilityConfig=visibility)
    waf.associate_web_acl(WebACLArn=made["Summary"]["ARN"], ResourceArn=alb)
    return made["Summary"]["ARN"]


def test_adopt_pins_the_web_acl_and_leaves_the_rest_to_the_controller(scene, alb):
    baseline = scene.baseline(alb)
    assert (baseline.sections, baseline.pins) == (("web_acl",), (ATTACHED,))


def test_a_detached_web_acl_is_reattached_and_the_exposure_timed(scene, alb):
    detach(scene)
    scene.box.clock.sleep(7)
    scene.box.drain()

    assert scene.live(alb)[ATTACHED] == scene.estate.web_acl
    (incident,) = scene.incidents()
    assert (incident.state, incident.severity, len(scene.box.slack)) == ("reverted", "critical", 1)
    assert 7 <= incident.lasted < 12


def test_another_acl_is_replaced_without_detaching(scene, alb):
    attach_other(scene, alb, "role-ci")
    scene.box.drain()

    assert (scene.drift(alb), scene.operations()) == ({}, ["AssociateWebACL"])


def test_firewall_managers_replacement_is_followed_and_stays_pinned(scene, alb):
    newer = attach_managed_web_acl(scene.box, alb, "FMManagedWebACLV2-baseline-2")
    scene.box.advance(300)

    baseline = scene.baseline(alb)
    assert (baseline.items[ATTACHED], baseline.pins, scene.writes(), scene.box.alerts) == (newer, (ATTACHED,), [], [])


def test_a_pin_is_restored_even_when_a_trusted_caller_removes_it(scene):
    alb = scene.adopt(scene.estate.alb, trust=[TERRAFORM])
    detach(scene, "role-terraform")
    scene.box.drain()

    assert scene.drift(alb) == {}


def test_a_baseline_that_says_nothing_of_waf_leaves_a_new_acl_alone(scene):
    alb = scene.adopt(own_alb(scene))
    attached = attach_other(scene, alb, "console")
    scene.box.advance(600)

    assert (scene.live(alb)[ATTACHED], scene.incidents()) == (attached, [])


def test_a_baseline_that_requires_none_detaches_under_enforce(scene):
    alb = scene.adopt(own_alb(scene), mode=Mode.ENFORCE)
    scene.rewrite(alb, sections=(*scene.baseline(alb).sections, "web_acl"))
    attach_other(scene, alb, "console")
    scene.box.drain()

    assert ATTACHED not in scene.live(alb)


def test_an_unavailable_acl_is_retried_across_invocations_under_a_critical_alert(scene, alb):
    detach(scene)
    scene.box.refuse("AssociateWebACL", "WAFUnavailableEntityException", times=9)
    scene.box.drain()
    assert [(alert["severity"], alert["state"]) for alert in scene.box.alerts] == [("critical", "open")]

    scene.box.advance(900)
    assert scene.drift(alb) == {}
    assert [alert["state"] for alert in scene.box.alerts] == ["open", "resolved"]
    assert len({alert["dedup_key"] for alert in scene.box.alerts}) == 1


def test_retries_end_at_a_deadline(scene, alb):
    detach(scene)
    scene.box.refuse("AssociateWebACL", "WAFUnavailableEntityException", times=500)
    scene.box.advance(2 * 3600)

    assert (scene.outcomes(), len(scene.writes()) < 70) == (["unfixable unfixable"], True)


def test_an_hour_of_fighting_costs_bounded_writes_and_a_handful_of_messages(scene, alb):
    for _ in range(180):
        detach(scene)
        scene.box.advance(20)
    scene.box.advance(1800)

    assert scene.live(alb)[ATTACHED] == scene.estate.web_acl
    assert len(scene.writes()) <= 64
    assert len(scene.box.slack) <= 5
    assert scene.outcomes() == ["reverted"] * 3 + ["resolved fight"]


def test_groups_listed_attributes_and_tags_are_reverted(scene):
    alb, elb = own_alb(scene), scene.box.client("elbv2")
    elb.modify_load_balancer_attributes(LoadBalancerArn=alb, Attributes=[{"Key": FAIL_OPEN[11:], "Value": "false"}])
    scene.adopt(alb)
    elb.set_security_groups(LoadBalancerArn=alb, SecurityGroups=[scene.estate.default_group])
    attributes = [{"Key": FAIL_OPEN[11:], "Value": "true"}, {"Key": "idle_timeout.timeout_seconds", "Value": "90"}]
    elb.modify_load_balancer_attributes(LoadBalancerArn=alb, Attributes=attributes)
    elb.add_tags(ResourceArns=[alb], Tags=[{"Key": "extra", "Value": "1"}])
    elb.remove_tags(ResourceArns=[alb], TagKeys=["team"])
    scene.box.advance(600)

    live = scene.live(alb)
    assert (scene.drift(alb), live[FAIL_OPEN], live["attributes/idle_timeout.timeout_seconds"]) == ({}, "false", "90")


def test_a_sweep_asks_waf_by_acl_and_outlives_a_deleted_balancer(scene):
    albs = [own_alb(scene, f"own-{n}") for n in range(5)]
    for alb in albs:
        scene.box.client("wafv2", "role-ci").associate_web_acl(WebACLArn=scene.estate.web_acl, ResourceArn=alb)
    scene.adopt(*albs)
    scene.box.client("elbv2", "role-ci").delete_load_balancer(LoadBalancerArn=albs[2])
    scene.lose_events()
    scene.box.sweep()

    asked = [call.operation for call in scene.box.calls if call.service == "wafv2"]
    assert (asked.count("ListResourcesForWebACL"), asked.count("GetWebACLForResource")) == (1, 0)
    scene.box.advance(60)
    assert [(incident.resource, incident.state) for incident in scene.incidents()] == [(albs[2], "deleted")]


def test_the_bucket_of_a_log_that_is_off_is_not_adopted():
    off = {"attributes/access_logs.s3.enabled": "false", "attributes/access_logs.s3.bucket": ""}
    on = {"attributes/connection_logs.s3.enabled": "true", "attributes/connection_logs.s3.bucket": "logs"}
    assert KIND.adopt(Live("x", off | on)).items == on | {"attributes/access_logs.s3.enabled": "false"}


def test_setting_groups_keeps_the_private_link_setting():
    live = Live("x", {"security_groups/sg-2": ""}, details=(PrivateLink("off"),))
    (step,) = KIND.plan(live, {"security_groups/sg-1": ""}).steps
    assert step.params == {"LoadBalancerArn": "x", "SecurityGroups": ["sg-1"], PRIVATE_LINK: "off"}
