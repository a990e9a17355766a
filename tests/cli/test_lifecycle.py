"""Resources are made, replaced and destroyed, and every baseline stays true. `role-terraform` is trusted."""

import pytest

from tests.engine.scene import CI, CONSOLE, TERRAFORM, Scene
from undrift_sandbox.estate import BUILDER, LOAD_BALANCER_CONTROLLER, LOAD_BALANCER_CONTROLLER_AGENT

TF, ANYWHERE, OPEN_SSH = "role-terraform", "0.0.0.0/0", "ingress/tcp:22 0.0.0.0/0"
OURS = [{"Key": "kubernetes.io/cluster/demo", "Value": "owned"}, {"Key": "team", "Value": "platform"}]
DATABASE = "ingress/tcp:5432 10.0.0.0/16"


class Story(Scene):
    def __init__(self, box, undrift):
        super().__init__(box)
        self.undrift = undrift

    def guard_cluster(self, *more):
        assert self.undrift("adopt", "--cluster", "demo", "--trust", TERRAFORM, *more, "--yes").status == 0
        self.box.advance(60)
        self.hush()

    @property
    def exported(self):
        return self.undrift("export", "--json").json["resources"]

    @property
    def warnings(self):
        return [one for alert in self.box.alerts for one in alert["incidents"] if one["severity"] != "info"]

    @property
    def clean(self):
        return (self.undrift("check").status, self.undrift("status").status) == (0, 0)

    def holders(self, subnet, prefix):
        return [r for r, its in self.exported.items() if r.startswith(prefix) and subnet in its.get("subnets", ())]

    def group(self, caller=TF, name="extra", tags=OURS):
        tagged = [{"ResourceType": "security-group", "Tags": tags}]
        made = self.ec2(caller).create_security_group(
            VpcId=self.estate.vpc, GroupName=name, Description=name, TagSpecifications=tagged
        )
        return made["GroupId"]

    def open_acl(self, caller):
        acl = self.ec2(caller).create_network_acl(VpcId=self.estate.vpc)["NetworkAcl"]["NetworkAclId"]
        for egress in (False, True):
            self.entry("create", acl, 100, caller=caller, Egress=egress)
        return acl

    def move(self, subnet, old, new, caller):
        noun = "NetworkAcl" if new.startswith("acl-") else "RouteTable"
        call = (
            self.ec2(caller).replace_network_acl_association
            if noun == "NetworkAcl"
            else self.ec2(caller).replace_route_table_association
        )
        call(AssociationId=self.rule_id(old, f"subnets/{subnet}"), **{f"{noun}Id": new})

    def nodegroup(self, name, caller=TF):
        where = {"nodeRole": "arn:aws:iam::123456789012:role/demo-nodes", "subnets": self.estate.private_subnets}
        template = {"name": "eksctl-demo-nodegroup-workers", "version": "1"}
        made = self.box.client("eks", caller).create_nodegroup(
            clusterName="demo", nodegroupName=name, launchTemplate=template, **where
        )
        return made["nodegroup"]["nodegroupArn"]

    def delete_nodegroup(self, name, caller=TF):
        self.box.client("eks", caller).delete_nodegroup(clusterName="demo", nodegroupName=name)

    def scale(self, caller="console", **config):
        self.box.client("eks", caller).update_nodegroup_config(
            clusterName="demo", nodegroupName="workers", scalingConfig=config
        )

    def remake_cluster(self, caller):
        eks = self.box.client("eks", caller)
        for name in self.estate.nodegroups:
            self.delete_nodegroup(name, caller)
        self.box.advance(20)
        eks.delete_cluster(name="demo")
        self.box.advance(120)
        config = {
            "subnetIds": self.estate.private_subnets,
            "securityGroupIds": [self.estate.control_plane_group],
            "endpointPrivateAccess": True,
            "endpointPublicAccess": False,
        }
        eks.create_cluster(
            name="demo", roleArn="arn:aws:iam::123456789012:role/demo-cluster", resourcesVpcConfig=config
        )


@pytest.fixture
def story(box, undrift):
    return Story(box, undrift)


# Newcomers


def test_what_a_trusted_caller_makes_is_guarded_within_two_minutes_of_its_last_call(story):
    story.guard_cluster()
    group = story.group()
    story.box.advance(40, sweeps=False)
    story.authorize(group, DATABASE, caller=TF)
    assert group not in story.exported
    story.box.advance(120, sweeps=False)
    assert (DATABASE in story.baseline(group).items, story.exported[group]["mode"], story.warnings) == (
        True,
        "protect",
        [],
    )

    story.box.advance(480)
    story.authorize(group, OPEN_SSH)
    story.box.advance(4000)
    assert (OPEN_SSH in story.live(group), OPEN_SSH in story.baseline(group).items) == (False, False)
    assert [(one["state"], one["severity"]) for one in story.warnings] == [("reverted", "critical")]


@pytest.mark.parametrize("maker", [TF, "role-ci"])
@pytest.mark.parametrize("when", ["before the first read", "after it", "with its event lost", "with both events lost"])
def test_a_console_edit_of_a_newcomer_is_alerted_and_kept_out(story, maker, when):
    story.guard_cluster()
    group = story.group(maker)
    if when in ("after it", "with its event lost"):
        story.box.advance(20, sweeps=False)
    story.authorize(group, DATABASE)
    if "lost" in when:
        story.lose_events()
    story.box.advance(5400)

    assert (group in story.exported, DATABASE in story.baseline(group).items) == (True, False)
    assert {one["caller"] for one in story.warnings if one["changes"][0]["item"] == DATABASE} >= {CONSOLE}


def test_a_value_that_the_console_changes_on_a_newcomer_stays_as_it_was_made(story):
    story.guard_cluster()
    group = story.group("role-ci")
    story.box.advance(600)
    story.tag(group, "team", "mine")
    story.box.advance(30)
    assert [(one["state"], one["reason"]) for one in story.warnings] == [("held", "newcomer")]
    story.box.advance(4000)

    assert (story.exported[group]["tags"]["team"], story.live(group)["tags/team"]) == ("platform", "mine")
    assert story.undrift("accept", group, "--yes").status == 0
    assert story.exported[group]["tags"]["team"] == "mine"


@pytest.mark.parametrize("maker", ["console", "role-ci"])
def test_anyone_elses_waits_an_hour_and_its_exposure_is_alerted_meanwhile(story, maker):
    story.guard_cluster()
    group = story.group(maker)
    for rule in (DATABASE, OPEN_SSH, "ingress/tcp:443 0.0.0.0/0"):
        story.authorize(group, rule, caller=maker)
    story.box.advance(120)
    assert [(one["severity"], one["changes"][0]["item"]) for one in story.warnings] == [("critical", OPEN_SSH)]
    story.box.advance(3300)
    assert group not in story.exported
    story.box.advance(600)

    assert (len(story.exported[group]["ingress"]), story.drift(group), len(story.warnings)) == (2, {OPEN_SSH: ""}, 1)


def test_a_trusted_callers_exposure_is_its_own_business(story):
    story.guard_cluster()
    group = story.group()
    story.authorize(group, OPEN_SSH, caller=TF)
    story.box.advance(120)

    assert (OPEN_SSH in story.baseline(group).items, story.warnings) == (True, [])


def test_what_joins_no_scope_is_never_spoken_of_and_is_let_go(story):
    story.guard_cluster()
    group = story.group("role-ci", tags=OURS[1:])
    story.authorize(group, OPEN_SSH)
    story.box.advance(4200)

    assert (story.box.alerts, story.runtime.store.get(group), story.clean) == ([], None, True)


def test_adopt_takes_a_newcomer_as_it_is(story):
    story.guard_cluster()
    group = story.group("role-ci")
    story.authorize(group, OPEN_SSH, caller="role-ci")
    story.box.advance(120)
    assert story.undrift("adopt", group, "--yes").status == 0
    story.box.advance(60)

    assert (OPEN_SSH in story.baseline(group).items, story.clean) == (True, True)


# Trusted changes


def test_the_console_cannot_take_back_a_trusted_change_that_waits_to_be_followed(story):
    group = story.estate.node_group
    story.authorize(group, OPEN_SSH, caller=BUILDER)
    story.guard_cluster()
    story.revoke(group, OPEN_SSH, TF)
    story.box.advance(40)
    story.authorize(group, OPEN_SSH)
    story.box.advance(300)

    assert (OPEN_SSH in story.live(group), OPEN_SSH in story.baseline(group).items) == (False, False)
    assert (story.outcomes(), story.clean) == (["reverted", "followed"], True)


def test_a_trusted_caller_may_take_its_own_change_back(story):
    story.guard_cluster()
    story.tag(story.estate.vpc, "team", "new", TF)
    story.box.advance(40)
    story.tag(story.estate.vpc, "team", "platform", TF)
    story.box.advance(300)

    assert (story.outcomes(), story.clean) == ([], True)


@pytest.mark.parametrize("console_moves_it_back", [False, True])
@pytest.mark.parametrize("made", ["earlier", "in the same apply"])
def test_a_subnet_is_in_exactly_one_baseline_at_every_moment(story, made, console_moves_it_back):
    old, subnet = story.estate.acl, story.estate.private_subnets[0]
    story.guard_cluster()
    new = story.open_acl(TF)
    if made == "earlier":
        story.undrift("adopt", new, "--trust", TERRAFORM, "--yes")
    story.move(subnet, old, new, TF)
    for second in range(0, 420, 10):
        if second == 70 - 30 * (made == "earlier") and console_moves_it_back:
            story.move(subnet, new, old, "console")
        story.box.advance(10)
        assert len(story.holders(subnet, "acl-")) == 1

    assert (story.holders(subnet, "acl-"), f"subnets/{subnet}" in story.live(new), story.clean) == ([new], True, True)
    assert bool(story.warnings) == console_moves_it_back


def test_a_workaround_does_not_hide_a_bad_apply(story):
    story.guard_cluster()
    estate, rule = story.estate, f"ingress/tcp:443 {story.estate.node_group}"
    story.revoke(estate.control_plane_group, rule, TF)
    story.box.advance(10)
    story.undrift("pause", "--cluster", "demo", "--for", "1h", "--reason", "outage", "--yes")
    story.authorize(estate.cluster_group, rule)
    story.box.advance(600)
    story.undrift("resume", "--cluster", "demo", "--yes")
    story.box.advance(600)
    assert rule in story.baseline(estate.control_plane_group).items

    assert story.undrift("fix", "--cluster", "demo", "--yes").status == 0
    assert story.undrift("paths", "--cluster", "demo").status == 0


def test_a_cut_that_a_later_call_mends_is_followed_at_the_next_sweep(story):
    story.guard_cluster()
    estate, ec2, subnet = story.estate, story.ec2(TF), story.estate.private_subnets[0]
    table = ec2.create_route_table(VpcId=estate.vpc)["RouteTable"]["RouteTableId"]
    story.move(subnet, estate.private_route_table, table, TF)
    story.box.advance(110)
    assert (story.warnings[0]["severity"], story.holders(subnet, "rtb-")) == ("critical", [estate.private_route_table])
    ec2.create_route(RouteTableId=table, DestinationCidrBlock=ANYWHERE, NatGatewayId=estate.nat_gateway)
    story.box.advance(700)

    assert (story.holders(subnet, "rtb-"), story.exported[table]["routes"][0]["destination"]) == ([table], ANYWHERE)
    assert story.clean


def test_fix_leaves_a_trusted_change_that_waits_to_be_followed_and_says_so(story):
    story.guard_cluster()
    vpc = story.estate.vpc
    story.tag(vpc, "team", "new", TF)
    story.tag(vpc, "stray", "yes", "role-ci")
    story.box.advance(10)
    ran = story.undrift("fix", vpc, "--yes")

    assert (ran.status, "Leaving tags/team" in ran.err, story.drift(vpc)) == (0, True, {"tags/team": "new"})


@pytest.mark.parametrize("earlier", [10, 600])
def test_a_call_from_before_an_import_is_not_blamed_for_it(story, earlier):
    nodegroup = story.estate.nodegroup_arns[1]
    story.scale(minSize=1)
    story.box.advance(earlier)
    story.guard_cluster()
    story.rewrite(nodegroup, {"settings/min_size": "3"})
    story.box.advance(2400)

    assert (story.writes(), story.outcomes()) == ([], ["alerted imported"])


def test_accept_is_refused_while_undrifts_own_update_runs(story):
    story.guard_cluster()
    nodegroup = story.estate.nodegroup_arns[1]
    story.scale(maxSize=4)
    story.box.account.update_seconds = 120
    story.box.advance(30)
    story.undrift("accept", nodegroup, "--yes").refused("reverting")
    story.box.advance(1200)

    assert (story.outcomes(), story.clean) == (["reverted"], True)


def test_accept_is_refused_if_the_revert_lands_while_the_operator_reads(story, monkeypatch):
    story.guard_cluster()
    story.tag(story.estate.vpc, "team", "mine")
    monkeypatch.setattr("undrift_cli.invocation.Writing.approve", lambda *_: story.box.drain() or True)
    story.undrift("accept", story.estate.vpc, "--yes").refused("meanwhile")

    assert story.clean


# Ids that Terraform tracks


def rules(story, group):
    listed = story.ec2().describe_security_group_rules(Filters=[{"Name": "group-id", "Values": [group]}])
    return sorted(listed["SecurityGroupRules"], key=lambda rule: rule["SecurityGroupRuleId"])


@pytest.mark.parametrize("edits", [1, 2])
def test_a_rule_that_was_edited_in_place_keeps_its_id_and_tags(story, edits):
    group, rule = story.estate.alb_group, "ingress/tcp:443 0.0.0.0/0"
    story.ec2(BUILDER).create_tags(Resources=[story.rule_id(group, rule)], Tags=OURS[1:])
    story.guard_cluster()
    before = rules(story, group)
    for port in (8443, 9443)[:edits]:
        story.modify(group, rule, IpProtocol="tcp", FromPort=port, ToPort=port, CidrIpv4="10.0.0.0/8")
        rule = f"ingress/tcp:{port} 10.0.0.0/8"
        story.box.clock.sleep(2)
    story.box.advance(120)

    assert (rules(story, group), story.operations()) == (before, ["ModifySecurityGroupRules"])
    assert story.warnings[0]["advice"] is None


def test_a_restore_under_a_new_id_gives_the_id_and_the_import_step(story):
    story.guard_cluster()
    estate, rule, subnet = story.estate, "ingress/tcp:443 0.0.0.0/0", story.estate.private_subnets[0]
    story.revoke(estate.alb_group, rule)
    story.ec2().disassociate_route_table(AssociationId=story.rule_id(estate.private_route_table, f"subnets/{subnet}"))
    story.box.advance(60)

    told = {one["resource"]: one for one in story.warnings}
    assert f"terraform import ADDRESS {story.rule_id(estate.alb_group, rule)}" in told[estate.alb_group]["advice"]
    table = told[estate.private_route_table]
    assert f"terraform import ADDRESS {subnet}/{estate.private_route_table}" in table["advice"]
    assert table["changes"][0]["new_id"] == story.rule_id(estate.private_route_table, f"subnets/{subnet}")


# Deletions


def test_a_rolled_nodegroup_raises_nothing(story):
    story.guard_cluster()
    new = story.nodegroup("workers-2")
    story.box.advance(30)
    story.delete_nodegroup("workers")
    story.box.advance(120, sweeps=False)

    gone = {story.estate.nodegroup_arns[1], story.estate.scaling_group_arns[1]}
    assert (new in story.exported, gone & story.exported.keys(), story.clean) == (True, set(), True)
    story.box.advance(4000)
    assert (story.warnings, sum(":autoscaling:" in resource for resource in story.exported)) == ([], 2)
    record = story.undrift("history", story.estate.nodegroup_arns[1], "--json").json[0]
    assert (record["state"], record["caller"]) == ("forgotten", TERRAFORM)
    assert story.undrift("forget", story.estate.nodegroup_arns[1], "--yes").status == 0


def test_the_consoles_deletion_of_a_nodegroup_is_critical_at_once(story):
    story.guard_cluster()
    story.box.account.update_seconds = 600
    story.delete_nodegroup("system", "console")
    story.box.drain()
    assert [(one["state"], one["severity"], one["caller"]) for one in story.warnings] == [
        ("deleted", "critical", CONSOLE)
    ]
    story.box.advance(1800)

    assert (len(story.warnings), story.undrift("check").status) == (1, 1)


def test_any_other_deletion_is_alerted_within_a_minute(story):
    group = story.group(BUILDER)
    story.guard_cluster()
    story.ec2("role-ci").delete_security_group(GroupId=group)
    story.box.advance(60, sweeps=False)

    assert [(one["state"], one["caller"]) for one in story.warnings] == [("deleted", CI)]


def test_the_deletion_of_what_a_path_rests_on_names_its_caller_at_once(story):
    story.guard_cluster()
    story.ec2().delete_nat_gateway(NatGatewayId=story.estate.nat_gateway)
    story.box.drain()

    assert [(one["severity"], one["caller"], one["call"]) for one in story.warnings] == [
        ("critical", CONSOLE, "DeleteNatGateway")
    ]


def test_a_trusted_deletion_whose_event_is_lost_is_let_go_once_the_history_shows_it(story):
    group = story.group(BUILDER)
    story.guard_cluster()
    story.ec2(TF).delete_security_group(GroupId=group)
    story.lose_events()
    story.box.advance(1200)

    assert (group in story.exported, story.clean) == (False, True)


def test_a_controller_may_delete_its_own_load_balancer(story):
    story.guard_cluster()
    elb = story.box.client("elbv2", LOAD_BALANCER_CONTROLLER, LOAD_BALANCER_CONTROLLER_AGENT)
    elb.delete_load_balancer(LoadBalancerArn=story.estate.alb)
    story.box.advance(600)

    assert (story.estate.alb in story.exported, story.warnings) == (False, [])


def test_a_vpc_takes_its_defaults_with_it(story):
    vpc = story.ec2(TF).create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    story.undrift("adopt", "--vpc", vpc, "--trust", TERRAFORM, "--yes")
    assert len(story.exported) == 4
    story.ec2(TF).delete_vpc(VpcId=vpc)
    story.box.advance(600)

    assert (story.exported, story.warnings, story.undrift("status", "--json").json["scopes"]) == ({}, [], [])


def test_a_cluster_that_a_trusted_caller_makes_again_inherits_nothing(story):
    story.guard_cluster("--mode", "enforce")
    story.remake_cluster(TF)
    story.box.advance(1800)

    assert story.exported[story.estate.cluster_arn]["settings"]["endpoint_public_access"] == "false"
    assert (story.writes(), story.warnings, story.clean) == ([], [], True)


@pytest.mark.parametrize("events", ["heard", "lost"])
def test_one_whose_deletion_was_not_trusted_waits_for_accept(story, events):
    story.guard_cluster("--mode", "enforce")
    cluster = story.estate.cluster_arn
    if events == "lost":
        story.box.advance, advance = (lambda seconds: story.box.clock.sleep(seconds)), story.box.advance
    story.remake_cluster("role-ci")
    if events == "lost":
        story.box.advance = advance
        story.lose_events()
    story.box.advance(5400)
    assert (story.writes(), [one["state"] for one in story.warnings if one["resource"] == cluster]) == (
        [],
        ["deleted", "remade"],
    )

    assert story.undrift("accept", cluster, "--yes").status == 0
    story.box.advance(600)
    assert (story.exported[cluster]["settings"]["endpoint_public_access"], story.writes()) == ("false", [])
    assert not [one for one in story.undrift("status", "--json").json["open"] if one["resource"] == cluster]


def test_a_deleted_nodegroups_record_does_not_collect_its_namesakes_events(story):
    story.guard_cluster()
    old = story.estate.nodegroup_arns[1]
    story.delete_nodegroup("workers", "console")
    story.box.advance(120)
    new = story.nodegroup("workers")
    story.box.advance(600)
    sequence = story.runtime.store.get(old).sequence
    for size in (3, 4, 5):
        story.scale(TF, maxSize=size)
        story.box.advance(30)

    assert (story.runtime.store.get(old).sequence, story.runtime.store.get(old).status.events) == (sequence, [])
    assert (new in story.exported, story.outcomes(new)) == (False, ["remade"])
    story.undrift("accept", new, "--yes")
    assert story.exported[new]["settings"]["max_size"] == "5"
