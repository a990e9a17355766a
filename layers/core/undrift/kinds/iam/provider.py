"""The OIDC provider through which a cluster's service accounts assume roles."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from undrift.aws.clients import Aws, Json
from undrift.aws.fields import LoggedRequest
from undrift.kinds.base import (
    Call,
    Item,
    Reading,
    Section,
    Shape,
    WriteReach,
    called,
    deletion,
    on_removal,
    on_writing,
)
from undrift.kinds.iam.base import GONE, IamKind, iam_arn
from undrift.model.event import Effect
from undrift.model.finding import FindingKind
from undrift.model.resource import Live, Refused


class Audience(Item, frozen=True):
    client_id: str

    def text(self) -> tuple[str, str]:
        if not 1 <= len(self.client_id) <= 255:
            raise Refused("a client id has 1 to 255 characters")
        return self.client_id, ""


def _provider(request: LoggedRequest) -> str:
    return request.params["openIDConnectProviderArn"].text


def _written(value: str | None, request: LoggedRequest) -> Iterator[Effect]:
    yield Effect(_provider(request), {f"audiences/{request.params['clientID'].text}": value})


AUDIENCES = Section(
    "audiences",
    Audience,
    Shape.LIST,
    called("audience"),
    terraform=("aws_iam_openid_connect_provider",),
    calls=(
        Call("iam", "AddClientIDToOpenIDConnectProvider", partial(_written, "")),
        Call("iam", "RemoveClientIDFromOpenIDConnectProvider", partial(_written, None)),
    ),
    parse=lambda found: Reading({f"audiences/{client}": "" for client in found.get("ClientIDList", ())}),
    reach=WriteReach.REPORT,
    consequences=(
        on_removal("audience-lost", FindingKind.DEPENDENCY, "Service accounts' tokens for {key} {were} made useless."),
        on_writing("audience-added", FindingKind.RISK, "Tokens for {key} {were} made good for assuming roles."),
    ),
)


class OidcProvider(IamKind):
    name = "OIDC provider"
    pattern, arn, label = iam_arn(r"oidc-provider/[!-~]+"), "iam:oidc-provider/", "{name}"
    link = "iam/home#/identity_providers"
    sections = (AUDIENCES,)
    deletions = (deletion("iam", "DeleteOpenIDConnectProvider", _provider),)
    reads = ("iam:GetOpenIDConnectProvider",)
    loss = "Every service account that assumes a role through it {was} cut off from AWS."

    def describe(self, aws: Aws, resources: Sequence[str]) -> Iterable[Json]:
        for arn in resources:
            if reply := aws.if_there(GONE, "iam", "GetOpenIDConnectProvider", OpenIDConnectProviderArn=arn):
                yield reply | {"Arn": arn}

    def identify(self, described: Json) -> Live:
        """Roles trust it by its ARN, so one that is made again is as good as the first."""
        return Live(described["Arn"], {})

    def named_by(self, cluster: Json, nodegroups: Iterable[Json]) -> Iterable[str | None]:
        _, partition, _, _, account, _ = cluster["arn"].split(":")
        issuer = cluster.get("identity", {}).get("oidc", {}).get("issuer", "").removeprefix("https://")
        return [issuer and f"arn:{partition}:iam::{account}:oidc-provider/{issuer}"]


KIND = OidcProvider()
