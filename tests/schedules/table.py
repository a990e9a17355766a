"""A DynamoDB table in memory. Its methods are the API's operations."""

from collections import defaultdict

from botocore.exceptions import ClientError

from tests.schedules import expressions


def refusal(code, **more):
    return ClientError({"Error": {"Code": code, "Message": code}, **more}, "")


def _given(request):
    return request.get("ExpressionAttributeValues", {}) | request.get("ExpressionAttributeNames", {})


def _holds(request, name, item):
    return name not in request or expressions.condition(request[name])(item, _given(request))


def _old(request, item):
    return {"Attributes": item} if item and request.get("ReturnValues") == "ALL_OLD" else {}


class Table:
    def __init__(self):
        self.partitions = defaultdict(dict)

    def _place(self, request):
        key = request.get("Key") or request["Item"]
        return self.partitions[key["pk"]["S"]], key["sk"]["S"]

    def _allows(self, request):
        partition, name = self._place(request)
        return _holds(request, "ConditionExpression", partition.get(name, {}))

    def _checked(self, request):
        partition, name = self._place(request)
        if not self._allows(request):
            wanted = name in partition and request.get("ReturnValuesOnConditionCheckFailure") == "ALL_OLD"
            raise refusal("ConditionalCheckFailedException", **({"Item": partition[name]} if wanted else {}))
        return partition, name

    def GetItem(self, request):
        assert request["ConsistentRead"]
        partition, name = self._place(request)
        return {"Item": partition[name]} if name in partition else {}

    def BatchGetItem(self, request):
        ((table, wanted),) = request["RequestItems"].items()
        found = (self.GetItem(wanted | {"Key": key}) for key in wanted["Keys"])
        return {"Responses": {table: [reply["Item"] for reply in found if reply]}}

    def Query(self, request):
        assert request["ConsistentRead"]
        partition = self.partitions[_given(request)[":pk"]["S"]]
        items = (partition[name] for name in sorted(partition, reverse=not request["ScanIndexForward"]))
        tests = ("KeyConditionExpression", "FilterExpression")
        return {"Items": [item for item in items if all(_holds(request, test, item) for test in tests)]}

    def PutItem(self, request):
        partition, name = self._checked(request)
        old, partition[name] = partition.get(name), request["Item"]
        return _old(request, old)

    def UpdateItem(self, request):
        partition, name = self._checked(request)
        change = expressions.update(request["UpdateExpression"])
        partition[name] = change(partition.get(name, request["Key"]), _given(request))
        return {"Attributes": partition[name]} if request.get("ReturnValues") == "ALL_NEW" else {}

    def DeleteItem(self, request):
        partition, name = self._checked(request)
        return _old(request, partition.pop(name, None))

    def TransactWriteItems(self, request):
        actions = [action for each in request["TransactItems"] for action in each.items()]
        reasons = [{"Code": "None" if self._allows(body) else "ConditionalCheckFailed"} for _, body in actions]
        if any(reason["Code"] != "None" for reason in reasons):
            raise refusal("TransactionCanceledException", CancellationReasons=reasons)
        for verb, body in actions:
            getattr(self, f"{verb}Item")(body)
        return {}
