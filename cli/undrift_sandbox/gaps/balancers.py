"""Load balancers, and the web ACLs in front of them."""

from typing import Any

from undrift.aws.clients import Json
from undrift_sandbox.account import Account, Call
from undrift_sandbox.callers import FIREWALL_MANAGER
from undrift_sandbox.gaps.table import answers, checks, follows, require

NONEXISTENT = "WAFNonexistentItemException"
ALB_ATTRIBUTES = {
    "access_logs.s3.enabled": "false",
    "connection_logs.s3.enabled": "false",
    "idle_timeout.timeout_seconds": "60",
    "load_balancing.cross_zone.enabled": "true",
    "routing.http.desync_mitigation_mode": "defensive",
    "routing.http.drop_invalid_header_fields.enabled": "false",
    "routing.http.preserve_host_header.enabled": "false",
    "routing.http.xff_header_processing.mode": "append",
    "routing.http2.enabled": "true",
    "waf.fail_open.enabled": "false",
}


@follows("elbv2", "CreateLoadBalancer")
def add_default_attributes(account: Account, call: Call) -> None:
    (created,) = call.reply["LoadBalancers"]
    if created["Type"] == "application":
        account.moto.elbv2.load_balancers[created["LoadBalancerArn"]].attrs |= ALB_ATTRIBUTES


@checks("elbv2", "DescribeLoadBalancers", "ModifyLoadBalancerAttributes", "SetSecurityGroups")
def check_limits(_: Account, call: Call) -> None:
    for name, limit in {"LoadBalancerArns": 20, "Attributes": 20, "SecurityGroups": 5}.items():
        require(len(call.params.get(name, ())) <= limit, "ValidationError", f"Give at most {limit} {name}.")


@checks("elbv2", "DeleteLoadBalancer")
def delete_unless_protected(account: Account, call: Call) -> None:
    arn = call.params["LoadBalancerArn"]
    if balancer := account.moto.elbv2.load_balancers.get(arn):
        protected = balancer.attrs["deletion_protection.enabled"] == "true"
        require(not protected, "OperationNotPermitted", "Deletion protection is enabled.")
        account.moto.wafv2.disassociate_web_acl(arn)


@checks("wafv2", "AssociateWebACL", "DisassociateWebACL", "GetWebACLForResource")
def check_association(account: Account, call: Call) -> None:
    arn = call.params["ResourceArn"]
    require(":loadbalancer/net/" not in arn, "WAFInvalidParameterException", "The ARN isn't valid.")
    require(arn in account.moto.elbv2.load_balancers, NONEXISTENT, "The resource doesn't exist.")
    if call.operation == "AssociateWebACL":
        _web_acl(account, call.params["WebACLArn"])
        account.moto.wafv2.disassociate_web_acl(arn)  # The new web ACL takes the old one's place.


@answers("wafv2", "ListResourcesForWebACL")
def list_resources(account: Account, call: Call) -> Json:
    return {"ResourceArns": _web_acl(account, call.params["WebACLArn"]).associated_resources}


@checks("wafv2", "DeleteWebACL")
def keep_associated(account: Account, call: Call) -> None:
    used = any(acl.associated_resources for acl in account.moto.wafv2.wacls.values() if acl.id == call.params["Id"])
    require(not used, "WAFAssociatedItemException", "The web ACL is being used by another resource.")


@follows("wafv2", "CreateWebACL")
def note_owner(account: Account, call: Call) -> None:
    _web_acl(account, call.reply["Summary"]["ARN"]).managed = call.caller == FIREWALL_MANAGER


@answers("wafv2", "GetWebACLForResource")
def describe_attached(account: Account, call: Call) -> Json:
    acl = account.moto.wafv2.get_web_acl_for_resource(call.params["ResourceArn"])
    return {"WebACL": acl.to_dict() | {"ManagedByFirewallManager": acl.managed}} if acl else {}


def _web_acl(account: Account, arn: str) -> Any:
    require(arn in account.moto.wafv2.wacls, NONEXISTENT, "The web ACL doesn't exist.")
    return account.moto.wafv2.wacls[arn]
