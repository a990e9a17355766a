"""What IAM's kinds share."""

from undrift.kinds.eks.parts import ClusterPart

GONE = "NoSuchEntity"
HOMES = {"aws-cn": "cn-north-1", "aws-us-gov": "us-gov-west-1"}


def iam_arn(path: str) -> str:
    return rf"arn:aws[a-z-]*:iam::\d{{12}}:{path}"


class IamKind(ClusterPart):
    vital = reusable = True

    def logged_in(self, resource: str) -> str:
        return HOMES.get(resource.split(":")[1], "us-east-1")
