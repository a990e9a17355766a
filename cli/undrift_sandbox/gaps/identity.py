"""IAM and KMS."""

import re

from moto.iam.models import AWSManagedPolicy

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call
from undrift_sandbox.callers import ACCOUNT, REGION
from undrift_sandbox.gaps.table import answers, checks, follows, require


@checks("iam", "AttachRolePolicy")
def know_policy(account: Account, call: Call) -> None:
    """Loading all of AWS's managed policies takes seconds, so any that is named is taken to exist."""
    arn, policies = call.params["PolicyArn"], account.moto.iam.managed_policies
    if arn not in policies and (match := re.fullmatch(r"arn:aws:iam::aws:policy(/(?:.+/)?)([^/]+)", arn)):
        path, name = match.groups()
        policies[arn] = AWSManagedPolicy(name, ACCOUNT, REGION, path=path, document="{}")  # type: ignore[abstract]


@answers("iam", "AddClientIDToOpenIDConnectProvider", "RemoveClientIDFromOpenIDConnectProvider")
def set_audience(account: Account, call: Call) -> Json:
    provider = account.moto.iam.get_open_id_connect_provider(call.params["OpenIDConnectProviderArn"])
    others = [client for client in provider.client_id_list if client != call.params["ClientID"]]
    provider.client_id_list = [*others, call.params["ClientID"]] if call.operation.startswith("Add") else others
    return {}


@follows("kms", "CreateKey")
def drop_key_pair(account: Account, call: Call) -> None:
    """moto gives even a symmetric key an RSA key, which no snapshot can hold."""
    key = account.moto.kms.keys[call.reply["KeyMetadata"]["KeyId"]]
    if key.key_spec == "SYMMETRIC_DEFAULT":
        key.private_key = None


@checks("kms", "EnableKey", "DisableKey", "ScheduleKeyDeletion", "CancelKeyDeletion")
def check_state(account: Account, call: Call) -> None:
    keys = account.moto.kms.keys
    if key := keys.get(call.params["KeyId"].rpartition("/")[2]):
        allowed = (key.key_state == "PendingDeletion") == (call.operation == "CancelKeyDeletion")
        require(allowed, "KMSInvalidStateException", f"{key.arn} is {key.key_state}.")
