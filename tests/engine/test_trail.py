"""Reading CloudTrail records, in the shapes that AWS logs and the sandbox does not."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from undrift.kinds.events import read_record
from undrift.kinds.registry import all_kinds
from undrift.model.event import UNSHOWN, ById
from undrift.model.resource import Refused

GROUP, ACCOUNT = "sg-0123456789abcdef0", "arn:aws:iam::111122223333"
USER = {"type": "IAMUser", "arn": f"{ACCOUNT}:user/deploy", "accountId": "111122223333"}


def read(name, params, service="ec2", response=None, **more):
    record = {"eventName": name, "eventSource": f"{service}.amazonaws.com", "eventTime": "2027-01-01T00:00:00Z"}
    record |= {"awsRegion": "eu-west-1", "userIdentity": USER, "requestParameters": params}
    return read_record(record | {"responseElements": response} | more)


def touch(*args, **more):
    (cause,) = read(*args, **more).causes
    return cause.effect


def test_a_wrapped_request_with_one_rule_is_read():
    rule = {"CidrIpv4": "10.1.2.3/16", "FromPort": 443, "ToPort": 443, "IpProtocol": "6", "Description": True}
    update = {"SecurityGroupRuleId": "sgr-1", "tag": 1, "SecurityGroupRule": rule}
    params = {"ModifySecurityGroupRulesRequest": {"GroupId": GROUP, "SecurityGroupRule": update}}

    found = touch("ModifySecurityGroupRules", params)
    assert (found.target, found.by_id) == (GROUP, (ById("sgr-1", "true", "tcp:443 10.1.0.0/16"),))


def test_flat_parameters_beside_empty_permissions_are_read():
    params = {"groupId": GROUP, "ipPermissions": {}, "ipProtocol": "tcp", "fromPort": 22, "toPort": 22}
    assert touch("AuthorizeSecurityGroupIngress", params | {"cidrIp": "0.0.0.0/0"}).wrote == {
        "ingress/tcp:22 0.0.0.0/0": ""
    }


def test_a_peer_group_is_not_the_changed_group():
    permission = {"ipProtocol": "-1", "fromPort": 0, "toPort": 0, "groups": {"items": [{"groupId": "sg-0000000a"}]}}
    found = touch("RevokeSecurityGroupEgress", {"groupId": GROUP, "ipPermissions": {"items": [permission]}})
    assert (found.target, found.wrote) == (GROUP, {"egress/all sg-0000000a": None})


def test_a_revoke_that_matched_nothing_names_nothing():
    rules = {"items": [{"ipProtocol": "-1", "ipRanges": {"items": [{"cidrIp": "0.0.0.0/0"}]}}]}
    params = {"groupId": GROUP, "ipPermissions": rules}
    found = touch("RevokeSecurityGroupIngress", params, response={"unknownIpPermissionSet": rules})
    assert (found.wrote, found.vague) == ({}, False)


def test_a_masked_tag_value_names_the_tag_but_shows_no_value():
    tags = {"items": [{"key": "team", "value": "HIDDEN_DUE_TO_SECURITY_REASONS"}]}
    params = {"resourcesSet": {"items": [{"resourceId": GROUP}, {"resourceId": "i-0123456789abcdef0"}]}, "tagSet": tags}
    assert touch("CreateTags", params).wrote == {"tags/team": UNSHOWN}


def test_a_cluster_is_named_in_the_callers_partition():
    identity = {"type": "IAMUser", "arn": "arn:aws-cn:iam::111122223333:user/deploy", "accountId": "111122223333"}
    found = touch("DeleteCluster", {"name": "prod"}, "eks", userIdentity=identity, awsRegion="cn-north-1")
    assert found.target == "arn:aws-cn:eks:cn-north-1:111122223333:cluster/prod"


@pytest.mark.parametrize(
    "more", [{"errorCode": "Client.DryRunOperation"}, {"errorCode": "Client.UnauthorizedOperation"}, {"service": "ecs"}]
)
def test_failed_calls_and_other_services_are_no_cause(more):
    record = read("DeleteSecurityGroup", {"groupId": GROUP}, **more)
    assert (record.causes, record.lost) == ([], [])


@pytest.mark.parametrize(
    ("invoked_by", "console"), [("", True), ("AWS Internal", True), ("cloudformation.amazonaws.com", False)]
)
def test_a_service_acting_for_a_console_session_is_not_the_console(invoked_by, console):
    record = read("DeleteVpc", {}, userIdentity=USER | {"invokedBy": invoked_by}, sessionCredentialFromConsole="true")
    assert (record.caller.arn, record.caller.console) == (USER["arn"], console)


def test_a_role_is_named_by_its_issuer_with_its_path():
    issuer = f"{ACCOUNT}:role/aws-reserved/sso.amazonaws.com/AWSReservedSSO_Admin_1"
    identity = {"type": "AssumedRole", "arn": "arn:aws:sts::111122223333:assumed-role/AWSReservedSSO_Admin_1/oncall"}
    caller = read(
        "DeleteVpc", {}, userIdentity=identity | {"sessionContext": {"sessionIssuer": {"arn": issuer}}}
    ).caller
    assert (caller.arn, caller.session) == (issuer, "oncall")


def test_what_is_not_a_record_is_refused():
    with pytest.raises(Refused, match="not a CloudTrail record"):
        read_record({"hello": "world"})


NAMES = "items groupId ipPermissions ipProtocol fromPort cidrIp ipRanges tags key name networkAclId ruleNumber"
NAMES += " ruleAction routeTableId destinationCidrBlock resourcesVpcConfig publicAccessCidrs taints removeTaints"
NONSENSE = st.recursive(
    st.sampled_from([None, True, 7, -1, "", "tcp", "x/y", GROUP, "acl-0123456789abcdef0", "rtb-0123456789abcdef0"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=6),
)
CALLS = sorted({(call.name, call.service) for kind in all_kinds() for call in kind.calls})


@settings(max_examples=150)
@given(NONSENSE, NONSENSE)
def test_no_shape_of_parameters_crashes_a_reader(params, response):
    for name, service in CALLS:
        assert all(cause.effect.target for cause in read(name, params, service, response).causes)
