"""What IAM is asked for each API call, and whether the template's policies allow it.

It knows as much of IAM as the template uses: Allow statements, wildcards in resources, and equality in conditions.
"""

from fnmatch import fnmatchcase
from typing import NamedTuple

from undrift.kinds.registry import all_kinds
from undrift_sandbox.callers import ACCOUNT, REGION

ELB = "elasticloadbalancing"
# By the start of their ids. test_iam.py holds these to AWS's reference.
EC2_TYPES = {kind.prefix[:-1]: kind.arn[4:-1] for kind in all_kinds() if kind.arn.startswith("ec2:")}
READS = ("Describe", "Get", "List", "Lookup")
TRANSACTED = {"Put": "PutItem", "Update": "UpdateItem", "Delete": "DeleteItem", "ConditionCheck": "ConditionCheckItem"}

# WAF calls the load balancer with its caller's permissions. The WAF Developer Guide lists these.
DEPENDENT = {
    "wafv2:AssociateWebACL": (f"{ELB}:SetWebAcl", f"{ELB}:CreateWebACLAssociation"),
    "wafv2:DisassociateWebACL": (f"{ELB}:SetWebAcl", f"{ELB}:DeleteWebACLAssociation"),
    "wafv2:GetWebACLForResource": ("wafv2:GetWebACL", f"{ELB}:GetLoadBalancerWebACL"),
    "wafv2:ListResourcesForWebACL": (f"{ELB}:DescribeWebACLAssociation",),
}
UNSCOPED = (f"{ELB}:SetWebAcl", "wafv2:DisassociateWebACL")


class Ask(NamedTuple):
    action: str
    resource: str
    topic: str = ""  # For KMS, the topic that the key is used for.
    partition: str = ""  # For DynamoDB, that of the item which is put.


def arn(service, path):
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{path}"


def asks_of(call):
    """Everything that IAM must allow for one call to the sandbox."""
    action = f"{ELB if call.service == 'elbv2' else call.service}:{call.operation}"
    params = call.params
    match action:
        case "sts:GetCallerIdentity":  # It needs no permission.
            return set()
        case "dynamodb:TransactWriteItems":
            parts = [part for item in params["TransactItems"] for part in item.items()]
            return {Ask(f"dynamodb:{TRANSACTED[verb]}", *_resources("dynamodb", "", body)) for verb, body in parts}
        case "dynamodb:PutItem":
            return {Ask(action, *_resources("dynamodb", "", params), partition=params["Item"]["pk"]["S"])}
        case "sns:Publish":
            topic, key = params["TopicArn"], ":".join(params["TopicArn"].split(":")[3:5])
            keys = {Ask(f"kms:{use}", f"arn:aws:kms:{key}:key/any", topic) for use in ("Decrypt", "GenerateDataKey")}
            return {Ask(action, topic), *keys}
    resources = _resources(call.service, call.operation, params) or ["*"]
    actions = (action.removesuffix("Batch"), *DEPENDENT.get(action, ()))
    asks = {Ask(each, "*" if each in UNSCOPED else resource) for each in actions for resource in resources}
    if action == f"{ELB}:SetSecurityGroups":  # ELB checks the groups with its caller's permissions.
        asks.add(Ask("ec2:GetSecurityGroupsForVpc", arn("ec2", "vpc/any")))
    return asks


def _resources(service, operation, params):
    """The ARNs that a call is checked against. None means `*`, which only a grant on `*` allows."""
    if service in ("autoscaling", "cloudtrail", "ec2", "eks", "elbv2", "wafv2"):
        return [] if operation.startswith(READS) else _written(service, operation, params)
    match service:
        case "cloudformation":
            return [arn(service, f"stack/{params['StackName']}/any")] if "StackName" in params else []
        case "dynamodb":
            return [arn(service, f"table/{name}") for name in params.get("RequestItems") or [params["TableName"]]]
        case "events":
            return [arn(service, f"rule/{params.get('Name') or params['Rule']}")]
        case "secretsmanager":
            return [params["SecretId"]]
        case "sns":
            return [params.get("TopicArn") or params["SubscriptionArn"].rpartition(":")[0]]
        case "sqs":
            return [arn(service, params["QueueUrl"].rpartition("/")[2])]
        case "ssm":
            name = params["Name"]
            return [name if name.startswith("arn:") else arn(service, f"parameter/{name.removeprefix('/')}")]
    return []


def _written(service, operation, params):
    def given(*names):
        return [value for name in names if name in params for value in listed(params[name])]

    if service == "autoscaling":
        names = [*(tag["ResourceId"] for tag in given("Tags")), *given("AutoScalingGroupName")]
        return [arn(service, f"autoScalingGroup:any:autoScalingGroupName/{name}") for name in names]
    if service == "ec2":
        ids = given("GroupId", "NetworkAclId", "PrefixListId", "Resources", "RouteTableId", "SubnetId", "VpcId")
        paths = [f"{EC2_TYPES.get(id.partition('-')[0], 'other')}/{id}" for id in ids]
        paths += [f"dhcp-options/{id}" for id in given("DhcpOptionsId")]
        paths += ["subnet/any"] * ("AssociationId" in params)
        paths += ["route-table/any"] * (operation == "DisassociateRouteTable")
        paths += ["security-group-rule/any"] * operation.startswith("Authorize")
        return [arn(service, path) for path in paths]
    if "nodegroupName" in params:
        return [arn(service, f"nodegroup/{params.get('clusterName')}/{params['nodegroupName']}/any")]
    clusters = [arn(service, f"cluster/{name}") for name in given("name")]
    return clusters + given("LoadBalancerArn", "resourceArn", "ResourceArn", "ResourceArns", "WebACLArn")


def listed(value):
    return value if isinstance(value, list) else [value]


class Policy:
    """The statements of a role or a managed policy in the template."""

    def __init__(self, template, id):
        properties = template.properties(id)
        documents = [each["PolicyDocument"] for each in properties.get("Policies", [properties])]
        self.statements = [statement for document in documents for statement in document["Statement"]]
        self.actions = {action for statement in self.statements for action in listed(statement["Action"])}

    def allows(self, ask):
        context = {
            "aws:RequestedRegion": REGION,
            "dynamodb:LeadingKeys": ask.partition,
            "kms:EncryptionContext:aws:sns:topicArn": ask.topic,
        }
        return any(
            ask.action in listed(statement["Action"])
            and any(fnmatchcase(ask.resource, pattern) for pattern in listed(statement["Resource"]))
            and all(context[key] in listed(values) for key, values in _equalities(statement))
            for statement in self.statements
        )

    def denied(self, calls):
        return {ask for call in calls for ask in asks_of(call) if not self.allows(ask)}


def _equalities(statement):
    conditions = statement.get("Condition", {})
    assert conditions.keys() <= {"StringEquals", "ForAllValues:StringEquals"}
    return [pair for equalities in conditions.values() for pair in equalities.items()]
