"""Sets of packets, exactly, as rectangles of addresses by services.

Addresses lie on one line of integers, IPv4 and then IPv6. So do services: the protocol number, then
sixteen bits for the port, or for ICMP's type and code.
"""

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import ip_network
from typing import NamedTuple

from undrift.model.resource import Refused

IPV6_START = 1 << 32
PROTOCOLS = {"all": -1, "icmp": 1, "tcp": 6, "udp": 17, "icmpv6": 58}
PROTOCOL_NAMES = {number: name for name, number in PROTOCOLS.items()}
# Other spellings that the console, Terraform and IANA use.
SYNONYMS = {"any": -1, "ipv6-icmp": 58, "icmp6": 58, "gre": 47, "esp": 50, "ah": 51, "sctp": 132}

Span = tuple[int, int]  # Both ends included.


def whole(text: object, what: str, low: int, high: int) -> int:
    digits = str(text).strip()
    if not (digits.isascii() and digits.removeprefix("-").isdigit() and len(digits) < 12):
        raise Refused(f"{what} {digits!r} is not a whole number")
    if not low <= int(digits) <= high:
        raise Refused(f"{what} {digits} is not between {low} and {high}")
    return int(digits)


@lru_cache(maxsize=4096)
def canonical_cidr(text: str) -> str:
    """AWS clears host bits on write, and reads IPv6 back compressed and in lower case."""
    if "/" not in text:
        raise Refused(f"{text!r} is not a CIDR: it has no prefix length, such as /32")
    try:
        return str(ip_network(text.strip(), strict=False))
    except ValueError:
        raise Refused(f"{text!r} is not a CIDR") from None


@lru_cache(maxsize=4096)
def addresses(cidr: str) -> Span:
    network = ip_network(cidr)
    start = int(network.network_address) + (IPV6_START if network.version == 6 else 0)
    return start, start + network.num_addresses - 1


def overlap(cidr: str, other: str) -> bool:
    (first, last), (other_first, other_last) = addresses(cidr), addresses(other)
    return first <= other_last and other_first <= last


class Service(NamedTuple):
    """A protocol with its first and last port, or with its ICMP type and code. -1 is any."""

    protocol: int
    low: int = -1
    high: int = -1

    @classmethod
    def of(cls, protocol: object, low: object = None, high: object = None) -> "Service":
        """Canonical: numbers that the protocol does not use are dropped, as AWS ignores them."""
        name = str(protocol).strip().lower()
        number = PROTOCOLS.get(name) or SYNONYMS.get(name) or whole(name, "protocol", -1, 255)
        if number in (6, 17):
            if low is None or high is None:
                raise Refused(f"{PROTOCOL_NAMES[number]} needs ports, such as 443, 1024-65535 or all")
            first = whole(low, "port", 0, 65535)
            return cls(number, first, whole(high, "last port", first, 65535))
        if number in (1, 58):
            icmp_type = whole(-1 if low is None else low, "ICMP type", -1, 255)
            code = whole(-1 if high is None else high, "ICMP code", -1, 255)
            return cls(number, icmp_type, -1 if icmp_type == -1 else code)
        return cls(number)

    @classmethod
    def parse(cls, text: str) -> "Service":
        """The reverse of `str`: `all`, `tcp:443`, `udp:1024-65535`, `icmp`, `icmp:3`, `icmp:3:4`, `50`."""
        protocol, *numbers = text.split(":")
        if protocol in ("tcp", "udp"):
            first, _, last = numbers[0].partition("-")
            numbers = [first, last or first]
        return cls.of(protocol, *numbers)

    @property
    def name(self) -> str:
        return PROTOCOL_NAMES.get(self.protocol, str(self.protocol))

    @property
    def is_icmp(self) -> bool:
        return self.protocol in (1, 58)

    @property
    def ports(self) -> str | None:
        if self.protocol not in (6, 17):
            return None
        return str(self.low) if self.low == self.high else f"{self.low}-{self.high}"

    @property
    def span(self) -> Span:
        if self.protocol == -1:
            return 0, (256 << 16) - 1
        base = self.protocol << 16
        if self.low == -1:
            return base, base + 0xFFFF
        if not self.is_icmp:
            return base + self.low, base + self.high
        base += self.low << 8
        return (base, base + 0xFF) if self.high == -1 else (base + self.high, base + self.high)

    def __str__(self) -> str:
        numbers = [self.ports] if self.ports else [str(n) for n in (self.low, self.high) if n != -1]
        return ":".join([self.name, *numbers])


class Box(NamedTuple):
    """Every packet with an address and a service in these ranges."""

    first_address: int
    last_address: int
    first_service: int
    last_service: int

    @classmethod
    def of(cls, cidr: str, service: Service) -> "Box":
        return cls(*addresses(cidr), *service.span)

    def meets(self, other: "Box") -> bool:
        return self[0] <= other[1] and other[0] <= self[1] and self[2] <= other[3] and other[2] <= self[3]

    def shared(self, other: "Box") -> "Box":
        return Box(max(self[0], other[0]), min(self[1], other[1]), max(self[2], other[2]), min(self[3], other[3]))

    def without(self, other: "Box") -> list["Box"]:
        if not self.meets(other):
            return [self]
        hole = self.shared(other)
        pieces = (
            Box(self[0], hole[0] - 1, self[2], self[3]),
            Box(hole[1] + 1, self[1], self[2], self[3]),
            Box(hole[0], hole[1], self[2], hole[2] - 1),
            Box(hole[0], hole[1], hole[3] + 1, self[3]),
        )
        return [piece for piece in pieces if piece[0] <= piece[1] and piece[2] <= piece[3]]


Traffic = list[Box]
EVERYTHING = Box(0, IPV6_START + (1 << 128) - 1, *Service(-1).span)


def common(one: Traffic, other: Traffic) -> Traffic:
    return [a.shared(b) for a in one for b in other if a.meets(b)]


def minus(traffic: Traffic, holes: Iterable[Box]) -> Traffic:
    for hole in holes:
        if not traffic:
            break
        # Most boxes miss most holes, and path analysis spends its time here, so `meets` is spelt out.
        first, last, low, high = hole
        rest: Traffic = []
        for box in traffic:
            if box[0] > last or box[1] < first or box[2] > high or box[3] < low:
                rest.append(box)
            else:
                rest += box.without(hole)
        traffic = rest
    return traffic


def first_match(entries: Iterable[tuple[bool, Box]], traffic: Traffic) -> tuple[Traffic, Traffic]:
    """Splits traffic into allowed and denied by ordered (allows, box) entries that end in a deny."""
    allowed: Traffic = []
    denied: Traffic = []
    for allows, box in entries:
        if not traffic:
            break
        if matched := common(traffic, [box]):
            (allowed if allows else denied).extend(matched)
            traffic = minus(traffic, [box])
    return allowed, denied + traffic
