"""Who is calling. The access key id says so, and no secret is checked."""

import hashlib

from undrift.aws.clients import Json

ACCOUNT = "123456789012"
REGION = "us-east-1"

CONSOLE = "console"
EKS = "role-AWSServiceRoleForAmazonEKS"
EKS_NODEGROUP = "role-AWSServiceRoleForAmazonEKSNodegroup"
FIREWALL_MANAGER = "role-AWSServiceRoleForFMS"

# Service-linked roles, and the service that assumes each. The service is also part of the role's path.
SERVICE_ROLES = {
    "AWSServiceRoleForFMS": "fms.amazonaws.com",
    "AWSServiceRoleForAmazonEKS": "eks.amazonaws.com",
    "AWSServiceRoleForAmazonEKSNodegroup": "eks-nodegroup.amazonaws.com",
    "AWSServiceRoleForAutoScaling": "autoscaling.amazonaws.com",
}
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


def identity(caller: str) -> Json:
    """CloudTrail's `userIdentity`."""
    digest = hashlib.sha256(caller.encode()).hexdigest()[:17].upper()
    if caller != CONSOLE and not caller.startswith("role-"):
        return {
            "type": "IAMUser",
            "principalId": f"AIDA{digest}",
            "arn": f"arn:aws:iam::{ACCOUNT}:user/{caller}",
            "accountId": ACCOUNT,
            "accessKeyId": caller,
            "userName": caller,
        }
    role, session = ("Admin", CONSOLE) if caller == CONSOLE else (caller.removeprefix("role-"), "session")
    path = f"aws-service-role/{SERVICE_ROLES[role]}/" if role in SERVICE_ROLES else ""
    issuer = {
        "type": "Role",
        "principalId": f"AROA{digest}",
        "arn": f"arn:aws:iam::{ACCOUNT}:role/{path}{role}",
        "accountId": ACCOUNT,
        "userName": role,
    }
    return {
        "type": "AssumedRole",
        "principalId": f"AROA{digest}:{session}",
        "arn": f"arn:aws:sts::{ACCOUNT}:assumed-role/{role}/{session}",  # STS drops the role's path.
        "accountId": ACCOUNT,
        "accessKeyId": caller,
        "sessionContext": {"sessionIssuer": issuer, "attributes": {"mfaAuthenticated": "false"}},
    }


def origin(caller: str, user_agent: str) -> Json:
    """The fields of a CloudTrail record that say who called, and from where.

    A user agent such as `cloudformation.amazonaws.com` stands for that service acting for the caller.
    """
    who = identity(caller)
    service = SERVICE_ROLES.get(caller.removeprefix("role-"), user_agent)
    if service.endswith(".amazonaws.com"):
        return {
            "userIdentity": who | {"invokedBy": service},
            "sourceIPAddress": service,
            "userAgent": service,
        }
    if caller == CONSOLE:
        console = {"userAgent": BROWSER, "sessionCredentialFromConsole": "true"}
        return {"userIdentity": who, "sourceIPAddress": "203.0.113.10", **console}
    return {"userIdentity": who, "sourceIPAddress": "198.51.100.20", "userAgent": user_agent}
