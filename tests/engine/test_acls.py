import pytest

from tests.engine.scene import CONSOLE, TERRAFORM
from undrift.kinds.ec2.acl import KIND, Entry
from undrift.model.resource import Mode, Refused

ALL = "allow all 0.0.0.0/0"


@pytest.fixture
def acl(scene):
    return scene.adopt(scene.estate.acl)


def move_subnet(scene, subnet, to, caller="console"):
    ec2 = scene.ec2(caller)
    (holder,) = ec2.describe_network_acls(Filters=[{"Name": "association.subnet-id", "Values": [subnet]}])[
        "NetworkAcls"
    ]
    (association,) = (a["NetworkAclAssociationId"] for a in holder["Associations"] if a["SubnetId"] == subnet)
    ec2.replace_network_acl_association(AssociationId=association, NetworkAclId=to)


def new_acl(scene):
    acl = scene.ec2("role-ci").create_network_acl(VpcId=scene.estate.vpc)["NetworkAcl"]["NetworkAclId"]
    for egress in (False, True):
        scene.entry("create", acl, 100, Egress=egress, caller="role-ci")
    return acl


def test_a_tcp_only_edit_is_replaced_in_place(scene, acl):
    scene.entry("replace", acl, 100, protocol="6")
    scene.box.drain()

    assert scene.live(acl)["ingress/100"] == ALL
    assert scene.operations() == ["ReplaceNetworkAclEntry"]
    (incident,) = scene.incidents()
    assert (incident.state, incident.caller.arn, incident.call) == ("reverted", CONSOLE, "ReplaceNetworkAclEntry")
    assert [(c.before, c.after) for c in incident.changes] == [(ALL, "allow tcp:0-65535 0.0.0.0/0")]


def test_the_echo_of_a_repair_writes_and_announces_nothing_more(scene, acl):
    scene.entry("replace", acl, 100, protocol="6")
    scene.box.advance(3600)

    assert (len(scene.writes()), len(scene.box.alerts), scene.box.messages) == (1, 1, [])


@pytest.mark.parametrize(
    ("protocol", "cidr", "more", "text"),
    [
        ("1", "10.0.0.0/8", {"IcmpTypeCode": {"Type": 0, "Code": -1}}, "allow icmp:0 10.0.0.0/8"),
        ("1", "10.0.0.0/8", {"IcmpTypeCode": {"Type": -1, "Code": -1}}, "allow icmp 10.0.0.0/8"),
        ("58", "2001:DB8:0::/32", {"IcmpTypeCode": {"Type": 128, "Code": 0}}, "allow icmpv6:128:0 2001:db8::/32"),
        ("50", "10.1.2.3/16", {}, "allow 50 10.1.0.0/16"),
    ],
)
def test_a_deleted_entry_comes_back_exactly(scene, protocol, cidr, more, text):
    scene.entry("create", scene.estate.acl, 110, protocol=protocol, cidr=cidr, **more)
    acl = scene.adopt(scene.estate.acl)
    scene.entry("delete", acl, 110)
    scene.box.advance(600)

    assert scene.live(acl)["ingress/110"] == text
    assert scene.outcomes() == ["reverted"]


@pytest.mark.parametrize(("one", "other"), [("all", "-1"), ("TCP", "6"), ("icmpv6", "58")])
def test_protocol_names_and_numbers_are_one_form(one, other):
    ports = "443" if other == "6" else None
    assert Entry(1, "allow", one, "::/0", ports).text() == Entry(1, "allow", other, "::/0", ports).text()


def test_ports_mean_nothing_to_icmp_and_type_zero_is_not_absent():
    assert Entry(1, "allow", "icmp", "0.0.0.0/0", "-1", -1, -1).text()[1] == "allow icmp 0.0.0.0/0"
    assert Entry(1, "allow", "icmp", "0.0.0.0/0", None, 0).text()[1] == "allow icmp:0 0.0.0.0/0"


def test_the_final_denies_are_neither_read_nor_accepted():
    denies = [
        {"RuleNumber": 32767, "CidrBlock": "0.0.0.0/0", "Egress": False, "Protocol": "-1", "RuleAction": "deny"},
        {"RuleNumber": 32768, "Ipv6CidrBlock": "::/0", "Egress": False, "Protocol": "-1", "RuleAction": "deny"},
    ]
    assert KIND.parse({"NetworkAclId": "acl-1", "VpcId": "vpc-1", "IsDefault": False, "Entries": denies}).items == {}
    with pytest.raises(Refused, match="32766"):
        Entry(32767, "deny", "all", "0.0.0.0/0").text()


def test_a_renumbered_entry_waits_for_its_second_event(scene, acl):
    scene.entry("create", acl, 110)
    scene.entry("delete", acl, 100)
    scene.box.deliver(scene.box.events.pop(0))
    assert scene.writes() == []

    scene.box.drain()
    assert scene.drift(acl) == {}
    assert scene.operations() == ["CreateNetworkAclEntry", "DeleteNetworkAclEntry"]


def test_half_a_renumbering_by_the_console_is_held(scene, acl):
    scene.entry("create", acl, 110)
    scene.entry("delete", acl, 100, caller="role-ci")
    scene.box.advance(3600)

    assert scene.writes() == []
    assert sorted(scene.outcomes()) == ["alerted other-caller", "held would-cut-traffic"]


def test_a_swap_goes_through_a_copy_that_is_gone_afterwards(scene):
    acl = scene.estate.acl
    scene.entry("create", acl, 10, "deny", cidr="192.0.2.0/24")
    scene.entry("create", acl, 20, "allow", cidr="10.1.0.0/16")
    scene.entry("create", acl, 30, "deny", cidr="10.1.0.0/16")
    scene.adopt(acl)
    scene.entry("replace", acl, 10, "allow", cidr="10.1.0.0/16")
    scene.entry("replace", acl, 20, "deny", cidr="10.1.0.0/16")
    scene.box.advance(1800)

    assert scene.drift(acl) == {}
    assert set(scene.outcomes()) == {"reverted"}


def test_a_full_acl_makes_room_first_when_that_cuts_nothing(scene):
    acl = scene.estate.acl
    scene.box.account.acl_quota = 2
    scene.entry("create", acl, 10, "deny", cidr="192.0.2.0/24")
    scene.adopt(acl)
    scene.entry("delete", acl, 10)
    scene.entry("create", acl, 20, "deny", cidr="172.16.0.0/24")
    scene.box.events.reverse()
    scene.box.advance(120)

    assert scene.drift(acl) == {}


def test_a_subnet_is_taken_back_by_the_acl_that_lost_it(scene, acl):
    other = scene.adopt(new_acl(scene))
    move_subnet(scene, scene.estate.private_subnets[0], other)
    scene.box.advance(600)

    assert (scene.drift(acl), scene.drift(other)) == ({}, {})
    assert scene.operations() == ["ReplaceNetworkAclAssociation"]
    assert (scene.outcomes(acl), scene.outcomes(other)) == (["reverted"], [])


def test_a_subnet_is_found_again_under_its_new_association(scene, acl):
    other, subnet = new_acl(scene), scene.estate.private_subnets[0]
    for _ in range(2):
        move_subnet(scene, subnet, other)
        scene.box.drain()
        assert scene.drift(acl) == {}


def test_a_subnet_move_can_be_undone(scene, acl):
    other, subnet = new_acl(scene), scene.estate.private_subnets[0]
    move_subnet(scene, subnet, other)
    scene.box.drain()
    scene.undo(scene.incidents()[0])
    scene.box.advance(600)

    assert f"subnets/{subnet}" in scene.live(other)


def test_an_acl_never_gives_a_subnet_away(scene):
    other = scene.adopt(new_acl(scene))
    move_subnet(scene, scene.estate.private_subnets[0], other)
    scene.box.advance(600)

    assert (scene.writes(), scene.outcomes()) == ([], ["unfixable unfixable"])


def test_a_trusted_move_is_followed_on_both_sides(scene):
    acl, other, subnet = scene.estate.acl, new_acl(scene), scene.estate.private_subnets[0]
    scene.adopt(acl, other, trust=[TERRAFORM])
    move_subnet(scene, subnet, other, "role-terraform")
    scene.box.advance(600)

    assert (scene.drift(acl), scene.drift(other), scene.box.alerts) == ({}, {}, [])
    assert f"subnets/{subnet}" in scene.baseline(other).items


def test_a_move_is_not_followed_while_another_baseline_has_the_subnet(scene, acl):
    other, subnet = scene.adopt(new_acl(scene), trust=[TERRAFORM]), scene.estate.private_subnets[0]
    move_subnet(scene, subnet, other, "role-terraform")
    scene.box.advance(600)

    assert f"subnets/{subnet}" not in scene.baseline(other).items
    assert scene.outcomes(other) == ["alerted not-followed"]


def test_two_baselines_cannot_claim_one_subnet(scene, acl):
    other = scene.adopt(new_acl(scene))
    with pytest.raises(Refused, match="both"):
        scene.rewrite(other, {f"subnets/{scene.estate.private_subnets[0]}": ""})
    assert scene.baseline(other).revision == 1


def test_a_trusted_callers_new_subnet_joins_the_default_acls_baseline(scene):
    acl = scene.adopt(scene.estate.acl, trust=[TERRAFORM])
    subnet = scene.ec2("role-terraform").create_subnet(VpcId=scene.estate.vpc, CidrBlock="10.0.50.0/24")["Subnet"]
    scene.box.advance(600)
    assert f"subnets/{subnet['SubnetId']}" in scene.baseline(acl).items

    scene.ec2("role-terraform").delete_subnet(SubnetId=subnet["SubnetId"])
    scene.box.advance(600)
    assert (scene.drift(acl), scene.box.alerts) == ({}, [])


def test_a_trusted_move_whose_event_is_lost_is_found_though_it_never_names_the_loser(scene):
    other, subnet = new_acl(scene), scene.estate.private_subnets[0]
    acl = scene.adopt(scene.estate.acl, mode=Mode.ENFORCE, trust=[TERRAFORM])
    move_subnet(scene, subnet, other, "role-terraform")
    scene.lose_events()
    scene.box.advance(2400)

    assert (scene.writes(), scene.outcomes(), scene.drift(acl)) == ([], ["followed"], {})
