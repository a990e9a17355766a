"""The listeners of a load balancer that no controller owns. They are only reported."""

from collections.abc import Iterator
from functools import partial

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import (
    Call,
    Reading,
    Section,
    Shape,
    WriteReach,
    called,
    on_removal,
    on_writing,
    one_by_one,
)
from undrift.kinds.documents import canonical, changed_fields
from undrift.kinds.elb.web_acl import ELB
from undrift.kinds.settings import Fact
from undrift.model.event import UNSHOWN, Effect
from undrift.model.finding import FindingKind
from undrift.model.resource import Live

# What says where an action sends a request. Deployment tools keep swapping a forward's target groups and weights.
DESTINATIONS = {
    "RedirectConfig": ("Protocol", "Host", "Port", "Path"),
    "FixedResponseConfig": ("StatusCode",),
    "AuthenticateOidcConfig": ("Issuer", "OnUnauthenticatedRequest"),
    "AuthenticateCognitoConfig": ("UserPoolArn", "OnUnauthenticatedRequest"),
}


def _action(action: Json) -> str:
    parts = (action.get(config, {}).get(name) for config, names in DESTINATIONS.items() for name in names)
    return " ".join([action["Type"], *filter(None, parts)])


def _value(listener: Json) -> str:
    actions = sorted(listener.get("DefaultActions", ()), key=lambda action: action.get("Order", 0))
    fields = {
        "port": listener.get("Port"),
        "protocol": listener.get("Protocol"),
        "tls_policy": listener.get("SslPolicy"),
        "certificates": sorted(each["CertificateArn"] for each in listener.get("Certificates", ())),
        "mutual_tls": listener.get("MutualAuthentication", {}).get("Mode", "off").replace("off", ""),
        "actions": list(map(_action, actions)),
    }
    return canonical({name: value for name, value in fields.items() if value})


def _ref(arn: str) -> str:
    """By its id, since a call that deletes it or moves it does not say which port it had."""
    return f"listeners/{arn.rpartition('/')[2]}"


def _read(aws: Aws, live: Live) -> Reading:
    listeners = aws.pages("elbv2", "DescribeListeners", "Listeners", LoadBalancerArn=live.resource)
    return Reading({_ref(listener["ListenerArn"]): _value(listener) for listener in listeners})


def _written(value: str | None, request: LoggedRequest) -> Iterator[Effect]:
    made = [listener["listenerArn"].text for listener in request.response["listeners"].each()]
    arn = request.params["listenerArn"].text or next(iter(made), "")
    yield Effect(arn.replace(":listener/", ":loadbalancer/").rpartition("/")[0], {_ref(arn): value}, opaque=True)


LISTENERS = Section(
    "listeners",
    Fact,
    Shape.MAP,
    called("listener"),
    terraform=("aws_lb_listener", "aws_alb_listener"),
    calls=tuple(
        Call(ELB, f"{verb}Listener", partial(_written, value))
        for verb, value in (("Create", UNSHOWN), ("Modify", UNSHOWN), ("Delete", None))
    ),
    fetch=one_by_one(_read, "LoadBalancerNotFound"),
    reach=WriteReach.REPORT,
    edition=2,
    reads=(f"{ELB}:DescribeListeners",),
    shown=changed_fields,
    consequences=(
        on_removal("listener-gone", FindingKind.DEPENDENCY, "The clients of listener {key} {were} cut off."),
        on_writing(
            "listener-changed",
            FindingKind.RISK,
            "Listener {key} {was} added or changed, which can weaken or break TLS, or send requests elsewhere.",
        ),
    ),
)
