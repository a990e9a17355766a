"""Values as a baseline file gives them: choices, switches, and a protocol with its ports."""

from collections.abc import Callable

from undrift.model.packets import Service
from undrift.model.resource import Refused

ANY = ("all", "any", "-1")


def one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.strip().lower():
                return choice
        raise Refused(f"{text!r} is not one of {', '.join(choices)}")

    return read


def switch(text: str) -> str:
    word = one_of("true", "false", "yes", "no", "on", "off")(text)
    return "true" if word in ("true", "yes", "on") else "false"


def service_from(protocol: str, ports: str | None, icmp_type: int | None, icmp_code: int | None) -> Service:
    """Refuses numbers that AWS would ignore: their author meant something narrower."""
    typed = (ports or "").replace(" ", "").replace("\N{EN DASH}", "-").lower()
    probe = Service.of(protocol, 0, 0)
    if not probe.is_icmp and {icmp_type, icmp_code} - {None, -1, 0}:
        raise Refused(f"protocol {probe.name} has no ICMP type or code")
    if probe.ports:
        first, _, last = ("0-65535" if typed in ANY else typed).partition("-")
        return Service.of(protocol, first or None, last or first)
    if typed not in ("", "0", "0-0", "0-65535", *ANY):
        hint = "use icmp_type and icmp_code" if probe.is_icmp else "AWS would allow every port"
        raise Refused(f"protocol {probe.name} has no ports: {hint}")
    if probe.is_icmp and icmp_type in (None, -1) and icmp_code not in (None, -1):
        raise Refused("an ICMP code needs an ICMP type")
    return Service.of(protocol, icmp_type, icmp_code)


def fields_of(service: Service) -> tuple[str | None, int | None, int | None]:
    """Ports, ICMP type and ICMP code."""
    icmp_type, code = (n if service.is_icmp and n != -1 else None for n in (service.low, service.high))
    return service.ports, icmp_type, code
