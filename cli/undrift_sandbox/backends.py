"""moto's state. It is global to the process, so each sandbox mounts its own for the length of a call."""

import copyreg
import io
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import moto.core.errors
import moto.core.responses
from moto.backends import get_backend
from moto.core.model_instances import reset_model_data
from moto.core.utils import method_names_from_class
from moto.moto_api._internal import mock_random

from undrift_sandbox.callers import ACCOUNT, REGION

# The services that a sandbox has to itself, with moto's handler for each.
HANDLERS = {
    "cloudtrail": "CloudTrailResponse",
    "cloudwatch": "CloudWatchResponse",
    "dynamodb": "DynamoHandler",
    "ec2": "EC2Response",
    "eks": "EKSResponse",
    "elbv2": "ELBV2Response",
    "events": "EventsHandler",
    "iam": "IamResponse",
    "kms": "KmsResponse",
    "resourcegroupstaggingapi": "ResourceGroupsTaggingAPIResponse",
    "secretsmanager": "SecretsManagerResponse",
    "sns": "SNSResponse",
    "sqs": "SQSResponse",
    "ssm": "SimpleSystemManagerResponse",
    "sts": "TokenResponse",
    "wafv2": "WAFV2Response",
    "autoscaling": "AutoScalingResponse",  # Last: its backend keeps hold of EC2's and ELB's.
}

PLACES = {"iam": "aws"}  # A global service's backend is kept under its partition.

# One call at a time: moto's conditional writes are not atomic under threads.
_LOCK = threading.RLock()

# moto inspects its handler class on every call, which is half the cost of an EC2 call.
moto.core.responses.method_names_from_class = cache(method_names_from_class)  # type: ignore[attr-defined]
# And it warns of each error code that a service's model leaves out, as most leave out throttling.
vars(moto.core.errors)["warn"] = lambda *_, **__: None


def handler(service: str) -> Any:
    """A new moto handler for one request. A service that moto is not asked about gets a bare one."""
    if service not in HANDLERS:
        return moto.core.responses.BaseResponse(service)
    return getattr(import_module(f"moto.{service}.responses"), HANDLERS[service])()


@cache
def _regions(service: str) -> Any:
    return get_backend(service)[ACCOUNT]  # type: ignore[call-overload]


@contextmanager
def repeatable_ids() -> Iterator[None]:
    """What is made inside gets the same ids in every run, so that docs and sample events can name them."""
    with _LOCK:
        mock_random.seed(0)
        try:
            yield
        finally:
            mock_random.seed()


class Backends:
    """moto's backend for each service, as an attribute: `backends.ec2`."""

    def __init__(self, snapshot: bytes | None = None) -> None:
        with _LOCK:
            reset_model_data()  # moto's dashboard lists every object ever made, which would keep them all alive.
            self._own = pickle.loads(snapshot) if snapshot else {}
            for name in HANDLERS:
                if name not in self._own:
                    place = PLACES.get(name, REGION)
                    self._own[name] = _regions(name)[place] = _regions(name).backend(place, ACCOUNT)

    def __getattr__(self, service: str) -> Any:
        return self._own[service]

    @contextmanager
    def mounted(self) -> Iterator[None]:
        with _LOCK:
            for service, backend in self._own.items():
                _regions(service)[PLACES.get(service, REGION)] = backend
            yield

    def snapshot(self) -> bytes:
        """Restoring this is far quicker than building the account. SSM is left out: it holds lambdas."""
        buffer = io.BytesIO()
        pickler = pickle.Pickler(buffer)
        pickler.dispatch_table = copyreg.dispatch_table | {
            threading.Condition: lambda _: (threading.Condition, ()),
            type(_LOCK): lambda _: (threading.RLock, ()),
        }
        with _LOCK:
            pickler.dump({name: backend for name, backend in self._own.items() if name != "ssm"})
        return buffer.getvalue()
