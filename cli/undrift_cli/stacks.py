"""Finding a deployment's CloudFormation stack."""

from collections.abc import Callable

from botocore.exceptions import ClientError

from undrift.alerts.commands import DEFAULT_STACK
from undrift.aws.clients import Aws, Json, error_code, is_denied
from undrift.model.resource import Refused

DESCRIPTION = "undrift reverts "  # How the template's description starts, in every release.
# A stack in these has nothing running, or has not had yet. CloudFormation lists a deleted one for 90 days.
LIFELESS = ("DELETE_", "ROLLBACK_", "CREATE_FAILED", "REVIEW_IN_PROGRESS")


def find_stack(aws: Aws, name: str | None, here: Callable[[], str]) -> Json:
    """With no name, the stack `undrift`, or else the Region's one undrift stack: StackSets choose their own names."""
    try:
        return _described(aws, name or DEFAULT_STACK)
    except ClientError as error:
        missing = error_code(error) == "ValidationError"
        if name and missing:
            raise Refused(f"there is no stack {name!r} in {here()}: deploy it, or give --stack or --region") from None
        # The policies for people name their own stack, so any other name is denied, whether it exists or not.
        if name or not (missing or is_denied(error)):
            raise
    found = _listed(aws, where := here())
    if not found:
        raise Refused(f"there is no undrift stack in {where}: deploy it, or give --stack or --region")
    if len(found) > 1:
        raise Refused(f"there are {len(found)} undrift stacks in {where}: give --stack with one of {', '.join(found)}")
    return _described(aws, found[0])


def _described(aws: Aws, name: str) -> Json:
    return dict(aws.call("cloudformation", "DescribeStacks", StackName=name)["Stacks"][0])


def _listed(aws: Aws, where: str) -> list[str]:
    statuses = aws.client("cloudformation").meta.service_model.shape_for("StackStatus").enum
    alive = [status for status in statuses if not status.startswith(LIFELESS)]
    try:
        stacks = list(aws.pages("cloudformation", "ListStacks", "StackSummaries", StackStatusFilter=alive))
    except ClientError as error:
        if not is_denied(error):
            raise
        raise Refused(
            f"your credentials see no stack {DEFAULT_STACK!r} in {where}, and may not call ListStacks: give --stack"
        ) from None
    return sorted(one["StackName"] for one in stacks if one.get("TemplateDescription", "").startswith(DESCRIPTION))
