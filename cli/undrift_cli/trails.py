"""Whether CloudTrail is logging. Without a trail, EventBridge hears of no API call."""

from botocore.exceptions import ClientError

from undrift.aws.clients import Aws, Json

NO_TRAIL = "no CloudTrail trail is logging write events in this Region, so only the five-minute sweep finds drift"
CURE = "Create a trail for management events, or start one: aws cloudtrail start-logging --name NAME"


def logging_trail(aws: Aws) -> str | None:
    """The name of one that logs this Region's writes. Raises if one might, but could not be asked."""
    failure = None
    # Shadow trails are those of the organisation, and multi-Region ones from other Regions. They answer to an ARN.
    for trail in aws.call("cloudtrail", "DescribeTrails", includeShadowTrails=True).get("trailList", ()):
        try:
            logging = aws.call("cloudtrail", "GetTrailStatus", Name=trail["TrailARN"]).get("IsLogging")
            if logging and selects_writes(aws.call("cloudtrail", "GetEventSelectors", TrailName=trail["TrailARN"])):
                return str(trail["Name"])
        except ClientError as error:
            failure = error
    if failure:
        raise failure
    return None


def selects_writes(selectors: Json) -> bool:
    for basic in selectors.get("EventSelectors") or ():
        if basic.get("IncludeManagementEvents", True) and basic.get("ReadWriteType") != "ReadOnly":
            return True
    for advanced in selectors.get("AdvancedEventSelectors") or ():
        equals = {field["Field"]: field.get("Equals", ()) for field in advanced["FieldSelectors"]}
        if "Management" in equals.get("eventCategory", ()) and "false" in equals.get("readOnly", ["false"]):
            return True
    return False
