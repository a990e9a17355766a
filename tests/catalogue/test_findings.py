"""What no list of calls has: blocked paths and health issues, whatever caused them."""

from tests.catalogue import rows
from tests.catalogue import scenery as s
from tests.catalogue.scenery import announced, writes
from undrift_sandbox.gaps import routes


def sweep(box):
    box.sweep()
    box.advance(75, sweeps=False)


def test_a_health_issue_is_alerted_once_and_so_is_its_end(box, undrift):
    box.set_health("demo", {"KmsGrantRevoked": "The grant was revoked."})
    box.set_health("demo", {"Ec2SubnetNotFound": "A subnet is gone."}, "workers")
    box.set_health("demo", {"AdmissionRequestDenied": "token=hunter2"}, "coredns")
    assert undrift("check", "--cluster", "demo").status == 1
    sweep(box)
    sweep(box)

    assert sorted(each["headline"] for alert in box.alerts for each in alert["incidents"]) == [
        "Still broken: EKS reports AdmissionRequestDenied for add-on coredns of cluster demo.",
        "Still broken: EKS reports Ec2SubnetNotFound for nodegroup workers of cluster demo: A subnet is gone.",
        "Still broken: EKS reports KmsGrantRevoked for cluster demo: The grant was revoked.",
    ]
    status = undrift("status", "--json")
    assert (status.status, len(status.json["findings"])) == (1, 3)
    assert undrift("check", box.estate.vpc).status == 0

    for part in ("", "workers", "coredns"):
        box.set_health("demo", {}, part)
    sweep(box)
    assert [(each["state"], each["headline"].split(":")[0]) for each in announced(box)] == [
        ("resolved", "Ended, and no longer broken")
    ] * 3
    assert (undrift("status").status, undrift("check").status) == (0, 0)


def test_an_accepted_finding_is_clean_until_it_ends_and_no_longer(box, undrift):
    box.set_health("demo", {"NodeCreationFailure": "They did not join."}, "workers")
    (finding,) = undrift("check", "--json").json["findings"]
    assert undrift("accept", "--finding", "unhealthy-00000000", "--yes").refused("no finding")
    assert undrift("accept", "--finding", finding["id"], "--dry-run").status == 1
    assert undrift("accept", "--finding", finding["id"], "--yes").status == 0
    sweep(box)
    assert (undrift("status").status, undrift("check").status) == (0, 0)
    assert [each["headline"].split(":")[0] for each in announced(box)] == ["Accepted, not repaired"]

    box.set_health("demo", {}, "workers")
    sweep(box)
    box.set_health("demo", {"NodeCreationFailure": "Again."}, "workers")
    sweep(box)
    assert (undrift("status").status, announced(box)[-1]["state"]) == (1, "found")
    assert f"accept --finding {finding['id']}" in announced(box)[-1]["commands"][1]["command"]


def test_a_cut_is_told_once_by_its_drift_and_accepting_the_drift_does_not_hide_it(box, world, undrift):
    world.ec2.delete_nat_gateway(NatGatewayId=world.nat_gateway)
    sweep(box)
    assert [each["state"] for each in announced(box)] == ["unfixable"]

    undrift("accept", world.private_route_table, "--yes")
    sweep(box)
    assert "registries (TCP 443) for demo was found blocked" in announced(box)[-1]["headline"]
    assert (undrift("status").status, undrift("check", "--cluster", "demo").status) == (1, 1)

    undrift("forget", "--cluster", "demo", "--yes")
    assert undrift("status").status == 0
    sweep(box)
    assert box.runtime().sightings.all() == {}


def test_an_accepted_path_is_not_restored(box, world, undrift):
    rows.ROWS[0].make(world.by("role-ci"))
    box.advance(5, sweeps=False)
    (finding,) = undrift("check", "--json").json["findings"]
    undrift("accept", "--finding", finding["id"], "--yes")
    box.advance(120, sweeps=False)
    sweep(box)
    assert writes(box, box.reconcile.caller) == []


def test_a_trusted_deletion_that_cuts_a_path_is_alerted_with_no_sweep(box, world, undrift):
    endpoints = [s.interface_endpoint(box, service)[0] for service in ("ec2", "ecr.dkr")]
    s.gateway_endpoint(box)
    box.advance(5, sweeps=False)
    undrift("adopt", "--cluster", "demo", "--yes")
    world.by("role-terraform").ec2.delete_route(RouteTableId=world.private_route_table, DestinationCidrBlock=s.ANYWHERE)
    box.advance(200, sweeps=False)
    (unrouted,) = announced(box)
    assert "public registries" in unrouted["headline"]

    world.by("role-terraform").ec2.delete_vpc_endpoints(VpcEndpointIds=endpoints)
    box.advance(70, sweeps=False)
    found = [one for one in announced(box) if one["id"] != unrouted["id"]]
    assert {(one["severity"], "The path from nodes" in one["headline"]) for one in found} == {("critical", True)}


def test_a_gateway_that_takes_minutes_to_go_is_still_laid_at_its_callers_door(box, world, monkeypatch):
    gone_at = box.clock.now() + 150
    monkeypatch.setattr(
        routes.Route,
        "state",
        property(lambda r: "blackhole" if r.nat_gateway and box.clock.now() > gone_at else "active"),
    )
    world.ec2.delete_nat_gateway(NatGatewayId=world.nat_gateway)
    box.advance(210, sweeps=False)
    (incident,) = announced(box)
    assert (incident["call"], incident["console"], incident["severity"]) == ("DeleteNatGateway", True, "critical")


def test_a_detached_internet_gateway_is_heard_at_once(box, world):
    world.by("role-janitor").ec2.detach_internet_gateway(InternetGatewayId=world.internet_gateway, VpcId=world.vpc)
    box.advance(5, sweeps=False)
    (incident,) = announced(box)
    assert (incident["caller"].endswith("/janitor"), "was cut" in incident["headline"]) == (True, True)
