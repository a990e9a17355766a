"""Every request comes through here: parse, fill a gap or ask moto, record."""

import re
from copy import deepcopy
from dataclasses import replace
from html import escape
from typing import Any

from botocore.awsrequest import HeadersDict
from botocore.parsers import create_parser
from moto.core.exceptions import ServiceException
from moto.core.request import determine_request_protocol, normalize_request
from moto.core.responses import ActionResult
from moto.core.utils import get_service_model

from undrift.aws.clients import Json
from undrift_sandbox import backends, gaps, trail
from undrift_sandbox.account import Account, Call, Refusal
from undrift_sandbox.callers import ACCOUNT, REGION
from undrift_sandbox.clients import Reply

CREDENTIAL = re.compile(r"Credential=(?P<key>[^/]+)/\d+/[^/]+/(?P<service>[^/]+)/")
SIGNED_AS = {"elasticloadbalancing": "elbv2", "monitoring": "cloudwatch", "tagging": "resourcegroupstaggingapi"}
SERVICES = {*backends.HANDLERS, "cloudformation"}


def answer(account: Account, raw_request: Any) -> Reply:
    """The reply to a botocore or WSGI request."""
    request = normalize_request(raw_request)
    if not (signed := CREDENTIAL.search(request.headers.get("Authorization", ""))):
        return 403, {}, b"This is undrift's sandbox. It answers signed AWS requests.\n"
    caller, service = signed["key"], SIGNED_AS.get(signed["service"], signed["service"])
    if service not in SERVICES:
        return _unsupported(f"The sandbox has no {service} service.")
    with account.moto.mounted():
        moto = _handler(service, request)
        if not (operation := moto._get_action()):
            return _unsupported(f"The sandbox does not know this {service} call.")
        agent = request.headers.get("User-Agent", "")
        call = Call(caller, service, operation, dict(moto.params), account.clock.now(), agent)
        logged = trail.is_logged(call)
        sent = deepcopy(call.params) if logged else call.params
        account.calls.append(call)
        status, headers, body = _run(account, call, moto)
        if logged or status >= 400:
            call.reply = _parse(call, request, (status, headers, body))
            call.error = call.reply.get("Error", {}).get("Code")
        # Gaps normalise parameters in place, but CloudTrail logs what was sent, and before the calls that it causes.
        if logged:
            trail.log(account, replace(call, params=sent))
        if not call.error:
            gaps.after(account, call)
        call.params = sent
        return status, headers, body


def _unsupported(message: str) -> Reply:
    """An error that clients of both the XML and the JSON protocols can show."""
    error = f"<Error><Code>InvalidAction</Code><Message>{escape(message)}</Message></Error>"
    return 400, {"x-amzn-ErrorType": "InvalidAction"}, f"<ErrorResponse>{error}</ErrorResponse>".encode()


def _handler(service: str, request: Any) -> Any:
    moto = backends.handler(service)
    # The sandbox is one account and one Region, whatever the client signs for.
    moto.get_current_account = lambda: ACCOUNT
    moto.get_region_from_url = lambda *_: REGION
    moto.setup_class(request)
    if not moto.automated_parameter_parsing and moto._get_action():
        moto.parse_parameters(request)
    return moto


def _run(account: Account, call: Call, moto: Any) -> Reply:
    try:
        if codes := account.refusals.get(call.operation):
            raise Refusal(codes.popleft(), "The sandbox was told to refuse this call.")
        result = gaps.before(account, call)
        moto.params = call.params
        status, headers, body = moto.call_action() if result is None else moto.serialized(ActionResult(result))
    except ServiceException as refusal:
        status, headers, body = moto.serialized(ActionResult(refusal))
    except NotImplementedError as missing:
        status, headers, body = moto.serialized(ActionResult(Refusal("InvalidAction", str(missing))))
    headers = {name: str(value) for name, value in headers.items() if name != "status"}
    return int(status), headers, body.encode() if isinstance(body, str) else body


def _parse(call: Call, request: Any, reply: Reply) -> Json:
    model = get_service_model(call.service)
    response = {"status_code": reply[0], "headers": HeadersDict(reply[1]), "body": reply[2]}
    parser = create_parser(determine_request_protocol(model, request))
    parsed: Json = parser.parse(response, model.operation_model(call.operation).output_shape)
    parsed.pop("ResponseMetadata", None)
    return parsed
