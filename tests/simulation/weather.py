"""How well AWS behaves in one story."""

from random import Random

STALE = 30  # EC2's reads are eventually consistent: one may show a state this old.


class Weather:
    def __init__(self, seed, fair=False):
        self._random = chance = Random(f"weather {seed}")
        self.rough = not fair and chance.random() < 0.6  # Events come late, twice or never.
        self.stale = not fair and chance.random() < 0.2
        self.slow = not fair and chance.random() < 0.25  # Now and then a call stalls.
        self.update_seconds = chance.choice((5, 5, 20, 90))
        self.size_delay = chance.choice((20, 120, 600))
        self.first_sweep = chance.uniform(0, 300)
        self.create_seconds = chance.choice((0, 20, 150))

    def __str__(self):
        faults = [name for name in ("rough", "stale", "slow") if getattr(self, name)]
        return f"{' and '.join(faults) or 'fair'} weather, EKS updates of {self.update_seconds} s"

    def travel(self):
        """Of a request, or of its reply."""
        chance = self._random.random()
        return 0.5 + 100 * chance if self.slow and chance < 0.01 else 0.004 + 0.03 * chance

    def age(self, service):
        """How old a state this read may show."""
        chance = self._random
        return chance.uniform(0, STALE) if self.stale and service == "ec2" and chance.random() < 0.3 else 0

    def delivery(self):
        """An event's fate, and the delay of each of its arrivals."""
        chance = self._random
        prompt = chance.uniform(0.5, 5)
        fates = {
            "prompt": [prompt],
            "late": [chance.choice((chance.uniform(10, 60), chance.uniform(60, 400)))],
            "repeated": [prompt, prompt + chance.choice((0.01, chance.uniform(1, 200)))],
            "lost": [],
        }
        (fate,) = chance.choices(list(fates), (68, 14, 10, 8) if self.rough else (1, 0, 0, 0))
        return fate, fates[fate]
