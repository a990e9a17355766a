"""Real Terraform as a trusted pipeline on a VPC with inline rules, and as an independent judge of repairs."""

from tests.terraform.workspace import NEEDS_TERRAFORM, PIPELINE

pytestmark = NEEDS_TERRAFORM


def edit_in_the_console(ec2, ids):
    tcp_only = {"Protocol": "6", "PortRange": {"From": 0, "To": 65535}, "CidrBlock": "0.0.0.0/0"}
    inbound = {"NetworkAclId": ids["acl"], "Egress": False}
    ec2.replace_network_acl_entry(**inbound, RuleNumber=100, RuleAction="allow", **tcp_only)
    ec2.delete_network_acl_entry(**inbound, RuleNumber=110)

    ssh = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "CidrIp": "0.0.0.0/0"}
    ec2.authorize_security_group_ingress(GroupId=ids["group"], **ssh)
    peers = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": ids["group"]}]}
    ec2.revoke_security_group_ingress(GroupId=ids["group"], IpPermissions=[peers])

    ec2.delete_route(RouteTableId=ids["table"], DestinationCidrBlock="192.0.2.0/24")

    ec2.create_tags(Resources=[ids["vpc"]], Tags=[{"Key": "release", "Value": "0"}, {"Key": "new", "Value": ""}])


def test_terraform_is_followed_and_finds_nothing_to_do_after_repairs(bare, workspace):
    space = workspace("vpc")
    space.apply(release=1)
    ids = space.ids()
    bare.advance(120)
    space.undrift("adopt", "--terraform", "terraform.tfstate", "--trust", PIPELINE, "--yes")

    space.apply(release=2)
    bare.advance(20 * 60)

    assert space.writes_by_undrift() == []
    space.undrift("check")
    baseline = space.undrift("export")
    assert all(new in baseline for new in ("8443", "10.0.0.0/8", "192.0.2.0/24"))

    edit_in_the_console(bare.client("ec2", "console"), ids)
    assert space.planned() != []
    bare.advance(5 * 60)

    assert space.planned() == []
    assert space.undrift("export") == baseline
