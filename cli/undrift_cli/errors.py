"""How a command ends: its exit status and, for an error, one message that says what to do."""

import os
import sys
import traceback
from collections.abc import Callable
from enum import IntEnum

from botocore import exceptions as boto
from botocore.parsers import ResponseParserError

from undrift.aws.clients import error_code
from undrift.model.resource import DENIED, Refused
from undrift_cli.terminal import Terminal

BAD_CREDENTIALS = ("ExpiredToken", "InvalidClientTokenId", "UnrecognizedClient", "AuthFailure", "SignatureDoesNotMatch")


class Exit(IntEnum):
    FINE = 0
    FINDING = 1
    ERROR = 2
    # As a shell reports the two signals.
    INTERRUPTED = 130
    CLOSED_PIPE = 141

    @classmethod
    def of(cls, findings: object) -> "Exit":
        return cls.FINDING if findings else cls.FINE


def reported(command: Callable[[], Exit], term: Terminal) -> Exit:
    try:
        return command()
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:
        # Or Python would complain as it flushes on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.CLOSED_PIPE
    except (Refused, boto.BotoCoreError, boto.ClientError, ResponseParserError, OSError, UnicodeEncodeError) as error:
        term.error(explain(error))
    except MemoryError:
        term.error("there is not enough memory for this input: split it, or give undrift more")
    except Exception:  # A fault in undrift. Python's own status would be 1, which means drift.
        traceback.print_exc()
    return Exit.ERROR


def explain(error: Exception) -> str:
    match error:
        case Refused(resource=resource) if resource and resource not in str(error):
            return f"{resource}: {error}"
        case boto.NoCredentialsError():
            return "no AWS credentials were found: sign in, or give --profile. `undrift demo` needs none"
        case boto.ConnectionError() | boto.HTTPClientError():
            return f"AWS did not answer: {error}. Check the network, the Region and AWS_ENDPOINT_URL"
        case ResponseParserError():
            return "what answered is not AWS: check AWS_ENDPOINT_URL and any proxy"
        case UnicodeEncodeError(reason="surrogates not allowed"):
            return "an argument is not valid UTF-8"
        case boto.ClientError():
            return _refusal(error)
        case OSError(filename=str(name), strerror=str(cause)):
            return f"{name}: {cause}"
    return " ".join(str(error).splitlines())


def _refusal(error: boto.ClientError) -> str:
    code, operation = error_code(error), error.operation_name
    said = f"{code}: {error.response.get('Error', {}).get('Message', '')}"
    if code.startswith(DENIED):
        return f"your credentials may not call {operation} ({said})"
    if code.startswith(BAD_CREDENTIALS):
        return f"AWS did not accept your credentials: sign in again, or give --profile ({said})"
    return f"{operation} failed ({said})"
