import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.catalogue import scenery
from undrift.kinds.registry import all_kinds, kind_of
from undrift.model.resource import Baseline, Mode, Policy, Refused
from undrift.operations import baselines
from undrift.operations.commit import commit
from undrift_cli.baseline_file import document, dump, json_schema, load, tree

DOCS = Path(__file__).parents[2] / "docs"
GROUP, ACL = "sg-0a1b2c3d4e5f60718", "acl-0a1b2c3d4e5f60718"
ROLE = "arn:aws:iam::111122223333:role/atlantis"
CLUSTER = "arn:aws:eks:us-east-1:111122223333:cluster/Prod"
BALANCER = "arn:aws:elasticloadbalancing:us-east-1:111122223333:loadbalancer/app/shop/50dc6c495c0c9188"
WEB_ACL = "arn:aws:wafv2:us-east-1:111122223333:regional/webacl/Shop/1a2b"
RESOURCES = [
    *(GROUP, ACL, CLUSTER, BALANCER, "vpc-0a1b2c3d", "subnet-0a1b2c3d", "rtb-0a1b2c3d"),
    "arn:aws:eks:us-east-1:111122223333:nodegroup/prod/web/1a2b",
    "arn:aws:autoscaling:us-east-1:111122223333:autoScalingGroup:1a-2b:autoScalingGroupName/web #1: blue",
    *("vpce-0a1b2c3d", "pl-0a1b2c3d", "lt-0a1b2c3d", ROLE, WEB_ACL),
    "arn:aws:iam::111122223333:oidc-provider/oidc.eks.us-east-1.amazonaws.com/id/1A2B",
    "arn:aws:kms:us-east-1:111122223333:key/1a2b",
]
SAMPLE = f"""\
version: 1
defaults: {{mode: console, trust: ["{ROLE}"]}}
resources:
  {GROUP}:
    unlisted: {{egress: keep}}
    egress:
      - {{protocol: all, peer: 0.0.0.0/0, pinned: true}}
    ingress:
      - {{protocol: tcp, ports: 443, peer: sg-0f1e2d3c4b5a69788, description: API from nodes}}
    tags: {{team: platform}}
  {ACL}:
    mode: enforce
    revision: 4
    ingress:
      - {{number: 100, action: allow, protocol: all, cidr: 0.0.0.0/0}}
"""
BASELINES = [
    Baseline(
        GROUP,
        ("ingress", "egress", "tags"),
        {
            "ingress/tcp:443 sg-0f1e2d3c4b5a69788": "API from nodes",
            "egress/all 0.0.0.0/0": "",
            "tags/team": "platform",
        },
        Policy(Mode.CONSOLE, (ROLE,), ("egress",)),
        pins=("egress/all 0.0.0.0/0",),
    ),
    Baseline(ACL, ("ingress",), {"ingress/100": "allow all 0.0.0.0/0"}, Policy(Mode.ENFORCE, (ROLE,)), 4),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("baselines") / "b.yaml"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(path)

    return read


def one(resource, *lines):
    """A file whose resource is on line 2, and whose given lines begin at line 3."""
    return f"resources:\n  {resource}:\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize(
    "content",
    [
        SAMPLE,
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),  # What `undrift export > file` makes in Windows PowerShell.
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", " \t# note\n"),
        f"---\n{SAMPLE}...\n",
        f"{SAMPLE}---\n",
        SAMPLE.replace("443", '"443"').replace("100", "'100'").replace("true", "Yes"),
        SAMPLE.replace(f'["{ROLE}"]', f"[{ROLE}]"),
        SAMPLE.replace(f'["{ROLE}"]', ROLE),
        re.sub(r"\b(?!team|platform|from|nodes)[a-z][\w-]*(?=[:,}\n])(?!:\S)", lambda m: m[0].upper(), SAMPLE),
        json.dumps(yaml.safe_load(SAMPLE), indent="\t"),
    ],
    ids=range(12),
)
def test_a_file_reads_the_same_however_it_was_saved(read, content):
    assert read(content).baselines == BASELINES


def test_tags_stay_as_typed(read):
    lines = ("no: No", "1.10: 1.10", "Account: 012345678901", "account: null", "empty:", "day: 2024-01-02", "'<<': ~")
    [baseline] = read(one(GROUP, "tags:", *(f"  {line}" for line in lines))).baselines
    assert baseline.items == {
        "tags/no": "No",
        "tags/1.10": "1.10",
        "tags/Account": "012345678901",
        "tags/account": "null",
        "tags/empty": "",
        "tags/day": "2024-01-02",
        "tags/<<": "~",
    }


def test_an_arn_keeps_the_case_of_its_names(read):
    assert read(one(CLUSTER.replace("arn:aws:eks", "ARN:AWS:EKS"), "tags: {}")).baselines[0].resource == CLUSTER


@pytest.mark.parametrize(
    ("line", "sections", "items", "pins"),
    [
        ("mode: alert", (), {}, ()),
        ("security_groups: []", ("security_groups",), {}, ()),
        ("web_acl: None", ("web_acl",), {}, ()),
        (f"web_acl: {WEB_ACL}", ("web_acl",), {"web_acl/attached": WEB_ACL}, ()),
        (
            f"WebAcl: {{arn: {WEB_ACL}, pinned: true}}",
            ("web_acl",),
            {"web_acl/attached": WEB_ACL},
            ("web_acl/attached",),
        ),
    ],
)
def test_absent_empty_and_named_are_three_states(read, line, sections, items, pins):
    [baseline] = read(one(BALANCER, line)).baselines
    assert (baseline.sections, baseline.items, baseline.pins) == (sections, items, pins)


def test_defaults_apply_where_the_kind_has_the_section_and_a_resource_replaces_them(read):
    group, table, vpc = read(f"""
defaults:
  mode: enforce
  trust: [{ROLE}]
  unlisted: {{Egress: KEEP, tags: keep}}
  ignore: [routes/10.*, Tags/Tmp-*, "*gress/udp*"]
resources:
  {GROUP}: {{tags: {{}}}}
  rtb-0a1b2c3d: {{tags: {{}}, unlisted: {{}}}}
  vpc-0a1b2c3d: {{tags: {{}}, mode: console, trust: [], ignore: tags/x}}
""").baselines
    assert group.policy == Policy(Mode.ENFORCE, (ROLE,), ("egress", "tags"), ("tags/Tmp-*", "*gress/udp*"))
    assert table.policy == Policy(Mode.ENFORCE, (ROLE,), (), ("routes/10.*", "tags/Tmp-*", "*gress/udp*"))
    assert vpc.policy == Policy(Mode.CONSOLE, (), ("tags",), ("tags/x",))


def test_anchors_and_merge_keys(read):
    first, second = read("""
x-tags: &usual {team: platform, tier: web}
resources:
  vpc-0a1b2c3d: &vpc
    mode: alert
    tags: {tier: data, <<: *usual}
  vpc-0a1b2c3e: {<<: [*vpc], mode: enforce}
""").baselines
    assert first.items == second.items == {"tags/team": "platform", "tags/tier": "data"}
    assert (first.policy.mode, second.policy.mode) == (Mode.ALERT, Mode.ENFORCE)


RULE = "- {protocol: tcp, ports: 443, peer: 10.0.0.0/8}"
BOMB = "x-0: &a0 [lol]\n" + "".join(f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
REFUSED = [
    ("", 1, "not a baseline file"),
    ("- a", 1, "not a baseline file"),
    ("future: 1\nversion: 2", 2, "needs a newer undrift"),
    ("version: one", 1, "version: expected a whole number, not 'one'"),
    ("version: 1\nresource: {}", 2, "did you mean 'resources'?"),
    ("version: 1\n---\nversion: 1", 2, "second document"),
    ("version: 1\nresources: []", 2, "resources: expected keys with values"),
    ("resources:\n\tsg-1: {}", 2, "spaces, not tabs"),
    ("```yaml\nversion: 1\n```", 1, "Markdown fence"),
    ("version:\xa01\nresources: {}", 2, "line 1 has a no-break space"),
    (b"version: 1\n# caf\xe9 noir\n", 2, "UTF-8"),
    ("defaults:\n  unlisted: {egres: keep}", 2, "did you mean 'egress'?"),
    ("defaults:\n  ignore: [team]", 2, "can match nothing"),
    (one("i-0a1b2c3d", "tags: {}"), 2, "anything that undrift guards"),
    (one(GROUP), 2, "expected keys with values"),
    (one(GROUP, "tags: {}") + f"  {GROUP.upper()}: {{}}", 4, "already on line 2"),
    (one(GROUP, "mode: alert", "ingress:"), 4, "'ingress' has no value"),
    (one(GROUP, "ingress: null"), 3, "expected a list, or []"),
    (one(BALANCER, "web_acl:"), 3, "has no value"),
    (one(BALANCER, "web_acl: null"), 3, "neither none nor"),
    (one(GROUP, "tags: {}", "ingres: []"), 4, "did you mean 'ingress'?"),
    (one(GROUP, "routes: []"), 3, "unknown key 'routes'"),
    (one(GROUP, "egress: []", "egress: []"), 4, "already on line 3"),
    (one(GROUP, "egress: []", "Egress: []"), 4, "given twice"),
    (one(GROUP, "egress:", RULE, RULE.replace("tcp", "6")), 5, "already on line 4"),
    (one(GROUP, "egress:", RULE, "-"), 5, "expected keys with values"),
    (one(GROUP, "egress:", "- protocol: tcp", "  port: 443"), 5, "did you mean 'ports'?"),
    (one(GROUP, "egress:", RULE, "- {protocol: all}"), 5, "egress.peer: this is required"),
    (one(GROUP, "egress:", RULE.replace("tcp", "all")), 4, "has no ports"),
    (one(GROUP, "egress:", RULE.replace("}", ", pinned: maybe}")), 4, "expected true or false"),
    (one(GROUP, "tags: {team:platform}"), 3, "space after a colon"),
    (one(GROUP, "tags: {team: web, data}"), 3, "quotes around a comma"),
    (one(GROUP, "tags:", "  a: b", "  aws:cloudformation:stack-name: x"), 5, "reserved by AWS"),
    (one(GROUP, "tags:", "  a: [b]"), 4, "expected one value"),
    (one(GROUP, "tags:", "  a: !Ref Team"), 4, "'!Ref'"),
    (one(GROUP, "mode: strict"), 3, "'alert', 'console', 'protect' or 'enforce'"),
    (one(GROUP, "trust:", f"- {ROLE}", "- arn:aws:sts::111122223333:assumed-role/ci/x"), 5, "is a session"),
    (one(GROUP, "unlisted:", "  egress: keep", "  routes: keep"), 5, "unknown section 'routes'"),
    (one(GROUP, "ignore:", "- tags/a", "- routes/*"), 5, "can match nothing"),
    (one(GROUP, "ignore: [tags/]"), 3, "can match nothing"),
    (one(ACL, "egress:", "- {number: 32767, action: deny, protocol: all, cidr: 0.0.0.0/0}"), 4, "32766"),
    (one(CLUSTER, "settings:", "  role_arn: x"), 4, "cannot be changed in place"),
    (one(CLUSTER, "settings:", "  remote_node_cidrs:"), 4, "value: this is required"),
    (one(CLUSTER, "settings:", "  deletion_protection: on", "  DeletionProtection: off"), 5, "already on line 4"),
    ("x-a: &a [*a]", 1, "no earlier anchor"),
    ("x-a: {<<: text}", 1, "<< takes a mapping"),
    ("\nx-a: " + "[" * 21 + "]" * 21, 2, "levels deep"),
    ("\nx-a: " + "[" * 100_000, 2, "nest"),
    (BOMB, 8, "aliases expand"),
]


@pytest.mark.parametrize(("content", "line", "cause"), REFUSED, ids=[cause for *_, cause in REFUSED])
def test_a_refusal_names_file_line_and_cause(read, content, line, cause):
    with pytest.raises(Refused, match=rf"b\.yaml:{line}: .*{re.escape(cause)}"):
        read(content)


def test_a_missing_or_oversized_file_is_refused(tmp_path):
    path = tmp_path / "b.yaml"
    with pytest.raises(Refused, match=r"b\.yaml: No such file"):
        load(path)
    with path.open("wb") as file:
        file.truncate(tree.MAX_BYTES + 1)
    with pytest.raises(Refused, match="larger than 50 MB"):
        load(path)


@pytest.mark.parametrize(
    ("resource", "ref", "where"),
    [
        (ACL, "revision", ":13"),
        (ACL, "ingress/100", ":15"),
        (ACL, "ingress/200", ":14"),
        (GROUP, "tags", ":10"),
        (GROUP, "", ":4"),
        ("", "", ""),
    ],
)
def test_a_later_refusal_is_located(read, resource, ref, where):
    file = read(SAMPLE)
    assert file.locate(Refused("no", resource, ref)) == f"{file.path}{where}: no"


def test_a_dump_has_one_item_a_line_and_entries_by_number():
    entries = {f"ingress/{number}": "allow tcp:443 ::/0" for number in (100, 90)}
    acl = Baseline(ACL, ("tags", "egress", "ingress"), entries | {"tags/v": "1.10", "tags/no": "a b"}, revision=2)
    assert (
        dump([acl])
        == f"""\
version: 1
resources:
  {ACL}:
    revision: 2
    mode: console
    ingress:
      - {{number: 90, action: allow, protocol: tcp, ports: 443, cidr: "::/0"}}
      - {{number: 100, action: allow, protocol: tcp, ports: 443, cidr: "::/0"}}
    egress: []
    tags:
      "no": a b
      v: "1.10"
"""
    )


choice = st.sampled_from
AWKWARD = choice(
    ["no", "null", "~", "<<", "1.10", "007", "443", "true", " a ", "a: b", "a #b", "- a", "{a}", "a,b", "*a", "none"]
) | choice(["\\", '"', "'", "a\nb", "\r", "\t", "\x85", "\u2028", "\ufeff", "\uffff", "😀", "\x7f" * 60, "---", "a:"])
WORDS = AWKWARD | st.text(min_size=1, max_size=20)
CIDRS = choice(["0.0.0.0/0", "10.0.0.0/8", "::/0", "2001:db8::/32"])
SERVICES = [
    {"protocol": "all"},
    {"protocol": "50"},
    {"protocol": "tcp", "ports": "443"},
    {"protocol": "udp", "ports": "0-65535"},
    {"protocol": "icmp"},
    {"protocol": "icmp", "icmp_type": 0, "icmp_code": 0},
    {"protocol": "icmp", "icmp_type": 8},
]


def values(service=False, **fields):
    return st.builds(dict.__or__, st.fixed_dictionaries(fields), choice(SERVICES) if service else st.just({}))


POLICIES = WORDS.map(lambda word: json.dumps({"Statement": {"Effect": "Allow", "Action": [word, "s3:*"]}}))
NAMESPACES = choice(["", "shop", ["a", "no", "007"]])
ITEMS = {
    "SubnetId": values(id=st.just("subnet-0a1b2c3d")),
    "TableId": values(id=st.just("rtb-0a1b2c3d")),
    "DnsSwitch": values(name=choice(["support", "hostnames"]), value=choice(["true", "off"])),
    "EndpointDns": values(name=st.just("private"), value=choice(["true", "off"])),
    "OptionSet": values(id=choice(["default", "dopt-0a1b2c3d"])),
    "SubnetAttribute": values(name=st.just("map_public_ip_on_launch"), value=st.just("true"))
    | values(name=st.just("private_dns_hostname_type_on_launch"), value=st.just("ip-name")),
    "ListEntry": values(cidr=CIDRS, description=WORDS | st.just("")),
    "Fact": values(name=choice(["kubernetes", "coredns/version", "1234"]), value=WORDS),
    "AccessEntry": values(principal=st.just(ROLE), username=WORDS | st.just(""), groups=NAMESPACES)
    | values(principal=st.just(ROLE), type=st.just("EC2_LINUX")),
    "AccessPolicy": values(
        principal=st.just(ROLE), policy=st.just("arn:aws:eks::aws:cluster-access-policy/A"), namespaces=NAMESPACES
    ),
    "AttachedPolicy": values(arn=st.just("arn:aws:iam::aws:policy/service-role/A,b")),
    "InlinePolicy": values(name=choice(["own", "no"]), document=POLICIES),
    "PolicyText": values(document=POLICIES),
    "Audience": values(client_id=WORDS),
    "KeyState": values(state=choice(["enabled", "PendingDeletion"])),
    "Rule": values(True, peer=CIDRS | choice(["pl-0a1b2c3d"]), description=choice(["", "no", "a, b: [c] #1 ", "*"]))
    | values(True, peer=st.just(GROUP), peer_account=st.just("012345678901")),
    "Entry": values(True, number=st.integers(1, 32766), action=choice(["allow", "deny"]), cidr=CIDRS),
    "Member": values(subnet=choice(["subnet-0a1b2c3d", "subnet-12345678"])),
    "Group": values(id=st.just(GROUP)),
    "Tag": values(key=WORDS, value=WORDS | st.just("")),
    "GroupTag": values(key=WORDS, value=WORDS | st.just(""), propagate_at_launch=st.booleans()),
    "Label": values(key=WORDS, value=WORDS),
    "Taint": values(key=WORDS, effect=st.just("NoSchedule"), value=WORDS | st.just("")),
    "Log": values(type=choice(["api", "controllerManager"])),
    "WebAcl": values(arn=st.just(WEB_ACL)),
    "Route": values(destination=CIDRS, target=st.just("nat-0a1b2c3d"), blackhole=st.booleans()),
    "Attribute": values(key=st.just("access_logs.s3.prefix"), value=WORDS | st.just(""))
    | values(key=st.just("deletion_protection.enabled"), value=st.just("true")),
    "Bound": values(name=choice(["min_size", "max_size"]), value=choice(["1", "10"])),
    "ClusterSetting": values(name=st.just("public_access_cidrs"), value=st.lists(CIDRS, max_size=3))
    | values(name=st.just("deletion_protection"), value=st.just("false")),
}


@st.composite
def any_baseline(draw, resource):
    sections = [section for section in kind_of(resource).sections if draw(st.integers(0, 4))]
    items, notes = {}, {}
    for section in sections:
        for fields in draw(st.lists(ITEMS[section.item.__name__], max_size=4)):
            key, value = (item := section.item(**fields)).text()
            items[f"{section.name}/{key}"], notes[f"{section.name}/{key}"] = value, item.note()
    last = kind_of(resource).section_names[-1]
    policy = Policy(
        draw(choice(Mode)),
        draw(choice([(), (ROLE, "arn:aws:iam::*:role/ci-*")])),
        draw(choice([(), (last,)])),
        tuple(f"{last}/{word}" for word in draw(st.lists(WORDS, max_size=2, unique=True))),
    )
    pins = tuple(ref for ref in sorted(items) if draw(st.booleans()))
    names, notes = tuple(section.name for section in sections), {ref: note for ref, note in notes.items() if note}
    return Baseline(resource, names, items, policy, draw(st.integers(0, 9)), pins, notes)


def forms_of(kinds):
    return {(section.name, section.item) for kind in kinds for section in kind.sections}


def test_the_round_trip_covers_every_form_of_section():
    assert forms_of(map(kind_of, RESOURCES)) == forms_of(all_kinds())


@pytest.mark.parametrize("resource", RESOURCES, ids=lambda resource: kind_of(resource).name)
@settings(max_examples=40)
@given(data=st.data())
def test_dump_then_load_gives_the_same_baseline(read, resource, data):
    baseline = data.draw(any_baseline(resource))
    assert read(dump([baseline])).baselines == [baseline]
    jsonschema.Draft202012Validator(SCHEMA).validate(yaml.safe_load(dump([baseline])))


def test_nothing_guarded_is_a_file_too(read):
    assert read(dump([])).baselines == []


SCHEMA = json.loads((DOCS / "baseline.schema.json").read_text())


def test_the_committed_schema_is_the_models():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert json_schema() == SCHEMA, "make generate"


@pytest.mark.parametrize("mistake", [("ports:", "port:"), ("enforce", "strict"), (ACL, "i-0a1b2c3d"), ("100", "x")])
def test_the_schema_catches_mistakes(mistake):
    validator = jsonschema.Draft202012Validator(SCHEMA)
    assert validator.is_valid(yaml.safe_load(SAMPLE))
    assert not validator.is_valid(yaml.safe_load(SAMPLE.replace(*mistake)))


def test_every_example_in_the_docs_loads(read):
    examples = re.findall(r"```yaml\n(.*?)```", (DOCS / "baselines.md").read_text(), re.DOTALL)
    shown = {kind_of(baseline.resource) for example in examples for baseline in read(example).baselines}
    assert forms_of(shown) == forms_of(all_kinds())
    for example in examples:
        jsonschema.validate(yaml.safe_load(example), SCHEMA)


def test_importing_an_export_of_a_whole_cluster_changes_nothing(box, read):
    scenery.gateway_endpoint(box)
    scenery.prefix_list(box, box.estate.node_group, 22, "192.0.2.0/24")
    runtime = box.runtime()
    resources = [resource for kind in all_kinds() for resource in kind.find(runtime.aws, None)]
    commit(runtime, baselines.adopt(runtime, resources, trust=[ROLE]), ROLE)
    stored = [guard.baseline for guard in runtime.store.guards().values()]
    assert {kind_of(baseline.resource) for baseline in stored} == set(all_kinds())

    loaded = read(dump(stored)).baselines

    assert baselines.import_baselines(runtime, loaded) == []
    assert read(json.dumps(document(stored))).baselines == loaded
    jsonschema.validate(yaml.safe_load(dump(stored)), SCHEMA)
    stale = read(dump([replace(stored[0], revision=7, policy=Policy(Mode.ALERT))]))
    with pytest.raises(Refused) as refusal:
        baselines.import_baselines(runtime, stale.baselines)
    assert stale.locate(refusal.value).startswith(f"{stale.path}:4: revision 7 is stale")


def test_an_ipv6_cidr_needs_no_quotes_inside_brackets(tmp_path):
    path = tmp_path / "baselines.yaml"
    path.write_text(one(GROUP, "egress:", '- {protocol: all, peer: ::/0, description: "to, ::/0"}'))
    assert load(path).baselines[0].items == {"egress/all ::/0": "to, ::/0"}
