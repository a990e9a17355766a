"""One moto account with the sandbox's gaps, called without a socket. What moto is slow at stays in memory."""

from collections import defaultdict
from contextlib import suppress
from functools import cache

from botocore import xform_name
from botocore.config import Config
from moto.core.exceptions import ServiceException

from tests.schedules import table
from undrift_sandbox import clients, gaps, gateway
from undrift_sandbox.account import Account, Call
from undrift_sandbox.backends import Backends

# The sandbox's gaps do all that matters for these, so they need be neither serialised nor shown to moto.
SHORT_CUTS = ("DescribeStacks", "GetCallerIdentity", "LookupEvents", "Publish", "SendMessage", "SendMessageBatch")
# They answer these reads too, which are the most frequent. A test holds the replies to those that botocore parses.
DIRECT_READS = ("DescribeSecurityGroups", "DescribeSecurityGroupRules")


class Table(table.Table):
    def __init__(self, partitions):
        super().__init__()
        self.partitions = defaultdict(dict, {name: dict(items) for name, items in partitions.items()})

    def BatchGetItem(self, request):
        responses = {}
        for name, asked in request["RequestItems"].items():
            keys = asked["Keys"]
            if not 1 <= len(keys) <= 100 or len({repr(key) for key in keys}) < len(keys):
                raise table.refusal("ValidationException")
            replies = (self.GetItem(asked | {"Key": key}) for key in keys)
            responses[name] = [reply["Item"] for reply in replies if reply]
        return {"Responses": responses, "UnprocessedKeys": {}}


@cache
def _client(service, caller):
    """A client takes longer to make than a story's calls through it, so every account shares them."""
    config = Config(retries={"total_max_attempts": 1})
    client = clients.session(caller).client(service, endpoint_url=clients.NOWHERE, config=config)
    return clients.short_circuit(client, lambda request: gateway.answer(Cloud.answering, request))


def _as_parsed(value, shape):
    """moto's serialiser leaves out what is None, and takes a member's name in either case."""
    if shape.type_name == "list":
        return [_as_parsed(element, shape.member) for element in value]
    if shape.type_name != "structure":
        return value
    given = {name.lower(): member for name, member in value.items() if member is not None}
    members = ((name, member) for name, member in shape.members.items() if name.lower() in given)
    return {name: _as_parsed(given[name.lower()], member) for name, member in members}


class Cloud:
    answering = None  # The account whose call is under way. No worker gives way inside a call.

    def __init__(self, snapshot, outputs, clock, partitions=None):
        self.account = Account(clock, Backends(snapshot), _client, outputs)
        self.table = Table(partitions or {})

    def call(self, caller, service, operation, params):
        if service == "dynamodb":
            return getattr(self.table, operation)(params)
        call = Call(caller, service, operation, params, self.account.clock.now())
        if operation in SHORT_CUTS:
            reply = gaps.before(self.account, call)
            gaps.after(self.account, call)
            return reply or {}
        if operation in DIRECT_READS:
            shape = _client(service, caller).meta.service_model.operation_model(operation).output_shape
            with suppress(ServiceException), self.account.moto.mounted():  # A refusal takes the long way.
                return _as_parsed(gaps.before(self.account, call), shape)
        return self.call_through_botocore(caller, service, operation, params)

    def call_through_botocore(self, caller, service, operation, params):
        Cloud.answering = self.account
        return getattr(_client(service, caller), xform_name(operation))(**params)

    def catch_up(self, time):
        """EKS makes progress only when it is called. This is such a call, which asks for nothing."""
        Cloud.answering = self.account
        with self.account.moto.mounted():
            gaps.before(self.account, Call("", "eks", "", {}, time))
