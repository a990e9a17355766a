import pytest

HTTPS = {"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443}


@pytest.fixture
def group(box, ec2):
    return ec2.create_security_group(GroupName="new", Description="new", VpcId=box.estate.vpc)["GroupId"]


def ingress(ec2, group):
    rules = ec2.describe_security_group_rules(Filters=[{"Name": "group-id", "Values": [group]}])
    return [rule for rule in rules["SecurityGroupRules"] if not rule["IsEgress"]]


def cidrs(*blocks):
    return [HTTPS | {"IpRanges": [{"CidrIp": block} for block in blocks]}]


@pytest.mark.parametrize("listed", ["IpRanges", "Ipv6Ranges", "UserIdGroupPairs", "PrefixListIds"])
def test_every_type_of_peer_has_a_description_in_both_describe_calls(box, ec2, group, listed):
    created = ec2.create_managed_prefix_list(PrefixListName="office", MaxEntries=2, AddressFamily="IPv4")
    peer = {
        "IpRanges": {"CidrIp": "10.0.0.0/8"},
        "Ipv6Ranges": {"CidrIpv6": "::/0"},
        "UserIdGroupPairs": {"GroupId": box.estate.node_group},
        "PrefixListIds": {"PrefixListId": created["PrefixList"]["PrefixListId"]},
    }[listed]
    permission = HTTPS | {listed: [peer | {"Description": "old"}]}
    ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[permission])
    (rule,) = ingress(ec2, group)
    assert rule["Description"] == "old"

    change = {"SecurityGroupRuleId": rule["SecurityGroupRuleId"], "Description": "new"}
    ec2.update_security_group_rule_descriptions_ingress(GroupId=group, SecurityGroupRuleDescriptions=[change])

    assert ingress(ec2, group) == [rule | {"Description": "new"}]
    (nested,) = ec2.describe_security_groups(GroupIds=[group])["SecurityGroups"][0]["IpPermissions"]
    assert nested[listed][0].items() >= (peer | {"Description": "new"}).items()


def test_rules_are_normalised_before_they_are_compared(ec2, group, refused):
    ec2.authorize_security_group_ingress(GroupId=group, **HTTPS | {"IpProtocol": "6"}, CidrIp="10.1.2.3/16")
    assert [(r["IpProtocol"], r["CidrIpv4"]) for r in ingress(ec2, group)] == [("tcp", "10.1.0.0/16")]

    batch = cidrs("10.2.0.0/16", "10.1.0.0/16")
    code = refused(ec2.authorize_security_group_ingress, GroupId=group, IpPermissions=batch)
    assert (code, len(ingress(ec2, group))) == ("InvalidPermission.Duplicate", 1)


def test_a_modified_rule_keeps_its_id_and_its_type_of_peer(ec2, group, refused):
    ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=cidrs("10.0.0.0/8"))
    (rule,) = ingress(ec2, group)

    def change(**peer):
        rules = [{"SecurityGroupRuleId": rule["SecurityGroupRuleId"], "SecurityGroupRule": HTTPS | peer}]
        return {"GroupId": group, "SecurityGroupRules": rules}

    ec2.modify_security_group_rules(**change(CidrIpv4="0.0.0.0/0"))
    assert ingress(ec2, group) == [rule | {"CidrIpv4": "0.0.0.0/0"}]
    assert refused(ec2.modify_security_group_rules, **change(ReferencedGroupId=group)) == "InvalidParameterValue"


def modified(rule, **fields):
    return {"SecurityGroupRuleId": rule["SecurityGroupRuleId"], "SecurityGroupRule": HTTPS | fields}


@pytest.fixture
def pair(ec2, group):
    """Two rules, each with a tag."""
    tagged = [{"ResourceType": "security-group-rule", "Tags": [{"Key": "team", "Value": "shop"}]}]
    permissions = cidrs("10.1.0.0/16", "10.2.0.0/16")
    ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=permissions, TagSpecifications=tagged)
    return ingress(ec2, group)


def test_rules_that_are_modified_together_keep_their_ids_and_tags(ec2, group, pair):
    changes = [{"CidrIpv4": "10.3.0.0/16"}, {"CidrIpv4": "10.2.0.0/16", "ToPort": 444}]
    rules = [modified(rule, **change) for rule, change in zip(pair, changes, strict=True)]
    ec2.modify_security_group_rules(GroupId=group, SecurityGroupRules=rules)
    assert ingress(ec2, group) == [rule | change for rule, change in zip(pair, changes, strict=True)]
    assert pair[0]["Tags"] == [{"Key": "team", "Value": "shop"}]


@pytest.mark.parametrize(
    ("which", "fields", "code"),
    [
        (1, {"CidrIpv4": "10.3.0.0/16"}, "InvalidPermission.Duplicate"),
        (1, {"CidrIpv6": "::/0"}, "InvalidParameterValue"),
        (1, {"CidrIpv4": "10.4.0.0/16", "IpProtocol": "-1"}, "InvalidParameterValue"),
        (1, {"CidrIpv4": "10.4.0.0/16", "FromPort": 444}, "InvalidParameterValue"),
        (1, {}, "InvalidParameterCombination"),
        (0, {"CidrIpv4": "10.4.0.0/16"}, "InvalidParameterValue"),
        (2, {"CidrIpv4": "10.4.0.0/16"}, "InvalidSecurityGroupRuleId.NotFound"),
    ],
)
def test_one_bad_modification_stops_the_others(ec2, group, pair, refused, which, fields, code):
    second = [*pair, {"SecurityGroupRuleId": "sgr-00000000"}][which]
    rules = [modified(pair[0], CidrIpv4="10.3.0.0/16"), modified(second, **fields)]
    assert refused(ec2.modify_security_group_rules, GroupId=group, SecurityGroupRules=rules) == code
    assert ingress(ec2, group) == pair


def test_a_revoke_with_one_unknown_rule_removes_nothing(ec2, group, refused):
    ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=cidrs("10.0.0.0/8"))
    (rule,) = ingress(ec2, group)
    revoke, ids = ec2.revoke_security_group_ingress, [rule["SecurityGroupRuleId"], "sgr-00000000"]
    assert refused(revoke, GroupId=group, SecurityGroupRuleIds=ids) == "InvalidSecurityGroupRuleId.NotFound"
    both = cidrs("10.0.0.0/8", "10.9.0.0/16")
    assert refused(revoke, GroupId=group, IpPermissions=both) == "InvalidPermission.NotFound"
    assert ingress(ec2, group) == [rule]


def test_the_quota_is_for_each_ip_family(ec2, group, refused):
    authorize = ec2.authorize_security_group_ingress
    authorize(GroupId=group, IpPermissions=cidrs(*(f"10.{n}.0.0/16" for n in range(60))))
    code = refused(authorize, GroupId=group, IpPermissions=cidrs("10.99.0.0/16"))
    assert code == "RulesPerSecurityGroupLimitExceeded"
    authorize(GroupId=group, IpPermissions=[HTTPS | {"Ipv6Ranges": [{"CidrIpv6": "::/0"}]}])
    assert len(ingress(ec2, group)) == 61


@pytest.mark.parametrize(
    ("peer", "code"),
    [
        ({"UserIdGroupPairs": [{"GroupId": "sg-00000000"}]}, "InvalidGroup.NotFound"),
        ({"PrefixListIds": [{"PrefixListId": "pl-00000000"}]}, "InvalidPrefixListID.NotFound"),
        ({"IpRanges": [{"CidrIp": "10.0.0.0/8", "Description": "<b>"}]}, "InvalidParameterValue"),
    ],
)
def test_bad_peers_are_refused(ec2, group, refused, peer, code):
    assert refused(ec2.authorize_security_group_ingress, GroupId=group, IpPermissions=[HTTPS | peer]) == code


def test_a_group_that_another_refers_to_cannot_be_deleted(box, ec2, refused):
    assert refused(ec2.delete_security_group, GroupId=box.estate.control_plane_group) == "DependencyViolation"


def test_ipv6_opens_only_untouched_egress(box, ec2, group):
    ec2.authorize_security_group_egress(GroupId=group, IpPermissions=cidrs("10.0.0.0/8"))
    ec2.associate_vpc_cidr_block(VpcId=box.estate.vpc, AmazonProvidedIpv6CidrBlock=True)
    rules = ec2.describe_security_group_rules()["SecurityGroupRules"]
    opened = {rule["GroupId"] for rule in rules if rule.get("CidrIpv6") == "::/0"}
    assert (box.estate.node_group in opened, group in opened) == (True, False)
