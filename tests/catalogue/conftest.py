"""`world` is the sandbox just after `adopt --cluster demo`, which is done once and then copied."""

from types import SimpleNamespace

import pytest

from tests.catalogue import scenery
from tests.cli.conftest import command, undrift  # noqa: F401
from tests.engine.scene import TERRAFORM
from undrift.aws.clients import Aws
from undrift_cli.demo.stage import Delivering, Recorder
from undrift_cli.invocation import Host
from undrift_cli.main import run
from undrift_sandbox import FakeClock, Sandbox
from undrift_sandbox.backends import Backends
from undrift_sandbox.estate import BUILDER

START = 1_800_000_000


@pytest.fixture(scope="session")
def adopted():
    with Sandbox(clock=FakeClock(START)) as box:
        ec2, estate = box.client("ec2", BUILDER), box.estate
        tags = [{"ResourceType": "subnet", "Tags": scenery.OURS}]
        spare = ec2.create_subnet(VpcId=estate.vpc, CidrBlock="10.0.200.0/24", TagSpecifications=tags)
        endpoint, endpoint_group = scenery.interface_endpoint(box)
        ids = {
            "spare_subnet": spare["Subnet"]["SubnetId"],
            "endpoint": endpoint,
            "endpoint_group": endpoint_group,
            "offices": scenery.prefix_list(box, estate.node_group, 22, scenery.OFFICE),
            "own_alb": (balancer := scenery.own_balancer(box)),
            "listener": scenery.listener(box, balancer),
            "association": scenery.pod_identity(box),
            "other_options": scenery.option_set(box, "192.0.2.53"),
        }
        box.events.clear()
        host = Host(Aws(box.aws().client, Delivering(box)), Recorder())
        assert run(["adopt", "--cluster", "demo", "--trust", TERRAFORM, "--yes"], host) == 0
        box.advance(60, sweeps=False)
        table = box.account.moto.dynamodb.get_table(box.settings.table_name)
        del vars(table)["__deepcopy__"], box.account.moto._own["sns"]  # Once used, neither can be pickled.
        return box.account.moto.snapshot(), vars(estate) | ids


@pytest.fixture
def box(adopted):
    with Sandbox(clock=FakeClock(START + 120)) as sandbox:
        fresh, sandbox.account.moto = sandbox.account.moto, Backends(adopted[0])
        sandbox.account.moto._own |= {"sns": fresh.sns, "ssm": fresh.ssm}
        yield sandbox


@pytest.fixture
def world(box, adopted):
    """Its ids, and with `by` the clients of one caller."""

    def by(caller="console"):
        services = {"ec2": "ec2", "eks": "eks", "iam": "iam", "kms": "kms", "elb": "elbv2", "waf": "wafv2"}
        clients = {name: box.client(service, caller) for name, service in (services | {"asg": "autoscaling"}).items()}
        return SimpleNamespace(**adopted[1], **clients, box=box, by=by)

    return by()
