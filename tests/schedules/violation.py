"""How an oracle fails."""


class Violation(AssertionError):
    """Its message starts with the promise's number, or the rule's name."""


def require(condition, message):
    if not condition:
        raise Violation(message)
