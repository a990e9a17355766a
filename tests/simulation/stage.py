"""What one strand of a story is played on: its dice, its cast, and a view of the account."""

from tests.simulation.hands import Hands
from tests.simulation.oncall import OnCall
from tests.simulation.record import CONSOLE, TRUSTED, UNTRUSTED
from tests.simulation.state import holder, named, section
from undrift_sandbox.estate import AUTOSCALER, KARPENTER, LOAD_BALANCER_CONTROLLER


class Stage:
    def __init__(self, world, chance, guarded):
        self.world, self.chance, self.guarded = world, chance, guarded
        self.layout, self.estate = world.layout, world.layout.estate
        self.console, self.trusted, self.untrusted, self.autoscaler, self.karpenter, self.controller = (
            Hands(world, chance, caller)
            for caller in (CONSOLE, TRUSTED, UNTRUSTED, AUTOSCALER, KARPENTER, LOAD_BALANCER_CONTROLLER)
        )
        self.operator = OnCall(world)

    @property
    def state(self):
        return self.world.record.state

    def wait(self, least, most):
        self.world.clock.sleep(self.chance.uniform(least, most))

    def wait_for_update(self):
        self.world.clock.sleep(self.world.weather.update_seconds)

    def meanwhile(self, job):
        self.world.later(0, lambda: self.world.start("a strand", job))

    def pick(self, *choices):
        return self.chance.choice(choices)

    def some(self, choices):
        return self.chance.sample(list(choices), self.chance.randint(1, len(choices)))

    def maybe(self, odds=0.5):
        return self.chance.random() < odds

    def anyone(self):
        return self.chance.choices((self.console, self.trusted, self.untrusted), (6, 2, 2))[0]

    def pipeline(self):
        return self.pick(self.trusted, self.untrusted)

    def section(self, resource, name):
        return section(self.state, resource, name)

    def existing(self, prefix):
        return [resource for resource in named(self.state, "fact/exists") if resource.startswith(prefix)]

    def nats(self):
        return list(named(self.state, "fact/nat"))

    def subnet(self):
        """Mostly one that the cluster depends on: the first public subnet has the NAT gateway."""
        return self.pick(*self.estate.private_subnets * 2, self.estate.public_subnets[0], *self.estate.public_subnets)

    def acl_of(self, subnet):
        return holder(self.state, "acl-", subnet)

    def recent(self, *states):
        """The incidents whose latest alert had one of these states."""
        latest = {each.incident["id"]: each.incident for each in self.world.record.announcements}
        return [incident for incident in latest.values() if incident["state"] in states and incident["resource"]]
